"""Blocks: several rows at once, stored column by column. They are what flows through a plan."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence, ValuesView
from typing import Any

import numpy as np
import torch

from labkit.core.tensor import Tensor
from labkit.dataset.dict_values import DictValue
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served

# An array whose first axis is the rows; a list if the rows differ in shape or dtype.
Column = Array | list[Array]
Block = tuple[Column, ...]


def row_count(block: Block) -> int:
    return len(block[0])


def as_array(value: Any, origin: str) -> Array:
    """Convert one value of one row. `origin` says where it came from, for errors."""
    if isinstance(value, torch.Tensor):
        value = value.numpy(force=True)
    elif hasattr(value, "columns") and hasattr(value, "dtypes"):
        value = _frame_values(value, origin)
    try:
        array = value.asnumpy() if isinstance(value, Tensor) else np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{origin} gave a list whose items differ in length.") from error
    if array.dtype.hasobject:
        if array.size and all(isinstance(item, str) for item in array.flat):
            return array.astype(str)
        hint = " For one row of a DataFrame, use frame.iloc[[n]]." * hasattr(value, "iloc")
        raise TypeError(
            f"{origin} must give numbers, strings or arrays of them, but gave "
            f"{type(value).__name__}{' of Python objects' if array.ndim else ''}.{hint}"
        )
    return array


def as_value(value: Any, origin: str) -> Any:
    """Copy what user code gave, since it may fill the same buffer again for the next row."""
    if isinstance(value, dict) and is_served():
        return DictValue(value).copy()
    return as_array(value, origin).copy()


def as_row(value: Any, names: Sequence[str], origin: str) -> list[Array]:
    """Convert what user code gave for one row: a tuple with an item for each column."""
    values: Sequence[Any] = (value,)
    if isinstance(value, tuple) or _lists_columns(value, len(names)):
        values = tuple(value)
    if len(values) != len(names):
        raise ValueError(
            f"{origin} must give {len(names)} value(s), for the columns {list(names)}, "
            f"but gave {len(values)}."
        )
    return [as_value(each, origin) for each in values]


def _lists_columns(value: Any, count: int) -> bool:
    """A list may also be one column's vector, but never in MindSpore."""
    if not isinstance(value, list | range | Iterator | ValuesView):
        return False
    if count > 1 or is_served():
        return True
    return isinstance(value, list) and len(value) == 1 and isinstance(value[0], np.ndarray | Tensor)


def to_column(values: list[Array]) -> Column:
    is_stack = _are_alike(values, from_axis=0) and not isinstance(values[0], DictValue)
    return np.array(values) if is_stack else values


def from_rows(rows: Iterable[Sequence[Array]]) -> Block:
    return tuple(to_column(list(values)) for values in zip(*rows, strict=True))


def grouped(rows: Iterator[Sequence[Array]], count: int) -> Iterator[Block]:
    """Yield blocks of that many rows; the last may be shorter."""
    while group := list(itertools.islice(rows, count)):
        yield from_rows(group)


def rows_of(column: Column) -> Iterator[Array]:
    """Yield each row as an array, where NumPy would give a scalar."""
    if isinstance(column, list):
        return iter(column)
    return (column[index, ...] for index in range(len(column)))


def select(block: Block, which: Array | slice) -> Block:
    if isinstance(which, slice):
        return tuple(column[which] for column in block)
    return tuple(_picked(column, which) for column in block)


def _picked(column: Column, which: Array) -> Column:
    if isinstance(column, list):
        return [column[index] for index in which]
    # `take` is quicker, but would first copy a whole array that is stored in another way.
    is_plain = column.flags.c_contiguous and column.flags.aligned and which.dtype != bool
    return column.take(which, 0) if is_plain else column[which]


def join(blocks: Sequence[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    return tuple(_join_columns(parts) for parts in zip(*blocks, strict=True))


def from_owners(owners: Array, read: Callable[[int, Array], Block]) -> Block:
    """Return a row for each entry of `owners`; `read(owner, mask)` gives those of one owner."""
    parts = [read(owner, owners == owner) for owner in np.unique(owners).tolist()]
    if len(parts) == 1:
        return parts[0]
    return select(join(parts), np.argsort(np.argsort(owners, kind="stable")))


def with_positions(stream: Iterable[Block]) -> Iterator[tuple[Block, Array]]:
    """Yield each block with its rows' positions in the stream."""
    start = 0
    for block in stream:
        stop = start + row_count(block)
        yield block, np.arange(start, stop)
        start = stop


def regroup(blocks: Iterable[Block], rows: int) -> Iterator[Block]:
    """Yield the same rows in blocks of that many; the last may be shorter."""
    waiting: list[Block] = []
    count = 0
    for block in blocks:
        waiting.append(block)
        count += row_count(block)
        if count >= rows:
            whole, full = join(waiting), count - count % rows
            yield from (select(whole, slice(at, at + rows)) for at in range(0, full, rows))
            count -= full
            waiting = [select(whole, slice(full, None))] if count else []
    if count:
        yield join(waiting)


def _frame_values(frame: Any, origin: str) -> Array:
    """Return a DataFrame's numbers in one type. By itself it mixes bools and floats as objects."""
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise TypeError(f"{origin} must hold numbers, but its column {name!r} holds {dtype}.")
    values = frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan) if values.dtype.hasobject else values


def _join_columns(parts: Sequence[Column]) -> Column:
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts) and _are_alike(arrays, from_axis=1):
        return np.concatenate(arrays)
    return list(itertools.chain.from_iterable(map(rows_of, parts)))


def _are_alike(arrays: Sequence[Array], from_axis: int) -> bool:
    forms = {(array.shape[from_axis:], array.dtype) for array in arrays}
    return (
        len({(shape, dtype.kind if dtype.kind in "US" else dtype) for shape, dtype in forms}) == 1
    )
