"""Finding users' files among what their systems and tools leave beside them."""

import contextlib
import glob
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from labkit.runtime import checks

_LITTER = frozenset(
    ("__macosx", "__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r", "@eadir")
)


def as_folder(owner: str, value: Any) -> Path:
    folder = checks.path(owner, "dataset_dir", value)
    if value == "":  # To a Path, it is the current folder.
        raise ValueError(checks.complaint(owner, "dataset_dir", "a folder", value))
    if not folder.is_dir():
        advice = " If it is an archive, unpack it." if folder.is_file() else ""
        raise ValueError(
            f"{owner}: 'dataset_dir' must be a folder, but {folder} is not one.{advice}"
        )
    return folder


def as_file(owner: str, argument: str, value: Any) -> Path:
    if not (path := checks.path(owner, argument, value)).is_file():
        raise ValueError(f"{owner}: '{argument}' must be a file, but {path} is not one.")
    return path


def entries(folder: Path) -> tuple[list[str], list[str]]:
    """Return the sorted names of a folder's folders and files, without hidden ones and litter."""
    folders: list[str] = []
    files: list[str] = []
    with os.scandir(folder) as found:
        for entry in found:
            name = entry.name.lower()
            if not (name.startswith(".") or name in _LITTER or name.endswith(":zone.identifier")):
                (folders if entry.is_dir() else files).append(entry.name)
    return sorted(folders), sorted(files)


def matching_files(owner: str, value: Any) -> list[Path]:
    """Return the files that a path, a pattern or a list of them names, sorted as in MindSpore."""
    given = value if isinstance(value, list | tuple) else [value]
    if not given:
        raise ValueError(checks.complaint(owner, "dataset_files", "at least one file", value))
    files: list[Path] = []
    for each in given:
        path = checks.path(owner, "dataset_files", each)
        matches = [path] if path.is_file() else map(Path, glob.glob(str(path), recursive=True))
        if not (found := [match for match in matches if match.is_file()]):
            beside = entries(path.parent)[1] if path.parent.is_dir() else []
            hint = f" It is a folder; try {str(path / '*')!r}." if path.is_dir() else ""
            raise ValueError(
                f"{owner}: no file matches {path}.{hint or checks.suggestion(path.name, beside)}"
            )
        files += found
    return sorted(files, key=str)


@contextlib.contextmanager
def parsing(owner: str, path: Path) -> Iterator[None]:
    """Name the file of annotations in which something is missing, or of the wrong kind."""
    try:
        yield
    except (
        LookupError,
        TypeError,
        ValueError,
        AttributeError,
        OverflowError,
        SyntaxError,
    ) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise ValueError(f"{owner}: cannot read {path}: {problem.rstrip('.')}.") from error
