"""Elementwise functions. Each takes `dtype`, to which it converts its result."""

from typing import Any

import torch

from labkit.kernels import arithmetic
from labkit.kernels.arithmetic import inexact
from labkit.numpy.arguments import Array, Type, as_array, common
from labkit.ops.base import function
from labkit.ops.forms import Function, alias, published
from labkit.runtime.devices import widened


def _unary(name: str, doc: str, kernel: Function | None = None, floats: bool = False) -> Function:
    """Wrap a kernel, by default torch's of that name. With `floats`, integers become float32."""
    compute = kernel or getattr(torch, name)

    def apply(x: Array, dtype: Type | None = None) -> torch.Tensor:
        return compute(inexact(x) if floats else x).to(dtype)

    return published(apply, name, doc)


def _binary(name: str, doc: str, kernel: Function | None = None, floats: bool = False) -> Function:
    compute = kernel or getattr(torch, name)

    def apply(x1: Any, x2: Any, dtype: Type | None = None) -> torch.Tensor:
        operands = common(x1, x2)
        return compute(*(map(inexact, operands) if floats else operands)).to(dtype)

    return published(apply, name, doc)


def _cube_root(x: torch.Tensor) -> torch.Tensor:
    return x.sign() * x.abs() ** (1 / 3)


def _with_sign(x: torch.Tensor, sign: torch.Tensor) -> torch.Tensor:
    if x.is_floating_point():
        return x.copysign(sign)
    return torch.where(sign < 0, -x.abs(), x.abs())


def _step(x: torch.Tensor, at_zero: torch.Tensor) -> torch.Tensor:
    return torch.where(x == 0, at_zero, torch.where(x.isnan(), x, (x > 0).to(x.dtype)))


def _on_a(ufunc: Function) -> Function:
    """MindSpore names the argument of three functions so."""
    return alias(ufunc, "a")


absolute = abs = fabs = _unary("absolute", "The absolute value.", arithmetic.absolute)
negative = _on_a(_unary("negative", "−x."))
positive = _on_a(_unary("positive", "+x."))
sign = _unary("sign", "−1, 0 or 1. NaN stays.", lambda x: torch.where(x.isnan(), x, x.sign()))
signbit = _unary("signbit", "Whether the sign is negative.")
square = _unary("square", "x².")
sqrt = _unary("sqrt", "The square root.")
cbrt = _unary("cbrt", "The real cube root.", _cube_root, floats=True)
reciprocal = _unary(
    "reciprocal", "1/x; as in NumPy, integers drop the fraction.", arithmetic.reciprocal_in_type
)
exp = _unary("exp", "e to the power of x.")
exp2 = _unary("exp2", "2 to the power of x.")
expm1 = _unary("expm1", "exp(x) − 1.")
log = _unary("log", "The natural logarithm.")
log2 = _unary("log2", "The logarithm to base 2.")
log10 = _unary("log10", "The logarithm to base 10.")
log1p = _unary("log1p", "log(1 + x).")
sin = _unary("sin", "The sine.")
cos = _unary("cos", "The cosine.")
tan = _unary("tan", "The tangent.")
arcsin = _unary("arcsin", "The inverse sine.")
arccos = alias(_unary("arccos", "The inverse cosine."), "input")
arctan = _unary("arctan", "The inverse tangent.")
sinh = _unary("sinh", "The hyperbolic sine.")
cosh = _unary("cosh", "The hyperbolic cosine.")
tanh = _unary("tanh", "The hyperbolic tangent.")
arcsinh = _unary("arcsinh", "The inverse hyperbolic sine.")
arccosh = _unary("arccosh", "The inverse hyperbolic cosine.")
arctanh = _unary("arctanh", "The inverse hyperbolic tangent.")
deg2rad = radians = _unary("deg2rad", "Degrees as radians.")
rad2deg = _unary("rad2deg", "Radians as degrees.")
floor = _unary("floor", "Round down.")
ceil = _unary("ceil", "Round up.", floats=True)
trunc = fix = _unary("trunc", "Round towards zero.")
rint = _unary("rint", "Round, with halves going to the even neighbour.", torch.round)
isnan = _unary("isnan", "Whether x is not a number.")
isinf = _unary("isinf", "Whether x is infinite.")
isfinite = _unary("isfinite", "Whether x is a finite number.")
isposinf = _unary("isposinf", "Whether x is +∞.")
isneginf = _unary("isneginf", "Whether x is −∞.")
logical_not = _on_a(_unary("logical_not", "Whether x is zero."))
invert = bitwise_not = _unary("invert", "Flip each bit.", torch.bitwise_not)

