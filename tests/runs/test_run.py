"""A Run and its writer, with no network at all."""

import pickle
import time

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from labkit.runs import Figures, Run, Steered, Steps, View
from labkit.runs.writer import RunWriter


class Copy(View):
    """Keeps a run of its own, from what could have crossed a process."""

    def open(self, run, controls):
        self.run, self.controls, self.events = pickle.loads(pickle.dumps(run)), controls, []

    def update(self, run, events):
        self.events += pickle.loads(pickle.dumps(events))
        for event in self.events[len(self.events) - len(events) :]:
            self.run.apply(event)


def started(parent=None, *views, **options):
    writer = RunWriter(Run({"optimizer": "SGD"}, parent), **options)
    writer.set_status("training", 1)
    writer.show(views)
    return writer


def with_losses(losses, parent=None):
    writer = started(parent)
    for loss in losses:
        writer.add_step(1, loss, 0.5)
        writer.add_figures({"double": 2 * loss})
    writer.close()
    return writer.run


@given(st.lists(st.sampled_from(["step", "steps", "figures", "epoch", "rate", "refresh"])))
def test_a_copy_that_is_given_the_events_is_the_same_run(actions):
    writer, losses = started(with_losses([9.0]), copy := Copy()), [9.0]
    for number, action in enumerate(actions):
        for _ in range({"step": 1, "steps": 300}.get(action, 0)):
            losses.append(float(len(losses)))
            writer.add_step(1, torch.tensor(losses[-1]), 0.5)
        if action == "figures":
            writer.add_figures({"acc": number})
        elif action == "epoch":
            writer.set_status("validating", number)
        elif action == "rate":
            writer.controls.multiplier = number + 2.0
        elif action == "refresh":
            writer.refresh()
        writer.poll()
    writer.close()
    assert copy.run.history.loss.tolist() == losses
    pd.testing.assert_frame_equal(copy.run.history, writer.run.history)
    assert vars(copy.run) | {"table": None} == writer.run.__getstate__() | {"table": None}


def test_scalars_are_read_back_together_and_become_plain_numbers():
    writer = started(None, copy := Copy())
    for loss in (1.0, 2.0, 3.0):
        writer.add_step(np.int64(1), torch.tensor(loss), torch.tensor(0.5))
    assert writer.steps == 3
    writer.add_figures({"acc": torch.tensor([0.25]), "matrix": np.eye(2), "text": "a"})
    writer.refresh()
    steps, figures = copy.events
    assert isinstance(steps, Steps) and steps.columns["step"] == [1, 2, 3]
    assert figures == Figures(3, {"acc": 0.25})
    assert {type(each) for column in steps.columns.values() for each in column} == {
        int,
        float,
        bool,
    }


def test_runs_that_go_on_from_one_parent_leave_it_and_each_other_alone():
    parent = with_losses([1.0, 2.0, 3.0, 4.0, 5.0])
    first, second = with_losses([6.0], parent), with_losses([7.0, 8.0], parent)
    for run, own in ((parent, []), (first, [6]), (second, [7, 8])):
        assert (
            run.history.loss.tolist() == (run.history.double / 2).tolist() == [1, 2, 3, 4, 5, *own]
        )
    assert (second.parent, second.steps_before, second.steps_done) == (parent.id, 5, 2)


def test_going_on_does_not_copy_the_earlier_steps_each_time():
    run, copies = with_losses([1.0] * 1000), 0
    for _ in range(200):
        parent, run = run, with_losses([1.0], run)
        copies += not np.shares_memory(parent.table.column("loss"), run.table.column("loss"))
    assert copies <= 1


def test_a_pause_waits_and_stops_the_clock_and_each_control_is_on_record(monkeypatch):
    clock, seen, multipliers = [0.0], [], []
    monkeypatch.setattr(time, "perf_counter", lambda: clock[0])

    class Impatient(View):
        def update(self, run, events):
            seen.append(run.status)
            if run.status == "paused":
                clock[0] += 100
                writer.controls.multiplier, writer.controls.pause = 0.5, seen.count("paused") < 3

    writer = started(None, Impatient(), scale_rate=multipliers.append)
    for step in (1, 2):
        clock[0] += 1
        writer.add_step(1, 0.0, 0.1)
        writer.controls.pause = step == 1
        writer.poll()
    assert seen[:5] == ["training", "paused", "paused", "paused", "training"]
    assert (writer.run.history.seconds.tolist(), multipliers) == ([1, 2], [0.5])
    assert writer.run.steering == [
        Steered(1, "pause", True),
        Steered(1, "multiplier", 0.5),
        Steered(1, "pause", False),
    ]


def test_stop_ends_a_pause():
    writer = started()
    writer.controls.pause = writer.controls.stop = True
    writer.poll()
    writer.close()
    assert writer.run.status == "stopped"


@pytest.mark.parametrize(
    ("error", "status"),
    [(None, "finished"), (KeyboardInterrupt(), "interrupted"), (OSError(), "failed")],
)
def test_views_hear_how_it_ended(error, status):
    started(None, copy := Copy()).close(error)
    assert (copy.run.status, copy.run.is_running) == (status, False)


def test_every_view_is_closed_though_one_fails():
    class Failing(View):
        def update(self, run, events):
            raise OSError

    closed, other = [], View()
    other.close = closed.append
    with pytest.raises(OSError):
        started(None, Failing(), other).close()
    assert [run.status for run in closed] == ["finished"]
