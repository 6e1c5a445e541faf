"""Reshaping, reordering, repeating, joining and cutting."""

from typing import Any

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.kernels import arrangement as kernels
from labkit.kernels.arrangement import Pieces
from labkit.kernels.selection import from_start
from labkit.numpy.arguments import Array, Arrays, Shape, all_axes, common, giving_lists
from labkit.ops.base import function
from labkit.ops.forms import Function, published
from labkit.ops.inputs import IntOrInts, Ints
from labkit.runtime import checks


@function
def size(a: Array, axis: int | None = None) -> int:
    """Return the number of elements, in all or along an axis."""
    return a.numel() if axis is None else a.size(axis)


def array_str(a: Tensor) -> str:
    """Return the values as text."""
    return str(checks.instance("array_str", "a", a, Tensor))


@function
def reshape(x: torch.Tensor, new_shape: IntOrInts) -> torch.Tensor:
    """Give the elements another shape, in which one size may be −1."""
    return kernels.reshape(x, new_shape)


@function
def ravel(x: torch.Tensor) -> torch.Tensor:
    """Return the elements as a vector."""
    return x.reshape(-1)


@function
def expand_dims(a: torch.Tensor, axis: IntOrInts) -> torch.Tensor:
    """Insert axes of size 1, at these places of the result."""
    count = 1 if isinstance(axis, int) else len(axis)
    widened = a[(None,) * count]
    return widened.movedim(tuple(range(count)), all_axes("expand_dims", widened, axis))


@function
def squeeze(a: torch.Tensor, axis: IntOrInts | None = None) -> torch.Tensor:
    """Remove axes of size 1; by default all of them."""
    axes = all_axes("squeeze", a, axis)
    if axis is not None and any(a.shape[each] != 1 for each in axes):
        raise ValueError(f"squeeze: axis {axis} must have size 1 in shape {tuple(a.shape)}.")
    return a.squeeze(axes)


@function
def transpose(a: torch.Tensor, axes: IntOrInts | None = None) -> torch.Tensor:
    """Put the axes in the given order; by default reverse them."""
    return kernels.transpose(a) if axes is None else kernels.permute(a, axes)


@function
def swapaxes(x: torch.Tensor, axis1: int, axis2: int) -> torch.Tensor:
    """Exchange two axes."""
    return x.transpose(axis1, axis2)


@function
def moveaxis(a: torch.Tensor, source: IntOrInts, destination: IntOrInts) -> torch.Tensor:
    """Move axes to new places. The others keep their order."""
    return a.movedim(all_axes("moveaxis", a, source), all_axes("moveaxis", a, destination))


@function
def rollaxis(x: torch.Tensor, axis: int, start: int = 0) -> torch.Tensor:
    """Move an axis to just before the one that is now at `start`."""
    axis = from_start("rollaxis", axis, x.dim())
    checks.integer("rollaxis", "start", start, -x.dim(), x.dim())
    start += x.dim() if start < 0 else 0
    return x.movedim(axis, start - (axis < start))


def _at_least(rank: int) -> Function:
    name = f"atleast_{rank}d"

    def kernel(*arys: Array) -> Any:
        return getattr(torch, name)(*arys)

    return giving_lists(published(kernel, name, f"Give each tensor a rank of {rank} or more."))


atleast_1d, atleast_2d, atleast_3d = map(_at_least, (1, 2, 3))


@function
def broadcast_to(array: torch.Tensor, shape: Shape) -> torch.Tensor:
    """Repeat along new axes and those of size 1."""
    return kernels.broadcast_to(array, shape)


@giving_lists
@function
def broadcast_arrays(*args: Array) -> Pieces:
    """Broadcast tensors to one shape."""
    return torch.broadcast_tensors(*args)


@function
def tile(a: torch.Tensor, reps: Shape) -> torch.Tensor:
    """Repeat the whole tensor so many times along each of the last axes."""
    return a.tile(reps)


@function
def repeat(a: Array, repeats: IntOrInts, axis: int | None = None) -> torch.Tensor:
    """Repeat each slice by one count, or by its own. Without an axis, flatten first."""
    return kernels.repeat(a, repeats=repeats, axis=axis)


@function
def flip(m: torch.Tensor, axis: IntOrInts | None = None) -> torch.Tensor:
    """Reverse the order along axes; by default along all."""
    return kernels.flip(m, all_axes("flip", m, axis))


def flipud(m: Tensor) -> Tensor:
    """Reverse the order along the first axis."""
    return flip(m, 0)


def fliplr(m: Tensor) -> Tensor:
    """Reverse the order along the second axis."""
    return flip(m, 1)


@function
def roll(a: torch.Tensor, shift: IntOrInts, axis: IntOrInts | None = None) -> torch.Tensor:
    """Shift along axes, with what leaves one end entering the other; by default as if flat."""
    if axis is None:
        return a.roll(shift if isinstance(shift, int) else sum(shift))
    shifts, axes = ((each,) if isinstance(each, int) else each for each in (shift, axis))
    shifts = shifts * len(axes) if len(shifts) == 1 else shifts
    return a.roll(shifts, axes * len(shifts) if len(axes) == 1 else axes)


