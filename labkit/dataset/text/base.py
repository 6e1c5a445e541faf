"""What text transforms share: working row by row, and reading a row as strings."""

import abc
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.transform import Columns, Operator, gathered_columns
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class RowByRow(Operator):
    """An operator whose rows seldom share a shape."""

    _input_count = 1

    @abc.abstractmethod
    def _on_row(self, *values: Array) -> tuple[Array, ...]:
        """Return one row of each output column."""

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        self._expect_columns(self._input_count, columns)
        rows = [self._on_row(*row) for row in zip(*map(blocks.rows_of, columns), strict=True)]
        return gathered_columns(rows)

    def _strings(self, row: Array) -> list[str]:
        """Return all of a row's strings. Bytes are read as UTF-8."""
        if row.size and row.dtype.kind not in "US":
            raise TypeError(f"{type(self).__name__}: expected text, but got {row.dtype}.")
        return to_str(row).ravel().tolist() if row.size else []

    def _require_axes(self, row: Array, counts: tuple[int, ...], expected: str) -> None:
        if row.ndim not in counts:
            raise self._wrong_shape(expected, row[None])


def as_text(strings: Any) -> Array:
    return np.array(strings, dtype=str)


def to_str(array: Array, encoding: str = "utf8") -> Array:
    """Decode an array of bytes. An array of strings is returned as it is."""
    checks.instance("to_str", "array", array, np.ndarray, "an array")
    return array if array.dtype.kind == "U" else np.char.decode(array, encoding)


def to_bytes(array: Array, encoding: str = "utf8") -> Array:
    """Encode an array of strings."""
    checks.instance("to_bytes", "array", array, np.ndarray, "an array")
    return np.char.encode(array, encoding)
