"""`GradientInspector`: the gradient recorder with a live view."""

import functools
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

    When the run ends the view becomes a picture and a text, which a saved notebook keeps; display
    this object to get the interactive view back. Outside a notebook it only records. `findings`,
    `frame`, `histogram` and `figure` give what it saw.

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
    Checked: ...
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
            if is_due or self._answered != (self._view.choices, self._kinds()):
                self._publish()

    def close(self, run: Run) -> None:
        """Leave a picture in the view's place."""
        self._is_running = False
        if self._view is not None:
            self._output.close()
            with self._output.never_ending_the_run():
                self._publish()
                bare = functools.partial(self._figure_in_view, has_text=False)
                png = self._output.draw(bare) if self._store.samples else b""
                self._output.end_as(png, "The inspector sampled no step.")
                if png or self.findings:
                    self._output.add_verdict(run)

    def _widget(self) -> InspectorView | None:
        return (self._view or self._new_view()) if self._store.paths else None

    def _png(self) -> bytes:
        return self._output.draw(self._figure_in_view) if self._store.samples else b""

    def _caption(self) -> str:
        return self.verdict._repr_html_()

    def _kinds(self) -> list[str]:
        return [each.kind for each in self.findings]

    def _figure_in_view(self, has_text: bool = True) -> "Figure":
        assert self._view is not None
        sample, layer = self._view.in_view(self._telling_layer())
        measure, block = self._view.choices.measure, self._view.choices.block
        return overview(self._store, self.verdict, sample, layer, measure, has_text, block)

    def _new_view(self) -> InspectorView:
        self._view = InspectorView(self._store)
        self._publish()
        return self._view

    def _publish(self) -> None:
        assert self._view is not None
        self._samples_shown = self._store.added
        self._answered = self._view.choices, self._kinds()
        if self._store.samples:
            self._output.note_refresh()
        self._view.show(self.verdict, self._telling_layer(), self._is_running)
