"""Picking elements by index, by mask or by value."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.kernels import arithmetic, method_forms
from labkit.kernels import selection as kernels
from labkit.kernels.bounds import checked
from labkit.kernels.reductions import Pair
from labkit.ops.base import Operator, function
from labkit.ops.distributed import split_forms
from labkit.ops.forms import alias, also_spelled, calls, settings_also_spelled
from labkit.ops.inputs import FLOATS, INTEGERS, Bools, Integers
from labkit.ops.requirements import require_rank
from labkit.runtime import checks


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
def select(condition: Bools, input: Any, other: Any) -> torch.Tensor:
    """Take `input` where the condition holds, and `other` elsewhere. Either may be a number."""
    chosen, rest = _beside("select", input, other), _beside("select", other, input)
    if isinstance(input, torch.Tensor) and isinstance(other, torch.Tensor):
        common = torch.promote_types(input.dtype, other.dtype)  # A 0-d tensor counts fully.
        chosen, rest = chosen.to(common), rest.to(common)
    return torch.where(condition, chosen, rest)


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


@function
def take(input: torch.Tensor, index: Integers) -> torch.Tensor:
    """Pick elements by their positions in the flattened tensor."""
    return kernels.gather(input.flatten(), index, 0)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Tensor:
    """Pick rows of a table. Those whose norm exceeds `max_norm` are first scaled down **in place**.

    The row `padding_idx` gets no gradient. `scale_grad_by_freq` averages that of a repeated row.
    """
    ids = INTEGERS("embedding", "input", input).long()
    table = FLOATS("embedding", "weight", weight)
    require_rank("embedding", "weight", table, 2)
    ids = checked("embedding", table, ids, len(table))
    if max_norm is not None:
        weight[wrap(ids)] = wrap(
            table.detach()[ids.flatten()].renorm(norm_type, 0, max_norm).reshape(*ids.shape, -1)
        )
    return wrap(F.embedding(ids, weight._data, padding_idx, None, norm_type, scale_grad_by_freq))


unique_consecutive = also_spelled(return_idx="return_inverse")(
    function(method_forms.unique_consecutive)
)
gather_d = alias(gather_elements, "x")
where = select


@function
def argwhere(input: torch.Tensor) -> torch.Tensor:
    """Return a row of coordinates for each element that is not zero."""
    return method_forms.nonzero(input)


@function
def is_nonzero(input: torch.Tensor) -> bool:
    """Tell whether the only element is not zero."""
    return input.is_nonzero()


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


@settings_also_spelled(return_idx="return_inverse", axis="dim")
class UniqueConsecutive(Operator):
    """Return one of each run of equal values, each element's run, and the runs' lengths.

    The last two are empty unless they are asked for.
    """

    return_inverse: bool = False
    return_counts: bool = False
    dim: int | None = None

    def compute(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values, runs, counts = (each._data for each in unique_consecutive(x, True, True, self.dim))
        runs = runs if self.return_inverse else runs.new_empty(0)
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
