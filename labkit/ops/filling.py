"""Writing to chosen elements."""

import torch

from labkit.core.tensor import Tensor
from labkit.ops._checks import require_one_type, require_rank
from labkit.ops.base import Operator
from labkit.ops.inputs import INTEGERS, Bools, Tensors
from labkit.ops.segments import index_add
from labkit.runtime import checks


class MaskedScatter(Operator):
    """Return a copy in which the places that a mask marks hold `updates`, in order."""

    def compute(self, x: torch.Tensor, mask: Bools, updates: torch.Tensor) -> torch.Tensor:
        require_one_type(self.name, x=x, updates=updates)
        return x.masked_scatter(mask.expand_as(x), updates)


class IndexPut(Operator):
    """Return a copy of `x1` with `x1[indices]` set to `x2` or, with `accumulate=1`, increased."""

    accumulate: int = 0

    def __post_init__(self) -> None:
        checks.integer(self.name, "accumulate", self.accumulate, 0, 1)

    def compute(self, x1: torch.Tensor, x2: torch.Tensor, indices: Tensors) -> torch.Tensor:
        require_one_type(self.name, x1=x1, x2=x2)
        require_rank(self.name, "x2", x2, 1)
        places = tuple(INTEGERS(self.name, "indices", each).long() for each in indices)
        return x1.index_put(places, x2, bool(self.accumulate))


def inplace_index_add(var: Tensor, indices: Tensor, updates: Tensor, axis: int) -> Tensor:
    """Add the slices of `updates` to those of a variable, in place, as `index_add` does."""
    return index_add(var, indices, updates, axis)


class InplaceIndexAdd(Operator):
    """Add to slices in place, by (variable, indices, updates)."""

    axis: int

    def __call__(self, var: Tensor, indices: Tensor, updates: Tensor) -> Tensor:
        return inplace_index_add(var, indices, updates, self.axis)


class Fills(Operator):
    """Return a tensor like `x` that holds one value."""

    def compute(self, x: torch.Tensor, value: float) -> torch.Tensor:
        return torch.full_like(x, value)


class FillDiagonal(Operator):
    """Return a copy with its diagonal set. `wrap` starts it again further down a tall matrix."""

    fill_value: float
    wrap: bool = False

    def compute(self, input_x: torch.Tensor) -> torch.Tensor:
        marks = torch.zeros(input_x.shape, dtype=torch.bool, device=input_x.device)
        return input_x.masked_fill(marks.fill_diagonal_(True, self.wrap), self.fill_value)
