"""One trial, in a worker: a run for each seed, which reports to Optuna and may be pruned."""

import dataclasses
import inspect
import math
import traceback
import warnings
import weakref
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
from labkit.sweeps.space import Params
from labkit.train.checkpoints.serialization import save_checkpoint
from labkit.train.data.loaders import loader_left_as_found
from labkit.train.data.reader import needs_batching
from labkit.train.model import Model
from labkit.workers.pickling import Copies
from labkit.workers.pool import SetUpError

FIT_SETTINGS = "batch_size", "epochs"  # In a space, these go to `fit`.

_trained: weakref.WeakValueDictionary[int, torch.Tensor] = weakref.WeakValueDictionary()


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

    copies: Copies  # Of the function and the space, so that no trial trains on from another.
    fit: dict[str, Any] | None
    metric: str
    seeds: list[int]
    name: str
    runs_folder: Path
    journal: Journal
    on_update: Callable[[], None] | None = None  # Where trials run in the sweep's own process.

    def __call__(self, number: int, params: Params) -> Outcome:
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
                function, space = self.copies.new()
                settings = space.settings_of(params)
                reporter = Reporter(self, trial, settings, seed, is_first=not done)
                with temporary_seed(seed), displays.hidden(reporter.new_views):
                    trained = self._train(function, settings)
                if reporter.ending:
                    return Outcome(reporter.ending)
                if not math.isfinite(value := reporter.result(trained)):
                    raise FloatingPointError(f"The trial ended with {self.metric} = {value}.")
                if not done and self._has_saved(trained, number) and self.fit is None:
                    returned = trained
                done = [*done, {"seed": seed, "value": value, "runs": reporter.ids}]
                trial.set_user_attr("seeds", done)
        except SetUpError:
            raise
        except (Exception, SystemExit) as error:
            told = "".join(traceback.format_exception_only(error)).strip()
            return Outcome(
                "failed", told, traceback.format_exc(), isinstance(error, FloatingPointError)
            )
        return Outcome("finished", returned=returned)

    def built(self, function: Any, settings: dict[str, Any]) -> Model:
        model = function(**arguments_of(function, self.fit, settings))
        if isinstance(model, Model) and not model.run:
            return model
        raise TypeError(
            f"sweep: 'build' must return a new, untrained Model, but returned "
            f"{type(model).__name__}{' that has trained' * isinstance(model, Model)}. If it trains "
            "by itself, leave out 'data' and 'epochs'."
        )

    def _train(self, function: Any, settings: dict[str, Any]) -> Any:
        if self.fit is None:
            return _checked_new(function(**settings))
        fit = self.fit | {name: settings[name] for name in FIT_SETTINGS if name in settings}
        size = fit["batch_size"] if needs_batching(fit["data"]) else self.fit["batch_size"]
        model = _checked_new(self.built(function, settings))
        with loader_left_as_found(fit["data"]), loader_left_as_found(fit["valid"]):
            more = {name: fit[name] for name in fit.keys() - {*FIT_SETTINGS, "data", "valid"}}
            model.fit(fit["epochs"], fit["data"], fit["valid"], batch_size=size, **more)
        return model

    def _has_saved(self, trained: Any, number: int) -> bool:
        if isinstance(trained, Model):
            trained.save(self.journal.weights_of(number))
        elif isinstance(trained, torch.nn.Module):
            save_checkpoint(trained, self.journal.weights_of(number))
        return isinstance(trained, Model | torch.nn.Module)


def arguments_of(function: Any, fit: Any, settings: dict[str, Any]) -> dict[str, Any]:
    """A builder gets the settings of `fit` only if it names them."""
    named = inspect.signature(function).parameters
    is_open = fit is None or any(each.kind is each.VAR_KEYWORD for each in named.values())
    return {
        n: each for n, each in settings.items() if n not in FIT_SETTINGS or n in named or is_open
    }


def _checked_new(model: Any) -> Any:
    """Some things are not copied for each trial, such as a layer in a module that is imported."""
    network = model.network if isinstance(model, Model) else model
    is_network = isinstance(network, torch.nn.Module)
    found = torch.nn.Module.parameters(network) if is_network else ()
    weights = {id(each): each for each in found if each.requires_grad}
    if not weights.keys().isdisjoint(_trained):
        raise SetUpError(
            "sweep: the trials share weights, so each would train on from the one before. Make "
            "every layer within the function, or take a copy.deepcopy of it there."
        )
    _trained.update(weights)
    return model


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
        undone = returned._course.steps_undone if isinstance(returned, Model) else 0
        for run in reversed(self._runs):  # A model may have gone back to its best weights.
            table = run.table.until(len(run.table) - undone)
            if metric == "loss" and table.has_loss and len(table):
                return final_loss(table.column("loss"))
            if metric in table.evaluations:
                return float(table.evaluations[metric].values[-1])
        names = [name for run in self._runs for name in ("loss", *run.table.evaluations)]
        has_worked = any(each.value is not None for each in self._trial.study.trials)
        raise (ValueError if has_worked else SetUpError)(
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
