"""The methods, functions, overloads and keywords that MindSpore gained during 2.x."""

import numpy as np

from tests.parity.expressions import CURRENT, Expressions
from tests.parity.table import Table

CASES = Table(is_served=True)
compare = Expressions(
    CASES,
    g=lambda random: np.int64([[2, 0, 1, 0]]),  # Rows of m, one for each column.
    a=lambda random: np.float32([[2, 0.5], [0.5, 3]]),
)

compare.gradients(
    CURRENT,
    """
    m.gather(0, g)  m.gather(dim=0, index=g)  m.hardshrink()
    m.select_scatter(v, 0, 1)  ops.slice_scatter(m, n[:, :2], 1, 0, 4, 2)  s.diagonal_scatter(v)
    ops.binary_cross_entropy(u, p / 4)  ops.baddbmm(s, s, s)  ops.addbmm(s, s, s)
    ops.ResizeLinear1D()(c, (6,))  ops.ResizeLinear1D('half_pixel')(c, (3,))
    """,
)
compare.values(
    CURRENT,
    """
    m.index_add(k, n, 0), m  m.view(ms.int32)
    m.select(dim=1, index=2)  m.type(), m.type(ms.int32), m.type('Float16')
    m.to(h), m.to(None), m.to(device='CPU', dtype=ms.float16), m.to(ms.int32, copy=True)
    m.stride(), m.T.stride(0), m[1].storage_offset(), m.is_meta  m.move_to('CPU')  v.diag()
    m.hsplit(2), m.vsplit([1]), c.dsplit(2)  m.new_empty((0, 2))  m.std(dim=1, correction=2)
    m.std(correction=1)  m.permute(dims=(1, 0)), m.reshape(shape=(4, 3)), m.tile(reps=(2, 1))
    c.transpose(dim0=0, dim1=2), c.swapdims(dim0=0, dim1=1), m.flip(dims=(0,))
    m.sub(y=n), p.pow(exponent=2), m.remainder(divisor=p), m.matmul(tensor2=s), m.xdivy(y=p)
    m.multiply(value=n), m.heaviside(values=v), m.isclose(x2=n), m.masked_scatter(b, source=n)
    m.split(split_size=2, dim=1)  m.take(index=k)  m.sort(dim=0, stable=True)
    m.count_nonzero(dtype=None)  P(m, device='CPU', storage_format='')
    ops.row_stack([v, v]), ops.vander(v), ops.vander(j, 3), ops.eps(v), ops.deepcopy(v)
    ops.expand_as(v, m), ops.view_as(m, m.T), ops.is_nonzero(k[:1]), ops.is_nonzero(k[1])
    ops.rfft(m), ops.irfft(m), ops.hfft(m), ops.ihfft(m), ops.rfft2(m), ops.irfftn(m, (3, 4))
    ops.fftshift(m), ops.ifftshift(m, 0), ops.fftfreq(5), ops.rfftfreq(4, 2.0)
    ops.eigvals(a).real().sort()[0]  ops.scatter(m, 0, g, 2.0)  ops.vecdot(i, i)
    ops.ForiLoop()(0, 3, lambda step, total: total + step, v)
    ops.WhileLoop()(lambda count: count < 5, lambda count: count + 2, 0)
    ops.Scan()(lambda total, item: (total + item, total), 0, [1, 2, 3])
    ops.bucketize(i.long(), (1.0, 3.0)), ops.frac(i), ops.sqrt(b), ops.lgamma(j)
    ops.threshold(i, 1, 9)
    ops.cholesky(a.half()), ops.det(a.half())  ops.Round()(m, 0)
    ops.OneHot(T(0))(k, 3, u[0, 0], u[0, 1])
    ops.MatMul()(input=m, mat2=s), ops.Tile()(input=v, dims=(2,)), ops.Polar()(abs=p, angle=m)
    ops.Softmax()(input=m), ops.Addcmul()(input=m, tensor1=n, tensor2=v, value=T([2.0]))
    ops.ApplyAdagradDA()(P(m), P(n * 0), P(p), u, 0.1, 0.0, 0.0, T(1, ms.int32)).shape
    mnp.argwhere(i), mnp.intersect1d(i, j, return_indices=True), mnp.setdiff1d(i, j)
    mnp.sum(m, ()), mnp.amax(m, ()), mnp.copysign(i, -j), mnp.repeat([1, 2], 2), mnp.isin(b, [0])
    """,
)

ATTEND = "ops.function.nn_func.multi_head_attention_forward"
REST = "None, None, False, 0.0, s, v"
compare.gradients(
    CURRENT,
    f"""
    {ATTEND}(c, c, c, 4, 2, ops.cat([s, s * 2, s.T]), None, {REST}, attn_mask=a < 1)
    {ATTEND}(c[:1], c, c, 4, 2, None, m.flatten(), {REST}, True, None, None, True, s, s.T, -s)
    """,
)
