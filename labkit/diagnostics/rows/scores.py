"""What a network's outputs say about each row, beside that row's label."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal

import torch

from labkit.core.calls import first_tensor
from labkit.core.tensor import to_torch

_SMALLEST_PROBABILITY = 1e-30


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read outputs: as one class a row, as one quantity a row, or as something else."""

    kind: Literal["classes", "quantity", "other"]
    are_probabilities: bool = False
    power: int = 2  # Of a quantity's error.

    @classmethod
    def of(
        cls,
        outputs: torch.Tensor,
        labels: torch.Tensor,
        classifies: bool | None = None,
        threshold: float | None = None,
    ) -> "Reading":
        """Go by the values where the loss does not tell the last two, as in `labels.Task`."""
        rows = len(outputs)
        is_single, has_one_label = outputs.numel() == rows, labels.numel() == rows
        are_shares = not ((outputs < 0) | (outputs > 1)).any()
        if is_single and has_one_label:
            is_binary = bool(((labels == 0) | (labels == 1)).all())
            if not (classifies or (classifies is None and is_binary)):
                return cls("quantity")
            return cls("classes", are_shares if threshold is None else threshold > 0)
        if classifies is False or outputs.dim() != 2:
            return cls("other")
        is_numbered = has_one_label and bool((labels == labels.long()).all())
        is_shared_out = labels.shape == outputs.shape and threshold is None and _sum_to_one(labels)
        if not (is_numbered or is_shared_out):
            return cls("other")
        return cls("classes", are_shares and _sum_to_one(outputs))

    @classmethod
    def behind(cls, loss: float, outputs: torch.Tensor, labels: torch.Tensor) -> "Reading | None":
        """For one output a row, tell which of the usual losses a hand-written one has computed."""
        if not outputs.numel() == labels.numel() == len(outputs):
            return None
        readings = [cls("quantity"), cls("quantity", power=1)]
        if ((labels == 0) | (labels == 1)).all():
            readings += [cls("classes"), cls("classes", are_probabilities=True)]
        for reading in readings:
            mean = reading.usual_losses(outputs, labels).mean().item()
            if any(
                math.isclose(loss, mean * each, rel_tol=1e-3) for each in (1, 0.5, len(outputs))
            ):
                return reading
        return None

    def usual_losses(self, outputs: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        if self.kind == "quantity":
            return (outputs.reshape(-1).float() - self.labels(labels)).abs() ** self.power
        return -self.log_probabilities(outputs).gather(1, self.labels(labels)[:, None])[:, 0]

    def log_probabilities(self, outputs: torch.Tensor) -> torch.Tensor:
        """Return them as (rows, classes). A single output stands for the second of two classes."""
        values = outputs.reshape(len(outputs), -1)
        values = values if values.dtype is torch.float64 else values.float()
        if values.shape[1] == 1:
            first = 1 - values if self.are_probabilities else torch.zeros_like(values)
            values = torch.cat([first, values], 1)
        if self.are_probabilities:
            return values.clamp(min=_SMALLEST_PROBABILITY).log()
        return values.log_softmax(1)

    def labels(self, given: torch.Tensor) -> torch.Tensor:
        """Return a class number or a quantity for each row, or else what was given."""
        if self.kind == "other":
            return given
        flat = given.reshape(len(given), -1)
        if self.kind == "quantity":
            return flat[:, 0]
        return flat.argmax(1) if flat.shape[1] > 1 else (flat[:, 0] + 0.5).floor().long()


def scores_in(output: Any) -> torch.Tensor | None:
    """Return the `logits` of what a network gave, or else its first tensor, off the record."""
    named = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    found = first_tensor((output if named is None else named,))
    return None if found is None else to_torch(found).detach()


def _sum_to_one(rows: torch.Tensor) -> bool:
    return not ((rows.float().sum(1) - 1).abs() > 0.02).any()
