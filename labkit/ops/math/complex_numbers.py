"""Making complex tensors, and taking them apart."""

import torch

from labkit.kernels import arithmetic
from labkit.ops.base import Operator, function
from labkit.ops.elementwise import Binary, Unary, unary
from labkit.ops.inputs import ANYTHING, FLOATS, INEXACT, Ints


class Complex(Binary, kernel=torch.complex, takes=FLOATS):
    """x + iy."""

    _inputs = "real imag"


class Polar(Binary, kernel=torch.polar, takes=FLOATS):
    """The complex number of magnitude x and angle y."""

    _inputs = "abs angle"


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


@function
def adjoint(x: torch.Tensor) -> torch.Tensor:
    """Swap the last two axes, and conjugate."""
    return x.adjoint().resolve_conj()


class ConjugateTranspose(Operator):
    """Put the axes in the order `perm`, and conjugate."""

    def compute(self, x: torch.Tensor, perm: Ints) -> torch.Tensor:
        return x.permute(perm).conj().resolve_conj()


@function
def view_as_real(input: torch.Tensor) -> torch.Tensor:
    """Put the real and imaginary parts of a complex tensor along a new last axis."""
    if not input.is_complex():
        raise TypeError(f"view_as_real: 'input' must be complex, but is {input.dtype}.")
    return torch.view_as_real(input.resolve_conj())
