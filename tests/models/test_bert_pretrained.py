"""Loading from made-up folders; and, in the slow suite, real models against their publisher's."""

import dataclasses
import inspect
import json
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.numpy import save_file

from labkit import Tensor
from labkit.dataset.text import Vocab
from labkit.models import (
    Bert,
    BertClassifier,
    BertConfig,
    BertPreprocessor,
    BertPretrainer,
    BertTagger,
)

SETTINGS = {
    "model_type": "bert",
    "vocab_size": 12,
    "hidden_size": 4,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 6,
    "max_position_embeddings": 9,
    "layer_norm_eps": 1e-5,
}
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b", "##b", "cafe", "ß", "!", "A"]
# Our name, the published one, and the shape of its weight.
ENCODER = [
    ("embeddings.tokens", "embeddings.word_embeddings", (12, 4)),
    ("embeddings.positions", "embeddings.position_embeddings", (9, 4)),
    ("embeddings.segments", "embeddings.token_type_embeddings", (2, 4)),
    ("embeddings.layernorm", "embeddings.LayerNorm", (4,)),
    ("layers.0.attention.query", "encoder.layer.0.attention.self.query", (4, 4)),
    ("layers.0.attention.key", "encoder.layer.0.attention.self.key", (4, 4)),
    ("layers.0.attention.value", "encoder.layer.0.attention.self.value", (4, 4)),
    ("layers.0.after_attention.dense", "encoder.layer.0.attention.output.dense", (4, 4)),
    ("layers.0.after_attention.layernorm", "encoder.layer.0.attention.output.LayerNorm", (4,)),
    ("layers.0.widen", "encoder.layer.0.intermediate.dense", (6, 4)),
    ("layers.0.after_widening.dense", "encoder.layer.0.output.dense", (4, 6)),
    ("layers.0.after_widening.layernorm", "encoder.layer.0.output.LayerNorm", (4,)),
    ("pooler", "pooler.dense", (4, 4)),
]
CLASSIFIER = [("head", "classifier", (3, 4))]
PRETRAINING = [
    ("word_head.dense", "cls.predictions.transform.dense", (4, 4)),
    ("word_head.layernorm", "cls.predictions.transform.LayerNorm", (4,)),
    ("word_head", "cls.predictions", (12,)),
    ("sentence_head", "cls.seq_relationship", (2, 4)),
]


def publish(folder, parts=ENCODER, heads=(), prefix="bert.", norm=("weight", "bias"), **settings):
    """Write a model, and return its weights by the names that they should get."""
    rng, published, expected = np.random.default_rng(0), {}, {}
    for ours, theirs, shape in [(a, prefix + b, c) for a, b, c in parts] + list(heads):
        kinds = [("weight", "weight", shape), ("bias", "bias", shape[:1])]
        if theirs.endswith("_embeddings"):
            kinds = [("embedding_table", "weight", shape)]
        elif theirs.endswith("LayerNorm"):
            kinds = [("gamma", norm[0], shape), ("beta", norm[1], shape)]
        elif ours == "word_head":
            kinds = kinds[1:]
        for our_kind, their_kind, size in kinds:
            values = rng.normal(size=size).astype(np.float16)
            expected[f"{ours}.{our_kind}"] = published[f"{theirs}.{their_kind}"] = values
    save_file(published, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(SETTINGS | settings))
    return expected


def not_loaded(net, expected):
    own = {each.name.removeprefix("bert."): each.asnumpy() for each in net.get_parameters()}
    assert all(values.dtype == np.float32 for values in own.values())
    return {name for name, values in own.items() if not np.array_equal(values, expected.get(name))}


@pytest.mark.parametrize("prefix", ["bert.", ""])
@pytest.mark.parametrize("norm", [("weight", "bias"), ("gamma", "beta")])
def test_every_weight_finds_its_place(tmp_path, prefix, norm):
    expected = publish(tmp_path, heads=PRETRAINING, prefix=prefix, norm=norm)
    assert not not_loaded(BertPretrainer(pretrained=tmp_path), expected)
    net = Bert(pretrained=str(tmp_path))
    assert not not_loaded(net, expected)
    assert (net.config.num_heads, net.config.epsilon) == (2, 1e-5)


def test_a_head_is_loaded_only_for_its_own_task_and_classes(tmp_path):
    names = {"2": "place", "0": "other", "1": "person"}
    settings = {"architectures": ["BertForTokenClassification"], "id2label": names}
    expected = publish(tmp_path, heads=CLASSIFIER, **settings)
    net = BertTagger(crf=True, pretrained=tmp_path)
    assert not_loaded(net, expected) == {"crf.transitions"}
    assert net.class_names == ["other", "person", "place"]
    for net in (BertTagger(4, pretrained=tmp_path), BertClassifier(3, pretrained=tmp_path)):
        assert not_loaded(net, expected) == {"head.weight", "head.bias"}
        assert net.class_names is None
    with pytest.raises(ValueError, match="no such head, so give 'num_classes'"):
        BertClassifier(pretrained=tmp_path)
    publish(tmp_path, **settings)
    with pytest.raises(ValueError, match=r"head\.weight is missing"):
        BertTagger(pretrained=tmp_path)


