"""The picture of one page of the example browser."""

import dataclasses
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.analysis import style
from labkit.analysis.example_lists import Cell, Example, Grid
from labkit.analysis.style import INK

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS, _LINE, _LETTER = 8.5, 0.17, 0.074  # The last two are in inches.
_CARD, _GAP, _MOST_LINES = 1.3, 0.14, 3


@dataclasses.dataclass(frozen=True)
class Page:
    heading: str
    examples: list[Example]
    grid: Grid | None = None
    cell: Cell | None = None

    @property
    def has_pictures(self) -> bool:
        return any(each.look.pixels is not None for each in self.examples)

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(name for each in self.examples for name in each.look.fields))

    def table(self) -> list[list[str]]:
        """Return the headings, and then each row's number, figures and fields."""
        if not self.examples:
            return []
        fields = self.fields
        return [["row", *self.examples[0].figures, *fields]] + [
            [str(e.row), *e.figures.values(), *(e.look.fields.get(name, "") for name in fields)]
            for e in self.examples
        ]


class _Sheet:
    """Lays things out from the top down, in inches. The height is known only at the end."""

    def __init__(self) -> None:
        from matplotlib.transforms import Affine2D

        self.figure, self.width, self.y = style.blank_figure(1), style.width_inches(), 0.05
        self._flip = Affine2D().scale(1, -1)
        self._panels: list[tuple[Any, float, float, float, float]] = []

    def text(self, x: float, y: float, text: str, **look: Any) -> None:
        inches = self._flip + self.figure.dpi_scale_trans
        look = {"color": INK, "size": _POINTS, "va": "top", "parse_math": False, **look}
        self.figure.text(x, y, text, transform=inches, **look)

    def heading(self, text: str) -> None:
        for line in style.wrapped(" ".join(text.split()), 10.5):
            self.text(0.05, self.y, line, size=9.5, weight="bold")
            self.y += 0.2
        self.y += 0.06

    def panel(self, x: float, width: float, height: float) -> Any:
        self._panels.append((axes := self.figure.add_axes((0, 0, 1, 1)), x, self.y, width, height))
        return axes

    def finished(self) -> "Figure":
        self.figure.set_figheight(total := self.y + 0.05)
        self._flip.translate(0, total)
        for axes, x, y, width, height in self._panels:
            place = x / self.width, 1 - (y + height) / total, width / self.width, height / total
            axes.set_position(place)
        return self.figure


def page_figure(page: Page, marked: set[int]) -> "Figure":
    sheet = _Sheet()
    if page.grid is not None:
        sheet.heading(page.grid.title)
        (_residuals if page.grid.names is None else _matrix)(sheet, page.grid, page.cell)
    if page.grid is None or page.cell is not None:
        sheet.heading(page.heading)
        (_cards if page.has_pictures else _table)(sheet, page, marked)
    return sheet.finished()


def _cards(sheet: _Sheet, page: Page, marked: set[int]) -> None:
    across = max(1, int(sheet.width / _CARD))
    width = sheet.width / across
    side, letters = width - 2 * _GAP, int((width - 0.05) / _LETTER) + 2
    for start in range(0, len(page.examples), across):
        most_lines = 0
        for at, each in enumerate(page.examples[start : start + across]):
            x = 0.05 + at * width
            if each.look.pixels is not None:
                axes = sheet.panel(x, side, side)
                axes.imshow(each.look.pixels)
                axes.set(xticks=[], yticks=[], frame_on=False)
            lines = [f"{name} {value}" for name, value in each.figures.items()]
            lines += list(each.look.fields.values())[:2]
            top = sheet.y + side + 0.05
            sheet.text(x, top, f"row {each.row}" + " ✓" * (each.row in marked), weight="bold")
            for number, line in enumerate(lines, 1):
                sheet.text(x, top + number * _LINE, _cut(line, letters), size=8)
            most_lines = max(most_lines, len(lines) + 1)
        sheet.y += side + most_lines * _LINE + _GAP


