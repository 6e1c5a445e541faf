"""Everything in Python that a step may read, so that a change to it is noticed.

The search starts at the step's cells. In users' code it follows the names that the code mentions.
What it cannot vouch for is refused.
"""

import builtins
import dis
import enum
import functools
import inspect
import itertools
import operator
import re
import types
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor


class NotCapturable(Exception):
    """Says why, in words that follow "because"."""


_TRUSTED = ("labkit", "mindspore", "torch", "math", "operator", "_operator", "typing", "abc")
_PURE_BUILTINS = re.findall(
    r"\w+",
    """abs all any bool callable dict divmod enumerate filter float frozenset hasattr int isinstance
    issubclass len list map max min object pow range repr reversed round set slice sorted str sum
    super tuple type zip""",
)
_PURE_LIBRARIES = ("numpy", "functools", "_functools", "itertools", "collections", "types")
_OF_PYTHON = ("", "contextlib", "dataclasses", "enum", "functools", "reprlib")
_NUMBERS = (int, float, str, np.generic)
_FIXED = (
    *_NUMBERS,
    *(bytes, complex, range, slice, frozenset, enum.Enum, types.NoneType, types.EllipsisType),
    *(torch.dtype, torch.device, torch.memory_format, np.dtype, np.ufunc),
)
_CALLED_BY_FRAMEWORKS = frozenset({"construct", "forward", "backward", "bprop", "setup_context"})
_NEVER_IN_A_STEP = frozenset({"__init__", "__repr__", "__str__", "__getstate__", "__setstate__"})
_HOOKS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")
_BARE_BASES = ("Cell", "CellHints", "Module", "ABC", "Generic")  # They read only private names.
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # A class written in Python is the first alone.
_MOST_ITEMS = 20_000
_MISSING = object()
_of_tensor = operator.attrgetter("requires_grad", "shape")
_hooks_of = operator.attrgetter("_backward_hooks")


