"""The layers of a network, as the gradient recorder sees them."""

import dataclasses
import fnmatch
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from labkit.core.bridge import TorchCell
from labkit.core.cell import Cell, join_path
from labkit.diagnostics.evidence import LayerFacts
from labkit.diagnostics.facts import Place
from labkit.runtime import checks
from labkit.runtime.devices import random_state, set_random_state
from labkit.runtime.settings import compute_device
from labkit.runtime.torch_internals import COMPILED_CHILD, is_compiled, own_modules, own_parameters


class NoLayersError(ValueError):
    pass


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    """A module that holds weights of its own, or has no parts."""

    path: str
    module: torch.nn.Module
    weights: Mapping[str, torch.Tensor]  # A weight that layers share belongs to the first.
    holds_weighted_parts: bool

    @property
    def kind(self) -> str:
        return type(self.module).__name__

    def facts(self, held: set[int]) -> LayerFacts:
        """`held` has the ids of the optimizers' weights."""
        trainable = {name: each for name, each in self.weights.items() if each.requires_grad}
        return LayerFacts(
            self.path,
            label_of(self.path, self.module),
            has_weights=bool(self.weights),
            is_trainable=bool(trainable),
            has_parts=any(True for _ in self.module.children()),
            holds_weighted_parts=self.holds_weighted_parts,
            left_out=tuple(name for name, each in trainable.items() if id(each) not in held),
        )


def label_of(path: str, module: torch.nn.Module) -> str:
    name = f"layer {path}" if path[:1].isdigit() else path or "the network"
    return f"{name} ({type(module).__name__})"


class LayerMap:
    """Every module of a network by id, and the layers among them that a filter chooses."""

    def __init__(self, owner: str, network: Cell, chosen: Any) -> None:
        roots = dict(_networks_in(network, ""))
        if len(roots) == 1:
            roots = {"": next(iter(roots.values()))}
        self.modules: dict[int, tuple[str, torch.nn.Module]] = {}
        self.is_compiled = False
        for prefix, root in roots.items():
            for path, module in root.named_modules(prefix=prefix):
                self.is_compiled |= is_compiled(module)
                if COMPILED_CHILD not in own_modules(module):
                    path = ".".join(each for each in path.split(".") if each != COMPILED_CHILD)
                    self.modules.setdefault(id(module), (path, module))
        self.has_torch_modules = not all(isinstance(m, Cell) for _, m in self.modules.values())
        weights = (w for root in roots.values() for w in torch.nn.Module.parameters(root))
        device = next((weight.device for weight in weights), compute_device())
        self._device, self.device_kind = device, device.type
        every = list(self._layers())
        self.weights = {id(weight) for layer in every for weight in layer.weights.values()}
        self.layers = [layer for layer in every if _matches(chosen, layer)]
        if not self.layers:
            paths = [layer.path for layer in every]
            hint = checks.suggestion(chosen, paths) if isinstance(chosen, str) else ""
            raise NoLayersError(
                f"{owner}: 'layers' matches no layer: it is {checks.describe(chosen)}.{hint} "
                f"The layers are {', '.join(map(repr, paths[:12]))}{', ...' * (len(paths) > 12)}."
            )
        self._is_filtered = chosen is not None
        self.position = {id(layer.module): i for i, layer in enumerate(self.layers)}
        self.owner_of = {
            id(weight): i
            for i, layer in enumerate(self.layers)
            for weight in layer.weights.values()
        }

    def frozen(self) -> set[int]:
        """Return the layers whose nearest module with weights, be it itself, has none that trains.

        They are not measured, unless a filter has chosen them.
        """
        trains: dict[str, bool] = {}  # By the path of each module that has weights within it.
        for path, module in () if self._is_filtered else self.modules.values():
            own = [w for n, w in own_parameters(module).items() if _is_weight(module, n, w)]
            for each in _around(path) if own else ():
                trains[each] = trains.get(each, False) or any(
                    w.requires_grad for w in own if w is not None
                )
        return {
            position
            for position, layer in enumerate(self.layers)
            if not next((trains[each] for each in _around(layer.path) if each in trains), True)
        }

    def random_state(self) -> torch.Tensor:
        """Return that of the generator which the layers draw from."""
        return random_state(self._device)

    def set_random_state(self, state: torch.Tensor) -> None:
        set_random_state(self._device, state)

    def place_of(self, module: torch.nn.Module) -> Place:
        return Place(path := self.modules[id(module)][0], label_of(path, module))

    @property
    def is_scripted(self) -> bool:
        return any(isinstance(each, torch.jit.ScriptModule) for _, each in self.modules.values())

    def _layers(self) -> Iterator[Layer]:
        seen: set[int] = set()
        for path, module in self.modules.values():
            own = {n: w for n, w in own_parameters(module).items() if _is_weight(module, n, w)}
            weights = {n: w for n, w in own.items() if w is not None and id(w) not in seen}
            seen.update(map(id, weights.values()))
            parts = list(module.children())
            if weights or not parts:
                yield Layer(path, module, weights, any(map(_has_weights, parts)))


