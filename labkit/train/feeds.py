"""Batches for a run, from a dataset, from arrays, or from any iterable such as a DataLoader."""

import abc
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree

from labkit.core.cell import Cell
from labkit.core.conversion import sent_ahead, share_array
from labkit.core.tensor import Tensor, wrap
from labkit.dataset import planner
from labkit.dataset.blocks import as_array
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import Draws
from labkit.dataset.ordering import Chosen, Repeat
from labkit.dataset.row_choice import sampled
from labkit.dataset.sources import ArraySource
from labkit.runtime import checks, dtypes
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import compute_device

DEFAULT_BATCH_SIZE = 32
_LABEL_KEYS = ("label", "labels", "target", "targets", "y")
_RESIDENT_SHARE_OF_FREE_MEMORY = 0.1


class Feed(abc.ABC):
    """The batches of each epoch, as labkit tensors on the compute device."""

    steps: int | None  # In one epoch, if that is known.
    repeats = 1  # How often an epoch goes through the rows.
    is_endless = False
    restarts = True
    advice = ""  # Added to an error in the first step.

    # What decides the batches, beside the epoch and the global generators.
    seed: int | None = None
    generators: Sequence[torch.Generator] = ()
    can_jump = False  # Whether `batches_from` passes over batches without reading them.

    def has_workers(self) -> bool:
        """Persistent workers draw a seed when they start, which shifts the shuffle after it."""
        return False

    def set_workers(self, are_running: bool) -> None:
        return None

    @abc.abstractmethod
    def batches(self, epoch: int) -> Iterator[list[Any]]:
        """Yield the batches of an epoch, counted from 0."""

    def batches_from(self, epoch: int, first: int) -> Iterator[list[Any]]:
        return itertools.islice(self.batches(epoch), first, None)


class DatasetFeed(Feed):
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._device = compute_device()
        plan = dataset._plan
        self.steps = plan.size()
        self.is_endless, self.can_jump = plan.is_endless, plan.is_indexed
        self.seed = dataset._draws(0).order[0]
        self.repeats = math.prod(
            each.count or 1 for each in plan.chain() if isinstance(each, Repeat)
        )
        if not dataset._is_batched:
            self.advice = "The dataset is not batched; it may need .batch(32)."
        self._resident = None
        if self._device.type == "cuda":
            free_bytes, _ = torch.cuda.mem_get_info(self._device)
            most_bytes = int(free_bytes * _RESIDENT_SHARE_OF_FREE_MEMORY)
            self._resident = planner.make_resident(plan, self._device, most_bytes)

    def batches(self, epoch: int) -> Iterator[list[Any]]:
        draws = self._draws(epoch)
        if self._resident is None:
            rows = planner.device_rows(self._dataset._plan, draws, self._device)
        else:
            rows = self._resident.rows(draws)
        return map(list, rows)

    def batches_from(self, epoch: int, first: int) -> Iterator[list[Any]]:
        plan = self._dataset._plan
        if self._resident is not None or not plan.is_indexed:
            return super().batches_from(epoch, first)
        rest = Chosen(plan, np.arange(first, plan.size()))
        return map(list, planner.device_rows(rest, self._draws(epoch), self._device))

    def _draws(self, epoch: int) -> Draws:
        assert self.seed is not None
        key = self.seed, epoch
        return dataclasses.replace(self._dataset._draws(epoch), order=key, augment=key)


class IterableFeed(Feed):
    def __init__(self, batches: Iterable[Any], network: Cell) -> None:
        self._batches = batches
        self._network = network
        self.generators = generators_of(batches)
        self.restarts = not isinstance(batches, Iterator)
        try:
            self.steps = len(batches) if isinstance(batches, Sized) else None
        except TypeError:  # A DataLoader over a stream.
            self.steps = None

    def has_workers(self) -> bool:
        return getattr(self._batches, "_iterator", None) is not None

    def set_workers(self, are_running: bool) -> None:
        loader = self._batches
        if isinstance(loader, torch.utils.data.DataLoader) and loader.persistent_workers:
            if are_running:
                iter(loader)
            else:
                loader._iterator = None

    def batches(self, epoch: int) -> Iterator[list[Any]]:
        narrow = computes_in_single_precision(self._network)
        for batch in self._batches:
            yield [as_input(column, narrow) for column in columns_of("Model", batch)]


class FeedOver(Feed):
    """Passes another feed's batches on, changed in some way."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self.repeats, self.is_endless, self.restarts = feed.repeats, feed.is_endless, feed.restarts
        self.advice, self.seed, self.generators = feed.advice, feed.seed, feed.generators
        self.steps, self.can_jump = feed.steps, feed.can_jump

    def has_workers(self) -> bool:
        return self._feed.has_workers()

    def set_workers(self, are_running: bool) -> None:
        self._feed.set_workers(are_running)

    def batches(self, epoch: int) -> Iterator[list[Any]]:
        return self.batches_from(epoch, 0)

    def _inner_batches(self, epoch: int, first: int) -> Iterator[list[Any]]:
        feed = self._feed
        feed.seed = self.seed  # A resumed run sets it.
        return feed.batches_from(epoch, first) if first else feed.batches(epoch)


def as_feed(
    owner: str, name: str, data: Any, network: Cell, batch_size: int | None, shuffle: bool
) -> Feed:
    """Return the feed for one of Model's data arguments, which must hold at least one batch."""
    feed: Feed
    if isinstance(data, Feed):
        feed = data
    elif are_arrays(data):
        feed = DatasetFeed(_batched_arrays(owner, name, data, network, batch_size, shuffle))
    elif isinstance(data, Dataset):
        feed = DatasetFeed(data)
    else:
        feed = IterableFeed(as_batches(owner, name, data), network)
    if feed.steps == 0:
        raise ValueError(
            f"{owner}: '{name}' has no batches. It is empty, or smaller than one batch whose "
            "remainder is dropped."
        )
    return feed


