"""Telling whether two of a user's objects are made alike, as by two calls of one function."""

import inspect
import os
import zlib
from typing import Any

import numpy as np

_DEEPEST, _ITEMS_SAMPLED, _MOST_ENTRIES = 4, 8, 100


def identity_of(value: Any) -> int:
    """Return a checksum. No row is asked of the user's code, and large data is only sampled."""
    return zlib.crc32(repr(_sketch(value, _DEEPEST)).encode())


def _sketch(value: Any, depth: int) -> Any:
    if value is None or isinstance(value, int | float | str | bytes | np.generic | os.PathLike):
        return value
    if not depth:
        return id(value)
    if hasattr(value, "to_numpy") or hasattr(value, "tolist"):
        rows = getattr(value, "iloc", value)
        sample = [rows[at] for at in _spaced(len(value))] if getattr(value, "ndim", 0) else [value]
        return np.shape(value), [getattr(row, "tolist", row.__repr__)() for row in sample]
    if isinstance(value, list | tuple):
        return len(value), [_sketch(value[at], depth - 1) for at in _spaced(len(value))]
    if isinstance(value, dict) and len(value) <= _MOST_ENTRIES:
        return [(key, _sketch(each, depth - 1)) for key, each in value.items()]
    if inspect.isfunction(value):
        held = inspect.getclosurevars(value).nonlocals, value.__defaults__
        return id(value.__code__), [_sketch(each, depth) for each in held]
    if inspect.ismethod(value):
        return id(value.__func__), _sketch(value.__self__, depth)
    if hasattr(value, "__dict__") and not (callable(value) or isinstance(value, dict)):
        return id(type(value)), _sketch(vars(value), depth)
    return id(value)


def _spaced(count: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, _ITEMS_SAMPLED)).astype(int).tolist()
