"""Planted bugs, at least three unlike ones for each kind of finding."""

import itertools

import numpy as np
import torch
import torch.nn.functional as F

from labkit import nn, ops
from labkit.common.initializer import Constant
from tests.diagnostics.corpus.recipes import (
    ATTENTION,
    CONVOLUTIONS,
    CURVE,
    CURVE_OF_CELLS,
    DIGITS,
    NORMED,
    PIXELS,
    TUMOURS,
    WORDS,
    Attention,
    Perceptron,
    Reader,
    Recipe,
    cells,
    convolutional,
    convolutional_cells,
    early_cue,
    fault,
)


def inputs_times(factor):
    return lambda x, y, vx, vy: (np.float32(x * factor), y, np.float32(vx * factor), vy)


def sorted_by_class(x, y, *valid):
    order = np.argsort(y.ravel(), kind="stable")
    return x[order], y[order], *valid


def labels_shuffled(x, y, vx, vy):
    return x, np.random.default_rng(1).permutation(y), vx, vy


def first_rows(count):
    return lambda x, y, *valid: (x[:count], y[:count], *valid)


def noisy(count, share):
    def change(x, y, *valid):
        random, y = np.random.default_rng(2), y[:count]
        is_kept = (random.random(count) > share).reshape(-1, *[1] * (y.ndim - 1))
        return x[:count], np.where(is_kept, y, random.permutation(y)), *valid

    return change


def leaked(count):
    return lambda x, y, vx, vy: (x, y, np.r_[vx, x[:count]], np.r_[vy, y[:count]])


def copied_before_the_split(x, y, vx, vy):
    return np.r_[x, vx[::3]], np.r_[y, vy[::3]], vx, vy


def rare(is_rare, share):
    """One class, against all the others."""

    def change(x, y, vx, vy):
        flags = is_rare(y).ravel()
        kept = ~flags | (np.random.default_rng(3).random(len(y)) < share)
        return x[kept], flags[kept].astype(np.int64), vx, is_rare(vy).ravel().astype(np.int64)

    return change


def oversampled(change):
    def remedy(finding):
        def balanced(*arrays):
            x, y, *valid = change(*arrays)
            times = np.where(y, round(finding.suggestion), 1)
            rows = np.random.default_rng(0).choice(len(y), len(y), p=times / times.sum())
            return x[rows], y[rows], *valid

        return {"change": balanced}

    return remedy


def outlier(row, column, factor):
    def change(*arrays):
        arrays = [each.copy() for each in arrays]
        arrays[column][row] = (np.abs(arrays[column][row]) + 0.5) * factor
        return arrays

    return change


def without_the_rows(change):
    def remedy(finding):
        def cleaned(*arrays):
            x, y, *valid = change(*arrays)
            return np.delete(x, finding.rows, 0), np.delete(y, finding.rows, 0), *valid

        return {"change": cleaned}

    return remedy


def always_the_first(loader):
    return [next(iter(loader.__class__(loader.dataset, loader.batch_size))) for _ in loader]


def filled(value, only=""):
    def start(network):
        for name, weight in network.named_parameters():
            if only in name:
                weight.fill_(value if weight.dim() > 1 else 0)

    return start


def scaled(name, factor):
    return lambda network: dict(network.named_parameters())[name].mul_(factor)


def suggested(setting):
    return lambda finding: {setting: finding.suggestion}


