"""Indexing and assignment by NumPy's rules, where torch's differ."""

from collections.abc import Iterator
from typing import Any

import torch

from labkit.kernels.arithmetic import is_integer
from labkit.kernels.arrangement import flip
from labkit.kernels.bounds import checked, for_reading, nan_where
from labkit.runtime import checks

Index = tuple[Any, ...]  # Of ints, slices, None, Ellipsis and torch tensors.


def select(x: torch.Tensor, index: Index) -> torch.Tensor:
    """Return `x[index]`."""
    index, reversed_axes = _for_torch(x, index)
    source = flip(x, reversed_axes) if reversed_axes else x
    if x.is_cpu:
        return source[index]
    items, doubts = list(index), []
    for place, size in _arrays_in(x, index):
        items[place], is_outside = for_reading("Indexing", x, index[place], size, -size)
        doubts += [] if is_outside is None else [is_outside.any()]
    return nan_where(torch.stack(doubts).any() if doubts else None, source[tuple(items)])


def safe_to_write(x: torch.Tensor, index: Index) -> Index:
    items = list(index)
    for place, size in () if x.is_cpu else _arrays_in(x, index):
        items[place] = checked("Indexing", x, index[place], size, -size)
    return tuple(items)


def _arrays_in(x: torch.Tensor, index: Index) -> Iterator[tuple[int, int]]:
    """Yield where the index has an array of positions, and the size of the axis that they name."""
    axis, spare = 0, x.dim() - sum(map(_axes_used, index))
    for place, item in enumerate(index):
        is_array = isinstance(item, torch.Tensor) and item.dim() and item.element_size() > 1
        if is_array and axis < x.dim():
            yield place, x.shape[axis]
        axis += spare if item is Ellipsis else _axes_used(item)


def numbers_rows(x: torch.Tensor, index: torch.Tensor) -> bool:
    """Tell whether `index` is an array of row numbers, and `x` has rows."""
    return bool(x.dim() and len(x) and index.dim()) and is_integer(index.dtype)


def assign(x: torch.Tensor, index: Index, value: torch.Tensor | complex) -> None:
    """Do `x[index] = value`."""
    index, reversed_axes = _for_torch(x, index)
    target, index = flip(x, reversed_axes) if reversed_axes else x, safe_to_write(x, index)
    try:
        target[index] = value  # type: ignore[assignment]
    except RuntimeError as error:
        place, given = tuple(target[index].shape), tuple(getattr(value, "shape", ()))
        if "size" not in str(error) and "shape" not in str(error):
            raise
        raise ValueError(
            f"A value of shape {given} does not broadcast to the indexed part, of shape {place}."
        ) from error
    if reversed_axes:
        x.copy_(flip(target, reversed_axes))


def _for_torch(x: torch.Tensor, index: Index) -> tuple[Index, list[int]]:
    """Return an index that torch reads as NumPy would, once the listed axes are reversed."""
    if sum(item is Ellipsis for item in index) > 1:
        raise IndexError("An index can hold only one '...'.")
    spare = x.dim() - sum(map(_axes_used, index))
    if spare < 0:
        raise IndexError(f"Too many indices for a tensor of shape {tuple(x.shape)}.")
    has_arrays = any(isinstance(item, torch.Tensor) and item.dim() for item in index)
    axis, items, reversed_axes = 0, [], []
    for item in index:
        used = spare if item is Ellipsis else _axes_used(item)
        if isinstance(item, slice) and item.step is not None and item.step < 0:
            last = x.shape[axis] - 1
            start, stop, step = item.indices(last + 1)
            item = slice(last - start, last - stop, -step)
            reversed_axes.append(axis)
        elif isinstance(item, torch.Tensor) and item.dtype is not torch.bool:
            item = item.long()  # torch would read uint8 positions as a mask.
            item = item.reshape(1) if has_arrays and not item.dim() else item
        elif has_arrays and checks.is_int(item):
            # Beside arrays NumPy counts an int as one too, which decides where their axes go.
            if not -x.shape[axis] <= item < x.shape[axis]:
                raise IndexError(f"The index {item} is out of bounds for the size {x.shape[axis]}.")
            item = torch.full((1,), item, device=x.device)
        items.append(item)
        axis += used
    return tuple(items), reversed_axes


def _axes_used(item: Any) -> int:
    if isinstance(item, slice) or checks.is_int(item):
        return 1
    if item is None or item is Ellipsis or isinstance(item, bool):
        return 0
    if isinstance(item, torch.Tensor) and item.dtype is torch.bool:
        return item.dim()
    if isinstance(item, torch.Tensor) and (is_integer(item.dtype) or not item.numel()):
        return 1
    got = f"a tensor of {item.dtype}" if isinstance(item, torch.Tensor) else checks.describe(item)
    raise IndexError(
        f"An index is made of ints, slices, None, '...', and lists or tensors of ints or bools, "
        f"but got {got}."
    )
