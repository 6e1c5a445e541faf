"""`RunBrowser`: a table of runs, with a plot of those that are ticked."""

import html
import itertools
import numbers
import threading
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets
from IPython.display import display

from labkit.analysis.history_files import write_csv
from labkit.analysis.overlay import look_of, overlay_figure, shortened
from labkit.analysis.style import PICTURE_WIDTH, as_png, drawn_at, width_for
from labkit.runs.store import Runs
from labkit.runs.tables import differing
from labkit.widgets import overlay, pump
from labkit.widgets.assets import static_text
from labkit.widgets.displayable import Displayable
from labkit.widgets.media_shelf import MediaShelf
from labkit.widgets.overlay import MOST_CURVES, Overlay, Shown
from labkit.widgets.run_sources import Entry, Kept, Source

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TICKED_AT_FIRST = 5


class BrowserView(anywidget.AnyWidget):
    """The page filters and sorts by itself, so that also works while a cell runs."""

    _esm = static_text(
        "panel.js", "mounting.js", "overlay.js", "media.js", "run_table.js", "run_browser.js"
    )
    _css = static_text("shared.css", "overlay.css", "run_browser.css")

    # What seldom changes is sent apart from `state`.
    ended: "traitlets.List[Any]" = traitlets.List().tag(sync=True)
    plot = traitlets.Dict().tag(sync=True)
    media: "traitlets.List[Any]" = traitlets.List().tag(sync=True)
    state = traitlets.Dict().tag(sync=True)


class RunBrowser(Displayable):
    def __init__(self, source: Source) -> None:
        self._source, self._overlay, self._shelf = source, Overlay(), MediaShelf()
        self._view: BrowserView | None = None
        self._entries: dict[str, Entry] = {}
        self._ticked: list[str] | None = None  # Until the user chooses, the latest.
        self._styles: dict[str, int] = {}
        self._opened: str | None = None
        self._shown: list[Shown] = []
        self._problems: list[str] = []
        self._refusal, self._width = "", PICTURE_WIDTH
        self._lock = threading.RLock()  # Messages may come on any thread.

    def figure(self) -> "Figure":
        """Return the plot as the controls have it now, as a matplotlib figure."""
        self._look()
        plot, shown = self._overlay, self._shown
        return overlay_figure(plot.curves(shown), plot.column_for(shown), plot.by, plot.is_log)

    def _widget(self) -> BrowserView:
        if self._view is None:
            self._view = BrowserView()
            self._publish()
            self._view.on_msg(lambda widget, message, buffers: self._receive(message))
            pump.serve_always(self._view.model_id)
        return self._view

    def _png(self) -> bytes:
        with drawn_at(self._width):
            figure = self.figure()
            return as_png(figure) if self._shown else b""

    def _caption(self) -> str:
        return _table_html([(self._entries[each.key], each.style) for each in self._shown])

    def _look(self) -> None:
        """See which runs there are now, and read those that are ticked."""
        with self._lock:
            self._entries = entries = {each.id: each for each in self._source.entries()}
            first = MOST_CURVES if self._source.runs is None else _TICKED_AT_FIRST
            wanted = list(entries)[-first:] if self._ticked is None else self._ticked
            ticked = [each for each in wanted if each in entries][:MOST_CURVES]
            styles = {each: self._styles[each] for each in ticked if each in self._styles}
            free = itertools.filterfalse({*styles.values()}.__contains__, itertools.count())
            self._styles = {each: styles[each] if each in styles else next(free) for each in ticked}
            histories, self._problems = self._source.histories(ticked)
            self._shown = [
                Shown(key, entries[key].name, self._styles[key], history)
                for key, history in histories.items()
            ]

    def _receive(self, message: Any) -> None:
        assert self._view is not None
        answer: list[bytes] = []
        with self._lock:
            self._refusal = self._refusal if message == {"poll": True} else ""
            try:
                answer = self._obey(message)
            except (OSError, ValueError, KeyError) as error:  # Jupyter would hide it in its log.
                self._refusal = str(error.args[0] if isinstance(error, KeyError) else error)
            self._publish()
        kind = next(iter(message), None) if isinstance(message, dict) else None
        self._view.send({"answered": kind}, answer)

    def _obey(self, message: Any) -> list[bytes]:
        self._overlay.take_in(message)
        self._shelf.take_in(message)
        runs = self._source.runs
        match message:
            case {"width": int(column)}:
                self._width = width_for(column)
            case {"ticked": list(ids)}:
                self._ticked = list(map(str, ids))
            case {"opened": str() | None as opened}:
                self._opened, self._shelf = opened, MediaShelf()
            case {"download": True}:
                return [self._csv().encode()]
            case {"rename": [str(id), str(name)]} if runs is not None:
                runs.rename(id, name)
            case {"note": [str(id), str(note)]} if runs is not None:
                runs.annotate(id, note)
            case {"delete": str(id)} if runs is not None:
                runs.delete(id)
        return []

    def _csv(self) -> str:
        names = [each.name for each in self._shown]
        histories = {
            each.name if names.count(each.name) == 1 else f"{each.name} ({each.key})": each.history
            for each in self._shown
            if len(each.history)
        }
        if not histories:
            raise ValueError("Tick the runs to download.")
        return str(write_csv(histories, None))

    def _publish(self) -> None:
        assert self._view is not None
        view, facts = self._view, None
        media: dict[str, Any] = {}
        try:
            self._look()
        except OSError as error:
            self._refusal = str(error)
        if self._opened in self._entries:
            facts, media = self._source.details(str(self._opened))
        entries, runs = self._entries.values(), self._source.runs
        is_cut = len(self._ticked or ()) > MOST_CURVES
        notes = [
            self._refusal,
            *self._problems,
            f"{MOST_CURVES} runs at most are plotted." * is_cut,
        ]
        with view.hold_sync():
            view.ended = [each.for_page() for each in entries if not each.is_running]
            view.plot, view.media = self._overlay.state(self._shown), self._shelf.state(media)
            view.state = {
                "running": [each.for_page() for each in entries if each.is_running],
                "ticked": list(self._styles) if self._ticked is None else self._ticked,
                "looks": {key: overlay.look_of(style) for key, style in self._styles.items()},
                "opened": self._opened,
                "facts": facts,
                "notes": list(filter(None, notes)),
                "isKept": runs is not None,
            }


