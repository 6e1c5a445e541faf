"""Subclasses of layers call the operators that MindSpore's layers hold."""

import pytest
import torch

import labkit as lk
from labkit import Tensor, nn


def rebuilt_sequence(layer, x):
    output = layer.conv2d(layer.expand_dims(x, 2), layer.weight)
    return layer.squeeze(layer.bias_add(output, layer.bias))


@pytest.mark.parametrize(
    ("build", "shape", "by_hand"),
    [
        (lambda: nn.Conv1d(2, 3, 2, 2, has_bias=True), (2, 2, 5), rebuilt_sequence),
        (lambda: nn.Conv2d(2, 4, 3, group=2), (1, 2, 4, 4), lambda c, x: c.conv2d(x, c.weight)),
        (lambda: nn.Dense(2, 3), (4, 2), lambda d, x: d.bias_add(d.matmul(x, d.weight), d.bias)),
        (lambda: nn.LayerNorm([3]), (2, 2, 3), lambda n, x: n.layer_norm(x, n.gamma, n.beta)[0]),
    ],
)
def test_the_operators_make_up_the_layer(build, shape, by_hand):
    layer, x = build(), Tensor(torch.randn(shape))
    torch.testing.assert_close(by_hand(layer, x).astorch(), layer(x).astorch())


def test_an_override_that_would_never_run_is_refused():
    with pytest.raises(ValueError, match=r"never calls Mine\._train_process"):
        type("Mine", (lk.Model,), {"_train_process": None})
