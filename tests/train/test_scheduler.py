import copy

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

import labkit as lk
from labkit import Model
from labkit.analysis import learning_rates
from labkit.privacy import audit

X = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
DATA = X, (X[:, 0] > 0).astype(int)


def model_with(schedule, rate=0.1, **options):
    lk.set_seed(0)
    network = torch.nn.Linear(3, 2).to(lk.Tensor(0.0)._data.device)
    optimizer = torch.optim.SGD(network.parameters(), rate, 0.9)
    loss = torch.nn.CrossEntropyLoss()
    return Model(network, loss, optimizer, scheduler=schedule(optimizer), **options)


def halving(optimizer):
    return lr_scheduler.ExponentialLR(optimizer, 0.5)


def warming_up(optimizer):
    return lr_scheduler.LambdaLR(optimizer, lambda step: min(step / 4, 1))


@pytest.mark.parametrize(
    ("options", "halvings"),
    [
        ({}, [0, 1, 2, 3, 4, 5, 6, 7]),
        ({"scheduler_interval": "epoch"}, [0, 0, 0, 0, 1, 1, 1, 1]),
        ({"accumulate_grad_batches": 2}, [0, 1, 2, 3]),
    ],
)
def test_it_is_stepped_after_each_update_or_epoch(options, halvings):
    (model := model_with(halving, **options)).train(2, DATA, batch_size=16)
    assert model.history.lr.tolist() == pytest.approx([0.1 / 2**n for n in halvings])


def test_a_step_that_overflows_does_not_count():
    manager = lk.amp.DynamicLossScaleManager(2.0**24, 16)
    model = model_with(halving, amp_level="O2", loss_scale_manager=manager)
    model.train(2, DATA, batch_size=16)
    updates = (~model.history.overflow).cumsum().shift(fill_value=0)
    assert model.history.overflow[0] and updates.iloc[-1]
    assert model.history.lr.tolist() == pytest.approx((0.1 / 2**updates).tolist())


@pytest.mark.parametrize(("mode", "column"), [("min", "val_loss"), ("max", "acc")])
def test_a_plateau_is_found_in_the_validation(mode, column):
    def schedule(optimizer):
        return lr_scheduler.ReduceLROnPlateau(optimizer, mode, 0.5, 0)

    model = model_with(schedule, metrics=["acc"])
    model.fit(6, DATA, (X, 1 - DATA[1]), batch_size=64)
    peer, rates = schedule(torch.optim.SGD([torch.zeros(1)], 0.1)), []
    for figure in model.history[column]:
        rates.append(peer.optimizer.param_groups[0]["lr"])
        peer.step(figure)
    assert model.history.lr.tolist() == pytest.approx(rates)
    assert rates[-1] < 0.1
    with pytest.raises(ValueError, match="needs a validation"):
        model.train(1, DATA)


@pytest.mark.parametrize("interval", ["step", "epoch"])
@pytest.mark.parametrize(
    "schedule", [halving, warming_up, lambda o: lr_scheduler.OneCycleLR(o, 0.1, 12)]
)
def test_it_is_resumed_and_rewound(tmp_path, schedule, interval):
    def trained(epochs, **options):
        model = model_with(schedule, scheduler_interval=interval)
        model.train(epochs, DATA, batch_size=16, **options)
        return model

    expected = (whole := trained(3)).history[["loss", "lr"]]
    trained(1, resume=tmp_path)
    assert trained(3, resume=tmp_path).history[["loss", "lr"]].equals(expected)
    whole.rewind(5)
    whole.resume()
    assert whole.history[["loss", "lr"]].equals(expected)


def test_the_preview_and_the_check_follow_it_and_leave_it_alone():
    model = model_with(warming_up)
    before = copy.deepcopy(model._scheduling.scheduler.state_dict())
    assert learning_rates(model, 3).lr.tolist() == pytest.approx([0, 0.025, 0.05])
    assert "rate_too_low" not in {each.kind for each in model.check(DATA).findings}
    assert model._scheduling.scheduler.state_dict() == before
    model.train(1, DATA)
    assert model.history.lr.tolist() == pytest.approx([0, 0.025])


def test_an_audits_references_have_the_targets_rates(monkeypatch):
    (model := model_with(halving)).train(2, (X[:32], DATA[1][:32]), batch_size=16)
    rates, train = [], Model.train

    def noting(reference, *args, **kwargs):
        train(reference, *args, **kwargs)
        rates.extend(reference.history.lr)

    monkeypatch.setattr(Model, "train", noting)
    audit(model, (X[:32], DATA[1][:32]), (X[32:], DATA[1][32:]), references=2)
    assert rates == pytest.approx([0.1, 0.05, 0.025, 0.0125] * 2)


@pytest.mark.parametrize(
    ("schedule", "options", "message"),
    [
        (lambda _: halving(torch.optim.SGD([torch.zeros(1)])), {}, "another optimizer"),
        (lambda _: None, {"scheduler_interval": "epoch"}, "needs a 'scheduler'"),
        (halving, {"scheduler_interval": "batch"}, "'scheduler_interval' must be"),
        (lambda _: [0.1], {}, "lr_scheduler"),
    ],
)
def test_what_cannot_work_is_refused(schedule, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model_with(schedule, **options)
