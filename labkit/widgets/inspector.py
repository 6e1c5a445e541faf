"""`GradientInspector`: the gradient recorder with a live view."""

from typing import TYPE_CHECKING

from labkit.analysis.gradient_figures import overview
from labkit.analysis.recorder import GradientRecorder
from labkit.runs.controls import Controls
from labkit.runs.events import Event
from labkit.runs.run import Run
from labkit.runs.view import View
from labkit.runtime.notebook import in_notebook
from labkit.widgets.displayable import Displayable
from labkit.widgets.inspector_view import InspectorView
from labkit.widgets.live_output import LiveOutput

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REFRESH_SECONDS, _CROWDED_SECONDS = 1.0, 10.0


class GradientInspector(Displayable, GradientRecorder, View):
    """`analysis.GradientRecorder`, shown live in a notebook: findings, gradient flow, histograms.

    When the run ends the view becomes a picture, which a saved notebook keeps; display this object
    to get the interactive view back. Outside a notebook it only records. `findings`, `frame`,
    `histogram` and `figure` give what it saw.

    Args:
        every: Sample the first step, and every so many. By default a few early ones, then every
            200th.
        layers: Only these: a path or a pattern such as `"block*.fc"`, a class, a function of
            (path, cell), or a list of those.
        max_samples: Beyond this many, older samples are thinned out evenly.

    >>> import numpy as np
    >>> from labkit import Model, nn
    >>> net, inspector = nn.Dense(1, 1), GradientInspector()
    >>> model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    >>> model.train(2, (np.ones((64, 1)), np.ones((64, 1))), callbacks=[inspector])
    >>> print(inspector)
    No fault found.
    """

    _view: InspectorView | None = None
    _is_running = False

    def open(self, run: Run, controls: Controls) -> None:
        """Show the view."""
        self._view, self._is_running = None, True
        self._display_id = None  # What was displayed of the last run stays as it is.
        self._output = LiveOutput(repr(self), _REFRESH_SECONDS, _CROWDED_SECONDS)
        if in_notebook():
            with self._output.never_ending_the_run():
                self._output.serve(view := self._new_view())
                self._output.open(view)

    def update(self, run: Run, events: list[Event]) -> None:
        """Answer the page, and show new samples if that is due."""
        if self._view is None or self._output.has_failed or not run.is_running:
            return
        with self._output.never_ending_the_run():
            self._output.poll()
            is_due = self._samples_shown != self._store.added and self._output.is_due_a_refresh()
            if is_due or self._answered != (self._view.choices, len(self.findings)):
                self._publish()

    def close(self, run: Run) -> None:
        """Leave a picture in the view's place."""
        self._is_running = False
        if self._view is not None:
            self._output.close()
            with self._output.never_ending_the_run():
                self._publish()
                self._output.end_as(self._png(), "The inspector sampled no step.")

    def _widget(self) -> InspectorView | None:
        return (self._view or self._new_view()) if self._store.paths else None

    def _png(self) -> bytes:
        return self._output.draw(self._figure_in_view) if self._store.samples else b""

    def _figure_in_view(self) -> "Figure":
        assert self._view is not None
        sample, layer = self._view.in_view(self._telling_layer())
        return overview(self._store, self.findings, sample, layer, self._view.choices.measure)

    def _new_view(self) -> InspectorView:
        self._view = InspectorView(self._store, self._answer)
        self._publish()
        return self._view

    def _answer(self) -> None:
        if not self._is_running:  # Otherwise the message may have come on another thread.
            self._publish()

    def _publish(self) -> None:
        assert self._view is not None
        self._samples_shown = self._store.added
        self._answered = self._view.choices, len(self.findings)
        if self._store.samples:
            self._output.note_refresh()
        self._view.show(self.findings, self._telling_layer(), self._is_running)
