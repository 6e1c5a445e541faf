"""Reading an optimizer's `params` argument: a flat list, or groups with their own settings."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.optim.rates import as_decay
from labkit.runtime import checks

_KEYS = ("params", "lr", "weight_decay", "grad_centralization", "order_params")


class TorchParameter(Parameter):
    """A tensor that was given as torch gives them, by `module.parameters()`."""


@dataclasses.dataclass(frozen=True)
class Member:
    """A parameter, and the settings of its group. None means the optimizer's own setting."""

    parameter: Parameter
    group: int | None = None
    weight_decay: float | Cell | None = None
    centralize: bool = False

    @property
    def is_torchs(self) -> bool:
        return isinstance(self.parameter, TorchParameter)


@dataclasses.dataclass(frozen=True)
class Grouping:
    members: list[Member]
    rates: dict[int, Any]  # For each group that has a rate of its own.
    is_ordered: bool = False


def read_groups(owner: str, params: Any) -> Grouping:
    items = _as_list(owner, "params", params)
    if isinstance(items[0], dict):
        grouping = _read_dicts(owner, items)
    else:
        grouping = Grouping([Member(each) for each in _parameters(owner, "params", items)], {})
    seen: set[int] = set()
    for member in grouping.members:
        if id(member.parameter._leaf) in seen:
            raise RuntimeError(f"{owner}: the parameter '{member.parameter.name}' is given twice.")
        seen.add(id(member.parameter._leaf))
    return grouping


def _read_dicts(owner: str, groups: list[Any]) -> Grouping:
    members, rates, order = [], {}, None
    for index, group in enumerate(groups):
        checks.instance(owner, f"params[{index}]", group, dict)
        if unknown := group.keys() - set(_KEYS):
            key = min(unknown, key=str)
            raise KeyError(
                f"{owner}: group {index} has the unknown key {key!r}."
                f"{checks.suggestion(key, _KEYS)} The keys are {', '.join(_KEYS)}."
            )
        if "order_params" in group:
            if len(group) > 1:
                raise ValueError(f"{owner}: 'order_params' must be in a dict of its own.")
            order = _parameters(owner, "order_params", group["order_params"])
            continue
        if "params" not in group:
            raise KeyError(f"{owner}: group {index} has no 'params'.")
        if "lr" in group:
            rates[index] = group["lr"]
        decay = None
        if "weight_decay" in group:
            decay = as_decay(owner, group["weight_decay"])
        centralize = group.get("grad_centralization", False)
        checks.boolean(owner, "grad_centralization", centralize)
        parameters = _parameters(owner, f"params[{index}]['params']", group["params"])
        members += [Member(each, index, decay, centralize) for each in parameters]
    if order is not None:
        positions = {id(parameter._leaf): position for position, parameter in enumerate(order)}
        if positions.keys() != {id(member.parameter._leaf) for member in members}:
            raise ValueError(f"{owner}: 'order_params' must hold just the groups' parameters.")
        members.sort(key=lambda member: positions[id(member.parameter._leaf)])
    return Grouping(members, rates, is_ordered=order is not None)


def _as_list(owner: str, name: str, items: Any) -> list[Any]:
    if not isinstance(items, Iterable) or isinstance(items, str | dict | Tensor | torch.Tensor):
        raise TypeError(
            checks.complaint(owner, name, "a list, such as net.trainable_params()", items)
        )
    listed = list(items)
    if not listed:
        raise ValueError(f"{owner}: '{name}' is empty, so there is nothing to train.")
    return listed


def _parameters(owner: str, name: str, items: Any) -> list[Parameter]:
    """Accept labkit's parameters, and those of a torch module."""
    return [
        TorchParameter._over_tensor(item, f"param_{index}")
        if isinstance(item, torch.Tensor) and item.is_leaf
        else checks.instance(owner, f"{name}[{index}]", item, Parameter)
        for index, item in enumerate(_as_list(owner, name, items))
    ]
