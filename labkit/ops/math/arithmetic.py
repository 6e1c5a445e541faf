"""Elementwise arithmetic and rounding."""

from typing import Any

import torch

from labkit.core.tensor import Tensor
from labkit.kernels import arithmetic
from labkit.ops.base import Operator, function
from labkit.ops.elementwise import Binary, Unary, binary, unary
from labkit.ops.forms import also_spelled, calls, inputs_also_spelled
from labkit.ops.inputs import (
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REALS,
    Floats,
    Numbers,
    Reals,
    Tensors,
)
from labkit.runtime import checks
from labkit.runtime.dtypes import as_dtype


class Add(Binary, kernel=torch.add, symbol="+"):
    """x + y."""


class Sub(Binary, kernel=torch.sub, takes=NUMBERS, symbol="-"):
    """x − y."""


class Mul(Binary, kernel=torch.mul, symbol="*"):
    """x · y."""


class Div(Binary, kernel=arithmetic.divide, symbol="/"):
    """x / y. Integers give floats."""


class RealDiv(Binary, kernel=arithmetic.real_divide, symbol="/"):
    """x / y. Integers give floats."""


class FloorDiv(Binary, kernel=arithmetic.floor_divide, takes=REALS, symbol="//"):
    """⌊x / y⌋."""


class TruncateDiv(Binary, kernel=arithmetic.truncate_divide, takes=REALS, symbol="/"):
    """x / y, rounded towards 0."""


class FloorMod(Binary, kernel=torch.remainder, takes=REALS, symbol="%"):
    """The remainder of x / y that has the sign of y, as `x % y`."""


class Mod(Binary, kernel=torch.fmod, takes=REALS, symbol="%"):
    """The remainder of x / y that has the sign of **x**, unlike `x % y`."""


class TruncateMod(Binary, kernel=torch.fmod, takes=REALS, symbol="%"):
    """The remainder of x / y that has the sign of x."""


class DivNoNan(Binary, kernel=arithmetic.divide_no_nan, takes=INEXACT):
    """x / y, and 0 where y is 0."""


class MulNoNan(Binary, kernel=arithmetic.multiply_no_nan, takes=NUMBERS):
    """x · y, and 0 where y is 0, even if x is infinite or NaN."""


class Xdivy(Binary, kernel=arithmetic.xdivy, takes=INEXACT):
    """x / y, and 0 where x is 0."""


class SquaredDifference(Binary, kernel=lambda x, y: (x - y).square(), takes=NUMBERS):
    """(x − y)²."""


class Maximum(Binary, kernel=torch.maximum):
    """The greater of x and y. Equal ones share the gradient."""


class Minimum(Binary, kernel=torch.minimum):
    """The lesser of x and y. Equal ones share the gradient."""


class Fmax(Binary, kernel=torch.fmax, takes=REALS):
    """The greater of x and y, where any number beats NaN."""


class Fmin(Binary, kernel=torch.fmin, takes=REALS):
    """The lesser of x and y, where any number beats NaN."""


class Gcd(Binary, kernel=torch.gcd, takes=INTEGERS):
    """The greatest common divisor."""


class Lcm(Binary, kernel=torch.lcm, takes=INTEGERS):
    """The least common multiple."""


class Heaviside(Binary, kernel=arithmetic.heaviside, takes=REALS):
    """0 where x < 0, y where x is 0, and 1 where x > 0."""


class NextAfter(Binary, kernel=torch.nextafter, takes=FLOATS):
    """The floating-point number next to x in the direction of y."""


class Neg(Unary, kernel=torch.neg, takes=NUMBERS):
    """−x."""


class Abs(Unary, kernel=arithmetic.absolute):
    """|x|."""


class Sign(Unary, kernel=torch.sgn):
    """x / |x|, and 0 at 0."""


class Reciprocal(Unary, kernel=arithmetic.reciprocal):
    """1 / x. Integers give floats."""


class Inv(Unary, kernel=arithmetic.inverse, takes=NUMBERS):
    """1 / x. Integers give floats."""


class Floor(Unary, kernel=torch.floor, takes=FLOATS):
    """⌊x⌋."""


class Ceil(Unary, kernel=torch.ceil, takes=FLOATS):
    """⌈x⌉."""


class Trunc(Unary, kernel=torch.trunc, takes=REALS):
    """Round towards 0."""


class Round(Operator):
    """Round to `decimals` places, with halves going to the even neighbour."""

    def compute(self, input: Reals, decimals: int = 0) -> torch.Tensor:
        return arithmetic.round_to(input, decimals)


class Rint(Unary, kernel=torch.round, takes=FLOATS):
    """Round, with halves going to the even neighbour."""


