"""Layers that no gradient reaches."""

from collections.abc import Iterator

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.rules.base import rule
from labkit.diagnostics.rules.vanishing import starved_layers
from labkit.runs.findings import Finding

_SILENT_LOOKS, _SILENT_LOOKS_AT_FIRST = 50, 20  # At all gradients, on steps spread over the run.


@rule(needs=["samples"], explains=["rate_too_low", "no_signal", "one_class"])
def no_gradient(evidence: Evidence) -> Iterator[Finding]:
    latest, history = evidence.samples[-1], evidence.gradients
    patience = _SILENT_LOOKS_AT_FIRST
    if evidence.is_final and evidence.origin is None:
        # Behind a layer that starts at zero, gradients take a few steps to arrive.
        patience = 5 if evidence.has_zero_layer else 1
    # Dead units silence the layers before them, and the weights of the next one.
    dead = {each.layer for each in evidence.findings if each.kind == "dead_units"}
    has_dead = any(evidence.layers[position].path in dead for position in latest.dead)
    explained = latest.reached if has_dead else starved_layers(evidence, latest)
    # Counted while other layers still had gradients: a perfect fit has none anywhere.
    last_look = max((look for look, _ in history.last_flow.values()), default=len(history))
    for position, layer in enumerate(evidence.layers if evidence.has_lasted else ()):
        look, step = history.last_flow.get(position, (0, evidence.first_step - 1))
        if (
            history.norms.get(position) == 0
            and layer.is_trainable
            and position not in (*explained, *latest.spare)
            and last_look - look >= (_SILENT_LOOKS if look else patience)
        ):
            cause = (
                "Look between it and the loss for stop_gradient, detach, asnumpy, argmax or "
                "rounding, or for an output that is never used."
                if position in latest.order
                else "The network never calls it: call it, or remove it."
            )
            message = f"No gradient reaches {layer.label}. {cause}"
            yield Finding("no_gradient", layer.path, step + 1, message)
