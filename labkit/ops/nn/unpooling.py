"""Putting pooled maxima back where they came from."""

from typing import Any, ClassVar

import torch

from labkit.kernels.windows import max_unpool
from labkit.ops.base import Operator
from labkit.ops.forms import published
from labkit.ops.inputs import Integers, IntOrInts, Ints, Reals
from labkit.ops.nn import geometry
from labkit.ops.requirements import choice, require_rank, require_shape
from labkit.ops.settings import Layout, Sizes, Tuple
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
        sides = geometry.sizes(name, "padding", padding, axes, 0)
        window = geometry.window(name, axes, kernel_size, stride or kernel_size, "pad", sides)
        return max_unpool(name, x, indices, window, output_size)

    return published(unpooling, name)


max_unpool1d = _unpooling("max_unpool1d", 1)
max_unpool2d = _unpooling("max_unpool2d", 2)
max_unpool3d = _unpooling("max_unpool3d", 3)


class _Unpooling(Operator):
    _axes: ClassVar[int]
    ksize: Sizes
    strides: Sizes = 0
    pads: Sizes = 0
    output_shape: Tuple = ()
    data_format: Layout = "NCHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        name, axes = self.name, self._axes
        formats = ("nchw", "nhwc") if axes == 2 else ("ncdhw", "ndhwc")
        self._channels = (
            1 if choice(name, "data_format", self.data_format, formats) == formats[0] else -1
        )
        size = geometry.sizes(name, "ksize", self.ksize, axes)
        strides = geometry.sizes(name, "strides", self.strides, axes, 0)
        pads = geometry.sizes(name, "pads", self.pads, axes, 0)
        self.ksize, self.strides, self.pads = geometry.in_full(
            size, strides if any(strides) else size, pads
        )

    def compute(self, x: Reals, argmax: Integers) -> torch.Tensor:
        name, axes, channels = self.name, self._axes, self._channels
        require_rank(name, "x", x, axes + 2)
        x, argmax = x.movedim(channels, 1), argmax.movedim(channels, 1)
        extent = list(self.output_shape)
        if extent and (len(extent), extent[0], extent.pop(channels)) != (axes + 2, *x.shape[:2]):
            expected = "of the input's rank, batch and channels"
            raise ValueError(checks.complaint(name, "output_shape", expected, self.output_shape))
        kernel = (max_unpool2d if axes == 2 else max_unpool3d).__wrapped__
        found = kernel(x, argmax, self.ksize, self.strides, self.pads, extent)
        return found.movedim(1, channels)


class MaxUnpool2D(_Unpooling):
    """The class of `max_unpool2d`. Strides of 0 stand for the kernel's size."""

    _axes = 2


class MaxUnpool3D(_Unpooling):
    """The class of `max_unpool3d`. Strides of 0 stand for the kernel's size."""

    _axes = 3
    data_format: Layout = "NCDHW"
