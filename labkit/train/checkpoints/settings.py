"""A resumed run's settings: as its callbacks had left them, unless the user has changed them."""

import sys
import weakref
from typing import Any

from labkit.optim.torch_adapter import TorchUpdater
from labkit.train.run import TrainingRun
from labkit.train.settings.hyperparameters import SCHEDULERS, Values, changed, is_rate

# Of the history's settings, those that sum up hyperparameters, and the names of those.
_SUMMED_UP = {
    "learning_rate": is_rate,
    "momentum": lambda name: name.endswith(".momentum"),
    "weight_decay": lambda name: name.endswith(".weight_decay"),
    "betas": lambda name: name.endswith(".betas"),
    "eps": lambda name: name.endswith("].eps"),
    "parameters": lambda name: name.endswith(".requires_grad"),
}
_PYTHON, _STEPS = "Python", "steps in an epoch"

# How each optimizer's latest run ended. What differs later, the user has changed.
_at_end: weakref.WeakKeyDictionary[Any, Values] = weakref.WeakKeyDictionary()


def may_be_saved(run: TrainingRun) -> bool:
    return any(each._saves_the_run for each in run.original_args().list_callback)


def note_schedulers(run: TrainingRun) -> None:
    """Look for torch's schedulers, if this run may be saved."""
    if may_be_saved(run):
        parts = run.hyperparameters
        parts.find_schedulers()
        now = parts.read() if run.as_set else {}
        new = now.keys() - run.as_set.keys()
        run.as_set = run.as_set | {name: now[name] for name in new if parts.schedulers.hold(name)}
        if new and run.traits:
            run.traits = traits_of(run)


def note_end(run: TrainingRun) -> None:
    _at_end[_owner_of(run)] = run.hyperparameters.read()


def traits_of(run: TrainingRun) -> Values:
    traits = {_PYTHON: sys.implementation.cache_tag, _STEPS: run.original_args().batch_num}
    return run.hyperparameters.traits() | traits


def summary_of(run: TrainingRun) -> dict[str, Any]:
    optimizers = (each.optimizer for each in run.optimizers if isinstance(each, TorchUpdater))
    defaults = {name: repr(value) for each in optimizers for name, value in each.defaults.items()}
    return {name: defaults[name] for name in ("betas", "eps") if name in defaults} | run.settings()


def to_save(run: TrainingRun) -> dict[str, Values]:
    now = run.hyperparameters.read()
    moved = changed(run.as_set, now) | {name: now[name] for name in now.keys() - run.as_set.keys()}
    saved = {"as_set": run.as_set, "moved": moved, "traits": run.traits}
    return saved | {"moved_traits": changed(run.traits, traits_of(run))}


