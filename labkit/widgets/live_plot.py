"""The live plot: a callback that shows a run, and lets its user steer it."""

from typing import TYPE_CHECKING, Any

from labkit.runtime import checks
from labkit.train.callbacks import attachments
from labkit.train.callbacks.attachments import in_notebook
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.run import TrainingRun
from labkit.widgets.displaying import Displayable
from labkit.widgets.run_view import RunView

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LivePlot(Displayable, Callback):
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

    _shows_progress = _hears_every_step = _follows_any_loop = True

    def __init__(self, log_scale: bool = False) -> None:
        self._log_scale = checks.boolean("LivePlot", "log_scale", log_scale)
        self._view: RunView | None = None
        self._relay = Callback()  # Under `launch`, to the notebook.

    def figure(self) -> "Figure":
        """Return the picture of the latest run, as a matplotlib figure."""
        if self._view is None:
            raise RuntimeError(
                "LivePlot has seen no run yet. Pass it in train(..., callbacks=...)."
            )
        return self._view.figure()

    def on_train_begin(self, run_context: RunContext) -> None:
        """Open the plot."""
        run = checks.instance("LivePlot", "run_context", run_context, TrainingRun, "a Model's")
        self._view = RunView(run, self._log_scale, repr(self))
        if in_notebook():
            self._view.open()
        elif attachments.relay is not None:
            self._relay = attachments.relay(self._log_scale)
            self._relay.on_train_begin(run)

    def on_train_step_end(self, run_context: RunContext) -> None:
        """Obey the controls, and refresh the plot if that is due. A pause waits here."""
        if self._view is not None:
            self._view.tick("Training")
        self._relay.on_train_step_end(run_context)

    def on_eval_step_end(self, run_context: RunContext) -> None:
        """Do the same during validation."""
        if self._view is not None:
            self._view.tick("Validating")
        self._relay.on_eval_step_end(run_context)

    def __exit__(self, *exception: object) -> None:
        if self._view is not None and self._view.is_running:
            self._view.finish(exception[0])
        relay, self._relay = self._relay, Callback()
        relay.__exit__(*exception)

    def _widget(self) -> Any:
        return None if self._view is None else self._view.chart

    def _png(self) -> bytes:
        return b"" if self._view is None else self._view.png()
