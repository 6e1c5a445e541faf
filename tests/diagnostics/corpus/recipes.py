"""Small trainings that can be run by `Model` or by a watched loop, and changed in one respect."""

import dataclasses
import functools
import itertools
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from sklearn import datasets
from torch.utils.data import DataLoader, TensorDataset

import labkit as lk
from labkit import nn
from labkit.analysis import GradientRecorder
from labkit.dataset import NumpySlicesDataset, fashion_mnist
from labkit.runtime.settings import compute_device
from tests.devices import called, on_device


def standardised(x):
    return ((x - x.mean(0)) / (x.std(0) + 1e-6)).astype(np.float32)


def split(x, y, held_out):
    order = np.random.default_rng(0).permutation(len(x))
    x, y = x[order], y[order]
    return x[held_out:], y[held_out:], x[:held_out], y[:held_out]


@functools.cache
def fashion(stride=2, rows=2048):
    x, y = next(iter(fashion_mnist(shuffle=False).batch(rows + 512)))
    pixels = x.asnumpy()[:, None, ::stride, ::stride, 0] / np.float32(255)
    return split(pixels, y.asnumpy().astype(np.int64), 512)


@functools.cache
def digits():
    x, y = datasets.load_digits(return_X_y=True)
    return split(x.astype(np.float32) / 16, y, 389)


@functools.cache
def tumours():
    x, y = datasets.load_breast_cancer(return_X_y=True)
    return split(standardised(x), y[:, None].astype(np.float32), 121)


@functools.cache
def friedman():
    x, y = datasets.make_friedman1(2048, 8, noise=0.5, random_state=0)
    return split(standardised(x), standardised(y[:, None]), 512)


@functools.cache
def sentences(length=16):
    """Each of four topics has 20 words of its own, among 100 that all share. 0 is padding."""
    random = np.random.default_rng(0)
    y = random.integers(4, size=2048)
    own = 101 + 20 * y[:, None] + random.integers(20, size=(2048, length))
    x = np.where(random.random(own.shape) < 0.3, own, random.integers(1, 101, own.shape))
    return split(x * (np.arange(length) < random.integers(10, length + 1, (2048, 1))), y, 512)


@functools.cache
def early_cue(length):
    """The class shows only in a sequence's first three steps."""
    random = np.random.default_rng(0)
    y, x = random.integers(3, size=1280), random.normal(0, 0.3, (1280, length, 3))
    x[np.arange(1280), :3, y] += 2
    return split(x.astype(np.float32), y, 256)


def cells(*sizes, activation=nn.ReLU, last=(), between=list, **init):
    parts = [nn.Flatten()]
    for before, after in itertools.pairwise(sizes[:-1]):
        parts += [nn.Dense(before, after, **init), activation(), *between()]
    return nn.SequentialCell(*parts, nn.Dense(*sizes[-2:], **init), *last)


def convolutional_cells(*last, norm=False, **init):
    def block(before, after):
        normed = [nn.BatchNorm2d(after)] * norm
        return [nn.Conv2d(before, after, 3, 2, has_bias=True, **init), *normed, nn.ReLU()]

    head = nn.Flatten(), nn.Dense(256, 10, **init)
    return nn.SequentialCell(*block(1, 8), *block(8, 16), *head, *last)


class Perceptron(torch.nn.Module):
    """Its activations and its dropout are functions."""

    def __init__(self, *sizes, act=F.relu, last=lambda x: x, drop=0.0, holder=torch.nn.ModuleList):
        super().__init__()
        self.hidden = holder([torch.nn.Linear(*pair) for pair in itertools.pairwise(sizes[:-1])])
        self.head = torch.nn.Linear(*sizes[-2:])
        self.act, self.last, self.drop = act, last, drop

    def dropped(self, x):
        return F.dropout(x, self.drop, self.training)

    def forward(self, x):
        x = x.flatten(1)
        for layer in self.hidden:
            x = self.dropped(self.act(layer(x)))
        return self.last(self.head(x))


def convolutional(*last):
    layers = torch.nn
    return layers.Sequential(
        *(layers.Conv2d(1, 8, 3, 2, 1), layers.BatchNorm2d(8), layers.ReLU()),
        *(layers.Conv2d(8, 16, 3, 2, 1), layers.BatchNorm2d(16), layers.ReLU()),
        *(layers.Flatten(), layers.Dropout(0.2), layers.Linear(256, 10), *last),
    )


