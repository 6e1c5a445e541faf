"""Sweeps of one weight that goes from 0 to 1: after n steps its loss is (1 − 2·rate)^(2n)."""

import concurrent.futures
import importlib
import math
import os
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import optuna
import psutil
import pytest
import torch

import labkit as lk
from labkit import nn
from labkit.sweeps.identity import identity_of
from labkit.sweeps.trial import Reporter

ROWS = np.ones((4, 1), np.float32), np.ones((4, 1), np.float32)


@pytest.fixture(autouse=True)
def folder(tmp_path):
    lk.set_context(runs=tmp_path)
    return tmp_path


def builder():
    """Like a function in a notebook's cell, it is in no module that a worker could import."""

    def build(rate, start="zeros"):
        if rate == "raises":
            raise KeyError("no such rate")
        if rate == "dies":
            os._exit(3)
        net = nn.Dense(1, 1, start, has_bias=False)
        return lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), rate), ["mae"])

    return build


def swept(space, epochs=3, **options):
    options = {"data": ROWS, "valid": ROWS, "workers": 0} | options
    return lk.sweep(builder(), space, epochs, **options)


def loss_after(steps, rate):
    return pytest.approx((1 - 2 * rate) ** (2 * steps), rel=1e-3, abs=1e-9)


def test_a_grid_gives_a_row_for_each_setting_and_the_best_model():
    result = swept({"rate": [0.05, 0.2, 0.1], "batch_size": [4, 2]}, prune=False)
    table = result.table
    assert len(table) == len(result.runs) == len(result.study.trials) == 6
    for row in table.itertuples():
        assert row.val_loss == loss_after(12 // row.batch_size, row.rate)
    assert table.val_loss.is_monotonic_increasing and set(table.status) == {"finished"}
    assert result.best == result.study.best_params == {"rate": 0.2, "batch_size": 2}
    assert result.model.network.weight.item() == pytest.approx(1 - 0.6**6)
    assert result.model.run.settings["rate"] == 0.2 and len(result.model.history) == 6
    assert [path.name for path in result.weights.parent.glob("*.ckpt")] == [result.weights.name]
    assert "With one seed it is not distinguishable" in repr(result) and not result.is_clear
    result.model.train(1, ROWS)
    assert len(lk.Runs()[-1].history) == 7
    assert lk.get_seed() == 0 and (len(lk.Runs()), len(result.runs)) == (7, 6)


@pytest.mark.parametrize(("rates", "is_clear"), [([0.3, 0.01], True), ([0.1, 0.1001], False)])
def test_seeds_give_a_mean_and_a_spread_and_tell_whether_the_best_is_clear(rates, is_clear):
    def by_hand(seed):
        lk.set_seed(seed)
        return (1 - builder()(0.1, "normal").network.weight.item()) ** 2

    starts = list(map(by_hand, (5, 6, 7)))
    lk.set_seed(5)
    result = swept({"rate": rates, "start": ["normal"]}, seeds=3)
    for row in result.table.itertuples():
        ends = [each * (1 - 2 * row.rate) ** 6 for each in starts]
        expected = statistics.mean(ends), statistics.stdev(ends), 3
        assert (row.val_loss, row.spread, row.seeds) == pytest.approx(expected, rel=1e-3)
    assert result.is_clear == is_clear == ("not distinguishable" not in result.verdict)
    assert result.runs.table.seed.tolist() == [5, 6, 7] * 2


def test_a_trial_that_is_worse_than_the_median_is_pruned_after_its_second_epoch():
    space = {"rate": [0.1, 0.11, 0.12, 0.13, 0.14, 0.01, 0.2]}
    result = swept(space, 5)
    assert result.table.status.to_dict() == dict.fromkeys(range(7), "finished") | {5: "pruned"}
    assert result.table.val_loss[5] == loss_after(2, 0.01)
    assert result.runs.table.steps.tolist() == [5] * 5 + [2, 5]
    assert set(swept(space, 5, prune=False).runs.table.steps) == {5}
    own = swept({"rate": [0.01]}, 5, prune=optuna.pruners.ThresholdPruner(upper=0.5))
    assert own.runs.table.steps.tolist() == [1]
    with pytest.raises(RuntimeError, match="No trial has finished"):
        _ = own.best


def test_ranges_and_choices_of_any_kind_reach_the_function_as_they_were_given():
    def train(rate, width, layer, shape, idle):
        assert 1e-4 <= rate <= 1 and width in (1, 2, 3) and 0 <= idle <= 1
        assert layer in (nn.ReLU, nn.Tanh, None) and shape in ((1, 2), (3,))
        return abs(math.log10(rate) + 2)

    space = {"rate": (1e-4, 1, "log"), "width": (1, 3), "layer": [nn.ReLU, nn.Tanh, None]}
    space |= {"shape": [(1, 2), (3,)], "idle": (0, 1.0)}
    result = lk.sweep(train, space, trials=30, workers=0)
    assert set(result.table.status) == {"finished"} and len(result.table) == 30
    assert train(**result.best) == result.table.val_loss.min() < 0.2
    assert max(result.importances, key=result.importances.get) == "rate"


def test_no_setting_of_a_small_space_is_tried_twice():
    result = lk.sweep(lambda a, b: a + b, {"a": [1, 2, 3, 4], "b": (1, 4)}, trials=99, workers=0)
    assert len(result.table) == len(result.table.groupby(["a", "b"])) == 16


def own_loop():
    def train(rate):
        net = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(net.weight)
        optimizer = torch.optim.SGD(net.parameters(), rate)
        with lk.watch(net, optimizer, steps=4) as run:
            for _ in range(4):
                optimizer.zero_grad()
                (loss := (net(torch.ones(1)) - 1).square().sum()).backward()
                optimizer.step()
                run.log(loss=loss, acc=net.weight)
        return net

    return train


def test_a_loop_of_ones_own_is_kept_and_pruned_and_gives_its_network():
    options = {"metric": "acc", "workers": 0, "prune": optuna.pruners.ThresholdPruner(lower=0.1)}
    result = lk.sweep(own_loop(), {"rate": [0.1, 0.25, 0.01]}, **options)
    assert result.table.acc.tolist() == pytest.approx([1 - 0.5**4, 1 - 0.8**4, 0.02])
    assert result.runs.table.steps.tolist() == [4, 4, 1]
    assert result.model.weight.item() == 1 - 0.5**4
    again = lk.sweep(own_loop(), {"rate": [0.1, 0.25, 0.01]}, **options)
    with pytest.raises(RuntimeError, match="ran in an earlier call"):
        _ = again.model
    assert lk.load_checkpoint(again.weights)["weight"].item() == 1 - 0.5**4


def test_the_training_loss_can_be_the_metric():
    result = swept({"rate": [0.1]}, valid=None, metric="loss")
    assert result.table.loss.item() == loss_after(2, 0.1)
    assert result.study.trials[0].intermediate_values == {1: 1, 2: loss_after(1, 0.1)}


def test_workers_run_a_function_of_no_module_and_outlive_errors_and_deaths():
    children = set(psutil.Process().children())
    rows = torch.utils.data.TensorDataset(*map(torch.tensor, ROWS))
    loader = torch.utils.data.DataLoader(rows, 4, num_workers=1)
    result = swept({"rate": [0.1, "dies", "raises", 1e30, 0.2]}, data=loader, workers=2)
    table = result.table.sort_index()
    assert table.status.tolist() == ["finished", "failed", "failed", "failed", "finished"]
    assert table.val_loss[[0, 4]].tolist() == [loss_after(3, 0.1), loss_after(3, 0.2)]
    assert "died" in table.error[1] and table.error[2] == "KeyError: 'no such rate'"
    assert "not finite" in table.error[3] and "3 of 5 trials failed" in result.verdict
    assert result.model.network.weight.item() == pytest.approx(1 - 0.6**3)
    left = [each.cmdline() for each in set(psutil.Process().children()) - children]
    assert all("resource_tracker" in " ".join(each) for each in left)


@pytest.mark.cpu
def test_an_executor_of_threads_gives_what_one_process_gives():
    space, options = {"rate": [0.1, 0.2, 0.3], "start": ["normal"]}, {"seeds": 2}
    with concurrent.futures.ThreadPoolExecutor(3) as threads:
        table = swept(space, executor=threads, workers=3, name="threads", **options).table
    assert table.equals(swept(space, **options).table)


def test_a_dask_cluster_runs_the_trials():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 2}
    with LocalCluster(n_workers=1, **options) as cluster, Client(cluster) as client:
        space = {"rate": [0.1, 0.25, 0.2]}
        result = lk.sweep(own_loop(), space, metric="acc", executor=client.get_executor())
    assert result.table.acc.tolist() == pytest.approx([1 - each**4 for each in (0.5, 0.6, 0.8)])
    assert result.model.weight.item() == 1 - 0.5**4 and len(result.runs) == 3


