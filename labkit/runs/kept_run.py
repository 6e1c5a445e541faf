"""`KeptRun`: a run as it is read from its folder."""

import collections
import functools
import itertools
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.runs import events, files
from labkit.runs.findings import Finding, Verdict
from labkit.runs.history import COLUMNS, StepTable
from labkit.runs.media import Media
from labkit.runs.run import Run

if TYPE_CHECKING:
    import pandas as pd

_SILENT_SECONDS = 600


class KeptRun(Run):
    """Its series are read when they are first asked for. Look it up again for later steps."""

    def __init__(self, folder: Path) -> None:
        super().__init__(name=folder.name)
        del self.table, self.media
        self.folder, self.id, self.started = folder, folder.name, 0.0
        self.results: dict[str, Any] = {}
        self._is_deleted, self._first_step = False, 1
        self._damage: files.DamagedRunError | None = None
        try:
            self._take_summary()
            labels = files.read_labels(folder)
        except files.DamagedRunError as error:
            self.status, self.note, self._damage = "damaged", str(error), error
            return
        self.name, self.note = labels.get("name", self.name), labels.get("note", "")
        self._is_deleted = labels.get("deleted", False)

    @functools.cached_property
    def table(self) -> StepTable:  # type: ignore[override]
        return self._series[0]

    @functools.cached_property
    def media(self) -> dict[str, list[Media]]:  # type: ignore[override]
        return self._series[1]

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each step. Those of a parent whose folder was removed by hand are missing."""
        return super().history.iloc[self._series[2] :].reset_index(drop=True)

    @property
    def steps_done(self) -> int:
        return max(self.steps_resumed + self.results.get("steps", 0) - self.steps_before, 0)

    def log(self, loss: Any = None, **figures: Any) -> None:
        """Only the process that trains a run writes to it."""
        raise RuntimeError(
            "run.log: this run was read from its folder. Add a note in Runs instead."
        )

    def _take_summary(self) -> None:
        summary = files.read_summary(self.folder)
        if summary["status"] in events.RUNNING and not _has_writer(self.folder, summary["updated"]):
            summary = files.read_summary(self.folder)  # It may have ended just now.
            if summary["status"] in events.RUNNING:
                summary["status"] = "lost"
        try:
            findings = tuple(Finding(**each) for each in summary["findings"])
            checks = summary.get("checks", {})
            self.verdict = Verdict(findings, **checks)
            self.steering = [events.Steered(**each) for each in summary["steering"]]
            if not all(isinstance(each, int | float) for each in summary["results"].values()):
                raise TypeError
        except TypeError:
            raise files.DamagedRunError(self.folder / files.SUMMARY, "a list is wrong") from None
        names = "name parent status started origin changes epoch last_epoch total_steps results"
        vars(self).update(
            {n: summary[n] for n in (*names.split(), "steps_before", "steps_resumed")}
        )
        self._given, self._first_step = summary["settings"], summary["first_step"]

    @property
    def settings(self) -> dict[str, Any]:
        """What was trained and how."""
        return dict(self._given)

    @functools.cached_property
    def _series(self) -> tuple[StepTable, dict[str, list[Media]], int]:
        """Return the table, the media, and how many of the first rows could not be found."""
        if self._damage is not None:
            raise self._damage
        line = self._ancestry()
        missing = line[0]._first_step - 1
        table = StepTable()
        if missing > 0:
            blank: dict[str, Any] = {"epoch": np.ones(missing), "overflow": np.zeros(missing)}
            table.add_steps({name: np.full(missing, np.nan) for name in COLUMNS} | blank)
        points: dict[str, dict[int, float]] = collections.defaultdict(dict)
        media: dict[str, list[Media]] = collections.defaultdict(list)
        for run, child in itertools.zip_longest(line, line[1:]):
            last = None if child is None else child._first_step - 1
            columns = files.read_steps(run.folder, run._first_step)
            count = None if last is None else max(last - len(table), 0)
            if len(columns["epoch"][:count]):
                table.add_steps({name: each[:count] for name, each in columns.items()})
            is_short = len(table) < (run.results.get("steps", 0) if last is None else last)
            if is_short:
                raise files.DamagedRunError(run.folder / files.STEPS, "its last steps are missing")
            for item in files.read_figures(run.folder):
                if isinstance(item, Media) and (last is None or item.step <= last):
                    media[item.name].append(item)
                elif isinstance(item, tuple) and 0 < item[0] <= len(table):
                    points[item[1]][item[0]] = item[2]
        series = {name: tuple(zip(*sorted(p.items()), strict=True)) for name, p in points.items()}
        return StepTable(table.state() | {"evaluations": series}), dict(media), missing

    def _ancestry(self) -> "list[KeptRun]":
        """Return the runs that hold its rows, the earliest first."""
        line = {self.id: (run := self)}
        while run._first_step > 1 and run.parent is not None and run.parent not in line:
            if (run := KeptRun(self.folder.with_name(run.parent))).status == "damaged":
                break
            line[run.id] = run
        return list(reversed(line.values()))


def _has_writer(folder: Path, updated: float) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(folder / files.LOCK, timeout=0.01, poll_interval=0.005):  # Readers try too.
            return False
    except Timeout:
        return True
    except OSError:  # In a folder that is read-only, only the age can tell.
        return time.time() - updated < _SILENT_SECONDS