def test_parts_that_stay_new_are_named(tmp_path):
    publish(tmp_path, ENCODER[:-1])
    with pytest.warns(UserWarning, match="no pooler or sentence_head or word_head"):
        BertPretrainer(pretrained=tmp_path)


def test_a_config_may_change_only_the_dropout(tmp_path):
    publish(tmp_path)
    config = dataclasses.replace(Bert(pretrained=tmp_path).config, dropout=0.3)
    assert Bert(config, pretrained=tmp_path).embeddings.dropout.p == pytest.approx(0.3)
    with pytest.raises(ValueError, match=r"num_heads=1, but .* has 2"):
        Bert(dataclasses.replace(config, num_heads=1), pretrained=tmp_path)
    with pytest.raises(ValueError, match="vocab_size"):
        Bert(BertConfig(), pretrained=tmp_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model_type", "roberta"),
        ("hidden_act", "relu"),
        ("position_embedding_type", "relative_key"),
        ("is_decoder", True),
        ("tie_word_embeddings", False),
    ],
)
def test_what_is_not_implemented_is_refused(tmp_path, name, value):
    publish(tmp_path, **{name: value})
    with pytest.raises(NotImplementedError, match=name):
        Bert(pretrained=tmp_path)


def test_weights_that_do_not_fit_their_config_are_refused(tmp_path):
    publish(tmp_path, num_hidden_layers=2)
    with pytest.raises(ValueError, match=r"layers\.1.* is missing"):
        Bert(pretrained=tmp_path)
    publish(tmp_path, [*ENCODER, ("", "encoder.layer.1.output.dense", (4, 6))])
    with pytest.raises(ValueError, match="weights that its config does not"):
        Bert(pretrained=tmp_path)


@pytest.fixture
def prepare():
    return BertPreprocessor(Vocab.from_list(TOKENS))


def test_texts_are_cleaned_split_and_padded(prepare):
    ids, mask, segments = prepare(["CAFÉ\tß!", "a\N{SOFT HYPHEN}b[MASK] c", " ", "a" + "b" * 100])
    assert ids.tolist() == [
        [2, 8, 9, 10, 3, 0],
        [2, 5, 7, 4, 1, 3],
        [2, 3, 0, 0, 0, 0],
        [2, 1, 3, 0, 0, 0],
    ]
    assert np.array_equal(mask, ids > 0) and not segments.any()


def test_a_pair_is_cut_from_its_longer_text(prepare):
    ids, _, segments = prepare(["a a a a a", "a", "a"], ["b", "b b b b b", "b"], length=7)
    assert ids.tolist() == [[2, 5, 5, 5, 3, 6, 3], [2, 5, 3, 6, 6, 6, 3], [2, 5, 3, 6, 3, 0, 0]]
    assert segments.tolist() == [[0] * 5 + [1] * 2, [0] * 3 + [1] * 4, [0, 0, 0, 1, 1, 0, 0]]


def test_each_word_has_one_tagged_piece(prepare):
    ids, _, _, is_tagged = prepare.words([["abb", "", "a!"], []])
    assert ids[0].tolist() == [2, 5, 7, 7, 1, 5, 10, 3]
    assert np.argwhere(is_tagged).tolist() == [[0, 1], [0, 4], [0, 5]]
    with pytest.raises(ValueError, match="'length' must be at least 5"):
        prepare.words([["abb"]], length=4)


def test_a_folder_says_whether_case_counts(tmp_path):
    def with_settings(**settings):
        (tmp_path / "tokenizer_config.json").write_text(json.dumps(settings))
        return BertPreprocessor(pretrained=tmp_path)

    (tmp_path / "vocab.txt").write_text("\n".join(TOKENS), "utf-8")
    assert with_settings(do_lower_case=False)(["A"])[0].tolist() == [[2, 11, 3]]
    assert with_settings(tokenizer_class="BertTokenizerFast")(["A"])[0].tolist() == [[2, 5, 3]]
    with pytest.raises(NotImplementedError, match="strip_accents"):
        with_settings(strip_accents=False)
    with pytest.raises(NotImplementedError, match="adds the token 'new'"):
        with_settings(added_tokens_decoder={"12": {"content": "new"}})


def test_bad_texts_are_named(prepare):
    with pytest.raises(TypeError, match="a list of strings"):
        prepare("a b")
    with pytest.raises(TypeError, match="strings only, but got nan"):
        prepare(["a", float("nan")])
    with pytest.raises(ValueError, match="'second_texts' must be 2 texts"):
        prepare(["a", "b"], ["a"])
    with pytest.raises(ValueError, match=r"lacks \[MASK\]"):
        BertPreprocessor(Vocab.from_list(TOKENS[:4]))


