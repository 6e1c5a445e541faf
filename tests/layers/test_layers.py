"""What the recordings from MindSpore cannot show: errors, randomness, and any geometry."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import labkit as lk
from labkit import Tensor, nn


def zeros(*shape, dtype=np.float32):
    return Tensor(np.zeros(shape, dtype))


@given(*(st.integers(1, most) for most in (9, 4, 3, 3)))
def test_same_padding_follows_the_formula(length, kernel, stride, dilation):
    signal = np.arange(1, length + 1, dtype=np.float32)
    outputs = math.ceil(length / stride)
    total = max((outputs - 1) * stride + dilation * (kernel - 1) + 1 - length, 0)
    padded = np.pad(signal, (total // 2, total - total // 2))
    expected = [padded[i * stride :: dilation][:kernel].sum() for i in range(outputs)]
    layer = nn.Conv2d(1, 1, (kernel, 1), stride, dilation=dilation, weight_init="ones")
    assert layer(Tensor(signal.reshape(1, 1, -1, 1))).flatten().tolist() == expected


@pytest.mark.parametrize(
    "build",
    [
        lambda **options: nn.Conv2d(3, 2, (2, 3), weight_init="ones", **options),
        lambda **options: nn.MaxPool2d(2, 2, **options),
        lambda **options: nn.AvgPool2d(3, 2, "same", **options),
        lambda **options: nn.BatchNorm2d(3, **options).set_train(),
    ],
)
def test_channels_last_format_is_the_same_computation(build):
    x = torch.randn(2, 3, 6, 5)
    actual = build(data_format="NHWC")(x.permute(0, 2, 3, 1))
    torch.testing.assert_close(actual, build()(x).permute(0, 2, 3, 1))


def test_editing_a_built_layers_geometry_takes_effect():
    layer = nn.Conv2d(1, 1, 3, stride=2, pad_mode="pad", padding=1)
    layer.stride, layer.dilation, layer.padding = 1, (2, 2), 2
    assert layer(zeros(1, 1, 8, 8)).shape == (1, 1, 8, 8)
    layer.pad_mode = "VALID"
    assert layer(zeros(1, 1, 8, 8)).shape == (1, 1, 4, 4)


@pytest.mark.parametrize("layer", [nn.Dropout(0.8), nn.Dropout(p=0.2)])
def test_dropout_keeps_the_stated_share_and_the_mean(layer):
    output = layer.set_train()(zeros(100_000) + 1).asnumpy()
    assert [(output > 0).mean(), output.mean()] == pytest.approx([0.8, 1], abs=0.01)
    layer.p = 0.0
    assert layer(zeros(100) + 1).all()


def test_padding_row_starts_at_zero():
    table = nn.Embedding(3, 2, padding_idx=1).embedding_table.asnumpy()
    assert table.any(axis=1).tolist() == [True, False, True]


SPARSE = nn.SoftmaxCrossEntropyWithLogits


@pytest.mark.parametrize(
    ("layer", "x", "error", "words"),
    [
        (nn.Dense(4, 2), zeros(8, 5), ValueError, r"last axis has size 4, but got shape \(8, 5\)"),
        (nn.Dense(4, 2), zeros(8, 4, dtype=float), TypeError, "Float32 input, but got Float64"),
        (nn.Dense(4, 2), np.zeros((8, 4)), TypeError, r"a Tensor, but got ndarray of shape"),
        (nn.Conv2d(1, 2, 3), zeros(8, 9, 9, 1), ValueError, r"\(N, 1, H, W\).*HWC2CHW"),
        (nn.Conv2d(1, 2, 3), zeros(1, 9, 9), ValueError, r"\(1, 9, 9\). The batch axis"),
        (nn.Conv2d(1, 2, 3), zeros(1, 1, 9, 9, dtype=np.uint8), TypeError, "but got UInt8"),
        (nn.Conv1d(1, 2, 5, 1, "valid"), zeros(1, 1, 4), ValueError, r"the kernel \(5,\)"),
        (nn.MaxPool2d(3), zeros(1, 1, 2, 2), ValueError, r"the kernel \(3, 3\), but got"),
        (nn.BatchNorm2d(3), zeros(2, 4, 1, 1), ValueError, r"\(N, 3, H, W\), but got"),
        (nn.BatchNorm1d(3).set_train(), zeros(1, 3), ValueError, "drop_remainder=True"),
        (nn.LayerNorm([3]), zeros(2, 4), ValueError, r"sizes \(3,\)"),
        (nn.Embedding(3, 2), Tensor([0, 3]), ValueError, "from 0 to 2, but got ids from 0 to 3"),
        (nn.LayerNorm([3], -5), zeros(2, 3), ValueError, "has an axis -5"),
        (nn.Embedding(3, 2), zeros(2), TypeError, "integer ids, but got Float32"),
        (nn.Softmax(2), zeros(2, 2), ValueError, "has an axis 2"),
    ],
)
def test_bad_input_names_the_layer_and_both_sides(layer, x, error, words):
    net = nn.SequentialCell({"block": nn.SequentialCell({"part": layer})})
    with pytest.raises(error, match=rf"^block\.part \({type(layer).__name__}\): .*{words}"):
        net(x)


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
    ],
)
def test_bad_labels(loss, labels, error, words):
    with pytest.raises(error, match=f"^{type(loss).__name__}: .*{words}"):
        loss(zeros(2, 3), Tensor(labels))


@pytest.mark.gpu
def test_a_bad_label_on_a_gpu_gives_nan_and_leaves_it_usable():
    assert math.isnan(SPARSE(True, "mean")(zeros(2, 3), Tensor([0, 3])))
    assert SPARSE(True, "mean")(zeros(2, 3), Tensor([0, 2])).item() == pytest.approx(math.log(3))


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: nn.Dense(0, 1), ValueError, "Dense: 'in_channels' must be at least 1, but got 0"),
        (lambda: nn.Dense(1.5, 1), TypeError, "'in_channels' must be an int, but got 1.5"),
        (lambda: nn.Dense(1, 1, activation="rellu"), ValueError, "Did you mean 'relu'"),
        (lambda: nn.Dense(2, 3, zeros(2, 3)), ValueError, r"'weight_init' must be of shape \(3, 2"),
        (lambda: nn.Conv2d(1, 1, 3, padding=1), ValueError, "use pad_mode='pad'"),
        (lambda: nn.Conv2d(1, 1, 3, 1, 1), ValueError, "'pad_mode' must be one of"),
        (lambda: nn.Conv2d(3, 4, 3, group=2), ValueError, "'group' must be a divisor"),
        (lambda: nn.MaxPool2d(2, ceil_mode=True), ValueError, "'ceil_mode' can be set only"),
        (lambda: nn.Dropout(0), ValueError, "'keep_prob' must be above 0"),
        (lambda: nn.MSELoss("average"), ValueError, "'reduction' must be one of"),
        (lambda: nn.SequentialCell([nn.ReLU]), TypeError, "the class ReLU itself"),
    ],
)
def test_bad_arguments(build, error, words):
    with pytest.raises(error, match=words):
        build()


def test_a_column_against_a_row_warns():
    with pytest.warns(UserWarning, match="every prediction with every label"):
        nn.MSELoss()(zeros(4, 1), zeros(4))


def test_bce_default_follows_the_profile():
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
