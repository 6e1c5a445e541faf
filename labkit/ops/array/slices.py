"""Cutting a block out of a tensor, and reversing, rolling and turning one."""

import builtins
from typing import Any

import torch

from labkit.kernels import arrangement, indexing
from labkit.kernels.selection import from_start, gather_elements
from labkit.ops.base import Operator, function
from labkit.ops.forms import alias, calls, settings_also_spelled
from labkit.ops.inputs import Integers, IntOrInts, Ints
from labkit.runtime import checks

_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@function
def slice(input_x: torch.Tensor, begin: Ints, size: Ints) -> torch.Tensor:
    """Cut out a block by where it begins and its size. A size of −1 means the rest."""
    begin = checks.int_tuple("slice", "begin", begin, input_x.dim(), 0)
    size = checks.int_tuple("slice", "size", size, input_x.dim(), -1)
    for axis, (start, length) in enumerate(zip(begin, size, strict=True)):
        length = input_x.size(axis) - start if length < 0 else length
        input_x = arrangement.narrow(input_x, axis, start, length)
    return input_x


@function
def narrow(input: torch.Tensor, axis: int, start: int, length: int) -> torch.Tensor:
    """Return `length` elements along an axis."""
    return arrangement.narrow(input, axis, start, length)


@function
def strided_slice(
    input_x: torch.Tensor,
    begin: Ints,
    end: Ints,
    strides: Ints,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> torch.Tensor:
    """Return `x[begin[0]:end[0]:strides[0], ...]`.

    Bit i of a mask changes item i: it drops the begin, drops the end, or makes the item `...`,
    `None` or the bare `begin[i]`.
    """
    _check_masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    if not len(begin) == len(end) == len(strides) or 0 in strides:
        raise ValueError(
            "strided_slice: 'begin', 'end' and 'strides' must be equally long, with no stride "
            f"of 0, but got {begin}, {end} and {strides}."
        )
    index: list[Any] = []
    for place, (start, stop, step) in enumerate(zip(begin, end, strides, strict=True)):
        bit = 1 << place
        if bit & (ellipsis_mask | new_axis_mask):
            index.append(... if bit & ellipsis_mask else None)
        elif bit & shrink_axis_mask:
            index.append(start)
        else:
            ends = (None if bit & begin_mask else start, None if bit & end_mask else stop)
            index.append(builtins.slice(*ends, step))
    return indexing.select(input_x, tuple(index))


@function
def reverse(x: torch.Tensor, axis: Ints) -> torch.Tensor:
    """Reverse the order along these axes."""
    if len({from_start("reverse", each, x.dim()) for each in axis}) != len(axis):
        raise ValueError(checks.complaint("reverse", "axis", "without repeats", axis))
    return arrangement.flip(x, axis)


@function
def fliplr(input: torch.Tensor) -> torch.Tensor:
    """Reverse the order along the second axis."""
    return arrangement.flip(input, 1)


@function
def flipud(input: torch.Tensor) -> torch.Tensor:
    """Reverse the order along the first axis."""
    return arrangement.flip(input, 0)


@function
def reverse_sequence(
    x: torch.Tensor, seq_lengths: Integers, seq_dim: int, batch_dim: int = 0
) -> torch.Tensor:
    """Reverse the first `seq_lengths[i]` steps of sample i, and leave the rest."""
    steps = from_start("reverse_sequence", seq_dim, x.dim(), "seq_dim")
    samples = from_start("reverse_sequence", batch_dim, x.dim(), "batch_dim")
    if steps == samples:
        raise ValueError("reverse_sequence: 'seq_dim' and 'batch_dim' must differ.")
    if seq_lengths.shape != (x.shape[samples],):
        expected = f"of shape ({x.shape[samples]},)"
        raise ValueError(checks.complaint("reverse_sequence", "seq_lengths", expected, seq_lengths))
    moved = x.movedim((samples, steps), (-2, -1))
    positions, lengths = torch.arange(x.shape[steps], device=x.device), seq_lengths.long()[:, None]
    sources = torch.where(positions < lengths, lengths - 1 - positions, positions)
    return gather_elements(moved, -1, sources.expand_as(moved)).movedim((-2, -1), (samples, steps))


@function
def roll(input: torch.Tensor, shifts: IntOrInts, dims: IntOrInts | None = None) -> torch.Tensor:
    """Shift along axes, with what leaves one end entering the other; by default as if flat."""
    return input.roll(shifts, () if dims is None else dims)


@function
def rot90(input: torch.Tensor, k: int, dims: Ints) -> torch.Tensor:
    """Turn by `k` right angles, from the first of two axes towards the second."""
    return input.rot90(k, dims)


flip = alias(reverse, "input dims")


class Slice(Operator):
    """Cut out a block by (x, where it begins, its size). A size of −1 means the rest."""

    compute = calls(slice)


class StridedSlice(Operator):
    """Slice by (x, begin, end, strides). See `strided_slice` for the masks."""

    begin_mask: int = 0
    end_mask: int = 0
    ellipsis_mask: int = 0
    new_axis_mask: int = 0
    shrink_axis_mask: int = 0
    compute = calls(strided_slice, *_MASKS)

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_masks(*(getattr(self, name) for name in _MASKS))


class ReverseV2(Operator):
    """Reverse the order along these axes."""

    axis: Ints
    compute = calls(reverse, "axis")


class ReverseSequence(Operator):
    """Reverse the start of each sample, by (x, lengths)."""

    seq_dim: int
    batch_dim: int = 0
    compute = calls(reverse_sequence, "seq_dim", "batch_dim")


@settings_also_spelled(shift="shifts", axis="dims")
class Roll(Operator):
    """Shift along axes, with what leaves one end entering the other; by default as if flat."""

    shifts: IntOrInts
    dims: IntOrInts | None = None
    compute = calls(roll, "shifts", "dims")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.shifts = (self.shifts,) if isinstance(self.shifts, int) else self.shifts
        self.dims = (self.dims,) if isinstance(self.dims, int) else self.dims


def _check_masks(*masks: int) -> None:
    if min(masks) < 0 or masks[2].bit_count() > 1:
        raise ValueError(
            "strided_slice: no mask may be negative, and 'ellipsis_mask' may have one bit at "
            f"most, but got {dict(zip(_MASKS, masks, strict=True))}."
        )
