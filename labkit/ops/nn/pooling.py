"""Pooling by a window that slides."""

from typing import Annotated, Any

import torch

from labkit.kernels.reductions import Pair
from labkit.kernels.windows import (
    Window,
    average_pool,
    max_pool,
    max_pool_with_positions,
    power_pool,
)
from labkit.ops.base import Operator, function
from labkit.ops.forms import published
from labkit.ops.inputs import Floats, IntOrInts, Reals
from labkit.ops.nn import geometry
from labkit.ops.requirements import choice, require_rank
from labkit.ops.settings import IndexType, Layout, Sizes, words
from labkit.runtime import checks, dtypes
from labkit.runtime.devices import has_float64


class _Pool(Operator):
    kernel_size: IntOrInts = 1
    strides: IntOrInts = 1
    pad_mode: str = "valid"
    data_format: str = "NCHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        choice(self.name, "pad_mode", self.pad_mode, ("valid", "same"))
        self._window = geometry.window(self.name, 2, self.kernel_size, self.strides, self.pad_mode)
        self._channels_last = geometry.is_channels_last(self.name, self.data_format)
        self.kernel_size, self.strides = self._window.size, self._window.stride

    def _channels_first(self, x: torch.Tensor) -> torch.Tensor:
        require_rank(self.name, "x", x, 4)
        return x.movedim(-1, 1) if self._channels_last else x

    def _in_data_format(self, y: Any) -> torch.Tensor:
        return y.movedim(1, -1) if self._channels_last else y


class _MaxPool(_Pool):
    kernel_size: Sizes = 1
    strides: Sizes = 1
    data_format: Layout = "NCHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.kernel_size, self.strides = geometry.in_full(self._window.size, self._window.stride)
        self.pad_mode, self.format = self.pad_mode.upper(), self.data_format


class MaxPool(_MaxPool):
    """Take the maximum of each window. The stride defaults to 1, not to the kernel's size."""

    def compute(self, x: Reals) -> torch.Tensor:
        maxima: Any = max_pool(_as_floats(self._channels_first(x)), self._window, False, False)
        return self._in_data_format(maxima.to(x))


class MaxPoolWithArgmax(_MaxPool):
    """Return (`MaxPool`, the int32 position of each maximum within its flattened image)."""

    def compute(self, x: Reals) -> Pair:
        x = self._channels_first(x)
        maxima, at = max_pool_with_positions(_as_floats(x), self._window)
        maxima, at = maxima.to(x), at.to(x.device)
        channels, area = x.shape[1], x.shape[2:].numel()
        channel = torch.arange(channels, device=x.device)[:, None, None]
        at = at * channels + channel if self._channels_last else channel * area + at
        return self._in_data_format(maxima), self._in_data_format(at.int())


class AvgPool(_Pool):
    """Average each window. The stride defaults to 1; 'same' padding is left out of the average."""

    def compute(self, x: Floats) -> torch.Tensor:
        x = self._channels_first(x)
        return self._in_data_format(average_pool(x, self._window, False, False, None))


class MaxPoolWithArgmaxV2(Operator):
    """Return (each window's maximum, its position within its flattened channel)."""

    kernel_size: Sizes
    strides: Sizes | None = None
    pads: Sizes = 0
    dilation: Sizes = (1, 1)
    ceil_mode: bool = False
    argmax_type: IndexType = dtypes.int64

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.kernel_size, self.strides, self.pads, self.dilation
        self.kernel_size, self.strides, self.pads, self.dilation = geometry.in_full(
            *_checked(self.name, 2, *given)
        )

    def compute(self, x: Reals) -> Pair:
        settings = self.kernel_size, self.strides, self.pads, self.dilation
        maxima, at = _maxima(self.name, 2, x, *settings, self.ceil_mode, True)
        return maxima, at.to(dtypes.as_dtype(self.argmax_type).torch)


class MaxPool3DWithArgmax(Operator):
    """`MaxPoolWithArgmaxV2` for (N, C, D, H, W) volumes."""

    ksize: Sizes
    strides: Sizes
    pads: Sizes
    dilation: Sizes = (1, 1, 1)
    ceil_mode: bool = False
    data_format: Annotated[str, words("NCDHW")] = "NCDHW"
    argmax_type: IndexType = dtypes.int64

    def __post_init__(self) -> None:
        super().__post_init__()
        given = self.ksize, self.strides, self.pads, self.dilation
        self.ksize, self.strides, self.pads, self.dilation = _checked(self.name, 3, *given)

    def compute(self, x: Reals) -> Pair:
        settings = self.ksize, self.strides, self.pads, self.dilation
        maxima, at = _maxima(self.name, 3, x, *settings, self.ceil_mode, True)
        return maxima, at.to(dtypes.as_dtype(self.argmax_type).torch)


class MaxPool3D(Operator):
    """`MaxPool` for (N, C, D, H, W) volumes. `pad_list` and `ceil_mode` need pad_mode='pad'."""

    kernel_size: Sizes = 1
    strides: Sizes = 1
    pad_mode: str = "VALID"
    pad_list: Sizes = 0
    ceil_mode: bool | None = None
    data_format: Layout = "NCDHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._window = _volume_window(self, self.pad_list)
        if self.ceil_mode is not None and self.pad_mode.lower() != "pad":
            expected = "None unless pad_mode is 'pad'"
            raise ValueError(checks.complaint(self.name, "ceil_mode", expected, self.ceil_mode))
        self.kernel_size, self.strides = geometry.in_full(self._window.size, self._window.stride)
        self.pad_list = geometry.sides(self._window)

    def compute(self, x: Floats) -> Any:
        require_rank(self.name, "x", x, 5)
        return max_pool(x, self._window, bool(self.ceil_mode), False)


