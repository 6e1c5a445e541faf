"""Numbers that stand in for what only scikit-learn models take: text, categories, sparse rows.

The audit reads, compares and splits the numbers, and an estimator gets the user's values back.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from labkit.dataset.alignment import aligned
from labkit.runtime.dtypes import Array
from labkit.train.data import feeds


class Coding:
    """It changes nothing until `coded` is called."""

    classes: pd.Index | None = None  # The labels, where those are no class numbers.
    _values: Any = None  # What the numbers stand for, unless the inputs are a table.
    _columns: Mapping[int, Any] = {}  # The same for some of a table's columns.

    @property
    def changes_inputs(self) -> bool:
        return self._values is not None or bool(self._columns)

    def coded(self, owner: str, estimator: Any, sets: dict[str, Any]) -> dict[str, Any]:
        """Learn from both sets at once, so that a value has the same number in each."""
        if not all(feeds.are_arrays(each) and len(each) == 2 for each in sets.values()):
            return sets
        inputs, labels = zip(*(aligned(owner, each) for each in sets.values()), strict=True)
        pairs = zip(self._coded_inputs(inputs), self._coded_labels(estimator, labels), strict=True)
        return dict(zip(sets, pairs, strict=True))

    def inputs(self, numbers: Array) -> Any:
        if self._values is not None:
            return self._values[numbers[:, 0].astype(int)]
        if not self._columns:
            return numbers
        table = pd.DataFrame(numbers)
        for at, values in self._columns.items():
            table[at] = values[numbers[:, at].astype(int)]
        return table

    def labels(self, numbers: Array) -> Array:
        return numbers if self.classes is None else self.classes.to_numpy()[numbers]

    def class_numbers(self, labels: Any) -> Array:
        if self.classes is None:
            return np.asarray(labels).astype(int)
        return self.classes.get_indexer(pd.Index(np.ravel(labels)))

    def shown(self, numbers: Array) -> list[Any]:
        """Return each row as a report lists it."""
        rows = self.inputs(numbers)
        return list(rows.toarray() if hasattr(rows, "toarray") else np.asarray(rows))

    def _coded_inputs(self, inputs: tuple[Any, ...]) -> list[Any]:
        if all(map(sparse.issparse, inputs)):
            rows = sparse.vstack(inputs, format="csr").sorted_indices()
            parts = (np.split(each, rows.indptr[1:-1]) for each in (rows.indices, rows.data))
            keys = [at.tobytes() + values.tobytes() for at, values in zip(*parts, strict=True)]
            numbers, _ = pd.factorize(np.array(keys, object), sort=True)
            self._values = rows[np.unique(numbers, return_index=True)[1]]
            return np.split(numbers[:, None], [inputs[0].shape[0]])
        if all(isinstance(each, pd.DataFrame) for each in inputs):
            return self._coded_tables(*inputs)
        if all(len(each) and isinstance(next(iter(each)), str) for each in inputs):
            texts = np.array([text for each in inputs for text in each], object)
            numbers, self._values = pd.factorize(texts, sort=True, use_na_sentinel=False)
            return np.split(numbers[:, None], [len(inputs[0])])
        if all(isinstance(each, np.ndarray) and each.ndim == 2 for each in inputs):
            tables = self._coded_tables(*map(pd.DataFrame, inputs))
            return [each.to_numpy() for each in tables] if self._columns else list(inputs)
        return list(inputs)

    def _coded_tables(self, first: pd.DataFrame, second: pd.DataFrame) -> list[Any]:
        if list(first.columns) != list(second.columns):  # The pool says what is wrong.
            return [first, second]
        table = pd.concat([first, second], ignore_index=True)
        is_number = pd.api.types.is_numeric_dtype
        others = [at for at, dtype in enumerate(table.dtypes) if not is_number(dtype)]
        # The audit knows rows by their values in float32, which blurs such as timestamps.
        if not others and _distinct(table.astype(np.float32)) < _distinct(table):
            others = list(range(table.shape[1]))
        if not others:
            return [first, second]
        for at in others:
            numbers, values = table.iloc[:, at].factorize(sort=True, use_na_sentinel=False)
            self._columns = {**self._columns, at: values}
            table.isetitem(at, numbers)
        return [table[: len(first)], table[len(first) :].reset_index(drop=True)]

    def _coded_labels(self, estimator: Any, labels: tuple[Any, ...]) -> list[Any]:
        known = getattr(estimator, "classes_", None)
        is_flat = all(np.size(each) == len(each) for each in labels)
        if not (isinstance(known, np.ndarray) and is_flat) or _are_class_numbers(known):
            return [np.asarray(each) if self.changes_inputs else each for each in labels]
        # The estimator's own come first, as its outputs do.
        self.classes = pd.Index(known).append([pd.Index(np.ravel(y)) for y in labels]).unique()
        return [self.class_numbers(each) for each in labels]


def _distinct(table: pd.DataFrame) -> int:
    return pd.util.hash_pandas_object(table, index=False).nunique()


def _are_class_numbers(classes: Array) -> bool:
    return classes.dtype.kind in "biuf" and bool((classes >= 0).all())
