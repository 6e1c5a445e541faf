"""Order statistics, histograms and differences."""

from typing import Any

import torch

from labkit.kernels.precision import in_float32
from labkit.kernels.reductions import Pair
from labkit.runtime import checks
from labkit.runtime.devices import widened
from labkit.runtime.settings import is_classic


def median(input: torch.Tensor, axis: int = -1, keepdims: bool = False) -> Pair:
    """Return (median, its position) along an axis. Of two middle values, it takes the lower."""
    values, indices = input.median(axis, keepdims)
    return values, indices


def nanmedian(input: torch.Tensor, axis: int = -1, keepdims: bool = False) -> Pair:
    """As `median`, leaving NaN out."""
    values, indices = input.nanmedian(axis, keepdims)
    return values, indices


def kthvalue(input: torch.Tensor, k: int, axis: int = -1, keepdims: bool = False) -> Pair:
    """Return (the k-th smallest value, its position), counting from 1."""
    values, indices = input.kthvalue(k, axis, keepdims)
    return values, indices


def shared_among_equals(x: torch.Tensor, picked: torch.Tensor) -> torch.Tensor:
    """Return what was picked along the last axis. All that equal it share its gradient."""
    if not picked.requires_grad:
        return picked
    is_equal = x == picked.unsqueeze(-1)
    nothing = (x - x.detach()).where(is_equal & x.isfinite(), 0)
    return picked.detach() + nothing.sum(-1) / is_equal.sum(-1).clamp_min(1)


def quantile(
    input: torch.Tensor, q: Any, axis: int | None = None, keepdims: bool = False
) -> torch.Tensor:
    """Return quantiles, interpolating linearly."""
    return input.quantile(q, axis, keepdims)


def nanquantile(
    input: torch.Tensor, q: Any, axis: int | None = None, keepdims: bool = False
) -> torch.Tensor:
    """As `quantile`, leaving NaN out."""
    return input.nanquantile(q, axis, keepdims)


def msort(input: torch.Tensor) -> torch.Tensor:
    """Sort along the first axis."""
    return input.msort()


def histc(input: torch.Tensor, bins: int = 100, min: float = 0.0, max: float = 0.0) -> torch.Tensor:
    """Count the values in equal bins from `min` to `max`; if both are 0, over all values."""
    checks.integer("histc", "bins", bins, minimum=1)
    wide = input.detach() if input.dtype is torch.float32 else widened(input.detach())
    return wide.histc(bins, min, max).to(torch.int32 if is_classic() else input.dtype)


def bincount(
    input: torch.Tensor, weights: torch.Tensor | None = None, minlength: int = 0
) -> torch.Tensor:
    """Count each of 0, 1, 2..., or sum its weights. As in MindSpore, counts are float32."""
    found = input.bincount(weights, minlength)
    return found.float() if weights is None else found.to(weights.dtype)


def diff(
    x: torch.Tensor,
    n: int = 1,
    axis: int = -1,
    prepend: torch.Tensor | None = None,
    append: torch.Tensor | None = None,
) -> torch.Tensor:
    """Return the n-th differences of neighbours."""
    return x.diff(n, axis, prepend, append)


def cov(
    input: torch.Tensor,
    *,
    correction: int = 1,
    fweights: torch.Tensor | None = None,
    aweights: torch.Tensor | None = None,
) -> torch.Tensor:
    """Return the covariance matrix of the rows."""

    def estimate(x: torch.Tensor, weights: torch.Tensor | None) -> torch.Tensor:
        return x.cov(correction=correction, fweights=fweights, aweights=weights)

    return in_float32(estimate, input, aweights)