def _around(path: str) -> list[str]:
    """Return a module's path and those of its holders, the nearest first."""
    parts = path.split(".")
    return [".".join(parts[:count]) for count in range(len(parts), -1, -1)]


def check_filter(owner: str, chosen: Any) -> Any:
    listed = chosen if isinstance(chosen, list | tuple) else [chosen]
    if chosen is not None and not all(isinstance(each, str) or callable(each) for each in listed):
        expected = "a path or pattern, a class, a function of (path, cell), or a list of those"
        raise TypeError(checks.complaint(owner, "layers", expected, chosen))
    return chosen


def _networks_in(cell: Cell, path: str) -> Iterator[tuple[str, torch.nn.Module]]:
    """Look through a training step's wrappers, to what its user thinks of as the network."""
    if hasattr(type(cell), "backbone_network") and not _has_weights(
        vars(cell).get("_loss_fn", cell)
    ):
        yield from _networks_in(cell.backbone_network, path)
    elif not cell._updates_weights:
        yield path, cell._module if isinstance(cell, TorchCell) else cell
    elif not cell._is_exact:
        seen = set()
        for name, part in cell.name_cells().items():
            for found in (
                _networks_in(part, join_path(path, name)) if _is_worth_a_look(part) else ()
            ):
                if id(found[1]) not in seen:
                    seen.add(id(found[1]))
                    yield found


def _is_worth_a_look(cell: Cell) -> bool:
    return not cell._is_exact and _has_weights(cell._module_that_runs)


def _has_weights(module: Any) -> bool:
    return isinstance(module, torch.nn.Module) and any(
        True for _ in torch.nn.Module.parameters(module)
    )


def _is_weight(module: torch.nn.Module, name: str, tensor: torch.Tensor | None) -> bool:
    is_statistic = isinstance(module, Cell) and name in ("moving_mean", "moving_variance")
    return tensor is not None and tensor.is_floating_point() and not is_statistic


def _matches(chosen: Any, layer: Layer) -> bool:
    if chosen is None:
        return True
    if isinstance(chosen, list | tuple):
        return any(_matches(each, layer) for each in chosen)
    if isinstance(chosen, str):
        return any(fnmatch.fnmatchcase(layer.path, each) for each in (chosen, f"{chosen}.*"))
    if isinstance(chosen, type):
        return isinstance(layer.module, chosen)
    return bool(chosen(layer.path, layer.module))


def refuse_scripted(owner: str, layers: LayerMap) -> None:
    for path, module in layers.modules.values():
        if isinstance(module, torch.jit.ScriptModule):
            raise ValueError(
                f"{owner}: {label_of(path, module)} is TorchScript, so hooks cannot see its "
                "layers. Inspect it before scripting it; or, for the plot alone, watch it with "
                "gradients=False."
            )
