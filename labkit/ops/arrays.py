"""Operators that make, describe, convert and rearrange tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.tensor import Tensor, to_torch
from labkit.kernels import arranging
from labkit.kernels.arithmetic import is_integer
from labkit.kernels.arranging import Pieces
from labkit.ops.base import Operator
from labkit.ops.inputs import ElementType, Stored, Tensors
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import compute_device


class Shape(Operator):
    """Return a tensor's shape, as a tuple."""

    def compute(self, x: torch.Tensor) -> tuple[int, ...]:
        return tuple(x.shape)


class DType(Operator):
    """Return a tensor's element type."""

    def compute(self, x: Tensor) -> dtypes.DType:
        return x.dtype


class Cast(Operator):
    """Convert a tensor, or a number, to a type."""

    def compute(self, x: Stored, dtype: ElementType) -> torch.Tensor:
        return x.to(dtype) if isinstance(x, torch.Tensor) else Tensor(x, dtype)._data


class Fill(Operator):
    """Make a tensor of (type, shape, value).

    >>> print(Fill()(dtypes.float32, (2,), 3))
    [3. 3.]
    """

    def compute(self, dtype: Any, shape: Sequence[int], value: Any) -> torch.Tensor:
        wanted = dtypes.as_dtype(dtype, self.name).torch
        checks.instance(self.name, "shape", shape, tuple)
        if isinstance(value, torch.Tensor):
            return arranging.broadcast_to(arranging.reshape(value, ()).to(wanted), shape).clone()
        return torch.full(shape, value, dtype=wanted, device=compute_device())


class OnesLike(Operator):
    """Return ones of a tensor's shape and type."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ones_like(x)


class ZerosLike(Operator):
    """Return zeros of a tensor's shape and type."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return torch.zeros_like(x)


class OneHot(Operator):
    """Encode (indices, depth, on value, off value) along a new axis.

    An index that names no class, such as −1, gives a row that is all off.
    """

    axis: int = -1

    def compute(
        self, indices: torch.Tensor, depth: Any, on_value: Any, off_value: Any
    ) -> torch.Tensor:
        if not is_integer(indices.dtype):
            got = dtypes.as_dtype(indices.dtype)
            raise TypeError(f"{self.name}: 'indices' must be integers, but got {got}.")
        checks.integer(self.name, "axis", self.axis, -1, indices.dim())
        depth = depth.item() if isinstance(depth, torch.Tensor) else depth
        classes = torch.arange(checks.integer(self.name, "depth", depth, 0), device=indices.device)
        is_on = (indices.long().unsqueeze(-1) == classes).movedim(-1, self.axis)
        return torch.where(is_on, to_torch(on_value), to_torch(off_value))


class Reshape(Operator):
    """Give the elements another shape, in which one size may be −1."""

    def compute(self, x: torch.Tensor, shape: Sequence[int] | torch.Tensor) -> torch.Tensor:
        return arranging.reshape(x, shape.tolist() if isinstance(shape, torch.Tensor) else shape)


class Transpose(Operator):
    """Put the axes in the given order."""

    def compute(self, x: torch.Tensor, order: Sequence[int]) -> torch.Tensor:
        return arranging.permute(x, order)


class Concat(Operator):
    """Join a sequence of tensors along an axis."""

    axis: int = 0

    def compute(self, tensors: Tensors) -> torch.Tensor:
        try:
            return torch.cat(tensors, self.axis)
        except (RuntimeError, IndexError) as error:
            shapes = [tuple(each.shape) for each in tensors]
            raise ValueError(
                f"{self.name}: shapes must differ only along axis {self.axis}, but got {shapes}."
            ) from error


class Split(Operator):
    """Cut into `output_num` equal pieces. The function `split` takes their size instead."""

    axis: int = 0
    output_num: int = 1

    def compute(self, x: torch.Tensor) -> Pieces:
        size = x.size(self.axis)
        if self.output_num < 1 or size % self.output_num:
            expected = f"a divisor of {size}, the size of axis {self.axis}"
            raise ValueError(checks.complaint(self.name, "output_num", expected, self.output_num))
        return x.tensor_split(self.output_num, self.axis)


class Gather(Operator):
    """Pick slices by (x, indices, axis), as NumPy's `take` does. This is not torch's `gather`."""

    batch_dims: int = 0

    def compute(self, x: torch.Tensor, indices: torch.Tensor, axis: int) -> torch.Tensor:
        checks.unsupported(self.name, batch_dims=self.batch_dims or None)
        return arranging.gather(x, indices, axis)


class Slice(Operator):
    """Cut out a block by (x, where it begins, its size). A size of −1 means the rest."""

    def compute(self, x: torch.Tensor, begin: Sequence[int], size: Sequence[int]) -> torch.Tensor:
        begin = checks.int_tuple(self.name, "begin", begin, x.dim(), 0)
        size = checks.int_tuple(self.name, "size", size, x.dim(), -1)
        for axis, (start, length) in enumerate(zip(begin, size, strict=True)):
            x = arranging.narrow(x, axis, start, x.size(axis) - start if length < 0 else length)
        return x


def split(tensor: Tensor, split_size_or_sections: Any, axis: int = 0) -> tuple[Tensor, ...]:
    """Cut into pieces of one size, the last perhaps smaller, or of the listed sizes."""
    return checks.instance("split", "tensor", tensor, Tensor).split(split_size_or_sections, axis)


def cast(input: Any, dtype: Any) -> Tensor:
    """Convert a tensor, or a number, to a type."""
    return Cast()(input, dtype)


def fill(type: Any, shape: tuple[int, ...], value: Any) -> Tensor:
    """Make a tensor full of one value."""
    return Fill()(type, shape, value)
