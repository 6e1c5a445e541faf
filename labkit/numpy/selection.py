"""Picking, searching and comparing as wholes."""

from typing import Any, Literal

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.kernels import arrangement
from labkit.kernels import selection as kernels
from labkit.kernels.arithmetic import inexact
from labkit.kernels.bounds import for_reading, nan_where
from labkit.numpy.arguments import Array, Arrays, as_array, common
from labkit.ops.base import function
from labkit.ops.inputs import Integers


@function
def where(condition: Array, x: Any = None, y: Any = None) -> torch.Tensor:
    """Take `x` where the condition is not zero, and `y` elsewhere. Both must be given."""
    if x is None or y is None:
        raise TypeError("where: give both 'x' and 'y'. For positions, use ops.nonzero.")
    chosen, other = common(x, y)
    return torch.where(condition.bool(), chosen, other)


@function
def select(condlist: Arrays, choicelist: Arrays, default: Any = 0) -> torch.Tensor:
    """Take each element from the first choice whose condition holds."""
    found = as_array(default, choicelist[0].dtype)
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        found = torch.where(condition.bool(), choice, found)
    return found


def piecewise(x: Tensor, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Tensor:
    """Take each element from the last function, or constant, whose condition holds.

    One more function than conditions is the default. Each is called on all of `x`.
    """
    data, conditions = as_array(x), as_array(condlist).bool()
    conditions = conditions[None] if conditions.dim() == data.dim() else conditions
    if len(funclist) - len(conditions) not in (0, 1):
        raise ValueError("piecewise: give a function for each condition, and at most one more.")
    pieces = [as_array(f(x, *args, **kw) if callable(f) else f, data.dtype) for f in funclist]
    found = pieces[-1] if len(pieces) > len(conditions) else torch.zeros_like(data)
    for condition, piece in zip(conditions, pieces, strict=False):
        found = torch.where(condition, piece, found)
    return wrap(found)


@function
def take(
    a: torch.Tensor, indices: Array, axis: int | None = None, mode: str | None = None
) -> torch.Tensor:
    """Pick slices, by default from the flattened tensor. `mode` can "clip" or "wrap" indices."""
    return arrangement.take(a, indices, axis, mode)


@function
def take_along_axis(arr: torch.Tensor, indices: Integers, axis: int | None) -> torch.Tensor:
    """Pick single elements along an axis. The other axes broadcast."""
    arr, axis = (arr.reshape(-1), 0) if axis is None else (arr, axis)
    size = arr.size(axis)
    indices, is_outside = for_reading("take_along_axis", arr, indices.long(), size, -size)
    return nan_where(
        is_outside, arr.take_along_dim(kernels.counted_from_start(indices, size), axis)
    )


@function
def choose(a: Array, choices: Arrays, mode: str | None = None) -> torch.Tensor:
    """Take each element from the one of `choices` that the value in its place numbers."""
    return arrangement.choose(a, choices, mode)


@function
def unique(x: torch.Tensor, return_inverse: bool = False) -> Any:
    """Return the distinct values in order of first appearance: not sorted, unlike NumPy's."""
    values, places = kernels.unique(x)
    return (values, places) if return_inverse else values


@function
def searchsorted(
    a: Array, v: Array, side: Literal["left", "right"] = "left", sorter: Array | None = None
) -> torch.Tensor:
    """Return where each value would go into a sorted vector."""
    a, v = common(a if sorter is None else a[sorter.long()], v)
    return torch.searchsorted(a.contiguous(), v.contiguous(), side=side, out_int32=True)


@function
def digitize(x: Array, bins: Array, right: bool = False) -> torch.Tensor:
    """Return the bin of each value, among edges that rise or fall."""
    x, bins = common(x, bins)
    if not len(bins):
        return torch.zeros_like(x, dtype=torch.int32)
    rising = torch.bucketize(x.contiguous(), bins.sort().values, right=not right, out_int32=True)
    return torch.where(bins[0] <= bins[-1], rising, len(bins) - rising)


@function
def isin(element: Array, test_elements: Array, invert: bool = False) -> torch.Tensor:
    """Tell whether each element is among others."""
    return torch.isin(
        *(e.byte() if e.dtype is torch.bool else e for e in (element, test_elements)), invert=invert
    )


def in1d(ar1: Any, ar2: Any, invert: bool = False) -> Tensor:
    """`isin`, as a vector."""
    return isin(ar1, ar2, invert).ravel()


@function
def argwhere(a: Array) -> torch.Tensor:
    """Return a row of coordinates for each element that is not zero."""
    return a.nonzero()


@function
def intersect1d(
    ar1: Array, ar2: Array, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """Return the sorted values that both have; on request also where each has them first."""
    first, second = (each.flatten() for each in common(ar1, ar2))
    shared = first[torch.isin(first, second, assume_unique=assume_unique)].unique()
    if not return_indices:
        return shared
    ranked = (each.sort(stable=True) for each in (first, second))
    return shared, *(places[torch.searchsorted(values, shared)].int() for values, places in ranked)


@function
def setdiff1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> torch.Tensor:
    """Return the distinct values that only the first has: sorted, unless `assume_unique`."""
    rest = ar1[torch.isin(ar1, ar2, invert=True)].flatten()
    return rest if assume_unique else rest.unique()


def isscalar(element: Any) -> bool:
    """Tell whether this is a Python number or string. No tensor is."""
    return isinstance(element, int | float | str)


@function
def isclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> torch.Tensor:
    """Tell where |a − b| ≤ atol + rtol·|b|."""
    left, right = map(inexact, common(a, b))
    return torch.isclose(left, right, rtol, atol, equal_nan)


@function
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> torch.Tensor:
    """Tell, in a 0-d tensor, whether shapes and elements are equal."""
    if a1.shape != a2.shape:
        return as_array(False)
    return ((a1 == a2) | (a1.isnan() & a2.isnan() & equal_nan)).all()


@function
def array_equiv(a1: Array, a2: Array) -> torch.Tensor:
    """Tell, in a 0-d tensor, whether shapes broadcast and elements are equal."""
    return (a1 == a2).all() if arrangement.can_broadcast(a1.shape, a2.shape) else as_array(False)
