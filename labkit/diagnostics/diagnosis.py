"""Telling, from what was measured, why a network does not learn.

Each rule compares a network with itself, by depth or over time, where it can: the sizes of healthy
gradients differ by many powers of ten between networks.
"""

import collections
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import torch

from labkit.diagnostics.layers import Layer
from labkit.diagnostics.probe import Probe
from labkit.diagnostics.traces import Origin
from labkit.runs.findings import Finding, Kind
from labkit.runtime.dtypes import Array

_SAMPLES_IN_A_ROW = 3
_DEAD_SHARE = 0.9
_STARVED, _STARVED_ALONE = 1e-3, 1e-5  # Of the largest gradient: for several layers, and for one.
_HUGE = 1e3  # A gradient's norm, or the size of a fresh network's activations.
_GROWTH_IN_TIME, _GROWTH_IN_DEPTH = 1e2, 1e4
_SILENT_LOOKS, _SILENT_LOOKS_AT_FIRST = 50, 20  # At all gradients, on steps spread over the run.

_ORIGINS = {
    "input": "The input of {label} holds NaN or infinity. Check the data, and its normalisation.",
    "weights": "The weights of {label} hold NaN or infinity. Check how they were set or loaded.",
    "update": "The update before this step gave {label} weights that are NaN or infinite. Look at "
    "what its output goes through, for a square root, a norm or a division at 0.",
    "output": "The output of {label} holds NaN or infinity, though its input did not.{advice}",
    "code": "The code of {label} turned finite values into NaN or infinity, between its parts."
    "{advice}",
    "backward": "The backward pass of {label} gave NaN or infinity, though its output was finite. "
    "Look for a square root, a norm or a division at 0, and add a small epsilon.",
    "loss": "The network's outputs are finite, but the loss or its gradient is not. Check the "
    "labels, and the loss for log(0), a square root of 0 or a division by 0.",
    "scale": "The gradients overflow at every step, so none is taken. Lower the loss scale.",
}


