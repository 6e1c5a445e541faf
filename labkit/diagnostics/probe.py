"""Measuring one training step: each layer's outputs, gradients, weights and update."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from labkit.diagnostics import measures
from labkit.diagnostics.evidence import Observation
from labkit.diagnostics.layers import Layer, LayerMap
from labkit.diagnostics.passes.functions import FunctionCall
from labkit.diagnostics.passes.origins import Trace
from labkit.diagnostics.passes.recurrence import RecurrenceWatch
from labkit.diagnostics.passes.spare_outputs import SpareOutputs
from labkit.diagnostics.samples import HISTOGRAMS, Sample
from labkit.diagnostics.taps import Args, Module
from labkit.kernels.tracing import is_possible_to_read
from labkit.layers import activations
from labkit.runtime.dtypes import Array
from labkit.runtime.torch_internals import own_parameters, without_function_modes

_RECTIFIERS = (activations.ReLU, activations.ReLU6, torch.nn.ReLU, torch.nn.ReLU6)
_SATURATING = {
    (activations.Sigmoid, activations.HSigmoid, torch.nn.Sigmoid, torch.nn.Hardsigmoid): "sigmoid",
    (activations.Tanh, torch.nn.Tanh): "tanh",
}
# The centre of each one's range, and the distance from it beyond which the slope is all but gone.
_ENDS = {"sigmoid": (0.5, 0.49), "hardsigmoid": (0.5, 0.49), "tanh": (0.0, 0.98)}
_ACTIVATIONS = (*_ENDS, "relu", "relu6", "leaky_relu", "gelu", "silu", "elu")
_MOST_CALLS_MEASURED = 16  # A recurrent cell may be called hundreds of times in a step.


@dataclasses.dataclass
class _Outputs:
    """What a layer gave, over its calls."""

    moments: list[tuple[int, float, float]] = dataclasses.field(default_factory=list)
    excerpts: list[Array] = dataclasses.field(default_factory=list)
    not_finite: int = 0
    off_shares: list[float] = dataclasses.field(default_factory=list)  # Of an activation.
    always_negative: Array | None = None  # Of a layer with weights, for each unit.


class Probe(Trace):
    """Besides the sample, it notes for each weighted layer what its activation did to its units."""

    def __init__(self, layers: LayerMap, step: int) -> None:
        super().__init__(layers)
        self.sample = Sample.blank(step, len(layers.layers))
        self.frozen = layers.frozen()
        self.order: dict[int, None] = {}  # The layers that ran.
        self.dead: dict[int, Array] = {}  # For each unit, whether it gave only zeros.
        self.saturated: dict[int, float] = {}  # The share of its values.
        self.failure: Exception | None = None
        self._outputs: dict[int, _Outputs] = collections.defaultdict(_Outputs)
        self._feeding: int | None = None  # The latest weighted layer to begin.
        self._final_saturated: int | None = None
        self._unit_axis = -1
        self._gradients: dict[int, list[torch.Tensor]] = collections.defaultdict(list)
        self._before: dict[int, torch.Tensor] = {}
        self._saturating: dict[int, torch.Tensor] = {}  # Outputs, by the layer that fed them.
        self.changes: list[tuple[torch.Tensor, torch.Tensor, torch.Tensor | None]] = []
        self._activations: dict[int, str] = {}
        self._recurrence, self._spare = RecurrenceWatch(), SpareOutputs(layers)
        self._latest_output = 0  # Where the memory of `_feeding`'s output begins.

    def entered(self, module: Module, args: Args, kwargs: dict[str, Any] | None) -> None:
        super().entered(module, args, kwargs)
        position = self._layers.position.get(id(module))
        if position is not None:
            self.order.setdefault(position)
            self._spare.see_input(position, args)
        if any(weight is not None for weight in own_parameters(module).values()):
            self._feeding, self._final_saturated = position, None
            self._unit_axis = _unit_axis_of(module)

    def left(self, module: Module, output: Any) -> None:
        try:
            with without_function_modes():
                super().left(module, output)
                self._see_output(module, output)
        except Exception as error:  # It must not end the user's forward pass.
            self.failure = error

    def see_function(self, call: FunctionCall) -> None:
        """Take note of what has no module of its own to be seen by."""
        if not self._open:
            return
        module, feeding = self._open[-1], self._feeding
        self._recurrence.see_function(call, self._layers.place_of(module))
        if feeding is None or call.name not in _ACTIVATIONS:
            return
        self._activations.setdefault(feeding, call.name)
        # Not one within a formula, such as GELU's.
        is_direct = call.argument(0, "input").data_ptr() == self._latest_output
        if call.name in _ENDS and (is_direct or module is self._layers.layers[feeding].module):
            self._credit_saturated(call.result, *_ENDS[call.name])

    def see_update(
        self,
        weights: Sequence[torch.Tensor],
        gradients: Sequence[torch.Tensor | None],
        scale: float,
    ) -> None:
        """Call this before the weights change."""
        for weight, gradient in zip(weights, gradients, strict=True):
            position = self._layers.owner_of.get(id(weight))
            if position is None or not weight.requires_grad or id(weight) in self._before:
                continue
            self._before[id(weight)] = measures.readable(weight).clone()
            values = weight.new_zeros(1) if gradient is None else gradient
            self._gradients[position].append(values := measures.readable(values) / scale)
            self.changes.append(
                (weight, self._before[id(weight)], None if gradient is None else values)
            )

    def finish(self, reached: set[int]) -> Observation:
        self.reached = reached
        if self._final_saturated is not None:  # No weights came after it.
            self.saturated.pop(self._final_saturated, None)
        for position, layer in enumerate(self._layers.layers):
            if layer.weights and position not in self.frozen:
                self._record_weights(position, layer)
            if position in self._gradients:
                self._record_gradients(position)
            if position in self._outputs:
                self._record_outputs(position, self._outputs[position])
        seen = self.dead, self.saturated, reached, self._activations, self._recurrence.reach()
        unreached = self._gradients.keys() - reached
        spare = self._spare.layers(unreached, reached)
        return Observation(self.sample, list(self.order), *seen, spare)

    def let_go(self) -> None:
        """Free the copies of the weights now: a tracer's cycle keeps a probe alive for a while."""
        self.changes, self._before, self._saturating = [], {}, {}
        self._gradients.clear()

    def _see_output(self, module: Module, output: Any) -> None:
        self._spare.see_output(output)
        position = self._layers.position.get(id(module))
        first = next(measures.floats_in(output), None)
        if position is not None and first is not None:
            if position not in self.frozen:
                self._measure_output(position, first)
            if position == self._feeding:
                self._latest_output = first.data_ptr() if is_possible_to_read(first) else 0
                self._recurrence.see_output(self._layers.place_of(module), first)
        if not self._open:  # A confident output is no fault.
            for tensor in measures.floats_in(output):
                for fed in [fed for fed, its in self._saturating.items() if its is tensor]:
                    self.saturated.pop(fed, None)

    def _measure_output(self, position: int, given: torch.Tensor) -> None:
        output = measures.readable(given)
        seen, layer = self._outputs[position], self._layers.layers[position]
        if len(seen.moments) < _MOST_CALLS_MEASURED:
            seen.moments.append(moments := measures.moments(output))
            seen.not_finite += output.numel() - moments[0]
            seen.excerpts.append(measures.excerpt(output))
        axis = self._unit_axis if output.dim() > 2 else -1
        if isinstance(layer.module, _RECTIFIERS):
            is_off = measures.peak_of_each_unit(output, axis) <= 0
            seen.off_shares.append(is_off.mean())
            self._credit_dead(self._feeding, is_off)
        elif layer.weights and not layer.holds_weighted_parts:
            is_off = measures.peak_of_each_unit(output, axis) < 0
            seen.always_negative = _both(seen.always_negative, is_off)
        for kinds, name in _SATURATING.items():
            if isinstance(layer.module, kinds):
                seen.off_shares.append(self._credit_saturated(given, *_ENDS[name]))

    def _credit_saturated(self, given: torch.Tensor, centre: float, reach: float) -> float:
        share = ((measures.readable(given) - centre).abs() > reach).float().mean().item()
        if self._feeding is not None and self._feeding not in self.frozen:
            self.saturated[self._feeding] = share
            self._final_saturated, self._saturating[self._feeding] = self._feeding, given
        return share

    def _credit_dead(self, position: int | None, is_off: Array) -> None:
        if position is not None and position not in self.frozen:
            self.dead[position] = _both(self.dead.get(position), is_off)

    def _record_weights(self, position: int, layer: Layer) -> None:
        now = [measures.readable(weight) for weight in layer.weights.values()]
        then = [
            self._before.get(id(w), n) for w, n in zip(layer.weights.values(), now, strict=True)
        ]
        size = self._record("weights", "weight_norm", position, then)
        change = measures.norm([n - t for n, t in zip(now, then, strict=True) if n is not t])
        self.sample["update_ratio"][position] = change / size if size else math.nan

    def _record_gradients(self, position: int) -> None:
        gradients = self._gradients[position]
        self._record("gradients", "grad_norm", position, gradients)
        # An activation that is a function has no hook; but a unit that it has shut off shows.
        is_off = self._outputs[position].always_negative if position in self._outputs else None
        if position in self.reached and position not in self.dead and is_off is not None:
            by_unit = [g for g in gradients if g.shape[:1] == is_off.shape and is_off.any()]
            if by_unit:
                peaks = [measures.peak_of_each_unit(each.abs(), 0) for each in by_unit]
                self.dead[position] = is_off & ~np.any(peaks, axis=0)

    def _record_outputs(self, position: int, seen: _Outputs) -> None:
        sample = self.sample
        counts, means, squares = np.array(seen.moments).T
        if total := counts.sum():
            sample["activation_mean"][position] = mean = counts @ means / total
            with np.errstate(over="ignore"):
                variance = (squares.sum() + counts @ (means - mean) ** 2) / total
            sample["activation_std"][position] = math.sqrt(variance)
        sample["non_finite_activations"][position] = seen.not_finite
        self._record_histogram("activations", position, seen.excerpts)
        if seen.off_shares:
            sample["dead_share"][position] = np.mean(seen.off_shares)
        elif position in self.saturated:
            sample["dead_share"][position] = self.saturated[position]
        elif seen.always_negative is not None:
            sample["dead_share"][position] = np.mean(self.dead.get(position, False))

    def _record(self, kind: str, column: str, position: int, tensors: list[torch.Tensor]) -> float:
        size = self.sample[column][position] = measures.norm(tensors)
        if not math.isfinite(size):
            self.sample[f"non_finite_{kind}"][position] = measures.count_not_finite(tensors)
        total = sum(tensor.numel() for tensor in tensors)
        excerpts = [measures.excerpt(tensor, total) for tensor in tensors if tensor.numel()]
        self._record_histogram(kind, position, excerpts)
        return size

    def _record_histogram(self, kind: str, position: int, excerpts: list[Array]) -> None:
        place = position, HISTOGRAMS.index(kind)
        self.sample.shares[place], self.sample.ranges[place] = measures.histogram(excerpts)


def _both(earlier: Array | None, latest: Array) -> Array:
    """A unit of a layer that is used twice is off only if it is off both times."""
    return latest if earlier is None or earlier.shape != latest.shape else earlier & latest


def _unit_axis_of(module: Module) -> int:
    """Where a layer's units lie in an output of three axes or more."""
    has_channels = any(
        hasattr(module, name) for name in ("kernel_size", "num_features", "num_groups")
    )
    return 1 if has_channels and not getattr(module, "_channels_last", False) else -1
