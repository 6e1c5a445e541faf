"""Convolution layers."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.padding import Margins, pad
from labkit.kernels.windows import convolve, convolve_transposed
from labkit.layers.base import ServedForm, as_given
from labkit.layers.windows import SlidingLayer
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import is_classic

Arguments = ParamSpec("Arguments")


class _Convolution(SlidingLayer):
    def construct(self, x: Tensor) -> Tensor:
        return self._applied(x, self.weight._data, None if self.bias is None else self.bias._data)

    def _applied(self, x: Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> Tensor:
        data = self._channels_first(self._floats(x, weight), self.in_channels)
        if self._spatial_axes == 1:
            weight = weight.squeeze(2)
        elif self._channels_last:
            weight = weight.permute(0, 3, 1, 2)
        return wrap(self._in_data_format(self._convolve(data, weight, bias)))

    def _convolve(
        self, data: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        return self._slide(convolve, data, weight, bias, self.group)

    @property
    def _weight_channels(self) -> tuple[int, int]:
        return self.out_channels, self.in_channels // self.group

    def _add_kernel(self, weight_init: Any, bias_init: Any, has_bias: bool, dtype: Any) -> None:
        shape = (*self._weight_channels, *self._window.size)
        if self._spatial_axes == 1:
            shape = (*shape[:2], 1, shape[2])
            if len(getattr(weight_init, "shape", ())) == 3:
                weight_init = weight_init[:, :, None]
        elif self._channels_last:
            shape = (shape[0], *shape[2:], shape[1])
        self._add_weight_and_bias(shape, weight_init, bias_init, has_bias, dtype)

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


class _OneRow(_Convolution):
    """MindSpore convolves a sequence as an image of one row, and stores its geometry so."""

    _spatial_axes = 1
    kernel_size = ServedForm(lambda _, sizes: (1, *sizes))
    stride = ServedForm(lambda _, sizes: (1, *sizes))
    dilation = ServedForm(lambda _, sizes: (1, *sizes))
    padding = ServedForm(lambda layer, padding: (0, 0, *layer._read_padding(padding)[0]))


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
        self._add_kernel(weight_init, bias_init, has_bias, dtype)


class Conv1d(_OneRow):
    """`Conv2d` for (N, C, L) sequences. As in MindSpore, `weight` is (out, in, 1, k)."""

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
        self._add_kernel(weight_init, bias_init, has_bias, dtype)


class Conv3d(_Convolution):
    """`Conv2d` for (N, C, D, H, W) volumes. Six paddings start with (front, back)."""

    _spatial_axes = 3

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int, int],
        stride: int | tuple[int, int, int] = 1,
        pad_mode: str = "same",
        padding: int | tuple[int, ...] = 0,
        dilation: int | tuple[int, int, int] = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCDHW",
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, data_format)
        self._set_channels(in_channels, out_channels, group)
        self._add_kernel(weight_init, bias_init, has_bias, dtype)


class _Transposed(_Convolution):
    @property
    def _weight_channels(self) -> tuple[int, int]:
        return self.in_channels, self.out_channels // self.group

    def _set_output_padding(self, given: Any) -> None:
        extra = checks.int_tuple(self._kind, "output_padding", given, self._spatial_axes, 0)
        limits = tuple(map(max, self._window.stride, self._window.dilation))
        if any(extra) and self.pad_mode != "pad":
            expected = f"0 with pad_mode={self.pad_mode!r} (use pad_mode='pad' to set it)"
            raise ValueError(checks.complaint(self._kind, "output_padding", expected, given))
        if any(map(int.__ge__, extra, limits)):
            expected = f"below {limits}, the larger of the stride and the dilation"
            raise ValueError(checks.complaint(self._kind, "output_padding", expected, given))
        self.output_padding = extra
        self._note_given(output_padding=given)

    @property
    def _output_padding(self) -> tuple[int, ...]:
        return vars(self)["output_padding"]

    def _convolve(
        self, data: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        extent = self._output_extent(data)
        if min(extent) < 1:
            self._wrong_shape(f"that leaves an output once {self.padding} is cut off", data)
        return convolve_transposed(data, self._window, weight, bias, self.group, extent)

    def _output_extent(self, data: torch.Tensor) -> tuple[int, ...]:
        return self._window.transposed_extent(data.shape[2:], self.pad_mode == "valid")


def _also_in_the_order_of_1x(init: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Read the positionals after `padding` as MindSpore 1 did, which had no `output_padding`."""
    names = ("dilation", "group", "has_bias", "weight_init", "bias_init", "dtype")
    shared = 7  # From `self` to `padding`.

    @functools.wraps(init)
    def read(*args: Any, **kwargs: Any) -> None:
        later = dict(zip(names, args[shared:], strict=False))
        can_be_old = len(later) == len(args[shared:]) and later.keys().isdisjoint(kwargs)
        if can_be_old and (is_classic() or "output_padding" in kwargs):
            args, kwargs = args[:shared], later | kwargs
        init(*args, **kwargs)

    return read


class Conv2dTranspose(_Transposed):
    """The gradient of `Conv2d` for its input, as a layer. `weight` is (in, out, kH, kW).

    In the classic profile the seventh positional argument is `dilation`, as in MindSpore 1.

    Args:
        pad_mode: `"same"` gives size · stride outputs, `"valid"` cuts nothing off, and `"pad"`
            cuts off `padding`.
        output_padding: Rows and columns of zeros to add at the end. Torch computes them instead.

    >>> import numpy as np
    >>> Conv2dTranspose(4, 2, 3, stride=2)(Tensor(np.zeros((8, 4, 5, 5), np.float32))).shape
    (8, 2, 10, 10)
    """

    _spatial_axes = 2
    output_padding = as_given("output_padding")

    @_also_in_the_order_of_1x
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        pad_mode: str = "same",
        padding: int | tuple[int, int, int, int] = 0,
        output_padding: int | tuple[int, int] = 0,
        dilation: int | tuple[int, int] = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, dilation)
        self._set_channels(in_channels, out_channels, group)
        self._set_output_padding(output_padding)
        self._add_kernel(weight_init, bias_init, has_bias, dtype)

    def _convolve(
        self, data: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        output = super()._convolve(data, weight, bias)
        if any(self._output_padding):
            return pad(output, tuple((0, extra) for extra in self._output_padding))
        return output


class Conv1dTranspose(_OneRow, _Transposed):
    """`Conv2dTranspose` for (N, C, L) sequences. As in MindSpore, `weight` is (in, out, 1, k)."""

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
        self._add_kernel(weight_init, bias_init, has_bias, dtype)


class Conv3dTranspose(_Transposed):
    """`Conv2dTranspose` for (N, C, D, H, W) volumes. Its `output_padding` is computed, not zero."""

    _spatial_axes = 3

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int, int],
        stride: int | tuple[int, int, int] = 1,
        pad_mode: str = "same",
        padding: int | tuple[int, ...] = 0,
        dilation: int | tuple[int, int, int] = 1,
        group: int = 1,
        output_padding: int | tuple[int, int, int] = 0,
        has_bias: bool = False,
        weight_init: Any = None,
        bias_init: Any = None,
        data_format: str = "NCDHW",
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(kernel_size, stride, pad_mode, padding, dilation, data_format)
        self._set_channels(in_channels, out_channels, group)
        self._set_output_padding(output_padding)
        self._add_kernel(weight_init, bias_init, has_bias, dtype)

    def _output_extent(self, data: torch.Tensor) -> tuple[int, ...]:
        return tuple(map(int.__add__, super()._output_extent(data), self._output_padding))
