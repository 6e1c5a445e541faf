"""Error, gamma and Bessel functions."""

import torch

from labkit.kernels import special
from labkit.ops.base import Operator, function
from labkit.ops.elementwise import Binary, Unary
from labkit.ops.inputs import FLOATS, REALS, Floats
from labkit.ops.settings import Positive


class Erf(Unary, kernel=torch.erf, takes=FLOATS):
    """The error function."""


class Erfc(Unary, kernel=torch.erfc, takes=FLOATS):
    """1 − erf(x)."""


class Erfinv(Unary, kernel=torch.erfinv, takes=FLOATS):
    """The inverse of the error function."""


class Lgamma(Unary, kernel=torch.lgamma, takes=REALS):
    """log |Γ(x)|."""


class Digamma(Unary, kernel=torch.digamma, takes=FLOATS):
    """The derivative of log Γ(x)."""


class Igamma(Binary, kernel=special.widened(torch.igamma), takes=FLOATS):
    """The regularised lower incomplete gamma function P(a, x). Only x has a gradient."""


class Igammac(Binary, kernel=special.widened(torch.igammac), takes=FLOATS):
    """The regularised upper incomplete gamma function Q(a, x). Only x has a gradient."""


class Zeta(Binary, kernel=special.widened(torch.special.zeta), takes=FLOATS):
    """Hurwitz's Σ (k + q)⁻ˣ over k ≥ 0. Only q has a gradient."""


class BesselI0(Unary, kernel=torch.i0, takes=FLOATS):
    """The modified Bessel function I₀."""


class BesselI0e(Unary, kernel=special.widened(torch.special.i0e), takes=FLOATS):
    """exp(−|x|) · I₀(x)."""


class BesselI1(Unary, kernel=special.widened(torch.special.i1), takes=FLOATS):
    """The modified Bessel function I₁."""


class BesselI1e(Unary, kernel=special.widened(torch.special.i1e), takes=FLOATS):
    """exp(−|x|) · I₁(x)."""


class BesselJ0(Unary, kernel=special.bessel_j0, takes=FLOATS):
    """The Bessel function J₀."""


class BesselJ1(Unary, kernel=special.bessel_j1, takes=FLOATS):
    """The Bessel function J₁."""


class BesselY0(Unary, kernel=special.bessel_y0, takes=FLOATS):
    """The Bessel function Y₀."""


class BesselY1(Unary, kernel=special.bessel_y1, takes=FLOATS):
    """The Bessel function Y₁."""


class BesselK0(Unary, kernel=special.bessel_k0, takes=FLOATS):
    """The modified Bessel function K₀."""


class BesselK0e(Unary, kernel=special.bessel_k0e, takes=FLOATS):
    """eˣ · K₀(x)."""


class BesselK1(Unary, kernel=special.bessel_k1, takes=FLOATS):
    """The modified Bessel function K₁."""


class BesselK1e(Unary, kernel=special.bessel_k1e, takes=FLOATS):
    """eˣ · K₁(x)."""


class Logit(Operator):
    """log(p / (1 − p)), with p first clipped to [eps, 1 − eps] unless eps is negative."""

    eps: float = -1.0

    def compute(self, x: Floats) -> torch.Tensor:
        return special.logit(x, self.eps)


class Mvlgamma(Operator):
    """The logarithm of the multivariate gamma function of dimension `p`."""

    p: Positive

    def compute(self, x: Floats) -> torch.Tensor:
        return special.mvlgamma(x, self.p)


class Polygamma(Operator):
    """The a-th derivative of digamma."""

    def compute(self, a: int, x: Floats) -> torch.Tensor:
        return x.polygamma(a)


erf = Erf.as_function("erf")
erfc = Erfc.as_function("erfc")
erfinv = Erfinv.as_function("erfinv")
lgamma = Lgamma.as_function("lgamma")
digamma = Digamma.as_function("digamma")
igamma = Igamma.as_function("igamma")
igammac = Igammac.as_function("igammac")
zeta = Zeta.as_function("zeta")
i0 = BesselI0.as_function("i0")
bessel_i0 = BesselI0.as_function("bessel_i0", "x")
bessel_i0e = BesselI0e.as_function("bessel_i0e", "x")
bessel_i1 = BesselI1.as_function("bessel_i1", "x")
bessel_i1e = BesselI1e.as_function("bessel_i1e", "x")
bessel_j0 = BesselJ0.as_function("bessel_j0", "x")
bessel_j1 = BesselJ1.as_function("bessel_j1", "x")
bessel_y0 = BesselY0.as_function("bessel_y0", "x")
bessel_y1 = BesselY1.as_function("bessel_y1", "x")
bessel_k0 = BesselK0.as_function("bessel_k0", "x")
bessel_k0e = BesselK0e.as_function("bessel_k0e", "x")
bessel_k1 = BesselK1.as_function("bessel_k1", "x")
bessel_k1e = BesselK1e.as_function("bessel_k1e", "x")
logit = function(special.logit)
mvlgamma = function(special.mvlgamma)


@function
def polygamma(n: int, input: Floats) -> torch.Tensor:
    """Return the n-th derivative of digamma."""
    return input.polygamma(n)
