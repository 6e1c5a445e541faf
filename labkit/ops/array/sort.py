"""Sorting, ranking and searching."""

from typing import Any, Literal

import torch

from labkit.kernels import reductions, statistics
from labkit.kernels.reductions import Pair
from labkit.ops.base import Operator, function
from labkit.ops.inputs import ElementType, Floats, Integers, Reals
from labkit.runtime import checks, dtypes
from labkit.runtime.devices import placed
from labkit.runtime.settings import is_served


class Sort(Operator):
    """Return (sorted values, int32 indices). Equal elements keep their order."""

    axis: int = -1
    descending: bool = False

    def compute(self, x: Reals) -> Pair:
        return reductions.sort(x, self.axis, self.descending)


class TopK(Operator):
    """Return (the k largest values, int32 indices) along the last axis."""

    sorted: bool = True

    def compute(self, x: Reals, k: int) -> Pair:
        return reductions.top_k(x, k, sorted=self.sorted)


class InTopK(Operator):
    """Tell for each row of scores whether fewer than k exceed that of its class."""

    k: int

    def compute(self, x1: Floats, x2: Integers) -> torch.Tensor:
        if x1.dim() != 2 or x2.shape != x1.shape[:1]:
            shapes = f"{tuple(x1.shape)} and {tuple(x2.shape)}"
            raise ValueError(f"InTopK needs shapes (N, classes) and (N,), but got {shapes}.")
        classes = x2.long().clamp(0, x1.size(1) - 1)
        own = x1.gather(1, classes[:, None])
        is_known = (x1 if is_served() else own).isfinite().all(1) & ~x1.isnan().any(1)
        return ((x1 > own).sum(1) < self.k) & (classes == x2) & is_known


class NthElement(Operator):
    """Return the n-th smallest along the last axis, from 0; if `reverse`, the n-th largest."""

    reverse: bool = False

    def compute(self, input: Reals, n: int) -> torch.Tensor:
        checks.integer(self.name, "n", n, 0, input.size(-1) - 1)
        place = input.size(-1) - n if self.reverse else n + 1
        return statistics.shared_among_equals(input, statistics.kthvalue(input, place)[0])


class SearchSorted(Operator):
    """Return the positions at which values would keep a sequence in order."""

    dtype: ElementType = dtypes.int64
    right: bool = False

    def compute(
        self, sorted_sequence: Reals, values: Reals, sorter: Integers | None = None
    ) -> torch.Tensor:
        side = "right" if self.right else "left"
        found = reductions.search_sorted(sorted_sequence, values, side, sorter)
        return found.to(dtypes.as_dtype(self.dtype).torch)


class Bucketize(Operator):
    """Count for each element the sorted boundaries that do not exceed it, as int32."""

    boundaries: list[float]

    def __post_init__(self) -> None:
        _check_boundaries(self.name, self.boundaries)

    def compute(self, input: Reals) -> torch.Tensor:
        return _bucket_of(self.name, input, self.boundaries, right=True)


msort = function(statistics.msort)


@function
def argsort(input: torch.Tensor, axis: int = -1, descending: bool = False) -> torch.Tensor:
    """Return the int32 indices that sort the values. Equal ones keep their order."""
    return reductions.argsort(input, axis, descending)


@function
def sort(input_x: torch.Tensor, axis: int = -1, descending: bool = False) -> Pair:
    """Return (sorted values, int32 indices). Equal elements keep their order."""
    return reductions.sort(input_x, axis, descending)


@function
def topk(
    input: Reals, k: int, dim: int | None = None, largest: bool = True, sorted: bool = True
) -> Pair:
    """Return (the k largest values, int32 indices), by default along the last axis."""
    return reductions.top_k(input, k, dim, largest, sorted)


def top_k(input_x: Any, k: int, sorted: bool = True) -> Any:
    """Return (the k largest values, int32 indices) along the last axis."""
    return topk(input_x, k, sorted=sorted)


def intopk(x1: Any, x2: Any, k: int) -> Any:
    """Tell for each row of scores `x1` whether fewer than k exceed that of its class `x2`."""
    return InTopK(k)(x1, x2)


@function
def searchsorted(
    sorted_sequence: Reals,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: Literal["left", "right"] | None = None,
    sorter: Integers | None = None,
) -> torch.Tensor:
    """Return the positions at which values would keep a sequence in order."""
    if right and side == "left":
        raise ValueError("searchsorted: right=True contradicts side='left'.")
    side = "right" if right else side or "left"
    found = reductions.search_sorted(sorted_sequence, values, side, sorter)
    return found if out_int32 else found.long()


@function
def bucketize(input: Reals, boundaries: list[float], *, right: bool = False) -> torch.Tensor:
    """Count for each element the sorted boundaries below it; if `right`, equal ones too."""
    return _bucket_of("bucketize", input, boundaries, right)


def _check_boundaries(owner: str, boundaries: Any) -> None:
    if not isinstance(boundaries, list | tuple):
        raise TypeError(checks.complaint(owner, "boundaries", "a list of numbers", boundaries))
    if list(boundaries) != sorted(boundaries):
        raise ValueError(checks.complaint(owner, "boundaries", "in order", boundaries))


def _bucket_of(owner: str, x: torch.Tensor, boundaries: Any, right: bool) -> torch.Tensor:
    _check_boundaries(owner, boundaries)
    dtype = x.dtype if x.is_floating_point() else torch.float64
    edges = placed(boundaries, x.device, dtype)
    return torch.bucketize(x.contiguous(), edges, out_int32=True, right=right)
