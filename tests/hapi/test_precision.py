import numpy as np
import pytest

from labkit import hapi, nn
from tests.hapi.helpers import X, Y, network, prepared, weights


def scales(overflows, **options):
    model = prepared(amp_configs={"init_loss_scaling": 64, **options})
    model.fit([(X * (1e9 if overflow else 1), Y) for overflow in overflows], verbose=0)
    assert model.history.overflow.tolist() == list(map(bool, overflows))
    assert np.isfinite(weights(model)).all()
    return model.history.loss_scale.tolist()


def test_the_scale_moves_after_so_many_steps_in_a_row():
    options = {"incr_every_n_steps": 2, "decr_every_n_nan_or_inf": 2}
    found = scales([0, 0, 1, 0, 1, 1, 0, 0, 0], incr_ratio=3, decr_ratio=0.25, **options)
    assert found == [64, 64, 192, 192, 192, 192, 48, 48, 144]


def test_a_fixed_scale_still_skips_overflows():
    assert scales([0, 1, 0], use_dynamic_loss_scaling=False) == [64] * 3


def test_one_overflow_among_accumulated_batches_skips_their_update():
    model = prepared(amp_configs="O1")
    before = weights(model)
    model.train_batch([X * 1e9], [Y], update=False)
    model.train_batch([X], [Y])
    np.testing.assert_array_equal(weights(model), before)
    model.train_batch([X], [Y])
    assert abs(weights(model) - before).max() == pytest.approx(0.05, rel=1e-3)


class Probe(nn.Cell):
    def construct(self, x):
        self.seen = str(x.dtype)
        return x


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("O0", "Float32"),
        ("O1", "Float32"),
        ("O2", "Float16"),
        ({"custom_white_list": [Probe]}, "Float16"),
        ({"level": "O2", "custom_black_list": [Probe]}, "Float32"),
        ({"level": "O2", "dtype": "bfloat16"}, "BFloat16"),
    ],
)
def test_levels_and_lists_choose_a_layers_type(options, expected):
    net = nn.SequentialCell(nn.Dense(5, 4), Probe(), nn.Dense(4, 3))
    prepared(net, amp_configs=options).train_batch([X], [Y])
    assert net[1].seen == expected


def test_the_black_list_goes_before_o1s_own_layers():
    exact, _ = prepared().train_batch([X], [Y])
    assert prepared(amp_configs={"custom_black_list": [nn.Dense]}).train_batch([X], [Y])[0] == exact
    assert prepared(amp_configs="O1").train_batch([X], [Y])[0] != exact


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ("O3", ValueError, "'O2'"),
        ({"init_loss_scale": 8}, ValueError, "Did you mean 'init_loss_scaling'"),
        ({"decr_ratio": 2}, ValueError, "decr_ratio"),
        ({"use_fp16_guard": True}, NotImplementedError, "use_fp16_guard"),
        ({"custom_white_list": {"matmul"}}, TypeError, "layer classes"),
        ({"custom_black_list": [type(network("torch")[0])]}, ValueError, "no such part"),
    ],
)
def test_options_that_cannot_apply_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        prepared(network("torch"), amp_configs=options)


def test_it_needs_an_optimizer():
    with pytest.raises(ValueError, match="'optimizer'"):
        hapi.Model(network()).prepare(amp_configs="O1")
