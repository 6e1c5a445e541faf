"""Layers that rearrange elements."""

import contextlib
from collections.abc import Sequence

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.windows import Window, patches
from labkit.layers.base import Layer
from labkit.runtime import checks


class Flatten(Layer):
    """Merge the axes from `start_dim` to `end_dim`; by default all but the batch axis."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        super().__init__()
        self.start_dim = checks.integer(self._kind, "start_dim", start_dim)
        self.end_dim = checks.integer(self._kind, "end_dim", end_dim)

    def construct(self, x: Tensor) -> Tensor:
        data = self._tensor(x)
        if data.dim() == 1 and (self.start_dim, self.end_dim) == (1, -1):
            return wrap(data.unsqueeze(1))
        try:
            return wrap(data.flatten(self.start_dim, self.end_dim))
        except IndexError:
            pass
        self._wrong_shape(f"with axes from {self.start_dim} to {self.end_dim}", data)


class Unflatten(Layer):
    """Split one axis into several. One of their sizes may be −1."""

    def __init__(self, axis: int, unflattened_size: tuple[int, ...] | list[int]) -> None:
        super().__init__()
        kind, name, sizes = self._kind, "unflattened_size", unflattened_size
        self.axis = checks.integer(kind, "axis", axis)
        if not isinstance(sizes, tuple | list) or not sizes:
            raise TypeError(checks.complaint(kind, name, "a tuple of sizes", sizes))
        self.unflattened_size = checks.int_tuple(kind, name, sizes, len(sizes), -1)

    def construct(self, input_x: Tensor) -> Tensor:
        data = self._tensor(input_x)
        self._require_axis(data, self.axis)
        with contextlib.suppress(RuntimeError):
            return wrap(data.unflatten(self.axis, self.unflattened_size))
        self._wrong_shape(f"whose axis {self.axis} splits into {self.unflattened_size}", data)


class PixelShuffle(Layer):
    """Turn (..., C·r², H, W) into (..., C, H·r, W·r)."""

    def __init__(self, upscale_factor: int) -> None:
        super().__init__()
        self.upscale_factor = checks.integer(self._kind, "upscale_factor", upscale_factor, 1)

    def construct(self, input: Tensor) -> Tensor:
        data, factor = self._tensor(input), self.upscale_factor
        if data.dim() < 3 or data.shape[-3] % factor**2:
            self._wrong_shape(f"of shape (..., C, H, W) with C a multiple of {factor**2}", data)
        return wrap(torch.pixel_shuffle(data, factor))


class PixelUnshuffle(Layer):
    """Turn (..., C, H·r, W·r) into (..., C·r², H, W)."""

    def __init__(self, downscale_factor: int) -> None:
        super().__init__()
        self.downscale_factor = checks.integer(self._kind, "downscale_factor", downscale_factor, 1)

    def construct(self, input: Tensor) -> Tensor:
        data, factor = self._tensor(input), self.downscale_factor
        if data.dim() < 3 or data.shape[-2] % factor or data.shape[-1] % factor:
            self._wrong_shape(f"of shape (..., C, H, W) with H and W multiples of {factor}", data)
        return wrap(torch.pixel_unshuffle(data, factor))


class ChannelShuffle(Layer):
    """Interleave the channels of `groups` groups, in (N, C, ...)."""

    def __init__(self, groups: int) -> None:
        super().__init__()
        self.groups = checks.integer(self._kind, "groups", groups, 1)

    def construct(self, x: Tensor) -> Tensor:
        data = self._tensor(x)
        if data.dim() < 3 or data.shape[1] % self.groups:
            self._wrong_shape(f"of shape (N, C, ...), with C a multiple of {self.groups}", data)
        return wrap(data.unflatten(1, (self.groups, -1)).transpose(1, 2).flatten(1, 2))


class Unfold(Layer):
    """Turn (N, C, H, W) images into patches of shape (N, rows·columns·C, H_out, W_out).

    `ksizes`, `strides` and `rates` (the dilation) are each (1, rows, columns, 1).

    >>> Unfold((1, 2, 2, 1), (1, 2, 2, 1), (1, 1, 1, 1))(Tensor(torch.ones(8, 3, 6, 6))).shape
    (8, 12, 3, 3)
    """

    def __init__(
        self,
        ksizes: Sequence[int],
        strides: Sequence[int],
        rates: Sequence[int],
        padding: str = "valid",
    ) -> None:
        super().__init__()
        mode = padding.lower() if isinstance(padding, str) else padding
        self.padding = checks.one_of(self._kind, "padding", mode, ("same", "valid"))
        self.ksizes = self._for_four_axes("ksizes", ksizes)
        self.strides = self._for_four_axes("strides", strides)
        self.rates = self._for_four_axes("rates", rates)

    def _for_four_axes(self, name: str, value: Sequence[int]) -> tuple[int, ...]:
        complaint = checks.complaint(self._kind, name, "(1, rows, columns, 1)", value)
        if not isinstance(value, tuple | list):
            raise TypeError(complaint)
        if len(value) != 4 or value[0] != 1 or value[3] != 1:
            raise ValueError(complaint)
        return checks.int_tuple(self._kind, name, value, 4, 1)

    def construct(self, input_x: Tensor) -> Tensor:
        data = self._tensor(input_x)
        margins = None if self.padding == "same" else ((0, 0), (0, 0))
        window = Window(self.ksizes[1:3], self.strides[1:3], self.rates[1:3], margins)
        if data.dim() != 4 or not window.fits(data.shape[2:]):
            self._wrong_shape(f"of shape (N, C, H, W) that holds a patch {window.reach}", data)
        return wrap(patches(data, window))
