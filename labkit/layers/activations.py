"""Elementwise nonlinearities, and softmax."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.layers.base import Layer
from labkit.runtime import checks


class ReLU(Layer):
    """max(x, 0).

    >>> print(ReLU()(Tensor([-1.0, 2.0])))
    [0. 2.]
    """

    def construct(self, x: Tensor) -> Tensor:
        return wrap(torch.relu(self._tensor(x)))


class ReLU6(Layer):
    """min(max(x, 0), 6)."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.relu6(self._floats(x)))


class LeakyReLU(Layer):
    """x where x ≥ 0, else alpha·x. The default slope is 0.2, not torch's 0.01."""

    def __init__(self, alpha: float = 0.2) -> None:
        super().__init__()
        self.alpha = checks.number(self._kind, "alpha", alpha)

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.leaky_relu(self._floats(x), self.alpha))


class ELU(Layer):
    """x where x ≥ 0, else alpha·(eˣ − 1)."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = checks.number(self._kind, "alpha", alpha)

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.elu(self._floats(x), self.alpha))


class GELU(Layer):
    """x·Φ(x): by default in its tanh approximation, unlike torch."""

    def __init__(self, approximate: bool = True) -> None:
        super().__init__()
        self.approximate = checks.boolean(self._kind, "approximate", approximate)

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.gelu(self._floats(x), approximate="tanh" if self.approximate else "none"))


class Sigmoid(Layer):
    """1 / (1 + e⁻ˣ)."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(torch.sigmoid(self._floats(x)))


class Tanh(Layer):
    """The hyperbolic tangent."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(torch.tanh(self._floats(x)))


class _AlongAxis(Layer):
    def __init__(self, axis: int = -1) -> None:
        super().__init__()
        self.axis = checks.integer(self._kind, "axis", axis)

    def _input(self, x: Tensor) -> torch.Tensor:
        data = self._floats(x)
        if not -data.dim() <= self.axis < data.dim():
            self._wrong_shape(f"that has an axis {self.axis}", data)
        return data


class Softmax(_AlongAxis):
    """eˣ / Σ eˣ along an axis."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(self._input(x).softmax(self.axis))


class LogSoftmax(_AlongAxis):
    """x − log Σ eˣ along an axis."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(self._input(x).log_softmax(self.axis))


_BY_NAME = {
    kind.__name__.lower(): kind
    for kind in (ReLU, ReLU6, LeakyReLU, ELU, GELU, Sigmoid, Tanh, Softmax, LogSoftmax)
}


def as_activation(owner: str, activation: Any) -> Any:
    """Return the layer for a name; pass None, a cell or a function through."""
    if isinstance(activation, str):
        return _BY_NAME[checks.one_of(owner, "activation", activation, _BY_NAME)]()
    if activation is None or (callable(activation) and not isinstance(activation, type)):
        return activation
    raise TypeError(checks.complaint(owner, "activation", "a name, a Cell or None", activation))
