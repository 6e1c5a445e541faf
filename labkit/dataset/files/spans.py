"""A source whose rows stay in their files. Only where each row lies is kept in memory."""

import array
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.blocks import Block
from labkit.dataset.draws import Draws
from labkit.dataset.plan import Reader
from labkit.dataset.sources import Source
from labkit.formats.versions import FileVersion
from labkit.runtime.dtypes import Array


class RowFile(Protocol):
    def __len__(self) -> int: ...

    def read(self, rows: Array) -> Block: ...


class SpannedFile:
    """A file, the start and stop of each row's bytes, and the function from those to a block."""

    def __init__(
        self, path: Path, spans: Iterable[tuple[int, int]], decode: Callable[[list[bytes]], Block]
    ) -> None:
        self._version, self._decode = FileVersion(path.absolute()), decode
        starts, lengths = array.array("q"), array.array("I")
        for start, stop in spans:
            starts.append(start)
            lengths.append(stop - start)
        self._starts, self._lengths = np.asarray(starts), np.asarray(lengths)

    def __len__(self) -> int:
        return len(self._starts)

    def read(self, rows: Array) -> Block:
        return self._decode(self._version.read_spans(self._starts[rows], self._lengths[rows]))


class SpannedSource(Source):
    is_indexed = True

    def __init__(
        self, name: str, columns: Sequence[str], files: Sequence[RowFile], workers: int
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
