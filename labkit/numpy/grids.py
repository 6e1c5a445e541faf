"""Grids of coordinates, and the indices of parts of matrices. Indices are int32."""

import math
from typing import Any, Literal

import torch

from labkit.core.tensor import Tensor
from labkit.numpy.arguments import Array, Arrays, Shape, Type, giving_lists
from labkit.numpy.creation import arange, linspace
from labkit.ops.base import function
from labkit.ops.forms import Function, published
from labkit.runtime import checks
from labkit.runtime.settings import compute_device

Vectors = tuple[torch.Tensor, ...]


@giving_lists
@function
def meshgrid(
    *xi: torch.Tensor, sparse: bool = False, indexing: Literal["xy", "ij"] = "xy"
) -> Vectors:
    """Spread vectors over a grid. "xy" swaps the first two axes; `sparse` repeats nothing."""
    spread = _open([each.reshape(-1) for each in xi])
    if indexing == "xy" and len(xi) > 1:
        spread = tuple(each.transpose(0, 1) for each in spread)
    return spread if sparse or not xi else torch.broadcast_tensors(*spread)


@function
def ix_(*args: Array) -> Vectors:
    """Give each vector an axis of its own, so that together they index a block."""
    if any(each.dim() != 1 for each in args):
        raise ValueError("ix_: each argument must be a vector.")
    return _open([x.nonzero()[:, 0].int() if x.dtype is torch.bool else x for x in args])


@function
def indices(dimensions: Shape, dtype: Type = torch.int32, sparse: bool = False) -> Any:
    """Return each element's coordinates, stacked along a first axis unless `sparse`."""
    spread = _open([torch.arange(size, device=compute_device()).to(dtype) for size in dimensions])
    return spread if sparse else torch.stack(torch.broadcast_tensors(*spread))


class _Grid:
    """Index it with slices to get a grid. An imaginary step is a count, and includes the end."""

    def __init__(self, sparse: bool) -> None:
        self.sparse = sparse

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple):
            return self._vector(key)
        grid = meshgrid(*map(self._vector, key), sparse=self.sparse, indexing="ij")
        return grid if self.sparse else torch.stack(grid)

    def _vector(self, key: Any) -> Tensor:
        start = checks.instance("mgrid", "key", key, slice).start or 0
        if isinstance(key.step, complex):
            return linspace(start, key.stop, int(abs(key.step)))
        return arange(start, key.stop, key.step)


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)


@function
def diag_indices(n: int, ndim: int = 2) -> Vectors:
    """Return the indices of the main diagonal."""
    return (torch.arange(n, dtype=torch.int32, device=compute_device()),) * ndim


def _triangle(name: str, side: str) -> tuple[Function, Function]:
    def by_size(n: int, k: int = 0, m: int | None = None) -> Vectors:
        found = getattr(torch, name)(n, n if m is None else m, k, device=compute_device())
        return found.int().unbind()

    def by_example(arr: torch.Tensor, k: int = 0) -> Vectors:
        if arr.dim() != 2:
            raise ValueError(checks.complaint(f"{name}_from", "arr", "a matrix", arr))
        return by_size(len(arr), k, arr.shape[1])

    doc = f"Return the rows and the columns of the elements on diagonal `k` and {side} it."
    return published(by_size, name, doc), published(by_example, f"{name}_from", doc)


tril_indices, tril_indices_from = _triangle("tril_indices", "below")
triu_indices, triu_indices_from = _triangle("triu_indices", "above")


@function
def unravel_index(indices: Array, shape: Shape, order: Literal["C", "F"] = "C") -> Vectors:
    """Turn flat indices into coordinates. One beyond the end is clipped."""
    step = 1 if order == "C" else -1
    found = torch.unravel_index(indices.long().clamp(0, math.prod(shape) - 1), shape[::step])
    return tuple(each.to(indices.dtype) for each in found)[::step]


@function
def ravel_multi_index(
    multi_index: Arrays,
    dims: Shape,
    mode: Literal["clip", "wrap"] = "clip",
    order: Literal["C", "F"] = "C",
) -> torch.Tensor:
    """Turn coordinates into flat indices."""
    flat = torch.zeros_like(multi_index[0])
    for place, size in list(zip(multi_index, dims, strict=True))[:: 1 if order == "C" else -1]:
        flat = flat * size + (place.clamp(0, size - 1) if mode == "clip" else place % size)
    return flat


def _open(vectors: list[torch.Tensor]) -> Vectors:
    return tuple(
        vector.reshape([-1 if axis == own else 1 for axis in range(len(vectors))])
        for own, vector in enumerate(vectors)
    )
