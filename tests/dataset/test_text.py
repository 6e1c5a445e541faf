"""Vocabulary files, bad text, and the dataset methods of MindSpore 1."""

import numpy as np
import pytest

import labkit as lk
from labkit import dataset as ds
from labkit.dataset import text, transforms, vision
from labkit.dataset.transforms import _python
from labkit.dataset.vision import _pillow

VOCAB = text.Vocab.from_list(["a"])


def rows(dataset):
    return [[v.tolist() for v in row] for row in dataset.create_tuple_iterator(output_numpy=True)]


def numbers():
    return ds.NumpySlicesDataset({"x": [1, 2], "y": [3, 4]}, shuffle=False)


def test_only_a_line_feed_ends_a_token_in_a_file(tmp_path):
    path = tmp_path / "vocab.txt"
    path.write_bytes("a,1\r\n\u2028\n b\nc\n".encode())
    vocab = text.Vocab.from_file(path, ",", 3, ["<p>"], special_first=False)
    assert vocab.vocab() == {"a": 0, "\u2028": 1, " b": 2, "<p>": 3}


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda: text.Vocab.from_list(["a"], ["a"]), ValueError, "twice"),
        (lambda: text.Lookup(VOCAB)("b"), RuntimeError, "'b' is not in"),
        (lambda: text.Lookup(VOCAB, "?"), RuntimeError, "not in"),
        (lambda: text.Lookup(VOCAB)(1), TypeError, "expected text"),
        (lambda: text.WhitespaceTokenizer()(["a", "b"]), ValueError, "one string"),
        (lambda: text.ToNumber(lk.int8)("300"), RuntimeError, "range"),
        (lambda: text.ToNumber(lk.int8)("4x"), RuntimeError, "no number"),
        (lambda: text.RegexTokenizer(r"\p{Han}"), NotImplementedError, "Han"),
        (lambda: text.RegexTokenizer("("), ValueError, "valid pattern"),
        (lambda: numbers().map(abs, cache=1), TypeError, "DatasetCache"),
    ],
)
def test_bad_input(call, error, words):
    with pytest.raises(error, match=words):
        call()


def test_reserved_tokens_survive_lower_case():
    tokens = text.BasicTokenizer(lower_case=True)("A [CLS] B [SEP]")
    assert tokens.tolist() == ["a", "[CLS]", "b", "[SEP]"]


def test_the_methods_of_mindspore_1():
    cache = ds.DatasetCache(session_id=1)
    assert rows(numbers().map(np.negative, "x", "z", ["y", "z"], cache=cache)) == [[3, -1], [4, -2]]
    assert rows(numbers().batch(2, False, None, None, None, None, ["y"])) == [[[3, 4]]]
    flat = numbers().flat_map(lambda row: ds.NumpySlicesDataset({"v": row}, shuffle=False))
    assert rows(flat) == [[1], [3], [2], [4]]
    assert ds.NumpySlicesDataset({"w": ["b", "a", "b"]}).build_vocab().vocab() == {"b": 0, "a": 1}


def test_random_order_resize_and_cutout():
    lk.set_seed(0)
    either = transforms.RandomOrder([lambda x: x + 1, lambda x: x * 2])
    assert {int(either(1)) for _ in range(30)} == {3, 4}
    image = np.random.randint(0, 256, (9, 12, 3), np.uint8)
    assert len({vision.RandomResize((4, 5))(image).tobytes() for _ in range(60)}) == 4
    cut = _pillow.Cutout(4, 9)(np.ones((3, 8, 8), np.float32))
    assert (cut == cut[0]).all()
    assert 0 < cut.mean() < 1


def test_the_old_compose_is_opened_up_for_the_planner():
    step = vision.Rescale(2, 0)
    assert transforms.flatten_operations("map", "operations", _python.Compose([step])) == (step,)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("monitor_sampling_interval", 5),
        ("callback_timeout", 5),
        ("auto_num_workers", True),
        ("enable_watchdog", False),
    ],
)
def test_a_setting_without_effect_reads_back(name, value, monkeypatch):
    monkeypatch.setattr(ds.config, "_settings", ds.config._Settings())
    getattr(ds.config, f"set_{name}")(value)
    assert getattr(ds.config, f"get_{name}")() == value
