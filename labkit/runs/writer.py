"""`RunWriter`: a loop's side of a Run."""

import collections
import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from labkit.runs import events
from labkit.runs.controls import Controls
from labkit.runs.history import COLUMNS, StepTable
from labkit.runs.run import Run
from labkit.runs.values import Scalar, scalar_in
from labkit.runs.view import View
from labkit.runtime.devices import Readout

_MOST_UNREAD = 256
_REFRESH_SECONDS = 0.1
_OVERDUE_SECONDS = 0.3

_Rows = list[tuple[Scalar | None, ...]]
_Figures = list[tuple[int, Mapping[str, Scalar]]]


class RunWriter:
    """Turns what a loop reports into events, and passes them to the run and to its views.

    A step's figures stay on their device, and are read back together. The views get what has
    arrived, and only someone who asks for `run` waits for the rest.

    Args:
        scale_rate: Applies the controls' multiplier.
    """

    def __init__(self, run: Run, scale_rate: Callable[[float], None] | None = None) -> None:
        self.controls = Controls()
        self.is_interrupted = False
        # The latest step's loss, loss scale and overflow, as they were given.
        self.latest: tuple[Scalar, Scalar, Scalar] = math.nan, math.nan, False
        self.has_loss = False
        self._run, self._scale_rate = run, scale_rate
        self._views: list[View] = []
        self._unread: _Rows = []
        self._unread_figures: _Figures = []
        self._under_way: collections.deque[_Parcel] = collections.deque()
        self._steps_under_way = 0
        self._read_at = time.monotonic()
        self._lock = threading.RLock()  # Against `table_now`.
        self._awaited: set[str | None] = set()
        self._unshown: list[events.Event] = []
        self._next_refresh = 0.0
        self._set_clock()
        run._writer = self

    @property
    def run(self) -> Run:
        """The run, with every step so far."""
        self._read_back()
        return self._run

    @property
    def steps(self) -> int:
        """How many rows the history has. This reads nothing from the device."""
        return len(self._run.table) + self._steps_under_way + len(self._unread)

    def show(self, views: Iterable[View]) -> None:
        for view in {id(each): each for each in views}.values():
            view.open(self.run, self.controls)
            self._views.append(view)
            self._awaited.add(view._awaits)

    def write(self, event: events.Event) -> None:
        self._read_back()
        with self._lock:
            self._take_in(event)
        if isinstance(event, events.Resumed):
            self._set_clock()

    def add_step(
        self,
        epoch: int,
        loss: Scalar | None,
        rate: Scalar,
        loss_scale: Scalar = math.nan,
        overflow: Scalar = False,
    ) -> None:
        seconds = time.perf_counter() - self._clock_zero
        self.latest = math.nan if loss is None else loss, loss_scale, overflow
        self.has_loss = loss is not None
        self._unread.append((epoch, loss, rate, seconds, loss_scale, overflow))
        if len(self._unread) >= _MOST_UNREAD:
            self._read_back(waits=False)

    def add_figures(self, results: Mapping[str, Any]) -> None:
        """Attach the results that are single numbers to the latest step."""
        found = ((name, scalar_in(value)) for name, value in results.items())
        if (scalars := {name: each for name, each in found if each is not None}) and self.steps:
            self.add_scalars(scalars)

    def add_scalars(self, scalars: Mapping[str, Scalar]) -> None:
        """The same for values that are known to be single numbers, and that nothing changes."""
        self._unread_figures.append((self.steps, scalars))
        if not self._awaited.isdisjoint(scalars):
            self._next_refresh = 0.0

    def table_now(self) -> StepTable:
        """For another thread: a copy of the table, with what a slow loop has long left unread."""
        with self._lock:
            table = self._run.table.copy()
            if time.monotonic() - self._read_at < _OVERDUE_SECONDS:
                return table
            # In this order, so that each figure's step is among the rows.
            figures, rows = list(self._unread_figures), list(self._unread)
            parcels = list(self._under_way)
        for parcel in (*parcels, _Parcel(rows, figures)):
            for event in parcel.events(len(table)):
                if isinstance(event, events.Steps):
                    table.add_steps(event.columns)
                else:
                    table.add_figures(event.step, event.values)
        return table

    def set_status(self, status: events.Status, epoch: int | None = None) -> None:
        progress = status, self._run.epoch if epoch is None else epoch
        if progress != (self._run.status, self._run.epoch):
            self.write(events.Progress(*progress))

    def interrupt(self) -> None:
        self.is_interrupted = self.controls.stop = True

    def poll(self) -> None:
        """Call this between steps. It refreshes the views when due, and obeys the controls."""
        if self._views and time.monotonic() >= self._next_refresh:
            self.refresh(waits=False)
        status, began = self._run.status, time.perf_counter()
        self.controls.poll(self._obey, self._wait)
        if self._run.status != status:
            self._clock_zero += time.perf_counter() - began
            self.set_status(status)
            self.refresh()

    def refresh(self, waits: bool = True) -> None:
        self._read_back(waits)
        news, self._unshown = self._unshown, []
        for view in self._views:
            view.update(self._run, news)
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS

    def close(self, error: BaseException | None = None) -> None:
        self._scale_rate = None  # It would keep the loop alive, with its network and its data.
        with contextlib.ExitStack() as stack:
            stack.callback(setattr, self._run, "_writer", None)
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

    def _take_in(self, event: events.Event) -> None:
        self._run.apply(event)
        if self._views:
            self._unshown.append(event)

    def _read_back(self, waits: bool = True) -> None:
        """Without waiting, a GPU's latest steps stay under way until a later call."""
        if not (self._unread or self._unread_figures or self._under_way):
            return
        with self._lock:
            if self._unread or self._unread_figures:
                self._under_way.append(_Parcel(self._unread, self._unread_figures))
                self._steps_under_way += len(self._unread)
                self._unread, self._unread_figures = [], []
            while self._under_way and (waits or self._under_way[0].has_arrived()):
                parcel = self._under_way.popleft()
                self._steps_under_way -= parcel.steps
                for event in parcel.events(len(self._run.table)):
                    self._take_in(event)
                self._read_at = time.monotonic()


class _Parcel:
    """Some steps and figures, whose numbers are on their way from the device."""

    def __init__(self, rows: _Rows, figures: _Figures) -> None:
        self.steps, self._figures = len(rows), figures
        columns = zip(COLUMNS, zip(*rows, strict=True), strict=True) if rows else ()
        self._columns = {name: Readout(each) for name, each in columns if each[0] is not None}
        self._values = Readout([value for _, scalars in figures for value in scalars.values()])

    def has_arrived(self) -> bool:
        return all(each.has_arrived() for each in (*self._columns.values(), self._values))

    def events(self, steps_before: int) -> Iterator[events.Steps | events.Figures]:
        if self.steps:
            steps = {"step": list(range(steps_before + 1, steps_before + self.steps + 1))}
            yield events.Steps(steps | {n: each.numbers() for n, each in self._columns.items()})
        numbers = map(float, self._values.numbers())
        for step, scalars in self._figures:
            yield events.Figures(step, {name: next(numbers) for name in scalars})
