"""The live plot: a view that shows a run, and lets its user steer it."""

from typing import TYPE_CHECKING, Any

from labkit.runs.controls import Controls
from labkit.runs.events import Event
from labkit.runs.run import Run
from labkit.runs.view import View
from labkit.runtime import checks
from labkit.runtime.notebook import in_notebook
from labkit.widgets.displayable import Displayable
from labkit.widgets.run_chart import RunChart

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LivePlot(Displayable, View):
    """Plot loss, metrics and learning rate during training, with controls to steer and rewind.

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
        self._chart: RunChart | None = None

    def figure(self) -> "Figure":
        """Return the picture of the latest run, as a matplotlib figure."""
        if self._chart is None:
            raise RuntimeError(
                "LivePlot has seen no run yet. Pass it in train(..., callbacks=...)."
            )
        return self._chart.figure()

    def open(self, run: Run, controls: Controls) -> None:
        """Show the plot."""
        if self._chart is not None and self._chart.is_rewinding:
            self._chart.go_on_with(run, controls)
            return
        self._display_id = None  # What was displayed of the last run stays as it is.
        self._chart = RunChart(run, controls, self._log_scale, repr(self))
        if in_notebook():
            self._chart.open()

    def update(self, run: Run, events: list[Event]) -> None:
        """Take in what the page has asked for, and redraw if that is due."""
        if self._chart is not None:
            self._chart.update()

    def close(self, run: Run) -> None:
        """Leave a picture in the plot's place."""
        if self._chart is not None:
            self._chart.close()

    def _widget(self) -> Any:
        return None if self._chart is None else self._chart.chart

    def _png(self) -> bytes:
        return b"" if self._chart is None else self._chart.png()
