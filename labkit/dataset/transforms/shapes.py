"""Transforms that cut, pad, join and copy columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.arguments import insist_on
from labkit.dataset.steps import as_block
from labkit.dataset.transform import Columns, Operator, Transform, gathered
from labkit.dataset.transforms.values import Scalar, checked_scalar, converted_for
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class Slice(Transform):
    """Select along each axis in turn, by an int, a list of ints or a slice. No axis is dropped.

    None, True and `...` each keep one whole axis.

    >>> Slice(1, slice(0, 2))(np.arange(6).reshape(2, 3))
    array([[3, 4]])
    """

    def __init__(self, *slices: Any) -> None:
        self.slices = tuple(map(_as_selection, slices))

    def _apply(self, rows: Array, chance: Array) -> Array:
        if len(self.slices) >= rows.ndim or rows.ndim == 1:
            raise self._wrong_shape(f"{max(1, len(self.slices))} axes or more", rows)
        selected = rows
        for axis, selection in enumerate(self.slices, 1):
            size = rows.shape[axis]
            if isinstance(selection, list) and not -size <= min(selection) <= max(selection) < size:
                raise self._wrong_shape(f"axis {axis - 1} to have the indices {selection}", rows)
            selected = selected[(*[slice(None)] * axis, selection)]
        return selected.copy()


class PadEnd(Transform):
    """Pad or cut the end of each axis to `pad_shape`, where None keeps an axis as it is.

    `pad_value` defaults to 0, or to "" for text.

    >>> PadEnd([4], 9)(np.array([1, 2]))
    array([1, 2, 9, 9])
    """

    def __init__(self, pad_shape: Sequence[int | None], pad_value: Scalar | None = None) -> None:
        if not isinstance(pad_shape, list | tuple):
            raise TypeError(checks.complaint("PadEnd", "pad_shape", "a list of sizes", pad_shape))
        insist_on(list, "PadEnd", pad_shape=pad_shape)
        self.pad_shape = [
            None if size is None else checks.integer("PadEnd", "pad_shape", size, 1)
            for size in pad_shape
        ]
        self.pad_value = (
            None if pad_value is None else checked_scalar("PadEnd", "pad_value", pad_value)
        )

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows.ndim - 1 != len(self.pad_shape):
            raise self._wrong_shape(f"{len(self.pad_shape)} axes, as in 'pad_shape'", rows)
        shape = [new or old for new, old in zip((None, *self.pad_shape), rows.shape, strict=True)]
        fill = np.zeros((), rows.dtype)
        if self.pad_value is not None:
            fill = converted_for(rows, "PadEnd", "pad_value", self.pad_value)
        padded = np.full(shape, fill, np.promote_types(rows.dtype, fill.dtype))
        shared = tuple(slice(min(sizes)) for sizes in zip(shape, rows.shape, strict=True))
        padded[shared] = rows[shared]
        return padded


class Concatenate(Operator):
    """Join vectors of one dtype: `prepend`, each input column, then `append`.

    >>> Concatenate(append=np.array([9]))(np.array([1, 2]), np.array([3]))
    array([1, 2, 3, 9])
    """

    def __init__(
        self, axis: int = 0, prepend: Array | None = None, append: Array | None = None
    ) -> None:
        self.axis = checks.integer("Concatenate", "axis", axis, -1, 0)
        self.prepend = _as_vector("prepend", prepend)
        self.append = _as_vector("append", append)

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        block = as_block(columns)
        stacks = [column for column in block if isinstance(column, np.ndarray)]
        if len(stacks) == len(block):
            return (self._joined(stacks),)
        rows = zip(*map(blocks.rows_of, block), strict=True)
        return (gathered([self._joined([each[None] for each in row])[0] for row in rows]),)

    def _joined(self, stacks: list[Array]) -> Array:
        for stack in stacks:
            if stack.ndim != 2:
                raise self._wrong_shape("vectors", stack)
        first, last = (
            [] if end is None else [np.broadcast_to(end, (len(stacks[0]), len(end)))]
            for end in (self.prepend, self.append)
        )
        parts = [*first, *stacks, *last]
        dtypes = [{"U": "str", "S": "bytes"}.get(p.dtype.kind, p.dtype.name) for p in parts]
        if len(set(dtypes)) > 1:
            raise TypeError(
                f"Concatenate: the parts must have one dtype, but have {', '.join(dtypes)}. "
                "Convert them first, with TypeCast or astype."
            )
        return np.concatenate(parts, axis=1)


class Duplicate(Operator):
    """Give a column twice. Name both in `output_columns`."""

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        self._expect_columns(1, columns)
        (column,) = columns
        return column, [row.copy() for row in column] if isinstance(column, list) else column.copy()


def _as_selection(given: Any) -> slice | list[int]:
    if given is None or given is Ellipsis or given is True:
        return slice(None)
    if isinstance(given, slice):
        bounds = (given.start, given.stop, given.step)
        if given.step != 0 and all(each is None or checks.is_int(each) for each in bounds):
            return given
    indices = given if isinstance(given, list) else [given]
    if not indices or not all(map(checks.is_int, indices)):
        expected = "ints, lists of ints, slices of ints with a step other than 0, None or ..."
        raise TypeError(checks.complaint("Slice", "slices", expected, given))
    return list(map(int, indices))


def _as_vector(name: str, value: Any) -> Array | None:
    if value is None:
        return None
    vector = checks.instance("Concatenate", name, value, np.ndarray, "a NumPy array")
    if vector.ndim != 1:
        raise ValueError(checks.complaint("Concatenate", name, "a vector", value))
    return vector.copy()
