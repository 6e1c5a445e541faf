"""Outputs that do not suit their loss, in kind or in shape."""

import math
from collections.abc import Iterator

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.facts import Mismatch
from labkit.diagnostics.passes.loss_calls import DISTANCES, HALVED, ONE_OUTPUT, RANGES
from labkit.diagnostics.rules.base import NOT_LEARNING, UNSTEADY, Unchecked, rule
from labkit.runs.findings import Finding

_NAMES = {"relu": "ReLU", "log_softmax": "softmax", "log_sigmoid": "sigmoid"}
_APPLIES = {"cross_entropy": "softmax", "binary_cross_entropy_with_logits": "sigmoid"}


@rule(needs=["passes"], stays=True, explains=["no_gradient", *UNSTEADY, *NOT_LEARNING])
def output_mismatch(evidence: Evidence) -> Iterator[Finding]:
    for seen in evidence.passes:
        if seen.mismatch is not None:
            path = seen.mismatch.place.path if seen.mismatch.activation else ""
            yield Finding("output_mismatch", path, seen.step, _message(seen.mismatch))
            return
    if not any(each.losses or each.fit for each in evidence.passes):
        raise Unchecked("the loss calls no function that is known")


def _message(found: Mismatch) -> str:
    name = _NAMES.get(found.activation, found.activation)
    source, span = f"the {name} in {found.place.label}", f"{found.low:.3g} to {found.high:.3g}"
    if found.loss in DISTANCES:
        low, high = RANGES[found.activation]
        reach = f"nothing below {low}" if math.isinf(high) else f"only values from {low} to {high}"
        return (
            f"The targets go from {span}, but the outputs come from {source}, which gives {reach}. "
            f"Remove that {name}."
        )
    if found.activation == HALVED:
        return (
            f"The probabilities go from {span}: after the ReLU in {found.place.label}, a sigmoid "
            "gives nothing below 0.5. Remove that ReLU."
        )
    if found.loss == "binary_cross_entropy":
        return f"Every output is 1, since {source} is taken over one value. Use a sigmoid instead."
    if found.activation == ONE_OUTPUT:
        return (
            "The loss takes a softmax over one output, which is always 1, so the loss is always 0. "
            "Use binary cross-entropy with logits."
        )
    if found.loss in ("nll_loss", "kl_div"):
        given = f"values from {span}" + f", from {source}" * bool(found.activation)
        cure = (
            "Use cross-entropy as the loss."
            if found.loss == "nll_loss"
            else "Apply log_softmax first."
        )
        cure = f"Replace that {name} by log_softmax." if found.activation else cure
        needs = f"{found.loss} needs log-probabilities, which are never above 0"
        return f"{needs}, but gets {given}. {cure}"
    own = _APPLIES.get(found.loss) or _NAMES.get(found.loss, found.loss)
    return (
        f"The loss applies its own {own} to raw scores, but gets values from {span} that come from "
        f"{source}. Remove that {name}."
    )


@rule(needs=["passes"], stays=True, explains=NOT_LEARNING)
def broadcast_loss(evidence: Evidence) -> Iterator[Finding]:
    for seen in evidence.passes:
        if (found := seen.broadcast) is not None:
            message = (
                f"Outputs of the shape {found.outputs} meet targets of the shape {found.targets}, "
                f"which broadcast to {found.result}. So each output is compared with every target, "
                "and the network learns their mean. Give the targets the outputs' shape in the "
                "loss, as with targets.reshape(outputs.shape)."
            )
            yield Finding("broadcast_loss", "", seen.step, message)
            return