class Diagnosis:
    """Findings that are `events` stay. The others go when their cause does."""

    def __init__(
        self, layers: list[Layer], first_step: int, held: Callable[[], Iterable[torch.Tensor]]
    ) -> None:
        self._layers = layers
        self._held = held  # The weights that the optimizers hold now.
        self._first_step = self._sampled_step = first_step
        self._has_sampled = False
        self.events: dict[Kind, Finding] = {}
        self._states: dict[tuple[Kind, str], Finding] = {}
        self._recent: collections.deque[_Evidence] = collections.deque(maxlen=_SAMPLES_IN_A_ROW)
        self._norms: dict[int, float] = {}  # Each layer's latest.
        self._first_norm = self._largest_norm = 0.0
        self._first_loss = math.nan
        self._suspect: Finding | None = None
        self._updates = 0
        # For each layer, the latest update with a gradient for it, and that update's step.
        self._last_flow = [(0, first_step - 1)] * len(layers)
        self._last_any_flow = 0
        self._has_zero_layer = False

    @property
    def findings(self) -> list[Finding]:
        kinds = ("not_zeroed", "exploding", "non_finite")
        return [*(self.events[k] for k in kinds if k in self.events), *self._states.values()]

    def see_gradients(self, step: int, norms: dict[int, float], loss: float) -> None:
        """Take note of a step, sampled or not: each layer's gradient norm, by its position."""
        self._updates += 1
        self._norms |= norms
        for position, norm in norms.items():
            if norm:
                self._last_flow[position] = self._updates, step
                self._last_any_flow = self._updates
        largest, previous = max(norms.values()), self._largest_norm
        self._first_norm, self._largest_norm = self._first_norm or largest, max(largest, previous)
        self._first_loss = loss if math.isnan(self._first_loss) else self._first_loss
        is_grown = largest > max(_HUGE, _GROWTH_IN_TIME * self._first_norm)
        if is_grown and self._suspect is None:
            layer = self._layers[max(norms, key=norms.__getitem__)]
            message = (
                f"The gradient of {layer.label} has reached a norm of {largest:.2g}; at the first "
                f"step none was above {self._first_norm:.2g}. Lower the learning rate, warm it up, "
                "or clip the gradients."
            )
            self._suspect = Finding("exploding", layer.path, step, message)
        # Gradients also grow, by degrees, while a network learns to give large values.
        if largest > _GROWTH_IN_TIME * previous or loss > 2 * abs(self._first_loss):
            self._confirm_explosion()
        self._suspect = self._suspect if is_grown else None

    def see_non_finite(self, step: int, origin: Origin) -> None:
        self._confirm_explosion()
        advice = " Look there for log(0), a negative root, a division by 0 or an overflow."
        if "exploding" in self.events:
            advice = " The gradients exploded before that, so cure those first."
        place = "update" if origin.place == "weights" and self._updates else origin.place
        message = _ORIGINS[place].format(label=origin.label, advice=advice)
        self.events["non_finite"] = Finding("non_finite", origin.path, step, message)

    def see_leftovers(self) -> None:
        message = (
            "The gradients are not cleared between updates, so each update adds in all earlier "
            "ones. Call optimizer.zero_grad() before loss.backward()."
        )
        self.events["not_zeroed"] = Finding("not_zeroed", "", self._first_step + 1, message)

    def see_sample(self, probe: Probe) -> None:
        self._sampled_step = probe.sample.step if self._has_sampled else self._first_step
        self._has_sampled = True
        if probe.sample.is_broken:
            return
        evidence = _Evidence(probe, self._layers)
        self._has_zero_layer |= bool((probe.sample["weight_norm"] == 0).any())
        self._recent.append(evidence)
        if "exploding" not in self.events and (finding := self._exploding(evidence)):
            self.events["exploding"] = finding
        self.review(is_final=False)

    def has_a_hint(self) -> bool:
        """Tell whether the latest sample shows a state that is no finding yet."""
        if not self._recent:
            return False
        latest, kinds = self._recent[-1], {kind for kind, _ in self._states}
        shares = [*(mask.mean() for mask in latest.dead.values()), *latest.saturated.values()]
        is_dead = max(shares, default=0.0) >= _DEAD_SHARE
        return (is_dead and "dead_units" not in kinds) or bool(
            latest.starved and "vanishing" not in kinds
        )

    def review(self, is_final: bool) -> None:
        """During a run a state must have lasted a while; at its end, what there is must do."""
        is_final = is_final and "non_finite" not in self.events
        found = list(self._not_updated())
        if self._recent and (is_final or len(self._recent) == _SAMPLES_IN_A_ROW):
            dead = dict(self._dead_units())
            found += [*dead.values(), *self._vanishing(), *self._no_gradient(dead, is_final)]
        earlier = self._states
        self._states = {
            (each.kind, each.layer): dataclasses.replace(
                each, step=earlier.get((each.kind, each.layer), each).step
            )
            for each in found
        }

    def _confirm_explosion(self) -> None:
        if self._suspect is not None:
            self.events.setdefault("exploding", self._suspect)

    def _not_updated(self) -> Iterator[Finding]:
        held = set(map(id, self._held()))
        for layer in self._layers:
            missing = [
                name
                for name, weight in layer.weights.items()
                if weight.requires_grad and id(weight) not in held
            ]
            if missing:
                message = (
                    f"The optimizer does not hold the trainable {' and '.join(missing)} of "
                    f"{layer.label}. Build it from all trainable parameters, once the network is "
                    "complete; or, to freeze the layer, set requires_grad = False."
                )
                yield Finding("not_updated", layer.path, self._sampled_step, message)

    def _dead_units(self) -> Iterator[tuple[int, Finding]]:
        latest, has_found = self._recent[-1], False
        for position in latest.order:
            layer = self._layers[position]
            if has_found and latest.sizes[position] < 1e-6 and not layer.module._modules:
                continue  # It is only fed the zeros of a dead layer.
            masks = [each.dead.get(position) for each in self._recent]
            saturated = min(each.saturated.get(position, 0.0) for each in self._recent)
            shapes = {None if mask is None else mask.shape for mask in masks}
            is_known = len(shapes) == 1 and None not in shapes
            dead = np.all(np.array(masks), axis=0) if is_known else np.zeros(1)
            if dead.mean() >= _DEAD_SHARE:
                message = (
                    f"{dead.sum()} of the {dead.size} units of {layer.label} are dead: their "
                    "activation is 0 for every input, and passes no gradient. Look for a large "
                    "negative bias, lower the learning rate, or use LeakyReLU."
                )
            elif saturated >= _DEAD_SHARE:
                message = (
                    f"{saturated:.0%} of the outputs of {layer.label} saturate the activation "
                    "after it, which then passes almost no gradient. Scale the inputs or the "
                    "initial weights down, or normalise before the activation."
                )
            else:
                continue
            has_found = True
            yield position, Finding("dead_units", layer.path, self._recent[0].step, message)

    def _vanishing(self) -> Iterator[Finding]:
        """Gradients vanish towards the input. Small ones in a side branch are often by design."""
        if not all(each.starved for each in self._recent):
            return
        latest = self._recent[-1]
        first, largest = latest.starved[0], max(latest.trained, key=latest.norms.__getitem__)
        count = len(latest.starved)
        message = (
            f"The gradient of {self._layers[first].label} is {latest.norms[first]:.1e}, against "
            f"{latest.norms[largest]:.1e} in {self._layers[largest].label}, so the first "
            f"{f'{count} layers barely learn' if count > 1 else 'layer barely learns'}. Use ReLU "
            "in place of sigmoid, He or Xavier initialisation, normalisation or skip connections."
        )
        yield Finding("vanishing", self._layers[first].path, self._recent[0].step, message)

    def _no_gradient(self, dead: dict[int, Finding], is_final: bool) -> Iterator[Finding]:
        latest = self._recent[-1]
        # Behind a layer that starts at zero, gradients take a few steps to arrive.
        patience = _SILENT_LOOKS_AT_FIRST if not is_final else 5 if self._has_zero_layer else 1
        # Dead units silence the layers before them, and the weights of the next one.
        explained = latest.reached if dead.keys() & latest.dead.keys() else latest.starved
        for position, layer in enumerate(self._layers):
            update, step = self._last_flow[position]
            # Counted while other layers still had gradients: a perfect fit has none anywhere.
            silent = self._last_any_flow - update if self._last_any_flow else self._updates
            if (
                self._norms.get(position) == 0
                and any(weight.requires_grad for weight in layer.weights.values())
                and position not in explained
                and silent >= (_SILENT_LOOKS if update else patience)
            ):
                cause = (
                    "Look between it and the loss for stop_gradient, detach, asnumpy, argmax or "
                    "rounding, or for an output that is never used."
                    if position in latest.order
                    else "The network never calls it: call it, or remove it."
                )
                message = f"No gradient reaches {layer.label}. {cause}"
                yield Finding("no_gradient", layer.path, step + 1, message)

    def _exploding(self, seen: "_Evidence") -> Finding | None:
        norms = [seen.norms[position] for position in seen.trained]
        if max(norms, default=0.0) <= _HUGE:
            return None
        # Only in a fresh network: a trained one may have learnt to give large values.
        huge = [p for p in seen.order if seen.sizes[p] > _HUGE and self._layers[p].weights]
        if huge and seen.step == 1:
            layer = self._layers[huge[0]]
            message = (
                f"The outputs of {layer.label} are about {seen.sizes[huge[0]]:.2g} in size before "
                f"any training, and gradients reach {max(norms):.2g}. Scale the inputs or the "
                "initial weights down, or add normalisation."
            )
        elif 0 < _GROWTH_IN_DEPTH * norms[-1] < max(norms):
            last = max(i for i, norm in enumerate(norms) if norm > _GROWTH_IN_DEPTH * norms[-1])
            layer = self._layers[seen.trained[last]]
            message = (
                f"On its way back the gradient grows from {norms[-1]:.2g} in the last layer to "
                f"{norms[last]:.2g} in {layer.label}. Use smaller initial weights from there on, "
                "or clip the gradients."
            )
        else:
            return None
        return Finding("exploding", layer.path, seen.step, message)


class _Evidence:
    """What the rules need of one sample."""

    def __init__(self, probe: Probe, layers: list[Layer]) -> None:
        sample = probe.sample
        self.step, self.order = sample.step, list(probe.order)
        self.dead, self.saturated, self.reached = probe.dead, probe.saturated, probe.reached
        self.norms: Array = sample["grad_norm"]
        self.sizes = np.hypot(sample["activation_mean"], sample["activation_std"])
        # A module around weighted parts has no one depth.
        self.trained = [
            position
            for position in self.order
            if self.norms[position] >= 0 and not layers[position].holds_weighted_parts
        ]
        self.starved = self._starved()

    def _starved(self) -> list[int]:
        """Return the first layers, if their gradients are tiny but for some not plain zero."""
        largest = max((self.norms[position] for position in self.trained), default=0.0)
        starved = list(
            itertools.takewhile(lambda p: self.norms[p] < _STARVED * largest, self.trained)
        )
        faint = [self.norms[position] for position in starved if self.norms[position]]
        is_telling = len(faint) > 1 or (faint and faint[0] < _STARVED_ALONE * largest)
        return starved if is_telling else []
