"""Layers that no MindSpore release runs on a CPU, against their formulas."""

import numpy as np
import pytest
from scipy import special

import labkit as lk
from labkit import Tensor, nn
from labkit.common import initializer as init

RANDOM = np.random.RandomState(0)
A, B = RANDOM.uniform(0.5, 4, (2, 2, 3, 4)).astype(np.float32)
SQUARE = A @ A.transpose(0, 2, 1) + np.eye(3, dtype=np.float32)


@pytest.mark.parametrize(
    ("layer", "inputs", "expected"),
    [
        (nn.LGamma(), [A - 2], special.gammaln(A - 2)),
        (nn.DiGamma(), [A], special.digamma(A)),
        (nn.IGamma(), [A, B[0]], special.gammainc(A, B[0])),
        (nn.LBeta(), [A, B[0]], special.betaln(A, B[0])),
        (nn.MatInverse(), [SQUARE], np.linalg.inv(SQUARE)),
        (nn.MatDet(), [SQUARE], np.linalg.det(SQUARE)),
        (nn.MatrixDiag(), [A], A[..., None] * np.eye(4)),
        (nn.MatrixDiagPart(), [A], np.diagonal(A, 0, 1, 2)),
        (nn.MatrixSetDiag(), [A, B[..., 0]], np.where(np.eye(3, 4), B[..., :1], A)),
        (nn.Roll((1, -2), (0, -1)), [A], np.roll(A, (1, -2), (0, -1))),
    ],
)
def test_a_layer_follows_its_formula(layer, inputs, expected):
    np.testing.assert_allclose(layer(*map(Tensor, inputs)), expected, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kind", ["uniform", "truncated_normal", "untruncated_normal"])
@pytest.mark.parametrize(("mode", "fan"), [("fan_in", 200), ("fan_out", 400), ("fan_avg", 300)])
def test_variance_scaling(kind, mode, fan):
    lk.set_seed(0)
    values = init.initializer(init.VarianceScaling(2.0, mode, kind), (100, 50, 4)).asnumpy()
    assert values.var() == pytest.approx(2 / fan, rel=0.05)


def test_orthogonal_and_sparse():
    rows = init.initializer(init.Orthogonal(2.0), (3, 2, 4)).asnumpy().reshape(3, 8)
    np.testing.assert_allclose(rows @ rows.T, 4 * np.eye(3), atol=1e-5)
    sparse = init.initializer(init.Sparse(0.25), (10, 3)).asnumpy()
    assert (sparse == 0).sum(0).tolist() == [3, 3, 3]


@pytest.mark.parametrize("rule", [init.Identity(), init.Sparse(0.5), init.Dirac(), "orthogonal"])
def test_initializers_refuse_a_vector(rule):
    with pytest.raises(ValueError, match="dimensions"):
        init.initializer(rule, (3,))


def test_metrics_by_name_and_the_area_under_a_curve():
    assert "dice" in nn.names()
    assert nn.get_metric_fn("topk", 3).k == 3
    assert nn.auc(np.array([1, 0, 0.5]), np.array([1, 0, 1]), reorder=True) == 0.75

    class First(nn.Metric):
        @nn.rearrange_inputs
        def update(self, *inputs):
            self.seen = inputs

    metric = First().set_indexes([2, 0])
    metric.update("a", "b", "c")
    assert metric.seen == ("c", "a")


def test_multilabel_margin_loss():
    x, target = Tensor([[0.1, 0.2, 0.4, 0.8]]), Tensor([[3, 0, -1, 1]], lk.int32)
    by_hand = sum(1 - label + other for label in (0.8, 0.1) for other in (0.2, 0.4)) / 4
    assert nn.MultilabelMarginLoss("none")(x, target).tolist() == pytest.approx([by_hand])


def test_a_sample_of_all_other_classes_gives_the_whole_cross_entropy():
    weights, biases, x = A[0], B[0, :, 0], B[1]
    loss = nn.SampledSoftmaxLoss(2, 3, reduction="mean")(
        *map(Tensor, (weights, biases, [1] * 3, x))
    )
    assert loss.item() == pytest.approx(
        -special.log_softmax(x @ weights.T + biases, 1)[:, 1].mean(), 1e-4
    )


def test_the_beta_of_a_frozen_batch_norm_counts_what_relu6_lets_through():
    """Deep in a new SSD, values are subnormal. MindSpore takes those for 0, and so gives 1 here."""
    net = nn.SequentialCell(nn.BatchNorm1d(1, eps=1e-3), nn.ReLU6())
    x = np.float32([[2], [1e-40], [0], [-1e-40], [7]])
    (gradient,) = lk.grad(net, None, [net[0].beta])(Tensor(x))
    normalised = x.astype(np.float64) / np.sqrt(1 + 1e-3)
    assert gradient.item() == np.sum((normalised > 0) & (normalised < 6)) == 2
