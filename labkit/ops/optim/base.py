"""What the update operators share: their inputs, and running a formula on variables."""

from collections.abc import Callable
from typing import Annotated, Any

import torch

from labkit.core.tensor import Tensor
from labkit.kernels import selection
from labkit.kernels.precision import at_least_float32
from labkit.kernels.updates import Values
from labkit.ops.array.assignment import overwrite, values_of
from labkit.ops.base import Operator
from labkit.ops.inputs import FLOATS, NUMBERS
from labkit.runtime import checks
from labkit.runtime.devices import widest_float
from labkit.runtime.settings import compute_device


def _gradient(owner: str, name: str, value: Any) -> torch.Tensor:
    return NUMBERS(owner, name, values_of(value) if isinstance(value, Tensor) else value)


def _scalar(owner: str, name: str, value: Any) -> torch.Tensor:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return torch.full((), value, dtype=widest_float(compute_device()), device=compute_device())
    data = _gradient(owner, name, value)
    if data.numel() != 1:
        raise ValueError(checks.complaint(owner, name, "one number", value))
    return at_least_float32(data.reshape(()))


Gradient = Annotated[torch.Tensor, _gradient]
Scalar = Annotated[torch.Tensor, _scalar]  # A number, or a tensor of one element. Arrives 0-d.


class Update(Operator):
    """Changes variables in place, and returns their new values. Half types compute in float32."""

    def _apply(
        self,
        rule: Callable[..., Values],
        variables: tuple[Tensor, ...],
        gradient: torch.Tensor,
        *settings: Any,
        rows: torch.Tensor | None = None,
    ) -> Values:
        """Store `rule(*variables, gradient, *settings)`. `rows` are those that the gradient has."""
        held = [FLOATS(self.name, "var", values_of(each)) for each in variables]
        wide = torch.promote_types(held[0].dtype, torch.float32)
        gradient = gradient.to(wide) if rows is None else self._dense(held[0], gradient, rows)
        if len({each.shape for each in (*held, gradient)}) > 1:
            shapes = [tuple(each.shape) for each in (*held, gradient)]
            raise ValueError(f"{self.name}: variables and gradient differ in shape: {shapes}.")
        found = rule(*(each.to(wide) for each in held), gradient, *settings)
        found = tuple(new.to(old.dtype) for new, old in zip(found, held, strict=True))
        if rows is not None:
            nothing = rows.new_zeros(len(gradient), dtype=torch.bool)
            named = selection.scatter(self.name, nothing, rows, torch.ones_like(rows), "update")
            named = named.reshape(-1, *[1] * (gradient.dim() - 1))
            found = tuple(new.where(named, old) for new, old in zip(found, held, strict=True))
        for variable, values in zip(variables, found, strict=True):
            overwrite(variable, values)
        return found

    def _dense(
        self, like: torch.Tensor, gradient: torch.Tensor, rows: torch.Tensor
    ) -> torch.Tensor:
        zeros = torch.zeros_like(like, dtype=torch.promote_types(like.dtype, torch.float32))
        return selection.scatter(self.name, zeros, rows, gradient, "add")
