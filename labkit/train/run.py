"""A training run as progress displays see it: its log, its clock and its controls."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from labkit.optim.optimizer import Updater
from labkit.train.callbacks import RunContext
from labkit.train.history import StepLog, loss_of

_SPEED_WINDOW_SECONDS = 10.0


class TrainingRun(RunContext):
    """The context of one call of `train` or `fit`. The log goes on from earlier calls."""

    def __init__(
        self,
        params: dict[str, Any],
        log: StepLog,
        optimizers: Sequence[Updater],
        total_steps: int | None,
    ) -> None:
        super().__init__(params)
        self.log = log
        self.optimizers = optimizers
        self.total_steps = total_steps
        self.steps_before = len(log)
        self.is_interrupted = False
        self._seconds_before: float = log.last("seconds")
        self._clock_zero = time.perf_counter() - self._seconds_before

    @property
    def steps_done(self) -> int:
        return len(self.log) - self.steps_before

    @property
    def elapsed(self) -> float:
        """Seconds from the start of this run to the end of its latest step."""
        return self.log.last("seconds") - self._seconds_before

    def record_step(self, epoch: int, outputs: Any) -> None:
        rate = self.optimizers[0]._last_rate if self.optimizers else float("nan")
        self.log.append(epoch, loss_of(outputs), rate, time.perf_counter() - self._clock_zero)

    def speed(self) -> float | None:
        """Return recent steps a second, once there are two steps to measure between."""
        seconds = self.log.column("seconds")[self.steps_before :]
        if len(seconds) < 2:
            return None
        first = min(seconds.searchsorted(seconds[-1] - _SPEED_WINDOW_SECONDS), len(seconds) - 2)
        return float((len(seconds) - 1 - first) / (seconds[-1] - seconds[first]))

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
