"""How these functions read their arguments. Python's ints are int32, and its floats float32."""

import functools
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import torch

from labkit.core.bindings import operand
from labkit.core.conversion import copy_to_device
from labkit.kernels.selection import from_start
from labkit.ops.forms import Function
from labkit.ops.inputs import IntOrInts, reader_for
from labkit.runtime import checks
from labkit.runtime.devices import widest_float
from labkit.runtime.dtypes import as_dtype
from labkit.runtime.settings import compute_device

_PYTHON_TYPES = {int: torch.int32, "int": torch.int32, "float": torch.float32}
_int_or_ints = reader_for(IntOrInts)


def as_array(value: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Convert a number or a nested list, through whose tensors gradients go on flowing."""
    value = operand(value)
    if isinstance(value, torch.Tensor):
        return value.to(dtype)
    if any(isinstance(leaf, torch.Tensor) for leaf in _leaves(value)):
        rows = common(*value)
        if any(row.shape != rows[0].shape for row in rows):
            shapes = sorted({tuple(row.shape) for row in rows})
            raise ValueError(f"The items of a list must be of one shape, but got {shapes}.")
        return torch.stack(rows).to(dtype)
    if isinstance(value, bool | int | float):
        wide = widest_float(compute_device()) if isinstance(value, float) else torch.int64
        number = torch.full((), value, dtype=wide, device=compute_device())
        return number.to(dtype or _type_of_number(value))
    np.shape(value)  # Rows of several lengths are a ValueError here, unlike in Tensor.
    data = copy_to_device(value, dtype)
    fits = dtype is None and data.dtype is torch.int64 and np.all(np.abs(value) < 2**31)
    return data.int() if fits else data


def common(*values: Any) -> list[torch.Tensor]:
    """Convert to one type. A number counts fully: float16 + 1.5 is float32."""
    given = [each if isinstance(each, int | float) else as_array(each) for each in values]
    types = [
        each.dtype if isinstance(each, torch.Tensor) else _type_of_number(each) for each in given
    ]
    dtype = functools.reduce(torch.promote_types, types)
    return [as_array(each, dtype) for each in given]


def all_axes(owner: str, x: torch.Tensor, axis: int | tuple[int, ...] | None) -> tuple[int, ...]:
    """Check axes, and return them counted from the first. None means all."""
    listed = range(x.dim()) if axis is None else (axis,) if isinstance(axis, int) else axis
    axes = tuple(from_start(owner, each, x.dim()) for each in listed)
    if len(set(axes)) != len(axes):
        raise ValueError(checks.complaint(owner, "axis", "without repeats", axis))
    return axes


def giving_lists(public: Function) -> Function:
    """Let a function return several tensors in a list, as NumPy's of that name does."""

    @functools.wraps(public)
    def listing(*args: Any, **kwargs: Any) -> Any:
        found = public(*args, **kwargs)
        return list(found) if isinstance(found, tuple) else found

    return listing


def read_type(owner: str, name: str, value: Any) -> torch.dtype:
    if isinstance(value, str | type) and value in _PYTHON_TYPES:
        return _PYTHON_TYPES[value]
    return as_dtype(value, owner, name).torch


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _type_of_number(number: float) -> torch.dtype:
    if isinstance(number, int) and not isinstance(number, bool):
        return torch.int32 if -(2**31) <= number < 2**31 else torch.int64
    return torch.bool if isinstance(number, bool) else torch.float32


def _read_array(owner: str, name: str, value: Any) -> torch.Tensor:
    if value is None or isinstance(value, str | dict | set):
        raise TypeError(checks.complaint(owner, name, "a Tensor, a number or a list", value))
    return as_array(value)


def _read_arrays(owner: str, name: str, values: Any) -> list[torch.Tensor]:
    values = operand(values)
    if not isinstance(values, tuple | list | torch.Tensor):
        raise TypeError(checks.complaint(owner, name, "a tuple or list of Tensors", values))
    if not len(values):
        raise ValueError(checks.complaint(owner, name, "at least one Tensor", values))
    return common(*values)


def _read_shape(owner: str, name: str, value: Any) -> tuple[int, ...]:
    sizes = _int_or_ints(owner, name, value)
    shape = (sizes,) if isinstance(sizes, int) else sizes
    if any(size < 0 for size in shape):
        raise ValueError(checks.complaint(owner, name, "sizes of 0 or more", value))
    return shape


Array = Annotated[torch.Tensor, _read_array]
Arrays = Annotated[list[torch.Tensor], _read_arrays]  # They arrive in one type.
Shape = Annotated[tuple[int, ...], _read_shape]
Type = Annotated[Any, read_type]  # Arrives as a torch dtype.
