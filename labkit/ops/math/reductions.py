"""Operators that reduce along axes, or accumulate along one."""

from collections.abc import Callable
from typing import Any

import torch

from labkit.kernels import reductions
from labkit.kernels.arithmetic import signed
from labkit.kernels.reductions import Axes, Pair, index_type
from labkit.ops.base import Operator, function
from labkit.ops.inputs import BOOLS, ElementType, Floats, Inexact, Numbers
from labkit.runtime import dtypes
from labkit.runtime.settings import is_classic


class ReduceSum(Operator):
    """Sum over axes, by default all, in the input's type. With `skip_mode`, () means none.

    >>> from labkit import Tensor
    >>> print(ReduceSum()(Tensor([[1, 2], [3, 4]]), 0))
    [4 6]
    """

    keep_dims: bool = False
    skip_mode: bool = False

    def compute(self, x: torch.Tensor, axis: Axes = ()) -> torch.Tensor:
        axes = reductions.as_axes(axis)
        if self.skip_mode and axes is None:
            return x
        if x.is_floating_point():
            return x.sum(axes, self.keep_dims)
        return signed(x).sum(axes, self.keep_dims).to(x.dtype)


class ReduceMean(Operator):
    """Average over axes, by default all."""

    keep_dims: bool = False

    def compute(self, x: torch.Tensor, axis: Axes = ()) -> torch.Tensor:
        return reductions.mean(x, axis, self.keep_dims)


class ReduceProd(Operator):
    """Multiply over axes, by default all, in the input's type."""

    keep_dims: bool = False

    def compute(self, x: torch.Tensor, axis: Axes = ()) -> torch.Tensor:
        return reductions.product(x, axis, self.keep_dims).to(x.dtype)


class ReduceMax(Operator):
    """Take the maximum over axes, by default all."""

    keep_dims: bool = False

    def compute(self, x: torch.Tensor, axis: Axes = ()) -> torch.Tensor:
        return reductions.amax(x, axis, self.keep_dims)


class ReduceMin(Operator):
    """Take the minimum over axes, by default all."""

    keep_dims: bool = False

    def compute(self, x: torch.Tensor, axis: Axes = ()) -> torch.Tensor:
        return reductions.amin(x, axis, self.keep_dims)


class ReduceAll(Operator):
    """Tell whether all are true over axes, by default all. The classic profile needs Bool."""

    keep_dims: bool = False

    def compute(self, x: torch.Tensor, axis: Axes = ()) -> torch.Tensor:
        x = BOOLS(self.name, "x", x) if is_classic() else x
        return reductions.all_true(x, axis, self.keep_dims)


class ReduceAny(Operator):
    """Tell whether any is true over axes, by default all. The classic profile needs Bool."""

    keep_dims: bool = False

    def compute(self, x: torch.Tensor, axis: Axes = ()) -> torch.Tensor:
        x = BOOLS(self.name, "x", x) if is_classic() else x
        return reductions.any_true(x, axis, self.keep_dims)


class ReduceStd(Operator):
    """Return (standard deviation, mean). If `unbiased`, the divisor is n − 1."""

    axis: Axes = ()
    unbiased: bool = True
    keep_dims: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.axis = reductions.as_axes(self.axis) or ()

    def compute(self, x: Floats) -> Pair:
        axes = reductions.as_axes(self.axis)
        return torch.std_mean(x, axes, correction=int(self.unbiased), keepdim=self.keep_dims)


class CountNonZero(Operator):
    """Count the elements that are not 0, as int64."""

    dims: Axes = None

    def __post_init__(self) -> None:
        super().__post_init__()
        reductions.as_axes(self.dims)

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return reductions.count_nonzero(x, self.dims, dtype=torch.int64)


class ArgMaxWithValue(Operator):
    """Return (index, maximum): the other way round from torch."""

    axis: int = 0
    keep_dims: bool = False

    def compute(self, x: torch.Tensor) -> Pair:
        return reductions.maximum(x, dim=self.axis, keepdims=self.keep_dims)[::-1]


class ArgMinWithValue(Operator):
    """Return (index, minimum)."""

    axis: int = 0
    keep_dims: bool = False

    def compute(self, x: torch.Tensor) -> Pair:
        return reductions.minimum(x, dim=self.axis, keepdims=self.keep_dims)[::-1]


class _Position(Operator):
    axis: int = -1
    output_type: ElementType = dtypes.int32

    def __post_init__(self) -> None:
        super().__post_init__()
        self._dtype = index_type(self.name, self.output_type, "output_type")


class Argmax(_Position):
    """Return the position of the maximum, by default along the last axis and as int32."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return reductions.argmax(x, self.axis).to(self._dtype)


class Argmin(_Position):
    """Return the position of the minimum, by default along the last axis and as int32."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return reductions.argmin(x, self.axis).to(self._dtype)


class _Running(Operator):
    exclusive: bool = False
    reverse: bool = False

    def _scan(
        self, scan: Callable[..., torch.Tensor], start: float, x: torch.Tensor, axis: int
    ) -> torch.Tensor:
        data = signed(x).flip(axis) if self.reverse else signed(x)
        if self.exclusive and (size := data.size(axis)):
            first = torch.full_like(data.narrow(axis, 0, 1), start)
            data = torch.cat([first, data.narrow(axis, 0, size - 1)], axis)
        found = scan(data, axis)
        return (found.flip(axis) if self.reverse else found).to(x.dtype)


