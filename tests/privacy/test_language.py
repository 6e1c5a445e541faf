import copy
import pickle
import types
import zlib

import numpy as np
import pandas as pd
import pytest
import torch

import labkit as lk
from benchmarks import language_models
from labkit.privacy import audit, compare
from labkit.privacy.scoring import token_attacks
from tests.devices import called

pytestmark = pytest.mark.filterwarnings("error")
WORDS = 40
FOLLOWS = np.random.default_rng(0).dirichlet(np.full(WORDS, 0.1), WORDS)


def texts(count, seed, lengths=(8, 16)):
    """Each word depends on the one before it."""
    random, made = np.random.default_rng(seed), []
    for length in random.integers(*lengths, count):
        ids = [random.integers(WORDS)]
        while len(ids) < length:
            ids.append(random.choice(WORDS, p=FOLLOWS[ids[-1]]))
        made.append(" ".join(f"w{each}" for each in ids))
    return made


def tokenizer(text):
    return [int(word[1:]) for word in text.split()]


class Words(torch.nn.Module):
    def __init__(self, bidirectional=False):
        super().__init__()
        self.embedding = torch.nn.Embedding(WORDS, 32)
        self.memory = torch.nn.GRU(32, 64, batch_first=True, bidirectional=bidirectional)
        self.head = torch.nn.LazyLinear(WORDS)
        self(torch.zeros(1, 1, dtype=torch.long))

    def forward(self, ids):
        return self.head(self.memory(self.embedding(ids))[0])


def trained_on(net, rows, epochs):
    ids = [torch.tensor(tokenizer(each)) for each in rows]
    padded = [torch.nn.utils.rnn.pad_sequence(ids, True, fill).numpy() for fill in (0, -100)]
    optimizer = torch.optim.Adam(net.parameters(), 0.01)
    model = lk.Model(net, language_models.next_token_loss, optimizer)
    model.train(epochs, tuple(padded), batch_size=100)
    return model


MEMBERS, OTHERS = texts(400, 1), texts(400, 2)


@pytest.fixture(scope="module")
def base():
    lk.set_seed(0)
    return trained_on(Words(), texts(3000, 0), 3).network


def log_probabilities(net, ids):
    with torch.no_grad():
        each = called(net, torch.tensor([ids]))[0, :-1].log_softmax(1)
    return each[range(len(ids) - 1), ids[1:]].numpy()


