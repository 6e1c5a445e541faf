"""Counting, and arithmetic on indices."""

from typing import Any, ClassVar, Literal

import torch

from labkit.kernels.bounds import checked
from labkit.kernels.reductions import index_type
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Integers, Reals
from labkit.ops.requirements import require_one_type, require_rank, require_shape
from labkit.ops.settings import Count, IndexType
from labkit.runtime import checks
from labkit.runtime.dtypes import as_dtype
from labkit.runtime.settings import compute_device

_INT32 = as_dtype(torch.int32)


class ConfusionMatrix(Operator):
    """Count the pairs of (labels, predictions), or add up their weights. A row is a label's."""

    num_classes: int
    dtype: str = "int32"

    def compute(
        self, labels: Integers, predictions: Integers, weights: Reals | None = None
    ) -> torch.Tensor:
        require_rank(self.name, "labels", labels, 1)
        require_shape(self.name, "predictions", predictions, len(labels))
        weights = torch.ones_like(labels) if weights is None else weights
        require_shape(self.name, "weights", weights, len(labels))
        size, pairs = self.num_classes, torch.stack([labels.long(), predictions.long()])
        if ((pairs < 0) | (pairs >= size)).any():
            raise ValueError(f"{self.name}: labels and predictions must be from 0 to {size - 1}.")
        weights = weights.to(as_dtype(self.dtype, self.name, "dtype").torch)
        return weights.new_zeros(size, size).index_put(tuple(pairs), weights, accumulate=True)


class Bincount(Operator):
    """Add up the weights of each value below `size`. With empty weights, each counts as 1."""

    def compute(self, array: Integers, size: int, weights: Reals) -> torch.Tensor:
        checks.integer(self.name, "size", size, 0)
        weights = weights if weights.numel() else weights.new_ones(array.shape)
        require_shape(self.name, "weights", weights, *array.shape)
        bins = checked(self.name, array, array.long().flatten().clamp(max=size), size + 1)
        return weights.new_zeros(size + 1).scatter_add(0, bins, weights.flatten())[:size]


class DataFormatDimMap(Operator):
    """Look up each index in the permutation that turns `src_format` into `dst_format`."""

    src_format: Literal["NHWC", "NCHW"] = "NHWC"
    dst_format: Literal["NHWC", "NCHW"] = "NCHW"

    def compute(self, input_x: Integers) -> torch.Tensor:
        table = input_x.new_tensor([self.src_format.index(axis) for axis in self.dst_format])
        return table[input_x.long() % 4]


class UnravelIndex(Operator):
    """Turn places in a flattened tensor of shape `dims` into a row of indices for each axis."""

    def compute(self, indices: Integers, dims: Integers) -> torch.Tensor:
        require_one_type(self.name, indices=indices, dims=dims)
        require_rank(self.name, "indices", indices, 0, 1)
        require_rank(self.name, "dims", dims, 1)
        if (dims < 1).any() or ((indices < 0) | (indices >= dims.prod())).any():
            raise ValueError(f"{self.name}: 'indices' must lie within a shape of {dims.tolist()}.")
        return torch.stack(torch.unravel_index(indices, dims.tolist())).to(indices.dtype)


class _Bound(Operator):
    _is_upper: ClassVar[bool]
    out_type: IndexType = _INT32

    def compute(self, sorted_x: Reals, values: Reals) -> torch.Tensor:
        require_one_type(self.name, sorted_x=sorted_x, values=values)
        require_rank(self.name, "sorted_x", sorted_x, 2)
        require_shape(self.name, "values", values, len(sorted_x), "M")
        found = torch.searchsorted(sorted_x.contiguous(), values.contiguous(), right=self._is_upper)
        return found.to(index_type(self.name, self.out_type, "out_type"))


class LowerBound(_Bound):
    """Count the elements of each sorted row that are less than each value."""

    _is_upper = False


class UpperBound(_Bound):
    """Count the elements of each sorted row that are at most each value."""

    _is_upper = True


@function
def tril_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None) -> torch.Tensor:
    """Return the rows and columns on and below a diagonal of a matrix, by default as int64."""
    found = torch.tril_indices(row, col, offset, device=compute_device())
    return found.to(index_type("tril_indices", dtype or torch.int64))


@function
def triu_indices(row: int, col: int, offset: int = 0, *, dtype: Any = None) -> torch.Tensor:
    """Return the rows and columns on and above a diagonal of a matrix, by default as int64."""
    found = torch.triu_indices(row, col, offset, device=compute_device())
    return found.to(index_type("triu_indices", dtype or torch.int64))


class _TriangleIndices(Operator):
    row: Count
    col: Count
    offset: int = 0
    dtype: IndexType = _INT32


class TrilIndices(_TriangleIndices):
    """The class of `tril_indices`. It gives int32 by default."""

    def __call__(self) -> Any:
        return tril_indices(self.row, self.col, self.offset, dtype=self.dtype)


class TriuIndices(_TriangleIndices):
    """The class of `triu_indices`. It gives int32 by default."""

    def __call__(self) -> Any:
        return triu_indices(self.row, self.col, self.offset, dtype=self.dtype)


@function
def cartesian_prod(*inputs: torch.Tensor) -> torch.Tensor:
    """Return a row for each way to take one element from each vector."""
    return torch.cartesian_prod(*inputs).reshape(-1, len(inputs))


@function
def combinations(input: torch.Tensor, r: int = 2, with_replacement: bool = False) -> torch.Tensor:
    """Return a row for each way to choose `r` elements of a vector."""
    return torch.combinations(input, r, with_replacement)
