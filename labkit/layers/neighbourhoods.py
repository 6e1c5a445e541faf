"""Layers over neighbouring values: p-norm pooling, unpooling, local norms and upsampling."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F

from labkit import ops
from labkit.core.tensor import Tensor, wrap
from labkit.layers.base import AXIS_NAMES, Layer
from labkit.runtime import checks

Sizes = int | Sequence[int]


class _Windowed(Layer):
    _rank: int

    def _set_window(self, kernel_size: Sizes, stride: Sizes | None) -> None:
        self.kernel_size = checks.int_tuple(self._kind, "kernel_size", kernel_size, self._rank, 1)
        self.stride = checks.int_tuple(self._kind, "stride", stride or kernel_size, self._rank, 1)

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
        self._set_window(kernel_size, stride)
        self.ceil_mode = checks.boolean(self._kind, "ceil_mode", ceil_mode)

    def construct(self, x: Tensor) -> Tensor:
        data = self._floats(x)
        self._require_rank(data)
        if any(map(int.__lt__, data.shape[-self._rank :], self.kernel_size)):
            self._wrong_shape(f"no smaller than the window, {self.kernel_size}", data)
        wide = data.to(torch.promote_types(data.dtype, torch.float32))
        pool = F.avg_pool1d if self._rank == 1 else F.avg_pool2d
        means = pool(wide**self.norm_type, self.kernel_size, self.stride, 0, self.ceil_mode)
        sums = means.sign() * means.abs().relu() * math.prod(self.kernel_size)  # No NaN slope at 0.
        return wrap((sums ** (1 / self.norm_type)).to(data.dtype))


class LPPool1d(_LPPool):
    """(Σ xᵖ)^(1/p) over each window, where p is `norm_type`. The stride defaults to the window."""

    _rank = 1


class LPPool2d(_LPPool):
    """`LPPool1d` over height and width."""

    _rank = 2


class _MaxUnpool(_Windowed):
    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        self._set_window(kernel_size, stride)
        self.padding = checks.int_tuple(self._kind, "padding", padding, self._rank, 0)

    def construct(
        self, x: Tensor, indices: Tensor, output_size: tuple[int, ...] | None = None
    ) -> Tensor:
        data, positions = self._tensor(x), self._integers(indices, "indices").long()
        self._require_rank(data)
        if positions.shape != data.shape:
            self._wrong_shape(f"of the input's shape {tuple(data.shape)}", positions, "indices")
        leading, sizes = data.shape[: -self._rank], data.shape[-self._rank :]
        windows = zip(sizes, self.stride, self.padding, self.kernel_size, strict=True)
        usual = [(size - 1) * step - 2 * pad + width for size, step, pad, width in windows]
        wanted = list(output_size[-self._rank :]) if output_size else usual
        gaps = zip(wanted, usual, self.stride, strict=False)
        if len(wanted) != self._rank or any(abs(a - b) >= step for a, b, step in gaps):
            expected = f"within a stride of {(*leading, *usual)}"
            raise ValueError(checks.complaint(self._label, "output_size", expected, output_size))
        # A value that overlapping windows both chose is written twice, and gets both gradients.
        flat = data.new_zeros(*leading, math.prod(wanted))
        flat = flat.scatter(-1, positions.flatten(-self._rank), data.flatten(-self._rank))
        return wrap(flat.reshape(*leading, *wanted))


class MaxUnpool1d(_MaxUnpool):
    """Put each value where `indices` says that a max pool found it, and zeros elsewhere."""

    _rank = 1


class MaxUnpool2d(_MaxUnpool):
    """`MaxUnpool1d` over height and width. Indices count through one channel."""

    _rank = 2


class MaxUnpool3d(_MaxUnpool):
    """`MaxUnpool1d` over depth, height and width. Indices count through one channel."""

    _rank = 3


class LRN(Layer):
    """x/(bias + alpha·Σx²)^beta, summing over the channels within `depth_radius` of each."""

    def __init__(
        self,
        depth_radius: int = 5,
        bias: float = 1.0,
        alpha: float = 1.0,
        beta: float = 0.5,
        norm_region: str = "ACROSS_CHANNELS",
    ) -> None:
        super().__init__()
        self._operator = ops.LRN(depth_radius, bias, alpha, beta, norm_region)

    def construct(self, input_x: Tensor) -> Tensor:
        return self._operator(input_x)


class Upsample(Layer):
    """`ops.interpolate`, with these settings."""

    def __init__(
        self,
        size: Sizes | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
        recompute_scale_factor: bool | None = None,
    ) -> None:
        super().__init__()
        self.size, self.scale_factor, self.mode = size, scale_factor, mode
        self.align_corners, self.recompute_scale_factor = align_corners, recompute_scale_factor

    def construct(self, x: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return ops.interpolate(x, self.size, self.scale_factor, *options)
