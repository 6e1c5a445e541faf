"""Convolution layers."""

from typing import Any

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.windows import Margins, convolve
from labkit.layers.sliding import SlidingLayer
from labkit.runtime import checks, dtypes


class _Convolution(SlidingLayer):
    def _set_channels(self, in_channels: int, out_channels: int, group: int) -> None:
        self.in_channels = checks.integer(self._kind, "in_channels", in_channels, 1)
        self.out_channels = checks.integer(self._kind, "out_channels", out_channels, 1)
        self.group = checks.integer(self._kind, "group", group, 1)
        if in_channels % group or out_channels % group:
            expected = f"a divisor of both channel counts, {in_channels} and {out_channels}"
            raise ValueError(checks.complaint(self._kind, "group", expected, group))

    def _read_padding(self, padding: Any) -> Margins:
        """Read a padding for each end of each axis."""
        sides = checks.int_tuple(self._kind, "padding", padding, 2 * self._spatial_axes, 0)
        return tuple(zip(sides[::2], sides[1::2], strict=True))


class Conv2d(_Convolution):
    """Cross-correlate a batch of images with learned kernels.

    Unlike torch's layer, it pads by default and has no bias by default.

    Args:
        pad_mode: `"same"` gives ceil(size / stride) outputs, `"valid"` does not pad, and `"pad"`
            uses `padding`.
        padding: One int, or (top, bottom, left, right).

    >>> import numpy as np
    >>> images = Tensor(np.zeros((8, 1, 32, 32), np.float32))
    >>> Conv2d(1, 6, 5)(images).shape, Conv2d(1, 6, 5, pad_mode="valid")(images).shape
    ((8, 6, 32, 32), (8, 6, 28, 28))
    """

    _spatial_axes = 2

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        pad_mode: str = "same",
        padding: int | tuple[int, int, int, int] = 0,
        dilation: int | tuple[int, int] = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCHW",
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, data_format)
        self._set_channels(in_channels, out_channels, group)
        shape = (self.out_channels, self.in_channels // self.group, *self.kernel_size)
        if self._channels_last:
            shape = (shape[0], *shape[2:], shape[1])
        self._add_weight_and_bias(shape, weight_init, bias_init, has_bias, dtype)

    def construct(self, x: Tensor) -> Tensor:
        weight = self.weight._data
        data = self._floats(x, weight)
        data = self._channels_first(data, self.in_channels)
        if self._channels_last:
            weight = weight.permute(0, 3, 1, 2)
        bias = None if self.bias is None else self.bias._data
        return wrap(self._in_data_format(self._slide(convolve, data, weight, bias, self.group)))


class Conv1d(_Convolution):
    """`Conv2d` for (N, C, L) sequences. As in MindSpore, `weight` is (out, in, 1, k)."""

    _spatial_axes = 1

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        stride: int = 1,
        pad_mode: str = "same",
        padding: int | tuple[int, int] = 0,
        dilation: int = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, dilation)
        self._set_channels(in_channels, out_channels, group)
        shape = (self.out_channels, self.in_channels // self.group, 1, *self.kernel_size)
        if len(getattr(weight_init, "shape", ())) == 3:
            weight_init = weight_init[:, :, None]
        self._add_weight_and_bias(shape, weight_init, bias_init, has_bias, dtype)

    def construct(self, x: Tensor) -> Tensor:
        weight = self.weight._data
        data = self._channels_first(self._floats(x, weight), self.in_channels)
        bias = None if self.bias is None else self.bias._data
        return wrap(self._slide(convolve, data, weight.squeeze(2), bias, self.group))
