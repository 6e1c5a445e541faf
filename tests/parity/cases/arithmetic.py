"""Elementwise operators, and clipping."""

import numpy as np

from tests.parity.expressions import BOTH, CLASSIC, CURRENT, Expressions
from tests.parity.table import Table, normal

CASES = Table()
compare = Expressions(
    CASES,
    e=lambda random: np.float32([np.nan, np.inf, -np.inf, 0, -1.5]),
    z=lambda random: np.float32([0, 1, -2, 0]),
    w=lambda random: (normal(random, 4) + 1j * normal(random, 4)).astype(np.complex64),
)

compare.gradients(
    BOTH,
    """
    ops.Add()(x, y)  ops.add(2, m)  ops.Mul()(h, m)  ops.mul(h, 0.5)  ops.Neg()(m)  ops.neg(h)
    ops.Sub()(m, v)  ops.sub(1, m)  ops.Div()(m, p)  ops.div(2, p)  ops.RealDiv()(v, p)
    ops.FloorDiv()(m, p)  ops.FloorMod()(m, p)  ops.Mod()(p, u)  ops.TruncateDiv()(m, p)
    ops.TruncateMod()(m, p)  ops.DivNoNan()(m, z)  ops.MulNoNan()(m, z)  ops.Xdivy()(z, p)
    ops.SquaredDifference()(m, v)  ops.Maximum()(m, v)  ops.Minimum()(m, v)  ops.maximum(z, 0)
    ops.minimum(0.5, h)  ops.Abs()(z)  ops.absolute(m)  ops.Sign()(z)  ops.Reciprocal()(p)
    ops.Inv()(p)  ops.Floor()(m)  ops.Ceil()(m)  ops.Round()(m)  ops.Trunc()(m)
    ops.addn((m, n))  ops.Lerp()(m, n, u)  ops.lerp(m, v, 0.25)
    ops.Addcmul()(m, n, v, T([2.0]))  ops.Addcdiv()(m, n, p, T([2.0]))
    ops.Pow()(p, v)  ops.pows(m, 2)  ops.pow(2.0, m)  ops.Square()(h)  ops.Sqrt()(p)  ops.Rsqrt()(p)
    ops.Hypot()(m, v)  ops.Exp()(m)  ops.exp(h)  ops.Expm1()(m)  ops.Log()(p)  ops.Log1p()(p)
    ops.Xlogy()(v, p)  ops.Sin()(m)  ops.Cos()(m)  ops.Tan()(u)  ops.Asin()(u)  ops.ACos()(u)
    ops.Atan()(m)  ops.Atan2()(m, n)  ops.Sinh()(m)  ops.Cosh()(m)  ops.Asinh()(m)
    ops.Acosh()(p + 1)  ops.Atanh()(u)  ops.Sinc()(p)  ops.exp2(m)  ops.log2(p)  ops.log10(p)
    ops.logaddexp(m, v)  ops.logaddexp2(m, v)  ops.deg2rad(m)  ops.rad2deg(m)
    ops.Erf()(m)  ops.Erfc()(m)  ops.Erfinv()(u)  ops.Lgamma()(p)  ops.Digamma()(p)
    ops.Logit()(u)  ops.logit(u, 0.25)  ops.Mvlgamma(2)(p + 1)
    ops.BesselI0()(p)  ops.BesselI0e()(m)  ops.BesselI1()(p)  ops.BesselI1e()(m)
    ops.BesselJ0()(p)  ops.BesselJ1()(p)  ops.BesselY0()(p)  ops.BesselY1()(p)
    ops.BesselK0()(p)  ops.BesselK0e()(p)  ops.BesselK1()(p)  ops.BesselK1e()(p)
    ops.clip_by_value(z, 0.0, 0.5)  ops.clip_by_value(h, T([0.5]), T([1.5]))  ops.clamp(z, 0, 0.5)
    ops.clip_by_value(m, clip_value_max=T(0.5))  m // p
    """,
)
compare.values(
    BOTH,
    """
    ops.Add()(i, j)  ops.mul(i, 0.5)  ops.neg(i)  ops.Sub()(1, b)  1 - b  m - b  ops.div(i, 2)
    ops.RealDiv()(i, j)  ops.RealDiv()(i, 2.0)  ops.FloorDiv()(i, j)  ops.FloorMod()(i, -j)
    ops.Mod()(i, j)  ops.TruncateDiv()(i, j)  ops.div(m, p, rounding_mode='trunc')
    ops.divide(m, p, rounding_mode='floor')  ops.true_divide(m, p)  ops.subtract(m, v)
    ops.multiply(m, v)  ops.negative(m)  ops.positive(m)  ops.floor_div(m, p)  ops.floor_mod(m, p)
    ops.remainder(m, p)  ops.fmod(m, p)  ops.truncate_div(i, j)  ops.truncate_mod(i, j)
    ops.xdivy(z, z)  ops.xlogy(z, p)  ops.Rint()(m)  ops.MulNoNan()(e, e[3])  ops.Maximum()(i, 0.5)
    ops.Fmax()(e, e[::-1])  ops.fmax(m, v)
    ops.Gcd()(i, j)  ops.Lcm()(i, j)  ops.gcd(i, j)  ops.lcm(i, j)  ops.Heaviside()(z, v)
    ops.heaviside(z, v)
    ops.abs(i)  ops.sign(i)  ops.sgn(w)  ops.Reciprocal()(j)  ops.reciprocal(j)  ops.inv(j)
    ops.floor(h)  ops.ceil(h)  ops.trunc(m)  ops.frac(m * 3)  ops.round(T([0.5, 1.5, -2.5]))
    ops.copysign(m, v)  ops.NanToNum(1.0, 2.0, 3.0)(e)  ops.nan_to_num(e)
    ops.addcmul(m, n, v, T(2.0))  ops.addcdiv(m, n, p)  ops.Pow()(i, 2)  ops.square(i)
    ops.sqrt(h)  ops.rsqrt(p)  ops.hypot(m, v)  ops.expm1(m)  ops.log(h)  ops.log1p(p)
    ops.sin(m), ops.cos(m), ops.tan(u), ops.sinh(m), ops.cosh(m), ops.sinc(m), ops.atan2(m, v)
    ops.asin(u), ops.acos(u), ops.atan(u), ops.asinh(u), ops.acosh(u + 1), ops.atanh(u)
    ops.arcsin(u), ops.arccos(u), ops.arctan(u), ops.arctan2(m, v)
    ops.arcsinh(u), ops.arccosh(u + 1), ops.arctanh(u)  ops.ldexp(m, j)  ops.float_power(p, v)
    ops.erf(h), ops.erfc(m), ops.erfinv(u), ops.lgamma(p), ops.digamma(p), ops.mvlgamma(p + 1, 3)
    ops.Igamma()(p, u), ops.Igammac()(p, u), ops.igamma(p, u), ops.igammac(p, u)
    ops.Zeta()(p + 1, u), ops.zeta(p + 1, u)  ops.Polygamma()(T(1), p)  ops.polygamma(T(2), p)
    ops.i0(p), ops.bessel_i0(p), ops.bessel_i0e(p), ops.bessel_i1(p), ops.bessel_i1e(p)
    ops.bessel_j0(p), ops.bessel_j1(p), ops.bessel_y0(p), ops.bessel_y1(p)
    ops.bessel_k0(p), ops.bessel_k0e(p), ops.bessel_k1(p), ops.bessel_k1e(p)
    ops.Equal()(i, j), ops.NotEqual()(i, 2), ops.Less()(m, 0.5), ops.LessEqual()(i, j)
    ops.Greater()(h, m), ops.GreaterEqual()(i, 1.5)  ops.Equal()(b, True)
    ops.equal(i, j), ops.not_equal(i, j), ops.ne(i, j), ops.less(i, j), ops.lt(i, j), ops.le(i, j)
    ops.less_equal(i, j), ops.greater(i, j), ops.gt(i, j), ops.greater_equal(i, j), ops.ge(i, j)
    ops.IsNan()(e), ops.IsInf()(e), ops.IsFinite()(e), ops.isnan(e), ops.isinf(e), ops.isfinite(i)
    ops.isposinf(e), ops.isneginf(e), ops.signbit(m), ops.isreal(w)
    ops.LogicalAnd()(b, b[0]), ops.LogicalOr()(b, False), ops.LogicalXor()(b, b[0])
    ops.LogicalNot()(b), ops.logical_not(z), ops.logical_and(z, m), ops.logical_or(b, b[0])
    ops.logical_xor(b, b[0])  ops.BitwiseAnd()(i, j), ops.BitwiseOr()(i, j), ops.BitwiseXor()(i, j)
    ops.bitwise_and(i, j), ops.bitwise_or(i, j), ops.bitwise_xor(i, j)  ops.Invert()(i)
    ops.invert(i.astype(ms.uint16))  ops.LeftShift()(i, j), ops.RightShift()(i, j)
    ops.bitwise_left_shift(i, j), ops.bitwise_right_shift(i, j)
    ops.PopulationCount()(i.astype(ms.int16))  ops.population_count(j.astype(ms.uint16))
    ops.EqualCount()(j, j * j)  ops.EqualCount()(z, -z)  ops.ApproximateEqual(0.5)(m, n)
    ops.approximate_equal(m, n, 1.0)  ops.IsClose(0.5, 0.25)(m, n)  ops.IsClose()(e, e)
    ops.isclose(e, e)  ops.isclose(m, v, atol=1.0)
    ops.Complex()(m, n), ops.Polar()(p, m), ops.polar(p, m)  ops.ComplexAbs()(w)  ops.Angle()(w)
    ops.Real()(w), ops.Imag()(w), ops.Conj()(w), ops.real(m), ops.imag(m), ops.conj(w), ops.angle(w)
    ops.clip_by_value(i, 0.5, 2.5)  ops.clip_by_value(m, 1, 0)  ops.clip(i, 0.5, 2.5)
    ops.clip_by_value(h, T(0.5), T(1.0))
    """,
)
compare.values(BOTH, "ops.Pow()(j, -1)  j**-2")
compare.gradients(CLASSIC, "ops.Pow()(m, z * z)")
compare.values(CLASSIC, "ops.Div()(i, j)  ops.Less()(0.5, m)")
compare.values(
    CURRENT,
    """
    ops.Sqrt()(j)  ops.LogicalAnd()(i, j)  ops.eq(i, j)
    ops.floor_divide(m, p)
    """,
)
compare.refusals(
    BOTH,
    """
    ops.Add()(m, x)  ops.Neg()('1')  ops.Sub()(b, b)  ops.Floor()(i)  ops.Erf()(i)  ops.Exp()(2.0)
    ops.Log1p()(i)  ops.Square()(b)  ops.Equal()(m, s)  ops.BitwiseAnd()(m, m)  ops.DivNoNan()(i, j)
    ops.EqualCount()(m, v)  ops.isclose(m, h)  ops.div(m, p, rounding_mode='up')
    ops.AccumulateNV2()([m, s])  ops.clip_by_value(m)
    """,
)
compare.refusals(CLASSIC, "ops.LogicalAnd()(i, j)  ops.LogicalNot()(m)")
