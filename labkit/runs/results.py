"""The few figures that sum a run up, for its row in a table."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from labkit.runs.history import StepTable, is_rate, modes_by_name
from labkit.runtime.dtypes import Array


def is_lower_better(name: str) -> bool:
    return "min" in modes_by_name(name)


def final_loss(losses: Array) -> float:
    """One batch says little, so this is the mean over the last twentieth of the steps."""
    with np.errstate(all="ignore"):
        return float(losses[-math.ceil(len(losses) / 20) :].mean())


def results_of(figures: Mapping[str, Array]) -> dict[str, float]:
    """Return the best and the last of each figure's values."""
    results = {}
    for name in sorted(figures, key=lambda name: (not is_rate(name), name != "loss")):
        values = np.asarray(figures[name], np.float64)
        if not len(values) or name == "loss_scale":
            continue
        if name == "loss":
            results["final loss"] = final_loss(values)
            continue
        best, pick = ("min", np.fmin) if is_lower_better(name) else ("max", np.fmax)
        digits = ".6g" if is_rate(name) else ""  # Rates are single precision.
        results[f"{best} {name}"] = float(format(pick.reduce(values), digits))
        results[f"last {name}"] = float(format(values[-1], digits))
    return results


def results_of_table(table: StepTable) -> dict[str, Any]:
    if not len(table):
        return {"steps": 0}
    epochs = table.last("epoch") + bool(table.column("epoch")[0] == 0)  # A loop may count from 0.
    figures = {name: table.column(name) for name in ("lr", "loss")[: 1 + table.has_loss]}
    figures |= {name: series.values for name, series in table.evaluations.items()}
    counts = {"steps": len(table), "epochs": epochs, "seconds": table.last("seconds")}
    return counts | results_of(figures)
