"""The figures of a line of runs, with a row for each step."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    import pandas as pd

VALIDATION_LOSS = "val_loss"
EPSILON = "epsilon"  # What a private run has spent.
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


def further_rates(rates: Sequence[Any]) -> dict[str, Any]:
    """Name the rates of a run's second optimizer and of those after it."""
    return {f"lr_{number}": rate for number, rate in enumerate(rates, 2)}


def is_of_validation(name: str) -> bool:
    return (
        re.search(r"(?<![a-z])(val|valid|validation|test|eval|dev)(?![a-z])", name.lower())
        is not None
    )


def is_rate(name: str) -> bool:
    return re.fullmatch(r"lr(_\d+)?", name) is not None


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

    @property
    def last_step(self) -> int:
        return int(self._steps[self._count - 1]) if self._count else 0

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
        self._count = len(columns.get("epoch", ()))
        self.has_loss = "loss" in columns or not self._count  # A GAN names its losses otherwise.
        columns = {"loss": np.full(0 if self.has_loss else self._count, np.nan)} | columns
        self._columns: dict[str, Array] = {
            name: np.asarray(columns.get(name, ()), dtype) for name, dtype in _COLUMN_TYPES.items()
        }
        self.evaluations = {name: Series(*each) for name, each in series.items()}  # From step 1.
        # A branch validates its first step again, whose figures it has from its parent.
        self.settled: set[tuple[str, int]] = set()

    def __len__(self) -> int:
        return self._count

    def __reduce__(self) -> tuple[Any, ...]:
        return StepTable, (self.state(),), {"settled": self.settled}

    def add_steps(self, columns: Mapping[str, Any]) -> None:
        count, self.has_loss = len(columns["epoch"]), "loss" in columns
        for name in COLUMNS:
            values = columns[name] if name in columns else [np.nan] * count
            self._columns[name] = _extended(self._columns[name], self._count, values)
        self._count += count

    def add_figures(self, step: int, figures: Mapping[str, float]) -> None:
        """A second `acc` for one step becomes `acc_2`."""
        for name, value in figures.items():
            column = f"val_{name}" if name == "step" or name in COLUMNS else name
            if (column, step) in self.settled:
                continue
            spelling, count = column, 1
            while spelling in self.evaluations and self.evaluations[spelling].last_step == step:
                spelling = f"{column}_{(count := count + 1)}"
            if spelling not in self.evaluations:
                self.evaluations[spelling] = Series()
            self.evaluations[spelling].append(step, value)

    def state(self) -> dict[str, Any]:
        return {
            "columns": {n: self.column(n) for n in COLUMNS if n != "loss" or self.has_loss},
            "evaluations": {name: (s.steps, s.values) for name, s in self.evaluations.items()},
        }

    def copy(self) -> "StepTable":
        """The two share the rows so far."""
        table = StepTable(self.state())
        table.settled = self.settled
        return table

    def until(self, step: int) -> "StepTable":
        """Return the rows up to `step`, without a copy."""
        state = self.state()
        columns = {name: each[:step] for name, each in state["columns"].items()}
        series = {
            name: (steps[:count], values[:count])
            for name, (steps, values) in state["evaluations"].items()
            if (count := steps.searchsorted(step, "right"))
        }
        return StepTable({"columns": columns, "evaluations": series})

    def column(self, name: str) -> Array:
        return self._columns[name][: self._count]

    def last(self, name: str) -> Any:
        """Return a column's latest value, or 0."""
        return self.column(name)[-1].item() if self._count else 0

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = {"step": np.arange(1, len(self) + 1)}
        hidden = _SCALING_COLUMNS if np.isnan(self.column("loss_scale")).all() else ()
        columns |= {n: each for n, each in self.state()["columns"].items() if n not in hidden}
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
