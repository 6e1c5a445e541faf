"""Folders of checkpoints: preparing one, naming files in it, and finding the newest."""

import contextlib
import re
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from labkit.formats import atomic
from labkit.formats.checkpoints import files
from labkit.formats.checkpoints.contents import DamagedCheckpointError
from labkit.runtime.job import job
from labkit.train.checkpoints.saved_run import STAMP, SavedRun, Stamp, stamp_of


def prepare(folder: Path) -> None:
    """Make the folder, and try writing to it, so that a run cannot fail at its first save."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(4096))
            probe.flush()
    except OSError as error:
        error.add_note(f"Checkpoints cannot be written to {folder}, so training has not started.")
        raise


def own_within(folder: Path) -> Path:
    """Return where this rank saves, if each has a network of its own."""
    return folder / f"rank_{job.rank}" if job.rank else folder


def remove_leftovers(folder: Path) -> None:
    """Remove the half-written checkpoints of a process that was killed."""
    for suffix in files.SUFFIXES:
        for path in folder.glob(f".*{suffix}.*{atomic.PARTIAL_SUFFIX}"):
            path.unlink(missing_ok=True)


def checkpoints_in(folder: Path) -> list[Path]:
    """Return them from the oldest to the newest, by the time of their files."""
    found = (p for p in folder.iterdir() if p.suffix in files.SUFFIXES and p.is_file())
    visible = (path for path in found if not path.name.startswith("."))
    return sorted(visible, key=lambda path: (path.stat().st_mtime_ns, path.name))


def unused_prefix(folder: Path, prefix: str) -> str:
    """Return `prefix`, or as in MindSpore `prefix_1`, `prefix_2` and so on if it is taken."""
    pattern = re.compile(rf"{re.escape(prefix)}(?:_(\d+))?-")
    matches = (pattern.match(path.name) for path in checkpoints_in(folder))
    numbers = [int(match[1] or 0) for match in matches if match]
    return f"{prefix}_{max(numbers) + 1}" if numbers else prefix


def automatic_checkpoints(folder: Path, run: str) -> list[Path]:
    """Return those that `resume=` has saved by itself for this run, the oldest first."""
    stamps = {}
    for path in checkpoints_in(folder):
        with contextlib.suppress(ValueError):
            if (stamp := _stamp(path)) is not None and stamp.is_automatic and stamp.run == run:
                stamps[path] = stamp
    return sorted(stamps, key=stamps.__getitem__)


def newest_run(folder: Path) -> SavedRun | None:
    """Go by the time within each file, which copying a folder keeps. Warn of damaged ones."""
    stamps, without_a_run = {}, []
    for path in checkpoints_in(folder):
        with _warning_of_damage():
            if (stamp := _stamp(path)) is None:
                without_a_run.append(path.name)
            else:
                stamps[path] = stamp
    for path in sorted(stamps, key=stamps.__getitem__, reverse=True):
        with _warning_of_damage():
            return SavedRun(path, files.read(path, with_private=True))
    if without_a_run:
        warnings.warn(
            f"{folder / without_a_run[-1]} holds weights but no run, so training starts afresh. "
            "To start from those weights, use load_checkpoint and 'initial_epoch'.",
            stacklevel=2,
        )
    return None


def _stamp(path: Path) -> Stamp | None:
    text = files.peek(path, STAMP)
    return None if text is None else stamp_of(path, text)


@contextlib.contextmanager
def _warning_of_damage() -> Iterator[None]:
    try:
        yield
    except DamagedCheckpointError as error:
        warnings.warn(f"Resuming passes over a file. {error}", stacklevel=2)
