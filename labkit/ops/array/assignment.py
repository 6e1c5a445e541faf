"""Overwriting a parameter or a tensor. The value is converted to the variable's type."""

from typing import Any

import torch

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, to_torch
from labkit.kernels.arithmetic import signed
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Stored
from labkit.runtime import checks
from labkit.runtime.devices import widest_float
from labkit.runtime.settings import compute_device


def values_of(variable: Tensor) -> torch.Tensor:
    """Return the values in their own type, in a half-precision cell too."""
    return variable._stored.detach()


def overwrite(variable: Tensor, values: torch.Tensor) -> Tensor:
    """Store values in the variable's type and return it. A recorded backward pass is unharmed."""
    values = values.detach().to(variable._stored.dtype)
    if isinstance(variable, Parameter):
        return variable.set_data(values)
    variable[...] = values
    return variable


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
        wide = widest_float(compute_device()) if isinstance(value, float) else torch.int64
        value = torch.full((), value, dtype=wide, device=held.device)
    data = to_torch(value).to(held.dtype)
    if data.numel() == 1:
        return data.reshape(()).expand(held.shape)
    if data.shape != held.shape:
        raise ValueError(checks.complaint(owner, "value", f"of shape {variable.shape}", value))
    return data
