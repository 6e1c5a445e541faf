import pytest
import torch
import torch.nn.functional as F

from labkit import Tensor, ops


def test_the_dropout_class_keeps_and_the_function_drops():
    ones = Tensor(torch.ones(20_000))
    output, mask = ops.Dropout(0.8)(ones)
    assert mask.mean().item() == pytest.approx(0.8, abs=0.01)
    torch.testing.assert_close(output.astorch(), mask.astorch() / 0.8)
    assert (ops.dropout(ones, 0.8) > 0).float().mean().item() == pytest.approx(0.2, abs=0.01)
    assert ops.dropout(ones, 0.8, training=False).min() == 1


@pytest.mark.cpu
def test_half_pixel_centres_give_torchs_grid():
    x = torch.randn(1, 2, 4, 5)
    resized = ops.ResizeBilinear((7, 3), half_pixel_centers=True)(Tensor(x))
    torch.testing.assert_close(resized.astorch().cpu(), F.interpolate(x, (7, 3), mode="bilinear"))
    resized = ops.ResizeNearestNeighbor((7, 3), half_pixel_centers=True)(Tensor(x))
    assert resized.astorch().equal(F.interpolate(x, (7, 3), mode="nearest-exact"))


def test_skip_mode_reduces_nothing_for_no_axes():
    assert ops.ReduceSum(skip_mode=True)(Tensor([1, 2]), ()).tolist() == [1, 2]


def test_an_operator_shows_its_settings():
    assert repr(ops.Split(1, 2)) == "Split(axis=1, output_num=2)"


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda x: ops.ReduceSum(1), TypeError, "ReduceSum: 'keep_dims' must be True or False"),
        (lambda x: ops.ReduceSum()([1.0]), TypeError, "'x' must be a Tensor"),
        (lambda x: ops.ReduceMean()(x, 2), ValueError, "has no axis 2"),
        (lambda x: ops.Split(1, 2)(x), ValueError, "a divisor of 3"),
        (lambda x: ops.Slice()(x, (1, 0), (2, 1)), ValueError, "2 elements from 1 do not fit"),
        (lambda x: ops.Gather()(x, x, 0), TypeError, "must be integers"),
        (lambda x: ops.OneHot()(x, 2, 1.0, 0.0), TypeError, "must be integers"),
        (lambda x: ops.TopK()(x, 4), ValueError, "from 0 to 3"),
        (lambda x: ops.Concat()((x, x.T)), ValueError, r"\[\(2, 3\), \(3, 2\)\]"),
        (lambda x: ops.AddN()((x, x[0])), ValueError, "one shape"),
        (lambda x: ops.Dropout(0.0), ValueError, "keep_prob"),
        (lambda x: ops.ResizeBilinear((2, 2))(x), ValueError, r"\(N, C, H, W\)"),
    ],
)
def test_bad_input(action, error, words):
    with pytest.raises(error, match=words):
        action(Tensor(torch.ones(2, 3)))
