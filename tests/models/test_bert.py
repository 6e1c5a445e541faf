import dataclasses

import numpy as np
import pytest
import torch
from scipy.special import log_softmax

import labkit as lk
from labkit import Tensor, amp, nn
from labkit.dataset import NumpySlicesDataset
from labkit.models import (
    Bert,
    BertClassifier,
    BertConfig,
    BertPretrainer,
    BertTagger,
    TextCNN,
    TextLSTM,
)

TINY = BertConfig(
    vocab_size=16,
    hidden_size=32,
    num_layers=1,
    num_heads=2,
    intermediate_size=32,
    max_length=12,
    dropout=0.0,
    init_std=0.1,
)
CLS, MASK, FIRST_WORD = 1, 2, 4


def texts(rows, seed=0):
    rng = np.random.default_rng(seed)
    mask = (np.arange(8) < rng.integers(4, 9, (rows, 1))).astype(np.int32)
    ids = rng.integers(FIRST_WORD, 16, mask.shape) * mask
    ids[:, 0] = CLS
    return ids, mask, (np.arange(8) >= 3) * mask


def pretraining_rows(rows, seed=0):
    """Each text repeats one word, and a second text that follows repeats the same one."""
    rng = np.random.default_rng(seed)
    _, mask, segments = texts(rows, seed)
    is_random, first = rng.integers(2, size=rows), rng.integers(2, size=rows)
    ids = (FIRST_WORD + np.where(segments, (first ^ is_random)[:, None], first[:, None])) * mask
    ids[:, 0] = CLS
    positions = np.stack([rng.integers(1, 3, rows), np.zeros(rows, int)], 1)
    targets = np.take_along_axis(ids, positions, 1)
    ids[np.arange(rows), positions[:, 0]] = MASK
    return ids, mask, segments, positions, targets, np.float32([[1, 0]] * rows), is_random


def run(net, *arrays):
    outputs = net(*map(Tensor, arrays))
    return [each.asnumpy() for each in outputs] if isinstance(outputs, tuple) else outputs.asnumpy()


def train(net, loss, data, epochs, rate=0.005, **options):
    model = lk.Model(net, loss, nn.Adam(net.trainable_params(), rate), **options)
    model.train(epochs, data)
    return model


def is_decayed(parameter):
    return "layernorm" not in parameter.name.lower() and "bias" not in parameter.name.lower()


@pytest.mark.cpu
def test_the_encoder_is_torchs_transformer():
    net = Bert(TINY)
    for parameter in net.trainable_params():
        parameter.set_data(parameter + 0.1 * Tensor(torch.randn(parameter.shape)))
    ours = {each.name: torch.tensor(each.asnumpy()) for each in net.get_parameters()}
    theirs = {}
    for kind, of_norm in (("weight", "gamma"), ("bias", "beta")):
        parts = [ours[f"layers.0.attention.{part}.{kind}"] for part in ("query", "key", "value")]
        theirs |= {
            f"self_attn.in_proj_{kind}": torch.cat(parts),
            f"self_attn.out_proj.{kind}": ours[f"layers.0.after_attention.dense.{kind}"],
            f"norm1.{kind}": ours[f"layers.0.after_attention.layernorm.{of_norm}"],
            f"linear1.{kind}": ours[f"layers.0.widen.{kind}"],
            f"linear2.{kind}": ours[f"layers.0.after_widening.dense.{kind}"],
            f"norm2.{kind}": ours[f"layers.0.after_widening.layernorm.{of_norm}"],
        }
    peer = torch.nn.TransformerEncoderLayer(32, 2, 32, 0.0, "gelu", 1e-12, batch_first=True)
    peer.load_state_dict(theirs)
    ids, mask, segments = map(torch.tensor, texts(5))
    rows = {"tokens": ids, "segments": segments, "positions": torch.arange(8)}
    x = sum(ours[f"embeddings.{name}.embedding_table"][at] for name, at in rows.items())
    scale, shift = ours["embeddings.layernorm.gamma"], ours["embeddings.layernorm.beta"]
    states = peer(torch.layer_norm(x, (32,), scale, shift, 1e-12), src_key_padding_mask=mask == 0)
    pooled = torch.tanh(states[:, 0] @ ours["pooler.weight"].T + ours["pooler.bias"])
    torch.testing.assert_close(net(ids, mask, segments), (states, pooled))


def test_padding_changes_nothing_even_without_a_mask():
    net = Bert(TINY)
    states, pooled = run(net, [[1, 5, 6]])
    for padded in ([[[1, 5, 6, 0, 0]]], [[[1, 5, 6, 9, 9]], [[1, 1, 1, 0, 0]]]):
        found = run(net, *padded)
        np.testing.assert_allclose(found[0][:, :3], states, atol=1e-5)
        np.testing.assert_allclose(found[1], pooled, atol=1e-5)


