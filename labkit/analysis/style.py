"""The look that all static figures share."""

import io
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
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
PIXELS_PER_INCH = 100  # On the page, where a picture has more dots than that.
_NARROWEST, _LEGIBLE_WHEN_SHRUNK_TO = 220, 640
_LEGEND_ROW_INCHES = 0.19

_width = ContextVar("width", default=PICTURE_WIDTH)


def color_of(name: str, index: int, panel: str) -> str:
    """Return the colour of the figure at this place in a panel, one of `curves.Panels`."""
    if name == "val_loss":
        return VALIDATION
    colors = {"losses": (TRAINING, *METRICS), "spent": METRICS[::-1]}.get(panel, METRICS)
    return colors[index % len(colors)]


def width_for(column: int) -> int:
    """Return the width to draw at, for a column of that many pixels."""
    return PICTURE_WIDTH if column >= _LEGIBLE_WHEN_SHRUNK_TO else max(column, _NARROWEST)


@contextmanager
def drawn_at(pixels: int) -> Iterator[None]:
    """Lay out the figures that are made within for that width, with text of the usual size."""
    token = _width.set(pixels)
    try:
        yield
    finally:
        _width.reset(token)


def width_inches() -> float:
    return _width.get() / PIXELS_PER_INCH


def is_narrow() -> bool:
    """Whether panels must go below one another, and legends below their headings."""
    return _width.get() < PICTURE_WIDTH


def wrapped(text: str, points: float, separator: str = " ") -> list[str]:
    """Break a text of that size into lines that fit the figure, at separators where possible."""
    most = int(width_inches() * 133 / points)
    lines: list[str] = []
    for part in text.split(separator):
        if lines and len(joined := lines[-1] + separator + part) <= most:
            lines[-1] = joined
        else:
            lines += textwrap.wrap(part, most)
    return lines


def as_png(figure: "Figure") -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=PICTURE_DPI, transparent=True)
    return picture.getvalue()


def notebook_png(figure: "Figure") -> tuple[bytes, dict[str, int]]:
    """Return what IPython expects of `_repr_png_`."""
    return as_png(figure), {"width": PICTURE_WIDTH}


def legend_inches(entries: int, columns: int) -> float:
    """Return the height of a panel's heading and legend."""
    rows = entries + 1 if is_narrow() else max(1, -(-entries // columns))
    return _LEGEND_ROW_INCHES * rows


def add_legend(axes: "Axes", lines: Sequence["Line2D"], columns: int) -> None:
    if is_narrow():
        set_heading(axes, axes.get_title("left"), 72 * _LEGEND_ROW_INCHES * len(lines))
    # Listed explicitly, or matplotlib would drop a metric whose name starts with an underscore.
    legend = axes.legend(
        lines,
        [str(line.get_label()) for line in lines],
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=1 if is_narrow() else columns,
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

    return Picture(figsize=(width_inches(), inches), facecolor="none", **options)


def single_panel(heading: str, entries: int, inches: float) -> tuple["Figure", "Axes"]:
    """Return a figure of one panel, with room above it for a legend in two columns."""
    height = 0.45 + inches + 0.14 + legend_inches(entries, 2)
    figure = blank_figure(height)
    left, right = (0.5 if is_narrow() else 0.68) / width_inches(), 0.16 / width_inches()
    place = left, 0.45 / height, 1 - left - right, inches / height
    return figure, styled(figure.add_axes(place), heading)


def styled(axes: "Axes", heading: str) -> "Axes":
    from labkit.analysis.picture import WholeValues

    axes.set_facecolor("none")
    set_heading(axes, heading)
    axes.tick_params(which="both", colors=INK, labelsize=8.5, length=0)
    axes.grid(color=INK, alpha=0.2, linewidth=0.6)
    axes.spines[:].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.label.set(color=INK, size=8.5, parse_math=False)
        axis.set_major_formatter(WholeValues())
    return axes


def set_heading(axes: "Axes", text: str, raised_by: float = 0, x: float = 0) -> None:
    look: dict[str, Any] = {"color": INK, "size": 9.5, "weight": "bold", "parse_math": False}
    axes.set_title(text, loc="left", x=x, y=1.0, pad=5 + raised_by, **look)


def over_steps(axes: "Axes", steps: int, first: int = 0) -> "Axes":
    from matplotlib.ticker import MaxNLocator

    axes.set_xlim(first, first + max(steps - first, 1) * 1.015)
    most = min(6, int(width_inches()))
    axes.xaxis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=True))
    return axes
