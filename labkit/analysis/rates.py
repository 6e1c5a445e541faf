"""Reading the learning rates that a run would use, from anything that holds them."""

import contextlib
import copy
import dataclasses
import itertools
import numbers
import types
import warnings
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from labkit.core.cell import Cell
from labkit.core.state import left_as_found
from labkit.core.tensor import Tensor, to_torch
from labkit.optim.lars import LARS
from labkit.optim.optimizer import Optimizer
from labkit.optim.rates import RateTable
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater, outermost
from labkit.runtime import checks, dtypes
from labkit.runtime.dtypes import Array
from labkit.train.model import Model
from labkit.train.step.train_step import parts_of
from labkit.train.wrapper import core_of

if TYPE_CHECKING:
    import pandas as pd

_OWNER = "learning_rates"
_MOST_CALLS = 2000  # Beyond that, a cell is first tried on all steps at once.
# In runs: how far to look for the end of a decay, step by step and by samples.
_HORIZON, _SAMPLED_HORIZON = 4, 1000
_EARLY_END, _UNFINISHED = 0.5, 0.6


@dataclasses.dataclass(frozen=True)
class Rates:
    """One group's rate at each step of a run, and some that would come after it."""

    in_run: Array
    later: Array
    length: int | None = None  # Of a list, from the run's first step on.

    def problems(self) -> list[str]:
        """Say where the schedule does not fit the run."""
        rates, steps = self.in_run, len(self.in_run)
        if self.length is not None and self.length < steps:
            return [
                f"The list has {self.length:,} rates, one for each step, but the run has "
                f"{steps:,} steps. Model refuses such a run."
            ]
        if steps > 1 and rates[-1] == rates.max() > rates[-2] and (self.later > rates[-1]).any():
            return ["The warm-up lasts beyond the run."]
        peak, falls = rates.max(), np.flatnonzero(np.diff(rates) < 0)
        floor = self.later.min(initial=rates[rates.argmax() :].min())
        if floor >= peak:
            return []
        made = (peak - rates[rates.argmax() :].min()) / (peak - floor)
        if made < _UNFINISHED:
            return [f"The decay ends long after the run, which sees {made:.0%} of its fall."]
        if (end := falls[-1] + 2) < _EARLY_END * steps:
            return [f"The decay ends at step {end:,}, long before the run's last step, {steps:,}."]
        return []


def learning_rates(source: Any, steps: int) -> "pd.DataFrame":
    """Return the rates of the next `steps` steps, without advancing `source`.

    The index counts from 1, like a history's `step`. The column is `lr`, or with parameter groups
    `group_0`, `group_1` and so on.

    Args:
        source: A Model, an optimizer, a number, a list or a Tensor of rates, a schedule
            cell, a function of the step counted from 0, or a torch scheduler that is stepped after
            each update.

    >>> from labkit import nn
    >>> learning_rates(nn.WarmUpLR(0.5, 2), 4).lr.tolist()
    [0.0, 0.25, 0.5, 0.5]
    """
    columns = read_rates(source, steps, looks_ahead=False)
    for rates in columns.values():
        if rates.length is not None and rates.length < steps:
            warnings.warn(rates.problems()[0], stacklevel=2)
    return as_frame(columns)


def length_of(source: Any) -> int:
    """Return how many rates a list, or an optimizer's list, has left; 0 for any other source."""
    source = _optimizer_of(source)
    if isinstance(source, Optimizer):
        lengths = [len(table.learning_rate) for table in source._plan().tables]
        return max(0, max(lengths, default=0) - int(source.global_step))
    is_listed = isinstance(source, list | tuple) or getattr(source, "ndim", 0) == 1
    return len(source) if is_listed else 0


def as_frame(columns: dict[str, Rates]) -> "pd.DataFrame":
    import pandas as pd

    frame = pd.DataFrame({name: rates.in_run for name, rates in columns.items()})
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="step"))


def read_rates(source: Any, steps: int, looks_ahead: bool = True) -> dict[str, Rates]:
    checks.integer(_OWNER, "steps", steps, 1)
    horizon = _HORIZON * steps if looks_ahead else steps
    by_group = _read(source, steps, horizon)
    for rates in by_group.values():
        is_bad = ~np.isfinite(rates.in_run) | (rates.in_run < 0)
        if is_bad.any():
            raise ValueError(
                f"{_OWNER}: a rate must be finite and at least 0, but for step "
                f"{is_bad.argmax() + 1:,} it is {rates.in_run[is_bad.argmax()]:g}."
            )
    return {f"group_{group}" if len(by_group) > 1 else "lr": r for group, r in by_group.items()}


def _optimizer_of(source: Any) -> Any:
    if isinstance(source := core_of(source), Model):
        if (scheduling := source._scheduling) is not None and scheduling.by_step is None:
            raise ValueError(
                f"{_OWNER}: this Model steps its scheduler by the epoch, whose length is not "
                "known. Give the scheduler itself, and read each step as an epoch."
            )
        if scheduling is not None:
            return scheduling.by_step
        optimizers = outermost(parts_of(source.train_network, Updater))
        if len(optimizers) != 1:
            found = "several optimizers: give one of them" if optimizers else "no optimizer"
            raise ValueError(f"{_OWNER}: this Model has {found}.")
        source = optimizers[0]
    source = source.opt if isinstance(source, LARS) else source
    return source.optimizer if isinstance(source, TorchUpdater) else source


