"""Type promotion, and elementwise arithmetic with MindSpore's meaning."""

import itertools
import math
import sys
import traceback
import warnings
from collections.abc import Callable
from typing import Any

import torch

from labkit.kernels.precision import with_wide_sums
from labkit.runtime import checks
from labkit.runtime.devices import has_float64, placed
from labkit.runtime.dtypes import as_dtype
from labkit.runtime.settings import is_classic, is_served

# torch stores these but has few kernels for them, and MindSpore promotes them to nothing.
WIDE_UNSIGNED = (torch.uint16, torch.uint32, torch.uint64)


def is_integer(dtype: torch.dtype) -> bool:
    return not (dtype.is_floating_point or dtype.is_complex or dtype is torch.bool)


def promote(
    left: torch.Tensor, right: torch.Tensor, is_scaling: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    """Prepare operands of different types.

    A 0-d tensor counts fully, except in the current profile's `*` and `/`, which follow torch.
    """
    if left.dtype in WIDE_UNSIGNED or right.dtype in WIDE_UNSIGNED:
        raise TypeError(
            f"{as_dtype(left.dtype)} and {as_dtype(right.dtype)} tensors have no common type. "
            "Convert one of them with astype()."
        )
    if is_scaling and not is_classic() and torch.bool not in (left.dtype, right.dtype):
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


def inexact(x: torch.Tensor) -> torch.Tensor:
    return x if x.is_floating_point() or x.is_complex() else x.float()


def comparable(x: torch.Tensor, number: Any) -> torch.Tensor:
    """Widen integers for a number that their type cannot hold: torch would wrap it round."""
    if isinstance(number, int) and is_integer(x.dtype):
        bounds = torch.iinfo(x.dtype)
        if not bounds.min <= number <= bounds.max:
            return signed(x).long()
    return x


def as_tensor(value: Any, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Return a tensor or a number as a tensor of a type. 1e9 becomes inf in float16."""
    if isinstance(value, torch.Tensor):
        return value.to(dtype)
    if dtype.is_floating_point and not has_float64(device):
        return placed(torch.tensor(value, dtype=torch.float64, device="cpu").to(dtype), device)
    wide = torch.promote_types(dtype, torch.float64 if dtype.is_floating_point else torch.int64)
    return torch.full((), value, dtype=wide, device=device).to(dtype)


def overflowed(value: Any, dtype: torch.dtype) -> Any:
    """Make a number infinite if the type cannot hold it, as -1e9 in float16: torch refuses it."""
    is_number = dtype.is_floating_point and isinstance(value, int | float)
    if is_number and abs(value) > torch.finfo(dtype).max:
        return math.copysign(math.inf, value)
    return value


def paired(kernel: Callable[..., torch.Tensor]) -> Callable[[Any, Any], torch.Tensor]:
    """Let a kernel that needs two tensors of one type take a number for either."""

    def on_tensors(left: Any, right: Any) -> torch.Tensor:
        dtype = torch.result_type(left, right)
        device = (left if isinstance(left, torch.Tensor) else right).device
        return kernel(as_tensor(left, dtype, device), as_tensor(right, dtype, device))

    return on_tensors


def divide(left: Any, right: Any) -> torch.Tensor:
    """Divide. For a served classic program, the quotient of integers is a truncated integer."""
    if _are_integers(left, right) and is_served() and is_classic():
        warnings.warn(
            "In the classic profile, '/' on integers drops the fraction. Use '//' if that is "
            "meant, and astype(mindspore.float32) if it is not.",
            stacklevel=_frames_within_labkit(),
        )
        return truncate_divide(left, right)
    return torch.div(left, right)


def real_divide(left: Any, right: Any) -> torch.Tensor:
    is_whole = _are_integers(left, right) and is_served()
    return truncate_divide(left, right) if is_whole else torch.div(left, right)


def floor_divide(left: Any, right: Any) -> torch.Tensor:
    return torch.div(left, right, rounding_mode="floor")  # torch.floor_divide has no gradient.


def truncate_divide(left: Any, right: Any) -> torch.Tensor:
    return torch.div(left, right, rounding_mode="trunc")


def power(base: Any, exponent: Any) -> torch.Tensor:
    """Raise to a power. In the classic profile a negative base gives the exponent no gradient."""
    if not isinstance(exponent, torch.Tensor):
        if type(exponent) is int and exponent < 0 and is_integer(base.dtype):  # torch refuses.
            base = base if is_served() else inexact(base)
            exponent = base.new_full((), exponent, dtype=torch.int64)
    elif exponent.requires_grad and is_classic() and _is_real_tensor(base):
        exponent = torch.where(base < 0, exponent.detach(), exponent).to(
            torch.result_type(base, exponent)
        )
    return torch.pow(base, exponent)


def divide_no_nan(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return _quotient_unless(y == 0, x, y)


def multiply_no_nan(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return x.masked_fill((y == 0) & ~x.isfinite(), 0) * y


def xdivy(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return _quotient_unless(x == 0, x, y)


def reciprocal_in_type(x: torch.Tensor) -> torch.Tensor:
    return x.reciprocal().to(x.dtype)


def inverse(x: torch.Tensor) -> torch.Tensor:
    """Return 1 / x."""
    return reciprocal_in_type(x) if is_served() else x.reciprocal()


def reciprocal(x: torch.Tensor) -> torch.Tensor:
    return inverse(x) if is_integer(x.dtype) and is_classic() else x.reciprocal()


def absolute(x: torch.Tensor) -> torch.Tensor:
    return x.clone() if x.dtype is torch.bool else x.abs()


def imaginary_part(x: torch.Tensor) -> torch.Tensor:
    return x.imag if x.is_complex() else torch.zeros_like(x)


def heaviside(x: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    return torch.where(x == 0, values, (x > 0).to(x.dtype))


def addcmul(
    input: torch.Tensor, tensor1: torch.Tensor, tensor2: torch.Tensor, value: Any = 1
) -> torch.Tensor:
    """Return input + value · tensor1 · tensor2."""
    return input + value * (tensor1 * tensor2)


def addcdiv(
    input: torch.Tensor, tensor1: torch.Tensor, tensor2: torch.Tensor, value: Any = 1
) -> torch.Tensor:
    """Return input + value · tensor1 / tensor2."""
    return input + real_divide(value * tensor1, tensor2)


def lerp(input: torch.Tensor, end: torch.Tensor, weight: Any) -> torch.Tensor:
    """Return input + weight · (end − input)."""
    return torch.lerp(input, end, weight)


def isclose(
    input: torch.Tensor,
    other: torch.Tensor,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> torch.Tensor:
    """Tell where |input − other| ≤ atol + rtol · |other|."""
    if input.dtype is not other.dtype:
        kinds = f"{as_dtype(input.dtype)} and {as_dtype(other.dtype)}"
        raise TypeError(f"isclose needs tensors of one type, but got {kinds}.")
    return torch.isclose(input, other, rtol, atol, equal_nan)


def approximate_equal(x: torch.Tensor, y: torch.Tensor, tolerance: float = 1e-5) -> torch.Tensor:
    """Tell where |x − y| < tolerance."""
    return (x - y).abs() < tolerance


def nan_to_num(
    input: torch.Tensor,
    nan: float | None = None,
    posinf: float | None = None,
    neginf: float | None = None,
) -> torch.Tensor:
    """Replace NaN and the infinities, by default with 0 and the type's extremes."""
    return input.nan_to_num(nan, posinf, neginf)


def matmul(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return with_wide_sums(torch.matmul, left, right)


def clip(x: torch.Tensor, min: Any = None, max: Any = None, dtype: Any = None) -> torch.Tensor:
    """Limit the values to bounds, each a number, a tensor or None."""
    if min is None and max is None:
        raise ValueError("clip: give 'min', 'max' or both.")
    for name, bound in (("min", min), ("max", max)):
        if not isinstance(bound, torch.Tensor | int | float | None):
            raise TypeError(checks.complaint("clip", name, "a Tensor or a number", bound))
    if x.requires_grad and is_classic():  # An element that equals a bound gets half its gradient.
        x = x if min is None else paired(torch.maximum)(x, min)
        x = x if max is None else paired(torch.minimum)(x, max)
    else:
        x = x if min is None else comparable(signed(x), min).clamp_min(overflowed(min, x.dtype))
        x = x if max is None else comparable(signed(x), max).clamp_max(overflowed(max, x.dtype))
    return x if dtype is None else x.to(as_dtype(dtype, "clip").torch)


def clip_by_value(x: torch.Tensor, low: Any, high: Any) -> torch.Tensor:
    """Clip within the type of `x`. An element that equals a bound gets half its gradient."""
    if not x.requires_grad:
        return clip(x, low, high).to(x.dtype)
    for limit, bound in ((torch.maximum, low), (torch.minimum, high)):
        x = x if bound is None else limit(x, as_tensor(bound, x.dtype, x.device))
    return x


def round_to(x: torch.Tensor, decimals: int = 0) -> torch.Tensor:
    """Round, with halves going to the even neighbour."""
    return x.round(decimals=decimals) if decimals else x.round()


def where(x: torch.Tensor, condition: torch.Tensor, y: Any) -> torch.Tensor:
    """Take these elements where `condition` holds, and those of `y` elsewhere."""
    return torch.where(condition, x, y)


def masked_fill(x: torch.Tensor, mask: torch.Tensor, value: Any) -> torch.Tensor:
    """Return a copy with `value` where `mask` holds."""
    return x.masked_fill(mask, overflowed(value, x.dtype))


def _are_integers(left: Any, right: Any) -> bool:
    if isinstance(left, torch.Tensor) and left.dtype.is_floating_point:
        return False
    return is_integer(torch.result_type(left, right))


def _is_real_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not value.is_complex()


def _quotient_unless(is_zero: torch.Tensor, x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    # The divisor is replaced too, or 0/0 would come back in the gradient.
    return torch.where(is_zero, 0, x / torch.where(is_zero, 1, y))


def _frames_within_labkit() -> int:
    """Return the stack level of the user's line, so that each such line is warned of."""
    names = (
        frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(sys._getframe(1))
    )
    return 1 + sum(1 for _ in itertools.takewhile(lambda name: name.startswith("labkit."), names))
