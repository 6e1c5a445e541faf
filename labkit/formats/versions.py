"""Noticing that a file has changed while its rows are read from it piece by piece."""

from pathlib import Path

from labkit.runtime.dtypes import Array

SEEKING_BUFFER_BYTES = 4096  # Small, because a shuffled pass wants one row from each place.


class FileVersion:
    """A file's size and time of change, as they are now."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._first = self._now()
        self.size, _ = self._first

    def read_spans(self, starts: Array, lengths: Array) -> list[bytes]:
        """The file is opened for each call, so that forked workers share no position."""
        found = []
        with self._path.open("rb", SEEKING_BUFFER_BYTES) as file:
            for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
                file.seek(start)
                found.append(file.read(length))
        self.check_is_unchanged()
        return found

    def check_is_unchanged(self) -> None:
        if self._now() != self._first:
            raise RuntimeError(
                f"{self._path} has changed since it was opened. Make its dataset or reader again."
            )

    def _now(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns
