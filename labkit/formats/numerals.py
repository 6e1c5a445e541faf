"""Numbers as the cells of a table spell them, with a decimal point or a decimal comma."""

import contextlib
import math
import re
from collections.abc import Iterable, Sequence

import numpy as np

from labkit.runtime.dtypes import Array

_MISSING = frozenset(("", "na", "n/a", "#n/a", "null", "none"))
# By decimal mark: a number whose thousands may be set apart by the other mark or by spaces.
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:[1-9]\d{{0,2}}(?:[{other} '\xa0\u202f]\d{{3}})+|\d+|(?=[{mark}]\d))"
        rf"(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_GROUPING = {mark: re.compile(rf"[^\d{mark}eE+-]") for mark in ".,"}
_UNITS = dict.fromkeys(map(ord, "$€£¥%"))


class CellError(ValueError):
    """A cell that is not the number it should be. `row` is its place among those given."""

    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row = row


def is_number(cell: str) -> bool:
    return bool(_possible_marks(cell))


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in (*_MISSING, "nan")


def amounts(cells: Sequence[str], decimal: str) -> Array:
    """Return each cell's finite number, with or without a sign such as `$` or `%`, or else NaN."""
    try:
        values = as_floats(cells, math.nan, decimal)
    except CellError:
        values = np.full(len(cells), np.nan)
        for row, cell in enumerate(cells):
            with contextlib.suppress(CellError):
                values[row] = _as_float(row, cell.translate(_UNITS), math.nan, decimal)
    return np.where(np.isfinite(values), values, np.nan)


def decimal_marks(cells: Iterable[str]) -> set[str]:
    """Return the decimal marks that some cell proves: `1,5` proves a comma, and `1,500` nothing."""
    return {marks[0] for marks in map(_possible_marks, cells) if len(marks) == 1}


def to_numbers(cells: Sequence[str], default: float, decimal: str | None) -> Array:
    """Return int32 for an int `default`, else float32. If it is NaN, cells may be missing.

    With `decimal` None, a cell that the two marks would read differently is refused.
    """
    values = as_floats(cells, default, decimal)
    is_int = isinstance(default, int)
    with np.errstate(over="ignore", invalid="ignore"):
        narrow = values.astype(np.int32 if is_int else np.float32)
    is_lost = narrow != values if is_int else np.isinf(narrow) & np.isfinite(values)
    if is_lost.any():
        remedy = "a float or text" if is_int else "text"
        raise CellError(
            int(is_lost.argmax()),
            f"does not fit {narrow.dtype}. Make the column {remedy} in 'column_defaults'.",
        )
    return narrow


def as_floats(cells: Sequence[str], default: float, decimal: str | None) -> Array:
    """As `to_numbers`, but as float64."""
    joined = "".join(cells)
    if "_" not in joined and (decimal == "." or "." not in joined):
        plain = [cell.replace(",", ".") for cell in cells] if decimal == "," else cells
        if math.isnan(default) and "" in plain:
            plain = [cell or "nan" for cell in plain]
        with contextlib.suppress(ValueError):
            return np.fromiter(map(float, plain), np.float64, len(cells))
    return np.array([_as_float(row, cell, default, decimal) for row, cell in enumerate(cells)])


def _as_float(row: int, cell: str, default: float, decimal: str | None) -> float:
    text = _tidied(cell)
    readings = {
        float(_GROUPING[mark].sub("", text).replace(mark, "."))
        for mark in decimal or ".,"
        if _SPELLINGS[mark].fullmatch(text)
    }
    if len(readings) == 1:
        return readings.pop()
    if readings:
        low, high = sorted(readings, key=abs)
        raise CellError(row, f"could be {low:g} or {high:g}. Give decimal=',' or decimal='.'.")
    if text.lower().lstrip("+-") in ("nan", "inf", "infinity") and text[1] not in "+-":
        return float(text)
    if text.lower() in _MISSING:
        if math.isnan(default):
            return math.nan
        raise CellError(
            row, "is a missing value. Fill it in, or make the column's default float('nan')."
        )
    if is_number(text):
        raise CellError(
            row,
            f"is not a number with the decimal mark {decimal!r}. Correct it, or give the other "
            "mark as 'decimal'.",
        )
    raise CellError(row, "is not a number. Correct it, or make the column's default ''.")


def _possible_marks(cell: str) -> list[str]:
    text = _tidied(cell)
    return [mark for mark, spelling in _SPELLINGS.items() if spelling.fullmatch(text)]


def _tidied(cell: str) -> str:
    return cell.strip().replace("−", "-")
