"""Sums of products on torch tensors, in the precision that the running cell asks for."""

from collections.abc import Callable
from typing import Any

import torch

from labkit.core.scope import scope
from labkit.kernels.precision import with_wide_sums
from labkit.runtime.dtypes import as_dtype


def multiplied(owner: str, kernel: Callable[..., torch.Tensor], *factors: Any) -> torch.Tensor:
    """Call a kernel such as `torch.matmul`. Only a half-precision cell may mix types."""
    first, precision = factors[0], scope.precision
    is_mixed = any(each.dtype is not first.dtype for each in factors)
    if (
        precision is not None
        and (is_mixed or precision.products is not precision.dtype)
        and all(each.is_floating_point() for each in factors)
    ):
        halves = [each.to(precision.products) for each in factors]
        return with_wide_sums(kernel, *halves).to(precision.dtype)
    if is_mixed:
        kinds = " and ".join(str(as_dtype(each.dtype)) for each in factors)
        raise TypeError(f"{owner} needs tensors of one type, but got {kinds}.")
    return with_wide_sums(kernel, *factors)


def require_axes(owner: str, least: int, most: int | None, *tensors: torch.Tensor) -> None:
    for each in tensors:
        if each.dim() < least or (most is not None and each.dim() > most):
            shapes = " and ".join(str(tuple(each.shape)) for each in tensors)
            wanted = least if least == most else f"at least {least}"
            raise ValueError(f"{owner} needs tensors of {wanted} axes, but got shapes {shapes}.")


def matmul(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Return the matrix product, as `numpy.matmul`."""
    return multiplied("matmul", torch.matmul, input, other)


def mm(input: torch.Tensor, mat2: torch.Tensor) -> torch.Tensor:
    """Multiply two matrices."""
    require_axes("mm", 2, 2, input, mat2)
    return multiplied("mm", torch.mm, input, mat2)


def bmm(input_x: torch.Tensor, mat2: torch.Tensor) -> torch.Tensor:
    """Multiply batches of matrices. The leading axes broadcast."""
    require_axes("bmm", 2, None, input_x, mat2)
    return multiplied("bmm", torch.matmul, input_x, mat2)


def mv(mat: torch.Tensor, vec: torch.Tensor) -> torch.Tensor:
    """Multiply a matrix by a vector."""
    return multiplied("mv", torch.mv, mat, vec)


def dot(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Sum over the last axis of `input` and the last but one of `other`, as `numpy.dot`."""
    axes = [-1], [max(other.dim() - 2, 0)]
    return contracted("dot", input, other, axes)


def inner(input: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """Sum products over the last axis of both."""
    return multiplied("inner", torch.inner, input, other)


def outer(input: torch.Tensor, vec2: torch.Tensor) -> torch.Tensor:
    """Return the matrix of products of two vectors' elements."""
    return torch.outer(input, vec2)


def contracted(owner: str, x: torch.Tensor, y: torch.Tensor, axes: Any) -> torch.Tensor:
    """Sum products over pairs of axes. Unlike in torch, a size of 1 does not broadcast."""
    sizes = [[each.size(axis) for axis in axes[side]] for side, each in enumerate((x, y))]
    if sizes[0] != sizes[1]:
        raise ValueError(
            f"{owner}: the axes {axes[0]} of shape {tuple(x.shape)} do not match "
            f"the axes {axes[1]} of shape {tuple(y.shape)}."
        )
    return multiplied(owner, lambda left, right: torch.tensordot(left, right, axes), x, y)


def addmm(
    input: torch.Tensor, mat1: torch.Tensor, mat2: torch.Tensor, *, beta: Any = 1, alpha: Any = 1
) -> torch.Tensor:
    """Return beta · input + alpha · mat1 mat2."""
    return _blend(input, beta, mm(mat1, mat2), alpha)


def addmv(
    input: torch.Tensor, mat: torch.Tensor, vec: torch.Tensor, *, beta: Any = 1, alpha: Any = 1
) -> torch.Tensor:
    """Return beta · input + alpha · mat vec."""
    return _blend(input, beta, mv(mat, vec), alpha)


def addr(
    x: torch.Tensor, vec1: torch.Tensor, vec2: torch.Tensor, *, beta: Any = 1, alpha: Any = 1
) -> torch.Tensor:
    """Return beta · x + alpha · outer(vec1, vec2)."""
    return _blend(x, beta, outer(vec1, vec2), alpha)


def baddbmm(
    input: torch.Tensor, batch1: torch.Tensor, batch2: torch.Tensor, beta: Any = 1, alpha: Any = 1
) -> torch.Tensor:
    """Return beta · input + alpha · bmm(batch1, batch2)."""
    require_axes("baddbmm", 2, None, batch1, batch2)
    return _blend(input, beta, bmm(batch1, batch2), alpha)


def addbmm(
    input: torch.Tensor,
    batch1: torch.Tensor,
    batch2: torch.Tensor,
    *,
    beta: Any = 1,
    alpha: Any = 1,
) -> torch.Tensor:
    """Return beta · input + alpha · the sum over the batch of bmm(batch1, batch2)."""
    require_axes("addbmm", 2, 3, batch1, batch2)
    if min(batch1.dim(), batch2.dim()) == 2:  # MindSpore then sums over the product's first axis.
        return _blend(input, beta, bmm(batch1, batch2).sum(0, dtype=batch1.dtype), alpha)
    return _blend(input, beta, contracted("addbmm", batch1, batch2, ([0, 2], [0, 1])), alpha)


def _blend(x: torch.Tensor, beta: Any, product: torch.Tensor, alpha: Any) -> torch.Tensor:
    return torch.add(x if beta == 1 else beta * x, product, alpha=alpha)
