"""`validation_split`: holding some rows of the training data out."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class Splits(NamedTuple):
    """The two parts of the data that `fit` was given, each of the same kind as the whole."""

    train: Any
    valid: Any


@dataclasses.dataclass(frozen=True)
class Split:
    data: Any
    train: Array  # The rows' places.
    valid: Array

    @classmethod
    def of(cls, data: Any, share: float, count: int, labels: Array | None) -> "Split":
        """Take evenly spaced rows in the order of their labels, so that each class has its share.

        No seed has a say, so that runs can be compared and resumed. A DataFrame's rows go by its
        index, so that shuffling it changes nothing either.
        """
        checks.number("Model", "validation_split", share, above=0, below=1)
        index = getattr(data[0] if isinstance(data, tuple | list) else data, "index", None)
        order = np.arange(count) if index is None or callable(index) else _sorted(index)
        order = np.random.default_rng(0).permutation(order)
        if labels is not None and labels.size == count:
            order = order[labels.ravel()[order].argsort(kind="stable")]
        is_held_out = np.diff(np.floor(np.arange(count + 1) * share + 0.5)) > 0
        if is_held_out.all() or not is_held_out.any():
            raise ValueError(
                f"Model: validation_split={share} of {count:,} rows leaves none to "
                f"{'train on' if is_held_out.any() else 'validate'}."
            )
        return cls(data, np.sort(order[~is_held_out]), np.sort(order[is_held_out]))

    def parts(self) -> Splits:
        return Splits(rows_at(self.data, self.train), rows_at(self.data, self.valid))


def rows_at(data: Any, places: Array) -> Any:
    if isinstance(data, tuple | list):
        columns = (each if hasattr(each, "shape") else np.asarray(each) for each in data)
        return tuple(rows_at(each, places) for each in columns)
    if hasattr(data, "iloc"):
        return data.iloc[places]
    return data.select(places) if hasattr(data, "features") else data[places.tolist()]


def _sorted(index: Any) -> Array:
    return np.asarray(index.map(str).argsort() if index.dtype == object else index.argsort())
