"""Pooling layers."""

from typing import Any

import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.windows import average_pool, max_pool
from labkit.layers.base import Layer
from labkit.layers.sliding import SlidingLayer
from labkit.runtime import checks


class _Pool2d(SlidingLayer):
    _spatial_axes = 2

    def _check_pad_mode_options(self, **changed_from_default: bool) -> None:
        for name, is_changed in changed_from_default.items():
            if is_changed and self.pad_mode != "pad":
                raise ValueError(
                    f"{self._kind}: '{name}' can be set only with pad_mode='pad', "
                    f"but pad_mode is {self.pad_mode!r}."
                )
        margins = self._read_padding(self.padding)
        if any(2 * m[0] > k for m, k in zip(margins, self.kernel_size, strict=True)):
            expected = f"at most half of the kernel {self.kernel_size}"
            raise ValueError(checks.complaint(self._kind, "padding", expected, self.padding))


class MaxPool2d(_Pool2d):
    """Take the maximum of each window. The stride defaults to 1, not to the kernel's size.

    >>> print(MaxPool2d(kernel_size=2, stride=2)(Tensor([[[[1.0, 2.0], [4.0, 3.0]]]])))
    [[[[4.]]]]
    """

    def __init__(
        self,
        kernel_size: int | tuple[int, int] = 1,
        stride: int | tuple[int, int] | None = 1,
        pad_mode: str = "valid",
        padding: int | tuple[int, int] = 0,
        dilation: int | tuple[int, int] = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
        data_format: str = "NCHW",
    ) -> None:
        stride = kernel_size if stride is None else stride
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, data_format)
        self.return_indices = checks.boolean(self._kind, "return_indices", return_indices)
        self.ceil_mode = checks.boolean(self._kind, "ceil_mode", ceil_mode)
        self._check_pad_mode_options(
            dilation=self.dilation != (1, 1), return_indices=return_indices, ceil_mode=ceil_mode
        )

    def construct(self, x: Tensor) -> Any:
        data = self._channels_first(self._floats(x))
        pooled = self._slide(max_pool, data, self.ceil_mode, self.return_indices)
        if isinstance(pooled, tuple):
            return tuple(wrap(self._in_data_format(each)) for each in pooled)
        return wrap(self._in_data_format(pooled))


class AvgPool2d(_Pool2d):
    """Average each window. The stride defaults to 1; 'same' padding is left out of the average."""

    def __init__(
        self,
        kernel_size: int | tuple[int, int] = 1,
        stride: int | tuple[int, int] = 1,
        pad_mode: str = "valid",
        padding: int | tuple[int, int] = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, data_format=data_format)
        self.ceil_mode = checks.boolean(self._kind, "ceil_mode", ceil_mode)
        self.count_include_pad = checks.boolean(self._kind, "count_include_pad", count_include_pad)
        if divisor_override is not None:
            checks.integer(self._kind, "divisor_override", divisor_override, 1)
        self.divisor_override = divisor_override
        self._check_pad_mode_options(
            ceil_mode=ceil_mode,
            count_include_pad=not count_include_pad,
            divisor_override=divisor_override is not None,
        )

    def construct(self, x: Tensor) -> Tensor:
        data = self._channels_first(self._floats(x))
        pooled = self._slide(
            average_pool, data, self.ceil_mode, self.count_include_pad, self.divisor_override
        )
        return wrap(self._in_data_format(pooled))


class AdaptiveAvgPool2d(Layer):
    """Average down to a given height and width. None keeps that axis as it is."""

    def __init__(self, output_size: int | tuple[int | None, int | None]) -> None:
        super().__init__()
        sizes: Any = output_size
        if isinstance(sizes, tuple | list):
            sizes = tuple(1 if size is None else size for size in sizes)
        checks.int_tuple(self._kind, "output_size", sizes, 2, 1)
        self.output_size: Any = output_size

    def construct(self, x: Tensor) -> Tensor:
        data = self._floats(x)
        if data.dim() not in (3, 4):
            self._wrong_shape("of shape (N, C, H, W) or (C, H, W)", data)
        return wrap(F.adaptive_avg_pool2d(data, self.output_size))
