"""Finding the row of a table that holds the totals or averages of the others.

No one sign proves it: `Total` is also a firm, and 3 follows 1 and 2. So the signs are added up as
evidence, in digits: a sign that one honest row in a thousand would show counts 3.
"""

import collections
import dataclasses
import decimal
import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from labkit.formats import numerals
from labkit.runtime.dtypes import Array

_WORDS = {
    "sum": r"(?:grand |sub[- ]?|sous-)?total[se]?|totaal|sums?|(?:zwischen|gesamt)?summe|gesamt"
    r"|(?:over)?all|somme|som?ma|suma|итого|всего|合计|总计|小计|合計|總計|小計|합계",
    "mean": r"average|avg|mean|mittelwert|durchschnitt|moyenne|promedio|平均值?",
    "median": r"median|standard deviation|std?\.? ?dev",
    "min": r"min|minimum",
    "max": r"max|maximum",
}
_LABEL = re.compile("|".join(rf"\b(?P<{kind}>{words})\b" for kind, words in _WORDS.items()))
_MOST_LABEL_CHARACTERS = 40
_MOST_LABELS = 1000
_ENOUGH = 3.0


@dataclasses.dataclass(frozen=True)
class _Summary:
    """Some rows, column by column. Cells without a number are left out."""

    rows: int
    count: Array
    nonzero: Array
    total: Array
    low: Array
    high: Array
    has_gap: Array

    @classmethod
    def of(cls, values: Array, gaps: Array) -> "_Summary":
        return cls(
            len(values),
            np.isfinite(values).sum(0),
            (np.abs(values) > 0).sum(0),
            np.nansum(values, 0),
            np.fmin.reduce(values, 0, initial=np.inf),
            np.fmax.reduce(values, 0, initial=-np.inf),
            np.asarray(gaps.any(0)),
        )

    def __add__(self, other: "_Summary") -> "_Summary":
        return _Summary(
            self.rows + other.rows,
            self.count + other.count,
            self.nonzero + other.nonzero,
            self.total + other.total,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
            self.has_gap | other.has_gap,
        )


@dataclasses.dataclass(frozen=True)
class _Row:
    number: int
    cells: list[str]
    values: Array
    gaps: Array  # Cells that are blank, or hold text among numbers.


