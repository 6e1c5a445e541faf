"""Writing along one axis, and combining the slices that share a segment."""

from typing import Any, Literal

import torch

from labkit.core.tensor import Tensor
from labkit.kernels import picking
from labkit.kernels.picking import Combination, counted_from_start, from_start
from labkit.ops._forms import calls
from labkit.ops._writing import overwrite
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Integers, IntOrInts, Numbers, Reals
from labkit.runtime import checks


@function
def tensor_scatter_elements(
    input_x: torch.Tensor,
    indices: Integers,
    updates: torch.Tensor,
    axis: int = 0,
    reduction: Literal["none", "add"] = "none",
) -> torch.Tensor:
    """Return a copy with single elements overwritten or added to, as torch's `scatter` does."""
    return _scattered(input_x, axis, indices, updates, reduction == "add")


@function
def scatter(input: torch.Tensor, axis: int, index: Integers, src: torch.Tensor) -> torch.Tensor:
    """Return a copy with single elements overwritten along an axis."""
    return _scattered(input, axis, index, src, False)


@function
def index_add(
    x: Tensor,
    indices: Integers,
    y: torch.Tensor,
    axis: int,
    use_lock: bool = True,
    check_index_bound: bool = True,
) -> torch.Tensor:
    """Add the slices of `y` to those of a variable, in place. An index outside is dropped."""
    axis = from_start("index_add", axis, x.ndim)
    if indices.dim() != 1 or y.dim() != x.ndim:
        raise ValueError("index_add: 'indices' must be a vector, and 'y' of the rank of 'x'.")
    rows = picking.scatter(
        "index_add", x._stored.movedim(axis, 0), indices, y.movedim(axis, 0), "add"
    )
    overwrite(x, changed := rows.movedim(0, axis))
    return changed


@function
def index_fill(x: torch.Tensor, axis: int, index: Integers, value: Any) -> torch.Tensor:
    """Return a copy with the listed slices set to one value."""
    return x.index_fill(axis, index.long(), value)


@function
def inplace_update(x: torch.Tensor, v: torch.Tensor, indices: IntOrInts) -> torch.Tensor:
    """Return a copy with the listed rows overwritten by those of `v`. `x` does not change."""
    return _with_rows(x, v, indices, "update")


@function
def inplace_add(x: torch.Tensor, v: torch.Tensor, indices: IntOrInts) -> torch.Tensor:
    """Return a copy with the listed rows increased by those of `v`. `x` does not change."""
    return _with_rows(x, v, indices, "add")


@function
def inplace_sub(x: torch.Tensor, v: torch.Tensor, indices: IntOrInts) -> torch.Tensor:
    """Return a copy with the listed rows decreased by those of `v`. `x` does not change."""
    return _with_rows(x, v, indices, "sub")


@function
def unsorted_segment_sum(x: Numbers, segment_ids: Integers, num_segments: int) -> torch.Tensor:
    """Add up the slices with one id. An empty segment holds 0."""
    return picking.reduce_segments("unsorted_segment_sum", x, segment_ids, num_segments, "add")


@function
def unsorted_segment_prod(x: Numbers, segment_ids: Integers, num_segments: int) -> torch.Tensor:
    """Multiply the slices with one id. An empty segment holds 1."""
    return picking.reduce_segments("unsorted_segment_prod", x, segment_ids, num_segments, "mul")


@function
def unsorted_segment_min(x: Reals, segment_ids: Integers, num_segments: int) -> torch.Tensor:
    """Take the least of a segment's slices. An empty one holds the type's largest value."""
    return picking.reduce_segments("unsorted_segment_min", x, segment_ids, num_segments, "min")


@function
def unsorted_segment_max(x: Reals, segment_ids: Integers, num_segments: int) -> torch.Tensor:
    """Take the greatest of a segment's slices. An empty one holds the type's least value."""
    return picking.reduce_segments("unsorted_segment_max", x, segment_ids, num_segments, "max")


class TensorScatterElements(Operator):
    """Overwrite or add to single elements of a copy, by (x, indices, updates)."""

    axis: int = 0
    reduction: Literal["none", "add"] = "none"
    compute = calls(tensor_scatter_elements, "axis", "reduction")


class IndexAdd(Operator):
    """Add to slices in place, by (variable, indices, y). An index outside is dropped."""

    axis: int
    use_lock: bool = True
    check_index_bound: bool = True
    compute = calls(index_add, "axis")


class IndexFill(Operator):
    """Set slices of a copy, by (x, axis, index, value)."""

    compute = calls(index_fill)


class InplaceUpdate(Operator):
    """Return a copy of `x` with the listed rows overwritten by those of `v`."""

    indices: IntOrInts
    compute = calls(inplace_update, "indices")


class InplaceUpdateV2(Operator):
    """Return a copy with rows overwritten, by (x, indices, v)."""

    def compute(self, x: torch.Tensor, indices: IntOrInts, v: torch.Tensor) -> torch.Tensor:
        return _with_rows(x, v, indices, "update")


class InplaceAdd(Operator):
    """Return a copy of `x` with the listed rows increased by those of `v`."""

    indices: IntOrInts
    compute = calls(inplace_add, "indices")


class InplaceSub(Operator):
    """Return a copy of `x` with the listed rows decreased by those of `v`."""

    indices: IntOrInts
    compute = calls(inplace_sub, "indices")


class UnsortedSegmentSum(Operator):
    """Add up the slices with one id, by (x, ids, number of segments)."""

    compute = calls(unsorted_segment_sum)


class UnsortedSegmentProd(Operator):
    """Multiply the slices with one id, by (x, ids, number of segments)."""

    compute = calls(unsorted_segment_prod)


class UnsortedSegmentMin(Operator):
    """Take the least of the slices with one id, by (x, ids, number of segments)."""

    compute = calls(unsorted_segment_min)


class UnsortedSegmentMax(Operator):
    """Take the greatest of the slices with one id, by (x, ids, number of segments)."""

    compute = calls(unsorted_segment_max)


def _scattered(
    x: torch.Tensor, axis: int, indices: torch.Tensor, updates: torch.Tensor, adds: bool
) -> torch.Tensor:
    if updates.shape != indices.shape:
        expected = f"of shape {tuple(indices.shape)}"
        raise ValueError(checks.complaint("tensor_scatter_elements", "updates", expected, updates))
    places = counted_from_start(indices, x.size(axis))
    return (x.scatter_add if adds else x.scatter)(axis, places, updates)


def _with_rows(
    x: torch.Tensor, v: torch.Tensor, indices: int | tuple[int, ...], how: Combination
) -> torch.Tensor:
    owner, listed = f"inplace_{how}", [indices] if isinstance(indices, int) else indices
    rows = [from_start(owner, row, len(x), "indices") for row in listed]
    return picking.scatter(owner, x, torch.tensor(rows, device=x.device), v, how)
