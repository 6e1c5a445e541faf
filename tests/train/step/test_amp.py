import copy
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import labkit as lk
from labkit import Model, Parameter, Tensor, amp, nn, ops

HALVES = pytest.mark.parametrize("half", [lk.float16, lk.bfloat16])
F16, F32 = lk.float16, lk.float32


class Net(nn.Cell):
    """Notes the type that each stage gives."""

    def __init__(self):
        super().__init__()
        self.fc, self.bn, self.out = nn.Dense(3, 8), nn.BatchNorm1d(8), nn.Dense(8, 2)
        self.ln, self.gain = nn.LayerNorm((8,)), Parameter([1.0])
        self.seen = {}
        for name in ("fc", "ln"):
            self._cells[name].register_forward_hook(self.note)

    def note(self, cell, inputs, output):
        self.seen[type(cell).__name__] = output.dtype

    def construct(self, x):
        hidden = self.ln(self.bn(self.fc(x))) * self.gain
        self.seen["between"] = hidden.dtype
        return self.out(hidden)


def model_of(net, rate=0.1, **options):
    optimizer = nn.Momentum(net.trainable_params(), rate, 0.9)
    return Model(net, nn.CrossEntropyLoss(), optimizer, {"acc"}, **options)


@pytest.mark.cpu
@HALVES
@pytest.mark.parametrize("kind", ["Dense", "Conv2d"])
def test_values_and_gradients_are_those_of_torchs_half_kernels(kind, half):
    layer = nn.Dense(5, 4) if kind == "Dense" else nn.Conv2d(2, 4, 3, 1, "valid", has_bias=True)
    x, dtype = torch.randn(3, 2, 5, 5), half.torch
    weight, bias = (p.astorch().detach().requires_grad_() for p in layer.get_parameters())
    kernel = F.linear if kind == "Dense" else F.conv2d
    expected = kernel(x.to(dtype), weight.to(dtype), bias.to(dtype))
    expected.sum().backward()
    output, gradient = lk.value_and_grad(layer.to_float(half), None, layer.weight)(Tensor(x))
    one_place = {"rtol": 2 * torch.finfo(dtype).eps, "atol": 2 * torch.finfo(dtype).eps}
    torch.testing.assert_close(output.astorch(), expected, **one_place)
    torch.testing.assert_close(gradient.astorch(), weight.grad, **one_place | {"atol": 0.1})
    assert gradient.tolist() == gradient.astype(half).tolist()
    assert layer.weight.dtype is F32


def test_to_float_reaches_every_part_until_one_is_excepted():
    net, x = Net().to_float(F16), Tensor(torch.randn(4, 3))
    assert (net(x).dtype, net.fc(x).dtype, set(net.seen.values())) == (F16, F16, {F16})
    net.ln.to_float(F32)
    assert (net(x).dtype, net.seen["LayerNorm"]) == (F16, F32)
    assert net.to_float(F32)(x).dtype is F32
    with pytest.raises(ValueError, match="dst_type"):
        net.to_float(lk.int32)


@pytest.mark.parametrize(
    ("options", "dense", "norm", "between", "is_scaled"),
    [
        ({"amp_level": "O0"}, F32, F32, F32, False),
        ({"amp_level": "O1"}, F16, F32, F32, False),
        ({"amp_level": "O2"}, F16, F32, F16, True),
        ({"amp_level": "O3"}, F16, F16, F16, False),
        ({"amp_level": "O2", "keep_batchnorm_fp32": False}, F16, F16, F16, True),
        ({"amp_level": "O3", "keep_batchnorm_fp32": True}, F16, F32, F16, False),
        ({"amp_level": "O2", "loss_scale_manager": None}, F16, F32, F16, False),
        ({"amp_level": "O3", "cast_model_type": lk.bfloat16}, *[lk.bfloat16] * 3, False),
    ],
)
def test_the_levels(options, dense, norm, between, is_scaled, arrays):
    net = Net()
    model = model_of(net, **options)
    expected = {"Dense": dense, "LayerNorm": norm, "between": between}
    for use in (lambda: model.train(30, arrays), lambda: model.eval(arrays)):
        net.seen.clear()
        use()
        assert net.seen == expected
    assert (model.predict(arrays[0]).dtype, net.seen) == (F32, expected)
    assert model.eval(arrays) == {"acc": 1}
    assert {parameter.dtype for parameter in net.get_parameters()} == {F32}
    assert ("loss_scale" in model.history) is is_scaled
    result = model.train_network(*map(Tensor, arrays))
    assert (result[0] if is_scaled else result).dtype is F32


