"""A sweep's board: all curves, the leaders, parallel coordinates and each setting's importance."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets
from IPython.display import display

from labkit.analysis.standings import Standings, sweep_figure
from labkit.runs.kept_run import KeptRun
from labkit.widgets.assets import static_text
from labkit.widgets.displayable import Displayable
from labkit.widgets.live_output import LiveOutput
from labkit.widgets.overlay import MOST_CURVES, Histories, Overlay, Shown, look_of
from labkit.widgets.run_sources import cell

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REFRESH_SECONDS = 1.0


class SweepView(anywidget.AnyWidget):
    _esm = static_text("panel.js", "mounting.js", "overlay.js", "parallel.js", "sweep_board.js")
    _css = static_text("shared.css", "overlay.css", "sweep_board.css")

    state = traitlets.Dict().tag(sync=True)


class SweepBoard(Displayable):
    """`stop` is given a trial's number, or None for all."""

    def __init__(
        self, standings: Callable[[], Standings], folder: Path, stop: Callable[[int | None], None]
    ) -> None:
        self._standings, self._folder, self._stop = standings, folder, stop
        self._overlay, self._histories = Overlay(standings().metric), Histories()
        self._output = LiveOutput(repr(self), _REFRESH_SECONDS, 2 * _REFRESH_SECONDS)
        self._view: SweepView | None = None
        self._status = ""
        self._is_asked = False
        self._ended: dict[str, KeptRun] = {}
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return "Sweep()"

    def open(self) -> None:
        self._status = "Running"
        with self._output.never_ending_the_run():
            self._output.serve(view := self._widget())
            self._output.open(view)

    def update(self) -> None:
        if not self._output.has_failed:
            with self._output.never_ending_the_run():
                self._output.poll()
                if self._is_asked or self._output.is_due_a_refresh():
                    self._publish()

    def close(self, status: str) -> None:
        self._status = status
        self._output.close()
        with self._output.never_ending_the_run():
            self._publish()
            self._output.end_as(self._png(), "The sweep has no trials yet.")

    def show(self) -> None:
        display(self)

    def figure(self) -> "Figure":
        standings, plot = self._standings(), self._overlay
        curves = plot.curves(shown := self._shown(standings))
        return sweep_figure(standings, curves, plot.column_for(shown), plot.by, plot.is_log)

    def _widget(self) -> SweepView:
        if self._view is None:
            self._view = SweepView()
            self._publish()
            self._view.on_msg(lambda widget, message, buffers: self._receive(message))
        return self._view

    def _png(self) -> bytes:
        return self._output.draw(self.figure) if self._standings().trials else b""

    def _shown(self, standings: Standings) -> list[Shown]:
        first = sorted(standings.trials, key=lambda each: each.status != "running")
        owners = dict([(id, each) for each in first for id in each.runs][:MOST_CURVES])
        runs = [self._ended.get(id) or KeptRun(self._folder / id) for id in owners]
        self._ended = {
            run.id: run for run in runs if not run.is_running and run.status != "damaged"
        }
        return [
            Shown(str(number := owners[id].number), f"trial {number}", number, history)
            for id, history in self._histories.of(runs).items()
        ]

    def _receive(self, message: Any) -> None:
        self._is_asked = True
        self._overlay.take_in(message)
        match message:
            case {"stop": int() | None as number} if self._status == "Running":
                self._stop(number)
        if self._status != "Running":
            self._publish()

    def _publish(self) -> None:
        assert self._view is not None
        with self._lock:
            self._is_asked, standings = False, self._standings()
            trials = zip(standings.trials, standings.places(), strict=True)
            self._view.state = {
                "status": self._status,
                "metric": standings.metric,
                "planned": standings.planned,
                "verdict": standings.verdict,
                "importances": list(standings.importances.items()),
                "axes": [{"name": each.name, "ticks": each.ticks()} for each in standings.axes],
                "plot": self._overlay.state(self._shown(standings)),
                "trials": [
                    {"number": each.number, "status": each.status, "error": each.error}
                    | {"mean": cell(each.mean), "spread": cell(each.spread), "places": places}
                    | {"params": [cell(each.params[axis.name]) for axis in standings.settings]}
                    | look_of(each.number)
                    for each, places in trials
                ],
            }
            self._output.note_refresh()
