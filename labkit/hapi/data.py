"""Paddle's arguments for batching, applied to each kind of data."""

import dataclasses
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from torch.utils.data import DataLoader, IterableDataset

from labkit.core.cell import Cell
from labkit.dataset.blocks import as_array
from labkit.dataset.dataset import Dataset
from labkit.dataset.loaders import GeneratorDataset, can_be_indexed
from labkit.dataset.order_stages import Shuffle
from labkit.dataset.row_choice import STREAM_WINDOW, sampled
from labkit.dataset.sources import ArraySource
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.train.data import feeds
from labkit.train.data.arguments import Receiver


@dataclasses.dataclass(frozen=True)
class Batching:
    owner: str
    network: Cell
    batch_size: int | None
    num_workers: int
    drop_last: bool = False
    shuffle: bool = False

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            checks.integer(self.owner, "batch_size", self.batch_size, 1)
        checks.integer(self.owner, "num_workers", self.num_workers, 0)
        checks.boolean(self.owner, "drop_last", self.drop_last)
        checks.boolean(self.owner, "shuffle", self.shuffle)

    def batches(self, name: str, data: Any) -> Any:
        """Return rows in batches, and data that makes its own batches as it is."""
        size, narrow = self.batch_size or 1, feeds.computes_in_single_precision(self.network)
        if isinstance(data, IterableDataset):
            return DataLoader(data, size, num_workers=self.num_workers, drop_last=self.drop_last)
        columns = (data,) if feeds.is_array(data) else data
        if feeds.are_arrays(columns):
            arrays = tuple(
                _narrowed(c, narrow) for c in feeds.as_columns(self.owner, name, columns)
            )
            rows = Dataset(
                sampled(ArraySource(name, _names(len(arrays)), arrays), self.shuffle, None)
            )
        elif isinstance(data, Dataset) and not data._is_batched:
            window = None if data._plan.is_indexed else STREAM_WINDOW
            rows = Dataset(Shuffle(data._plan, window)) if self.shuffle else data
        elif is_indexable(data) or (isinstance(data, list) and self.batch_size is not None):
            rows = indexed_rows(self.owner, data, self.network, self.shuffle, self.num_workers)
        else:
            return data if isinstance(data, Dataset) else feeds.as_batches(self.owner, name, data)
        return rows.batch(size, drop_remainder=self.drop_last)


def steps_in(batches: Any, network: Cell) -> int | None:
    if isinstance(batches, Dataset):
        return batches._plan.size()
    return feeds.IterableFeed(batches, Receiver(network)).steps


def is_indexable(data: Any) -> bool:
    """Tell a user's dataset of rows from arrays, a list of batches and labkit's own datasets."""
    is_other = isinstance(data, list | tuple | Dataset) or feeds.is_array(data)
    return not is_other and can_be_indexed(data)


def indexed_rows(owner: str, data: Any, network: Cell, shuffle: bool, workers: int = 0) -> Dataset:
    if not len(data):
        raise ValueError(f"{owner}: the dataset is empty.")
    rows = _FlatRows(owner, data, network)
    names = _names(len(rows[0]))
    return GeneratorDataset(rows, names, num_parallel_workers=max(workers, 1), shuffle=shuffle)


def warn_if_unused(owner: str, name: str, **is_given: bool) -> None:
    """Paddle passes over these for a loader, so they are no error."""
    if unused := [argument for argument, given in is_given.items() if given]:
        warnings.warn(
            f"{owner}: '{name}' makes its own batches, so {', '.join(unused)} cannot apply to it.",
            stacklevel=3,
        )


class FirstBatches(feeds.Feed):
    """A feed that ends for good after so many batches, over all its epochs."""

    def __init__(self, feed: feeds.Feed, count: int) -> None:
        self._feed, self.left = feed, count
        self.steps = count if feed.is_endless else feed.steps and min(feed.steps, count)
        self.last_steps = self.steps and count % self.steps
        for name in ("repeats", "restarts", "advice", "generators", "seed", "data"):
            setattr(self, name, getattr(feed, name))

    def source_rows(self, epoch: int, position: int) -> Any:
        return self._feed.source_rows(epoch, position)

    def batches(self, epoch: int) -> Iterator[list[Any]]:
        for batch in itertools.islice(self._feed.batches(epoch), self.left):
            self.left -= 1
            yield batch


class _FlatRows:
    """Each row as a flat tuple of arrays, as Paddle reads `((image, mask), label)`."""

    def __init__(self, owner: str, data: Any, network: Cell) -> None:
        self._owner, self._data, self._receiver = owner, data, Receiver(network, has_label=None)
        self._narrow = feeds.computes_in_single_precision(network)

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, position: int) -> tuple[Array, ...]:
        fields = _fields(tuple(self._receiver.columns(self._owner, self._data[position])))
        origin = f"{self._owner}: row {position}"
        return tuple(_narrowed(as_array(field, origin), self._narrow) for field in fields)


def _fields(value: Any) -> list[Any]:
    """A list of plain numbers is one field."""
    is_nest = isinstance(value, tuple) or (
        isinstance(value, list) and any(feeds.is_array(each) and each.shape for each in value)
    )
    return [field for each in value for field in _fields(each)] if is_nest else [value]


def _narrowed(array: Array, narrow: bool) -> Array:
    return array.astype(np.float32) if narrow and array.dtype == np.float64 else array


def _names(count: int) -> list[str]:
    return [f"column_{index}" for index in range(count)]
