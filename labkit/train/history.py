"""The record of a model's training, a row for each step."""

import itertools
import math
import numbers
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from labkit.core.calling import first_tensor
from labkit.core.tensor import to_torch
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    import pandas as pd

VALIDATION_LOSS = "val_loss"

_COLUMN_TYPES = {
    "epoch": np.int64,
    "loss": np.float64,
    "lr": np.float32,
    "seconds": np.float64,
    "loss_scale": np.float64,
    "overflow": np.bool_,
}
_SCALING_COLUMNS = ("loss_scale", "overflow")
_MOST_PENDING = 256


def loss_of(outputs: Any) -> torch.Tensor | float:
    """Return the mean of a step's first output, still on its device; NaN if it gave none."""
    first = first_tensor((outputs,))
    if first is None:
        return float(outputs) if isinstance(outputs, numbers.Real) else math.nan
    data = to_torch(first).detach()
    return data.float().mean() if data.dim() else data


class StepLog:
    """Losses and rates stay on the device until someone looks, and are then read in one batch."""

    def __init__(self) -> None:
        self._columns: dict[str, Array] = {
            name: np.empty(1024, dtype) for name, dtype in _COLUMN_TYPES.items()
        }
        self._stored = 0
        self._pending: list[tuple[torch.Tensor | float, ...]] = []
        # For each evaluated step, counted from 1, the figures by column name.
        self.evaluations: dict[int, dict[str, float]] = {}

    def __len__(self) -> int:
        return self._stored + len(self._pending)

    def append(
        self,
        epoch: int,
        loss: torch.Tensor | float,
        rate: torch.Tensor | float,
        seconds: float,
        loss_scale: torch.Tensor | float = math.nan,
        overflow: torch.Tensor | bool = False,
    ) -> None:
        self._pending.append((epoch, loss, rate, seconds, loss_scale, overflow))
        if len(self._pending) >= _MOST_PENDING:
            self._store_pending()

    def add_evaluation(self, results: Mapping[str, Any]) -> None:
        """Attach the results that are single numbers to the latest step.

        None is overwritten: a second `acc` for one step becomes `acc_2`.
        """
        if not len(self):
            return
        figures = self.evaluations.setdefault(len(self), {})
        for name, value in results.items():
            number = np.asarray(value) if np.isscalar(value) or hasattr(value, "shape") else None
            if number is not None and number.size == 1 and number.dtype.kind in "biuf":
                column = f"val_{name}" if name == "step" or name in _COLUMN_TYPES else name
                spellings = (f"{column}_{n}" if n > 1 else column for n in itertools.count(1))
                figures[next(each for each in spellings if each not in figures)] = float(
                    number.item()
                )

    def snapshot(self) -> "StepLog":
        """Return the log as it is now. Stored steps never change, so their memory is shared."""
        frozen = StepLog()
        frozen._columns = {name: self.column(name) for name in _COLUMN_TYPES}
        frozen._stored, frozen.evaluations = len(self), dict(self.evaluations)
        return frozen

    def column(self, name: str) -> Array:
        self._store_pending()
        return self._columns[name][: self._stored]

    def last(self, name: str) -> Any:
        """Return a column's latest value, or 0."""
        return self.column(name)[-1].item() if len(self) else 0

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = {"step": np.arange(1, len(self) + 1)}
        hidden = _SCALING_COLUMNS if np.isnan(self.column("loss_scale")).all() else ()
        columns |= {name: self.column(name) for name in _COLUMN_TYPES if name not in hidden}
        for step, figures in self.evaluations.items():
            for name, value in figures.items():
                if name not in columns:
                    columns[name] = np.full(len(self), np.nan)
                columns[name][step - 1] = value
        return pd.DataFrame(columns, copy=True)

    def _store_pending(self) -> None:
        if not self._pending:
            return
        start, stop = self._stored, len(self)
        for name, values in zip(_COLUMN_TYPES, zip(*self._pending, strict=True), strict=True):
            if stop > len(self._columns[name]):
                self._columns[name] = np.resize(self._columns[name], 2 * stop)
            self._columns[name][start:stop] = _read_back(values)
        self._stored, self._pending = stop, []


def _read_back(values: tuple[Any, ...]) -> list[Any]:
    if all(isinstance(value, torch.Tensor) for value in values):
        return torch.stack(values).tolist()
    return [float(value) for value in values]
