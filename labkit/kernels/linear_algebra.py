"""Inverses, determinants and factors of matrices. Leading axes are a batch."""

from typing import Any, Literal

import torch

from labkit.kernels.precision import on_host
from labkit.kernels.reductions import Pair


def inverse(input: torch.Tensor) -> torch.Tensor:
    """Invert square matrices."""
    return torch.linalg.inv(input)


def det(input: torch.Tensor) -> torch.Tensor:
    """Return determinants."""
    return torch.linalg.det(input)


def slogdet(input: torch.Tensor) -> Pair:
    """Return (sign, logarithm of the absolute value) of determinants."""
    return tuple(torch.linalg.slogdet(input))


def logdet(input: torch.Tensor) -> torch.Tensor:
    """Return the logarithms of determinants."""
    return input.logdet()


def matrix_power(input: torch.Tensor, n: int) -> torch.Tensor:
    """Multiply square matrices by themselves; for a negative `n`, their inverses."""
    return (
        input.matrix_power(n)
        if input.is_floating_point()
        else on_host(torch.matrix_power, input, n)
    )


def cholesky(input_x: torch.Tensor, upper: bool = False) -> torch.Tensor:
    """Return the triangular L with L Lᵀ = input_x, or with `upper` its transpose."""
    return torch.linalg.cholesky(input_x, upper=upper)


def cholesky_inverse(input_x: torch.Tensor, upper: bool = False) -> torch.Tensor:
    """Invert the matrix that has this Cholesky factor."""
    return input_x.cholesky_inverse(upper)


def cholesky_solve(input: torch.Tensor, input2: torch.Tensor, upper: bool = False) -> torch.Tensor:
    """Solve A x = input, where `input2` is the Cholesky factor of A."""
    return input.cholesky_solve(input2, upper)


def svd(input: torch.Tensor, full_matrices: bool = False, compute_uv: bool = True) -> Any:
    """Return (s, u, v) with input = u diag(s) vᵀ: **s comes first**. Without `compute_uv`, s."""
    if not compute_uv:
        return torch.linalg.svdvals(input)
    u, s, vh = torch.linalg.svd(input, full_matrices)
    return s, u, vh.mH.resolve_conj()


def qr(input: torch.Tensor, mode: Literal["reduced", "complete"] = "reduced") -> Pair:
    """Return (orthogonal q, upper triangular r) with input = q r."""
    return tuple(torch.linalg.qr(input, mode))


def cross(input: torch.Tensor, other: torch.Tensor, dim: int | None = None) -> torch.Tensor:
    """Return cross products, by default along the first axis of size 3."""
    if dim is None and 3 not in input.shape:
        raise ValueError(f"cross needs an axis of size 3, but got shape {tuple(input.shape)}.")
    return torch.linalg.cross(input, other, dim=input.shape.index(3) if dim is None else dim)