@pytest.mark.parametrize("name", ["dropout", "attention_dropout", "head_dropout"])
def test_each_dropout_acts_only_in_training(name):
    net, batch = BertClassifier(2, dataclasses.replace(TINY, **{name: 0.3})), texts(4)
    assert np.array_equal(run(net, *batch), run(net, *batch))
    net.set_train()
    assert not np.array_equal(run(net, *batch), run(net, *batch))


def test_the_usual_filter_decays_exactly_the_matrices():
    for net in (BertPretrainer(TINY), BertClassifier(2, TINY), BertTagger(3, TINY, crf=True)):
        assert all(is_decayed(each) == (each.ndim == 2) for each in net.trainable_params())


def test_the_pretraining_loss_follows_its_formula():
    net = BertPretrainer(TINY)
    *inputs, positions, targets, _, is_random = pretraining_rows(3)
    weights = np.float32([[1, 0], [0.5, 2], [1, 1]])
    everywhere, sentences = run(net, *inputs)
    rows = np.arange(3)
    picked = log_softmax(everywhere, 2)[rows[:, None], positions, targets]
    words = -(weights * picked).sum() / weights.sum()
    both = words - log_softmax(sentences, 1)[rows, is_random].mean()
    targets[0, 1] = -1  # Its weight is 0.
    assert run(net, *inputs, positions, targets, weights) == pytest.approx(words, 1e-5)
    assert run(net, *inputs, positions, targets, weights, is_random) == pytest.approx(both, 1e-5)
    assert run(net, *inputs, positions, targets, 0 * weights) == 0


def test_it_learns_masked_words_and_next_sentences_through_one_table():
    net = BertPretrainer(TINY)
    table = net.bert.embeddings.tokens.embedding_table
    unseen = table.asnumpy()[15].copy()
    train(net, None, pretraining_rows(1024), 8, 0.002)
    *inputs, targets, _, is_random = pretraining_rows(200, 1)
    words, sentences = run(net, *inputs)
    assert (words.argmax(2) == targets)[:, 0].mean() > 0.95
    assert (sentences.argmax(1) == is_random).mean() > 0.95
    assert not np.allclose(table.asnumpy()[15], unseen)  # Only the head can have moved it.


@pytest.mark.parametrize("level", ["O0", "O1", "O2"])
def test_the_classifier_learns_to_find_a_word(level):
    train_rows, new_rows = ((*x, (x[0] == 7).any(1) * 1) for x in (texts(512), texts(200, 1)))
    net, loss = BertClassifier(2, TINY), nn.CrossEntropyLoss()
    model = train(net, loss, train_rows, 4, metrics={"acc"}, amp_level=level)
    assert model.eval(new_rows)["acc"] > 0.95


def test_with_one_class_it_learns_a_number():
    train_rows, new_rows = (
        (*x, np.float32(x[0][:, 1:2] - 10) / 4) for x in (texts(512), texts(200, 1))
    )
    model = train(BertClassifier(1, TINY), nn.MSELoss(), train_rows, 8, metrics={"mse"})
    assert model.eval(new_rows)["mse"] < 0.1 * new_rows[-1].var()


@pytest.mark.parametrize("crf", [False, True])
def test_the_tagger_learns(crf):
    def tagged(ids, mask, segments):
        is_tagged = (ids >= FIRST_WORD) & (ids != 9)
        return ids, mask, segments, is_tagged, np.where(is_tagged, (ids + segments) % 3, -1)

    model = train(BertTagger(3, TINY, crf=crf), None, tagged(*texts(512)), 5, 0.01)
    *inputs, tags = tagged(*texts(200, 1))
    assert (model.predict(*map(Tensor, inputs)).asnumpy() == tags).all(1).mean() > 0.95


def test_a_crf_learns_an_order_that_the_encoder_cannot_see():
    ids, mask, segments = texts(256)
    tags = np.where(mask, np.arange(8) % 3, -1)
    net = BertTagger(3, TINY, crf=True)
    lk.Model(net, optimizer=nn.Adam(net.crf.trainable_params(), 0.3)).train(
        3, (ids, mask, segments, mask == 1, tags)
    )
    assert np.array_equal(run(net, ids, mask, segments), tags)


@pytest.mark.parametrize("crf", [False, True])
def test_a_new_taggers_loss_is_the_mean_cross_entropy(crf):
    net, (ids, mask, segments) = BertTagger(3, TINY, crf=crf), texts(4)
    is_tagged, tags = ids % 2 == 0, ids % 3
    scores = log_softmax(run(net.logits, ids, mask, segments), 2)
    picked = np.take_along_axis(scores, tags[..., None], 2)[is_tagged & (mask == 1)]
    assert run(net, ids, mask, segments, is_tagged, tags) == pytest.approx(-picked.mean(), 1e-5)