def _read(source: Any, steps: int, horizon: int) -> dict[int, Rates]:
    source = _optimizer_of(source)
    if isinstance(source, Optimizer):
        first, rates = (
            int(source.global_step),
            dict(zip(source._groups, source._plan().rates, strict=True)),
        )
        return {group: _read_one(rates[group], first, steps, horizon) for group in sorted(rates)}
    if isinstance(source, torch.optim.Optimizer):
        groups = enumerate(source.param_groups)
        return {group: _read_one(float(each["lr"]), 0, steps, horizon) for group, each in groups}
    if isinstance(source, LRScheduler):
        return _read_scheduler(source, steps, horizon)
    return {0: _read_one(source, 0, steps, horizon)}


def _read_one(source: Any, first: int, steps: int, horizon: int) -> Rates:
    source = source.learning_rate._stored if isinstance(source, RateTable) else source
    if isinstance(source, Tensor | torch.Tensor):
        source = to_torch(source).cpu().double().numpy(force=True)
    if isinstance(source, numbers.Real) or getattr(source, "ndim", None) == 0:
        return Rates(np.full(steps, float(source)), np.empty(0))
    if callable(source) and not isinstance(source, type):
        with left_as_found(*[source] * isinstance(source, Cell)):
            return _read_function(_copy_of(source), first, steps, horizon)
    if not isinstance(source, Iterable) or isinstance(source, str | bytes | dict | set):
        expected = "an optimizer, a list of rates, a schedule, a function or a torch scheduler"
        raise TypeError(checks.complaint(_OWNER, "source", expected, source))
    if isinstance(source, Iterator):
        try:
            source = copy.deepcopy(source)
        except TypeError:  # Python cannot copy a generator.
            raise TypeError(
                f"{_OWNER}: reading a generator would use it up. Make a list of it, and use that "
                "in training too; or give the optimizer that you have made from it."
            ) from None
    stop = None if isinstance(source, Sized) and horizon > steps else first + horizon
    items = enumerate(itertools.islice(source, first, stop))
    listed = [item if isinstance(item, float) else _as_number(item, at) for at, item in items]
    in_run = np.array(listed[:steps] + [0.0] * (steps - len(listed)))
    return Rates(in_run, _usable(listed[steps:]), len(listed))


def _read_function(source: Callable[[Any], Any], first: int, steps: int, horizon: int) -> Rates:
    def rate_at(step: int) -> float:
        try:
            rate = source(Tensor(step, dtypes.int32) if isinstance(source, Cell) else step)
        except Exception as error:
            raise _failure(step - first, error) from error
        return _as_number(rate, step - first)

    in_run = _all_at_once(source, rate_at, first, steps) if steps > _MOST_CALLS else None
    if in_run is None:
        in_run = np.array([rate_at(step) for step in range(first, first + steps)])
    later: list[float] = []
    far = min(steps * _SAMPLED_HORIZON, 2**30)
    with contextlib.suppress(ValueError, TypeError):  # It need not be defined past the run.
        for step in np.geomspace(steps, far, 40) if horizon > steps else ():
            later.append(rate_at(first + int(step)))
    return Rates(in_run, _usable(later))


def _all_at_once(
    source: Any, rate_at: Callable[[int], float], first: int, steps: int
) -> Array | None:
    """Most cells are elementwise. One counts as such if that agrees with single calls."""
    if not isinstance(source, Cell) or any(True for _ in source.get_parameters()):
        return None
    try:
        rates = to_torch(source(Tensor(np.arange(first, first + steps), dtypes.int32)))
    except Exception:
        return None
    found, probes = (
        rates.cpu().double().numpy(force=True),
        np.linspace(0, steps - 1, 50).astype(int),
    )
    singly = [rate_at(first + int(probe)) for probe in probes]
    return (
        found if found.shape == (steps,) and np.allclose(found[probes], singly, 1e-6, 0) else None
    )


def _read_scheduler(scheduler: LRScheduler, steps: int, horizon: int) -> dict[int, Rates]:
    if isinstance(scheduler, ReduceLROnPlateau):
        raise TypeError(f"{_OWNER}: ReduceLROnPlateau follows the loss, so it has no preview.")
    optimizer = scheduler.optimizer  # Its groups are copied too, but not its weights or its state.
    shared: dict[int, Any] = {id(w): w for each in optimizer.param_groups for w in each["params"]}
    scheduler = copy.deepcopy(scheduler, shared | {id(optimizer.state): {}})
    rows: list[list[float]] = []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*optimizer.step()")  # The copy takes no real steps.
        for step in range(horizon):
            try:
                if step:
                    scheduler.step()
            except Exception as error:
                if step >= steps:
                    break
                raise _failure(step, error) from error
            rows.append([float(group["lr"]) for group in scheduler.optimizer.param_groups])
    columns = enumerate(np.array(rows).T)
    return {group: Rates(rates[:steps], _usable(rates[steps:])) for group, rates in columns}


def _copy_of(function: Any) -> Any:
    """A schedule that is an object, or a method of one, may count its calls."""
    if isinstance(function, types.MethodType):
        return types.MethodType(function.__func__, _copy_of(function.__self__))
    return function if isinstance(function, torch.nn.Module) else copy.copy(function)


def _as_number(rate: Any, position: int) -> float:
    if isinstance(rate, Tensor | torch.Tensor | np.ndarray) and np.prod(rate.shape) == 1:
        rate = rate.item()
    if not isinstance(rate, numbers.Real):
        raise TypeError(
            checks.complaint(_OWNER, f"the rate for step {position + 1:,}", "a number", rate)
        )
    return float(rate)


def _failure(position: int, error: Exception) -> ValueError:
    return ValueError(f"{_OWNER}: the schedule fails at step {position + 1:,}, with {error!r}.")


def _usable(rates: Any) -> Array:
    rates = np.array(rates, float)
    return rates[rates >= 0]
