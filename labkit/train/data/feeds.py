"""Batches for a run, from a dataset, from arrays, or from any iterable such as a DataLoader."""

import abc
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from typing import Any

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.core.conversion import share_array
from labkit.core.tensor import Tensor, wrap
from labkit.dataset import planner, provenance
from labkit.dataset.alignment import aligned
from labkit.dataset.blocks import as_array
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import COUNTING_DRAWS, Draws
from labkit.dataset.order_stages import Chosen, Repeat, Shuffle
from labkit.dataset.plan import Plan
from labkit.dataset.row_choice import sampled
from labkit.dataset.sources import ArraySource
from labkit.runtime import checks, dtypes
from labkit.runtime.devices import free_memory, is_gpu, sent
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import generators_restored
from labkit.runtime.settings import compute_device, is_served
from labkit.runtime.torch_internals import pytree, set_workers, workers_of
from labkit.train.data.arguments import LABEL_KEYS, Receiver
from labkit.train.data.loaders import collates_in_order, generators_of, with_rows
from labkit.train.data.records import Collator, is_of_hugging_face

DEFAULT_BATCH_SIZE = 32
REMEMBERED_BATCHES = 512  # For so many of its latest, a DataLoader's feed knows the rows.
_RESIDENT_SHARE_OF_FREE_MEMORY = 0.1


class Feed(abc.ABC):
    """The batches of each epoch, as labkit tensors on the compute device."""

    steps: int | None  # In one epoch, if that is known.
    last_steps: int | None = None  # In a run's last epoch, if that is cut short.
    repeats = 1  # How often an epoch goes through the rows.
    is_endless = False
    restarts = True
    is_secret = False  # Which rows a batch holds, and how many, must not be kept.
    usual_rows: int | None = None  # In a batch, if the first does not tell.
    advice = ""  # Added to an error in the first step.
    data: Any = None  # What the batches are made of: a Dataset, a DataLoader or another iterable.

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

    def source_rows(self, epoch: int, position: int) -> Array | None:
        """Return where the rows of a batch stand in the user's data."""
        return None


class DatasetFeed(Feed):
    def __init__(self, dataset: Dataset, arrange: Callable[[Any], list[Any]] = list) -> None:
        self.data = self._dataset = dataset
        self.arrange = arrange
        self._device = compute_device()
        plan = dataset._plan
        self.steps = plan.size()
        self.is_endless, self.can_jump = plan.is_endless, plan.is_indexed
        self.seed = dataset._draws(0).order[0]
        self.repeats = math.prod(
            each.count or 1 for each in plan.chain() if isinstance(each, Repeat)
        )
        self._found_for: tuple[int | None, int] | None = None
        self._find: Callable[[int], Array | None] | None = None
        self._resident = None
        if is_gpu(self._device):
            most_bytes = int(free_memory(self._device) * _RESIDENT_SHARE_OF_FREE_MEMORY)
            self._resident = planner.make_resident(plan, self._device, most_bytes)

    def batches(self, epoch: int) -> Iterator[list[Any]]:
        draws = self._draws(epoch)
        if self._resident is None:
            rows = planner.device_rows(self._dataset._plan, draws, self._device)
        else:
            rows = self._resident.rows(draws)
        return map(self.arrange, rows)

    def batches_from(self, epoch: int, first: int) -> Iterator[list[Any]]:
        plan = self._dataset._plan
        if self._resident is not None or not plan.is_indexed:
            return super().batches_from(epoch, first)
        rest = Chosen(plan, np.arange(first, plan.size()))
        return map(self.arrange, planner.device_rows(rest, self._draws(epoch), self._device))

    def source_rows(self, epoch: int, position: int) -> Array | None:
        key = self.seed, epoch
        if key != self._found_for:  # Making one shuffles all the numbers.
            self._find = provenance.row_finder(self._dataset._plan, self._draws(epoch))
            self._found_for = key
        return None if self._find is None else self._find(position)

    def _draws(self, epoch: int) -> Draws:
        assert self.seed is not None
        key = self.seed, epoch
        return dataclasses.replace(self._dataset._draws(epoch), order=key, augment=key)


