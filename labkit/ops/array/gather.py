"""Picking elements by index, by mask or by value."""

from typing import Any

import torch

from labkit.core.tensor import wrap
from labkit.kernels import arithmetic, method_forms
from labkit.kernels import selection as kernels
from labkit.kernels.reductions import Pair
from labkit.ops.base import Operator, function
from labkit.ops.distributed import split_forms
from labkit.ops.forms import also_spelled, calls, settings_also_spelled
from labkit.ops.inputs import Bools, Integers
from labkit.runtime import checks
from labkit.runtime.settings import is_classic


@function
def gather(
    input_params: torch.Tensor, input_indices: Integers, axis: int, batch_dims: int = 0
) -> torch.Tensor:
    """Pick slices along an axis, as NumPy's `take` does.

    The first `batch_dims` axes are shared: each sample has indices of its own.
    """
    return kernels.gather(input_params, input_indices, axis, batch_dims)


@function
def gather_elements(input: torch.Tensor, dim: int, index: Integers) -> torch.Tensor:
    """Pick single elements along an axis, as torch's `gather` does."""
    return kernels.gather_elements(input, dim, index)


@function
def gather_nd(input_x: torch.Tensor, indices: Integers) -> torch.Tensor:
    """Pick the slices whose coordinates lie along the last axis."""
    return kernels.gather_nd(input_x, indices)


@function
def index_select(input: torch.Tensor, axis: int, index: Integers) -> torch.Tensor:
    """`gather` with a vector of indices."""
    return method_forms.index_select(input, axis, index)


@also_spelled(cond="condition")
@function
def select(condition: Bools, x: Any, y: Any) -> torch.Tensor:
    """Take `x` where the condition holds, and `y` elsewhere. Either may be a number."""
    return torch.where(condition, _beside("select", x, y), _beside("select", y, x))


@function
def masked_select(input: torch.Tensor, mask: Bools) -> torch.Tensor:
    """Return, as a vector, the elements where the mask holds."""
    return input.masked_select(mask)


@function
def masked_fill(input_x: torch.Tensor, mask: Bools, value: Any) -> torch.Tensor:
    """Return a copy with `value` where the mask holds."""
    filler = _beside("masked_fill", value, input_x)
    if isinstance(filler, torch.Tensor):
        return torch.where(mask, filler.to(input_x.dtype), input_x)
    return input_x.masked_fill(mask, filler)


@function
def nonzero(input: torch.Tensor, *, as_tuple: bool = False) -> Any:
    """Return the coordinates of what is not zero: a row for each, or a vector for each axis."""
    return method_forms.nonzero(input, as_tuple=as_tuple)


@function
def unique(input: torch.Tensor) -> Pair:
    """Return the distinct values in order of first appearance, and each element's place there."""
    values, places = kernels.unique(input)
    return values, places.reshape(input.shape)


@function
def unique_with_pad(x: torch.Tensor, pad_num: float) -> Pair:
    """`unique` of a vector, with the values filled up to its length."""
    if x.dim() != 1:
        raise ValueError(checks.complaint("unique_with_pad", "x", "a vector", x))
    values, places = kernels.unique(x)
    filled = torch.cat([values, values.new_full((len(x) - len(values),), pad_num)])
    return filled, places


@also_spelled(return_inverse="return_idx")
@function
def unique_consecutive(
    input: torch.Tensor,
    return_idx: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """Keep one of each run of equal values; on request also each one's run, and their lengths."""
    values, runs, counts = input.unique_consecutive(True, True, axis)
    extras = [runs] * return_idx + [counts] * return_counts
    kind = kernels.place_type(input) if is_classic() else torch.int64
    return (values, *(each.to(kind) for each in extras)) if extras else values


gather_d = gather_elements
where = select
argwhere = nonzero


class _Gathering(Operator):
    def _split(self, *inputs: Any) -> Any:
        if not split_forms.is_lookup(inputs) or vars(self).get("batch_dims"):
            return super()._split(*inputs)
        table, ids, axis = inputs
        if not -table.ndim <= axis < table.ndim:
            return None
        size, data = table.shape[axis], ids._data
        from_start = wrap(data.where(data >= 0, data + size))
        rows = split_forms.lookup(self.name, self.in_strategy, table, from_start, axis % table.ndim)
        if rows is not None:
            kernels.gather(data.new_empty(size, 0), data, 0)  # It reports an index that is outside.
        return rows


class Gather(_Gathering):
    """Pick slices by (x, indices, axis), as NumPy's `take` does."""

    batch_dims: int = 0
    compute = calls(gather, "batch_dims")


class SparseGatherV2(_Gathering):
    """`Gather`. Its gradient is an ordinary, dense tensor."""

    compute = calls(gather)


class GatherD(Operator):
    """Pick single elements by (x, axis, index), as torch's `gather` does."""

    compute = calls(gather_elements)


class GatherNd(Operator):
    """Pick the slices whose coordinates lie along the last axis."""

    compute = calls(gather_nd)


class EmbeddingLookup(Operator):
    """Pick rows by (table, indices, the index of its first row). One outside gives zeros."""

    def compute(self, table: torch.Tensor, indices: Integers, offset: int) -> torch.Tensor:
        if not 1 <= table.dim() <= 2:
            raise ValueError(checks.complaint(self.name, "input_params", "of rank 1 or 2", table))
        return kernels.rows_or_zeros(table, indices.long() - offset)

    def _split(self, *inputs: Any) -> Any:
        if not split_forms.is_lookup(inputs):
            return None
        table, ids, offset = inputs
        return split_forms.lookup(self.name, self.in_strategy, table, ids - offset)


class Select(Operator):
    """Choose by (condition, x, y): `x` where it holds, and `y` elsewhere."""

    compute = calls(select)


class MaskedSelect(Operator):
    """Return, as a vector, the elements where the mask holds."""

    compute = calls(masked_select)


class MaskedFill(Operator):
    """Replace elements, by (x, mask, value)."""

    compute = calls(masked_fill)


class NonZero(Operator):
    """Return a row of coordinates for each element that is not zero."""

    compute = calls(nonzero)


class Unique(Operator):
    """Return the distinct values in order of first appearance, and each element's place there."""

    compute = calls(unique)


class UniqueWithPad(Operator):
    """`Unique` by (x, filler), with the values filled up to the length of `x`."""

    compute = calls(unique_with_pad)


@settings_also_spelled(return_inverse="return_idx", dim="axis")
class UniqueConsecutive(Operator):
    """Return one of each run of equal values, each element's run, and the runs' lengths.

    The last two are empty unless they are asked for.
    """

    return_idx: bool = False
    return_counts: bool = False
    axis: int | None = None

    def compute(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values, runs, counts = (each._data for each in unique_consecutive(x, True, True, self.axis))
        runs = runs if self.return_idx else runs.new_empty(0)
        return values, runs, counts if self.return_counts else counts[:0]


def _beside(owner: str, value: Any, other: Any) -> Any:
    """Check a tensor or a number. A number overflows, as -1e9 does in float16."""
    if not isinstance(value, torch.Tensor | int | float):
        raise TypeError(checks.complaint(owner, "value", "a Tensor or a number", value))
    if isinstance(value, torch.Tensor) or not isinstance(other, torch.Tensor):
        return value
    if not other.is_floating_point():
        return value
    return arithmetic.as_tensor(value, other.dtype, other.device)
