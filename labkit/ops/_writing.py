"""How operators change the parameter, or the plain tensor, that they are given."""

import torch

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor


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
