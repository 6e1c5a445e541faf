"""Layers on the matrices in a tensor's last two axes."""

from typing import Any

import torch

from labkit.core.initializer import Uniform
from labkit.core.tensor import Tensor, wrap
from labkit.kernels import arithmetic
from labkit.kernels.precision import in_float32
from labkit.layers.base import Layer
from labkit.runtime import checks, dtypes


class MatMul(Layer):
    """The matrix product, broadcast as in NumPy. A vector is never transposed."""

    def __init__(self, transpose_x1: bool = False, transpose_x2: bool = False) -> None:
        super().__init__()
        self.transpose_x1 = checks.boolean(self._kind, "transpose_x1", transpose_x1)
        self.transpose_x2 = checks.boolean(self._kind, "transpose_x2", transpose_x2)

    def construct(self, x1: Tensor, x2: Tensor) -> Tensor:
        first, second = self._tensor(x1, "x1"), self._tensor(x2, "x2")
        left = first.mT if self.transpose_x1 and first.dim() > 1 else first
        right = second.mT if self.transpose_x2 and second.dim() > 1 else second
        batches = zip(reversed(left.shape[:-2]), reversed(right.shape[:-2]), strict=False)
        if (
            not (left.dim() and right.dim())
            or left.shape[-1] != right.shape[-min(2, right.dim())]
            or any(a != b and 1 not in (a, b) for a, b in batches)
        ):
            self._wrong_shape(f"that can multiply x1 of shape {tuple(first.shape)}", second, "x2")
        return wrap(arithmetic.matmul(left, right))


class BiDense(Layer):
    """x₁ᵀ·weight[k]·x₂ + bias[k] for each output k. Both start within ±1/√in1_channels."""

    def __init__(
        self,
        in1_channels: int,
        in2_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        self.in1_channels = checks.integer(self._kind, "in1_channels", in1_channels, 1)
        self.in2_channels = checks.integer(self._kind, "in2_channels", in2_channels, 1)
        self.out_channels = checks.integer(self._kind, "out_channels", out_channels, 1)
        default = Uniform(in1_channels**-0.5)
        weight, bias = (default if init is None else init for init in (weight_init, bias_init))
        shape = out_channels, in1_channels, in2_channels
        self._add_weight_and_bias(shape, weight, bias, has_bias, dtype)

    def construct(self, input1: Tensor, input2: Tensor) -> Tensor:
        weight = self.weight._data
        first, second = (
            self._floats(input1, weight, "input1"),
            self._floats(input2, weight, "input2"),
        )
        if first.shape[-1:] != (self.in1_channels,):
            self._wrong_shape(f"whose last axis has size {self.in1_channels}", first, "input1")
        if second.shape != (shape := (*first.shape[:-1], self.in2_channels)):
            self._wrong_shape(f"of shape {shape}", second, "input2")
        output = torch.einsum("...i,kij,...j->...k", first, weight, second)
        return wrap(output if self.bias is None else output + self.bias._data)


class _OnMatrices(Layer):
    def _matrices(self, value: Tensor) -> torch.Tensor:
        data = self._tensor(value)
        if data.dim() < 2:
            self._wrong_shape("with two axes or more", data)
        return data

    def _square(self, value: Tensor) -> torch.Tensor:
        data = self._floats(self._matrices(value))
        if data.shape[-1] != data.shape[-2]:
            self._wrong_shape("of square matrices", data)
        return data


class MatInverse(_OnMatrices):
    """The inverse of each matrix."""

    def construct(self, a: Tensor) -> Tensor:
        return wrap(in_float32(torch.linalg.inv, self._square(a)))


class MatDet(_OnMatrices):
    """The determinant of each matrix."""

    def construct(self, a: Tensor) -> Tensor:
        return wrap(in_float32(torch.linalg.det, self._square(a)))


class Tril(_OnMatrices):
    """Zero what lies above the diagonal `k`."""

    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return wrap(self._matrices(x).tril(checks.integer(self._label, "k", k)))


class Triu(_OnMatrices):
    """Zero what lies below the diagonal `k`."""

    def construct(self, x: Tensor, k: int = 0) -> Tensor:
        return wrap(self._matrices(x).triu(checks.integer(self._label, "k", k)))


class MatrixDiag(Layer):
    """Turn each vector along the last axis into a diagonal matrix."""

    def construct(self, input_x: Tensor) -> Tensor:
        data = self._tensor(input_x)
        self._require_axis(data, 0)
        return wrap(data.diag_embed())


class MatrixDiagPart(_OnMatrices):
    """The diagonal of each matrix."""

    def construct(self, input_x: Tensor) -> Tensor:
        return wrap(self._matrices(input_x).diagonal(0, -2, -1).clone())


class MatrixSetDiag(_OnMatrices):
    """Return the matrices with their diagonals replaced."""

    def construct(self, input_x: Tensor, diagonal: Tensor) -> Tensor:
        data, values = self._matrices(input_x), self._tensor(diagonal, "diagonal")
        if values.dtype is not data.dtype:
            self._wrong_dtype(dtypes.as_dtype(data.dtype), values, "diagonal")
        if values.shape != (shape := (*data.shape[:-2], min(data.shape[-2:]))):
            self._wrong_shape(f"of shape {shape}", values, "diagonal")
        return wrap(data.diagonal_scatter(values, 0, -2, -1))
