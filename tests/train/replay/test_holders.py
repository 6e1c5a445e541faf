"""However a program keeps a value, and whenever it changes, a replay gives the eager result."""

import argparse
import builtins
import collections
import contextvars
import dataclasses
import enum
import functools
import math
import operator
import os
import threading
import types

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import labkit as lk
from labkit import nn

from .runs import AtStep, explained

RNG = np.random.default_rng(0)
DATA = RNG.normal(size=(64, 3)).astype("f"), RNG.normal(size=(64, 1)).astype("f")
NAME = "labkit_test_temperature"


class Config(dict):
    pass


class Plain:
    pass


class Number(float):
    pass


class Slotted:
    __slots__ = ("t",)


@dataclasses.dataclass
class Options:
    t: float = 1.0


def attribute_of(make):
    def holder():
        held = make()
        return lambda: held.t, functools.partial(setattr, held, "t")

    return holder


def item_of(make, key):
    def holder():
        held = make()
        return lambda: float(held[key]), functools.partial(operator.setitem, held, key)

    return holder


def within(wrap):
    def holder():
        plain = Plain()
        held = wrap(plain)
        return lambda: max(held).t, functools.partial(setattr, plain, "t")

    return holder


def key_of_a_dict():
    held = {}
    return lambda: max(held), lambda value: held.clear() or held.update({value: None})


def default_argument():
    def read(t=1.0):
        return t

    return read, lambda value: setattr(read, "__defaults__", (value,))


def context_variable():
    variable = contextvars.ContextVar("t")
    return variable.get, variable.set


def cached_function():
    held = [1.0]
    read = functools.cache(lambda: held[0])
    return read, lambda value: held.__setitem__(0, value) or read.cache_clear()


def attribute_of_a_library():
    return lambda: math.labkit_test_temperature, functools.partial(setattr, math, NAME)


def new_builtin():
    return lambda: labkit_test_temperature, functools.partial(setattr, builtins, NAME)  # noqa: F821


def environment():
    return lambda: float(os.environ[NAME]), lambda value: os.environ.update({NAME: str(value)})


def by_attrgetter():
    net = nn.ReLU()
    read = operator.attrgetter("T".lower())
    return lambda: read(net), functools.partial(setattr, net, "t")


UNDERSTOOD = {
    "an object": attribute_of(Plain),
    "slots": attribute_of(Slotted),
    "a dataclass": attribute_of(Options),
    "a namespace": attribute_of(argparse.Namespace),
    "a class": attribute_of(lambda: type("Held", (), {})),
    "a function": attribute_of(lambda: lambda: None),
    "a tensor": attribute_of(lambda: torch.ones(1)),
    "a parameter": attribute_of(lambda: lk.Parameter([1.0])),
    "a cell": attribute_of(nn.ReLU),
    "an ordered dict's attribute": attribute_of(collections.OrderedDict),
    "a dict": item_of(dict, "t"),
    "a list": item_of(lambda: [1.0], 0),
    "an array": item_of(lambda: np.ones(1), 0),
    "a frozenset": within(lambda plain: frozenset([plain])),
    "a dict's key": key_of_a_dict,
    "an object as a key": within(lambda plain: {plain: None}),
    "a default argument": default_argument,
    "a library's attribute": attribute_of_a_library,
    "a builtin": new_builtin,
}
OTHERS = {
    "a subclass of dict": attribute_of(Config),
    "a subclass of float": attribute_of(Number),
    "an enum's member": attribute_of(lambda: enum.Enum("Mode", "ON").ON),
    "a thread's local": attribute_of(threading.local),
    "a module that is passed on": item_of(lambda: {"t": 1.0, "other": types}, "t"),
    "a deque": item_of(lambda: collections.deque([1.0]), 0),
    "an array of objects": within(lambda plain: np.array([plain])),
    "a context variable": context_variable,
    "a cache": cached_function,
    "the environment": environment,
    "attrgetter": by_attrgetter,
}
HOLDERS = UNDERSTOOD | OTHERS


class Tempered(nn.Dense):
    def __init__(self, reads):
        super().__init__(3, 1)
        self.reads = reads

    def construct(self, x):
        return super().construct(x) / math.prod([read() for read in self.reads])


@pytest.fixture(autouse=True, scope="module")
def nothing_left_behind():
    yield
    for table in (vars(math), vars(builtins), os.environ):
        table.pop(NAME, None)


def said_of(names, changes, optimizer=nn.Adam):
    """Train for 32 steps. `changes` maps a step to (which holder, its new value)."""
    writes = []

    def build():
        reads, writes[:] = zip(*(HOLDERS[name]() for name in names), strict=True)
        for write in writes:
            write(1.0)
        net = Tempered(reads)
        weights = net.trainable_params() if optimizer is nn.Adam else net.parameters()
        return lk.Model(net, nn.MSELoss(), optimizer(weights))

    def change(net, run):
        which, value = changes[run.original_args().cur_step_num]
        writes[which % len(writes)](value)

    return explained(build, 4, lambda: [AtStep(changes, change)], data=DATA)


@pytest.mark.parametrize("name", HOLDERS)
def test_a_value_that_changes_once_replays_have_begun(name):
    assert ("were replayed" in said_of([name], {14: (0, 0.5)})) == (name in UNDERSTOOD)


@settings(max_examples=25)
@given(
    names=st.lists(st.sampled_from(list(HOLDERS)), min_size=1, max_size=3),
    changes=st.dictionaries(
        st.integers(1, 31), st.tuples(st.integers(0, 2), st.sampled_from([0.5, 2.0, 3.0]))
    ).map(lambda changes: dict(list(changes.items())[:3])),
    optimizer=st.sampled_from([nn.Adam, torch.optim.Adam]),
)
def test_capture_on_equals_capture_off(names, changes, optimizer):
    said_of(names, changes, optimizer)