class IterableFeed(Feed):
    def __init__(self, batches: Iterable[Any], receiver: Receiver) -> None:
        self.data = self._batches = batches
        self._receiver = receiver
        self.generators = generators_of(batches)
        self._rows: dict[tuple[int, int], Array] = {}  # Of the latest batches.
        # MindSpore's Model takes an object that is its own iterator, and resets it after a pass.
        self._reset = getattr(batches, "reset", None) if isinstance(batches, Iterator) else None
        self._open_pass: object | None = None
        self.restarts = self._reset is not None or not isinstance(batches, Iterator)
        count = getattr(batches, "get_dataset_size", lambda: None)
        try:
            self.steps = len(batches) if isinstance(batches, Sized) else count()
        except TypeError:  # A DataLoader over a stream.
            self.steps = None

    def has_workers(self) -> bool:
        return workers_of(self._batches) is not None

    def set_workers(self, are_running: bool) -> None:
        loader = self._batches
        if isinstance(loader, torch.utils.data.DataLoader) and loader.persistent_workers:
            if are_running:
                iter(loader)
            else:
                set_workers(loader, None)

    def batches(self, epoch: int) -> Iterator[list[Any]]:
        narrow = computes_in_single_precision(self._receiver.callee)
        loader: Any = self._batches
        is_ours = isinstance(getattr(loader, "collate_fn", None), Collator)
        if is_ours and is_of_hugging_face(loader.dataset, ["IterableDataset"]):
            loader.dataset.set_epoch(epoch)  # Or its shuffle would be the same each time.
        self._end_pass(self._open_pass)
        self._open_pass = this_pass = object()
        try:
            for position, (batch, rows) in enumerate(with_rows(self._batches)):
                if rows is not None:
                    self._rows[epoch, position] = rows
                    if len(self._rows) > REMEMBERED_BATCHES:
                        del self._rows[next(iter(self._rows))]
                yield [as_input(each, narrow) for each in self._receiver.columns("Model", batch)]
        finally:
            self._end_pass(this_pass)

    def _end_pass(self, ended: object | None) -> None:
        """A pass that was abandoned may be closed only while a later one runs."""
        if ended is not None and ended is self._open_pass:
            self._open_pass = None
            if self._reset is not None:
                self._reset()

    def source_rows(self, epoch: int, position: int) -> Array | None:
        rows = self._rows.get((epoch, position))
        return rows if rows is None or len(rows) == 1 or self._keeps_order else None

    @functools.cached_property
    def _keeps_order(self) -> bool:
        return collates_in_order(self._batches)


def as_feed(
    owner: str, name: str, data: Any, receiver: Receiver, batch_size: int | None, shuffle: bool
) -> Feed:
    """Return the feed for one of Model's data arguments, which must hold at least one batch."""
    feed: Feed
    if isinstance(data, Feed):
        feed = data
    elif are_arrays(data):
        rows = _rows_of_arrays(owner, name, data, receiver.callee, shuffle)
        feed = DatasetFeed(_in_batches(owner, rows, batch_size))
    elif isinstance(data, Dataset):
        feed = _feed_of_dataset(owner, name, in_order_for(receiver, data), receiver, batch_size)
    else:
        feed = IterableFeed(as_batches(owner, name, data), receiver)
    if feed.steps == 0:
        raise ValueError(
            f"{owner}: '{name}' has no batches. It is empty, or smaller than one batch whose "
            "remainder is dropped."
        )
    return feed


def are_arrays(data: Any) -> bool:
    """Tell whole columns, such as (x, y), from a list of batches."""
    is_list_of_arrays = isinstance(data, list) and all(map(is_array, data))
    return (isinstance(data, tuple) or is_list_of_arrays) and len(data) > 0


def inputs_in(data: Any) -> Sequence[Any]:
    """Return the arrays of a tuple such as (x, y); for other kinds of data, nothing."""
    return data if are_arrays(data) else ()


