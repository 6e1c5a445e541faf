"""`ExampleBrowser`: the rows that a model gets wrong, and the labels that may be."""

import base64
import html
import re
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import anywidget
import numpy as np
import traitlets

from labkit.analysis.example_figure import Page, page_figure
from labkit.analysis.example_lists import Cell, Example, ExampleList, Grid
from labkit.analysis.examples import ExampleRecorder
from labkit.analysis.style import PICTURE_WIDTH, as_png, drawn_at, width_for
from labkit.runtime import checks
from labkit.train.data.known_data import classes_of
from labkit.widgets.assets import static_text
from labkit.widgets.displayable import Displayable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_OWNER = "ExampleBrowser"
ROWS_ON_A_PAGE = 12
_MOST_MARKS_SHOWN = 2000
_ATTRIBUTES = {"training": "marked", "validation": "marked_validation"}
# For each kind of task, each tab's name and what it lists.
_TABS = {
    "classes": {
        "training": ("Suspect labels", "training rows, the most suspect first"),
        "validation": ("Worst validation mistakes", "validation mistakes, the worst first"),
        "grid": ("Confusion matrix", ""),
    },
    "quantity": {
        "training": ("Largest residuals", "training rows, the furthest off first"),
        "validation": ("Worst validation rows", "validation rows, the furthest off first"),
        "grid": ("Residual plot", ""),
    },
    "other": {
        "training": ("Highest loss", "training rows, the highest loss first"),
        "validation": ("Worst validation rows", "validation rows, the highest loss first"),
    },
}


class ExamplesView(anywidget.AnyWidget):
    """Its state holds the rows of one page, and of all others only counts."""

    _esm = static_text("panel.js", "mounting.js", "example_grid.js", "example_browser.js")
    _css = static_text("shared.css", "example_browser.css")

    # These are sent apart from `state`, so that a mark does not send them again.
    rows = traitlets.Dict().tag(sync=True)
    grid = traitlets.Dict().tag(sync=True)
    state = traitlets.Dict().tag(sync=True)


