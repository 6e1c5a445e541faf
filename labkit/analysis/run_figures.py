"""Static figures of a training run."""

import io
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from labkit.analysis.curves import Envelope, Points, envelope, named_series
from labkit.analysis.overlay import shortened
from labkit.analysis.style import (
    BROKEN,
    INK,
    MOST_MARKERS,
    RATE,
    TRAINING,
    add_legend,
    blank_figure,
    color_of,
    is_narrow,
    legend_inches,
    over_steps,
    set_heading,
    styled,
    width_inches,
    wrapped,
)
from labkit.runs.history import VALIDATION_LOSS, StepTable
from labkit.runs.media import Media

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

_TITLE_LINE_INCHES = 0.19
_MOST_IMAGES = 6


class _Line(NamedTuple):
    name: str
    points: Points
    color: str

    def draw(self, axes: "Axes") -> "Line2D":
        steps, values = zip(*self.points, strict=True)
        name = "validation" if self.name == VALIDATION_LOSS else shortened(self.name)
        look: dict[str, Any] = {"marker": "o" * (len(steps) <= MOST_MARKERS), "ms": 4, "lw": 1.5}
        return axes.plot(steps, values, color=self.color, label=f"{name} {values[-1]:.4g}", **look)[
            0
        ]


def training_figure(
    table: StepTable,
    title: str = "",
    log_scale: bool = False,
    zoom: tuple[int, int] | None = None,
    abandoned: Sequence[tuple[int, StepTable]] = (),
    hidden: Collection[str] = (),
    media: Sequence[Media] = (),
) -> "Figure":
    """Draw the loss above, with the metrics and the learning rate below it, and then any images."""
    first, last = zoom or (0, max([len(table), *(len(each) for _, each in abandoned)]))
    bins = envelope(table, *zoom) if zoom else envelope(table)
    losses, metrics, rates, spent = (
        [
            _Line(name, kept, color_of(name, index, panel))
            for index, (name, points) in enumerate(series.items())
            if name not in hidden and (kept := _within(points, first, last))
        ]
        for panel, series in vars(named_series(table)).items()
    )
    lines = wrapped(title, 11.5 if is_narrow() else 10, "  ·  ")
    marks = int(bins.is_broken.any()) + int((bins.high > bins.ceiling()).any()) + bool(abandoned)
    # Each row has its panels, the inches above them, and their height.
    entries, of_rates = table.has_loss + len(losses) + marks, len(rates) + bool(rates)
    rows = [(["Loss"], legend_inches(entries, 4), 1.6 if is_narrow() else 2)]
    others = {name: each for name, each in (("Metrics", metrics), ("ε", spent)) if each}
    below = {**{name: len(each) for name, each in others.items()}, "Learning rate": of_rates}
    for headings in [[name] for name in below] if is_narrow() else [list(below)]:
        rows += [(headings, legend_inches(max(below[name] for name in headings), 1), 1)]
    images = {
        f"{shortened(each.name, 16)}, step {each.step:,}": png
        for each in media
        if (png := each.png) is not None
    }
    names, across = list(images)[:_MOST_IMAGES], 1 if is_narrow() else 3
    shelves = [(names[at : at + across], 0.25, 1.8) for at in range(0, len(names), across)]
    figure, panels = _laid_out(lines, [*rows, *shelves])
    for name in names:
        _draw_image(panels.pop(name), name, images[name])
    for heading, axes in panels.items():
        over_steps(
            styled(axes, heading + ", zoomed" * bool(zoom and heading == "Loss")), last, first
        )

    branches = [envelope(each, max(step, first), last) for step, each in abandoned]
    _draw_loss(panels["Loss"], bins if table.has_loss else None, losses, branches, log_scale)
    for heading, curves in others.items():
        add_legend(panels[heading], [each.draw(panels[heading]) for each in curves], columns=1)
    axes = panels["Learning rate"]
    for each in branches:
        axes.plot(each.last, each.rate, color=INK, alpha=0.6, linewidth=1)
    label = f"lr {table.last('lr'):.4g}"
    own = axes.plot(bins.last, bins.rate, color=RATE, linewidth=1.5, label=label)
    if rates:
        add_legend(axes, [*own, *(each.draw(axes) for each in rates)], columns=1)
    if spent:
        panels["ε"].set_ylim(bottom=0)
    if 0 < (highest := axes.dataLim.y1) < np.inf:
        axes.set_ylim(0, 1.1 * highest)
    for heading in rows[-1][0]:
        panels[heading].set_xlabel("step", color=INK, size=8.5, labelpad=2)
    return figure


