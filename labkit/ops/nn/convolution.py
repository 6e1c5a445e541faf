"""Convolutions and their transposes."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F

from labkit.kernels.precision import with_wide_sums
from labkit.kernels.windows import Window, convolve, convolve_transposed, in_safe_layout
from labkit.ops.base import Operator, function
from labkit.ops.forms import published
from labkit.ops.inputs import Floats, IntOrInts, Ints
from labkit.ops.nn import geometry
from labkit.ops.requirements import require_rank, require_shape
from labkit.ops.settings import Layout, Sizes
from labkit.runtime import checks, strictness


class _Convolution(Operator):
    _axes: ClassVar[int] = 2
    _mode: ClassVar[int] = 1

    def __post_init__(self: Any) -> None:
        super().__post_init__()
        name, axes = self.name, self._axes
        for count in ("in_channel", "out_channel", "channel_multiplier", "group"):
            checks.integer(name, count, getattr(self, count, 1), 1)
        checks.integer(name, "mode", self.mode, self._mode, self._mode)
        if isinstance(self.pad, tuple | list) and len(self.pad) != 2 * axes:
            expected = f"an int or a tuple of {2 * axes} ints"
            raise ValueError(checks.complaint(name, "pad", expected, self.pad))
        pad_mode, pad = self.pad_mode, self.pad
        self._window: Window = geometry.window(
            name, axes, self.kernel_size, self.stride, pad_mode, pad, self.dilation
        )
        pad = geometry.sides(self._window)
        if axes == 2 and getattr(self, "pad_list", None) and any(checks.as_list(self.pad_list)):
            self._window = geometry.window(
                name, axes, self.kernel_size, self.stride, "pad", self.pad_list, self.dilation
            )
        layout = getattr(self, "data_format", "NCHW")
        self._channels_last: bool = geometry.is_channels_last(name, layout, axes)
        stride, dilation = geometry.in_full(self._window.stride, self._window.dilation)
        vars(self).update(kernel_size=self._window.size, stride=stride, dilation=dilation, pad=pad)
        vars(self).update(padding=pad, format=layout, groups=self.group)  # MindSpore has both.
        if axes == 3:
            vars(self).update(strides=stride, dilations=dilation)
            if self.out_channel % self.group:
                expected = f"a divisor of 'out_channel', {self.out_channel}"
                raise ValueError(checks.complaint(name, "group", expected, self.group))

    def _channels_first(self, name: str, x: torch.Tensor) -> torch.Tensor:
        require_rank(self.name, name, x, self._axes + 2)
        return x.movedim(-1, 1) if self._channels_last else x

    def _kernels(self, weight: torch.Tensor, rows: int | str, columns: int | str) -> torch.Tensor:
        weight = self._channels_first("weight", weight)
        require_shape(self.name, "weight", weight, rows, columns, *self._window.size)
        return weight

    def _in_data_format(self, y: torch.Tensor) -> torch.Tensor:
        return y.movedim(1, -1) if self._channels_last else y


class Conv2D(_Convolution):
    """Cross-correlate images with a weight (out, in/group, kH, kW), or in NHWC (out, kH, kW, in).

    Unlike the layer it does not pad by default. `pad` is one int, or (top, bottom, left, right).
    """

    out_channel: int
    kernel_size: Sizes
    mode: int = 1
    pad_mode: str = "valid"
    pad: Sizes = 0
    stride: Sizes = 1
    dilation: Sizes = 1
    group: int = 1
    data_format: Layout = "NCHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        strictness.insist(
            self._axes == 3 or self.pad_mode.islower(),
            self.name,
            "pad_mode",
            "in lower case",
            self.pad_mode,
            ValueError,
        )

    def compute(self, x: Floats, weight: Floats) -> torch.Tensor:
        x, weight = self._channels_first("x", x), self._kernels(weight, self.out_channel, "C")
        return self._in_data_format(convolve(x, self._window, weight, None, self.group))


class Conv3D(Conv2D):
    """`Conv2D` for (N, C, D, H, W) volumes. Six paddings start with (front, back)."""

    _axes = 3
    data_format: Layout = "NCDHW"


class DepthwiseConv2dNative(_Convolution):
    """Convolve each channel with kernels of its own. The weight is (multiplier, C, kH, kW)."""

    _mode = 3
    channel_multiplier: int
    kernel_size: Sizes
    mode: int = 3
    pad_mode: str = "valid"
    pad: Sizes = 0
    stride: Sizes = 1
    dilation: Sizes = 1
    group: int = 1

    def compute(self, x: Floats, weight: Floats) -> torch.Tensor:
        channels = self._channels_first("x", x).shape[1]
        checks.one_of(self.name, "group", self.group, (1, channels))
        by_channel = self._kernels(weight, self.channel_multiplier, channels).transpose(0, 1)
        return convolve(x, self._window, by_channel.flatten(0, 1)[:, None], None, channels)


class Conv2DBackpropInput(_Convolution):
    """The gradient of `Conv2D` for an input of shape `input_size`. `pad_list` overrides `pad`."""

    out_channel: int
    kernel_size: Sizes
    pad_mode: str = "valid"
    pad: Sizes = 0
    pad_list: IntOrInts | None = None
    mode: int = 1
    stride: Sizes = 1
    dilation: Sizes = 1
    group: int = 1
    data_format: Layout = "NCHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.pad_mode = self.pad_mode.upper()

    def compute(self, dout: Floats, weight: Floats, input_size: Ints) -> torch.Tensor:
        dout, weight = self._channels_first("dout", dout), self._kernels(weight, "K", "C")
        size = checks.int_tuple(self.name, "input_size", input_size, 4, 1)
        extent = size[1:3] if self._channels_last else size[2:]
        leading = size[0], size[3 if self._channels_last else 1]
        if (
            leading != (len(dout), weight.shape[1] * self.group)
            or self._window.output_extent(extent) != dout.shape[2:]
        ):
            expected = "the shape of an input whose convolution has the shape of 'dout'"
            raise ValueError(checks.complaint(self.name, "input_size", expected, size))
        spread = convolve_transposed(dout, self._window, weight, None, self.group, extent)
        return self._in_data_format(spread)


class Conv2DTranspose(Conv2DBackpropInput):
    """`Conv2DBackpropInput`, as the name of a step that enlarges images."""


class Conv3DTranspose(_Convolution):
    """The gradient of `Conv3D` for its input. The weight is (in, out/group, kD, kH, kW)."""

    _axes = 3
    in_channel: int
    out_channel: int
    kernel_size: Sizes
    mode: int = 1
    pad_mode: str = "valid"
    pad: Sizes = 0
    stride: Sizes = 1
    dilation: Sizes = 1
    group: int = 1
    output_padding: Sizes = 0
    data_format: Layout = "NCDHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._extra = geometry.sizes(self.name, "output_padding", self.output_padding, 3, 0)
        limits = map(max, self._window.stride, self._window.dilation)
        is_allowed = self.pad_mode.lower() == "pad" and all(map(int.__lt__, self._extra, limits))
        if any(self._extra) and not is_allowed:
            expected = "0, or with pad_mode='pad' below the larger of the stride and the dilation"
            raise ValueError(checks.complaint(self.name, "output_padding", expected, self._extra))
        self.pad_list = self.pad

    def compute(self, dout: Floats, weight: Floats) -> torch.Tensor:
        dout, window = self._channels_first("dout", dout), self._window
        weight = self._kernels(weight, self.in_channel, self.out_channel // self.group)
        extent = window.transposed_extent(dout.shape[2:], self.pad_mode.lower() == "valid")
        extent = tuple(map(int.__add__, extent, self._extra))
        return convolve_transposed(dout, window, weight, None, self.group, extent)


def _convolution(name: str, axes: int, layout: str) -> Any:
    def convolution(
        input: Floats,
        weight: Floats,
        bias: Floats | None = None,
        stride: IntOrInts = 1,
        pad_mode: str = "valid",
        padding: IntOrInts = 0,
        dilation: IntOrInts = 1,
        groups: int = 1,
    ) -> torch.Tensor:
        require_rank(name, "input", input, axes + 2)
        require_rank(name, "weight", weight, axes + 2)
        window = geometry.window(name, axes, weight.shape[2:], stride, pad_mode, padding, dilation)
        return convolve(input, window, weight, bias, groups)

    return published(
        convolution, name, f"Cross-correlate an {layout} batch with a weight (out, in/groups, ...)."
    )


conv1d = _convolution("conv1d", 1, "(N, C, L)")
conv2d = _convolution("conv2d", 2, "(N, C, H, W)")
conv3d = _convolution("conv3d", 3, "(N, C, D, H, W)")


@function
def conv_transpose2d(
    input: Floats,
    weight: Floats,
    bias: Floats | None = None,
    stride: IntOrInts = 1,
    padding: IntOrInts = 0,
    output_padding: IntOrInts = 0,
    groups: int = 1,
    dilation: IntOrInts = 1,
) -> torch.Tensor:
    """The gradient of `conv2d` for its input. The weight is (in, out/groups, kH, kW)."""
    options = stride, padding, output_padding, groups, dilation
    x = in_safe_layout(input, weight, (stride,) if isinstance(stride, int) else stride)
    return with_wide_sums(F.conv_transpose2d, x, weight, bias, *options)


@function
def conv3d_transpose(
    inputs: Floats,
    weight: Floats,
    pad_mode: str = "valid",
    padding: IntOrInts = 0,
    stride: IntOrInts = 1,
    dilation: IntOrInts = 1,
    group: int = 1,
    output_padding: IntOrInts = 0,
) -> torch.Tensor:
    """The function of `Conv3DTranspose`."""
    require_rank("conv3d_transpose", "weight", weight, 5)
    sizes = len(weight), weight.shape[1] * group, tuple(weight.shape[2:])
    operator = Conv3DTranspose(
        *sizes, 1, pad_mode, padding, stride, dilation, group, output_padding
    )
    return operator.compute(inputs, weight)
