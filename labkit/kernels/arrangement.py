"""Reshaping, repeating, splitting and picking, with MindSpore's arguments."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from labkit.kernels import selection
from labkit.kernels.arithmetic import is_integer, overflowed
from labkit.kernels.bounds import refuse_outside
from labkit.kernels.reductions import Axes, as_axes
from labkit.runtime import checks
from labkit.runtime.devices import placed
from labkit.runtime.settings import is_classic, is_served

Pieces = tuple[torch.Tensor, ...]


def as_varargs(values: tuple[Any, ...]) -> tuple[int, ...]:
    """Read `f(2, 3)` and `f((2, 3))` alike."""
    return tuple(values[0]) if len(values) == 1 and isinstance(values[0], tuple | list) else values


def reshape(x: torch.Tensor, *shape: Any) -> torch.Tensor:
    """Give the elements another shape, in which one size may be −1."""
    wanted = as_varargs(shape)
    try:
        return x.reshape(wanted)
    except RuntimeError as error:
        raise ValueError(
            f"reshape: shape {wanted} cannot hold the {x.numel()} elements of a tensor "
            f"of shape {tuple(x.shape)}."
        ) from error


def flatten(
    x: torch.Tensor, *positional: Any, order: str = "C", start_dim: int = 0, end_dim: int = -1
) -> torch.Tensor:
    """Merge axes; by default all, the batch axis included. Give an order, or the axes."""
    if len(positional) == 1 and isinstance(positional[0], str):
        order = positional[0]
    elif positional:
        start_dim, end_dim = positional if len(positional) > 1 else (positional[0], end_dim)
    source = transpose(x) if checks.one_of("flatten", "order", order, "CF") == "F" else x
    return source.flatten(start_dim, end_dim)


def transpose(x: torch.Tensor, *axes: Any) -> torch.Tensor:
    """Permute the axes; by default reverse them. Two bare axes are swapped."""
    if len(axes) == 2 and (x.dim() > 2 or not (is_served() and is_classic())):
        return x.transpose(*axes)
    return permute(x, as_varargs(axes) or tuple(reversed(range(x.dim()))))


def permute(x: torch.Tensor, *axes: Any) -> torch.Tensor:
    """Put the axes in the given order."""
    order = as_varargs(axes)
    if len(order) != x.dim() or len({axis % x.dim() for axis in order}) != len(order):
        raise ValueError(f"The order {order} must name each axis of shape {tuple(x.shape)} once.")
    return x.permute(order)


def swap_axes(x: torch.Tensor, axis0: int, axis1: int) -> torch.Tensor:
    """Exchange two axes."""
    return x.transpose(axis0, axis1)


def squeeze(x: torch.Tensor, axis: Axes = None) -> torch.Tensor:
    """Remove axes of size 1. Naming a larger one is an error in the classic profile."""
    axes = as_axes(axis)
    if axes is None:
        return x.squeeze()
    if is_classic() and any(x.size(each) != 1 for each in axes):
        raise ValueError(f"squeeze: axis {axis} must have size 1 in shape {tuple(x.shape)}.")
    return x.squeeze(axes)


def expand_dims(x: torch.Tensor, axis: int) -> torch.Tensor:
    """Insert an axis of size 1."""
    return x.unsqueeze(axis)


def can_broadcast(first: Sequence[int], second: Sequence[int]) -> bool:
    sizes = zip(reversed(first), reversed(second), strict=False)
    return all(a == b or 1 in (a, b) for a, b in sizes)


def broadcast_to(x: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Repeat along new axes and those of size 1. A size of −1 stays as it is."""
    try:
        return x.expand(tuple(shape))
    except RuntimeError as error:
        raise ValueError(f"Shape {tuple(x.shape)} does not broadcast to {tuple(shape)}.") from error