class State:
    """What is reachable from some roots, as it is now. `carried` attributes are left out."""

    def __init__(self, roots: Iterable[Any], carried: Collection[str] = ()) -> None:
        self._carried = carried
        self._names = set(_CALLED_BY_FRAMEWORKS)
        self._seen: dict[int, Any] = {}
        self._waiting: list[tuple[str, Any, str]] = []  # To follow if users' code has that name.
        self._todo = [(root, "") for root in roots]
        # Each with what to call it: lists, sets and live views of dicts' values; and single places.
        self._collections: list[tuple[Any, str]] = []
        self._places: list[tuple[Callable[[], Any], str]] = []
        self._arrays: list[Any] = []
        self.tensors: list[torch.Tensor] = []
        while self._todo:
            while self._todo:
                self._visit(*self._todo.pop())
            named = [each for each in self._waiting if each[0] in self._names]
            self._waiting = [each for each in self._waiting if each[0] not in self._names]
            for name, holder, where in named:
                self._follow(name, holder, where)
        self._views = [items for items, _ in self._collections]
        self._lengths = list(map(len, self._views))
        self._getters = [get for get, _ in self._places]
        self._objects, self._facts = self._objects_now(), self._facts_now()
        self._labels = [where for items, where in self._collections for _ in items]
        self._labels += [where for _, where in self._places]

    def change(self) -> str:
        """Return the name of something that has changed, or nothing."""
        if (lengths := list(map(len, self._views))) != self._lengths:
            triples = zip(self._collections, lengths, self._lengths, strict=True)
            return next(where for (_, where), now, then in triples if now != then)
        now, then = self._objects_now(), self._objects
        if not all(map(operator.is_, now, then)):
            for where, one, other in zip(self._labels, now, then, strict=True):
                if not _is_same(one, other):
                    return where
        return "" if self._facts_now() == self._facts else "a tensor or an array"

    def _objects_now(self) -> list[Any]:
        return [*itertools.chain.from_iterable(self._views), *map(operator.call, self._getters)]

    def _watch_entry(self, table: Any, key: str, where: str) -> None:
        self._places.append((functools.partial(table.get, key, _MISSING), where))

    def _watch_attribute(self, holder: Any, name: str, where: str) -> None:
        self._places.append((functools.partial(getattr, holder, name, _MISSING), where))

    def _facts_now(self) -> list[Any]:
        tensors = self.tensors
        facts: list[Any] = [*map(_of_tensor, tensors), *map(torch.Tensor.data_ptr, tensors)]
        facts.append(any(map(_hooks_of, tensors)))
        return facts + [array.tobytes() for array in self._arrays]

    def _visit(self, value: Any, where: str) -> None:
        if isinstance(value, _FIXED) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if isinstance(value, torch.Tensor):
            self._visit_tensor(value, where)
        elif isinstance(value, Parameter):
            self._watch_entry(value._table, value._key, value.name)
            self._todo.append((value._leaf, value.name))
        elif isinstance(value, Tensor):
            self._watch_attribute(value, "_data", where)
            self._todo.append((value._data, where))
        elif isinstance(value, tuple | list | set | dict | np.ndarray):
            self._visit_collection(value, where)
        elif isinstance(value, types.ModuleType):
            self._visit_module(value)
        elif isinstance(value, type):
            self._visit_class(value)
        elif isinstance(value, types.FunctionType):
            self._visit_function(value)
        elif isinstance(value, types.MethodType | staticmethod | classmethod):
            self._todo += [(value.__func__, where), (getattr(value, "__self__", None), where)]
        elif isinstance(value, functools.partial):
            self._todo += [(each, where) for each in (value.func, value.args, value.keywords)]
        elif isinstance(value, property):
            self._todo.append((value.fget, where))
        elif inspect.isroutine(value) or _library_of(type(value)) == "numpy":
            self._visit_compiled(value, where)
        else:
            self._visit_object(value, where)

    def _visit_tensor(self, tensor: torch.Tensor, where: str) -> None:
        if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided:
            raise NotCapturable(f"{where} is no plain, dense tensor")
        if tensor._backward_hooks:
            raise NotCapturable(f"{where} has a hook")
        self.tensors.append(tensor)

    def _visit_collection(self, value: Any, where: str) -> None:
        if (value.size if isinstance(value, np.ndarray) else len(value)) > _MOST_ITEMS:
            raise NotCapturable(f"{where} is too large to watch for changes")
        if isinstance(value, np.ndarray):
            self._arrays.append(value)
            return
        items = dict.values(value) if isinstance(value, dict) else value
        if not isinstance(value, tuple):
            self._collections.append((items, where or "a collection"))
        self._todo += [(item, where) for item in items]
        if not _is_trusted(type(value)) and _library_of(type(value)) != "builtins":
            self._todo.append((type(value), where))

    def _visit_module(self, module: types.ModuleType) -> None:
        name = module.__name__
        if name.endswith((".log", "random")):
            raise NotCapturable(f"it uses {name}")
        if name.partition(".")[0] not in _TRUSTED:
            names = [key for key in dir(module) if not key.startswith("__")]
            self._waiting += [(key, module, name) for key in names]

    def _visit_class(self, kind: type) -> None:
        if issubclass(kind, BaseException) or _library_of(kind) in _PURE_LIBRARIES:
            return
        if _library_of(kind) == "builtins" and kind.__name__ in _PURE_BUILTINS:
            return
        own = [each for each in kind.__mro__[:-1] if not _is_trusted(each)]
        self._todo += [  # Methods that a program has put into one of our classes.
            (member, kind.__name__)
            for each in kind.__mro__
            for member in (() if each in own else vars(each).values())
            if inspect.isfunction(member) and _home_of(member) not in (*_TRUSTED, *_OF_PYTHON)
        ]
        inherited = {name for each in kind.__mro__ if each not in own for name in vars(each)}
        for each in own:
            if _library_of(each) in ("builtins", *_PURE_LIBRARIES):
                continue
            if each.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) != _HEAP_TYPE:
                raise NotCapturable(f"it uses {each.__module__}.{each.__qualname__}")
            self._collections.append((vars(each).values(), f"the class {each.__name__}"))
            for name, member in vars(each).items():
                is_special = name.startswith("__") and inspect.isroutine(member)
                is_override = name in inherited and not name.startswith("__")
                if (is_special or is_override) and name not in _NEVER_IN_A_STEP:
                    self._todo.append((member, each.__name__))
                elif name == "__init__" and not issubclass(kind, torch.nn.Module):
                    self._waiting.append((kind.__name__, {kind.__name__: member}, kind.__name__))
                elif not (name.startswith("__") or inspect.ismemberdescriptor(member)):
                    self._waiting.append((name, vars(each), each.__name__))

    def _visit_function(self, function: types.FunctionType) -> None:
        label, library = function.__qualname__, function.__globals__.get("__name__", "")
        for cell in function.__closure__ or ():  # One of labkit's may wrap a user's.
            self._places.append((functools.partial(_held, cell), f"a variable of {label}"))
            if _home_of(function) not in _TRUSTED or inspect.isfunction(_held(cell)):
                self._todo.append((_held(cell), label))
        if library.endswith((".log", "random", ".seeds")):
            raise NotCapturable(f"it calls {label}")
        if _home_of(function) in (*_TRUSTED, *_PURE_LIBRARIES):
            return
        self._todo += [(function.__defaults__, label), (function.__kwdefaults__, label)]
        for code in _codes_in(function.__code__):
            self._names.update(code.co_names, (c for c in code.co_consts if isinstance(c, str)))
            for step in dis.get_instructions(code):
                if step.opname == "IMPORT_NAME":
                    raise NotCapturable(f"{label} imports {step.argval} as it runs")
                if step.opname in ("LOAD_GLOBAL", "STORE_GLOBAL"):
                    self._visit_global(function.__globals__, step.argval, label)

    def _visit_global(self, namespace: dict[str, Any], name: str, user: str) -> None:
        self._watch_entry(namespace, name, name)
        if name in namespace:
            self._todo.append((namespace[name], name))
        elif hasattr(builtins, name) and name not in _PURE_BUILTINS and name.islower():
            raise NotCapturable(f"{user} calls {name}")

    def _visit_compiled(self, function: Any, where: str) -> None:
        owner = getattr(function, "__self__", None)
        if owner is not None and not isinstance(owner, types.ModuleType | type):
            self._todo.append((owner, where))  # A method, which can change only its object.
            return
        library = _library_of(getattr(function, "__objclass__", None) or function)
        name = getattr(function, "__name__", where)
        is_pure = library in (*_TRUSTED, *_PURE_LIBRARIES) or name in _PURE_BUILTINS
        if not is_pure or "random" in f"{getattr(function, '__module__', '')}{type(function)}":
            raise NotCapturable(f"it calls {name}")

    def _visit_object(self, value: Any, where: str) -> None:
        kind = type(value)
        label = getattr(value, "_label", kind.__name__) if _is_module(value) else where
        if _is_module(value) and any(vars(value).get(name) for name in _HOOKS):
            raise NotCapturable(f"{label} has a hook")
        slots = [name for each in kind.__mro__ for name in vars(each).get("__slots__", ())]
        if isinstance(value, Iterator) or not (slots or hasattr(value, "__dict__")):
            raise NotCapturable(f"{where or 'it'} is a {kind.__name__}, whose state is hidden")
        self._todo.append((kind, label))
        members = getattr(value, "__dict__", {})
        if members.keys().isdisjoint(self._carried):
            self._collections.append(
                (members.values(), f"an attribute of {label or kind.__name__}")
            )
        else:
            for name in members.keys() - self._carried:
                self._watch_entry(members, name, f"{label}.{name}")
        # The code of a trusted class reads what it likes.
        bases = (each for each in kind.__mro__[:-1] if each.__name__ not in _BARE_BASES)
        is_all_read = any(map(_is_trusted, bases))
        for name in (*members, *(each for each in slots if not each.startswith("__"))):
            if name not in members:
                self._watch_attribute(value, name, f"{label}.{name}")
            if name in self._carried:
                continue
            member = members[name] if name in members else getattr(value, name, None)
            if is_all_read or name.startswith("_"):
                self._todo.append((member, f"{label}.{name}"))
            else:
                self._waiting.append((name, {name: member}, label))

    def _follow(self, name: str, holder: Any, where: str) -> None:
        if isinstance(holder, types.ModuleType):
            self._watch_attribute(holder, name, f"{where}.{name}")
            self._todo.append((getattr(holder, name, None), f"{where}.{name}"))
        else:
            self._todo.append((holder[name], f"{where}.{name}"))


def _is_module(value: Any) -> bool:
    return isinstance(value, torch.nn.Module)


def _library_of(value: Any) -> str:
    return str(getattr(value, "__module__", None) or type(value).__module__).partition(".")[0]


def _home_of(function: types.FunctionType) -> str:
    """Unlike `__module__`, this is not copied to a wrapper."""
    return str(function.__globals__.get("__name__", "")).partition(".")[0]


def _is_trusted(kind: type) -> bool:
    return _library_of(kind) in _TRUSTED


def _held(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _codes_in(constant)


def _is_same(one: Any, other: Any) -> bool:
    return one is other or (type(one) is type(other) and isinstance(one, _NUMBERS) and one == other)
