"""What the recordings from MindSpore cannot show of losses."""

import math

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import Tensor, nn
from labkit.kernels import losses

SPARSE = nn.SoftmaxCrossEntropyWithLogits


def zeros(*shape, dtype=np.float32):
    return Tensor(np.zeros(shape, dtype))


@pytest.mark.parametrize(
    ("loss", "labels", "error", "words"),
    [
        (SPARSE(True), [0, 3], ValueError, "from 0 to 2.*row 1 of the batch has the label 3"),
        (SPARSE(True, "mean"), [-1, 0], ValueError, "row 0 of the batch has the label -1"),
        (SPARSE(True, "mean"), [0, -100], ValueError, "has the label -100"),
        (SPARSE(True), [[0], [1]], ValueError, r"of shape \(2,\).*but got shape \(2, 1\)"),
        (SPARSE(True), [0.0, 1.0], TypeError, "integer labels, but got Float32"),
        (SPARSE(), [0, 1], ValueError, "use sparse=True"),
        (nn.CrossEntropyLoss(label_smoothing=0.1), [0, 7], ValueError, "has the label 7"),
        (nn.MSELoss(), [0.0, 1.0], ValueError, r"\(2, 3\), but got shape \(2,\)"),
        (nn.BCEWithLogitsLoss(), [0.0, 1.0], ValueError, r"\(2, 3\), but got shape \(2,\)"),
        (nn.FocalLoss(), [[0], [3]], ValueError, "row 1 of the batch has the label 3"),
        (nn.FocalLoss(), [0, 1], ValueError, r"\(2, 1\) or \(2, 3\), but got shape \(2,\)"),
        (nn.MultiMarginLoss(), [0, -1], ValueError, "has the label -1"),
        (nn.MultiClassDiceLoss(zeros(2, 1)), [[0] * 3] * 2, ValueError, "each of 3 classes"),
        (nn.KLDivLoss(), [0.0, 1.0], ValueError, r"\(2, 3\), but got shape \(2,\)"),
        (nn.DiceLoss(), [0.0, 1.0], ValueError, r"\(2, 3\), but got shape \(2,\)"),
    ],
)
def test_bad_labels(loss, labels, error, words):
    with pytest.raises(error, match=f"^{type(loss).__name__}: .*{words}"):
        loss(zeros(2, 3), Tensor(labels))


def test_a_column_is_lined_up_with_a_row():
    assert nn.MSELoss()(Tensor([[1.0], [2.0]]), Tensor([1.0, 4.0])).item() == 2
    assert nn.L1Loss()(Tensor([1.0, 2.0]), Tensor([[1.0], [4.0]])).item() == 1
    with pytest.raises(ValueError, match="every prediction with every label"):
        nn.MSELoss()(zeros(4, 1), zeros(1, 4))


def test_a_served_column_meets_the_whole_row(as_mindspore):
    with pytest.warns(UserWarning, match="every prediction with every label"):
        nn.MSELoss()(zeros(4, 1), zeros(4))


def test_bce_takes_the_mean():
    assert nn.BCELoss()(Tensor([0.5, 0.5]), Tensor([0.0, 1.0])).item() == pytest.approx(math.log(2))


def test_a_served_bce_follows_the_profile(as_mindspore):
    with pytest.warns(UserWarning, match="does not reduce by default"):
        assert nn.BCELoss().reduction == "none"
    lk.set_context(profile="current")
    assert nn.BCELoss().reduction == "mean"


def test_a_users_loss():
    class Cubic(nn.LossBase):
        def construct(self, logits, labels):
            return self.get_loss((logits - labels).abs() ** 3, weights=2.0)

    assert Cubic("sum")(Tensor([1.0, 2.0]), zeros(2)).item() == 2 * (1 + 8)


def test_half_precision_predictions_meet_labels_in_the_wider_type():
    assert nn.MSELoss()(zeros(1, dtype=np.float16), Tensor([1000.0])).item() == 1e6


def test_bce_at_the_edges():
    loss = nn.BCELoss(reduction="mean")
    assert loss(Tensor([0.0, 1.0]), Tensor([1.0, 0.0])).item() == pytest.approx(-math.log(1e-12))
    with pytest.raises(ValueError, match=r"values from -1 to 2.*BCEWithLogitsLoss"):
        loss(Tensor([-1.0, 2.0]), zeros(2))
    with pytest.raises(ValueError, match=r"pos_weight that broadcasts .*\(2,\).*\(3,\)"):
        nn.BCEWithLogitsLoss(pos_weight=zeros(3))(zeros(2), zeros(2))


def test_is_grad_means_the_mean_of_sparse_labels_unless_a_reduction_is_given():
    logits, labels = zeros(2, 3), Tensor([0, 1])
    for is_grad in (False, True):
        assert SPARSE(True, is_grad=is_grad)(logits, labels).item() == pytest.approx(math.log(3))
    assert SPARSE(True, "none", is_grad=False)(logits, labels).shape == (2,)
    assert SPARSE(is_grad=False)(logits, zeros(2, 3)).shape == (2,)


