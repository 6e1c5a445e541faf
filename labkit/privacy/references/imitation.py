"""Giving a reference the rates and the changes of settings that the target's training had.

This repeats what its callbacks did without running them: they may write its files, or step its own
scheduler.
"""

import numpy as np

from labkit.optim.optimizer import Optimizer
from labkit.optim.rates import RateTable
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater
from labkit.runtime.dtypes import Array
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.context import TrainContext
from labkit.train.model import Model
from labkit.train.settings.hyperparameters import Values, is_rate, is_schedule
from labkit.train.step.train_step import parts_of


class Imitation(Callback):
    """The target's course, stretched to the length of the run that it is given to."""

    def __init__(self, target: Model) -> None:
        course = target._course
        assert course.run is not None
        self.rates: Array = course.run.table.column("lr")[: course.steps - course.steps_undone]
        self.changes: list[tuple[float, Values]] = []  # Each with the share of the run before it.
        for step, values in course.changes:
            kept = {n: each for n, each in values.items() if not (is_rate(n) or is_schedule(n))}
            self.changes += [(step / len(self.rates), kept)] if kept else []

    def prepare(self, model: Model, steps: int) -> None:
        """Make the reference's rate a constant, which each step then multiplies."""
        self._steps, self._pending = steps, list(self.changes)
        model._scheduling = None
        self._base: float | None = None
        self._replaced: Updater | None = None
        optimizers = parts_of(model.train_network, Updater)
        own = next((each for each in optimizers if isinstance(each, Optimizer)), None)
        if own is not None and own.is_group_lr and own.dynamic_lr:
            for table in parts_of(own, RateTable):  # One multiplier cannot serve several schedules.
                rates = table.learning_rate.asnumpy()[: len(self.rates)]
                table.learning_rate.set_data(_stretched(rates, steps), slice_shape=True)
        elif own is not None:
            self._base = 0.0 if own.dynamic_lr else float(own._plan().rates[0])
        elif optimizers and isinstance(optimizers[0], TorchUpdater):
            for group in optimizers[0].optimizer.param_groups:
                group["lr"] = group.get("initial_lr", group["lr"])
            self._base = float(np.float32(optimizers[0].optimizer.param_groups[0]["lr"]))
        if self._base == 0:
            self._replaced = optimizers[0]
            self._replaced._use_rate(1.0)
            self._base = 1.0
        self._curve = _stretched(self.rates, steps)

    def on_train_step_begin(self, run_context: RunContext) -> None:
        assert isinstance(run_context, TrainContext)
        step = run_context.original_args().cur_step_num - 1
        if self._base is not None:
            run_context.step.scale_rate(float(self._curve[step]) / self._base)
        while self._pending and self._pending[0][0] * self._steps <= step + 0.5:
            parts = run_context.settings.parts
            parts.write(self._pending.pop(0)[1])
            run_context.course.note(parts, parts.read(), step)  # It may be imitated in its turn.

    def __exit__(self, *exception: object) -> None:
        """A model that is trained on must not be left with the stand-in rate."""
        if self._replaced is not None:
            self._replaced._use_rate(float(self._curve[-1]))


def _stretched(values: Array, count: int) -> Array:
    return values[((np.arange(count) + 0.5) * len(values) / count).astype(int)]
