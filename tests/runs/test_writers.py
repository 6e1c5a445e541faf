"""Each kind of loop writes the same run."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import hapi, nn
from labkit.analysis import Comparison, GradientRecorder
from labkit.runs import Steered, View

X, Y = np.ones((4, 1), "f"), np.full((4, 1), 2, "f")
LOSSES = [4 * 0.25**step for step in range(6)]  # Each step halves the error.


class Steering(View):
    def open(self, run, controls):
        self.controls, self.statuses = controls, []

    def update(self, run, events):
        self.statuses += [each.status for each in events if isinstance(each, lk.runs.Progress)]

    def close(self, run):
        self.run = run


def parts():
    net = nn.Dense(1, 1, "zeros", has_bias=False)
    return net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.25)


def with_model(view):
    lk.Model(*parts()).train(6, (X, Y), view)


def with_hapi(view):
    net, loss, optimizer = parts()
    model = hapi.Model(net)
    model.prepare(optimizer, loss)
    model.fit((X, Y), batch_size=4, epochs=6, verbose=0, callbacks=view)


def with_watch(view):
    net = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(net.weight)
    with lk.watch(net, optimizer := torch.optim.SGD(net.parameters(), 0.25), views=[view]) as run:
        for _ in range(6):
            optimizer.zero_grad()
            (loss := (net(torch.tensor(X)) - 2).square().mean()).backward()
            optimizer.step()
            run.log(loss)


def with_a_loop_of_its_own(view):
    net, loss, optimizer = parts()
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), optimizer)
    with lk.attach(view):
        for _ in range(6):
            step(lk.Tensor(X), lk.Tensor(Y))


@pytest.mark.parametrize("train", [with_model, with_hapi, with_watch, with_a_loop_of_its_own])
def test_a_view_cannot_tell_who_wrote_the_run(train):
    train(view := Steering())
    assert view.run.history.loss.tolist() == LOSSES and view.run.history.lr.eq(0.25).all()
    assert (view.run.status, view.run.settings["learning_rate"]) == ("finished", 0.25)
    assert Comparison(view.run).table["steps"].tolist() == [6]


def test_each_call_is_a_run_and_the_history_joins_them():
    model = lk.Model(*parts(), metrics=["mae"])
    assert model.run is None and model.history.empty
    model.fit(2, (X, Y), (X, Y), callbacks=(view := Steering()))
    first = model.run
    model.train(4, (X, Y))
    assert view.statuses.count("validating") == 2 and view.statuses[-1] == "finished"
    assert (model.run.parent, first.parent, first is view.run) == (first.id, None, True)
    assert first.history.loss.tolist() == LOSSES[:2] and model.history.loss.tolist() == LOSSES
    assert (model.run.steps_before, model.run.steps_done, model.run.total_steps) == (2, 4, 4)


def test_what_steered_a_run_and_what_was_found_are_part_of_it():
    def steer(context):
        step = context.original_args().cur_step_num
        view.controls.multiplier, view.controls.stop = 2.0 if step >= 2 else 1.0, step == 4

    net = nn.SequentialCell(nn.Dense(1, 8, bias_init=-9), nn.ReLU(), nn.Dense(8, 1))
    model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.25))
    steering = lk.train.LambdaCallback(on_train_step_end=steer)
    model.train(9, (X, Y), [view := Steering(), steering, GradientRecorder()])
    assert model.run.steering == [Steered(2, "multiplier", 2.0), Steered(4, "stop", True)]
    assert (model.run.status, model.history.lr.tolist()) == ("stopped", [0.25, 0.25, 0.5, 0.5])
    assert [each.kind for each in model.run.findings] == ["dead_units"]


def test_a_refused_call_is_no_run_and_a_failed_one_is():
    model = lk.Model(*parts())
    model.train(1, (X, Y))
    first = model.run
    with pytest.raises(TypeError, match="valid_dataset"):
        model.fit(1, (X, Y), "text")
    assert model.run is first
    with pytest.raises(FloatingPointError):
        model.train(1, (X * np.nan, Y))
    assert (model.run.status, model.run.parent) == ("failed", first.id)


@pytest.mark.parametrize("level", ["O0", "O2"])
def test_what_a_run_leaves_can_be_pickled_and_keeps_no_network_alive(level):
    kept = [GradientRecorder(), lk.train.EarlyStopping("loss", patience=9)]
    manager = lk.FixedLossScaleManager(2) if level == "O2" else None
    model = lk.Model(*parts(), amp_level=level, loss_scale_manager=manager, clip_grad_norm=9)
    model.train(2, (X, Y), kept)
    kept.append(model.run)
    step = weakref.ref(model.train_network)
    gc.disable()
    try:
        del model
        assert step() is None
    finally:
        gc.enable()
    recorder, stopping, run = pickle.loads(pickle.dumps(kept))
    assert (recorder.frame.step.tolist(), stopping.best, run.steps_done) == ([1, 2], LOSSES[1], 2)


def test_a_recorder_keeps_its_samples_only_for_a_run_that_goes_on_from_them():
    model, recorder = lk.Model(*parts()), GradientRecorder(every=1)
    model.train(2, (X, Y), recorder)
    branch = copy.deepcopy(model)
    model.train(1, (X, Y))
    model.train(1, (X, Y), recorder)
    assert recorder.frame.step.tolist() == [1, 2, 4]
    branch.train(3, (X, Y))
    branch.train(1, (X, Y), recorder)
    assert recorder.frame.step.tolist() == [6]


def test_a_run_that_is_refused_as_it_begins_has_failed():
    model = lk.Model(*parts()[:2])
    with pytest.raises(ValueError, match="no optimizer"):
        model.train(1, (X, Y))
    assert model.run.status == "failed"
