"""The kinds of setting that operator classes take, beyond the kinds of argument in `inputs`.

Some refuse a value with a plain meaning, such as an int for a float, but only in a strict
program: see `labkit.runtime.strictness`.
"""

from typing import Annotated, Any

import torch

from labkit.ops.inputs import IntOrInts, Ints, Reader, reader_for
from labkit.runtime import checks, strictness
from labkit.runtime.dtypes import as_dtype

_int, _float, _ints, _int_or_ints = map(reader_for, (int, float, Ints, IntOrInts))


def _at_least(minimum: int) -> Reader:
    return lambda owner, name, value: checks.integer(owner, name, _int(owner, name, value), minimum)


def _strict_float(**bounds: float) -> Reader:
    def read(owner: str, name: str, value: Any) -> float:
        strictness.floats(owner, **{name: value})
        number = _float(owner, name, value)
        return checks.number(owner, name, number, **bounds) if bounds else number

    return read


def no_list(owner: str, name: str, value: Any) -> None:
    strictness.insist(not isinstance(value, list), owner, name, "a tuple", value, TypeError)


def _without_lists(read: Reader) -> Reader:
    def checked(owner: str, name: str, value: Any) -> Any:
        no_list(owner, name, value)
        return read(owner, name, value)

    return checked


def _sizes(owner: str, name: str, value: Any) -> Any:
    no_list(owner, name, value)
    if not isinstance(value, tuple | list):
        return _int(owner, name, value)
    if any(isinstance(each, float) for each in value):
        raise ValueError(checks.complaint(owner, name, "an int or a tuple of ints", value))
    strictness.insist(
        len(value) != 1, owner, name, "an int or one for each axis", value, ValueError
    )
    return _ints(owner, name, value)


def _word(owner: str, name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(checks.complaint(owner, name, "a str", value))
    return value


def _layout(owner: str, name: str, value: Any) -> str:
    is_upper = _word(owner, name, value).isupper()
    strictness.insist(is_upper, owner, name, "in capitals", value, ValueError)
    return value


def words(*choices: str) -> Reader:
    """As `Literal`, but what is no str is a TypeError."""
    return lambda owner, name, value: checks.one_of(
        owner, name, checks.instance(owner, name, value, str), choices
    )


def _types(description: str, *allowed: torch.dtype) -> Reader:
    def read(owner: str, name: str, value: Any) -> torch.dtype:
        dtype = as_dtype(value, owner, name).torch
        strictness.insist(dtype in allowed, owner, name, description, value, TypeError)
        return dtype

    return read


_INDICES = torch.int32, torch.int64
_FLOATS = torch.float16, torch.bfloat16, torch.float32, torch.float64

Count = Annotated[int, _at_least(0)]
Positive = Annotated[int, _at_least(1)]
StrictFloat = Annotated[float, _strict_float()]
NonNegative = Annotated[float, _strict_float(minimum=0)]
Fraction = Annotated[float, _strict_float(minimum=0, maximum=1)]
Tuple = Annotated[tuple[int, ...], _without_lists(_ints)]
IntOrTuple = Annotated[int | tuple[int, ...], _without_lists(_int_or_ints)]
Sizes = Annotated[int | tuple[int, ...], _sizes]  # Of a window: for all axes, or for each.
Word = Annotated[str, _word]  # Anything else is a ValueError, like a wrong word.
Layout = Annotated[str, _layout]
IndexType = Annotated[Any, _types("Int32 or Int64", *_INDICES)]
FloatType = Annotated[Any, _types("a floating-point type", *_FLOATS)]
WideType = Annotated[Any, _types("Int32, Int64 or a floating-point type", *_INDICES, *_FLOATS)]
