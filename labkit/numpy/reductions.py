"""Sums, extremes and moments along axes."""

import math
from typing import Any

import torch

from labkit.kernels.arithmetic import inexact
from labkit.numpy.arguments import Array, Type, all_axes, as_array, common
from labkit.ops.base import function
from labkit.ops.forms import Function, published
from labkit.ops.inputs import IntOrInts
from labkit.runtime import checks
from labkit.runtime.settings import is_classic, is_served

_Axes = int | tuple[int, ...] | None


def _over(owner: str, reduce: Function, x: torch.Tensor, axis: _Axes, keep: bool) -> torch.Tensor:
    axes = all_axes(owner, x, None if axis == () and is_served() else axis)
    if not axes:  # To torch, no axes mean all of them.
        return reduce(x.unsqueeze(0), (0,), keepdim=False)
    return reduce(x, axes, keepdim=keep)


def _sum_type(x: torch.Tensor) -> torch.dtype:
    return x.dtype if x.is_floating_point() else torch.promote_types(x.dtype, torch.int32)


def _total_type(x: torch.Tensor) -> torch.dtype:
    return _sum_type(x) if is_classic() or x.is_floating_point() or x.is_complex() else torch.int64


def _without_nan(x: torch.Tensor) -> torch.Tensor:
    return x.masked_fill(x.isnan(), 0)


@function
def sum(
    a: Array,
    axis: IntOrInts | None = None,
    dtype: Type | None = None,
    keepdims: bool = False,
    initial: Any = None,
) -> torch.Tensor:
    """Add up, beginning with `initial`. In the classic profile int32 stays int32."""
    total = _over("sum", torch.sum, a.to(dtype), axis, keepdims)
    return (total if initial is None else total + initial).to(dtype or _total_type(a))


@function
def nansum(
    a: Array, axis: IntOrInts | None = None, dtype: Type | None = None, keepdims: bool = False
) -> torch.Tensor:
    """Add up all but NaN."""
    return _over("nansum", torch.sum, _without_nan(a), axis, keepdims).to(dtype or _sum_type(a))


@function
def count_nonzero(x: Array, axis: IntOrInts | None = None, keepdims: bool = False) -> torch.Tensor:
    """Count what is not zero."""
    return _over("count_nonzero", torch.sum, x != 0, axis, keepdims).int()


@function
def sometrue(a: Array, axis: IntOrInts | None = None, keepdims: bool = False) -> torch.Tensor:
    """Tell whether any element is not zero."""
    return _over("sometrue", torch.any, a != 0, axis, keepdims)


@function
def mean(
    a: Array, axis: IntOrInts | None = None, keepdims: bool = False, dtype: Type | None = None
) -> torch.Tensor:
    """Average. That of integers is float32."""
    return _over("mean", torch.mean, inexact(a), axis, keepdims).to(dtype)


@function
def nanmean(
    a: Array, axis: IntOrInts | None = None, dtype: Type | None = None, keepdims: bool = False
) -> torch.Tensor:
    """Average all but NaN."""
    return _over("nanmean", torch.nanmean, inexact(a), axis, keepdims).to(dtype)


@function
def average(
    x: Array, axis: IntOrInts | None = None, weights: Array | None = None, returned: bool = False
) -> Any:
    """Average by weights of the same shape, or along one axis. `returned` adds their sum."""
    x, weights = map(inexact, common(x, torch.ones_like(x) if weights is None else weights))
    if weights.shape != x.shape:
        axes = all_axes("average", x, axis)
        if len(axes) != 1 or weights.shape != (x.shape[axes[0]],):
            expected = f"of shape {tuple(x.shape)}, or a vector along one given axis"
            raise ValueError(checks.complaint("average", "weights", expected, weights))
        weights = weights.reshape(-1, *[1] * (x.dim() - 1 - axes[0])).expand_as(x)
    total = _over("average", torch.sum, weights, axis, False)
    found = _over("average", torch.sum, x * weights, axis, False) / total
    return (found, total) if returned else found