class Addcmul(Operator):
    """input_data + value · x1 · x2."""

    @inputs_also_spelled(input="input_data", tensor1="x1", tensor2="x2")
    def compute(self, input_data: Numbers, x1: Numbers, x2: Numbers, value: Any) -> torch.Tensor:
        return arithmetic.addcmul(input_data, x1, x2, value)


class Addcdiv(Operator):
    """input_data + value · x1 / x2."""

    @inputs_also_spelled(input="input_data", tensor1="x1", tensor2="x2")
    def compute(self, input_data: Numbers, x1: Numbers, x2: Numbers, value: Any) -> torch.Tensor:
        return arithmetic.addcdiv(input_data, x1, x2, value)


class Lerp(Operator):
    """start + weight · (end − start)."""

    @inputs_also_spelled(input="start")
    def compute(self, start: Floats, end: Floats, weight: Any) -> torch.Tensor:
        return arithmetic.lerp(start, end, weight)


class NanToNum(Operator):
    """Replace NaN and the infinities, by default with 0 and the type's extremes."""

    nan: float | None = None
    posinf: float | None = None
    neginf: float | None = None

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return arithmetic.nan_to_num(x, self.nan, self.posinf, self.neginf)


def _fraction(x: torch.Tensor) -> torch.Tensor:
    return x.frac() if x.is_floating_point() else torch.zeros_like(x)


add = Add.as_function("add")
sub = Sub.as_function("sub")
mul = multiply = Mul.as_function("mul")
floor_div = FloorDiv.as_function("floor_div", "x y")
floor_divide = FloorDiv.as_function("floor_divide")
truncate_div = TruncateDiv.as_function("truncate_div", "x y")
floor_mod = FloorMod.as_function("floor_mod", "x y")
remainder = FloorMod.as_function("remainder")
fmod = Mod.as_function("fmod")
truncate_mod = TruncateMod.as_function("truncate_mod", "x y")
xdivy = Xdivy.as_function("xdivy", "x y")
maximum = Maximum.as_function("maximum")
minimum = Minimum.as_function("minimum")
fmax = Fmax.as_function("fmax")
fmin = Fmin.as_function("fmin")
gcd = Gcd.as_function("gcd")
lcm = Lcm.as_function("lcm")
heaviside = Heaviside.as_function("heaviside", "input values")
nextafter = NextAfter.as_function("nextafter")
neg = negative = Neg.as_function("neg")
abs = absolute = Abs.as_function("abs")
sign = sgn = Sign.as_function("sign")
reciprocal = unary("reciprocal", torch.reciprocal, "1 / x. Integers give float32.")
inv = Inv.as_function("inv", "x")
floor = Floor.as_function("floor")
ceil = Ceil.as_function("ceil")
trunc = Trunc.as_function("trunc")
positive = unary("positive", torch.positive, "+x.")
frac = unary("frac", _fraction, "x − trunc(x).", REALS, "x")
copysign = binary("copysign", torch.copysign, "|x| with the sign of y.", REALS, "x other")
addcmul = function(arithmetic.addcmul)
addcdiv = function(arithmetic.addcdiv)
lerp = function(arithmetic.lerp)
nan_to_num = function(arithmetic.nan_to_num)
_DIVISIONS = {None: Div.as_function("div"), "floor": floor_div, "trunc": truncate_div}


def subtract(input: Any, other: Any, *, alpha: Any = 1) -> Tensor:
    """input − alpha·other."""
    return sub(input, other if alpha == 1 else other * alpha)


def div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """Divide as `Div` does, or round the quotient: 'floor' downwards and 'trunc' towards 0."""
    if rounding_mode is not None:
        checks.one_of("div", "rounding_mode", rounding_mode, ("floor", "trunc"))
    return _DIVISIONS[rounding_mode](input, other)


divide = div


@also_spelled(input="dividend", other="divisor")
def true_divide(dividend: Any, divisor: Any) -> Tensor:
    """Divide as `Div` does."""
    return div(dividend, divisor)


@function
def round(input: Reals, *, decimals: int = 0) -> torch.Tensor:
    """Round, with halves going to the even neighbour."""
    return arithmetic.round_to(input, decimals)


@function
def addn(x: Tensors) -> torch.Tensor:
    """Add a sequence of tensors of one shape and type."""
    first, *rest = x
    if any(each.shape != first.shape for each in rest):
        shapes = [tuple(each.shape) for each in x]
        raise ValueError(f"addn: the tensors must have one shape, but got {shapes}.")
    if any(each.dtype is not first.dtype for each in rest):
        kinds = ", ".join(str(as_dtype(each.dtype)) for each in x)
        raise TypeError(f"addn: the tensors must have one type, but got {kinds}.")
    return sum(rest, first)


accumulate_n = addn


class AddN(Operator):
    """Add a sequence of tensors of one shape and type."""

    compute = calls(addn)


class AccumulateNV2(Operator):
    """`AddN` by another name."""

    compute = calls(addn)
