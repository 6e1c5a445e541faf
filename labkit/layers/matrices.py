"""Layers on the matrices in a tensor's last two axes."""

import torch

from labkit.core.products import multiplied
from labkit.core.tensor import Tensor, wrap
from labkit.kernels.arrangement import can_broadcast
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
        if (
            not (left.dim() and right.dim())
            or left.shape[-1] != right.shape[-min(2, right.dim())]
            or not can_broadcast(left.shape[:-2], right.shape[:-2])
        ):
            self._wrong_shape(f"that can multiply x1 of shape {tuple(first.shape)}", second, "x2")
        return wrap(multiplied(self._label, torch.matmul, left, right))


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