def test_a_pretrained_encoder_carries_over_to_other_tasks():
    first, batch = BertPretrainer(TINY), texts(3)
    tagger = BertTagger(3, TINY)
    lk.load_param_into_net(tagger.bert, first.bert.parameters_dict())
    np.testing.assert_array_equal(run(tagger.bert, *batch), run(first.bert, *batch)[0])


def every_network():
    ids, mask, segments, *rest = pretraining_rows(4)
    ids[3] = mask[3] = 0  # A row of nothing but padding.
    tagged = ids, mask, segments, mask == 1, ids % 3
    yield TextLSTM(16, 8, hidden_size=4), (ids,)
    yield TextCNN(16, 8), (ids,)
    yield BertClassifier(3, TINY), (ids, mask, segments)
    yield BertPretrainer(TINY), (ids, mask, segments, *rest)
    yield BertTagger(3, TINY), tagged
    yield BertTagger(3, TINY, crf=True), tagged
    yield BertTagger(3, TINY, crf=True), tagged[:4]


def outputs_and_gradients(prepare=lambda net: net):
    lk.set_seed(0)
    found = []
    for net, inputs in every_network():
        found.append(run(prepare(net), *inputs))
        if found[-1].dtype.kind == "f":
            gradients = lk.grad(net, None, net.trainable_params())(*map(Tensor, inputs))
            found.append(np.concatenate([each.asnumpy().ravel() for each in gradients]))
    return found


def test_the_profile_and_the_mode_change_nothing():
    expected = outputs_and_gradients()
    lk.set_context(profile="current", mode=lk.GRAPH_MODE, default_init="normal")
    for found, wanted in zip(outputs_and_gradients(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize("level", ["O1", "O2", "O3"])
def test_half_precision_stays_close(level):
    halves = outputs_and_gradients(lambda net: amp.auto_mixed_precision(net, level))
    for found, wanted in zip(halves, outputs_and_gradients(), strict=True):
        assert np.linalg.norm(found - wanted) < 0.05 * np.linalg.norm(wanted)


def test_bad_input_is_named():
    ids, mask, segments = texts(2)
    with pytest.raises(ValueError, match="multiple of num_heads"):
        BertConfig(hidden_size=100)
    with pytest.raises(TypeError, match="a BertConfig"):
        Bert("google-bert/bert-base-uncased")
    with pytest.raises(ValueError, match="max_length is 12"):
        run(Bert(TINY), np.ones((1, 13), int))
    with pytest.raises(ValueError, match=r"'mask' must be of shape \(2, 8\)"):
        run(Bert(TINY), ids, mask[:1])
    with pytest.raises(TypeError, match="'is_tagged' must be Bool"):
        run(BertTagger(3, TINY), ids, mask, segments, ids % 3)
    with pytest.raises(ValueError, match="'positions'"):
        run(BertPretrainer(TINY), ids, mask, segments, [[1]])
    with pytest.raises(TypeError, match="need 'targets'"):
        BertPretrainer(TINY)(Tensor(ids), is_random=Tensor([0, 1]))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No GPU")
def test_bert_base_trains_with_lamb_groups_a_dynamic_scale_and_sinking():
    class Reports(lk.Callback):
        def step_end(self, run_context):
            reports.append([each.item() for each in run_context.original_args().net_outputs])

    lk.set_context(mode=lk.GRAPH_MODE, device_target="Ascend")  # The target CPU never sinks.
    reports, net = [], BertPretrainer()
    parameters = net.trainable_params()
    assert sum(each.size for each in parameters) == 110_106_428  # As published, with both heads.
    groups = [
        {"params": [each for each in parameters if is_decayed(each)], "weight_decay": 0.01},
        {"params": [each for each in parameters if not is_decayed(each)]},
        {"order_params": parameters},
    ]
    optimizer = nn.Lamb(groups, nn.PolynomialDecayLR(2e-3, 1e-4, 9, 1.0))
    scale = amp.DynamicLossScaleManager(2**16, 2, 3)
    model = lk.Model(net, optimizer=optimizer, amp_level="O2", loss_scale_manager=scale)
    data = NumpySlicesDataset(pretraining_rows(16), shuffle=False).batch(8)
    model.train(3, data, callbacks=Reports(), dataset_sink_mode=True, sink_size=3)
    history = model.history
    print(history[["loss", "loss_scale", "overflow"]], reports)
    assert (len(history), len(reports)) == (9, 3)
    assert history.loss[0] == pytest.approx(np.log(30522) + np.log(2), abs=1)
    assert history.loss.tail(2).mean() < history.loss[0] / 2
    changes = history.loss_scale.diff().shift(-1)[:-1]
    assert (changes[history.overflow[:-1]] < 0).all() and (changes > 0).any()
