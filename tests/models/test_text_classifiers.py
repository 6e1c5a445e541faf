import numpy as np
import pytest
import torch

import labkit as lk
from labkit import Tensor, nn
from labkit.models import TextCNN, TextLSTM


def lstm(**options):
    return TextLSTM(12, 8, hidden_size=12, **options)


def cnn(**options):
    return TextCNN(12, 8, **{"channels": 12, "kernel_sizes": (2, 3), "dropout": 0.1} | options)


each_network = pytest.mark.parametrize("build", [lstm, cnn])


def negations(rows, seed):
    """Texts with the words 1 and 2 side by side. The class is their order, which counts miss."""
    rng = np.random.default_rng(seed)
    ids, labels = np.zeros((rows, 8), np.int32), rng.integers(2, size=rows)
    for row, label in zip(ids, labels, strict=True):
        length = rng.integers(2, 9)
        row[:length] = rng.integers(3, 12, length)
        at = rng.integers(length - 1)
        row[at : at + 2] = (1, 2) if label else (2, 1)
    return ids, labels


@each_network
@pytest.mark.parametrize("level", ["O0", "O2"])
def test_it_learns_word_order(build, level):
    net = build()
    optimizer = nn.Adam(net.trainable_params(), 0.02)
    scale = {"loss_scale_manager": lk.amp.FixedLossScaleManager(128)} if level == "O2" else {}
    model = lk.Model(net, nn.CrossEntropyLoss(), optimizer, {"acc"}, amp_level=level, **scale)
    model.train(5, negations(512, 0))
    assert model.eval(negations(200, 1))["acc"] > 0.95


@each_network
@pytest.mark.parametrize("pad", [0, 11, -1])
def test_padding_changes_nothing_wherever_it_stands(build, pad):
    net = build(pad_id=pad)
    for parameter in net.trainable_params():
        parameter.set_data(Tensor(torch.randn(parameter.shape)))  # Biases too.
    rows = [[4, 5, pad, pad, pad, pad], [pad, pad, pad, pad, 4, 5], [pad, 4, pad, pad, 5, pad]]
    padded = net(Tensor([*rows, [pad] * 6, [3] * 6])).asnumpy()
    alone = net(Tensor([[4, 5]])).asnumpy()
    np.testing.assert_allclose(padded[:3], alone.repeat(3, 0), atol=1e-4)
    np.testing.assert_allclose(padded[3:4], net(Tensor([[pad]])).asnumpy(), atol=1e-4)


@pytest.mark.cpu
def test_the_lstm_is_torchs_on_packed_sequences():
    net, peer = lstm(), torch.nn.LSTM(8, 12, 2, batch_first=True, bidirectional=True)
    peer.load_state_dict(net.lstm.state_dict())
    ids = torch.tensor(negations(6, 0)[0])
    table, *_, weight, bias = (torch.tensor(each.asnumpy()) for each in net.get_parameters())
    packed = torch.nn.utils.rnn.pack_padded_sequence(table[ids], (ids > 0).sum(1), True, False)
    states = peer(packed)[1][0]
    torch.testing.assert_close(net(ids), torch.cat([states[2], states[3]], 1) @ weight.T + bias)


def test_the_cnn_follows_the_papers_formula():
    net, words = cnn(kernel_sizes=[3]), [4, 7, 2, 9]
    table, filters, offsets, weight, bias = (each.asnumpy() for each in net.get_parameters())
    x = np.pad(table[words], ((2, 2), (0, 0)))
    responses = [
        np.einsum("cek,ke->c", filters.squeeze(), x[i : i + 3]) + offsets for i in range(6)
    ]
    expected = weight @ np.maximum(responses, 0).max(0) + bias
    np.testing.assert_allclose(net(Tensor([words])).asnumpy()[0], expected, atol=1e-5)


@each_network
@pytest.mark.parametrize("freeze", [False, True])
def test_given_vectors_are_copied_and_trained_unless_frozen(build, freeze):
    vectors = np.random.default_rng(0).normal(size=(12, 8)).astype(np.float32)
    before = vectors.copy()
    net = build(vectors=vectors, freeze=freeze)
    lk.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params())).train(1, negations(32, 0))
    assert np.array_equal(net.embedding.lookup.embedding_table.asnumpy(), before) == freeze
    assert np.array_equal(vectors, before)


@each_network
def test_dropout_is_the_chance_of_dropping(build):
    ids = Tensor(negations(4, 0)[0])
    for dropout in (0.0, 0.5):
        net = build(dropout=dropout).set_train()
        assert np.array_equal(net(ids).asnumpy(), net(ids).asnumpy()) == (dropout == 0)


@each_network
def test_bad_input_is_named(build):
    with pytest.raises(ValueError, match=r"'vectors' must be of shape \(12, 8\)"):
        build(vectors=np.ones((12, 9)))
    with pytest.raises(ValueError, match="'dropout'"):
        build(dropout=1.0)
    with pytest.raises(TypeError, match="must be integers"):
        build()(Tensor([[1.5]]))
    with pytest.raises(ValueError, match=r"\(rows, tokens\)"):
        build()(Tensor([1, 2]))
    with pytest.raises(ValueError, match="ids from 0 to 11"):
        build()(Tensor([[1, 12]]))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"is_grad": False}, {"reduction": "none"}])
def test_the_full_size_lstm_fits_a_batch_in_five_steps(options):
    net = TextLSTM(252_194, 100, vectors=np.ones((252_194, 100), np.float32))
    with_loss = nn.WithLossCell(net, nn.SoftmaxCrossEntropyWithLogits(sparse=True, **options))
    step = nn.TrainOneStepCell(with_loss, nn.Momentum(net.trainable_params(), 0.1, 0.9)).set_train()
    ids, labels = Tensor(np.ones((64, 500), np.int32)), Tensor(np.ones(64, np.int32))
    losses = [step(ids, labels).asnumpy().max() for _ in range(5)]
    print(losses)
    assert losses[-1] < 0.01