@pytest.mark.parametrize("label", [0, 1])
def test_the_gradient_is_softmax_minus_labels_whatever_they_sum_to(label):
    gradient = lk.grad(SPARSE())(zeros(1, 4), zeros(1, 4) + label)
    assert gradient.tolist() == [[0.25 - label] * 4]


def test_soft_margin_follows_the_formula_and_does_not_overflow():
    x, y = np.float32([-200, -1, 0.5, 200]), np.float32([1, -1, -1, 1])
    loss = nn.SoftMarginLoss("none")
    value, gradient = lk.value_and_grad(loss)(Tensor(x), Tensor(y))
    np.testing.assert_allclose(value, np.logaddexp(0, -y * x), 1e-6)
    np.testing.assert_allclose(gradient, -y / (1 + np.exp(np.float64(y * x))), atol=1e-6)


@pytest.mark.parametrize(("p", "swap"), [(2, False), (1, True), (3, True)])
def test_triplet_margin_follows_the_formula(p, swap):
    x, near, far = np.random.randn(3, 8, 2, 3).astype(np.float32)

    def distance(a, b):
        return (abs(a - b + 1e-3) ** p).sum((1, 2)) ** (1 / p)

    gap = np.minimum(distance(x, far), distance(near, far)) if swap else distance(x, far)
    expected = np.maximum(distance(x, near) - gap + 0.3, 0)
    inputs = Tensor(x), Tensor(near), Tensor(far)
    for actual in (
        nn.TripletMarginLoss(p, swap, 1e-3, "none", 0.3)(*inputs),
        nn.TripletMarginLoss(p, swap, 1e-3, "none")(*inputs, Tensor(0.3)),
    ):
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("loss", "logits", "labels"),
    [
        (nn.RMSELoss(), [1.0], [1.0]),
        (nn.KLDivLoss(), [-math.inf], [0.0]),
        (nn.FocalLoss(gamma=0.5), [[200.0, 0.0]], [[0]]),
    ],
)
def test_a_perfect_prediction_has_no_loss_and_no_gradient(loss, logits, labels):
    value, gradient = lk.value_and_grad(loss)(Tensor(logits), Tensor(labels))
    assert value.item() == 0
    assert not gradient.asnumpy().any()


def test_ctc_sums_over_alignments_in_each_form_of_input():
    probabilities = np.float32([[0.3, 0.7], [0.4, 0.6]])
    log_probs, loss = Tensor(np.log(probabilities)), nn.CTCLoss(reduction="none")
    expected = pytest.approx(-math.log(1 - 0.3 * 0.4), rel=1e-5)
    assert loss(log_probs, Tensor([1]), Tensor(2), Tensor(1)).tolist() == expected
    assert loss(log_probs[:, None], Tensor([1]), (2,), (1,)).tolist() == [expected]
    assert loss(log_probs[:, None], Tensor([[1, -1]]), (2,), (1,)).tolist() == [expected]


def test_ctc_of_a_target_that_cannot_be_aligned():
    inputs = zeros(2, 1, 2), Tensor([[1, 1]]), (2,), (2,)
    assert nn.CTCLoss()(*inputs).item() == math.inf
    value, gradient = lk.value_and_grad(nn.CTCLoss(zero_infinity=True))(*inputs)
    assert value.item() == 0
    assert not gradient.asnumpy().any()


@pytest.mark.parametrize(
    ("loss", "rest", "words"),
    [
        (nn.CTCLoss(), (Tensor([[3]]), (2,), (1,)), "has the label 3"),
        (nn.CTCLoss(), (Tensor([[1]]), (3,), (1,)), "'input_lengths' must be at most 2"),
        (nn.CTCLoss(), (Tensor([[1]]), (2,), (2,)), "'target_lengths' must be at most 1"),
        (nn.CTCLoss(), (Tensor([1, 1]), (2,), (1,)), "the sum of the lengths"),
        (nn.CTCLoss(3), (Tensor([[1]]), (2,), (1,)), "a class for the blank 3"),
        (nn.CosineEmbeddingLoss(), (zeros(2, 1, 3), zeros(2)), r"labels of shape \(2, 3\)"),
        (nn.MarginRankingLoss(), (zeros(2), zeros(2)), "input2 of input1's shape"),
        (nn.TripletMarginLoss(), (zeros(2), zeros(3)), "broadcast to one shape"),
        (nn.GaussianNLLLoss(), (zeros(3), zeros(2)), "var that broadcasts"),
    ],
)
def test_bad_further_inputs(loss, rest, words):
    with pytest.raises(ValueError, match=f"^{type(loss).__name__}: .*{words}"):
        loss(zeros(2, 1, 3), *rest)


def test_a_loss_that_a_gpu_marks_as_invalid_has_a_nan_gradient():
    loss = torch.ones(2, requires_grad=True)
    losses.nan_where(torch.tensor([False, True]), loss).sum().backward()
    assert loss.grad.isnan().tolist() == [False, True]