class Totals:
    """Looks at a table's rows, a group at a time, and keeps only a summary of them."""

    def __init__(self, sample: Sequence[list[str]], width: int, mark: str | None) -> None:
        self._width, self._mark = width, mark or "."
        self._is_numeric = [
            2 * np.isfinite(numerals.amounts(cells, self._mark)).sum() >= len(cells) > 0
            for cells in ([c for c in column if c.strip()] for column in self._columns(sample[:50]))
        ]
        self._above = self._rest = _Summary.of(np.empty((0, width)), np.empty((0, width), bool))
        self._first: _Row | None = None
        self._labels: collections.Counter[str] = collections.Counter()
        self._judged = self._seen = 0

    def find(self, rows: Sequence[list[str]], is_last: bool) -> int | None:
        """Take the next rows. Return the number, in the whole table, of one that holds totals."""
        if not any(self._is_numeric):
            return None
        with np.errstate(all="ignore"):
            values, gaps, labelled = self._parsed(rows)
            start = self._seen

            def row_at(at: int) -> _Row:
                return _Row(start + at, rows[at], values[at], gaps[at])

            suspects = labelled | self._suspects(values, gaps) | {len(rows) - 1}
            for at in sorted(suspects):
                labels, is_end = self._labels_of(rows[at]), is_last and at == len(rows) - 1
                is_known = bool(labels) and all(label in self._labels for label in labels)
                if is_end or not is_known:
                    above = self._above + _Summary.of(values[:at], gaps[:at])
                    if self._is_total(row_at(at), above, [] if is_known else labels, is_end):
                        return start + at
                self._labels.update(labels)
            self._first = self._first or row_at(0)
            self._above += _Summary.of(values, gaps)
            self._rest += _Summary.of(values[start == 0 :], gaps[start == 0 :])
            self._seen += len(rows)
            return 0 if is_last and self._is_first_a_total(self._first) else None

    def _columns(self, rows: Sequence[list[str]]) -> Iterator[list[str]]:
        width = self._width
        even = [row if len(row) >= width else row + [""] * width for row in rows]
        return ([row[place] for row in even] for place in range(width))

    def _parsed(self, rows: Sequence[list[str]]) -> tuple[Array, Array, set[int]]:
        values = np.full((len(rows), self._width), np.nan)
        gaps = np.zeros(values.shape, bool)
        labelled: set[int] = set()
        for place, cells in enumerate(self._columns(rows)):
            if self._is_numeric[place]:
                values[:, place] = numerals.amounts(cells, self._mark)
                gaps[:, place] = np.isnan(values[:, place])
                texts = {cells[at] for at in np.flatnonzero(gaps[:, place])}
            else:
                gaps[:, place] = [not cell.strip() for cell in cells]
                texts = set(cells)
            # Where labels abound they are data, and only the last row is worth a look.
            if len(self._labels) < _MOST_LABELS and (found := _labelled(texts)):
                labelled |= {at for at, cell in enumerate(cells) if cell in found}
        return values, gaps, labelled

    def _suspects(self, values: Array, gaps: Array) -> set[int]:
        """Return the rows with a column's first gap, or with about the sum of the rows above."""
        first_gaps = gaps.argmax(0)[gaps.any(0) & ~self._above.has_gap]
        plain = np.nan_to_num(values)
        sums = self._above.total + plain.cumsum(0) - plain
        earlier = np.maximum(-self._above.low, self._above.high).clip(0)
        largest = np.maximum.accumulate(np.vstack([earlier, np.abs(plain[:-1])]))
        are_sums = (np.abs(plain - sums) < 0.01 * np.abs(sums)) & (np.abs(plain) > largest)
        return {*first_gaps.tolist(), *np.flatnonzero(are_sums.any(1)).tolist()}

    def _labels_of(self, cells: list[str]) -> list[str]:
        return [label for label in map(_label, cells[: self._width]) if label]

    def _is_first_a_total(self, row: _Row) -> bool:
        labels = [label for label in self._labels_of(row.cells) if self._labels[label] == 1]
        return self._is_total(row, self._rest, labels, is_end=True)

    def _is_total(self, row: _Row, others: _Summary, labels: list[str], is_end: bool) -> bool:
        """Judge a row by the others: those above it, or for the first row all the rest."""
        found = next(filter(None, map(_LABEL.search, labels)), None)
        kind = found.lastgroup if found else None
        is_only_word = found is not None and found[0] == found.string
        has_gap = bool((row.gaps & ~others.has_gap).any())
        filled = np.flatnonzero(np.isfinite(row.values) & (others.count > 0))
        if others.rows < 2:  # The subtotal of a group of one row.
            is_same = bool(len(filled)) and (row.values == others.total)[filled].all()
            return kind == "sum" and labels != ["total"] and bool(is_same)
        if is_only_word and (has_gap or (is_end and kind == "median")):
            return True
        if is_only_word and is_end and kind == "sum" and len(filled):
            # A stale or a filtered total fits no sum, but still towers over the rows.
            sizes = np.maximum(-others.low, others.high)[filled]
            if (np.abs(row.values[filled]) > 1.5 * sizes).all():
                return True
        matches = self._evidence(row, others, filled, kind, has_gap)
        if matches is None:
            return False
        is_sure_word = is_only_word and (kind == "sum" or (kind == "mean" and is_end))
        signs = (3 if is_sure_word else 2 if kind else 0) + 2 * has_gap
        self._judged += not is_end  # Among many suspects, one fits by chance.
        needed = _ENOUGH + (0 if is_end else math.log10(self._judged)) + (0 if signs else 0.5)
        return matches + signs >= needed

    def _evidence(
        self, row: _Row, others: _Summary, filled: Array, kind: str | None, has_gap: bool
    ) -> float | None:
        """Add up what the numbers that fit say, less 1 for each other one. None if none fits."""
        is_hinted = bool(kind) or has_gap
        strong: list[float] = []  # Sums that are larger than any of their terms.
        weak: list[float] = []
        misfits = 0
        for place in filled:
            value, count = row.values[place], others.count[place]
            total, low, high = others.total[place], others.low[place], others.high[place]
            shown, significant = _last_digits(row.cells[place], value, self._mark)
            # Terms may have been rounded after they were added up.
            slack = shown / 2 * (1 + math.sqrt(count) * (shown < 1)) + 1e-9 * abs(total)
            is_sum = kind in (None, "sum") and abs(value - total) <= slack
            usual = {"min": low, "max": high}.get(kind or "", total / count)
            span, largest = max(high, value) - min(low, value), max(-low, high)
            digits = max(0.0, np.log10(span / max(significant, 2 * slack * is_sum)))
            is_pair = others.nonzero[place] == 2
            if is_sum and is_pair and not kind and math.isclose(abs(value), 1.5 * largest):
                weak.append(0)  # Even steps, as 1, 2, 3, always fit.
            elif is_sum and abs(value) > largest > 0 and (is_hinted or others.nonzero[place] > 2):
                strong.append(digits + math.log2(abs(value) / largest))
            elif is_sum and is_pair:
                weak.append(digits)
            elif is_sum or abs(value - usual) <= shown / 2 + 1e-9 * abs(usual):
                weak.append(digits if kind else max(0.0, digits - 0.5))  # Many rows are average.
            else:
                misfits += 1
                if misfits > 20 + len(strong) + len(weak):  # Spares the rest of a wide row.
                    return None
        if misfits > (len(strong) + len(weak) if is_hinted else 0):
            weak, misfits = [], misfits + len(weak)
        return sum(strong + weak) - misfits if strong or weak else None


def _labelled(cells: set[str]) -> set[str]:
    short = [cell for cell in cells if len(cell) <= _MOST_LABEL_CHARACTERS]
    # Distinct words are few, even where every cell is another name or date.
    words = dict.fromkeys(re.findall(r"[^\W\d]{2,}", " ".join(short).lower()))
    return set(filter(_label, short)) if _LABEL.search(" ".join(words)) else set()


def _label(cell: str) -> str:
    """Return a short cell that has a word such as `Total`, tidied; or else an empty string."""
    if len(cell) > _MOST_LABEL_CHARACTERS or not _LABEL.search(text := cell.lower()):
        return ""
    return text.strip(" \t:：.*=-()[]")  # noqa: RUF001


def _last_digits(cell: str, value: float, mark: str) -> tuple[float, float]:
    """Return what the last digit that is shown stands for, and the last one that is not 0."""
    exponent = decimal.Decimal(repr(float(value))).normalize().as_tuple().exponent
    significant = 10.0 ** int(exponent)
    decimals = re.search(rf"[{mark}](\d*)(?![\deE])", cell)
    return min(significant, 10.0 ** -min(len(decimals[1]), 300) if decimals else 1.0), significant