def as_columns(owner: str, name: str, data: Any) -> list[Array]:
    """Check a tuple of arrays such as (x, y)."""
    columns = [as_array(column, f"{owner}: '{name}'") for column in aligned(owner, data)]
    if not all(column.ndim for column in columns) or len({len(c) for c in columns}) > 1:
        raise ValueError(
            f"{owner}: the arrays of '{name}' need the same number of rows, but have the shapes "
            f"{', '.join(str(column.shape) for column in columns)}."
        )
    if any(column.dtype.kind in "US" for column in columns):
        raise TypeError(
            f"{owner}: '{name}' must hold numbers, but holds text. Only the labels may be "
            "text, and only if those that the model trained on were."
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


def in_order_for(receiver: Receiver, data: Dataset) -> Dataset:
    """Go by the columns' names where they are the network's. MindSpore goes by position alone."""
    if is_served():
        return data
    names = list(data._plan.columns)
    marked = [name for name in names if name in LABEL_KEYS and name not in receiver.names]
    is_elsewhere = len(marked) == 1 and names[-1] not in LABEL_KEYS
    label = (marked if is_elsewhere else names[-1:]) if receiver.has_label else []
    inputs = [name for name in names if name not in label]
    if receiver.knows(inputs):
        inputs.sort(key=receiver.names.index)
        return data if [*inputs, *label] == names else data.project([*inputs, *label])
    if receiver.has_label and is_elsewhere and (marked != ["y"] or len(names) == 2):
        raise ValueError(
            f"Model: the last column, '{names[-1]}', would be the label, and '{marked[0]}' an "
            f"input. Put the label last, with project({[*inputs, *label]}). If it is meant so, "
            f"rename '{marked[0]}'."
        )
    return data


def looks_batched(plan: Plan) -> bool:
    """Tell a source that yields whole batches from one that yields rows with one-hot labels."""
    with generators_restored():
        first = list(itertools.islice(plan.blocks(COUNTING_DRAWS, 1), 8))
    items = [[column[0] for column in block] for block in first]
    if not items or any(len({np.shape(value)[:1] for value in item}) > 1 for item in items):
        return False
    labels = [np.asarray(item[-1]) for item in items]
    if labels[0].size <= 1 or labels[0].dtype.kind in "US":
        return False
    return not all(label.ndim == 1 and np.isclose(label.sum(), 1) for label in labels)


def takes_rows(data: Any) -> bool:
    """Tell data that a batch size applies to."""
    return are_arrays(data) or (isinstance(data, Dataset) and not data._is_batched)


def checked_batch_size(owner: str, batch_size: int | None) -> int:
    size = DEFAULT_BATCH_SIZE if batch_size is None else batch_size
    return checks.integer(owner, "batch_size", size, 1)


def check_batch_size_is_used(owner: str, batch_size: int | None, *datasets: Any) -> None:
    if batch_size is not None and not any(map(takes_rows, datasets)):
        raise ValueError(
            f"{owner}: 'batch_size' applies only to arrays, and to a Dataset of single rows. This "
            "data makes its own batches."
        )


def computes_in_single_precision(network: Cell) -> bool:
    kinds = {parameter.dtype for parameter in network.get_parameters()}
    return dtypes.float32 in kinds and dtypes.float64 not in kinds


def as_input(value: Any, narrow: bool) -> Any:
    """Put arrays and torch tensors on the device. With `narrow`, float64 becomes float32."""
    if isinstance(value, tuple | list | dict):
        return pytree.tree_map(lambda leaf: as_input(leaf, narrow), value, is_leaf=is_array)
    if isinstance(value, Tensor) or not is_array(value):
        return value
    # Arrays are copied, since a network may write to its input.
    data = (
        value
        if isinstance(value, torch.Tensor)
        else share_array(as_array(value, "The input").copy())
    )
    dtype = torch.float32 if narrow and data.dtype is torch.float64 else None
    return wrap(sent(data, compute_device(), dtype))


def is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and hasattr(value, "shape")


def _holds_batches(data: Any) -> bool:
    if isinstance(data, list):
        return all(isinstance(batch, tuple | list | Mapping) for batch in data)
    return isinstance(data, Iterable) and not (isinstance(data, str | Mapping) or is_array(data))


def _rows_of_arrays(owner: str, name: str, data: Any, network: Cell, shuffle: bool) -> Dataset:
    columns = as_columns(owner, name, data)
    if computes_in_single_precision(network):  # NumPy's default type is not the network's.
        columns = [c.astype(np.float32) if c.dtype == np.float64 else c for c in columns]
    source = ArraySource(name, [f"column_{i}" for i in range(len(columns))], tuple(columns))
    if (rows := getattr(data, "rows", None)) is None:
        return Dataset(sampled(source, shuffle, None))
    return Dataset(Shuffle(Chosen(source, rows)) if shuffle else Chosen(source, rows))


def _in_batches(owner: str, rows: Dataset, batch_size: int | None) -> Dataset:
    return rows.batch(checked_batch_size(owner, batch_size))


def _feed_of_dataset(
    owner: str, name: str, data: Dataset, receiver: Receiver, batch_size: int | None
) -> Feed:
    advice = ""
    if not data._is_batched and (batch_size is not None or _holds_rows(owner, name, data)):
        data = _in_batches(owner, data, batch_size)
        advice = "The dataset's rows were batched. If each is a batch already, pass list(dataset)."
    elif not data._is_batched:
        advice = "The dataset's rows were taken for whole batches. If not, pass 'batch_size'."
    count = len(data._plan.columns) - bool(receiver.has_label)
    names = data._plan.columns[:count]

    def by_name(row: Sequence[Any]) -> list[Any]:
        return [*receiver.positional(dict(zip(names, row, strict=False))), *row[count:]]

    feed = DatasetFeed(data, by_name if receiver.needs_keywords(names) else list)
    feed.advice = advice
    return feed


def _holds_rows(owner: str, name: str, data: Dataset) -> bool:
    """Tell whether a dataset without `batch` needs one. MindSpore takes each row for a batch."""
    if is_served():
        return False
    if not looks_batched(data._plan):
        return True
    with generators_restored():
        first = next(data._plan.blocks(COUNTING_DRAWS, 1))
    inputs, labels = np.shape(first[0][0]), np.shape(first[-1][0])
    if len(inputs) > 1:
        if data._plan.chain()[0].runs_user_code and inputs != labels:
            return False  # A generator that makes its own batches.
        raise ValueError(
            f"{owner}: '{name}' is not batched, and its rows, of the shapes "
            f"{inputs} and {labels}, may be single examples or whole batches. For the first pass "
            "'batch_size', and for the second list(dataset)."
        )
    return True
