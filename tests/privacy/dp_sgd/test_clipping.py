"""A private step's update, against a loop that takes each row's gradient with plain autograd."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn as tn
from torch.utils.checkpoint import checkpoint

import labkit as lk
from labkit import Model, Tensor, nn
from labkit.privacy import DifferentialPrivacy
from labkit.privacy.dp_sgd import clipping
from labkit.privacy.dp_sgd.objective import Objective
from tests.privacy.dp_sgd.updates import ROWS, Net, check_update, cross_entropy, flat, leaves


def weights(*shape):
    return tn.Parameter(torch.randn(*shape) / 2)


def floats(*shape):
    return lambda: torch.randn(ROWS, *shape)


def ids(length, count=20):
    return lambda: torch.randint(count, (ROWS, length))


def headed(*layers):
    return tn.Sequential(*layers, tn.Flatten(), tn.LazyLinear(3))


# Each with its inputs, and whether every weight's norms come without running rows alone.
TORCH = {
    "dense": (lambda: headed(tn.Linear(9, 30), tn.ReLU(inplace=True)), floats(9), True),
    "dense, few places": (lambda: headed(tn.Linear(30, 40), tn.ReLU(True)), floats(3, 30), True),
    "dense, many places": (lambda: headed(tn.Linear(3, 4), tn.Tanh()), floats(5, 6, 3), True),
    "conv1d": (lambda: headed(tn.Conv1d(2, 4, 3, 2, 1), tn.ReLU(True)), floats(2, 9), True),
    "conv2d": (
        lambda: headed(tn.Conv2d(2, 4, (2, 3), (2, 1), (1, 2), (1, 2))),
        floats(2, 7, 8),
        True,
    ),
    "conv2d, wide": (lambda: headed(tn.Conv2d(8, 24, 3)), floats(8, 4, 4), True),
    "conv2d, groups": (
        lambda: headed(tn.Conv2d(4, 6, 2, padding="same", groups=2)),
        floats(4, 5, 5),
        True,
    ),
    "conv2d, reflected": (
        lambda: headed(tn.Conv2d(1, 2, 3, padding=1, padding_mode="reflect")),
        floats(1, 5, 5),
        True,
    ),
    "conv3d": (lambda: headed(tn.Conv3d(1, 2, 2)), floats(1, 3, 4, 3), True),
    "norms": (
        lambda: headed(
            *(tn.GroupNorm(2, 4), tn.Tanh(), tn.LayerNorm([4, 5]), tn.RMSNorm(5)),
            tn.InstanceNorm1d(4, affine=True),
        ),
        floats(4, 5),
        True,
    ),
    "embedding": (lambda: headed(tn.Embedding(20, 6, padding_idx=2)), ids(7, 5), True),
    "embedding, long rows": (lambda: headed(tn.Embedding(5, 2)), ids(15, 5), True),
    "tied embedding": (
        lambda: Net(
            lambda m, x: F.linear(m.e(x).tanh(), m.e.weight).mean(1), e=tn.Embedding(20, 9)
        ),
        ids(4),
        True,
    ),
    "shared positions": (
        lambda: Net(
            lambda m, x: (x + m.e(torch.arange(4, device=x.device)[None]) + m.p).tanh().sum(1),
            e=tn.Embedding(4, 3),
            p=weights(1, 4, 3),
        ),
        floats(4, 3),
        True,
    ),
    "a layer used twice": (
        lambda: Net(lambda m, x: m.a(m.a(x).tanh()), a=tn.Linear(9, 9)),
        floats(9),
        True,
    ),
    "flattened addmm": (
        lambda: Net(
            lambda m, x: torch.addmm(m.b, x.view(-1, 8), m.w).view(len(x), -1),
            w=weights(8, 7),
            b=weights(7),
        ),
        floats(2, 8),
        True,
    ),
    "time first": (
        lambda: Net(lambda m, x: m.a(x.transpose(0, 1)).tanh().sum(0), a=tn.Linear(2, 3)),
        floats(ROWS * 5, 2),
        False,
    ),
    "time first, flattened": (
        lambda: Net(
            lambda m, x: m.a(x.transpose(0, 1).flatten(0, 1)).view(-1, len(x), 3).tanh().sum(0),
            a=tn.Linear(2, 3),
        ),
        floats(4, 2),
        False,
    ),
    "a weight used in two ways": (
        lambda: Net(lambda m, x: m.a(x).tanh() @ m.a.weight, a=tn.Linear(4, 5)),
        floats(4),
        False,
    ),
    "attention": (
        lambda: headed(tn.TransformerEncoderLayer(8, 2, 16, 0.0, batch_first=True)),
        floats(4, 8),
        False,
    ),
    "lstm": (
        lambda: Net(
            lambda m, x: m.a(m.r(x)[0][:, -1]), r=tn.LSTM(3, 5, batch_first=True), a=tn.Linear(5, 3)
        ),
        floats(4, 3),
        False,
    ),
    "transposed, with PReLU": (
        lambda: headed(tn.ConvTranspose2d(1, 2, 2), tn.PReLU()),
        floats(1, 3, 3),
        False,
    ),
    "checkpointed": (
        lambda: Net(
            lambda m, x: checkpoint(m.a, x, use_reentrant=False),
            a=tn.Sequential(tn.Linear(4, 5), tn.LayerNorm(5)),
        ),
        floats(4),
        None,
    ),
}
CELLS = {
    "LeNet": (lambda: lk.models.LeNet5(), floats(1, 32, 32), True),
    "conv1d and norms": (
        lambda: nn.SequentialCell(
            nn.Conv1d(2, 4, 3, has_bias=True), nn.LayerNorm((5,)), nn.Flatten(), nn.Dense(20, 3)
        ),
        floats(2, 5),
        True,
    ),
    "GroupNorm": (
        lambda: nn.SequentialCell(nn.Conv2d(1, 4, 2), nn.GroupNorm(2, 4), nn.Flatten()),
        floats(1, 3, 3),
        True,
    ),
    "fixed BatchNorm": (
        lambda: nn.SequentialCell(nn.Dense(3, 4), nn.BatchNorm1d(4, use_batch_statistics=False)),
        floats(3),
        None,
    ),
    "cell embedding": (
        lambda: nn.SequentialCell(nn.Embedding(20, 4), nn.Flatten(), nn.Dense(12, 3)),
        ids(3),
        True,
    ),
    "cell PReLU": (lambda: nn.SequentialCell(nn.Dense(3, 4), nn.PReLU()), floats(3), None),
}


@pytest.fixture(autouse=True)
def no_accountant(monkeypatch):
    monkeypatch.setattr(DifferentialPrivacy, "epsilon", 0.0)


@pytest.mark.parametrize("name", TORCH | CELLS)
def test_a_step_is_the_mean_of_the_rows_clipped_gradients(name, monkeypatch):
    if name == "checkpointed" and hasattr(torch, "sim"):
        pytest.skip("an exception within a backward pass aborts the simulation")
    build, inputs, is_quick = (TORCH | CELLS)[name]
    net, x, alone, own = build(), inputs(), [], Objective.own_gradients
    if name in TORCH:
        net(x)  # For the lazy layers.
    monkeypatch.setattr(Objective, "own_gradients", lambda *a: alone.append(1) or own(*a))
    check_update(net, nn.CrossEntropyLoss(), (x, torch.arange(ROWS) % 3), cross_entropy)
    assert is_quick is None or is_quick == (not alone)


def squares(outputs, y):
    return ((outputs - y) ** 2).mean()


def branching(outputs, y):
    return squares(outputs, y) if outputs.sum() < 1e9 else 0


@pytest.mark.parametrize(
    ("loss", "of_row", "is_summed"),
    [
        (nn.MSELoss(), F.mse_loss, False),
        (nn.MSELoss("sum"), lambda o, y: F.mse_loss(o, y, reduction="sum"), True),
        (nn.MSELoss("none"), lambda o, y: F.mse_loss(o, y, reduction="sum"), True),
        (tn.L1Loss(), F.l1_loss, False),
        (squares, squares, False),
        (branching, squares, False),
    ],
)
def test_each_row_has_the_loss_that_it_would_have_alone(loss, of_row, is_summed):
    data = torch.randn(ROWS, 4), torch.randn(ROWS, 2)
    check_update(tn.Linear(4, 2), loss, data, lambda net, x, y: of_row(net(x), y), is_summed)


def test_a_rows_tokens_do_not_change_the_weight_of_the_others():
    x, y = torch.randint(9, (2, ROWS, 6))
    y[torch.arange(6) > torch.arange(ROWS)[:, None] % 6] = -100
    net = Net(lambda m, x: m.e(x).mT, e=tn.Embedding(9, 9))
    check_update(net, tn.CrossEntropyLoss(), (x, y), cross_entropy)


def test_a_network_may_compute_its_own_loss_with_a_penalty():
    net = Net(lambda m, x: (m.a(x) - x).square().mean() + m.a.weight.abs().sum(), a=tn.Linear(4, 4))
    check_update(net, None, (torch.randn(ROWS, 4),), lambda net, x: net(x))


@pytest.mark.parametrize("name", ["dense", "attention"])
def test_a_batch_in_parts_gives_the_same_step(name, monkeypatch):
    monkeypatch.setattr(clipping, "_MOST_BUILT_VALUES", 1000)
    net, x = TORCH[name][0](), TORCH[name][1]()
    net(x)
    data = x, torch.arange(ROWS) % 3
    check_update(net, F.cross_entropy, data, cross_entropy, accumulate_grad_batches=3)


@pytest.mark.parametrize("build", [tn.Linear, nn.Dense])
def test_half_precision_only_rounds(build):
    half = {"amp_level": "O2", "cast_model_type": lk.bfloat16, "loss_scale_manager": None}
    data = torch.randn(ROWS, 30), torch.arange(ROWS) % 3
    check_update(build(30, 3), nn.CrossEntropyLoss(), data, cross_entropy, tolerance=0.02, **half)


def test_with_dropout_no_row_moves_the_weights_by_more_than_the_clip():
    net = nn.SequentialCell(nn.Dense(5, 40), nn.Dropout(p=0.5), nn.Dense(40, 2))
    before, privacy = flat(leaves(net)), DifferentialPrivacy(noise=1e-7, clip=0.01)
    model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 1.0), privacy=privacy)
    model.train(1, (Tensor(np.ones((1, 5), np.float32)), np.full((1, 2), 1e4, np.float32)))
    assert (before - flat(leaves(net))).norm().item() == pytest.approx(0.01, rel=1e-3)
