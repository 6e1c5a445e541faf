"""The look that all static figures share."""

import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

# Mid-tones on a transparent ground, so that one picture reads on light and dark pages.
INK = "#7d858f"
TRAINING, VALIDATION, RATE, BROKEN = "#2f81f7", "#e8790c", "#a371f7", "#e5484d"
METRICS = ("#1a9e6f", "#db61a2", "#b8940a", "#1d9fbf", "#a9714b")
SERIES = (TRAINING, VALIDATION, METRICS[0], RATE, *METRICS[1:], BROKEN)
MOST_MARKERS = 40  # A curve with more points is drawn without them.
PICTURE_DPI, PICTURE_WIDTH = 150, 800


def as_png(figure: "Figure") -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=PICTURE_DPI, transparent=True)
    return picture.getvalue()


def notebook_png(figure: "Figure") -> tuple[bytes, dict[str, int]]:
    """Return what IPython expects of `_repr_png_`."""
    return as_png(figure), {"width": PICTURE_WIDTH}


def add_legend(axes: "Axes", lines: Sequence["Line2D"], columns: int) -> None:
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


def blank_figure(inches: float, **options: Any) -> "Figure":
    """Return a figure of that height, and of the common width."""
    from labkit.analysis.picture import Picture

    return Picture(figsize=(8, inches), facecolor="none", **options)


def single_panel(heading: str, entries: int, inches: float) -> tuple["Figure", "Axes"]:
    """Return a figure of one panel, with room above it for a legend in two columns."""
    height = 0.45 + inches + 0.14 + 0.19 * -(-entries // 2)
    figure = blank_figure(height)
    return figure, styled(figure.add_axes((0.085, 0.45 / height, 0.895, inches / height)), heading)


def styled(axes: "Axes", heading: str) -> "Axes":
    axes.set_facecolor("none")
    axes.set_title(
        heading, loc="left", color=INK, size=9.5, weight="bold", y=1.0, pad=5, parse_math=False
    )
    axes.tick_params(which="both", colors=INK, labelsize=8.5, length=0)
    axes.grid(color=INK, alpha=0.2, linewidth=0.6)
    axes.spines[:].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(color=INK, size=8.5, parse_math=False)
        axis.get_offset_text().set(color=INK, size=8.5)
    return axes


def over_steps(axes: "Axes", steps: int) -> "Axes":
    from matplotlib.ticker import MaxNLocator

    axes.set_xlim(0, max(steps, 1) * 1.015)
    axes.xaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True))
    return axes
