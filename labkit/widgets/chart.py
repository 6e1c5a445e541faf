"""The browser side of the live plot: the state that it is sent, and the requests that it makes."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import anywidget
import traitlets

from labkit.analysis import style
from labkit.analysis.curves import Envelope, envelope, named_series
from labkit.runs.controls import Controls
from labkit.runs.findings import Verdict
from labkit.runs.run import Run
from labkit.widgets.assets import float32_bytes, static_text
from labkit.widgets.media_shelf import MediaShelf


@dataclasses.dataclass
class Requests:
    """What the user has asked for. Messages may come on any thread, so they only write here."""

    controls: Controls
    zoom: tuple[int, int] | None = None
    log_scale: bool = False
    hidden: tuple[str, ...] = ()  # Figures that were clicked away in a legend.
    rewind: int | None = None
    shelf: MediaShelf = dataclasses.field(default_factory=MediaShelf)

    def take_in(self, message: Any) -> None:
        self.shelf.take_in(message)
        match message:
            case {"pause": bool(pause)}:
                self.controls.pause = pause
            case {"stop": True}:
                self.controls.stop = True
            case {"multiplier": int() | float() as value} if 0 < value < math.inf:
                self.controls.multiplier = float(value)
            case {"zoom": [int(first), int(last)]} if 0 <= first < last:
                self.zoom = first, last
            case {"zoom": None}:
                self.zoom = None
            case {"isLog": bool(log_scale)}:
                self.log_scale = log_scale
            case {"hidden": list(names)}:
                self.hidden = tuple(map(str, names))
            case {"rewind": int(step)}:
                self.rewind = step


class Chart(anywidget.AnyWidget):
    """Whole states are sent, never changes, so that a reloaded page has all it needs."""

    _esm = static_text("panel.js", "mounting.js", "media.js", "live_plot.js")
    _css = static_text("shared.css", "live_plot.css")

    options = traitlets.Dict().tag(sync=True)
    state = traitlets.Dict().tag(sync=True)
    # These are large, and seldom change.
    abandoned: "traitlets.List[Any]" = traitlets.List().tag(sync=True)
    media: "traitlets.List[Any]" = traitlets.List().tag(sync=True)

    def __init__(self, on_message: Callable[[Any], None]) -> None:
        colors = {
            "training": style.TRAINING,
            "rate": style.RATE,
            "broken": style.BROKEN,
            "abandoned": style.INK,
        }
        self._abandoned: Any = None
        super().__init__(options={"colors": colors})
        self.on_msg(lambda widget, message, buffers: on_message(message))

    def show(self, run: Run, progress: dict[str, Any], requests: Requests) -> None:
        zoom, table = requests.zoom, run.table
        named = {
            panel: [
                (name, points, style.color_of(name, index, panel))
                for index, (name, points) in enumerate(series.items())
            ]
            for panel, series in vars(named_series(table)).items()
        }
        with self.hold_sync():
            if run.abandoned is not self._abandoned:
                self._abandoned = run.abandoned
                self.abandoned = [_encoded(envelope(each, step)) for step, each in run.abandoned]
            self.media = requests.shelf.state(run.media)
            self.state = {
                "progress": progress,
                "checks": _checks(run.verdict),
                "steps": len(table),
                "hasLoss": table.has_loss,
                "overview": _encoded(envelope(table)),
                "log": requests.log_scale,
                "hidden": list(requests.hidden),
                "zoom": zoom,
                "detail": None if zoom is None else _encoded(envelope(table, *zoom)),
                **named,
            }


def _checks(verdict: Verdict) -> dict[str, Any]:
    found = list(map(str, verdict.findings))
    more = f"({len(found)} faults) " if len(found) > 1 else ""
    return {
        "line": more + found[0] if found else verdict.headline * bool(verdict.checked),
        "details": [*found, *verdict.notes, *verdict.details],
        "isFaulty": bool(found),
    }


def _encoded(bins: Envelope) -> dict[str, Any]:
    """Send arrays as bytes, which are smaller than JSON and can hold NaN."""
    ceiling = bins.ceiling()
    steps = {name: getattr(bins, name).astype("<u4").tobytes() for name in ("first", "last")}
    values = {
        name: float32_bytes(getattr(bins, name)) for name in ("low", "high", "smooth", "rate")
    }
    return {
        "steps": steps,
        "values": values,
        "broken": bins.middle[bins.is_broken].tolist(),
        "ceiling": ceiling if math.isfinite(ceiling) else None,
    }
