"""`View`: what reads a Run while it is written."""

from labkit.runs.controls import Controls
from labkit.runs.events import Event
from labkit.runs.run import Run


class View:
    """Base class of what shows a run. Override the methods that you need.

    Pass a view among the `callbacks` of `train` or `fit`, among the `views` of `watch`, or to
    `attach`. It is called between steps, in the loop's thread, so an error in it ends the run.
    """

    _shows_progress = False  # If so, it takes the place of the default display.
    _awaits: str | None = None  # A figure that it hears of at once, and not by the clock.

    def open(self, run: Run, controls: Controls) -> None:
        """The run is about to take its first step. Keep `controls` to steer it."""

    def update(self, run: Run, events: list[Event]) -> None:
        """The run has taken in `events`, of which there may be none.

        This is called about ten times a second, however many steps that is, and also during a
        pause. The last call brings the final status.
        """

    def close(self, run: Run) -> None:
        """The run has ended, in whatever way."""


def epoch_text(run: Run) -> str:
    if run.epoch is None:
        return ""
    return f"epoch {run.epoch}" + ("" if run.last_epoch is None else f"/{run.last_epoch}")
