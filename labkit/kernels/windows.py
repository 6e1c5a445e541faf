"""Convolution and pooling over one, two or three spatial axes."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
import torch.nn.functional as F

from labkit.kernels.bounds import for_reading, nan_where
from labkit.kernels.padding import Margins, pad
from labkit.kernels.precision import in_float32, with_wide_sums
from labkit.kernels.tracing import is_possible_to_read
from labkit.runtime import checks

# By the rank of an (N, C, ...) batch.
Kernels = dict[int, Callable[..., Any]]
_CONVOLVE: Kernels = {3: torch.conv1d, 4: torch.conv2d, 5: torch.conv3d}
_SPREAD: Kernels = {3: torch.conv_transpose1d, 4: torch.conv_transpose2d, 5: torch.conv_transpose3d}
_MAX: Kernels = {3: torch.max_pool1d, 4: torch.max_pool2d, 5: torch.max_pool3d}
_MAX_WITH_INDICES: Kernels = {
    3: F.max_pool1d_with_indices,
    4: F.max_pool2d_with_indices,
    5: F.max_pool3d_with_indices,
}
_CHANNEL_BLOCK = 16  # oneDNN's, with AVX-512.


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
            reach - 1 if stride == 1 else torch.sym_max(reach - stride + -length % stride, 0)
            for length, stride, reach in zip(extent, self.stride, self.reach, strict=True)
        )
        return tuple((total // 2, total - total // 2) for total in totals)

    def output_extent(self, extent: tuple[int, ...]) -> tuple[int, ...]:
        axes = zip(extent, self.margins(extent), self.reach, self.stride, strict=True)
        return tuple((length + sum(ends) - reach) // step + 1 for length, ends, reach, step in axes)

    def transposed_extent(self, extent: tuple[int, ...], is_valid: bool) -> tuple[int, ...]:
        """Return the extent that a transposed convolution gives. 'valid' keeps whole strides."""
        found = []
        for axis, length in enumerate(extent):
            overhang = self.reach[axis] - self.stride[axis]
            if self.padding is None:
                overhang = 0
            elif is_valid:
                overhang = max(overhang, 0)
            else:
                overhang -= sum(self.padding[axis])
            found.append(length * self.stride[axis] + overhang)
        return tuple(found)

    def fits(self, extent: tuple[int, ...]) -> bool:
        padded = zip(extent, self.margins(extent), self.reach, strict=True)
        return all(length + sum(margin) >= reach for length, margin, reach in padded)


def convolve(
    x: torch.Tensor, window: Window, weight: torch.Tensor, bias: torch.Tensor | None, groups: int
) -> torch.Tensor:
    """Convolve an (N, C, ...) batch."""
    # Over embedded text, kernels span whole rows: channels-last slows the gradient of `x` sixfold.
    is_text = x.shape[1] <= 2 and window.size[-1] == x.shape[-1]
    x, padding = _even_padding(x, window.margins(x.shape[2:]), 0.0)
    arguments = weight, bias, window.stride, padding, window.dilation, groups
    x = in_safe_layout(x, weight, window.stride, seek_speed=not is_text)
    return with_wide_sums(_CONVOLVE[x.dim()], x, *arguments)


def convolve_transposed(
    x: torch.Tensor,
    window: Window,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    groups: int,
    extent: tuple[int, ...],
) -> torch.Tensor:
    """Compute the gradient of `convolve` for an input whose spatial axes have the given extent."""
    padding, surplus, kept = [], [], []
    for axis, (before, _) in enumerate(window.margins(extent)):
        whole = (x.shape[2 + axis] - 1) * window.stride[axis] + window.reach[axis]
        after = whole - before - extent[axis]
        # Torch cuts both ends alike, so the rest is cut here.
        padding.append(max(min(before, after), 0))
        surplus.append(max(-after, 0))
        kept.append(slice(before - padding[-1], before - padding[-1] + extent[axis]))
    arguments = weight, bias, window.stride, padding, surplus, groups, window.dilation
    x = in_safe_layout(x, weight, window.stride, seek_speed=True)
    output = with_wide_sums(_SPREAD[x.dim()], x, *arguments)
    return output if output.shape[2:] == extent else output[(..., *kept)]


def in_safe_layout(
    x: torch.Tensor, weight: torch.Tensor, stride: Iterable[int], seek_speed: bool = False
) -> torch.Tensor:
    """Store channels first for a strided 1×1 convolution of few channels on a CPU.

    Given channels-last, oneDNN writes past a buffer in the backward pass of one, and then crashes
    or gives wrong gradients (its issue 6035). With `seek_speed`, others get the fastest layout.
    """
    is_narrow = weight.shape[1] < _CHANNEL_BLOCK and all(size == 1 for size in weight.shape[2:])
    if is_narrow and x.is_cpu and max(stride) > 1:
        return x.clone(memory_format=torch.contiguous_format)
    if seek_speed and x.is_cpu and _outweighs(weight, x):
        return x.contiguous()
    return _fastest_layout(x) if seek_speed else x


def _outweighs(weight: torch.Tensor, x: torch.Tensor) -> bool:
    """Channels-last reorders the weight and its gradient, which may cost more than it saves."""
    is_reordered = weight.dim() == 4 and weight.shape[1] >= _CHANNEL_BLOCK and weight.stride(1) > 1
    return is_reordered and is_possible_to_read(x) and weight.numel() >= 4 * x.numel()


def max_pool(
    x: torch.Tensor, window: Window, ceil_mode: bool, return_indices: bool
) -> torch.Tensor | tuple[torch.Tensor, torch.Tensor]:
    """Take each window's maximum. Padding never wins."""
    x, padding = _even_padding(x, window.margins(x.shape[2:]), -math.inf)
    kernel = (_MAX_WITH_INDICES if return_indices else _MAX)[x.dim()]
    return kernel(x, window.size, window.stride, padding, window.dilation, ceil_mode)


