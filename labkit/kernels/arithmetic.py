"""Type promotion, and elementwise arithmetic with MindSpore's meaning."""

import math
import warnings
from typing import Any

import torch

from labkit.kernels.precision import with_wide_sums
from labkit.runtime.dtypes import as_dtype
from labkit.runtime.settings import is_classic

# torch stores these but has few kernels for them, and MindSpore promotes them to nothing.
WIDE_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)


def is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex or dtype is torch.bool)


def promote(left: torch.Tensor, right: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Prepare operands of different types. In the classic profile a 0-d tensor counts fully."""
    if left.dtype in WIDE_UNSIGNED or right.dtype in WIDE_UNSIGNED:
        raise TypeError(
            f"{as_dtype(left.dtype)} and {as_dtype(right.dtype)} tensors have no common type. "
            "Convert one of them with astype()."
        )
    if not is_classic():
        return left, right
    common = torch.promote_types(left.dtype, right.dtype)
    return left.to(common), right.to(common)


def signed(x: Any) -> Any:
    """Return a wide unsigned tensor as int64, and anything else as it is."""
    if not isinstance(x, torch.Tensor) or x.dtype not in WIDE_UNSIGNED:
        return x
    converted = x.long()
    if x.dtype is torch.uint64 and (converted < 0).any():
        raise OverflowError("labkit cannot compute with UInt64 values of 2**63 or more.")
    return converted


def comparable(x: torch.Tensor, number: Any) -> torch.Tensor:
    """Widen integers for a number that their type cannot hold: torch would wrap it round."""
    if isinstance(number, int) and is_integer(x.dtype):
        bounds = torch.iinfo(x.dtype)
        if not bounds.min <= number <= bounds.max:
            return signed(x).long()
    return x


def divide(left: Any, right: Any) -> torch.Tensor:
    """Divide. In the classic profile the quotient of integers is a truncated integer."""
    if is_classic() and is_integer(torch.result_type(left, right)):
        warnings.warn(
            "In the classic profile, '/' on integers drops the fraction. Use '//' if that is "
            "meant, and astype(labkit.float32) if it is not.",
            stacklevel=4,
        )
        return torch.div(left, right, rounding_mode="trunc")
    return torch.div(left, right)


def matmul(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return with_wide_sums(torch.matmul, left, right)


def maximum(left: torch.Tensor, right: Any) -> torch.Tensor:
    return torch.maximum(left, right) if isinstance(right, torch.Tensor) else left.clamp_min(right)


def minimum(left: torch.Tensor, right: Any) -> torch.Tensor:
    return torch.minimum(left, right) if isinstance(right, torch.Tensor) else left.clamp_max(right)


def clip(x: torch.Tensor, min: Any = None, max: Any = None, dtype: Any = None) -> torch.Tensor:
    """Limit the values to bounds, each a number, a tensor or None."""
    if min is None and max is None:
        raise ValueError("clip: give 'min', 'max' or both.")
    x = x if min is None else comparable(signed(x), min).clamp_min(min)
    x = x if max is None else comparable(signed(x), max).clamp_max(max)
    return x if dtype is None else x.to(as_dtype(dtype, "clip").torch)


def round_to(x: torch.Tensor, decimals: int = 0) -> torch.Tensor:
    """Round, with halves going to the even neighbour."""
    return x.round(decimals=decimals) if decimals else x.round()


def where(x: torch.Tensor, condition: torch.Tensor, y: Any) -> torch.Tensor:
    """Take these elements where `condition` holds, and those of `y` elsewhere."""
    return torch.where(condition, x, y)


def masked_fill(x: torch.Tensor, mask: torch.Tensor, value: Any) -> torch.Tensor:
    """Return a copy with `value` where `mask` holds."""
    is_number = x.is_floating_point() and not isinstance(value, torch.Tensor)
    if is_number and abs(value) > torch.finfo(x.dtype).max:  # As -1e9 is in float16.
        value = math.copysign(math.inf, value)
    return x.masked_fill(mask, value)