def stopped_there(steps_in_epoch):
    return lambda finding: {"epochs": finding.step // steps_in_epoch}


class Listed(nn.Cell):
    def __init__(self, holder):
        super().__init__()
        self.layers = holder([nn.Dense(196, 16), nn.Dense(16, 16)])
        self.head = nn.Dense(16, 10)

    def construct(self, x):
        x = x.flatten(1)
        for layer in self.layers:
            x = ops.relu(layer(x))
        return self.head(x)


class Keyed(torch.nn.Module):
    def __init__(self, holder):
        super().__init__()
        self.parts, self.head = holder({"embed": torch.nn.Embedding(181, 4)}), torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.head(self.parts["embed"](x).mean(1))


class Turned(nn.Cell):
    def __init__(self, turn):
        super().__init__()
        self.turn, self.rnn, self.head = turn, nn.LSTM(14, 24), nn.Dense(24, 10)

    def construct(self, x):
        return self.head(self.rnn(self.turn(x[:, 0]))[0].mean(0))


class AlwaysDropping(Perceptron):
    def dropped(self, x):
        return F.dropout(x, self.drop)


class Unrolled(torch.nn.Module):
    def __init__(self, pools):
        super().__init__()
        self.cell, self.head, self.pools = torch.nn.RNNCell(3, 16), torch.nn.Linear(16, 3), pools

    def forward(self, x):
        states = list(
            itertools.accumulate(
                x.unbind(1), lambda h, each: self.cell(each, h), initial=x.new_zeros(len(x), 16)
            )
        )
        return self.head(torch.stack(states).amax(0) if self.pools else states[-1])


class Forgetful(nn.Cell):
    def __init__(self, pools):
        super().__init__()
        self.rnn, self.head, self.pools = nn.GRU(3, 16, batch_first=True), nn.Dense(16, 3), pools

    def construct(self, x):
        outputs = self.rnn(x)[0]
        return self.head(outputs.max(1) if self.pools else outputs[:, -1])


class Forgotten(Perceptron):
    def forward(self, x):
        return self.head(F.relu(torch.nn.Linear(64, 32)(x)))


def in_a_small_buffer(x, y, *valid):
    x, y, *_ = sorted_by_class(x, y)
    order = np.argsort(np.arange(len(y)) + 200 * np.random.default_rng(0).random(len(y)))
    return x[order], y[order], *valid


def squared_error(outputs, targets):
    return ((outputs - targets) ** 2).mean()


def reshaped(loss):
    return lambda _: {"loss": lambda outputs, y: loss(outputs, y.reshape(outputs.shape))}


def flat_targets(x, y, vx, vy):
    return x, y[:, 0], vx, vy[:, 0]


def log_loss(outputs, y):
    return -(y * F.logsigmoid(outputs) + (1 - y) * F.logsigmoid(-outputs)).mean()


def absolute_error(outputs, targets):
    return ops.abs(outputs - targets).mean()


ROWS = PIXELS.but(network=lambda: Turned(lambda x: x.transpose(1, 0, 2)), rate=0.01)
DROPPING = DIGITS.but(network=lambda: Perceptron(64, 48, 10, drop=0.6))
CUE = Recipe(lambda: Reader(3, 3, torch.nn.RNN), lambda: early_cue(80), rate=0.01, is_watched=True)
TANH = DIGITS.but(network=lambda: Perceptron(64, 32, 32, 10, act=torch.tanh))
SMALL_STEPS = {"optimizer": "sgd", "rate": 0.01}

FAULTS = [
    fault(
        "output_mismatch",
        "softmax in cells",
        PIXELS,
        "Remove that softmax",
        gain=0.02,
        network=lambda: cells(196, 64, 32, 10, last=[nn.Softmax()]),
    ),
    fault(
        "output_mismatch",
        "functional sigmoid",
        TUMOURS,
        "Remove that sigmoid",
        gain=0,
        network=lambda: Perceptron(30, 16, 1, last=torch.sigmoid),
    ),
    fault(
        "output_mismatch",
        "ReLU on logits",
        NORMED,
        "Remove that ReLU",
        gain=0,
        network=lambda: convolutional(torch.nn.ReLU()),
    ),
    fault("output_mismatch", "logits into NLL", WORDS, "Use cross-entropy", loss=F.nll_loss),
    fault(
        "output_mismatch",
        "ReLU before signed targets",
        CURVE,
        "Remove that ReLU",
        network=lambda: Perceptron(8, 32, 32, 1, last=F.relu),
    ),
    fault(
        "broadcast_loss",
        "by hand",
        CURVE,
        "reshape",
        reshaped(squared_error),
        loss=squared_error,
        change=flat_targets,
    ),
    fault(
        "broadcast_loss",
        "in cells",
        CURVE_OF_CELLS,
        "reshape",
        reshaped(absolute_error),
        loss=absolute_error,
        change=flat_targets,
    ),
    fault(
        "broadcast_loss",
        "log loss",
        TUMOURS,
        "reshape",
        reshaped(log_loss),
        loss=log_loss,
        change=flat_targets,
    ),
    fault(
        "input_scale", "raw pixels", CONVOLUTIONS, "Divide them by 255", change=inputs_times(255)
    ),
    fault(
        "input_scale",
        "a huge column",
        CURVE,
        "column 6.*Standardise each",
        change=inputs_times([1] * 6 + [3e4, 1]),
    ),
    fault(
        "input_scale",
        "divided twice",
        PIXELS.but(**SMALL_STEPS),
        "Standardise",
        change=inputs_times(1 / 255),
    ),
    fault(
        "input_scale",
        "a tiny column",
        CURVE_OF_CELLS,
        "column 3.*Standardise each",
        change=inputs_times([1, 1, 1, 1e-4, 1, 1, 1, 1]),
    ),
    fault(
        "unshuffled", "a dataset", PIXELS, "shuffle=True", change=sorted_by_class, shuffles=False
    ),
    fault(
        "unshuffled", "a loop", WORDS, "Shuffle the rows", change=sorted_by_class, shuffles=False
    ),
    fault(
        "unshuffled",
        "a loader",
        TUMOURS.but(optimizer="sgd", rate=0.1, epochs=2),
        "DataLoader shuffle=True",
        gain=0,
        change=sorted_by_class,
        shuffles=False,
    ),
    fault(
        "repeated_batch", "a fresh iterator", NORMED, "for x, y in loader", batches=always_the_first
    ),
    fault(
        "repeated_batch",
        "fetched once",
        CURVE,
        "for x, y in loader",
        batches=lambda loader: [always_the_first(loader)[0]] * len(loader),
    ),
    fault(
        "repeated_batch",
        "a source",
        ATTENTION,
        "other rows for each batch",
        batches=always_the_first,
    ),
    fault(
        "validation_leak",
        "overlapping slices",
        PIXELS,
        "200 of the 712",
        gain=-1,
        change=leaked(200),
    ),
    fault("validation_leak", "a loop", WORDS, "100 of the 612", gain=-1, change=leaked(100)),
    fault(
        "validation_leak",
        "copies",
        TUMOURS,
        "41 of the 121",
        gain=-1,
        change=copied_before_the_split,
    ),
    fault(
        "no_signal",
        "images",
        PIXELS,
        "shuffled, sorted and filtered together",
        change=labels_shuffled,
    ),
    fault(
        "no_signal", "a quantity", CURVE.but(validates=False), "together", change=labels_shuffled
    ),
    fault("no_signal", "memorised words", WORDS.but(epochs=6), "together", change=labels_shuffled),
    fault(
        "one_class",
        "shirts",
        PIXELS.but(network=lambda: cells(196, 16, 2), loss=F.cross_entropy, rate=1e-3),
        "times as often",
        oversampled(rare(lambda y: y == 6, 0.3)),
        change=rare(lambda y: y == 6, 0.3),
    ),
    fault(
        "one_class",
        "eights",
        DIGITS.but(network=lambda: Perceptron(64, 16, 2), rate=0.005),
        "times as often",
        oversampled(rare(lambda y: y == 8, 0.3)),
        change=rare(lambda y: y == 8, 0.3),
    ),
    fault(
        "one_class",
        "a rare topic",
        WORDS.but(rate=1e-3, network=lambda: Reader(12, 2, words=181)),
        "times as often",
        oversampled(rare(lambda y: y == 1, 0.1)),
        change=rare(lambda y: y == 1, 0.1),
    ),
    fault(
        "overfitting",
        "few images",
        PIXELS,
        "model.rewind",
        stopped_there(8),
        gain=0,
        change=noisy(256, 0.3),
        epochs=60,
    ),
    fault(
        "overfitting",
        "few sentences",
        WORDS,
        "Stop at that step",
        stopped_there(10),
        gain=0,
        change=noisy(320, 0.3),
        epochs=25,
    ),
    fault(
        "overfitting",
        "few points",
        CURVE.but(optimizer="adam", network=lambda: Perceptron(8, 64, 64, 1)),
        "Stop at that step",
        stopped_there(4),
        change=noisy(128, 0.3),
        epochs=60,
    ),
    fault(
        "loss_spike",
        "a huge image",
        PIXELS,
        "Row 777 of the data has inputs",
        without_the_rows(outlier(777, 0, 1e4)),
        gain=0,
        change=outlier(777, 0, 1e4),
    ),
    fault(
        "loss_spike",
        "a typing error",
        CURVE_OF_CELLS,
        "Row 55 of the data has targets",
        without_the_rows(outlier(55, 1, 1e3)),
        gain=0,
        change=outlier(55, 1, 1e3),
    ),
    fault(
        "loss_spike",
        "a raised rate",
        DIGITS,
        "At step 101.*Keep the rate at 0.05",
        schedule=lambda step: 1 if step < 100 else 60,
    ),
    fault("rate_too_high", "Adam", PIXELS, "Lower the learning rate", suggested("rate"), rate=0.3),
    fault("rate_too_high", "to NaN", CURVE, "Lower the learning rate", suggested("rate"), rate=1.0),
    fault(
        "rate_too_high",
        "momentum",
        CONVOLUTIONS,
        "Lower the learning rate",
        suggested("rate"),
        rate=3.0,
    ),
    fault(
        "rate_too_high",
        "attention",
        ATTENTION,
        "Lower the learning rate",
        suggested("rate"),
        rate=10.0,
    ),
    fault("rate_too_low", "Adam", PIXELS, "Raise the learning rate", suggested("rate"), rate=1e-6),
    fault(
        "rate_too_low", "a quantity", CURVE, "Raise the learning rate", suggested("rate"), rate=1e-5
    ),
    fault(
        "rate_too_low", "recurrent", WORDS, "Raise the learning rate", suggested("rate"), rate=1e-7
    ),
    fault(
        "rate_collapsed",
        "steps of a tenth",
        DIGITS,
        "once an epoch",
        lambda _: {"schedule": lambda step: 0.1 ** (step // 44 // 3)},
        schedule=lambda step: 0.1 ** (step // 3),
    ),
    fault(
        "rate_collapsed",
        "exponential",
        ATTENTION,
        "once an epoch",
        lambda _: {"schedule": lambda step: 0.8 ** (step // 48)},
        schedule=lambda step: 0.8**step,
    ),
    fault(
        "rate_collapsed",
        "a short cosine",
        PIXELS,
        "Stretch",
        lambda _: {"schedule": lambda step: np.cos(step / 195 * np.pi / 2) ** 2},
        schedule=lambda step: np.cos(min(step / 10, 1) * np.pi / 2) ** 2,
    ),
    fault(
        "decay_too_high",
        "momentum",
        DIGITS,
        "Lower the weight decay",
        suggested("decay"),
        decay=0.3,
    ),
    fault(
        "decay_too_high", "Adam", PIXELS, "Lower the weight decay", suggested("decay"), decay=0.5
    ),
    fault(
        "decay_too_high",
        "AdamW",
        ATTENTION,
        "Lower the weight decay",
        suggested("decay"),
        decay=30.0,
    ),
    fault(
        "always_clipped",
        "convolutions",
        CONVOLUTIONS,
        "Raise the limit",
        suggested("clip"),
        clip=1e-4,
    ),
    fault("always_clipped", "a loop", CURVE, "Raise the limit", suggested("clip"), clip=1e-3),
    fault(
        "always_clipped",
        "recurrent",
        WORDS.but(optimizer="sgd", rate=0.1),
        "Raise the limit",
        suggested("clip"),
        clip=1e-5,
    ),
    fault(
        "cleared_too_early",
        "before the step",
        DIGITS,
        r"zero_grad\(\) first",
        order="backward zero step",
    ),
    fault(
        "cleared_too_early",
        "accumulated",
        NORMED,
        r"zero_grad\(\) first",
        order="backward zero step",
        accumulate=2,
    ),
    fault(
        "cleared_too_early",
        "recurrent",
        WORDS,
        r"zero_grad\(\) first",
        order="zero backward zero step",
    ),
    fault(
        "wrong_mode",
        "never back to training",
        NORMED,
        r"network.train\(\)",
        gain=0,
        modes=(None, False),
    ),
    fault(
        "wrong_mode",
        "dropout in validation",
        DROPPING,
        r"network.eval\(\)",
        gain=0,
        modes=(True, None),
    ),
    fault(
        "wrong_mode",
        "always dropping",
        DROPPING.but(is_watched=False),
        "training=self.training",
        network=lambda: AlwaysDropping(64, 48, 10, drop=0.6),
    ),
    fault(
        "wrong_mode",
        "a callback",
        CONVOLUTIONS.but(network=lambda: convolutional_cells(norm=True)),
        r"set_train\(\)",
        gain=0,
        modes=(False, False),
    ),
    fault(
        "symmetric_init",
        "all zero",
        PIXELS,
        "random weights",
        network=lambda: cells(196, 64, 32, 10, weight_init="zeros", bias_init="zeros"),
    ),
    fault(
        "symmetric_init",
        "constant filters",
        CONVOLUTIONS,
        "random weights",
        network=lambda: convolutional_cells(weight_init=Constant(0.05), bias_init="zeros"),
    ),
    fault("symmetric_init", "one zero layer", CURVE, "random weights", start=filled(0, "hidden.1")),
    fault(
        "batch_mixing",
        "a reshape",
        ROWS,
        "reshape in place of a transpose",
        network=lambda: Turned(lambda x: x.reshape(14, -1, 14)),
    ),
    fault(
        "batch_mixing",
        "time first",
        ATTENTION,
        "batch_first=True",
        gain=0,
        network=lambda: Attention(batch_first=False),
    ),
    fault(
        "batch_mixing",
        "a view",
        WORDS,
        "view or a reshape",
        network=lambda: Reader(12, 4, words=181, arrange=lambda x: x.view(16, -1, 12)),
    ),
    fault(
        "unregistered",
        "cells",
        PIXELS.but(network=lambda: Listed(nn.CellList)),
        "nn.CellList",
        network=lambda: Listed(list),
    ),
    fault(
        "unregistered",
        "modules",
        CURVE,
        "torch.nn.ModuleList",
        network=lambda: Perceptron(8, 32, 32, 1, holder=list),
    ),
    fault(
        "unregistered",
        "a dict",
        ATTENTION.but(network=lambda: Keyed(torch.nn.ModuleDict)),
        "ModuleDict",
        network=lambda: Keyed(dict),
    ),
    fault(
        "dead_units",
        "functional tanh",
        TANH,
        "saturate the tanh.*smaller weights",
        start=scaled("hidden.0.weight", 300),
    ),
    fault(
        "dead_units",
        "functional sigmoid",
        CURVE.but(network=lambda: Perceptron(8, 32, 1, act=torch.sigmoid), optimizer="adam"),
        "saturate the sigmoid",
        gain=0.02,
        start=scaled("hidden.0.weight", 1000),
    ),
    fault(
        "dead_units",
        "a bias",
        PIXELS,
        "bias of 0",
        start=lambda network: network[1].bias.set_data(-5),
    ),
    fault(
        "vanishing",
        "a plain recurrence",
        CUE,
        "Pool the outputs",
        network=lambda: Reader(3, 3, torch.nn.RNN, pool=lambda outputs: outputs[-1]),
    ),
    fault(
        "vanishing",
        "unrolled",
        CUE.but(network=lambda: Unrolled(True), is_watched=False),
        "Pool the outputs",
        network=lambda: Unrolled(False),
    ),
    fault(
        "vanishing",
        "gated cells",
        CUE.but(network=lambda: Forgetful(True), is_watched=False),
        "Pool the outputs",
        network=lambda: Forgetful(False),
    ),
    fault(
        "vanishing",
        "sigmoids",
        PIXELS.but(
            network=lambda: cells(196, *[32] * 7, 10, weight_init="HeNormal"), **SMALL_STEPS
        ),
        "ReLU in place of its 7 sigmoids",
        network=lambda: cells(196, *[32] * 7, 10, activation=nn.Sigmoid),
    ),
    fault("not_zeroed", "a loop", DIGITS, "zero_grad", order="backward step"),
    fault("not_updated", "no step", CURVE, r"Call optimizer.step\(\)", order="zero backward"),
    fault(
        "cleared_too_early",
        "stepping first",
        TUMOURS.but(is_watched=True),
        r"zero_grad\(\) first",
        order="zero step backward",
    ),
    fault(
        "unregistered",
        "made in forward",
        DIGITS.but(network=lambda: Perceptron(64, 32, 10)),
        "once, in __init__",
        network=lambda: Forgotten(64, 32, 10),
    ),
    fault(
        "unshuffled",
        "a small buffer",
        NORMED,
        "Shuffle the rows",
        change=in_a_small_buffer,
        shuffles=False,
    ),
    fault(
        "rate_collapsed",
        "two milestones",
        DIGITS,
        "once an epoch",
        lambda _: {"schedule": None},
        schedule=lambda step: 0.1 ** ((step >= 4) + (step >= 6)),
    ),
    fault(
        "output_mismatch",
        "ReLU before a sigmoid",
        TUMOURS.but(
            network=lambda: Perceptron(30, 16, 1, last=torch.sigmoid), loss=F.binary_cross_entropy
        ),
        "Remove that ReLU",
        gain=0,
        network=lambda: Perceptron(30, 16, 1, last=lambda x: x.relu().sigmoid()),
    ),
]
