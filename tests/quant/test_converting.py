import numpy as np
import pytest
import torch

import labkit as lk
from labkit import Tensor, models, nn, ops, quant
from labkit.quant import QuantizationAwareTraining

IMAGES = np.random.default_rng(0).normal(size=(16, 2, 6, 6)).astype(np.float32)
LABELS = (IMAGES[:, 0].mean((1, 2)) > 0).astype(np.int32)


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        blocks = {"has_bn": True, "momentum": 0.5, "weight_init": "HeNormal"}
        self.body = nn.SequentialCell(nn.Conv2dBnAct(2, 2, 3, activation="hswish", **blocks))
        self.add, self.mean = ops.Add(), ops.ReduceMean()
        self.head = nn.DenseBnAct(2, 2, "HeNormal", after_fake=False)

    def construct(self, x):
        return self.head(self.mean(self.add(x, self.body(x)), (2, 3)))


def model_of(net, rate=0.05, **options):
    optimizer = nn.Adam(net.trainable_params(), rate)
    return lk.Model(net, nn.CrossEntropyLoss(), optimizer, {"acc"}, **options)


def observers_of(net):
    kind = nn.FakeQuantWithMinMaxObserver
    return {path: cell for path, cell in net.cells_and_names() if isinstance(cell, kind)}


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({}, nn.Conv2dBnFoldQuantOneConv),
        ({"one_conv_fold": False}, nn.Conv2dBnFoldQuant),
        ({"bn_fold": False}, nn.Conv2dBnWithoutFoldQuant),
    ],
)
def test_a_converted_network_keeps_its_weights_and_nearly_its_outputs(options, kind):
    net = Net()
    model_of(net).train(3, (IMAGES, LABELS))
    weights, before = net.trainable_params(), net.set_train(False)(Tensor(IMAGES)).asnumpy()
    assert QuantizationAwareTraining(**options).quantize(net) is net
    assert type(net.body[0].conv) is kind
    assert set(map(id, net.trainable_params())) == set(map(id, weights))
    assert all(path == each.name for path, each in net.parameters_and_names())
    assert sorted(observers_of(net)) == [
        "add.fake_quant_act",
        "body.0.activation.fake_quant_act",
        "body.0.activation.fake_quant_act_before",
        "body.0.conv.fake_quant_weight",
        "head.dense.fake_quant_weight",
        "mean.fake_quant_act",
    ]
    state = {name: each.clone() for name, each in net.state_dict().items() if "fake" not in name}
    quant.calibrate(net, (IMAGES, LABELS))
    assert all(net.state_dict()[name].equal(each) for name, each in state.items())
    error = np.abs(net(Tensor(IMAGES)).asnumpy() - before).max()
    assert 0 < error < 0.03 * np.abs(before).max()


def test_each_setting_reaches_its_observers():
    net = quant.convert_quant_network(
        Net(), True, 7, (1, 2), (4, 8), (True, False), (True, False), (False, True), act_bits=6
    )
    assert net.body[0].conv.freeze_bn == 7
    for path, each in observers_of(net).items():
        found = each.quant_delay, each.quant_dtype.num_bits, each.per_channel, each.symmetric
        expected = (1, 4, True, True, False) if "weight" in path else (2, 6, False, False, True)
        assert (*found, each.narrow_range) == expected


def test_until_the_delay_ends_training_is_as_without_quantisation():
    losses = []
    for convert in (lambda net: net, QuantizationAwareTraining(quant_delay=3).quantize):
        lk.set_seed(0)
        model = model_of(convert(Net()))
        model.train(4, [(IMAGES, LABELS)])
        losses.append(model.history.loss.to_numpy())
    np.testing.assert_allclose(losses[1][:3], losses[0][:3], atol=1e-6)
    assert abs(losses[1][3] - losses[0][3]) > 1e-5


@pytest.mark.parametrize("level", ["O0", "O1", "O2"])
def test_it_trains_at_each_level(level):
    model = model_of(quant.convert_quant_network(Net()), amp_level=level)
    model.train(60, [(IMAGES, LABELS)])
    assert model.eval((IMAGES, LABELS))["acc"] > 0.9


@pytest.mark.parametrize("bn_fold", [True, False])
def test_mobilenet_trains_quantised(bn_fold):
    labels = np.arange(16, dtype=np.int32) % 2
    images = np.random.default_rng(0).normal(size=(16, 3, 32, 32)).astype(np.float32)
    images[:, 0] += 2 * labels[:, None, None]
    net = models.MobileNetV2(2, width=0.25)
    quant.convert_quant_network(net, bn_fold, 10000, per_channel=(True, False), weight_bits=8)
    model = model_of(net, 0.003)
    model.train(14, [(images, labels)])
    assert model.history.loss[-3:].max() < 0.3


@pytest.mark.filterwarnings("error")
def test_plain_layers_are_converted_and_stay_shared(request):
    def made():
        shared = nn.Dense(2, 2, activation="relu")
        return nn.SequentialCell(shared, shared, nn.DenseBnAct(2, 2))

    net = QuantizationAwareTraining().quantize(made())
    assert type(net[0]) is nn.DenseQuant and net[0] is net[1] and net[0].activation_flag
    assert type(QuantizationAwareTraining(plain_layers=False).quantize(made())[0]) is nn.Dense
    request.getfixturevalue("as_mindspore")
    with pytest.warns(UserWarning, match=r"leaves \['0'\] floating-point"):
        QuantizationAwareTraining().quantize(made())


