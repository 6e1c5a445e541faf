"""Kept runs: what is written, what is read back, and what goes wrong in between."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import labkit as lk
from labkit import cli, nn
from labkit.runs import keeper
from labkit.train import LambdaCallback

X = np.random.default_rng(0).standard_normal((8, 2), np.float32)
DATA = X, X[:, :1]
SAMPLE = Path(__file__).parents[1] / "data/runs-format-1"


@pytest.fixture
def folder(tmp_path):
    lk.set_context(runs=tmp_path / "runs")
    return tmp_path / "runs"


def new_model(**options):
    net = nn.Dense(2, 1)
    return lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.1), ["mae"], **options)


def trained(name=None, **options):
    (model := new_model()).fit(3, DATA, DATA, batch_size=2, name=name, **options)
    return model


def assert_kept_whole(run):
    kept = lk.Runs()[run.id]
    pd.testing.assert_frame_equal(kept.history, run.history, atol=1e-6, rtol=0)
    assert kept.history.drop(columns="seconds").equals(run.history.drop(columns="seconds"))
    for name in [
        "name",
        "parent",
        "status",
        "settings",
        "findings",
        "steering",
        "origin",
        "steps_done",
    ]:
        assert getattr(kept, name) == getattr(run, name)
    for name, items in run.media.items():
        assert [(m.step, m.text, m.png) for m in kept.media[name]] == [
            (m.step, m.text, m.png) for m in items
        ]


def test_runs_their_children_and_their_branches_come_back_whole(folder):
    def log(context):
        context.run.log(odd=np.nan, big=np.inf, words='=1+1\n"é"', image=np.eye(3))

    model = new_model(loss_scale_manager=lk.DynamicLossScaleManager(2.0**127, 4, 3))
    callbacks = [LambdaCallback(on_train_epoch_end=log), lk.analysis.GradientRecorder()]
    runs = []
    for _ in range(2):
        model.fit(3, DATA, DATA, callbacks=callbacks, batch_size=2, settings={"a": [1, None]})
        runs.append(model.run)
    for step in (16, 18, 4, 0):
        model.rewind(step)
        model.resume(multiplier=0.5)
        runs.append(model.run)
    model.run.log(test_mae=0.5)
    for run in runs:
        assert_kept_whole(run)
    assert list(lk.Runs().table.index) == [run.id for run in runs]
    assert len(pd.read_csv(folder / runs[1].id / "steps.csv")) == 12  # No step is stored twice.
    assert (folder / ".gitignore").read_text() == "*\n"


def test_a_watched_loop_without_a_loss_is_kept(folder):
    net = nn.Dense(1, 1)
    watched = lk.watch(net, nn.SGD(net.trainable_params()), gradients=False)
    for _ in range(2):
        with watched as run:
            run.log(d=1.0)
            run.log(d=2.0, g=3.0)
        assert_kept_whole(run)
    assert len(lk.Runs()) == 2 and "loss" not in run.history and len(run.history) == 4


def test_a_run_whose_parent_is_elsewhere_stores_all_its_steps(tmp_path):
    model = trained()
    lk.set_context(runs=tmp_path)
    model.train(1, DATA)
    assert_kept_whole(model.run)
    assert not (tmp_path / ".gitignore").exists()  # The folder is the user's own.


def test_the_table_has_the_settings_and_each_figure_at_its_best_and_last(folder):
    model = trained("one", settings={"name": "mine", "steps": 5})
    new_model().train(1, DATA, batch_size=4)
    table, history = lk.Runs().table, model.history
    assert table.batch_size.tolist() == [2, 4]
    assert (
        table.loc[model.run.id].to_dict().items()
        >= {
            "name": "one",
            "status": "finished",
            "seed": 0,
            "name (setting)": "mine",
            "steps (setting)": 5,
            "steps": 12,
            "epochs": 3,
            "last lr": 0.1,
            "final loss": history.loss.iloc[-1],
            "min mae": history.mae.min(),
            "last mae": history.mae.iloc[-1],
        }.items()
    )
    assert lk.Runs(folder / "none").table.empty and not (folder / "none").exists()


def test_where_runs_are_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trained()
    assert not list(tmp_path.iterdir())
    monkeypatch.setattr("labkit.runs.folders.in_notebook", lambda: True)
    trained()
    monkeypatch.setenv("LABKIT_RUNS", "named")
    trained(), trained()
    lk.set_context(runs=False)
    trained()
    assert {path.name: len(lk.Runs(path)) for path in tmp_path.iterdir()} == {
        "labkit-runs": 1,
        "named": 2,
    }


def test_runs_are_found_renamed_and_noted(folder):
    first, second = trained("try").run, trained("try").run
    runs = lk.Runs()
    assert (runs["try"].id, runs[0].id, "try" in runs, "no" in runs) == (second.id, first.id, 1, 0)
    with pytest.raises(ValueError, match="several runs are named 'try'"):
        runs.delete("try")
    with pytest.raises(KeyError, match="Did you mean 'try'"):
        runs["trey"]
    runs.rename(first.id, "../<b>one</b>")
    runs.annotate("../<b>one</b>", "=good")
    assert lk.Runs().table[["name", "note"]].values.tolist() == [
        ["../<b>one</b>", "=good"],
        ["try", ""],
    ]


def test_deleting_a_parent_leaves_its_child_whole_and_in_the_end_nothing(folder):
    first = (model := trained("first")).run
    model.train(1, DATA)
    lk.Runs().delete("first")
    assert len(lk.Runs()) == 1 and first.id not in lk.Runs()
    assert_kept_whole(model.run)
    lk.Runs().delete(model.run.id)
    assert [path.name for path in folder.iterdir()] == [".gitignore"]
    with pytest.raises(ValueError, match="still training"):
        model.train(1, DATA, LambdaCallback(on_train_end=lambda _: lk.Runs().delete("x")), name="x")


def test_a_child_outlives_a_parent_that_was_removed_by_hand(folder):
    first = (model := trained()).run
    model.train(2, DATA)
    shutil.rmtree(folder / first.id)
    history = lk.Runs()[model.run.id].history
    assert (history.step.tolist(), history.loss.tolist()) == (
        [13, 14],
        model.history.loss[12:].tolist(),
    )


DAMAGE = {
    "empty": lambda data: b"",
    "cut": lambda data: data[: len(data) // 2],
    "zeros": lambda data: bytes(40) + data[40:],
    "a list": lambda data: b"[]\n",
    "other types": lambda data: data.replace(b'"steps": 12', b'"steps": "x"').replace(
        b"\n3,", b"\nx,"
    ),
    "newer": lambda data: data.replace(b'"format": 1', b'"format": 2'),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("file", ["run.json", "steps.csv"])
def test_a_damaged_run_says_so_and_hides_no_other(folder, file, damage):
    bad, good = trained().run, trained().run
    path = folder / bad.id / file
    if (data := DAMAGE[damage](path.read_bytes())) == path.read_bytes():
        data = b"step,loss\n"
    path.write_bytes(data)
    runs = lk.Runs()
    assert len(runs) == len(list(runs)) == len(runs.table) == 2
    assert_kept_whole(good)
    assert runs[bad.id].status == ("damaged" if file == "run.json" else "finished")
    with pytest.raises(ValueError, match=f"{file} cannot be read"):
        _ = runs[bad.id].history
    runs.delete(bad.id)
    assert not path.exists()


def test_a_full_disk_costs_one_warning_and_the_run_catches_up(folder, monkeypatch):
    real_open, is_full = Path.open, False

    class Full:
        def __init__(self, file):
            self.file, self.truncate = file, file.truncate

        def __enter__(self):
            return self

        def __exit__(self, *_):
            self.file.close()

        def write(self, data):
            self.file.write(data[: len(data) // 2])
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill(context):
        nonlocal is_full
        is_full = context.original_args().cur_step_num < 10
        time.sleep(0.02)

    monkeypatch.setattr(keeper, "_WRITE_SECONDS", 0.01)
    monkeypatch.setattr(
        Path,
        "open",
        lambda p, mode="r", *a, **k: (Full if is_full and mode == "ab" else lambda f: f)(
            real_open(p, mode, *a, **k)
        ),
    )
    with pytest.warns(UserWarning, match="No space left") as caught:
        model = trained(callbacks=LambdaCallback(on_train_step_end=fill))
    assert len(caught) == 1
    assert_kept_whole(model.run)


def test_a_folder_that_cannot_be_written_costs_one_warning(tmp_path):
    (tmp_path / "file").touch()
    lk.set_context(runs=tmp_path / "file/runs")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert len(trained().history) == 12
    assert [str(each.message)[:22] for each in caught] == ["The run cannot be kept"]


STALLING = """
import time, torch, labkit
net = torch.nn.Linear(1, 1)
with labkit.watch(net, torch.optim.SGD(net.parameters()), gradients=False, name="stalls") as run:
    for step in range(30):
        run.log(loss=torch.tensor(float(step)), half=torch.tensor(step / 2))
    print("logged", flush=True)
    time.sleep(600)
