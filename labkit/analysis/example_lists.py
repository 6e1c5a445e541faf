"""The orders in which recorded rows are worth looking at, and the grids that count them."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from labkit.analysis.row_looks import Look, look_of, number_text
from labkit.diagnostics.rows.examples import ExampleTable
from labkit.runtime.dtypes import Array
from labkit.train.data.row_lookup import RowLookup

MOST_CLASSES = 20  # In a confusion matrix.
_RESIDUAL_BINS, _PREDICTION_BINS = 21, 48  # An odd number, so that zero is in the middle of one.
Cell = tuple[int, int]


@dataclasses.dataclass(frozen=True)
class Grid:
    """Counts of rows. A confusion matrix has `names`, and a residual plot has edges."""

    title: str
    cells: Array  # Of each row, as a flat index into `counts`.
    counts: Array
    names: list[str] | None = None
    x_edges: Array | None = None
    y_edges: Array | None = None  # From the top down.
    has_others: bool = False  # Whether the last name stands for several classes.

    @property
    def short_names(self) -> list[str]:
        """Names tend to differ at their ends, so a long one loses its middle."""
        names = (" ".join(each.split()) for each in self.names or ())
        return [each if len(each) <= 16 else f"{each[:8]}…{each[-7:]}" for each in names]

    def describe(self, cell: Cell) -> str:
        down, across = cell
        if self.names is not None:
            return f"labelled {self.names[down]}, predicted {self.names[across]}"
        assert self.x_edges is not None and self.y_edges is not None
        left, right, top, bottom = map(
            number_text, (*self.x_edges[across : across + 2], *self.y_edges[down : down + 2])
        )
        return f"predicted {left} to {right}, residual {bottom} to {top}"

    def shades(self) -> Array:
        """Return strengths from 0 to 1, on a log scale, since the rare cells matter most."""
        return np.log1p(self.counts) / np.log1p(max(self.counts.max(), 1))


@dataclasses.dataclass(frozen=True)
class Example:
    row: int
    figures: dict[str, str]
    look: Look


class ExampleList:
    """The training or the validation rows, as they stood when this was made."""

    def __init__(
        self, split: str, table: ExampleTable, lookup: RowLookup, names: Mapping[int, str]
    ) -> None:
        self.split, self.kind, self._classes = split, table.reading.kind, table.classes
        self.frame = table.frame(with_history=split == "training")
        self._lookup, self._names = lookup, names

    @functools.cached_property
    def worst(self) -> Array:
        """Positions in the frame: suspect labels, mistakes, or else the largest errors first."""
        frame = self.frame
        if "suspicion" in frame:
            return _largest_first(frame.suspicion.to_numpy())
        if self.kind == "classes":
            return self._by_error(np.flatnonzero(frame.label != frame.predicted))
        return self._by_error(np.arange(len(frame), dtype=np.int32))

    @functools.cached_property
    def grid(self) -> Grid:
        return self._confusion() if self.kind == "classes" else self._residuals()

    def within(self, cell: Cell) -> Array:
        flat = np.ravel_multi_index(cell, self.grid.counts.shape)
        return self._by_error(np.flatnonzero(self.grid.cells == flat))

    def examples(
        self, positions: Array, by_suspicion: bool, show: Callable[..., Any] | None
    ) -> list[Example]:
        """Read these rows from the data, and no others."""
        part = self.frame.iloc[positions]
        names = ["label", "predicted", "residual" if self.kind == "quantity" else "loss"]
        names = ["label", "likelier", "suspicion"] if by_suspicion else names
        rows = self._lookup.rows_at(part.index.tolist())
        gone = Look(None, {"input": "This row cannot be read again."})
        return [
            Example(
                place,
                {name: self._text_of(name, part[name][place]) for name in names if name in part},
                look_of(rows[place], show) if place in rows else gone,
            )
            for place in part.index.tolist()
        ]

    def _text_of(self, column: str, value: Any) -> str:
        if self.kind == "classes" and column in ("label", "predicted", "likelier"):
            return self._name_of(value)
        return f"{value:.3f}" if column == "suspicion" else number_text(value)

    def _name_of(self, number: int) -> str:
        return self._names.get(int(number), str(number))

    def _by_error(self, positions: Array) -> Array:
        errors = self.frame["residual" if self.kind == "quantity" else "loss"].to_numpy()[positions]
        return positions[_largest_first(np.abs(errors) if self.kind == "quantity" else errors)]

    def _confusion(self) -> Grid:
        labels, predicted = self.frame.label.to_numpy(), self.frame.predicted.to_numpy()
        shown, title = list(range(self._classes)), f"{len(labels):,} {self.split} rows"
        if is_cut := self._classes > MOST_CLASSES:
            shown = _most_confused(labels, predicted, self._classes)
            title += f". Of {self._classes:,} classes, these {len(shown)} are the most confused"
        size = len(shown) + is_cut
        places = np.full(self._classes, size - 1, np.int16)
        places[shown] = np.arange(len(shown))
        cells = places[labels] * size + places[predicted]
        counts = np.bincount(cells, minlength=size * size).reshape(size, size)
        names = [*map(self._name_of, shown), *["(others)"] * is_cut]
        return Grid(title, cells, counts, names, has_others=is_cut)

    def _residuals(self) -> Grid:
        predicted, residual = self.frame.predicted.to_numpy(), self.frame.residual.to_numpy()
        low, high = (float(f(predicted)) if len(predicted) else 0.0 for f in (np.min, np.max))
        low, high = (low, high) if high > low else (low - 1, high + 1)
        reach = float(np.abs(residual).max(initial=0)) or 1.0
        across = _bins(predicted, low, high, _PREDICTION_BINS)
        cells = _bins(residual, reach, -reach, _RESIDUAL_BINS) * _PREDICTION_BINS + across
        counts = np.bincount(cells, minlength=_RESIDUAL_BINS * _PREDICTION_BINS)
        return Grid(
            f"{len(cells):,} {self.split} rows. A residual is the label minus the prediction",
            cells,
            counts.reshape(_RESIDUAL_BINS, _PREDICTION_BINS),
            x_edges=np.linspace(low, high, _PREDICTION_BINS + 1),
            y_edges=np.linspace(reach, -reach, _RESIDUAL_BINS + 1),
        )


def _largest_first(values: Array) -> Array:
    return np.argsort(-values, kind="stable").astype(np.int32)


def _bins(values: Array, first: float, last: float, count: int) -> Array:
    return ((values - first) * (count / (last - first))).clip(0, count - 1).astype(np.int16)


def _most_confused(labels: Array, predicted: Array, classes: int) -> list[int]:
    """Take the classes of the commonest mistakes, a pair at a time, so that each shows."""
    is_wrong = labels != predicted
    codes = labels[is_wrong].astype(np.min_scalar_type(-(classes**2))) * classes
    pairs, counts = np.unique(codes + predicted[is_wrong], return_counts=True)
    shown: dict[int, None] = {}
    for pair in pairs[_largest_first(counts)[: MOST_CLASSES**2]].tolist():
        if len(more := shown | dict.fromkeys(divmod(pair, classes))) <= MOST_CLASSES:
            shown = more
    return list(shown)
