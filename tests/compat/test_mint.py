"""`mint` against torch, where MindSpore 2.10 has no kernel for a CPU; and within labkit's tools."""

import copy
import inspect
import pickle
import types

import numpy as np
import pytest
import torch

import labkit as lk
from labkit.core.tensor import to_torch
from tests.parity.cases.mint import compare

WITH_GRADIENTS = """
    mint.acos(u)  mint.acosh(p + 1)  mint.arccos(u)  mint.arccosh(p + 1)  mint.arcsin(u)
    mint.arcsinh(m)  mint.arctan(m)  mint.asin(u)  mint.asinh(m)  mint.atan(m)  mint.exp2(m)
    mint.log10(p)  mint.log2(p)  mint.clone(m)  mint.frac(m)  mint.atan2(m, n)  mint.arctan2(m, n)
    mint.logaddexp(m, n)  mint.logaddexp2(m, n)  mint.addcdiv(m, n, p, value=2)
    mint.addcmul(m, n, p, value=2)  mint.mm(m, s)  mint.mv(m, v)  mint.dot(v, v)  mint.vdot(v, v)
    mint.outer(v, v)  mint.addmm(m, n, s, beta=2, alpha=3)  mint.addmv(v, s, v, beta=2)
    mint.addbmm(s, c.swapaxes(1, 2), c)  mint.baddbmm(s, c.swapaxes(1, 2), c, alpha=2)
    mint.einsum('ij,kj->ik', m, n)  mint.inverse(s)  mint.trace(s)  mint.std(m)
    mint.std(m, 1, correction=0)  mint.var(m, dim=0, keepdim=True)  mint.std_mean(m, 1)
    mint.var_mean(m)  mint.norm(m)  mint.norm(m, 1, 1, True)  mint.logsumexp(m, 1)  mint.median(m)
    mint.median(m, 1)  mint.kthvalue(m, 2)  mint.topk(m, 2)  mint.topk(m, 2, 0, False)
    mint.sort(m, dim=0, descending=True)  mint.cumsum(m, 1)  mint.cummax(m, 1)  mint.cummin(m, 0)
    mint.stack([m, n], dim=-1)  mint.unbind(m, 1)  mint.roll(m, 1)  mint.roll(m, (1, 2), (0, 1))
    mint.select(m, 1, 2)  mint.tril(m, 1)  mint.diag(v, 1)  mint.repeat_interleave(m, 2, 1)
    mint.repeat_interleave(m, g[0, :3] + 1, dim=0)  mint.index_select(m, 1, k)  mint.take(m, g)
    mint.scatter_add(m, 0, g, n[:1])  mint.linalg.inv(s)  mint.linalg.norm(m)
    mint.linalg.norm(m, 1, 1)  mint.linalg.vector_norm(m, 3, 0)  mint.linalg.matrix_norm(c)
    mint.linalg.qr(s)  mint.special.exp2(m)  mint.special.log_softmax(m, 1)  F.relu6(m * 5)
    F.elu(m, 2.0)  F.selu(m)  F.mish(m)  F.gelu(m)  F.gelu(m, approximate='tanh')
    F.hardtanh(m, -0.5, 0.5)  F.leaky_relu(m)  F.logsigmoid(m)  F.softplus(m, 2, 1)
    F.threshold(m, 0.1, 7.0)  F.log_softmax(m, 0)  F.normalize(m)
    F.conv1d(c, y[:, :, :2], None, 1, 1, 1, 3)  F.conv2d(x, w, v, 2, 1)
    F.conv2d(x, w, padding='same', dilation=2)  F.conv3d(x[None], w[None, :2])
    F.conv_transpose2d(x, w[:3], None, 2, 1, 1)  F.max_pool2d(x, 2)
    F.max_pool2d(x, 3, 2, 1, ceil_mode=True)  F.avg_pool1d(c, 2)
    F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)  F.avg_pool3d(x[None], 2)
    F.adaptive_avg_pool1d(c, 3)  F.adaptive_avg_pool2d(x, (3, 2))  F.adaptive_avg_pool3d(x[None], 2)
    F.adaptive_max_pool1d(c, 2)  F.unfold(x, 2, padding=1)  F.fold(F.unfold(x, 2), (4, 5), 2)
    F.max_unpool2d(*F.max_pool2d(x[..., :4], 2, return_indices=True), 2)  F.pad(m, (1, 2))
    F.pad(x, (1, 0, 0, 2), value=3.0)  F.pad(x, (1, 2, 2, 1), 'reflect')
    F.pad(c, (2, 1), 'replicate')  F.interpolate(x, scale_factor=2.0, mode='bilinear')
    F.interpolate(x, (3, 8), mode='bicubic', align_corners=True)  F.layer_norm(c, (4,), v, v)
    F.batch_norm(m, None, None, v, v, True)  F.embedding(g, m, 1)  F.mse_loss(m, n)
    F.l1_loss(m, n, reduction='sum')  F.soft_margin_loss(m, b * 2.0 - 1)
    F.kl_div(m, u, reduction='sum')  F.cross_entropy(m, g[0, :3], j.float(), label_smoothing=0.1)
    F.cross_entropy(m, u, reduction='none')  F.cross_entropy(v, g[0, 0])
    F.cosine_embedding_loss(m, n, k.float() % 2 * 2 - 1, 0.1)  mint.nn.ReLU6()(m * 5)
    mint.nn.ELU(2.0)(m)  mint.nn.SELU()(m)  mint.nn.Mish()(m)  mint.nn.GELU()(m)
    mint.nn.GELU('tanh')(m)  mint.nn.LogSigmoid()(m)  mint.nn.Hardtanh(-0.2, 0.3)(m)
    mint.nn.Threshold(0.1, 3.0)(m)  mint.nn.LogSoftmax(dim=1)(m)  mint.nn.AvgPool1d(2)(c)
    mint.nn.AvgPool2d(3, 2, 1)(x)  mint.nn.AvgPool3d(2, 1)(x[None])
    mint.nn.MaxPool2d(3, 2, 1, 1, False, True)(x)  mint.nn.AdaptiveAvgPool1d(2)(c)
    mint.nn.AdaptiveAvgPool2d(1)(x)  mint.nn.AdaptiveAvgPool3d(2)(x[None])
    mint.nn.AdaptiveMaxPool1d(2)(c)
    mint.nn.MaxUnpool2d(2)(*F.max_pool2d(x[..., :4], 2, return_indices=True))
    mint.nn.Fold((4, 5), 2)(mint.nn.Unfold(2)(x))  mint.nn.Upsample((6, 7), mode='bilinear')(x)
    mint.nn.UpsamplingBilinear2d((6, 7))(x)  mint.nn.UpsamplingNearest2d(scale_factor=2.0)(x)
    mint.nn.ZeroPad1d(1)(c)  mint.nn.ZeroPad2d((1, 0, 2, 1))(x)  mint.nn.ZeroPad3d(1)(x)
    mint.nn.ConstantPad1d((1, 2), 3.0)(c)  mint.nn.ConstantPad2d(1, 3.0)(x)
    mint.nn.ConstantPad3d(1, 3.0)(x)  mint.nn.ReflectionPad1d(2)(c)
    mint.nn.ReflectionPad2d((1, 0, 2, 1))(x)  mint.nn.ReflectionPad3d(1)(x)
    mint.nn.ReplicationPad1d(2)(c)  mint.nn.ReplicationPad2d(2)(x)  mint.nn.ReplicationPad3d(1)(x)
    mint.nn.LayerNorm(4)(c)  mint.nn.MSELoss()(m, n)  mint.nn.L1Loss(reduction='none')(m, n)
    mint.nn.SoftMarginLoss()(m, b * 2.0 - 1)
    mint.nn.KLDivLoss(reduction='sum', log_target=True)(m, n)
    mint.nn.CrossEntropyLoss(label_smoothing=0.2)(m, g[0, :3])
    mint.nn.CosineEmbeddingLoss(0.2)(m, n, k.float() % 2 * 2 - 1)
    mint.index_add(m, 0, k, n, alpha=2)  mint.nn.BCELoss(j.float())(u, b.float())
"""
WITHOUT_GRADIENTS = """
    mint.round(m, decimals=1)  mint.exp(i)  mint.cumsum(i, 0)  mint.cumsum(b, 1)  mint.equal(m, m)
    mint.bitwise_or(i, 3)  mint.bitwise_xor(i, j)  mint.bitwise_not(i)  mint.isneginf(e)
    mint.argmax(m)  mint.argmax(i, 1)  mint.argmin(m, 0, True)  mint.argsort(m)
    mint.count_nonzero(i, 0)  mint.nonzero(b, as_tuple=True)  mint.where(b)
    mint.unique(i, return_counts=True)  mint.bincount(j, minlength=6)  mint.histc(m, 4, -1, 1)
    mint.sort(i, stable=True)  mint.arange(4)  mint.arange(1, 2, 0.25)
    mint.arange(5, dtype=ms.int32)  mint.linspace(0, 1, 5)  mint.full((2,), 3)  mint.full((2,), 0.5)
    mint.full_like(i, 7)  mint.zeros_like(i)  mint.ones_like(m, dtype=ms.bool_)  F.one_hot(g, 4)
    F.one_hot(g)
"""
TYPES = types.SimpleNamespace(float32=torch.float32, int32=torch.int32, bool_=torch.bool)


