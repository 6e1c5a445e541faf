"""Showing rank 0's run in the notebook that launched it, and steering the run from there."""

import queue
from collections.abc import Callable
from typing import Any

from labkit.runs import displays
from labkit.runs.controls import Controls
from labkit.runs.events import Event
from labkit.runs.run import Run
from labkit.runs.view import View
from labkit.runs.writer import RunWriter

Send = Callable[[tuple[str, Any]], None]


class Relay(View):
    """In rank 0, it sends the run and then its events. `plots` are those that it stands in for."""

    _is_taken = False  # A run that a callback starts within another is not shown.

    def __init__(self, send: Send, inbox: "queue.SimpleQueue[Any]", plots: list[View]) -> None:
        self._send, self._inbox = send, inbox
        self._log_scale = any(getattr(each, "_log_scale", False) for each in plots)
        self._controls: Controls | None = None

    def open(self, run: Run, controls: Controls) -> None:
        if not Relay._is_taken:
            Relay._is_taken, self._controls = True, controls
            self._send(("run", (run, self._log_scale)))

    def update(self, run: Run, events: list[Event]) -> None:
        if self._controls is None:
            return
        if events:
            self._send(("events", events))
        while not self._inbox.empty():
            meant_for, changes = self._inbox.get()
            if meant_for == run.id:  # Otherwise that run has ended.
                vars(self._controls).update(changes)

    def close(self, run: Run) -> None:
        if self._controls is not None:
            Relay._is_taken = False


class Receiver:
    """In the notebook, it writes those events to a copy of the run, and sends the controls back."""

    def __init__(self, send: Send) -> None:
        self._send = send
        self._writer: RunWriter | None = None

    def hear(self, kind: str, content: Any) -> None:
        if kind == "run":
            run, log_scale = content
            self._writer = RunWriter(run)
            self._writer.show(displays.with_display(_log_plot() if log_scale else [], True))
        elif self._writer is not None:
            for event in content:
                self._writer.write(event)
            if not self._writer.run.is_running:
                self.close(None)

    def refresh(self) -> None:
        if (writer := self._writer) is not None:
            writer.refresh()
            if changes := writer.controls.take_changes():
                self._send((writer.run.id, changes))

    def close(self, error: BaseException | None) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            writer.close(error)


def _log_plot() -> list[View]:
    from labkit.widgets import LivePlot

    return [LivePlot(log_scale=True)]
