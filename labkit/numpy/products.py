"""Products of vectors, matrices and tensors."""

import functools
from typing import Any, Literal

import torch
import torch.nn.functional as F

from labkit.kernels import arithmetic, linear_algebra
from labkit.numpy.arguments import Array, Arrays, Type, all_axes, common
from labkit.ops.base import function
from labkit.runtime import checks

_Mode = Literal["full", "same", "valid"]


def _product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    left, right = common(left, right)
    if left.is_floating_point() or left.is_complex():
        return arithmetic.matmul(left, right)
    return arithmetic.matmul(left.long(), right.long()).to(left.dtype)


def _contracted(a: torch.Tensor, b: torch.Tensor, of_a: Any, of_b: Any) -> torch.Tensor:
    of_a, of_b = all_axes("tensordot", a, of_a), all_axes("tensordot", b, of_b)
    if [a.shape[axis] for axis in of_a] != [b.shape[axis] for axis in of_b]:
        raise ValueError(
            f"Axes {of_a} of shape {tuple(a.shape)} do not match {of_b} of {tuple(b.shape)}."
        )
    count, kept = len(of_a), a.dim() - len(of_a)
    a, b = a.movedim(of_a, tuple(range(kept, a.dim()))), b.movedim(of_b, tuple(range(count)))
    rows, shared, columns = a.shape[:kept], b.shape[:count].numel(), b.shape[count:]
    found = _product(a.reshape(rows.numel(), shared), b.reshape(shared, columns.numel()))
    return found.reshape(rows + columns)


@function
def matmul(x1: Array, x2: Array, dtype: Type | None = None) -> torch.Tensor:
    """Multiply matrices. Leading axes broadcast."""
    return _product(x1, x2).to(dtype)


@function
def dot(a: Array, b: Array) -> torch.Tensor:
    """Sum products along the last axis of `a` and the last but one, or only one, of `b`."""
    return _contracted(a, b, -1, max(b.dim() - 2, 0)) if a.dim() and b.dim() else a * b


@function
def inner(a: Array, b: Array) -> torch.Tensor:
    """Sum products along the last axis of each."""
    return _contracted(a, b, -1, -1) if a.dim() and b.dim() else a * b


@function
def outer(a: Array, b: Array) -> torch.Tensor:
    """Multiply each element of `a` by each of `b`."""
    return a.reshape(-1, 1) * b.reshape(1, -1)


@function
def tensordot(a: Array, b: Array, axes: Any = 2) -> torch.Tensor:
    """Sum products along so many last axes of `a` and first of `b`, or along two lists of axes."""
    of_a, of_b = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    return _contracted(a, b, of_a, of_b)


@function
def multi_dot(arrays: Arrays) -> torch.Tensor:
    """Multiply two or more matrices, in the cheapest order."""
    if arrays[0].is_floating_point() or len(arrays) < 2:
        return torch.linalg.multi_dot(arrays)
    return functools.reduce(_product, arrays)


@function
def matrix_power(a: Array, n: int) -> torch.Tensor:
    """Multiply a square matrix by itself."""
    return linear_algebra.matrix_power(a, n)


@function
def kron(a: Array, b: Array) -> torch.Tensor:
    """Return the Kronecker product."""
    return torch.kron(a.contiguous(), b.contiguous())


@function
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> torch.Tensor:
    """Return cross products of vectors of 3, or of 2, elements."""
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    pair = common(a.movedim(axisa, -1), b.movedim(axisb, -1))
    if not (sizes := {each.shape[-1] for each in pair}) <= {2, 3}:
        raise ValueError(f"cross: vectors must have 2 or 3 elements, but have {sorted(sizes)}.")
    found = torch.linalg.cross(
        *torch.broadcast_tensors(*(F.pad(x, (0, 3 - x.shape[-1])) for x in pair))
    )
    return found[..., 2] if sizes == {2} else found.movedim(-1, axisc)


@function
def correlate(a: Array, v: Array, mode: _Mode = "valid") -> torch.Tensor:
    """Slide one vector along another, and sum the products. `v` is conjugated."""
    return _slid(a, v, mode, is_convolution=False)


@function
def convolve(a: Array, v: Array, mode: _Mode = "full") -> torch.Tensor:
    """`correlate` with the second vector reversed, and not conjugated."""
    return _slid(a, v, mode, is_convolution=True)


def _slid(a: torch.Tensor, v: torch.Tensor, mode: str, is_convolution: bool) -> torch.Tensor:
    a, v = torch.atleast_1d(a, v)
    for name, each in (("a", a), ("v", v)):
        if each.dim() != 1 or not len(each):
            raise ValueError(checks.complaint("convolve", name, "a vector with elements", each))
    windows = F.pad(a, (len(v) - 1, len(v) - 1)).unfold(0, len(v), 1)
    full = _product(windows, v.flip(0) if is_convolution else v.conj())
    shorter, longer = sorted((len(a), len(v)))
    if mode == "same":
        leans_right = not is_convolution and len(a) < len(v)
        return full.narrow(0, (shorter - 1 + leans_right) // 2, longer)
    return full if mode == "full" else full[shorter - 1 : longer]