@function
def rot90(a: torch.Tensor, k: int = 1, axes: Ints = (0, 1)) -> torch.Tensor:
    """Turn by `k` right angles, from the first of two axes towards the second."""
    return a.rot90(k, axes)


@function
def tril(m: Array, k: int = 0) -> torch.Tensor:
    """Zero what lies above diagonal `k`. A vector is first repeated into a square."""
    return kernels.lower_triangle(m.expand(len(m), -1) if m.dim() == 1 else m, k)


@function
def triu(m: Array, k: int = 0) -> torch.Tensor:
    """Zero what lies below diagonal `k`. A vector is first repeated into a square."""
    return kernels.upper_triangle(m.expand(len(m), -1) if m.dim() == 1 else m, k)


@function
def diag(v: torch.Tensor, k: int = 0) -> torch.Tensor:
    """Return diagonal `k` of a matrix, or make a matrix with a vector on it."""
    return v.diag(k)


@function
def diagflat(v: torch.Tensor, k: int = 0) -> torch.Tensor:
    """Make a matrix with all the elements on diagonal `k`."""
    return v.diagflat(k)


@function
def diagonal(a: torch.Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> torch.Tensor:
    """Return a diagonal of two axes, as the last axis."""
    return a.diagonal(offset, axis1, axis2)


@function
def concatenate(arrays: Arrays, axis: int | None = 0) -> torch.Tensor:
    """Join along an axis or, if that is None, as vectors."""
    return torch.cat([x.reshape(-1) for x in arrays] if axis is None else arrays, axis or 0)


def append(arr: Tensor, values: Tensor, axis: int | None = None) -> Tensor:
    """Join two tensors along an axis; by default as vectors."""
    return concatenate((arr, values), axis)


@function
def stack(arrays: Arrays, axis: int = 0) -> torch.Tensor:
    """Join tensors of one shape along a new axis."""
    if any(each.shape != arrays[0].shape for each in arrays):
        shapes = sorted({tuple(each.shape) for each in arrays})
        raise ValueError(f"stack: the tensors must be of one shape, but got {shapes}.")
    return torch.stack(arrays, from_start("stack", axis, arrays[0].dim() + 1))


def _stacking(name: str, doc: str) -> Function:
    def kernel(tup: Arrays) -> torch.Tensor:
        return getattr(torch, name)(tup)

    return published(kernel, name, doc)


vstack = _stacking("vstack", "Join along the first axis. Vectors count as rows.")
hstack = _stacking("hstack", "Join along the second axis, or along the only one.")
dstack = _stacking("dstack", "Join along the third axis.")
column_stack = _stacking("column_stack", "Join along the second axis. Vectors count as columns.")


@function
def array_split(x: torch.Tensor, indices_or_sections: IntOrInts, axis: int = 0) -> Pieces:
    """Cut into so many nearly equal pieces, or at the listed positions."""
    return x.tensor_split(indices_or_sections, axis)


@function
def split(x: torch.Tensor, indices_or_sections: IntOrInts, axis: int = 0) -> Pieces:
    """Cut into so many equal pieces, or at the listed positions."""
    count, length = indices_or_sections, x.size(axis)
    if isinstance(count, int) and (count < 1 or length % count):
        expected = f"a divisor of {length}, or positions"
        raise ValueError(checks.complaint("split", "indices_or_sections", expected, count))
    return x.tensor_split(indices_or_sections, axis)


def vsplit(x: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """`split` along the first axis."""
    return split(x, indices_or_sections, 0)


def hsplit(x: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """`split` along the second axis, or along the only one."""
    return split(x, indices_or_sections, int(getattr(x, "ndim", 0) > 1))


def dsplit(x: Tensor, indices_or_sections: Any) -> tuple[Tensor, ...]:
    """`split` along the third axis."""
    return split(x, indices_or_sections, 2)


def apply_along_axis(func1d: Function, axis: int, arr: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    """Call a function on each vector along an axis. Its result's axes replace that one."""
    moved = moveaxis(arr, axis, -1)
    rows = moved.reshape(-1, moved.shape[-1])
    found = torch.stack(common(*(func1d(row, *args, **kwargs) for row in rows)))
    found, axis = found.reshape((*moved.shape[:-1], *found.shape[1:])), axis % arr.ndim
    own = range(arr.ndim - 1, found.dim())
    return wrap(found.movedim(tuple(own), tuple(range(axis, axis + len(own)))))


def apply_over_axes(func: Function, a: Tensor, axes: Any) -> Tensor:
    """Call `func(a, axis)` for each axis in turn, and restore an axis that it removes."""
    for axis in axes if isinstance(axes, tuple | list) else (axes,):
        found = func(a, axis)
        if a.ndim - found.ndim not in (0, 1):
            raise ValueError("apply_over_axes: 'func' may remove one axis at most.")
        a = found if found.ndim == a.ndim else expand_dims(found, axis)
    return a
