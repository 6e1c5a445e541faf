"""The kinds of argument that operators take. An annotation states the kind, and is checked.

`x: Floats` refuses an integer tensor, and `shape: Ints` hands on a tuple whether it was given a
list or a tensor. Plain `torch.Tensor`, `int`, `float`, `bool`, `str` and `Literal[...]` are
checked too. An argument annotated `Tensor` or `Parameter` arrives as it is, not unwrapped.
"""

import dataclasses
import functools
import operator
import typing
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Annotated, Any, Literal

import torch

from labkit.core import dialect
from labkit.core.bindings import operand
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, to_torch
from labkit.runtime import checks
from labkit.runtime.dtypes import as_dtype

# Called with (owner, the argument's name, its value); returns what the kernel is given.
Reader = Callable[[str, str, Any], Any]


@dataclasses.dataclass(frozen=True)
class OfType:
    """Reads a tensor whose element type is one of several."""

    description: str
    dtypes: frozenset[torch.dtype]

    def __call__(self, owner: str, name: str, value: Any) -> torch.Tensor:
        data = value._data if isinstance(value, Tensor) else _tensor(owner, name, value)
        if data.dtype not in self.dtypes:
            raise TypeError(
                f"{owner}: '{name}' must be {self.description}, but is {as_dtype(data.dtype)}. "
                "Convert it with astype()."
            )
        return data


_WHOLE: tuple[Any, ...] = (int, torch.SymInt)  # The second is a free size, during export.
_BOOL = frozenset({torch.bool})
_FLOAT = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
_COMPLEX = frozenset({torch.complex64, torch.complex128})
_SIGNED = frozenset({torch.int8, torch.int16, torch.int32, torch.int64})
_INTEGER = _SIGNED | {torch.uint8, torch.uint16, torch.uint32, torch.uint64}

BOOLS = OfType("Bool", _BOOL)
INTEGERS = OfType("integers", _INTEGER)
BITS = OfType("integers or Bool", _INTEGER | _BOOL)
FLOATS = OfType("floating-point", _FLOAT)
INEXACT = OfType("floating-point or complex", _FLOAT | _COMPLEX)
REALS = OfType("integers or floating-point", _INTEGER | _FLOAT)
NUMBERS = OfType("numbers other than Bool", _INTEGER | _FLOAT | _COMPLEX)
ANYTHING = OfType("numbers or Bool", NUMBERS.dtypes | _BOOL)


class _NoTensorsError(TypeError, ValueError):
    """MindSpore raises the one or the other, by operator."""


def _tensor(owner: str, name: str, value: Any) -> torch.Tensor:
    if isinstance(value, Tensor):
        return value._data
    return checks.instance(owner, name, operand(value), torch.Tensor)


def _tensors(owner: str, name: str, values: Any) -> list[torch.Tensor]:
    listed = operand(list(values)) if isinstance(values, tuple | list) else None
    if listed == []:
        raise _NoTensorsError(checks.complaint(owner, name, "at least one Tensor", values))
    if not listed or not all(isinstance(each, torch.Tensor) for each in listed):
        raise TypeError(checks.complaint(owner, name, "a tuple or list of Tensors", values))
    return listed


def _tensor_or_number(owner: str, name: str, value: Any) -> torch.Tensor:
    value = operand(value)
    if not isinstance(value, torch.Tensor | int | float | complex):
        raise TypeError(checks.complaint(owner, name, "a Tensor or a number", value))
    return to_torch(value)


def _plain(value: Any) -> Any:
    """Return a tensor of one element as a Python number: sizes are often computed as tensors."""
    value = operand(value)
    return value.item() if isinstance(value, torch.Tensor) and value.numel() == 1 else value


def _int(owner: str, name: str, value: Any) -> int:
    if type(value) in _WHOLE:
        return value
    return checks.integer(owner, name, dialect.current.as_int(_plain(value)))


def _float(owner: str, name: str, value: Any) -> float:
    value = _plain(value)
    if isinstance(value, bool) or not isinstance(value, int | float | torch.SymInt):
        raise TypeError(checks.complaint(owner, name, "a number", value))
    return typing.cast(float, value)


def _only_float(owner: str, name: str, value: Any) -> float:
    return checks.instance(owner, name, value, float)


def _ints(owner: str, name: str, value: Any) -> tuple[int, ...]:
    if isinstance(value, Tensor | torch.Tensor):
        value = value.tolist()
    if isinstance(value, tuple | list | range):
        items = tuple(
            each if type(each) is int else dialect.current.as_int(_plain(each)) for each in value
        )
        if all(type(each) in _WHOLE for each in items):
            return items
    raise TypeError(checks.complaint(owner, name, "a tuple of ints", value))


def _int_or_ints(owner: str, name: str, value: Any) -> int | tuple[int, ...]:
    is_sequence = isinstance(value, tuple | list | range) or getattr(value, "ndim", 0) > 0
    return (_ints if is_sequence else _int)(owner, name, value)


def _element_type(owner: str, name: str, value: Any) -> torch.dtype:
    return as_dtype(value, owner, name).torch


def _stored(owner: str, name: str, value: Any) -> Any:
    return value._stored if isinstance(value, Tensor) else operand(value)


Bools = Annotated[torch.Tensor, BOOLS]
Integers = Annotated[torch.Tensor, INTEGERS]
Floats = Annotated[torch.Tensor, FLOATS]
Inexact = Annotated[torch.Tensor, INEXACT]
Reals = Annotated[torch.Tensor, REALS]
Numbers = Annotated[torch.Tensor, NUMBERS]
Tensors = Annotated[list[torch.Tensor], _tensors]
TensorOrNumber = Annotated[torch.Tensor, _tensor_or_number]
Ints = Annotated[tuple[int, ...], _ints]
IntOrInts = Annotated[int | tuple[int, ...], _int_or_ints]
OnlyFloat = Annotated[float, _only_float]  # Every release refuses an int here.
ElementType = Annotated[Any, _element_type]  # Arrives as a torch dtype.
Stored = Annotated[Any, _stored]  # A Parameter keeps its own type, in a half-precision cell too.

_BY_TYPE: dict[Any, Reader] = {
    torch.Tensor: _tensor,
    int: _int,
    float: _float,
    bool: checks.boolean,
    str: functools.partial(checks.instance, kind=str),
    Tensor: functools.partial(checks.instance, kind=Tensor),
    Parameter: functools.partial(checks.instance, kind=Parameter),
}


def reader_for(annotation: Any) -> Reader:
    """Return what checks and unwraps an argument. An unknown annotation only unwraps."""
    origin, parts = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return parts[1]
    if origin is Literal:
        return functools.partial(checks.one_of, choices=parts)
    if origin in (typing.Union, UnionType) and NoneType in parts:
        read = reader_for(functools.reduce(operator.or_, (p for p in parts if p is not NoneType)))
        return lambda owner, name, value: None if value is None else read(owner, name, value)
    return _BY_TYPE.get(annotation, _unchecked)


def _unchecked(owner: str, name: str, value: Any) -> Any:
    return operand(value)