class Reader(torch.nn.Module):
    """A recurrent network over tokens, or over rows of numbers."""

    def __init__(self, inputs, classes, kind=torch.nn.GRU, words=0, pool=None, arrange=None):
        super().__init__()
        self.embed = torch.nn.Embedding(words, inputs, 0) if words else torch.nn.Identity()
        self.rnn, self.head = kind(inputs, 24), torch.nn.Linear(24, classes)
        self.pool = pool or (lambda outputs: outputs.amax(0))
        self.arrange = arrange or (lambda x: x.transpose(0, 1))

    def forward(self, x):
        return self.head(self.pool(self.rnn(self.arrange(self.embed(x)))[0]))


class Attention(torch.nn.Module):
    def __init__(self, batch_first=True):
        super().__init__()
        self.embed = torch.nn.Embedding(181, 16)
        self.block = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=batch_first)
        self.head = torch.nn.Linear(16, 4)

    def forward(self, x):
        return self.head(self.block(self.embed(x)).mean(1))


OPTIMIZERS = {
    "sgd": lambda weights, rate, decay: nn.Momentum(weights, rate, 0.9, decay),
    "adam": lambda weights, rate, decay: nn.Adam(weights, rate, weight_decay=decay),
    "adamw": lambda weights, rate, decay: nn.AdamWeightDecay(weights, rate, weight_decay=decay),
}
TORCH_OPTIMIZERS = {
    "sgd": lambda weights, rate, decay: torch.optim.SGD(weights, rate, 0.9, weight_decay=decay),
    "adam": lambda weights, rate, decay: torch.optim.Adam(weights, rate, weight_decay=decay),
    "adamw": lambda weights, rate, decay: torch.optim.AdamW(weights, rate, weight_decay=decay),
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    network: Callable
    data: Callable  # Returns the training inputs and labels, and then the held-out ones.
    loss: Callable = F.cross_entropy
    optimizer: str = "adam"
    rate: float = 3e-3
    decay: float = 0.0
    clip: float | None = None
    epochs: int = 3
    batch: int = 32
    is_watched: bool = False
    change: Callable = lambda *data: data  # Of the four arrays.
    schedule: Callable | None = None  # The rate's factor, by the step.
    shuffles: bool = True
    validates: bool = True
    batches: Callable | None = None  # Makes the batches of an epoch from the loader.
    start: Callable = lambda network: None
    # Of a watched loop.
    order: str = "zero backward step"
    modes: tuple[bool | None, bool | None] = (True, False)  # To set for training and validation.
    accumulate: int = 1

    def but(self, **changes):
        return dataclasses.replace(self, **changes)

    def run(self, seed):
        lk.set_seed(seed)
        network, arrays = self.network(), self.change(*self.data())
        with torch.no_grad():
            self.start(network)
        train = self._watched if self.is_watched else self._by_a_model
        return Outcome(*train(network, *arrays), network, *arrays[2:])

    def loader(self, x, y):
        return DataLoader(
            TensorDataset(torch.tensor(x), torch.tensor(y)), self.batch, self.shuffles
        )

    def _torch_optimizer(self, network):
        weights = [each for each in network.parameters() if each.requires_grad]
        optimizer = TORCH_OPTIMIZERS[self.optimizer](weights, self.rate, self.decay)
        return optimizer, torch.optim.lr_scheduler.LambdaLR(
            optimizer, self.schedule or (lambda _: 1)
        )

    def _by_a_model(self, network, x, y, *valid):
        recorder, callbacks = GradientRecorder(), []
        if isinstance(network, nn.Cell):
            steps = range(self.epochs * (len(x) // self.batch + 1))
            rate = [self.rate * self.schedule(e) for e in steps] if self.schedule else self.rate
            optimizer = OPTIMIZERS[self.optimizer](network.trainable_params(), rate, self.decay)
            data = NumpySlicesDataset((x, y), shuffle=self.shuffles).batch(self.batch)
        else:
            (optimizer, scheduler), data = self._torch_optimizer(network), self.loader(x, y)
            callbacks.append(lk.train.LambdaCallback(on_train_step_end=lambda _: scheduler.step()))
        if not self.modes[0]:
            callbacks.append(
                lk.train.LambdaCallback(on_train_step_begin=lambda _: network.train(False))
            )
        options = {"clip_grad_norm": self.clip, "accumulate_grad_batches": self.accumulate}
        model = lk.Model(network, self.loss, optimizer, **options)
        data = self.batches(data) if self.batches else data
        valid = valid if self.validates else None
        model.fit(self.epochs, data, valid, callbacks=[*callbacks, recorder], stop_on_nan=False)
        return recorder.verdict, model.history

    def _watched(self, network, x, y, *valid):
        network.to(compute_device())
        (optimizer, scheduler), loader = self._torch_optimizer(network), self.loader(x, y)

        def step():
            if self.clip is not None:
                torch.nn.utils.clip_grad_norm_(network.parameters(), self.clip)
            optimizer.step()

        def backward():
            parts = zip(inputs.chunk(self.accumulate), labels.chunk(self.accumulate), strict=True)
            for part, its_labels in parts:
                losses.append(self.loss(network(part), its_labels) / self.accumulate)
                losses[-1].backward()

        actions = {"zero": optimizer.zero_grad, "backward": backward, "step": step}
        with lk.watch(network, optimizer) as run:
            for _ in range(self.epochs):
                if self.modes[0] is not None:
                    network.train(self.modes[0])
                for batch in self.batches(loader) if self.batches else loader:
                    (inputs, labels), losses = on_device(batch), []
                    for action in self.order.split():
                        actions[action]()
                    scheduler.step()
                    run.log(loss=sum(losses))
                if self.validates:
                    if self.modes[1] is not None:
                        network.train(self.modes[1])
                    with torch.no_grad():
                        inputs, labels = on_device(list(map(torch.tensor, valid)))
                        run.log(val_loss=self.loss(network(inputs), labels))
        return run.gradients.verdict, run.history


@dataclasses.dataclass
class Outcome:
    verdict: object
    history: object
    network: object
    x: np.ndarray
    y: np.ndarray

    @property
    def kinds(self):
        return [each.kind for each in self.verdict.findings]

    @property
    def score(self):
        """On the held-out rows: the mean recall of the classes, or R² of a quantity."""
        with torch.no_grad():
            batches = torch.tensor(self.x).split(32)
            outputs = (
                torch.cat([called(self.network.eval(), each) for each in batches])
                .nan_to_num()
                .numpy()
            )
        outputs, y = outputs.reshape(len(self.y), -1), self.y.reshape(len(self.y), -1)
        if y.dtype.kind == "f" and not np.isin(y, (0, 1)).all():
            return max(1 - np.square(outputs - y, dtype=float).mean() / y.var(), 0)
        threshold = 0.5 if outputs.min() >= 0 else 0
        predicted = outputs.argmax(1) if outputs.shape[1] > 1 else outputs[:, 0] > threshold
        return np.mean([(predicted[y[:, 0] == each] == each).mean() for each in np.unique(y)])


PIXELS = Recipe(lambda: cells(196, 64, 32, 10), fashion, nn.CrossEntropyLoss())
CONVOLUTIONS = Recipe(convolutional_cells, fashion, nn.CrossEntropyLoss(), "sgd", 0.03)
NORMED = Recipe(convolutional, fashion, is_watched=True)
DIGITS = Recipe(
    lambda: Perceptron(64, 48, 32, 10),
    digits,
    optimizer="sgd",
    rate=0.05,
    epochs=4,
    is_watched=True,
)
TUMOURS = Recipe(
    lambda: Perceptron(30, 16, 1), tumours, F.binary_cross_entropy_with_logits, epochs=8
)
CURVE = Recipe(lambda: Perceptron(8, 32, 32, 1), friedman, F.mse_loss, "sgd", 0.01, is_watched=True)
CURVE_OF_CELLS = Recipe(
    lambda: cells(8, 32, 1, activation=nn.Tanh), friedman, nn.MSELoss(), rate=0.01
)
WORDS = Recipe(lambda: Reader(12, 4, words=181), sentences, rate=0.01, is_watched=True)
ATTENTION = Recipe(Attention, sentences, optimizer="adamw", rate=0.01)
HEALTHY_BASES = {name.lower(): each for name, each in globals().items() if isinstance(each, Recipe)}


@dataclasses.dataclass(frozen=True)
class Fault:
    """A recipe with one bug.

    Attributes:
        says: A pattern that the finding's remedy must match.
        remedy: Returns the recipe with that remedy applied. It is given the finding.
        gain: By how much the held-out score must rise. With 0 it only must not fall by much.
    """

    kind: str
    name: str
    recipe: Recipe
    says: str
    remedy: Callable
    gain: float = 0.05

    def run(self, seed):
        return self.recipe.run(seed)


def fault(kind, name, base, says, remedy=None, gain=0.05, **bug):
    """By default the remedy is to undo the bug. Otherwise it returns the changes to make."""
    recipe = base.but(**bug)
    cure = (
        (lambda finding: base) if remedy is None else lambda finding: recipe.but(**remedy(finding))
    )
    return Fault(kind, name, recipe, says, cure, gain)
