"""A served program reads and writes attributes in MindSpore's forms, and gets its checks."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import labkit as lk
from labkit import Parameter, Tensor, hapi, nn
from labkit.layers import held
from labkit.runtime.settings import settings
from labkit.train.settings.hyperparameters import Hyperparameters


def layers():
    return nn.SequentialCell(
        nn.Conv1d(2, 2, 3), nn.MaxPool2d(3, 2), nn.BatchNorm2d(2), nn.GELU(), nn.LPPool2d(2, 3)
    )


def test_a_labkit_program_reads_labkits_forms():
    conv, pool, norm, gelu, _ = layers()
    assert (conv.kernel_size, pool.kernel_size, pool.pad_mode) == ((3,), (3, 3), "valid")
    assert (norm.momentum, gelu.approximate) == (0.9, True)


def test_the_settings_that_guard_a_checkpoint_are_the_same_when_served():
    def settings_of(net):
        step = nn.TrainOneStepCell(net, nn.Adam(net.trainable_params(), weight_decay=0.1))
        return Hyperparameters(step).read()

    lk.set_context(profile="current")
    plain = settings_of(layers())
    settings.is_served = True
    assert settings_of(layers()) == plain
    assert plain["network.1.kernel_size"] == (3, 3)
    assert plain["optimizer.weight_decay"] == 0.1


def test_what_a_served_program_assigns_has_mindspores_meaning(as_mindspore):
    conv, x = nn.Conv1d(1, 1, 2, pad_mode="pad"), torch.randn(1, 1, 9)
    conv.dilation, conv.padding, conv.stride = (1, 3), (0, 0, 2, 2), conv.stride
    expected = F.conv1d(x, conv.weight.astorch()[:, :, 0].cpu(), padding=2, dilation=3)
    np.testing.assert_allclose(conv(Tensor(x)).asnumpy(), expected.detach(), atol=1e-6)

    norm = nn.BatchNorm1d(1).set_train()
    norm.momentum = 0.25  # The new batch's share.
    norm(Tensor([[3.0], [5.0]]))
    assert norm.moving_mean.item() == 1


@pytest.mark.parametrize("kind", [nn.MaxPool1d, nn.MaxPool2d, nn.AvgPool1d, nn.MaxPool3d])
def test_a_pools_geometry_can_be_assigned_as_it_was_read(kind, as_mindspore):
    source, pool = kind(3, 2, "pad", 1), kind()
    for name in ("pad_mode", "kernel_size", "stride", "padding"):
        setattr(pool, name, getattr(source, name))
    axes = int(kind.__name__[-2])
    assert pool(Tensor(torch.ones(1, 1, *[7] * axes))).shape == (1, 1, *[4] * axes)


def test_an_operator_is_kept_and_goes_with_a_copy():
    layer = nn.Softmax(0)
    assert "softmax" not in vars(layer)
    assert layer.softmax is layer.softmax
    assert copy.deepcopy(layer).softmax(Tensor([[1.0, 2.0]])).tolist() == [[1, 1]]
    assert not hasattr(layer, "relu")


def test_the_table_of_held_attributes_names_only_layers():
    built_in = [each for each in vars(nn).values() if isinstance(each, type)]
    assert held._HELD.keys() <= {base.__name__ for each in built_in for base in each.__mro__}


LENIENT = [
    lambda: nn.Conv2d(np.int64(2), 2, [3, 3], pad_mode="SAME"),
    lambda: nn.Momentum([Parameter([1.0])], 0.1, 0),
    lambda: nn.WarmUpLR(1, 5),
    lambda: nn.CrossEntropyLoss([1.0, 2.0]),
]


@pytest.mark.parametrize("build", LENIENT)
def test_plain_meanings_are_refused_only_in_a_program_for_the_current_release(build):
    lk.set_context(profile="current")
    build()
    settings.is_served = True
    with pytest.raises(TypeError, match="as in MindSpore"):
        build()
    lk.set_context(profile="classic")
    build()


def test_a_class_that_only_shares_a_name_is_not_held_to_mindspores_types(as_mindspore):
    lk.set_context(profile="current")
    assert hapi.Momentum(0.1, momentum=0, parameters=[Parameter([1.0])]).momentum == 0


def test_a_cell_draws_its_weights_again():
    cell = nn.GRUCell(3, 16)
    cell.weight_hh.set_data(9.0)
    cell.reset_parameters()
    assert 0.2 < np.abs(cell.weight_hh.asnumpy()).max() <= 0.25


def test_an_operator_that_would_compute_something_else_is_not_offered():
    assert not hasattr(nn.AvgPool2d(2, ceil_mode=True), "avg_pool")
    assert not hasattr(nn.Adam([Parameter([1.0])], use_amsgrad=True), "opt")
