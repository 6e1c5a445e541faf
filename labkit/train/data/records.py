"""Batches of a dataset whose rows are dicts, such as a Hugging Face `datasets.Dataset`."""

import dataclasses
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data

from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.train.data.arguments import LABEL_KEYS


def is_of_hugging_face(data: Any, kinds: Sequence[str] = ("Dataset", "IterableDataset")) -> bool:
    """Whoever has such a dataset has imported the library."""
    library = sys.modules.get("datasets")
    return isinstance(data, tuple(getattr(library, each, ()) for each in kinds))


def class_names_of(data: Any, label: str | None) -> list[str]:
    features = (data.features or {}) if is_of_hugging_face(data) else {}
    name = _label_among(features, label)
    return list(getattr(features.get(name), "names", ()))


def labels_of(data: Any, label: str | None) -> Array | None:
    """Return a Hugging Face dataset's labels, if each row has one number."""
    name = _label_among(data.features, label)
    if name not in data.features or np.ndim(data.with_format(None)[0][name]):
        return None
    return np.array(data.with_format(None)[name][:])


def inputs_as_bytes(data: Any, label: str | None) -> Iterator[bytes]:
    """Yield what tells each row of a Hugging Face dataset from others, without decoding it."""
    others = [name for name in data.features if name != _label_among(data.features, label)]
    stored = data.select_columns(["input_ids"] if "input_ids" in others else others)
    for table in stored.with_format("arrow").iter(256):
        yield from (repr(row).encode() for row in table.to_pylist())


def _label_among(columns: Collection[str], label: str | None) -> str | None:
    return label or next((name for name in LABEL_KEYS if name in columns), None)


@dataclasses.dataclass(frozen=True)
class Collator:
    """Leaves out the columns that the network does not take, and joins the rows."""

    names: Sequence[str]  # Of the network's arguments.
    join: Callable[[list[Any]], Any] | None
    label: str | None
    has_labels: bool = True  # Otherwise they are left out, since a test set may have none.

    def __call__(self, rows: list[Any]) -> Any:
        if isinstance(rows[0], Mapping):
            kept = self._kept(rows[0])
            rows = [{new: row[old] for old, new in kept.items()} for row in rows]
        batch = _stacked(rows) if self.join is None else self.join(rows)
        if not isinstance(batch, Mapping):
            return batch
        if not self.has_labels:
            return {name: batch[name] for name in batch if name not in LABEL_KEYS}
        # transformers' models take as `labels` what its datasets hold as `label`.
        is_renamed = "labels" in self.names and "labels" not in batch
        return {"labels" if is_renamed and n == "label" else n: batch[n] for n in batch}

    def _kept(self, row: Mapping[str, Any]) -> dict[str, str]:
        label = _label_among(row, self.label)
        if self.has_labels and label is not None and label not in row:
            hint = checks.suggestion(label, row)
            raise ValueError(f"Model: the dataset has no column {label!r}.{hint}")
        labels = {}
        if self.has_labels and label is not None:
            labels[label] = "labels" if label == "labels" else "label"
        others = [name for name in row if name not in (*LABEL_KEYS, label)]
        # If it takes none by name, they are for `join` to tokenize, or for its only argument.
        return {name: name for name in [n for n in others if n in self.names] or others} | labels


def loader_of(
    data: Any, collator: Collator, batch_size: int, shuffle: bool, rows: Array | None = None
) -> torch_data.DataLoader[Any]:
    if isinstance(data, torch_data.IterableDataset):
        return torch_data.DataLoader(data, batch_size, collate_fn=collator)
    places = list(range(len(data))) if rows is None else rows.tolist()
    sampler = torch_data.SubsetRandomSampler(places) if shuffle else places
    return torch_data.DataLoader(data, batch_size, sampler=sampler, collate_fn=collator)


def _stacked(rows: list[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
    batch = {}
    for name in rows[0]:
        values = [row[name] for row in rows]
        if len({np.shape(each) for each in values}) > 1:
            raise ValueError(
                f"Model: the rows of the column {name!r} differ in length. Give the Model a "
                "'collate_fn' that pads them, such as DataCollatorWithPadding(tokenizer)."
            )
        if (array := np.array(values)).dtype.kind not in "biuf":
            advice = "Tokenize it with the dataset's map(), or drop it with remove_columns()"
            if name in LABEL_KEYS:
                advice = "Number its classes with the dataset's class_encode_column()"
            raise TypeError(f"Model: the column {name!r} does not hold numbers alone. {advice}.")
        batch[name] = torch.from_numpy(array)
    return batch
