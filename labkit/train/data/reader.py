"""`DataReader`: data as people have it, turned into the arrays or the loader that a feed takes."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.dataset.alignment import aligned
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.train.data import feeds, records
from labkit.train.data.arguments import Receiver
from labkit.train.data.labels import Task
from labkit.train.data.splits import Sides, Split, digests_of, drawn_rows
from labkit.train.data.tables import Columns, Schema, is_frame, names_classes, trimmed

_SETTING = "data_schema"


class DataReader:
    """Each Model has one, which remembers how its training data was read."""

    def __init__(self, network: Cell, task: Task, collate_fn: Callable[..., Any] | None) -> None:
        self._network, self._task, self._collate_fn = network, task, collate_fn
        self.schema = Schema()
        self.split: Split | None = None
        self._sides = Sides()

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a model does not take the data along."""
        sides = Sides(count=self._sides.count, share=self._sides.share)
        return vars(self) | {"split": None, "_sides": sides}

    def as_settings(self) -> dict[str, Any]:
        """For a saved model, whose inputs and outputs mean nothing without them."""
        if not (self.schema.features or self.schema.classes or self._sides.share):
            return {}
        divided = [self._sides.count, self._sides.share]
        return {_SETTING: dataclasses.asdict(self.schema) | {"divided": divided}}

    def take_settings(self, settings: dict[str, Any]) -> None:
        if saved := dict(settings.get(_SETTING, {})):
            count, share = saved.pop("divided")
            self.schema, self._sides = Schema(**saved), Sides(count=count, share=share)

    def for_training(
        self, train: Any, valid: Any, batch_size: int | None, label: Any, share: float | None = None
    ) -> tuple["DataReader", Any, Any, int | None]:
        """Return a reader that has learnt from the data, both sets, and the batch size to use."""
        reader = DataReader(self._network, self._task, self._collate_fn)
        reader.schema, reader.split, reader._sides = self.schema, self.split, self._sides
        train = trimmed(train)
        reader._learn("Model: 'train_dataset'", train, label)
        size = reader._size_left(batch_size, train, valid)
        if share is not None and valid is not None:
            raise ValueError("Model: give either 'valid_dataset' or 'validation_split'.")
        if share is not None:
            return reader, *reader._split(train, batch_size, share), size
        whole = reader._read("train_dataset", train, batch_size, True)
        if is_frame(train):
            arrays = feeds.as_columns("Model", "train_dataset", whole)
            reader._sides = self._sides.with_all(len(train), _digests_of_arrays(arrays))
        elif feeds.are_arrays(train) or records.is_of_hugging_face(train, ["Dataset"]):
            first = train[0] if feeds.are_arrays(train) else train
            reader._sides = self._sides.with_all((*getattr(first, "shape", ()), 0)[0])
        return reader, whole, reader._read("valid_dataset", valid, batch_size), size

    @contextlib.contextmanager
    def naming_the_classes(self) -> Iterator[None]:
        """A loss knows a label that is out of range only by its number."""
        try:
            yield
        except (ValueError, IndexError) as error:
            if (names := self.schema.classes) and re.search("labels must be|Target", str(error)):
                error.add_note(
                    f"The network needs an output for each of the {len(names):,} classes "
                    f"{checks.describe(names)}."
                )
            raise

    def read(self, name: str, data: Any, batch_size: int | None = None) -> tuple[Any, int | None]:
        """Return held-out data, and the batch size that is still to be applied to it."""
        return self._read(name, data, batch_size), self._size_left(batch_size, data)

    def inputs(self, args: Sequence[Any], batch_size: int | None) -> tuple[Sequence[Any], Any]:
        """The same for the arguments of `predict`."""
        if len(args) == 1 and is_frame(args[0]) and self.schema.features:
            return [self.schema.inputs("Model.predict: the DataFrame", args[0])], batch_size
        if len(args) == 1 and self._are_records(args[0]):
            # Its decoder is given the labels.
            config = getattr(self._network._module_that_runs, "config", None)
            has_labels = getattr(config, "is_encoder_decoder", False)
            return [self._loader(args[0], batch_size, False, has_labels=has_labels)], None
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
        if is_frame(data) and not names and task.threshold is not None and task.classifies:
            self.schema.check_has_flags(owner, data)
        if names and (task.classifies is False or (len(names) > 2 and task.threshold is not None)):
            raise ValueError(
                f"{owner} has the classes {checks.describe(names)} as its labels, which its loss "
                "would take for quantities. Use CrossEntropyLoss, or make numbers of the labels."
            )

    def _read(self, name: str, data: Any, size: int | None, shuffle: bool = False) -> Any:
        owner = f"Model: '{name}'"
        if records.is_of_hugging_face(data, ("DatasetDict", "IterableDatasetDict")):
            raise TypeError(f"{owner} holds the splits {list(data)}. Pass one of them.")
        if self._are_records(data):
            return self._loader(data, size, shuffle)
        if is_frame(data) and self.schema.features:
            return self.schema.columns(owner, trimmed(data))
        if self.schema.classes and (labels := _text_labels_in(data)) is not None:
            columns = *data[:-1], self.schema.numbered(owner, labels)
            return Columns.of(columns, data, self.schema.classes)
        return data

    def _split(self, data: Any, size: int | None, share: float) -> tuple[Any, Any]:
        if records.is_of_hugging_face(data, ["Dataset"]):
            labels = records.labels_of(data, self.schema.label)
            digests = digests_of(records.inputs_as_bytes(data, self.schema.label))
            train, valid = self._divide(data, digests, labels, share)
            return self._loader(data, size, True, train), self._loader(data, size, False, valid)
        whole = self._read("train_dataset", data, size)
        if not feeds.are_arrays(whole):
            raise TypeError(
                "Model: 'validation_split' needs a DataFrame, arrays or a datasets.Dataset. Divide "
                "other data yourself, as with a Dataset's split(), and pass 'valid_dataset'."
            )
        # Copies, since people go on to sort or edit a DataFrame in place.
        columns = (each.copy() if hasattr(each, "iloc") else each for each in data)
        given = data.copy() if is_frame(data) else tuple(aligned("Model", list(columns)))
        arrays = feeds.as_columns("Model", "train_dataset", whole)
        train, valid = self._divide(given, _digests_of_arrays(arrays), arrays[-1], share)
        classes = getattr(whole, "classes", ())
        return Columns.of(whole, data, classes, train), Columns.of(whole, data, classes, valid)

    def _divide(
        self, data: Any, digests: Array, labels: Array | None, share: float
    ) -> tuple[Array, Array]:
        drawn = drawn_rows(data, len(digests), share, labels)
        if self.schema.classes and labels is not None:  # A class's only row is for learning it.
            _, which, counts = np.unique(labels, return_inverse=True, return_counts=True)
            drawn &= counts[which] > 1
        self._sides, is_held_out = self._sides.divided(digests, drawn, share)
        self.split = Split(data, is_held_out)
        return self.split.places()

    def _loader(
        self,
        data: Any,
        size: int | None,
        shuffle: bool,
        rows: Array | None = None,
        has_labels: bool = True,
    ) -> Any:
        size = feeds.checked_batch_size("Model", size)
        names = Receiver(self._network).names
        collator = records.Collator(names, self._collate_fn, self.schema.label, has_labels)
        return records.loader_of(data, collator, size, shuffle, rows)

    def _are_records(self, data: Any) -> bool:
        is_torchs = self._collate_fn is not None and isinstance(data, torch.utils.data.Dataset)
        return is_torchs or records.is_of_hugging_face(data)

    def _size_left(self, size: int | None, *sets: Any) -> int | None:
        """A loader that is made here has used it up."""
        takes_it = any(feeds.takes_rows(each) or is_frame(each) for each in sets)
        return None if any(map(self._are_records, sets)) and not takes_it else size


def needs_batching(data: Any) -> bool:
    """Tell data that a batch size applies to."""
    return feeds.takes_rows(data) or is_frame(data) or records.is_of_hugging_face(data)


def _digests_of_arrays(columns: list[Array]) -> Array:
    """Without the labels, which people correct."""
    rows = zip(*(columns[:-1] or columns), strict=True)
    return digests_of(b"".join(each.tobytes() for each in row) for row in rows)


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
