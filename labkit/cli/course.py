"""Copying the tutorials and the manual to a folder of the user's, never over a change."""

import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import labkit
from labkit.formats.atomic import replacing

INDEX = "notebooks/00-index.ipynb"
# What was copied, by checksum. It tells an older release's file from one that the user changed.
_RECORD, _RECORD_FORMAT = ".copied.json", 1


class Outcome(NamedTuple):
    written: list[str]
    kept: list[str]  # Those that differ from labkit's, and that it did not write itself.


def originals() -> Iterator[tuple[str, Path]]:
    """Yield each file's place in a copy, and its path."""
    package = Path(labkit.__file__).parent
    # A wheel has them within the package, and a checkout beside it.
    root = package / "course" if (package / "course" / INDEX).exists() else package.parent
    for path in sorted([*(root / "notebooks").rglob("*"), *(root / "docs").rglob("*")]):
        place = path.relative_to(root)
        if path.is_file() and not any(
            part.startswith((".", "__", "labkit-runs")) for part in place.parts
        ):
            yield place.as_posix(), path


def copy_to(folder: Path) -> Outcome:
    """Write what is missing, and renew what an earlier release wrote and nobody has changed."""
    copied, outcome = _read_record(folder / _RECORD), Outcome([], [])
    for place, original in originals():
        content, target = original.read_bytes(), folder / place
        found = _checksum(target.read_bytes()) if target.is_file() else None
        is_free = not target.exists() or (found is not None and found == copied.get(place))
        if found != _checksum(content):
            if target.is_symlink() or not is_free:
                outcome.kept.append(place)
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            with replacing(target) as file:
                file.write(content)
            outcome.written.append(place)
        copied[place] = _checksum(content)
    if outcome.written:
        with replacing(folder / _RECORD) as file:
            file.write(json.dumps({"format": _RECORD_FORMAT, "sha256": copied}, indent=1).encode())
    return outcome


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_record(path: Path) -> dict[str, str]:
    """Without a sound record, every file that differs counts as changed."""
    try:
        record = json.loads(path.read_bytes())
        return dict(record["sha256"]) if record["format"] == _RECORD_FORMAT else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
