"""A source whose rows stay in their files. Only where each row lies is kept in memory."""

import array
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.blocks import Block
from labkit.dataset.draws import Draws
from labkit.dataset.plan import Reader
from labkit.dataset.sources import Source
from labkit.formats.versions import FileVersion
from labkit.runtime.dtypes import Array

_BUFFER_BYTES = 4096  # Small, because a shuffled pass wants one row from each place.


class SpannedFile:
    """A file, the start and stop of each row's bytes, and the function from those to a block."""

    def __init__(
        self, path: Path, spans: Iterable[tuple[int, int]], decode: Callable[[list[bytes]], Block]
    ) -> None:
        self._path, self._decode = path.absolute(), decode
        self._version = FileVersion(self._path)
        starts, lengths = array.array("q"), array.array("I")
        for start, stop in spans:
            starts.append(start)
            lengths.append(stop - start)
        self._starts, self._lengths = np.asarray(starts), np.asarray(lengths)

    def __len__(self) -> int:
        return len(self._starts)

    def read(self, rows: Array) -> Block:
        spans = zip(self._starts[rows].tolist(), self._lengths[rows].tolist(), strict=True)
        found = []
        with self._path.open("rb", _BUFFER_BYTES) as file:
            for start, length in spans:
                file.seek(start)
                found.append(file.read(length))
        self._version.check_is_unchanged()
        return self._decode(found)


class SpannedSource(Source):
    is_indexed = True

    def __init__(
        self, name: str, columns: Sequence[str], files: Sequence[SpannedFile], workers: int
    ) -> None:
        super().__init__(name, columns)
        self._files = files
        self._firsts = np.cumsum([0, *map(len, files)])
        self.workers = workers

    def size(self) -> int:
        return int(self._firsts[-1])

    def reader(self, draws: Draws) -> Reader:
        return self._read

    def _read(self, positions: Array) -> Block:
        order = np.argsort(positions, kind="stable")
        ascending = positions[order]
        numbers, cuts = np.unique(
            np.searchsorted(self._firsts, ascending, "right") - 1, return_index=True
        )
        parts = [
            self._files[number].read(rows - self._firsts[number])
            for number, rows in zip(numbers, np.split(ascending, cuts[1:]), strict=True)
        ]
        return blocks.select(blocks.join(parts), np.argsort(order))
