"""One trial, in a worker: a run for each seed, which reports to Optuna and may be pruned."""

import dataclasses
import inspect
import math
import traceback
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import optuna
import torch

from labkit.runs import displays
from labkit.runs.controls import Controls
from labkit.runs.events import Event
from labkit.runs.history import StepTable
from labkit.runs.keeper import Keeper
from labkit.runs.results import final_loss
from labkit.runs.run import Run
from labkit.runs.values import plain_settings, scalar_in
from labkit.runs.view import View
from labkit.runtime import checks
from labkit.runtime.seeds import temporary_seed
from labkit.sweeps.journal import Journal
from labkit.train.checkpoints.serialization import save_checkpoint
from labkit.train.model import Model
from labkit.workers.pool import SetUpError

FIT_SETTINGS = "batch_size", "epochs"  # In a space, these go to `fit`.


@dataclasses.dataclass
class Outcome:
    status: str  # "finished", "pruned", "stopped" or "failed"; or "waiting", to go on later.
    error: str = ""
    traceback: str = ""
    has_diverged: bool = False
    returned: Any = None  # What the user's own loop has trained.


@dataclasses.dataclass
class Job:
    """What all trials share. With `fit`, the function builds a Model; without, it trains."""

    function: Callable[..., Any]
    fit: dict[str, Any] | None
    metric: str
    seeds: list[int]
    name: str
    runs_folder: Path
    journal: Journal
    on_update: Callable[[], None] | None = None  # Where trials run in the sweep's own process.

    def __call__(self, number: int, settings: dict[str, Any]) -> Outcome:
        if not self.journal.folder.is_dir():
            raise SetUpError(
                f"sweep: a worker cannot see {self.journal.folder}. Give a 'folder' that all the "
                "executor's machines share."
            )
        trial, returned = self.journal.trial(number), None
        # A trial that was broken off goes on with the seeds that it lacks.
        done = trial.user_attrs.get("seeds", [])
        try:
            for seed in self.seeds[len(done) :]:
                reporter = Reporter(self, trial, settings, seed, is_first=not done)
                with temporary_seed(seed), displays.hidden(reporter.new_views):
                    trained = self._train(settings)
                if reporter.ending:
                    return Outcome(reporter.ending)
                if not math.isfinite(value := reporter.result(trained)):
                    raise FloatingPointError(f"The trial ended with {self.metric} = {value}.")
                if not done and self._has_saved(trained, number) and self.fit is None:
                    returned = trained
                done = [*done, {"seed": seed, "value": value, "runs": reporter.ids}]
                trial.set_user_attr("seeds", done)
        except (Exception, SystemExit) as error:
            told = "".join(traceback.format_exception_only(error)).strip()
            return Outcome(
                "failed", told, traceback.format_exc(), isinstance(error, FloatingPointError)
            )
        return Outcome("finished", returned=returned)

    def arguments(self, settings: dict[str, Any]) -> dict[str, Any]:
        """A builder gets the settings of `fit` only if it names them."""
        if self.fit is None:
            return settings
        named = inspect.signature(self.function).parameters
        is_open = any(each.kind is each.VAR_KEYWORD for each in named.values())
        return {n: v for n, v in settings.items() if n not in FIT_SETTINGS or n in named or is_open}

    def built(self, settings: dict[str, Any]) -> Model:
        if isinstance(model := self.function(**self.arguments(settings)), Model) and not model.run:
            return model
        raise TypeError(
            f"sweep: 'build' must return a new, untrained Model, but returned "
            f"{type(model).__name__}{' that has trained' * isinstance(model, Model)}. If it trains "
            "by itself, leave out 'data' and 'epochs'."
        )

    def _train(self, settings: dict[str, Any]) -> Any:
        if self.fit is None:
            return self.function(**settings)
        fit = self.fit | {name: settings[name] for name in FIT_SETTINGS if name in settings}
        model = self.built(settings)
        model.fit(fit["epochs"], fit["data"], fit["valid"], batch_size=fit["batch_size"])
        return model

    def _has_saved(self, trained: Any, number: int) -> bool:
        if isinstance(trained, Model):
            trained.save(self.journal.weights_of(number))
        elif isinstance(trained, torch.nn.Module):
            save_checkpoint(trained, self.journal.weights_of(number))
        return isinstance(trained, Model | torch.nn.Module)


