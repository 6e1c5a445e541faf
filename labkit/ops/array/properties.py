"""Describing a tensor, and converting between types, numbers and tensors."""

from typing import Any

import torch

from labkit.core import dialect
from labkit.core.tensor import Tensor, wrap
from labkit.ops.base import Operator, function
from labkit.ops.forms import alias, also_spelled, calls
from labkit.ops.inputs import ElementType, Ints, Stored
from labkit.runtime import checks, dtypes
from labkit.runtime.devices import placed
from labkit.runtime.settings import compute_device


@function
def shape(input_x: torch.Tensor) -> tuple[int, ...]:
    """Return a tensor's shape, as a tuple."""
    return tuple(input_x.shape)


@function
def dyn_shape(input_x: torch.Tensor) -> torch.Tensor:
    """Return a tensor's shape, as an int64 tensor."""
    return placed(input_x.shape, input_x.device, torch.int64)


@function
def rank(input_x: torch.Tensor) -> int:
    """Return the number of axes."""
    return input_x.dim()


@function
def size(input_x: torch.Tensor) -> int:
    """Return the number of elements."""
    return input_x.numel()


@function
def dtype(x: Tensor) -> dtypes.DType:
    """Return a tensor's element type."""
    return x.dtype


@also_spelled(type="dtype")
@function
def cast(input: Stored, dtype: ElementType) -> torch.Tensor | None:
    """Convert a tensor, or a number, to a type."""
    if input is None and dialect.current.casts_none():
        return None
    return input.to(dtype) if isinstance(input, torch.Tensor) else Tensor(input, dtype)._data


def mixed_precision_cast(dst_dtype: Any, x: Any) -> Any:
    """Convert the floating-point tensors in a nest of tuples, lists and dicts; leave the rest."""
    if isinstance(x, dict):
        return {key: mixed_precision_cast(dst_dtype, value) for key, value in x.items()}
    if type(x) in (tuple, list):
        return type(x)(mixed_precision_cast(dst_dtype, each) for each in x)
    return cast(x, dst_dtype) if isinstance(x, Tensor) and x._stored.is_floating_point() else x


@function
def scalar_cast(input_x: Any, input_y: ElementType) -> Any:
    """Convert a number, or a tensor of one element, to the Python number of a type's kind."""
    number = _number("scalar_cast", input_x)
    if input_y.is_floating_point:
        return float(number)
    return bool(number) if input_y is torch.bool else int(number)


@function
def scalar_to_tensor(input_x: Any, dtype: ElementType = torch.float32) -> torch.Tensor:
    """Make a 0-d tensor, by default in float32."""
    return Tensor(_number("scalar_to_tensor", input_x), dtype)._data


@function
def scalar_to_array(input_x: Any) -> torch.Tensor:
    """Make a 0-d tensor: int32 of an int, and float32 of a float."""
    return _as_array([_number("scalar_to_array", input_x)]).reshape(())


@function
def tuple_to_array(input_x: Any) -> torch.Tensor:
    """Make a vector: int32 of ints, and float32 if there is a float."""
    if not isinstance(input_x, tuple | list):
        raise TypeError(checks.complaint("tuple_to_array", "input_x", "a tuple", input_x))
    if not input_x:
        raise ValueError(checks.complaint("tuple_to_array", "input_x", "not empty", input_x))
    return _as_array([_number("tuple_to_array", each) for each in input_x])


@function
def type_as(input: Stored, other: torch.Tensor) -> torch.Tensor:
    """Convert to the type of `other`."""
    return input.to(other.dtype)


@function
def deepcopy(input_x: torch.Tensor) -> torch.Tensor:
    """Return a copy."""
    return input_x.clone()


def identity(x: Any) -> Any:
    """Return the argument itself, whatever it is."""
    return x


numel = alias(size, "input")


class Shape(Operator):
    """Return a tensor's shape, as a tuple."""

    compute = calls(shape)


class TensorShape(Operator):
    """Return a tensor's shape, as an int64 tensor."""

    compute = calls(dyn_shape)


class Rank(Operator):
    """Return the number of axes."""

    compute = calls(rank)


class Size(Operator):
    """Return the number of elements."""

    compute = calls(size)


class DType(Operator):
    """Return a tensor's element type."""

    compute = calls(dtype)


class Cast(Operator):
    """Convert a tensor, or a number, to a type."""

    compute = calls(cast)


class ScalarCast(Operator):
    """Convert (a number, a type) to the Python number of that kind."""

    compute = calls(scalar_cast)


class ScalarToTensor(Operator):
    """Make a 0-d tensor of (a number, a type)."""

    compute = calls(scalar_to_tensor)


class ScalarToArray(Operator):
    """Make a 0-d tensor: int32 of an int, and float32 of a float."""

    compute = calls(scalar_to_array)


class TupleToArray(Operator):
    """Make a vector: int32 of ints, and float32 if there is a float."""

    compute = calls(tuple_to_array)


class Identity(Operator):
    """Return a copy of a tensor."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return x.clone()


class IsInstance(Operator):
    """Tell whether a number is of an element type: an int is int64, and a float float32."""

    def compute(self, inst: Any, type_: Any) -> bool:
        if isinstance(type_, type):
            return isinstance(wrap(inst) if isinstance(inst, torch.Tensor) else inst, type_)
        wanted = dtypes.as_dtype(type_, self.name, "type_")
        return isinstance(inst, int | float) and Tensor(inst).dtype is wanted


class IsSubClass(Operator):
    """Tell whether one type is a kind of another. An element type is a kind only of itself."""

    def compute(self, sub_type: Any, type_: Any) -> bool:
        if isinstance(sub_type, type) and isinstance(type_, type):
            return issubclass(sub_type, type_)
        given = dtypes.as_dtype(sub_type, self.name, "sub_type")
        return given is dtypes.as_dtype(type_, self.name, "type_")


class SameTypeShape(Operator):
    """Return the first of two tensors, after checking that both have one type and one shape."""

    def compute(self, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if x.dtype is not y.dtype:
            raise TypeError(f"{self.name}: {wrap(x).dtype} and {wrap(y).dtype} differ.")
        if x.shape != y.shape:
            raise ValueError(checks.complaint(self.name, "y", f"of shape {tuple(x.shape)}", y))
        return x


class InvertPermutation(Operator):
    """Return the tuple that undoes a permutation."""

    def compute(self, order: Ints) -> tuple[int, ...]:
        places = range(len(order))
        if sorted(order) != list(places):
            expected = f"each number below {len(order)} once"
            raise ValueError(checks.complaint(self.name, "input_x", expected, order))
        return tuple(sorted(places, key=order.__getitem__))


def is_tensor(obj: object) -> bool:
    """Tell whether an object is a Tensor."""
    return isinstance(obj, Tensor)


@function
def is_floating_point(input: torch.Tensor) -> bool:
    """Tell whether a tensor's type is a real floating-point one."""
    return input.is_floating_point()


@function
def is_complex(input: torch.Tensor) -> bool:
    """Tell whether a tensor's type is complex."""
    return input.is_complex()


def _number(owner: str, value: Any) -> int | float:
    if isinstance(value, torch.Tensor) and value.numel() == 1:
        value = value.item()
    if not isinstance(value, int | float):
        raise TypeError(checks.complaint(owner, "input_x", "a number", value))
    return value


def _as_array(numbers: list[int | float]) -> torch.Tensor:
    kind = torch.int32 if all(map(checks.is_int, numbers)) else torch.float32
    return placed(numbers, compute_device(), kind)