class AvgPool3D(Operator):
    """`AvgPool` for (N, C, D, H, W) volumes, where 'same' padding counts like any other."""

    kernel_size: Sizes = 1
    strides: Sizes = 1
    pad_mode: str = "valid"
    pad: Sizes = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int = 0
    data_format: Layout = "NCDHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._window = _volume_window(self, self.pad)
        checks.integer(self.name, "divisor_override", self.divisor_override, 0)
        self.kernel_size, self.strides = geometry.in_full(self._window.size, self._window.stride)
        self.pad_mode, self.format = self.pad_mode.upper(), self.data_format
        self.pad_list = geometry.sides(self._window)

    def compute(self, x: Floats) -> torch.Tensor:
        require_rank(self.name, "x", x, 5)
        options = self.ceil_mode, self.count_include_pad, self.divisor_override or None
        return average_pool(x, self._window, *options)


def _volume_window(pool: MaxPool3D | AvgPool3D, pad: Any) -> Window:
    geometry.is_channels_last(pool.name, pool.data_format, 3)
    return geometry.window(pool.name, 3, pool.kernel_size, pool.strides, pool.pad_mode, pad)


@function
def max_pool2d(
    x: Reals,
    kernel_size: IntOrInts,
    stride: IntOrInts | None = None,
    padding: IntOrInts = 0,
    dilation: IntOrInts = 1,
    return_indices: bool = False,
    ceil_mode: bool = False,
) -> Any:
    """Take the maximum of each window. Here the stride defaults to the kernel's size."""
    settings = kernel_size, stride, padding, dilation
    return _maxima("max_pool2d", 2, x, *settings, ceil_mode, return_indices)


@function
def max_pool3d(
    x: Reals,
    kernel_size: IntOrInts,
    stride: IntOrInts | None = None,
    padding: IntOrInts = 0,
    dilation: IntOrInts = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """`max_pool2d` for volumes. Its last two arguments come in the other order."""
    settings = kernel_size, stride, padding, dilation
    return _maxima("max_pool3d", 3, x, *settings, ceil_mode, return_indices)


def _checked(
    owner: str, axes: int, size: Any, stride: Any, pads: Any, dilation: Any
) -> tuple[tuple[int, ...], ...]:
    """Return the settings, each with an int for each axis."""
    sides = geometry.sizes(owner, "padding", pads, axes, 0)
    window = geometry.window(
        owner, axes, size, size if stride is None else stride, "pad", 0, dilation
    )
    return window.size, window.stride, sides, window.dilation


def _maxima(
    owner: str,
    axes: int,
    x: torch.Tensor,
    size: Any,
    stride: Any,
    padding: Any,
    dilation: Any,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    require_rank(owner, "x", x, axes + 2)
    sides = geometry.sizes(owner, "padding", padding, axes, 0)
    stride = size if stride is None else stride
    window = geometry.window(owner, axes, size, stride, "pad", sides, dilation)
    found: Any = max_pool(_as_floats(x), window, ceil_mode, return_indices)
    return (found[0].to(x), found[1].to(x.device)) if return_indices else found.to(x)


def _as_floats(x: torch.Tensor) -> torch.Tensor:
    """GPUs pool no integers, and float32 would round them."""
    if x.is_floating_point():
        return x
    return (x if has_float64(x.device) else x.cpu()).double()


@function
def avg_pool1d(
    input_x: Floats,
    kernel_size: IntOrInts = 1,
    stride: IntOrInts = 1,
    padding: IntOrInts = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> torch.Tensor:
    """`avg_pool2d` for (N, C, L) sequences."""
    require_rank("avg_pool1d", "input_x", input_x, 3)
    window = geometry.window("avg_pool1d", 1, kernel_size, stride, "pad", padding)
    return average_pool(input_x, window, ceil_mode, count_include_pad, None)


def _averaging(name: str, axes: int) -> Any:
    def averaging(
        input_x: Floats,
        kernel_size: IntOrInts = 1,
        stride: IntOrInts = 1,
        padding: IntOrInts = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = 0,
    ) -> torch.Tensor:
        """Average each window. The stride defaults to 1, and `padding` may name every side."""
        require_rank(name, "input_x", input_x, axes + 2)
        divisor = checks.integer(name, "divisor_override", divisor_override or 0, 0)
        window = geometry.window(name, axes, kernel_size, stride, "pad", padding)
        return average_pool(input_x, window, ceil_mode, count_include_pad, divisor or None)

    return published(averaging, name)


avg_pool2d = _averaging("avg_pool2d", 2)
avg_pool3d = _averaging("avg_pool3d", 3)


def _by_power(name: str, axes: int) -> Any:
    def by_power(
        x: Floats,
        norm_type: float,
        kernel_size: IntOrInts,
        stride: IntOrInts | None = None,
        ceil_mode: bool = False,
    ) -> torch.Tensor:
        """(Σ xᵖ)^(1/p) of each window, where p is `norm_type`."""
        require_rank(name, "x", x, axes + 1, axes + 2)
        if not norm_type:
            raise ValueError(checks.complaint(name, "norm_type", "other than 0", norm_type))
        window = geometry.window(name, axes, kernel_size, stride or kernel_size)
        return power_pool(x, norm_type, window.size, window.stride, ceil_mode)

    return published(by_power, name)


lp_pool1d = _by_power("lp_pool1d", 1)
lp_pool2d = _by_power("lp_pool2d", 2)
