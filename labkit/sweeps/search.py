"""The trials of a sweep: asking Optuna for the next, and telling it how each has ended."""

import math
import statistics
import warnings

import optuna
from optuna.trial import FrozenTrial, TrialState

from labkit.analysis.standings import Trial
from labkit.sweeps.journal import FORMAT, Journal, quietly
from labkit.sweeps.space import Params, Space
from labkit.sweeps.trial import Outcome

_STATUSES = "finished", "running", "waiting", "pruned", "stopped", "failed"  # As they are ranked.


class Search:
    def __init__(self, journal: Journal, space: Space, trials: int, seed: int) -> None:
        self.journal, self.space, self.planned = journal, space, trials
        self.running: set[int] = set()
        self._open(seed)
        if (ended := self._ended()) and all(row.status == "failed" for row in ended):
            journal.file.unlink()  # The cause may have been mended since.
            self._open(seed)
        for path in journal.folder.glob("stop-*"):
            path.unlink()
        self.ended_before = len(self._ended())

    def _open(self, seed: int) -> None:
        self.study, _ = self.journal.open()
        self._rows: dict[int, Trial] = {}  # Of the trials that have ended.
        if self.study.user_attrs.setdefault("format", FORMAT) > FORMAT:
            raise ValueError(f"sweep: {self.journal.folder} is of a newer labkit. Upgrade labkit.")
        self.study.set_user_attr("format", FORMAT)
        # A sweep that goes on must not draw its first settings again.
        seed = (seed + 1000 * len(self.study.trials)) % 2**32
        with warnings.catch_warnings(action="ignore"):  # That an option is experimental.
            self.study.sampler = optuna.samplers.TPESampler(seed=seed, constant_liar=True)
        self._by_chance = optuna.samplers.RandomSampler(seed)

    @property
    def left(self) -> int:
        rows = self.rows()
        return max(self.planned - len(rows), 0) + sum(row.status == "waiting" for row in rows)

    def next_trial(self) -> tuple[int, Params] | None:
        """Return a trial that was broken off, or else a new one."""
        rows = self.rows()
        if waiting := [(row.number, row.params) for row in rows if row.status == "waiting"]:
            number, params = min(waiting, key=lambda each: each[0])
        elif len(rows) < self.planned:
            trial = self._new_trial([row.params for row in rows])
            number, params = trial.number, trial.params
        else:
            return None
        self.running.add(number)
        return number, params

    def end(self, number: int, outcome: Outcome) -> None:
        self.running.discard(number)
        if outcome.status == "waiting":
            return
        trial = self.journal.trial(number)
        told = {"status": outcome.status, "error": outcome.error, "traceback": outcome.traceback}
        trial.set_user_attr("ending", told)
        if outcome.status == "finished":
            values = [each["value"] for each in trial.user_attrs["seeds"]]
            self.study.tell(number, statistics.fmean(values))
        else:  # The sampler learns from a pruned trial, and passes over a failed one.
            is_fault = outcome.status == "failed" and not outcome.has_diverged
            self.study.tell(number, state=TrialState.FAIL if is_fault else TrialState.PRUNED)
        beaten = {self.journal.weights_of(row.number) for row in self._ended()[1:]}
        for path in beaten.intersection(self.journal.folder.iterdir()):
            path.unlink(missing_ok=True)

    def rows(self) -> list[Trial]:
        """Return them with the best first."""
        trials = self.study.get_trials(deepcopy=False)
        rows = [self._row(each) for each in trials if each.user_attrs.get("is_wanted")]
        return sorted(rows, key=lambda row: (_STATUSES.index(row.status), self.badness(row)))

    def badness(self, row: Trial) -> tuple[float, int]:
        sign = 1 if self.journal.mode == "min" else -1
        return math.inf if math.isnan(row.mean) else sign * row.mean, row.number

    def _ended(self) -> list[Trial]:
        return [row for row in self.rows() if row.status not in ("running", "waiting")]

    def _new_trial(self, tried: list[Params]) -> optuna.Trial:
        sampler = self.study.sampler
        if self.space.is_grid and self.planned == self.space.size:
            seen = {repr(sorted(each.items())) for each in tried}
            untried = (each for each in self.space.grid() if repr(sorted(each.items())) not in seen)
            self.study.enqueue_trial(next(untried))
        while (trial := self.study.ask(self.space.distributions)).params in tried:
            self.study.tell(trial, state=TrialState.FAIL)
            self.study.sampler = self._by_chance  # The other would propose the same again.
        self.study.sampler = sampler
        trial.set_user_attr("is_wanted", True)
        return trial

    def _row(self, trial: FrozenTrial) -> Trial:
        if trial.state.is_finished() and trial.number not in self._rows:
            self._rows[trial.number] = self._new_row(trial)
        return self._rows.get(trial.number) or self._new_row(trial)

    def _new_row(self, trial: FrozenTrial) -> Trial:
        attrs, reported = trial.user_attrs, trial.intermediate_values
        ending = attrs.get("ending", {}) if trial.state.is_finished() else {}
        status = ending.get("status", "running" if trial.number in self.running else "waiting")
        values = [each["value"] for each in attrs.get("seeds", [])]
        latest = reported[max(reported)] if reported and status != "failed" else math.nan
        mean = statistics.fmean(values) if values and status != "failed" else latest
        problem = ending.get("error", ""), ending.get("traceback", "")
        return Trial(
            trial.number, trial.params, status, values, mean, attrs.get("runs", []), *problem
        )


def importances(ranked: list[Trial], space: Space) -> dict[str, float]:
    """Return each setting's share in telling the good trials from the rest, by PED-ANOVA.

    It goes by rank, so that failed trials count too, and one that blew up counts only once.
    """
    varied = {n: each for n, each in space.distributions.items() if not each.single()}
    if len(ranked) < 4 or not varied:
        return {}
    with quietly():
        study = optuna.create_study(direction="minimize")
    for rank, row in enumerate(ranked):
        params = {name: row.params[name] for name in varied}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=varied, value=rank))
    with warnings.catch_warnings(action="ignore"):  # That the evaluator is experimental.
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        return optuna.importance.get_param_importances(study, evaluator=evaluator)
