import numpy as np
import pytest

from labkit import Model, nn
from labkit.dataset import NumpySlicesDataset


@pytest.fixture
def arrays():
    """Ten rows, whose class is the sign of the first feature."""
    x = np.random.default_rng(0).normal(size=(10, 3)).astype(np.float32)
    return x, (x[:, 0] > 0).astype(np.int32)


@pytest.fixture
def data(arrays):
    """Three batches, of 4, 4 and 2 rows."""
    return NumpySlicesDataset(arrays, shuffle=False).batch(4)


@pytest.fixture
def model():
    net = nn.Dense(3, 2)
    return Model(net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.1, 0.9), {"acc"})
