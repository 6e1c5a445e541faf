"""Activations that pass no gradient: ReLUs that are always off, or saturated sigmoids."""

from collections.abc import Iterator

import numpy as np

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.rules.base import rule
from labkit.runs.findings import Finding

_DEAD_SHARE = 0.9


def _looks_dead(evidence: Evidence) -> bool:
    latest = evidence.samples[-1]
    shares = [*(mask.mean() for mask in latest.dead.values()), *latest.saturated.values()]
    return max(shares, default=0.0) >= _DEAD_SHARE


@rule(needs=["samples"], hint=_looks_dead)
def dead_units(evidence: Evidence) -> Iterator[Finding]:
    samples, has_found = evidence.samples, False
    sizes = samples[-1].sizes
    for position in samples[-1].order if evidence.has_lasted else ():
        layer = evidence.layers[position]
        if has_found and sizes[position] < 1e-6 and not layer.has_parts:
            continue  # It is only fed the zeros of a dead layer.
        masks = [each.dead.get(position) for each in samples]
        saturated = min(each.saturated.get(position, 0.0) for each in samples)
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
        yield Finding("dead_units", layer.path, samples[0].step, message)