class SavedSettings:
    """A value is the user's change unless the saved run was set up with it, or has left it so.

    With `is_live`, the same Model goes on, so setting a value back to its first is a change too.
    """

    def __init__(
        self, state: dict[str, Any], run: TrainingRun, is_live: bool, has_the_same_ranks: bool
    ) -> None:
        now, then = summary_of(run), state["settings"]
        at_first = then | state["log"]["settings"]
        self._summary, self._step = run.settings(), len(state["log"]["columns"]["epoch"])
        self._others = {
            name: (then.get(name), now.get(name))
            for name in now | then
            if now.get(name) not in (then.get(name), at_first.get(name))
        }
        self._is_whole, self._is_live = "hyperparameters" in state, is_live
        saved = state.get("hyperparameters", {"as_set": {}, "moved": {}})
        self._as_set: Values = saved["as_set"]
        self._last: Values = saved["as_set"] | saved["moved"]
        self._traits: Values = saved.get("traits", {})
        self._moved_traits: Values = saved.get("moved_traits", {})
        self._ended = _at_end.get(_owner_of(run), {})
        self._passed_over = {_PYTHON} if has_the_same_ranks else {_PYTHON, _STEPS}

    def account(self, run: TrainingRun) -> str:
        changes = self._listed(run)
        named = (f"{name} {old} is now {new}" for name, (old, new) in list(changes.items())[:5])
        return ", ".join(named) + f" and {len(changes) - 5} more" * (len(changes) > 5)

    def apply(self, run: TrainingRun) -> None:
        """Call this once the checkpoint's parameters and states are loaded."""
        parts, changes, listed = run.hyperparameters, self._changes(run), self._listed(run)
        if any(name == SCHEDULERS or parts.schedulers.decide(name) for name in (*changes, *listed)):
            changes |= self._start_of_the_schedule(run)
        parts.write(self._last | changes)
        parts.schedulers.step_to(self._last)
        run.as_set = run.as_set | self._as_set | changes
        for name, moved in self._moved_traits.items():
            if run.traits.get(name) == moved:  # As the run had left it, and not as it was set up.
                run.traits[name] = self._traits[name]
        run.course.latest = parts.read()
        if listed:
            run.log.settings = self._summary
            run.log.changes += [
                {"step": self._step + 1, "setting": name, "old": old, "new": new}
                for name, (old, new) in listed.items()
            ]

    def _start_of_the_schedule(self, run: TrainingRun) -> Values:
        parts, now = run.hyperparameters, run.as_set
        names = (name for name in now if parts.schedulers.decide(name) or name.endswith("].lr"))
        start = {name: now[name] for name in names}
        for name in filter(self._ended.__contains__, start) if self._is_rescheduled(run) else ():
            if name.endswith("].lr") and (initial := now.get(name[:-2] + "initial_lr")):
                start[name] = parts.schedulers.first_rate(now[name], initial, self._ended[name])
        return start

    def _is_rescheduled(self, run: TrainingRun) -> bool:
        """Tell a new scheduler on a used optimizer, as when the training cell is run again."""
        return any(name.endswith(".last_epoch") for name in changed(self._ended, run.as_set))

    def _changes(self, run: TrainingRun) -> Values:
        parts = run.hyperparameters
        if not self._is_whole:  # The first checkpoints hold only the history's summary.
            tests = [test for name, test in _SUMMED_UP.items() if name in self._others]
            return {n: each for n, each in run.as_set.items() if any(test(n) for test in tests)}
        is_rescheduled = self._is_rescheduled(run)
        since_the_start = changed(self._as_set, run.as_set)
        since_the_end = changed(self._as_set | self._ended, run.as_set)

        def is_the_users(name: str) -> bool:
            is_set_anew = is_rescheduled and (parts.schedulers.hold(name) or "]." in name)
            if parts.is_state(name) or (is_set_anew and name.endswith("].lr")):
                return False
            return name in since_the_start or (self._is_live and not is_set_anew)

        return {name: each for name, each in since_the_end.items() if is_the_users(name)}

    def _listed(self, run: TrainingRun) -> dict[str, tuple[Any, Any]]:
        if not self._is_whole:
            return self._others
        others = {name: pair for name, pair in self._others.items() if name not in _SUMMED_UP}
        before = self._as_set | self._ended if self._is_live else self._as_set
        changes = self._changes(run).items()
        values = {name: (before[name], each) for name, each in changes if "._" not in name}
        return others | self._changed_traits(run) | values

    def _changed_traits(self, run: TrainingRun) -> dict[str, tuple[Any, Any]]:
        """A value that was None is a trait, and may be a number now; or the other way."""
        then, now = self._as_set | self._traits, run.as_set | run.traits
        parts = {name for name in then.keys() ^ now.keys() if name.endswith(".class")}
        names = (self._traits.keys() | run.traits.keys()) & then.keys() & now.keys() | parts
        is_comparable = self._traits.get(_PYTHON) == run.traits[_PYTHON]
        return {
            name: (then.get(name), now.get(name))
            for name in sorted(names - self._passed_over)
            if now.get(name) not in (then.get(name), self._moved_traits.get(name, then.get(name)))
            and (is_comparable or "(code " not in str(now.get(name)))  # Bytecode goes by version.
        }


def _owner_of(run: TrainingRun) -> Any:
    """A new Model may be given the old optimizer."""
    first = next(iter(run.optimizers), run.original_args().train_network)
    return first.optimizer if isinstance(first, TorchUpdater) else first
