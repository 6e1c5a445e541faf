"""The source behind every dataset of image files, and what those datasets share."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from labkit.dataset import blocks
from labkit.dataset.arguments import as_flag, as_workers, insist_on
from labkit.dataset.blocks import Block, Column
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import Draws
from labkit.dataset.plan import Reader
from labkit.dataset.sources import ArraySource, Source
from labkit.formats.images import decode_rgb
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

Decrypt = Callable[[str], bytes] | None

# Smaller files are decoded in less time than threads take to hand work over.
_LEAST_THREADED_BYTES = 8192
_PIECE_BYTES = 1 << 24  # Of files; their pixels take ten or twenty times more.
_AGAIN = "After removing a file, make the dataset again."


class Classified(Dataset):
    """A source that knows the names of its classes."""

    _classes: dict[str, int]

    def get_class_indexing(self) -> dict[str, int]:
        """Return the label of each class, by its name."""
        return dict(self._classes)

    def num_classes(self) -> int:
        """Return the number of classes."""
        return len(self._classes)


class ImageFiles(Source):
    """Columns of image files, as `paths` within `root`, and then columns of `annotations`."""

    is_indexed = True

    def __init__(
        self,
        name: str,
        root: Path,
        paths: Mapping[str, Sequence[str]],
        annotations: Mapping[str, Column],
        decode: bool,
        decrypt: Decrypt,
        threads: int | None,
    ) -> None:
        super().__init__(name, [*paths, *annotations])
        self._root, self._paths = str(root), list(paths.values())
        self._annotations = ArraySource(name, list(annotations), tuple(annotations.values()))
        self._decodes = as_flag(name, "decode", decode)
        self._decrypt = None if decrypt is None else checks.function(name, "decrypt", decrypt)
        self._threads = None if threads is None else as_workers(name, threads)
        self._latest_paths: list[list[str]] = []
        self.runs_user_code = decrypt is not None
        if not self.size():
            raise ValueError(f"{name}: found no rows. Check the path and the other arguments.")

    def size(self) -> int:
        return len(self._paths[0])

    @functools.cached_property
    def most_rows_at_once(self) -> int:
        names = self._paths[0][:: self.size() // 16 + 1]
        paths = [os.path.join(self._root, name) for name in names]
        largest = max(map(os.path.getsize, filter(os.path.isfile, paths)), default=0)
        return max(4, _PIECE_BYTES // max(largest, 1))

    def labels(self, column: str) -> Array:
        is_held = column in self._annotations.columns
        return self._annotations.labels(column) if is_held else super().labels(column)

    def reader(self, draws: Draws) -> Reader:
        annotations_at = self._annotations.reader(draws)

        def read(positions: Array) -> Block:
            rows = positions.tolist()
            paths = [[os.path.join(self._root, own[row]) for row in rows] for own in self._paths]
            self._latest_paths = paths
            return *map(self._column, paths, self._files(rows, paths)), *annotations_at(positions)

        return read

    def explain(self, error: Exception) -> None:
        try:
            for paths in self._latest_paths if not self._decodes else ():
                for path in paths:
                    self._decoded(path, self._bytes_of(path))
        except (ValueError, OSError) as fault:
            error.add_note(str(fault))

    def _files(self, rows: list[int], paths: list[list[str]]) -> list[list[Array]]:
        """Return the bytes of these rows' files, column by column."""
        return [list(map(self._bytes_of, own)) for own in paths]

    def _column(self, paths: list[str], files: list[Array]) -> Column:
        if not self._decodes:
            return blocks.to_column(files)
        threads = min(self._threads or torch.get_num_threads(), len(files))
        if threads == 1 or sum(map(len, files)) < _LEAST_THREADED_BYTES * len(files):
            return blocks.to_column(list(map(self._decoded, paths, files)))
        with ThreadPoolExecutor(threads) as pool:  # The decoders release the interpreter lock.
            return blocks.to_column(list(pool.map(self._decoded, paths, files)))

    def _decoded(self, path: str, data: Array) -> Array:
        with self._naming(path):
            return decode_rgb(data)

    @contextlib.contextmanager
    def _naming(self, path: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise ValueError(f"{self.name}: cannot decode {path}. {error} {_AGAIN}") from None

    def _bytes_of(self, path: str) -> Array:
        if self._decrypt is None:
            try:
                with open(path, "rb", buffering=0) as file:
                    return np.frombuffer(bytearray(file.read()), np.uint8)
            except FileNotFoundError as error:
                error.add_note(f"{self.name} lists its files once. {_AGAIN}")
                raise
        try:
            data = self._decrypt(path)
        except Exception as error:
            error.add_note(f"Raised in {self.name}'s 'decrypt', for {path}.")
            raise
        if not isinstance(data, bytes | bytearray):
            raise TypeError(
                f"{self.name}: 'decrypt' must return bytes, but gave {checks.describe(data)} "
                f"for {path}."
            )
        return np.frombuffer(bytearray(data), np.uint8)


def class_numbers(owner: str, class_indexing: Any, names: Iterable[str]) -> dict[str, int]:
    """Return the user's labels, or else number the names in their order."""
    if not isinstance(class_indexing, Mapping | None):
        raise TypeError(checks.complaint(owner, "class_indexing", "a dict", class_indexing))
    if not class_indexing:
        return {name: label for label, name in enumerate(sorted(set(names)))}
    return {
        name: checks.integer(owner, f"class_indexing[{name!r}]", label, -(2**31), 2**31 - 1)
        for name, label in class_indexing.items()
    }


def as_suffixes(owner: str, extensions: Any) -> tuple[str, ...]:
    if extensions is None:
        return ()
    if not isinstance(extensions, list | tuple) or not all(isinstance(e, str) for e in extensions):
        expected = "a list such as ['.jpg', '.png']"
        raise TypeError(checks.complaint(owner, "extensions", expected, extensions))
    insist_on(list, owner, extensions=extensions)
    return tuple("." + each.lower().lstrip("*.") for each in extensions)