def listed(lines):
    return [text for line in lines.strip().splitlines() for text in line.strip().split("  ")]


def as_tuple(result):
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def assert_close(actual, expected):
    for one, other in zip(as_tuple(actual), as_tuple(expected), strict=True):
        torch.testing.assert_close(to_torch(one).cpu(), to_torch(other).cpu(), equal_nan=True)


@pytest.mark.filterwarnings("ignore:Using torch.cross", "ignore:Using padding='same'")
@pytest.mark.parametrize("text", listed(WITH_GRADIENTS) + listed(WITHOUT_GRADIENTS))
def test_an_expression_gives_torchs_result(ms, text):
    random, used = np.random.RandomState(0), compile(text, "", "eval").co_names
    arrays = {name: draw(random) for name, draw in compare.inputs.items() if name in used}
    theirs = {name: torch.tensor(array) for name, array in arrays.items()}
    varied = [name for name in theirs if theirs[name].dtype is torch.float32]
    varied = varied if text in listed(WITH_GRADIENTS) else []
    for name in varied:
        theirs[name].requires_grad_()
    expected = eval(text, {"mint": torch, "F": torch.nn.functional, "ms": TYPES, **theirs})
    ours = {name: ms.Tensor(array) for name, array in arrays.items()}

    def run(*tensors):
        names = {"mint": ms.mint, "F": ms.mint.nn.functional, "ms": ms}
        return eval(text, names | ours | dict(zip(varied, tensors, strict=True)))

    assert_close(run(*map(ours.get, varied)), expected)
    if varied:
        loss = as_tuple(expected)[0].sin().sum()
        inputs = list(map(theirs.get, varied))
        gradients = torch.autograd.grad(loss, inputs, materialize_grads=True)
        find = ms.grad(lambda *t: as_tuple(run(*t))[0].sin().sum(), tuple(range(len(varied))))
        assert_close(find(*map(ours.get, varied)), gradients)


