"""The base of optimizers whose settings are in `param_groups`, over labkit's own."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import torch

from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.tensor import Tensor
from labkit.optim import optimizer, rules
from labkit.optim.plan import UpdatePlan
from labkit.runtime import checks, dtypes, strictness
from labkit.runtime.torch_internals import foreach_add, foreach_div

__all__ = ["Optimizer"]

Group = dict[str, Any]


class Optimizer(optimizer.Optimizer):
    """Calling one with a tuple of gradients updates its `parameters`.

    Args:
        params: Parameters, or dicts that hold some under `"params"`, with settings of their own.
        defaults: The settings for groups that lack them.

    A group's `"lr"` is a Parameter, which a scheduler assigns to. A number may be put in its place,
    and the other settings may be changed between steps too. A subclass defines `construct`.
    """

    _decays_by_itself = True

    def __init__(self, params: Any, defaults: Group) -> None:
        owner = type(self).__name__
        groups = [_read_group(owner, each, defaults) for each in _as_groups(owner, params)]
        _check_distinct(owner, [weight for group in groups for weight in group["params"]])
        keys = "params", "lr", "weight_decay"
        super().__init__(0.0, [{key: g[key] for key in keys} for g in groups if g["params"]])
        self.global_step._is_only_for_runs = True
        self.defaults, self.group_start_id = defaults, [0]
        self.param_groups: list[Group] = []
        self.lrs: list[Parameter] = []
        self._group_of: list[Group] = []  # For each parameter.
        self._taken: list[tuple[Any, float]] = []  # Each group's rate and decay, as last seen.
        for group in groups:
            start = self.group_start_id[-1]
            is_empty = not group["params"]
            rate = self._new_scalar(group["lr"], "lr") if is_empty else self.learning_rate[start]
            self._note(group, rate)

    @functools.cached_property
    def state(self) -> dict[Any, dict[str, Any]]:
        """A place for what a subclass keeps for each parameter."""
        return collections.defaultdict(dict)

    def add_param_group(self, param_group: Group) -> None:
        """Take more parameters, with settings of their own."""
        group, number = _read_group(self._label, param_group, self.defaults), len(self.lrs)
        new = group["params"]
        _check_distinct(self._label, [*self.parameters, *new])
        rate = self._new_scalar(group["lr"], f"learning_rate_group_{number}")
        self.insert_param_to_cell(rate.name, rate)
        vars(self)["parameters"] = ParameterTuple((*self.parameters, *new))
        self.learning_rate = ParameterTuple((*self.learning_rate, *[rate] * len(new)))
        self._groups += [number] * len(new)
        self._note(group, rate)
        self._take_decays()

    def _note(self, group: Group, rate: Parameter) -> None:
        # A program that loads its optimizer brings its schedule up to date by itself.
        group["lr"], rate._is_only_for_runs = rate, True
        self.param_groups.append(group)
        self.lrs.append(rate)
        self.group_start_id.append(self.group_start_id[-1] + len(group["params"]))
        self._group_of += [group] * len(group["params"])
        self._taken.append((rate, group["weight_decay"]))

    def _take_decays(self) -> None:
        decays = tuple(each["weight_decay"] for each in self._group_of)
        self.weight_decay, self.decay_flags = decays, tuple(each > 0 for each in decays)

    def _decay_weight(
        self, weight_decay: float, params: Sequence[Parameter], gradients: Sequence[Tensor]
    ) -> tuple[Tensor, ...]:
        return tuple(g + weight_decay * w for w, g in zip(params, gradients, strict=True))

    def _plan(self) -> UpdatePlan:
        """Take up what has been put into the groups."""
        for index, group in enumerate(vars(self).get("param_groups", ())):
            rate, decay = self._taken[index]
            # Writing `_taken` at every step would keep the update from being replayed.
            if group["lr"] is not rate or group["weight_decay"] != decay:
                if group["lr"] is not rate:
                    self.lrs[index].set_data(_checked_rate(self._label, group["lr"]))
                if group["weight_decay"] != decay:
                    self._take_decays()
                self._taken[index] = group["lr"], group["weight_decay"]
        return super()._plan()

    def _settings(self) -> Any:
        self._plan()
        return [dict(group) for group in self.param_groups]

    def _restore_settings(self, settings: Any) -> None:
        for index, (group, saved) in enumerate(zip(self.param_groups, settings, strict=False)):
            group.update(saved)
            self._taken[index] = group["lr"], group["weight_decay"]
        self._take_decays()

    def _use_rate(self, rate: float) -> None:
        """The groups need a rate each, or they would be updated together."""
        rates = {id(each): self._new_scalar(rate, "learning_rate") for each in self.param_groups}
        vars(self)["learning_rate"] = tuple(rates[id(each)] for each in self._group_of)


class WithRule(Optimizer):
    """A built-in optimizer. It names its state as MindSpore does, and defines `_rule`."""

    _states: ClassVar[tuple[str, ...]] = ()
    _scalars: ClassVar[dict[str, float]] = {}  # One number for each weight, with its first value.
    _counter: ClassVar[str | None] = "step_t"
    _decay_is_decoupled = False
    _positive: ClassVar[tuple[str, ...]] = ("lr", "eps")  # MindSpore refuses 0 for these.
    _types: ClassVar[dict[str, type]] = {}  # The settings whose type it checks.

    def __init__(self, params: Any, **defaults: Any) -> None:
        owner = type(self).__name__
        for name, kind in self._types.items():
            value, expected = defaults[name], f"a {kind.__name__}"
            strictness.insist(isinstance(value, kind), owner, name, expected, value, TypeError)
        super().__init__(params, defaults)
        for name in defaults.keys() & self._positive:
            value = defaults[name]
            strictness.insist(bool(value != 0), owner, name, "above 0", value, ValueError)
        for name in self._states:
            setattr(self, name, self._new_state(name) if self._needs(name) else ())
        for name, first in self._scalars.items():
            filled = functools.partial(_scalar_for, value=first)
            setattr(self, name, self._state_from(f"{name}_", filled))
        if self._counter is not None:
            setattr(self, self._counter, Parameter(self._first_count(), self._counter, False))

    def add_param_group(self, param_group: Group) -> None:
        """Raise: as in MindSpore, it has state only for the parameters that it was built with."""
        raise NotImplementedError(
            f"{self._label} cannot take more parameters. Build a new one with all the groups."
        )

    def _needs(self, state: str) -> bool:
        return True

    def _first_count(self) -> Tensor:
        return Tensor(0, dtypes.int32)

    def _this_step(self) -> torch.Tensor:
        """Return the number of the update that is under way, counted from 1."""
        count = getattr(self, self._counter)._leaf if self._counter else self.global_step._leaf + 1
        return count.reshape(()).float()

    def _begin_update(self, skip: torch.Tensor | None) -> None:
        if self._counter is not None:
            count = getattr(self, self._counter)._leaf
            count.add_(1 if skip is None else (1 - skip).to(count.dtype))

    def _update(self, update: rules.Update) -> None:
        group, gradients = self._group_of[update.positions[0]], update.gradients
        if group.get("maximize"):
            gradients = list(foreach_div(gradients, -1))
        if update.is_decayed and not self._decay_is_decoupled:
            decay = float(update.weight_decay)
            gradients = list(foreach_add(gradients, update.weights, alpha=decay))
            update = dataclasses.replace(update, is_decayed=False)
        states = [update.state(getattr(self, name)) for name in (*self._states, *self._scalars)]
        self._update_group(dataclasses.replace(update, gradients=gradients), group, *states)

    def _update_group(self, update: rules.Update, group: Group, *states: rules.Tensors) -> None:
        step = self._this_step()
        with rules.undone_if(update.skip, update.weights, *states):
            for tensors in zip(update.weights, update.gradients, *states, strict=True):
                self._rule(group, update.rate, step, *tensors)

    # Typed loosely, so that each subclass can name its own state.
    def _rule(self, *args: Any, **kwargs: Any) -> None:
        """Update one weight in place, from (group, rate, step, weight, gradient, *states)."""
        raise NotImplementedError


def _scalar_for(weight: torch.Tensor, value: float) -> torch.Tensor:
    return weight.new_full((), value, dtype=torch.float32)


def _as_groups(owner: str, params: Any) -> list[Any]:
    if not isinstance(params, Iterable | None) or isinstance(params, Tensor):
        raise TypeError(checks.complaint(owner, "params", "a list of parameters", params))
    if not (listed := list(params or ())):
        raise ValueError(f"{owner}: 'params' is empty, so there is nothing to train.")
    return listed if isinstance(listed[0], dict) else [{"params": listed}]


def _check_distinct(owner: str, weights: list[Parameter]) -> None:
    if len(set(map(id, weights))) < len(weights):
        raise ValueError(f"{owner}: a parameter is given twice.")


def _read_group(owner: str, given: Any, defaults: Group) -> Group:
    group = {"weight_decay": 0.0, **defaults, **checks.instance(owner, "each group", given, dict)}
    params = group["params"]
    if isinstance(params, set):
        raise TypeError(checks.complaint(owner, "params", "in a fixed order", params))
    listed = [params] if isinstance(params, Parameter) else params
    group["params"] = [checks.instance(owner, "each of params", e, Parameter) for e in listed]
    group["lr"] = _checked_rate(owner, group["lr"])
    group["weight_decay"] = checks.number(owner, "weight_decay", group["weight_decay"], minimum=0)
    return group


def _checked_rate(owner: str, rate: Any) -> float:
    if isinstance(rate, Tensor) and rate.ndim:
        raise ValueError(checks.complaint(owner, "lr", "a number or a scalar Tensor", rate))
    return checks.number(owner, "lr", float(rate) if isinstance(rate, Tensor) else rate, minimum=0)
