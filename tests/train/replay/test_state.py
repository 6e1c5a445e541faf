"""A step that depends on values, or on Python state that changes, is noticed and stays right."""

import collections
import functools
import itertools
import random
import time
import types

import numpy as np
import pytest
import torch

from labkit import Tensor, nn, ops

from .runs import AtStep, explained, model_of, network

SETTINGS = {"factor": 1.0}
FACTOR = 1.0
ARRAY = np.ones(3, "f")
calls = 0


class Options:
    factor = 1.0

    @property
    def doubled(self):
        return 2 * self.factor


class Wrapped(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.net, self.function = network(), function
        self.factor, self.count, self.log = 1.0, 0, []
        self.nested = types.SimpleNamespace(values=[1.0], lists=([], [3.0]))
        self.options, self.mask = Options(), Tensor([1.0, 1.0, 1.0])
        self.counter, self.rng = itertools.count(1), np.random.default_rng(0)
        self.queue, self.noise = collections.deque([1.0, 2.0]), ops.StandardNormal(seed=3)

    def construct(self, x):
        return self.function(self, self.net(x))

    def report(self):
        print("Never called in a step.")


def count_globally(cell, y):
    global calls
    calls += 1
    return y * (calls % 3)


def count_in_the_cell(cell, y):
    cell.count += 1
    return y / cell.count


def read_between_push_and_pop(cell, y):
    cell.log.append(1)
    cell.count = Options.factor = cell.count + 1
    y = y * len(cell.log) * cell.count * Options.factor / y.max().item()
    cell.count, Options.factor = cell.count - cell.log.pop(), 1.0
    return y


def import_late(cell, y):
    import random

    return y * random.random()


@pytest.fixture(autouse=True)
def fresh_globals():
    def reset():
        globals().update(FACTOR=1.0, calls=0)
        SETTINGS["factor"] = Options.factor = ARRAY[:] = 1.0

    return reset


def builder(function, reset):
    return lambda: reset() or model_of(Wrapped(function))


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda c, y: y if y.sum() > 0 else -y, "reads a tensor's values"),
        (lambda c, y: y * float(y.asnumpy().std()), "reads a tensor's values"),
        (lambda c, y: y * y.tolist()[0][0], "reads a tensor's values"),
        (lambda c, y: y + y[y > 0].sum(), "depends on values"),
        (count_globally, "changes Python state"),
        (count_in_the_cell, "changes Python state"),
        (lambda c, y: c.log.append(1) or y, "changes Python state"),
        (lambda c, y: y * random.random(), "uses random.random"),
        (import_late, "imports random"),
        (lambda c, y: y * np.random.rand(), "numpy.random.rand"),
        (lambda c, y: y * c.rng.random(), "Wrapped.rng"),
        (lambda c, y: y / next(c.counter), "labkit cannot follow"),
        (lambda c, y: c.queue.rotate() or y * c.queue[0], "a deque"),
        (lambda c, y: y * int(time.time() > 0), "uses time.time"),
        (lambda c, y: print(end="") or y, "uses print"),
        (lambda c, y: y * c.__dict__["factor"], "reads __dict__"),
        (lambda c, y: y + ops.normal(y.shape, 0.0, 1.0, seed=5), "changes Python state"),
        (lambda c, y: y + c.noise(y.shape), "changes Python state"),
        (read_between_push_and_pop, "reads a tensor's values"),
    ],
)
def test_it_runs_eagerly_and_says_why(function, words, fresh_globals):
    said = explained(builder(function, fresh_globals), 2)
    assert "All ran eagerly" in said and words in said


def set_on_first_layer(**attributes):
    return lambda c: vars(c.net[5]).update(attributes)


@pytest.mark.parametrize(
    ("function", "change"),
    [
        (lambda c, y: y * c.factor, lambda c: setattr(c, "factor", 3.0)),
        (lambda c, y: y * c.nested.values[0], lambda c: c.nested.values.insert(0, 3.0)),
        (
            lambda c, y: y + ops.arange(3) * sum(c.nested.lists[0]),
            lambda c: c.nested.lists[0].append(c.nested.lists[1].pop()),
        ),
        (lambda c, y: y * c.options.doubled, lambda c: setattr(Options, "factor", 3.0)),
        (lambda c, y: y * c.options.doubled, lambda c: setattr(c.options, "factor", 3.0)),
        (lambda c, y: y * SETTINGS["factor"], lambda c: SETTINGS.update(factor=3.0)),
        (lambda c, y: y * FACTOR, lambda c: globals().update(FACTOR=3.0)),
        (lambda c, y: y * Tensor(ARRAY), lambda c: ARRAY.fill(3)),
        (lambda c, y: y * c.mask, lambda c: c.mask.__setitem__(0, 3.0)),
        (lambda c, y: y * c.mask, lambda c: c.mask.assign_value(Tensor([3.0]))),
        (lambda c, y: y * np.sqrt(2.0) + ops.arange(3), set_on_first_layer(p=0.6)),
        (functools.partial(lambda f, c, y: y * f, 2), lambda c: c.net[1].set_train(False)),
        (lambda c, y: y, lambda c: setattr(c.net[0].weight, "requires_grad", False)),
        (lambda c, y: y, lambda c: c.net[0].weight.set_data(0.1)),
        (lambda c, y: y, lambda c: c.net.__setitem__(2, nn.Tanh())),
        (lambda c, y: y, lambda c: c.net[0].register_forward_hook(lambda *seen: seen[2] * 2)),
        (lambda c, y: y, lambda c: c.net[0].weight.astorch().register_hook(torch.neg)),
    ],
)
def test_a_change_between_steps_takes_effect_at_once(function, change, fresh_globals):
    def changing():
        return [AtStep({16}, lambda net, run: change(net))]

    assert "were replayed whole" in explained(builder(function, fresh_globals), 2, changing)


def test_state_that_changes_at_every_step_is_never_replayed(fresh_globals):
    def annealing():
        return [AtStep(range(99), lambda net, run: setattr(net, "factor", net.factor * 0.9))]

    said = explained(builder(lambda c, y: y * c.factor, fresh_globals), 3, annealing)
    assert "All ran eagerly" in said and "keeps changing" in said


def test_a_closure_that_changes():
    factor = 1.0

    def build():
        change(1.0)
        return model_of(Wrapped(lambda c, y: y * factor))

    def change(value):
        nonlocal factor
        factor = value

    assert "whole" in explained(build, 2, lambda: [AtStep({16}, lambda *_: change(3.0))])


def test_a_method_patched_into_a_built_in_layer(monkeypatch):
    monkeypatch.setattr(nn.ReLU, "construct", lambda self, x: x * random.random())
    assert "uses random" in explained(lambda: model_of(network()), 2)
