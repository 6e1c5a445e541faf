"""What a diagnosis reports."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Finding:
    """One fault that a `GradientRecorder` has found. It prints as a sentence with advice.

    Attributes:
        kind: "non_finite", "exploding", "vanishing", "dead_units", "no_gradient", "not_updated" or
            "not_zeroed"; or that of a rule of your own.
        layer: The path of the layer, or "" for the network itself.
        step: The step from which it was seen, counted as in the history.
        message: What was seen, and what to try.
    """

    kind: str
    layer: str
    step: int
    message: str

    def __str__(self) -> str:
        return f"{self.kind}, from step {self.step}: {self.message}"
