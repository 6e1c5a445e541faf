"""Elementwise nonlinearities, and softmax."""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F

from labkit.kernels import activations, arithmetic
from labkit.kernels.reductions import Pair
from labkit.ops.base import Operator, function
from labkit.ops.elementwise import Unary
from labkit.ops.forms import inputs_also_spelled
from labkit.ops.inputs import FLOATS, INEXACT, REALS, ElementType, Floats, IntOrInts, Reals
from labkit.ops.requirements import require_rank
from labkit.ops.settings import IntOrTuple
from labkit.runtime import checks
from labkit.runtime.devices import widened
from labkit.runtime.settings import is_served

_Kernel = Callable[[torch.Tensor], torch.Tensor]


def _for_integers_too(kernel: _Kernel) -> _Kernel:
    def on_any_type(x: torch.Tensor) -> torch.Tensor:
        if x.is_floating_point():
            return kernel(x)
        return kernel(widened(x)).to(x.dtype if is_served() else torch.float32)

    return on_any_type


def _relu6(x: torch.Tensor) -> torch.Tensor:
    return x.relu().clamp_max(6)  # Unlike torch's, MindSpore's gradient is 1 at 6.


def _tanh_gelu(x: torch.Tensor) -> torch.Tensor:
    return F.gelu(x, approximate="tanh")


class ReLU(Unary, kernel=torch.relu, takes=REALS):
    """max(x, 0)."""


class ReLU6(Unary, kernel=_relu6, takes=FLOATS):
    """min(max(x, 0), 6)."""


class Sigmoid(Unary, kernel=torch.sigmoid, takes=INEXACT):
    """1 / (1 + e⁻ˣ)."""


class Tanh(Unary, kernel=torch.tanh, takes=INEXACT):
    """The hyperbolic tangent."""


class Softplus(Unary, kernel=F.softplus, takes=FLOATS):
    """log(1 + eˣ)."""


class Softsign(Unary, kernel=F.softsign, takes=FLOATS):
    """x / (1 + |x|)."""


class SeLU(Unary, kernel=_for_integers_too(F.selu), takes=REALS):
    """1.0507·x where x ≥ 0, else 1.7581·(eˣ − 1)."""


class GeLU(Unary, kernel=_tanh_gelu, takes=FLOATS):
    """x·Φ(x) in its tanh approximation. The function `gelu` is exact by default."""


class FastGeLU(Unary, kernel=activations.fast_gelu, takes=FLOATS):
    """x·sigmoid(1.702x)."""


class HSwish(Unary, kernel=_for_integers_too(F.hardswish), takes=REALS):
    """x·ReLU6(x + 3)/6."""


class HSigmoid(Unary, kernel=_for_integers_too(F.hardsigmoid), takes=REALS):
    """ReLU6(x + 3)/6."""


class Mish(Unary, kernel=F.mish, takes=FLOATS):
    """x·tanh(log(1 + eˣ))."""


relu6 = ReLU6.as_function("relu6", "x")
sigmoid = Sigmoid.as_function("sigmoid")
tanh = Tanh.as_function("tanh")
softsign = Softsign.as_function("softsign", "x")
selu = SeLU.as_function("selu", "input_x")
fast_gelu = FastGeLU.as_function("fast_gelu", "x")
hardswish = HSwish.as_function("hardswish")
hardsigmoid = HSigmoid.as_function("hardsigmoid")
mish = Mish.as_function("mish", "x")


class ReLUV2(Operator):
    """Return (max(x, 0), a mask of where x is positive) of an (N, C, H, W) batch."""

    def compute(self, x: Reals) -> Pair:
        require_rank(self.name, "x", x, 4)
        return x.relu(), (x > 0).to(torch.uint8)


class Elu(Operator):
    """x where x ≥ 0, else eˣ − 1. As in MindSpore, `alpha` must be 1; `nn.ELU` takes others."""

    alpha: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number(self.name, "alpha", self.alpha, minimum=1, maximum=1)

    def compute(self, x: Floats) -> torch.Tensor:
        return F.elu(x)


class CeLU(Operator):
    """x where x ≥ 0, else alpha·(exp(x/alpha) − 1)."""

    alpha: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.alpha:
            raise ValueError(checks.complaint(self.name, "alpha", "other than 0", self.alpha))

    def compute(self, x: Floats) -> torch.Tensor:
        return F.celu(x, self.alpha)


class HShrink(Operator):
    """x where |x| > lambd, else 0."""

    lambd: float = 0.5

    def compute(self, x: Floats) -> torch.Tensor:
        return F.hardshrink(x, self.lambd)


class SoftShrink(Operator):
    """x moved towards 0 by `lambd`, and 0 where |x| ≤ lambd."""

    lambd: float = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number(self.name, "lambd", self.lambd, minimum=0)

    def compute(self, x: Floats) -> torch.Tensor:
        return F.softshrink(x, self.lambd)


class PReLU(Operator):
    """x where x ≥ 0, else weight·x, with one weight in all or one for each channel on axis 1."""

    def compute(self, x: Floats, weight: Floats) -> torch.Tensor:
        return F.prelu(x, weight)


class Softmax(Operator):
    """eˣ / Σ eˣ along an axis."""

    axis: IntOrTuple = -1

    def __post_init__(self) -> None:
        super().__post_init__()
        self.axis = (self.axis,) if isinstance(self.axis, int) else tuple(self.axis)

    @inputs_also_spelled(input="logits")
    def compute(self, logits: Floats) -> torch.Tensor:
        return logits.softmax(_single(self.name, self.axis))


