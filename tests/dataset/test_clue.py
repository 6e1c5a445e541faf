"""CLUE files. Expected columns and types are those of MindSpore 2.10."""

import json

import pytest

from labkit.dataset import CLUEDataset

TARGET = {"span1_index": 1, "span1_text": "他", "span2_index": 2, "span2_text": "猫"}
TEXTS = (
    "sentence",
    "sentence1",
    "sentence2",
    "text",
    "abst",
    "keywords",
    "label_des",
    "label_desc",
)
FIELDS = {"id": 3, "idx": 4, "label": "1", "keyword": ["甲", "乙"]} | {t: f"{t}。" for t in TEXTS}
LINE = json.dumps(FIELDS | {"target": TARGET}, ensure_ascii=False)


@pytest.mark.parametrize(
    ("task", "usage", "columns"),
    [
        ("AFQMC", "train", "label sentence1 sentence2"),
        ("CMNLI", "test", "id sentence1 sentence2"),
        ("TNEWS", "eval", "keywords label label_desc sentence"),
        ("TNEWS", "test", "id keywords sentence"),
        ("IFLYTEK", "train", "label label_des sentence"),
        ("WSC", "test", "idx span1_index span1_text span2_index span2_text text"),
        ("CSL", "train", "abst id keyword label"),
    ],
)
def test_columns_of_each_task(tmp_path, task, usage, columns):
    path = tmp_path / "rows.json"
    path.write_bytes(f"{LINE}\r\n\r\n{LINE}".encode("utf-8-sig"))
    first, _ = CLUEDataset(path, task, usage).create_dict_iterator(output_numpy=True)
    expected = [(name, (FIELDS | TARGET)[name]) for name in columns.split()]
    assert [(name, value.tolist()) for name, value in first.items()] == expected
    assert all(value.dtype.kind == "U" or value.dtype == "uint32" for value in first.values())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (LINE[:-9], "expected one JSON object"),
        ("[" * 100_000, "expected one JSON object"),
        ('{"id": 1}', "there is no 'label'. Check 'task' and 'usage'"),
        ('{"label": null}', "'label' must be text"),
    ],
    ids=["cut", "nested", "unlabelled", "null"],
)
def test_a_bad_line_is_named(tmp_path, line, words):
    path = tmp_path / "rows.json"
    path.write_text(f"{LINE}\n{line}\n", "utf-8")
    with pytest.raises(ValueError, match=f"rows.json, line 2: {words}"):
        CLUEDataset(path)