def _laid_out(
    title: list[str], rows: list[tuple[list[str], float, float]]
) -> tuple["Figure", dict[str, "Axes"]]:
    """Place the panels by hand, in inches: a layout engine would double the time to draw."""
    left, right, between, below = 0.5 if is_narrow() else 0.6, 0.16, 0.66, 0.36
    top = 0.24 + _TITLE_LINE_INCHES * len(title)
    width, height = (
        width_inches(),
        top + sum(above + tall + below for _, above, tall in rows) + 0.08,
    )
    figure, panels = blank_figure(height), {}
    look: dict[str, Any] = {"color": INK, "size": 10, "weight": "bold", "parse_math": False}
    figure.text(0.008, 1 - 0.07 / height, "\n".join(title), va="top", **look)
    for headings, above, tall in rows:
        top += above + tall
        pitch = (width - left - right + between) / len(headings)
        for column, heading in enumerate(headings):
            x, y = (left + column * pitch) / width, 1 - top / height
            panels[heading] = figure.add_axes((x, y, (pitch - between) / width, tall / height))
        top += below
    return figure, panels


def _within(points: Points, first: int, last: int) -> Points:
    return [(step, value) for step, value in points if first <= step <= last]


def _draw_loss(
    axes: "Axes",
    bins: Envelope | None,
    others: list[_Line],
    branches: list[Envelope],
    log_scale: bool,
) -> None:
    legend, values = [], [value for each in others for _, value in each.points]
    for each in branches:
        axes.plot(each.middle.repeat(2), _extremes(each), color=INK, alpha=0.25, linewidth=0.8)
        legend = axes.plot(
            each.middle, each.smooth, color=INK, alpha=0.6, lw=1.4, label="abandoned"
        )
    if bins is not None:
        axes.plot(bins.middle.repeat(2), _extremes(bins), color=TRAINING, alpha=0.3, linewidth=0.8)
        label = f"training {bins.smooth[-1]:.4g}" if len(bins.smooth) else "training"
        look: dict[str, Any] = {
            "color": TRAINING,
            "lw": 1.8,
            "marker": "o" * (len(bins.smooth) == 1),
        }
        legend += axes.plot(bins.middle, bins.smooth, label=label, **look)
    legend += (each.draw(axes) for each in others)
    drawn = np.concatenate([values, *map(_extremes, filter(None, [bins, *branches]))])
    ceiling = np.inf if bins is None else max([bins.ceiling(), *values])
    if log_scale and (drawn > 0).any():
        axes.set_yscale("log", nonpositive="mask")
    elif (drawn > ceiling).any():
        shown = drawn[drawn <= ceiling]
        margin = 0.08 * (np.ptp(shown) or abs(shown[0]) or 1)
        axes.set_ylim(shown.min() - margin, shown.max() + margin)
        if bins is not None and (is_above := bins.high > ceiling).any():
            label = f"off the scale, up to {np.nanmax(bins.high):.3g}"
            legend += _mark_top(axes, bins.middle[is_above], "^", TRAINING, label)
    if bins is not None and bins.is_broken.any():
        legend += _mark_top(axes, bins.middle[bins.is_broken], "x", BROKEN, "NaN or infinite")
    add_legend(axes, legend, columns=4)


def _extremes(bins: Envelope) -> Any:
    return np.column_stack([bins.high, bins.low]).ravel()


def _draw_image(axes: "Axes", heading: str, png: bytes) -> None:
    from PIL import Image

    axes.imshow(Image.open(io.BytesIO(png)).convert("RGBA"))
    axes.set_axis_off()
    axes.set_anchor("NW")
    set_heading(axes, heading)


def _mark_top(axes: "Axes", steps: Any, marker: str, color: str, label: str) -> list["Line2D"]:
    height = np.full(len(steps), 0.97)
    place = axes.get_xaxis_transform()
    return axes.plot(steps, height, marker, color=color, markersize=5, transform=place, label=label)
