"""What callbacks share that wait for a figure to stop improving."""

from typing import Any

import numpy as np

from labkit.runs.history import VALIDATION_LOSS, modes_by_name
from labkit.runtime import checks
from labkit.runtime.pitfalls import refuse
from labkit.runtime.strict_arguments import check_arguments
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.step.outputs import loss_of


class PlateauCallback(Callback):
    """Follows one figure from epoch to epoch."""

    def __init__(self, monitor: str, min_delta: float, patience: int, mode: str) -> None:
        self._owner = owner = type(self).__name__
        check_arguments("EarlyStopping", {"patience": patience, "mode": mode})
        self.monitor = checks.instance(owner, "monitor", monitor, str)
        self.min_delta = abs(checks.number(owner, "min_delta", min_delta))
        self.patience = checks.integer(owner, "patience", patience, 0)
        self.mode = checks.one_of(owner, "mode", mode, ("auto", "min", "max"))
        if mode == "auto":
            modes = modes_by_name(monitor)
            if len(modes) != 1:
                refuse(
                    f"{self._owner} cannot tell whether {monitor!r} is better when lower or "
                    "higher. Pass mode='min' or mode='max'."
                )
            mode = modes[0] if len(modes) == 1 else "max"  # As in MindSpore.
        self._sign = 1 if mode == "max" else -1

    def _require_figure(self, run_context: RunContext) -> None:
        if self.monitor != "loss" and run_context.original_args().valid_dataset is None:
            refuse(
                f"{self._owner} watches {self.monitor!r}, but the run has no validation. Use "
                "fit() with a 'valid_dataset', or monitor='loss'."
            )

    def _beats(self, figure: float, other: float) -> bool:
        return self._sign * (figure - other) > self.min_delta

    def _figure(self, run: Any) -> float | None:
        if self.monitor == "loss":
            if "loss" in run.metrics:
                raise ValueError(
                    f"{self._owner}: monitor='loss' is the training loss, but a metric has that "
                    "name too. Use monitor='eval_loss', or rename the metric."
                )
            return float(loss_of(run.get("_joined_loss", run.net_outputs)))
        if not run.eval_results:
            return None
        name = self.monitor
        if name == VALIDATION_LOSS and name not in run.eval_results:  # As the history calls it.
            name = "eval_loss"
        checks.one_of(self._owner, "monitor", name, [*run.eval_results, "loss"])
        figure = np.asarray(run.eval_results[name])
        if figure.size != 1:
            raise ValueError(f"{self._owner} needs one number, but {name!r} has {figure.size}.")
        return float(figure.item())
