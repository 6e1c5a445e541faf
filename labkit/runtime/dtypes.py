"""Element types, and their NumPy and torch counterparts."""

import contextlib
from typing import Any

import numpy as np
import torch

from labkit.runtime import checks

Array = np.ndarray[Any, Any]

_BY_TORCH: dict[torch.dtype, "DType"] = {}
_BY_NUMPY: dict[np.dtype[Any], "DType"] = {}
_BY_LABEL: dict[str, "DType"] = {}


class DType:
    """The type of a tensor's elements. There is one object for each type.

    >>> float32, str(float32)
    (labkit.float32, 'Float32')
    """

    def __init__(self, name: str, label: str, torch_dtype: torch.dtype) -> None:
        self.name = name
        self._label = label
        self.torch = torch_dtype
        self.numpy = None if torch_dtype is torch.bfloat16 else np.dtype(name)
        _BY_TORCH[torch_dtype] = _BY_LABEL[label] = self
        if self.numpy is not None:
            _BY_NUMPY[self.numpy] = self

    def __call__(self) -> "DType":
        """Return itself: `dtype` was a method of tensors in early MindSpore releases."""
        return self

    def __reduce__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"labkit.{self.name}"

    def __str__(self) -> str:
        return self._label


bool_ = DType("bool_", "Bool", torch.bool)
int8 = DType("int8", "Int8", torch.int8)
int16 = DType("int16", "Int16", torch.int16)
int32 = DType("int32", "Int32", torch.int32)
int64 = DType("int64", "Int64", torch.int64)
uint8 = DType("uint8", "UInt8", torch.uint8)
uint16 = DType("uint16", "UInt16", torch.uint16)
uint32 = DType("uint32", "UInt32", torch.uint32)
uint64 = DType("uint64", "UInt64", torch.uint64)
float16 = DType("float16", "Float16", torch.float16)
bfloat16 = DType("bfloat16", "BFloat16", torch.bfloat16)
float32 = DType("float32", "Float32", torch.float32)
float64 = DType("float64", "Float64", torch.float64)
complex64 = DType("complex64", "Complex64", torch.complex64)
complex128 = DType("complex128", "Complex128", torch.complex128)


def as_dtype(value: Any, owner: str = "labkit", name: str = "dtype") -> DType:
    """Return the labkit dtype for a labkit, torch or NumPy dtype, or for its name."""
    if isinstance(value, DType):
        return value
    if value is float:
        return float32
    with contextlib.suppress(TypeError, KeyError):
        if isinstance(value, torch.dtype):
            return _BY_TORCH[value]
        if isinstance(value, str) and value in _BY_LABEL:
            return _BY_LABEL[value]
        if isinstance(value, str | type | np.dtype):
            return bfloat16 if value == "bfloat16" else _BY_NUMPY[np.dtype(value)]
    raise TypeError(checks.complaint(owner, name, "a dtype such as labkit.float32", value))


int_type = (int8, int16, int32, int64)
uint_type = (uint8, uint16, uint32, uint64)
float_type = (float16, bfloat16, float32, float64)
complex_type = (complex64, complex128)
number_type = (*int_type, *uint_type, *float_type, *complex_type)
all_types = (bool_, *number_type)


def dtype_to_nptype(type_: DType) -> type:
    """Return the NumPy scalar type, such as `np.float32`."""
    kind = checks.instance("dtype_to_nptype", "type_", type_, DType, "a dtype").numpy
    if kind is None:
        raise TypeError(f"NumPy has no {type_}.")
    return kind.type


def dtype_to_pytype(type_: DType) -> type:
    """Return `bool`, `int`, `float` or `complex`."""
    kind = checks.instance("dtype_to_pytype", "type_", type_, DType, "a dtype").torch
    return type(torch.zeros((), dtype=kind, device="cpu").item())


def pytype_to_dtype(obj: Any) -> DType:
    """Return the dtype for a Python or NumPy type. That of `float` is float64."""
    return float64 if obj is float else as_dtype(obj, "pytype_to_dtype", "obj")


def type_size_in_bytes(dtype: DType) -> int:
    """Return the size of one element."""
    return checks.instance("type_size_in_bytes", "dtype", dtype, DType, "a dtype").torch.itemsize
