"""Padding layers."""

import numbers
from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.padding import Margins, pad
from labkit.layers.base import Layer
from labkit.runtime import checks

Padding = int | tuple[int, ...]


class _Padding(Layer):
    def _pad(self, data: torch.Tensor, margins: Margins, mode: str, fill: Any = 0) -> Tensor:
        if data.dim() < len(margins):
            self._wrong_shape(f"with at least {len(margins)} axes", data)
        for axis, margin in enumerate(margins, data.dim() - len(margins)):
            least = _least_size(margin, mode)
            if data.shape[axis] < least:
                expected = f"whose axis {axis} has size {least} or more, to pad it by {margin}"
                self._wrong_shape(expected, data)
        return wrap(pad(data, margins, mode, fill))


def _least_size(margin: tuple[int, int], mode: str) -> int:
    if not any(margin):
        return 0
    if mode in ("reflect", "symmetric"):
        return max(margin) + (mode == "reflect")
    cut = -sum(min(side, 0) for side in margin)
    return cut + 1 if mode == "replicate" else max(cut, 1 - sum(margin))


class Pad(_Padding):
    """Pad by one (before, after) pair for each axis, the first axis first.

    Args:
        mode: `"CONSTANT"` adds zeros, `"REFLECT"` mirrors about the edge, and `"SYMMETRIC"`
            repeats the edge too.

    >>> print(Pad(((0, 0), (2, 1)), "REFLECT")(Tensor([[1, 2, 3]])))
    [[3 2 1 2 3 2]]
    """

    def __init__(self, paddings: Sequence[Sequence[int]], mode: str = "CONSTANT") -> None:
        super().__init__()
        kind = self._kind
        self.mode = checks.one_of(kind, "mode", mode, ("CONSTANT", "REFLECT", "SYMMETRIC"))
        if not isinstance(paddings, tuple | list) or not all(
            isinstance(pair, tuple | list) for pair in paddings
        ):
            expected = "a tuple with a (before, after) pair for each axis"
            raise TypeError(checks.complaint(kind, "paddings", expected, paddings))
        self.paddings: Any = tuple(
            checks.int_tuple(kind, f"paddings[{axis}]", pair, 2, 0)
            for axis, pair in enumerate(paddings)
        )

    def construct(self, x: Tensor) -> Tensor:
        data = self._tensor(x)
        if data.dim() != len(self.paddings):
            self._wrong_shape(f"with {len(self.paddings)} axes, one for each pair", data)
        return self._pad(data, self.paddings, self.mode.lower())


class _PadLastAxes(_Padding):
    _spatial_axes: int
    _mode: str
    value: Any = 0

    def __init__(self, padding: Padding) -> None:
        super().__init__()
        most = 2 * self._spatial_axes
        sides = tuple(padding) if isinstance(padding, tuple | list) else (padding,) * most
        if len(sides) not in range(2, most + 1, 2):
            expected = f"an int, or pairs of ints for the last axes, {most} ints at most"
            raise ValueError(checks.complaint(self._kind, "padding", expected, padding))
        least = 0 if self._mode == "reflect" else None
        self.padding = tuple(checks.integer(self._kind, "padding", side, least) for side in sides)

    def construct(self, x: Tensor) -> Tensor:
        margins = tuple(zip(self.padding[-2::-2], self.padding[::-2], strict=True))
        return self._pad(self._tensor(x), margins, self._mode, self.value)


class _ConstantPad(_PadLastAxes):
    _mode = "constant"

    def __init__(self, padding: Padding, value: float) -> None:
        super().__init__(padding)
        if not isinstance(value, numbers.Real):  # It may be infinite.
            raise TypeError(checks.complaint(self._kind, "value", "a number", value))
        self.value = value


class ConstantPad1d(_ConstantPad):
    """Pad the last axis with `value`, by an int or (left, right). A negative amount cuts."""

    _spatial_axes = 1


class ConstantPad2d(_ConstantPad):
    """`ConstantPad1d` by (left, right, top, bottom): unlike in `Pad`, the last axis is first."""

    _spatial_axes = 2


class ConstantPad3d(_ConstantPad):
    """`ConstantPad1d` by (left, right, top, bottom, front, back)."""

    _spatial_axes = 3


class ZeroPad2d(_PadLastAxes):
    """`ConstantPad2d` with zeros."""

    _spatial_axes, _mode = 2, "constant"


class ReflectionPad1d(_PadLastAxes):
    """Pad the last axis with its mirror image about the edge, by an int or (left, right)."""

    _spatial_axes, _mode = 1, "reflect"


class ReflectionPad2d(_PadLastAxes):
    """`ReflectionPad1d` by (left, right, top, bottom)."""

    _spatial_axes, _mode = 2, "reflect"


class ReflectionPad3d(_PadLastAxes):
    """`ReflectionPad1d` by (left, right, top, bottom, front, back)."""

    _spatial_axes, _mode = 3, "reflect"


class ReplicationPad1d(_PadLastAxes):
    """Pad the last axis by repeating its edge, by an int or (left, right)."""

    _spatial_axes, _mode = 1, "replicate"


class ReplicationPad2d(_PadLastAxes):
    """`ReplicationPad1d` by (left, right, top, bottom)."""

    _spatial_axes, _mode = 2, "replicate"


class ReplicationPad3d(_PadLastAxes):
    """`ReplicationPad1d` by (left, right, top, bottom, front, back)."""

    _spatial_axes, _mode = 3, "replicate"
