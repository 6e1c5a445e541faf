"""Putting pooled maxima back where they came from."""

from typing import Any, ClassVar

import torch

from labkit.ops.base import Operator, function
from labkit.ops.geometry import sizes
from labkit.ops.inputs import Integers, IntOrInts, Ints, Reals
from labkit.ops.requirements import choice, require_rank, require_shape
from labkit.runtime import checks


def _unpooling(name: str, axes: int) -> Any:
    def unpooling(
        x: Reals,
        indices: Integers,
        kernel_size: IntOrInts,
        stride: IntOrInts | None = None,
        padding: IntOrInts = 0,
        output_size: Ints | None = None,
    ) -> torch.Tensor:
        """Return zeros with x at `indices`, which count within each flattened channel."""
        require_rank(name, "x", x, axes + 1, axes + 2)
        require_shape(name, "indices", indices, *x.shape)
        kernel = sizes(name, "kernel_size", kernel_size, axes)
        steps = sizes(name, "stride", stride or kernel, axes)
        sides = sizes(name, "padding", padding, axes, 0)
        geometry = zip(x.shape[-axes:], kernel, steps, sides, strict=True)
        usual = tuple(
            (length - 1) * step + size - 2 * side for length, size, step, side in geometry
        )
        extent = sizes(name, "output_size", output_size[-axes:], axes) if output_size else usual
        if any(abs(a - b) >= step for a, b, step in zip(extent, usual, steps, strict=True)):
            expected = f"within a stride of {usual}"
            raise ValueError(checks.complaint(name, "output_size", expected, output_size))
        zeros = x.new_zeros(*x.shape[:-axes], *extent).flatten(-axes)
        placed = zeros.scatter(-1, indices.flatten(-axes).long(), x.flatten(-axes))
        return placed.unflatten(-1, extent)

    unpooling.__name__ = unpooling.__qualname__ = name
    return function(unpooling)


max_unpool1d = _unpooling("max_unpool1d", 1)
max_unpool2d = _unpooling("max_unpool2d", 2)
max_unpool3d = _unpooling("max_unpool3d", 3)


class _Unpooling(Operator):
    _axes: ClassVar[int]
    ksize: IntOrInts
    strides: IntOrInts = 0
    pads: IntOrInts = 0
    output_shape: Ints = ()
    data_format: str = "NCHW"

    def compute(self, x: Reals, argmax: Integers) -> torch.Tensor:
        name, axes = self.name, self._axes
        formats = ("nchw", "nhwc") if axes == 2 else ("ncdhw", "ndhwc")
        channels = 1 if choice(name, "data_format", self.data_format, formats) == formats[0] else -1
        require_rank(name, "x", x, axes + 2)
        x, argmax = x.movedim(channels, 1), argmax.movedim(channels, 1)
        extent = list(self.output_shape)
        if extent and (len(extent), extent[0], extent.pop(channels)) != (axes + 2, *x.shape[:2]):
            expected = "of the input's rank, batch and channels"
            raise ValueError(checks.complaint(name, "output_shape", expected, self.output_shape))
        strides = sizes(name, "strides", self.strides, axes, 0)
        kernel = (max_unpool2d if axes == 2 else max_unpool3d).__wrapped__
        found = kernel(x, argmax, self.ksize, strides if any(strides) else None, self.pads, extent)
        return found.movedim(1, channels)


class MaxUnpool2D(_Unpooling):
    """The class of `max_unpool2d`. Strides of 0 stand for the kernel's size."""

    _axes = 2


class MaxUnpool3D(_Unpooling):
    """The class of `max_unpool3d`. Strides of 0 stand for the kernel's size."""

    _axes = 3
    data_format: str = "NCDHW"