class CumSum(_Running):
    """Running sums: if `exclusive`, of the earlier elements alone; if `reverse`, from the end."""

    def compute(self, x: Numbers, axis: int) -> torch.Tensor:
        return self._scan(torch.cumsum, 0, x, axis)


class CumProd(_Running):
    """Running products, with the settings of `CumSum`."""

    def compute(self, x: Numbers, axis: int) -> torch.Tensor:
        return self._scan(torch.cumprod, 1, x, axis)


class CumulativeLogsumexp(_Running):
    """log(CumSum(exp(x))), without overflow. An empty sum gives the type's least number."""

    def compute(self, x: Floats, axis: int) -> torch.Tensor:
        return self._scan(torch.logcumsumexp, torch.finfo(x.dtype).min, x, axis)


class Cummax(Operator):
    """Return (running maxima, their int64 positions)."""

    axis: int

    def compute(self, x: Numbers) -> Pair:
        return reductions.cummax(x, self.axis)


class Cummin(Operator):
    """Return (running minima, their int32 positions)."""

    axis: int

    def compute(self, x: Numbers) -> Pair:
        return reductions.cummin(x, self.axis)


reduce_sum = ReduceSum()
reduce_mean = ReduceMean()
reduce_max = ReduceMax()
reduce_min = ReduceMin()

mean = function(reductions.mean, "x axis keep_dims")
amax = function(reductions.amax)
amin = function(reductions.amin)
aminmax = function(reductions.aminmax)
argmax = function(reductions.argmax, "input dim keepdim")
argmin = function(reductions.argmin, "input")
logsumexp = function(reductions.logsumexp, "input dim keepdim")
nansum = function(reductions.nansum)
nanmean = function(reductions.nanmean)
count_nonzero = function(reductions.count_nonzero, "x axis keep_dims")
cummax = function(reductions.cummax)
cummin = function(reductions.cummin)
logcumsumexp = function(reductions.logcumsumexp)


@function
def sum(
    input: torch.Tensor, dim: Axes = None, keepdim: bool = False, *, dtype: Any = None
) -> torch.Tensor:
    """Sum over axes, by default all."""
    return reductions.total(input, dim, dtype, keepdim)


@function
def prod(
    input: torch.Tensor, axis: Axes = None, keep_dims: bool = False, dtype: Any = None
) -> torch.Tensor:
    """Multiply over axes, by default all."""
    return reductions.product(input, axis, keep_dims, dtype)


@function
def all(input: torch.Tensor, axis: Axes = None, keep_dims: bool = False) -> torch.Tensor:
    """Tell whether every element is true."""
    return reductions.all_true(input, axis, keep_dims)


@function
def any(input: torch.Tensor, axis: Axes = None, keep_dims: bool = False) -> torch.Tensor:
    """Tell whether some element is true."""
    return reductions.any_true(input, axis, keep_dims)


@function
def max(
    input: torch.Tensor,
    axis: int | None = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> Pair:
    """Return (maximum, index). With no axis, the index is that in the flattened tensor."""
    return _with_index(reductions.maximum, input, axis, keepdims, initial, where)


@function
def min(
    input: torch.Tensor,
    axis: int | None = None,
    keepdims: bool = False,
    *,
    initial: Any = None,
    where: Any = None,
) -> Pair:
    """Return (minimum, index). With no axis, the index is that in the flattened tensor."""
    return _with_index(reductions.minimum, input, axis, keepdims, initial, where)


@function
def var(input: Inexact, axis: Axes = None, ddof: Any = 0, keepdims: bool = False) -> torch.Tensor:
    """Return the sum of squared deviations divided by n − ddof: by default by n, unlike torch."""
    return reductions.variance(input, axis, ddof, keepdims)


@function
def std(input: Inexact, axis: Axes = None, ddof: Any = 0, keepdims: bool = False) -> torch.Tensor:
    """Return the square root of `var`."""
    return reductions.deviation(input, axis, ddof, keepdims)


@function
def var_mean(input: Inexact, axis: Axes = None, ddof: Any = 0, keepdims: bool = False) -> Pair:
    """Return (`var`, `mean`)."""
    return reductions.variance(input, axis, ddof, keepdims), reductions.mean(input, axis, keepdims)


@function
def std_mean(input: Inexact, axis: Axes = None, ddof: Any = 0, keepdims: bool = False) -> Pair:
    """Return (`std`, `mean`)."""
    return reductions.deviation(input, axis, ddof, keepdims), reductions.mean(input, axis, keepdims)


@function
def cumsum(x: torch.Tensor, axis: int, dtype: ElementType | None = None) -> torch.Tensor:
    """Return running sums, by default in the input's type. Bool is counted in int32."""
    return reductions.running_total(x, axis, dtype or (None if x.dtype is torch.bool else x.dtype))


@function
def cumprod(input: torch.Tensor, dim: int, dtype: Any = None) -> torch.Tensor:
    """Return running products."""
    return reductions.running_product(input, dim, dtype)


def _with_index(
    extreme: Callable[..., Any],
    x: torch.Tensor,
    axis: int | None,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> Pair:
    options = {"initial": initial, "where": True if where is None else where}
    return extreme(x, axis=axis, keepdims=keepdims, return_indices=True, **options)
