"""Stands in for `pickle`, to send functions and classes that no module holds."""

import contextlib
import importlib
import marshal
import sys
import types
import weakref
from collections.abc import Iterator
from typing import Any

import cloudpickle

from labkit.runtime.serialization import packed, unpacked

_sent: weakref.WeakSet[type] = weakref.WeakSet()


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # cloudpickle would drop the name of the cell or the file, which a traceback needs.
        if isinstance(obj, types.CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        # `mindspore` is served by modules of a class that cloudpickle does not know.
        is_served = isinstance(obj, types.ModuleType) and type(obj) is not types.ModuleType
        if is_served and (name := obj.__name__) in sys.modules:
            return importlib.import_module, (name,)
        reduced = super().reducer_override(obj)
        if isinstance(obj, type) and reduced is not NotImplemented:
            _sent.add(obj)
        return reduced


@contextlib.contextmanager
def classes_kept() -> Iterator[None]:
    """A class that comes back is given copies of its methods, which would see no later globals."""
    before = [(each, dict(vars(each))) for each in _sent]
    try:
        yield
    finally:
        for kind, members in before:
            for name in (name for name in members if vars(kind).get(name) is not members[name]):
                setattr(kind, name, members[name])


class Copies:
    """Makes copies of a function with all that it refers to, so that no call affects the next."""

    def __init__(self, function: Any) -> None:
        self._original = function
        self._packed: bytes | None = None
        with contextlib.suppress(Exception):  # In this process it can still be called as it is.
            self._packed = packed(function, sys.modules[__name__])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) if self._packed is None else vars(self) | {"_original": None}

    def new(self) -> Any:
        if self._packed is None:
            return self._original
        # A worker has no classes of its own to keep, and each copy there has new globals.
        with contextlib.nullcontext() if self._original is None else classes_kept():
            return unpacked(self._packed)
