"""Handing a batch's columns to the network, by name where they have names."""

import inspect
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import torch

from labkit.core.calls import Keywords
from labkit.core.cell import Cell
from labkit.runtime import checks
from labkit.runtime.settings import is_served
from labkit.runtime.torch_internals import COMPILED_CHILD

LABEL_KEYS = ("label", "labels", "target", "targets", "y")


class Receiver:
    """The user's own network or function, within any wrappers that only pass a batch on.

    `has_label` says whether the last column is a label that the network never sees; None if it
    may or may not be.
    """

    def __init__(self, callee: Any, has_label: bool | None = False) -> None:
        while (inner := _inner_of(callee)) is not None:
            has_label, callee = callee._takes_the_label or has_label, inner
        self.callee, self.has_label = callee, has_label
        self.was_marked: bool | None = None  # Whether the latest batch, if a dict, had a label.
        parameters = _parameters_of(callee)
        named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self.names = [p.name for p in named]
        self._by_position = [p.name for p in named if p.kind is not p.KEYWORD_ONLY]
        self._required = [p.name for p in named if p.default is p.empty]
        self._takes_any_name = any(p.kind is p.VAR_KEYWORD for p in parameters)

    def columns(self, owner: str, batch: Any) -> Sequence[Any]:
        """Return the wrappers' arguments, for a batch that is a dict, a tuple or one array."""
        if (fields := getattr(batch, "_fields", None)) and self._are_its_fields(fields):
            batch = batch._asdict()
        if not isinstance(batch, Mapping):
            return batch if isinstance(batch, tuple | list) else [batch]
        inputs, label = self.arranged(owner, batch)
        self.was_marked = bool(label)
        return [*self.positional(inputs), *label]

    def arranged(self, owner: str, batch: Mapping[str, Any]) -> tuple[dict[str, Any], list[Any]]:
        """Return the inputs under the network's own names and in its order, and any label."""
        inputs, label = dict(batch), []
        marked = [key for key in inputs if key in LABEL_KEYS]
        spare = [key for key in marked if key not in self.names]
        if self.has_label and len(inputs) > 1 and len(spare or marked) != 1:
            raise ValueError(
                f"{owner}: a batch that is a dict needs one key among {', '.join(LABEL_KEYS)} to "
                f"mark its label, but has the keys {list(batch)}. Or give tuples, with the label "
                "last."
            )
        if len(inputs) > 1 and (self.has_label or (self.has_label is None and len(spare) == 1)):
            label = [inputs.pop((spare or marked)[0])]
        if not self.names:  # It takes `*inputs`, so there is only their order to go by.
            return dict(sorted(inputs.items(), key=lambda item: item[0] in LABEL_KEYS)), label
        names = self._names_for(owner, list(inputs))
        renamed = {names[key]: value for key, value in inputs.items()}
        return {name: renamed.pop(name) for name in self.names if name in renamed} | renamed, label

    def positional(self, inputs: dict[str, Any]) -> list[Any]:
        """Return arranged inputs as arguments. Those after one that is left out stay keywords."""
        if not (self.names or (self._takes_any_name and len(inputs) > 1)):
            return list(inputs.values())
        rest = dict(inputs)
        first = [
            rest.pop(name) for name in itertools.takewhile(rest.__contains__, self._by_position)
        ]
        return [*first, Keywords(rest, self.callee)] if rest else first

    def to_predict(self, owner: str, args: Sequence[Any], named: dict[str, Any]) -> Sequence[Any]:
        """A dict with none of the network's names is for a network that takes a dict."""
        batch = args[0] if len(args) == 1 and not named and isinstance(args[0], Mapping) else {}
        is_one_argument = len(self.names) == 1 < len(set(batch).difference(LABEL_KEYS))
        if set(batch).isdisjoint(self.names) or (is_one_argument and not self._takes_any_name):
            return [*args, Keywords(named, self.callee)] if named else args
        inputs = {key: batch[key] for key in batch if key in self.names or key not in LABEL_KEYS}
        return self.positional(self.arranged(owner, inputs)[0])

    def knows(self, names: Sequence[str]) -> bool:
        """Tell whether these name its parameters, and all that it needs."""
        return set(self._required) <= set(names) <= set(self.names)

    def has_a_spare(self, columns: Sequence[str], named: Collection[str]) -> bool:
        """Tell whether there is a column more than the network needs, which is then a label."""
        needed = [name for name in self._required if name not in named]
        return len(columns) > max(len(needed), 1) and not set(columns) <= set(self.names)

    def needs_keywords(self, names: Sequence[str]) -> bool:
        """Tell columns that name its parameters, but cannot be passed by position."""
        is_in_place = list(names) == self._by_position[: len(names)]
        return self.knows(names) and not (is_in_place or is_served())

    def _are_its_fields(self, fields: Sequence[str]) -> bool:
        """Tell a named tuple that can be passed by name."""
        inputs = [name for name in fields if name in self.names or name not in LABEL_KEYS]
        return self.knows(inputs) and (len(inputs) < len(fields)) == bool(self.has_label)

    def _names_for(self, owner: str, keys: list[str]) -> dict[str, str]:
        """A key that names no parameter is accepted only where it can mean just one."""
        names = {key: key for key in keys}
        strange = [key for key in keys if key not in self.names]
        open_places = [name for name in self._required if name not in keys]
        if len(keys) == 1 and not open_places:
            open_places = self._by_position[:1]
        labels = [key for key in strange if key in LABEL_KEYS]
        if len(labels) == 1 and len(strange) == len(open_places):
            names[labels[0]] = open_places.pop()
            strange.remove(labels[0])
        if len(strange) == len(open_places) == 1:
            names[strange.pop()] = open_places.pop()
        if (open_places and len(keys) > 1) or (strange and not self._takes_any_name):
            raise ValueError(
                f"{owner}: a batch that is a dict is passed by name, but it has the inputs "
                f"{checks.describe(keys)}, and the network takes {checks.describe(self.names)}. "
                "Rename or drop keys, or give tuples in the network's order, with the label last."
            )
        return names


def _inner_of(callee: Any) -> Cell | None:
    """A wrapper's subclass that names its arguments is the receiver itself."""
    if not hasattr(type(callee), "_inner_network"):
        return None
    is_open = all(each.kind is each.VAR_POSITIONAL for each in _parameters_of(callee))
    return callee._inner_network if is_open else None


def _parameters_of(callee: Any) -> list[inspect.Parameter]:
    function: Callable[..., Any] = callee
    if isinstance(callee, torch.nn.Module):
        module = callee._module_that_runs if isinstance(callee, Cell) else callee
        module = getattr(module, COMPILED_CHILD, module)
        if hasattr(module, "peft_config") and hasattr(module, "get_base_model"):
            # PEFT's wrappers pass any name on, but have another order.
            first, *others = _parameters_of(module.get_base_model())  # type: ignore[operator]
            named = (each for each in others if each.kind is not each.VAR_POSITIONAL)
            return [
                first,
                *(each.replace(kind=max(each.kind, each.KEYWORD_ONLY)) for each in named),
            ]
        function = module.construct if isinstance(module, Cell) else module.forward
    if (schema := getattr(function, "schema", None)) is not None:  # Of TorchScript.
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        return [
            inspect.Parameter(each.name, kind, default=None if each.has_default_value() else empty)
            for each in schema.arguments[1:]
        ]
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # What is written in C may have no signature.
        return []
