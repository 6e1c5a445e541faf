"""Where a plan's rows come from: arrays, an object that can be indexed, or a stream."""

import array
import itertools
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeGuard

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.blocks import Block
from labkit.dataset.config import next_ordinal
from labkit.dataset.draws import Draws, seeded_user_code
from labkit.dataset.plan import Plan, Reader
from labkit.runtime.dtypes import Array
from labkit.runtime.pitfalls import refuse
from labkit.runtime.seeds import generators_restored
from labkit.runtime.settings import is_served

MOST_REPLAYED_BYTES = 1 << 30
_CHANGING = (
    "split: the source gives other rows on each pass, so the parts would overlap. Let it give the "
    "same rows in the same order; then shuffle with shuffle(), and augment with map()."
)


class Source(Plan):
    # The rows of each file, if the source is several files one after another.
    file_sizes: Sequence[int] | None = None

    def __init__(self, name: str, columns: Sequence[str]) -> None:
        self.name = name
        self.columns = tuple(columns)

    def describe(self) -> str:
        return self.name

    @property
    def most_rows_at_once(self) -> int | None:
        """How many rows a map may take in one piece, if they are large until it shrinks them."""
        return None

    def explain(self, error: Exception) -> None:
        """Add what this source knows to an error that a later stage raised on its latest rows."""

    def labels(self, column: str) -> Array:
        """Return a column's one value for each row, without reading the rows."""
        raise ValueError(
            f"PKSampler: {self.name} does not hold '{column}' in memory as one class for each row. "
            "Choose the rows yourself, and give them to a SubsetSampler."
        )


class ArraySource(Source):
    is_indexed = True

    def __init__(self, name: str, columns: Sequence[str], data: Block) -> None:
        super().__init__(name, columns)
        self.data = data

    def size(self) -> int:
        return blocks.row_count(self.data)

    def reader(self, draws: Draws) -> Reader:
        return self._gather

    def labels(self, column: str) -> Array:
        values = self.data[self.columns.index(column)]
        if isinstance(values, list) or values.size != len(values):
            return super().labels(column)
        return values.ravel()

    def _gather(self, positions: Array) -> Block:
        # Indexing copies an array. Rows of a list are copied too: user code may write to them.
        return tuple(
            [row.copy() for row in column] if isinstance(column, list) else column
            for column in blocks.select(self.data, positions)
        )


class IndexedSource(Source):
    """An object with `__getitem__` and `__len__`."""

    is_indexed = True
    runs_user_code = True

    def __init__(self, name: str, columns: Sequence[str], items: Any, workers: int) -> None:
        super().__init__(name, columns)
        self._items = items
        self._size = len(items)
        self._ordinal = next_ordinal()
        self.workers = workers

    def size(self) -> int:
        return self._size

    def reader(self, draws: Draws) -> Reader:
        def read(positions: Array) -> Block:
            # A user's sampler may give an array for each row.
            # MindSpore gives NumPy's ints, whose methods a program may use.
            keys = positions if positions.ndim > 1 or is_served() else positions.tolist()
            with seeded_user_code(draws, self._ordinal, abs(positions.flat[0])):
                return blocks.from_rows([self._row(key) for key in keys])

        return read

    def _row(self, position: int | Array) -> list[Array]:
        shown = f"[{position[0]}, ...]" if isinstance(position, np.ndarray) else position
        origin = f"{self.name}: row {shown} of the source"
        try:
            item = self._items[position]
        except Exception as error:
            error.add_note(f"Raised in {origin}.")
            raise
        return blocks.as_row(item, self.columns, origin)


