"""Type promotion, and the arithmetic in which the version profiles differ."""

import warnings
from typing import Any

import torch

from labkit.runtime.dtypes import as_dtype
from labkit.runtime.settings import is_classic

_UNPROMOTABLE = (torch.uint16, torch.uint32, torch.uint64)


def is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex or dtype is torch.bool)


def promote(left: torch.Tensor, right: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Prepare operands of different types. In the classic profile a 0-d tensor counts fully."""
    if left.dtype in _UNPROMOTABLE or right.dtype in _UNPROMOTABLE:
        raise TypeError(
            f"{as_dtype(left.dtype)} and {as_dtype(right.dtype)} tensors have no common type. "
            "Convert one of them with astype()."
        )
    if not is_classic():
        return left, right
    common = torch.promote_types(left.dtype, right.dtype)
    return left.to(common), right.to(common)


def divide(left: Any, right: Any) -> torch.Tensor:
    """Divide. In the classic profile the quotient of integers is a truncated integer."""
    if is_classic() and is_integer(torch.result_type(left, right)):
        warnings.warn(
            "In the classic profile, '/' on integers drops the fraction. Use '//' if that is "
            "meant, and astype(labkit.float32) if it is not.",
            stacklevel=3,
        )
        return torch.div(left, right, rounding_mode="trunc")
    return torch.div(left, right)


def total(
    x: torch.Tensor, axes: tuple[int, ...] | None, keepdims: bool, dtype: torch.dtype | None
) -> torch.Tensor:
    """Sum. In the classic profile an int32 sum stays int32."""
    if dtype is None and x.dtype is torch.int32 and is_classic():
        dtype = torch.int32
    return x.sum(axes, keepdims, dtype=dtype)
