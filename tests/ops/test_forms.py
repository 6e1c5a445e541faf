"""The forms of one operation, as a class, function, method or layer, must agree."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from labkit import Tensor, float16, nn, ops

SCORES = torch.tensor([[1.0, 5.0, 2.0], [3.0, -2.0, 4.0], [0.5, 0.0, -1.0]])
WEIGHT = torch.tensor([1.0, 2.0, 3.0])


@pytest.mark.parametrize("add", [ops.AddN(), ops.AccumulateNV2(), ops.addn])
def test_a_sum_of_several_needs_one_type(add):
    with pytest.raises(TypeError, match="one type"):
        add((Tensor([1.0]), Tensor([1.0], float16)))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("weight", [None, WEIGHT])
def test_label_smoothing_is_torchs(weight, reduction):
    scores = torch.stack([SCORES, SCORES.T], 2)
    labels = torch.tensor([[0, 1], [-100, 2], [2, -100]])
    options = {"reduction": reduction, "label_smoothing": 0.2}
    expected = F.cross_entropy(scores, labels, weight, **options)
    x, y, w = Tensor(scores), Tensor(labels), None if weight is None else Tensor(weight)
    for found in (ops.cross_entropy(x, y, w, **options), nn.CrossEntropyLoss(w, **options)(x, y)):
        torch.testing.assert_close(found.astorch().cpu(), expected)


def test_an_ignored_row_with_a_masked_class_adds_nothing_to_a_smoothed_loss():
    scores, labels = torch.tensor([[1.0, 2.0], [0.0, -torch.inf]]), torch.tensor([0, -100])
    found = ops.cross_entropy(Tensor(scores), Tensor(labels), label_smoothing=0.1)
    expected = F.cross_entropy(scores[:1], labels[:1], label_smoothing=0.1)
    torch.testing.assert_close(found.astorch().cpu(), expected)


@pytest.mark.parametrize(
    ("layer", "peer", "label"),
    [
        (nn.NLLLoss, F.nll_loss, torch.tensor(1)),
        (nn.CrossEntropyLoss, F.cross_entropy, torch.tensor(1)),
        (nn.CrossEntropyLoss, F.cross_entropy, torch.tensor([0.2, 0.3, 0.5])),
    ],
)
def test_class_losses_take_one_sample(layer, peer, label):
    found = layer(Tensor(WEIGHT), reduction="none")(Tensor(SCORES[0]), Tensor(label))
    torch.testing.assert_close(
        found.astorch().cpu(), peer(SCORES[0], label, WEIGHT, reduction="none")
    )


@pytest.mark.parametrize("loss", [ops.binary_cross_entropy, nn.BCELoss(reduction="mean")])
def test_binary_cross_entropy_checks_probabilities_except_under_vmap(loss):
    with pytest.raises(ValueError, match="from 0 to 1"):
        loss(Tensor([1.5]), Tensor([1.0]))
    found = ops.vmap(loss)(Tensor([[0.5], [0.25]]), Tensor([[1.0], [1.0]]))
    np.testing.assert_allclose(found, np.log([2, 4]), rtol=1e-6)


@pytest.mark.parametrize("pool", [nn.LPPool1d(2, 2), lambda x: ops.lp_pool1d(x, 2, 2)])
def test_the_powers_of_a_pool_do_not_overflow_half_precision(pool):
    assert pool(Tensor([[[300.0, 400.0]]], float16)).item() == 500


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.index_fill(1, Tensor([0]), -1e9),
        lambda x: x.fill_diagonal(-1e9),
        lambda x: x.scatter(1, Tensor([[0]]), -1e9),
    ],
)
def test_a_number_too_large_for_half_precision_is_written_as_infinite(write):
    assert write(Tensor([[1.0, 2.0]], float16)).tolist() == [[-np.inf, 2]]


def test_the_product_layer_takes_mixed_types_only_in_a_half_precision_cell():
    class Projecting(nn.Cell):
        def construct(self, x):
            return nn.MatMul()(x, Tensor([[2.0]]))

    x = Tensor([[3.0]], float16)
    assert Projecting().to_float(float16)(x).tolist() == [[6]]
    with pytest.raises(TypeError, match="one type"):
        Projecting()(x)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda x: ops.heaviside(x - 1, values=x * 5), [5, 5, 1]),
        (lambda x: ops.polar(abs=x, angle=x * 0), [1, 1, 2]),
        (lambda x: ops.true_divide(dividend=x, divisor=2), [0.5, 0.5, 1]),
        (lambda x: ops.dstack(tensors=[x]), [[[1], [1], [2]]]),
        (lambda x: ops.Roll(shifts=1, dims=0)(x), [2, 1, 1]),
        (lambda x: ops.Roll(1)(x), [2, 1, 1]),
        (lambda x: ops.UniqueConsecutive(return_inverse=True, dim=0)(x)[1], [0, 0, 1]),
    ],
)
def test_the_keywords_of_the_current_release(call, expected):
    assert call(Tensor([1.0, 1.0, 2.0])).tolist() == expected
