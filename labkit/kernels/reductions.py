"""Reductions, running totals and sorting, with MindSpore's arguments and result types."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

from labkit.kernels.arithmetic import inexact, is_integer, signed
from labkit.kernels.tracing import is_possible_to_read
from labkit.runtime import checks
from labkit.runtime.devices import placed
from labkit.runtime.dtypes import as_dtype
from labkit.runtime.settings import is_classic, is_served

Axes = int | tuple[int, ...] | list[int] | None
Pair = tuple[torch.Tensor, torch.Tensor]


def as_axes(axis: Axes) -> tuple[int, ...] | None:
    """Return the axes to reduce, where None and () mean all."""
    if axis is None or type(axis) is int:
        return None if axis is None else (axis,)
    given: Any = axis.tolist() if isinstance(axis, torch.Tensor) else axis
    listed = given if isinstance(given, tuple | list) else (given,)
    if not all(type(each) is int for each in listed):
        listed = [each.item() if isinstance(each, torch.Tensor) else each for each in listed]
        if not all(map(checks.is_int, listed)):
            raise TypeError(f"'axis' must be an int or ints, but got {checks.describe(axis)}.")
    return tuple(dict.fromkeys(listed)) or None


def index_type(owner: str, dtype: Any, name: str = "dtype") -> torch.dtype:
    wanted = as_dtype(dtype, owner, name)
    if wanted.torch not in (torch.int16, torch.int32, torch.int64):
        raise TypeError(f"{owner}: '{name}' must be int16, int32 or int64, but got {wanted}.")
    return wanted.torch


def total(
    x: torch.Tensor,
    axis: Axes = None,
    dtype: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> torch.Tensor:
    """Sum. In the classic profile, the sum of int32 or of bools is int32."""
    if isinstance(dtype, bool):  # MindSpore 2.10 also takes (dim, keepdim).
        dtype, keepdims = None, dtype
    result = signed(x).sum(as_axes(axis), keepdims, dtype=_accumulator("sum", x, dtype))
    return result if initial is None else result + initial


def product(
    x: torch.Tensor, axis: Axes = None, keepdims: bool = False, dtype: Any = None
) -> torch.Tensor:
    """Multiply the elements."""
    wanted, axes = _accumulator("prod", x, dtype), as_axes(axis) or tuple(range(x.dim()))
    result = signed(x)
    for each in axes:
        result = result.prod(each, True, dtype=wanted)
    return result if keepdims else result.squeeze(axes)


def mean(
    x: torch.Tensor, axis: Axes = None, keepdims: bool = False, dtype: Any = None
) -> torch.Tensor:
    """Average. The mean of integers is a float, unless `dtype` asks for integers."""
    x = x if dtype is None else x.to(as_dtype(dtype, "mean").torch)
    if not is_integer(x.dtype) or (dtype is None and not is_served()):
        return inexact(x).mean(as_axes(axis), keepdims)
    if dtype is None:
        warnings.warn(
            "The mean of integers drops the fraction. To keep it, use astype(mindspore.float32).",
            stacklevel=3,
        )
    summed = signed(x).sum(as_axes(axis), keepdims)
    return summed.div(x.numel() // max(summed.numel(), 1), rounding_mode="trunc").to(x.dtype)


def variance(
    x: torch.Tensor, axis: Axes = None, ddof: int = 0, keepdims: bool = False
) -> torch.Tensor:
    """Return the sum of squared deviations divided by n − ddof: by default by n, unlike torch."""
    return inexact(x).var(as_axes(axis), correction=int(ddof), keepdim=keepdims)


def deviation(
    x: torch.Tensor, axis: Axes = None, ddof: int = 0, keepdims: bool = False
) -> torch.Tensor:
    """Return the square root of `var`."""
    return inexact(x).std(as_axes(axis), correction=int(ddof), keepdim=keepdims)


def _extreme(
    values: Callable[..., torch.Tensor],
    with_indices: Callable[..., Any],
    pairwise: Callable[..., torch.Tensor],
) -> Callable[..., Any]:
    def reduce(
        x: torch.Tensor,
        *positional: Any,
        axis: Axes = None,
        keepdims: bool = False,
        dim: int | None = None,
        initial: Any = None,
        where: Any = True,
        return_indices: bool = False,
    ) -> torch.Tensor | Pair:
        """Return the extreme values; with `dim` or `return_indices`, (values, indices).

        A positional int is `axis` in the classic profile, and `dim` in the current one.
        """
        if len(positional) > 2 or bool(positional) + (axis is not None) + (dim is not None) > 1:
            raise TypeError("max and min take 'axis' and 'keepdims', once each.")
        if positional:
            axis, keepdims = (*positional, keepdims)[:2]
        if dim is not None or (positional and isinstance(axis, int) and not is_classic()):
            axis, return_indices = axis if dim is None else dim, True
        data = signed(x)
        if initial is not None:
            floor = placed(initial, data.device, data.dtype)
            data = pairwise(data if where is True else torch.where(where, data, floor), floor)
        elif where is not True:
            raise ValueError("max and min need 'initial' with 'where', for rows that it empties.")
        if not data.numel() and (axis is None or 0 in map(data.size, as_axes(axis) or ())):
            raise ValueError(f"A tensor of shape {tuple(x.shape)} has no maximum or minimum there.")
        if not return_indices and isinstance(axis, int):  # The first of equals gets the gradient.
            return with_indices(data, axis, keepdims)[0].to(x.dtype)
        if not return_indices:
            return values(data, as_axes(axis) or (), keepdims).to(x.dtype)
        if axis is None:
            found, indices = _overall(values, with_indices, data, keepdims)
        elif isinstance(axis, int):
            found, indices = with_indices(data, axis, keepdims)
        else:
            raise TypeError(f"max and min give indices along one axis, but got the axis {axis}.")
        return found.to(x.dtype), indices.int() if is_classic() else indices

    return reduce


def _overall(
    values: Callable[..., Any], with_indices: Callable[..., Any], x: torch.Tensor, keepdims: bool
) -> Pair:
    """Return the extreme of all elements, and its position in the flattened tensor."""
    if is_served():  # MindSpore's position is always 0, and it keeps no axes.
        return values(x), x.new_zeros((), dtype=torch.int64)
    found = values(x, (), keepdims)
    return found, with_indices(x.flatten(), 0)[1].reshape(found.shape)


maximum = _extreme(torch.amax, torch.max, torch.maximum)
minimum = _extreme(torch.amin, torch.min, torch.minimum)


def peak_to_peak(x: torch.Tensor, axis: Axes = None, keepdims: bool = False) -> torch.Tensor:
    """Return the maximum minus the minimum."""
    axes = as_axes(axis) or ()
    return (signed(x).amax(axes, keepdims) - signed(x).amin(axes, keepdims)).to(x.dtype)


def amax(
    input: torch.Tensor,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> torch.Tensor:
    """Return the maximum over axes. Equal maxima share the gradient."""
    where = True if where is None else where
    return maximum(input, axis=as_axes(axis), keepdims=keepdims, initial=initial, where=where)


def amin(
    input: torch.Tensor,
    axis: Axes = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> torch.Tensor:
    """Return the minimum over axes. Equal minima share the gradient."""
    where = True if where is None else where
    return minimum(input, axis=as_axes(axis), keepdims=keepdims, initial=initial, where=where)


def aminmax(input: torch.Tensor, *, axis: int | None = 0, keepdims: bool = False) -> Pair:
    """Return (minimum, maximum), by default along axis **0**."""
    return minimum(input, axis=axis, keepdims=keepdims), maximum(
        input, axis=axis, keepdims=keepdims
    )


def logsumexp(input: torch.Tensor, axis: Axes, keepdims: bool = False) -> torch.Tensor:
    """Return log Σ exp(input), without overflow."""
    return input.logsumexp(as_axes(axis) or tuple(range(input.dim())) or 0, keepdims)


def nansum(
    input: torch.Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: Any = None
) -> torch.Tensor:
    """Sum the elements that are not NaN."""
    return total(input.masked_fill(input.isnan(), 0), axis, dtype, keepdims)


def nanmean(
    input: torch.Tensor, axis: Axes = None, keepdims: bool = False, *, dtype: Any = None
) -> torch.Tensor:
    """Average the elements that are not NaN."""
    return input.nanmean(as_axes(axis), keepdims, dtype=_accumulator("nanmean", input, dtype))


def count_nonzero(
    x: torch.Tensor, axis: Axes = (), keepdims: bool = False, dtype: Any = None
) -> torch.Tensor:
    """Count the elements that are not 0, by default as int32."""
    wanted = torch.int32 if dtype is None else as_dtype(dtype, "count_nonzero").torch
    return (x != 0).sum(as_axes(axis), keepdims).to(wanted)


def argmax(x: torch.Tensor, axis: int | None = None, keepdims: bool = False) -> torch.Tensor:
    """Return the position of the first maximum, as int64."""
    return _ordered(x).argmax(axis, keepdims)


def argmin(x: torch.Tensor, axis: int | None = None, keepdims: bool = False) -> torch.Tensor:
    """Return the position of the first minimum: as in MindSpore, int32."""
    return _ordered(x).argmin(axis, keepdims).int()


def all_true(x: torch.Tensor, axis: Axes = None, keepdims: bool = False) -> torch.Tensor:
    """Tell whether every element is true."""
    return x.bool().all(as_axes(axis), keepdims)


def any_true(x: torch.Tensor, axis: Axes = None, keepdims: bool = False) -> torch.Tensor:
    """Tell whether some element is true."""
    return x.bool().any(as_axes(axis), keepdims)


def running_total(x: torch.Tensor, axis: int | None = None, dtype: Any = None) -> torch.Tensor:
    """Return running sums, by default of the flattened tensor. Small integers give int32."""
    wanted = None if dtype is None else as_dtype(dtype, "cumsum").torch
    if wanted is None and not (x.is_floating_point() or x.dtype in (torch.int64, torch.uint32)):
        wanted = torch.int32 if x.element_size() <= 4 else None
    return (signed(x).flatten() if axis is None else signed(x)).cumsum(axis or 0, dtype=wanted)


def running_product(x: torch.Tensor, axis: int, dtype: Any = None) -> torch.Tensor:
    """Return running products."""
    return signed(x).cumprod(axis, dtype=_accumulator("cumprod", x, dtype))


def cummax(input: torch.Tensor, axis: int) -> Pair:
    """Return (running maxima, their int64 positions)."""
    values, indices = input.cummax(axis)
    return values, indices


def cummin(input: torch.Tensor, axis: int) -> Pair:
    """Return (running minima, their positions): as in MindSpore, int32."""
    values, indices = input.cummin(axis)
    return values, indices.int()


def logcumsumexp(input: torch.Tensor, axis: int) -> torch.Tensor:
    """Return the logarithm of the running sums of exp(input), without overflow."""
    return input.logcumsumexp(axis)


def trace(
    x: torch.Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None
) -> torch.Tensor:
    """Sum a diagonal."""
    return total(x.diagonal(offset, axis1, axis2), -1, dtype)


def sort(x: torch.Tensor, axis: int = -1, descending: bool = False, stable: bool = False) -> Pair:
    """Return (sorted values, int32 indices). Equal elements keep their order, `stable` or not."""
    values, indices = signed(x).sort(dim=axis, descending=descending, stable=True)
    return values.to(x.dtype), indices.int()


def argsort(
    x: torch.Tensor, axis: int = -1, descending: bool = False, stable: bool = False
) -> torch.Tensor:
    """Return the int32 indices that sort the values. Equal ones keep their order."""
    return sort(x, axis, descending, stable)[1]


def top_k(
    x: torch.Tensor, k: int, axis: int | None = None, largest: bool = True, sorted: bool = True
) -> Pair:
    """Return (the k largest values, int32 indices), by default along the last axis.

    If `k` takes a whole row, equal elements keep their order; unless `sorted`, all elements do.
    """
    axis = -1 if axis is None else axis
    if not x.dim():
        raise ValueError("topk needs a tensor with at least one axis.")
    if not 0 <= k <= x.size(axis):
        raise ValueError(f"topk: 'k' must be from 0 to {x.size(axis)}, but got {k}.")
    if k == x.size(axis) and not sorted:
        places = torch.arange(k, dtype=torch.int32, device=x.device)
        return x.clone(), places.expand_as(x.movedim(axis, -1)).movedim(-1, axis).contiguous()
    if k == x.size(axis) and is_possible_to_read(x):  # ONNX has no stable sort but its TopK.
        return sort(x, axis, largest)
    values, indices = signed(x).topk(k, axis, largest, sorted)
    return values.to(x.dtype), indices.int()


def search_sorted(
    x: torch.Tensor, v: Any, side: str = "left", sorter: torch.Tensor | None = None
) -> torch.Tensor:
    """Return the int32 positions at which `v` would keep the values in order."""
    values = placed(v, x.device)
    order = None if sorter is None else sorter.long()
    return torch.searchsorted(x.contiguous(), values, side=side, sorter=order, out_int32=True)


def _accumulator(owner: str, x: torch.Tensor, dtype: Any) -> torch.dtype | None:
    if dtype is not None:
        return as_dtype(dtype, owner).torch
    return torch.int32 if x.dtype in (torch.int32, torch.bool) and is_classic() else None


def _ordered(x: torch.Tensor) -> torch.Tensor:
    return x.byte() if x.dtype is torch.bool else signed(x)
