"""Powers, logarithms and trigonometry. Where integers are taken, most give float32."""

import torch

from labkit.kernels import arithmetic
from labkit.ops.elementwise import Binary, Unary, binary, unary
from labkit.ops.inputs import ANYTHING, FLOATS, INEXACT, NUMBERS, REALS


class Pow(Binary, kernel=arithmetic.power, takes=NUMBERS, symbol="**"):
    """x to the power y."""

    _inputs = "input exponent"


class Square(Unary, kernel=torch.square, takes=NUMBERS):
    """x²."""


class Sqrt(Unary, kernel=torch.sqrt):
    """√x."""


class Rsqrt(Unary, kernel=torch.rsqrt, takes=NUMBERS):
    """1 / √x."""


class Hypot(Binary, kernel=torch.hypot, takes=FLOATS):
    """√(x² + y²)."""


class Exp(Unary, kernel=torch.exp, takes=NUMBERS):
    """eˣ."""


class Expm1(Unary, kernel=torch.expm1, takes=INEXACT):
    """eˣ − 1, accurate near 0."""


class Log(Unary, kernel=torch.log, takes=NUMBERS):
    """The natural logarithm."""


class Log1p(Unary, kernel=torch.log1p, takes=INEXACT):
    """log(1 + x), accurate near 0."""


class Xlogy(Binary, kernel=torch.xlogy, takes=REALS):
    """x · log(y), and 0 where x is 0."""


class Sin(Unary, kernel=torch.sin, takes=NUMBERS):
    """The sine."""


class Cos(Unary, kernel=torch.cos, takes=NUMBERS):
    """The cosine."""


class Tan(Unary, kernel=torch.tan, takes=NUMBERS):
    """The tangent."""


class Asin(Unary, kernel=torch.asin, takes=NUMBERS):
    """The inverse sine."""


class ACos(Unary, kernel=torch.acos, takes=NUMBERS):
    """The inverse cosine."""


class Atan(Unary, kernel=torch.atan, takes=NUMBERS):
    """The inverse tangent."""


class Atan2(Binary, kernel=torch.atan2, takes=REALS):
    """The angle in [−π, π] whose tangent is the first input over the second."""


class Sinh(Unary, kernel=torch.sinh, takes=NUMBERS):
    """The hyperbolic sine."""


class Cosh(Unary, kernel=torch.cosh, takes=NUMBERS):
    """The hyperbolic cosine."""


class Asinh(Unary, kernel=torch.asinh, takes=NUMBERS):
    """The inverse hyperbolic sine."""


class Acosh(Unary, kernel=torch.acosh, takes=NUMBERS):
    """The inverse hyperbolic cosine."""


class Atanh(Unary, kernel=torch.atanh, takes=NUMBERS):
    """The inverse hyperbolic tangent."""


class Sinc(Unary, kernel=torch.sinc):
    """sin(πx) / πx, and 1 at 0."""


pow = pows = Pow.as_function("pow")
square = Square.as_function("square")
sqrt = Sqrt.as_function("sqrt", "x")
rsqrt = Rsqrt.as_function("rsqrt")
hypot = Hypot.as_function("hypot")
exp = Exp.as_function("exp")
expm1 = Expm1.as_function("expm1")
log = Log.as_function("log")
log1p = Log1p.as_function("log1p")
xlogy = Xlogy.as_function("xlogy")
sin = Sin.as_function("sin")
cos = Cos.as_function("cos")
tan = Tan.as_function("tan")
asin = Asin.as_function("asin")
arcsin = Asin.as_function("arcsin", "x")
acos = arccos = ACos.as_function("acos")
atan = arctan = Atan.as_function("atan")
atan2 = arctan2 = Atan2.as_function("atan2")
sinh = Sinh.as_function("sinh")
cosh = Cosh.as_function("cosh")
asinh = arcsinh = Asinh.as_function("asinh")
acosh = arccosh = Acosh.as_function("acosh")
atanh = arctanh = Atanh.as_function("atanh")
sinc = Sinc.as_function("sinc")
exp2 = unary("exp2", torch.exp2, "2ˣ.", ANYTHING)
log2 = unary("log2", torch.log2, "The logarithm to base 2.")
log10 = unary("log10", torch.log10, "The logarithm to base 10.")
deg2rad = unary("deg2rad", torch.deg2rad, "Convert degrees to radians.", REALS, "x")
rad2deg = unary("rad2deg", torch.rad2deg, "Convert radians to degrees.", REALS, "x")
logaddexp = binary("logaddexp", torch.logaddexp, "log(eˣ + eʸ), without overflow.", FLOATS)
logaddexp2 = binary("logaddexp2", torch.logaddexp2, "log₂(2ˣ + 2ʸ), without overflow.", FLOATS)
ldexp = binary("ldexp", torch.ldexp, "x · 2ʸ.", REALS, "x other")
float_power = binary(
    "float_power", torch.float_power, "x to the power y, in float64.", inputs="input exponent"
)
