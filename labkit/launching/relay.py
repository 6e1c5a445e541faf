"""Showing rank 0's run in the notebook that launched it, and steering the run from there."""

import contextlib
import itertools
import queue
import time
from collections.abc import Callable, Iterator
from typing import Any

from labkit.core.cell import Cell
from labkit.runs.history import COLUMNS, StepLog
from labkit.train.callbacks.attachments import default_display
from labkit.train.callbacks.base import Callback, CallbackParams, RunContext
from labkit.train.run import TrainingRun

Send = Callable[[tuple[str, Any]], None]
_SEND_SECONDS = _PAUSED_POLL_SECONDS = 0.1


class Relay(Callback):
    """In rank 0, in the live plot's place."""

    _shows_progress = _hears_every_step = True
    _numbers = itertools.count()
    _is_taken = False  # A run that a callback starts within another is not shown.

    def __init__(self, send: Send, inbox: "queue.SimpleQueue[Any]", log_scale: bool) -> None:
        self._send, self._inbox, self._log_scale = send, inbox, log_scale
        self._run: TrainingRun | None = None
        self._steps_sent, self._next_sending = 0, 0.0
        self._is_paused = False

    def on_train_begin(self, run_context: RunContext) -> None:
        assert isinstance(run_context, TrainingRun)
        if Relay._is_taken:
            return
        self._run = run = run_context
        Relay._is_taken, self._number = True, next(self._numbers)
        self._steps_sent = len(run.log)
        start = {
            "number": self._number,
            "log": run.log.state_dict(),
            "total_steps": run.total_steps,
            "steps_resumed": run.steps_resumed,
            "has_optimizers": bool(run.optimizers),
            "epoch_text": run.epoch_text,
            "log_scale": self._log_scale,
        }
        self._send(("run begins", start))

    def on_train_step_end(self, run_context: RunContext) -> None:
        self._tick(is_validating=False)

    def on_eval_step_end(self, run_context: RunContext) -> None:
        self._tick(is_validating=True)

    def __exit__(self, *exception: object) -> None:
        if (run := self._run) is not None:
            Relay._is_taken = False
            self._send_news(run, False)
            is_interrupted = run.is_interrupted or exception[0] is KeyboardInterrupt
            ending = is_interrupted, exception[0] is not None, run.get_stop_requested()
            self._send(("run ends", ending))

    def _tick(self, is_validating: bool) -> None:
        if (run := self._run) is None or time.monotonic() < self._next_sending:
            return
        self._obey(run)
        self._send_news(run, is_validating)
        with run.clock_stopped():
            while self._is_paused and not run.get_stop_requested():
                time.sleep(_PAUSED_POLL_SECONDS)
                self._obey(run)
        self._next_sending = time.monotonic() + _SEND_SECONDS

    def _obey(self, run: TrainingRun) -> None:
        while not self._inbox.empty():
            number, request, value = self._inbox.get()
            if number != self._number:  # It was meant for a run that has ended.
                continue
            if request == "stop":
                run.request_stop()
            elif request == "multiplier":
                run.set_multiplier(value)
            else:
                self._is_paused = value

    def _send_news(self, run: TrainingRun, is_validating: bool) -> None:
        log = run.log
        news = {
            "columns": [log.column(name)[self._steps_sent :].tolist() for name in COLUMNS],
            "evaluations": log.evaluations,
            "epoch_text": run.epoch_text,
            "is_validating": is_validating,
        }
        self._steps_sent = len(log)
        self._send(("run goes on", news))


class Mirror(TrainingRun):
    """In the notebook: the run as its display sees it. What is asked of it goes to rank 0."""

    def __init__(self, start: dict[str, Any], send: Callable[[Any], None]) -> None:
        log = StepLog()
        log.load_state_dict(start["log"])
        super().__init__(CallbackParams(epoch_num=None), log, Cell(), start["total_steps"], None)
        self._number, self._send = start["number"], send
        self.steps_resumed, self._epoch_text = start["steps_resumed"], start["epoch_text"]
        self.optimizers = [None] * start["has_optimizers"]  # type: ignore[list-item]
        self._is_validating = False
        self._displays = default_display([])
        if start["log_scale"]:
            from labkit.widgets import LivePlot

            self._displays = [LivePlot(log_scale=True)]
        for display in self._displays:
            display.on_train_begin(self)

    @property
    def epoch_text(self) -> str:
        return self._epoch_text

    def take_in(self, news: dict[str, Any]) -> None:
        for row in zip(*news["columns"], strict=True):
            self.log.append(*row)
        self.log.evaluations = news["evaluations"]
        self._epoch_text, self._is_validating = news["epoch_text"], news["is_validating"]

    def refresh(self) -> None:
        """This waits while the run is paused."""
        for display in self._displays:
            (display.on_eval_step_end if self._is_validating else display.on_train_step_end)(self)

    def end(self, is_interrupted: bool, has_failed: bool, is_stopped: bool) -> None:
        self.is_interrupted, self._stop_requested = is_interrupted, is_stopped
        for display in self._displays:
            display.__exit__(RuntimeError if has_failed else None, None, None)

    def leave_pause(self) -> None:
        self._stop_requested = True

    def request_stop(self) -> None:
        if not self._stop_requested:
            self._send((self._number, "stop", True))
        super().request_stop()

    def set_multiplier(self, multiplier: float) -> None:
        self._send((self._number, "multiplier", multiplier))

    @contextlib.contextmanager
    def clock_stopped(self) -> Iterator[None]:
        self._send((self._number, "pause", True))
        try:
            yield
        finally:
            self._send((self._number, "pause", False))
