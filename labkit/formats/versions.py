"""Noticing that a file has changed while its rows are read from it piece by piece."""

from pathlib import Path


class FileVersion:
    """A file's size and time of change, as they are now."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._first = self._now()
        self.size, _ = self._first

    def check_is_unchanged(self) -> None:
        if self._now() != self._first:
            raise RuntimeError(
                f"{self._path} has changed since it was opened. Make its dataset or reader again."
            )

    def _now(self) -> tuple[int, int]:
        status = self._path.stat()
        return status.st_size, status.st_mtime_ns
