"""All the Python state that a step can read, so that any change to it is noticed.

The search starts at the step's cells, and in users' code follows the names that it mentions. Each
value that it meets must be of a kind in `kinds.py`. A step is then a function of this state and of
its tensors alone, and so may be replayed for as long as the state stays as it is.
"""

import builtins
import dataclasses
import functools
import inspect
import operator
import types
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.runtime.torch_internals import gradient_hooks_of, has_hooks
from labkit.train.replay import kinds
from labkit.train.replay.bytecode import reads_of
from labkit.train.replay.snapshot import Snapshot

_CALLED_BY_FRAMEWORKS = frozenset({"construct", "forward", "backward", "bprop", "setup_context"})
_NEVER_IN_A_STEP = frozenset({"__init__", "__post_init__", "__getstate__", "__setstate__"})
_HARMLESS_SPECIALS = frozenset({"__init__", "__call__", "__class__", "__name__"})
_BARE_BASES = frozenset(Cell.__mro__)  # They read only private names.
_MOST_ITEMS = 20_000
_of_tensor = operator.attrgetter("requires_grad", "shape")


class NotCapturable(Exception):
    """Says why, in words that follow "because"."""


class State:
    """What is reachable from some roots, as it is now. `carried` attributes are left out."""

    def __init__(self, roots: Iterable[Any], carried: Collection[str] = ()) -> None:
        self._carried, self._snapshot = carried, Snapshot()
        self._names = set(_CALLED_BY_FRAMEWORKS)
        self._seen: dict[int, Any] = {}
        self._todo = [(root, "") for root in roots]
        self._waiting: list[tuple[str, Any, str]] = []  # To visit if users' code has that name.
        self._classes: set[type] = set()
        self._arrays: list[Any] = []
        self.tensors: list[torch.Tensor] = []
        while self._todo:
            while self._todo:
                self._visit(*self._todo.pop())
            self._todo = [each[1:] for each in self._waiting if each[0] in self._names]
            self._waiting = [each for each in self._waiting if each[0] not in self._names]
        for tensor in self.tensors if "grad" in self._names else ():
            if tensor.is_leaf:
                self._snapshot.add_attribute(tensor, "grad", "a weight's gradient")
        self._snapshot.take()
        self._facts = self._facts_now()

    def change(self) -> str:
        """Return the name of something that has changed, or nothing."""
        if changed := self._snapshot.change():
            return changed
        return "" if self._facts_now() == self._facts else "a tensor, an array or a torch setting"

    def restore(self) -> None:
        self._snapshot.restore()

    def _facts_now(self) -> list[Any]:
        tensors = self.tensors
        return [
            *map(_of_tensor, tensors),
            *map(torch.Tensor.data_ptr, tensors),
            any(map(gradient_hooks_of, tensors)),
            *((array.shape, array.dtype, array.tobytes()) for array in self._arrays),
            torch.get_default_dtype(),
            torch.are_deterministic_algorithms_enabled(),
        ]

    def _visit(self, value: Any, where: str) -> None:
        kind = type(value)
        if kind in kinds.CONSTANTS or id(value) in self._seen or kinds.is_pure(value):
            return
        self._seen[id(value)] = value
        if kind in kinds.TENSORS and value.layout == torch.strided:
            self._visit_tensor(value, where)
        elif kind in kinds.CONTAINERS or (tuple in kind.__mro__ and kinds.is_library_class(kind)):
            self._visit_container(value, where)
        elif kind is np.ndarray and value.dtype.kind in "biuf" and value.size <= _MOST_ITEMS:
            self._arrays.append(value)
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif isinstance(value, type):
            self._visit_class(value, where)
        elif (parts := _parts_of_wrapper(value)) is not None:
            self._todo += [(each, where) for each in parts]
        elif kinds.is_plain(kind) and not isinstance(value, tuple):
            self._visit_object(value, where)
        else:
            raise _not_understood(value, where)

    def _visit_tensor(self, tensor: torch.Tensor, where: str) -> None:
        if gradient_hooks_of(tensor):
            raise NotCapturable(f"{where} has a hook")
        self.tensors.append(tensor)
        self._visit_members(vars(tensor), where, is_all_read=False)

    def _visit_container(self, value: Any, where: str) -> None:
        if len(value) > _MOST_ITEMS:
            raise NotCapturable(f"{where} is too large to watch for changes")
        if not isinstance(value, tuple | frozenset):
            self._snapshot.add_container(value, where or "a collection")
        items = [*value, *value.values()] if isinstance(value, dict) else value
        self._todo += [(item, where) for item in items]
        if type(value) not in (tuple, frozenset, list, set, dict):
            self._visit_members(getattr(value, "__dict__", {}), where, is_all_read=True)

    def _visit_object(self, value: Any, where: str) -> None:
        kind, is_module = type(value), isinstance(value, torch.nn.Module)
        label = getattr(value, "_label", kind.__name__) if is_module else where or kind.__name__
        if is_module and has_hooks(value):
            raise NotCapturable(f"{label} has a hook")
        self._visit_methods(kind)
        # Library code reads what it likes, and an object's repr shows all that it holds.
        bases = (each for each in kind.__mro__ if each not in _BARE_BASES)
        is_all_read = not is_module or any(map(kinds.is_library_class, bases))
        self._visit_members(getattr(value, "__dict__", {}), label, is_all_read)
        for name, _ in inspect.getmembers_static(kind, inspect.ismemberdescriptor):
            if not name.startswith("__"):  # A slot.
                self._snapshot.add_attribute(value, name, f"{label}.{name}")
                self._todo.append((getattr(value, name, None), f"{label}.{name}"))

    def _visit_members(self, members: dict[str, Any], label: str, is_all_read: bool) -> None:
        if members.keys().isdisjoint(self._carried):
            self._snapshot.add_container(members, f"an attribute of {label}")
        else:
            for name in members.keys() - self._carried:
                self._snapshot.add_entry(members, name, f"{label}.{name}")
        for name in members.keys() - self._carried:
            if is_all_read or name.startswith("_"):
                self._todo.append((members[name], f"{label}.{name}"))
            else:
                self._waiting.append((name, members[name], f"{label}.{name}"))

    def _visit_class(self, kind: type, where: str) -> None:
        """A class that is named, or held, may be called."""
        if not kinds.is_plain(kind):
            raise _not_understood(kind, where)
        self._visit_methods(kind)
        own = (each for each in kind.__mro__ if each not in kinds.trusted_bases(kind))
        self._todo += [(vars(each).get("__init__"), where) for each in own]

    def _visit_methods(self, kind: type) -> None:
        if kind in self._classes:
            return
        self._classes.add(kind)
        trusted = kinds.trusted_bases(kind)
        inherited = {name for each in trusted for name in vars(each)}
        for each in kind.__mro__:
            if each in kinds.PLAIN_BASES:
                continue
            if each not in trusted or issubclass(each, torch.nn.Module):
                self._snapshot.add_container(each, f"the class {each.__name__}")
            for name, member in vars(each).items():
                label = f"{each.__name__}.{name}"
                if each in trusted and kinds.is_added_by_a_package(name, member):
                    self._waiting.append((name, member, label))
                elif each in trusted:
                    self._todo += [(member, label)] * kinds.is_patched_in(member)
                elif name.startswith("__"):
                    is_generated = name == "__repr__" and dataclasses.is_dataclass(each)
                    if callable(member) and not (name in _NEVER_IN_A_STEP or is_generated):
                        self._todo.append((member, label))
                elif name in inherited:
                    self._todo.append((member, label))
                elif not inspect.ismemberdescriptor(member):
                    self._waiting.append((name, member, label))

    def _visit_function(self, function: types.FunctionType) -> None:
        label, code = function.__qualname__, function.__code__
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for name, cell in cells.items():
            self._snapshot.add_attribute(cell, "cell_contents", f"{name} in {label}")
        if kinds.is_library_code(function.__globals__.get("__name__")):
            self._todo += [(cell.cell_contents, label) for cell in cells.values()]  # It may wrap.
            return
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self._snapshot.add_attribute(function, name, label)
        self._todo += [(function.__defaults__, label), (function.__kwdefaults__, label)]
        self._visit_members(vars(function), label, is_all_read=False)
        reads = reads_of(code)
        if reads.imports:
            raise NotCapturable(f"{label} imports {reads.imports[0]} as it runs")
        for name in reads.attributes - _HARMLESS_SPECIALS:
            if name.startswith("__") or (name.startswith("_") and hasattr(torch.Tensor, name)):
                raise NotCapturable(f"{label} reads {name}")
        self._names |= reads.attributes | reads.strings
        for name, *attributes in reads.globals:
            self._snapshot.add_entry(function.__globals__, name, name)
            table = function.__globals__ if name in function.__globals__ else vars(builtins)
            self._snapshot.add_entry(table, name, name)
            self._follow(table.get(name), name, attributes)
        for name, *attributes in reads.variables:
            if name in cells:
                self._follow(cells[name].cell_contents, name, attributes)

    def _follow(self, value: Any, where: str, attributes: list[str]) -> None:
        """Of a module, only what the code takes straight from it is understood."""
        for name in attributes:
            if not isinstance(value, types.ModuleType):
                break
            where = f"{value.__name__}.{name}"
            self._snapshot.add_attribute(value, name, where)
            value = getattr(value, name, None)
        self._todo.append((value, where))


def _parts_of_wrapper(value: Any) -> list[Any] | None:
    kind = type(value)
    if kind is types.MethodType:
        return [value.__func__, value.__self__]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is property:
        return [value.fget, value.fset]
    if kind is functools.partial:
        return [value.func, value.args, value.keywords, vars(value)]
    return [value.start, value.stop, value.step] if kind is slice else None


def _not_understood(value: Any, where: str) -> NotCapturable:
    if inspect.isroutine(value) or isinstance(value, type | types.ModuleType):
        return NotCapturable(f"it uses {where}, whose effects labkit cannot follow")
    kind = type(value).__name__
    return NotCapturable(f"it reads {where}, a {kind}, whose state labkit cannot follow")
