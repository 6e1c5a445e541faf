"""Elementwise nonlinearities, and softmax."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.activations import fast_gelu, randomly_leaky
from labkit.layers.base import Layer, ServedForm
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import is_classic, is_served


class ReLU(Layer):
    """max(x, 0).

    >>> print(ReLU()(Tensor([-1.0, 2.0])))
    [0. 2.]
    """

    def construct(self, x: Tensor) -> Tensor:
        return wrap(torch.relu(self._tensor(x)))


class ReLU6(Layer):
    """min(max(x, 0), 6). At exactly 6 its gradient is 0, where that of `ops.ReLU6` is 1."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.relu6(self._floats(x)))


class LeakyReLU(Layer):
    """x where x ≥ 0, else alpha·x. The default slope is 0.2, not torch's 0.01."""

    def __init__(self, alpha: float = 0.2) -> None:
        super().__init__()
        self.alpha = checks.number(self._kind, "alpha", alpha)

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.leaky_relu(self._floats(x), self.alpha))


class PReLU(Layer):
    """`LeakyReLU` whose slope `w` is learned: one in all, or one for each channel on axis 1."""

    def __init__(self, channel: int = 1, w: float | list[float] | Tensor = 0.25) -> None:
        super().__init__()
        self.channel = checks.integer(self._kind, "channel", channel, 1)
        if isinstance(w, list):
            w = Tensor([checks.number(self._kind, "w", slope) for slope in w])
        elif not isinstance(w, Tensor | torch.Tensor):
            checks.number(self._kind, "w", w)
        self.w = self._parameter("w", w, (self.channel,), dtypes.float32, "a")

    def construct(self, x: Tensor) -> Tensor:
        data = self._floats(x)
        if self.channel > 1 and data.shape[1:2] != (self.channel,):
            self._wrong_shape(f"of shape (N, {self.channel}, ...)", data)
        return wrap(F.prelu(data, self.w._data.to(data.dtype)))


class RReLU(Layer):
    """`LeakyReLU` with slopes from U(lower, upper), and outside training their mean."""

    def __init__(self, lower: float = 1 / 8, upper: float = 1 / 3) -> None:
        super().__init__()
        self.lower = checks.number(self._kind, "lower", lower)
        self.upper = checks.number(self._kind, "upper", upper, minimum=lower)

    def construct(self, x: Tensor) -> Tensor:
        if self.training or is_served():  # MindSpore's draws outside training too.
            return wrap(randomly_leaky(self._floats(x), self.lower, self.upper))
        return wrap(F.leaky_relu(self._floats(x), (self.lower + self.upper) / 2))


class ELU(Layer):
    """x where x ≥ 0, else alpha·(eˣ − 1)."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = checks.number(self._kind, "alpha", alpha)

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.elu(self._floats(x), self.alpha))


class CELU(Layer):
    """x where x ≥ 0, else alpha·(exp(x/alpha) − 1)."""

    def __init__(self, alpha: float = 1.0) -> None:
        super().__init__()
        self.alpha = checks.number(self._kind, "alpha", alpha)
        if not alpha:
            raise ValueError(checks.complaint(self._kind, "alpha", "other than 0", alpha))

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.celu(self._floats(x), self.alpha))


class SeLU(Layer):
    """1.0507·`ELU` with alpha = 1.6733, which keeps a mean of 0 and a variance of 1."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.selu(self._floats(x)))


class GELU(Layer):
    """x·Φ(x): by default in its tanh approximation, unlike torch."""

    approximate = ServedForm(
        lambda _, is_tanh: is_tanh if is_classic() else "tanh" if is_tanh else "none",
        lambda value: value not in (False, "none"),
    )

    def __init__(self, approximate: bool = True) -> None:
        super().__init__()
        self.approximate = checks.boolean(self._kind, "approximate", approximate)

    def construct(self, x: Tensor) -> Tensor:
        form = "tanh" if vars(self)["approximate"] else "none"
        return wrap(F.gelu(self._floats(x), approximate=form))


class FastGelu(Layer):
    """x·sigmoid(1.702x)."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(fast_gelu(self._floats(x)))


class SiLU(Layer):
    """x·sigmoid(x)."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.silu(self._floats(x)))


class Mish(Layer):
    """x·tanh(log(1 + eˣ))."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.mish(self._floats(x)))


class HSwish(Layer):
    """x·ReLU6(x + 3)/6."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.hardswish(self._floats(x)))


class HSigmoid(Layer):
    """ReLU6(x + 3)/6."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.hardsigmoid(self._floats(x)))


class LogSigmoid(Layer):
    """log sigmoid(x), computed stably."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.logsigmoid(self._floats(x)))


