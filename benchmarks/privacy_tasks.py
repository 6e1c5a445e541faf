"""The data and networks on which the privacy audit is measured."""

import dataclasses
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

import labkit as lk
from labkit import nn
from labkit.dataset import fashion_mnist

ROWS = 10_000
BATCH_SIZE = 128
# From Debian's r-cran-mlbench. Reading it takes `pip install rdata`.
MLBENCH = Path("/usr/lib/R/site-library/mlbench/data")


@dataclasses.dataclass(frozen=True)
class Task:
    data: Callable[[], tuple[np.ndarray, np.ndarray]]
    network: Callable[[], nn.Cell]
    rate: float = 1e-3
    epochs: int = 40
    loss: Callable[[], nn.Cell] = nn.CrossEntropyLoss

    def build(self) -> lk.Model:
        net = self.network()
        return lk.Model(net, self.loss(), nn.Adam(net.trainable_params(), self.rate))

    def trained(self, rows, callbacks=None) -> lk.Model:
        model = self.build()
        model.train(self.epochs, rows, callbacks, batch_size=BATCH_SIZE, progress=False)
        return model


def fashion(first: int = 0, shape=(784,)):
    data = fashion_mnist("train", full=True, shuffle=False).batch(first + ROWS)
    images, labels = next(data.create_tuple_iterator(output_numpy=True))
    return images[first:].reshape(-1, *shape).astype(np.float32) / 255, labels[first:]


def table(name: str, label: str):
    """Return up to 10,000 distinct rows, standardised."""
    import rdata

    with warnings.catch_warnings(action="ignore"):  # The files name no encoding.
        frame = rdata.read_rda(MLBENCH / f"{name}.rda")[name]
    frame = frame.drop_duplicates(frame.columns.drop(label))[:ROWS]
    labels = frame.pop(label).cat.codes.to_numpy(np.int32)
    values = frame.astype(float).to_numpy(np.float32)
    return (values - values.mean(axis=0)) / values.std(axis=0), labels


def perceptron(*widths: int) -> nn.Cell:
    hidden = [nn.Dense(*widths[i : i + 2], activation="relu") for i in range(len(widths) - 2)]
    return nn.SequentialCell(*hidden, nn.Dense(*widths[-2:]))


def convolutional() -> nn.Cell:
    return nn.SequentialCell(
        *(nn.Conv2d(1, 8, 5, 2, "valid", has_bias=True), nn.ReLU()),
        *(nn.Conv2d(8, 32, 3, 2, "valid", has_bias=True), nn.ReLU()),
        *(nn.Flatten(), perceptron(800, 128, 10)),
    )


TASKS = {
    "mlp": Task(fashion, lambda: perceptron(784, 256, 10)),
    "convolutional": Task(lambda: fashion(shape=(1, 28, 28)), convolutional, 3e-3, 25),
    "letters": Task(
        lambda: table("LetterRecognition", "lettr"), lambda: perceptron(16, 128, 128, 26), 3e-3
    ),
    "dna": Task(lambda: table("DNA", "Class"), lambda: perceptron(180, 256, 3)),
}
