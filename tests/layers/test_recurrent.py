"""What the recordings from MindSpore cannot show of recurrent layers."""

import copy
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import labkit as lk
from labkit import Tensor, nn


@pytest.mark.cpu
@given(
    st.sampled_from(["RNN", "GRU", "LSTM"]),
    st.integers(1, 3),
    st.booleans(),
    st.lists(st.integers(1, 5), min_size=1, max_size=4),
)
def test_lengths_act_as_torchs_packing_whatever_fills_the_rest(name, layers, both_ways, lengths):
    torch.manual_seed(0)
    peer = getattr(torch.nn, name)(2, 3, layers, bidirectional=both_ways)
    layer = getattr(nn, name)(2, 3, layers, bidirectional=both_ways)
    layer.load_state_dict(peer.state_dict())
    x, lengths = torch.randn(5, len(lengths), 2), torch.tensor(lengths)
    x[torch.arange(5)[:, None] >= lengths] = torch.nan
    packed, state = peer(pack_padded_sequence(x, lengths, enforce_sorted=False))
    expected = pad_packed_sequence(packed, total_length=5)[0], state
    actual = layer(x, None, lengths)
    torch.testing.assert_close(actual, expected)
    for output, final in (actual, expected):
        (output.sum() + final[-1].sum()).backward()
    gradients = ({key: p.grad for key, p in net.named_parameters()} for net in (layer, peer))
    torch.testing.assert_close(*gradients)


@pytest.mark.cpu
def test_a_relu_state_cannot_overflow_past_the_end():
    layer = nn.RNN(1, 1, has_bias=False, nonlinearity="relu")
    layer.weight_ih_l0, layer.weight_hh_l0 = 1.0, 10.0
    _, h = layer(torch.ones(60, 1, 1), None, torch.tensor([2]))
    h.sum().backward()
    assert [weight.grad.item() for weight in layer.parameters()] == [1 + 10, 1]


@pytest.mark.cpu
def test_a_trace_replays_with_other_lengths():
    layer, x = nn.LSTM(2, 3, bidirectional=True).requires_grad_(False), torch.randn(4, 2, 2)
    traced = make_fx(lambda x, lengths: layer(x, None, lengths))(x, torch.tensor([4, 4]))
    lengths = torch.tensor([1, 3])
    torch.testing.assert_close(traced(x, lengths), layer(x, None, lengths))


@pytest.mark.parametrize("lengths", [None, Tensor([1] * 4000)])
def test_dropout_acts_between_layers_while_training(lengths):
    layer = nn.RNN(1, 1, 2, False, dropout=0.2, nonlinearity="relu")
    for weight in layer.get_parameters():
        weight.set_data(1.0)
    x = Tensor(torch.ones(1, 4000, 1))
    assert (layer(x, None, lengths)[0] == 1).all()
    output, h = (each.asnumpy() for each in layer.set_train()(x, None, lengths))
    assert set(output.flat) == {0, 1.25}
    assert (output == 0).mean() == pytest.approx(0.2, abs=0.02)
    assert (h[0] == 1).all()
    with pytest.warns(UserWarning, match="with one it has no effect"):
        nn.GRU(1, 1, dropout=0.2)


@pytest.mark.parametrize("default_init", ["fan_in", "normal"])
@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRUCell])
def test_weights_start_within_one_over_the_root_of_the_hidden_size(kind, default_init):
    lk.set_context(default_init=default_init)
    for weight in kind(4, 100).get_parameters():
        assert abs(weight.asnumpy()).max() == pytest.approx(0.098, abs=0.002)


def test_weights_can_be_replaced_list_by_list():
    layer = nn.RNN(1, 1, has_bias=False)
    assert (layer.w_hh_list[0].name, layer.b_ih_list) == ("weight_hh_l0", ())
    layer.w_ih_list = lk.ParameterTuple([lk.Parameter(Tensor([[0.5]]), "given")])
    assert layer(Tensor([[[1.0]]]))[0].item() == pytest.approx(np.tanh(0.5))
    assert [p.name for p in layer.trainable_params()] == ["given", "weight_hh_l0"]
    with pytest.raises(ValueError, match=r"'w_hh_list' must be of shapes \[\(1, 1\)\]"):
        layer.w_hh_list = [lk.Parameter(Tensor([0.5]))]


@pytest.mark.cpu
def test_copies_compute_alike():
    layer, x = nn.RNN(2, 3, nonlinearity="relu"), torch.randn(4, 2, 2)
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(twin(x), layer(x))


def test_the_old_lstm_cell_reads_flat_weights_with_two_biases():
    peer = torch.nn.LSTM(2, 3, batch_first=True, bidirectional=True)
    forward, backward = peer.all_weights
    flat = torch.cat([w.flatten() for w in forward[:2] + backward[:2] + forward[2:] + backward[2:]])
    x, h, c = torch.randn(4, 5, 2), torch.randn(2, 4, 3), torch.randn(2, 4, 3)
    cell = nn.LSTMCell(2, 3, batch_first=True, bidirectional=True)
    output, *state, _, _ = cell(x, h, c, flat.view(-1, 1, 1))
    torch.testing.assert_close((output, state), peer(x, (h, c)))
    assert not cell.trainable_params()
    with pytest.raises(ValueError, match=r"flat weight of 144 or 168 values, but got shape \(9,\)"):
        cell(x, h, c, flat[:9])
    with pytest.raises(TypeError, match=r"expects \(x, h, c, w\)"):
        cell(x, (h, c))


@pytest.mark.parametrize(
    ("rest", "error", "words"),
    [
        ((torch.zeros(1, 2, 3),), TypeError, r"'hx' must be a pair \(h, c\)"),
        (([torch.zeros(2, 3)] * 2,), ValueError, r"state of shape \(1, 2, 3\), but got"),
        (([torch.zeros(1, 2, 3).double()] * 2,), TypeError, "Float32 state, but got Float64"),
        ((None, torch.ones(2)), TypeError, "integer seq_length"),
        ((None, torch.tensor([1])), ValueError, r"seq_length of shape \(2,\)"),
    ],
)
def test_bad_states_and_lengths(rest, error, words):
    with pytest.raises(error, match=f"^LSTM: .*{words}"):
        nn.LSTM(1, 3)(torch.zeros(4, 2, 1), *rest)


@pytest.mark.gpu
@pytest.mark.cuda
@pytest.mark.parametrize("lengths", [None, [4, 1]])
def test_cudnn_gives_the_cpus_gradients_outside_training(lengths):
    layer, x, found = nn.LSTM(2, 3, 2, bidirectional=True), torch.randn(4, 2, 2), []
    for device in ("cpu", "cuda"):
        rest = lengths and torch.tensor(lengths, device=device)
        _, (_, c) = layer.to(device)(x.to(device), None, rest)
        found.append(torch.autograd.grad(c.sum(), list(layer.parameters())))
    torch.testing.assert_close(*found, check_device=False, atol=1e-4, rtol=1e-4)
