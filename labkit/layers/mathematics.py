"""Formulas that MindSpore offers as layers: reductions, special functions, ranges and rolls."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.arrangement import can_broadcast
from labkit.kernels.precision import in_float32
from labkit.layers.base import Layer
from labkit.runtime import checks, dtypes
from labkit.runtime.devices import widened

Axes = int | Sequence[int]


def _ints(owner: str, name: str, value: Any) -> tuple[int, ...]:
    listed = value if isinstance(value, tuple | list) else (value,)
    return tuple(checks.integer(owner, name, each) for each in listed)


class _Reduction(Layer):
    def __init__(self, axis: Axes = (), keep_dims: bool = False) -> None:
        super().__init__()
        self.axis = _ints(self._kind, "axis", axis)
        self.keep_dims = checks.boolean(self._kind, "keep_dims", keep_dims)

    def _data_and_axes(self, x: Tensor) -> tuple[torch.Tensor, tuple[int, ...]]:
        data = self._floats(x)
        for axis in self.axis:
            self._require_axis(data, axis)
        return data, self.axis or tuple(range(data.dim()))


class Norm(_Reduction):
    """The Euclidean norm along the axes; by default all. Its gradient at 0 is 0.

    >>> print(Norm(axis=1)(Tensor([[3.0, 4.0]])))
    [5.]
    """

    def construct(self, x: Tensor) -> Tensor:
        data, axes = self._data_and_axes(x)
        return wrap(torch.linalg.vector_norm(data, 2, axes, self.keep_dims))


class ReduceLogSumExp(_Reduction):
    """log Σ exp(x) along the axes, without overflow."""

    def __init__(self, axis: Axes, keep_dims: bool = False) -> None:
        super().__init__(axis, keep_dims)

    def construct(self, x: Tensor) -> Tensor:
        data, axes = self._data_and_axes(x)
        return wrap(in_float32(torch.logsumexp, data, axes, self.keep_dims))


class Moments(_Reduction):
    """Return (mean, variance) along the axes; by default all. The variance divides by n."""

    def __init__(self, axis: Axes | None = None, keep_dims: bool | None = None) -> None:
        super().__init__(() if axis is None else axis, False if keep_dims is None else keep_dims)

    def construct(self, x: Tensor) -> tuple[Tensor, Tensor]:
        data, axes = self._data_and_axes(x)
        variance, mean = torch.var_mean(data, axes, correction=0, keepdim=self.keep_dims)
        return wrap(mean), wrap(variance)


class L1Regularizer(Layer):
    """scale·Σ|w|, in float32 or better."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = checks.number(self._kind, "scale", scale, above=0)

    def construct(self, weights: Tensor) -> Tensor:
        data = self._tensor(weights)
        if data.dtype is torch.bool:
            self._wrong_dtype("numeric", data, "weights")
        wide = torch.promote_types(data.dtype, torch.float32)
        return wrap(self.scale * data.to(wide).abs().sum())


class LGamma(Layer):
    """log|Γ(x)|."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(in_float32(torch.lgamma, self._floats(x)))


class DiGamma(Layer):
    """The derivative of log Γ(x); NaN at 0 and the negative integers."""

    def construct(self, x: Tensor) -> Tensor:
        data = self._floats(x)
        return wrap(in_float32(torch.digamma, data).masked_fill(data == 0, torch.nan))


class _OfTwo(Layer):
    def _broadcast(self, first: Tensor, second: Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        left = self._floats(first)
        right = self._floats(second, left, "second input")
        if not can_broadcast(left.shape, right.shape):
            self._wrong_shape(f"that broadcasts with {tuple(left.shape)}", right, "a second input")
        return left, right


class IGamma(_OfTwo):
    """The regularised lower incomplete gamma function P(a, x). Only x has a gradient."""

    def construct(self, a: Tensor, x: Tensor) -> Tensor:
        shape, limit = self._broadcast(a, x)
        return wrap(in_float32(torch.igamma, shape.detach(), limit))


class LBeta(_OfTwo):
    """log B(x, y) = log Γ(x) + log Γ(y) − log Γ(x + y)."""

    def construct(self, x: Tensor, y: Tensor) -> Tensor:
        first, second = self._broadcast(x, y)
        a, b = widened(first), widened(second)  # The terms nearly cancel when one input is large.
        return wrap((a.lgamma() + b.lgamma() - (a + b).lgamma()).to(first.dtype))


class Range(Layer):
    """Give the numbers from `start` up to `limit`, or from 0 up to `start`: int32 or float32.

    >>> print(Range(1, 8, 2)())
    [1 3 5 7]
    """

    def __init__(self, start: float, limit: float | None = None, delta: float = 1) -> None:
        super().__init__()
        bounds = (0, start) if limit is None else (start, limit)
        for name, value in zip(("start", "limit", "delta"), (*bounds, delta), strict=True):
            checks.number(self._kind, name, value)
        if delta == 0:
            raise ValueError(checks.complaint(self._kind, "delta", "other than 0", delta))
        values = np.arange(bounds[0], bounds[1], delta)
        self._values = Tensor(values, dtypes.float32 if values.dtype.kind == "f" else dtypes.int32)

    def construct(self) -> Tensor:
        return wrap(self._values._data.clone())


class Roll(Layer):
    """Shift along each axis; what falls off one end comes in at the other."""

    def __init__(self, shift: Axes, axis: Axes) -> None:
        super().__init__()
        self.shift, self.axis = _ints(self._kind, "shift", shift), _ints(self._kind, "axis", axis)
        if len(self.shift) != len(self.axis) or not self.axis:
            raise ValueError(checks.complaint(self._kind, "shift", "one for each axis", shift))

    def construct(self, input_x: Tensor) -> Tensor:
        data = self._tensor(input_x)
        for axis in self.axis:
            self._require_axis(data, axis)
        return wrap(data.roll(self.shift, self.axis))
