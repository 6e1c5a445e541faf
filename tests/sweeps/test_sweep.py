"""Sweeps of one weight that goes from 0 to 1: after n steps its loss is (1 − 2·rate)^(2n)."""

import concurrent.futures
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
from labkit.dataset import NumpySlicesDataset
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
    result = swept({"rate": [0.1, "dies", "raises", 1e30, 0.2]}, workers=2)
    table = result.table.sort_index()
    assert table.status.tolist() == ["finished", "failed", "failed", "failed", "finished"]
    assert table.val_loss[[0, 4]].tolist() == [loss_after(3, 0.1), loss_after(3, 0.2)]
    assert "died" in table.error[1] and table.error[2] == "KeyError: 'no such rate'"
    assert "not finite" in table.error[3] and "3 of 5 trials failed" in result.verdict
    assert result.model.network.weight.item() == pytest.approx(1 - 0.6**3)
    left = [each.cmdline() for each in set(psutil.Process().children()) - children]
    assert all("resource_tracker" in " ".join(each) for each in left)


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
    assert len(lk.Runs()) == 10 and more.drop(4).equals(first)


def test_one_trial_or_all_can_be_stopped(monkeypatch):
    acting_once(monkeypatch, "sweep trial 0", lambda journal: journal.request_to_stop(0).touch())
    acting_once(monkeypatch, "sweep trial 2", lambda journal: journal.request_to_stop().touch())
    result = swept(space := {"rate": [0.1, 0.2, 0.3, 0.4]})
    assert result.table.status.sort_index().tolist() == ["stopped", "finished", "waiting"]
    assert "Trials still to run: 2" in result.verdict
    assert swept(space).table.status.sort_index().tolist() == ["stopped"] + ["finished"] * 3


def test_other_code_data_or_settings_make_a_new_sweep():
    def count(*args, **options):
        lk.sweep(*args, workers=0, **options)
        return len(list((lk.Runs().folder / "sweeps").iterdir()))

    def rows(factor=1, size=2):
        return NumpySlicesDataset(ROWS).map(lambda x: x * factor, "column_0").batch(size)

    def reading(x, scale=1):
        return lambda a: float(x.sum()) * scale

    space = {"rate": [0.1]}
    datas = ROWS, (ROWS[0].copy(), ROWS[1]), (ROWS[0] * 2, ROWS[1])
    datas += rows(), rows(), rows(2), rows(size=4)
    assert [count(builder(), space, 1, each, ROWS) for each in datas] == [1, 1, 2, 3, 3, 4, 5]
    assert count(builder(), space, 2, ROWS, ROWS) == 6
    loops = reading(np.ones(2)), reading(np.ones(2)), reading(np.zeros(2)), reading(np.ones(2), 2)
    assert [count(each, {"a": [1]}) for each in loops] == [7, 7, 8, 9]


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

def train(a):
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
