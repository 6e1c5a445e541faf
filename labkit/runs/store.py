"""`Runs`: the runs that a folder keeps."""

import datetime
import os
import shutil
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labkit.runs import displays, files
from labkit.runs.folders import usual_folder
from labkit.runs.kept_run import KeptRun
from labkit.runs.tables import table_of
from labkit.runs.values import checked_name
from labkit.runtime import checks
from labkit.runtime.notebook import in_notebook

if TYPE_CHECKING:
    import pandas as pd

_OWNER = "Runs"
_SETTLED_NANOSECONDS = 3 * 10**9  # Some file systems keep a time only to two seconds.


class Runs:
    """The kept runs, the oldest first. In a notebook it displays as a browser of them.

    It looks at the folder each time that it is used, so it sees runs that are still training.

    Args:
        folder: By default the one that `set_context(runs=...)` or `LABKIT_RUNS` names, or else
            `labkit-runs`.

    >>> import tempfile
    >>> import numpy as np
    >>> from labkit import Model, nn, set_context
    >>> set_context(runs=(folder := tempfile.TemporaryDirectory()).name)
    >>> net = nn.Dense(1, 1)
    >>> model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    >>> model.train(2, (np.ones((64, 1)), np.ones((64, 1))), name="first")
    >>> Runs()["first"]
    Run('first', finished, 4 steps)
    >>> folder.cleanup()
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        is_given = folder is not None
        self.folder = (
            checks.path(_OWNER, "folder", folder).absolute() if is_given else usual_folder()
        )
        if self.folder.exists() and not self.folder.is_dir():
            raise NotADirectoryError(f"{_OWNER}: {self.folder} is a file, and not a folder.")
        self._only: Collection[str] | None = None  # A sweep shows only its own.
        self._folder_keeper: Any = None  # If the folder is a temporary one.
        self._seen: dict[str, tuple[int, KeptRun]] = {}  # With the time of each one's folder.

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each run, indexed by its id: its name, status, settings and results."""
        runs = self._listed()
        facts = [
            {"name": run.name, "status": run.status, "parent": run.parent, "note": run.note}
            | {"started": _as_date(run.started), "seed": run.origin.get("seed")}
            for run in runs
        ]
        names = "name", "status", "started", "parent", "note", "seed"
        table = table_of(facts, [run.settings for run in runs], [r.results for r in runs], names)
        return table.set_axis([run.id for run in runs]).rename_axis("id")

    def __len__(self) -> int:
        return len(self._listed())

    def __iter__(self) -> Iterator[KeptRun]:
        return (KeptRun(run.folder) for run in self._listed())

    def __contains__(self, key: object) -> bool:
        return any(getattr(key, "id", key) in (run.id, run.name) for run in self._listed())

    def __getitem__(self, key: str | int) -> KeptRun:
        """Return the run of this id, the latest of this name, or the one at this position."""
        if checks.is_int(key):
            if not -len(runs := self._listed()) <= int(key) < len(runs):
                raise IndexError(f"{self.folder} has {len(runs):,} runs, so none at {key}.")
            return KeptRun(runs[int(key)].folder)
        return KeptRun(self._matching(key)[-1].folder)

    def rename(self, run: str, name: str) -> None:
        """Give the run of this id or name another name."""
        self._label(run, name=checked_name(_OWNER, checks.instance(_OWNER, "name", name, str)))

    def annotate(self, run: str, note: str) -> None:
        """Give the run of this id or name a note, in place of any that it has."""
        self._label(run, note=checks.instance(_OWNER, "note", note, str))

    def delete(self, run: str) -> None:
        """Remove the run of this id or name for good. Its children keep their whole history."""
        if (found := self._the_one(run)).is_running:
            raise ValueError(f"{_OWNER}: {found.name!r} is still training. Stop it first.")
        if found.status == "damaged":
            shutil.rmtree(found.folder)
        else:
            self._label(found.id, deleted=True)
        everyone = self._scanned()
        needed = {each.id for each in everyone.values() if not each._is_deleted}
        waiting = list(needed)
        for each in map(everyone.__getitem__, waiting):
            if each._first_step > 1 and each.parent in everyone and each.parent not in needed:
                needed.add(each.parent)
                waiting.append(each.parent)
        for name in everyone.keys() - needed:
            shutil.rmtree(everyone[name].folder)

    def __repr__(self) -> str:
        count = len(self)
        return f"Runs({count:,} run{'s' * (count != 1)})"

    def _ipython_display_(self) -> None:
        if not in_notebook():
            raise NotImplementedError  # IPython then prints it.
        displays.new_browser(self).show()

    def _listed(self) -> list[KeptRun]:
        """Their series stay unread, so that what is remembered here stays small."""
        runs = (run for run in self._scanned().values() if not run._is_deleted)
        chosen = (run for run in runs if self._only is None or run.id in self._only)
        return sorted(chosen, key=lambda run: (run.started, run.id))

    def _scanned(self) -> dict[str, KeptRun]:
        """Read again only what has changed. Replacing a summary changes its folder's time."""
        seen, settled = {}, time.time_ns() - _SETTLED_NANOSECONDS
        for entry in os.scandir(self.folder) if self.folder.is_dir() else ():
            try:
                if not (files.ID.fullmatch(entry.name) and entry.is_dir()):
                    continue
                changed = entry.stat().st_mtime_ns
                then, run = self._seen.get(entry.name, (-1, None))
                if run is None or then != changed or run.is_running:
                    run = KeptRun(Path(entry.path))
                if run.status != "damaged" or _has_begun(run.folder):
                    seen[entry.name] = changed if changed < settled else -1, run
            except FileNotFoundError:  # Another process has just deleted it.
                continue
        self._seen = seen
        return {name: run for name, (_, run) in seen.items()}

    def _matching(self, key: Any) -> list[KeptRun]:
        key = checks.instance(_OWNER, "run", getattr(key, "id", key), str, "an id or a name")
        if files.ID.fullmatch(key) and _has_begun(self.folder / key):  # No need to list them all.
            run = KeptRun(self.folder / key)
            if not run._is_deleted and (self._only is None or key in self._only):
                return [run]
        runs = self._listed()
        if found := [run for run in runs if run.name == key]:
            return found
        hint = checks.suggestion(key, {run.name for run in runs})
        raise KeyError(f"{self.folder} has no run with the id or name {key!r}.{hint}")

    def _the_one(self, key: Any) -> KeptRun:
        *others, run = self._matching(key)
        if others:
            ids = checks.describe([each.id for each in (*others, run)])
            raise ValueError(f"{_OWNER}: several runs are named {key!r}. Give one's id: {ids}.")
        return run

    def _label(self, key: Any, **labels: Any) -> None:
        """These have a file of their own, so that the run's writer stays its only one."""
        folder = self._the_one(key).folder
        files.write_json(folder / files.LABELS, files.read_labels(folder) | labels)


def _has_begun(folder: Path) -> bool:
    return (folder / files.SUMMARY).exists() or (folder / files.STEPS).exists()


def _as_date(seconds: float) -> datetime.datetime | None:
    is_known = 0 < seconds < 2**33
    return datetime.datetime.fromtimestamp(seconds).replace(microsecond=0) if is_known else None
