import copy

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves

from labkit import Tensor, amp, nn
from labkit.optim import rules
from labkit.runtime import settings
from tests.devices import on_device

RATES = [0.1, 0.05, 0.2, 0.01, 0.1, 0.3]
OPTIMIZERS = {
    "Momentum": lambda weights: nn.Momentum(weights, RATES, 0.9, weight_decay=0.01),
    "SGD": lambda weights: nn.SGD(weights, RATES, 0.9, dampening=0.1),
    "Adam": lambda weights: nn.Adam(weights, RATES, use_nesterov=True),
    "AdamWeightDecay": lambda weights: nn.AdamWeightDecay(weights, RATES, weight_decay=0.01),
    "Lamb": lambda weights: nn.Lamb(weights, RATES, weight_decay=0.01),
    "RMSProp": lambda weights: nn.RMSProp(weights, RATES, momentum=0.5, centered=True),
    "Adagrad": lambda weights: nn.Adagrad(weights, 0.1, RATES),
    "LARS": lambda weights: nn.LARS(nn.Momentum(weights, RATES, 0.9), use_clip=True),
}
each_optimizer = pytest.mark.parametrize("optimizer", OPTIMIZERS.values(), ids=OPTIMIZERS)


def build_step(optimizer):
    layers = nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2, 2), nn.Flatten()
    net = nn.SequentialCell(*layers, nn.Dense(8, 3))
    with_loss = nn.WithLossCell(net, nn.SoftmaxCrossEntropyWithLogits(True, "mean"))
    return nn.TrainOneStepCell(with_loss, optimizer(net.trainable_params())).set_train()


def build_scaled_step(optimizer):
    step, manager = build_step(optimizer), amp.DynamicLossScaleManager(2**24, 64, 2)
    return amp.build_train_network(
        step.network, step.optimizer, None, "O2", loss_scale_manager=manager
    )


def traced_once(function, *inputs):
    """Run a function, and return a replay of its kernels, the backward ones among them."""
    return torch.no_grad()(make_fx(function)(*inputs).forward)


def batch():
    return on_device((torch.randn(6, 1, 4, 4), torch.randint(3, (6,))))


def test_an_unreduced_loss_trains_on_its_sum_times_sens():
    net = nn.Dense(1, 1, "zeros", has_bias=False)
    with_loss = nn.WithLossCell(net, nn.MSELoss("none"))
    step = nn.TrainOneStepCell(with_loss, nn.SGD([net.weight], 0.5), 3.0, return_grad=True)
    loss, gradients = step(Tensor([[1.0], [1.0]]), Tensor([[1.0], [2.0]]))
    assert loss.tolist() == [[1], [4]]
    assert gradients["weight"].item() == 3 * (-2 - 4)
    assert net.weight.item() == 9
    assert not net.training


def test_a_weight_without_gradient_still_decays():
    net = nn.Dense(1, 1)
    net.spare = spare = nn.Dense(1, 1, "ones", has_bias=False)
    optimizer = nn.SGD([net.weight, spare.weight], 1.0, weight_decay=0.25)
    nn.TrainOneStepCell(net, optimizer)(Tensor([[1.0]]))
    assert spare.weight.item() == 0.75


@each_optimizer
def test_a_traced_step_replays_as_the_eager_one(optimizer):
    """So all of a step's state is in tensors, which capturing it on a GPU needs."""
    eager = build_step(optimizer)
    traced, first = copy.deepcopy(eager), batch()
    replay = traced_once(lambda x, y: traced(x, y), *first)
    eager(*first)
    for number in range(len(RATES) - 1):
        for step in (eager, traced):
            step.optimizer._set_multiplier(1 / (number + 1))
        inputs = batch()
        torch.testing.assert_close(replay(*inputs), eager(*inputs))
    torch.testing.assert_close(traced.state_dict(), eager.state_dict())


@each_optimizer
def test_a_traced_update_obeys_its_skip_flag(optimizer):
    eager = optimizer(nn.Dense(2, 1, has_bias=False).trainable_params())
    traced = copy.deepcopy(eager)
    first = on_device((torch.ones(1, 2), torch.tensor(True)))
    replay = traced_once(lambda gradient, skip: traced((gradient,), skip), *first)
    for overflow in (False, True, False):
        gradient = on_device(torch.full((1, 2), torch.inf) if overflow else torch.randn(1, 2))
        replay(gradient, on_device(torch.tensor(overflow)))
        if not overflow:
            eager((gradient,))
    assert traced.parameters[0].tolist() == eager.parameters[0].tolist()


@each_optimizer
def test_a_step_reads_nothing_back_and_stays_on_its_device(optimizer, monkeypatch):
    """Meta tensors hold no values, so any read fails, as does mixing them with the CPU's."""

    def fused_kernel(*args, **kwargs):  # torch has no meta version of these.
        leaves = tree_leaves((args, kwargs))
        devices.update(leaf.device.type for leaf in leaves if isinstance(leaf, torch.Tensor))

    devices = set()
    monkeypatch.setattr(settings, "_resolve_device", lambda *_: torch.device("meta"))
    monkeypatch.setattr(rules, "fused_sgd_", fused_kernel)
    monkeypatch.setattr(rules, "fused_adamw_", fused_kernel)
    assert build_step(optimizer)(*map(Tensor, batch())).astorch().is_meta
    assert build_scaled_step(optimizer)(*map(Tensor, batch()))[1].astorch().is_meta
    assert devices <= {"meta"}


@each_optimizer
def test_a_traced_step_with_a_loss_scale_replays_through_overflows(optimizer):
    eager = build_scaled_step(optimizer)
    traced, first = copy.deepcopy(eager), batch()
    replay = traced_once(lambda x, y: traced(x, y), *first)
    eager(*first)
    overflows = set()
    for _ in range(len(RATES) - 1):
        inputs = batch()
        torch.testing.assert_close(replay(*inputs), result := eager(*inputs))
        overflows.add(bool(result[1]))
    assert overflows == {True, False}
    torch.testing.assert_close(traced.state_dict(), eager.state_dict())
