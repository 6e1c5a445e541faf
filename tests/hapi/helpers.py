import numpy as np
import torch

from labkit import hapi, nn, set_seed

_random = np.random.RandomState(1)
X = _random.randn(48, 5).astype(np.float32)
Y = X[:, :3].argmax(1)[:, None].astype(np.int64)


class Rows:
    """A dataset as Paddle's users write one."""

    def __init__(self, *columns):
        self.columns = columns or (X, Y)

    def __len__(self):
        return len(self.columns[0])

    def __getitem__(self, position):
        return tuple(column[position] for column in self.columns)


def network(kind="cell", classes=3):
    set_seed(0)
    if kind == "torch":
        return torch.nn.Sequential(
            torch.nn.Linear(5, 8), torch.nn.ReLU(), torch.nn.Linear(8, classes)
        )
    return nn.SequentialCell(nn.Dense(5, 8), nn.ReLU(), nn.Dense(8, classes))


def prepared(net=None, optimizer=hapi.Adam, loss=None, rate=0.05, **options):
    model = hapi.Model(network() if net is None else net)
    if optimizer.__module__.startswith("labkit.hapi"):
        optimizer = optimizer(rate, parameters=model.parameters())
    else:
        optimizer = optimizer(model.parameters(), rate)
    model.prepare(optimizer, loss or hapi.CrossEntropyLoss(), hapi.Accuracy(), **options)
    return model


def weights(model):
    return np.concatenate([each.numpy(force=True).ravel() for each in model.parameters()])