def acting_once(monkeypatch, name, action):
    """Do something when the run of that name has begun."""
    begin, waiting = Reporter.open, [action]

    def open(self, run, controls):
        begin(self, run, controls)
        if run.name == name and waiting:
            waiting.pop()(self._job.journal)

    monkeypatch.setattr(Reporter, "open", open)


def interrupt(journal):
    raise KeyboardInterrupt


def test_after_an_interrupt_the_same_call_goes_on_and_repeats_no_seed(monkeypatch):
    acting_once(monkeypatch, "sweep trial 2, seed 1", interrupt)
    space, options = {"rate": (0.01, 0.4)}, {"seeds": 2, "prune": False}
    with pytest.raises(KeyboardInterrupt):
        swept(space, trials=4, **options)
    assert len(lk.Runs()) == 5
    first = swept(space, trials=4, **options).table
    assert len(lk.Runs()) == 8 and first.rate.nunique() == 4 and set(first.seeds) == {2}
    more = swept(space, trials=5, **options).table
    assert "from an earlier call: 5" in swept(space, trials=5, **options).verdict
    assert len(lk.Runs()) == 10 and more.drop(4).equals(first)


def test_one_trial_or_all_can_be_stopped(monkeypatch):
    acting_once(monkeypatch, "sweep trial 0", lambda journal: journal.request_to_stop(0).touch())
    acting_once(monkeypatch, "sweep trial 2", lambda journal: journal.request_to_stop().touch())
    result = swept(space := {"rate": [0.1, 0.2, 0.3, 0.4]})
    assert result.table.status.sort_index().tolist() == ["stopped", "finished", "waiting"]
    assert "Trials still to run: 2" in result.verdict
    assert swept(space).table.status.sort_index().tolist() == ["stopped"] + ["finished"] * 3


