"""Norms and distances."""

import math
from typing import Any

import torch

from labkit.kernels.arithmetic import inexact
from labkit.kernels.precision import in_float32
from labkit.kernels.reductions import Axes, as_axes
from labkit.runtime.dtypes import as_dtype


def norm(
    A: torch.Tensor,
    ord: Any = None,
    dim: Axes = None,
    keepdim: bool = False,
    *,
    dtype: Any = None,
) -> torch.Tensor:
    """Return a vector or matrix norm, as `numpy.linalg.norm`: by default √Σx² of all elements.

    A numeric `ord` without `dim` treats a tensor of three or more axes as one vector.
    """
    x, axes = _measurable("norm", A, dtype), as_axes(dim)
    if isinstance(ord, str) and len(axes or x.shape) == 1:
        raise TypeError(f"norm: the 'ord' of a vector must be a number, but got {ord!r}.")
    if axes and len({axis % max(x.dim(), 1) for axis in axes}) < len(axes):
        raise ValueError(f"norm: 'dim' must name different axes of {tuple(x.shape)}, but is {dim}.")
    if ord in (math.inf, -math.inf) and len(axes or x.shape) == 1 and x.numel():
        extreme = torch.max if ord > 0 else torch.min  # The first of equals gets the gradient.
        return extreme(x.abs(), axes[0] if axes else 0, keepdim)[0]
    if not isinstance(ord, str) and (ord is None or len(axes or x.shape) != 2):
        return torch.linalg.vector_norm(x, 2 if ord is None else ord, axes, keepdim)
    return in_float32(torch.linalg.norm, x, ord, axes, keepdim)


def vector_norm(
    x: torch.Tensor, ord: float = 2, axis: Axes = None, keepdims: bool = False, *, dtype: Any = None
) -> torch.Tensor:
    """Return (Σ|x|^ord)^(1/ord) over axes, by default all."""
    x = _measurable("vector_norm", x, dtype)
    return torch.linalg.vector_norm(x, ord, as_axes(axis), keepdims)


def matrix_norm(
    A: torch.Tensor,
    ord: Any = "fro",
    axis: Axes = (-2, -1),
    keepdims: bool = False,
    *,
    dtype: Any = None,
) -> torch.Tensor:
    """Return a norm of the matrices that two axes span."""
    x = _measurable("matrix_norm", A, dtype)
    return in_float32(torch.linalg.matrix_norm, x, ord, as_axes(axis), keepdims)


def renorm(input: torch.Tensor, p: float, axis: int, maxnorm: float) -> torch.Tensor:
    """Scale down each slice along `axis` whose p-norm exceeds `maxnorm`."""
    return input.renorm(p, axis, maxnorm)


def cdist(x1: torch.Tensor, x2: torch.Tensor, p: float = 2.0) -> torch.Tensor:
    """Return the p-norm distance from each row of `x1` to each row of `x2`."""
    # By way of a matrix product, small distances would be lost to rounding.
    return in_float32(torch.cdist, x1, x2, p, "donot_use_mm_for_euclid_dist")


def pdist(input: torch.Tensor, p: float = 2.0) -> torch.Tensor:
    """Return the p-norm distances between rows (0, 1), (0, 2), ..., (1, 2), ..."""
    first, second = torch.triu_indices(input.size(-2), input.size(-2), 1, device=input.device)
    return cdist(input, input, p)[..., first, second]


def dist(input: torch.Tensor, other: torch.Tensor, p: float = 2) -> torch.Tensor:
    """Return the p-norm of input − other."""
    return vector_norm(input - other, p)


def lp_norm(x: torch.Tensor, axis: Axes, p: int, keepdims: bool, epsilon: float) -> torch.Tensor:
    """Return a vector norm that is at least `epsilon`. The extremes of int32 stand for ±inf."""
    order = math.copysign(math.inf, p) if abs(p) >= 2**31 - 1 else p
    return vector_norm(x, order, axis, keepdims).clamp_min(epsilon)


def _measurable(owner: str, x: torch.Tensor, dtype: Any) -> torch.Tensor:
    return inexact(x if dtype is None else x.to(as_dtype(dtype, owner).torch))
