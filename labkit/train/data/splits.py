"""`validation_split`: holding out rows of the training data that a model has never trained on."""

import dataclasses
import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_NO_ROWS = np.empty(0, np.uint64)


class Splits(NamedTuple):
    """The two parts of the data that `fit` was given, each of the same kind as the whole."""

    train: Any
    valid: Any


@dataclasses.dataclass(frozen=True)
class Split:
    data: Any
    is_held_out: Array

    def places(self) -> tuple[Array, Array]:
        return np.flatnonzero(~self.is_held_out), np.flatnonzero(self.is_held_out)

    def parts(self) -> Splits:
        return Splits(*(_rows_at(self.data, each) for each in self.places()))


@dataclasses.dataclass(frozen=True)
class Sides:
    """The digests of the rows that a model has trained on, and of those that it has held out."""

    trained: Array = dataclasses.field(default_factory=_NO_ROWS.copy)
    held_out: Array = dataclasses.field(default_factory=_NO_ROWS.copy)
    count: int = 0  # Of the latest data's rows. This and the share are all that a file keeps.
    share: float = 0

    def with_all(self, count: int, digests: Array = _NO_ROWS) -> "Sides":
        """Return them after training on all these rows."""
        return Sides(np.union1d(self.trained, digests), self.held_out, count, 0)

    def divided(self, digests: Array, drawn: Array, share: float) -> tuple["Sides", Array]:
        """Known rows keep their side, and the others are held out as `drawn` says."""
        has_trained = np.isin(digests, self.trained)
        is_held_out = ~has_trained & (drawn | np.isin(digests, self.held_out))
        is_known = has_trained.mean() > (1 - self.share) / 2 or len(digests) == self.count
        if is_known and share != self.share:
            raise ValueError(
                f"Model: it has trained on these rows with validation_split={self.share or None}, "
                f"so with {share} it would validate on training rows. Keep the share, or build a "
                "new model."
            )
        if is_held_out.all() or not is_held_out.any():
            raise ValueError(
                f"Model: validation_split={share} of these {len(digests):,} rows leaves none to "
                f"{'train on' if is_held_out.any() else 'validate'}."
            )
        trained = np.union1d(self.trained, digests[~is_held_out])
        held_out = np.union1d(self.held_out, digests[is_held_out])
        return Sides(trained, held_out, len(digests), share), is_held_out


def drawn_rows(data: Any, count: int, share: float, labels: Array | None) -> Array:
    """Mark evenly spaced rows in the order of their labels, so that each class has its share.

    No seed has a say, so that runs can be compared and resumed. A DataFrame's rows go by its index,
    so that shuffling it changes nothing either.
    """
    checks.number("Model", "validation_split", share, above=0, below=1)
    index = getattr(data[0] if isinstance(data, tuple) else data, "index", None)
    order = np.arange(count) if index is None or callable(index) else _sorted(index)
    order = np.random.default_rng(0).permutation(order)
    if labels is not None and labels.size == count:
        order = order[labels.ravel()[order].argsort(kind="stable")]
    drawn = np.zeros(count, bool)
    drawn[order] = np.diff(np.floor(np.arange(count + 1) * share + 0.5)) > 0
    return drawn


def digests_of(rows: Iterable[bytes]) -> Array:
    """Equal rows are told apart by their turn, since coarse data has them on both sides."""
    import pandas as pd

    joined = b"".join(hashlib.blake2b(each, digest_size=8).digest() for each in rows)
    digests = pd.Series(np.frombuffer(joined, np.uint64))
    return digests.to_numpy() + digests.groupby(digests).cumcount().to_numpy(np.uint64)


def _rows_at(data: Any, places: Array) -> Any:
    if isinstance(data, tuple):
        columns = (each if hasattr(each, "shape") else np.asarray(each) for each in data)
        return tuple(_rows_at(each, places) for each in columns)
    if hasattr(data, "iloc"):
        return data.iloc[places]
    return data.select(places) if hasattr(data, "features") else data[places.tolist()]


def _sorted(index: Any) -> Array:
    return np.asarray(index.map(str).argsort() if index.dtype == object else index.argsort())
