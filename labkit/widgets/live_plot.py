"""The live plot: a callback that shows a run, and lets its user steer it."""

import base64
import io
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from IPython.display import display

from labkit.analysis.figures import training_figure
from labkit.runtime import checks
from labkit.train.callbacks import Callback, RunContext
from labkit.train.progress import in_notebook
from labkit.train.run import TrainingRun
from labkit.widgets.chart import Chart
from labkit.widgets.pump import Pump, find_pump

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REFRESH_SECONDS = 0.3
_PAUSED_POLL_SECONDS = 0.03
_SECONDS_TO_HEAR_BACK = 5.0
_PICTURE_DPI, _PICTURE_WIDTH = 150, 800
_WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"


class LivePlot(Callback):
    """Plot loss, metrics and learning rate during training, with Pause, Stop and a rate multiplier.

    `Model.train` and `Model.fit` add one by themselves in a notebook. When the run ends the plot
    becomes a picture, which a saved notebook keeps; display this object to get the interactive
    view back. Outside a notebook it shows nothing, and `figure` still works.

    Args:
        log_scale: Start with a logarithmic loss axis.

    >>> import numpy as np
    >>> from labkit import Model, nn
    >>> net, plot = nn.Dense(1, 1), LivePlot()
    >>> model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    >>> model.train(2, (np.ones((64, 1)), np.ones((64, 1))), callbacks=[plot])
    >>> [axes.get_title("left") for axes in plot.figure().axes]
    ['Loss', 'Learning rate']
    """

    _shows_progress = True

    def __init__(self, log_scale: bool = False) -> None:
        self._log_scale = checks.boolean("LivePlot", "log_scale", log_scale)
        self._view: _View | None = None

    def figure(self) -> "Figure":
        """Return the picture of the latest run, as a matplotlib figure."""
        if self._view is None:
            raise RuntimeError(
                "LivePlot has seen no run yet. Pass it in train(..., callbacks=...)."
            )
        return self._view.figure()

    def on_train_begin(self, run_context: RunContext) -> None:
        run = checks.instance("LivePlot", "run_context", run_context, TrainingRun, "a Model's")
        self._view = _View(run, self._log_scale)
        if in_notebook():
            self._view.open(repr(self))

    def on_train_step_end(self, run_context: RunContext) -> None:
        if self._view is not None:
            self._view.tick("Training")

    def on_eval_step_end(self, run_context: RunContext) -> None:
        if self._view is not None:
            self._view.tick("Validating")

    def __exit__(self, *exception: object) -> None:
        if self._view is not None and self._view.is_running:
            self._view.finish(exception[0], repr(self))

    def __repr__(self) -> str:
        return "LivePlot()"

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any] | None:
        return None if self._view is None else self._view.widget_bundle(repr(self))


class _View:
    """One run's chart and controls."""

    def __init__(self, run: TrainingRun, log_scale: bool) -> None:
        self.is_running = True
        self._run = run
        self._log_scale = log_scale
        self._status = "Training"
        self._final_progress: dict[str, Any] | None = None
        self._chart: Chart | None = None
        self._pump: Pump | None = None
        self._display: Any = None
        self._multiplier = 1.0
        self._opened_at = self._next_refresh = time.monotonic()

    def open(self, text: str) -> None:
        with self._never_ending_the_run():
            self._chart = Chart(self._log_scale, self._answer_after_the_run)
            self._pump = find_pump(self._chart.model_id)
            self._publish()
            self._display = display(self.widget_bundle(text), raw=True, display_id=True)

    def tick(self, status: str) -> None:
        if self._chart is None or not self.is_running or time.monotonic() < self._next_refresh:
            return
        with self._never_ending_the_run():
            self._obey(self._chart)
            if self._is_paused(self._chart):
                self._wait_while_paused(self._chart)
            self._status = status
            self._publish()
        self._next_refresh = time.monotonic() + _REFRESH_SECONDS

    def finish(self, exception: object, text: str) -> None:
        run = self._run
        if run.is_interrupted or exception is KeyboardInterrupt:
            self._status = "Interrupted"
        elif exception is not None:
            self._status = "Failed"
        else:
            self._status = "Stopped" if run.get_stop_requested() else "Finished"
        self.is_running = False
        self._final_progress = self._progress()
        if self._display is None:
            return
        with self._never_ending_the_run():
            self._publish()
            # The picture alone: beside a widget, a reopened notebook would show only an error.
            # The widget stays open, for a page that was reloaded and misses this update.
            self._display.update(
                {"image/png": self._picture(), "text/plain": text},
                metadata={"image/png": {"width": _PICTURE_WIDTH}},
                raw=True,
            )

    def figure(self) -> "Figure":
        progress = self._progress()
        title = f"{progress['status']}  ·  {progress['text']}"
        return training_figure(self._run.log, title, self._log_scale)

    def widget_bundle(self, text: str) -> dict[str, Any] | None:
        if self._chart is None:
            return None
        view = {"version_major": 2, "version_minor": 1, "model_id": self._chart.model_id}
        return {_WIDGET_VIEW: view, "text/plain": text}

    def _obey(self, chart: Chart) -> None:
        if self._pump is not None:
            self._pump.poll()
        if chart.requests.stop:
            self._run.request_stop()
        if chart.requests.multiplier != self._multiplier:
            self._multiplier = chart.requests.multiplier
            self._run.set_multiplier(self._multiplier)

    def _is_paused(self, chart: Chart) -> bool:
        return chart.requests.pause and not self._run.get_stop_requested()

    def _wait_while_paused(self, chart: Chart) -> None:
        self._status = "Paused"
        shown = None
        with self._run.clock_stopped():
            while self._is_paused(chart):
                if shown != vars(chart.requests):
                    shown = dict(vars(chart.requests))
                    self._publish()
                time.sleep(_PAUSED_POLL_SECONDS)
                self._obey(chart)

    def _answer_after_the_run(self) -> None:
        if not self.is_running:  # A zoom wants finer bins, and no step is coming to send them.
            self._publish()

    def _publish(self) -> None:
        if self._chart is not None:
            self._chart.show(self._run.log, self._progress())

    def _progress(self) -> dict[str, Any]:
        if self._final_progress is not None:
            return self._final_progress
        run, params = self._run, self._run.original_args()
        done, total, speed = run.steps_done, run.total_steps, run.speed()
        parts = [
            f"epoch {params.cur_epoch_num}/{params.epoch_num}",
            f"step {done:,}" + (f"/{total:,}" if total else ""),
        ]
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
        if self._chart is None or not self.is_running:
            return "ended"
        if self._chart.requests.has_arrived:
            return "ready"
        is_overdue = time.monotonic() - self._opened_at > _SECONDS_TO_HEAR_BACK
        return "absent" if self._pump is None or is_overdue else "waiting"

    def _picture(self) -> str:
        picture = io.BytesIO()
        self.figure().savefig(picture, format="png", dpi=_PICTURE_DPI, transparent=True)
        return base64.b64encode(picture.getvalue()).decode()

    @contextmanager
    def _never_ending_the_run(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._chart = None
            warnings.warn(f"LivePlot failed and has stopped updating: {error!r}", stacklevel=3)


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
