"""What a rewind puts back: a checkpoint's parts, and those that only memory can hold."""

import collections
import dataclasses
import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from labkit.core.parameter import Parameter
from labkit.core.state import Copier, TrainState
from labkit.core.tensor import Tensor, to_torch
from labkit.formats.checkpoints.contents import bytes_of
from labkit.optim.torch_adapter import TorchUpdater
from labkit.train.callbacks.base import Callback, is_users
from labkit.train.settings import fingerprints
from labkit.train.settings.schedulers import Schedulers
from labkit.train.state import StateDicts

if TYPE_CHECKING:
    from labkit.train.context import TrainContext

# What a user may change between `rewind` and `resume`.
CHANGEABLE = "parameters", "requires_grad", "holders", "attributes", "schedulers", "callbacks"

_SCALARS = frozenset({bool, int, float, str, type(None), np.float32, np.float64, np.int64})
_CONTAINERS = frozenset(
    {list, set, dict, collections.deque, collections.defaultdict, collections.OrderedDict}
)
_OF_EVERY_MODULE = frozenset(vars(torch.nn.Module())) | {"phase"}
_DEEPEST = 4


def state_to_rewind(context: "TrainContext", callbacks: list[Callback], manager: Any) -> TrainState:
    step = context.step
    optimizers = [each.optimizer for each in step.optimizers if isinstance(each, TorchUpdater)]
    rewound = [each for each in callbacks if each._is_rewound]
    parts = {name: part for name, part in context.state.parts.items() if name != "log"}
    parts["holders"] = StateDicts([*optimizers, manager])
    return TrainState(
        **parts,
        attributes=Attributes(step.cell),
        modes=Modes(step.cell),
        # Only a user's callback can step one, and looking for them takes a while.
        schedulers=SchedulerStates(optimizers if any(map(is_users, rewound)) else []),
        callbacks=CallbackStates(rewound),
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Held:
    """What a container held. It is refilled in place, since others may have it."""

    holder: Any
    content: Any


class Attributes:
    """What modules hold beside their parameters, such as a dropout rate or a count of calls."""

    def __init__(self, step: torch.nn.Module) -> None:
        self._step = step

    def capture(self, copier: Copier) -> list[Held]:
        states = []
        for module in torch.nn.Module.modules(self._step):
            members, is_own = vars(module), fingerprints.is_users(type(module))
            values = {name: members[name] for name in members.keys() - _OF_EVERY_MODULE}
            # Of the private ones, a library's are its caches, and any lists are a Cell's tables.
            plain = {
                n: v for n, v in values.items() if type(v) in _SCALARS and (is_own or n[0] != "_")
            }
            public = {name: each for name, each in values.items() if is_own and name[0] != "_"}
            states.append(Held(members, plain | _plain(public)))
        return states

    def restore(self, state: list[Held]) -> None:
        for each in state:
            each.holder.update({name: _thawed(value) for name, value in each.content.items()})


class Modes:
    def __init__(self, step: torch.nn.Module) -> None:
        self._step = step

    def capture(self, copier: Copier) -> list[bool]:
        return [each.training for each in torch.nn.Module.modules(self._step)]

    def restore(self, state: list[bool]) -> None:
        for module, mode in zip(torch.nn.Module.modules(self._step), state, strict=False):
            vars(module)["training"] = mode


class SchedulerStates:
    """torch's schedulers, by name. A callback may make a new one for each run."""

    def __init__(self, optimizers: list[torch.optim.Optimizer]) -> None:
        self._optimizers = optimizers

    @functools.cached_property
    def _found(self) -> dict[str, Any]:
        return Schedulers(self._optimizers).by_name

    def capture(self, copier: Copier) -> dict[str, Any]:
        return {name: StateDicts([each]).capture(copier) for name, each in self._found.items()}

    def restore(self, state: dict[str, Any]) -> None:
        for name, each in self._found.items():
            StateDicts([each]).restore(state.get(name, {}))


class CallbackStates:
    """Each one's `state_dict`; or if it has none, its plain attributes."""

    def __init__(self, callbacks: list[Callback]) -> None:
        self.callbacks = callbacks

    def capture(self, copier: Copier) -> list[Any]:
        return [StateDicts([c]).capture(copier) or [_plain(vars(c))] for c in self.callbacks]

    def restore(self, state: list[Any]) -> None:
        for callback, saved in zip(self.callbacks, state, strict=True):
            if isinstance(saved, dict):
                StateDicts([callback]).restore(saved)
                continue
            members, (values,) = vars(callback), saved
            for name in _plain(members).keys() - values.keys():
                if type(members[name]) in _SCALARS and members[name] is not None:
                    del members[name]  # It was set later.
            members.update({name: _thawed(value) for name, value in values.items()})


def are_same(one: Any, other: Any) -> bool:
    """Compare two states bit for bit."""
    if one is other:
        return True
    if type(one) is not type(other):
        return False
    if isinstance(one, Held):
        return one.holder is other.holder and are_same(one.content, other.content)
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(are_same(one[key], other[key]) for key in one)
    if isinstance(one, list | tuple):
        return len(one) == len(other) and all(map(are_same, one, other))
    if isinstance(one, Tensor | torch.Tensor):
        first, second = (np.asarray(bytes_of(to_torch(each).to_dense())) for each in (one, other))
        return np.array_equal(first, second)
    if isinstance(one, np.ndarray):
        return one.shape == other.shape and one.tobytes() == other.tobytes()
    return type(one) in _SCALARS and repr(one) == repr(other)


def arrays_in(state: Any, found: dict[int, int]) -> dict[int, int]:
    """Add the bytes of each array, and of each copied list, by its id."""
    if isinstance(state, Held):
        arrays_in(state.content, found)
    elif isinstance(state, dict | list | tuple):
        items = state.values() if isinstance(state, dict) else state
        found[id(state)] = 8 * len(state)
        for each in () if _SCALARS.issuperset(map(type, items)) else items:
            arrays_in(each, found)
    elif isinstance(state, Tensor | torch.Tensor):
        found[id(state)] = to_torch(state).numel() * to_torch(state).element_size()
    elif isinstance(state, np.ndarray):
        found[id(state)] = state.nbytes
    return found


def _plain(members: dict[str, Any]) -> dict[str, Any]:
    """Leave out objects such as open files, which a new run makes anew. Arrays are not copied."""
    return {
        name: _frozen(value)
        for name, value in members.items()
        if type(value) in _SCALARS | _CONTAINERS
        or (
            isinstance(value, Tensor | torch.Tensor | np.ndarray | np.generic)
            and not isinstance(value, Parameter)
        )
        or (type(value) is tuple and _SCALARS.issuperset(map(type, value)))
    }


def _frozen(value: Any, depth: int = 0) -> Any:
    if type(value) not in _CONTAINERS or depth == _DEEPEST:
        return value
    if isinstance(value, dict):
        return Held(value, {key: _frozen(each, depth + 1) for key, each in value.items()})
    is_flat = _CONTAINERS.isdisjoint(map(type, value))
    return Held(value, list(value) if is_flat else [_frozen(each, depth + 1) for each in value])


def _thawed(value: Any) -> Any:
    if not isinstance(value, Held):
        return value
    holder = value.holder
    content: Iterable[Any] = value.content
    holder.clear()
    if isinstance(holder, dict):
        holder.update({key: _thawed(each) for key, each in value.content.items()})
    else:
        (holder.update if isinstance(holder, set) else holder.extend)(map(_thawed, content))
    return holder