def max_pool_with_positions(x: torch.Tensor, window: Window) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the maxima of (N, C, H, W), and where each lies in its unpadded, flattened channel."""
    maxima, at = max_pool(x, window, False, True)
    (top, bottom), (left, right) = window.margins(x.shape[2:])
    if top == bottom and left == right:
        return maxima, at
    width = x.shape[3] + left + right
    rows, columns = (at // width - top).clamp_min(0), (at % width - left).clamp_min(0)
    return maxima, rows * x.shape[3] + columns


def average_pool(
    x: torch.Tensor, window: Window, ceil_mode: bool, count_padding: bool, divisor: int | None
) -> torch.Tensor:
    """Average each window of an (N, C, ...) batch. With one spatial axis there is no `divisor`."""

    def average(data: torch.Tensor, padding: list[int]) -> torch.Tensor:
        options = window.size, window.stride, padding, ceil_mode, count_padding
        if data.dim() == 3:
            return F.avg_pool1d(data, *options)
        if data.dim() == 4:
            return F.avg_pool2d(data, *options, divisor)
        return in_float32(F.avg_pool3d, data, *options, divisor)  # The CPU has no 16-bit kernel.

    extent = x.shape[2:]
    margins = window.margins(extent)
    # Torch refuses a volume smaller than the kernel, even if its padding makes up for that.
    is_small = x.dim() == 5 and any(map(int.__lt__, extent, window.size))
    if not is_small and all(before == after for before, after in margins):
        return average(x, [before for before, _ in margins])
    none = [0] * len(margins)
    output = average(pad(x, margins), none)
    if ceil_mode:  # No window may start in the padding at the end.
        axes = zip(extent, margins, window.stride, strict=True)
        counts = (math.ceil((length + before) / stride) for length, (before, _), stride in axes)
        output = _start_of(output, counts)
    if count_padding or divisor is not None:
        return output
    coverage = average(pad(x.new_ones(1, 1, *extent), margins), none)
    return output / _start_of(coverage, output.shape[2:])


def power_pool(
    x: torch.Tensor, p: float, size: tuple[int, ...], stride: tuple[int, ...], ceil_mode: bool
) -> torch.Tensor:
    """Return (Σ xᵖ)^(1/p) of each window. The powers would overflow half precision."""
    if len(size) == 1:
        return in_float32(F.lp_pool1d, x, p, size[0], stride[0], ceil_mode)
    return in_float32(F.lp_pool2d, x, p, size, stride, ceil_mode)


def max_unpool(
    owner: str, x: torch.Tensor, indices: torch.Tensor, window: Window, output_size: Any
) -> torch.Tensor:
    """Return zeros with `x` at `indices`, which count within each flattened channel.

    A value that overlapping windows both chose is written twice, and gets both gradients.
    """
    axes = len(window.size)
    extent = usual = window.transposed_extent(x.shape[-axes:], is_valid=False)
    if output_size:
        extent = checks.int_tuple(owner, "output_size", tuple(output_size[-axes:]), axes, 1)
    if any(abs(a - b) >= step for a, b, step in zip(extent, usual, window.stride, strict=True)):
        expected = f"within a stride of {usual}"
        raise ValueError(checks.complaint(owner, "output_size", expected, output_size))
    zeros = x.new_zeros(*x.shape[:-axes], math.prod(extent))
    places, is_outside = for_reading(owner, x, indices.long(), zeros.shape[-1])
    values = nan_where(is_outside, x).flatten(-axes)
    return zeros.scatter(-1, places.flatten(-axes), values).unflatten(-1, extent)


def contents(x: torch.Tensor, window: Window) -> torch.Tensor:
    """Return (N, C, place in the window, ...output extent), for any element type."""
    x, axes = pad(x, window.margins(x.shape[2:])), len(window.size)
    for axis in range(axes):
        x = x.unfold(2 + axis, window.reach[axis], window.stride[axis])
        x = x[..., :: window.dilation[axis]]
    return x.flatten(-axes).movedim(-1, 2)


def patches(x: torch.Tensor, window: Window) -> torch.Tensor:
    """Stack each window's contents along axis 1: by place, and within a place by channel."""
    return contents(x, window).transpose(1, 2).flatten(1, 2)


def _start_of(x: torch.Tensor, extent: Iterable[int]) -> torch.Tensor:
    for axis, length in enumerate(extent, 2):
        x = x.narrow(axis, 0, min(length, x.shape[axis]))
    return x


def _even_padding(x: torch.Tensor, margins: Margins, fill: float) -> tuple[torch.Tensor, list[int]]:
    """Return the input and the padding to ask of torch, whose kernels pad both sides alike."""
    # A margin that is no int follows a size that is free in an exported network.
    even = [before for before, after in margins if isinstance(before, int) and before == after]
    if len(even) == len(margins):
        return x, even
    return pad(x, margins, fill=fill), [0] * len(margins)


def _fastest_layout(x: torch.Tensor) -> torch.Tensor:
    """Store channels last, where convolution and the layers after it run faster that way.

    The input is converted, not the weight, so that parameters stay plain contiguous tensors.
    """
    if x.dim() != 4 or x.stride(1) == 1 or not (x.is_cpu or x.element_size() == 2):
        return x
    # With one channel, `contiguous` would keep strides that torch reads as channels-first.
    return x.to(memory_format=torch.channels_last)
