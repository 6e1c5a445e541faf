import math
import os
import pty
import re
import signal
import subprocess
import sys
import termios
from types import SimpleNamespace

import pytest

import labkit as lk
from labkit import nn
from labkit.train import Callback, LossMonitor, TimeMonitor
from labkit.train.callbacks import monitors
from labkit.train.callbacks.base import EVENTS, CallbackParams, RunContext


class Diary(Callback):
    """Notes each event under one spelling, and can act at one of them."""

    def __init__(self, prefix="", at=None, action=None):
        self.entries = []
        self.at, self.action = at, action
        for event in EVENTS:
            setattr(self, prefix + event, lambda context, event=event: self.note(event, context))

    def note(self, event, context):
        params = context.original_args()
        self.entries.append(f"{event} {params.cur_epoch_num}.{params.cur_step_num}")
        if self.entries[-1] == self.at:
            self.action(context)


def epoch_entries(epoch, steps):
    pairs = [f"step_{edge} {epoch}.{step}" for step in steps for edge in ("begin", "end")]
    return [f"epoch_begin {epoch}.{steps[0] - 1}", *pairs, f"epoch_end {epoch}.{steps[-1]}"]


def interrupt(context):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("prefix", ["", "on_train_"])
def test_order_and_counters(model, data, prefix):
    diary = Diary(prefix)
    model.fit(2, data, data, callbacks=diary)
    epochs = [*epoch_entries(1, [1, 2, 3]), *epoch_entries(2, [4, 5, 6])]
    assert diary.entries == ["begin 1.0", *epochs, "end 2.6"]


def test_evaluation_events(model, data):
    plain, named = Diary(), Diary("on_eval_")
    model.eval(data, plain)
    model.fit(1, data, data, callbacks=named)
    assert plain.entries == named.entries == ["begin 1.0", *epoch_entries(1, [1, 2, 3]), "end 1.3"]


def test_initial_epoch(model, data):
    model.train(3, data, initial_epoch=2)
    assert model.history.epoch.tolist() == [3, 3, 3]


def test_request_stop_ends_after_the_step_in_hand(model, data):
    diary = Diary(at="step_begin 1.2", action=lambda context: context.request_stop())
    model.fit(5, data, data, callbacks=diary)
    assert diary.entries == ["begin 1.0", *epoch_entries(1, [1, 2]), "end 1.2"]


def test_an_interrupt_finishes_the_step_and_the_model_goes_on(model, data):
    diary = Diary(at="step_begin 1.2", action=interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.train(5, data, diary)
    assert diary.entries[-3:] == ["step_end 1.2", "epoch_end 1.2", "end 1.2"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    model.train(1, data)
    assert len(model.history) == int(model.train_network.optimizer.global_step) == 5


def test_a_second_interrupt_stops_at_once(model, data):
    diary = Diary(at="step_begin 1.2", action=lambda context: [interrupt(context) for _ in "12"])
    with pytest.raises(KeyboardInterrupt):
        model.train(5, data, diary)
    assert diary.entries[-1] == "step_begin 1.2"


def test_an_interrupted_validation_is_not_recorded(model, data):
    with pytest.raises(KeyboardInterrupt):
        model.fit(2, data, data, callbacks=Diary("on_eval_", "step_end 1.1", interrupt))
    assert "acc" not in model.history


def test_eval_from_a_callback_is_recorded_and_training_stays_on(model, data):
    model.train(1, data, Diary(at="step_end 1.2", action=lambda context: model.eval(data)))
    assert model.history.dropna().step.tolist() == [2]
    assert model.predict_network.training


def test_no_evaluation_overwrites_another(model, data, arrays):
    flipped = arrays[0], 1 - arrays[1]
    both = Diary(at="epoch_end 1.3", action=lambda run: [model.eval(d) for d in (data, flipped)])
    model.train(1, data, both)
    last = model.history.iloc[-1]
    assert (last.acc, last.acc_2) == (model.eval(data)["acc"], model.eval(flipped)["acc"])
    model.fit(1, data, flipped, callbacks=both)
    assert model.history.acc.iloc[-1] == model.eval(flipped)["acc"]


@pytest.mark.parametrize("form", [lambda data: data, iter], ids=["sized", "of unknown length"])
def test_a_validation_that_a_callback_cuts_short_is_not_recorded(model, data, form):
    stop = Diary("on_eval_", "step_end 1.1", lambda context: context.request_stop())
    model.fit(2, data, form(data), callbacks=stop)
    assert list(model.history) == ["step", "epoch", "loss", "lr", "seconds"]


def test_a_multiplier_is_recorded_and_lasts_for_one_run(model, data):
    model.train(
        1,
        data,
        Diary(
            at="step_end 1.1", action=lambda run: setattr(run.writer.controls, "multiplier", 0.5)
        ),
    )
    model.train(1, data)
    assert model.history.lr.tolist() == pytest.approx([0.1, 0.05, 0.05, 0.1, 0.1, 0.1])


@pytest.mark.filterwarnings("ignore:No GPU")
@pytest.mark.parametrize(
    ("target", "mode", "step_ends"),
    [
        ("CPU", lk.GRAPH_MODE, ["1.1", "1.2", "1.3", "2.4", "2.5", "2.6"]),
        ("GPU", lk.PYNATIVE_MODE, ["1.1", "1.2", "2.3", "2.4"]),
        ("GPU", lk.GRAPH_MODE, ["1.2", "2.4"]),
    ],
)
def test_sinking(data, target, mode, step_ends):
    lk.set_context(device_target=target, mode=mode)
    net, diary = nn.Dense(3, 2), Diary()
    lk.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params())).train(
        2, data, diary, sink_size=2
    )
    assert [entry.split()[1] for entry in diary.entries if "step_end" in entry] == step_ends