class StreamSource(Source):
    """A generator function or an iterable, started again for each pass; or an iterator.

    An iterator cannot start again, so its rows are kept and replayed.
    """

    runs_user_code = True

    def __init__(
        self, name: str, columns: Sequence[str], source: Iterable[Any] | Callable[[], Iterable[Any]]
    ) -> None:
        super().__init__(name, columns)
        self._source = source
        self._counted: int | None = None
        self._kept: list[list[Array]] | None = []
        self._kept_bytes = 0
        self._checksums = array.array("I")  # Of the rows that the parts of a split have seen.

    def size(self) -> int:
        if hasattr(self._source, "__len__"):
            return len(self._source)  # type: ignore[arg-type]
        if self._counted is None:
            with generators_restored():  # Or a run would depend on who has counted first.
                self._counted = sum(1 for _ in self._rows())
        return self._counted

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        is_checked = draws.is_held and not is_served()
        return blocks.grouped(self._unchanged_rows() if is_checked else self._rows(), rows)

    def check_starts_alike(self) -> None:
        """Refuse, for a split, a source whose passes begin with different rows."""
        first, second = (list(map(_checksum, itertools.islice(self._rows(), 16))) for _ in range(2))
        if first != second:
            refuse(_CHANGING, RuntimeError)

    def _unchanged_rows(self) -> Iterator[list[Array]]:
        for position, row in enumerate(self._rows()):
            if position == len(self._checksums):
                self._checksums.append(_checksum(row))
            elif self._checksums[position] != _checksum(row):
                raise RuntimeError(_CHANGING)
            yield row

    def _rows(self) -> Iterator[list[Array]]:
        source = self._source
        # An object that is its own iterator can start again only if it defines how.
        if is_read_once(source):
            return self._replayed(source)
        return self._restarted(source if isinstance(source, Iterable) else source())

    def _restarted(self, items: Iterable[Any]) -> Iterator[list[Array]]:
        count = 0
        for count, item in enumerate(_reset_if_spent(items), 1):
            yield self._row(item, count - 1)
        if self._counted and not count:
            refuse(
                f"{self.name}: the source gave {self._counted} rows before, and none now. "
                "It must start again on each pass: use a generator function.",
                RuntimeError,
            )
        else:
            self._counted = count

    def _replayed(self, iterator: Iterator[Any]) -> Iterator[list[Array]]:
        for position in itertools.count():
            if self._kept is None:
                raise RuntimeError(
                    f"{self.name}: a generator object can be read only once, and this one cannot "
                    f"be replayed: it failed, or gave over {MOST_REPLAYED_BYTES >> 20} MiB. Pass "
                    "the generator function itself, without calling it."
                )
            if position == len(self._kept):
                try:
                    row = self._row(next(iterator), position)
                except StopIteration:
                    return
                except BaseException:  # The row is lost, and a generator that raised is over.
                    self._kept = None
                    raise
                self._kept.append(row)
                self._kept_bytes += sum(value.nbytes for value in row)
            yield [value.copy() for value in self._kept[position]]  # User code may write to it.
            if self._kept_bytes > MOST_REPLAYED_BYTES:
                self._kept = None
                yield from (self._row(item, n) for n, item in enumerate(iterator, position + 1))
                return

    def _row(self, item: Any, position: int) -> list[Array]:
        return blocks.as_row(item, self.columns, f"{self.name}: row {position} of the source")


def _reset_if_spent(items: Iterable[Any]) -> Iterator[Any]:
    """An object that is its own iterator may start again only through its `reset`."""
    is_spent = True
    for item in items:
        is_spent = False
        yield item
    if is_spent and isinstance(items, Iterator) and hasattr(items, "reset"):
        items.reset()
        yield from items


def _checksum(row: list[Array]) -> int:
    return zlib.crc32(b"".join(value.tobytes() for value in row))


def is_iterable(value: Any) -> bool:
    """Python also iterates over an object that has only `__getitem__`."""
    return isinstance(value, Iterable) or (hasattr(value, "__getitem__") and not np.isscalar(value))


def is_read_once(value: Any) -> TypeGuard[Iterator[Any]]:
    """Tell generators, `zip`, files and such from a user's class, whose `__iter__` may rewind."""
    return isinstance(value, Iterator) and not hasattr(type(value).__iter__, "__code__")
