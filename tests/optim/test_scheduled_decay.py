"""A weight decay that follows a schedule, in the optimizers and cases that MindSpore cannot run."""

import numpy as np
import pytest

from labkit import Parameter, Tensor, nn


def built(kind, decay):
    weight = Parameter([[1.0, -2.0], [0.5, 3.0]], "w")
    return weight, kind([weight], learning_rate=0.1, weight_decay=decay)


@pytest.mark.parametrize("kind", [nn.SGD, nn.AdamWeightDecay, nn.Lamb])
def test_it_acts_as_a_decay_that_is_assigned_before_each_step(kind):
    weight, optimizer = built(kind, nn.ExponentialDecayLR(0.8, 0.5, 1))
    expected, peer = built(kind, 0.0)
    gradients = (Tensor([[0.3, 0.1], [-0.2, 0.4]]),)
    for decay in (0.8, 0.4, 0.2):
        peer.weight_decay = decay
        peer(gradients)
        optimizer(gradients, Tensor(True))  # A skipped update neither decays nor counts.
        optimizer(gradients)
        np.testing.assert_allclose(weight.asnumpy(), expected.asnumpy(), rtol=1e-5)


def test_lars_refuses_it():
    with pytest.raises(NotImplementedError, match="weight decay is a cell"):
        nn.LARS(built(nn.SGD, nn.WarmUpLR(0.1, 2))[1])
