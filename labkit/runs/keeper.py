"""`Keeper`: the view that writes a run to its folder."""

import dataclasses
import threading
import time
import warnings
from pathlib import Path
from typing import Any

from labkit.runs import files
from labkit.runs.controls import Controls
from labkit.runs.events import Event
from labkit.runs.folders import make_folder
from labkit.runs.history import StepTable
from labkit.runs.media import Media
from labkit.runs.results import results_of_table
from labkit.runs.run import Run
from labkit.runs.view import View

_WRITE_SECONDS = 1.0


class Keeper(View):
    """Writes from a thread, so that no disk delays a step, and no slow step delays the disk.

    Each time it writes whatever the files still lack. So after a full disk it catches up.
    """

    def __init__(self, folder: Path) -> None:
        self._runs = folder
        self._is_made = self._has_warned = False
        self._failure: Exception | None = None
        self._lock: Any = None
        self._is_over = threading.Event()
        self._sizes = {files.STEPS: 0, files.FIGURES: 0}  # Of what is known to be whole.
        self._images = 0
        self._summary: dict[str, Any] = {}

    def open(self, run: Run, controls: Controls) -> None:
        self._folder = self._runs / run.id
        is_joined = run._inherited is not None and self._holds_parent_of(run)
        self._steps = run.steps_before if is_joined else 0
        self._counts = dict(run._inherited or {}) if is_joined else {}
        self._first_step = self._steps + 1
        self._write_now(run)
        self._thread = threading.Thread(target=self._keep_writing, args=(run,), daemon=True)
        self._thread.start()

    def update(self, run: Run, events: list[Event]) -> None:
        self._warn_once()

    def close(self, run: Run) -> None:
        self._is_over.set()
        try:
            self._thread.join()
            run._keep = self._write_now
            self._write_now(run)
        finally:
            if self._lock is not None:
                self._lock.release()

    def _holds_parent_of(self, run: Run) -> bool:
        """If so, the rows that they share are not stored twice."""
        try:
            parent = files.read_summary(self._runs / str(run.parent))
        except files.DamagedRunError:
            return False
        return bool(parent["results"].get("steps", 0) >= run.steps_before)

    def _keep_writing(self, run: Run) -> None:
        while not self._is_over.wait(_WRITE_SECONDS):
            self._try_writing(run)

    def _write_now(self, run: Run) -> None:
        self._try_writing(run)
        self._warn_once()

    def _try_writing(self, run: Run) -> None:
        try:
            self._write(run)
        except Exception as error:  # Whatever it is, the training is worth more.
            self._failure = error.with_traceback(None)

    def _warn_once(self) -> None:
        if self._failure is not None and not self._has_warned:
            self._has_warned = True
            cause = getattr(self._failure, "strerror", None) or repr(self._failure)
            warnings.warn(
                f"The run cannot be kept in {self._runs}: {cause}. Training goes on, and the "
                "history stays in memory. set_context(runs=...) chooses another folder.",
                stacklevel=2,
            )

    def _write(self, run: Run) -> None:
        table = run.table if (writer := run._writer) is None else writer.table_now()
        if not self._is_made:
            self._make_folder()
            self._write_summary(run, table.until(self._steps))
            self._is_made = True
        header = "" if self._sizes[files.STEPS] else files.STEPS_HEADER
        self._append(files.STEPS, header + files.lines_of_steps(table, self._steps))
        self._steps = max(self._steps, len(table))
        self._write_figures(table, {name: list(each) for name, each in dict(run.media).items()})
        self._write_summary(run, table)

    def _make_folder(self) -> None:
        from filelock import FileLock

        make_folder(self._runs)
        self._folder.mkdir(exist_ok=True)
        if self._lock is None:  # The system frees it when the process dies, however that happens.
            lock = FileLock(self._folder / files.LOCK, blocking=False, thread_local=False)
            lock.acquire()
            self._lock = lock

    def _write_figures(self, table: StepTable, media: dict[str, list[Media]]) -> None:
        counts, images, lines = dict(self._counts), self._images, []
        for name, series in table.evaluations.items():
            done = counts.get(("figure", name), 0)
            new = zip(series.steps[done:].tolist(), series.values[done:].tolist(), strict=True)
            lines += [(step, name, "value", value) for step, value in new]
            counts["figure", name] = max(done, len(series.steps))
        for name, items in media.items():
            for item in items[counts.get(("media", name), 0) :]:
                if (png := item.png) is None:
                    lines.append((item.step, name, "text", item.text))
                    continue
                images += 1
                (self._folder / files.IMAGES).mkdir(exist_ok=True)
                (self._folder / (file := f"{files.IMAGES}/{images}.png")).write_bytes(png)
                lines.append((item.step, name, "image", file))
            counts["media", name] = len(items)
        lines.sort(key=lambda line: line[0])
        self._append(files.FIGURES, "".join(files.line_of_figure(*line) for line in lines))
        self._counts, self._images = counts, images

    def _append(self, name: str, text: str) -> None:
        if text:
            with (self._folder / name).open("ab") as file:
                file.truncate(self._sizes[name])  # A write that failed may have left a part.
                written = file.write(text.encode())
            self._sizes[name] += written

    def _write_summary(self, run: Run, table: StepTable) -> None:
        names = "id name parent status started origin settings changes epoch last_epoch total_steps"
        summary = {
            "format": files.FORMAT,
            **{name: getattr(run, name) for name in names.split()},
            "steps_before": run.steps_before,
            "steps_resumed": run.steps_resumed,
            "first_step": self._first_step,
            "results": results_of_table(table),
            "findings": list(map(dataclasses.asdict, run.findings)),
            "checks": {name: vars(run.verdict)[name] for name in ("checked", "unchecked", "notes")},
            "steering": list(map(dataclasses.asdict, run.steering)),
        }
        if repr(summary) != repr(self._summary):  # A paused run leaves the disk alone.
            content = summary | {"updated": time.time()}
            files.write_json(self._folder / files.SUMMARY, content, is_durable=not run.is_running)
            self._summary = summary
