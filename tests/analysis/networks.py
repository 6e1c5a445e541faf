"""Small networks for Fashion-MNIST, healthy ones and ones to plant a fault in."""

import functools

import numpy as np
import torch
import torch.nn.functional as F

from labkit import Model, nn, ops
from labkit.analysis import GradientRecorder
from labkit.core.bridge import as_cell
from labkit.dataset import fashion_mnist, vision


@functools.cache
def images(rows=640):
    x, y = next(iter(fashion_mnist("test").map(vision.ToTensor()).batch(rows)))
    return x.asnumpy()[..., ::2, ::2].copy(), y.asnumpy().astype(np.int64)


def momentum(rate=0.02):
    return lambda net: nn.Momentum(net.trainable_params(), rate, 0.9)


def adam(rate=3e-3):
    return lambda net: nn.Adam(net.trainable_params(), rate)


def train(net, optimizer=None, epochs=2, recorder=None, data=None, loss=None, **options):
    """Train for 20 steps an epoch, and return the recorder and the model."""
    net = as_cell(net, "train", "net")
    model = Model(net, loss or nn.CrossEntropyLoss(), (optimizer or momentum())(net), **options)
    recorder = GradientRecorder() if recorder is None else recorder
    model.train(epochs, images() if data is None else data, recorder, stop_on_nan=False)
    return recorder, model


class Block(nn.Cell):
    def __init__(self, before, activation, **init):
        super().__init__()
        self.fc, self.act = nn.Dense(before, 32, **init), activation()

    def construct(self, x):
        return self.act(self.fc(x))


class Apply(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, x):
        return self.function(x)


def mlp(depth, activation=nn.ReLU, weight_init="HeNormal", after=None):
    """`block1` to `block<depth>`, then `head`. `after` puts a cell named `extra` behind a block."""
    parts = {"flatten": nn.Flatten()}
    for number in range(1, depth + 1):
        parts[f"block{number}"] = Block(
            196 if number == 1 else 32, activation, weight_init=weight_init
        )
        if after and number in after:
            parts["extra"] = Apply(after[number])
    return nn.SequentialCell(parts | {"head": nn.Dense(32, 10)})


class Convolutional(nn.Cell):
    """One ReLU and one pool serve every layer."""

    def __init__(self):
        super().__init__()
        self.conv1, self.conv2 = (
            nn.Conv2d(1, 6, 3, has_bias=True),
            nn.Conv2d(6, 16, 3, has_bias=True),
        )
        self.fc1, self.fc2 = nn.Dense(16 * 9, 48), nn.Dense(48, 10)
        self.relu, self.pool = nn.ReLU(), nn.MaxPool2d(2, 2)

    def construct(self, x):
        for conv in (self.conv1, self.conv2):
            x = self.pool(self.relu(conv(x)))
        return self.fc2(self.relu(self.fc1(x.flatten(1))))


class Residual(nn.Cell):
    def __init__(self, last_gamma):
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8)
        self.conv2, self.bn2 = nn.Conv2d(8, 8, 3), nn.BatchNorm2d(8, gamma_init=last_gamma)
        self.relu = nn.ReLU()

    def construct(self, x):
        return self.relu(x + self.bn2(self.conv2(self.relu(self.bn1(self.conv1(x))))))


def residual(blocks=3, last_gamma="ones"):
    parts = {"stem": nn.Conv2d(1, 8, 3, 2), "bn": nn.BatchNorm2d(8), "relu": nn.ReLU()}
    parts |= {f"block{i + 1}": Residual(last_gamma) for i in range(blocks)}
    return nn.SequentialCell(parts | {"flatten": nn.Flatten(), "head": nn.Dense(8 * 49, 10)})


class Recurrent(nn.Cell):
    def __init__(self, kind=nn.LSTM):
        super().__init__()
        self.embed, self.rnn = nn.Embedding(4, 2), kind(28, 32, 2, batch_first=True)
        self.head = nn.Dense(32, 10)

    def construct(self, x):
        rows = self.embed((x[:, 0] * 3.99).int()).flatten(2)
        return self.head(self.rnn(rows)[0][:, -1])


class Unrolled(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Dense(14, 32), nn.Dense(32, 10)
        self.cell, self.tanh = nn.Dense(32, 32), nn.Tanh()

    def construct(self, x):
        state = 0
        for row in x[:, 0].transpose(1, 0, 2):
            state = self.tanh(self.cell(state + self.embed(row)))
        return self.head(state)


class Attention(torch.nn.Module):
    """With a mask of -inf, a learnt position, and a head that starts at zero."""

    def __init__(self):
        super().__init__()
        self.embed, self.position = torch.nn.Linear(14, 32), torch.nn.Parameter(torch.zeros(14, 32))
        layer = torch.nn.TransformerEncoderLayer(32, 2, 64, batch_first=True)
        self.encoder = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = torch.nn.Linear(32, 10)
        for weight in self.head.parameters():
            torch.nn.init.zeros_(weight)

    def forward(self, x):
        mask = torch.full((14, 14), -torch.inf).triu(1)
        return self.head(self.encoder(self.embed(x[:, 0]) + self.position, mask).mean(1))


class Functional(torch.nn.Module):
    """Its activations are functions, and work in place."""

    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(1, 8, 3, 2)
        self.fc, self.head = torch.nn.Linear(8 * 36, 32), torch.nn.Linear(32, 10)

    def forward(self, x):
        x = F.relu(self.conv(x), inplace=True).flatten(1)
        return self.head(F.relu(self.fc(x), inplace=True))


class Gated(nn.Cell):
    """Each branch is skipped half of the time, and starts out scaled by 1e-6."""

    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Dense(196, 32), nn.Dense(32, 10)
        self.branches = nn.CellList(Block(32, nn.GELU) for _ in range(4))
        self.gains = nn.CellList(nn.LayerNorm((32,), gamma_init=1e-6) for _ in range(4))

    def construct(self, x):
        x = self.stem(x.flatten(1))
        for branch, gain in zip(self.branches, self.gains, strict=True):
            x = x + gain(branch(x)) if torch.rand(()) < 0.5 else x
        return self.head(x)


def frozen_body():
    net = Convolutional()
    for weight in (*net.conv1.get_parameters(), net.conv2.weight):
        weight.requires_grad = False
    return net


def amplify_gradient(factor):
    return ops.InsertGradientOf(lambda gradient: gradient * factor)
