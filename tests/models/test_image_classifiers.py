import functools
import inspect

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import labkit as lk
from labkit import Model, Tensor, models, nn, ops
from labkit.common.initializer import Normal
from labkit.dataset import NumpySlicesDataset
from labkit.models import mobilenet, shufflenet

# Each network at a reduced size, and the side of its images.
SMALL = {
    "LeNet5": (models.LeNet5, 32),
    "LeNet5Fusion": (models.LeNet5Fusion, 32),
    "AlexNet": (functools.partial(models.AlexNet, width=1 / 16, image_size=64), 64),
    "vgg11": (functools.partial(models.vgg11, width=1 / 16, image_size=32), 32),
    "vgg13_bn": (functools.partial(models.vgg13, width=1 / 16, image_size=32, batch_norm=True), 32),
    "resnet18": (functools.partial(models.resnet18, width=1 / 8, small_images=True), 16),
    "resnet50": (functools.partial(models.resnet50, width=1 / 16), 32),
    "MobileNetV2": (functools.partial(models.MobileNetV2, width=1 / 8), 48),
    "mobilenet_v3_large": (functools.partial(models.mobilenet_v3_large, width=1 / 8), 32),
    "mobilenet_v3_small": (functools.partial(models.mobilenet_v3_small, width=1 / 4), 32),
    "ShuffleNetV2": (functools.partial(models.ShuffleNetV2, width=0.5), 32),
}
each_network = pytest.mark.parametrize(("build", "side"), SMALL.values(), ids=SMALL)


def stripes(count, side):
    """Noisy waves of random phase, which run across (class 0) or down (class 1)."""
    rng = np.random.default_rng(count)
    labels = np.arange(count, dtype=np.int32) % 2
    waves = np.sin(np.indices((side, side))[labels] * 0.6 + rng.uniform(0, 7, (count, 1, 1)))
    return (waves + rng.normal(0, 0.3, waves.shape)).astype(np.float32)[:, None], labels


def batches(count, side):
    return NumpySlicesDataset(stripes(16 * count, side)).batch(16)


@pytest.mark.cpu
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * name.endswith("large")) for name in SMALL],
)
def test_it_learns_the_direction_of_stripes(name):
    build, side = SMALL[name]
    is_depthwise = name.lower().startswith(("mobile", "shuffle"))  # Those start more slowly.
    rate, steps = (0.01, 100) if is_depthwise else (0.003, 40)
    net = build(2, in_channels=1)
    optimizer = nn.Adam(net.trainable_params(), nn.cosine_decay_lr(0.0, rate, steps, 1, steps))
    model = Model(net, nn.CrossEntropyLoss(), optimizer, {"acc"})
    model.train(1, batches(steps, side))
    assert model.eval(batches(4, side))["acc"] > 0.9


# From torchvision's table of models. Its VGG with BatchNorm keeps a needless bias for each of the
# 4,224 channels. LeNet-5 has 6·25 + 16·6·25 + 401·120 + 121·84 + 85·10.
@pytest.mark.parametrize(
    ("build", "options", "published"),
    [
        (models.LeNet5, {}, 61_684),
        (models.LeNet5Fusion, {}, 61_684),
        (models.AlexNet, {}, 61_100_840),
        (models.vgg11, {}, 132_863_336),
        pytest.param(models.vgg13, {}, 133_047_848, marks=pytest.mark.slow),
        pytest.param(models.vgg16, {}, 138_357_544, marks=pytest.mark.slow),
        pytest.param(
            models.vgg16, {"batch_norm": True}, 138_365_992 - 4224, marks=pytest.mark.slow
        ),
        pytest.param(models.vgg19, {}, 143_667_240, marks=pytest.mark.slow),
        (models.resnet18, {}, 11_689_512),
        (models.resnet34, {}, 21_797_672),
        (models.resnet50, {}, 25_557_032),
        (models.resnet101, {}, 44_549_160),
        (models.MobileNetV2, {}, 3_504_872),
        (models.mobilenet_v3_large, {}, 5_483_032),
        (models.mobilenet_v3_small, {}, 2_542_856),
        (models.ShuffleNetV2, {"width": 0.5}, 1_366_792),
        (models.ShuffleNetV2, {}, 2_278_604),
        (models.ShuffleNetV2, {"width": 1.5}, 3_503_624),
        (models.ShuffleNetV2, {"width": 2}, 7_393_996),
    ],
)
def test_it_has_the_published_number_of_parameters(build, options, published, monkeypatch):
    monkeypatch.setattr(Normal, "_initialize", lambda self, values: None)  # Drawing takes seconds.
    assert sum(each.size for each in build(**options).trainable_params()) == published


@pytest.mark.parametrize(
    ("build", "shape"),
    [
        (models.MobileNetV2, (1280, 7, 7)),
        (models.mobilenet_v3_large, (960, 7, 7)),
        (models.mobilenet_v3_small, (576, 7, 7)),
        (models.ShuffleNetV2, (1024, 7, 7)),
    ],
)
def test_its_last_features_have_the_papers_shape(build, shape):
    assert build().features(ops.zeros((1, 3, 224, 224))).shape[1:] == shape


