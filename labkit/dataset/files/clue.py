"""The classification tasks of the CLUE benchmark, whose files hold a JSON object on each line."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.arguments import Shuffle, as_workers
from labkit.dataset.blocks import Block
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset
from labkit.dataset.files.spans import SpannedFile
from labkit.dataset.files.text_files import source_of, text_files
from labkit.dataset.row_choice import sampled
from labkit.formats.lines import TextFile
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_OWNER = "CLUEDataset"
_TARGET_KEYS = ("span1_index", "span1_text", "span2_index", "span2_text")  # Within "target".
# By task: the columns of every file, those of labelled files only, and those of test files only.
_COLUMNS = {
    "AFQMC": (("sentence1", "sentence2"), ("label",), ("id",)),
    "TNEWS": (("keywords", "sentence"), ("label", "label_desc"), ("id",)),
    "IFLYTEK": (("sentence",), ("label", "label_des"), ("id",)),
    "CMNLI": (("sentence1", "sentence2"), ("label",), ("id",)),
    "WSC": (("idx", "text", *_TARGET_KEYS), ("label",), ()),
    "CSL": (("abst", "id", "keyword"), ("label",), ()),
}


class CLUEDataset(Dataset):
    """The rows of a CLUE task, with its columns sorted by name. It **shuffles by default**.

    Args:
        dataset_files: A path, a pattern or a list of them.
        task: "AFQMC", "TNEWS", "IFLYTEK", "CMNLI", "WSC" or "CSL".
        usage: "train" or "eval" for files with labels, and "test" for files without.
        num_parallel_workers: Processes that read the rows and run the steps after them.
    """

    def __init__(
        self,
        dataset_files: Any,
        task: str = "AFQMC",
        usage: str = "train",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: DatasetCache | None = None,
    ) -> None:
        check_cache(_OWNER, cache)
        common, labelled, unlabelled = _COLUMNS[checks.one_of(_OWNER, "task", task, _COLUMNS)]
        is_test = checks.one_of(_OWNER, "usage", usage, ("train", "eval", "test")) == "test"
        names = sorted([*common, *(unlabelled if is_test else labelled)])
        texts = text_files(_OWNER, dataset_files, None)
        files = [_rows_of(text, names) for text in texts]
        source = source_of(_OWNER, names, texts, files, as_workers(_OWNER, num_parallel_workers))
        super().__init__(sampled(source, shuffle, num_samples, None, num_shards, shard_id))


def _rows_of(file: TextFile, names: Sequence[str]) -> SpannedFile:
    def checked_spans() -> Iterator[tuple[int, int]]:
        for line in file.lines():
            if line.text.strip():
                try:
                    _row(line.text, names)
                except ValueError as error:
                    place = f"{file.path}, line {line.number}"
                    raise ValueError(f"{_OWNER}: {place}: {error}.") from None
                yield line.start, line.stop

    def decode(rows: list[bytes]) -> Block:
        return blocks.from_rows(_row(row.decode(file.encoding), names) for row in rows)

    return SpannedFile(file.path, checked_spans(), decode)


def _row(text: str, names: Sequence[str]) -> list[Array]:
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        raise ValueError(f"expected one JSON object, but found {checks.describe(text)}")
    return [_value(record.get("target") if n in _TARGET_KEYS else record, n) for n in names]


def _value(holder: Any, name: str) -> Array:
    if not isinstance(holder, dict) or name not in holder:
        raise ValueError(f"there is no '{name}'. Check 'task' and 'usage'")
    value = holder[name]
    if type(value) is int and 0 <= value < 1 << 32:
        return np.array(value, np.uint32)
    if all(isinstance(item, str) for item in (value if isinstance(value, list) else [value])):
        return np.array(value, str)
    raise ValueError(
        f"'{name}' must be text, a list of texts or a count, but is {checks.describe(value)}"
    )
