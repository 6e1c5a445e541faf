"""Padding the rows of a batch to one shape."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.blocks import Column
from labkit.runtime import checks


@dataclasses.dataclass(frozen=True)
class Pad:
    """How one column is padded. None stands for the batch's longest, and for zero or no text."""

    shape: tuple[int | None, ...] | None = None
    value: Any = None  # A number or a string.
    is_in_front: bool = False  # As some tokenizers pad.

    def apply(self, name: str, column: Column, open_length: int | None = None) -> Column:
        """Pad or cut the rows. `open_length` is what a None within the shape stands for."""
        rows = list(blocks.rows_of(column))
        if isinstance(rows[0], dict):
            raise TypeError(f"Column '{name}' holds dicts, which cannot be padded.")
        ranks = {row.ndim for row in rows} | (set() if self.shape is None else {len(self.shape)})
        if len(ranks) > 1:
            raise ValueError(
                f"pad_info: the rows of column '{name}', and any shape given for it, need one "
                f"number of axes, but have {' and '.join(map(str, sorted(ranks)))}."
            )
        shape = [max(lengths) for lengths in zip(*(row.shape for row in rows), strict=True)]
        for axis, length in enumerate(self.shape or ()):
            shape[axis] = length or (shape[axis] if open_length is None else open_length)
        # NumPy makes an empty list float64, which says nothing about the column.
        dtypes = {row.dtype for row in rows if row.size} or {rows[0].dtype}
        if len(dtypes) > 1 and {dtype.kind for dtype in dtypes} not in ({"U"}, {"S"}):
            return rows  # Stacking them gives the error.
        fill = self._fill(name, np.result_type(*dtypes))
        padded = np.full((len(rows), *shape), fill)
        for number, row in enumerate(rows):
            corner = tuple(map(slice, map(min, row.shape, shape)))
            target = padded[number, ...]
            if self.is_in_front:
                target, row = np.flip(target), np.flip(row)
            target[corner] = row[corner]
        return padded

    def _fill(self, name: str, dtype: np.dtype[Any]) -> Any:
        if self.value is None:
            return np.zeros((), dtype)
        value = np.asarray(self.value)
        if value.dtype.kind in "US" or dtype.kind in "US":
            if value.dtype.kind == dtype.kind:
                return value.astype(np.result_type(value, dtype))
        elif dtype.kind not in "iu" or np.iinfo(dtype).min <= value.item() <= np.iinfo(dtype).max:
            return value.astype(dtype)
        raise ValueError(
            f"pad_info: column '{name}' holds {dtype}, so {self.value!r} cannot pad it."
        )


Padding = Mapping[str, Pad]


def as_padding(owner: str, pad_info: Any, columns: Sequence[str]) -> Padding:
    """Read a `pad_info` argument. An empty one pads every column."""
    expected = "a dict from column names to (shape, value)"
    if not isinstance(pad_info, Mapping):
        raise TypeError(checks.complaint(owner, "pad_info", expected, pad_info))
    padding = {}
    for name, entry in (pad_info or dict.fromkeys(columns)).items():
        checks.one_of(owner, "pad_info", name, columns)
        if entry is not None and not (isinstance(entry, tuple | list) and len(entry) == 2):
            raise TypeError(checks.complaint(owner, "pad_info", expected, pad_info))
        shape, value = entry or (None, None)
        if not isinstance(shape, tuple | list | None) or not (value is None or np.isscalar(value)):
            raise TypeError(checks.complaint(owner, "pad_info", expected, pad_info))
        if shape is not None:
            shape = tuple(
                None if length is None else checks.integer(owner, "pad_info", length, 1)
                for length in shape
            )
        padding[name] = Pad(shape, value)
    return padding
