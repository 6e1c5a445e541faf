"""Overwriting a parameter or a tensor. The value is converted to the variable's type."""

from typing import Any

import torch

from labkit.core.tensor import Tensor, to_torch
from labkit.kernels.arithmetic import signed
from labkit.ops._writing import overwrite, values_of
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Stored
from labkit.runtime import checks


@function
def assign(variable: Tensor, value: Stored) -> Tensor:
    """Overwrite a variable. Within a gradient's forward pass, the backward pass is unharmed."""
    return overwrite(variable, _fitted("assign", variable, value))


@function
def assign_add(variable: Tensor, value: Stored) -> Tensor:
    """Add to a variable in place."""
    return overwrite(
        variable, signed(values_of(variable)) + signed(_fitted("assign_add", variable, value))
    )


@function
def assign_sub(variable: Tensor, value: Stored) -> Tensor:
    """Subtract from a variable in place."""
    return overwrite(
        variable, signed(values_of(variable)) - signed(_fitted("assign_sub", variable, value))
    )


class Assign(Operator):
    """Overwrite a variable."""

    def compute(self, variable: Tensor, value: Stored) -> Tensor:
        return assign(variable, value)


class AssignAdd(Operator):
    """Add to a variable in place."""

    def compute(self, variable: Tensor, value: Stored) -> Tensor:
        return assign_add(variable, value)


class AssignSub(Operator):
    """Subtract from a variable in place."""

    def compute(self, variable: Tensor, value: Stored) -> Tensor:
        return assign_sub(variable, value)


def _fitted(owner: str, variable: Tensor, value: Any) -> torch.Tensor:
    held = values_of(variable)
    if isinstance(value, int | float):
        wide = torch.float64 if isinstance(value, float) else torch.int64
        value = torch.full((), value, dtype=wide, device=held.device)
    data = to_torch(value).to(held.dtype)
    if data.numel() == 1:
        return data.reshape(()).expand(held.shape)
    if data.shape != held.shape:
        raise ValueError(checks.complaint(owner, "value", f"of shape {variable.shape}", value))
    return data
