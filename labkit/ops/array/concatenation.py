"""Joining tensors, and cutting one into pieces."""

from typing import Any

import torch

from labkit.core import dialect
from labkit.kernels import arrangement
from labkit.kernels.arrangement import Pieces
from labkit.kernels.selection import from_start
from labkit.ops.base import Operator, function
from labkit.ops.forms import alias, also_spelled, calls
from labkit.ops.inputs import IntOrInts, Ints, Tensors
from labkit.runtime import checks
from labkit.runtime.dtypes import as_dtype


@also_spelled(input_x="tensors")
@function
def concat(tensors: Tensors, axis: int = 0) -> torch.Tensor:
    """Join tensors along one of their axes. Integers do not join floating-point numbers."""
    try:
        return torch.cat(_of_one_kind("concat", tensors), axis)
    except (RuntimeError, IndexError) as error:
        shapes = [tuple(each.shape) for each in tensors]
        raise ValueError(
            f"concat: shapes must differ only along axis {axis}, but got {shapes}."
        ) from error


@also_spelled(input_x="tensors")
@function
def stack(tensors: Tensors, axis: int = 0) -> torch.Tensor:
    """Join tensors of one shape along a new axis."""
    axis = from_start("stack", axis, tensors[0].dim() + 1)
    if any(each.shape != tensors[0].shape for each in tensors):
        shapes = sorted({tuple(each.shape) for each in tensors})
        raise ValueError(f"stack: the tensors must be of one shape, but got {shapes}.")
    return torch.stack(_of_one_kind("stack", tensors), axis)


@function
def hstack(tensors: Tensors) -> torch.Tensor:
    """Join along the second axis, or along the only one."""
    return torch.hstack(tensors)


@function
def vstack(inputs: Tensors) -> torch.Tensor:
    """Join along the first axis. Vectors count as rows."""
    return torch.vstack(inputs)


@also_spelled(tensors="inputs")
@also_spelled(inputs="tensors")
@function
def dstack(tensors: Tensors) -> torch.Tensor:
    """Join along the third axis."""
    return torch.dstack(tensors)


@function
def column_stack(tensors: Tensors) -> torch.Tensor:
    """Join along the second axis. Vectors count as columns."""
    return torch.column_stack(tensors)


@function
def unstack(input_x: torch.Tensor, axis: int = 0) -> Pieces:
    """Return the slices along an axis."""
    return input_x.unbind(from_start("unstack", axis, input_x.dim()))


@also_spelled(input_x="tensor")
@function
def split(
    tensor: torch.Tensor,
    split_size_or_sections: IntOrInts | None = None,
    axis: int = 0,
    *,
    output_num: int | None = None,
) -> Pieces:
    """Cut into pieces of one size, the last perhaps smaller, or of the listed sizes.

    `output_num` asks for so many equal pieces instead, as in MindSpore 1.
    """
    if split_size_or_sections is not None and output_num is None:
        return arrangement.split(tensor, split_size_or_sections, axis)
    if split_size_or_sections is None and output_num is not None:
        return Split(axis, output_num).compute(tensor)
    raise TypeError("split: give either 'split_size_or_sections' or 'output_num'.")


@function
def chunk(input: torch.Tensor, chunks: int, axis: int = 0) -> Pieces:
    """Cut into at most `chunks` pieces."""
    return arrangement.chunk(input, chunks, axis)


@function
def tensor_split(input: torch.Tensor, indices_or_sections: IntOrInts, axis: int = 0) -> Pieces:
    """Cut into so many nearly equal pieces, or at the listed positions."""
    return input.tensor_split(indices_or_sections, axis)


@function
def vsplit(input: torch.Tensor, indices_or_sections: IntOrInts) -> Pieces:
    """`tensor_split` along the first axis."""
    return input.tensor_split(indices_or_sections, 0)


@function
def hsplit(input: torch.Tensor, indices_or_sections: IntOrInts) -> Pieces:
    """`tensor_split` along the second axis."""
    return input.tensor_split(indices_or_sections, 1)


@function
def dsplit(input: torch.Tensor, indices_or_sections: IntOrInts) -> Pieces:
    """`tensor_split` along the third axis."""
    return input.tensor_split(indices_or_sections, 2)


cat = concat
row_stack = alias(vstack, "tensors")
unbind = alias(unstack, "input dim")


class Concat(Operator):
    """Join a sequence of tensors along one of their axes."""

    axis: int = 0
    compute = calls(concat, "axis")

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        is_empty = inputs and isinstance(inputs[0], tuple) and not inputs[0]
        if is_empty and (excused := dialect.current.empty_concat()) is not None:
            return excused
        return super().__call__(*inputs, **named)


class ParallelConcat(Operator):
    """Join tensors of one shape, whose first axis has size 1, along that axis."""

    def compute(self, values: Tensors) -> torch.Tensor:
        if any(each.shape[:1] != (1,) for each in values):
            raise ValueError(f"{self.name}: the first axis of each tensor must have size 1.")
        return torch.cat(_of_one_kind(self.name, values))


class Stack(Operator):
    """Join a sequence of tensors of one shape along a new axis."""

    axis: int = 0
    compute = calls(stack, "axis")


class Unstack(Operator):
    """Return the slices along an axis, of which there must be `num` if it is given."""

    axis: int = 0
    num: int | None = None

    def compute(self, x: torch.Tensor) -> Pieces:
        pieces = x.unbind(from_start(self.name, self.axis, x.dim()))
        if self.num not in (None, len(pieces)):
            raise ValueError(checks.complaint(self.name, "num", str(len(pieces)), self.num))
        return pieces


class Split(Operator):
    """Cut into `output_num` equal pieces. The function `split` takes their size instead."""

    axis: int = 0
    output_num: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer(self.name, "output_num", self.output_num, 1)

    def compute(self, x: torch.Tensor) -> Pieces:
        size = x.size(self.axis)
        if size % self.output_num:
            expected = f"a divisor of {size}, the size of axis {self.axis}"
            raise ValueError(checks.complaint(self.name, "output_num", expected, self.output_num))
        return x.tensor_split(self.output_num, self.axis)


class SplitV(Operator):
    """Cut into `num_split` pieces of the listed sizes, one of which may be −1 for the rest."""

    size_splits: Ints
    split_dim: int
    num_split: int

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.int_tuple(self.name, "size_splits", self.size_splits, self.num_split, -1)

    def compute(self, x: torch.Tensor) -> Pieces:
        rest = x.size(self.split_dim) - sum(self.size_splits) - 1
        sizes = [rest if size == -1 else size for size in self.size_splits]
        return arrangement.split(x, sizes, self.split_dim)


def _of_one_kind(owner: str, tensors: list[Any]) -> list[torch.Tensor]:
    types = {each.dtype for each in tensors}
    if len(types) > 1 and len({each.is_floating_point for each in types}) > 1:
        listed = ", ".join(str(as_dtype(each.dtype)) for each in tensors)
        raise TypeError(f"{owner}: the tensors must be of one type, but are {listed}.")
    return tensors