CELL = """
import dataclasses, random
import numpy as np, pandas as pd, torch
import labkit as lk
from labkit import nn
from labkit.dataset import GeneratorDataset, NumpySlicesDataset, fashion_mnist, vision

WIDTHS, CONFIG, SHAPES, DECAY, FLIP, SCALE = [8], {"w": 8}, [(4, 8)], np.float32(0), 0.1, 1
criterion, act, tags = torch.nn.MSELoss(reduction="mean"), nn.ReLU(), {"a", "b", "c"}
table = pd.DataFrame({"x": [1.0, 2.0], "name": ["a", "b"]})

@dataclasses.dataclass
class Options:
    depth: int = 2

class Net(nn.Cell):
    def construct(self, x):
        return x * 3

class Rows(torch.utils.data.Dataset):
    def __len__(self):
        return 4
    def __getitem__(self, row):
        return torch.ones(1) * (random.random() < FLIP)

def build(rate):
    layers = []
    for width in WIDTHS:
        layers.append((width, CONFIG["w"], SHAPES, DECAY, criterion, act, tags, table))
    return Net, Options(), layers

loader = torch.utils.data.DataLoader(Rows(), 3, True, drop_last=False, generator=torch.Generator())
rows = NumpySlicesDataset((np.ones((4, 1)), np.zeros(4))).map(lambda x: x * SCALE, "column_0")
images = fashion_mnist("test").map([vision.Rescale(0.5, 0), vision.HWC2CHW()]).batch(500)
stream = GeneratorDataset(lambda: ((np.ones(7),) for _ in range(3)), ["x"]).shuffle(2).batch(2)
"""
EDITS = [
    *(("[8]", "[9]"), ('"w": 8', '"w": 9'), ("(4, 8)", "(4, 9)"), ("float32(0)", "float32(1)")),
    *((", 0.1, 1", ", 0.2, 1"), (", 0.1, 1", ", 0.1, 2"), ('"mean"', '"sum"'), ("ReLU", "Tanh")),
    *(('"c"', '"d"'), ("2.0]", "3.0]"), ('["a", "b"]', '["a", "c"]'), ("int = 2", "int = 3")),
    *(
        ("x * 3", "x * 4"),
        ("=False", "=True"),
        ("np.zeros", "np.ones"),
        ("Rescale(0.5", "Rescale(1"),
    ),
    ("batch(500", "batch(400"),
    ("ones(7)", "ones(8)"),
]
IDENTITY = "identity_of(build, loader, rows, images, stream)"
USE = """
list(loader), list(rows), list(images), list(stream), stream.get_dataset_size()
act.set_train()(lk.Tensor([1.0])), criterion.eval(), table.describe(), Net()(lk.Tensor(1.0))
"""


