"""A run's settings, and which of them the user has changed since a checkpoint."""

import sys
import weakref
from collections.abc import Callable
from typing import Any

from labkit.optim.torch_adapter import TorchUpdater
from labkit.runs.events import Reconfigured
from labkit.train.settings.hyperparameters import (
    SCHEDULERS,
    Hyperparameters,
    Values,
    changed,
    is_rate,
)
from labkit.train.step.train_step import Step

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


class RunSettings:
    """How the user has set a run up.

    Args:
        summary: Returns the settings as a history sums them up, as they are now.
        may_be_saved: Only then are torch's schedulers looked for, and the code digested.
    """

    def __init__(
        self, step: Step, summary: Callable[[], Values], steps: int | None, may_be_saved: bool
    ) -> None:
        self.parts, self.summary = Hyperparameters(step.cell), summary
        self._step, self._steps, self._may_be_saved = step, steps, may_be_saved
        first = next(iter(step.optimizers), step.cell)  # A new Model may be given the old one.
        self.owner = first.optimizer if isinstance(first, TorchUpdater) else first
        if may_be_saved:
            self.parts.find_schedulers()
        self.as_set = self.parts.read()
        self.traits = self._traits_now() if may_be_saved else {}

    def note_new_schedulers(self) -> None:
        """A callback may have made one in `begin`."""
        if self._may_be_saved:
            self.parts.find_schedulers()
            now = self.parts.read()
            if new := now.keys() - self.as_set.keys():
                held = filter(self.parts.schedulers.hold, new)
                self.as_set = self.as_set | {name: now[name] for name in held}
                self.traits = self._traits_now()

    def note_end(self) -> None:
        _at_end[self.owner] = self.parts.read()

    def full_summary(self) -> Values:
        found = (each.optimizer for each in self._step.optimizers if isinstance(each, TorchUpdater))
        defaults = {name: repr(value) for each in found for name, value in each.defaults.items()}
        return {n: defaults[n] for n in ("betas", "eps") if n in defaults} | self.summary()

    def to_save(self) -> dict[str, Values]:
        now, as_set = self.parts.read(), self.as_set
        moved = changed(as_set, now) | {name: now[name] for name in now.keys() - as_set.keys()}
        values = {"as_set": as_set, "moved": moved, "traits": self.traits}
        values["moved_traits"] = changed(self.traits, self._traits_now())
        return {"settings": self.full_summary(), "hyperparameters": values}

    def _traits_now(self) -> Values:
        return self.parts.traits() | {_PYTHON: sys.implementation.cache_tag, _STEPS: self._steps}


class SavedSettings:
    """A value is the user's change unless the saved run was set up with it, or has left it so.

    With `is_live`, the same Model goes on, so setting a value back to its first is a change too.
    """

    def __init__(
        self, state: dict[str, Any], run: RunSettings, is_live: bool, has_the_same_ranks: bool
    ) -> None:
        self._run = run
        now, then = run.full_summary(), state["settings"]
        at_first = then | state["log"]["settings"]
        self._summary, self._step = run.summary(), len(state["log"]["columns"]["epoch"])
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
        self._ended = _at_end.get(run.owner, {})
        self._passed_over = {_PYTHON} if has_the_same_ranks else {_PYTHON, _STEPS}

    def account(self) -> str:
        changes = self._listed()
        named = (f"{name} {old} is now {new}" for name, (old, new) in list(changes.items())[:5])
        return ", ".join(named) + f" and {len(changes) - 5} more" * (len(changes) > 5)

    def apply(self) -> Reconfigured | None:
        """Call this once the checkpoint's parameters and states are loaded."""
        parts, changes, listed = self._run.parts, self._changes(), self._listed()
        if any(name == SCHEDULERS or parts.schedulers.decide(name) for name in (*changes, *listed)):
            changes |= self._start_of_the_schedule()
        parts.write(self._last | changes)
        parts.schedulers.step_to(self._last)
        self._run.as_set = self._run.as_set | self._as_set | changes
        for name, moved in self._moved_traits.items():
            if (
                self._run.traits.get(name) == moved
            ):  # As the run had left it, and not as it was set up.
                self._run.traits[name] = self._traits[name]
        entries = [
            {"step": self._step + 1, "setting": name, "old": old, "new": new}
            for name, (old, new) in listed.items()
        ]
        return Reconfigured(self._summary, entries) if entries else None

    def _start_of_the_schedule(self) -> Values:
        parts, now = self._run.parts, self._run.as_set
        names = (name for name in now if parts.schedulers.decide(name) or name.endswith("].lr"))
        start = {name: now[name] for name in names}
        for name in filter(self._ended.__contains__, start) if self._is_rescheduled() else ():
            if name.endswith("].lr") and (initial := now.get(name[:-2] + "initial_lr")):
                start[name] = parts.schedulers.first_rate(now[name], initial, self._ended[name])
        return start

    def _is_rescheduled(self) -> bool:
        """Tell a new scheduler on a used optimizer, as when the training cell is run again."""
        return any(name.endswith(".last_epoch") for name in changed(self._ended, self._run.as_set))

    def _changes(self) -> Values:
        parts = self._run.parts
        if not self._is_whole:  # The first checkpoints hold only the history's summary.
            tests = [test for name, test in _SUMMED_UP.items() if name in self._others]
            return {
                n: each for n, each in self._run.as_set.items() if any(test(n) for test in tests)
            }
        is_rescheduled = self._is_rescheduled()
        since_the_start = changed(self._as_set, self._run.as_set)
        since_the_end = changed(self._as_set | self._ended, self._run.as_set)

        def is_the_users(name: str) -> bool:
            is_set_anew = is_rescheduled and (parts.schedulers.hold(name) or "]." in name)
            if parts.is_state(name) or (is_set_anew and name.endswith("].lr")):
                return False
            return name in since_the_start or (self._is_live and not is_set_anew)

        return {name: each for name, each in since_the_end.items() if is_the_users(name)}

    def _listed(self) -> dict[str, tuple[Any, Any]]:
        if not self._is_whole:
            return self._others
        others = {name: pair for name, pair in self._others.items() if name not in _SUMMED_UP}
        before = self._as_set | self._ended if self._is_live else self._as_set
        changes = self._changes().items()
        values = {name: (before[name], each) for name, each in changes if "._" not in name}
        return others | self._changed_traits() | values

    def _changed_traits(self) -> dict[str, tuple[Any, Any]]:
        """A value that was None is a trait, and may be a number now; or the other way."""
        then, now = self._as_set | self._traits, self._run.as_set | self._run.traits
        parts = {name for name in then.keys() ^ now.keys() if name.endswith(".class")}
        names = (self._traits.keys() | self._run.traits.keys()) & then.keys() & now.keys() | parts
        is_comparable = self._traits.get(_PYTHON) == self._run.traits[_PYTHON]
        return {
            name: (then.get(name), now.get(name))
            for name in sorted(names - self._passed_over)
            if now.get(name) not in (then.get(name), self._moved_traits.get(name, then.get(name)))
            and (is_comparable or "(code " not in str(now.get(name)))  # Bytecode goes by version.
        }
