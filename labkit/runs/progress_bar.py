"""A run's progress on a terminal."""

import contextlib
import sys
from typing import Any

from labkit.runs.controls import Controls
from labkit.runs.events import Event
from labkit.runs.run import Run
from labkit.runs.view import View, epoch_text


class ProgressBar(View):
    """One tqdm bar for the whole run. What the program prints appears above it."""

    _shows_progress = True

    def open(self, run: Run, controls: Controls) -> None:
        from tqdm import tqdm
        from tqdm.contrib import DummyTqdmFile

        self._cleanup = contextlib.ExitStack()
        steps = len(run.table)  # As the history counts them.
        total = run.total_steps and steps - run.steps_done + run.total_steps
        bar = tqdm(total=total, initial=steps, unit="step", dynamic_ncols=True)
        self._bar = self._cleanup.enter_context(bar)
        if sys.stdout.isatty():  # tqdm makes room only for what goes to its own stream.
            above_the_bar: Any = DummyTqdmFile(sys.stderr)
            self._cleanup.enter_context(contextlib.redirect_stdout(above_the_bar))

    def update(self, run: Run, events: list[Event]) -> None:
        figures = {"loss": run.table.last("loss")} if run.table.has_loss else {}
        figures |= {name: series.values[-1] for name, series in run.table.evaluations.items()}
        self._bar.set_description(epoch_text(run), refresh=False)
        self._bar.set_postfix(figures, refresh=False)
        self._bar.update(len(run.table) - self._bar.n)

    def close(self, run: Run) -> None:
        self._cleanup.close()
        for finding in run.findings:
            print(finding, file=sys.stderr)
