"""`GradientInspector`: the gradient recorder with a live view."""

import time
from typing import Any

from labkit.analysis.recorder import GradientRecorder
from labkit.train.callbacks import RunContext
from labkit.train.progress import in_notebook
from labkit.widgets.inspector_view import InspectorView
from labkit.widgets.showing import Bundle, Showing, seconds_to_next_refresh, widget_bundle

_POLL_SECONDS = 0.2
_REFRESH_SECONDS, _CROWDED_SECONDS = 1.0, 10.0


class GradientInspector(GradientRecorder):
    """`analysis.GradientRecorder`, shown live in a notebook: findings, gradient flow, histograms.

    When the run ends the view becomes a picture, which a saved notebook keeps; display this object
    to get the interactive view back.
    """

    _view: InspectorView | None = None
    _is_running = False

    def on_train_begin(self, run_context: RunContext) -> None:
        super().on_train_begin(run_context)
        self._view, self._showing, self._is_running = None, Showing(repr(self)), True
        self._opened_at = self._next_poll = self._next_refresh = time.monotonic()
        if in_notebook():
            with self._showing.never_ending_the_run():
                self._showing.serve(view := self._new_view())
                self._showing.open(view)
            # The live plot's pause holds up every callback.
            self._run.while_paused.append(self._tick)

    def on_train_step_end(self, run_context: RunContext) -> None:
        super().on_train_step_end(run_context)
        self._tick()

    def _after_log(self) -> None:
        super()._after_log()
        self._tick()

    def on_eval_step_end(self, run_context: RunContext) -> None:
        self._tick()

    def __exit__(self, *exception: object) -> None:
        super().__exit__(*exception)
        was_running, self._is_running = self._is_running, False
        if was_running and self._view is not None:
            with self._showing.never_ending_the_run():
                self._publish()
                self._showing.end_as(self.figure if self._store.samples else None)

    def _repr_mimebundle_(self, **_: Any) -> Bundle | None:
        if not self._store.paths:
            return None
        return widget_bundle(self._view or self._new_view(), repr(self))

    def _new_view(self) -> InspectorView:
        self._view = InspectorView(self._store, self._answer)
        self._publish()
        return self._view

    def _tick(self) -> None:
        now = time.monotonic()
        if self._view is None or not self._is_running or now < self._next_poll:
            return
        self._next_poll = now + _POLL_SECONDS
        if not self._showing.has_failed:
            with self._showing.never_ending_the_run():
                self._showing.poll()
                is_due = self._samples_shown != self._store.added and now >= self._next_refresh
                if is_due or self._answered != (self._view.wanted, len(self.findings)):
                    self._publish()

    def _answer(self) -> None:
        if not self._is_running:  # Otherwise the message may have come on another thread.
            self._publish()

    def _publish(self) -> None:
        assert self._view is not None
        self._samples_shown = self._store.added
        self._answered = self._view.wanted, len(self.findings)
        if self._store.samples:
            now = time.monotonic()
            wait = seconds_to_next_refresh(
                now - self._opened_at, _REFRESH_SECONDS, _CROWDED_SECONDS
            )
            self._next_refresh = now + wait
        self._view.show(self.findings, self._telling_layer(), self._is_running)
