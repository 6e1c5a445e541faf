import math

import numpy as np
import pytest

import labkit as lk
from labkit import nn
from labkit.common import initializer as init

SHAPE = (200, 50, 2, 2)  # fan_in is 200, and fan_out 800.


@pytest.mark.parametrize(
    ("rule", "bound"),
    [
        ("uniform", 0.07),
        ("XavierUniform", math.sqrt(6 / 1000)),
        ("he_uniform", math.sqrt(6 / 200)),
        (init.HeUniform(math.sqrt(5), "fan_out"), math.sqrt(1 / 800)),
    ],
)
def test_uniform_rules_fill_their_range(rule, bound):
    values = init.initializer(rule, SHAPE).asnumpy()
    assert [values.min(), values.max()] == pytest.approx([-bound, bound], rel=1e-3)


@pytest.mark.parametrize(
    ("rule", "mean", "sigma"),
    [
        ("normal", 0, 0.01),
        (init.Normal(0.5, 2), 2, 0.5),
        ("HeNormal", 0, math.sqrt(2 / 200)),
        (init.XavierNormal(3), 0, 3 * math.sqrt(2 / 1000)),
    ],
)
def test_normal_rules(rule, mean, sigma):
    values = init.initializer(rule, SHAPE).asnumpy()
    assert [values.mean(), values.std()] == pytest.approx([mean, sigma], abs=0.02 * sigma)


@pytest.mark.parametrize(("profile", "share"), [("classic", 0.88), ("current", 1)])
def test_truncated_normal_follows_the_profile(profile, share):
    lk.set_context(profile=profile)
    values = init.initializer(init.TruncatedNormal(0.02), SHAPE).asnumpy()
    assert values.std() == pytest.approx(0.02 * share, rel=0.02)


def test_default_init_is_a_setting():
    layer = nn.Dense(400, 300)
    assert np.abs(layer.weight).max() == pytest.approx(1 / 20, rel=1e-3)
    assert np.abs(layer.bias).max() == pytest.approx(1 / 20, rel=0.05)
    lk.set_context(default_init="normal")
    layer = nn.Dense(400, 300)
    assert np.std(layer.weight) == pytest.approx(0.01, rel=0.02)
    assert not layer.bias.any()


def test_a_users_initializer_and_a_number():
    class Counting(init.Initializer):
        def _initialize(self, arr):
            arr[:] = np.arange(len(arr))

    assert lk.Tensor(shape=(3,), dtype=lk.int32, init=Counting()).tolist() == [0, 1, 2]
    assert init.initializer(2**24 + 1, 1, lk.int32).tolist() == [2**24 + 1]
