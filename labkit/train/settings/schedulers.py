"""A run's torch schedulers. A callback may step one, and an optimizer does not know its own."""

import gc
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch.optim.lr_scheduler import ConstantLR, LinearLR, LRScheduler, ReduceLROnPlateau

# Whether each one that a run has used is still in use. A traceback may keep an old one alive.
_is_current: weakref.WeakKeyDictionary[LRScheduler, bool] = weakref.WeakKeyDictionary()


class Schedulers:
    """Each by the name of its class. Their values are named as in `StepLR.gamma`."""

    def __init__(self, optimizers: Sequence[torch.optim.Optimizer] = ()) -> None:
        found = _found_for(optimizers) if optimizers else []
        inner = {id(part) for each in found for part in _parts_of(each)}
        self._outermost = [each for each in found if id(each) not in inner]
        self._outermost.sort(key=lambda each: optimizers.index(each.optimizer))
        self.by_name: dict[str, LRScheduler] = {}
        waiting = list(self._outermost)
        for each in waiting:
            kind = type(each).__name__
            count = sum(type(other).__name__ == kind for other in self.by_name.values())
            self.by_name[f"{kind} {count + 1}" if count else kind] = each
            waiting += _parts_of(each)

    def hold(self, name: str) -> bool:
        return name.rpartition(".")[0] in self.by_name or name.endswith("].initial_lr")

    def decide(self, name: str) -> bool:
        """Tell what a scheduler that goes by the count of its steps holds, or sets."""
        is_counted = any(not isinstance(each, ReduceLROnPlateau) for each in self._outermost)
        return is_counted and (self.hold(name) or name.endswith("].lr"))

    def first_rate(self, rate: float, initial: float, found: float) -> float:
        """Return where a new schedule starts, though it was made when the rate was `found`."""
        has_factor = any(isinstance(each, LinearLR | ConstantLR) for each in self._outermost)
        return rate * initial / found if found and (rate == found or has_factor) else rate

    def step_to(self, values: dict[str, Any]) -> None:
        """Bring schedulers that are set up anew as far as the ones in `values` had come."""
        for name, each in self.by_name.items():
            if each in self._outermost and not isinstance(each, ReduceLROnPlateau):
                with warnings.catch_warnings(action="ignore"):  # That no update came between.
                    for _ in range(values.get(f"{name}.last_epoch", 0) - each.last_epoch):
                        each.step()


def _found_for(optimizers: Sequence[torch.optim.Optimizer]) -> list[LRScheduler]:
    found = [
        each
        for each in gc.get_objects()
        if issubclass(type(each), LRScheduler) and vars(each).get("optimizer") in optimizers
    ]
    new = {(type(each), each.optimizer) for each in found if each not in _is_current}
    for each in found:
        is_replaced = each in _is_current and (type(each), each.optimizer) in new
        _is_current[each] = _is_current.get(each, True) and not is_replaced
    return [each for each in found if _is_current[each]]


def _parts_of(scheduler: LRScheduler) -> list[LRScheduler]:
    lists = (each for each in vars(scheduler).values() if isinstance(each, list | tuple))
    return [part for each in lists for part in each if isinstance(part, LRScheduler)]
