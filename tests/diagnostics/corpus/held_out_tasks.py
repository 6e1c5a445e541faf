"""The data sets, networks and loop of the held-out corpus.

Data sets return the training inputs and labels, and then the held-out ones, as a `Recipe` wants.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from sklearn import datasets
from torch import nn as tn

import labkit as lk
from labkit import nn
from tests.diagnostics.corpus.recipes import Outcome, fashion, split, standardised


def floats(x):
    return np.asarray(x, np.float32)


@functools.cache
def clothes():
    x, y, *valid = fashion(2, 1280)
    return x, y, valid[0][:256], valid[1][:256]


def clothes_twice():
    x, _, valid, _ = clothes()
    return x, x.reshape(len(x), -1), valid, valid.reshape(len(valid), -1)


@functools.cache
def waves():
    """Sine, square, saw and chirp, at any pitch and phase."""
    random = np.random.default_rng(1)
    y, time = random.integers(4, size=1280), np.linspace(0, 1, 64)
    turns = random.uniform(3, 6, (1280, 1)) * time + random.random((1280, 1))
    sine = np.sin(2 * np.pi * turns)
    shapes = [sine, np.sign(sine), 2 * (turns % 1) - 1, np.sin(2 * np.pi * (turns + 6 * time**2))]
    x = np.choose(y[:, None], shapes) + random.normal(0, 0.25, turns.shape)
    return split(floats(x[:, None]), y, 256)


@functools.cache
def chords():
    """Each of five tones sounds or not."""
    random = np.random.default_rng(2)
    y = random.random((1280, 5)) < 0.35
    phases = np.array([3, 7, 12, 18, 25])[:, None] * np.arange(64) / 64
    tones = np.sin(2 * np.pi * (phases + random.random((1280, 5, 1))))
    x = (tones * y[..., None]).sum(1) + random.normal(0, 0.3, (1280, 64))
    return split(floats(x[:, None]), floats(y), 256)


@functools.cache
def discs():
    """A noisy picture of a disc, and its mask."""
    random = np.random.default_rng(3)
    row, column = np.mgrid[:16, :16]
    top, left = random.uniform(3, 13, (2, 640, 1, 1, 1))
    mask = np.hypot(row - top, column - left) < random.uniform(2, 5, top.shape)
    return split(floats(0.3 + 0.4 * mask + random.normal(0, 0.2, mask.shape)), floats(mask), 128)


@functools.cache
def demand():
    """Windows of a series with two seasons, and the next value. The last fifth is held out."""
    random, time = np.random.default_rng(4), np.arange(1300)
    series = np.sin(time / 1.9) + 0.6 * np.sin(time / 7.3) + random.normal(0, 0.15, 1300)
    windows = floats(np.lib.stride_tricks.sliding_window_view(series, 21))
    x, y = windows[:, :-1, None], windows[:, -1:]
    return x[:1024], y[:1024], x[1024:], y[1024:]


@functools.cache
def gestures():
    """Three sensors swing with lags that tell five gestures apart."""
    random = np.random.default_rng(5)
    y = random.integers(5, size=1280)
    lags = 2 * np.pi / 5 * y[:, None, None] * np.arange(3)
    x = np.sin(0.6 * np.arange(16)[:, None] + lags + random.uniform(0, 6.3, (1280, 1, 1)))
    return split(floats(x + random.normal(0, 0.7, x.shape)), y, 256)


@functools.cache
def first_token(length):
    """The label is the first token. The rest are other tokens."""
    random = np.random.default_rng(6)
    x = random.integers(4, 20, (1024, length))
    x[:, 0] = y = random.integers(4, size=1024)
    return split(x, y, 256)


@functools.cache
def padded_gestures(silence):
    """Gestures, with zeros after them up to a fixed length."""
    x, y, valid, labels = gestures()
    x, valid = (np.pad(each, ((0, 0), (0, silence), (0, 0))) for each in (x, valid))
    return x, y, valid, labels


@functools.cache
def reviews():
    """Whether words of praise outnumber words of blame. Rows end in 0, which is padding."""
    random = np.random.default_rng(7)
    x = random.integers(1, 60, (2000, 14))
    x *= np.arange(14) < random.integers(5, 15, (2000, 1))
    balance = ((x > 0) & (x <= 10)).sum(1) - (x >= 50).sum(1)
    return split(x[balance != 0][:1280], (balance > 0)[balance != 0][:1280].astype(np.int64), 256)


@functools.cache
def chains():
    """Text in which each of 24 tokens has two that may follow it, and the text one step on."""
    random = np.random.default_rng(8)
    after, text = random.integers(24, size=(24, 2)), [random.integers(24, size=896)]
    for _ in range(12):
        text.append(after[text[-1], random.integers(2, size=896)])
    text = np.stack(text, 1)
    return split(text[:, :-1], text[:, 1:], 128)


@functools.cache
def customers():
    """Three categorical columns, four numerical ones, and whether the customer left."""
    random = np.random.default_rng(9)
    codes, numbers = random.integers(12, size=(2048, 3)), random.normal(size=(2048, 4))
    effect = random.normal(size=(3, 12))[np.arange(3), codes].sum(1)
    effect += 1.5 * numbers[:, 0] - numbers[:, 1] + numbers[:, 2] * numbers[:, 3]
    y = effect - np.median(effect) + random.logistic(0, 0.4, 2048) > 0
    return split(floats(np.c_[codes, numbers]), floats(y[:, None]), 512)


@functools.cache
def ratings():
    """A user, a film, and from one to five stars."""
    random = np.random.default_rng(10)
    pairs, tastes = random.integers(80, size=(4608, 2)), random.normal(size=(2, 80, 2))
    y = 3 + 0.7 * (tastes[0, pairs[:, 0]] * tastes[1, pairs[:, 1]]).sum(1)
    return split(pairs, floats(np.clip(y + random.normal(0, 0.3, 4608), 1, 5)), 512)


@functools.cache
def houses():
    """Six standardised columns, and a standardised price."""
    random = np.random.default_rng(11)
    x = random.normal(size=(1536, 6))
    y = x @ [1, 0.6, -0.5, 0.3, 0, 0.2] + 0.5 * x[:, 0] * x[:, 1] + 0.5 * np.abs(x[:, 2])
    return split(floats(x), standardised(y + random.normal(0, 0.2, 1536))[:, None], 256)


@functools.cache
def wines():
    x, y = datasets.load_wine(return_X_y=True)
    return split(standardised(x), y, 50)


@functools.cache
def patients():
    x, y = datasets.load_diabetes(return_X_y=True)
    return split(standardised(x), standardised(y[:, None]), 122)


@functools.cache
def clusters(weights=None, classes=6, apart=1.5):
    x, y = datasets.make_classification(
        2048, 20, n_informative=10, n_classes=classes, weights=weights, class_sep=apart,
        random_state=12,
    )  # fmt: skip
    return split(standardised(x), y, 512)


class ResidualBlock(tn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv1, self.conv2 = (tn.Conv2d(width, width, 3, padding=1, bias=False) for _ in "12")
        self.norm1, self.norm2 = tn.BatchNorm2d(width), tn.BatchNorm2d(width)

    def forward(self, x):
        return F.relu(x + self.norm2(self.conv2(F.relu(self.norm1(self.conv1(x))))))


def resnet(*last):
    return tn.Sequential(
        *(tn.Conv2d(1, 12, 3, 2, 1, bias=False), tn.BatchNorm2d(12), tn.ReLU()),
        *(ResidualBlock(12), tn.AdaptiveAvgPool2d(3), tn.Flatten(), tn.Linear(108, 10), *last),
    )


class UNet(tn.Module):
    def __init__(self, last=lambda x: x):
        super().__init__()
        self.top, self.bottom = tn.Conv2d(1, 6, 3, padding=1), tn.Conv2d(6, 12, 3, padding=1)
        self.up, self.merge = tn.ConvTranspose2d(12, 6, 2, 2), tn.Conv2d(12, 6, 3, padding=1)
        self.head, self.last = tn.Conv2d(6, 1, 1), last

    def forward(self, x):
        top = F.leaky_relu(self.top(x), 0.1)
        up = self.up(F.leaky_relu(self.bottom(F.max_pool2d(top, 2)), 0.1))
        return self.last(self.head(F.leaky_relu(self.merge(torch.cat([top, up], 1)), 0.1)))


def listener(outputs, *last, **init):
    return nn.SequentialCell(
        *(nn.Conv1d(1, 12, 7, 2, has_bias=True, **init), nn.ReLU()),
        *(nn.Conv1d(12, 24, 5, 2, has_bias=True, **init), nn.ReLU()),
        *(nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Dense(24, outputs, **init), *last),
    )


def autoencoder():
    return nn.SequentialCell(
        *(nn.Conv2d(1, 8, 3, 2, has_bias=True), nn.ELU(), nn.Flatten(), nn.Dense(392, 16)),
        *(nn.Dense(16, 64), nn.ELU(), nn.Dense(64, 196), nn.Sigmoid()),
    )


class Recurrent(tn.Module):
    """Answers from its last step."""

    def __init__(self, inputs, outputs, kind=tn.LSTM, words=0, batch_first=True):
        super().__init__()
        self.embed = tn.Embedding(words, inputs) if words else tn.Identity()
        self.rnn, self.head = kind(inputs, 32, batch_first=batch_first), tn.Linear(32, outputs)

    def forward(self, x):
        return self.head(self.rnn(self.embed(x))[0][:, -1])


class RecurrentCell(nn.Cell):
    def __init__(self, inputs, outputs, kind=nn.LSTM):
        super().__init__()
        self.rnn, self.head = kind(inputs, 32, batch_first=True), nn.Dense(32, outputs)

    def construct(self, x):
        return self.head(self.rnn(x)[0][:, -1])


class Critic(tn.Module):
    """A transformer that masks padding and answers from the mean of the rest."""

    def __init__(self):
        super().__init__()
        self.words, self.places = tn.Embedding(60, 24, 0), tn.Parameter(torch.zeros(14, 24))
        self.blocks = tn.ModuleList(
            tn.TransformerEncoderLayer(24, 2, 48, 0.1, "gelu", batch_first=True) for _ in "12"
        )
        self.head = tn.Linear(24, 2)

    def forward(self, tokens):
        x, real = self.words(tokens) + self.places, (tokens != 0)[..., None]
        for block in self.blocks:
            x = block(x, src_key_padding_mask=tokens == 0)
        return self.head((x * real).sum(1) / real.sum(1))


class Writer(tn.Module):
    """A causal transformer. Its outputs are (rows, tokens, steps)."""

    def __init__(self):
        super().__init__()
        self.words, self.places = tn.Embedding(24, 32), tn.Embedding(12, 32)
        self.norm1, self.norm2 = tn.LayerNorm(32), tn.LayerNorm(32)
        self.qkv, self.out, self.head = tn.Linear(32, 96), tn.Linear(32, 32), tn.Linear(32, 24)
        self.feed = tn.Sequential(tn.Linear(32, 64), tn.GELU(), tn.Linear(64, 32))

    def forward(self, tokens):
        x = self.words(tokens) + self.places.weight
        q, k, v = self.qkv(self.norm1(x)).unflatten(2, (3, 2, 16)).permute(2, 0, 3, 1, 4)
        seen = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(seen.transpose(1, 2).flatten(2))
        return self.head(x + self.feed(self.norm2(x))).transpose(1, 2)


class Churn(tn.Module):
    def __init__(self, holder=tn.ModuleList, drop=0.1):
        super().__init__()
        self.tables = holder([tn.Embedding(12, 4) for _ in range(3)])
        self.hidden, self.drop, self.head = tn.Linear(16, 48), tn.Dropout(drop), tn.Linear(48, 1)

    def forward(self, x):
        codes = [table(x[:, index].long()) for index, table in enumerate(self.tables)]
        return self.head(self.drop(F.silu(self.hidden(torch.cat([*codes, x[:, 3:]], 1)))))


class Factors(tn.Module):
    def __init__(self, spread=0.1, sparse=False):
        super().__init__()
        self.users, self.films = (tn.Embedding(80, 4, sparse=sparse) for _ in "12")
        for table in self.children():
            tn.init.normal_(table.weight, std=spread)

    def forward(self, pairs):
        return 3 + (self.users(pairs[:, 0]) * self.films(pairs[:, 1])).sum(1)


class ResidualCells(nn.Cell):
    def __init__(self, inputs, outputs, width=48, holder=nn.CellList):
        super().__init__()
        self.stem, self.head = nn.Dense(inputs, width), nn.Dense(width, outputs)
        self.blocks = holder([self.block(width) for _ in range(2)])

    @staticmethod
    def block(width):
        return nn.SequentialCell(nn.Dense(width, width), nn.GELU(), nn.Dense(width, width))

    def construct(self, x):
        x = self.stem(x)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)


class Squashed(tn.Module):
    """Dense layers with a function between them. `spread` is that of the hidden weights."""

    def __init__(self, *sizes, act=torch.tanh, spread=None):
        super().__init__()
        self.layers = tn.ModuleList(tn.Linear(*pair) for pair in itertools.pairwise(sizes))
        self.act = act
        for layer in self.layers[:-1] if spread else ():
            tn.init.normal_(layer.weight, std=spread)

    def forward(self, x):
        x = x.flatten(1)
        for layer in self.layers[:-1]:
            x = self.act(layer(x))
        return self.layers[-1](x)


class Patches(nn.Cell):
    """Reads the rows of a picture as steps. `arrange` puts the steps first."""

    def __init__(self, arrange=lambda x: x.swapaxes(0, 1)):
        super().__init__()
        self.rnn, self.head, self.arrange = nn.GRU(14, 32), nn.Dense(32, 10), arrange

    def construct(self, x):
        return self.head(self.rnn(self.arrange(x[:, 0]))[0].mean(0))


class LowRank(tn.Module):
    def __init__(self, base, rank=4):
        super().__init__()
        self.base = base
        self.down = tn.Linear(base.in_features, rank, bias=False)
        self.up = tn.Linear(rank, base.out_features, bias=False)
        tn.init.zeros_(self.up.weight)

    def forward(self, x):
        return self.base(x) + 2 * self.up(self.down(x))


class Variational(tn.Module):
    def __init__(self):
        super().__init__()
        self.encode = tn.Sequential(tn.Flatten(), tn.Linear(196, 64), tn.ReLU(), tn.Linear(64, 12))
        self.decode = tn.Sequential(tn.Linear(6, 64), tn.ReLU(), tn.Linear(64, 196))

    def forward(self, x):
        mean, log_variance = self.encode(x).chunk(2, 1)
        code = mean + torch.randn_like(mean) * (log_variance / 2).exp()
        return self.decode(code), mean, log_variance


def evidence_bound(outputs, pixels):
    logits, mean, log_variance = outputs
    divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
    error = F.binary_cross_entropy_with_logits(logits, pixels, reduction="sum")
    return (error + divergence) / len(pixels)


def shuffled(x, y, size):
    return ((x[rows], y[rows]) for rows in torch.randperm(len(x)).split(size))


def in_order(x, y, size):
    return zip(x.split(size), y.split(size), strict=True)


def update(network, optimizer, loss):
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()


def adam(rate, **options):
    return lambda network: torch.optim.Adam(network.parameters(), rate, **options)


def sgd(rate, **options):
    return lambda network: torch.optim.SGD(network.parameters(), rate, **options)


@dataclasses.dataclass(frozen=True)
class Loop:
    """A watched loop that slices tensors, logs plain numbers, and validates in batches."""

    network: Callable
    data: Callable
    loss: Callable = F.cross_entropy
    optimizer: Callable = lambda network: torch.optim.Adam(network.parameters(), 3e-3)
    epochs: int = 4
    batch: int = 32
    change: Callable = lambda *data: data
    batches: Callable = shuffled
    update: Callable = update
    scheduler: Callable | None = None
    schedules_each: str = "epoch"
    validates: bool = True
    before_epoch: Callable = lambda network: network.train()
    before_validation: Callable = lambda network: network.eval()

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def run(self, seed):
        lk.set_seed(seed)
        network, arrays = self.network(), self.change(*self.data())
        x, y, *valid = map(torch.tensor, arrays)
        optimizer = self.optimizer(network)
        scheduler = self.scheduler and self.scheduler(optimizer)
        with lk.watch(network, optimizer) as run:
            for _ in range(self.epochs):
                self.before_epoch(network)
                for inputs, labels in self.batches(x, y, self.batch):
                    loss = self.loss(network(inputs), labels)
                    self.update(network, optimizer, loss)
                    run.log(loss=loss.item())
                    if scheduler and self.schedules_each == "batch":
                        scheduler.step()
                if scheduler and self.schedules_each == "epoch":
                    scheduler.step()
                if self.validates:
                    run.log(val_loss=self._validate(network, *valid))
        return Outcome(run.gradients.verdict, run.history, network, *arrays[2:])

    @torch.no_grad()
    def _validate(self, network, x, y):
        self.before_validation(network)
        parts = in_order(x, y, 128)
        return sum(self.loss(network(a), b).item() * len(a) for a, b in parts) / len(x)
