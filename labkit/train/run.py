"""A training run as progress displays see it: its log, its clock and its controls."""

import math
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.optim.optimizer import Optimizer
from labkit.optim.updater import Updater
from labkit.runs.history import StepLog, loss_of
from labkit.train.callbacks.base import RunContext
from labkit.train.course import Course
from labkit.train.data.feeds import Feed
from labkit.train.data.position import Position, Stamp, States
from labkit.train.guard import Guard
from labkit.train.settings.hyperparameters import Hyperparameters, Values
from labkit.train.step.scale_managers import LossScaleManager
from labkit.train.step.scaled_step import TrainOneStepWithLossScaleCell

_SPEED_WINDOW_SECONDS = 10.0

T = TypeVar("T")


def parts_of(step: Cell, kind: type[T]) -> list[T]:
    return [cell for _, cell in step.cells_and_names() if isinstance(cell, kind)]


class TrainingRun(RunContext):
    """The context of one call of `train` or `fit`. The log goes on from earlier calls."""

    is_shared = False  # Among ranks.

    def __init__(
        self,
        params: dict[str, Any],
        log: StepLog,
        step: Cell,
        total_steps: int | None,
        manager: LossScaleManager | None,
        feed: Feed | None = None,
    ) -> None:
        super().__init__(params)
        self.log = log
        self.optimizers = parts_of(step, Updater)
        self.scaled_steps = parts_of(step, TrainOneStepWithLossScaleCell)
        self.manager, self.feed = manager, feed
        self.total_steps = total_steps
        epochs = params["epoch_num"]  # None in a loop of the user's own.
        self._of_epochs = "" if epochs is None else f"/{params['cur_epoch_num'] - 1 + epochs}"
        self.steps_before = len(log)
        self.steps_resumed = 0  # Of `total_steps`, those that a checkpoint had done.
        self.is_interrupted = False
        self.batch_size: int | None = None  # Of the first batch.
        self.position = Position()
        self.guard: Guard | None = None
        self.history_offset = 0  # The history counts epochs on from the model's earlier runs.
        self.passes_before = 0.0
        self.course, self.hyperparameters = Course(), Hyperparameters(step)
        self.as_set: Values = {}  # The hyperparameters as the user has set them for this run.
        self.traits: Values = {}  # Likewise, if it may be saved.
        self.data_digest: int | None = None  # Worked out for the first checkpoint.
        self.stamp = Stamp(0, secrets.token_hex(8))  # Of the latest checkpoint.
        self.latest_resumable = (0, time.monotonic())  # The step and the time of that save.
        self.settings: Callable[[], dict[str, Any]] = dict  # As they are now.
        # The log and the generators, while a checkpoint should leave out this epoch's validation.
        self.before_validation: tuple[StepLog, States] | None = None
        self.steps_undone = 0  # By going back to earlier weights.
        self.while_paused: list[Callable[[], None]] = []  # Called often, to keep views alive.
        self.latest_loss: torch.Tensor | float = math.nan  # A float if the step gave no tensor.
        self.overflowed: torch.Tensor | bool = False
        self._seconds_before: float = log.last("seconds")
        self._clock_zero = time.perf_counter() - self._seconds_before

    @property
    def steps_done(self) -> int:
        return len(self.log) - self.steps_before

    @property
    def epoch_text(self) -> str:
        epoch = self.original_args().cur_epoch_num
        return "" if epoch is None else f"epoch {epoch}{self._of_epochs}"

    @property
    def elapsed(self) -> float:
        """Seconds from the start of this run to the end of its latest step."""
        return self.log.last("seconds") - self._seconds_before

    def passes(self) -> float:
        """Return how often the weights have been through the rows, in this run and before."""
        assert self.feed is not None
        steps = self.original_args().cur_step_num
        epochs = len(np.unique(self.log.column("epoch")[len(self.log) - steps :]))
        steps_in_epoch = self.feed.steps or steps / max(epochs, 1) or 1
        return self.passes_before + (steps - self.steps_undone) * self.feed.repeats / steps_in_epoch

    def is_stopping(self) -> bool:
        """What the loop asks. In a run that ranks share, they all get the same answer."""
        return self.get_stop_requested()

    def after_last_step(self) -> None:
        """Of an epoch, and before its validation."""

    def will_stop_at_nan(self) -> bool:
        return self.guard is not None and self.guard.will_stop()

    def go_on_from(self, log: dict[str, Any], step: int) -> None:
        """Take up a saved history, of which the last `step` steps are this run's."""
        self.log.load_state_dict(log)
        self.original_args().cur_step_num = step
        self.steps_resumed, self.latest_resumable = step, (step, time.monotonic())
        self.steps_before, self._seconds_before = len(self.log), self.log.last("seconds")
        self._clock_zero = time.perf_counter() - self._seconds_before

    def record_step(self, epoch: int, outputs: Any, rate: Any = None) -> None:
        if rate is None:
            rate = self.optimizers[0]._last_rate if self.optimizers else math.nan
        scaling = self.scaled_steps[0]._latest if self.scaled_steps else ()
        seconds = time.perf_counter() - self._clock_zero
        self.latest_loss, self.overflowed = loss_of(outputs), scaling[1] if scaling else False
        self.log.append(epoch, self.latest_loss, rate, seconds, *scaling)
        if scaling and self.manager is not None:
            self.manager._note(scaling[1])

    def speed(self) -> float | None:
        """Return recent steps a second, once there are two steps to measure between."""
        seconds = self.log.column("seconds")[self.steps_before :]
        if len(seconds) < 2:
            return None
        first = min(seconds.searchsorted(seconds[-1] - _SPEED_WINDOW_SECONDS), len(seconds) - 2)
        return float((len(seconds) - 1 - first) / (seconds[-1] - seconds[first]))

    def rates_left(self, at_least: float = math.inf) -> float:
        """Return for how many more steps the lists of rates last, if that is under `at_least`."""
        own = (each for each in self.optimizers if isinstance(each, Optimizer))
        return min((each._rates_left(at_least) for each in own), default=math.inf)

    def set_multiplier(self, multiplier: float) -> None:
        """Scale the learning rate for the rest of this run."""
        for optimizer in self.optimizers:
            optimizer._set_multiplier(multiplier)

    def interrupt(self) -> None:
        self.is_interrupted = True
        self.request_stop()

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        began = time.perf_counter()
        try:
            yield
        finally:
            self._clock_zero += time.perf_counter() - began