class KeptRunsBrowser(RunBrowser):
    def __init__(self, runs: Runs) -> None:
        super().__init__(Kept(runs))

    def __repr__(self) -> str:
        return "Runs()"

    def show(self) -> None:
        display(self)


def _table_html(shown: list[tuple[Entry, int]]) -> str:
    """For a notebook that is reopened: the plotted runs' results, and the settings that differ."""
    if not shown:
        return "There are no runs to show."
    entries = [entry for entry, _ in shown]
    results = list(dict.fromkeys(name for each in entries for name in each.results))
    results.sort(key=lambda name: name in ("epochs", "seconds") or name.endswith(" lr"))
    settings = differing([each.settings for each in entries])
    cell = 'style="padding: 1px 8px; text-align: right"'
    rows = [
        "<th></th>"
        + "".join(f"<th {cell}>{html.escape(str(n))}</th>" for n in (*settings, *results))
    ]
    for entry, style in shown:
        values = [*map(entry.settings.get, settings), *map(entry.results.get, results)]
        swatch = f'<span style="color: {look_of(style)[0]}">━</span>'
        head = f'<th style="text-align: left">{swatch} {html.escape(shortened(entry.name))}</th>'
        rows.append(head + "".join(f"<td {cell}>{html.escape(_text_of(v))}</td>" for v in values))
    look = "font-variant-numeric: tabular-nums; white-space: nowrap; table-layout: auto"
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<div style="overflow-x: auto"><table style="{look}">{body}</table></div>'


def _text_of(value: Any) -> str:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        return "–" if value is None else shortened(str(value))
    number = float(value)
    return f"{number:,.0f}" if number.is_integer() and abs(number) < 1e12 else f"{number:.4g}"
