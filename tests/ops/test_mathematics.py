"""Operators that no MindSpore release runs rightly on a CPU, against their formulas."""

import numpy as np
import pytest
import scipy.linalg

import labkit as lk
from labkit import Tensor, nn, ops

RANDOM = np.random.default_rng(0)
M, N = RANDOM.normal(size=(2, 3, 4)).astype(np.float32)
GAPS = np.float32([[1, np.nan, 3, 7], [np.nan, 5, 2, 4]])


@pytest.mark.parametrize(
    ("operator", "inputs", "expected"),
    [
        (ops.AccumulateNV2(), [(M, N, M)], M + N + M),
        (ops.accumulate_n, [[M, N]], M + N),
        (ops.Fmin(), [GAPS, GAPS[::-1]], np.fmin(GAPS, GAPS[::-1])),
        (ops.fmin, [M, N[0]], np.fmin(M, N[0])),
        (ops.xlogy, [np.float32([0, 2]), np.float32([0, np.e])], np.float32([0, 2])),
        (lambda x: ops.round(x, decimals=1), [M], M.round(1)),
        (ops.CountNonZero([1]), [M > 0], (M > 0).sum(1)),
        (ops.EuclideanNorm(True), [M, np.int32([1])], np.linalg.norm(M, axis=1, keepdims=True)),
        (ops.Quantile(1), [M, 0.3], np.quantile(M, 0.3, 1).astype(np.float32)),
        (ops.quantile, [M, np.float32([0.25, 1]), 0], np.float32(np.quantile(M, [0.25, 1], 0))),
        (ops.nanquantile, [GAPS, 0.5, 1], np.float32([3, 4])),
        (ops.MatrixExp(), [M[:, :3]], scipy.linalg.expm(M[:, :3])),
        (ops.matrix_exp, [N[:, :3]], scipy.linalg.expm(N[:, :3])),
        (ops.Einsum("ij,kj->ik"), [(M, N)], M @ N.T),
        (ops.einsum, ["...j,...j->...", M, N], (M * N).sum(1)),
        (lambda x, y: ops.dot(x1=x, x2=y), [M, N[0]], M @ N[0]),
        (ops.BatchMatMul(transpose_b=True), [M[None], N], (M @ N.T)[None]),
        (ops.SearchSorted(lk.int32), [np.float32([1, 3]), np.float32([2, 4])], np.int32([1, 2])),
        (ops.bucketize, [M, [-0.5, 0.5]], np.int32(np.searchsorted([-0.5, 0.5], M))),
        (ops.LpNorm(1, 2**31 - 1), [M], np.abs(M).max(1)),
        (
            ops.HistogramFixedWidth(5),
            [np.float16([-1, 0, 1.5, 2, 5, 15]), np.float16([0, 5])],
            np.int32([2, 1, 1, 0, 2]),
        ),
        (ops.InTopK(9), [M, np.int32([-1, 0, 4])], np.bool_([False, True, False])),
    ],
)
def test_formula(operator, inputs, expected):
    np.testing.assert_allclose(operator(*inputs).asnumpy(), expected, 1e-5, 1e-6, strict=True)


def test_next_after_moves_by_the_least_step():
    for operator in (ops.NextAfter(), ops.nextafter, Tensor.nextafter):
        np.testing.assert_array_equal(operator(Tensor(M), Tensor(N)), np.nextafter(M, N))


def test_gradients_are_true_where_mindspores_are_not():
    """It floors the quotient of Mod, and forgets the factors of a product over all axes."""
    x, y = Tensor([-7.0]), Tensor([2.0])
    assert lk.grad(lambda y: ops.Mod()(x, y))(y).tolist() == [3]
    assert lk.grad(lambda x: ops.ReduceProd()(x))(Tensor([2.0, 3.0])).tolist() == [3, 2]


@pytest.mark.parametrize(
    "product",
    [
        ops.MatMul(),
        ops.BatchMatMul(),
        ops.matmul,
        ops.dot,
        Tensor.mm,
        lambda x, y: ops.tensor_dot(x, y, 1),
        lambda x, y: ops.einsum("ij,jk->ik", x, y),
    ],
)
def test_products_round_in_a_half_precision_cell_as_the_operator_does(product):
    class Product(nn.Cell):
        def construct(self, x):
            other = Tensor(N.T)  # Made here, it stays float32.
            return product(x, other), x @ other

    found, by_operator = Product().to_float(lk.float16)(Tensor(M))
    assert found.dtype is lk.float16
    assert found.tolist() == by_operator.tolist()
    np.testing.assert_allclose(found.asnumpy(), M @ N.T, atol=1e-2)
