"""Operators that reduce along axes, or rank."""

from typing import Any

import torch

from labkit.kernels import reductions
from labkit.kernels.reductions import Axes, Pair
from labkit.ops.base import Operator
from labkit.runtime import dtypes


class ReduceSum(Operator):
    """Sum over axes, by default all, in the input's type. With `skip_mode`, () means none.

    >>> from labkit import Tensor
    >>> print(ReduceSum()(Tensor([[1, 2], [3, 4]]), 0))
    [4 6]
    """

    keep_dims: bool = False
    skip_mode: bool = False

    def compute(self, x: torch.Tensor, axis: Axes = ()) -> torch.Tensor:
        if self.skip_mode and axis in ((), []):
            return x
        return reductions.total(x, axis, None, self.keep_dims).to(x.dtype)


class ReduceMean(Operator):
    """Average over axes, by default all."""

    keep_dims: bool = False

    def compute(self, x: torch.Tensor, axis: Axes = ()) -> torch.Tensor:
        return reductions.mean(x, axis, self.keep_dims)


class ReduceMax(Operator):
    """Take the maximum over axes, by default all."""

    keep_dims: bool = False

    def compute(self, x: torch.Tensor, axis: Axes = ()) -> torch.Tensor:
        return reductions.maximum(x, axis=reductions.as_axes(axis), keepdims=self.keep_dims)


class ReduceMin(Operator):
    """Take the minimum over axes, by default all."""

    keep_dims: bool = False

    def compute(self, x: torch.Tensor, axis: Axes = ()) -> torch.Tensor:
        return reductions.minimum(x, axis=reductions.as_axes(axis), keepdims=self.keep_dims)


class ArgMaxWithValue(Operator):
    """Return (index, maximum): the other way round from torch."""

    axis: int = 0
    keep_dims: bool = False

    def compute(self, x: torch.Tensor) -> Pair:
        return reductions.maximum(x, dim=self.axis, keepdims=self.keep_dims)[::-1]


class ArgMinWithValue(Operator):
    """Return (index, minimum)."""

    axis: int = 0
    keep_dims: bool = False

    def compute(self, x: torch.Tensor) -> Pair:
        return reductions.minimum(x, dim=self.axis, keepdims=self.keep_dims)[::-1]


class Argmax(Operator):
    """Return the position of the maximum, by default along the last axis and as int32."""

    axis: int = -1
    output_type: Any = dtypes.int32

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        wanted = dtypes.as_dtype(self.output_type, self.name, "output_type")
        return reductions.argmax(x, self.axis).to(wanted.torch)


class Argmin(Operator):
    """Return the position of the minimum, by default along the last axis and as int32."""

    axis: int = -1
    output_type: Any = dtypes.int32

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        wanted = dtypes.as_dtype(self.output_type, self.name, "output_type")
        return reductions.argmin(x, self.axis).to(wanted.torch)


class TopK(Operator):
    """Return (the k largest values, int32 indices) along the last axis."""

    sorted: bool = True

    def compute(self, x: torch.Tensor, k: int) -> Pair:
        return reductions.top_k(x, k, sorted=self.sorted)