def expand_as(x: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Broadcast to another tensor's shape."""
    return broadcast_to(x, other.shape)


def tile(x: torch.Tensor, *reps: Any) -> torch.Tensor:
    """Repeat the whole tensor so many times along each axis."""
    return x.tile(as_varargs(reps))


def repeat(
    x: torch.Tensor, *positional: Any, repeats: Any = None, axis: int | None = None
) -> torch.Tensor:
    """Repeat each element, as NumPy does. In the current profile, bare counts tile instead."""
    if not is_classic() and repeats is None and axis is None:
        return x.repeat(as_varargs(positional))
    given = [*positional, *(each for each in (repeats, axis) if each is not None)]
    if not 1 <= len(given) <= 2:
        raise TypeError("repeat takes 'repeats' and 'axis'. To repeat whole tensors, use tile.")
    repeats, axis = (*given, None)[:2]
    counts = repeats if checks.is_int(repeats) else torch.as_tensor(repeats, device=x.device)
    try:
        return x.repeat_interleave(counts, axis)
    except RuntimeError as error:
        expected = "a count of 0 or more, or one for each element along the axis"
        raise ValueError(checks.complaint("repeat", "repeats", expected, repeats)) from error


def resize(x: torch.Tensor, *new_shape: Any) -> torch.Tensor:
    """Return the elements in another shape, cut short or filled up with zeros."""
    shape = as_varargs(new_shape)
    size = math.prod(shape)
    return torch.cat([x.flatten(), x.new_zeros(max(size - x.numel(), 0))])[:size].reshape(shape)


@selection.moving_bits
def flip(x: torch.Tensor, axis: Axes) -> torch.Tensor:
    """Reverse the order along these axes."""
    return x.flip(as_axes(axis) or ())


def diagonal(x: torch.Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> torch.Tensor:
    """Return a diagonal of two axes, as the last axis."""
    return x.diagonal(offset, axis1, axis2)


def narrow(x: torch.Tensor, axis: int, start: int, length: int) -> torch.Tensor:
    """Return `length` elements along an axis."""
    if not (-x.size(axis) <= start <= x.size(axis) and 0 <= length <= _rest(x.size(axis), start)):
        raise ValueError(
            f"{length} elements from {start} do not fit axis {axis} of shape {tuple(x.shape)}."
        )
    return x.narrow(axis, start, length)


def split(x: torch.Tensor, split_size_or_sections: int | Sequence[int], axis: int = 0) -> Pieces:
    """Cut into pieces of one size, the last perhaps smaller, or of the listed sizes."""
    sizes = split_size_or_sections
    if (sizes < 1) if isinstance(sizes, int) else (sum(sizes) != x.size(axis)):
        expected = f"a size above 0, or sizes that add up to {x.size(axis)}"
        raise ValueError(checks.complaint("split", "split_size_or_sections", expected, sizes))
    return x.split(sizes if isinstance(sizes, int) else list(sizes), axis)


def chunk(x: torch.Tensor, chunks: int, axis: int = 0) -> Pieces:
    """Cut into at most `chunks` pieces."""
    return x.chunk(checks.integer("chunk", "chunks", chunks, 1), axis)


def unbind(x: torch.Tensor, axis: int = 0) -> Pieces:
    """Return the slices along an axis."""
    return x.unbind(axis)


def gather(
    x: torch.Tensor, input_indices: torch.Tensor, axis: int, batch_dims: int = 0
) -> torch.Tensor:
    """Pick slices along an axis, as NumPy's `take` does. This is not torch's `gather`."""
    if not isinstance(input_indices, torch.Tensor) or not is_integer(input_indices.dtype):
        raise TypeError(
            checks.complaint("gather", "input_indices", "a Tensor of integers", input_indices)
        )
    x.size(axis)  # Raises if there is no such axis.
    return selection.gather(x, input_indices, axis, batch_dims)


def take(
    x: torch.Tensor, indices: Any, axis: int | None = None, mode: str | None = None
) -> torch.Tensor:
    """`gather`, by default from the flattened tensor. `mode` can "clip" or "wrap" the indices."""
    x, axis = (x.flatten(), 0) if axis is None else (x, axis)
    return gather(x, _within("take", indices, x.size(axis), mode, x.device), axis)


def choose(x: torch.Tensor, choices: Any, mode: str | None = None) -> torch.Tensor:
    """Take each element from the one of `choices` that the value in its place numbers."""
    options = [placed(choice, x.device) for choice in choices]
    which, *options = torch.broadcast_tensors(x, *options)
    mode = mode or ("clip" if is_served() else "raise")
    which = which.clamp_min(0) if mode == "clip" else which
    which = _within("choose", which, len(options), mode, x.device)
    return torch.stack(options).gather(0, which.long().unsqueeze(0)).squeeze(0)


def fill(x: torch.Tensor, value: Any) -> torch.Tensor:
    """Return a new tensor like this one, full of a number. This one is not changed."""
    number = value.item() if isinstance(value, torch.Tensor) else value
    return torch.full_like(x, overflowed(number, x.dtype))


def with_item(x: torch.Tensor, *args: Any) -> torch.Tensor:
    """Return a copy with one element replaced: give (flat index or tuple, value)."""
    index, value = (0, args[0]) if len(args) == 1 and x.numel() == 1 else args
    changed = x.clone(memory_format=torch.contiguous_format)
    (changed if isinstance(index, tuple) else changed.view(-1))[index] = value
    return changed


@selection.moving_bits
def lower_triangle(x: torch.Tensor, diagonal: int = 0) -> torch.Tensor:
    """Zero what lies above a diagonal."""
    return x.tril(diagonal)


@selection.moving_bits
def upper_triangle(x: torch.Tensor, diagonal: int = 0) -> torch.Tensor:
    """Zero what lies below a diagonal."""
    return x.triu(diagonal)


def _rest(size: int, start: int) -> int:
    return -start if start < 0 else size - start


def _within(
    owner: str, indices: Any, size: int, mode: str | None, device: torch.device
) -> torch.Tensor:
    positions = placed(indices, device)
    if not is_integer(positions.dtype):
        raise TypeError(checks.complaint(owner, "indices", "integers", indices))
    positions = positions.long()
    if mode is None and not is_served():
        return positions  # `gather` checks them.
    if checks.one_of(owner, "mode", mode or "clip", ("clip", "wrap", "raise")) == "wrap":
        return positions % size
    if mode == "raise":
        refuse_outside(owner, (positions < -size) | (positions >= size), positions, (size,))
    return selection.counted_from_start(positions, size).clamp(0, size - 1)
