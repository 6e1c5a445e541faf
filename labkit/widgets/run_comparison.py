"""`RunComparison`: several runs in one plot, over a table of their settings and results."""

import html
import math
import numbers
import os
from typing import TYPE_CHECKING, Any

import ipywidgets

from labkit.analysis.comparison import AXES, Comparison
from labkit.analysis.style import SERIES
from labkit.widgets.board import Board, TextButton, log_axis_box, row, text_area

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class RunComparison(Board):
    """`analysis.Comparison` with controls for the column, the axis and smoothing, and a download.

    Args:
        runs: Models, watched runs, histories or paths of CSV files; or a list of those, or a dict
            by name.

    >>> import pandas as pd
    >>> RunComparison({"first": pd.DataFrame({"step": [1, 2], "loss": [0.9, 0.5]})}).table
           steps  final loss
    first      2         0.5
    """

    def __init__(self, *runs: Any) -> None:
        super().__init__()
        self._comparison = comparison = Comparison(*runs)
        histories = comparison.histories.values()
        axes = [axis for axis in AXES if any(axis in history for history in histories)]
        narrow = {"style": {"description_width": "initial"}, "layout": {"width": "150px"}}
        self._controls = (  # In the order of `Comparison.figure`'s arguments.
            ipywidgets.Dropdown(options=comparison.columns, description="Show", **narrow),
            ipywidgets.Dropdown(options=axes, description="By", **narrow),
            ipywidgets.FloatSlider(
                0.9, min=0, max=0.99, step=0.01, description="Smoothing", continuous_update=False
            ),
            log_axis_box(),
        )

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each run, with its settings and its best figures."""
        return self._comparison.table

    @property
    def frame(self) -> "pd.DataFrame":
        """All histories, one after another, with a first column `run`."""
        return self._comparison.frame

    def to_csv(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write `frame` and the settings, or without a path return the text that is downloaded."""
        return self._comparison.to_csv(path)

    def figure(self) -> "Figure":
        """Return the plot as the controls have it now, as a matplotlib figure."""
        return self._comparison.figure(*(control.value for control in self._controls))

    def _caption(self) -> str:
        return super()._caption() + _table_html(self.table)

    def _build(self) -> list[Any]:
        self._redraw_on(self._controls)
        table = text_area()
        table.value = _table_html(self.table)
        download = TextButton("Download CSV", "runs.csv", lambda: str(self.to_csv()).encode())
        return [row(*self._controls), self._picture, self._notes, table, download]


def _table_html(table: "pd.DataFrame") -> str:
    """A column for each run. Settings that all runs share are dimmed, so that differences show."""
    cell = 'style="padding: 1px 12px; text-align: right"'
    heads = "".join(
        f'<th {cell}><span style="color: {SERIES[index % len(SERIES)]}">━</span> '
        f"{html.escape(name)}</th>"
        for index, name in enumerate(table.index)
    )
    rows = []
    for name in table:
        texts = [_text_of(value) for value in table[name]]
        opacity = 0.55 if len(texts) > 1 and len(set(texts)) == 1 else 1
        cells = "".join(f"<td {cell}>{html.escape(text)}</td>" for text in (str(name), *texts))
        rows.append(f'<tr style="opacity: {opacity}">{cells}</tr>')
    style = "line-height: 1.5; font-variant-numeric: tabular-nums; white-space: nowrap"
    body = f'<table style="{style}"><tr><th></th>{heads}</tr>{"".join(rows)}</table>'
    return f'<div style="overflow-x: auto">{body}</div>'


def _text_of(value: Any) -> str:
    if not isinstance(value, numbers.Real):
        return str(value)
    number = float(value)
    if math.isnan(number):
        return "–"
    return f"{number:,.0f}" if number.is_integer() and abs(number) < 1e12 else f"{number:.4g}"
