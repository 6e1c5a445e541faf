"""One figure of several runs as curves, for a picture or for the page."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.analysis.curves import extremes_at
from labkit.analysis.style import MOST_MARKERS, SERIES, add_legend, is_narrow, single_panel
from labkit.runs.history import is_rate
from labkit.runs.results import is_lower_better
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

AXES = ("step", "epoch", "seconds")
MOST_WITH_RAW = 8  # Beyond so many curves, the unsmoothed values would be a haze.
_DASHES = (), (5, 2), (1.5, 1.5), (5, 1.5, 1.5, 1.5)  # With the colours, 36 curves differ.
_LONGEST_LABEL = 34


@dataclasses.dataclass(frozen=True)
class Curve:
    """Few enough points to draw, with every extreme among them."""

    name: str
    style: int
    x: Array
    y: Array
    raw: tuple[Array, Array] | None = None  # If `y` is smoothed.
    broken_at: float | None = None  # Its first NaN.


def look_of(style: int) -> tuple[str, tuple[float, ...]]:
    """Return a colour, and the lengths of the dashes and gaps in widths of the line."""
    return SERIES[style % len(SERIES)], _DASHES[style // len(SERIES) % len(_DASHES)]


def figures_of(history: "pd.DataFrame") -> list[str]:
    numbers = history.select_dtypes("number")
    return [str(name) for name in numbers if name not in (*AXES, "overflow")]


def columns_of(histories: Iterable["pd.DataFrame"]) -> list[str]:
    """What can be plotted: the loss, the metrics, and then the rates."""
    found = dict.fromkeys(name for history in histories for name in figures_of(history))
    return sorted(found, key=lambda name: (name != "loss", _is_a_setting(name)))


def curve_of(
    name: str, style: int, history: "pd.DataFrame", column: str, by: str, smoothing: float
) -> Curve:
    if column not in history or by not in history or history[column].isna().all():
        return Curve(f"{name} (has none)", style, np.empty(0), np.empty(0))
    x, y = _positions(history, by), history[column].to_numpy(float)
    is_finite, raw = np.isfinite(y), None
    is_dense = column == "loss" or history[column].notna().mean() > 0.5
    # Of a figure that only some steps have, a gap is no NaN.
    is_broken = ~is_finite if column == "loss" else np.isinf(y)
    broken_at = float(x[is_broken.argmax()]) if is_broken.any() else None
    x, y = x[is_finite], y[is_finite]
    if is_dense and smoothing and not _is_a_setting(column) and len(y) > 1:
        raw, y = (x[at := extremes_at(y)], y[at]), _averaged(y, smoothing)
    return Curve(name, style, x[at := extremes_at(y)], y[at], raw, broken_at)


def ceiling_of(curves: Sequence[Curve], column: str) -> float | None:
    """A run that blows up leaves the top of the plot, and does not flatten the others."""
    firsts = [each.y[0] for each in curves if len(each.y)]
    if not firsts or not is_lower_better(column) or _is_a_setting(column):
        return None
    usual = np.median(np.abs(firsts))  # A run may have blown up before its first validation.
    first = max((each for each in firsts if each <= 10 * usual), default=max(firsts))
    return float(first + 2 * abs(first))


def overlay_figure(curves: Sequence[Curve], column: str, by: str, log_scale: bool) -> "Figure":
    figure, axes = single_panel(column, len(curves), 2.8)
    add_legend(
        axes, draw_curves(axes, curves, column, by, log_scale), columns=2 + _are_short(curves)
    )
    return figure


def draw_curves(
    axes: "Axes", curves: Sequence[Curve], column: str, by: str, log_scale: bool
) -> list["Line2D"]:
    lines = []
    for each in curves:
        color, dashes = look_of(each.style)
        if each.broken_at is not None:
            axes.plot(each.broken_at, 0.97, "x", color=color, transform=axes.get_xaxis_transform())
        if each.raw is not None and len(curves) <= MOST_WITH_RAW:
            axes.plot(*each.raw, color=color, alpha=0.18, linewidth=0.7)
        look: dict[str, Any] = {"color": color, "linestyle": (0, dashes) if dashes else "-"}
        marker = "o" * (0 < len(each.y) <= MOST_MARKERS and (len(curves) <= 9 or len(each.y) == 1))
        label = shortened(each.name)
        lines += axes.plot(each.x, each.y, lw=1.6, marker=marker, ms=4, label=label, **look)
    values = np.concatenate([np.empty(0), *(each.y for each in curves)])
    if log_scale and (values > 0).any():
        axes.set_yscale("log", nonpositive="mask")
    elif (ceiling := ceiling_of(curves, column)) is not None:
        top = min(values.max(), ceiling)
        margin = 0.06 * ((top - values.min()) or 1)
        axes.set_ylim(values.min() - margin, top + margin)
    axes.set_xlabel(by)
    axes.set_xlim(left=0)
    return lines


def shortened(name: str, most: int = _LONGEST_LABEL) -> str:
    """Runs' names tend to differ at their ends, so the middle goes."""
    name = " ".join(name.splitlines())
    return (
        name if len(name) <= most else f"{name[: math.ceil(most / 2) - 1]}…{name[-(most // 2) :]}"
    )


def epochs_from_1(history: "pd.DataFrame") -> Any:
    """A watched loop may count them from 0."""
    return history["epoch"] + (history["epoch"].min() == 0)


def _are_short(curves: Sequence[Curve]) -> bool:
    return not is_narrow() and all(len(each.name) <= 22 for each in curves)


def _is_a_setting(column: str) -> bool:
    return is_rate(column) or column == "loss_scale"


def _positions(history: "pd.DataFrame", by: str) -> Any:
    if by != "epoch":
        return history[by].to_numpy(float)
    epochs = history.groupby("epoch")["epoch"]
    done = (epochs.cumcount() + 1) / epochs.transform("size")
    return (epochs_from_1(history) - 1 + done).to_numpy(float)


def _averaged(values: Any, smoothing: float) -> Any:
    import pandas as pd

    return pd.Series(values).ewm(alpha=1 - smoothing).mean().to_numpy()
