import weakref

import numpy as np
import pytest

from labkit import Model, nn, ops

DATA = np.ones((4, 2), "f"), np.ones((4, 1), "f")


class Greedy(nn.Dense):
    wanted = 2**48

    def construct(self, x):
        activation = super().construct(x)
        self.seen = weakref.ref(activation.astorch())
        return activation + ops.zeros(self.wanted)[0]


@pytest.mark.parametrize(
    "call", [lambda m: m.train(1, DATA), lambda m: m.eval(DATA), lambda m: m.predict(DATA[0])]
)
def test_it_gives_advice_frees_the_activations_and_can_go_on(call):
    net = Greedy(2, 1)
    model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()), {"mse"})
    with pytest.raises(RuntimeError, match="Try a smaller batch") as raised:
        call(model)
    assert raised.tb is not None and net.seen() is None
    net.wanted = 1
    model.train(1, DATA)
    assert len(model.history) == 1
