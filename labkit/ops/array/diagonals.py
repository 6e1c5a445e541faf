"""Diagonals and triangles of matrices."""

import torch

from labkit.kernels import arrangement, method_forms
from labkit.ops.base import Operator, function
from labkit.ops.forms import calls
from labkit.runtime import checks


@function
def tril(input: torch.Tensor, diagonal: int = 0) -> torch.Tensor:
    """Zero what lies above a diagonal."""
    return arrangement.lower_triangle(_matrices("tril", input), diagonal)


@function
def triu(input: torch.Tensor, diagonal: int = 0) -> torch.Tensor:
    """Zero what lies below a diagonal."""
    return arrangement.upper_triangle(_matrices("triu", input), diagonal)


@function
def matrix_band_part(x: torch.Tensor, lower: int, upper: int) -> torch.Tensor:
    """Keep so many diagonals below and above the main one. Less than 0 keeps them all."""
    x = _matrices("matrix_band_part", x)
    x = x if lower < 0 else arrangement.upper_triangle(x, -lower)
    return x if upper < 0 else arrangement.lower_triangle(x, upper)


diag = function(method_forms.diag)


@function
def diagflat(input: torch.Tensor, offset: int = 0) -> torch.Tensor:
    """Make a matrix with all the elements on a diagonal."""
    return input.diagflat(offset)


@function
def diag_embed(
    input: torch.Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1
) -> torch.Tensor:
    """Make a matrix of each vector along the last axis, which lies on its diagonal."""
    return input.diag_embed(offset, dim1, dim2)


@function
def diagonal(input: torch.Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> torch.Tensor:
    """Return a diagonal of two axes, as the last axis."""
    return input.diagonal(offset, dim1, dim2)


@function
def block_diag(*inputs: torch.Tensor) -> torch.Tensor:
    """Set matrices along the diagonal of a larger one, with zeros elsewhere."""
    return torch.block_diag(*inputs)


class Tril(Operator):
    """Zero what lies above a diagonal."""

    diagonal: int = 0
    compute = calls(tril, "diagonal")


class Triu(Operator):
    """Zero what lies below a diagonal."""

    diagonal: int = 0
    compute = calls(triu, "diagonal")


class MatrixBandPart(Operator):
    """Keep a band, by (x, diagonals below, diagonals above). Less than 0 keeps them all."""

    compute = calls(matrix_band_part)


class Diag(Operator):
    """Spread a tensor of shape S over the diagonal of one of shape S + S."""

    compute = calls(diag)


class DiagPart(Operator):
    """Undo `Diag`."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        half = x.shape[: x.dim() // 2]
        if not half or x.shape != half * 2:
            raise ValueError(checks.complaint(self.name, "input_x", "of a shape S + S", x))
        return x.reshape(half.numel(), half.numel()).diagonal().reshape(half)


def _matrices(owner: str, x: torch.Tensor) -> torch.Tensor:
    if x.dim() < 2:
        raise ValueError(checks.complaint(owner, "x", "of rank 2 or more", x))
    return x
