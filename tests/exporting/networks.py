"""Each reference network at a reduced size, with inputs of any batch size."""

from functools import partial

import numpy as np

from labkit import Tensor, models, nn

TINY = models.BertConfig(
    vocab_size=20, hidden_size=16, num_layers=1, num_heads=2, intermediate_size=32, init_std=0.3
)


def images(channels, side, rows):
    return (np.random.default_rng(rows).normal(size=(rows, channels, side, side)).astype("f"),)


def texts(rows, length=7):
    ids = np.random.default_rng(rows).integers(1, 20, (rows, length))
    ids[0, -2:] = 0
    return (ids,)


def bert_texts(rows, length=7):
    (ids,) = texts(rows, length)
    return ids, (ids > 0).astype(int), ids % 2


def _convolutional(build, side, channels=3, **options):
    return partial(build, 4, **options), partial(images, channels, side)


CONVOLUTIONAL = {
    "LeNet5": _convolutional(models.LeNet5, 32, 1),
    "LeNet5Fusion": _convolutional(models.LeNet5Fusion, 32, 1),
    "AlexNet": _convolutional(models.AlexNet, 64, width=1 / 16, image_size=64),
    "VGG": _convolutional(models.vgg11, 32, width=1 / 16, image_size=32, batch_norm=True),
    "ResNet-18": _convolutional(models.resnet18, 48, width=1 / 8, zero_init_residual=False),
    "ResNet-50": _convolutional(models.resnet50, 64, width=1 / 16, zero_init_residual=False),
    "MobileNetV2": _convolutional(models.MobileNetV2, 64, width=1 / 4),
    "MobileNetV3": _convolutional(models.mobilenet_v3_small, 64, width=1 / 4),
    "ShuffleNetV2": _convolutional(models.ShuffleNetV2, 64, width=0.5),
    "YOLOv3": _convolutional(models.yolov3_resnet18, 64, width=1 / 8),
}
TEXTUAL = {
    "LSTM": (partial(models.TextLSTM, 20, 8, hidden_size=8, dropout=0.5), texts),
    "TextCNN": (partial(models.TextCNN, 20, 8, channels=4), texts),
    "BertClassifier": (partial(models.BertClassifier, 3, TINY), bert_texts),
    "BertPretrainer": (partial(models.BertPretrainer, TINY), bert_texts),
    "BertTagger": (partial(models.BertTagger, 3, TINY, crf=True), bert_texts),
}


def with_statistics(net, inputs):
    """Fit BatchNorm to the inputs. With its first statistics, a deep network gives about 0."""
    for _, cell in net.cells_and_names():
        if isinstance(cell, nn.BatchNorm2d):
            cell.momentum = 0.0
    net.set_train()(*map(Tensor, inputs))
    return net.set_train(False)


def outputs_of(net, inputs):
    result = net(*map(Tensor, inputs))
    return [each.asnumpy() for each in (result if isinstance(result, tuple) else (result,))]


def assert_close(found, expected, tolerance=1e-4):
    assert len(found) == len(expected)
    for one, other in zip(found, expected, strict=True):
        assert (one.shape, one.dtype) == (other.shape, other.dtype)
        np.testing.assert_allclose(one, other, rtol=0, atol=tolerance)
