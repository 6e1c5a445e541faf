"""What no release of MindSpore runs on a CPU, against formulas and against torch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import labkit as lk
from labkit import Parameter, Tensor, nn, ops
from labkit.ops.autodiff import backward


def draw(*shapes):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator) for shape in shapes]


def run(operator, *inputs, **options):
    wrapped = (Tensor(each) if isinstance(each, torch.Tensor) else each for each in inputs)
    found = operator(*wrapped, **options)
    return (
        [each.astorch().cpu() for each in found]
        if isinstance(found, tuple)
        else found.astorch().cpu()
    )


def last(x):
    return x.permute(0, 2, 3, 1)


def test_channels_last_operators_give_the_transposed_results():
    x, w, b, dy = draw((2, 3, 5, 6), (4, 3, 2, 3), 3, (2, 4, 4, 4))
    nhwc = {"data_format": "NHWC"}
    assert_close(run(ops.Conv2D(4, (2, 3), **nhwc), last(x), last(w)), last(F.conv2d(x, w)))
    spread = run(ops.Conv2DTranspose(4, (2, 3), **nhwc), last(dy), last(w), (2, 5, 6, 3))
    assert_close(spread, last(F.conv_transpose2d(dy, w)))
    assert_close(run(ops.AvgPool(2, 2, **nhwc), last(x)), last(F.avg_pool2d(x, 2)))
    assert_close(run(ops.BiasAdd("NHWC"), last(x), b), last(x) + b)
    normalised = run(ops.BatchNorm(True, **nhwc), last(x), b, b, None, None)[0]
    assert_close(normalised, last(F.batch_norm(x, None, None, b, b, True)))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_argmax_points_at_the_maximum_despite_uneven_padding(layout):
    (x,) = draw((2, 4, 6, 7))
    maxima, at = run(ops.MaxPoolWithArgmax(3, 2, "same", layout), x)
    assert maxima.equal(run(ops.MaxPool(3, 2, "same", layout), x))
    assert x.flatten(1).gather(1, at.flatten(1).long()).equal(maxima.flatten(1))


def test_integers_are_pooled_exactly():
    x = torch.tensor([[[[-3, -(2**24) - 1, -(2**24) - 3]]]], dtype=torch.int32)
    assert run(ops.MaxPool(2, 1, "same"), x).equal(x)


def test_the_gradient_of_a_strided_slice_obeys_its_masks():
    expected = torch.zeros(4, 9)
    expected[1:, :8:2] = 1
    gradient = backward.StridedSliceGrad(begin_mask=2)
    assert run(gradient, torch.ones(3, 4), (4, 9), (1, 5), (4, 8), (1, 2)).equal(expected)


def test_depthwise_kernels_are_ordered_by_channel_then_by_multiplier():
    x, w = draw((1, 3, 5, 5), (2, 3, 3, 3))
    found = run(ops.DepthwiseConv2dNative(2, 3), x, w)
    for channel, copy in np.ndindex(3, 2):
        expected = F.conv2d(x[:, [channel]], w[copy, channel][None, None])
        assert_close(found[:, [2 * channel + copy]], expected)


def test_functions_that_mindspore_has_only_for_accelerators():
    x, w, g = draw((2, 3, 4, 5), (3, 2, 2, 2), 5)
    assert_close(run(ops.conv_transpose2d, x, w, None, 2, 1), F.conv_transpose2d(x, w, None, 2, 1))
    assert_close(run(ops.layer_norm, x, 5, g, g), F.layer_norm(x, (5,), g, g))
    assert_close(run(ops.rms_norm, x, g)[0], F.rms_norm(x, (5,), g, 1e-6))
    for loss in (run(ops.SoftMarginLoss(), x, x.sign()), run(ops.soft_margin_loss, x, x.sign())):
        assert_close(loss, (1 + (-x.abs()).exp()).log().mean())
    triplet = draw((3, 4), (3, 4), (3, 4))
    expected = F.triplet_margin_loss(*triplet, margin=2.0, swap=True)
    assert_close(run(ops.triplet_margin_loss, *triplet, 2.0, swap=True), expected)
    y, mask = run(ops.ReLUV2(), x)
    assert y.equal(x.relu())
    assert run(backward.ReluGradV2(), x, mask).equal(y)


def test_batch_norm_moves_its_parameters_once_in_a_training_step():
    (x,) = draw((6, 3))
    mean, variance = Parameter(torch.zeros(3), "m", False), Parameter(torch.ones(3), "v", False)
    one = Tensor(torch.ones(3))
    lk.grad(lambda x: ops.BatchNorm(True, momentum=0.25)(x, one, one, mean, variance)[0])(Tensor(x))
    assert_close(mean.astorch().cpu(), x.mean(0) / 4)
    assert_close(variance.astorch().cpu(), 0.75 + x.var(0) / 4)


def test_seeded_dropout_repeats_as_a_sequence():
    ones = torch.ones(500)
    first, second = ops.Dropout(0.5, 1, 2), ops.Dropout(0.5, 1, 2)
    masks = [run(operator, ones)[1] for operator in (first, first, second, second)]
    assert masks[0].equal(masks[2])
    assert masks[1].equal(masks[3])
    assert not masks[0].equal(masks[1])
    assert run(ops.dropout, ones, seed=3).equal(run(ops.dropout, ones, seed=3))


def test_a_packed_mask_keeps_its_share():
    lk.set_seed(0)
    keep = Tensor(0.8)
    mask = ops.DropoutGenMask()((100, 101), keep)
    assert (mask.shape, mask.dtype) == ((1264,), lk.uint8)
    output = run(ops.DropoutDoMask(), torch.ones(100, 101), mask, keep)
    assert output.unique().tolist() == [0, 1.25]
    assert output.mean() == pytest.approx(1, abs=0.02)


def test_channels_are_dropped_whole():
    lk.set_seed(0)
    output, mask = run(ops.Dropout2D(0.25), torch.ones(40, 50, 2, 2))
    assert output.equal(mask[..., :1, :1].expand_as(mask) * 4.0)
    assert output.mean() == pytest.approx(1, abs=0.15)


def test_gumbel_softmax_samples_by_the_softmax():
    lk.set_seed(0)
    logits = torch.tensor([0.2, 0.8]).log().expand(4000, 2)
    assert run(ops.gumbel_softmax, logits, hard=True).mean(0)[0] == pytest.approx(0.2, abs=0.03)


def test_an_lstm_with_two_biases_reads_cudnns_layout():
    x, h, c = draw((5, 2, 3), (4, 2, 6), (4, 2, 6))
    peer = torch.nn.LSTM(3, 6, 2, bidirectional=True).requires_grad_(False)
    matrices_first = sorted(peer.parameters(), key=lambda each: -each.dim())
    flat = torch.cat([each.flatten() for each in matrices_first])
    output, final = peer(x, (h, c))
    assert_close(run(ops.LSTM(3, 6, 2, True, True, 0.0), x, h, c, flat)[:3], [output, *final])


def test_dynamic_rnn_has_the_gates_i_j_f_o():
    x, h, c, w, b = draw((5, 2, 3), (1, 2, 4), (1, 2, 4), (7, 16), 16)
    order = torch.arange(16).view(4, 4)[[0, 2, 1, 3]].flatten()
    forget = torch.tensor([0, 0.5, 0, 0]).repeat_interleave(4)
    weights = [w[:3].T[order], w[3:].T[order], b[order], forget]
    output, _, final = torch.lstm(x, (h, c), weights, True, 1, 0.0, False, False, False)
    y, hs, cs, i, j, f, o, squashed = run(ops.DynamicRNN(forget_bias=0.5), x, w, b, None, h, c)
    assert_close([y, hs, o * squashed, cs[-1:]], [output, output, output, final])
    assert_close(cs[1:], f[1:] * cs[:-1] + i[1:] * j[1:])
    step = run(ops.BasicLSTMCell(forget_bias=0.5), x[0], h[0], c[0], w, b)
    assert_close(step, [each[0] for each in (cs, hs, i, j, f, o, squashed)])


@pytest.mark.parametrize(("gate_order", "blocks"), [("rzh", [0, 1, 2]), ("zrh", [1, 0, 2])])
def test_dynamic_gru_follows_its_gate_order(gate_order, blocks):
    x, h, *weights = draw((5, 2, 3), (2, 4), (3, 12), (4, 12), 12, 12)
    order = torch.arange(12).view(3, 4)[blocks].flatten()
    torchs = [each.t()[order] for each in weights]
    output, _ = torch.gru(x, h[None], torchs, True, 1, 0.0, False, False, False)
    y, hs, update, _, new, _ = run(ops.DynamicGRUV2(gate_order=gate_order), x, *weights, None, h)
    assert_close([y, hs], [output, output])
    assert_close(y[0], (1 - update[0]) * new[0] + update[0] * h)


def test_a_gru_can_reset_before_the_product():
    x, h, w, u = draw((1, 2, 3), (2, 4), (3, 12), (4, 12))
    found = run(ops.DynamicGRUV2(reset_after=False), x, w, u, None, None, None, h)
    reset = (x[0] @ w + h @ u)[:, :4].sigmoid()
    assert_close(found[4][0], (x[0] @ w + (reset * h) @ u)[:, 8:].tanh())


def test_ctc_with_too_many_labels():
    (x,) = draw((2, 1, 3))
    inputs = x, torch.tensor([[0, 0], [0, 1], [0, 2]]), torch.tensor([0, 1, 0]), torch.tensor([2])
    with pytest.raises(ValueError, match="more labels than steps"):
        run(ops.CTCLoss(), *inputs)
    loss, gradient = run(ops.CTCLoss(ignore_longer_outputs_than_inputs=True), *inputs)
    assert not loss.any()
    assert not gradient.any()
    targets = torch.tensor([[1, 1]])
    assert run(ops.CTCLossV2(zero_infinity=True), x.log_softmax(2), targets, (2,), (2,))[0] == 0


def test_interpolate_takes_the_keywords_of_1x_and_any_factor():
    (x,) = draw((1, 2, 4, 5))
    found = run(ops.interpolate, x, scales=(1.0, 1.0, 2.0, 0.6), mode="bilinear")
    assert_close(found, F.interpolate(x, (8, 3), mode="bilinear", align_corners=True))
    old = {"sizes": (7, 3), "coordinate_transformation_mode": "half_pixel", "mode": "bilinear"}
    assert_close(run(ops.interpolate, x, **old), F.interpolate(x, (7, 3), mode="bilinear"))
    positional = run(ops.interpolate, x, None, None, (7, 3), "half_pixel", "bilinear")
    assert_close(positional, F.interpolate(x, (7, 3), mode="bilinear"))
    assert_close(run(ops.upsample, x, scale_factor=2.0), F.interpolate(x, scale_factor=2))


def test_suppression_follows_a_chain_of_overlaps():
    starts = torch.arange(9.0)[:, None]
    boxes = torch.cat([starts, starts * 0, starts + 3, starts * 0 + 1, -starts], 1)
    assert run(ops.NMSWithMask(0.4), boxes)[2].tolist() == [True, False] * 4 + [True]


def test_large_half_precision_boxes_do_not_overflow():
    boxes = torch.tensor([[0, 0, 999, 999], [0, 0, 499, 999]]).half()
    assert run(ops.IOU(), boxes, boxes).tolist() == [[1, 0.5], [0.5, 1]]


@pytest.mark.parametrize("samples", [0, 2])
def test_roi_align_has_the_gradient_of_its_own_values(samples):
    (features,) = draw((2, 2, 4, 5))
    rois = torch.tensor([[1, 0.5, 1, 7, 5], [0, 2, 2, 2.1, 2.1]]).double()
    align = ops.ROIAlign(2, 2, 0.5, samples, 0).compute
    assert torch.autograd.gradcheck(lambda x: align(x, rois), features.double().requires_grad_())


def test_operators_take_a_parameter_in_a_half_precision_cell():
    class Normalising(nn.Cell):
        def __init__(self):
            super().__init__()
            self.scale = Parameter(torch.ones(3))
            self.mean = Parameter(torch.zeros(3), requires_grad=False)

        def construct(self, x):
            return ops.BatchNorm(True)(x, self.scale, self.scale, self.mean, None)[0]

    cell = Normalising().to_float(lk.float16)
    assert cell(Tensor(torch.ones(4, 3))).dtype == lk.float16
    assert_close(cell.mean.astorch().cpu(), torch.full((3,), 0.1))


@pytest.mark.parametrize(
    ("action", "error", "words"),
    [
        (lambda x: ops.Conv2D(2, 3)(x, x), ValueError, r"'weight' must be of shape \(2, C, 3, 3\)"),
        (lambda x: ops.Conv2D(2, 4)(x, x.half()), TypeError, "Float32, Float16"),
        (lambda x: ops.MaxPool(5)(x), ValueError, "MaxPool"),
        (lambda x: ops.Conv2DTranspose(2, 4)(x, x, (2, 2, 20, 20)), ValueError, "input_size"),
        (lambda x: ops.Conv2DTranspose(2, 4)(x, x, (2, 2, 5, 5)), ValueError, "input_size"),
        (lambda x: ops.BatchNorm()(x, x[0, :, 0, 0], x[0, :, 0, 0], None, None), TypeError, "None"),
        (lambda x: ops.DynamicRNN(use_peephole=True), NotImplementedError, "use_peephole"),
        (lambda x: ops.DropoutDoMask()(x, x.int(), 0.5), ValueError, "from DropoutGenMask"),
        (lambda x: ops.interpolate(x, size=2, sizes=(2, 2)), TypeError, "'size'"),
        (lambda x: ops.cross_entropy(x[0, 0], Tensor([0, 1, 2, 4])), ValueError, "label 4"),
        (
            lambda x: ops.ROIAlign(1, 1, 1.0)(x, Tensor([[2.0, 0, 0, 1, 1]])),
            ValueError,
            "one of the 2 images",
        ),
    ],
)
def test_bad_input(action, error, words):
    with pytest.raises(error, match=words):
        action(Tensor(torch.ones(2, 2, 4, 4)))
