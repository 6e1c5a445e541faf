"""Several batches must train as one batch of all their rows."""

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import nn
from labkit.analysis import GradientRecorder, find_lr
from labkit.dataset import NumpySlicesDataset

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(45, 5)).astype(np.float32)  # Steps of 12, 12, 12 and 4 + 4 + 1 rows.
Y = RANDOM.integers(0, 3, 45).astype(np.int32)


def batches(size, x=X, shuffle=False):
    return NumpySlicesDataset((x, Y), shuffle=shuffle).batch(size)


def network():
    lk.set_seed(1)
    return nn.SequentialCell(nn.Dense(5, 8, activation="tanh"), nn.Dense(8, 3))


def model_of(net, reduction="mean", **options):
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction=reduction)
    rates = [0.05 / (1 + step) for step in range(12)]
    return lk.Model(net, loss, nn.Momentum(net.trainable_params(), rates, 0.9), **options)


def weights_of(net):
    return np.concatenate([each.numpy(force=True).ravel() for each in net.parameters()])


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("manager", [None, lk.FixedLossScaleManager(64.0)])
def test_it_equals_one_large_batch(reduction, manager):
    whole, split = network(), network()
    large = model_of(whole, reduction, loss_scale_manager=manager)
    small = model_of(split, reduction, loss_scale_manager=manager, accumulate_grad_batches=3)
    large.train(2, batches(12))
    small.train(2, batches(4))
    np.testing.assert_allclose(weights_of(split), weights_of(whole), atol=1e-6)
    columns = ["step", "epoch", "loss", "lr"]
    np.testing.assert_allclose(small.history[columns], large.history[columns], rtol=1e-5)
    assert all(each.grad is None for each in split.parameters())


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_torch_parts_equal_a_torch_loop(reduction):
    def parts():
        torch.manual_seed(0)
        net = torch.nn.Linear(5, 3)
        loss = torch.nn.CrossEntropyLoss(reduction=reduction)
        return net, loss, torch.optim.SGD(net.parameters(), 0.05, 0.9)

    expected, loss, optimizer = parts()
    for x, y in zip(torch.tensor(X).split(12), torch.tensor(Y).long().split(12), strict=True):
        optimizer.zero_grad()
        loss(expected(x), y).backward()
        optimizer.step()
    net, loss, optimizer = parts()
    lk.Model(net, loss, optimizer, accumulate_grad_batches=3).train(1, batches(4))
    np.testing.assert_allclose(weights_of(net), weights_of(expected), atol=1e-6)


def test_a_run_resumes_exactly(tmp_path):
    class Stop(lk.Callback):
        def on_train_step_end(self, context):
            if context.original_args().cur_step_num == 6:
                context.request_stop()

    straight, broken, resumed = network(), network(), network()
    data = batches(4, shuffle=True)
    model_of(straight, accumulate_grad_batches=3).train(3, data)
    model_of(broken, accumulate_grad_batches=3).train(3, data, Stop(), resume=tmp_path)
    model_of(resumed, accumulate_grad_batches=3).train(3, data, resume=tmp_path)
    assert np.array_equal(weights_of(resumed), weights_of(straight))
    assert not np.array_equal(weights_of(broken), weights_of(straight))


def test_the_guard_names_the_batch_and_a_scaled_step_skips_them_all():
    x = X.copy()
    x[6, 0] = np.nan
    net = network()
    before = weights_of(net)
    with pytest.raises(FloatingPointError, match="Row 2 of the step's batch 2"):
        model_of(net, accumulate_grad_batches=3).train(1, batches(4, x))
    assert np.array_equal(weights_of(net), before)
    manager = lk.DynamicLossScaleManager(64)
    model = model_of(net, accumulate_grad_batches=3, loss_scale_manager=manager)
    model.train(1, batches(4, x))
    assert model.history.overflow.tolist() == [True, False, False, False]
    assert np.isfinite(weights_of(net)).all()


def test_a_failed_step_leaves_nothing_for_the_next():
    net, expected = network(), network()
    model = model_of(net, accumulate_grad_batches=2)
    with pytest.raises(ValueError, match="last axis"):
        model.train(1, [(X[:4], Y[:4]), (X[:4, :2], Y[:4])])
    model.train(1, batches(6))
    model_of(expected).train(1, batches(12))
    np.testing.assert_allclose(weights_of(net), weights_of(expected), atol=1e-6)


@pytest.mark.filterwarnings("ignore:The loss fell at no rate")
def test_the_recorder_and_the_range_test_see_whole_steps():
    found = []
    for size, count in ((12, 1), (4, 3)):
        model = model_of(network(), accumulate_grad_batches=count)
        search = find_lr(model, batches(size), start=1e-2, end=100, steps=30)
        model.train(1, batches(size), recorder := GradientRecorder(every=1))
        found.append((search.frame.loss[:15], recorder.frame.grad_norm))
    for large, small in zip(*found, strict=True):
        np.testing.assert_allclose(small, large, rtol=1e-4)


def test_bad_settings_are_refused():
    class OwnStep(nn.TrainOneStepCell):
        def construct(self, x):
            return x

    net = network()
    with pytest.raises(ValueError, match="at least 1"):
        model_of(net, accumulate_grad_batches=0)
    with pytest.raises(ValueError, match="the step is a OwnStep"):
        lk.Model(OwnStep(net, nn.SGD(net.trainable_params())), accumulate_grad_batches=2)