def test_monitors_print(model, data, capsys):
    model.fit(2, data, data, valid_frequency=2, callbacks=[LossMonitor(2), TimeMonitor()])
    output = capsys.readouterr().out
    lines = re.findall(r"epoch: (\d) step: (\d), loss is (\S+)", output)
    assert [line[:2] for line in lines] == [("1", "2"), ("2", "1"), ("2", "3")]
    assert [float(line[2]) for line in lines] == pytest.approx(model.history.loss[1::2].tolist())
    assert re.findall(r"Eval result: epoch (\d), metrics: {'acc'", output) == ["2"]
    assert output.count("Train epoch time:") == 2


def test_time_monitor_counts_the_time_between_steps_as_data_time(monkeypatch, capsys):
    monitor, run = TimeMonitor(data_time=True), CallbackParams(mode="train", cur_step_num=0)
    clock = iter([0.0, 1.0, 4.0, 7.0, 9.0, 10.0])
    monkeypatch.setattr(monitors, "time", SimpleNamespace(perf_counter=clock.__next__, time=float))
    monitor.on_train_epoch_begin(RunContext(run))
    for run.cur_step_num in (1, 2):
        monitor.on_train_step_begin(RunContext(run))
        monitor.on_train_step_end(RunContext(run))
    monitor.on_train_epoch_end(RunContext(run))
    assert "per step time: 5000.000 ms (data time: 2000.000 ms)" in capsys.readouterr().out


def test_a_served_program_is_only_warned_of_what_early_stopping_cannot_watch(
    model, data, as_mindspore
):
    with pytest.warns(UserWarning, match="cannot tell whether 'kappa'"):
        stopper = lk.train.EarlyStopping("kappa")
    assert stopper.best == -math.inf  # MindSpore takes an unknown figure to be better when higher.
    with pytest.warns(UserWarning, match="no validation"):
        model.train(2, data, [stopper, TimeMonitor(data_time=True)])
    assert len(model.history.loss) == 6


def test_loss_monitor_stops_at_nan(model, arrays):
    with pytest.raises(ValueError, match="epoch: 1 step: 1: the loss is nan"):
        model.train(1, (arrays[0] * math.nan, arrays[1]), LossMonitor(0), stop_on_nan=False)


SCRIPT = """
import sys, numpy as np, labkit as lk
net = lk.nn.Dense(1, 1)
model = lk.Model(net, lk.nn.MSELoss(), lk.nn.SGD(net.trainable_params()))
model.train(2, (np.ones((96, 1)),) * 2, lk.LossMonitor(6), progress=sys.argv[1] == "True")
"""
PRINTED = r"epoch: 2 step: 3, loss is [\d.e-]+\r?\n"


def on_a_terminal(progress):
    reader, writer = pty.openpty()
    termios.tcsetwinsize(writer, (24, 100))
    command = [sys.executable, "-c", SCRIPT, str(progress)]
    subprocess.run(command, stdout=writer, stderr=writer, check=True)
    try:
        return os.read(reader, 1 << 16).decode()
    finally:
        os.close(reader)
        os.close(writer)


def test_a_terminal_gets_a_bar_with_prints_on_lines_of_their_own():
    output = on_a_terminal(progress=True)
    assert re.search(r"epoch 2/2: 100%.* 6/6 .*loss=", output)
    assert re.search(rf"\r{PRINTED}", output)


def test_no_bar_when_turned_off_or_piped():
    assert re.fullmatch(PRINTED, on_a_terminal(progress=False))
    piped = subprocess.check_output(
        [sys.executable, "-c", SCRIPT, "True"], stderr=subprocess.STDOUT, text=True
    )
    assert re.fullmatch(PRINTED, piped)


def test_the_state_of_a_run_holds_its_parts(model, data, capsys):
    class Look(Callback):
        def end(self, run_context):
            seen.update(run_context.original_args())

    seen, callbacks = {}, [Look(), TimeMonitor(data_size=3)]
    model.train(1, data, callbacks)
    parts = [model.predict_network, model.train_network, model.train_network.optimizer, data]
    assert [
        seen[key] for key in ("network", "train_network", "optimizer", "train_dataset")
    ] == parts
    assert (seen["list_callback"], type(seen["loss_fn"]).__name__) == (
        callbacks,
        "CrossEntropyLoss",
    )
    assert "per step time" in capsys.readouterr().out
