"""Faults in how the optimizer is set up or called."""

from collections.abc import Iterator

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.rules.base import (
    NEEDS_THE_INSPECTOR,
    NOT_LEARNING,
    TOO_SHORT,
    UNSTEADY,
    Unchecked,
    rule,
)
from labkit.runs.findings import Finding

_UPDATES_THAT_TELL, _STEPS_WITHOUT_AN_UPDATE = 3, 32


@rule(stays=True, explains=[*UNSTEADY, *NOT_LEARNING])
def not_zeroed(evidence: Evidence) -> Iterator[Finding]:
    if evidence.setup.source == "loop" and len(evidence.gradients) < _UPDATES_THAT_TELL:
        raise Unchecked(TOO_SHORT if evidence.setup.is_inspected else NEEDS_THE_INSPECTOR)
    if not evidence.is_never_cleared:
        return
    message = (
        "The gradients are not cleared between updates, so each update adds in all earlier "
        "ones. Call optimizer.zero_grad() before loss.backward()."
    )
    yield Finding("not_zeroed", "", evidence.first_step + 1, message)


@rule(
    needs=["updates"],
    explains=["no_gradient", "dead_units", "always_clipped", "decay_too_high", *NOT_LEARNING],
)
def cleared_too_early(evidence: Evidence) -> Iterator[Finding]:
    latest = evidence.updates[-2:]
    is_loop, has_flowed = evidence.setup.source == "loop", evidence.gradients.last_flow
    is_reached = any(each.reached for each in evidence.samples)
    if is_loop and not (has_flowed or is_reached or any(each.is_cleared for each in latest)):
        message = (
            "The optimizer has had no gradient at any of its steps. Call optimizer.zero_grad() "
            "first, then loss.backward(), and then optimizer.step()."
        )
        yield Finding("cleared_too_early", "", evidence.first_step, message)
    elif all(each.is_cleared for each in latest):
        cure = (
            "Call optimizer.zero_grad() first, then loss.backward(), and then optimizer.step()."
            if is_loop
            else "Remove what sets them to 0 between the backward pass and the update."
        )
        message = (
            f"The backward pass gave gradients with a norm of {latest[0].computed:.2g}, but they "
            f"were gone when the optimizer stepped. {cure}"
        )
        yield Finding("cleared_too_early", "", latest[0].step, message)


@rule(needs=["layers"], explains=NOT_LEARNING)
def not_updated(evidence: Evidence) -> Iterator[Finding]:
    # Holding only some is a way to freeze the rest, and a program's own step may update them.
    if not evidence.setup.is_inspected:
        raise Unchecked(NEEDS_THE_INSPECTOR)
    steps = len(evidence.run.table) - evidence.first_step + 1
    has_waited = steps >= (
        _STEPS_WITHOUT_AN_UPDATE if evidence.is_final else 20 * _STEPS_WITHOUT_AN_UPDATE
    )
    if (
        evidence.setup.source == "loop"
        and has_waited
        and not (evidence.gradients or evidence.origin)
    ):
        message = (
            f"The optimizer has made no update in {steps:,} steps. Call optimizer.step() after "
            "loss.backward(), on the optimizer that is watched."
        )
        yield Finding("not_updated", "", evidence.first_step, message)
    for layer in evidence.layers:
        if layer.left_out:
            message = (
                f"The optimizer does not hold the trainable {' and '.join(layer.left_out)} of "
                f"{layer.label}. Build it from all trainable parameters, once the network is "
                "complete; or, to freeze the layer, set requires_grad = False."
            )
            step = evidence.step if len(evidence.samples) > 1 else evidence.first_step
            yield Finding("not_updated", layer.path, step, message)
