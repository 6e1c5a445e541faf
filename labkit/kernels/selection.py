"""Reading and writing at the places that index tensors name.

A place outside the tensor is an error, or on a GPU may give NaN: see `bounds`. For a served
program, as on MindSpore's GPU build, such a place reads as zero and takes no write. Where that can
be seen it warns, and in the current profile it is an error.
"""

import functools
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch

from labkit.kernels.arithmetic import is_integer, signed
from labkit.kernels.bounds import checked, for_reading, is_free_to_read, nan_where, refuse_outside
from labkit.kernels.tracing import is_possible_to_read
from labkit.runtime import checks
from labkit.runtime.settings import is_classic, is_served

Combination = Literal["update", "add", "sub", "mul", "div", "min", "max"]
Kernel = Callable[..., torch.Tensor]

_SAME_WIDTH = {torch.uint16: torch.int16, torch.uint32: torch.int32, torch.uint64: torch.int64}
_REDUCTIONS = {"mul": "prod", "min": "amin", "max": "amax"}


def moving_bits(kernel: Kernel) -> Kernel:
    """Extend a kernel that only moves elements to the unsigned types that torch neglects."""

    @functools.wraps(kernel)
    def on_any_type(x: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        if x.dtype not in _SAME_WIDTH:
            return kernel(x, *args, **kwargs)
        return kernel(x.view(_SAME_WIDTH[x.dtype]), *args, **kwargs).view(x.dtype)

    return on_any_type


def from_start(owner: str, axis: int, rank: int, name: str = "axis") -> int:
    """Check an axis, and return it counted from the first."""
    if type(axis) is not int or not -rank <= axis < rank:
        axis = checks.integer(owner, name, axis, -rank, rank - 1)
    return axis % rank


@moving_bits
def gather(x: torch.Tensor, indices: torch.Tensor, axis: int, batch_dims: int = 0) -> torch.Tensor:
    """Pick slices along an axis. A negative index counts from the end."""
    axis = from_start("gather", axis, x.dim())
    batch_dims += indices.dim() if batch_dims < 0 else 0
    checks.integer("gather", "batch_dims", batch_dims, 0, min(axis, indices.dim()))
    if (batch := x.shape[:batch_dims]) != indices.shape[:batch_dims]:
        expected = f"of a shape that begins with {tuple(batch)}"
        raise ValueError(checks.complaint("gather", "input_indices", expected, indices))
    size, before, after = x.shape[axis], x.shape[:axis], x.shape[axis + 1 :]
    shape = (*before, *indices.shape[batch_dims:], *after)
    if not size and not is_served():
        refuse_outside("gather", torch.ones_like(indices, dtype=torch.bool), indices, (size,))
    if not size or not indices.numel():
        return x.new_zeros(shape)
    indices = indices.long()
    inside = indices.clamp(-size, size - 1)
    is_outside, inside = inside != indices, inside % size
    is_all_inside = _report_outside("gather", is_outside, indices, (size,), x)
    if batch_dims:
        x = x.reshape(batch.numel(), before[batch_dims:].numel(), size, after.numel())
        spread = (len(x), 1, -1, 1)
        picked = x.take_along_dim(inside.reshape(spread), 2)
    else:
        spread = (-1, *[1] * len(after))  # type: ignore[assignment]
        picked = x.index_select(axis, inside.reshape(-1))
    if not is_all_inside:
        picked = _filled(picked, is_outside.reshape(spread), _filler(x))
    return picked.reshape(shape)


@moving_bits
def gather_nd(x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Pick the slices whose coordinates lie along the last axis of `indices`."""
    return _slices_at(x, *_rows_at("gather_nd", x.shape, indices, read=x), _filler(x))


@moving_bits
def rows_or_zeros(table: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
    """Pick rows, where an index outside is meant to give zeros."""
    rows, _ = _rows_at("lookup", table.shape, indices.unsqueeze(-1), may_be_outside=True)
    return _slices_at(table, rows, 1, 0)


def checked_rows(owner: str, rows: torch.Tensor, ids: torch.Tensor, count: int) -> torch.Tensor:
    """Return the row that was made for each id, unless an id is too great. Negative ones pad."""
    if is_served() or _report_outside(owner, is_beyond := ids >= count, ids, (count,), rows):
        return rows
    return _filled(rows, is_beyond[..., None], math.nan) if rows.is_floating_point() else rows


def _slices_at(x: torch.Tensor, rows: torch.Tensor, depth: int, filler: float) -> torch.Tensor:
    table = x.reshape(x.shape[:depth].numel(), *x.shape[depth:])
    if not len(table):
        return x.new_zeros((*rows.shape, *x.shape[depth:]))
    picked = table.index_select(0, rows.clamp_max(len(table) - 1).reshape(-1))
    is_outside = (rows == len(table)).reshape((*rows.shape, *[1] * (x.dim() - depth)))
    return _filled(picked.reshape((*rows.shape, *x.shape[depth:])), is_outside, filler)


@moving_bits
def gather_elements(x: torch.Tensor, axis: int, index: torch.Tensor) -> torch.Tensor:
    """Pick single elements along an axis. An index outside is an error."""
    axis = from_start("gather_elements", axis, max(x.dim(), 1), "dim")
    size = x.shape[axis] if x.dim() else 1
    index, is_outside = for_reading("gather_elements", x, index.long(), size, -size)
    return nan_where(is_outside, x.gather(axis, counted_from_start(index, size)))


def places_to_write(owner: str, x: torch.Tensor, axis: int, indices: torch.Tensor) -> torch.Tensor:
    """Return checked places along an axis, counted from the start."""
    size = x.size(axis) if x.dim() else 1
    return counted_from_start(checked(owner, x, indices.long(), size, -size), size)


def counted_from_start(indices: torch.Tensor, size: int) -> torch.Tensor:
    indices = indices.long()
    return torch.where(indices < 0, indices + size, indices)


def scatter(
    owner: str, x: torch.Tensor, indices: torch.Tensor, updates: torch.Tensor, how: Combination
) -> torch.Tensor:
    """Return `x` with `updates` combined into the rows that `indices` numbers."""
    from_start(owner, 0, x.dim())
    return scatter_nd(owner, x, indices.unsqueeze(-1), updates, how)


def scatter_nd(
    owner: str,
    x: torch.Tensor,
    indices: torch.Tensor,
    updates: torch.Tensor,
    how: Combination,
    may_be_outside: bool = False,
) -> torch.Tensor:
    """Return `x` with `updates` combined into the slices at the coordinates in `indices`."""
    rows, depth = _rows_at(owner, x.shape, indices, may_be_outside)
    if updates.shape != (shape := (*rows.shape, *x.shape[depth:])):
        raise ValueError(checks.complaint(owner, "updates", f"of shape {shape}", updates))
    count, width = x.shape[:depth].numel(), x.shape[depth:].numel()
    table = signed(x).reshape(count, width)
    table = torch.cat([table, table.new_ones(1, width)])  # A spare row takes what is dropped.
    updates = updates.to(table.dtype).reshape(rows.numel(), width)
    return _combined(table, rows.reshape(-1), updates, how)[:-1].reshape(x.shape).to(x.dtype)


def reduce_segments(
    owner: str, x: torch.Tensor, ids: torch.Tensor, count: int, how: Combination
) -> torch.Tensor:
    """Combine the slices that have the same id. An empty segment holds the neutral value."""
    checks.integer(owner, "num_segments", count, 1)
    if x.shape[: ids.dim()] != ids.shape:
        expected = f"of a shape with which {tuple(x.shape)} begins"
        raise ValueError(checks.complaint(owner, "segment_ids", expected, ids))
    bounds: Any = (torch.iinfo if is_integer(x.dtype) else torch.finfo)(x.dtype)
    neutral = {"add": 0, "mul": 1, "min": bounds.max, "max": bounds.min}[how]
    # A negative id is the documented way to leave a slice out.
    ids = ids.long()
    _report_outside(owner, ids >= count, ids, (count,))
    segments = x.new_full((count, *x.shape[ids.dim() :]), neutral)
    return scatter_nd(owner, segments, ids.unsqueeze(-1), x, how, may_be_outside=True)


def unique(x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the distinct values in order of first appearance, and each element's place there."""
    flat = signed(x).reshape(-1)
    values, groups = flat.detach().unique(return_inverse=True)
    places = torch.arange(len(flat), device=x.device)
    first = places.new_zeros(len(values)).scatter_reduce(
        0, groups, places, "amin", include_self=False
    )
    first, order = first.sort()
    return flat[first].to(x.dtype), order.argsort()[groups].to(place_type(x))


def place_type(x: torch.Tensor) -> torch.dtype:
    """Return the type in which MindSpore gives places among the distinct values of `x`."""
    return torch.int64 if x.dtype is torch.int64 else torch.int32


def _rows_at(
    owner: str,
    shape: Sequence[int],
    indices: torch.Tensor,
    may_be_outside: bool = False,
    read: torch.Tensor | None = None,
) -> tuple[torch.Tensor, int]:
    """Number the slices that coordinates name. One outside gets the number after the last."""
    if not indices.dim() or indices.shape[-1] > len(shape):
        expected = f"coordinates, at most {len(shape)} along its last axis"
        raise ValueError(checks.complaint(owner, "indices", expected, indices))
    depth = indices.shape[-1]
    rows = indices.new_zeros(indices.shape[:-1], dtype=torch.int64)
    is_outside = rows.bool()
    for coordinate, size in zip(indices.long().unbind(-1), shape, strict=False):
        rows = rows * size + coordinate
        is_outside = is_outside | (coordinate < 0) | (coordinate >= size)
    if not may_be_outside:
        _report_outside(owner, is_outside, indices, shape[:depth], read)
    return rows.masked_fill(is_outside, math.prod(shape[:depth])), depth


def _report_outside(
    owner: str,
    is_outside: torch.Tensor,
    indices: torch.Tensor,
    sizes: Sequence[int],
    read: torch.Tensor | None = None,
) -> bool:
    """Return whether all indices are known to be inside. `read` is the tensor that they read."""
    is_worth_a_wait = not is_served() and (read is None or not read.is_floating_point())
    if not (is_possible_to_read if is_worth_a_wait else is_free_to_read)(is_outside):
        return False
    if not is_outside.any():
        return is_outside.is_cpu  # On a GPU a pass is the same whether or not it is checked.
    if not (is_served() and is_classic()):
        refuse_outside(owner, is_outside, indices, sizes)
    warnings.warn(
        f"{owner}: an index is outside the tensor. It reads as zero, and takes no write.",
        stacklevel=2,
    )
    return False


def _filler(x: torch.Tensor) -> float:
    return math.nan if x.is_floating_point() and not is_served() else 0


def _filled(x: torch.Tensor, is_outside: torch.Tensor, filler: float) -> torch.Tensor:
    is_on_gpu = not x.is_cpu and is_possible_to_read(x)
    return nan_where(is_outside, x) if is_on_gpu and filler else x.masked_fill(is_outside, filler)


def _combined(
    table: torch.Tensor, rows: torch.Tensor, updates: torch.Tensor, how: Combination
) -> torch.Tensor:
    if how == "update":
        return table.index_copy(0, rows, updates)
    if how in ("add", "sub"):
        return table.index_add(0, rows, updates if how == "add" else -updates)
    if how != "div":
        return table.scatter_reduce(0, rows[:, None].expand_as(updates), updates, _REDUCTIONS[how])
    is_whole = is_integer(table.dtype)
    wide = torch.promote_types(table.dtype, torch.int64 if is_whole else torch.float32)
    divisors = _combined(torch.ones_like(table, dtype=wide), rows, updates.to(wide), "mul")
    divisors = torch.cat([divisors[:-1], torch.ones_like(divisors[-1:])])
    return table.div(divisors, rounding_mode="trunc" if is_whole else None)
