"""Users' own random generators, of which every worker gets a copy that would repeat its draws."""

import collections
import gc
import itertools
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from labkit.dataset.draws import Key, generator

_KINDS = (np.random.BitGenerator, random.Random, torch.Generator)
# Their code draws from the global generators, or from one that it is given.
_LIBRARIES = sys.stdlib_module_names | {"labkit", "numpy", "torch", "scipy", "pandas", "PIL", "cv2"}
# These keep the search short where the code can reach all its data, or a whole notebook.
_MOST_OBJECTS = 100_000
_MOST_ITEMS = 1000


def reseed_generators(function: object, key: Key, worker: int) -> None:
    """Give each generator that `function` can reach a seed for this pass and this worker.

    A generator's own next draw goes into it, so those that were seeded alike stay alike.
    """
    for own in _generators(function):
        if isinstance(own, np.random.BitGenerator):
            own.state = type(own)(_seed(key, worker, own.random_raw())).state
        elif isinstance(own, random.Random):
            own.seed(_seed(key, worker, own.getrandbits(63)))
        elif own.device.type == "cpu":
            own.manual_seed(_seed(key, worker, torch.randint(1 << 62, (), generator=own)))


def _seed(key: Key, worker: int, draw: Any) -> int:
    return int(generator((*key, int(draw)), worker).integers(1 << 63))


def _generators(root: object) -> Iterator[Any]:
    seen, waiting = {id(root): root}, collections.deque([root])
    while waiting:
        value = waiting.popleft()
        if issubclass(type(value), _KINDS):
            yield value
        elif len(seen) < _MOST_OBJECTS:
            for held in _held_by(value):
                # Numbers, text and arrays are not tracked, and hold nothing.
                may_hold = gc.is_tracked(held) or type(held) in (dict, tuple, torch.Generator)
                if may_hold and id(held) not in seen:
                    seen[id(held)] = held
                    waiting.append(held)


def _held_by(value: Any) -> list[Any]:
    kind = type(value)
    if kind in (dict, list, tuple):
        return list(itertools.islice(value.values() if kind is dict else value, _MOST_ITEMS))
    if kind is types.FunctionType:
        own = [value.__closure__, value.__defaults__, value.__kwdefaults__]
        return own if _is_library(value.__module__) else own + _globals_of(value)
    if kind is types.ModuleType or (issubclass(kind, type) and _is_library(value.__module__)):
        return []
    return gc.get_referents(value)


def _globals_of(function: types.FunctionType) -> list[Any]:
    """Return what it names in its module, and in modules of the user's, as in `config.rng`."""
    names = set(_names_in(function.__code__))
    named = [function.__globals__.get(name) for name in names]
    modules = [m for m in named if type(m) is types.ModuleType and not _is_library(m.__name__)]
    return named + [vars(module).get(name) for module in modules for name in names]


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            yield from _names_in(inner)


def _is_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
