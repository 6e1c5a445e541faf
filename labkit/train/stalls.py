"""Noticing a run that changes no weight: for lack of an optimizer or of rates, or by overflow."""

import contextlib
import math
import warnings
from collections.abc import Iterator

import numpy as np

from labkit.core.cell import Cell
from labkit.runs.writer import RunWriter
from labkit.runtime.pitfalls import refuse
from labkit.runtime.settings import is_served
from labkit.train.step.train_step import Step

_SUSPECT_OVERFLOWS = 50  # Twice what the default scale needs to fall to 1.


class Stalls:
    def __init__(self, step: Step, writer: RunWriter) -> None:
        self._step, self._writer = step, writer
        self._has_rate_lists = step.rates_left() < math.inf and not is_served()
        self._has_warned = False  # A served program is only warned, and that once.

    @contextlib.contextmanager
    def checking(self, network: Cell, has_loss: bool) -> Iterator[None]:
        """With no optimizer in sight, the network has to update its own weights.

        One whose loss is computed outside it cannot, which is known before the run. MindSpore's
        lessons train so, as the baseline for their optimizers.
        """
        if has_loss and not self._step.optimizers:
            refuse("Model has no optimizer, so training will change no weight.")
        watched = [] if has_loss or self._step.optimizers else Cell.trainable_params(network)
        before = [parameter._data.clone() for parameter in watched]
        yield
        run = self._writer.run
        steps = len(run.table) - run.steps_before
        pairs = zip(watched, before, strict=True)
        if watched and steps and all(now._data.equal(then) for now, then in pairs):
            refuse("Model has no optimizer, and training changed no weight.")
        elif 0 < steps == self._overflows_in_a_row() < _SUSPECT_OVERFLOWS:
            warnings.warn(
                f"All {steps} steps overflowed and were skipped, the last with a loss scale of "
                f"{run.table.last('loss_scale'):g}. Train for longer, or start from a lower scale.",
                stacklevel=6,
            )

    def check_rate_lists(self) -> None:
        if not self._has_rate_lists or self._writer.controls.stop:
            return
        run = self._writer.run
        needed = 1 if run.total_steps is None else run.total_steps - run.steps_done
        if (left := self._step.rates_left()) < needed:
            raise ValueError(
                f"Model: the learning-rate list has {max(left, 0):,.0f} entries left, but this run "
                f"needs {needed:,}{' or more' * (run.total_steps is None)}. It needs one for each "
                "step, not for each epoch. Make the list longer, or train for fewer epochs."
            )

    def stops_for_lack_of_rates(self) -> bool:
        """Only a run of unknown length gets this far."""
        if not self._has_rate_lists or self._step.rates_left(1) > 0:
            return False
        warnings.warn(
            f"Training has stopped after {self._writer.run.steps_done:,} steps, at the end of the "
            "learning-rate list.",
            stacklevel=2,
        )
        self._writer.controls.stop = True
        return True

    def check_overflows(self) -> None:
        if not self._has_warned and (count := self._overflows_in_a_row()) >= _SUSPECT_OVERFLOWS:
            self._has_warned = True
            refuse(
                f"The last {count} steps all overflowed and were skipped, at a loss scale of "
                f"{self._writer.run.table.last('loss_scale'):g}. Lower a fixed scale. If the loss "
                "itself is not finite, check the data for NaN, lower the learning rate or try "
                "bfloat16."
            )

    def _overflows_in_a_row(self) -> int:
        if not self._step.scaled:
            return 0
        run = self._writer.run
        latest_first = run.table.column("overflow")[run.steps_before :][::-1]
        return len(latest_first) if latest_first.all() else int(np.argmin(latest_first))
