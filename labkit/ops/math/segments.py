"""Combining the slices that share an id."""

from typing import ClassVar

import torch

from labkit.kernels import selection
from labkit.kernels.selection import Combination
from labkit.ops.base import Operator, function
from labkit.ops.forms import calls
from labkit.ops.inputs import Integers, Numbers, Reals
from labkit.ops.requirements import require_shape
from labkit.runtime import checks


@function
def unsorted_segment_sum(
    input_x: Numbers, segment_ids: Integers, num_segments: int
) -> torch.Tensor:
    """Add up the slices with one id. An empty segment holds 0."""
    return selection.reduce_segments(
        "unsorted_segment_sum", input_x, segment_ids, num_segments, "add"
    )


@function
def unsorted_segment_prod(x: Numbers, segment_ids: Integers, num_segments: int) -> torch.Tensor:
    """Multiply the slices with one id. An empty segment holds 1."""
    return selection.reduce_segments("unsorted_segment_prod", x, segment_ids, num_segments, "mul")


@function
def unsorted_segment_min(x: Reals, segment_ids: Integers, num_segments: int) -> torch.Tensor:
    """Take the least of a segment's slices. An empty one holds the type's largest value."""
    return selection.reduce_segments("unsorted_segment_min", x, segment_ids, num_segments, "min")


@function
def unsorted_segment_max(x: Reals, segment_ids: Integers, num_segments: int) -> torch.Tensor:
    """Take the greatest of a segment's slices. An empty one holds the type's least value."""
    return selection.reduce_segments("unsorted_segment_max", x, segment_ids, num_segments, "max")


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


class _Segments(Operator):
    _how: ClassVar[Combination] = "add"

    def compute(self, input_x: Numbers, segment_ids: Integers) -> torch.Tensor:
        if not input_x.dim() or not len(input_x):
            raise ValueError(checks.complaint(self.name, "input_x", "of a row or more", input_x))
        require_shape(self.name, "segment_ids", segment_ids, len(input_x))
        if segment_ids[0] < 0 or (segment_ids[1:] < segment_ids[:-1]).any():
            raise ValueError(f"{self.name}: 'segment_ids' must be sorted, and not negative.")
        counts = segment_ids.long().bincount().reshape(-1, *[1] * (input_x.dim() - 1))
        found = selection.reduce_segments(self.name, input_x, segment_ids, len(counts), self._how)
        return self._finished(found, counts).to(input_x.dtype)

    def _finished(self, found: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        return found.where(counts > 0, int(self._how == "mul"))


class SegmentSum(_Segments):
    """Add up the slices with one id, by (x, sorted ids). An empty segment holds 0."""


class SegmentMean(_Segments):
    """Average the slices with one id, by (x, sorted ids). An empty segment holds 0."""

    def _finished(self, found: torch.Tensor, counts: torch.Tensor) -> torch.Tensor:
        is_whole = not (found.is_floating_point() or found.is_complex())
        return found.div(counts.clamp(min=1), rounding_mode="trunc" if is_whole else None)


class SegmentProd(_Segments):
    """Multiply the slices with one id, by (x, sorted ids). An empty segment holds 1."""

    _how = "mul"


class SegmentMax(_Segments):
    """Take the greatest of the slices with one id. An empty segment holds 0."""

    _how = "max"


class SegmentMin(_Segments):
    """Take the least of the slices with one id. An empty segment holds 0."""

    _how = "min"