def test_any_edit_makes_a_new_sweep_but_neither_use_nor_a_restart_does():
    def identity(cell):
        exec(cell, names := {"__name__": "__main__", "identity_of": identity_of})
        return eval(IDENTITY, names)

    first = identity(CELL)
    assert [edit for edit in EDITS if identity(CELL.replace(*edit)) == first] == []
    assert identity(f"\n# A comment.\n{CELL}\n{USE}") == first
    program = f"{CELL}\nfrom labkit.sweeps.identity import identity_of\nprint({IDENTITY})"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == first


def test_an_edit_to_a_module_of_the_project_makes_a_new_sweep(folder, monkeypatch):
    def inside():
        import my_models

        return my_models.net()

    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    found = []
    for width in (1, 22):
        (folder / "my_models.py").write_text(f"def net():\n    return {width}")
        monkeypatch.delitem(sys.modules, "my_models", raising=False)
        names = {"__name__": "__main__", "my_models": importlib.import_module("my_models")}
        found += identity_of(eval("lambda: my_models.net()", names)), identity_of(inside)
    assert len(set(found)) == 4


def test_no_trial_trains_on_from_another_and_the_users_objects_stay_as_they_are(monkeypatch):
    cell = "class Net(nn.Cell):\n    def construct(self, x):\n        return x * FACTOR\n"
    exec(cell, names := {"__name__": "__main__", "nn": nn, "FACTOR": 1})
    backbone, kind = nn.Dense(1, 1, "zeros", has_bias=False), names["Net"]

    def build(copy):
        net = nn.SequentialCell(backbone, kind())
        return lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.1))

    rows = torch.utils.data.TensorDataset(*[torch.arange(4.0)[:, None] / 2] * 2)
    loader = torch.utils.data.DataLoader(rows, 1, True, generator=torch.Generator())
    result = lk.sweep(build, {"copy": [1, 2, 3]}, 1, loader, ROWS, workers=0)
    assert result.table.val_loss.nunique() == 1 and result.model.network[0].weight.item() > 0
    names["FACTOR"] = 2
    assert (backbone.weight.item(), kind()(lk.Tensor(1.0)).item()) == (0, 2)

    monkeypatch.setattr(lk, "shared", backbone, raising=False)
    with pytest.raises(RuntimeError, match="the trials share weights"):
        lk.sweep(
            lambda a: lk.Model(lk.shared), {"a": [1, 2]}, 1, ROWS[:1], metric="loss", workers=0
        )


def test_a_model_that_went_back_to_its_best_weights_is_judged_by_those():
    def train(rate):
        model = builder()([0.25, 1.5, 1.5])
        stopping = lk.train.EarlyStopping(patience=5, restore_best_weights=True)
        model.fit(3, ROWS, ROWS, callbacks=stopping)
        return model

    assert lk.sweep(train, {"rate": [1]}, workers=0).table.val_loss.item() == 0.25


def test_a_metric_that_no_trial_has_ends_the_sweep_at_once():
    with pytest.raises(RuntimeError, match=r"no 'acc', only \['loss', 'val_loss', 'mae'\]"):
        swept({"rate": [0.1, 0.2]}, metric="acc")
    assert len(lk.Runs()) == 1


def test_seeds_that_change_nothing_prove_nothing():
    result = swept({"rate": [0.1, 0.2]}, seeds=2)
    assert not result.is_clear and "the seeds made no difference" in result.verdict