BASE, NAMES = "google-bert/bert-base-uncased", "dslim/bert-base-NER"
FIRST = ["The capital of France is [MASK].", "Ada Lovelace lived in London, unquestionably.", "Hi"]
SECOND = ["It lies on the Seine.", "Penguins cannot fly.", "Hello"]
AWKWARD = [
    *("", " \t\n", "Straße ẞ İstanbul ΟΔΟΣ Ǆ ﬁne x² ½ … ™", "naïve cafe\u0301 Ångström"),
    *("北京欢迎你。こんにちは、한국어 ไทย", "مرحبا שלום नमस्ते Привет", "🙂 👍🏽 👨\u200d👩 ❤\ufe0f"),
    *("soft\xadhyphen zero\u200bwidth nul\0l \ufffd a\x0bb\x85c\u2028d\xa0e\ue000", "\uff21\uff42"),
    *("don't “quote” $5.00 a_b 3^2 <b>", "x[MASK]y [mask] [unused1] [SEP][CLS] ##s"),
    *("a" * 100, "a" * 101, "я" * 100, "я" * 101),
]


@pytest.fixture
def transformers():
    return pytest.importorskip("transformers")


def by_name(arrays):
    names = "input_ids", "attention_mask", "token_type_ids"
    return {name: torch.tensor(each).long() for name, each in zip(names, arrays, strict=True)}


def assert_close(found, expected):
    difference = np.abs(found.asnumpy() - expected.detach().numpy()).max()
    print(f"Largest difference: {difference:.1e}")
    assert difference < 1e-4


@pytest.mark.slow
@pytest.mark.parametrize("name", [BASE, NAMES, "google-bert/bert-base-multilingual-cased"])
def test_the_ids_are_the_publishers(transformers, name):
    ours, theirs = (
        BertPreprocessor(pretrained=name),
        transformers.AutoTokenizer.from_pretrained(name),
    )
    texts = AWKWARD + inspect.getsource(inspect).split("\n\n")
    cases = [((texts,), None), ((texts,), 16)] + [((texts, texts[::-1]), n) for n in (24, 25, 64)]
    for columns, length in cases:
        options = {"padding": "max_length", "truncation": True} if length else {"padding": True}
        expected = theirs(*columns, max_length=length, **options)
        for key, found in by_name(ours(*columns, length=length)).items():
            for text, row, wanted in zip(texts, found.tolist(), expected[key], strict=True):
                assert row == wanted, (text, length)


@pytest.mark.slow
def test_bert_base_matches_its_publishers_implementation(transformers):
    arrays = BertPreprocessor(pretrained=True)(FIRST, SECOND)
    net, inputs = BertPretrainer(pretrained=True), [Tensor(each) for each in arrays]
    peer = transformers.BertForPreTraining.from_pretrained(BASE)
    encoded, guessed = peer.bert(**by_name(arrays)), peer(**by_name(arrays))
    for found, expected in zip(
        (*net.bert(*inputs), *net(*inputs)), (*encoded[:2], *guessed[:2]), strict=True
    ):
        assert_close(found, expected)


@pytest.mark.slow
def test_a_fine_tuned_tagger_matches_and_finds_names(transformers):
    prepare, net = BertPreprocessor(pretrained=NAMES), BertTagger(pretrained=NAMES)
    peer = transformers.BertForTokenClassification.from_pretrained(NAMES)
    assert_close(net.logits(*map(Tensor, prepare(FIRST))), peer(**by_name(prepare(FIRST))).logits)
    tags = net(*map(Tensor, prepare.words([["Ada", "Lovelace", "left", "London"]]))).asnumpy()
    assert [net.class_names[tag] for tag in tags[tags >= 0]] == ["B-PER", "I-PER", "O", "B-LOC"]


@pytest.mark.slow
def test_a_fine_tuned_regressor_matches(transformers):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    arrays = BertPreprocessor(pretrained=name)(FIRST, SECOND)
    peer = transformers.BertForSequenceClassification.from_pretrained(name)
    found = BertClassifier(pretrained=name)(*map(Tensor, arrays))
    assert_close(found, peer(**by_name(arrays)).logits)


@pytest.mark.slow
def test_the_tutorials_lines_for_the_real_bert_beat_the_baseline():
    pytest.importorskip("huggingface_hub")
    path = Path(__file__).parents[2] / "notebooks" / "10-a-text-classifier.ipynb"
    cells = [(c["cell_type"], "".join(c["source"])) for c in json.loads(path.read_bytes())["cells"]]
    scope = {}
    exec("\n".join(source for kind, source in cells if kind == "code"), scope)
    exec(re.search(r"```python\n(.*?)```", cells[-1][1], re.DOTALL)[1], scope)
    scores = scope["scores"]
    print(scores)
    assert scores["BERT-base, 1,000 labels"] > scores["word counts, 1,000 labels"]
