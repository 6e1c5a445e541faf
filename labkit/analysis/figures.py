"""Static figures of a training run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.analysis.curves import Envelope, Points, envelope, evaluation_series
from labkit.train.history import StepLog

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

# Mid-tones on a transparent ground, so that one picture reads on light and dark pages.
INK = "#7d858f"
TRAINING, VALIDATION, RATE, BROKEN = "#2f81f7", "#e8790c", "#a371f7", "#e5484d"
METRICS = ("#1a9e6f", "#db61a2", "#b8940a", "#1d9fbf", "#a9714b")
_MOST_MARKERS = 40
_LEGEND_ROW_HEIGHT = 0.18


def training_figure(log: StepLog, title: str = "", log_scale: bool = False) -> "Figure":
    """Draw the loss above, with the metrics and the learning rate below it."""
    from matplotlib.figure import Figure

    bins = envelope(log)
    validation, metrics = evaluation_series(log)
    # Laid out by hand, in inches: a layout engine would double the time to draw.
    gap = 0.55 + _LEGEND_ROW_HEIGHT * max(0, len(metrics) - 1)
    height = 0.62 + 2.0 + gap + 1.0 + 0.44
    figure = Figure(figsize=(8, height), facecolor="none")
    grid = figure.add_gridspec(2, 2, height_ratios=(2, 1), wspace=0.2, hspace=gap / 1.5)
    grid.update(left=0.075, right=0.98, bottom=0.44 / height, top=1 - 0.62 / height)
    figure.text(0.008, 0.985, title, color=INK, size=10, weight="bold", va="top", parse_math=False)

    def panel(place: Any, heading: str) -> "Axes":
        return _styled(figure.add_subplot(place), heading, len(log))

    _draw_loss(panel(grid[0, :], "Loss"), bins, validation, log_scale)
    if metrics:
        axes = panel(grid[1, 0], "Metrics")
        for index, (name, points) in enumerate(metrics.items()):
            _draw_points(axes, points, name, METRICS[index % len(METRICS)])
        _add_legend(axes, axes.lines, columns=1)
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
    _add_legend(axes, axes.lines[1:], columns=4)  # All but the raw loss.


def _draw_points(axes: "Axes", points: Points, name: str, color: str) -> None:
    steps, values = zip(*points, strict=True)
    marker = "o" if len(points) <= _MOST_MARKERS else ""
    label = f"{name} {values[-1]:.4g}"
    axes.plot(steps, values, color=color, linewidth=1.5, marker=marker, markersize=4, label=label)


def _mark_top(axes: "Axes", steps: Any, marker: str, color: str, label: str) -> None:
    height = np.full(len(steps), 0.97)
    place = axes.get_xaxis_transform()
    axes.plot(steps, height, marker, color=color, markersize=5, transform=place, label=label)


def _add_legend(axes: "Axes", lines: Sequence["Line2D"], columns: int) -> None:
    # Listed explicitly, or matplotlib would drop a metric whose name starts with an underscore.
    legend = axes.legend(
        lines,
        [str(line.get_label()) for line in lines],
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=columns,
        frameon=False,
        fontsize=8.5,
        labelcolor=INK,
        borderaxespad=0,
        handlelength=1.2,
        columnspacing=1.2,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def _styled(axes: "Axes", heading: str, steps: int) -> "Axes":
    from matplotlib.ticker import MaxNLocator

    axes.set_facecolor("none")
    axes.set_title(heading, loc="left", color=INK, size=9.5, weight="bold", y=1.0, pad=5)
    axes.set_xlim(0, max(steps, 1) * 1.015)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    axes.tick_params(which="both", colors=INK, labelsize=8.5, length=0)
    axes.grid(color=INK, alpha=0.2, linewidth=0.6)
    axes.spines[:].set_visible(False)
    return axes