class LogSoftmax(Operator):
    """x − log Σ eˣ along an axis."""

    axis: int = -1

    def compute(self, logits: Floats) -> torch.Tensor:
        return logits.log_softmax(self.axis)


class GLU(Operator):
    """a·sigmoid(b), where a and b are the halves of an axis."""

    axis: int = -1

    def compute(self, x: Floats) -> torch.Tensor:
        return F.glu(x, self.axis)


def _single(owner: str, axis: int | tuple[int, ...]) -> int:
    if not isinstance(axis, tuple | list):
        return axis
    if len(axis) != 1:
        raise ValueError(checks.complaint(owner, "axis", "a single axis", axis))
    return axis[0]


@function
def relu(input: Reals, inplace: bool = False) -> torch.Tensor:
    """max(x, 0)."""
    if inplace:
        checks.unsupported("relu", inplace=inplace)
    return input.relu()


@function
def leaky_relu(input: Reals, alpha: float = 0.2) -> torch.Tensor:
    """x where x ≥ 0, else alpha·x. The default slope is 0.2, not torch's 0.01."""
    return _for_integers_too(lambda x: F.leaky_relu(x, alpha))(input)


@function
def prelu(input: Floats, weight: Floats) -> torch.Tensor:
    """`PReLU` as a function."""
    return F.prelu(input, weight)


@function
def rrelu(input: Floats, lower: float = 1 / 8, upper: float = 1 / 3) -> torch.Tensor:
    """`leaky_relu` with slopes drawn from U(lower, upper)."""
    checks.number("rrelu", "upper", upper, minimum=lower)
    return activations.randomly_leaky(input, lower, upper)


@function
def elu(input_x: Floats, alpha: float = 1.0) -> torch.Tensor:
    """x where x ≥ 0, else alpha·(eˣ − 1)."""
    return F.elu(input_x, alpha)


@function
def celu(x: Floats, alpha: float = 1.0) -> torch.Tensor:
    """x where x ≥ 0, else alpha·(exp(x/alpha) − 1)."""
    return F.celu(x, alpha)


@function
def gelu(input: Floats, approximate: Literal["none", "tanh"] = "none") -> torch.Tensor:
    """x·Φ(x); with `approximate="tanh"`, as `GeLU`."""
    return F.gelu(input, approximate=approximate)


@function
def silu(input: Floats) -> torch.Tensor:
    """x·sigmoid(x)."""
    return F.silu(input)


@function
def logsigmoid(x: Floats) -> torch.Tensor:
    """log sigmoid(x), computed stably."""
    return F.logsigmoid(x)


@function
def softplus(input: Floats, beta: float = 1, threshold: float = 20) -> torch.Tensor:
    """log(1 + exp(beta·x))/beta, or x where beta·x is above the threshold."""
    return F.softplus(input, beta, threshold)


@function
def hardtanh(input: Reals, min_val: float = -1.0, max_val: float = 1.0) -> torch.Tensor:
    """min(max(x, min_val), max_val)."""
    if min_val > max_val:
        raise ValueError(checks.complaint("hardtanh", "min_val", f"at most {max_val}", min_val))
    return arithmetic.clip_by_value(input, min_val, max_val)


@function
def threshold(input: Reals, thr: float, value: float) -> torch.Tensor:
    """x where x > thr, else `value`."""
    return F.threshold(input, thr, value)


@function
def hardshrink(input: Floats, lambd: float = 0.5) -> torch.Tensor:
    """x where |x| > lambd, else 0."""
    return F.hardshrink(input, lambd)


@function
def softshrink(input: Floats, lambd: float = 0.5) -> torch.Tensor:
    """x moved towards 0 by `lambd`, and 0 where |x| ≤ lambd."""
    return F.softshrink(input, lambd)


@function
def tanhshrink(input: Reals) -> torch.Tensor:
    """x − tanh(x)."""
    return input - input.tanh()


@function
def swiglu(input: Floats, dim: int = -1) -> torch.Tensor:
    """silu(a)·b, where a and b are the two halves along an axis."""
    if input.size(dim) % 2:
        raise ValueError(checks.complaint("swiglu", "input", f"of even size on axis {dim}", input))
    gate, values = input.chunk(2, dim)
    return F.silu(gate) * values


@function
def glu(x: Floats, axis: int = -1) -> torch.Tensor:
    """a·sigmoid(b), where a and b are the halves of an axis."""
    return F.glu(x, axis)


@function
def softmax(
    input: Reals, axis: IntOrInts = -1, *, dtype: ElementType | None = None
) -> torch.Tensor:
    """eˣ / Σ eˣ along an axis, after a conversion to `dtype`."""
    return input.softmax(_single("softmax", axis), dtype)


@function
def softmin(x: Reals, axis: IntOrInts = -1, *, dtype: ElementType | None = None) -> torch.Tensor:
    """`softmax` of −x."""
    return F.softmin(x, _single("softmin", axis), dtype=dtype)


@function
def log_softmax(logits: Floats, axis: int = -1) -> torch.Tensor:
    """x − log Σ eˣ along an axis."""
    return logits.log_softmax(axis)


@function
def gumbel_softmax(
    logits: Floats, tau: float = 1.0, hard: bool = False, dim: int = -1
) -> torch.Tensor:
    """softmax((logits + Gumbel noise)/tau). `hard` makes it one-hot, and keeps its gradient."""
    checks.number("gumbel_softmax", "tau", tau, above=0)
    return F.gumbel_softmax(logits, tau, hard, dim=dim)
