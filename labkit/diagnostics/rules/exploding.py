"""Gradients that grow without bound: from step to step, or from layer to layer."""

import itertools
from collections.abc import Iterator

from labkit.diagnostics.evidence import Evidence, Observation
from labkit.diagnostics.rules.base import rule
from labkit.runs.findings import Finding

_HUGE = 1e3  # A gradient's norm, or the size of a fresh network's activations.
_GROWTH_IN_TIME, _GROWTH_IN_DEPTH = 1e2, 1e4


@rule(needs=["gradients"], stays=True, explains=["rate_too_low", "no_signal", "one_class"])
def exploding(evidence: Evidence) -> Iterator[Finding]:
    found = _in_time(evidence)
    if found is None and evidence.samples and evidence.samples[-1].step >= evidence.step:
        found = _in_depth(evidence, evidence.samples[-1])
    if found is not None:
        yield found


def _in_time(evidence: Evidence) -> Finding | None:
    history = evidence.gradients
    latest, limit = history.looks[-1], max(_HUGE, _GROWTH_IN_TIME * history.first_norm)
    # Gradients also grow, by degrees, while a network learns to give large values.
    is_sudden = latest.norm > _GROWTH_IN_TIME * latest.peak_before
    has_harmed = latest.loss > 2 * abs(history.first_loss)
    if not (is_sudden or has_harmed or (evidence.origin and latest.norm > limit)):
        return None
    backwards = itertools.islice(reversed(history.looks), latest.norm <= limit, None)
    if not (spell := list(itertools.takewhile(lambda look: look.norm > limit, backwards))):
        return None
    first, layer = spell[-1], evidence.layers[spell[-1].layer]
    message = (
        f"The gradient of {layer.label} has reached a norm of {first.norm:.2g}; at the first "
        f"step none was above {history.first_norm:.2g}. Lower the learning rate, warm it up, "
        "or clip the gradients."
    )
    return Finding("exploding", layer.path, first.step, message)


def _in_depth(evidence: Evidence, seen: Observation) -> Finding | None:
    trained, layers = evidence.trained(seen), evidence.layers
    norms = seen["grad_norm"][trained]
    if norms.max(initial=0) <= _HUGE:
        return None
    # Only in a fresh network: a trained one may have learnt to give large values.
    huge = [at for at in seen.order if seen.sizes[at] > _HUGE and layers[at].has_weights]
    if huge and seen.step == 1:
        layer = layers[huge[0]]
        message = (
            f"The outputs of {layer.label} are about {seen.sizes[huge[0]]:.2g} in size before "
            f"any training, and gradients reach {max(norms):.2g}. Scale the inputs or the "
            "initial weights down, or add normalisation."
        )
    elif 0 < _GROWTH_IN_DEPTH * norms[-1] < max(norms):
        last = max(i for i, norm in enumerate(norms) if norm > _GROWTH_IN_DEPTH * norms[-1])
        layer = layers[trained[last]]
        message = (
            f"On its way back the gradient grows from {norms[-1]:.2g} in the last layer to "
            f"{norms[last]:.2g} in {layer.label}. Use smaller initial weights from there on, "
            "or clip the gradients."
        )
    else:
        return None
    return Finding("exploding", layer.path, seen.step, message)