add = _binary("add", "x1 + x2.")
subtract = _binary("subtract", "x1 − x2.")
multiply = _binary("multiply", "x1 · x2.")
divide = true_divide = _binary("divide", "x1 / x2, which for integers is float32.")
floor_divide = _binary("floor_divide", "x1 / x2, rounded down.", arithmetic.floor_divide)
remainder = mod = _binary("remainder", "The remainder, with the sign of x2.")
fmod = _binary("fmod", "The remainder, with the sign of x1.")
power = _binary("power", "x1 to the power of x2.", torch.pow)
float_power = _binary(
    "float_power", "`power`, which for integers is float32.", torch.pow, floats=True
)
maximum = _binary("maximum", "The greater of the two.")
minimum = _binary("minimum", "The lesser of the two.")
hypot = _binary("hypot", "√(x1² + x2²).", floats=True)
arctan2 = _binary("arctan2", "The angle of the point (x2, x1).")
copysign = _binary("copysign", "x1 with the sign of x2.", _with_sign)
heaviside = _binary("heaviside", "0 below zero, 1 above it, and x2 at it.", _step)
logaddexp = _binary("logaddexp", "log(exp(x1) + exp(x2)).", floats=True)
logaddexp2 = _binary("logaddexp2", "`logaddexp` to base 2.", floats=True)
gcd = _binary("gcd", "The greatest common divisor.")
lcm = _binary("lcm", "The least common multiple.")
equal = _binary("equal", "x1 == x2.", torch.eq)
not_equal = _binary("not_equal", "x1 != x2.")
less = _binary("less", "x1 < x2.")
less_equal = _binary("less_equal", "x1 <= x2.")
greater = _binary("greater", "x1 > x2.")
greater_equal = _binary("greater_equal", "x1 >= x2.")
logical_and = _binary("logical_and", "Whether neither is zero.")
logical_or = _binary("logical_or", "Whether either is not zero.")
logical_xor = _binary("logical_xor", "Whether exactly one is zero.")
bitwise_and = _binary("bitwise_and", "x1 & x2.")
bitwise_or = _binary("bitwise_or", "The bits of either.")
bitwise_xor = _binary("bitwise_xor", "x1 ^ x2.")


def divmod(x1: Any, x2: Any, dtype: Any = None) -> tuple[Any, Any]:
    """Return `floor_divide` and `remainder`."""
    return floor_divide(x1, x2, dtype), remainder(x1, x2, dtype)


@function
def around(a: Array, decimals: int = 0) -> torch.Tensor:
    """Round, with halves going to the even neighbour."""
    if a.is_floating_point():
        return arithmetic.round_to(a, decimals)
    return a if decimals >= 0 else widened(a).round(decimals=decimals).to(a.dtype)


round = around


@function
def clip(x: Array, xmin: Any, xmax: Any, dtype: Type | None = None) -> torch.Tensor:
    """Limit the values to bounds, one of which may be None. The type stays."""
    low, high = (as_array(b) if isinstance(b, tuple | list) else b for b in (xmin, xmax))
    clip = arithmetic.clip_by_value if x.requires_grad else arithmetic.clip
    return clip(x, low, high).to(dtype or x.dtype)