LAYERS = [
    ("Linear(5, 2)", (3, 5)),
    ("Conv1d(4, 2, 4, padding='same', padding_mode='circular')", (2, 4, 6)),
    ("Conv2d(4, 6, 3, 2, 1, groups=2)", (2, 4, 6, 7)),
    ("Conv2d(4, 2, (3, 2), padding=(2, 1), padding_mode='reflect')", (2, 4, 6, 7)),
    ("Conv3d(2, 2, 2, dilation=2)", (1, 2, 4, 4, 5)),
    ("ConvTranspose2d(4, 6, 3, 2, 1, 1, 2)", (2, 4, 3, 3)),
    ("BatchNorm1d(4, momentum=None)", (6, 4)),
    ("BatchNorm2d(4, momentum=0.3)", (2, 4, 3, 3)),
    ("BatchNorm3d(4, affine=False, track_running_stats=False)", (2, 4, 2, 3, 3)),
]


@pytest.mark.parametrize(("text", "shape"), LAYERS)
def test_a_layer_trains_and_predicts_as_torchs(ms, text, shape):
    ours, theirs = eval(f"nn.{text}", {"nn": ms.mint.nn}), eval(f"nn.{text}", {"nn": torch.nn})
    theirs.load_state_dict({p.name: p.astorch().cpu() for p in ours.get_parameters()})
    for is_training in (True, True, False):
        x = torch.randn(shape)
        output = ours.set_train(is_training)(ms.Tensor(x.numpy()))
        assert_close(output, theirs.train(is_training)(x))
    assert_close([p.value() for p in ours.get_parameters()], list(theirs.state_dict().values()))


def test_a_transposed_convolution_takes_the_size_of_its_output(ms):
    layer, x = ms.mint.nn.ConvTranspose2d(1, 1, 3, 2, 1), ms.mint.ones((1, 1, 4, 4))
    assert layer(x, output_size=(8, 7)).shape == (1, 1, 8, 7)
    with pytest.raises(ValueError, match=r"at least \(7, 7\)"):
        layer(x, output_size=(9, 9))


