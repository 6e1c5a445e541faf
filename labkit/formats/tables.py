"""CSV files: finding the table in one, and reading its rows."""

import collections
import contextlib
import csv
import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from labkit.formats import headers, numerals
from labkit.formats.lines import MOST_LINE_CHARACTERS, Line, TextFile
from labkit.formats.totals import Totals
from labkit.runtime.checks import describe
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served

_DELIMITERS = ",;\t|"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?\s*')  # Excel's way to name the delimiter.
_GROUP_ROWS = 1000
_GROUP_BYTES = 1 << 18

Column = Array | list[str]


@dataclasses.dataclass(frozen=True)
class Options:
    """What the user said of a file. What is None is worked out from its first rows."""

    delimiter: str | None = None
    defaults: Sequence[float | str] = ()
    names: Sequence[str] | None = None  # Given for a file without a header.
    decimal: str | None = None
    skip_rows: int = 0
    header: bool | None = None  # By default there is one, unless `names` are given.
    known_names: Sequence[str] = ()  # In lower case. The first row with them all is the header.
    fills_short_rows: bool = False  # A spreadsheet may leave out a row's last, empty cells.


class Record(NamedTuple):
    line: int
    start: int
    stop: int
    cells: list[str]


class Table:
    """The layout of one file: its delimiter, its header, its decimal mark and its columns."""

    def __init__(self, file: TextFile, options: Options) -> None:
        self._file, self._options = file, options
        self._skipped = options.skip_rows
        first = next(itertools.islice(file.lines(), self._skipped, None), None)
        if stated := _SEPARATOR_LINE.fullmatch(first.text if first else ""):
            self._skipped += 1
        self._skips_spaces = False
        given = options.delimiter or (stated and stated[1])
        self._delimiter = given or self._known_delimiter() or self._likely_delimiter()
        self._skips_spaces = not is_served() and self._has_spaces_after_delimiters()
        self._sample = self._first_records(self._delimiter)
        self._header: Record | None = None
        if options.names is None:
            self._header, *self._sample = self._below_title(self._sample)
            self._places, self.names = self._named_columns(self._header)
        else:
            if options.header:
                self._header, *self._sample = self._below_title(self._sample)
            self._places, self.names = list(range(len(options.names))), tuple(options.names)
        self._check_delimiter()
        if len(options.defaults) > len(self.names):
            raise ValueError(
                f"{file.path} has the {len(self.names)} column(s) {describe(list(self.names))}, "
                f"but 'column_defaults' has {len(options.defaults)} values. Give one for each "
                "column. If those names are a title, give 'skip_rows'."
            )
        is_unnamed = not options.names and self._header and not self._header.cells[0].strip()
        self.has_index = bool(is_unnamed) and self._places[0] == 0
        if self.has_index and len(options.defaults) == len(self.names) - 1 > 0:
            raise ValueError(
                f"{file.path} starts with a column without a name, such as a DataFrame's index. "
                "Give a value for it too, first in 'column_defaults'."
            )
        self._defaults = [*options.defaults, *[""] * (len(self.names) - len(options.defaults))]
        self._decimal = options.decimal or self.decimal_of(
            [n for n, default in enumerate(self._defaults) if not isinstance(default, str)]
        )

    def doubt(self) -> str | None:
        """Say so if a header seems taken for a row, or a row for the header."""
        rows = [record.cells for record in self._sample]
        if self._options.header is not None:
            return None
        if self._header is None and headers.resembles_a_header(rows, self.names):
            return (
                f"{self._at(self._sample[0].line)} seems to be a header, but with 'column_names' "
                "it would be read as a row. Give header=True if it is one, or else header=False."
            )
        if self._header is not None and headers.resembles_a_row(self._header.cells, rows):
            return (
                f"{self._at(self._header.line)} would be read as the header, but holds numbers. If "
                "the file has no header, give 'column_names'; if this is it, give header=True."
            )
        return None

    def groups(self, on_totals: Callable[[str], None] | None) -> Iterator[list[Record]]:
        """Check every row, and yield them in groups. `on_totals` is told of a row of totals."""
        records = self._records(self._delimiter, is_one_column=len(self.names) == 1)
        if (header := self._header) is not None:
            records = itertools.dropwhile(lambda record: record.line <= header.line, records)
        totals = Totals([r.cells for r in self._sample], self._places[-1] + 1, self._any_decimal())
        group, seen = _next_group(records), 0
        while group:
            rows, following = [record.cells for record in group], _next_group(records)
            # First, because the label or the gaps of such a row would be other errors.
            if on_totals and (number := totals.find(rows, not following)) is not None:
                found = group[number - seen] if number else self._sample[0]
                on_totals(
                    f"{self._at(found.line)} seems to hold the totals or averages of other rows: "
                    f"{describe(found.cells)}. Remove it, and any others like it."
                )
                on_totals = None
            for record in group:
                if self._options.fills_short_rows:
                    record.cells.extend([""] * (self._places[-1] + 1 - len(record.cells)))
                self._check_row(record)
            self._columns(rows, [record.line for record in group])
            yield group
            group, seen = following, seen + len(group)
        del self._sample[1:]

    def cells_of(self, record: Record) -> list[str]:
        """Return a row's cell for each of `names`."""
        return [record.cells[place] for place in self._places]

    def decode(self, rows: Sequence[bytes]) -> list[Column]:
        """Return the columns of rows that `groups` gave, from their bytes."""
        texts = (row.decode(self._file.encoding) for row in rows)
        with _long_cells_allowed():
            return self._columns(list(self._reader(texts, self._delimiter)), ())

    def _columns(self, rows: Sequence[list[str]], lines: Sequence[int]) -> list[Column]:
        columns: list[Column] = []
        for name, place, default in zip(self.names, self._places, self._defaults, strict=True):
            cells = [row[place] for row in rows]
            if isinstance(default, str):
                columns.append(cells)
                continue
            try:
                columns.append(numerals.to_numbers(cells, default, self._decimal))
            except numerals.CellError as error:
                line = lines[error.row] if lines else None
                raise ValueError(
                    f"{self._at(line)}, column {name!r}: {describe(cells[error.row])} {error}"
                    + self._first_row_hint(line)
                ) from None
        return columns

    def _records(self, delimiter: str, is_one_column: bool = False) -> Iterator[Record]:
        """Yield the rows that are not blank. In a lone column, `""` marks a missing cell."""
        taken: list[Line] = []

        def texts() -> Iterator[str]:
            for line in itertools.islice(self._file.lines(), self._skipped, None):
                taken.append(line)
                yield line.text

        try:
            for cells in self._reader(texts(), delimiter):
                if "".join(cells).strip() or (is_one_column and taken[0].text.strip() == '""'):
                    yield Record(taken[0].number, taken[0].start, taken[-1].stop, cells)
                taken.clear()
        except csv.Error as error:
            raise _QuotingError(
                f"{self._at(taken[0].number)}: a quoted cell does not end properly ({error}). "
                f"Cells are taken to be divided by {delimiter!r}; a quote within one is doubled."
            ) from None

    def _reader(self, texts: Iterator[str], delimiter: str) -> Iterator[list[str]]:
        return csv.reader(
            texts, delimiter=delimiter, skipinitialspace=self._skips_spaces, strict=True
        )

    def _has_spaces_after_delimiters(self) -> bool:
        """Tell whether the first rows are all typed as `a, b`."""
        with _long_cells_allowed():
            first = list(itertools.islice(self._records(self._delimiter), 50))
        rows = [record.cells[1:] for record in first if len(record.cells) > 1]
        return (
            len(rows) > 1 and all(cell[:1] in " " for row in rows for cell in row) and any(rows[0])
        )

    def _first_records(self, delimiter: str) -> list[Record]:
        return _next_group(self._records(delimiter))

    def _known_delimiter(self) -> str | None:
        for delimiter in _DELIMITERS if self._options.known_names else ():
            with contextlib.suppress(_QuotingError), _long_cells_allowed():
                if any(map(self._is_known_header, itertools.islice(self._records(delimiter), 50))):
                    return delimiter
        return None

    def _is_known_header(self, record: Record) -> bool:
        known = set(self._options.known_names)
        return bool(known) and known <= {cell.strip().lower() for cell in record.cells}

    def _likely_delimiter(self) -> str:
        """Return the one that divides the most rows alike; of equals, the first."""
        names = self._options.names
        scores = dict.fromkeys(_DELIMITERS, 0)
        for delimiter in _DELIMITERS:
            widths: collections.Counter[int] = collections.Counter()
            with contextlib.suppress(_QuotingError), _long_cells_allowed():
                for record in itertools.islice(self._records(delimiter), 50):
                    widths[len(record.cells)] += 1
            fitting = [n for w, n in widths.items() if w > 1 and (not names or w == len(names))]
            scores[delimiter] = max(fitting, default=0)
        best = max(scores, key=scores.__getitem__)
        for other in _DELIMITERS[1:]:
            if best == "," and scores[other] == scores[","] > 0:  # As in `1,5;2`.
                cells = [cell for record in self._first_records(other) for cell in record.cells]
                if numerals.decimal_marks(cells) == {","}:
                    raise ValueError(
                        f"{self._file.path}: its cells could be divided by ',', or by {other!r} "
                        "with a decimal comma. Give 'field_delim'."
                    )
        return best

    def _check_delimiter(self) -> None:
        """Refuse a single column that the given delimiter has merely failed to divide."""
        if self._header is None or self._options.names or len(self.names) > 1:
            return
        for other in _DELIMITERS.replace(self._delimiter, ""):
            if all(other in "".join(r.cells) for r in (self._header, *self._sample)):
                raise ValueError(
                    f"{self._at(self._header.line)}: the cells seem divided by {other!r}, not by "
                    f"{self._delimiter!r}. Give field_delim={other!r}, or if there is one column, "
                    "give 'column_names' and skip_rows=1."
                )

    def _below_title(self, records: list[Record]) -> list[Record]:
        """Leave out rows of a single cell, if names over numbers plainly follow them."""
        if not records:
            raise ValueError(f"{self._file.path} is empty: it has no header and no rows.")
        if known := list(itertools.dropwhile(lambda r: not self._is_known_header(r), records)):
            return known
        rest = list(itertools.dropwhile(lambda r: len(_filled(r.cells)) == 1, records))
        is_table = (
            len(rest) > 1
            and not any(map(numerals.is_number, rest[0].cells))
            and any(map(numerals.is_number, rest[1].cells))
            # Not `,name` over an index and one column, which is a header.
            and (records[0].cells[0].strip() or not rest[0].cells[0].strip())
        )
        return rest if is_table else records

    def _named_columns(self, header: Record) -> tuple[list[int], tuple[str, ...]]:
        names = {place: cell.strip() for place, cell in enumerate(header.cells) if cell.strip()}
        if 0 not in names and any(record.cells[0].strip() for record in self._sample):
            names = {0: "column_0", **names}  # The index that pandas and R write.
        for name, count in collections.Counter(names.values()).items():
            if count > 1:
                raise ValueError(
                    f"{self._at(header.line)}: the header has the name {name!r} {count} times. "
                    "Rename them, or if the file has no header, give 'column_names'."
                )
        return list(names), tuple(names.values())

    def decimal_of(self, columns: Sequence[int]) -> str | None:
        """Return the mark in these columns' first rows, or None if they leave it in doubt."""
        places = [self._places[column] for column in columns]
        cells = [r.cells[place] for r in self._sample for place in places if place < len(r.cells)]
        marks = numerals.decimal_marks(cells)
        if len(marks) == 1:
            return marks.pop()
        # Spreadsheets write semicolons where the comma is the decimal mark, so `1.234` is in doubt.
        has_commas = any("," in cell for cell in cells)
        return None if not marks and (self._delimiter == ";" or has_commas) else "."

    def _any_decimal(self) -> str:
        """Return the mark that the first rows suggest, in columns of text too."""
        marks = numerals.decimal_marks(cell for r in self._sample[:50] for cell in r.cells)
        return self._options.decimal or (marks.pop() if len(marks) == 1 else self._decimal or ".")

    def _check_row(self, record: Record) -> None:
        cells, places = record.cells, self._places
        if self._header is not None and cells == self._header.cells and len(places) > 1:
            raise ValueError(
                f"{self._at(record.line)} repeats the header. Remove it, or give the parts as "
                "separate files."
            )
        if len(cells) == len(places) == places[-1] + 1:
            return
        is_short = len(cells) <= places[-1]
        if is_short or len(_filled(cells)) > len(_filled([cells[place] for place in places])):
            remedy = "Complete or remove the row."
            if not is_short:
                remedy = f"Name every column, and quote any cell that holds {self._delimiter!r}."
                if len(places) == 1 and self._delimiter != ",":
                    remedy += " If there is one column, give field_delim=','."
            raise ValueError(
                f"{self._at(record.line)} has the {len(cells)} cell(s) {describe(cells)}, but the "
                f"columns are the {len(places)} of {describe(list(self.names))}. {remedy}"
                + self._first_row_hint(record.line)
            )

    def _first_row_hint(self, line: int | None) -> str:
        if line not in [record.line for record in self._sample[:2]]:
            return ""
        if self._header is None:
            return " If the file starts with a header or a title, leave it out with 'skip_rows'."
        return f" If line {self._header.line} is a title and not the header, give 'skip_rows'."

    def _at(self, line: int | None) -> str:
        return f"{self._file.path}, line {line}" if line else str(self._file.path)


class _QuotingError(ValueError):
    pass


def _filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _next_group(records: Iterator[Record]) -> list[Record]:
    """Take as many rows as are cheap to hold."""
    group: list[Record] = []
    with _long_cells_allowed():
        for record in itertools.islice(records, _GROUP_ROWS):
            group.append(record)
            if len(group) > 10 and record.stop - group[0].start > _GROUP_BYTES:
                break
    return group


@contextlib.contextmanager
def _long_cells_allowed() -> Iterator[None]:
    # The limit is global, and users' own code may rely on it.
    before = csv.field_size_limit(MOST_LINE_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(before)
