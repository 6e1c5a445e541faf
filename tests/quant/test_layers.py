import numpy as np
import pytest
import torch
import torch.nn.functional as F

from labkit import nn
from labkit.quant import QuantDtype, create_quant_config

FOLDED = [nn.Conv2dBnFoldQuant, nn.Conv2dBnFoldQuantOneConv]
CONFIG = create_quant_config(
    quant_dtype=QuantDtype.INT4, per_channel=(True, False), symmetric=True, narrow_range=True
)


def rounded(weight):
    scale = weight.detach().abs().flatten(1).amax(1).reshape(-1, *[1] * (weight.dim() - 1)) / 7
    return weight + ((weight / scale).round() * scale - weight).detach()


def folded(kind, **options):
    inits = {name: torch.randn(4) for name in ("gamma_init", "beta_init", "mean_init", "bias_init")}
    inits = {name: value.numpy() for name, value in inits.items()} | options
    variance = np.float32([0.5, 1, 2, 3])
    return kind(
        2, 4, 3, 1, "valid", momentum=0.9, has_bias=True, weight_init="HeNormal",
        var_init=variance, quant_config=CONFIG, **inits,
    )  # fmt: skip


@pytest.mark.cpu
def test_weights_are_rounded_by_their_present_range():
    x, dense = torch.randn(2, 3, 5), nn.DenseQuant(5, 4, activation="relu", quant_config=CONFIG)
    torch.testing.assert_close(dense(x), F.linear(x, rounded(dense.weight.astorch())).relu())
    x, conv = (
        torch.randn(2, 4, 6, 6),
        nn.Conv2dQuant(4, 6, 3, 2, "pad", 1, 1, 2, quant_config=CONFIG),
    )
    expected = F.conv2d(x, rounded(conv.weight.astorch()), None, 2, 1, 1, 2)
    torch.testing.assert_close(conv(x), expected)


@pytest.mark.cpu
@pytest.mark.parametrize("kind", FOLDED)
def test_without_rounding_a_folded_layer_is_convolution_and_batch_norm(kind):
    layer, x = folded(kind, fake=False), torch.randn(5, 2, 6, 6)
    own = dict(layer.named_parameters())
    peer = {
        name: each.detach().clone().requires_grad_(each.requires_grad) for name, each in own.items()
    }
    trained = ["weight", "gamma", "beta"]
    for is_training in (True, True, False):
        output = layer.set_train(is_training)(x)
        expected = F.batch_norm(
            F.conv2d(x, peer["weight"], peer["bias"]),
            *(peer[name] for name in ("moving_mean", "moving_variance", "gamma", "beta")),
            training=is_training,
        )
        sens = torch.randn_like(output)
        torch.testing.assert_close(
            (output, torch.autograd.grad(output, [own[name] for name in trained], sens)),
            (expected, torch.autograd.grad(expected, [peer[name] for name in trained], sens)),
            atol=1e-4,
            rtol=1e-4,
        )


@pytest.mark.cpu
@pytest.mark.parametrize("kind", FOLDED)
def test_the_folded_weight_is_what_is_rounded(kind):
    layer, x = folded(kind, freeze_bn=1), torch.randn(5, 2, 6, 6)
    layer.fake_quant_weight = nn.FakeQuantWithMinMaxObserver(
        quant_dtype=QuantDtype.INT4, symmetric=True, narrow_range=True
    )
    p = {name: each.detach() for name, each in layer.named_parameters()}

    def deployed():
        gain = p["gamma"] / (p["moving_variance"] + 1e-5).sqrt()
        weight = rounded((p["weight"] * gain[:, None, None, None])[None])[0]
        return gain, weight, p["beta"] + gain * (p["bias"] - p["moving_mean"])

    gain, weight, _ = deployed()
    output = F.conv2d(x, weight) / gain[:, None, None]
    measured = F.conv2d(x, p["weight"]) if kind is nn.Conv2dBnFoldQuant else output
    variance, mean = torch.var_mean(measured, (0, 2, 3), correction=0)
    expected = F.batch_norm(output, mean, variance, p["gamma"], p["beta"])
    torch.testing.assert_close(layer.set_train()(x), expected, atol=1e-5, rtol=1e-5)

    frozen = p["moving_mean"].clone(), F.conv2d(x, *deployed()[1:])
    for is_training in (True, False):
        output = layer.set_train(is_training)(x)
        torch.testing.assert_close((p["moving_mean"], output), frozen, atol=1e-5, rtol=1e-5)


@pytest.mark.cpu
@pytest.mark.parametrize("kind", FOLDED)
def test_a_gamma_of_zero_can_learn(kind):
    layer = folded(kind, gamma_init="zeros").set_train()
    output = layer(torch.randn(5, 2, 6, 6))
    (gradient,) = torch.autograd.grad(output, layer.gamma.astorch(), torch.randn_like(output))
    assert output.isfinite().all() and (gradient.abs() > 1e-3).all()


@pytest.mark.cpu
def test_sums_products_and_activations_are_rounded():
    a, b = torch.tensor([0.0, 0.4, 1.0]), torch.tensor([1.0, 1.5, 3.0])
    options = {"quant_dtype": QuantDtype.INT2}
    assert nn.MulQuant(**options).set_train()(a, b).tolist() == [0, 1, 3]
    assert nn.TensorAddQuant(**options).set_train()(a - 1, b).tolist() == [0, 1, 3]
    layer = nn.ActQuant(torch.square, fake_before=True, **options).set_train()
    assert layer(torch.tensor([1.4, 3.0])).tolist() == [0, 9]  # 1.96 would round to 3.