def test_the_padding_row_of_an_embedding_stays_zero(ms):
    layer = ms.mint.nn.Embedding(3, 2, padding_idx=-1)
    (gradient,) = ms.grad(lambda: layer(ms.Tensor([2, 0, 2])).sum(), None, [layer.weight])()
    assert gradient.tolist() == [[1, 1], [0, 0], [0, 0]]
    assert layer.weight[2].tolist() == [0, 0]


def test_indices_may_be_int32_and_operands_numbers(ms):
    x, index = ms.Tensor([[1.0, -2.0]]), ms.Tensor([[1, 1]], ms.int32)
    assert ms.mint.gather(x, 1, index).tolist() == [[-2, -2]]
    assert ms.mint.scatter_add(x, 1, index, x).tolist() == [[1, -3]]
    assert ms.mint.maximum(x, 0).tolist() == [[1, 0]]
    assert ms.mint.gt(0, x).tolist() == [[False, True]]


def test_in_place_forms_change_their_input_and_keep_the_gradient(ms):
    F, x = ms.mint.nn.functional, ms.Tensor([-1.0, 2.0])
    assert ms.grad(lambda x: F.relu(x * 3, inplace=True).sum())(x).tolist() == [0, 3]
    assert F.relu(x).tolist() == [0, 2] != x.tolist()
    assert F.hardtanh_(x, 0, 1) is x
    assert x.tolist() == [0, 1]


def test_every_parameter_can_be_given_by_name(ms):
    x = ms.Tensor([[3.0, 1.0]])
    assert list(inspect.signature(ms.mint.dot).parameters) == ["input", "other"]
    assert ms.mint.dot(other=x[0], input=x[0]).item() == 10
    assert ms.mint.cumsum(dtype=ms.int32, dim=1, input=x).dtype is ms.int32
    with pytest.raises(TypeError, match=r"abs: .*'out'"):
        ms.mint.abs(x, out=x)


def test_a_generator_repeats_its_draws_and_leaves_the_others_alone(ms):
    generator, before = ms.Generator().manual_seed(5), ms.get_rng_state().tolist()
    state = generator.get_state()
    first = ms.mint.randn(200, 50, generator=generator)
    generator.set_state(state)
    assert ms.mint.equal(first, ms.mint.randn((200, 50), generator=generator))
    assert ms.get_rng_state().tolist() == before
    assert (first.mean().item(), first.std().item()) == pytest.approx((0, 1), abs=0.04)
    draws = [ms.manual_seed(3) and ms.mint.randint(2, 5, (99,)).tolist() for _ in range(2)]
    assert draws[0] == draws[1]
    assert set(draws[0]) == {2, 3, 4}
    assert sorted(ms.mint.randperm(5).tolist()) == list(range(5))


def network(mint):
    layers = mint.nn.Conv2d(1, 4, 3), mint.nn.BatchNorm2d(4), mint.nn.ReLU(), mint.nn.Flatten()
    return lk.nn.SequentialCell(*layers, mint.nn.Dropout(0.1), mint.nn.Linear(16, 2))


@pytest.mark.parametrize("level", ["O0", "O1", "O2"])
def test_a_network_of_mint_learns_in_a_model(ms, level):
    x = np.random.RandomState(0).randn(64, 1, 4, 4).astype(np.float32)
    y = (x.mean((1, 2, 3)) > 0).astype(np.int32)
    net = network(ms.mint)
    optimizer = ms.mint.optim.AdamW(net.trainable_params(), 0.03)
    model = lk.Model(net, ms.mint.nn.CrossEntropyLoss(), optimizer, {"acc"}, amp_level=level)
    data = ms.dataset.NumpySlicesDataset((x, y)).batch(16)
    model.train(8, data)
    assert model.eval(data)["acc"] > 0.9
    assert net[1].running_mean.dtype is ms.float32
    assert net[1].num_batches_tracked.item() == 32


def test_cells_and_functions_can_be_pickled(ms):
    net, x = network(ms.mint), ms.mint.randn(2, 1, 4, 4)
    net.squash = ms.mint.tanh
    for twin in (pickle.loads(pickle.dumps(net)), copy.deepcopy(net)):
        assert twin.squash is ms.mint.tanh
        assert ms.mint.equal(twin(x), net(x))


def test_max_norm_shrinks_the_stored_rows_in_half_precision_too(ms):
    layer = ms.mint.nn.Embedding(2, 2, max_norm=1.0, _weight=ms.Tensor([[3.0, 4.0], [6.0, 8.0]]))
    layer.to_float(ms.float16)(ms.Tensor([0]))
    np.testing.assert_allclose(layer.weight.asnumpy(), [[0.6, 0.8], [6, 8]], rtol=1e-6)
