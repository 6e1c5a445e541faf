"""What the recordings from MindSpore cannot show: randomness, profiles, and any geometry."""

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


@pytest.mark.cpu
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


@given(*(st.integers(1, most) for most in (6, 5, 4, 3)), st.integers(1, 3))
def test_transposed_same_gives_size_times_stride(length, kernel, stride, dilation, axes):
    signal, taps = np.arange(1.0, length + 1), np.arange(1.0, kernel + 1)
    reach = dilation * (kernel - 1) + 1
    whole = np.zeros(length * stride + reach)
    for position, value in enumerate(signal):
        whole[position * stride :: dilation][:kernel] += value * taps
    expected = whole[max(reach - stride, 0) // 2 :][: length * stride] + 1

    def last(size):
        return size if axes == 1 else (*[1] * (axes - 1), size)

    shape = (*[1] * (axes + 1), -1)
    layer = getattr(nn, f"Conv{axes}dTranspose")(
        *(1, 1, last(kernel), last(stride)),
        dilation=last(dilation),
        has_bias=True,
        weight_init=Tensor(taps.reshape(shape)),
        bias_init="ones",
    )
    assert layer(Tensor(np.float32(signal).reshape(shape))).flatten().tolist() == list(expected)


def test_the_seventh_positional_of_conv2d_transpose_follows_the_profile():
    def read(*later, **named):
        layer = nn.Conv2dTranspose(2, 2, 3, 4, "pad", 0, *later, **named)
        return layer.dilation[0], layer.output_padding[0], layer.group

    assert read(3, 2) == (3, 0, 2)
    assert read(3, dilation=2) == read(output_padding=3, dilation=2) == (2, 3, 1)
    lk.set_context(profile="current")
    assert read(3, 2) == read(2, output_padding=3) == (2, 3, 1)


MARGINS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=4)
DTYPES = st.sampled_from([np.float32, np.int32])


def numbered(shape, dtype=np.float32):
    return np.arange(math.prod(shape), dtype=dtype).reshape(shape)


@given(MARGINS, st.sampled_from(["CONSTANT", "REFLECT", "SYMMETRIC"]), st.integers(0, 2), DTYPES)
def test_pad_is_numpys(margins, mode, spare, dtype):
    x = numbered([max(max(pair) + (mode == "REFLECT") + spare, 1) for pair in margins], dtype)
    actual = nn.Pad(tuple(margins), mode)(Tensor(x)).asnumpy()
    np.testing.assert_array_equal(actual, np.pad(x, margins, mode.lower()), strict=True)


@pytest.mark.parametrize(
    ("name", "mode"), [("Constant", "constant"), ("Reflection", "reflect"), ("Replication", "edge")]
)
@given(margins=MARGINS, leading=st.integers(0, 3), dtype=DTYPES)
def test_padding_the_last_axes_is_numpys(name, mode, margins, leading, dtype):
    margins, value = margins[:3], {"value": 7} if mode == "constant" else {}
    x = numbered([2] * leading + [4] * len(margins), dtype)
    layer = getattr(nn, f"{name}Pad{len(margins)}d")(sum(reversed(margins), ()), **value)
    options = {"constant_values": 7} if value else {}
    expected = np.pad(x, [(0, 0)] * leading + margins, mode, **options)
    np.testing.assert_array_equal(layer(Tensor(x)).asnumpy(), expected, strict=True)


@pytest.mark.parametrize(
    ("layer", "values", "expected"),
    [
        (nn.AvgPool1d(3, 1, "same"), [1, 2, 6], [1.5, 3, 4]),
        (nn.AvgPool1d(2, 2, ceil_mode=True), [1, 2, 3, 4, 5], [1.5, 3.5, 5]),
        (nn.AvgPool3d(2, 2, "pad", 1, True, False), [[[3]]], [[[3]]]),
        (nn.ReplicationPad1d((2, -1)), [1, 2, 3], [1, 1, 1, 2]),
    ],
)
def test_windows_at_the_edge(layer, values, expected):
    assert layer(Tensor([[values]], lk.float32)).tolist() == [[expected]]


