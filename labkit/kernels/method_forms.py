"""Kernels for the methods of `Tensor` whose arguments differ from any operator's."""

from collections.abc import Callable
from typing import Any

import torch

from labkit.kernels import arrangement, indexing, random_draws, reductions, selection
from labkit.kernels.arithmetic import overflowed, signed
from labkit.kernels.bounds import checked, require
from labkit.runtime import checks
from labkit.runtime.dtypes import as_dtype
from labkit.runtime.settings import is_classic


def index_select(x: torch.Tensor, axis: int, index: torch.Tensor) -> torch.Tensor:
    """Pick the slices that a vector numbers."""
    if index.dim() != 1:
        raise ValueError(checks.complaint("index_select", "index", "a vector", index))
    return selection.gather(x, index, axis)


def masked_select(x: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    """Return, as a vector, the elements where the mask holds."""
    return x.masked_select(mask)


def masked_scatter(x: torch.Tensor, mask: torch.Tensor, tensor: torch.Tensor) -> torch.Tensor:
    """Return a copy that has the elements of `tensor`, in turn, where the mask holds."""
    if not x.is_cpu:
        count = torch.broadcast_tensors(mask, x)[0].sum()
        require(count <= tensor.numel(), "masked_scatter: the mask has more places than values.")
    return x.masked_scatter(mask, tensor)


def index_fill(x: torch.Tensor, axis: int, index: torch.Tensor, value: Any) -> torch.Tensor:
    """Return a copy with the listed slices set to one value."""
    return x.index_fill(
        axis, selection.places_to_write("index_fill", x, axis, index), overflowed(value, x.dtype)
    )


def index_add(
    x: torch.Tensor, axis: int, index: torch.Tensor, source: torch.Tensor, *, alpha: Any = 1
) -> torch.Tensor:
    """Return a copy with alpha · source added to the listed slices."""
    index = checked("index_add", x, index, x.size(axis) if x.dim() else 1)
    return x.index_add(axis, index, source, alpha=alpha)


def index_put(
    x: torch.Tensor, indices: Any, values: torch.Tensor, accumulate: bool = False
) -> torch.Tensor:
    """Return a copy after `copy[indices] = values`, or after adding them."""
    return x.index_put(indexing.safe_to_write(x, tuple(indices)), values, accumulate)


def fill_diagonal(x: torch.Tensor, fill_value: Any, wrap: bool = False) -> torch.Tensor:
    """Return a copy with one value on the main diagonal."""
    return x.clone().fill_diagonal_(overflowed(fill_value, x.dtype), wrap)


def scatter_by(how: selection.Combination) -> Callable[..., torch.Tensor]:
    def combine(x: torch.Tensor, indices: torch.Tensor, updates: torch.Tensor) -> torch.Tensor:
        """Return a copy with `updates` combined into the slices at the coordinates `indices`."""
        return selection.scatter_nd(f"scatter_{how}", x, indices, updates, how)

    return combine


def segments_by(how: selection.Combination) -> Callable[..., torch.Tensor]:
    def combine(x: torch.Tensor, segment_ids: torch.Tensor, num_segments: int) -> torch.Tensor:
        """Combine the slices that have the same id."""
        owner = f"unsorted_segment_{how}"
        return selection.reduce_segments(owner, x, segment_ids, int(num_segments), how)

    return combine


def expand(x: torch.Tensor, *size: Any) -> torch.Tensor:
    """Broadcast to a shape, in which −1 keeps a size."""
    is_tensor = len(size) == 1 and isinstance(size[0], torch.Tensor)
    return arrangement.broadcast_to(
        x, size[0].tolist() if is_tensor else arrangement.as_varargs(size)
    )


def reshape_as(x: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Reshape to the shape of `other`."""
    return arrangement.reshape(x, other.shape)


def repeat_interleave(
    x: torch.Tensor, repeats: Any, axis: int | None = None, *, output_size: int | None = None
) -> torch.Tensor:
    """Repeat each slice by one count, or by its own. Without an axis, flatten first."""
    found = arrangement.repeat(x, repeats=repeats, axis=axis)
    if output_size not in (None, size := found.size(axis or 0)):
        expected = f"{size}, the sum of the counts"
        raise ValueError(
            checks.complaint("repeat_interleave", "output_size", expected, output_size)
        )
    return found


def roll(x: torch.Tensor, shifts: Any, axis: Any = None) -> torch.Tensor:
    """Shift along axes, with what leaves one end entering the other; by default as if flat."""
    return x.roll(shifts, () if axis is None else axis)


def rot90(x: torch.Tensor, k: int, axis: Any) -> torch.Tensor:
    """Turn by `k` right angles, from the first of two axes towards the second."""
    return x.rot90(k, axis)


def move_axis(x: torch.Tensor, source: Any, destination: Any) -> torch.Tensor:
    """Move axes to new places."""
    return x.movedim(source, destination)


def tensor_split(x: torch.Tensor, indices_or_sections: Any, axis: int = 0) -> arrangement.Pieces:
    """Cut into so many nearly equal pieces, or at the listed positions."""
    return x.tensor_split(indices_or_sections, axis)


def diagflat(x: torch.Tensor, offset: int = 0) -> torch.Tensor:
    """Make a matrix with all the elements on a diagonal."""
    return x.diagflat(offset)


def sum_to_size(x: torch.Tensor, *size: Any) -> torch.Tensor:
    """Undo broadcasting, by summing."""
    return x.sum_to_size(arrangement.as_varargs(size)).to(x.dtype)


def new_full(x: torch.Tensor, size: Any, fill_value: Any, *, dtype: Any = None) -> torch.Tensor:
    """Make a tensor that holds one value, by default of this one's type."""
    wanted = None if dtype is None else as_dtype(dtype).torch
    return x.new_full(arrangement.as_varargs((size,)), fill_value, dtype=wanted)


def new_zeros(x: torch.Tensor, size: Any, dtype: Any = None) -> torch.Tensor:
    """Make zeros, by default of this tensor's type."""
    return new_full(x, size, 0, dtype=dtype)


def new_ones(x: torch.Tensor, size: Any, dtype: Any = None) -> torch.Tensor:
    """Make ones, by default of this tensor's type."""
    return new_full(x, size, 1, dtype=dtype)


def new_empty(x: torch.Tensor, size: Any, *, dtype: Any = None) -> torch.Tensor:
    """Make a tensor whose values are yet to be set, by default of this one's type."""
    return new_zeros(x, size, dtype)


def splitting(axis: int) -> Callable[..., arrangement.Pieces]:
    def split(x: torch.Tensor, indices_or_sections: Any) -> arrangement.Pieces:
        return x.tensor_split(indices_or_sections, axis)

    split.__doc__ = f"`tensor_split` along axis {axis}."
    return split


def diag(input: torch.Tensor) -> torch.Tensor:
    """Spread a tensor of shape S over the diagonal of one of shape S + S."""
    if not input.dim():
        raise ValueError(checks.complaint("diag", "input", "of rank 1 or more", input))
    return input.diagflat().reshape(input.shape * 2)


def hardshrink(x: torch.Tensor, lambd: float = 0.5) -> torch.Tensor:
    """x where |x| > lambd, else 0."""
    return x.hardshrink(lambd)


def unique(
    x: torch.Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """Return the distinct values; on request also each element's place there, and their counts."""
    return x.detach().unique(sorted, return_inverse, return_counts, dim)


def unique_consecutive(
    input: torch.Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """Keep one of each run of equal values; on request also each one's run, and their lengths."""
    values, runs, counts = input.unique_consecutive(True, True, dim)
    extras = [runs] * return_inverse + [counts] * return_counts
    kind = selection.place_type(input) if is_classic() else torch.int64
    return (values, *(each.to(kind) for each in extras)) if extras else values


def select_scatter(input: torch.Tensor, src: torch.Tensor, axis: int, index: int) -> torch.Tensor:
    """Return a copy with one slice along an axis replaced."""
    return input.select_scatter(src, axis, index)


def slice_scatter(
    input: torch.Tensor,
    src: torch.Tensor,
    axis: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
) -> torch.Tensor:
    """Return a copy with `start:end:step` along an axis replaced."""
    return input.slice_scatter(src, axis, start, end, step)


def diagonal_scatter(
    input: torch.Tensor, src: torch.Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> torch.Tensor:
    """Return a copy with a diagonal of two axes replaced."""
    return input.diagonal_scatter(src, offset, dim1, dim2)


def index_copy(
    x: torch.Tensor, dim: int, index: torch.Tensor, tensor: torch.Tensor
) -> torch.Tensor:
    """Return a copy with the listed slices replaced."""
    return x.index_copy(dim, selection.places_to_write("index_copy", x, dim, index), tensor)


def put(
    x: torch.Tensor, index: torch.Tensor, source: torch.Tensor, accumulate: bool = False
) -> torch.Tensor:
    """Return a copy with the elements at flat positions replaced, or added to."""
    return x.put(selection.places_to_write("put", x.flatten(), 0, index), source, accumulate)


def nonzero(x: torch.Tensor, *, as_tuple: bool = False) -> Any:
    """Return the coordinates of what is not zero: a row for each, or a vector for each axis."""
    found = signed(x).nonzero()
    return found.unbind(1) if as_tuple else found


def argmax_with_value(
    x: torch.Tensor, axis: int | None = 0, keepdims: bool = False
) -> reductions.Pair:
    """Return (**maximum, index**): the other way round from `ops.ArgMaxWithValue`."""
    return reductions.maximum(x, axis=axis, keepdims=keepdims, return_indices=True)


def argmin_with_value(
    x: torch.Tensor, axis: int | None = 0, keepdims: bool = False
) -> reductions.Pair:
    """Return (**minimum, index**): the other way round from `ops.ArgMinWithValue`."""
    return reductions.minimum(x, axis=axis, keepdims=keepdims, return_indices=True)


def top_k(x: torch.Tensor, k: int, sorted: bool = True) -> reductions.Pair:
    """Return (the k largest values, int32 indices) along the last axis."""
    return reductions.top_k(x, k, sorted=sorted)


def softmax(x: torch.Tensor, axis: int, dtype: Any = None) -> torch.Tensor:
    """Return exp(x) / Σ exp(x) along an axis."""
    return x.softmax(axis, None if dtype is None else as_dtype(dtype, "softmax").torch)


def multinomial(
    x: torch.Tensor, num_samples: int, replacement: bool = True, seed: int | None = None
) -> torch.Tensor:
    """Draw int32 positions by each row's weights: by default **with** replacement."""
    generator = random_draws.generator_for("multinomial", seed)
    return random_draws.multinomial(x, num_samples, replacement, generator)
