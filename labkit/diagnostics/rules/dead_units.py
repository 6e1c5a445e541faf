"""Activations that pass no gradient: ReLUs that are always off, or saturated sigmoids."""

from collections.abc import Iterator

import numpy as np

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.rules.base import TOO_SHORT, Unchecked, rule
from labkit.diagnostics.rules.vanishing import starved_layers
from labkit.runs.findings import Finding

_DEAD_SHARE, _FADED = 0.9, 0.01


def _looks_dead(evidence: Evidence) -> bool:
    latest = evidence.samples[-1]
    shares = [*(mask.mean() for mask in latest.dead.values()), *latest.saturated.values()]
    return max(shares, default=0.0) >= _DEAD_SHARE


@rule(
    needs=["samples"],
    hint=_looks_dead,
    explains=["vanishing", "rate_too_low", "no_signal", "one_class"],
)
def dead_units(evidence: Evidence) -> Iterator[Finding]:
    samples, has_found = evidence.samples, False
    sizes = samples[-1].sizes
    if not evidence.has_lasted:
        raise Unchecked(TOO_SHORT)
    for position in samples[-1].order:
        layer = evidence.layers[position]
        if has_found and sizes[position] < 1e-6 and not layer.has_parts:
            continue  # It is only fed the zeros of a dead layer.
        if sizes[position] < _FADED and starved_layers(evidence, samples[-1]):
            continue  # Its inputs have vanished, and its bias alone decides.
        masks = [each.dead.get(position) for each in samples]
        saturated = min(each.saturated.get(position, 0.0) for each in samples)
        shapes = {None if mask is None else mask.shape for mask in masks}
        is_known = len(shapes) == 1 and None not in shapes
        dead = np.all(np.array(masks), axis=0) if is_known else np.zeros(1)
        first, mean = samples[0].step, samples[0]["activation_mean"][position]
        if dead.mean() >= _DEAD_SHARE:
            cure = (
                "Start it with a bias of 0 and the default weights."
                if first == evidence.first_step
                else "They died during training, so lower the learning rate."
            )
            message = (
                f"{dead.sum()} of the {dead.size} units of {layer.label} are dead: its outputs "
                f"average {mean:.2g}, so their activation is 0 for every input, and passes no "
                f"gradient. {cure}"
            )
        elif saturated >= _DEAD_SHARE:
            name = samples[0].activations.get(position, "activation")
            message = (
                f"{saturated:.0%} of the outputs of {layer.label} saturate the {name} after it, "
                f"which then passes almost no gradient: they are about "
                f"{samples[0].sizes[position]:.2g} in size. Start that layer with smaller weights."
            )
        else:
            continue
        has_found = True
        yield Finding("dead_units", layer.path, samples[0].step, message)
