"""Operators that print values, or hand them to a `SummaryRecord`."""

from typing import Any, ClassVar

import torch

from labkit.core.parameter import Parameter
from labkit.core.scope import scope
from labkit.ops.base import Operator
from labkit.runtime import checks


class Print(Operator):
    """Print each input on a line of its own."""

    def __call__(self, *inputs: Any) -> None:
        print_(*inputs)


def print_(*input_x: Any) -> None:
    """Print each input on a line of its own."""
    for value in input_x:
        print(value.value() if isinstance(value, Parameter) else value)


class _Summary(Operator):
    _kind: ClassVar[str]

    def compute(self, name: str, value: torch.Tensor) -> None:
        scope.summaries[self._kind, name] = _checked_summary(self.name, self._kind, name, value)


class ScalarSummary(_Summary):
    """Offer (name, a tensor of one element) to the next summary that is recorded."""

    _kind = "scalar"


class TensorSummary(_Summary):
    """Offer (name, a tensor) to the next summary that is recorded."""

    _kind = "tensor"


class HistogramSummary(_Summary):
    """Offer the distribution of (name, a tensor) to the next summary that is recorded."""

    _kind = "histogram"


class ImageSummary(_Summary):
    """Offer (name, an (N, C, H, W) batch of images) to the next summary that is recorded."""

    _kind = "image"


def _checked_summary(owner: str, kind: str, name: str, value: torch.Tensor) -> torch.Tensor:
    if not name:
        raise ValueError(checks.complaint(owner, "name", "not empty", name))
    if kind == "scalar" and value.numel() != 1:
        raise ValueError(checks.complaint(owner, "value", "of one element", value))
    if kind == "image" and (value.dim() != 4 or value.shape[1] not in (1, 3)):
        raise ValueError(checks.complaint(owner, "value", "of shape (N, 1 or 3, H, W)", value))
    return value.detach().clone()
