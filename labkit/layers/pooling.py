"""Layers that pool by a window that slides, and that undo it."""

from collections.abc import Callable
from typing import Any

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.windows import Window, average_pool, max_pool, max_unpool, power_pool
from labkit.layers.base import AXIS_NAMES, Layer, ServedForm, as_given
from labkit.layers.windows import SlidingLayer
from labkit.runtime import checks

Sizes = int | tuple[int, ...]


class _Pool(SlidingLayer):
    kernel_size, stride = as_given("kernel_size"), as_given("stride")
    pad_mode = ServedForm(lambda _, mode: mode.upper())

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
        self.ceil_mode = checks.flag(self._kind, "ceil_mode", ceil_mode)
        margins, size = self._read_padding(padding), self._window.size
        if any(2 * m[0] > k for m, k in zip(margins, size, strict=True)):
            expected = f"at most half of the kernel {size}"
            raise ValueError(checks.complaint(self._kind, "padding", expected, padding))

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


def _of_the_image(sizes: Any) -> Any:
    """Read (1, 1, H, W) as (H, W)."""
    return (
        sizes[2:] if isinstance(sizes, tuple) and len(sizes) == 4 and sizes[:2] == (1, 1) else sizes
    )


def _in_a_row(layer: _Pool, sizes: tuple[int]) -> Sizes:
    """MindSpore pools a sequence as an image of one row; with 'pad', as a volume."""
    if layer._mode != "pad":
        return (1, *sizes)
    return (1, 1, *sizes) if isinstance(layer, _MaxPool) else sizes[0]


def _as_of_a_volume(layer: _Pool, padding: Sizes) -> Sizes:
    if layer._mode != "pad" or layer._spatial_axes == 3:
        return padding
    return (0, 0, *(before for before, _ in layer._read_padding(padding)))[-3:]


class _MaxPool(_Pool):
    padding = ServedForm(_as_of_a_volume)

    def _set_return_indices(self, return_indices: bool) -> None:
        self.return_indices = checks.flag(self._kind, "return_indices", return_indices)
        is_dilated = max(self.dilation) > 1
        options = {
            "dilation": is_dilated,
            "return_indices": return_indices,
            "ceil_mode": self.ceil_mode,
        }
        for name, is_set in options.items():
            if is_set and self._mode != "pad":
                raise ValueError(
                    f"{self._kind}: '{name}' can be set only with pad_mode='pad', "
                    f"but pad_mode is {self._mode!r}."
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
    kernel_size, stride = ServedForm(_in_a_row), ServedForm(_in_a_row)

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
    def _set_divisor(self, count_include_pad: bool, divisor_override: int | None) -> None:
        self.count_include_pad = checks.flag(self._kind, "count_include_pad", count_include_pad)
        if divisor_override is not None:
            checks.integer(self._kind, "divisor_override", divisor_override, 1)
        self.divisor_override = divisor_override

    def construct(self, x: Tensor) -> Tensor:
        # With either option MindSpore pools as `AvgPool3d` does.
        is_as_volume = self._spatial_axes == 3 or self.ceil_mode or bool(self.divisor_override)
        may_count = is_as_volume or self._mode != "same"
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
        kernel_size, stride = _of_the_image(kernel_size), _of_the_image(stride)
        super().__init__(kernel_size, stride, pad_mode, padding, 1, ceil_mode, data_format)
        self._set_divisor(count_include_pad, divisor_override)


class AvgPool1d(_AvgPool):
    """`AvgPool2d` for (N, C, L) sequences."""

    _spatial_axes = 1
    kernel_size, stride = ServedForm(_in_a_row), ServedForm(_in_a_row)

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


class _Windowed(Layer):
    _rank: int
    kernel_size, stride, padding = map(as_given, ("kernel_size", "stride", "padding"))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("kernel_size", "stride", "padding"):
            self._note_given(**{name: value})
            if name == "stride":
                value = value or vars(self)["kernel_size"]
            value = checks.int_tuple(self._kind, name, value, self._rank, int(name != "padding"))
        super().__setattr__(name, value)

    @property
    def _geometry(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return vars(self)["kernel_size"], vars(self)["stride"]

    def _require_rank(self, data: torch.Tensor) -> None:
        if data.dim() - self._rank not in (1, 2):
            axes = AXIS_NAMES[self._rank]
            self._wrong_shape(f"of shape (N, C, {axes}) or (C, {axes})", data)


class _LPPool(_Windowed):
    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.norm_type = checks.number(self._kind, "norm_type", norm_type)
        if not norm_type:
            raise ValueError(checks.complaint(self._kind, "norm_type", "other than 0", norm_type))
        self.kernel_size, self.stride = kernel_size, stride
        self.ceil_mode = checks.flag(self._kind, "ceil_mode", ceil_mode)

    def construct(self, x: Tensor) -> Tensor:
        data = self._floats(x)
        self._require_rank(data)
        size, stride = self._geometry
        if any(map(int.__lt__, data.shape[-self._rank :], size)):
            self._wrong_shape(f"no smaller than the window, {size}", data)
        return wrap(power_pool(data, self.norm_type, size, stride, self.ceil_mode))


class LPPool1d(_LPPool):
    """(Σ xᵖ)^(1/p) over each window, where p is `norm_type`. The stride defaults to the window."""

    _rank = 1


class LPPool2d(_LPPool):
    """`LPPool1d` over height and width."""

    _rank = 2


class _MaxUnpool(_Windowed):
    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        self.kernel_size, self.padding = kernel_size, padding
        self.stride = kernel_size if stride is None else stride

    def construct(
        self, x: Tensor, indices: Tensor, output_size: tuple[int, ...] | None = None
    ) -> Tensor:
        data, positions = self._tensor(x), self._integers(indices, "indices").long()
        self._require_rank(data)
        if positions.shape != data.shape:
            self._wrong_shape(f"of the input's shape {tuple(data.shape)}", positions, "indices")
        margins = tuple((side, side) for side in vars(self)["padding"])
        window = Window(*self._geometry, (1,) * self._rank, margins)
        return wrap(max_unpool(self._label, data, positions, window, output_size))


class MaxUnpool1d(_MaxUnpool):
    """Put each value where `indices` says that a max pool found it, and zeros elsewhere."""

    _rank = 1


class MaxUnpool2d(_MaxUnpool):
    """`MaxUnpool1d` over height and width. Indices count through one channel."""

    _rank = 2


class MaxUnpool3d(_MaxUnpool):
    """`MaxUnpool1d` over depth, height and width. Indices count through one channel."""

    _rank = 3
