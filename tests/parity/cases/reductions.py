"""Reductions, running totals, norms, ranking and statistics."""

import numpy as np

from tests.parity.expressions import BOTH, CLASSIC, CURRENT, Expressions
from tests.parity.table import Table

CASES = Table()
compare = Expressions(
    CASES,
    e=lambda random: np.float32([[1, np.nan, 3, 7], [np.nan, 5, 2, 4]]),
    o=lambda random: np.float32([-1, 0, 0, 1.5]),  # In order.
)

compare.gradients(
    BOTH,
    """
    ops.ReduceSum(True)(x, (0, -1))  ops.ReduceMean()(x, [1, 2])  ops.ReduceMean(True)(h, -1)
    ops.ReduceProd()(c, (0, 2))  ops.ReduceProd(True)(v, 0)  ops.ReduceMax()(o[:3], 0)
    ops.ReduceMin(True)(x, (1, -1))  ops.ArgMaxWithValue(-1, True)(c)  ops.ArgMinWithValue(1)(c)
    ops.ReduceStd(1, False, True)(c)  ops.reduce_sum(c, 1)  ops.reduce_mean(c)
    ops.reduce_max(c, -1)  ops.reduce_min(c, 0)  ops.sum(c, (0, 1), True)  ops.mean(c, -1, True)
    ops.mean(c, axis=(1, 2), keep_dims=True)  ops.prod(m, 1)  ops.amax(c, (0, 1))  ops.amin(c, 1)
    ops.max(c, 1)  ops.min(c, -1, True)  ops.var(c, 1)  ops.std(c, (0, 1), True, True)
    ops.logsumexp(c, 1)  ops.logsumexp(c, (0, 2), True)
    ops.CumSum()(c, -1)  ops.CumSum(True)(c, 1)  ops.CumSum(True, True)(c, 1)
    ops.CumProd()(p, 0)  ops.CumProd(True, True)(p, 1)  ops.cumsum(c, 1)
    ops.LpNorm([0, 1], 3, True)(c)  ops.LpNorm(-1)(c)  ops.L2Loss()(c)  ops.norm(c)
    ops.norm(c, dim=-1, keepdim=True)  ops.norm(c, 1, 1)  ops.norm(c, dim=(1, 2))
    ops.Cdist()(m, s)  ops.cdist(c, c + 1, 3.0)  ops.Pdist(1.0)(m)
    ops.Sort(0, True)(c)  ops.TopK()(c, 2)  ops.topk(c, 2, 1, False)
    """,
)
compare.values(
    BOTH,
    """
    ops.ReduceSum()(i, T([1]))  ops.ReduceSum()(m, T(0))  ops.ReduceMean()(i, 1)
    ops.ReduceSum()(T(2.0))
    ops.ReduceProd()(i, 0)  ops.ReduceMax()(i)  ops.ReduceAll(True)(b, 1)  ops.ReduceAny()(b, (0,))
    ops.Argmax(0)(m)  ops.Argmin(-1, ms.int64)(m)  ops.sum(i)
    ops.sum(i, 0, dtype=ms.float32)  ops.prod(j)  ops.all(b, 0), ops.any(b, 1, True)  ops.max(m)
    ops.amax(m, 1, initial=0.5, where=b)  ops.aminmax(m, axis=1, keepdims=True)  ops.argmax(m)
    ops.argmax(m, 1, True)  ops.argmin(m, 0)  ops.var_mean(c, 1, 1)  ops.std_mean(c, -1)
    ops.nansum(e, 1)  ops.count_nonzero(i, 1, True)  ops.CumSum(False, True)(i, 0)  ops.cumsum(i, 1)
    ops.cumsum(i, 0, ms.float32)  ops.cumprod(i, 1)  ops.Cummax(1)(m)  ops.Cummin(0)(m)
    ops.cummax(m, 0)  ops.cummin(m, -1)  ops.CumulativeLogsumexp(False, True)(m, T(1))
    ops.SquareSumAll()(m, n)  ops.Renorm(2, 0, 1.5)(m)
    ops.renorm(m, 1, 1, 2.0)  ops.pdist(m)  ops.dist(m, n, 3)  ops.norm(m, 2)  ops.norm(m, 'nuc')
    ops.norm(m, float('inf'))  ops.norm(v, 0)  ops.norm(h)  ops.LpNorm(0, epsilon=1.5)(m)
    ops.sort(m, 0)  ops.argsort(m, descending=True)  ops.msort(m)  ops.top_k(h, 3)
    ops.InTopK(2)(m, k)  ops.intopk(m * 0, k, 1)  ops.NthElement(True)(m, T(1, ms.int32))
    ops.SearchSorted(right=True)(o, o)  ops.searchsorted(o, v)  ops.Bucketize([-1.0, 0.0])(o)
    ops.Median(False, 1, True)(m)  ops.Median(True)(m)[0]  ops.median(m)
    ops.histc(m, 4, -1.0, 1.0)
    ops.Histogram(3)(m)  ops.bincount(j)  ops.bincount(j, v, 7)  ops.diff(m, 1, 0)  ops.cov(m)
    ops.trapz(m, dx=0.5)  ops.trapz(m, n, dim=0)
    """,
)
compare.values(
    CURRENT,
    """
    ops.ReduceAll()(m)  ops.nanmean(e, 1)  ops.nanmedian(e)
    ops.logcumsumexp(m, 1)  ops.vector_norm(c, 3, (0, 1))  ops.matrix_norm(c, 1)
    ops.searchsorted(o, o, side='right')
    """,
)
compare.refusals(
    BOTH,
    """
    ops.ReduceSum(1)(m)  ops.ReduceSum()(m, 1.0)  ops.ReduceMean()(m, 2)
    ops.ReduceMax()(m, (0, -3))
    ops.CumSum(1)(m, 0)  ops.CumSum()(m, 0.5)  ops.TopK()(m, 5)  ops.TopK(1)(m, 1)  ops.Sort(2)(m)
    ops.L2Loss()(i)  ops.LpNorm(0, 1.5)(m)  ops.HistogramFixedWidth(0)  ops.InTopK(1)(m, j)
    """,
)
compare.refusals(CLASSIC, "ops.ReduceAll()(m)  ops.Argmax(0, ms.float32)(m)")
