"""What a rewind puts back: a checkpoint's parts, and those that only memory can hold."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from labkit.core.cell import Cell
from labkit.core.shared_methods import all_buffers
from labkit.core.state import Copier, TrainState
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater
from labkit.train.callbacks.base import Callback, is_users
from labkit.train.rewinding.held import SCALARS, Freezer, thawed
from labkit.train.settings import fingerprints
from labkit.train.settings.schedulers import Schedulers
from labkit.train.state import StateDicts

if TYPE_CHECKING:
    from labkit.train.context import TrainContext

# What a user may change between `rewind` and `resume`.
CHANGEABLE = "parameters", "requires_grad", "holders", "attributes", "schedulers", "callbacks"
USERS_OBJECTS = "attributes", "callbacks"

_OF_EVERY_MODULE = frozenset({*vars(Cell()), "phase"})
NewFreezer = Callable[[Copier], Freezer]


def state_to_rewind(context: "TrainContext", callbacks: list[Callback], manager: Any) -> TrainState:
    step = context.step.cell._module_that_runs
    updaters = (each for each in context.step.optimizers if isinstance(each, TorchUpdater))
    optimizers = [each.optimizer for each in updaters]
    rewound = [each for each in callbacks if each._is_rewound]
    parts = {name: part for name, part in context.state.parts.items() if name != "log"}
    # Looking for them takes a while.
    may_have_schedulers = any(is_users(each) or each._steps_a_scheduler for each in rewound)
    parts["holders"] = StateDicts([*optimizers, manager])

    def new_freezer(copier: Copier) -> Freezer:
        weights = [*torch.nn.Module.parameters(step), *all_buffers(step)]
        return Freezer([*torch.nn.Module.modules(step), *optimizers], weights, copier)

    return TrainState(
        groups=ParameterGroups(context.step.optimizers),
        **parts,
        attributes=Attributes(step, new_freezer),
        modes=Modes(step),
        schedulers=SchedulerStates(optimizers if may_have_schedulers else []),
        callbacks=CallbackStates(rewound, new_freezer),
    )


class ParameterGroups:
    def __init__(self, optimizers: Sequence[Updater]) -> None:
        self._optimizers = optimizers

    def capture(self, copier: Copier) -> list[Any]:
        return [each._settings() for each in self._optimizers]

    def restore(self, state: list[Any]) -> None:
        for optimizer, settings in zip(self._optimizers, state, strict=True):
            optimizer._restore_settings(settings)


class Attributes:
    """What modules hold beside their parameters, such as a dropout rate or a recurrent state."""

    def __init__(self, step: torch.nn.Module, new_freezer: NewFreezer) -> None:
        self._step, self._new_freezer = step, new_freezer

    def capture(self, copier: Copier) -> list[dict[str, Any]]:
        states, freezer = [], None
        for module in torch.nn.Module.modules(self._step):
            values = {n: each for n, each in vars(module).items() if n not in _OF_EVERY_MODULE}
            if fingerprints.is_users(type(module)):
                freezer = freezer or self._new_freezer(copier)
                states.append(freezer.members(values))
            else:  # What else a library's hold are its caches.
                states.append(
                    {n: v for n, v in values.items() if type(v) in SCALARS and n[0] != "_"}
                )
        return states

    def restore(self, state: list[dict[str, Any]]) -> None:
        for module, values in zip(torch.nn.Module.modules(self._step), state, strict=True):
            vars(module).update({name: thawed(each) for name, each in values.items()})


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
    """Each one's `state_dict`; or if it has none, its attributes."""

    def __init__(self, callbacks: list[Callback], new_freezer: NewFreezer) -> None:
        self._callbacks, self._new_freezer = callbacks, new_freezer

    def capture(self, copier: Copier) -> list[Any]:
        return [
            StateDicts([each]).capture(copier) or [self._new_freezer(copier).members(vars(each))]
            for each in self._callbacks
        ]

    def restore(self, state: list[Any]) -> None:
        for callback, saved in zip(self._callbacks, state, strict=True):
            if isinstance(saved, dict):
                StateDicts([callback]).restore(saved)
                continue
            members, (values,) = vars(callback), saved
            for name in members.keys() - values.keys():
                if type(members[name]) in SCALARS and members[name] is not None:
                    del members[name]  # It was set later.
            members.update({name: thawed(value) for name, value in values.items()})
