"""Pooling, by a window or to a size."""

from typing import Any, ClassVar

import torch
import torch.nn.functional as F

from labkit.kernels.reductions import Pair
from labkit.kernels.windows import Window, average_pool, max_pool, max_pool_with_positions
from labkit.ops import _checks
from labkit.ops._checks import require_rank
from labkit.ops.base import Operator, function
from labkit.ops.inputs import ElementType, Floats, IntOrInts, Reals
from labkit.runtime import checks, dtypes


class _Pool(Operator):
    kernel_size: IntOrInts = 1
    strides: IntOrInts = 1
    pad_mode: str = "valid"
    data_format: str = "NCHW"

    def __post_init__(self) -> None:
        _checks.choice(self.name, "pad_mode", self.pad_mode, ("valid", "same"))
        self._window = _checks.window(self.name, 2, self.kernel_size, self.strides, self.pad_mode)
        self._channels_last = _checks.is_channels_last(self.name, self.data_format)

    def _channels_first(self, x: torch.Tensor) -> torch.Tensor:
        require_rank(self.name, "x", x, 4)
        return x.movedim(-1, 1) if self._channels_last else x

    def _in_data_format(self, y: Any) -> torch.Tensor:
        return y.movedim(1, -1) if self._channels_last else y


class MaxPool(_Pool):
    """Take the maximum of each window. The stride defaults to 1, not to the kernel's size."""

    def compute(self, x: Reals) -> torch.Tensor:
        return self._in_data_format(max_pool(self._channels_first(x), self._window, False, False))


class MaxPoolWithArgmax(_Pool):
    """Return (`MaxPool`, the int32 position of each maximum within its flattened image)."""

    def compute(self, x: Reals) -> Pair:
        x = self._channels_first(x)
        maxima, at = max_pool_with_positions(x, self._window)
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

    kernel_size: IntOrInts
    strides: IntOrInts | None = None
    pads: IntOrInts = 0
    dilation: IntOrInts = (1, 1)
    ceil_mode: bool = False
    argmax_type: ElementType = dtypes.int64

    def compute(self, x: Reals) -> Pair:
        geometry = self.kernel_size, self.strides, self.pads, self.dilation
        maxima, at = _maxima(self.name, 2, x, *geometry, self.ceil_mode, True)
        return maxima, at.to(dtypes.as_dtype(self.argmax_type).torch)


class MaxPool3D(Operator):
    """`MaxPool` for (N, C, D, H, W) volumes. `pad_list` and `ceil_mode` need pad_mode='pad'."""

    kernel_size: IntOrInts = 1
    strides: IntOrInts = 1
    pad_mode: str = "VALID"
    pad_list: IntOrInts = 0
    ceil_mode: bool | None = None
    data_format: str = "NCDHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._window = _volume_window(self, self.pad_list)
        if self.ceil_mode is not None and self.pad_mode.lower() != "pad":
            expected = "None unless pad_mode is 'pad'"
            raise ValueError(checks.complaint(self.name, "ceil_mode", expected, self.ceil_mode))

    def compute(self, x: Floats) -> Any:
        require_rank(self.name, "x", x, 5)
        return max_pool(x, self._window, bool(self.ceil_mode), False)


class AvgPool3D(Operator):
    """`AvgPool` for (N, C, D, H, W) volumes, where 'same' padding counts like any other."""

    kernel_size: IntOrInts = 1
    strides: IntOrInts = 1
    pad_mode: str = "valid"
    pad: IntOrInts = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int = 0
    data_format: str = "NCDHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._window = _volume_window(self, self.pad)
        checks.integer(self.name, "divisor_override", self.divisor_override, 0)

    def compute(self, x: Floats) -> torch.Tensor:
        require_rank(self.name, "x", x, 5)
        options = self.ceil_mode, self.count_include_pad, self.divisor_override or None
        return average_pool(x, self._window, *options)


def _volume_window(pool: MaxPool3D | AvgPool3D, pad: Any) -> Window:
    _checks.is_channels_last(pool.name, pool.data_format, 3)
    return _checks.window(pool.name, 3, pool.kernel_size, pool.strides, pool.pad_mode, pad)


class _AdaptivePool(Operator):
    _axes: ClassVar[int] = 2
    output_size: Any

    def __post_init__(self) -> None:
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


def _adaptive_sizes(owner: str, sizes: Any, extent: tuple[int, ...]) -> tuple[int, ...]:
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
    geometry = kernel_size, stride, padding, dilation
    return _maxima("max_pool2d", 2, x, *geometry, ceil_mode, return_indices)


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
    geometry = kernel_size, stride, padding, dilation
    return _maxima("max_pool3d", 3, x, *geometry, ceil_mode, return_indices)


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
    sides = _checks.sizes(owner, "padding", padding, axes, 0)
    stride = size if stride is None else stride
    window = _checks.window(owner, axes, size, stride, "pad", sides, dilation)
    return max_pool(x, window, ceil_mode, return_indices)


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
    window = _checks.window("avg_pool1d", 1, kernel_size, stride, "pad", padding)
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
        window = _checks.window(name, axes, kernel_size, stride, "pad", padding)
        return average_pool(input_x, window, ceil_mode, count_include_pad, divisor or None)

    averaging.__name__ = averaging.__qualname__ = name
    return function(averaging)


avg_pool2d = _averaging("avg_pool2d", 2)
avg_pool3d = _averaging("avg_pool3d", 3)