def _table(sheet: _Sheet, page: Page, marked: set[int]) -> None:
    """Draw the columns that fit. The last of them takes the room that is left."""
    if not (table := page.table()):
        return
    for cells, each in zip(table[1:], page.examples, strict=True):
        cells[0] += " ✓" * (each.row in marked)
    room, widths = int(sheet.width / _LETTER) - 2, list[int]()
    for column in zip(*table, strict=True):
        is_last = len(widths) == len(table[0]) - 1
        wanted = min(max(map(len, column)), room if is_last else 28)
        if min(wanted, 12) > room:
            break
        widths.append(min(wanted, room))
        room -= widths[-1] + 3
    lefts = 0.05 + _LETTER * np.cumsum([0, *(each + 3 for each in widths)])
    for number, cells in enumerate(table):
        wrapped = [
            textwrap.wrap(cell, max(width, 2), max_lines=_MOST_LINES, placeholder="…")
            for cell, width in zip(cells, widths, strict=False)
        ]
        for left, lines in zip(lefts, wrapped, strict=False):
            for at, line in enumerate(lines):
                sheet.text(left, sheet.y + at * _LINE, line, weight="normal" if number else "bold")
        sheet.y += _LINE * max(map(len, wrapped)) + 0.05
    if left_out := len(table[0]) - len(widths):
        sheet.text(0.05, sheet.y, f"Columns that do not fit: {left_out}", style="italic")
        sheet.y += _LINE


def _matrix(sheet: _Sheet, grid: Grid, cell: Cell | None) -> None:
    names, size = grid.short_names, len(grid.counts)
    margin = _LETTER * max(map(len, names)) + 0.4
    width = min(0.55 * size, sheet.width - margin - 0.1)
    axes = sheet.panel(margin, width, height := 0.26 * size)
    _shade(style.styled(axes, ""), grid, None)
    axes.grid(False)
    is_turned = max(map(len, names)) * _LETTER > width / size
    turn = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if is_turned else {}
    axes.set_xticks(range(size), names, parse_math=False, **turn)
    axes.set_yticks(range(size), names, parse_math=False)
    axes.set(xlabel="predicted", ylabel="label")
    points = min(8, 100 * width / size / len(str(grid.counts.max())))
    for down, across in np.argwhere(grid.counts):
        color = "white" if grid.shades()[down, across] > 0.7 else INK
        count = str(grid.counts[down, across])
        axes.text(across, down, count, ha="center", va="center", size=points, color=color)
    if cell is not None:
        _frame(axes, cell[1] - 0.5, cell[0] - 0.5, 1, 1)
    sheet.y += height + 0.55 + is_turned * 0.7 * (margin - 0.4)


def _residuals(sheet: _Sheet, grid: Grid, cell: Cell | None) -> None:
    x, y = grid.x_edges, grid.y_edges
    assert x is not None and y is not None
    axes = style.styled(sheet.panel(0.75, sheet.width - 0.9, 2.4), "")
    _shade(axes, grid, (x[0], x[-1], y[-1], y[0]))
    axes.axhline(0, color=INK, linewidth=0.8)
    axes.set(xlabel="predicted", ylabel="residual")
    if cell is not None:
        _frame(axes, x[cell[1]], y[cell[0]], x[1] - x[0], y[1] - y[0])
    sheet.y += 2.95


def _shade(axes: Any, grid: Grid, extent: Any) -> None:
    from matplotlib.colors import to_rgb

    is_plain = np.equal(*np.indices(grid.counts.shape)) | (grid.names is None)
    colors = np.where(is_plain[..., None], to_rgb(style.TRAINING), to_rgb(style.BROKEN))
    if grid.has_others:
        colors[-1, -1] = to_rgb(INK)
    least = 0.25 * (grid.names is None)  # A lone outlier must be seen.
    alpha = (least + (1 - least) * grid.shades() ** 1.5) * (grid.counts > 0)
    axes.imshow(np.dstack([colors, alpha]), aspect="auto", extent=extent, interpolation="nearest")


def _frame(axes: Any, x: float, y: float, width: float, height: float) -> None:
    from matplotlib.patches import Rectangle

    axes.add_patch(Rectangle((x, y), width, height, fill=False, edgecolor=INK, linewidth=1.5))


def _cut(text: str, letters: int) -> str:
    text = " ".join(text.split())
    return text if len(text) <= letters else text[: letters - 1] + "…"
