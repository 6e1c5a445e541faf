"""Static figures of a training run."""

from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.analysis.curves import Envelope, Points, envelope, evaluation_series
from labkit.analysis.style import (
    BROKEN,
    INK,
    METRICS,
    MOST_MARKERS,
    RATE,
    TRAINING,
    VALIDATION,
    add_legend,
    blank_figure,
    is_narrow,
    legend_inches,
    over_steps,
    styled,
    width_inches,
    wrapped,
)
from labkit.runs.history import StepTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_TITLE_LINE_INCHES = 0.19


def training_figure(
    table: StepTable, title: str = "", log_scale: bool = False, zoom: tuple[int, int] | None = None
) -> "Figure":
    """Draw the loss above, with the metrics and the learning rate below it."""
    first, last = zoom or (0, len(table))
    bins = envelope(table, *zoom) if zoom else envelope(table)
    validation, metrics = evaluation_series(table)
    if zoom:
        validation = _within(validation, first, last)
        metrics = {name: kept for name in metrics if (kept := _within(metrics[name], first, last))}
    lines = wrapped(title, 11.5 if is_narrow() else 10, "  ·  ")
    marks = int(bins.is_broken.any()) + int((bins.high > bins.ceiling()).any())
    # Each row has its panels, the inches above them, and their height.
    rows = [(["Loss"], legend_inches(1 + bool(validation) + marks, 4), 1.6 if is_narrow() else 2)]
    if metrics and is_narrow():
        rows += [(["Metrics"], legend_inches(len(metrics), 1), 1)]
        rows += [(["Learning rate"], legend_inches(0, 1), 1)]
    else:
        headings = ["Metrics"] * bool(metrics) + ["Learning rate"]
        rows += [(headings, legend_inches(len(metrics), 1), 1)]
    figure, panels = _laid_out(lines, rows)
    for heading, axes in panels.items():
        over_steps(
            styled(axes, heading + ", zoomed" * bool(zoom and heading == "Loss")), last, first
        )

    _draw_loss(panels["Loss"], bins, validation, log_scale)
    if metrics:
        axes = panels["Metrics"]
        for index, (name, points) in enumerate(metrics.items()):
            _draw_points(axes, points, name, METRICS[index % len(METRICS)])
        add_legend(axes, axes.lines, columns=1)
    axes = panels["Learning rate"]
    axes.plot(bins.last, bins.rate, color=RATE, linewidth=1.5)
    if (bins.rate > 0).any():
        axes.set_ylim(0, 1.1 * np.nanmax(bins.rate))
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


def _draw_loss(axes: "Axes", bins: Envelope, validation: Points, log_scale: bool) -> None:
    extremes = np.column_stack([bins.high, bins.low]).ravel()
    axes.plot(bins.middle.repeat(2), extremes, color=TRAINING, alpha=0.3, linewidth=0.8)
    is_lone = len(bins.smooth) == 1
    label = f"training {bins.smooth[-1]:.4g}" if len(bins.smooth) else "training"
    axes.plot(
        bins.middle, bins.smooth, color=TRAINING, linewidth=1.8, marker="o" * is_lone, label=label
    )
    if validation:
        _draw_points(axes, validation, "validation", VALIDATION)
    ceiling = max([bins.ceiling(), *(value for _, value in validation)])
    if log_scale and (extremes > 0).any():
        axes.set_yscale("log", nonpositive="mask")
    elif (is_above := bins.high > ceiling).any():
        shown = np.append(extremes[extremes <= ceiling], [value for _, value in validation])
        margin = 0.08 * (np.ptp(shown) or abs(shown[0]) or 1)
        axes.set_ylim(shown.min() - margin, shown.max() + margin)
        label = f"off the scale, up to {np.nanmax(bins.high):.3g}"
        _mark_top(axes, bins.middle[is_above], "^", TRAINING, label)
    if bins.is_broken.any():
        _mark_top(axes, bins.middle[bins.is_broken], "x", BROKEN, "NaN or infinite")
    add_legend(axes, axes.lines[1:], columns=4)  # All but the raw loss.


def _draw_points(axes: "Axes", points: Points, name: str, color: str) -> None:
    steps, values = zip(*points, strict=True)
    marker = "o" if len(points) <= MOST_MARKERS else ""
    label = f"{name} {values[-1]:.4g}"
    axes.plot(steps, values, color=color, linewidth=1.5, marker=marker, markersize=4, label=label)


def _mark_top(axes: "Axes", steps: Any, marker: str, color: str, label: str) -> None:
    height = np.full(len(steps), 0.97)
    place = axes.get_xaxis_transform()
    axes.plot(steps, height, marker, color=color, markersize=5, transform=place, label=label)
