"""A snapshot in memory is as good as a checkpoint."""

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import nn
from labkit.train import LambdaCallback

X = np.random.default_rng(0).standard_normal((16, 3), np.float32)


def labkits():
    net = nn.SequentialCell(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Dropout(p=0.5), nn.Dense(4, 1))
    manager = lk.DynamicLossScaleManager(8, 2, 2)
    return lk.Model(net, nn.MSELoss(), nn.Adam(net.trainable_params()), loss_scale_manager=manager)


def torchs():
    layers = torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Dropout()
    net = torch.nn.Sequential(*layers, torch.nn.Linear(4, 1))
    return lk.Model(net, torch.nn.MSELoss(), torch.optim.Adam(net.parameters()))


@pytest.mark.parametrize("build", [labkits, torchs])
def test_going_back_twice_leaves_no_trace_of_the_detours(build):
    snapshots, detours = [], []

    def go_back(context):
        epoch = context.original_args().cur_epoch_num
        if epoch == 1:
            snapshots.append(context.state.capture())
        elif epoch in (3, 5):
            detours.append(model.history.loss.tolist())
            context.state.restore(snapshots[0])

    lk.set_seed(0)
    (straight := build()).train(3, (X, X[:, :1]), batch_size=8)
    lk.set_seed(0)
    (model := build()).train(7, (X, X[:, :1]), LambdaCallback(None, go_back), batch_size=8)
    assert [*detours, model.history.loss.tolist()] == [straight.history.loss.tolist()] * 3