class Reporter(View):
    """Names the runs of one seed, tells Optuna of their metric, and stops them when asked."""

    def __init__(
        self, job: Job, trial: optuna.Trial, settings: dict[str, Any], seed: int, is_first: bool
    ) -> None:
        self._job, self._trial, self._settings, self._is_first = job, trial, settings, is_first
        self._awaits = None if job.metric == "loss" else job.metric
        self._name = f"{job.name} trial {trial.number}" + f", seed {seed}" * (len(job.seeds) > 1)
        self._runs: list[Run] = []
        self._reported = 0
        self.ending = ""

    @property
    def ids(self) -> list[str]:
        return [each.id for each in self._runs]

    def new_views(self) -> list[View]:
        return [self, Keeper(self._job.runs_folder)]

    def open(self, run: Run, controls: Controls) -> None:
        run.name, run._given = self._name, run._given | plain_settings("sweep", self._settings)
        self._runs.append(run)
        self._controls, controls.stop = controls, bool(self.ending)
        earlier = [id for each in self._trial.user_attrs.get("seeds", []) for id in each["runs"]]
        self._trial.set_user_attr("runs", [*earlier, *self.ids])

    def update(self, run: Run, events: list[Event]) -> None:
        journal, is_done = self._job.journal, run.steps_done >= (run.total_steps or math.inf)
        if self._job.on_update is not None:
            self._job.on_update()
        has_news = self._is_first and self._has_reported(run)
        if self.ending or not run.is_running:
            return
        if journal.request_to_stop().exists():
            self.ending = "waiting"
        elif journal.request_to_stop(self._trial.number).exists():
            self.ending = "stopped"
        elif has_news and not is_done and self._trial.should_prune():
            self.ending = "pruned"
        self._controls.stop |= bool(self.ending)

    def result(self, returned: Any) -> float:
        """Return the metric's last value, which is that of the weights as they are."""
        if (number := scalar_in(returned)) is not None:
            return float(number)
        metric = self._job.metric
        for table in (run.table for run in reversed(self._runs)):
            if metric == "loss" and table.has_loss and len(table):
                return final_loss(table.column("loss"))
            if metric in table.evaluations:
                return float(table.evaluations[metric].values[-1])
        names = [name for run in self._runs for name in ("loss", *run.table.evaluations)]
        raise ValueError(
            f"sweep: the trial logged no {metric!r}, only {checks.describe(names)}. Name one of "
            "those as 'metric', or return the number from a loop of your own."
        )

    def _has_reported(self, run: Run) -> bool:
        values = _values_of(run.table, self._job.metric)
        count = len(values)
        # Of a figure that each step has, only so many: 1 to 100, then 110, 120 and so on.
        due = [n for n in range(self._reported + 1, count + 1) if not str(n)[2:].strip("0")]
        self._reported = max(self._reported, count)
        with warnings.catch_warnings(action="ignore"):  # That a broken-off trial had reported it.
            for number in due:
                self._trial.report(float(values[number - 1]), number)
        return bool(due)


def _values_of(table: StepTable, metric: str) -> Any:
    """Of the training loss, return the mean of each epoch that is over."""
    if metric != "loss":
        return table.evaluations[metric].values if metric in table.evaluations else ()
    starts = np.append(0, np.flatnonzero(np.diff(table.column("epoch"))) + 1)
    return np.add.reduceat(table.column("loss"), starts)[:-1] / np.diff(starts) if table else ()
