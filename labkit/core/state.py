"""`TrainState`: the one way to remember a training, and to go back to it."""

import contextlib
import copy
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import torch

from labkit.core.scope import forget_passes, scope
from labkit.runtime.seeds import generator_states, set_generator_states
from labkit.runtime.torch_internals import foreach_mul, own_buffers, own_parameters, version_of

if TYPE_CHECKING:
    from labkit.core.parameter import Parameter

_GENERATORS = torch.Generator, np.random.Generator, np.random.RandomState, random.Random

Snapshot = dict[str, Any]
Copier = Callable[[Sequence[torch.Tensor]], list[torch.Tensor]]


def on_host(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """For a large state, for which a GPU may have no room."""
    return [tensor.detach().to("cpu", copy=True) for tensor in tensors]


def on_device(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """This waits for no GPU, and takes few launches."""
    floats = [tensor for tensor in tensors if tensor.is_floating_point()]
    copied = iter(foreach_mul(floats, 1) if floats else ())
    return [next(copied) if tensor.is_floating_point() else tensor.clone() for tensor in tensors]


def uncopied(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """For a snapshot that is written to a file before the next step."""
    return list(tensors)


class Part(Protocol):
    def capture(self, copier: Copier) -> Any: ...

    def restore(self, state: Any) -> None: ...


class TrainState:
    """Named parts, each of which gives and takes its own state."""

    def __init__(self, **parts: Part) -> None:
        self.parts, self.names = parts, list(parts)

    def capture(self, *names: str, copier: Copier = on_host) -> Snapshot:
        """Return the state of these parts, or of all."""
        return {name: self.parts[name].capture(copier) for name in names or self.parts}

    def restore(self, snapshot: Mapping[str, Any], *names: str) -> None:
        """Put back these parts, or all that the snapshot has, in the order of their definition."""
        for name, part in self.parts.items():
            if name in (names or snapshot):
                part.restore(snapshot[name])

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """Afterwards all is as it was, also after an error or an interrupt."""
        snapshot = self.capture()
        try:
            yield
        finally:
            self.restore(snapshot)


def left_as_found(*roots: torch.nn.Module) -> contextlib.AbstractContextManager[None]:
    """Try something on these networks or steps, and leave no trace."""
    return TrainState(modules=Modules(roots), generators=Generators()).kept()


class Attribute:
    """One value that is replaced, and never changed in place."""

    def __init__(self, holder: Any, name: str) -> None:
        self._holder, self._name = holder, name

    def capture(self, copier: Copier) -> Any:
        return getattr(self._holder, self._name)

    def restore(self, state: Any) -> None:
        setattr(self._holder, self._name, state)


class Generators:
    """The global random generators, and any others."""

    def __init__(self, others: Sequence[torch.Generator] = ()) -> None:
        self._others = others

    def capture(self, copier: Copier) -> dict[str, Any]:
        return generator_states(self._others)

    def restore(self, state: dict[str, Any]) -> None:
        set_generator_states(state, self._others)


class Weights:
    """The values of some parameters."""

    def __init__(self, parameters: Iterable["Parameter"]) -> None:
        self._parameters = list(parameters)

    def capture(self, copier: Copier) -> list[torch.Tensor]:
        return copier([each._stored for each in self._parameters])

    def restore(self, state: Sequence[Any]) -> None:
        for parameter, values in zip(self._parameters, state, strict=False):
            parameter.set_data(values)


class AssignedWeights:
    """The values of whichever parameters are assigned to. Each is copied only when that happens."""

    def capture(self, copier: Copier) -> Any:
        outer, scope.overwritten = scope.overwritten, {}
        return outer, scope.overwritten

    def restore(self, state: Any) -> None:
        scope.overwritten, overwritten = state
        for parameter, values in overwritten.items():
            parameter.set_data(values, slice_shape=True)


class Holdings:
    """What some objects' own random generators and plain lists hold."""

    def __init__(self, holders: Iterable[Any]) -> None:
        self._holders = list(holders)

    def capture(self, copier: Copier) -> Any:
        held = [
            each for holder in self._holders for each in getattr(holder, "__dict__", {}).values()
        ]
        drawn = [(each, _state_of(each)) for each in held if isinstance(each, _GENERATORS)]
        return drawn, [(each, list(each)) for each in held if type(each) is list]

    def restore(self, state: Any) -> None:
        for generator, place in state[0]:
            _set_state(generator, place)
        for each, items in state[1]:
            each[:] = items


class Modules:
    """All that modules hold: attributes, tensors and torch's optimizers. No file can take it."""

    def __init__(self, roots: Iterable[torch.nn.Module]) -> None:
        modules = {module: None for root in roots for module in torch.nn.Module.modules(root)}
        held = (vars(module).get("optimizer") for module in modules)
        self._optimizers = [each for each in held if isinstance(each, torch.optim.Optimizer)]
        self._modules, self._holdings = list(modules), Holdings(modules)

    def capture(self, copier: Copier) -> Any:
        tables: list[Any] = [
            t for each in self._modules for t in (own_parameters(each), own_buffers(each))
        ]
        slots = [(t, name, held) for t in tables for name, held in t.items() if held is not None]
        groups = [group for each in self._optimizers for group in each.param_groups]
        dicts: list[Any] = [(each, dict(each)) for each in (*map(vars, self._modules), *groups)]
        for each in self._optimizers:
            dicts.append((each.state, {w: copy.deepcopy(s) for w, s in each.state.items()}))
        gradients = [(weight, weight.grad) for group in groups for weight in group["params"]]
        values = copier([held.detach() for _, _, held in slots])
        versions = [version_of(held) if not held.is_inference() else -1 for _, _, held in slots]
        return dicts, slots, values, versions, gradients, self._holdings.capture(copier)

    def restore(self, state: Any) -> None:
        dicts, slots, values, versions, gradients, holdings = state
        for each, entries in dicts:
            each.clear()
            each.update(entries)
        for (table, name, tensor), before, version in zip(slots, values, versions, strict=True):
            table[name] = tensor
            if not (_is_expanded(tensor) or _is_unchanged(tensor, before, version)):
                tensor.detach().copy_(before)
        self._holdings.restore(holdings)
        for weight, gradient in gradients:
            weight.grad = gradient
        forget_passes()


def _is_unchanged(tensor: torch.Tensor, before: torch.Tensor, version: int) -> bool:
    """Writing to a weight would spoil a pass that still waits for its backward one."""
    if version < 0 or version_of(tensor) != version or tensor.layout is not torch.strided:
        return False
    values = tensor.detach()
    before = before.to(values.device)
    return bool(((values == before) | (values.isnan() & before.isnan())).all())


def _state_of(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if isinstance(generator, random.Random) else generator.get_state()


def _set_state(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if isinstance(generator, random.Random) else generator.set_state)(state)


def _is_expanded(tensor: torch.Tensor) -> bool:
    """Nothing can write to such a tensor, so it has not changed."""
    strides = tensor.stride() if tensor.layout == torch.strided else ()
    return any(size > 1 and not step for size, step in zip(tensor.shape, strides, strict=False))
