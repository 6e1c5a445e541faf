"""Layers that pool down to a given size."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.layers.base import AXIS_NAMES, Layer
from labkit.ops.nn.fractional_pooling import fractional_max_pool2d, fractional_max_pool3d
from labkit.runtime import checks


class _AdaptivePool(Layer):
    _spatial_axes: int

    def __init__(self, output_size: int | tuple[int | None, ...]) -> None:
        super().__init__()
        sizes: Any = output_size
        if self._spatial_axes == 1:
            checks.integer(self._kind, "output_size", sizes, 1)
        elif isinstance(sizes, tuple | list):
            sizes = tuple(1 if size is None else size for size in sizes)
        checks.int_tuple(self._kind, "output_size", sizes, self._spatial_axes, 1)
        self.output_size: Any = output_size

    def _input_and_sizes(self, x: Tensor) -> tuple[torch.Tensor, Any]:
        data, axes, sizes = self._floats(x), self._spatial_axes, self.output_size
        if data.dim() - axes not in (1, 2):
            names = AXIS_NAMES[axes]
            self._wrong_shape(f"of shape (N, C, {names}) or (C, {names})", data)
        if axes == 1 and data.shape[-1] % sizes:
            self._wrong_shape(f"whose length is a multiple of {sizes}", data)
        if not isinstance(sizes, tuple | list):
            return data, (sizes,) * axes
        return data, [size or data.shape[axis] for axis, size in enumerate(sizes, -axes)]


class AdaptiveAvgPool2d(_AdaptivePool):
    """Average down to a given height and width. None keeps that axis as it is."""

    _spatial_axes = 2

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.adaptive_avg_pool2d(*self._input_and_sizes(x)))


class AdaptiveAvgPool1d(_AdaptivePool):
    """Average (N, C, L) sequences down to a given length, which must divide L."""

    _spatial_axes = 1

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.adaptive_avg_pool1d(*self._input_and_sizes(x)))


class AdaptiveAvgPool3d(_AdaptivePool):
    """`AdaptiveAvgPool2d` for (N, C, D, H, W) volumes."""

    _spatial_axes = 3

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.adaptive_avg_pool3d(*self._input_and_sizes(x)))


class AdaptiveMaxPool1d(_AdaptivePool):
    """`AdaptiveAvgPool1d` with the maximum."""

    _spatial_axes = 1

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.adaptive_max_pool1d(*self._input_and_sizes(x)))


class _AdaptiveMaxPool(_AdaptivePool):
    def __init__(
        self, output_size: int | tuple[int | None, ...], return_indices: bool = False
    ) -> None:
        super().__init__(output_size)
        self.return_indices = checks.flag(self._kind, "return_indices", return_indices)


class AdaptiveMaxPool2d(_AdaptiveMaxPool):
    """`AdaptiveAvgPool2d` with the maximum. Indices count within each flattened channel."""

    _spatial_axes = 2

    def construct(self, x: Tensor) -> Any:
        maxima, indices = F.adaptive_max_pool2d_with_indices(*self._input_and_sizes(x))
        return (wrap(maxima), wrap(indices)) if self.return_indices else wrap(maxima)


class AdaptiveMaxPool3d(_AdaptiveMaxPool):
    """`AdaptiveMaxPool2d` for (N, C, D, H, W) volumes. As in MindSpore, indices are int32."""

    _spatial_axes = 3

    def construct(self, x: Tensor) -> Any:
        maxima, indices = F.adaptive_max_pool3d_with_indices(*self._input_and_sizes(x))
        return (wrap(maxima), wrap(indices.int())) if self.return_indices else wrap(maxima)


class _FractionalMaxPool(Layer):
    _spatial_axes: int

    def __init__(
        self,
        kernel_size: int | tuple[int, ...],
        output_size: int | tuple[int, ...] | None = None,
        output_ratio: float | tuple[float, ...] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        checks.int_tuple(self._kind, "kernel_size", kernel_size, self._spatial_axes, 1)
        if output_size is None and output_ratio is None:
            raise ValueError(f"{self._kind}: give 'output_size' or 'output_ratio'.")
        self.kernel_size, self.output_size, self.output_ratio = (
            kernel_size,
            output_size,
            output_ratio,
        )
        self.return_indices = checks.flag(self._kind, "return_indices", return_indices)
        self._random_samples = _random_samples

    def construct(self, input: Tensor) -> Any:
        pool = fractional_max_pool2d if self._spatial_axes == 2 else fractional_max_pool3d
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return pool(input, *sizes, self.return_indices, self._random_samples)


class FractionalMaxPool2d(_FractionalMaxPool):
    """Take the maxima of windows at random places, as `ops.fractional_max_pool2d` does."""

    _spatial_axes = 2


class FractionalMaxPool3d(_FractionalMaxPool):
    """`FractionalMaxPool2d` for (N, C, D, H, W) volumes."""

    _spatial_axes = 3