@pytest.mark.parametrize(("padding", "margins"), [("valid", (0, 0)), ("SAME", (1, 1))])
def test_unfold_lists_rows_then_columns_then_channels(padding, margins):
    x = numbered((2, 3, 5, 6))
    output = nn.Unfold((1, 2, 2, 1), (1, 1, 2, 1), (1, 2, 1, 1), padding)(Tensor(x)).asnumpy()
    padded = np.pad(x, [(0, 0), (0, 0), margins, (0, 0)])
    rows = padded.shape[2] - 2
    taps = [padded[:, :, 2 * i : 2 * i + rows, j::2] for i in (0, 1) for j in (0, 1)]
    np.testing.assert_array_equal(output, np.concatenate(taps, 1), strict=True)


@pytest.mark.cpu
@pytest.mark.parametrize("axes", [1, 2, 3])
def test_instance_norm_follows_the_formula(axes):
    x = torch.randn(3, 2, *[4] * axes, requires_grad=True)
    layer = getattr(nn, f"InstanceNorm{axes}d")(2, 1e-2, 0.3, gamma_init=2.0, beta_init=0.5)
    assert [p.name for p in layer.get_parameters()] == ["mean", "variance", "gamma", "beta"]
    rows = x.flatten(2)
    centred = rows - rows.mean(2, keepdim=True)
    expected = 2 * centred / (centred.square().mean(2, keepdim=True) + 1e-2).sqrt() + 0.5
    sens = torch.randn_like(expected)
    for training in (False, True):
        actual = layer.set_train(training)(x).flatten(2)
        torch.testing.assert_close(actual, expected)
        torch.testing.assert_close(
            *(torch.autograd.grad(y, x, sens, retain_graph=True) for y in (actual, expected))
        )
    torch.testing.assert_close(layer.moving_mean.astorch(), 0.7 * rows.mean((0, 2)))
    torch.testing.assert_close(layer.moving_variance.astorch(), 0.3 + 0.7 * rows.var(2).mean(0))


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.Dropout1d(0.2), (4000, 6)),
        (nn.Dropout1d(0.2), (40, 100, 6)),
        (nn.Dropout2d(0.2), (40, 100, 2, 3)),
        (nn.Dropout3d(0.2), (40, 100, 1, 2, 3)),
    ],
)
def test_channel_dropout_drops_whole_channels(layer, shape):
    assert layer(zeros(*shape) + 1).all()
    channels = layer.set_train()(zeros(*shape) + 1).asnumpy().reshape(-1, 6)
    assert {tuple(channel) for channel in channels} == {(0,) * 6, (1.25,) * 6}
    assert (channels == 0).mean() == pytest.approx(0.2, abs=0.02)


def test_rrelu_draws_a_slope_for_each_element():
    slopes = -nn.RReLU(0.2, 0.4).set_train()(zeros(10_000) - 1).asnumpy()
    assert np.quantile(slopes, [0, 0.25, 1]) == pytest.approx([0.2, 0.25, 0.4], abs=0.005)


def test_selu_has_the_gradient_of_its_formula():
    x, scale, alpha = np.float32([-2, -0.1, 1]), 1.0507010, 1.6732632
    value, gradient = lk.value_and_grad(nn.SeLU())(Tensor(x))
    np.testing.assert_allclose(value, scale * np.where(x > 0, x, alpha * np.expm1(x)), 1e-5)
    np.testing.assert_allclose(gradient, scale * np.where(x > 0, 1, alpha * np.exp(x)), 1e-5)


@pytest.mark.parametrize("axis", [-1, (0, 1)])
def test_clipping_along_axes(axis):
    x = np.random.randn(3, 2, 4).astype(np.float32)
    expected = x * 1.8 / np.maximum(np.sqrt((x * x).sum(axis, keepdims=True)), 1.8)
    np.testing.assert_allclose(nn.ClipByNorm(axis)(Tensor(x), Tensor([1.8])), expected, 1e-5)
    assert lk.grad(nn.ClipByNorm(axis))(zeros(1, 2), 1.8).tolist() == [[1, 1]]


def test_max_norm_clips_what_is_looked_up_and_not_the_table():
    rows = [[6.0, 8.0], [0.0, 1.0]]
    lookup = nn.EmbeddingLookup(2, 2, Tensor(rows), max_norm=5.0)
    assert lookup(Tensor([0, 1, -1])).tolist() == [[3, 4], [0, 1], [0, 0]]
    assert lookup.embedding_table.tolist() == rows