def test_what_cannot_be_converted_is_refused():
    with pytest.raises(ValueError, match="quantised already"):
        quant.convert_quant_network(quant.convert_quant_network(Net()))
    with pytest.raises(ValueError, match="no weights to quantise"):
        quant.convert_quant_network(nn.SequentialCell(nn.Conv1d(1, 1, 1)))
    with pytest.raises(ValueError, match="Wrap it in a SequentialCell"):
        quant.convert_quant_network(nn.Dense(1, 1))
    with pytest.raises(TypeError, match="a torch module cannot"):
        quant.convert_quant_network(torch.nn.Linear(1, 1))
    with pytest.raises(ValueError, match="'weight_bits' must be at least 2 and at most 8"):
        quant.convert_quant_network(Net(), weight_bits=16)


def test_a_plain_checkpoint_loads_in_any_order_and_its_optimizer_does_not(tmp_path):
    plain, x = models.LeNet5(), Tensor(np.ones((1, 1, 32, 32), np.float32))
    step = lk.Model(plain, nn.MSELoss(), nn.Momentum(plain.trainable_params(), 0.1, 0.9))
    lk.save_checkpoint(step.train_network, tmp_path / "plain.ckpt")
    saved = dict(reversed(lk.load_checkpoint(tmp_path / "plain.ckpt").items()))
    quant.load_nonquant_param_into_quant_net(fusion := models.LeNet5Fusion(), saved)
    assert fusion(x).tolist() == plain(x).tolist()
    quantised = quant.convert_quant_network(models.LeNet5Fusion())
    quant.load_nonquant_param_into_quant_net(quantised, saved)
    assert quantised.fc2.dense.weight.tolist() == plain.fc2.weight.tolist()


def test_other_names_load_by_order_or_not_at_all():
    saved = {"a.weight": Tensor([[1.0]]), "b.weight": Tensor([[2.0]]), "a.bias": Tensor([3.0])}
    net = nn.SequentialCell(nn.DenseBnAct(1, 1), nn.DenseBnAct(1, 1))
    with pytest.raises(ValueError, match="2 parameters that end in 'bias'"):
        quant.load_nonquant_param_into_quant_net(net, saved)
    assert net[1].dense.weight.item() != 2
    quant.load_nonquant_param_into_quant_net(net, saved, ["bias"])
    assert [block.dense.weight.item() for block in net] == [1, 2]


@pytest.mark.parametrize("spare", ["a.weight", "norm.gamma"])
def test_a_checkpoint_with_more_layers_is_refused(spare, request):
    saved = {spare: Tensor([[1.0]]), "b.weight": Tensor([[2.0]]), "epoch_num": Tensor(3)}
    net = nn.DenseBnAct(1, 1, weight_init=7, has_bias=False)
    with pytest.raises(ValueError, match="no place for the checkpoint's"):
        quant.load_nonquant_param_into_quant_net(net, saved)
    assert net.dense.weight.item() == 7
    request.getfixturevalue("as_mindspore")
    with pytest.warns(UserWarning, match="were not used"):
        quant.load_nonquant_param_into_quant_net(net, saved)


def block(**options):
    return nn.Conv2dBnAct(2, 2, 3, weight_init="HeNormal", **{"has_bn": True} | options)


def sharing(part, **options):
    first, second = block(), block(**options)
    setattr(second, part, getattr(first, part))
    return nn.SequentialCell(first, second)


def with_part(name, layer):
    net = block()
    setattr(net, name, layer)
    return net


def hooked(name):
    net = block()
    getattr(net, name).register_forward_hook(lambda cell, inputs, output: output * 3)
    return net


@pytest.mark.parametrize("bn_fold", [True, False])
@pytest.mark.parametrize(
    "build",
    [
        lambda: sharing("conv"),
        lambda: sharing("conv", has_bn=False),
        lambda: sharing("batchnorm"),
        lambda: nn.SequentialCell((first := block()).conv, first),
        lambda: nn.SequentialCell(nn.Conv2d(2, 2, 3).to_float(lk.float16)),
    ],
)
def test_each_use_of_a_layer_keeps_its_own_batch_norm_and_precision(build, bn_fold):
    net, x = build(), Tensor(IMAGES)
    for parameter in net.get_parameters():
        if parameter.ndim == 1:
            parameter.set_data(ops.rand(2) * 2 + 0.5)
    expected, weights = net(x).asnumpy(), set(map(id, net.trainable_params()))
    QuantizationAwareTraining(bn_fold, plain_layers=True).quantize(net)
    quant.calibrate(net, (IMAGES,))
    found = net(x).asnumpy()
    assert found.dtype == expected.dtype and set(map(id, net.trainable_params())) == weights
    np.testing.assert_allclose(found, expected, atol=0.05 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: hooked("conv"), "lose its hooks"),
        (lambda: hooked("batchnorm"), "lose its hooks"),
        (lambda: with_part("batchnorm", nn.GroupNorm(1, 2)), "cannot be folded"),
        (lambda: with_part("batchnorm", nn.BatchNorm2d(2, use_batch_statistics=True)), "folded"),
        (lambda: with_part("conv", nn.Conv2d(2, 2, 3, data_format="NHWC")), "no plain NCHW"),
    ],
)
def test_what_conversion_would_change_is_refused_beforehand(build, words):
    net = nn.SequentialCell(block(), build())
    with pytest.raises((TypeError, ValueError), match=words):
        quant.convert_quant_network(net)
    assert type(net[0].conv) is nn.Conv2d


@pytest.mark.parametrize("kind", [nn.Conv2dTranspose, torch.nn.Conv2d])
def test_a_layer_that_has_no_quantised_form_is_named(kind):
    with pytest.warns(UserWarning, match=r"leaves \['1'\] floating-point"):
        quant.convert_quant_network(nn.SequentialCell(block(), kind(2, 2, 3)))