def test_a_level_belongs_to_its_model_and_not_to_the_network(arrays):
    net = Net()
    model_of(net, amp_level="O3").train(1, arrays)
    model_of(net).train(1, arrays)
    assert set(net.seen.values()) == {F32}


def test_a_level_overrides_the_networks_own_type_but_not_a_parts(arrays):
    net = Net().to_float(F32)
    net.fc.to_float(lk.bfloat16)
    model_of(net, amp_level="O3").predict(arrays[0])
    assert net.seen == {"Dense": lk.bfloat16, "LayerNorm": F16, "between": F16}


@pytest.mark.filterwarnings("ignore:No GPU")
@pytest.mark.parametrize(
    ("target", "norm", "dense"), [("CPU", F32, F32), ("GPU", F32, F16), ("Ascend", F16, F16)]
)
def test_auto_follows_the_target(target, norm, dense, arrays):
    lk.set_context(device_target=target)
    model_of(net := Net(), amp_level="auto").predict(arrays[0])
    assert (net.seen["LayerNorm"], net.seen["Dense"]) == (norm, dense)


def test_batch_norm_keeps_float32_statistics_of_half_input():
    net = amp.auto_mixed_precision(nn.SequentialCell(nn.BatchNorm1d(1, momentum=0.0)), "O2")
    net.set_train()(Tensor([[1000.0], [-1000.0]]))
    assert net[0].moving_variance.item() == pytest.approx(2e6)  # Beyond float16.


def test_labels_and_a_networks_own_loss_stay_float32():
    net = nn.Dense(1, 1, "ones", has_bias=False)
    step = amp.build_train_network(
        nn.WithLossCell(net, nn.MSELoss()), nn.SGD([net.weight]), level="O3"
    )
    assert step.training
    assert step(Tensor([[1.0]]), Tensor([[2050.0]])).item() == 2049**2


def test_products_outside_layers():
    class Products(nn.Cell):
        def construct(self, x):
            one = Tensor([[1.0]])
            return x @ one, torch.matmul(x, one), x * one

    for level, expected in {"O1": [2048, 2048, 2049], "O2": [2048] * 3}.items():
        outputs = amp.auto_mixed_precision(Products(), level)(Tensor([[2049.0]]))
        assert [(each.item(), each.dtype) for each in outputs] == [(e, F32) for e in expected]


def test_lists_of_ones_own():
    x = Tensor(torch.randn(4, 3))
    white = amp.custom_mixed_precision(Net(), white_list=[nn.LayerNorm])
    black = amp.custom_mixed_precision(Net(), black_list=[*amp.get_black_list(), nn.Dense])
    white(x), black(x)
    assert white.seen == {"Dense": F32, "LayerNorm": F16, "between": F32}
    assert black.seen == {"Dense": F32, "LayerNorm": F32, "between": F16}
    assert nn.Dense in amp.get_white_list()


@pytest.mark.parametrize("level", ["O1", "O2", "O3"])
def test_a_torch_module_trains_under_autocast(level, arrays):
    module = torch.nn.Sequential(torch.nn.Linear(3, 8), torch.nn.BatchNorm1d(8), nn.Dense(8, 2))
    seen = set()
    module[0].register_forward_hook(lambda _, inputs, output: seen.add(output.dtype))
    optimizer = torch.optim.SGD(module.parameters(), 0.3)
    model = Model(module, F.cross_entropy, optimizer, {"acc"}, amp_level=level)
    model.train(40, arrays)
    assert (model.eval(arrays), seen) == ({"acc": 1}, {torch.float16})


def test_state_is_not_rounded_by_a_half_cell():
    class Counter(nn.Cell):
        def __init__(self):
            super().__init__()
            self.count = Parameter([2048.0, 2049.0], requires_grad=False)

        def construct(self, log):
            self.count[0] = 2050
            log.append(ops.assign_add(self.count, 1).tolist())

    Counter().to_float(F16)(log := [])
    assert log == [[2051, 2050]]


