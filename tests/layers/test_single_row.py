"""BatchNorm in training, on a batch that has one value for each channel."""

import numpy as np
import pytest

import labkit as lk
from labkit import Tensor, nn, ops

pytestmark = pytest.mark.filterwarnings("error")


def as_layer(norm, x):
    return norm(x)


def as_function(norm, x):
    return ops.batch_norm(x, norm.moving_mean, norm.moving_variance, norm.gamma, norm.beta, True)


@pytest.mark.parametrize("apply", [as_layer, as_function])
def test_one_row_is_normalised_by_the_moving_statistics_which_stay(apply):
    norm = nn.BatchNorm1d(2, 1e-5, 0.5, True, 2, 3, moving_mean_init=1, moving_var_init=4)
    norm.set_train()
    x = Tensor([[5.0, 1000.0]])
    np.testing.assert_allclose(apply(norm, x).asnumpy(), [[2 * 2 + 3, 2 * 5 + 3]], 1e-5)
    np.testing.assert_allclose(lk.grad(lambda x: apply(norm, x))(x).asnumpy(), [[1, 0]], 1e-5)
    assert (norm.moving_mean.tolist(), norm.moving_variance.tolist()) == ([1, 1], [4, 4])


@pytest.mark.parametrize("apply", [as_layer, as_function])
def test_without_statistics_one_row_is_refused(apply):
    with pytest.raises(ValueError, match=r"one value for each channel.*GroupNorm"):
        apply(nn.BatchNorm1d(2).set_train(), Tensor([[2.0, 4.0]]))


def test_a_last_batch_of_one_row_leaves_the_statistics_true():
    x = np.random.default_rng(0).normal(1000, 1, (33, 2)).astype(np.float32)
    net = nn.SequentialCell(nn.BatchNorm1d(2, momentum=0.5), nn.Dense(2, 1))
    y = x[:, :1] - 1000
    model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.02))
    model.train(30, (x, y), batch_size=32)
    np.testing.assert_allclose(net[0].moving_mean.asnumpy(), x.mean(0), atol=0.1)
    np.testing.assert_allclose(net[0].moving_variance.asnumpy(), x.var(0, ddof=1), 0.15)
    assert np.mean((model.predict(Tensor(x)).asnumpy() - y) ** 2) < 0.1


def test_a_folded_batch_norm_keeps_its_statistics_too():
    layer = nn.Conv2dBnFoldQuant(1, 1, 1, weight_init=1, mean_init=1, var_init=4, fake=False)
    assert layer.set_train()(ops.full((1, 1, 1, 1), 5.0)).item() == pytest.approx(2, 1e-5)
    assert (layer.moving_mean.item(), layer.moving_variance.item()) == (1, 4)
