"""Pooling down to a given size."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F

from labkit.kernels.reductions import Pair
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Floats, Ints
from labkit.ops.requirements import require_rank
from labkit.ops.settings import no_list
from labkit.runtime import checks


class _AdaptivePool(Operator):
    _axes: ClassVar[int] = 2
    output_size: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self, AdaptiveMaxPool2D):
            no_list(self.name, "output_size", self.output_size)
        _adaptive_sizes(self.name, self.output_size, (1,) * self._axes)

    def _arguments(self, x: torch.Tensor) -> tuple[torch.Tensor, Any]:
        return _adaptive(self.name, self._axes, x, self.output_size)


class AdaptiveAvgPool2D(_AdaptivePool):
    """Average down to a given height and width. None keeps that axis as it is."""

    def compute(self, x: Floats) -> torch.Tensor:
        return F.adaptive_avg_pool2d(*self._arguments(x))


class AdaptiveAvgPool3D(_AdaptivePool):
    """`AdaptiveAvgPool2D` for (N, C, D, H, W) volumes."""

    _axes = 3

    def compute(self, x: Floats) -> torch.Tensor:
        return F.adaptive_avg_pool3d(*self._arguments(x))


class AdaptiveMaxPool2D(_AdaptivePool):
    """Return (maxima down to a given size, their positions within each flattened channel)."""

    def compute(self, x: Floats) -> Pair:
        return F.adaptive_max_pool2d_with_indices(*self._arguments(x))


class AdaptiveMaxPool3D(Operator):
    """`AdaptiveMaxPool2D` for volumes, with the size as an input and int32 positions."""

    def compute(self, x: Floats, output_size: Ints) -> Pair:
        maxima, at = F.adaptive_max_pool3d_with_indices(*_adaptive(self.name, 3, x, output_size))
        return maxima, at.int()


def _adaptive_sizes(owner: str, sizes: Any, extent: tuple[int, ...]) -> tuple[int, ...]:
    sizes = sizes.tolist() if isinstance(sizes, torch.Tensor) else sizes
    if isinstance(sizes, tuple | list) and len(sizes) == len(extent):
        sizes = [old if new is None else new for new, old in zip(sizes, extent, strict=True)]
    return checks.int_tuple(owner, "output_size", sizes, len(extent), 1)


def _adaptive(owner: str, axes: int, x: torch.Tensor, sizes: Any) -> tuple[torch.Tensor, Any]:
    require_rank(owner, "input", x, axes + 1, axes + 2)
    return x, _adaptive_sizes(owner, sizes, x.shape[-axes:])


@function
def adaptive_avg_pool1d(input: Floats, output_size: int) -> torch.Tensor:
    """Average (N, C, L) sequences down to a given length."""
    return F.adaptive_avg_pool1d(*_adaptive("adaptive_avg_pool1d", 1, input, output_size))


@function
def adaptive_avg_pool2d(input: Floats, output_size: Any) -> torch.Tensor:
    """Average down to a given height and width. None keeps that axis as it is."""
    return F.adaptive_avg_pool2d(*_adaptive("adaptive_avg_pool2d", 2, input, output_size))


@function
def adaptive_avg_pool3d(input: Floats, output_size: Any) -> torch.Tensor:
    """`adaptive_avg_pool2d` for volumes."""
    return F.adaptive_avg_pool3d(*_adaptive("adaptive_avg_pool3d", 3, input, output_size))


@function
def adaptive_max_pool1d(input: Floats, output_size: int) -> torch.Tensor:
    """`adaptive_avg_pool1d` with the maximum."""
    return F.adaptive_max_pool1d(*_adaptive("adaptive_max_pool1d", 1, input, output_size))


@function
def adaptive_max_pool2d(input: Floats, output_size: Any, return_indices: bool = False) -> Any:
    """`adaptive_avg_pool2d` with the maximum. Indices count within each flattened channel."""
    arguments = _adaptive("adaptive_max_pool2d", 2, input, output_size)
    maxima, at = F.adaptive_max_pool2d_with_indices(*arguments)
    return (maxima, at) if return_indices else maxima


@function
def adaptive_max_pool3d(input: Floats, output_size: Any, return_indices: bool = False) -> Any:
    """`adaptive_max_pool2d` for volumes. As in MindSpore, indices are int32."""
    arguments = _adaptive("adaptive_max_pool3d", 3, input, output_size)
    maxima, at = F.adaptive_max_pool3d_with_indices(*arguments)
    return (maxima, at.int()) if return_indices else maxima
