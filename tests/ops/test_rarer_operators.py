"""Operators that no MindSpore runs on a CPU, against their formulas."""

import itertools

import numpy as np
import pytest
from scipy.special import log_softmax, logsumexp

import labkit as lk
from labkit import Parameter, Tensor, nn, ops
from labkit.compat.served.common import SparseTensor
from labkit.compat.served.fused_operators import FusedBatchNorm, FusedBatchNormEx
from labkit.compat.served.obsolete_cells import GlobalBatchNorm, LinSpace


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_close(found, expected):
    np.testing.assert_allclose(found.asnumpy(), expected, rtol=1e-4, atol=1e-5)


def test_guards_raise_runtime_errors():
    ops.Assert()(Tensor(True), [Tensor([1])])
    with pytest.raises(RuntimeError, match=r"\[1, 2\]\."):
        ops.Assert(2)(False, [Tensor([1, 2, 3])])
    for value, word in ((np.nan, "NaN"), (-np.inf, "Inf")):
        with pytest.raises(RuntimeError, match=word):
            ops.CheckNumerics()(Tensor([1.0, value]))


def test_image_patches_put_the_channel_last_within_a_patch():
    x = np.arange(2 * 4 * 5, dtype=np.int32).reshape(1, 2, 4, 5)
    found = ops.ExtractImagePatches((1, 1, 2, 2), (1, 1, 2, 1), (1, 1, 1, 2), "SAME")(Tensor(x))
    padded = np.pad(x, ((0, 0), (0, 0), (0, 0), (1, 1)))
    taps = [padded[:, :, row::2, column : column + 5] for row in (0, 1) for column in (0, 2)]
    np.testing.assert_array_equal(found.asnumpy(), np.concatenate(taps, 1), strict=True)


def test_confusion_matrix_adds_weights():
    labels, guesses = Tensor([0, 1, 1, 1]), Tensor([1, 1, 0, 0])
    assert ops.ConfusionMatrix(2)(labels, guesses).tolist() == [[0, 1], [2, 1]]
    weighted = ops.ConfusionMatrix(2, "float32")(labels, guesses, Tensor([0.5, 1, 2, 4]))
    assert weighted.tolist() == [[0, 0.5], [6, 1]]
    with pytest.raises(ValueError, match="from 0 to 1"):
        ops.ConfusionMatrix(2)(labels, guesses - 1)


def transducer_loss(logits, labels, frames, blank):
    """Sum over every order of the labels and the blanks, of which one comes last."""
    scores, paths = log_softmax(logits.astype(float), -1), []
    steps = frames - 1 + len(labels)
    for emissions in itertools.combinations(range(steps), len(labels)):
        frame = place = total = 0
        for step in range(steps + 1):
            emits = step in emissions
            total += scores[frame, place, labels[place] if emits else blank]
            frame, place = frame + (not emits), place + emits
        paths.append(total)
    return -logsumexp(paths)


def test_transducer_loss_sums_all_alignments():
    acts, labels, frames, counts = normal(2, 4, 3, 5), [[3, 0], [2, -1]], [4, 2], [2, 1]

    def expected(logits):
        rows = zip(logits, labels, frames, counts, strict=True)
        return np.array([transducer_loss(x, y[:count], t, 1) for x, y, t, count in rows])

    rest = [Tensor(np.int32(each)) for each in (labels, frames, counts)]
    costs, gradient = ops.RNNTLoss(1)(Tensor(acts), *rest)
    assert_close(costs, expected(acts))
    step = normal(*acts.shape, seed=1).astype(float) * 1e-4
    slope = (expected(acts + step) - expected(acts - step)).sum() / 2
    assert (gradient.asnumpy() * step).sum() == pytest.approx(slope, rel=1e-3)
    assert_close(lk.grad(lambda x: ops.RNNTLoss(1)(x, *rest)[0])(Tensor(acts)), gradient.asnumpy())


def two_steps(x, *rest):
    return ops.BNTrainingUpdate(factor=0.25)(x, *ops.BNTrainingReduce()(x), *rest)


