"""One run's live chart: keeping it fresh, obeying its controls, and leaving a picture."""

import dataclasses
import time
from typing import TYPE_CHECKING, Any

from labkit.analysis.run_figures import training_figure
from labkit.analysis.style import as_png
from labkit.train.run import TrainingRun
from labkit.widgets.chart import Chart, Requests
from labkit.widgets.showing import Showing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REFRESH_SECONDS, _CROWDED_SECONDS = 0.25, 1.0
_PAUSED_POLL_SECONDS = 0.03
_SECONDS_TO_HEAR_BACK = 5.0


class RunView:
    """One run's chart and controls."""

    def __init__(self, run: TrainingRun, log_scale: bool, text: str) -> None:
        self.is_running = True
        self._run = run
        self._log = run.log
        self._log_scale = log_scale
        self._status = "Training"
        self._final_progress: dict[str, Any] | None = None
        self._chart: Chart | None = None
        self._showing = Showing(text, _REFRESH_SECONDS, _CROWDED_SECONDS)
        self._requests, self._answered = Requests(), Requests()
        self._multiplier = 1.0

    def open(self) -> None:
        with self._showing.never_ending_the_run():
            self._chart = Chart(self._log_scale, self._receive)
            self._showing.serve(self._chart)
            self._publish()
            self._showing.open(self._chart)

    def tick(self, status: str) -> None:
        is_due = self._showing.is_due_a_poll() or self._showing.is_due_a_refresh()
        if not (is_due and self.is_running) or self.chart is None:
            return
        with self._showing.never_ending_the_run():
            self._obey()
            if self._is_paused():
                self._wait_while_paused()
            self._status = status
            if self._has_news() or self._showing.is_due_a_refresh():
                self._publish()

    def finish(self, exception: object) -> None:
        run = self._run
        if run.is_interrupted or exception is KeyboardInterrupt:
            self._status = "Interrupted"
        elif exception is not None:
            self._status = "Failed"
        else:
            self._status = "Stopped" if run.get_stop_requested() else "Finished"
        self.is_running = False
        self._log = run.log.snapshot()  # The model may train on.
        self._final_progress = self._progress()
        self._showing.close()
        if self._chart is not None:
            with self._showing.never_ending_the_run():
                self._publish()
                self._showing.end_as(self.png(), f"{self._status} before the first step.")

    def figure(self) -> "Figure":
        progress = self._progress()
        title = f"{progress['status']}  ·  {progress['text']}"
        return training_figure(self._log, title, self._log_scale)

    def png(self) -> bytes:
        return as_png(self.figure()) if len(self._log) else b""

    @property
    def chart(self) -> Chart | None:
        """The widget, if it is shown and works."""
        return None if self._showing.has_failed else self._chart

    def _obey(self) -> None:
        self._showing.poll()
        if self._requests.stop:
            self._run.request_stop()
        if self._requests.multiplier != self._multiplier:
            self._multiplier = self._requests.multiplier
            self._run.set_multiplier(self._multiplier)

    def _is_paused(self) -> bool:
        return self._requests.pause and not self._run.get_stop_requested()

    def _has_news(self) -> bool:
        return self._requests != self._answered

    def _wait_while_paused(self) -> None:
        self._status = "Paused"
        with self._run.clock_stopped():
            while self._is_paused():
                if self._has_news():
                    self._publish()
                time.sleep(_PAUSED_POLL_SECONDS)
                self._obey()
                for keep_alive in self._run.while_paused:
                    keep_alive()

    def _receive(self, message: Any) -> None:
        self._requests.take_in(message)
        if not self.is_running:  # A zoom wants finer bins, and no step is coming to send them.
            self._publish()

    def _publish(self) -> None:
        if (chart := self.chart) is not None:
            self._answered = dataclasses.replace(self._requests)
            chart.show(self._log, self._progress(), self._requests.zoom)
            self._showing.note_refresh()

    def _progress(self) -> dict[str, Any]:
        if self._final_progress is not None:
            return self._final_progress
        run = self._run
        done, total, speed = run.steps_resumed + run.steps_done, run.total_steps, run.speed()
        parts = [run.epoch_text] if run.epoch_text else []
        parts.append(f"step {done:,}" + (f"/{total:,}" if total else ""))
        if run.steps_resumed:
            parts.append(f"resumed at {run.steps_resumed:,}")
        if speed is not None:
            parts.append(_speed_text(speed))
        if not self.is_running:
            parts.append(_duration_text(run.elapsed))
        elif speed is not None and total:
            parts.append(f"{_duration_text(max(total - done, 0) / speed)} left")
        return {
            "status": self._status,
            "text": "  ·  ".join(parts),
            "fraction": min(done / total, 1) if total else None,
            "controls": self._controls(),
            "multiplier": self._multiplier,
            "canScaleRate": bool(run.optimizers),
        }

    def _controls(self) -> str:
        """Offer controls only once a message from the page has really come through."""
        if not self.is_running:
            return "ended"
        if self._requests.has_arrived:
            return "ready"
        is_overdue = self._showing.age > _SECONDS_TO_HEAR_BACK
        return "absent" if self._showing.pump is None or is_overdue else "waiting"


def _speed_text(steps_per_second: float) -> str:
    if steps_per_second < 1:
        return f"{1 / steps_per_second:,.1f} s/step"
    return f"{steps_per_second:,.{0 if steps_per_second >= 10 else 1}f} steps/s"


def _duration_text(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.1f} s"
    minutes, whole_seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {whole_seconds} s" if minutes else f"{whole_seconds} s"
