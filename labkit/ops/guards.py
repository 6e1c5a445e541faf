"""Operators that pass values on unchanged, or stop the program."""

from typing import Any

import torch

from labkit.ops.autodiff.gradients import stop_gradient
from labkit.ops.base import Operator
from labkit.ops.inputs import BOOLS, Floats, Tensors
from labkit.runtime import checks


class Assert(Operator):
    """Unless a condition holds, raise RuntimeError with the first `summarize` of each tensor."""

    summarize: int = 3

    def compute(self, condition: Any, input_data: Tensors) -> None:
        if (
            not isinstance(condition, bool)
            and BOOLS(self.name, "condition", condition).numel() != 1
        ):
            raise ValueError(checks.complaint(self.name, "condition", "one Bool", condition))
        if not condition:
            count = self.summarize if self.summarize >= 0 else None
            shown = ", ".join(str(each.flatten()[:count].tolist()) for each in input_data)
            raise _Failure(f"{self.name}: assert failed, with the data {shown}.")


class CheckNumerics(Operator):
    """Return a copy of a tensor, or raise RuntimeError if it holds a NaN or an infinity."""

    def compute(self, x: Floats) -> torch.Tensor:
        if not x.isfinite().all():
            raise _Failure(f"{self.name}: 'x' holds {'NaN' if x.isnan().any() else 'Inf'}.")
        return x.clone()


class IdentityN(Operator):
    """Return a copy of each of several tensors."""

    def compute(self, x: Tensors) -> list[torch.Tensor]:
        return [each.clone() for each in x]


class StopGradient(Operator):
    """Return the same values, through which no gradient flows."""

    def __call__(self, value: Any) -> Any:
        return stop_gradient(value)


class _Failure(RuntimeError):
    """A plain RuntimeError would be taken for torch's, and reported as a ValueError."""
