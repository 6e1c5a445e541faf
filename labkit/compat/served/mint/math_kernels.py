"""Kernels of `mint` that take by position what torch takes by name, or None where it takes none."""

from typing import Any

import torch


def argsort(
    input: torch.Tensor, dim: int = -1, descending: bool = False, stable: bool = False
) -> Any:
    return torch.argsort(input, dim=dim, descending=descending, stable=stable)


def cumsum(input: torch.Tensor, dim: int, dtype: Any = None) -> Any:
    return torch.cumsum(input, dim, dtype=dtype)


def cumprod(input: torch.Tensor, dim: int, dtype: Any = None) -> Any:
    return torch.cumprod(input, dim, dtype=dtype)


def prod(
    input: torch.Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    if dim is None:
        return torch.prod(input, dtype=dtype).reshape((1,) * input.dim() if keepdim else ())
    return torch.prod(input, dim, keepdim, dtype=dtype)


def median(input: torch.Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    return torch.median(input) if dim is None else torch.median(input, dim, keepdim)


def unique_consecutive(
    input: torch.Tensor,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    # Torch misreads these flags if they are given by position.
    flags = {"return_inverse": return_inverse, "return_counts": return_counts}
    return torch.unique_consecutive(input, **flags, dim=dim)


def histc(input: torch.Tensor, bins: int = 100, min: float = 0, max: float = 0) -> Any:
    floats = input if input.is_floating_point() else input.float()
    return torch.histc(floats, bins, min, max).to(input.dtype)


def cross(input: torch.Tensor, other: torch.Tensor, dim: int | None = None) -> Any:
    first_of_three = next((axis for axis, size in enumerate(input.shape) if size == 3), -1)
    return torch.linalg.cross(input, other, dim=first_of_three if dim is None else dim)


def meshgrid(*tensors: Any, indexing: str | None = None) -> Any:
    return torch.meshgrid(*tensors, indexing=indexing or "ij")


def roll(input: torch.Tensor, shifts: Any, dims: Any = None) -> Any:
    return torch.roll(input, shifts, () if dims is None else dims)


def reshape(input: torch.Tensor, shape: Any) -> Any:
    return input.reshape(shape.tolist() if isinstance(shape, torch.Tensor) else shape)


def squeeze(input: torch.Tensor, dim: Any) -> Any:
    return input.squeeze() if dim in ((), []) else input.squeeze(dim)


def softmax(input: torch.Tensor, dim: int, *, dtype: Any = None) -> Any:
    return torch.softmax(input, dim, dtype)


def addr(
    input: torch.Tensor, vec1: torch.Tensor, vec2: torch.Tensor, beta: float = 1, alpha: float = 1
) -> Any:
    return torch.addr(input, vec1, vec2, beta=beta, alpha=alpha)


def triangular_solve(
    b: torch.Tensor,
    A: torch.Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
) -> Any:
    matrix, is_upper = (A.mT, not upper) if transpose else (A, upper)
    solution = torch.linalg.solve_triangular(matrix, b, upper=is_upper, unitriangular=unitriangular)
    return solution, A.expand(*solution.shape[:-2], -1, -1).clone()


def item(input: torch.Tensor) -> Any:
    return input.item()


KERNELS = (
    *(argsort, cumsum, cumprod, prod, median, histc, cross, meshgrid, roll, softmax),
    *(reshape, squeeze, triangular_solve, unique_consecutive, item),
)
