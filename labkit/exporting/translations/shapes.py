"""Reshaping, cutting, joining and picking."""

import itertools
from typing import Any

import numpy as np

from labkit.exporting.graph_builder import Builder, CannotHold, Ref
from labkit.exporting.recording import Value
from labkit.exporting.translations.table import translates


@translates("copy")
def _copy(b: Builder, old: Value, new: Value, non_blocking: bool = False) -> Ref:
    return _expand(b, new) if new.shape != old.shape else b.typed(new)


@translates("view", "_unsafe_view", "squeeze", "unsqueeze")
def _reshape(b: Builder, x: Value, *_: Any) -> Any:
    if x.dtype is not b.result.dtype:
        raise CannotHold("as another type")
    return x if x.shape == b.result.shape else b.op("Reshape", x, b.result.shape)


@translates("expand")
def _expand(b: Builder, x: Value, *_: Any, **options: Any) -> Ref:
    """−1 keeps an axis as it is, which holds for any batch size."""
    shape, y = b.result.shape, b.typed(x)
    if x.shape == shape:
        return y
    given = (0,) * (len(shape) - len(x.shape)) + x.shape
    sizes = tuple(-1 if old == new else new for old, new in zip(given, shape, strict=True))
    return b.op("BroadcastTo", y, sizes)


@translates("repeat")
def _repeat(b: Builder, x: Value, counts: list[int]) -> Ref:
    return b.op("Tile", x, counts)


@translates("permute")
def _permute(b: Builder, x: Value, axes: list[int]) -> Any:
    order = tuple(axis % len(axes) for axis in axes)
    return x if list(order) == sorted(order) else b.op("Transpose", x, order)


@translates("t", "transpose")
def _transpose(b: Builder, x: Value, one: int = 0, other: int = -1) -> Any:
    axes = list(range(len(x.shape)))
    if axes:
        axes[one], axes[other] = axes[other], axes[one]
    return _permute(b, x, axes)


@translates("slice")
def _slice(
    b: Builder, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    dim %= len(x.shape)
    is_to_end = end is None or end >= x.shape[dim]
    if not start and is_to_end and step == 1:
        return x
    zeros, untouched = (0,) * dim, 2**dim - 1  # A mask's bits leave those axes whole.
    bounds = (*zeros, start or 0), (*zeros, 0 if is_to_end else end), (*(1,) * dim, step)
    return b.op("StridedSlice", x, *bounds, untouched, untouched + is_to_end * 2**dim, 0, 0, 0)


@translates("select")
def _select(b: Builder, x: Value, dim: int, index: int) -> Ref:
    row = _slice(b, x, dim, index, index + 1 or None)
    return b.op("Squeeze", row, (dim % len(x.shape),))


@translates("split", "split_with_sizes", "unsafe_split")
def _split(b: Builder, x: Value, sizes: Any, dim: int = 0) -> list[Any]:
    ends = itertools.accumulate((part.shape[dim] for part in b.results), initial=0)
    return [_slice(b, x, dim, start, end) for start, end in itertools.pairwise(ends)]


@translates("unbind")
def _unbind(b: Builder, x: Value, dim: int = 0) -> list[Ref]:
    return [_select(b, x, dim, index) for index in range(x.shape[dim])]


@translates("cat")
def _cat(b: Builder, parts: list[Value], dim: int = 0) -> Ref:
    joined = [b.typed(part) for part in parts if part.shape != (0,)]
    return b.op("Concat", b.op("MakeTuple", *joined), dim)


@translates("stack")
def _stack(b: Builder, parts: list[Value], dim: int = 0) -> Ref:
    joined = b.op("MakeTuple", *map(b.typed, parts))
    return b.op("Stack", joined, axis=dim, num=len(parts), N=len(parts))


@translates("constant_pad_nd")
def pad(b: Builder, x: Value | Ref, sizes: list[int], fill: float = 0) -> Any:
    """`sizes` is (before, after) for each axis, from the last one back."""
    if not any(sizes):
        return x
    paddings = np.array(sizes, np.int64)
    return b.op("PadV3", x, paddings, b.typed(fill), mode="constant", paddings_contiguous=True)


@translates("index_select")
def _index_select(b: Builder, x: Value, dim: int, indices: Value) -> Ref:
    return b.op("Gather", x, indices, dim, 0)


@translates("embedding")
def _embedding(b: Builder, table: Value, indices: Value, *for_gradients: Any) -> Ref:
    return _index_select(b, table, 0, indices)


@translates("gather")
def _gather(b: Builder, x: Value, dim: int, indices: Value, sparse_grad: bool = False) -> Ref:
    return b.op("GatherD", x, dim, indices)