@pytest.mark.parametrize("side", [63, 94, 95, 227])
@pytest.mark.parametrize("build", [models.AlexNet, models.vgg11])
def test_dense_layers_fit_any_image_size(build, side):
    assert build(5, width=0.01, image_size=side)(ops.zeros((2, 3, side, side))).shape == (2, 5)


@each_network
def test_the_context_changes_neither_outputs_nor_gradients(build, side):
    images, results = Tensor(stripes(4, side)[0]), []
    for profile, mode, init in (
        ("classic", lk.GRAPH_MODE, "normal"),
        ("current", lk.PYNATIVE_MODE, "fan_in"),
    ):
        lk.set_context(profile=profile, mode=mode, default_init=init)
        lk.set_seed(0)
        net = build(3, in_channels=1).set_train()
        output, gradients = lk.value_and_grad(net, None, net.trainable_params())(images)
        results.append(np.concatenate([each.asnumpy().ravel() for each in (output, *gradients)]))
    np.testing.assert_array_equal(*results)


def test_both_forms_of_lenet_compute_the_same():
    plain, fused = models.LeNet5(), models.LeNet5Fusion()
    weights = dict(plain.parameters_and_names())
    for path, parameter in fused.parameters_and_names():
        layer, _, name = path.split(".")
        parameter.set_data(weights.pop(f"{layer}.{name}"))
    images = ops.randn((3, 1, 32, 32))
    assert not weights
    np.testing.assert_array_equal(plain(images).asnumpy(), fused(images).asnumpy())


def test_residual_branches_start_at_zero_unless_asked():
    x = ops.rand((2, 8, 4, 4))
    for is_zero in (True, False):
        net = models.resnet18(width=1 / 8, zero_init_residual=is_zero)
        assert bool((net.backbone.stages[0](x) == x).all()) == is_zero


def test_an_inverted_residual_adds_its_input_only_if_the_shape_is_kept():
    x = ops.randn((2, 8, 4, 4))
    kept, widened = (mobilenet.InvertedResidual(8, 48, out, 1) for out in (8, 16))
    assert (kept(x) == x + kept.branch(x)).all()
    assert (widened(x) == widened.branch(x)).all()


def test_the_gate_follows_its_formula():
    gate, x = mobilenet.SqueezeExcite(32), ops.randn((2, 32, 3, 3)) + 1
    first, second = (each.conv.weight.asnumpy()[..., 0, 0] for each in (gate.squeeze, gate.excite))
    logits = np.maximum(x.asnumpy().mean((2, 3)) @ first.T, 0) @ second.T
    expected = x.asnumpy() * np.clip(logits / 6 + 0.5, 0, 1)[..., None, None]
    np.testing.assert_allclose(gate(x).asnumpy(), expected, atol=1e-5)


def test_interleaving_is_a_channel_shuffle():
    x = torch.randn(2, 6, 3, 4)
    joined = shufflenet.interleave(Tensor(x[:, :3].numpy()), Tensor(x[:, 3:].numpy()))
    np.testing.assert_array_equal(joined.asnumpy(), F.channel_shuffle(x, 2))


@pytest.mark.parametrize("name", ["AlexNet", "vgg11", "MobileNetV2", "mobilenet_v3_small"])
def test_dropout_is_the_probability_of_dropping(name):
    cells = [cell for _, cell in SMALL[name][0](dropout=0.25).cells_and_names()]
    assert {cell.keep_prob for cell in cells if isinstance(cell, nn.Dropout)} == {0.75}


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: models.LeNet5(0), ValueError, "LeNet5: 'num_classes'"),
        (lambda: models.LeNet5()(ops.zeros((25, 1, 28, 28))), ValueError, r"\(N, C, 32, 32\)"),
        (lambda: SMALL["vgg11"][0]()(ops.zeros((1, 3, 64, 64))), ValueError, r"\(N, C, 32, 32\)"),
        (lambda: models.AlexNet(image_size=32), ValueError, "at least 63"),
        (lambda: models.VGG(depth=12), ValueError, "one of 11, 13, 16, 19"),
        (lambda: models.resnet18(width=0), ValueError, "ResNet: 'width'"),
        (lambda: models.resnet18(pretrained=True), TypeError, "pretrained"),
        (lambda: models.MobileNetV2(dropout=1), ValueError, "MobileNetV2: 'dropout'"),
        (lambda: models.MobileNetV3(variant="Large"), ValueError, "Did you mean 'large'"),
        (lambda: models.ShuffleNetV2(width=0.75), ValueError, "one of 0.5, 1.0, 1.5, 2.0"),
    ],
)
def test_bad_arguments(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_a_named_variant_shows_the_options_of_its_family():
    options = ["in_channels", "width", "small_images", "zero_init_residual"]
    assert list(inspect.signature(models.resnet18).parameters) == ["num_classes", *options]
    assert list(inspect.signature(models.resnet50).parameters)[1:] == ["pretrained", *options]
