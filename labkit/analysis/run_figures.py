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
    over_steps,
    styled,
)
from labkit.runs.history import StepTable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LEGEND_ROW_HEIGHT = 0.18


def training_figure(table: StepTable, title: str = "", log_scale: bool = False) -> "Figure":
    """Draw the loss above, with the metrics and the learning rate below it."""
    bins = envelope(table)
    validation, metrics = evaluation_series(table)
    # Laid out by hand, in inches: a layout engine would double the time to draw.
    gap = 0.55 + _LEGEND_ROW_HEIGHT * max(0, len(metrics) - 1)
    height = 0.62 + 2.0 + gap + 1.0 + 0.44
    figure = blank_figure(height)
    grid = figure.add_gridspec(2, 2, height_ratios=(2, 1), wspace=0.2, hspace=gap / 1.5)
    grid.update(left=0.075, right=0.98, bottom=0.44 / height, top=1 - 0.62 / height)
    figure.text(0.008, 0.985, title, color=INK, size=10, weight="bold", va="top", parse_math=False)

    def panel(place: Any, heading: str) -> "Axes":
        return over_steps(styled(figure.add_subplot(place), heading), len(table))

    _draw_loss(panel(grid[0, :], "Loss"), bins, validation, log_scale)
    if metrics:
        axes = panel(grid[1, 0], "Metrics")
        for index, (name, points) in enumerate(metrics.items()):
            _draw_points(axes, points, name, METRICS[index % len(METRICS)])
        add_legend(axes, axes.lines, columns=1)
    axes = panel(grid[1, 1] if metrics else grid[1, :], "Learning rate")
    axes.plot(bins.last, bins.rate, color=RATE, linewidth=1.5)
    if (bins.rate > 0).any():
        axes.set_ylim(0, 1.1 * np.nanmax(bins.rate))
    for lower in figure.axes[1:]:
        lower.set_xlabel("step", color=INK, size=8.5, labelpad=2)
    return figure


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
