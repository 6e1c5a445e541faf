"""`Sweep`: what a sweep has found."""

import functools
import math
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

from labkit.analysis.standings import Standings, Trial
from labkit.runs.store import Runs
from labkit.runs.tables import table_of
from labkit.runtime.notebook import in_notebook
from labkit.runtime.seeds import temporary_seed
from labkit.sweeps.search import Search, importances
from labkit.sweeps.trial import Job
from labkit.train.start import Start

if TYPE_CHECKING:
    import optuna
    import pandas as pd
    from matplotlib.figure import Figure

_LEVEL = 0.05


class Sweep:
    """What `sweep` returns. It prints as its verdict, and in a notebook displays as its board."""

    def __init__(self, job: Job, search: Search, folder_keeper: Any = None) -> None:
        self._job, self._search = job, search
        self._folder_keeper = folder_keeper  # A temporary folder lasts as long as this.
        self._returned: tuple[int, Any] = -1, None
        self._board: Any = None
        self._importances: tuple[Any, dict[str, float]] = None, {}  # With the order of the trials.

    @property
    def table(self) -> "pd.DataFrame":
        """A row for each setting, the best first: the metric's mean and its spread over the seeds.

        The spread is the standard deviation. A trial that was pruned shows its last value.
        """
        rows, metric = self._search.rows(), self._job.metric
        results = [
            {metric: row.mean, "spread": row.spread, "seeds": len(row.values)}
            | {"status": row.status, "error": row.error}
            for row in rows
        ]
        names = self._search.space.distributions
        settings = [{name: row.params[name] for name in names} for row in rows]
        table = table_of([{}] * len(rows), settings, results)
        return table.set_axis([row.number for row in rows]).rename_axis("trial")

    @property
    def best(self) -> dict[str, Any]:
        """The settings of the finished trial with the best mean, as `build` takes them."""
        return self._search.space.settings_of(self._best_row().params)

    @functools.cached_property
    def model(self) -> Any:
        """The best trial's model, as its first seed trained it, with its history.

        It is built anew and given those weights, so its optimizer is fresh. For a loop of your own
        it is what that returned, as long as the trial ran in this call.
        """
        job, row = self._job, self._best_row()
        if job.fit is None:
            if self._returned[0] == row.number:
                return self._returned[1]
            why = "returned no model or network"
            if self.weights.exists():
                why = "ran in an earlier call. Build its network, and load the sweep's `weights`"
            raise RuntimeError(f"The sweep's best trial {why}.")
        function, space = job.copies.new()
        with temporary_seed(job.seeds[0]):
            model = job.built(function, space.settings_of(row.params))
        if row.runs[0] in (runs := self.runs):
            model._course.take_over(runs[row.runs[0]], Start(model.train_network))
        model.load(self.weights)
        return model

    @property
    def weights(self) -> Path:
        """The checkpoint of the best trial's network."""
        return self._job.journal.weights_of(self._best_row().number)

    @property
    def runs(self) -> Runs:
        """The trials' runs, one for each seed."""
        runs = Runs(self._job.runs_folder)
        runs._only, runs._folder_keeper = self._run_ids(), self._folder_keeper
        return runs

    @property
    def study(self) -> "optuna.Study":
        """Optuna's study, for its own plots and tools."""
        return self._search.study

    @property
    def importances(self) -> dict[str, float]:
        """Each setting's share in telling the best 30% of the trials from the rest."""
        ended = [
            row for row in self._search.rows() if row.status in ("finished", "pruned", "failed")
        ]
        ended.sort(key=self._search.badness)
        if (order := [row.number for row in ended]) != self._importances[0]:
            self._importances = order, importances(ended, self._search.space)
        return dict(self._importances[1])

    @property
    def is_clear(self) -> bool:
        """Whether the best beats the next by more than seeds explain: Welch's test, at 5%."""
        return self._chance() < _LEVEL

    @property
    def verdict(self) -> str:
        """The best settings, and whether they can be told from the next, in a few sentences."""
        rows, metric = self._search.rows(), self._job.metric
        if not (finished := self._finished()):
            errors = [row.error for row in rows if row.error]
            return "No trial has finished." + (f" The first error: {errors[0]}" if errors else "")
        best = finished[0]
        told = ", ".join(f"{name}={_text(value)}" for name, value in best.params.items())
        sentences = [f"The best is trial {best.number}, with {told}: {metric} {_value(best)}."]
        if len(finished) > 1:
            other = f"the next, trial {finished[1].number} with {_value(finished[1])}"
            if len(best.values) < 2:
                sentences.append(
                    f"With one seed it is not distinguishable from {other}: pass seeds=3 to tell."
                )
            elif not best.spread:
                sentences.append(
                    f"It is not distinguishable from {other}, because the seeds made no "
                    "difference. Does the function call set_seed?"
                )
            elif self.is_clear:
                sentences.append(f"It is clearly better than {other}.")
            else:
                sentences.append(f"It is not distinguishable from {other}: seeds vary as much.")
        if failed := sum(row.status == "failed" for row in rows):
            sentences.append(f"{failed} of {len(rows)} trials failed; the table has their errors.")
        if earlier := self._search.ended_before:
            sentences.append(f"Trials taken from an earlier call: {earlier}.")
        if left := self._search.left:
            sentences.append(f"Trials still to run: {left}. The same call goes on with them.")
        return " ".join(sentences)

    def figure(self) -> "Figure":
        """Return the board as a matplotlib figure."""
        return self._the_board().figure()

    def __repr__(self) -> str:
        return self.verdict

    def _ipython_display_(self) -> None:
        if not in_notebook():
            raise NotImplementedError  # IPython then prints it.
        self._the_board().show()

    def _the_board(self) -> Any:
        from labkit.widgets.sweep_board import SweepBoard

        if self._board is None:
            self._board = SweepBoard(self._standings, self._job.runs_folder, self._stop)
        return self._board

    def _standings(self) -> Standings:
        search = self._search
        facts = search.planned, search.rows(), search.space.axes(), self.importances, self.verdict
        return Standings(self._job.metric, *facts)

    def _stop(self, number: int | None) -> None:
        self._job.journal.request_to_stop(number).touch()

    def _run_ids(self) -> set[str]:
        return {each for row in self._search.rows() for each in row.runs}

    def _finished(self) -> list[Trial]:
        return [row for row in self._search.rows() if row.status == "finished"]

    def _best_row(self) -> Trial:
        if finished := self._finished():
            return finished[0]
        error = RuntimeError(f"sweep: {self.verdict}")
        for row in [row for row in self._search.rows() if row.traceback][:1]:
            error.add_note(row.traceback)
        raise error

    def _chance(self) -> float:
        from scipy import stats

        pair = [row.values for row in self._finished()[:2]]
        if len(pair) < 2 or len(set(pair[0])) < 2:
            return math.nan
        with warnings.catch_warnings(action="ignore"):  # That the seeds made no difference.
            return float(stats.ttest_ind(pair[0], pair[1], equal_var=False).pvalue)


def _value(row: Trial) -> str:
    return f"{row.mean:.4g}" + ("" if math.isnan(row.spread) else f" ± {row.spread:.2g}")


def _text(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
