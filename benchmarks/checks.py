"""Measure what the quick checks and the inspector add to whole runs, start-up and end included.

There is no browser here. The runs take turns, and each is compared with the plain one of its round.
"""

import argparse
import contextlib
import time
from collections import defaultdict
from unittest import mock

import torch
import torch.nn.functional as F

import labkit as lk
from benchmarks.report import interleaved, print_table, ratios, spread
from labkit import analysis, nn
from labkit.dataset import fashion_mnist, vision
from labkit.models import LeNet5
from labkit.train.callbacks.checks import Checks

BATCH, EPOCHS = 64, 16


def by_a_model(build, x, y, looks: str) -> None:
    net = build()
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.01, 0.9))
    callbacks = [analysis.GradientRecorder()] if looks == "inspector" else []
    with without_checks() if looks == "plain" else contextlib.nullcontext():
        model.train(EPOCHS, (x.numpy(), y.numpy()), callbacks, batch_size=BATCH, progress=False)


def watched(build, x, y, looks: str) -> None:
    net = build().train()
    optimizer = torch.optim.SGD(net.parameters(), 0.01, 0.9)
    options = {"gradients": looks == "inspector", "progress": False}
    with (
        without_checks() if looks == "plain" else contextlib.nullcontext(),
        lk.watch(net, optimizer, **options) as run,
    ):
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(x)).split(BATCH):
                optimizer.zero_grad()
                (loss := F.cross_entropy(net(x[rows]), y[rows])).backward()
                optimizer.step()
                run.log(loss=loss)


def without_checks():
    return mock.patch.object(Checks, "_start", return_value=None)


def mlp() -> nn.Cell:
    return nn.SequentialCell(
        nn.Flatten(), nn.Dense(1024, 128, activation="relu"), nn.Dense(128, 10)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    x, y = next(iter(fashion_mnist().map([vision.Pad(2), vision.ToTensor()]).batch(6000)))
    x, y, rows = x.astorch(), y.astorch().long(), []
    cases = {
        "MLP": (by_a_model, mlp),
        "LeNet-5": (by_a_model, LeNet5),
        "LeNet-5, watched": (watched, LeNet5),
    }
    for name, (train, build) in cases.items():
        seconds = defaultdict(list)
        train(build, x[:BATCH], y[:BATCH], "inspector")
        for looks in interleaved(["plain", "quick", "inspector"], parser.parse_args().rounds):
            lk.set_seed(0)
            began = time.perf_counter()
            train(build, x, y, looks)
            seconds[looks].append(time.perf_counter() - began)
        added = (
            spread(ratios(seconds[each], seconds["plain"]), 3) for each in ("quick", "inspector")
        )
        rows.append([name, spread(seconds["plain"], 1), *added])
    print_table(["", "Seconds without", "With the quick checks", "With the inspector"], rows)


if __name__ == "__main__":
    main()
