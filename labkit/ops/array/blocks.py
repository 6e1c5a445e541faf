"""Moving blocks of an image into its channels or the batch and back, and shuffling channels."""

import math
from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F

from labkit.kernels import padding
from labkit.ops.base import Operator, function
from labkit.ops.forms import calls
from labkit.ops.inputs import IntOrInts
from labkit.runtime import checks


@function
def pixel_shuffle(input: torch.Tensor, upscale_factor: int) -> torch.Tensor:
    """Turn (..., C·r², H, W) into (..., C, H·r, W·r). Neighbouring channels make up a block."""
    return F.pixel_shuffle(input, upscale_factor)


@function
def pixel_unshuffle(input: torch.Tensor, downscale_factor: int) -> torch.Tensor:
    """Undo `pixel_shuffle`."""
    return F.pixel_unshuffle(input, downscale_factor)


@function
def channel_shuffle(x: torch.Tensor, groups: int) -> torch.Tensor:
    """Interleave the channels of `groups` groups, in (N, C, ...)."""
    if x.dim() < 3 or x.shape[1] % checks.integer("channel_shuffle", "groups", groups, 1):
        expected = f"of shape (N, C, ...), with C a multiple of {groups}"
        raise ValueError(checks.complaint("channel_shuffle", "x", expected, x))
    return x.unflatten(1, (groups, -1)).transpose(1, 2).flatten(1, 2)


class ChannelShuffle(Operator):
    """Interleave the channels of `group` groups, in (N, C, ...)."""

    group: int
    compute = calls(channel_shuffle, groups="group")


@function
def space_to_batch_nd(input_x: torch.Tensor, block_size: IntOrInts, paddings: Any) -> torch.Tensor:
    """Pad the last axes, then make a sample of each position within a block."""
    margins = padding.as_margins("space_to_batch_nd", "paddings", paddings)
    blocks = _blocks("space_to_batch_nd", input_x, block_size, len(margins))
    x, kept = padding.pad(input_x, margins), input_x.dim() - len(blocks)
    space = x.shape[kept:]
    if any(size % block for size, block in zip(space, blocks, strict=True)):
        raise ValueError(f"space_to_batch_nd: blocks of {blocks} do not divide {tuple(space)}.")
    sizes = [n for size, block in zip(space, blocks, strict=True) for n in (size // block, block)]
    x = x.reshape(*x.shape[:kept], *sizes)
    within = tuple(range(kept + 1, x.dim(), 2))
    return x.movedim(within, tuple(range(len(blocks)))).flatten(0, len(blocks))


@function
def batch_to_space_nd(input_x: torch.Tensor, block_shape: IntOrInts, crops: Any) -> torch.Tensor:
    """Undo `space_to_batch_nd`."""
    margins = padding.as_margins("batch_to_space_nd", "crops", crops)
    blocks = _blocks("batch_to_space_nd", input_x, block_shape, len(margins))
    if len(input_x) % math.prod(blocks):
        raise ValueError(f"batch_to_space_nd: {len(input_x)} samples fill no blocks of {blocks}.")
    x, kept = input_x.unflatten(0, (*blocks, -1)), input_x.dim() - len(blocks)
    x = x.movedim(tuple(range(len(blocks))), tuple(range(kept + 1, x.dim(), 2)))
    for axis, (before, after) in enumerate(margins, kept):
        x = x.flatten(axis, axis + 1)
        x = x.narrow(axis, before, x.shape[axis] - before - after)
    return x


class _Blocks(Operator):
    block_size: int

    def __post_init__(self) -> None:
        checks.integer(self.name, "block_size", self.block_size, 2)

    def _images(self, x: torch.Tensor) -> torch.Tensor:
        if x.dim() != 4:
            raise ValueError(checks.complaint(self.name, "x", "of shape (N, C, H, W)", x))
        return x


class DepthToSpace(_Blocks):
    """Turn (N, r²·C, H, W) into (N, C, H·r, W·r). Unlike in `pixel_shuffle`, C varies fastest."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        grouped = self._images(x).unflatten(1, (self.block_size**2, -1))
        return F.pixel_shuffle(grouped.transpose(1, 2).flatten(1, 2), self.block_size)


class SpaceToDepth(_Blocks):
    """Undo `DepthToSpace`."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        deep = F.pixel_unshuffle(self._images(x), self.block_size)
        return deep.unflatten(1, (-1, self.block_size**2)).transpose(1, 2).flatten(1, 2)


class SpaceToBatch(_Blocks):
    """`SpaceToBatchND` with square blocks."""

    paddings: Any
    compute = calls(space_to_batch_nd, "block_size", "paddings")

    def __post_init__(self) -> None:
        super().__post_init__()
        padding.as_margins(self.name, "paddings", self.paddings)


class BatchToSpace(_Blocks):
    """Undo `SpaceToBatch`."""

    crops: Any
    compute = calls(batch_to_space_nd, "crops", block_shape="block_size")

    def __post_init__(self) -> None:
        super().__post_init__()
        padding.as_margins(self.name, "crops", self.crops)


class SpaceToBatchND(Operator):
    """Pad the last axes, then make a sample of each position within a block."""

    block_shape: IntOrInts
    paddings: Any
    compute = calls(space_to_batch_nd, "paddings", block_size="block_shape")

    def __post_init__(self) -> None:
        count = len(padding.as_margins(self.name, "paddings", self.paddings))
        checks.int_tuple(self.name, "block_shape", self.block_shape, count, 1)


class BatchToSpaceND(Operator):
    """Undo `SpaceToBatchND`."""

    block_shape: IntOrInts
    crops: Any
    compute = calls(batch_to_space_nd, "crops", "block_shape")

    def __post_init__(self) -> None:
        count = len(padding.as_margins(self.name, "crops", self.crops))
        checks.int_tuple(self.name, "block_shape", self.block_shape, count, 1)


def _blocks(owner: str, x: torch.Tensor, sizes: int | Sequence[int], count: int) -> tuple[int, ...]:
    if x.dim() <= count:
        raise ValueError(checks.complaint(owner, "input_x", f"of a rank above {count}", x))
    return checks.int_tuple(owner, "block_shape", sizes, count, 1)
