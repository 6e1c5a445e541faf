"""The record of a model's training, a row for each step."""

import copy
import itertools
import math
import numbers
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from labkit.core.calling import first_tensor
from labkit.core.tensor import Tensor, to_torch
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
COLUMNS = tuple(_COLUMN_TYPES)  # In the order of `StepLog.append`.
_SCALING_COLUMNS = ("loss_scale", "overflow")
_MOST_PENDING = 256
_WORDS = {
    "min": r"loss(?!less)|error|distance|perplexity|entropy"
    r"|(?<![a-z])(err|b?ce|mae|s?mape|r?msl?e|ppl|nll|[wc]er)(?![a-z])",
    "max": r"acc|precision|recall|score|(?<![a-z])(f1|r2|auc|m?iou|dice)(?![a-z])",
}


def modes_by_name(name: str) -> list[str]:
    """Return "min" if a figure's name says that lower is better, "max" if higher; both; or none."""
    return [mode for mode, words in _WORDS.items() if re.search(words, name.lower())]


def loss_in(outputs: Any) -> Any:
    """Return the part of a network's or a step's outputs that is its loss."""
    while not isinstance(outputs, Tensor | torch.Tensor):
        if isinstance(outputs, Mapping) and "loss" in outputs:
            outputs = outputs["loss"]
        elif isinstance(outputs, Mapping):
            terms = loss_terms_in(outputs)
            return sum(terms[1:], terms[0]) if terms else first_tensor((outputs,))
        elif isinstance(outputs, tuple | list) and outputs:
            outputs = getattr(outputs, "loss", outputs[0])
        else:
            break
    return outputs


def loss_terms_in(outputs: Mapping[Any, Any]) -> list[Any]:
    """Of the single numbers, return the total; or else the losses, as a detector names them."""
    named = {
        str(name).lower(): each
        for name, each in outputs.items()
        if isinstance(each, Tensor | torch.Tensor) and math.prod(each.shape) == 1
    }
    totals = [each for name, each in named.items() if re.fullmatch(r"(loss_)?total(_loss)?", name)]
    return totals if len(totals) == 1 else [each for name, each in named.items() if "loss" in name]


def loss_of(outputs: Any) -> torch.Tensor | float:
    """Return the mean of a step's loss, still on its device; NaN if it gave none."""
    loss = loss_in(outputs)
    if not isinstance(loss, Tensor | torch.Tensor):
        return float(loss) if isinstance(loss, numbers.Real) else math.nan
    data = to_torch(loss).detach()
    return data.float().mean() if data.dim() else data


class Series:
    """Figures that only some steps have, in 12 bytes each."""

    def __init__(self) -> None:
        self._steps: Array = np.empty(16, np.uint32)
        self._values: Array = np.empty(16)
        self._count = 0

    @property
    def steps(self) -> Array:
        return self._steps[: self._count]

    @property
    def values(self) -> Array:
        return self._values[: self._count]

    def append(self, step: int, value: float) -> None:
        if self._count == len(self._steps):
            self._steps, self._values = (_grown(self._steps), _grown(self._values))
        self._steps[self._count], self._values[self._count] = step, value
        self._count += 1


class StepLog:
    """Losses and rates stay on the device until someone looks, and are then read in one batch."""

    def __init__(self) -> None:
        self._columns: dict[str, Array] = {
            name: np.empty(1024, dtype) for name, dtype in _COLUMN_TYPES.items()
        }
        self._stored = 0
        self._pending: list[tuple[torch.Tensor | float, ...]] = []
        self.evaluations: dict[str, Series] = {}  # By column name. Steps count from 1.
        self.settings: dict[str, Any] = {}  # What was trained, and how.
        self.changes: list[dict[str, Any]] = []  # To the settings, on resuming.
        self.latest_run = ""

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
        for name, value in results.items():
            number = np.asarray(value) if np.isscalar(value) or hasattr(value, "shape") else None
            if number is not None and number.size == 1 and number.dtype.kind in "biuf":
                column = f"val_{name}" if name == "step" or name in _COLUMN_TYPES else name
                for count in itertools.count(1):
                    spelling = f"{column}_{count}" if count > 1 else column
                    if spelling not in self.evaluations:
                        self.evaluations[spelling] = Series()
                    if len(self) not in self.evaluations[spelling].steps[-1:]:
                        self.evaluations[spelling].append(len(self), number.item())
                        break

    def snapshot(self) -> "StepLog":
        """Return the log as it is now. Stored steps never change, so their memory is shared."""
        frozen = StepLog()
        frozen._columns = {name: self.column(name) for name in _COLUMN_TYPES}
        frozen.settings, frozen.changes = self.settings, self.changes
        frozen._stored, frozen.evaluations = (
            len(self),
            {name: copy.copy(series) for name, series in self.evaluations.items()},
        )
        return frozen

    def state_dict(self) -> dict[str, Any]:
        return {
            "columns": {name: self.column(name) for name in _COLUMN_TYPES},
            "evaluations": {name: (s.steps, s.values) for name, s in self.evaluations.items()},
            "settings": self.settings,
            "changes": self.changes,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._columns = {name: _grown(state["columns"][name]) for name in _COLUMN_TYPES}
        self._stored, self._pending = len(state["columns"]["epoch"]), []
        self.evaluations = {name: Series() for name in state["evaluations"]}
        for name, (steps, values) in state["evaluations"].items():
            for step, value in zip(steps.tolist(), values.tolist(), strict=True):
                self.evaluations[name].append(step, value)
        self.settings, self.changes = state["settings"], list(state.get("changes", ()))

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
        for name, series in self.evaluations.items():
            columns[name] = np.full(len(self), np.nan)
            columns[name][series.steps - 1] = series.values
        frame = pd.DataFrame(columns, copy=True).astype({"epoch": np.int64})
        frame.attrs = {"labkit_format": FORMAT, "settings": dict(self.settings)}
        if self.changes:
            frame.attrs["changes"] = copy.deepcopy(self.changes)
        return frame

    def _store_pending(self) -> None:
        if not self._pending:
            return
        start, stop = self._stored, len(self)
        for name, values in zip(_COLUMN_TYPES, zip(*self._pending, strict=True), strict=True):
            if stop > len(self._columns[name]):
                self._columns[name] = _grown(self._columns[name])
            self._columns[name][start:stop] = _read_back(values)
        self._stored, self._pending = stop, []


def _grown(array: Array) -> Array:
    return np.concatenate([array, np.empty_like(array, shape=max(len(array) // 2, _MOST_PENDING))])


def _read_back(values: tuple[Any, ...]) -> list[Any]:
    if all(isinstance(value, torch.Tensor) for value in values):
        return torch.stack(values).tolist()
    return [float(value) for value in values]