def _spread(name: str, what: str, finish: Function) -> tuple[Function, Function]:
    def plain(
        x: Array, axis: IntOrInts | None = None, ddof: int = 0, keepdims: bool = False
    ) -> torch.Tensor:
        def reduce(x: torch.Tensor, axes: tuple[int, ...], keepdim: bool) -> torch.Tensor:
            return getattr(torch, name)(x, axes, correction=ddof, keepdim=keepdim)

        return _over(name, reduce, inexact(x), axis, keepdims)

    def skipping(
        a: Array,
        axis: IntOrInts | None = None,
        dtype: Type | None = None,
        ddof: int = 0,
        keepdims: bool = False,
    ) -> torch.Tensor:
        x = inexact(a)
        gaps = _without_nan(x - _over(name, torch.nanmean, x, axis, True))
        count = _over(name, torch.sum, ~x.isnan(), axis, keepdims) - ddof
        squares = _over(name, torch.sum, gaps.square(), axis, keepdims)
        return finish(torch.where(count > 0, squares / count, math.nan)).to(dtype)

    doc = f"Return the {what}, dividing by n − ddof."
    return published(plain, name, doc), published(skipping, f"nan{name}", f"{doc} Skip NaN.")


var, nanvar = _spread("var", "variance", torch.positive)
std, nanstd = _spread("std", "standard deviation", torch.sqrt)


def _extreme(name: str, what: str, loser: float) -> tuple[Function, Function, Function]:
    reduce, better = getattr(torch, f"a{name}"), getattr(torch, f"{name}imum")

    def plain(
        a: Array,
        axis: IntOrInts | None = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> torch.Tensor:
        if initial is None:
            if where is not True or not all(a.shape[each] for each in all_axes(name, a, axis)):
                raise ValueError(f"a{name}: with 'where', or with no elements, give 'initial'.")
            return _over(name, reduce, a, axis, keepdims)
        start = as_array(initial, a.dtype)
        if not a.numel():
            return start.expand_as(_over(name, torch.sum, a, axis, keepdims)).clone()
        counted = torch.where(as_array(where).bool(), a, start)
        return better(_over(name, reduce, counted, axis, keepdims), start)

    def skipping(
        a: Array, axis: IntOrInts | None = None, dtype: Type | None = None, keepdims: bool = False
    ) -> torch.Tensor:
        if not a.is_floating_point():
            return _over(name, reduce, a, axis, keepdims).to(dtype)
        found = _over(name, reduce, a.masked_fill(a.isnan(), loser), axis, keepdims)
        has_none = _over(name, torch.all, a.isnan(), axis, keepdims)
        return found.masked_fill(has_none, math.nan).to(dtype)

    def place(a: Array, axis: int | None = None) -> torch.Tensor:
        found = getattr(torch, f"arg{name}")(a.byte() if a.dtype is torch.bool else a, axis)
        return found.int() if name == "min" and not is_classic() else found

    return (
        published(plain, f"a{name}", f"Return the {what} of `initial` and the elements `where`."),
        published(skipping, f"nan{name}", f"Return the {what} element that is not NaN."),
        published(place, f"arg{name}", f"Return the index of the first {what} element."),
    )


amax, nanmax, argmax = _extreme("max", "greatest", -math.inf)
amin, nanmin, argmin = _extreme("min", "least", math.inf)
max, min = amax, amin


def ptp(x: Any, axis: _Axes = None, keepdims: bool = False) -> Any:
    """Return the greatest element minus the least."""
    return amax(x, axis, keepdims) - amin(x, axis, keepdims)


def _running(name: str, what: str, run: Function) -> Function:
    def kernel(a: Array, axis: int | None = None, dtype: Type | None = None) -> torch.Tensor:
        return run(a.reshape(-1) if axis is None else a, axis or 0, dtype=dtype or _sum_type(a))

    return published(kernel, name, f"Return running {what}, by default of the flattened tensor.")


cumsum = _running("cumsum", "sums", torch.cumsum)
cumprod = _running("cumprod", "products", torch.cumprod)
nancumsum = _running(
    "nancumsum",
    "sums without NaN",
    lambda x, axis, dtype: _without_nan(x).cumsum(axis, dtype=dtype),
)


@function
def trace(
    a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Type | None = None
) -> torch.Tensor:
    """Add up a diagonal of two axes."""
    return a.diagonal(offset, axis1, axis2).to(dtype).sum(-1).to(dtype or _total_type(a))


@function
def norm(
    x: Array, ord: Any = None, axis: IntOrInts | None = None, keepdims: bool = False
) -> torch.Tensor:
    """Return a vector norm along one axis, or a matrix norm along two; by default Euclid's."""
    if ord is None:
        return torch.linalg.vector_norm(inexact(x), 2, axis, keepdims)
    order = float(ord) if ord in ("inf", "-inf") else ord
    return torch.linalg.norm(inexact(x), order, axis, keepdims)
