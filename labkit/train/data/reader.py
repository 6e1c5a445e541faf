"""`DataReader`: data as people have it, turned into the arrays or the loader that a feed takes."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.dataset.alignment import aligned
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.train.data import feeds, records
from labkit.train.data.arguments import LABEL_KEYS, Receiver
from labkit.train.data.labels import Task
from labkit.train.data.splits import Split
from labkit.train.data.tables import Columns, Schema, is_frame, names_classes


class DataReader:
    """Each Model has one, which remembers how its training data was read."""

    def __init__(self, network: Cell, task: Task, collate_fn: Callable[..., Any] | None) -> None:
        self._network, self._task, self._collate_fn = network, task, collate_fn
        self.schema = Schema()
        self.split: Split | None = None
        self._share: tuple[int, float] | None = None  # How many rows were given, and held out.

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a model does not take the data along."""
        return vars(self) | {"split": None}

    def for_training(
        self, train: Any, valid: Any, batch_size: int | None, label: Any, share: float | None = None
    ) -> tuple["DataReader", Any, Any, int | None]:
        """Return a reader that has learnt from the data, both sets, and the batch size to use."""
        reader = copy.copy(self)
        reader._learn("Model: 'train_dataset'", train, label)
        reader._note_share(train, share or 0)
        size = reader._size_left(batch_size, train, valid)
        if share is None:
            held_out = reader._read("valid_dataset", valid, batch_size)
            return reader, reader._read("train_dataset", train, batch_size, True), held_out, size
        if valid is not None:
            raise ValueError("Model: give either 'valid_dataset' or 'validation_split'.")
        return reader, *reader._split(train, batch_size, share), size

    def read(self, name: str, data: Any, batch_size: int | None = None) -> tuple[Any, int | None]:
        """Return held-out data, and the batch size that is still to be applied to it."""
        return self._read(name, data, batch_size), self._size_left(batch_size, data)

    def inputs(self, args: Sequence[Any], batch_size: int | None) -> tuple[Sequence[Any], Any]:
        """The same for the arguments of `predict`."""
        if len(args) == 1 and is_frame(args[0]) and self.schema.features:
            return [self.schema.inputs("Model.predict: the DataFrame", args[0])], batch_size
        if len(args) == 1 and self._are_records(args[0]):
            return [self._read("predict_data", args[0], batch_size)], None
        return args, batch_size

    def _learn(self, owner: str, data: Any, label: Any) -> None:
        if is_frame(data):
            if (label := self.schema.label if label is None else label) is None:
                raise TypeError(
                    f"{owner} is a DataFrame, so name the column to predict with 'label', or pass "
                    f"one tuple, (x, y). Its columns are {checks.describe(list(data.columns))}."
                )
            self.schema = self.schema.for_frame(owner, data, label)
        elif self._are_records(data):
            label = self.schema.label if label is None else label
            self.schema = Schema(label, [], records.class_names_of(data, label))
            return
        elif label is not None:
            raise ValueError(f"{owner} is no DataFrame, so 'label' cannot name a column of it.")
        elif (labels := _text_labels_in(data)) is not None:
            self.schema = self.schema.for_labels(owner, labels)
        else:
            return
        names, task = self.schema.classes, self._task
        if names and (task.classifies is False or (len(names) > 2 and task.threshold is not None)):
            raise ValueError(
                f"{owner} has the classes {checks.describe(names)} as its labels, which its loss "
                "would take for quantities. Use CrossEntropyLoss, or make numbers of the labels."
            )

    def _note_share(self, data: Any, share: float) -> None:
        """Another share of the same data would hold out rows that have been trained on."""
        whole = data[0] if feeds.are_arrays(data) else data
        is_divisible = feeds.is_array(whole) or records.is_of_hugging_face(whole, ["Dataset"])
        count = len(whole) if is_divisible and whole.shape else 0
        if (
            share
            and self._share is not None
            and self._share[0] == count != 0
            and self._share[1] != share
        ):
            raise ValueError(
                f"Model: it has trained on these {count:,} rows with validation_split="
                f"{self._share[1] or None}, so with {share} it would validate on training rows. "
                "Keep the share, or build a new model."
            )
        self._share = count, share

    def _read(self, name: str, data: Any, size: int | None, shuffle: bool = False) -> Any:
        owner = f"Model: '{name}'"
        if records.is_of_hugging_face(data, ("DatasetDict", "IterableDatasetDict")):
            raise TypeError(f"{owner} holds the splits {list(data)}. Pass one of them.")
        if self._are_records(data):
            return self._loader(data, size, shuffle)
        if is_frame(data) and self.schema.features:
            return self.schema.columns(owner, data)
        if self.schema.classes and (labels := _text_labels_in(data)) is not None:
            columns = *data[:-1], self.schema.numbered(owner, labels)
            return Columns.of(columns, data, self.schema.classes)
        return data

    def _split(self, data: Any, size: int | None, share: float) -> tuple[Any, Any]:
        if records.is_of_hugging_face(data, ["Dataset"]):
            marked = [each for each in (self.schema.label, *LABEL_KEYS) if each in data.features]
            labels = np.array(data[marked[0]][:]) if self.schema.classes else None
            self.split = split = Split.of(data, share, len(data), labels)
            return self._loader(data, size, True, split.train), self._loader(
                data, size, False, split.valid
            )
        whole = self._read("train_dataset", data, size)
        if not feeds.are_arrays(whole):
            raise TypeError(
                "Model: 'validation_split' needs a DataFrame, arrays or a datasets.Dataset. Divide "
                "other data yourself, as with a Dataset's split(), and pass 'valid_dataset'."
            )
        columns = feeds.as_columns("Model", "train_dataset", whole)
        given = data if is_frame(data) else tuple(aligned("Model", data))
        self.split = split = Split.of(given, share, len(columns[0]), columns[-1])
        classes = getattr(whole, "classes", ())
        train, valid = (Columns.of(whole, data, classes, at) for at in (split.train, split.valid))
        return train, valid

    def _loader(self, data: Any, size: int | None, shuffle: bool, rows: Array | None = None) -> Any:
        size = checks.integer("Model", "batch_size", size or feeds.DEFAULT_BATCH_SIZE, 1)
        label = self.schema.label
        collator = records.Collator(Receiver(self._network).names, self._collate_fn, label)
        return records.loader_of(data, collator, size, shuffle, rows)

    def _are_records(self, data: Any) -> bool:
        is_torchs = self._collate_fn is not None and isinstance(data, torch.utils.data.Dataset)
        return is_torchs or records.is_of_hugging_face(data)

    def _size_left(self, size: int | None, *sets: Any) -> int | None:
        """A loader that is made here has used it up."""
        takes_it = any(feeds.takes_rows(each) or is_frame(each) for each in sets)
        return None if any(map(self._are_records, sets)) and not takes_it else size


def _text_labels_in(data: Any) -> Any:
    """Return the last of some arrays as a Series, if it names classes."""
    if not (feeds.are_arrays(data) and len(data) > 1):
        return None
    last = data[-1].iloc[:, 0] if is_frame(data[-1]) and data[-1].shape[1] == 1 else data[-1]
    is_listed = isinstance(last, list) and last and isinstance(last[0], str)
    is_text = getattr(getattr(last, "dtype", None), "kind", "f") in "OU" and last.ndim == 1
    if not (is_listed or is_text):
        return None
    import pandas as pd

    labels = pd.Series(aligned("Model", [*data[:-1], last])[-1])
    return labels.rename(str(labels.name or "labels")) if names_classes(labels) else None