"""


def test_a_killed_run_is_lost_with_its_steps_even_if_its_loop_had_stalled(folder):
    environment = os.environ | {"LABKIT_RUNS": str(folder)}
    command = [sys.executable, "-c", STALLING]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            runs, deadline = lk.Runs(), time.monotonic() + 60
            while runs.table.steps.item() < 30 and time.monotonic() < deadline:
                time.sleep(0.1)
            assert runs.table.status.item() == "training"
        finally:
            process.send_signal(signal.SIGKILL)
    with (folder / runs[0].id / "steps.csv").open("a") as file:
        file.write("31,1,0.")
    assert runs.table.status.item() == "lost"
    assert runs["stalls"].history[["loss", "half"]].values.tolist() == [
        [n, n / 2] for n in range(30)
    ]


def test_format_1_opens_and_reads_the_same_without_labkit():
    runs = lk.Runs(SAMPLE)
    assert runs.table.name.tolist() == ["renamed", "first from step 2"]
    first, branch = runs
    assert (first.note, branch.parent, branch.settings["width"]) == ("a note", first.id, 3)
    # One weight from 0 towards 1, at the rate 0.25 and in the branch 0.125.
    assert first.history.loss.tolist() == [1, 1 / 4, 1 / 16, 1 / 64]
    assert branch.history.loss.tolist() == [1, 1 / 4, 1 / 16, (3 / 16) ** 2]
    assert [each.text for each in branch.media["words"]] == [f"epoch {n}" for n in (1, 2, 3, 4)]
    assert first.media["image"][0].png.startswith(b"\x89PNG")
    assert json.loads((first.folder / "run.json").read_text())["format"] == 1
    assert pd.read_csv(first.folder / "steps.csv").loss.tolist() == first.history.loss.tolist()
    figures = pd.read_json(first.folder / "figures.jsonl", lines=True)
    assert figures.query("name == 'val_loss'").value.tolist() == [1 / 4, 1 / 16, 1 / 64, 1 / 256]


def test_a_saved_model_of_format_1_opens():
    model = lk.Model(nn.Dense(1, 1, has_bias=False))
    assert model.load(SAMPLE / "model.ckpt")["width"] == 3
    assert model.network.weight.item() == 1 - 1 / 4 * (3 / 4) ** 2


def test_the_command_prints_the_table_with_names_as_text(folder, capsys):
    trained("one\x1b[2J\nline", settings={"width": 17}), trained("two", settings={"width": 19})
    assert cli.main(["runs", str(folder)]) == 0
    heading, *rows = capsys.readouterr().out.splitlines()
    assert len(rows) == 2 and "one\\x1b[2J\\nline" in rows[0] and " 19 " in rows[1]
    assert "width" in heading and "min mae" in heading and "optimizer" not in heading
    cli.main(["runs", str(folder), "--all"])
    assert "optimizer" in capsys.readouterr().out
    cli.main(["runs", str(folder / "none")])
    assert "no runs" in capsys.readouterr().out
