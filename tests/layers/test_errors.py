"""Bad input and bad arguments."""

import numpy as np
import pytest

from labkit import Tensor, nn


def zeros(*shape, dtype=np.float32):
    return Tensor(np.zeros(shape, dtype))


@pytest.mark.float64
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
        (nn.LayerNorm([3]), zeros(2, 4), ValueError, r"sizes \(3,\)"),
        (nn.Embedding(3, 2), Tensor([0, 3]), ValueError, "from 0 to 2, but got ids from 0 to 3"),
        (nn.LayerNorm([3], -5), zeros(2, 3), ValueError, "has an axis -5"),
        (nn.Embedding(3, 2), zeros(2), TypeError, "integer ids, but got Float32"),
        (nn.Softmax(2), zeros(2, 2), ValueError, "has an axis 2"),
        (nn.Conv3d(1, 2, 3), zeros(1, 1, 9, 9), ValueError, r"\(N, 1, D, H, W\).*The batch axis"),
        (nn.Conv2dTranspose(2, 1, 3), zeros(1, 1, 9, 9), ValueError, r"\(N, 2, H, W\)"),
        (nn.Conv1dTranspose(1, 1, 2, 1, "pad", 2), zeros(1, 1, 3), ValueError, "leaves an output"),
        (nn.MaxPool1d(3), zeros(1, 1, 2), ValueError, r"the kernel \(3,\), but got"),
        (nn.AvgPool3d(3), zeros(1, 1, 3, 2, 3), ValueError, r"the kernel \(3, 3, 3\), but got"),
        (nn.MaxPool3d(), zeros(2, 2), ValueError, r"\(N, C, D, H, W\), but got"),
        (nn.AdaptiveAvgPool1d(3), zeros(1, 1, 8), ValueError, "a multiple of 3"),
        (nn.AdaptiveMaxPool3d(1), zeros(1, 1, 8), ValueError, r"or \(C, D, H, W\), but got"),
        (nn.BatchNorm3d(3), zeros(2, 3, 1, 1), ValueError, r"\(N, 3, D, H, W\), but got"),
        (nn.InstanceNorm1d(3), zeros(2, 4, 5), ValueError, r"\(N, 3, L\), but got"),
        (nn.InstanceNorm2d(3), zeros(2, 3, 1, 1), ValueError, "more than one value"),
        (nn.GroupNorm(2, 4), zeros(2, 6, 5), ValueError, r"\(N, 4, ...\), but got"),
        (nn.PReLU(3), zeros(2, 4), ValueError, r"\(N, 3, ...\), but got"),
        (nn.GLU(), zeros(2, 3), ValueError, "an even size"),
        (nn.Softmax2d(), zeros(2, 3), ValueError, r"\(C, H, W\), but got"),
        (nn.Mish(), Tensor([1]), TypeError, "floating-point input, but got Int64"),
        (nn.Dropout2d(), zeros(2, 3, 4), ValueError, r"\(N, C, H, W\), but got"),
        (nn.OneHot(), zeros(2), TypeError, "integer indices"),
        (nn.OneHot(2), Tensor([0]), ValueError, "at least 2 axes"),
        (nn.Unflatten(1, (2, 2)), zeros(2, 5), ValueError, r"splits into \(2, 2\)"),
        (nn.PixelShuffle(2), zeros(1, 6, 2, 2), ValueError, "a multiple of 4"),
        (nn.PixelUnshuffle(2), zeros(1, 1, 2, 3), ValueError, "multiples of 2"),
        (nn.Unfold(*[(1, 2, 2, 1)] * 3), zeros(1, 1, 2, 9), ValueError, r"a patch \(3, 3\)"),
        (nn.Pad(((1, 1),)), zeros(2, 2), ValueError, "with 1 axes"),
        (nn.Pad(((0, 3),), "SYMMETRIC"), zeros(2), ValueError, "axis 0 has size 3 or more"),
        (nn.ReflectionPad1d(2), zeros(3, 2), ValueError, "axis 1 has size 3 or more"),
        (nn.ConstantPad1d(-1, 0), zeros(2), ValueError, "axis 0 has size 3 or more"),
        (nn.ZeroPad2d(1), zeros(2), ValueError, "at least 2 axes"),
        (nn.GRU(3, 2), zeros(4, 2, 2), ValueError, r"\(T, N, 3\), but got"),
        (nn.LSTM(3, 2, batch_first=True), zeros(4, 0, 3), ValueError, r"\(N, T, 3\), but got"),
        (nn.RNNCell(3, 2), zeros(4, 2), ValueError, r"\(N, 3\), but got"),
    ],
)
def test_bad_input_names_the_layer_and_both_sides(layer, x, error, words):
    net = nn.SequentialCell({"block": nn.SequentialCell({"part": layer})})
    with pytest.raises(error, match=rf"^block\.part \({type(layer).__name__}\): .*{words}"):
        net(x)


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: nn.Dense(0, 1), ValueError, "Dense: 'in_channels' must be at least 1, but got 0"),
        (lambda: nn.Dense(1.5, 1), TypeError, "'in_channels' must be an int, but got 1.5"),
        (lambda: nn.Dense(1, 1, activation="rellu"), KeyError, "Did you mean 'relu'"),
        (lambda: nn.Dense(2, 3, zeros(2, 3)), ValueError, r"'weight_init' must be of shape \(3, 2"),
        (lambda: nn.Conv2d(1, 1, 3, padding=1), ValueError, "use pad_mode='pad'"),
        (lambda: nn.Conv2d(1, 1, 3, 1, 1), ValueError, "'pad_mode' must be one of"),
        (lambda: nn.Conv2d(3, 4, 3, group=2), ValueError, "'group' must be a divisor"),
        (lambda: nn.MaxPool2d(2, ceil_mode=True), ValueError, "'ceil_mode' can be set only"),
        (lambda: nn.Dropout(0), ValueError, "'keep_prob' must be above 0"),
        (lambda: nn.MSELoss("average"), ValueError, "'reduction' must be one of"),
        (lambda: nn.SequentialCell([nn.ReLU]), TypeError, "the class ReLU itself"),
        (lambda: nn.Conv3d(1, 1, 3, data_format="NCHW"), ValueError, "one of 'NCDHW'"),
        (lambda: nn.Conv3d(1, 1, (3, 3)), ValueError, "a tuple of 3 ints"),
        (lambda: nn.Conv2dTranspose(1, 1, 3, 2, output_padding=1), ValueError, "pad_mode='pad'"),
        (lambda: nn.Conv3dTranspose(1, 1, 3, 2, "pad", output_padding=2), ValueError, "below"),
        (lambda: nn.MaxPool3d(2, return_indices=True), ValueError, "can be set only"),
        (lambda: nn.AvgPool1d(2, 1, "pad", 2), ValueError, "at most half of the kernel"),
        (lambda: nn.AdaptiveMaxPool1d((2,)), TypeError, "'output_size' must be an int"),
        (lambda: nn.BatchNorm3d(0), ValueError, "^BatchNorm3d: 'num_features'"),
        (lambda: nn.GroupNorm(3, 4), ValueError, "a divisor of the 4 channels"),
        (lambda: nn.InstanceNorm2d(3, momentum=2), ValueError, "'momentum' must be"),
        (lambda: nn.EmbeddingLookup(3, 2, sparse=False), ValueError, "True with target='CPU'"),
        (lambda: nn.EmbeddingLookup(3, 2, vocab_cache_size=2), NotImplementedError, "cache"),
        (lambda: nn.Dropout2d(1.5), ValueError, "'p' must be"),
        (lambda: nn.Unfold((2, 2), (1, 1), (1, 1)), ValueError, "1, rows, columns, 1"),
        (lambda: nn.PReLU(2, [0.1]), ValueError, r"'w' must be of shape \(2,\)"),
        (lambda: nn.PReLU(1, "ones"), TypeError, "'w' must be a number"),
        (lambda: nn.RReLU(0.5, 0.1), ValueError, "'upper' must be at least 0.5"),
        (lambda: nn.Hardtanh(1, 1), ValueError, "'max_val' must be above 1"),
        (lambda: nn.CELU(0), ValueError, "other than 0"),
        (lambda: nn.Softmax((0, 1)), ValueError, "a single axis"),
        (lambda: nn.get_activation("swish"), KeyError, "Did you mean 'hswish'"),
        (lambda: nn.Pad((1, 1)), TypeError, "pair for each axis"),
        (lambda: nn.Pad(((1, 1, 1),)), ValueError, r"'paddings\[0\]' must be"),
        (lambda: nn.Pad(((1, 1),), "WRAP"), ValueError, "'mode' must be one of"),
        (lambda: nn.ZeroPad2d((1, 1, 1)), ValueError, "4 ints at most"),
        (lambda: nn.ReflectionPad2d(-1), ValueError, "'padding' must be at least 0"),
        (lambda: nn.ConstantPad1d(1.0, 0), TypeError, "'padding' must be an int"),
        (lambda: nn.LSTM(2, 0), ValueError, "'hidden_size' must be at least 1"),
        (lambda: nn.GRU(2, 2, 2, dropout=1.0), ValueError, "'dropout' must be"),
        (lambda: nn.RNN(2, 2, nonlinearity="elu"), ValueError, "'nonlinearity' must be one of"),
        (lambda: nn.CellDict({1: nn.ReLU()}), TypeError, "'key' must be a str"),
        (lambda: nn.CellDict({"a.b": nn.ReLU()}), KeyError, "without dots"),
        (lambda: nn.CellDict({"keys": nn.ReLU()}), KeyError, "no attribute's name"),
        (lambda: nn.CellDict([("a", nn.ReLU(), 1)]), ValueError, "pairs"),
        (lambda: nn.HuberLoss(delta=0), ValueError, "'delta' must be above 0"),
        (lambda: nn.MSELoss("batchmean"), ValueError, "'reduction' must be one of"),
        (lambda: nn.CosineEmbeddingLoss(2.0), ValueError, "'margin' must be"),
        (lambda: nn.MultiClassDiceLoss(zeros(3)), ValueError, r"of shape \(C, K\)"),
        (lambda: nn.FocalLoss(zeros(3, 1)), ValueError, r"of shape \(C,\)"),
    ],
)
def test_bad_arguments(build, error, words):
    with pytest.raises(error, match=words):
        build()


def test_batch_norm_of_one_value_gives_beta_and_warns(as_mindspore):
    layer = nn.BatchNorm1d(2, momentum=0.5, beta_init=3).set_train()
    with pytest.warns(UserWarning, match="one value for each channel"):
        assert layer(Tensor([[2.0, 4.0]])).tolist() == [[3, 3]]
    assert (layer.moving_mean.tolist(), layer.moving_variance.tolist()) == ([1, 2], [0.5, 0.5])
