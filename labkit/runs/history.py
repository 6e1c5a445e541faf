"""The figures of a line of runs, with a row for each step."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    import pandas as pd

VALIDATION_LOSS = "val_loss"
FORMAT = 1  # Of the DataFrame's columns and `attrs`, which users store.

_COLUMN_TYPES = {
    "epoch": np.int32,
    "loss": np.float64,
    "lr": np.float32,
    "seconds": np.float64,
    "loss_scale": np.float32,
    "overflow": np.bool_,
}
COLUMNS = tuple(_COLUMN_TYPES)
_SCALING_COLUMNS = ("loss_scale", "overflow")
_WORDS = {
    "min": r"loss(?!less)|error|distance|perplexity|entropy"
    r"|(?<![a-z])(err|b?ce|mae|s?mape|r?msl?e|ppl|nll|[wc]er)(?![a-z])",
    "max": r"acc|precision|recall|score|(?<![a-z])(f1|r2|auc|m?iou|dice)(?![a-z])",
}


def modes_by_name(name: str) -> list[str]:
    """Return "min" if a figure's name says that lower is better, "max" if higher; both; or none."""
    return [mode for mode, words in _WORDS.items() if re.search(words, name.lower())]


class Series:
    """Figures that only some steps have, in 12 bytes each."""

    def __init__(self, steps: Any = (), values: Any = ()) -> None:
        self._steps, self._values = np.asarray(steps, np.uint32), np.asarray(values, np.float64)
        self._count = len(self._steps)

    @property
    def steps(self) -> Array:
        return self._steps[: self._count]

    @property
    def values(self) -> Array:
        return self._values[: self._count]

    def append(self, step: int, value: float) -> None:
        self._steps = _extended(self._steps, self._count, [step])
        self._values = _extended(self._values, self._count, [value])
        self._count += 1


class StepTable:
    """Rows never change once they are added, so tables that begin alike share their memory.

    Args:
        state: What `state` of another table returned.
    """

    def __init__(self, state: Mapping[str, Any] | None = None) -> None:
        columns, series = (state["columns"], state["evaluations"]) if state else ({}, {})
        self._columns: dict[str, Array] = {
            name: np.asarray(columns.get(name, ()), dtype) for name, dtype in _COLUMN_TYPES.items()
        }
        self._count = len(self._columns["epoch"])
        self.evaluations = {name: Series(*each) for name, each in series.items()}  # From step 1.

    def __len__(self) -> int:
        return self._count

    def __reduce__(self) -> tuple[Any, ...]:
        return StepTable, (self.state(),)

    def add_steps(self, columns: Mapping[str, Sequence[float]]) -> None:
        for name in COLUMNS:
            self._columns[name] = _extended(self._columns[name], self._count, columns[name])
        self._count += len(columns["epoch"])

    def add_figures(self, figures: Mapping[str, float]) -> None:
        """Attach them to the latest step. A second `acc` for one step becomes `acc_2`."""
        for name, value in figures.items():
            column = f"val_{name}" if name == "step" or name in COLUMNS else name
            spellings = (
                f"{column}_{count}" if count > 1 else column for count in itertools.count(1)
            )
            found = (self.evaluations.setdefault(each, Series()) for each in spellings)
            next(s for s in found if self._count not in s.steps[-1:]).append(self._count, value)

    def state(self) -> dict[str, Any]:
        return {
            "columns": {name: self.column(name) for name in COLUMNS},
            "evaluations": {name: (s.steps, s.values) for name, s in self.evaluations.items()},
        }

    def column(self, name: str) -> Array:
        return self._columns[name][: self._count]

    def last(self, name: str) -> Any:
        """Return a column's latest value, or 0."""
        return self.column(name)[-1].item() if self._count else 0

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = {"step": np.arange(1, len(self) + 1)}
        hidden = _SCALING_COLUMNS if np.isnan(self.column("loss_scale")).all() else ()
        columns |= {name: self.column(name) for name in COLUMNS if name not in hidden}
        for name, series in self.evaluations.items():
            columns[name] = np.full(len(self), np.nan)
            columns[name][series.steps - 1] = series.values
        return pd.DataFrame(columns, copy=True).astype({"epoch": np.int64})


def _extended(array: Array, count: int, values: Sequence[float]) -> Array:
    """Write after the first `count`. A shared array is full, so it is copied first."""
    stop = count + len(values)
    if stop > len(array):
        spare = np.empty_like(array, shape=max(len(values), count // 2))
        array = np.concatenate([array[:count], spare])
    array[count:stop] = values
    return array
