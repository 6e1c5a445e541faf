"""Changing the shape of a tensor and the order of its axes, and repeating it."""

from typing import Any

import torch

from labkit.kernels import arrangement
from labkit.kernels.selection import from_start
from labkit.ops.base import Operator, function
from labkit.ops.forms import alias, also_spelled, calls
from labkit.ops.inputs import IntOrInts, Ints
from labkit.runtime import checks


@also_spelled(input_shape="shape")
@function
def reshape(input: torch.Tensor, shape: Ints) -> torch.Tensor:
    """Give the elements another shape, in which one size may be −1."""
    return arrangement.reshape(input, shape)


@function
def expand_dims(input_x: torch.Tensor, axis: int) -> torch.Tensor:
    """Insert an axis of size 1."""
    return input_x.unsqueeze(from_start("expand_dims", axis, input_x.dim() + 1))


@function
def squeeze(input: torch.Tensor, axis: IntOrInts | None = None) -> torch.Tensor:
    """Remove axes of size 1; by default all of them."""
    return arrangement.squeeze(input, None if axis in ((), []) else axis)


@function
def flatten(
    input: torch.Tensor, order: str = "C", *, start_dim: int = 1, end_dim: int = -1
) -> torch.Tensor:
    """Merge axes; by default all but the first. A vector stays as it is."""
    if input.dim() < 2 and (start_dim, end_dim) == (1, -1):
        start_dim = 0
    return arrangement.flatten(input, order=order, start_dim=start_dim, end_dim=end_dim)


@function
def ravel(input: torch.Tensor) -> torch.Tensor:
    """Return the elements as a vector."""
    return input.reshape(-1)


@also_spelled(input_perm="dims")
@function
def transpose(input: torch.Tensor, dims: Ints) -> torch.Tensor:
    """Put the axes in the given order."""
    return arrangement.permute(input, dims)


@function
def permute(input: torch.Tensor, axis: Ints) -> torch.Tensor:
    """Put the axes in the given order."""
    return arrangement.permute(input, axis)


@also_spelled(dim0="axis0", dim1="axis1")
@function
def swapaxes(input: torch.Tensor, axis0: int, axis1: int) -> torch.Tensor:
    """Exchange two axes."""
    return input.transpose(axis0, axis1)


@function
def moveaxis(x: torch.Tensor, source: IntOrInts, destination: IntOrInts) -> torch.Tensor:
    """Move axes to new places. The others keep their order."""
    return x.movedim(source, destination)  # type: ignore[arg-type]


@function
def t(input: torch.Tensor) -> torch.Tensor:
    """Transpose a matrix. A vector stays as it is."""
    return input.t()


@also_spelled(multiples="dims")
@function
def tile(input: torch.Tensor, dims: Ints) -> torch.Tensor:
    """Repeat the whole tensor so many times along each of the last axes."""
    return input.tile(dims)


@also_spelled(size="shape")
@function
def broadcast_to(input: torch.Tensor, shape: Ints) -> torch.Tensor:
    """Repeat along new axes and those of size 1. A size of −1 stays as it is."""
    return arrangement.broadcast_to(input, shape)


@function
def repeat_elements(x: torch.Tensor, rep: int, axis: int = 0) -> torch.Tensor:
    """Repeat each slice along an axis `rep` times."""
    return x.repeat_interleave(checks.integer("repeat_elements", "rep", rep, 1), axis)


@function
def repeat_interleave(input: torch.Tensor, repeats: Any, axis: int | None = None) -> torch.Tensor:
    """Repeat each slice by one count, or by its own. Without an axis, flatten first."""
    return arrangement.repeat(input, repeats=repeats, axis=axis)


@function
def atleast_1d(inputs: Any) -> Any:
    """Give a tensor, or each of several, at least one axis."""
    return torch.atleast_1d(inputs)


@function
def atleast_2d(inputs: Any) -> Any:
    """Give a tensor, or each of several, at least two axes. A vector becomes a row."""
    return torch.atleast_2d(inputs)


@function
def atleast_3d(inputs: Any) -> Any:
    """Give a tensor, or each of several, at least three axes. A matrix gains a last one."""
    return torch.atleast_3d(inputs)


@function
def expand_as(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Broadcast to the shape of `other`."""
    return arrangement.expand_as(input, other)


@function
def view_as(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Reshape to the shape of `other`."""
    return arrangement.reshape(input, other.shape)


unsqueeze = alias(expand_dims, "input dim")
swapdims = alias(swapaxes, "input dim0 dim1")
movedim = moveaxis
expand = alias(broadcast_to, "input_x size")


class Reshape(Operator):
    """Give the elements another shape, in which one size may be −1."""

    compute = calls(reshape)


class ExpandDims(Operator):
    """Insert an axis of size 1."""

    compute = calls(expand_dims)


class Squeeze(Operator):
    """Remove axes of size 1; by default all of them."""

    axis: IntOrInts = ()
    compute = calls(squeeze, "axis")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.axis = (self.axis,) if isinstance(self.axis, int) else self.axis


class Flatten(Operator):
    """Merge all axes but the first. A vector becomes a column."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        if not x.dim():
            raise ValueError(checks.complaint(self.name, "input_x", "of rank 1 or more", x))
        return x.reshape(len(x), x.shape[1:].numel())


class Transpose(Operator):
    """Put the axes in the given order."""

    compute = calls(transpose)


class Tile(Operator):
    """Repeat the whole tensor so many times along each of the last axes."""

    compute = calls(tile)


class BroadcastTo(Operator):
    """Repeat along new axes and those of size 1. A size of −1 stays as it is."""

    shape: Ints
    compute = calls(broadcast_to, "shape")


class Expand(Operator):
    """Repeat axes of size 1, and add leading ones, to reach a shape. −1 keeps a size."""

    def compute(self, x: torch.Tensor, shape: Ints) -> torch.Tensor:
        return x.expand(shape)