class ExampleBrowser(Displayable):
    """Show a recorder's suspect labels, worst mistakes and confusion matrix, with their rows.

    A regression gets residuals, and other tasks their highest losses. It shows the record as it is
    now, so make another after more training. A saved notebook holds only the rows on screen.

    Args:
        recorder: An `analysis.ExampleRecorder` that has followed a run.
        classes: The classes' names in the order of their numbers, or a dict between the two. By
            default they are the dataset's own names, or else the numbers.
        show: A function from a row's inputs to a text or an image. Tensors come as NumPy arrays.
    """

    _instead_of_a_callback = "Pass its ExampleRecorder, and make the browser after the run."

    def __init__(
        self,
        recorder: ExampleRecorder,
        classes: Iterable[Any] | Mapping[Any, Any] | None = None,
        show: Callable[..., Any] | None = None,
    ) -> None:
        checks.instance(_OWNER, "recorder", recorder, ExampleRecorder, "an ExampleRecorder")
        if not (records := recorder._records()):
            raise ValueError(
                f"{_OWNER}: the recorder has seen no run. Pass the recorder, and not the browser, "
                "in the callbacks of fit, and make the browser afterwards."
            )
        table, lookup = next(iter(records.values()))
        names = _class_names(classes, table.classes, lookup.data)
        self._lists = {name: ExampleList(name, *each, names) for name, each in records.items()}
        self._show = None if show is None else checks.function(_OWNER, "show", show)
        self._tabs = {
            name: texts
            for name, texts in _TABS[table.reading.kind].items()
            if name in records or name == "grid"
        }
        self._marks: dict[str, set[int]] = {name: set() for name in _ATTRIBUTES}
        self._tab, self._split = next(iter(records)), list(records)[-1]
        self._cell: Cell | None = None
        self._number = self._pages = 0
        self._view: ExamplesView | None = None
        self._problem, self._width = "", PICTURE_WIDTH
        self._lock = threading.RLock()  # Messages may come on any thread.
        self._turn_page()  # Now, so that an error in `show` is raised in the user's cell.

    @property
    def marked(self) -> list[int]:
        """The places of the marked training rows in their source, sorted. It can be assigned."""
        return sorted(self._marks["training"])

    @marked.setter
    def marked(self, rows: Iterable[int]) -> None:
        self._assign("training", rows)

    @property
    def marked_validation(self) -> list[int]:
        """The same for the validation rows."""
        return sorted(self._marks["validation"])

    @marked_validation.setter
    def marked_validation(self, rows: Iterable[int]) -> None:
        self._assign("validation", rows)

    def figure(self) -> "Figure":
        """Return what is on screen as a matplotlib figure."""
        return page_figure(self._page, self._marks[self._listed.split])

    @property
    def _listed(self) -> ExampleList:
        return self._lists[self._split if self._tab == "grid" else self._tab]

    def _assign(self, split: str, rows: Iterable[int]) -> None:
        name, is_many = _ATTRIBUTES[split], isinstance(rows, Iterable) and not isinstance(rows, str)
        places = np.asarray(rows if hasattr(rows, "__array__") or not is_many else list(rows))
        if places.ndim != 1 or (places.size and places.dtype.kind not in "iu"):
            raise TypeError(checks.complaint(_OWNER, name, "a list of row numbers", rows))
        known = self._lists[split].frame.index if split in self._lists else np.empty(0, int)
        if len(strange := places[~np.isin(places, known)]):
            raise ValueError(f"{_OWNER}: the recorder has seen no {split} row {strange[0]}.")
        with self._lock:
            self._marks[split] = set(places.tolist())
            self._publish()
        self._update_stand_ins()

    def _turn_page(self) -> None:
        listed, what, grid = self._listed, self._tabs[self._tab][1], None
        if self._tab != "grid":
            positions = listed.worst
        elif (grid := listed.grid) and self._cell is not None:
            positions = listed.within(self._cell)
            what = f"{listed.split} rows {grid.describe(self._cell)}"
        else:
            positions = np.empty(0, int)
        self._pages = -(-len(positions) // ROWS_ON_A_PAGE)
        self._number = max(0, min(self._number, self._pages - 1))
        start = self._number * ROWS_ON_A_PAGE
        chosen = positions[start : start + ROWS_ON_A_PAGE]
        heading = f"{start + 1:,} to {start + len(chosen):,} of {len(positions):,} {what}"
        if len(positions) == 1:
            heading = "1 " + re.sub(r"\b(row|mistake)s\b", r"\1", what, count=1)
        elif not len(positions):
            heading = f"There are no {what.partition(',')[0]}." if what else "Choose a cell."
        self._page = Page(heading, [], grid, self._cell)  # It stays if the rows cannot be read.
        by_suspicion = self._tab == "training" and listed.kind == "classes"
        self._page.examples.extend(listed.examples(chosen, by_suspicion, self._show))

    def _widget(self) -> ExamplesView:
        if self._view is None:
            self._view = ExamplesView()
            self._publish()
            self._view.on_msg(lambda widget, message, buffers: self._receive(message))
        return self._view

    def _receive(self, message: Any) -> None:
        with self._lock:
            match message:
                case {"width": int(column)}:
                    self._width = width_for(column)
                case {"mark": ["training" | "validation" as split, list(rows), bool(is_on)]}:
                    marks = self._marks[split]
                    (marks.update if is_on else marks.difference_update)(rows)
                case {"tab": str(tab), "split": str(split), "cell": cell, "page": int(number)}:
                    self._tab, self._split, self._number = tab, split, number
                    self._cell, self._problem = cell and tuple(cell), ""
                    try:
                        self._turn_page()
                    except Exception as error:  # The user's own code. Jupyter would hide it.
                        self._problem = f"These rows cannot be shown: {error!r}"
            self._publish()

    def _publish(self) -> None:
        if (view := self._view) is None:
            return
        page, split = self._page, self._listed.split
        with view.hold_sync():
            view.rows = {
                "split": split,
                "fields": page.fields,
                "examples": list(map(_for_page, page.examples)),
            }
            view.grid = {} if page.grid is None else _grid_for_page(page.grid)
            view.state = {
                "choices": {
                    "tab": self._tab,
                    "split": self._split,
                    "cell": self._cell and list(self._cell),
                    "page": self._number,
                },
                "tabs": [[name, texts[0]] for name, texts in self._tabs.items()],
                "splits": list(self._lists),
                "pages": self._pages,
                "heading": page.heading,
                "problem": self._problem,
                "ticked": [each.row for each in page.examples if each.row in self._marks[split]],
                "marks": self._marks_as_text(),
            }

    def _marks_as_text(self) -> dict[str, str]:
        texts = {}
        for split, name in _ATTRIBUTES.items():
            if rows := sorted(self._marks[split]):
                more = len(rows) - _MOST_MARKS_SHOWN
                rest = f" and {more:,} more, which are in browser.{name}" * (more > 0)
                texts[split] = f"{rows[:_MOST_MARKS_SHOWN]}{rest}"
        return texts

    def _png(self) -> bytes:
        with self._lock, drawn_at(self._width):
            return as_png(self.figure())

    def _caption(self) -> str:
        texts = self._marks_as_text().items()
        marks = "".join(f"<p>Marked {split} rows: {text}</p>" for split, text in texts)
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = "".join(
            f"<tr>{''.join(cell('td' if at else 'th', html.escape(each)) for each in row)}</tr>"
            for at, row in enumerate(self._page.table())
        )
        table = f'<table style="table-layout: auto">{rows}</table>'
        summary = f"<summary>As text: {html.escape(self._page.heading)}</summary>"
        return marks + f'<details style="overflow-x: auto">{summary}{table}</details>' * bool(rows)


def _class_names(given: Any, count: int, data: Any) -> dict[int, str]:
    if given is None:
        return {n: name for name, n in classes_of(data).items() if checks.is_int(n)}
    if not count:
        raise ValueError(f"{_OWNER}: 'classes' was given, but the model predicts no single class.")
    if isinstance(given, str | set) or not isinstance(given, Iterable):
        raise TypeError(checks.complaint(_OWNER, "classes", "a list of names", given))
    names = dict(given if isinstance(given, Mapping) else enumerate(given))
    if not all(map(checks.is_int, names)):
        names = {number: name for name, number in names.items()}
    if set(names) != set(range(count)):
        raise ValueError(
            f"{_OWNER}: the network tells {count:,} classes apart, so 'classes' must name those "
            f"from 0 to {count - 1:,}, but it has {len(names):,} names."
        )
    return {number: str(name) for number, name in names.items()}


def _for_page(example: Example) -> dict[str, Any]:
    look = example.look
    image = None if look.pixels is None else base64.b64encode(look.png()).decode()
    # As pairs, since JavaScript would reorder names that are numbers.
    figures, fields = ([*map(list, each.items())] for each in (example.figures, look.fields))
    return {"row": example.row, "figures": figures, "fields": fields, "image": image}


def _grid_for_page(grid: Grid) -> dict[str, Any]:
    x, y = (None if each is None else each.tolist() for each in (grid.x_edges, grid.y_edges))
    names = {"names": grid.names, "shortNames": grid.short_names, "hasOthers": grid.has_others}
    return {"title": grid.title, "counts": grid.counts.tolist(), "x": x, "y": y, **names}
