"""Transforms of a column's values."""

import enum
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.arguments import as_array_dtype
from labkit.dataset.steps import as_block
from labkit.dataset.transform import Columns, Operator, Transform, gathered_columns
from labkit.runtime import checks
from labkit.runtime.dtypes import Array, bool_

Scalar = bool | int | float | str | bytes


class TypeCast(Transform):
    """Convert to a labkit or NumPy dtype.

    >>> TypeCast(np.int32)(np.array([1.9, -1.9]))
    array([ 1, -1], dtype=int32)
    """

    _is_elementwise = True

    def __init__(self, data_type: Any) -> None:
        self.data_type = as_array_dtype("TypeCast", "data_type", data_type)

    def _apply(self, rows: Array, chance: Array) -> Array:
        return rows.astype(self.data_type.numpy)


class OneHot(Transform):
    """Turn class numbers into rows with a 1 at that class, optionally smoothed.

    >>> OneHot(3)(np.int32(1))
    array([0, 1, 0], dtype=int32)
    """

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self.num_classes = checks.integer("OneHot", "num_classes", num_classes, 1)
        self.smoothing_rate = checks.number(
            "OneHot", "smoothing_rate", smoothing_rate, minimum=0, maximum=1
        )

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows.dtype.kind not in "iu":
            raise TypeError(f"OneHot: expected integer labels, but got {rows.dtype}.")
        wrong = rows[(rows < 0) | (rows >= self.num_classes)]
        if wrong.size:
            raise ValueError(
                f"OneHot: labels must be from 0 to {self.num_classes - 1}, but got {wrong[0]}."
            )
        labels = rows.reshape(len(rows), *(size for size in rows.shape[1:] if size != 1))
        if labels.ndim > 2:
            raise self._wrong_shape("one label or a vector of them", rows)
        hot = labels[..., None] == np.arange(self.num_classes)
        if self.smoothing_rate:
            return hot * (1 - self.smoothing_rate) + self.smoothing_rate / self.num_classes
        return hot.astype(rows.dtype)


class Fill(Transform):
    """Replace every value with `fill_value`, converted to the column's dtype."""

    def __init__(self, fill_value: Scalar) -> None:
        self.fill_value = checked_scalar("Fill", "fill_value", fill_value)

    def _apply(self, rows: Array, chance: Array) -> Array:
        return np.full(rows.shape, converted_for(rows, "Fill", "fill_value", self.fill_value))


class Relational(enum.IntEnum):
    """The comparisons of `Mask`."""

    EQ = 0
    NE = 1
    GT = 2
    GE = 3
    LT = 4
    LE = 5

    def __str__(self) -> str:
        return f"Relational.{self.name}"


class Mask(Transform):
    """Compare each value with `constant`, converted to the column's dtype.

    >>> Mask(Relational.GT, 1)(np.array([1, 2, 3]))
    array([False,  True,  True])
    """

    def __init__(self, operator: Relational, constant: Scalar, dtype: Any = bool_) -> None:
        self.operator = checks.instance(
            "Mask", "operator", operator, Relational, "a member of transforms.Relational"
        )
        self.constant = checked_scalar("Mask", "constant", constant)
        self.dtype = as_array_dtype("Mask", "dtype", dtype)

    def _apply(self, rows: Array, chance: Array) -> Array:
        compare = getattr(rows, f"__{self.operator.name.lower()}__")
        constant = converted_for(rows, "Mask", "constant", self.constant)
        return compare(constant).astype(self.dtype.numpy, copy=False)


def checked_scalar(owner: str, name: str, value: Any) -> Scalar:
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, int | float | str | bytes):
        raise TypeError(checks.complaint(owner, name, "a number, a bool, a str or bytes", value))
    return plain


def converted_for(rows: Array, owner: str, name: str, value: Scalar) -> Array:
    """Convert a setting to the rows' dtype. Text keeps its own length, and stays text."""
    scalar = np.array(value)
    kinds = {rows.dtype.kind, scalar.dtype.kind}
    if kinds.isdisjoint("US"):
        return scalar.astype(rows.dtype)
    if len(kinds) > 1:
        held = {"U": "a str", "S": "bytes"}.get(rows.dtype.kind, "a number")
        raise TypeError(checks.complaint(owner, name, f"{held}, like the column's values", value))
    return scalar


class Unique(Operator):
    """Give three columns: distinct values as they first appear, each value's place, and counts."""

    def _on_columns(self, columns: Columns, chance: Array) -> Columns:
        self._expect_columns(1, columns)
        rows = [self._of_row(row) for row in blocks.rows_of(as_block(columns)[0])]
        return gathered_columns(rows)

    def _of_row(self, row: Array) -> tuple[Array, ...]:
        values, firsts, places, counts = np.unique(row.ravel(), True, True, True)
        order = firsts.argsort()
        places = order.argsort()[places]
        return values[order], places.astype(np.int32), counts[order].astype(np.int32)
