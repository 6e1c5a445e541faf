"""Telling whether a call of `sweep` is the same as an earlier one, so that it goes on from that.

A change that is missed would give stale results. So this covers all that the user's code refers to,
and leaves out only what mere use changes, such as a cache or the place of a generator.
"""

import dataclasses
import functools
import hashlib
import importlib.util
import random
import secrets
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np
import torch

from labkit.core.tensor import Tensor
from labkit.dataset.dataset import Dataset
from labkit.formats.checkpoints.contents import bytes_of
from labkit.runtime.settings import settings
from labkit.train.replay.bytecode import reads_of
from labkit.train.settings.fingerprints import instructions_in, is_in_the_project

_PLAIN = frozenset({bool, int, float, complex, str, bytes, range, slice, types.NoneType})
_CHANGED_BY_USE = frozenset(
    {"training", "phase", "__slotnames__", "_abc_impl"}
    | {"ordinal", "_ordinal", "_counted", "_checksums"}  # Of a dataset's stages.
)
_OF_EVERY_CLASS = frozenset({"__dict__", "__weakref__", "__doc__", "__firstlineno__"})


def identity_of(*parts: Any) -> str:
    walk = _Walk()
    try:
        walk.add((*parts, settings.profile, settings.default_init))
    except RecursionError:  # What cannot be compared counts as different.
        return secrets.token_hex(6)
    return walk.hash.hexdigest()[:12]


class _Walk:
    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}  # Each is held, so that its id stays its own.

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind in _PLAIN or isinstance(value, np.generic | np.dtype | torch.dtype | torch.device):
            self.hash.update(f"{value!r},".encode(errors="replace"))
        elif kind in (tuple, list) and _PLAIN.issuperset(map(type, value)):
            self.add(repr(value))
        elif isinstance(value, Tensor | torch.Tensor | np.ndarray):
            self._add_array(value._stored if isinstance(value, Tensor) else value)
        elif kind is not tuple and id(value) in self._seen:
            self.add(self._seen[id(value)][0])
        else:
            if kind is not tuple:
                self._seen[id(value)] = len(self._seen), value
            self.add(kind.__qualname__)
            for each in _parts_of(value):
                self.add(each)
            self.add(None)

    def _add_array(self, array: Any) -> None:
        self.add(f"{array.dtype}{tuple(array.shape)}")
        if isinstance(array, torch.Tensor):
            self.hash.update(bytes_of(array.to_dense()))
        elif array.dtype.hasobject:
            self.add(array.ravel().tolist())
        else:
            self.hash.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)


def _parts_of(value: Any) -> Any:
    if type(value) in (tuple, list):
        return value
    if type(value) is dict:
        return value.items()
    if type(value) in (set, frozenset):
        return sorted(map(identity_of, value))
    if isinstance(value, types.ModuleType):
        return [_source_of(value.__name__)]
    if isinstance(value, type | types.FunctionType) and not _is_users(value):
        cells = getattr(value, "__closure__", None) or ()  # A decorator's hold the user's function.
        held = (each for each in map(_content_of, cells) if callable(each) or type(each) in _PLAIN)
        return value.__module__, value.__qualname__, *held
    if isinstance(value, type):
        members = {n: each for n, each in vars(value).items() if n not in _OF_EVERY_CLASS}
        return value.__bases__, _unused(value, members)
    if isinstance(value, types.FunctionType):
        return _parts_of_function(value)
    if isinstance(value, staticmethod | classmethod | property | functools.cached_property):
        return [getattr(value, name, None) for name in ("__func__", "fget", "func")]
    if isinstance(value, Dataset):
        return [value._plan]
    if isinstance(value, torch.utils.data.DataLoader):  # Its private attributes are its workers.
        return type(value), {name: each for name, each in vars(value).items() if name[0] != "_"}
    if isinstance(value, torch.Generator):
        return [value.initial_seed()]
    if isinstance(value, np.random.Generator):
        return [getattr(value.bit_generator.seed_seq, "entropy", None)]
    if isinstance(value, random.Random | np.random.RandomState):
        return ()
    return _parts_of_object(value)


def _parts_of_object(value: Any) -> Any:
    """Go by what pickling would send."""
    kind = type(value)
    if dataclasses.is_dataclass(kind) and kind.__module__.startswith("labkit."):
        names = (each.name for each in dataclasses.fields(kind) if each.name not in _CHANGED_BY_USE)
        return kind, [getattr(value, name, None) for name in names]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # Such as a lock or an open file, which holds no setting.
        return [kind]
    if isinstance(reduced, str):
        return [reduced]
    maker, arguments, state, items, entries = (*reduced, None, None, None)[:5]
    state = _unused(kind, state) if type(state) is dict else state
    return kind, maker, arguments, state, list(items or ()), list(entries or ())


def _parts_of_function(function: types.FunctionType) -> Any:
    reads = reads_of(function.__code__)
    named = []
    for name, *path in reads.globals:
        value = function.__globals__.get(name)
        while path and isinstance(value, types.ModuleType) and is_in_the_project(value.__name__):
            value = vars(value).get(path.pop(0))
        named.append(value)
    code = repr(list(instructions_in(function.__code__, function.__doc__)))
    cells = list(map(_content_of, function.__closure__ or ()))
    defaults = function.__defaults__, function.__kwdefaults__
    return code, defaults, named, cells, list(map(_source_of, reads.imports))


def _unused(kind: type, members: dict[str, Any]) -> dict[str, Any]:
    return {
        name: each
        for name, each in members.items()
        if name not in _CHANGED_BY_USE
        and (isinstance(each, functools.cached_property) or not _is_cached(kind, name))
    }


def _is_cached(kind: type, name: Any) -> bool:
    return any(isinstance(vars(each).get(name), functools.cached_property) for each in kind.__mro__)


def _is_users(code: Any) -> bool:
    return is_in_the_project(str(code.__module__))


def _content_of(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable is not assigned yet.
        return None


def _source_of(name: str) -> bytes | str:
    """Return the text of one of the user's modules, and of any other only the name."""
    try:
        origin = str(getattr(importlib.util.find_spec(name), "origin", None))
    except (ImportError, ValueError):
        return name
    is_installed = Path(origin).is_relative_to(sys.prefix) or Path(origin).is_relative_to(
        sys.base_prefix
    )
    is_users = origin.endswith(".py") and not is_installed and not name.startswith("labkit")
    return Path(origin).read_bytes() if is_users else name
