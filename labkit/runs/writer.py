"""`RunWriter`: a loop's side of a Run."""

import contextlib
import math
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch

from labkit.runs import events
from labkit.runs.controls import Controls
from labkit.runs.history import COLUMNS
from labkit.runs.run import Run
from labkit.runs.view import View

Scalar = torch.Tensor | float

_MOST_UNREAD = 256
_REFRESH_SECONDS = 0.1


class RunWriter:
    """Turns what a loop reports into events, and passes them to the run and to its views.

    A step's figures stay on their device, and are read back together when someone looks.

    Args:
        scale_rate: Applies the controls' multiplier.
    """

    def __init__(self, run: Run, scale_rate: Callable[[float], None] | None = None) -> None:
        self.controls = Controls()
        self.is_interrupted = False
        # The latest step's loss, loss scale and overflow, as they were given.
        self.latest: tuple[Scalar, Scalar, Scalar] = math.nan, math.nan, False
        self._run, self._scale_rate = run, scale_rate
        self._views: list[View] = []
        self._unread: list[tuple[Scalar, ...]] = []
        self._unshown: list[events.Event] = []
        self._next_refresh = 0.0
        self._set_clock()

    @property
    def run(self) -> Run:
        """The run, with every step so far."""
        self._read_back()
        return self._run

    @property
    def steps(self) -> int:
        """How many rows the history has. This reads nothing from the device."""
        return len(self._run.table) + len(self._unread)

    def show(self, views: Iterable[View]) -> None:
        for view in {id(each): each for each in views}.values():
            view.open(self.run, self.controls)
            self._views.append(view)

    def write(self, event: events.Event) -> None:
        self._read_back()
        self._run.apply(event)
        if self._views:
            self._unshown.append(event)
        if isinstance(event, events.Resumed):
            self._set_clock()

    def add_step(
        self,
        epoch: int,
        loss: Scalar,
        rate: Scalar,
        loss_scale: Scalar = math.nan,
        overflow: Scalar = False,
    ) -> None:
        seconds = time.perf_counter() - self._clock_zero
        self.latest = loss, loss_scale, overflow
        self._unread.append((epoch, loss, rate, seconds, loss_scale, overflow))
        if len(self._unread) >= _MOST_UNREAD:
            self._read_back()

    def add_figures(self, results: Mapping[str, Any]) -> None:
        """Attach the results that are single numbers to the latest step."""
        figures = {}
        for name, value in results.items():
            number = np.asarray(value) if np.isscalar(value) or hasattr(value, "shape") else None
            if number is not None and number.size == 1 and number.dtype.kind in "biuf":
                figures[name] = float(number.item())
        if figures and self.steps:
            self.write(events.Figures(self.steps, figures))

    def set_status(self, status: events.Status, epoch: int | None = None) -> None:
        progress = status, self._run.epoch if epoch is None else epoch
        if progress != (self._run.status, self._run.epoch):
            self.write(events.Progress(*progress))

    def interrupt(self) -> None:
        self.is_interrupted = self.controls.stop = True

    def poll(self) -> None:
        """Call this between steps. It refreshes the views when due, and obeys the controls."""
        if self._views and time.monotonic() >= self._next_refresh:
            self.refresh()
        status, began = self._run.status, time.perf_counter()
        self.controls.poll(self._obey, self._wait)
        if self._run.status != status:
            self._clock_zero += time.perf_counter() - began
            self.set_status(status)
            self.refresh()

    def refresh(self) -> None:
        run = self.run
        news, self._unshown = self._unshown, []
        for view in self._views:
            view.update(run, news)
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS

    def close(self, error: BaseException | None = None) -> None:
        self._scale_rate = None  # It would keep the loop alive, with its network and its data.
        with contextlib.ExitStack() as stack:
            stack.callback(self._views.clear)
            for view in self._views:
                stack.callback(view.close, self._run)
            if self._run.is_running:
                self.set_status(self._ending(error))
            self.refresh()

    def _ending(self, error: BaseException | None) -> events.Status:
        if self.is_interrupted or isinstance(error, KeyboardInterrupt):
            return "interrupted"
        if error is not None:
            return "failed"
        return "stopped" if self.controls.stop else "finished"

    def _obey(self, control: str, value: float) -> None:
        if control == "multiplier" and self._scale_rate is not None:
            self._scale_rate(value)
        self.write(events.Steered(self.steps, control, value))

    def _wait(self) -> None:
        self.set_status("paused")
        self.refresh()

    def _set_clock(self) -> None:
        self._clock_zero = time.perf_counter() - self._run.table.last("seconds")

    def _read_back(self) -> None:
        if self._unread:
            steps = list(range(len(self._run.table) + 1, self.steps + 1))
            rows, self._unread = self._unread, []
            columns = map(_as_numbers, zip(*rows, strict=True))
            self.write(events.Steps(dict(zip(("step", *COLUMNS), (steps, *columns), strict=True))))


def _as_numbers(values: tuple[Any, ...]) -> list[float]:
    if all(isinstance(value, torch.Tensor) for value in values):
        return torch.stack(values).tolist()
    return [
        value.item() if isinstance(value, torch.Tensor | np.generic) else value for value in values
    ]
