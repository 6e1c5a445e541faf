"""A resumed run's settings: as its callbacks had left them, unless the user has changed them."""

from typing import Any

from labkit.optim.torch_adapter import TorchUpdater
from labkit.train.hyperparameters import Values, changed, is_rate
from labkit.train.run import TrainingRun

# Of the history's settings, those that sum up hyperparameters, and the names of those.
_SUMMED_UP = {
    "learning_rate": is_rate,
    "momentum": lambda name: name.endswith(".momentum"),
    "weight_decay": lambda name: name.endswith(".weight_decay"),
    "betas": lambda name: name.endswith(".betas"),
    "eps": lambda name: name.endswith("].eps"),
    "parameters": lambda name: name.endswith(".requires_grad"),
}


def note_schedulers(run: TrainingRun) -> None:
    """Look for torch's schedulers, if this run may be saved."""
    if any(each._saves_the_run for each in run.original_args().list_callback):
        run.hyperparameters.find_schedulers()
        now = run.hyperparameters.read() if run.as_set else {}
        new = (name for name in now.keys() - run.as_set.keys())
        run.as_set = run.as_set | {
            n: now[n] for n in new if run.hyperparameters.is_of_a_scheduler(n)
        }


def summary_of(run: TrainingRun) -> dict[str, Any]:
    optimizers = (each.optimizer for each in run.optimizers if isinstance(each, TorchUpdater))
    defaults = {name: repr(value) for each in optimizers for name, value in each.defaults.items()}
    return {name: defaults[name] for name in ("betas", "eps") if name in defaults} | run.settings()


def to_save(run: TrainingRun) -> dict[str, Values]:
    now = run.hyperparameters.read()
    moved = changed(run.as_set, now) | {name: now[name] for name in now.keys() - run.as_set.keys()}
    return {"as_set": run.as_set, "moved": moved}


class SavedSettings:
    """A value is the user's change if it is not what the saved run was set up with.

    With `is_live`, the same Model goes on, so it is a change if it is not what that ended with.
    """

    def __init__(self, state: dict[str, Any], run: TrainingRun, is_live: bool) -> None:
        now, then = summary_of(run), state["settings"]
        at_first = then | state["log"]["settings"]
        self._summary, self._step = run.settings(), len(state["log"]["columns"]["epoch"])
        self._others = {
            name: (then.get(name), now.get(name))
            for name in now | then
            if now.get(name) not in (then.get(name), at_first.get(name))
        }
        self._is_whole = "hyperparameters" in state
        saved = state.get("hyperparameters", {"as_set": {}, "moved": {}})
        self._as_set: Values = saved["as_set"]
        self._last: Values = saved["as_set"] | saved["moved"]
        self._unchanged = run.course.at_end if is_live else self._as_set

    def account(self, run: TrainingRun) -> str:
        changes = self._listed(run)
        named = (f"{name} {old} is now {new}" for name, (old, new) in list(changes.items())[:5])
        return ", ".join(named) + f" and {len(changes) - 5} more" * (len(changes) > 5)

    def apply(self, run: TrainingRun) -> None:
        """Call this once the checkpoint's parameters and states are loaded."""
        parts, changes, listed = run.hyperparameters, self._changes(run), self._listed(run)
        if any(map(parts.is_scheduled, changes)):
            changes |= {
                name: value for name, value in run.as_set.items() if parts.is_scheduled(name)
            }
        parts.write(self._last | changes)
        parts.step_schedulers_to(self._last)
        run.as_set = run.as_set | self._as_set | self._changes(run)
        run.course.latest = parts.read()
        if listed:
            run.log.settings = self._summary
            run.log.changes += [
                {"step": self._step + 1, "setting": name, "old": old, "new": new}
                for name, (old, new) in listed.items()
            ]

    def _changes(self, run: TrainingRun) -> Values:
        if self._is_whole:
            return changed(self._unchanged, run.as_set)
        # The first checkpoints hold only the history's summary of the settings.
        tests = [test for name, test in _SUMMED_UP.items() if name in self._others]
        return {
            name: each for name, each in run.as_set.items() if any(test(name) for test in tests)
        }

    def _listed(self, run: TrainingRun) -> dict[str, tuple[Any, Any]]:
        if not self._is_whole:
            return self._others
        others = {name: pair for name, pair in self._others.items() if name not in _SUMMED_UP}
        return others | {
            name: (self._unchanged[name], value)
            for name, value in self._changes(run).items()
            if "._" not in name
        }
