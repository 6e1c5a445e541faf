"""What the gradient recorder reports."""

import dataclasses
from typing import Literal

Kind = Literal[
    "non_finite", "exploding", "vanishing", "dead_units", "no_gradient", "not_updated", "not_zeroed"
]


@dataclasses.dataclass(frozen=True)
class Finding:
    """One fault that a `GradientRecorder` has found. It prints as a sentence with advice.

    Attributes:
        kind: "non_finite", "exploding", "vanishing", "dead_units", "no_gradient", "not_updated" or
            "not_zeroed".
        layer: The path of the layer, or "" for the network itself.
        step: The step from which it was seen, counted as in the history.
        message: What was seen, and what to try.
    """

    kind: Kind
    layer: str
    step: int
    message: str

    def __str__(self) -> str:
        return f"{self.kind}, from step {self.step}: {self.message}"
