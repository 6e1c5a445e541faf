"""Documented formulas of the update operators that MindSpore's CPU build lacks, or departs from."""

import numpy as np
import pytest

from labkit import Parameter, Tensor, ops

RANDOM = np.random.RandomState(0)
W, G = RANDOM.standard_normal((2, 3, 4))
A, B = RANDOM.uniform(0.5, 2, (2, 3, 4))
ROWS = Tensor([2, 0])
SUM = A + G * G


def shrunk(x, amount):
    return np.sign(x) * np.maximum(np.abs(x) - amount, 0)


def ftrl(shrinkage):
    linear = B + G + 2 * shrinkage * W - (np.sqrt(SUM) - np.sqrt(A)) / 0.1 * W
    return -shrunk(linear, 1) / (np.sqrt(SUM) / 0.1 + 2 * 0.5), SUM, linear


def adadelta():
    accum = 0.9 * A + 0.1 * G * G
    step = np.sqrt(B + 0.01) * G / np.sqrt(accum + 0.01)
    return W - 0.1 * step, accum, 0.9 * B + 0.1 * step * step


def rms_prop():
    square = 0.9 * A + 0.1 * G * G
    moment = 0.5 * B + 0.1 * G / np.sqrt(square + 0.2)
    return W - moment, square, moment


def proximal_adagrad():
    rate = 0.1 / np.sqrt(SUM)
    return shrunk(W - rate * G, rate * 2) / (1 + rate * 0.5), SUM, B


PLAIN, KERAS, SCALED = 0.9 * A + G, 0.9 * A - 0.1 * G, 0.9 * A + (G + 0.3 * W) * 0.5
DENSE = {
    "ApplyMomentum(True)(w, a, 0.1, g, 0.9)": (W - 0.1 * (G + 0.9 * PLAIN), PLAIN, B),
    "ApplyKerasMomentum()(w, a, 0.1, g, 0.9)": (W + KERAS, KERAS, B),
    "ApplyKerasMomentum(False, True)(w, a, 0.1, g, 0.9)": (W + 0.9 * KERAS - 0.1 * G, KERAS, B),
    "FusedWeightScaleApplyMomentum()(0.3, 0.5, w, a, 0.1, g, 0.9)": (W - 0.1 * SCALED, SCALED, B),
    "ApplyAdagrad(False)(w, a, 0.1, g)": (W - 0.1 * G / np.sqrt(A), A, B),
    "ApplyRMSProp()(w, a, b, 0.1, g, 0.9, 0.5, 0.2)": rms_prop(),
    "ApplyFtrl()(w, a, b, g, 0.1, 1.0, 0.5, -0.5)": ftrl(0),
    "ApplyAdagradDA()(w, b, a, g, 0.1, 0.3, 0.5, 2)": (
        -0.1 * shrunk(B + G, 0.6) / (0.1 + np.sqrt(SUM)),
        SUM,
        B + G,
    ),
}
SPARSE = {
    "SparseApplyAdagradV2(0.1, 0.2)(w, a, g, rows)": (W - 0.1 * G / (np.sqrt(SUM) + 0.2), SUM, B),
    "SparseApplyAdadelta(0.01)(w, a, b, 0.1, 0.9, g, rows)": adadelta(),
    "SparseApplyRMSProp(0.9, 0.5, 0.2)(w, a, b, 0.1, g, rows)": rms_prop(),
    "SparseApplyProximalAdagrad()(w, a, 0.1, 2.0, 0.5, g, rows)": proximal_adagrad(),
    "SparseApplyFtrlV2(0.1, 1.0, 0.5, 0.3, -0.5)(w, a, b, g, rows)": ftrl(0.3),
}


def after(call, gradient):
    w, a, b = (Parameter(Tensor(each)) for each in (W, A, B))
    eval(f"ops.{call}", {"ops": ops, "w": w, "a": a, "b": b, "g": Tensor(gradient), "rows": ROWS})
    return np.stack([w.asnumpy(), a.asnumpy(), b.asnumpy()])


@pytest.mark.float64
@pytest.mark.parametrize("call", DENSE)
def test_a_dense_step(call):
    np.testing.assert_allclose(after(call, G), DENSE[call])


@pytest.mark.float64
@pytest.mark.parametrize("call", SPARSE)
def test_a_sparse_step_leaves_the_other_rows(call):
    expected = np.where([[True], [False], [True]], SPARSE[call], (W, A, B))
    np.testing.assert_allclose(after(call, G[[2, 0]]), expected)


@pytest.mark.parametrize("clips", [False, True])
def test_lars_rescales_by_the_given_norms(clips):
    found = ops.LARSUpdate(0.5, 0.1, clips)(Tensor(W), Tensor(G), 16.0, 9.0, 0.25, 0.2)
    trust = 0.1 * 4 / (3 + 0.25 * 4 + 0.5)
    np.testing.assert_allclose(found, (G + 0.25 * W) * (trust / 0.2 if clips else trust))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("ApplyAdagrad()(w, a, 0.1, g[0])", ValueError, "differ in shape"),
        ("ApplyAdagrad()(w, a, g, g)", ValueError, "'lr' must be one number"),
        ("ApplyMomentum(gradient_scale=2.0)", NotImplementedError, "gradient_scale"),
        ("SGD(0.1, 0.0, True)", ValueError, "'dampening' must be 0"),
        ("SparseApplyFtrl(0.1, 0.0, 0.0, 0.5)", ValueError, "'lr_power' must be at most 0"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        after(call, G)
