"""Writing to chosen elements, or to the slices along one axis."""

from typing import Annotated, Any, Literal

import torch

from labkit.core.tensor import Tensor
from labkit.kernels import method_forms, selection
from labkit.kernels.selection import Combination, from_start
from labkit.ops.array.assignment import overwrite
from labkit.ops.base import Operator, function
from labkit.ops.forms import also_spelled, calls, inputs_also_spelled
from labkit.ops.inputs import INTEGERS, Bools, Integers, IntOrInts, TensorOrNumber, Tensors
from labkit.ops.requirements import require_one_type, require_rank
from labkit.ops.settings import IntOrTuple, StrictFloat, words
from labkit.runtime import checks
from labkit.runtime.devices import placed


@also_spelled(data="input_x")
@function
def tensor_scatter_elements(
    input_x: torch.Tensor,
    indices: Integers,
    updates: torch.Tensor,
    axis: int = 0,
    reduction: Literal["none", "add"] = "none",
) -> torch.Tensor:
    """Return a copy with single elements overwritten or added to, as torch's `scatter` does."""
    return _scattered(input_x, axis, indices, updates, reduction == "add")


@function
def scatter(input: torch.Tensor, axis: int, index: Integers, src: TensorOrNumber) -> torch.Tensor:
    """Return a copy with single elements overwritten along an axis."""
    src = src if src.dim() else src.to(input.dtype).expand_as(index)
    return _scattered(input, axis, index, src, False)


select_scatter = function(method_forms.select_scatter)
slice_scatter = function(method_forms.slice_scatter)
diagonal_scatter = function(method_forms.diagonal_scatter)


@function
def index_add(
    x: Tensor,
    indices: Integers,
    y: torch.Tensor,
    axis: int,
    use_lock: bool = True,
    check_index_bound: bool = True,
) -> torch.Tensor:
    """Add the slices of `y` to those of a variable, in place."""
    axis = from_start("index_add", axis, x.ndim)
    if indices.dim() != 1 or y.dim() != x.ndim:
        raise ValueError("index_add: 'indices' must be a vector, and 'y' of the rank of 'x'.")
    rows = selection.scatter(
        "index_add", x._stored.movedim(axis, 0), indices, y.movedim(axis, 0), "add"
    )
    overwrite(x, changed := rows.movedim(0, axis))
    return changed


@function
def index_fill(x: torch.Tensor, axis: int, index: Integers, value: Any) -> torch.Tensor:
    """Return a copy with the listed slices set to one value."""
    return method_forms.index_fill(x, axis, index, value)


@function
def inplace_update(x: torch.Tensor, v: torch.Tensor, indices: IntOrInts) -> torch.Tensor:
    """Return a copy with the listed rows overwritten by those of `v`. `x` does not change."""
    return _with_rows(x, v, indices, "update")


@function
def inplace_add(x: torch.Tensor, v: torch.Tensor, indices: IntOrInts) -> torch.Tensor:
    """Return a copy with the listed rows increased by those of `v`. `x` does not change."""
    return _with_rows(x, v, indices, "add")


@function
def inplace_sub(x: torch.Tensor, v: torch.Tensor, indices: IntOrInts) -> torch.Tensor:
    """Return a copy with the listed rows decreased by those of `v`. `x` does not change."""
    return _with_rows(x, v, indices, "sub")


class TensorScatterElements(Operator):
    """Overwrite or add to single elements of a copy, by (x, indices, updates)."""

    axis: int = 0
    reduction: Annotated[str, words("none", "add")] = "none"
    compute = calls(tensor_scatter_elements, "axis", "reduction")


class IndexAdd(Operator):
    """Add to slices in place, by (variable, indices, y)."""

    axis: int
    use_lock: bool = True
    check_index_bound: bool = True
    compute = calls(index_add, "axis")


class IndexFill(Operator):
    """Set slices of a copy, by (x, axis, index, value)."""

    compute = calls(index_fill)


class InplaceUpdate(Operator):
    """Return a copy of `x` with the listed rows overwritten by those of `v`."""

    indices: IntOrTuple
    compute = calls(inplace_update, "indices")


class InplaceUpdateV2(Operator):
    """Return a copy with rows overwritten, by (x, indices, v)."""

    def compute(self, x: torch.Tensor, indices: IntOrInts, v: torch.Tensor) -> torch.Tensor:
        return _with_rows(x, v, indices, "update")


class InplaceAdd(Operator):
    """Return a copy of `x` with the listed rows increased by those of `v`."""

    indices: IntOrTuple
    compute = calls(inplace_add, "indices")


class InplaceSub(Operator):
    """Return a copy of `x` with the listed rows decreased by those of `v`."""

    indices: IntOrTuple
    compute = calls(inplace_sub, "indices")


class MaskedScatter(Operator):
    """Return a copy in which the places that a mask marks hold `updates`, in order."""

    @inputs_also_spelled(source="updates")
    def compute(self, x: torch.Tensor, mask: Bools, updates: torch.Tensor) -> torch.Tensor:
        require_one_type(self.name, x=x, updates=updates)
        return method_forms.masked_scatter(x, mask.expand_as(x), updates)


class IndexPut(Operator):
    """Return a copy of `x1` with `x1[indices]` set to `x2` or, with `accumulate=1`, increased."""

    accumulate: int = 0

    def __post_init__(self) -> None:
        checks.integer(self.name, "accumulate", self.accumulate, 0, 1)

    def compute(self, x1: torch.Tensor, x2: torch.Tensor, indices: Tensors) -> torch.Tensor:
        require_one_type(self.name, x1=x1, x2=x2)
        require_rank(self.name, "x2", x2, 1)
        places = tuple(INTEGERS(self.name, "indices", each).long() for each in indices)
        return method_forms.index_put(x1, places, x2, bool(self.accumulate))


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

    fill_value: StrictFloat
    wrap: bool = False

    def compute(self, input_x: torch.Tensor) -> torch.Tensor:
        marks = torch.zeros(input_x.shape, dtype=torch.bool, device=input_x.device)
        return input_x.masked_fill(marks.fill_diagonal_(True, self.wrap), self.fill_value)


def _scattered(
    x: torch.Tensor, axis: int, indices: torch.Tensor, updates: torch.Tensor, adds: bool
) -> torch.Tensor:
    if updates.shape != indices.shape:
        expected = f"of shape {tuple(indices.shape)}"
        raise ValueError(checks.complaint("tensor_scatter_elements", "updates", expected, updates))
    places = selection.places_to_write("tensor_scatter_elements", x, axis, indices)
    return (x.scatter_add if adds else x.scatter)(axis, places, updates)


def _with_rows(
    x: torch.Tensor, v: torch.Tensor, indices: int | tuple[int, ...], how: Combination
) -> torch.Tensor:
    owner, listed = f"inplace_{how}", [indices] if isinstance(indices, int) else indices
    rows = [from_start(owner, row, len(x), "indices") for row in listed]
    return selection.scatter(owner, x, placed(rows, x.device), v, how)
