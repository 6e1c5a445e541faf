"""The inspector's evidence on a GPU, gathered one step late so that no plain step waits."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.tensor import to_torch
from labkit.diagnostics.monitor import never_ending_the_run
from labkit.diagnostics.passes.calls import Calls
from labkit.diagnostics.recorder import Recorder
from labkit.diagnostics.rows.batches import Rows
from labkit.diagnostics.sentinel import quick_norms
from labkit.optim.updater import Updater
from labkit.runs.values import Scalar
from labkit.runtime.devices import Readout


@dataclasses.dataclass
class _Update:
    weights: Sequence[Any]
    gradients: list[torch.Tensor | None]
    scale: float
    numbers: list[Any]  # Whether it is skipped, and then each gradient's norm.
    optimizer: Updater | None = None


@dataclasses.dataclass
class _Step:
    number: int
    rows: Sequence[Rows]
    random: torch.Tensor | None
    calls: Calls | None
    updates: list[_Update] = dataclasses.field(default_factory=list)
    readout: Readout | None = None  # Its outcome, and then the updates' numbers.


class LateRecorder(Recorder):
    """Only for a loop that skips updates with a NaN: the weights are then still fit for tracing it.

    A step that is sampled or traced is seen at once, as on the CPU.
    """

    _open: _Step | None = None  # The step in hand, if it is to be seen late.
    _unseen: _Step | None = None
    _late: tuple[int, tuple[Scalar, Scalar, Scalar]] | None = None  # While that one is being seen.
    _skip: Any = False

    @never_ending_the_run
    def begin_step(self, rows: Sequence[Rows] = ()) -> None:
        step = self.writer.steps + 1
        if step >= self.sampling.due or self.sampling.wants_predictions(step, self.evidence):
            self._catch_up()
        super().begin_step(rows)
        if self._probe is None and self._tracer is None:
            self._open = _Step(step, rows, self._random, self._calls)

    @never_ending_the_run
    def end_step(self) -> None:
        step, self._open = self._open, None
        if step is None:
            super().end_step()
            return
        self._end_calls()
        numbers = (number for update in step.updates for number in update.numbers)
        step.readout = Readout([*self.writer.latest, *numbers])
        self._catch_up()
        self._unseen = step

    @never_ending_the_run
    def close(self) -> None:
        self._open = None
        self._end_calls()
        self._catch_up()
        super().close()

    @property
    def _steps_ended(self) -> int:
        return self.writer.steps if self._late is None else self._late[0]

    @property
    def _outcome(self) -> tuple[Scalar, Scalar, Scalar]:
        return self.writer.latest if self._late is None else self._late[1]

    def _is_skipped(self, flag: Any) -> bool:
        if self._open is None:
            return bool(flag)
        self._skip = to_torch(flag)
        return False

    @never_ending_the_run
    def _before_update(self, held: Sequence[Any], given: Sequence[Any], scale: float) -> None:
        if self._open is None:
            super()._before_update(held, given, scale)
            return
        gradients = [None if each is None else to_torch(each) for each in given]
        skip, self._skip = self._skip, False
        self._open.updates.append(_Update(held, gradients, scale, [skip, *quick_norms(gradients)]))

    @never_ending_the_run
    def _after_update(self, optimizer: Updater) -> None:
        if self._open is None:
            super()._after_update(optimizer)
        elif self._open.updates:
            self._open.updates[-1].optimizer = optimizer

    def _catch_up(self) -> None:
        """Go through the step before as if it were in hand."""
        step, self._unseen = self._unseen, None
        if step is None or step.readout is None:
            return
        loss, loss_scale, overflow, *others = step.readout.numbers()
        numbers = iter(others)
        self._late = step.number, (loss, loss_scale, overflow)
        self._step, self._rows, self._random = step.number, step.rows, step.random
        self._calls, self._norms, self._updated = step.calls, {}, set()
        for update in step.updates:
            is_skipped, *norms = itertools.islice(numbers, len(update.numbers))
            if not is_skipped:
                self._see_update(update.weights, update.gradients, update.scale, norms)
                self._updated.add(id(update.optimizer))
        super().end_step()
        self._late = None

    def _detach(self) -> None:
        super()._detach()
        self._open = self._unseen = self._late = None