def test_a_half_step_leaves_its_optimizer_in_float32():
    net = nn.Dense(1, 1, "ones", has_bias=False)
    step = nn.TrainOneStepCell(net, nn.SGD([net.weight], [1e-5, 1e-5])).to_float(F16)
    step(Tensor([[1.0]]))
    assert net.weight.item() == np.float32(1) - np.float32(1e-5)


def test_bprop_runs_in_its_cells_precision():
    class Own(nn.Dense):
        def bprop(self, x, out, dout):
            return (self.construct(dout),)

    assert lk.grad(Own(1, 1, 3.0, has_bias=False).to_float(F16))(Tensor([[1.0]])).item() == 3


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_step_keeps_its_level(duplicate):
    net = nn.Dense(1, 1, "ones", has_bias=False)
    step = duplicate(amp.build_train_network(net, nn.SGD([net.weight]), level="O2"))
    assert step(Tensor([[2049.0]]))[0].item() == 2048


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"amp_level": "O4"}, ValueError, "one of 'O0'"),
        ({"amp_level": 2}, TypeError, "amp_level"),
        ({"keep_batch_norm_fp32": True}, ValueError, "Did you mean 'keep_batchnorm_fp32'"),
        ({"keep_batchnorm_fp32": 1}, TypeError, "True or False"),
        ({"cast_model_type": lk.int8}, TypeError, "cast_model_type"),
        ({"loss_scale_manager": 128}, TypeError, "a LossScaleManager"),
        ({"boost_level": "O1"}, NotImplementedError, "boost_level"),
    ],
)
def test_bad_arguments(options, error, words):
    with pytest.raises(error, match=words):
        model_of(Net(), **options)


@pytest.mark.parametrize(
    "options", [{"amp_level": "O2"}, {"loss_scale_manager": amp.FixedLossScaleManager()}]
)
def test_mixed_precision_needs_an_optimizer(options):
    with pytest.raises(ValueError, match="needs an 'optimizer'"):
        Model(Net(), nn.MSELoss(), **options)


def test_a_cast_reads_a_parameter_unrounded():
    class Exact(nn.Dense):
        def construct(self):
            return ops.cast(self.weight, F32), self.weight.astype(F32), self.weight.float()

    assert [each.item() for each in Exact(1, 1, 2049.0).to_float(F16)()] == [2049] * 3


def test_a_networks_own_level_reaches_direct_calls_and_ends_with_o0():
    net, x = nn.SequentialCell(nn.Dense(1, 1, "ones", has_bias=False)), Tensor([[2049.0]])
    for level, expected in (("O2", 2048), ("O0", 2049)):
        amp.auto_mixed_precision(net, level)
        assert (net(x).item(), net[0](x).item(), net[0](x).dtype) == (expected, expected, F32)


def test_requests_that_could_have_no_effect_are_refused():
    net = nn.SequentialCell(torch.nn.Sequential(torch.nn.Linear(1, 1)))
    with pytest.raises(NotImplementedError, match="part of a torch module"):
        net[0][0].to_float(F16)
    with pytest.raises(ValueError, match="holds none of the layers"):
        amp.custom_mixed_precision(net, white_list=amp.get_white_list())


def test_any_loss_within_a_with_loss_cell_is_float32():
    class Squared(nn.Cell):
        def construct(self, output, label):
            return (output - label) ** 2

    net = nn.Dense(1, 1, "ones", has_bias=False)
    step = amp.build_train_network(
        nn.WithLossCell(net, Squared()), nn.SGD([net.weight]), None, "O3"
    )
    assert step(Tensor([[300.0]]), Tensor([[0.0]])).item() == 90_000


def test_a_batch_that_overflows_leaves_the_statistics_alone():
    net = amp.auto_mixed_precision(nn.SequentialCell(nn.BatchNorm1d(1)), "O2").set_train()
    net(Tensor([[7e4], [0.0]]))
    assert (net[0].moving_mean.item(), net[0].moving_variance.item()) == (0, 1)
