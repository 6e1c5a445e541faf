"""Figures taken of single tensors. None draws a random number, or changes what it reads."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.tensor import Tensor, to_torch
from labkit.runtime.devices import has_float64
from labkit.runtime.dtypes import Array

BINS = 40
_MOST_IN_A_HISTOGRAM = 4096


def floats_in(nest: Any) -> Iterator[torch.Tensor]:
    """Yield the floating-point tensors of a nest, in order."""
    if isinstance(nest, Tensor):
        nest = nest._data
    if isinstance(nest, torch.Tensor):
        if nest.is_floating_point() and not nest.is_nested and nest.numel():
            yield nest
    elif isinstance(nest, tuple | list | dict):
        for item in nest.values() if isinstance(nest, dict) else nest:
            yield from floats_in(item)


def tensors_of(nest: Any) -> Iterator[torch.Tensor]:
    """Yield the dense tensors of a nest, of either kind, as torch's."""
    if isinstance(nest, Tensor | torch.Tensor):
        tensor = to_torch(nest)
        if tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_complex()):
            yield tensor
    elif isinstance(nest, tuple | list | dict):
        for item in nest.values() if isinstance(nest, dict) else nest:
            yield from tensors_of(item)


def readable(tensor: torch.Tensor) -> torch.Tensor:
    """Return values off the record, dense, and in float32 or better."""
    tensor = tensor.detach()
    tensor = tensor.coalesce().values() if tensor.is_sparse else tensor
    return tensor.float() if tensor.element_size() < 4 else tensor


def norm(tensors: Sequence[torch.Tensor]) -> float:
    """Return the norm of all elements, even where their squares underflow or overflow."""
    return math.hypot(*map(_norm, tensors))


def count_not_finite(tensors: Sequence[torch.Tensor]) -> int:
    return sum(tensor.numel() - int(tensor.isfinite().sum()) for tensor in tensors)


def moments(values: torch.Tensor) -> tuple[int, float, float]:
    """Return the count, the mean and the sum of squared deviations of the finite elements."""
    mean = values.mean().item()
    if not math.isfinite(mean):
        values = values[values.isfinite()].cpu().double()
        mean = values.mean().item()
    if not values.numel():
        return 0, 0.0, 0.0
    spread = _norm(values - mean)
    return values.numel(), mean, spread * spread


def excerpt(values: torch.Tensor, total: int | None = None) -> Array:
    """Return evenly spaced elements: this tensor's share of a histogram of `total` elements."""
    stride = math.ceil((total or values.numel()) / _MOST_IN_A_HISTOGRAM)
    while math.gcd(stride, values.numel()) > 1:  # Or it would always meet the same few units.
        stride += 1
    if not values.is_contiguous():  # In the order of memory, so that channels-last needs no copy.
        values = values.permute(sorted(range(values.dim()), key=values.stride, reverse=True))
    return values.reshape(-1)[::stride].numpy(force=True).astype(np.float64)


def histogram(excerpts: Sequence[Array]) -> tuple[Array, tuple[float, float]]:
    """Return the finite values' shares in `BINS` equal bins, and the ends of the range."""
    values = np.concatenate(excerpts) if excerpts else np.empty(0)
    values = values[np.isfinite(values)]
    if not values.size:
        return np.zeros(BINS), (math.nan, math.nan)
    low, high = values.min(), values.max()
    if low == high:
        margin = abs(low) / 2 or 0.5
        low, high = low - margin, high + margin
    bins = np.minimum(((values - low) / (high - low) * BINS).astype(np.intp), BINS - 1)
    return np.bincount(bins, minlength=BINS) / values.size, (low, high)


def peak_of_each_unit(output: torch.Tensor, axis: int) -> Array:
    others = [each for each in range(output.dim()) if each != axis % output.dim()]
    return (output.amax(others) if others else output).numpy(force=True)


def _norm(tensor: torch.Tensor) -> float:
    found = torch.linalg.vector_norm(tensor).item()
    if 1e-15 < found < math.inf or tensor.dtype is torch.float64:
        return found
    tensor = tensor if has_float64(tensor.device) else tensor.cpu()
    return torch.linalg.vector_norm(tensor, dtype=torch.float64).item()