@pytest.mark.parametrize(
    ("normalize", "place"),
    [(two_steps, 1), (FusedBatchNorm(1, momentum=0.25), 3), (FusedBatchNormEx(momentum=0.25), 3)],
)
def test_old_batch_norms_move_their_statistics(normalize, place):
    x, (scale, bias) = normal(2, 3, 2, 2), normal(2, 3, seed=1)
    mean, variance = Parameter(np.zeros(3, "f"), "mean"), Parameter(np.ones(3, "f"), "variance")
    found = normalize(Tensor(x), Tensor(scale), Tensor(bias), mean, variance)
    rows = np.moveaxis(x, 1, -1).reshape(-1, 3)
    y = (rows - rows.mean(0)) / np.sqrt(rows.var(0) + 1e-5) * scale + bias
    assert_close(found[0].transpose(0, 2, 3, 1).reshape(-1, 3), y)
    for each in (mean, found[place]):
        assert_close(each, 0.25 * rows.mean(0))
    for each in (variance, found[place + 1]):
        assert_close(each, 0.75 + 0.25 * rows.var(0, ddof=1))


def test_obsolete_layers():
    x = normal(4, 3)
    layer = GlobalBatchNorm(3, device_num_each_group=4).set_train()
    assert_close(layer(Tensor(x)), (x - x.mean(0)) / np.sqrt(x.var(0) + 1e-5))
    assert_close(LinSpace(1, 10, 5)(), np.linspace(1, 10, 5))


def test_gradients_reach_the_values_of_a_sparse_tensor():
    def weighted(values):
        sparse = SparseTensor(Tensor([[0, 1], [1, 0]]), values, dense_shape=(2, 2))
        return nn.SparseToDense()(sparse) * Tensor([[1.0, 2], [3, 4]])

    assert lk.grad(weighted)(Tensor([5.0, 6])).tolist() == [2, 3]
    with pytest.raises(ValueError, match="outside"):
        ops.SparseToDense()(Tensor([[0, -1]]), Tensor([1.0]), (2, 2))


def test_margin_losses():
    x, target = Tensor([[0.1, 0.2, 0.4, 0.8]]), Tensor(np.int32([[3, 0, -1, 1]]))
    expected = sum(1 - own + other for own in (0.8, 0.1) for other in (0.2, 0.4)) / 4
    loss, is_target = ops.MultilabelMarginLoss("none")(x, target)
    assert_close(loss, [expected])
    assert is_target.tolist() == [[1, 0, 0, 1]]
    assert_close(ops.multilabel_margin_loss(x, target), expected)
    a, p, n = normal(3, 5, 4)
    gaps = np.abs(a - p).sum(1) - np.minimum(np.abs(a - n).sum(1), np.abs(p - n).sum(1))
    found = ops.TripletMarginLoss(1, True, 0.0, "none")(*map(Tensor, (a, p, n, 2.0)))
    assert_close(found, np.maximum(gaps + 2, 0))


def test_suppression_keeps_a_box_whose_rival_is_suppressed():
    boxes = Tensor([[0.0, 0, 1, 2], [1, 3, 0, 1], [0, 2, 1, 4], [5, 5, 6, 6], [7, 7, 8, 8]])
    scores, suppress = Tensor([0.8, 0.7, 0.6, 0.9, 0.1]), ops.NonMaxSuppressionV3()
    assert suppress(boxes, scores, 9, 0.3, 0.2).tolist() == [3, 0, 2]
    assert suppress(boxes, scores, 3, 0.4, 0.0).tolist() == [3, 0, 1]


def test_upsampling_takes_its_size_as_a_setting():
    x = normal(1, 1, 2, 2, 2)
    assert_close(ops.UpsampleNearest3D(scales=[2.0, 1.0, 1.0])(Tensor(x)), x.repeat(2, 2))
    found = ops.UpsampleTrilinear3D([2, 2, 3], align_corners=True)(Tensor(x))
    assert_close(found, np.insert(x, 1, x.mean(-1), -1))


def test_fills_keeps_the_type():
    assert ops.Fills()(Tensor([1, 2]), 3.0).asnumpy().tolist() == [3, 3]


def test_get_grad_finds_inputs_and_parameters():
    w = Parameter([3.0], "w")
    found = lk.grad(lambda a, b: a * b * w, (0, 1), [w], return_ids=True)(
        Tensor([2.0]), Tensor([5.0])
    )
    assert [lk.get_grad(found, each).item() for each in (0, 1, w)] == [15, 6, 10]
    with pytest.raises(RuntimeError, match="no gradient"):
        ops.get_grad(found, 2)
