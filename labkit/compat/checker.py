"""Listing what a program needs of MindSpore and labkit lacks, without running it."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from labkit.compat import sources
from labkit.compat.names import NameReader, Use
from labkit.runtime import checks


@dataclasses.dataclass(frozen=True)
class Finding:
    """One place where a program needs what labkit lacks. For unreadable code `name` is empty."""

    path: Path
    cell: int | None  # In a notebook, counting cells of all kinds from 1.
    line: int
    name: str
    message: str

    def __str__(self) -> str:
        cell = "" if self.cell is None else f"cell {self.cell}:"
        return f"{self.path}:{cell}{self.line}: {self.message}"


def check(path: str | os.PathLike[str]) -> list[Finding]:
    """Read a script, a notebook or a folder of them, and list the names that labkit lacks.

    It follows imports, attributes of modules and classes, context keys and the keywords of
    classes. Methods of objects, and names that are computed, cannot be seen without running.
    """
    root = checks.path("check", "path", path)
    if not root.exists():
        raise FileNotFoundError(f"check: there is no file or folder {root}.")
    if not (files := list(sources.files_in(root))):
        return [Finding(root, None, 1, "", "not checked: it holds no script or notebook.")]
    return [finding for file in files for finding in _check_file(file)]


def _check_file(path: Path) -> Iterator[Finding]:
    try:
        pieces = sources.pieces_of(path)
    except (OSError, ValueError) as error:
        yield Finding(path, None, 1, "", f"not checked: {error}.")
        return
    reader = NameReader()
    for cell, code in pieces:
        try:
            found = reader.read(sources.parse(code))
        except (SyntaxError, ValueError, RecursionError) as error:
            reason = getattr(error, "msg", error)
            found = [Use(getattr(error, "lineno", None) or 1, "", f"not checked: {reason}.")]
        yield from (Finding(path, cell, e.line, e.name, e.complaint) for e in found if e.complaint)
