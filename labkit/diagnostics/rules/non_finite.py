"""A NaN or an infinity, for the inspector and for the guard that stops a run."""

from collections.abc import Iterator

import numpy as np

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.rules.base import Unchecked, rule
from labkit.runs.findings import Finding

_AFTERWARDS = ("no_signal", "one_class", "rate_too_low")
_OF_EXPLOSIONS = ("input_scale", "not_zeroed", "output_mismatch", "loss_spike")
_PLACES = {
    "row": "{label} holds NaN or infinity {detail}. Remove or fill such values in the data.",
    "input": "The input of {label} holds NaN or infinity{detail}. Check the data, and its "
    "normalisation.",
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
    "untraced": "The loss or a gradient is NaN or infinite, and the step's calls of the network "
    "could not all be traced. To find where it arises, leave out torch.compile, or pass every=1.",
    "scale": "The gradients overflow at every step, so none is taken. Lower the loss scale.",
}


@rule(stays=True, explains=_AFTERWARDS)
def non_finite(evidence: Evidence) -> Iterator[Finding]:
    origin = evidence.origin
    if origin is None:
        if not np.isfinite(evidence.run.table.column("loss")[evidence.first_step - 1 :]).all():
            raise Unchecked("only the inspector traces a loss that is not finite")
        return
    is_a_symptom = evidence.has_found("rate_too_high") or (
        evidence.has_found("exploding") and evidence.has_found(*_OF_EXPLOSIONS)
    )
    if is_a_symptom and origin.place != "input":
        return
    advice = " Look there for log(0), a negative root, a division by 0 or an overflow."
    if any(each.kind == "exploding" for each in evidence.findings):
        advice = " The gradients exploded before that, so cure those first."
    place = "update" if origin.place == "weights" and evidence.gradients else origin.place
    message = _PLACES[place].format(label=origin.label, detail=origin.detail, advice=advice)
    yield Finding("non_finite", origin.path, evidence.step, message)
