import threading

import numpy as np
import pytest

from labkit import Parameter, Tensor, nn, ops


class Holder(nn.Cell):
    def __init__(self, thing):
        super().__init__()
        self.dense, self.thing, self.calls = nn.Dense(2, 1), thing, []
        self.run = self.dense.construct

    def construct(self, x):
        self.calls.append(x)
        return self.run(x)


class Options(dict):
    __getattr__ = dict.__getitem__


@pytest.mark.parametrize(
    "thing", [np, threading.Lock(), (i for i in ()), {"nested": [np]}, [Options(a=1)]]
)
def test_a_cell_may_hold_what_cannot_be_copied(thing):
    net = Holder(thing)
    net.compile(ops.ones((1, 2)))
    assert net.calls == []
    with pytest.raises(ValueError):
        net.compile(ops.ones((1, 3)))


def test_nothing_moves_that_a_closure_or_a_global_leads_to():
    net = nn.SequentialCell(nn.Dense(2, 2), nn.BatchNorm1d(2)).set_train()
    optimizer, count = nn.Adam(net.trainable_params()), Parameter(0.0, "count")
    gradients = ops.grad(lambda x: (net(x) ** 3).sum(), None, optimizer.parameters)

    class Step(nn.Cell):
        def construct(self, x):
            ops.assign_add(count, 1.0)
            optimizer(gradients(x))

    watched = [count, *net.get_parameters(), *optimizer.get_parameters()]
    before, x = [each.tolist() for each in watched], Tensor([[1.0, 2.0], [3.0, 5.0], [0.0, 9.0]])
    Step().compile(x)
    assert [each.tolist() for each in watched] == before
    Step()(x)
    assert count.item() == 1 and net[1].moving_mean.tolist() != [0, 0]
