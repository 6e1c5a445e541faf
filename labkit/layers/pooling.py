"""Pooling layers."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.windows import average_pool, max_pool
from labkit.layers.base import AXIS_NAMES, Layer
from labkit.layers.sliding import SlidingLayer
from labkit.runtime import checks

Sizes = int | tuple[int, ...]


class _Pool(SlidingLayer):
    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None,
        pad_mode: str,
        padding: Sizes,
        dilation: Sizes,
        ceil_mode: bool,
        data_format: str,
    ) -> None:
        kernel_size, padding, dilation = map(_for_all_axes, (kernel_size, padding, dilation))
        stride = kernel_size if stride is None else _for_all_axes(stride)
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, data_format)
        self.ceil_mode = checks.boolean(self._kind, "ceil_mode", ceil_mode)
        margins = self._read_padding(self.padding)
        if any(2 * m[0] > k for m, k in zip(margins, self.kernel_size, strict=True)):
            expected = f"at most half of the kernel {self.kernel_size}"
            raise ValueError(checks.complaint(self._kind, "padding", expected, self.padding))

    def _check_pad_mode_options(self, **changed_from_default: bool) -> None:
        for name, is_changed in changed_from_default.items():
            if is_changed and self.pad_mode != "pad":
                raise ValueError(
                    f"{self._kind}: '{name}' can be set only with pad_mode='pad', "
                    f"but pad_mode is {self.pad_mode!r}."
                )

    def _pool(self, kernel: Callable[..., Any], x: Tensor, *options: Any) -> Any:
        """Pool a batch, or one sample without a batch axis."""
        data = self._floats(x)
        is_sample = data.dim() == self._spatial_axes + 1
        batch = self._channels_first(data[None] if is_sample else data)
        pooled = self._slide(kernel, batch, self.ceil_mode, *options)

        def restore(output: torch.Tensor) -> Tensor:
            output = self._in_data_format(output)
            return wrap(output[0] if is_sample else output)

        return tuple(map(restore, pooled)) if isinstance(pooled, tuple) else restore(pooled)


def _for_all_axes(sizes: Sizes) -> Sizes:
    return sizes[0] if isinstance(sizes, tuple | list) and len(sizes) == 1 else sizes


class _MaxPool(_Pool):
    def _set_return_indices(self, return_indices: bool) -> None:
        self.return_indices = checks.boolean(self._kind, "return_indices", return_indices)
        self._check_pad_mode_options(
            dilation=max(self.dilation) > 1, return_indices=return_indices, ceil_mode=self.ceil_mode
        )

    def construct(self, x: Tensor) -> Any:
        return self._pool(max_pool, x, self.return_indices)


class MaxPool2d(_MaxPool):
    """Take the maximum of each window. The stride defaults to 1, not to the kernel's size.

    >>> print(MaxPool2d(kernel_size=2, stride=2)(Tensor([[[[1.0, 2.0], [4.0, 3.0]]]])))
    [[[[4.]]]]
    """

    _spatial_axes = 2

    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes | None = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, ceil_mode, data_format)
        self._set_return_indices(return_indices)


class MaxPool1d(_MaxPool):
    """`MaxPool2d` for (N, C, L) sequences."""

    _spatial_axes = 1

    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes | None = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, ceil_mode, "NCL")
        self._set_return_indices(return_indices)


class MaxPool3d(_MaxPool):
    """`MaxPool2d` for (N, C, D, H, W) volumes."""

    _spatial_axes = 3

    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes | None = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, ceil_mode, "NCDHW")
        self._set_return_indices(return_indices)


class _AvgPool(_Pool):
    _counts_same_padding = False

    def _set_divisor(self, count_include_pad: bool, divisor_override: int | None) -> None:
        self.count_include_pad = checks.boolean(self._kind, "count_include_pad", count_include_pad)
        if divisor_override is not None:
            checks.integer(self._kind, "divisor_override", divisor_override, 1)
        self.divisor_override = divisor_override

    def construct(self, x: Tensor) -> Tensor:
        may_count = self._counts_same_padding or self.pad_mode != "same"
        count_padding = self.count_include_pad and may_count
        return self._pool(average_pool, x, count_padding, self.divisor_override)


class AvgPool2d(_AvgPool):
    """Average each window. The stride defaults to 1; 'same' padding is left out of the average."""

    _spatial_axes = 2

    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes | None = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, 1, ceil_mode, data_format)
        self._set_divisor(count_include_pad, divisor_override)
        self._check_pad_mode_options(
            ceil_mode=ceil_mode,
            count_include_pad=not count_include_pad,
            divisor_override=divisor_override is not None,
        )


class AvgPool1d(_AvgPool):
    """`AvgPool2d` for (N, C, L) sequences."""

    _spatial_axes = 1

    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes | None = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, 1, ceil_mode, "NCL")
        self._set_divisor(count_include_pad, None)


class AvgPool3d(_AvgPool):
    """`AvgPool2d` for (N, C, D, H, W) volumes, where 'same' padding counts like any other."""

    _spatial_axes = 3
    _counts_same_padding = True

    def __init__(
        self,
        kernel_size: Sizes = 1,
        stride: Sizes | None = 1,
        pad_mode: str = "valid",
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, 1, ceil_mode, "NCDHW")
        self._set_divisor(count_include_pad, divisor_override)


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
        self.return_indices = checks.boolean(self._kind, "return_indices", return_indices)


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
