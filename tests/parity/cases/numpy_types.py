"""The types and gradients of the NumPy-like functions. tests/numpy has many more values."""

from tests.parity.expressions import BOTH, CLASSIC, Expressions
from tests.parity.table import Table

CASES = Table()
compare = Expressions(CASES)

compare.gradients(
    BOTH,
    """
    mnp.tile(m, 2)  mnp.where(b, m, v)  mnp.sum(c, (0, -1))  mnp.expand_dims(m, 1)
    mnp.reshape(h, -1)  mnp.concatenate((m, n), 1)  mnp.norm(m, 2, 1, True)  mnp.norm(c)
    mnp.sqrt(p)  mnp.stack([m, n], 1)  mnp.clip(m, -0.5, 0.5)  mnp.diag(v)  mnp.log(h)
    mnp.mean(c, 1)  mnp.split(m, 2, 1)  mnp.matmul(m, s)  mnp.maximum(m, v)  mnp.power(p, n)
    mnp.repeat(m, 2, 0)  mnp.abs(m)  mnp.amax(m, 1)  mnp.divide(m, p)  mnp.tril(m)  mnp.std(m, 0, 1)
    mnp.dot(m, v)  mnp.cumsum(m, 1)  mnp.copy(m)  mnp.take_along_axis(m, k[:, None], 1)
    """,
)
compare.values(
    BOTH,
    """
    mnp.array([1, 2])  mnp.array([[1.5]], ndmin=3)  mnp.array([v, v])  mnp.asarray(i, 'float16')
    mnp.arange(3)  mnp.arange(3.0)  mnp.arange(0, 1, 0.25)  mnp.full(2, 1)  mnp.full((1, 2), 1.0)
    mnp.zeros(2, int)  mnp.zeros(2, float)  mnp.ones((1, 2), mnp.float16)  mnp.ones_like(i)
    mnp.eye(2)  mnp.linspace(0, 1, 3, retstep=True)  mnp.sum(i)  mnp.sum(b, 0)  mnp.cumsum(b)
    mnp.flip(m, 0)  mnp.pad(m, ((1, 0), (2, 1)), 'reflect')  mnp.rot90(m)  mnp.trace(i)
    mnp.divide(i, j)  mnp.add(i, 1)  mnp.add(i, 1.5)  mnp.add(h, 1.5)  mnp.add(i, h)
    mnp.maximum(h, 1)  mnp.maximum(1, 2)  mnp.multiply(m, n, mnp.float16)  mnp.where(b, 1, 0)
    mnp.where(b, 1.0, 0)  mnp.where(b, h, 0.0)  mnp.where(b, i, m)  mnp.concatenate((i, h))
    mnp.argmax(m, 1)  mnp.round(m * 3)  mnp.ceil(i)  mnp.clip(i, 1, 3)  mnp.meshgrid(v, k)
    mnp.dot(i, j)  mnp.count_nonzero(i)  mnp.greater(m, 0)  mnp.searchsorted(T([0.0, 1.0]), v)
    mnp.bincount(j)  mnp.histogram(v, 2)  mnp.tril_indices(2)  mnp.unique(i, True)
    mnp.reciprocal(j)  mnp.array_equal(m, m)  mnp.mgrid[0:2, 1:3]  mnp.float_power(j, j)
    mnp.unravel_index(j, (2, 3))  mnp.convolve(j, k)  mnp.polyint(j)  str(mnp.result_type(1, 2.0))
    str(mnp.promote_types(mnp.int32, mnp.float16))  mnp.randn(2, 3).shape  str(mnp.randint(3).dtype)
    """,
)
compare.refusals(
    BOTH,
    """
    mnp.zeros((2, -1))  mnp.zeros((2, 1.5))  mnp.array(None)  mnp.array([[1], [1, 2]])
    mnp.tile([1], 2)  mnp.sum(m, 2)  mnp.split(m, 3, 1)  mnp.stack((m, s))  mnp.amax(m, where=b)
    mnp.pad(m, 1, 'mirror')  mnp.expand_dims(m, 3)  mnp.where(b)  mnp.broadcast_to(m, (4, 4))
    """,
)
compare.refusals(CLASSIC, "mnp.squeeze(m, 0)")
