"""Programs keep data in attributes that are named like a cell's methods."""

import numpy as np
import pytest

from labkit import Model, nn

NAMES = ["trainable_params", "cells", "parameters", "modules", "buffers", "train", "half", "type"]


@pytest.mark.parametrize("level", ["O0", "O2"])
@pytest.mark.parametrize("name", NAMES)
def test_a_network_trains_though_an_attribute_hides_a_method(name, level):
    net = nn.SequentialCell(nn.Dense(1, 1, "zeros", has_bias=False))
    weights = net.trainable_params()
    setattr(net, name, weights)
    ones = np.ones((1, 1), np.float32)
    optimizer = nn.SGD(weights, 0.25)
    model = Model(net, nn.MSELoss(), optimizer, amp_level=level, loss_scale_manager=None)
    model.train(1, [(ones, ones)])
    assert weights[0].item() == 0.5


def test_a_step_cell_may_keep_its_weights_as_trainable_params():
    net = nn.Dense(1, 1, "zeros", has_bias=False)
    step = nn.TrainOneStepCell(
        nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), 0.25)
    )
    step.trainable_params = net.trainable_params()
    ones = np.ones((1, 1), np.float32)
    Model(step).train(1, [(ones, ones)])
    assert net.weight.item() == 0.5
