"""Faults in how the optimizer is set up or called."""

from collections.abc import Iterator

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.rules.base import rule
from labkit.runs.findings import Finding


@rule(needs=["is_never_cleared"], stays=True)
def not_zeroed(evidence: Evidence) -> Iterator[Finding]:
    message = (
        "The gradients are not cleared between updates, so each update adds in all earlier "
        "ones. Call optimizer.zero_grad() before loss.backward()."
    )
    yield Finding("not_zeroed", "", evidence.first_step + 1, message)


@rule(needs=["layers"])
def not_updated(evidence: Evidence) -> Iterator[Finding]:
    for layer in evidence.layers:
        if layer.left_out:
            message = (
                f"The optimizer does not hold the trainable {' and '.join(layer.left_out)} of "
                f"{layer.label}. Build it from all trainable parameters, once the network is "
                "complete; or, to freeze the layer, set requires_grad = False."
            )
            step = evidence.step if len(evidence.samples) > 1 else evidence.first_step
            yield Finding("not_updated", layer.path, step, message)
