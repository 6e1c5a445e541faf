"""Convolution and pooling over one or two spatial axes."""

import dataclasses
import math

import torch
import torch.nn.functional as F

from labkit.kernels.precision import with_wide_sums

Margins = tuple[tuple[int, int], ...]


@dataclasses.dataclass(frozen=True)
class Window:
    """How a kernel slides. `padding` is (before, after) for each axis, or None for 'same'."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: Margins | None

    @property
    def reach(self) -> tuple[int, ...]:
        """The extent of the dilated kernel."""
        return tuple(d * (k - 1) + 1 for k, d in zip(self.size, self.dilation, strict=True))

    def margins(self, extent: tuple[int, ...]) -> Margins:
        """Return the padding of each axis. With 'same', an odd surplus goes after."""
        if self.padding is not None:
            return self.padding
        totals = (
            max((math.ceil(length / stride) - 1) * stride + reach - length, 0)
            for length, stride, reach in zip(extent, self.stride, self.reach, strict=True)
        )
        return tuple((total // 2, total - total // 2) for total in totals)

    def fits(self, extent: tuple[int, ...]) -> bool:
        padded = zip(extent, self.margins(extent), self.reach, strict=True)
        return all(length + sum(margin) >= reach for length, margin, reach in padded)


def convolve(
    x: torch.Tensor, window: Window, weight: torch.Tensor, bias: torch.Tensor | None, groups: int
) -> torch.Tensor:
    """Convolve an (N, C, L) or (N, C, H, W) batch."""
    x, padding = _even_padding(x, window.margins(x.shape[2:]), 0.0)
    arguments = weight, bias, window.stride, padding, window.dilation, groups
    if x.dim() == 3:
        return with_wide_sums(torch.conv1d, x, *arguments)
    return with_wide_sums(torch.conv2d, _fastest_layout(x), *arguments)


def max_pool(
    x: torch.Tensor, window: Window, ceil_mode: bool, return_indices: bool
) -> torch.Tensor | tuple[torch.Tensor, torch.Tensor]:
    """Take each window's maximum. Padding never wins."""
    x, padding = _even_padding(x, window.margins(x.shape[2:]), -math.inf)
    geometry = window.size, window.stride, padding, window.dilation, ceil_mode
    if return_indices:
        return (F.max_pool1d_with_indices if x.dim() == 3 else F.max_pool2d_with_indices)(
            x, *geometry
        )
    return (torch.max_pool1d if x.dim() == 3 else torch.max_pool2d)(x, *geometry)


def average_pool(
    x: torch.Tensor, window: Window, ceil_mode: bool, count_padding: bool, divisor: int | None
) -> torch.Tensor:
    """Average each window of an (N, C, H, W) batch. 'Same' padding is left out of the divisor."""
    margins = window.margins(x.shape[2:])
    padded, padding = _even_padding(x, margins, 0.0)
    if padded is x:
        count_padding = count_padding and window.padding is not None
        return F.avg_pool2d(
            x, window.size, window.stride, padding, ceil_mode, count_padding, divisor
        )
    inside, _ = _even_padding(x.new_ones(1, 1, *x.shape[2:]), margins, 0.0)
    coverage = F.avg_pool2d(inside, window.size, window.stride)
    return F.avg_pool2d(padded, window.size, window.stride) / coverage


def _even_padding(x: torch.Tensor, margins: Margins, fill: float) -> tuple[torch.Tensor, list[int]]:
    """Return the input and the padding to ask of torch, whose kernels pad both sides alike."""
    even = [before for before, after in margins if before == after]
    if len(even) == len(margins):
        return x, even
    last_axis_first = [side for margin in reversed(margins) for side in margin]
    return F.pad(x, last_axis_first, value=fill), [0] * len(margins)


def _fastest_layout(x: torch.Tensor) -> torch.Tensor:
    """Store channels last, where convolution and the layers after it run faster that way.

    The input is converted, not the weight, so that parameters stay plain contiguous tensors.
    """
    if x.stride(1) == 1 or not (x.is_cpu or x.element_size() == 2):
        return x
    # With one channel, `contiguous` would keep strides that torch reads as channels-first.
    return x.to(memory_format=torch.channels_last)
