"""What convolution and pooling layers share: a window that slides over a batch."""

from collections.abc import Callable
from typing import Any

import torch

from labkit.kernels.padding import Margins
from labkit.kernels.windows import Window
from labkit.layers.base import AXIS_NAMES, Layer, is_channels_last
from labkit.runtime import checks

_GEOMETRY = ("kernel_size", "stride", "dilation", "pad_mode", "padding")


class SlidingLayer(Layer):
    """Reads the window's arguments, and checks that an input suits them."""

    _spatial_axes: int

    def __init__(
        self,
        kernel_size: Any,
        stride: Any,
        pad_mode: str,
        padding: Any,
        dilation: Any = 1,
        data_format: str = "NCHW",
    ) -> None:
        super().__init__()
        self.kernel_size: Any = kernel_size
        self.stride: Any = stride
        self.dilation: Any = dilation
        self.pad_mode = pad_mode
        self.padding = padding
        if self._mode != "pad" and any(map(any, self._read_padding(padding))):
            expected = f"0 with pad_mode={pad_mode!r} (use pad_mode='pad' to set it)"
            raise ValueError(checks.complaint(self._kind, "padding", expected, padding))
        self.data_format = data_format
        if self._spatial_axes == 3:
            checks.one_of(self._kind, "data_format", data_format, ("NCDHW",))
        self._channels_last = self._spatial_axes == 2 and is_channels_last(self._kind, data_format)

    def _read_padding(self, padding: Any) -> Margins:
        """Read one padding for each axis, which applies to both of its ends."""
        sides = checks.int_tuple(self._kind, "padding", padding, self._spatial_axes, 0)
        return tuple((side, side) for side in sides)

    def __setattr__(self, name: str, value: Any) -> None:
        # Checked here, because editing a built network's strides or dilation is common.
        if name in _GEOMETRY:
            value = self._without_the_row(name, value) if name in vars(self) else value
            self._note_given(**{name: value})
        if name in ("kernel_size", "stride", "dilation"):
            value = checks.int_tuple(self._label, name, value, self._spatial_axes, 1)
        elif name == "pad_mode":
            mode = value.lower() if isinstance(value, str) else value
            value = checks.one_of(self._label, name, mode, ("same", "valid", "pad"))
        super().__setattr__(name, value)
        if name in _GEOMETRY and all(each in vars(self) for each in _GEOMETRY):
            size, stride, dilation, mode, padding = (vars(self)[each] for each in _GEOMETRY)
            margins = self._read_padding(padding if mode == "pad" else 0)
            self._window = Window(size, stride, dilation, None if mode == "same" else margins)

    @property
    def _mode(self) -> str:
        return vars(self)["pad_mode"]

    def _without_the_row(self, name: str, value: Any) -> Any:
        """Take back what a served program has read, where MindSpore has added axes of size 1."""
        if not isinstance(value, tuple):
            return value
        if name == "padding" and len(value) == 3 > self._spatial_axes:  # A max pool's.
            added = 3 - self._spatial_axes
            return value if any(value[:added]) else value[added:]
        if self._spatial_axes > 1:
            return value
        if name == "padding":
            return value[2:] if len(value) == 4 and value[:2] == (0, 0) else value
        return value[-1] if set(value[:-1]) == {1} else value

    def _channels_first(self, data: torch.Tensor, channels: int | None = None) -> torch.Tensor:
        """Check a batch, and return it as (N, C, ...)."""
        if data.dim() == self._spatial_axes + 2:
            first = data.permute(0, 3, 1, 2) if self._channels_last else data
            if channels is None or first.shape[1] == channels:
                return first
        axes = [AXIS_NAMES[self._spatial_axes]]
        axes.insert(len(axes) if self._channels_last else 0, str(channels or "C"))
        self._wrong_shape(
            f"of shape (N, {', '.join(axes)})", data, advice=self._hint(data, channels)
        )

    def _slide(self, kernel: Callable[..., Any], data: torch.Tensor, *arguments: Any) -> Any:
        """Run a kernel on an (N, C, ...) batch. Sizes are looked into only if it fails."""
        try:
            return kernel(data, self._window, *arguments)
        except RuntimeError:
            if self._window.fits(data.shape[2:]):
                raise
        expected = f"at least as large as the kernel {self._window.reach}"
        self._wrong_shape(expected, self._in_data_format(data))

    def _in_data_format(self, output: torch.Tensor) -> torch.Tensor:
        return output.permute(0, 2, 3, 1) if self._channels_last else output

    def _hint(self, data: torch.Tensor, channels: int | None) -> str:
        if data.dim() == self._spatial_axes + 1:
            return " The batch axis or the channel axis is missing."
        is_images = self._spatial_axes == 2 and data.dim() == 4
        if is_images and data.shape[3] == channels and not self._channels_last:
            return " If the channels come last, add vision.HWC2CHW() to the dataset."
        return ""
