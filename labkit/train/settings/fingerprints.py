"""Digests of the user's code, to tell whether it has changed."""

import functools
import hashlib
import re
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from labkit.train.replay.bytecode import Reads, reads_of

_PLAIN = (bool, int, float, str, types.NoneType)
_ENTRIES = ("construct", "forward", "bprop")
_GROWING = {"append", "extend", "insert"}


class RunningCode:
    """The members of the user's cells and modules that a step can reach, and what they mention.

    A method for plotting or sampling is not among them, so adding one changes nothing.
    """

    def __init__(self, kinds: Iterable[type], entries: Iterable[str] = _ENTRIES) -> None:
        self._members = {kind: _members_of(kind) for kind in kinds if is_users(kind)}
        self.reads, self._names = Reads(), set[str]()
        new = set(entries)
        while new:
            self._names |= new
            for name, member in (item for each in self._members.values() for item in each):
                if name in new and (function := _function_in(member)):
                    reads_of(function.__code__, self.reads)
            new = self.reads.attributes - self._names

    def members(self, kind: type) -> tuple[tuple[str, Any], ...]:
        return tuple(item for item in self._members[kind] if item[0] in self._names)

    def digest(self, kind: type) -> str:
        return digest(list(_facts_of(self.members(kind), set(map(id, kind.__mro__)))))


def digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def digest_of_code(value: Any) -> str:
    """Cover the user's code that it leads to, and the plain values that this names."""
    return digest(list(_facts_of(value, set())))


def is_users(code: Any) -> bool:
    package = str(code.__module__).partition(".")[0]
    libraries = ("labkit", "torch", "numpy", "sklearn", *sys.stdlib_module_names)
    return package == "__main__" or package not in libraries


@functools.cache
def is_in_the_project(module_name: str) -> bool:
    """Tell a notebook, a script and the modules beside them from installed packages."""
    if module_name == "__main__" or module_name not in sys.modules:
        return True
    file = str(vars(sys.modules[module_name]).get("__file__") or "")
    is_known = module_name.partition(".")[0] in ("labkit", "torch", *sys.stdlib_module_names)
    return bool(file) and not is_known and not re.search(r"(site|dist)-packages", file)


def _members_of(kind: type) -> list[tuple[str, Any]]:
    members = (item for each in kind.__mro__ if is_users(each) for item in vars(each).items())
    return [(name, each) for name, each in members if _function_in(each) or name[0] != "_"]


def _function_in(member: Any) -> types.FunctionType | None:
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    return function if isinstance(function, types.FunctionType) else None


def _facts_of(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, _PLAIN):
        is_device = isinstance(value, str) and re.fullmatch(r"(cpu|mps|cuda|xpu)(:\d+)?", value)
        yield "a device" if is_device else value
    elif isinstance(value, tuple):
        for item in value:
            yield from _facts_of(item, seen)
    elif isinstance(value, list):
        yield value if all(isinstance(item, _PLAIN) for item in value) else None
    elif isinstance(value, functools.partial):
        yield from _facts_of((value.func, value.args, value.keywords), seen)
    elif isinstance(value, types.MethodType | staticmethod | classmethod | property):
        yield from _facts_of(_function_in(value), seen)
    elif isinstance(value, type | types.FunctionType) and not is_users(value):
        yield value.__qualname__
    elif id(value) not in seen:
        yield from _facts_of_object(value, seen)


def _facts_of_object(value: Any, seen: set[int]) -> Iterator[Any]:
    if isinstance(value, types.FunctionType):
        seen.add(id(value))
        yield from _facts_of_function(value, seen)
    elif isinstance(value, type):
        seen.add(id(value))
        if issubclass(value, torch.nn.Module):
            yield from _facts_of(RunningCode([value], (*_ENTRIES, "__init__")).members(value), seen)
        else:
            yield from _facts_of(tuple(_members_of(value)), seen)
    elif isinstance(value, dict) or _is_a_configuration(value):
        seen.add(id(value))
        entries = value if isinstance(value, dict) else vars(value)
        yield from _facts_of(tuple(entries.items()), seen)
    else:
        yield getattr(value, "__name__", None) if callable(value) else None


def _is_a_configuration(value: Any) -> bool:
    """Tell a bag of values, such as a dataclass, from an object whose methods may change it."""
    if callable(value) or isinstance(value, types.ModuleType) or not hasattr(value, "__dict__"):
        return False
    members = (item for each in type(value).__mro__ for item in vars(each).items())
    return not any(callable(member) and name[0] != "_" for name, member in members)


def _facts_of_function(function: types.FunctionType, seen: set[int]) -> Iterator[Any]:
    code = function.__code__
    yield from instructions_in(code, function.__doc__)
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    reads = reads_of(code)
    named = [
        _setting_at(function.__globals__.get(name), path)
        for name, *path in reads.globals
        if name not in reads.written
    ]
    named += [cell.cell_contents for name, cell in cells.items() if name not in reads.written]
    # What the code fills is more likely a log or a tally than a configuration.
    if reads.assigns_items or reads.attributes & _GROWING:
        named = [each for each in named if not isinstance(each, list | dict)]
    if reads.written_attributes and code.co_name != "__init__":
        named = [each for each in named if not _is_a_configuration(each)]
    yield from _facts_of((function.__defaults__, function.__kwdefaults__, *named), seen)


def _setting_at(value: Any, path: list[str]) -> Any:
    """Of `config.rate`, only the rate counts."""
    if path and (isinstance(value, types.ModuleType) or _is_a_configuration(value)):
        inner = vars(value).get(path[0], getattr(type(value), path[0], None))
        is_code = isinstance(value, types.ModuleType) and not isinstance(inner, _PLAIN)
        return None if is_code else _setting_at(inner, path[1:])
    return value


def instructions_in(code: types.CodeType, docstring: str | None) -> Iterator[Any]:
    """Comments, layout and the place in a file or notebook make no difference."""
    yield code.co_code, code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from instructions_in(constant, None)
        elif constant is not docstring:
            yield sorted(map(repr, constant)) if isinstance(constant, frozenset) else constant