@pytest.mark.parametrize("profile", ["classic", "current"])
def test_an_embeddings_bad_id_is_an_error_in_both_profiles(profile):
    lk.set_context(profile=profile)
    with pytest.raises(ValueError, match="from 0 to 2"):
        nn.Embedding(3, 2)(Tensor([-1]))


@pytest.mark.parametrize("profile", ["classic", "current"])
def test_batch_norm_stores_the_unbiased_variance_in_both_profiles(profile):
    lk.set_context(profile=profile)
    layer = nn.BatchNorm1d(1).set_train()
    layer(Tensor([[0.0], [4.0]]))
    stored = [layer.moving_mean.item(), layer.moving_variance.item()]
    assert stored == pytest.approx([0.1 * 2, 0.9 + 0.1 * 8])


@pytest.mark.parametrize(
    ("build", "fan_in"),
    [
        (lambda: nn.Dense(50, 400), 50),
        (lambda: nn.Conv2d(4, 400, 3, group=2, has_bias=True), 18),
        (lambda: nn.Conv3d(2, 400, 2, has_bias=True), 16),
        (lambda: nn.Conv2dTranspose(4, 400, 3, has_bias=True), 3600),
    ],
)
def test_default_weights(build, fan_in):
    for parameter in build().get_parameters():
        assert abs(parameter.asnumpy()).max() * math.sqrt(fan_in) == pytest.approx(0.98, abs=0.02)
    lk.set_context(default_init="normal")
    layer = build()
    assert layer.weight.asnumpy().std() == pytest.approx(0.01, rel=0.05)
    assert not layer.bias.asnumpy().any()


@pytest.mark.parametrize("kind", [nn.Embedding, nn.EmbeddingLookup])
def test_tables_start_small_and_normal(kind):
    assert kind(100, 50).embedding_table.asnumpy().std() == pytest.approx(0.01, rel=0.05)


def test_cell_dict_is_a_dict_of_parts():
    net = nn.Cell()
    net.heads = heads = nn.CellDict({"a": nn.PReLU()})
    heads["b"] = second = nn.PReLU()
    assert [p.name for p in net.get_parameters()] == ["heads.a.w", "heads.b.w"]
    with pytest.raises(TypeError, match="a Cell or a torch module"):
        heads.update({"c": nn.ReLU(), "d": None})
    del heads["a"]
    assert (len(heads), "a" in heads, dict(heads.items())) == (1, False, {"b": second})
    assert list(net.state_dict()) == ["heads.b.w"]
    heads.clear()
    assert not net.trainable_params()
    with pytest.raises(KeyError, match="has no cell 'b'"):
        heads.pop("b")


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
@pytest.mark.parametrize(
    ("layer", "peer"),
    [
        (nn.InstanceNorm2d(4), torch.nn.InstanceNorm2d(4, affine=True)),
        (nn.GroupNorm(2, 4), torch.nn.GroupNorm(2, 4)),
        (nn.BatchNorm2d(4), torch.nn.BatchNorm2d(4)),
    ],
)
def test_gradients_of_normalisation_beside_a_channels_last_convolution(layer, peer, layout, batch):
    x, sens = torch.randn(batch, 4, 3, 5, requires_grad=True), torch.randn(batch, 4, 3, 5)
    expected = torch.autograd.grad(peer(x), [x, *peer.parameters()], sens)
    inputs = x.detach().to(memory_format=layout), sens.to(memory_format=torch.channels_last)
    weights = lk.ParameterTuple(layer.set_train().trainable_params())
    for_weights = lk.ops.GradOperation(False, True, True)(layer, weights)(*map(Tensor, inputs))
    for_input = lk.ops.GradOperation(sens_param=True)(layer)(*map(Tensor, inputs))
    torch.testing.assert_close(
        [each.astorch().cpu() for each in (for_input, *for_weights)], expected
    )


def test_the_printed_form_shortens_a_tuple_only_where_one_int_means_the_same():
    assert repr(nn.MaxPool2d((2, 2))) == "MaxPool2d(kernel_size=2)"
    assert repr(nn.Unflatten(1, (2, 2))) == "Unflatten(axis=1, unflattened_size=(2, 2))"


def test_one_hot_lookup_gives_the_same_rows():
    table = np.float32([[1, 2], [3, 4]])
    assert nn.Embedding(2, 2, True, Tensor(table))(Tensor([1])).tolist() == [[3, 4]]