def are_arrays(data: Any) -> bool:
    """Tell whole columns, such as (x, y), from a list of batches."""
    is_list_of_arrays = isinstance(data, list) and all(map(_is_array, data))
    return (isinstance(data, tuple) or is_list_of_arrays) and len(data) > 0


def inputs_in(data: Any) -> Sequence[Any]:
    """Return the arrays of a tuple such as (x, y); for other kinds of data, nothing."""
    return data if are_arrays(data) else ()


def check_is_one_batch(inputs: Sequence[Any]) -> None:
    if any(isinstance(each, Dataset | torch.utils.data.DataLoader) for each in inputs):
        raise TypeError(
            "Model.predict takes one batch. For a whole dataset, write "
            "np.concatenate([model.predict(x) for x, _ in dataset])."
        )


def as_columns(owner: str, name: str, data: Any) -> list[Array]:
    """Check a tuple of arrays such as (x, y)."""
    columns = [as_array(column, f"{owner}: '{name}'") for column in data]
    if not all(column.ndim for column in columns) or len({len(c) for c in columns}) > 1:
        raise ValueError(
            f"{owner}: the arrays of '{name}' need the same number of rows, but have the shapes "
            f"{', '.join(str(column.shape) for column in columns)}."
        )
    if any(column.dtype.kind in "US" for column in columns):
        raise TypeError(
            f"{owner}: '{name}' must hold numbers, but holds text. Number the classes first, "
            "as with np.unique(labels, return_inverse=True)."
        )
    return columns


def as_batches(owner: str, name: str, data: Any) -> Iterable[Any]:
    """Check data that is neither arrays nor a Dataset."""
    if isinstance(data, torch.utils.data.Dataset) and not isinstance(data, Iterable):
        raise TypeError(f"{owner}: '{name}' is a torch Dataset. Wrap it in a DataLoader.")
    if not _holds_batches(data):
        expected = "a Dataset, a torch DataLoader, or a tuple of arrays such as (x, y)"
        raise TypeError(checks.complaint(owner, name, expected, data))
    return data


def columns_of(owner: str, batch: Any) -> Sequence[Any]:
    """Return the parts of a DataLoader's batch, with the label last."""
    if isinstance(batch, Mapping):
        return _label_last(owner, batch)
    return batch if isinstance(batch, tuple | list) else [batch]


def generators_of(loader: Any) -> list[torch.Generator]:
    """A DataLoader may shuffle with a generator of its own."""
    if not isinstance(loader, torch.utils.data.DataLoader):
        return []
    holders = loader, loader.sampler, getattr(loader.batch_sampler, "sampler", None)
    found = (getattr(holder, "generator", None) for holder in holders)
    return [each for each in found if isinstance(each, torch.Generator)]


def rows_in(batch: Sequence[Any]) -> int:
    return next((each.shape[0] for each in batch if getattr(each, "ndim", 0)), 1)


def check_batch_size_is_used(owner: str, batch_size: int | None, *datasets: Any) -> None:
    if batch_size is not None and not any(map(are_arrays, datasets)):
        raise ValueError(
            f"{owner}: 'batch_size' applies only to a tuple of arrays. A Dataset or a DataLoader "
            "makes its own batches."
        )


def computes_in_single_precision(network: Cell) -> bool:
    kinds = {parameter.dtype for parameter in network.get_parameters()}
    return dtypes.float32 in kinds and dtypes.float64 not in kinds


def as_input(value: Any, narrow: bool) -> Any:
    """Put arrays and torch tensors on the device. With `narrow`, float64 becomes float32."""
    if isinstance(value, tuple | list | dict):
        return pytree.tree_map(lambda leaf: as_input(leaf, narrow), value, is_leaf=_is_array)
    if isinstance(value, Tensor) or not _is_array(value):
        return value
    # Arrays are copied, since a network may write to its input.
    data = (
        value
        if isinstance(value, torch.Tensor)
        else share_array(as_array(value, "The input").copy())
    )
    dtype = torch.float32 if narrow and data.dtype is torch.float64 else None
    return wrap(sent_ahead(data.to(dtype=dtype), compute_device()))


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and hasattr(value, "shape")


def _holds_batches(data: Any) -> bool:
    if isinstance(data, list):
        return all(isinstance(batch, tuple | list | Mapping) for batch in data)
    return isinstance(data, Iterable) and not (isinstance(data, str | Mapping) or _is_array(data))


def _label_last(owner: str, batch: Mapping[str, Any]) -> list[Any]:
    labels = [key for key in batch if key in _LABEL_KEYS]
    if len(labels) != 1 and len(batch) > 1:
        raise ValueError(
            f"{owner}: a batch that is a dict needs one key among {', '.join(_LABEL_KEYS)} to mark "
            f"its label, but has the keys {list(batch)}. Or give tuples, with the label last."
        )
    return [batch[key] for key in sorted(batch, key=labels.__contains__)]


def _batched_arrays(
    owner: str, name: str, data: Any, network: Cell, batch_size: int | None, shuffle: bool
) -> Dataset:
    columns = as_columns(owner, name, data)
    if computes_in_single_precision(network):  # NumPy's default type is not the network's.
        columns = [c.astype(np.float32) if c.dtype == np.float64 else c for c in columns]
    source = ArraySource(name, [f"column_{i}" for i in range(len(columns))], tuple(columns))
    size = DEFAULT_BATCH_SIZE if batch_size is None else batch_size
    size = checks.integer(owner, "batch_size", size, 1)
    return Dataset(sampled(source, shuffle, None)).batch(size)
