"""One run's live chart: keeping it fresh, passing on its controls, and leaving a picture."""

from typing import TYPE_CHECKING, Any

from labkit.analysis.run_figures import training_figure
from labkit.runs.controls import Controls
from labkit.runs.run import Run
from labkit.runs.view import epoch_text
from labkit.widgets.chart import Chart, Requests
from labkit.widgets.live_output import LiveOutput

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REFRESH_SECONDS, _CROWDED_SECONDS = 0.25, 1.0


class RunChart:
    def __init__(self, run: Run, controls: Controls, log_scale: bool, text: str) -> None:
        self.run, self.requests = run, Requests(controls, log_scale=log_scale)
        self._chart: Chart | None = None
        self._output = LiveOutput(text, _REFRESH_SECONDS, _CROWDED_SECONDS)
        self._answered: tuple[Any, ...] = ()

    def open(self) -> None:
        with self._output.never_ending_the_run():
            self._chart = Chart(self._receive)
            self._output.serve(self._chart)
            self._publish()
            self._output.open(self._chart)

    def update(self) -> None:
        if self.chart is None or not self.run.is_running:
            return
        with self._output.never_ending_the_run():
            self._output.poll()
            self._pass_on_a_rewind()
            is_due = self.run.status != "paused" and self._output.is_due_a_refresh()
            if is_due or self._asked() != self._answered:
                self._publish()

    @property
    def is_rewinding(self) -> bool:
        return self.requests.controls.rewind is not None

    def go_on_with(self, branch: Run, controls: Controls) -> None:
        self.run, self.requests.controls, self.requests.zoom = branch, controls, None

    def close(self) -> None:
        if self.is_rewinding:  # The branch is shown in the same place.
            with self._output.never_ending_the_run():
                self._publish()
            return
        self._output.close()
        if self._chart is not None:
            with self._output.never_ending_the_run():
                self._publish()
                text = f"{self.run.status.capitalize()} before the first step."
                self._output.end_as(self.png(), text)
                if self.run.findings:
                    self._output.add_verdict(self.run)

    def figure(self) -> "Figure":
        progress = self._progress()
        title = f"{progress['status']}  ·  {progress['text']}"
        run, asked = self.run, self.requests
        media = [each for _, each in asked.shelf.in_view(run.media)]
        choices = asked.log_scale, asked.zoom, run.abandoned, asked.hidden, media
        return training_figure(run.table, title, *choices)

    def png(self) -> bytes:
        return self._output.draw(self.figure) if len(self.run.table) else b""

    @property
    def chart(self) -> Chart | None:
        """The widget, if it is shown and works."""
        return None if self._output.has_failed else self._chart

    def _asked(self) -> tuple[Any, ...]:
        """What the page expects an answer to at once."""
        requests, is_paused = self.requests, self.run.status == "paused"
        choices = requests.zoom, requests.log_scale, requests.controls.multiplier
        return choices, requests.hidden, requests.shelf.chosen, is_paused, self.run.id

    def _pass_on_a_rewind(self) -> None:
        step, self.requests.rewind = self.requests.rewind, None
        controls, earliest = self.requests.controls, self.requests.controls.earliest_step
        is_offered = earliest is not None and self.run.status == "paused"
        if step is not None and is_offered and (earliest or 0) <= step <= len(self.run.table):
            controls.rewind, controls.stop = step, True

    def _receive(self, message: Any) -> None:
        self.requests.take_in(message)
        if not self.run.is_running:  # A zoom wants finer bins, and no step is coming to send them.
            self._publish()

    def _publish(self) -> None:
        if (chart := self.chart) is not None:
            self._answered = self._asked()
            chart.show(self.run, self._progress(), self.requests)
            self._output.note_refresh()

    def _progress(self) -> dict[str, Any]:
        run = self.run
        done, total, speed = run.steps_done, run.total_steps, run.speed
        step = len(run.table)  # As on the axis, which has the earlier runs' steps too.
        last = f"/{step - done + total:,}" if total else ""
        parts = [epoch_text(run), f"step {step:,}{last}"]
        if run.steps_resumed:
            parts.append(f"resumed at {run.steps_before:,}")
        if speed is not None:
            parts.append(_speed_text(speed))
        if not run.is_running:
            parts.append(_duration_text(run.seconds))
        elif speed is not None and total:
            parts.append(f"{_duration_text(max(total - done, 0) / speed)} left")
        return {
            "status": "Rewinding" if self.is_rewinding else run.status.capitalize(),
            "earliest": self.requests.controls.earliest_step,
            "text": "  ·  ".join(filter(None, parts)),
            "fraction": min(done / total, 1) if total else None,
            "controls": self._controls(),
            "multiplier": self.requests.controls.multiplier,
            "canScaleRate": "optimizer" in run.settings,
        }

    def _controls(self) -> str:
        if self.is_rewinding:
            return "waiting"
        return "ready" if self.run.is_running else "ended"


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