class Sigmoid(Layer):
    """1 / (1 + e⁻ˣ)."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(torch.sigmoid(self._floats(x)))


class Tanh(Layer):
    """The hyperbolic tangent."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(torch.tanh(self._floats(x)))


class Softsign(Layer):
    """x / (1 + |x|)."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.softsign(self._floats(x)))


class Tanhshrink(Layer):
    """x − tanh(x)."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.tanhshrink(self._floats(x)))


class Hardtanh(Layer):
    """min(max(x, min_val), max_val)."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0) -> None:
        super().__init__()
        self.min_val = checks.number(self._kind, "min_val", min_val)
        self.max_val = checks.number(self._kind, "max_val", max_val, above=min_val)

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.hardtanh(self._floats(x), self.min_val, self.max_val))


class Threshold(Layer):
    """x where x > threshold, else `value`."""

    def __init__(self, threshold: float, value: float) -> None:
        super().__init__()
        self.threshold = checks.number(self._kind, "threshold", threshold)
        self.value = checks.number(self._kind, "value", value)

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.threshold(self._floats(x), self.threshold, self.value))


class _Shrink(Layer):
    def __init__(self, lambd: float = 0.5) -> None:
        super().__init__()
        self.lambd = checks.number(self._kind, "lambd", lambd, minimum=0)


class SoftShrink(_Shrink):
    """x moved towards 0 by `lambd`, and 0 where |x| ≤ lambd."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.softshrink(self._floats(x), self.lambd))


class HShrink(_Shrink):
    """x where |x| > lambd, else 0."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.hardshrink(self._floats(x), self.lambd))


class _AlongAxis(Layer):
    def __init__(self, axis: int | tuple[int] = -1) -> None:
        super().__init__()
        if isinstance(axis, tuple):
            if len(axis) != 1:
                raise ValueError(checks.complaint(self._kind, "axis", "a single axis", axis))
            axis = axis[0]
        self.axis = checks.integer(self._kind, "axis", axis)

    def _input(self, x: Tensor) -> torch.Tensor:
        data = self._floats(x)
        self._require_axis(data, self.axis)
        return data


class Softmax(_AlongAxis):
    """eˣ / Σ eˣ along an axis."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(self._input(x).softmax(self.axis))


class LogSoftmax(_AlongAxis):
    """x − log Σ eˣ along an axis."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(self._input(x).log_softmax(self.axis))


class Softmin(_AlongAxis):
    """`Softmax` of −x."""

    def construct(self, x: Tensor) -> Tensor:
        return wrap(F.softmin(self._input(x), self.axis))


class Softmax2d(Layer):
    """`Softmax` over the channels of each pixel."""

    def construct(self, x: Tensor) -> Tensor:
        data = self._floats(x)
        if data.dim() not in (3, 4):
            self._wrong_shape("of shape (N, C, H, W) or (C, H, W)", data)
        return wrap(data.softmax(-3))


class GLU(_AlongAxis):
    """a·sigmoid(b), where a and b are the halves of an axis."""

    def construct(self, x: Tensor) -> Tensor:
        data = self._input(x)
        if data.shape[self.axis] % 2:
            self._wrong_shape(f"whose axis {self.axis} has an even size", data)
        return wrap(F.glu(data, self.axis))


_BY_NAME: dict[str, type[Layer]] = {"fast_gelu": FastGelu} | {
    kind.__name__.lower(): kind
    for kind in (
        *(ReLU, ReLU6, LeakyReLU, PReLU, RReLU, ELU, CELU, SeLU, GELU, SiLU, Mish, HSwish),
        *(HSigmoid, LogSigmoid, Sigmoid, Tanh, Softsign, Tanhshrink, Hardtanh, SoftShrink),
        *(HShrink, Softmax, LogSoftmax, Softmin, Softmax2d, GLU),
    )
}


def get_activation(name: str | None, prim_name: str | None = None) -> Layer | None:
    """Return a new activation by its class's name in lower case (but `"fast_gelu"`), or None.

    Args:
        prim_name: Whom an error should name.

    >>> get_activation("relu6")
    ReLU6()
    """
    if name is None:
        return None
    try:
        return _BY_NAME[
            checks.one_of(prim_name or "get_activation", "activation", name, _BY_NAME)
        ]()
    except ValueError as error:
        raise KeyError(str(error)) from None


def as_activation(owner: str, activation: Any) -> Any:
    """Return the layer for a name; pass None, a cell or a function through."""
    if activation is None or isinstance(activation, str):
        return get_activation(activation, owner)
    if callable(activation) and not isinstance(activation, type):
        return activation
    raise TypeError(checks.complaint(owner, "activation", "a name, a Cell or None", activation))
