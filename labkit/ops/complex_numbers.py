"""Making complex tensors, and taking them apart."""

import torch

from labkit.kernels import arithmetic
from labkit.ops._pointwise import unary
from labkit.ops.elementwise import Binary, Unary
from labkit.ops.inputs import (
    ANYTHING,
    FLOATS,
    INEXACT,
)


class Complex(Binary, kernel=torch.complex, takes=FLOATS):
    """x + iy."""


class Polar(Binary, kernel=torch.polar, takes=FLOATS):
    """The complex number of magnitude x and angle y."""


class Real(Unary, kernel=torch.real):
    """The real part."""


class Imag(Unary, kernel=arithmetic.imaginary_part):
    """The imaginary part."""


class Conj(Unary, kernel=torch.conj_physical):
    """The complex conjugate."""


class Angle(Unary, kernel=torch.angle, takes=INEXACT):
    """The angle in the complex plane."""


class ComplexAbs(Unary, kernel=torch.abs, takes=INEXACT):
    """The magnitude."""


polar = Polar.as_function("polar")
real = Real.as_function("real")
imag = Imag.as_function("imag")
conj = Conj.as_function("conj")
angle = Angle.as_function("angle")
isreal = unary("isreal", torch.isreal, "Tell which elements have no imaginary part.", ANYTHING)
