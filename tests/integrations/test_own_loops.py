"""A program's own loop gets the live plot and the inspector."""

import numpy as np
import pytest

import labkit as lk
from labkit import nn, ops
from labkit.analysis import GradientRecorder
from labkit.core.scope import scope
from labkit.widgets import LivePlot

X, Y = lk.Tensor(np.ones((8, 2), "f")), lk.Tensor(np.ones((8, 1), "f"))


def dead_network():
    return nn.SequentialCell(nn.Dense(2, 8, bias_init=-9), nn.ReLU(), nn.Dense(8, 1))


def with_a_step_cell(net, optimizer):
    return nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), optimizer)


def with_value_and_grad(net, optimizer):
    def forward(x, y):
        return nn.MSELoss()(logits := net(x), y), logits

    def step(x, y):
        (loss, _), gradients = lk.value_and_grad(forward, None, optimizer.parameters, True)(x, y)
        optimizer(gradients)
        return loss

    return lk.jit(step)


def with_a_cell_of_ones_own(net, optimizer):
    class Step(nn.TrainOneStepCell):
        def construct(self, *inputs):
            loss = self.network(*inputs)
            self.optimizer(self.grad(self.network, self.weights)(*inputs, ops.ones_like(loss)))
            return loss

    return Step(nn.WithLossCell(net, nn.MSELoss()), optimizer)


def plotted(plot):
    return plot._chart.run.history


@pytest.mark.parametrize("make", [with_a_step_cell, with_value_and_grad, with_a_cell_of_ones_own])
@pytest.mark.parametrize("wrap", [lambda optimizer: optimizer, nn.LARS])
def test_attached_views_follow_it(make, wrap):
    net, rates = dead_network(), np.linspace(0.1, 0.01, 12)
    step = make(net, wrap(nn.SGD(net.trainable_params(), rates)))
    with lk.attach(recorder := GradientRecorder(), plot := LivePlot()):
        losses = [step(X, Y).item() for _ in range(12)]
    assert plotted(plot).loss.tolist() == losses
    assert plotted(plot).lr.tolist() == pytest.approx(rates)
    assert [(each.kind, each.layer) for each in recorder.findings] == [("dead_units", "0")]
    assert not (scope.update_taps or scope.call_taps or scope.follower)


def test_two_optimizers_losses_are_not_mixed():
    nets = nn.Dense(2, 1), nn.Dense(2, 1)
    steps = [with_value_and_grad(net, nn.SGD(net.trainable_params())) for net in nets]
    with lk.attach(plot := LivePlot()):
        losses = [[step(X, Y).item() for step in steps] for _ in range(5)]
    assert plotted(plot).loss.tolist() == [first for first, _ in losses]


def test_a_model_in_the_block_is_not_followed_twice():
    net = nn.Dense(2, 1)
    model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    with lk.attach(plot := LivePlot()):
        model.train(3, (X, Y))
    assert plotted(plot).epoch.tolist() == [1, 2, 3]


def test_stop_leaves_the_block():
    net = nn.Dense(2, 1)
    step = with_a_step_cell(net, nn.SGD(net.trainable_params()))
    with lk.attach(plot := LivePlot()):
        for number in range(9):
            step(X, Y)
            if number == 2:
                plot._chart.requests.controls.stop = True
    assert len(plotted(plot)) == 4
