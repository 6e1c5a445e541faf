"""Faults that a network has before it runs: weights that are not registered, or all alike."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from labkit.core.parameter import Parameter
from labkit.diagnostics.facts import EqualUnits
from labkit.diagnostics.layers import Layer, LayerMap
from labkit.diagnostics.measures import norm, readable
from labkit.layers import basic, convolution, recurrent

_TORCHS_OWN = frozenset(vars(torch.nn.Module()))
_MOST_ITEMS = 1000  # A longer list holds data.
_FEWEST_UNITS, _CHANGES_THAT_TELL = 2, 3
_WITH_UNITS = (
    *(basic.Dense, convolution.Conv1d, convolution.Conv2d, convolution.Conv3d),
    *(recurrent.LSTM, recurrent.GRU, recurrent.RNN, torch.nn.RNNBase),
    *(torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.Conv3d),
)


def unregistered_weights(layers: LayerMap, held: set[int]) -> dict[int, str]:
    """Return, by their ids, where trainable weights stand that only a plain container holds."""
    found = {}
    for path, module in layers.modules.values():
        for name, value in vars(module).items():
            if type(value) in (list, tuple, dict) and name not in _TORCHS_OWN:
                for weight in _weights_in(value):
                    is_known = id(weight) in held or id(weight) in layers.weights
                    if weight.requires_grad and not is_known:
                        found[id(weight)] = f"{path}.{name}".lstrip(".")
    return found


def _weights_in(value: Any, depth: int = 0) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.nn.Module):
        yield from torch.nn.Module.parameters(value)
    elif isinstance(value, Parameter | torch.nn.Parameter):
        yield value._leaf if isinstance(value, Parameter) else value
    elif isinstance(value, list | tuple | dict) and depth < 2 and len(value) <= _MOST_ITEMS:
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _weights_in(item, depth + 1)


class SymmetryWatch:
    """Follows the weight matrices whose units are all equal when the run begins."""

    def __init__(self, layers: LayerMap, held: set[int]) -> None:
        self._layers = layers
        matrices = [
            (layer, name, weight)
            for layer in layers.layers
            for name, weight in layer.weights.items()
            if id(weight) in held and weight.requires_grad and type(weight) is torch.nn.Parameter
            if weight.dim() > 1 and len(weight) >= _FEWEST_UNITS
        ]
        # Two elements tell nearly always, and all are read back together.
        ends = [each.detach().as_strided((2,), each.stride()[:1]) for *_, each in matrices]
        pairs = (
            torch.stack([each.to(ends[0].device).float() for each in ends]).tolist() if ends else []
        )
        alike = (each for each, (a, b) in zip(matrices, pairs, strict=True) if a == b)
        self._equal = [each for each in alike if _are_equal(each[2], 0)]
        last = next((each for each in reversed(layers.layers) if each.weights), None)
        # Nobody means these. Zeros may be meant, and so may anything in the last layer.
        self._constant = [
            self._fact(layer, name, weight, 0)
            for layer, name, weight in self._equal
            if isinstance(layer.module, _WITH_UNITS) and layer is not last
            if _value_of(weight)
        ]
        self._trained = [
            w for layer in layers.layers for w in layer.weights.values() if id(w) in held
        ]
        self._totals = {self._total()} if self._equal else set()
        self._values = {id(weight): _value_of(weight) for *_, weight in self._equal}

    def equal_units(self, steps: int, has_run: set[int], has_updated: bool) -> list[EqualUnits]:
        """Return those that are a fault after so many steps.

        `has_run` has the modules' ids, and `has_updated` tells that real updates have been seen.
        """
        self._equal = [each for each in self._equal if _are_equal(each[2], 1e-3)]
        # A step may be skipped, accumulate, or have a rate of 0; but then no other weight moves.
        if self._equal and len(self._totals) <= _CHANGES_THAT_TELL:
            self._totals.add(self._total())
        steps *= has_updated or len(self._totals) > _CHANGES_THAT_TELL
        lasting = [
            self._fact(layer, name, weight, steps)._replace(value=self._values[id(weight)])
            for layer, name, weight in (self._equal if steps else ())
            if id(layer.module) in has_run
        ]
        return lasting or self._constant

    def _total(self) -> float:
        return norm([readable(each) for each in self._trained])

    def _fact(self, layer: Layer, name: str, weight: torch.Tensor, steps: int) -> EqualUnits:
        place = self._layers.place_of(layer.module)
        return EqualUnits(place, name, len(weight), _value_of(weight), steps)


def _are_equal(weight: torch.Tensor, tolerance: float) -> bool:
    values = weight.detach()
    return bool(
        (values - values[0]).abs().max() <= tolerance * (values - values.mean()).abs().max()
    )


def _value_of(weight: torch.Tensor) -> float | None:
    low, high = (each.item() for each in weight.detach().aminmax())
    return low if low == high else None
