"""Matrix products and linear algebra."""

import numpy as np

from tests.parity.expressions import BOTH, CLASSIC, CURRENT, Expressions
from tests.parity.table import Table, normal


def positive_definite(random):
    root = normal(random, 4, 4)
    return root @ root.T / 4 + np.eye(4, dtype=np.float32)


CASES = Table()
compare = Expressions(
    CASES,
    a=positive_definite,
    d=lambda random: normal(random, 2, 4, 5),
    t=lambda random: np.linalg.cholesky(positive_definite(random)),
)

compare.gradients(
    BOTH,
    """
    ops.MatMul()(m, s)  ops.MatMul(True)(m, n)  ops.MatMul(transpose_b=True)(m, n)
    ops.BatchMatMul()(c, d)  ops.BatchMatMul(True, True)(d, c)  ops.BatchMatMul(False, True)(x, x)
    ops.matmul(c, s)  ops.matmul(v, d)  ops.matmul(v, v)  ops.mm(m, s)  ops.bmm(c, d)  ops.mv(m, v)
    ops.dot(m, s)  ops.dot(c, d)  ops.tensor_dot(c, s, 1)  ops.tensor_dot(x, c, ((0, 2), (0, 2)))
    ops.tensor_dot(m, n, (0, 0))  ops.batch_dot(m, n)  ops.batch_dot(c, d)
    ops.batch_dot(x, c, (1, -2))  ops.inner(c, m)  ops.outer(v, v)  ops.Ger()(v, m[0])
    ops.addmm(v, m, s, beta=0.5, alpha=2)  ops.addmv(v, s, v, beta=2, alpha=3)
    ops.baddbmm(d[:, :3], c, d, 2, 3)  ops.addbmm(d[0, :3], c, d, beta=2, alpha=3)
    ops.MatrixInverse()(a)  ops.MatrixDeterminant()(a)  ops.MatrixSolve()(a, s)  ops.Trace()(m)
    ops.Cross(0)(m, n)
    """,
)
compare.values(
    BOTH,
    """
    ops.MatMul(False, True)(i, i)  ops.MatMul(False, True)(h, h)  ops.tensor_dot(v, m, 0)
    ops.addr(s, v, v, beta=2, alpha=3)  ops.ger(v, v)  ops.kron(m, s)  ops.cross(m, n)
    ops.inverse(a)  ops.det(a)  ops.slogdet(-s)  ops.logdet(a)  ops.LogMatrixDeterminant()(s)
    ops.MatrixPower(3)(s[None])  ops.matrix_power(a[None], -1)
    ops.matrix_solve(t, s, True)  ops.MatrixTriangularSolve(True, True)(t, s)
    ops.MatrixTriangularSolve(False)(a, s)  ops.Cholesky()(a)  ops.cholesky(a, True)
    ops.CholeskyInverse()(t)  ops.cholesky_inverse(t.T, True)  ops.CholeskySolve()(s, t)
    ops.cholesky_solve(s, t.T, True)  ops.Svd(compute_uv=False)(m)  ops.svd(m, compute_uv=False)
    [each.abs() for each in ops.svd(m)]  [each.abs() for each in ops.qr(s)]
    [each.shape for each in ops.Qr(True)(m.T)]  ops.trace(i)  ops.pinv(m)
    ops.sort(ops.real(ops.eig(a)[0]))[0]
    """,
)
compare.values(CURRENT, "ops.vecdot(m, n, axis=0)")
compare.refusals(
    BOTH,
    """
    ops.MatMul()(m, n)  ops.MatMul()(c, s)  ops.MatMul(1)(m, s)  ops.MatMul(False, True)(m, h)
    ops.BatchMatMul()(c, c)  ops.dot(m, n)  ops.batch_dot(m, s)
    ops.batch_dot(c, d, 0)  ops.tensor_dot(m, s, 2)  ops.MatrixInverse()(m)
    """,
)
compare.refusals(CLASSIC, "ops.matmul(m, n)  ops.Trace()(c)")
