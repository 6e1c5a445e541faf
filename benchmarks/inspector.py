"""Measure what the gradient inspector adds to training, in JupyterLab with Chromium watching.

One long run switches the inspector on and off in alternate spans of steps, so that a slow spell of
the machine hits both alike. Each span that is on has its share of sampled steps.
"""

import argparse
import time

import numpy as np

import labkit as lk
from benchmarks.in_lab import added_percent, run_in_lab, write_result
from benchmarks.lenet import model_and_data
from benchmarks.report import print_table
from labkit import nn
from labkit.core.scope import scope
from labkit.widgets import GradientInspector

STEPS_IN_A_SPAN = 200  # One sample, and a whole number of the dataset's blocks.
NETWORKS = {"LeNet-5": 180, "ResNet-8": 24}  # With their numbers of pairs.


class Block(nn.Cell):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        stride = after // before
        self.first, self.second = normed(before, after, 3, stride), normed(after, after, 3, 1)
        self.shortcut = nn.Identity() if stride == 1 else normed(before, after, 1, stride)
        self.relu = nn.ReLU()

    def construct(self, x):
        return self.relu(self.second(self.relu(self.first(x))) + self.shortcut(x))


def normed(before: int, after: int, size: int, stride: int) -> nn.Cell:
    return nn.SequentialCell(nn.Conv2d(before, after, size, stride), nn.BatchNorm2d(after))


def resnet8() -> lk.Model:
    blocks = Block(16, 16), Block(16, 32), Block(32, 64)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dense(64, 10)
    net = nn.SequentialCell(normed(1, 16, 3, 2), nn.ReLU(), *blocks, *head)
    return lk.Model(net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.01, 0.9))


class SwitchedInspector(GradientInspector):
    """It is on in the first span, which holds the early samples, and then in every other one."""

    def __init__(self) -> None:
        super().__init__()
        self.steps, self.span_ends, self.is_on = 0, [], True

    def on_train_step_begin(self, run_context) -> None:
        if not self.steps:
            # The guard against NaN has a tap too, and is on in every span.
            self.taps, own = scope.update_taps, self._monitor._update_tap._around_update
            self.other_taps = tuple(each for each in self.taps if each != own)
            self.span_ends.append(time.perf_counter())
        self.is_on = self.steps // STEPS_IN_A_SPAN % 2 == 0
        scope.update_taps = self.taps if self.is_on else self.other_taps
        if self.is_on:
            super().on_train_step_begin(run_context)

    def update(self, run, events) -> None:
        if self.is_on:
            super().update(run, events)

    def on_train_step_end(self, run_context) -> None:
        if self.is_on:
            super().on_train_step_end(run_context)
            if (self.steps + 1) % STEPS_IN_A_SPAN == 0:
                # The next sample would fall into a span that is off.
                self._monitor.sampling.due += STEPS_IN_A_SPAN
        self.steps += 1
        if self.steps % STEPS_IN_A_SPAN == 0:
            self.span_ends.append(time.perf_counter())


def train_in_spans(network: str, pairs: int) -> None:
    model, data = model_and_data(**np.load("images.npz"))
    model, inspector = model if network == "LeNet-5" else resnet8(), SwitchedInspector()
    epochs = -(-(2 * pairs + 2) * STEPS_IN_A_SPAN // len(data))
    model.train(epochs, data, callbacks=[inspector], progress=False)
    picture = time.perf_counter() - inspector.span_ends[-1]
    spans = np.diff(inspector.span_ends)[2 : 2 + 2 * pairs].tolist()
    assert len(inspector.frame.step.unique()) >= min(pairs, 250)
    write_result({"on": spans[::2], "off": spans[1::2], "picture": picture})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1, help="of the usual number of pairs")
    rows = []
    for network, pairs in NETWORKS.items():
        call = f"train_in_spans({network!r}, {round(pairs * parser.parse_args().share)})"
        result = run_in_lab("inspector", call, ".lk-inspector")
        step = 1000 * np.median(result["off"]) / STEPS_IN_A_SPAN
        rows.append([network, f"{step:.1f}", added_percent(result), f"{result['picture']:.2f}"])
    print_table(["", "ms for a step", "Added by the inspector", "The final picture, s"], rows)


if __name__ == "__main__":
    main()
