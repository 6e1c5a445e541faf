"""How a sweep stands, as plain values and as a picture."""

import dataclasses
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.analysis import style
from labkit.analysis.overlay import Curve, draw_curves, look_of, shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_LABELS = 8


@dataclasses.dataclass(frozen=True)
class Trial:
    """One setting, and how it has done."""

    number: int
    params: dict[str, Any]  # With a label for each choice.
    status: str
    values: list[float]  # One for each seed that is finished.
    mean: float  # Before any is, the latest that was reported.
    runs: list[str]
    error: str
    traceback: str

    @property
    def spread(self) -> float:
        return float(np.std(self.values, ddof=1)) if len(self.values) > 1 else math.nan


@dataclasses.dataclass(frozen=True)
class Axis:
    """One of the parallel coordinates: a list of choices, or a range."""

    name: str
    choices: Sequence[Any] = ()
    low: float = 0
    high: float = 1
    is_log: bool = False

    def place_of(self, value: Any) -> float | None:
        """Return how far up it is, from 0 to 1."""
        if self.choices:
            return (self.choices.index(value) + 0.5) / len(self.choices)
        if not math.isfinite(value):
            return None
        low, high, at = map(
            math.log if self.is_log else float,
            (self.low, self.high, min(max(value, self.low), self.high)),
        )
        return (at - low) / (high - low) if high > low else 0.5

    def ticks(self) -> list[tuple[float | None, str]]:
        values = (
            self.choices[:: -(-len(self.choices) // _MOST_LABELS)]
            if self.choices
            else (self.low, self.high)
        )
        texts = [f"{each:.3g}" if isinstance(each, float) else str(each) for each in values]
        return [
            (self.place_of(v), shortened(text, 12)) for v, text in zip(values, texts, strict=True)
        ]


@dataclasses.dataclass(frozen=True)
class Standings:
    metric: str
    planned: int
    trials: list[Trial]  # The best first.
    settings: list[Axis]
    importances: dict[str, float]
    verdict: str

    @property
    def axes(self) -> list[Axis]:
        """The last is the metric's. Trials that have blown up stand at its end."""
        means = np.array([each.mean for each in self.trials if math.isfinite(each.mean)] or [0.0])
        low, high = np.quantile(means, [0.25, 0.75])
        kept = means[(means >= low - 3 * (high - low)) & (means <= high + 3 * (high - low))]
        ends = [*kept, *[each.mean for each in self.trials if each.status == "finished"][:1]]
        return [*self.settings, Axis(self.metric, low=float(min(ends)), high=float(max(ends)))]

    def places(self) -> list[list[float | None]]:
        """Return where each trial's line crosses each axis."""
        *settings, metric = self.axes
        return [
            [
                *(axis.place_of(each.params[axis.name]) for axis in settings),
                metric.place_of(each.mean),
            ]
            for each in self.trials
        ]


def sweep_figure(
    standings: Standings, curves: Sequence[Curve], column: str, by: str, log_scale: bool
) -> "Figure":
    """Draw the verdict, all curves, the parallel coordinates and the importances."""
    lines, bars = style.wrapped(standings.verdict, 10), len(standings.importances)
    title, below = 0.15 + 0.19 * len(lines), 0.55 + 0.22 * bars if bars else 0.1
    height, width = title + 3.0 + 2.1 + below, style.width_inches()
    figure = style.blank_figure(height)
    look: dict[str, Any] = {"color": style.INK, "size": 10, "parse_math": False}
    figure.text(0.008, 1 - 0.07 / height, "\n".join(lines), va="top", **look)

    def panel(heading: str, bottom: float, tall: float, left: float = 0.6) -> "Axes":
        place = left / width, bottom / height, 1 - (left + 0.2) / width, tall / height
        return style.styled(figure.add_axes(place), heading)

    draw_curves(panel(column, below + 2.6, 2.2), curves, column, by, log_scale)
    _draw_parallel(panel("Settings", below + 0.3, 1.5), standings)
    if bars:
        axes = panel("Importance", 0.1, 0.22 * bars, 1.3)
        drawn = axes.barh(
            range(bars), list(standings.importances.values()), 0.6, color=style.TRAINING
        )
        axes.bar_label(drawn, fmt="{:.0%}", color=style.INK, size=8.5, padding=3)
        axes.set_yticks(
            range(bars), [shortened(n, 16) for n in standings.importances], parse_math=False
        )
        axes.set(xticks=[], xlim=(0, 1.15), ylim=(bars - 0.5, -0.5))
        axes.grid(False)
    return figure


def _draw_parallel(axes: "Axes", standings: Standings) -> None:
    ranked = list(enumerate(zip(standings.trials, standings.places(), strict=True)))
    for rank, (trial, places) in reversed(ranked):
        look = (look_of(trial.number)[0], 0.8) if trial.status == "finished" else (style.INK, 0.3)
        axes.plot(np.array(places, float), color=look[0], alpha=look[1], lw=1 if rank else 2.6)
    text: dict[str, Any] = {
        "color": style.INK,
        "size": 8,
        "parse_math": False,
        "va": "center",
        "ha": "right",
    }
    for number, axis in enumerate(all_axes := standings.axes):
        axes.axvline(number, color=style.INK, linewidth=0.8)
        for place, label in axis.ticks():
            axes.annotate(label, (number, place or 0), (-4, 5), textcoords="offset points", **text)
    names = [
        shortened(each.name, int(11 * style.width_inches() / len(all_axes)) + 2)
        for each in all_axes
    ]
    axes.set_xticks(range(len(names)), names, parse_math=False)
    axes.set(yticks=[], ylim=(-0.04, 1.12), xlim=(-0.15, len(names) - 0.85))
    axes.grid(False)
