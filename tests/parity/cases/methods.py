"""The methods of `Tensor` beyond NumPy's, and its constructor."""

import numpy as np

from tests.parity.expressions import BOTH, CLASSIC, CURRENT, Expressions
from tests.parity.table import Table

CASES = Table()
compare = Expressions(
    CASES,
    a=lambda random: np.float32([[2, 0.5], [0.5, 3]]),
    e=lambda random: np.float32([np.nan, np.inf, -np.inf, 0, -1.5]),
    g=lambda random: np.int64([[2, 0, 1, 0]]),  # Rows of m, one for each column.
)

compare.gradients(
    BOTH,
    """
    m.mm(s)  c.bmm(c.mT)  m.dot(s)  v.addmm(m, s, beta=2, alpha=3)  m.atan2(n)  m.maximum(0.5)
    m.gather_elements(0, g)  m.gather_nd(g.reshape(2, 2))  m.index_select(1, k)  m.masked_select(b)
    m.repeat_interleave(2, 1)  m.scatter_add(k[:2, None], n[:2])  m.logsumexp(1)  m.lerp(n, 0.25)
    """,
)
compare.values(
    BOTH,
    """
    u.tan(), u.asin(), u.acos(), u.atan(), u.sinh(), u.cosh(), u.asinh(), (u + 1).acosh(), u.atanh()
    u.arcsin(), u.arccos(), u.arctan(), u.arcsinh(), (u + 1).arccosh(), u.arctanh(), u.arctan2(m)
    p.log2(), p.log10(), p.sinc(), p.trunc(), p.frac(), p.deg2rad(), p.rad2deg(), p.inv(), p.i0()
    u.erfc(), u.erfinv(), u.lgamma(), u.digamma(), u.logit(0.2), (u + 1).mvlgamma(2)
    m.absolute(), m.negative(), m.positive(), m.sgn(), m.signbit(), m.real(), m.imag(), m.conj()
    e.isposinf(), e.isneginf(), e.isreal(), e.nan_to_num(1.0, 2.0, 3.0), e.nansum()
    m.multiply(v), m.subtract(v), m.divide(p), m.true_divide(p), m.fmod(p), m.remainder(p)
    m.hypot(v), m.copysign(v), m.ldexp(j), p.float_power(v), m.logaddexp(v), m.logaddexp2(v)
    m.xlogy(p), m.xdivy(p), m.heaviside(v), p.igamma(u), p.igammac(u), i.lcm(j), i.invert()
    i.bitwise_and(j), i.bitwise_or(j), i.bitwise_xor(j), b.logical_xor(b[0]), j.reciprocal()
    i.bitwise_left_shift(j), i.bitwise_right_shift(j)  m.addcmul(n, v, T(2.0))
    m.addcdiv(n, p, T(2.0))
    m.isclose(n, 0.5), m.approximate_equal(n, 1.0)  m.amax(1), m.amin(0, True)  m.cummax(1)
    m.cummin(0)  m.argmax_with_value(1)  m.argmin_with_value(keep_dims=True)  m.top_k(2)
    m.median(0)  m.msort()  m.histc(3)  j.bincount()  m.diff()  m.cov()  m.renorm(2, 0, 1.0)
    m.inner(n), v.ger(v), v.addmv(s, v), s.addr(v, v), m.cross(n)  s[:3, :3].addbmm(c, c.mT)
    c[..., :3].baddbmm(c, c.mT)  a.inverse(), a.det(), a.logdet(), a.cholesky()  a.slogdet()
    a.cholesky().cholesky_inverse(), a.cholesky_solve(a.cholesky()), a[None].matrix_power(2)
    m.svd(compute_uv=False)  m.t(), m.fliplr(), m.flipud(), m.adjoint(), m.H, m.mH, m.reverse([1])
    m.view_as(m.T), m.reshape_as(m.T), c.moveaxis(0, 2), c.movedim(2, 0), c.swapdims(0, 1)
    m.rot90(1, [0, 1])  m.tensor_split(3, 1)  v.diagflat(1)  c.sum_to_size((1, 3, 1))  i.argwhere()
    i.new_zeros((2, 1)), h.new_ones((2,)), m.new_ones((1,), dtype=ms.int32)  m.select(b, n)
    m.masked_scatter(b, n)  m.index_fill(1, k[:2], 5.0)  m.index_put([k, k], v[:3], True)
    m.scatter(0, g, n[:1])  m.fill_diagonal(2.0)  m.scatter_sub(k[:2, None], n[:2])
    m.scatter_mul(k[:2, None], n[:2]), m.scatter_div(k[:2, None], p[:2])
    m.scatter_min(k[:2, None], n[:2]), m.scatter_max(k[:2, None], n[:2])
    m.unsorted_segment_max(k % 2, 2), m.unsorted_segment_min(k % 2, 2)
    m.unsorted_segment_prod(k % 2, 2)  m.short()  m.value()  m.nelement(), m.ndimension()
    m.is_floating_point(), i.is_floating_point(), m.is_complex(), i.is_signed(), m.has_init
    m.assign_value(n), m  m.assign_value(j), m  m.set_dtype(ms.float16) == ms.float16, m
    T(shape=(None, 2), dtype=ms.float32).shape
    """,
)
compare.values(
    CLASSIC, "v.expand(T([2, 4], ms.int32))  a.matrix_determinant(), a.log_matrix_determinant()"
)
compare.values(
    CURRENT,
    """
    m.floor_divide(p), m.fmax(v), i.gcd(j), v.outer(v), m.count_nonzero(), m.logcumsumexp(1)
    m.nanmean(1), m.nanmedian(), m.aminmax(), m.softmax(1), m.allclose(m), m.allclose(n)
    m.double(), j.byte(), m.type_as(h), m.T.contiguous()  m.select(1, 2)
    m.index_add(0, k, n, alpha=2)  v.expand(2, -1)
    m.copy_(n), m  m.is_contiguous()
    """,
)
compare.refusals(
    BOTH,
    """
    T([[1, 2], [3]])  T(1, ms.float32, (2,))  T(m, const_arg=1)  T([1, None])  T({1: 2})  m.mm(c)
    """,
)
compare.refusals(CLASSIC, "T(shape=(2,), dtype=ms.float32)")