def test_the_scores_follow_their_formulas(base):
    tuned = trained_on(copy.deepcopy(base), MEMBERS, 1).network
    report = audit(tuned, MEMBERS, OTHERS, tokenizer=tokenizer, base=base)
    for text, scores in zip(MEMBERS[:20], report.scores.itertuples(), strict=False):
        own, before = (log_probabilities(net, tokenizer(text)) for net in (tuned, base))
        least = np.sort(own)[: -(-len(own) // 5)]
        expected = own.mean(), least.mean(), own.sum() / len(zlib.compress(text.encode()))
        assert (scores.loss, scores.min_k, scores.zlib) == pytest.approx(expected, abs=1e-5)
        assert scores.base == pytest.approx((own - before).mean(), abs=1e-5)
    assert report.records.tokens[0] == len(MEMBERS[0].split())


def test_the_score_by_token_counts_drops_beyond_those_of_the_same_token_elsewhere():
    ids, before = [np.array([0, 1, 2]), np.array([0, 1])], [np.full(2, -5.0), np.full(1, -5.0)]
    after = [np.array([-8.0, -1.0]), np.array([-5.0])]
    # The drops are -3, 0 and 0. What is usual for each is (0 - 3) / 4, -3 / 3 and (-3 - 3) / 4.
    scores = token_attacks.scores_of(ids, np.ones(2), after, before)["by_token"]
    np.testing.assert_allclose(scores, [(-3 + 0.75 + 1) / 2, 1.5])


def test_a_fine_tuned_model_knows_its_base_and_leaks_more_than_its_loss_shows(base):
    model = trained_on(copy.deepcopy(base), MEMBERS, 8)
    report = audit(model, MEMBERS, OTHERS, tokenizer=tokenizer)
    given = audit(model, MEMBERS, OTHERS, tokenizer=tokenizer, base=base)
    pd.testing.assert_frame_equal(report.scores, given.scores)
    assert report.headline == "by_token" and "the base model" in report.verdict
    assert report.summary.auc_low["by_token"] > report.summary.auc_high["loss"]
    stranger = trained_on(copy.deepcopy(base), texts(400, 3), 8)
    null = audit(stranger, MEMBERS, OTHERS, tokenizer=tokenizer)
    assert null.summary.auc_low["by_token"] < 0.5 < null.summary.auc_high["by_token"]
    assert compare(report, null).table.leak.iloc[1] == "fell"


def test_without_a_base_it_is_a_quick_look():
    report = audit(trained_on(Words(), MEMBERS, 1), MEMBERS, OTHERS, tokenizer=tokenizer)
    assert list(report.scores) == ["loss", "min_k", "zlib"] and "pass 'base'" in report.verdict


def test_texts_are_shown_only_on_request(base, tmp_path):
    model = trained_on(copy.deepcopy(base), MEMBERS, 8)
    members = [f"{each} <b>" for each in MEMBERS]
    report = audit(model, members, OTHERS, tokenizer=lambda t: tokenizer(t.removesuffix("<b>")))
    first = MEMBERS[report.exposed().row.iloc[0]]
    report.save(tmp_path / "r.html")
    told = (tmp_path / "r.html").read_text("utf-8"), repr(report), report.records.to_csv()
    assert not any(first in each for each in told) and first.encode() not in pickle.dumps(report)
    report.save(tmp_path / "r.html", show_inputs=True)
    assert f"{first} &lt;b&gt;" in (tmp_path / "r.html").read_text("utf-8")


@pytest.mark.parametrize(
    "prepare",
    [
        lambda text: np.array(tokenizer(text), np.int32),
        lambda text: {
            "input_ids": torch.tensor([7, 7, *tokenizer(text)]),
            "attention_mask": torch.arange(len(text.split()) + 2) > 1,
        },
    ],
)
def test_ids_score_as_their_texts_do(base, prepare):
    sets = MEMBERS[:30], OTHERS[:30]
    expected = audit(base, *map(pd.Series, sets), tokenizer=tokenizer).scores.loss
    of_ids = audit(base, *(list(map(prepare, s)) for s in sets), task="language", batch_size=7)
    np.testing.assert_allclose(of_ids.scores.loss, expected, atol=1e-5)


def test_a_text_that_is_too_long_is_read_in_windows(base):
    net, sets = copy.deepcopy(base), [texts(3, seed, (11, 12)) for seed in (0, 1)]
    net.config = types.SimpleNamespace(max_position_embeddings=5)
    ids = tokenizer(sets[0][0])
    expected = np.concatenate([log_probabilities(net, ids[at : at + 5]) for at in (0, 4, 8)])
    assert audit(net, *sets, tokenizer=tokenizer).scores.loss[0] == pytest.approx(expected.mean())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tokenizer": None}, "texts need a 'tokenizer'"),
        ({"non_members": ["w1 w2", ""]}, "fewer in row 1 of 'non_members'"),
        ({"non_members": ["w1 w2", None]}, "row 1 of 'non_members' is None"),
        ({"non_members": MEMBERS[:1]}, "in both sets"),
        ({"references": 4}, "'references' has no use"),
        ({"model": lambda ids: np.zeros((len(ids), 3))}, "a classifier of texts"),
        ({"model": lambda ids: np.zeros((*ids.shape, 3))}, "knows 3 tokens"),
        ({"model": Words(bidirectional=True)}, "depend on later tokens"),
    ],
)
def test_bad_arguments_are_named(base, options, message):
    usual = {"model": base, "members": MEMBERS, "non_members": OTHERS, "tokenizer": tokenizer}
    with pytest.raises(ValueError, match=message):
        audit(**usual | options)


def test_a_base_that_was_fine_tuned_in_place_is_refused(base):
    model = trained_on(net := copy.deepcopy(base), MEMBERS, 1)
    for same in (net, copy.deepcopy(net), lambda ids: model.predict(ids)):
        with pytest.raises(ValueError, match="anew"):
            audit(model, MEMBERS, OTHERS, tokenizer=tokenizer, base=same)


@pytest.mark.slow
@pytest.mark.filterwarnings("default")
def test_distilgpt2():
    pytest.importorskip("transformers")
    network, words = language_models.pretrained()
    members, others = np.split(language_models.passages(words, 400, seed=0), 2)
    model = language_models.fine_tuned(network, members, epochs=2)
    report = audit(model, *map(words.batch_decode, (members, others)), tokenizer=words)
    ids = torch.tensor(words(words.decode(members[0])).input_ids)[None]
    assert report.records.loss[0] == pytest.approx(
        network.eval()(ids, labels=ids).loss.item(), 1e-4
    )
    summary = report.summary
    assert summary.tpr_at_1pct["by_token"] > summary.tpr_at_1pct["loss"]
    assert summary.auc["by_token"] > summary.auc["loss"] > 0.5