def test_a_sweep_in_which_all_failed_warns_and_starts_afresh(folder):
    def train(a):
        return float((folder / "answer").read_text())

    with pytest.warns(UserWarning, match=r"(?s)Every trial.*in train.*FileNotFoundError"):
        lk.sweep(train, {"a": [1, 2]}, workers=0)
    (folder / "answer").write_text("3")
    assert lk.sweep(train, {"a": [1, 2]}, workers=0).table.val_loss.tolist() == [3, 3]


def test_without_kept_runs_a_sweep_leaves_nothing(folder, monkeypatch):
    monkeypatch.chdir(folder)
    lk.set_context(runs=False)
    assert len(swept({"rate": [0.1]}).runs) == 1 and not list(folder.iterdir())


KILLED = """
import os, pathlib, sys, time
import labkit as lk

lk.compat.install()
import mindspore

def train(a):
    assert mindspore.Tensor(a) == a
    with open("calls", "a") as file:
        print(a, file=file)
    if a == 2 and not os.path.exists("go on"):
        pathlib.Path("worker").write_text(str(os.getpid()))
        time.sleep(600)
    return a

print(lk.sweep(train, {"a": [3, 1, 2, 4]}, workers=int(sys.argv[1])).table.val_loss.tolist())
"""


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)]
)
def test_after_a_kill_no_worker_is_left_and_the_same_script_goes_on(folder, how):
    (folder / "tune.py").write_text(KILLED)
    command, marker = [sys.executable, "tune.py"], folder / "worker"
    with subprocess.Popen([*command, "1"], cwd=folder, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (marker.exists() and marker.read_text()):
            time.sleep(0.05)
        worker = psutil.Process(int(marker.read_text()))
        process.send_signal(how)
    for _ in range(600):
        if not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE:
            break
        time.sleep(0.05)
    else:
        pytest.fail("The worker has outlived the sweep.")
    (folder / "go on").touch()
    assert subprocess.check_output([*command, "0"], cwd=folder).strip() == b"[1.0, 2.0, 3.0, 4.0]"
    assert (folder / "calls").read_text().split() == ["3", "1", "2", "2", "4"]


@pytest.mark.parametrize(
    ("space", "options", "words"),
    [
        ({}, {}, "at least one setting"),
        ({"rate": 0.1}, {}, r"write \[0.1\]"),
        ({"rate": (0.1, 0.2, 0.3)}, {}, "a list of choices"),
        ({"rate": (0.2, 0.1)}, {"trials": 2}, "lower number to a higher"),
        ({"rate": (0, 1, "log")}, {"trials": 2}, "above 0"),
        ({"rate": (0.1, 0.2)}, {}, "how many 'trials'"),
        ({"rate": []}, {}, "at least one choice"),
        ({"rate": [0.1, 0.1]}, {}, "twice"),
        ({"rate": range(200), "start": range(200)}, {}, "40,000 settings"),
        ({"rate": [0.1], "depth": [1]}, {}, "cannot take.*'depth'"),
        ({"rate": [0.1], "epochs": [1]}, {}, "both an argument"),
        ({"rate": [0.1], "batch_size": [1]}, {"data": [ROWS]}, "makes its own batches"),
        ({"rate": [0.1]}, {"valid": None}, "needs 'valid'"),
        ({"rate": [0.1]}, {"data": None}, "'epochs' needs 'data'"),
        ({"rate": [0.1]}, {"data": iter([])}, "iterator"),
        ({"rate": [0.1]}, {"metric": "bleu_x"}, "mode='min'"),
        ({"rate": [0.1]}, {"seeds": [1, 1]}, "different seeds"),
        ({"rate": [0.1]}, {"executor": 2, "workers": 2}, "get_executor"),
    ],
)
def test_wrong_arguments_are_refused_before_anything_is_written(folder, space, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        swept(space, **options)
    assert not list(folder.iterdir())


def test_a_journal_of_format_1_goes_on(folder):
    own = lk.sweep(lambda a: 0, {"a": [1, 2, 3]}, trials=1, workers=0).weights.parent
    shutil.copy(Path(__file__).parents[1] / "data/sweep-format-1/journal.log", own)
    table = lk.sweep(lambda a: 0, {"a": [1, 2, 3]}, workers=0).table
    assert table[["a", "status", "error"]].values.tolist() == [
        [3, "finished", ""],
        [1, "finished", ""],
        [2, "failed", "ZeroDivisionError: division by zero"],
    ]
    assert table.val_loss.tolist()[:2] == [0, 1]
