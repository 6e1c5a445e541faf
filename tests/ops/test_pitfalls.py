"""Where MindSpore is wrong in silence, labkit's own users get the right result or an error.

The parity cases hold that served programs keep MindSpore's results.
"""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import labkit as lk
import labkit.numpy as mnp
from labkit import Tensor, nn, ops
from labkit.kernels import selection

pytestmark = pytest.mark.filterwarnings("error")

WHOLE = np.int32([1, 2, 4, 7])
MATRIX = np.float32([[1, 5, 2], [7, 3, 4]])


@pytest.fixture(params=["classic", "current"])
def profile(request):
    lk.set_context(profile=request.param)


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda x: x / 2, WHOLE / 2),
        (lambda x: 3 / x, 3 / WHOLE),
        (lambda x: x.div(x + 1), WHOLE / (WHOLE + 1)),
        (lambda x: ops.Div()(x, 2), WHOLE / 2),
        (lambda x: ops.RealDiv()(x, x + 1), WHOLE / (WHOLE + 1)),
        (lambda x: x.addcdiv(x, x + 1), WHOLE + WHOLE / (WHOLE + 1)),
        (ops.Reciprocal(), 1 / WHOLE),
        (ops.Inv(), 1 / WHOLE),
        (lambda x: x**-1, 1 / WHOLE),
        (lambda x: x.mean(), 3.5),
        (ops.ReduceMean(), 3.5),
        (lambda x: (x > 1).astype(lk.int32).mean(), 0.75),
        (lambda x: ops.leaky_relu(-x, 0.2), -0.2 * WHOLE),
        (ops.HSigmoid(), np.clip(WHOLE / 6 + 0.5, 0, 1)),
    ],
)
def test_integers_keep_their_fraction(profile, compute, expected):
    found = compute(Tensor(WHOLE))
    assert found.dtype == lk.float32
    np.testing.assert_allclose(found.asnumpy(), expected, rtol=1e-6)


@pytest.mark.parametrize("axes", [(0, 1), (1, 0), (-2, -1), (-1, -2)])
def test_two_bare_axes_are_swapped(profile, axes):
    assert Tensor(MATRIX).transpose(*axes).tolist() == MATRIX.T.tolist()
    assert Tensor(MATRIX).transpose(axes).tolist() == MATRIX.transpose(axes).tolist()


@pytest.mark.parametrize("name", ["max", "min"])
def test_extreme_values_are_not_taken_for_values_and_indices(name):
    extreme, expected = getattr(Tensor(MATRIX), name), getattr(MATRIX, name)(1).tolist()
    with pytest.raises(TypeError, match="dim="):
        _values, _indices = extreme(1)
    for position in (0, 1, -1):
        with pytest.raises(TypeError, match="dim="):
            extreme(1)[position]
    assert extreme(1).tolist() == list(extreme(axis=1)) == list(extreme(1) * 1) == expected
    assert extreme(1)[:, None].shape == (2, 1)
    assert extreme(dim=1)[1].tolist() == getattr(MATRIX, f"arg{name}")(1).tolist()


def test_the_index_of_the_extreme_of_all_elements(profile):
    x = Tensor(MATRIX[::-1, ::-1])
    assert [each.item() for each in (*ops.max(x), *ops.min(x))] == [7, 2, 1, 5]
    assert [each.shape for each in ops.max(x, keepdims=True)] == [(1, 1)] * 2
    assert [each.item() for each in ops.max(x, initial=0, where=x < 6)] == [5, 4]


READS = [
    lambda x, at: x[at],
    lambda x, at: ops.gather(x, at, 0),
    lambda x, at: ops.gather_nd(x, at[:, None]),
    lambda x, at: x.take(at, 0),
    lambda x, at: mnp.take(x, at, 0),
    lambda x, at: nn.EmbeddingLookup(2, 3, x)(at),
    lambda x, at: nn.OneHot(depth=2)(at),
    lambda x, at: ops.one_hot(at, 2, 1.0, 0.0),
]
OTHERS = [
    lambda x, at: x.int()[at],
    lambda x, at: at.choose([10, 20]),
    lambda x, at: ops.one_hot(at, 2),
    lambda x, at: ops.tensor_scatter_add(x, at[:, None], x),
    lambda x, at: ops.unsorted_segment_sum(x, at, 2),
]


@pytest.mark.parametrize("use", READS + OTHERS)
def test_an_index_outside_is_an_error(profile, use):
    with pytest.raises(IndexError, match=r"index \[?2\]? is outside the size \(2,\)"):
        use(Tensor(MATRIX), Tensor([1, 2]))


def test_where_looking_takes_a_wait_an_index_outside_reads_nan_or_is_an_error(monkeypatch):
    monkeypatch.setattr(selection, "is_free_to_read", lambda x: False)
    for read in READS:
        assert read(Tensor(MATRIX), Tensor([1, 2])).isnan().all(1).tolist() == [False, True]
    for use in OTHERS:
        with pytest.raises(IndexError, match="outside the size"):
            use(Tensor(MATRIX), Tensor([1, 2]))


def test_indices_that_are_meant_to_be_outside():
    x, at = Tensor(MATRIX), Tensor([1, -1])
    assert nn.EmbeddingLookup(2, 3, x)(at).tolist() == [[7, 3, 4], [0, 0, 0]]
    assert ops.one_hot(at, 2).tolist() == [[0, 1], [0, 0]]
    assert x.take(Tensor([9]), mode="clip").tolist() == [4]
    assert ops.EmbeddingLookup()(x, Tensor([5, 6]), 4).tolist() == [[7, 3, 4], [0, 0, 0]]


def test_rrelu_takes_the_mean_slope_outside_training():
    expected = F.rrelu(torch.tensor(-MATRIX), training=False)
    np.testing.assert_allclose(nn.RReLU()(Tensor(-MATRIX)).asnumpy(), expected, rtol=1e-6)


def test_the_softmax_of_dice_runs_over_the_classes():
    masks = F.one_hot(torch.arange(16).reshape(1, 4, 4) // 6).movedim(-1, 1).float()
    assert nn.MultiClassDiceLoss()(Tensor(50 * masks), Tensor(masks)).item() < 1e-5


@pytest.mark.float64
@pytest.mark.parametrize("merges", [True, False])
def test_the_second_derivative_of_ctc_is_right_or_refused(merges):
    labels = Tensor([[0, 0]]), Tensor([1]), Tensor([3])
    slope = lk.grad(lambda x: ops.CTCLoss(ctc_merge_repeated=merges)(x, *labels)[0].sum())
    curvature = lk.grad(lambda x: slope(x)[0, 0, 0])
    x, step = Tensor(np.random.default_rng(0).normal(size=(3, 1, 3))), np.zeros((3, 1, 3))
    if merges:
        with pytest.raises(RuntimeError, match="ctc_loss"):
            curvature(x)
        return
    step[0, 0, 0] = 1e-5
    expected = (slope(x + step) - slope(x - step)) / 2e-5
    np.testing.assert_allclose(curvature(x).asnumpy(), expected.asnumpy(), atol=1e-6)
