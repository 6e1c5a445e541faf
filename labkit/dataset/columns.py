"""Users' arrays, lists and DataFrame columns, copied into the columns of a source."""

from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.blocks import Column
from labkit.runtime import checks


def as_column(origin: str, values: Any) -> Column:
    """Copy one column. `origin` says which it is, for errors."""
    if hasattr(values, "isna") and values.ndim == 1:
        values = _series_values(origin, values)
    if isinstance(values, list):
        return _from_list(origin, values)
    array = blocks.as_array(values, origin)
    if not array.ndim:
        raise TypeError(f"{origin} must be an array or a list, but got {checks.describe(values)}.")
    if array.dtype.kind in "mM":
        raise _holds_times(origin)
    return array.copy()


def _series_values(origin: str, series: Any) -> Any:
    """Return a pandas column's values. Missing numbers are NaN; nothing else may be missing."""
    import pandas as pd

    series = pd.Series(series)
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = pd.Series(np.asarray(series), series.index)
    if series.dtype == object:
        series = series.mask(series.isna(), np.nan).infer_objects()
    if series.dtype.kind in "mM":
        raise _holds_times(origin)
    is_missing = series.isna()
    if series.dtype.kind in "biufc":
        if not is_missing.any():
            return series.to_numpy(getattr(series.dtype, "numpy_dtype", None))
        floats = series.dtype.type if series.dtype.kind in "fc" else np.float64
        return series.to_numpy(floats, na_value=np.nan)
    if is_missing.any():
        raise ValueError(
            f"{origin} has {is_missing.sum():,} missing value(s), the first at index "
            f"{is_missing.idxmax()}. Fill them with fillna(), or drop their rows with dropna()."
        )
    return series.tolist()


def _from_list(origin: str, values: list[Any]) -> Column:
    if values and all(isinstance(value, str) for value in values):
        return np.array(values)
    rows = [blocks.as_array(row, f"{origin}, row {n},") for n, row in enumerate(values)]
    are_text = [row.dtype.kind in "US" for row in rows]
    if any(are_text) and not all(are_text):  # NumPy would turn the numbers into text.
        text, number = are_text.index(True), are_text.index(False)
        raise TypeError(
            f"{origin} mixes text and numbers: row {text} is {checks.describe(values[text])}, and "
            f"row {number} is {checks.describe(values[number])}. Convert them to one kind."
        )
    if any(row.dtype.kind in "mM" for row in rows):
        raise _holds_times(origin)
    if len({row.shape for row in rows}) > 1:
        return [row.copy() for row in rows]
    return np.array(rows)


def _holds_times(origin: str) -> TypeError:
    return TypeError(f"{origin} holds dates or durations. Convert them to numbers or to text.")
