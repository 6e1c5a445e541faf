"""Datasets over arrays and over users' Python objects."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset

from labkit.dataset import blocks
from labkit.dataset.blocks import Column
from labkit.dataset.dataset import Dataset, as_names, as_workers
from labkit.dataset.mapping import Map
from labkit.dataset.ordering import Shuffle, Take
from labkit.dataset.plan import Plan
from labkit.dataset.sources import ArraySource, IndexedSource, Source, StreamSource
from labkit.dataset.transforms import TypeCast
from labkit.runtime import checks


class NumpySlicesDataset(Dataset):
    """Rows sliced along the first axis of arrays. It **shuffles by default**.

    Args:
        data: One array or list, a tuple of them, a dict of them by name, or a DataFrame. The data
            is copied.
        column_names: By default the dict's keys, or `column_0`, `column_1` and so on.
        num_samples: Keep this many rows of each pass.
        num_parallel_workers: Accepted; gathering from memory needs no workers.

    >>> NumpySlicesDataset((np.zeros((100, 3), np.float32), np.arange(100)), ["x", "y"]).batch(10)
    Dataset of 10 batches
      x: float32 (10, 3)
      y: int64 (10,)
      plan: NumpySlicesDataset
         -> shuffle
         -> batch(10)
    """

    def __init__(
        self,
        data: Any,
        column_names: Any = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: None = None,
        num_shards: None = None,
        shard_id: None = None,
    ) -> None:
        owner = "NumpySlicesDataset"
        checks.unsupported(owner, sampler=sampler, num_shards=num_shards, shard_id=shard_id)
        as_workers(owner, num_parallel_workers)
        if isinstance(data, Mapping) or hasattr(data, "columns"):
            named = {str(name): values for name, values in data.items()}
        else:
            given = data if isinstance(data, tuple) else (data,)
            named = {f"column_{index}": values for index, values in enumerate(given)}
        names = as_names(
            owner, "column_names", list(named) if column_names is None else column_names
        )
        if len(names) != len(named):
            expected = f"{len(named)} name(s), one for each column of 'data'"
            raise ValueError(checks.complaint(owner, "column_names", expected, column_names))
        if set(names) == named.keys() and names != tuple(named):
            raise ValueError(
                f"{owner}: 'column_names' renames by position, so {list(names)} would swap the "
                f"columns {list(named)}. Reorder 'data' instead."
            )
        super().__init__(sampled(array_source(owner, names, named.values()), shuffle, num_samples))


class GeneratorDataset(Dataset):
    """Rows from your own Python: each is a tuple with a value for each column.

    Args:
        source: An object with `__getitem__` and `__len__`, which is **shuffled by default**; or,
            kept in order, a generator function, an iterable or a generator object.
        column_types: Dtypes to convert the columns to.
        num_parallel_workers: Processes that read an indexable source. A stream can be read only
            in order, by this process.
        python_multiprocessing: False keeps all reading in this process.

    >>> def squares():
    ...     for n in range(3):
    ...         yield n, n * n
    >>> [int(square) for _, square in GeneratorDataset(squares, ["n", "square"])]
    [0, 1, 4]
    """

    def __init__(
        self,
        source: Any,
        column_names: Any = None,
        column_types: Any = None,
        schema: None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: None = None,
        num_shards: None = None,
        shard_id: None = None,
        python_multiprocessing: bool = True,
    ) -> None:
        owner = "GeneratorDataset"
        checks.unsupported(
            owner, schema=schema, sampler=sampler, num_shards=num_shards, shard_id=shard_id
        )
        names = as_names(owner, "column_names", column_names)
        workers = as_workers(owner, num_parallel_workers)
        if not checks.boolean(owner, "python_multiprocessing", python_multiprocessing):
            workers = 1
        rows: Source
        if _can_be_indexed(source):
            rows = IndexedSource(owner, names, source, workers)
        elif callable(source) or (isinstance(source, Iterable) and not isinstance(source, str)):
            rows = StreamSource(owner, names, source)
        else:
            expected = (
                "a generator function, an iterable, or an object with __getitem__ and __len__"
            )
            raise TypeError(checks.complaint(owner, "source", expected, source))
        plan = sampled(rows, shuffle, num_samples)
        if column_types is not None:
            if not isinstance(column_types, list | tuple) or len(column_types) != len(names):
                expected = f"a list of {len(names)} dtype(s)"
                raise ValueError(checks.complaint(owner, "column_types", expected, column_types))
            for name, dtype in zip(names, column_types, strict=True):
                plan = Map(plan, (TypeCast(dtype),), (name,), (name,), 1)
        super().__init__(plan)


def array_source(owner: str, names: tuple[str, ...], columns: Iterable[Any]) -> ArraySource:
    """Copy users' columns, which must be of one length."""
    data = tuple(_as_column(owner, *pair) for pair in zip(names, columns, strict=True))
    if len({len(column) for column in data}) > 1:
        lengths = ", ".join(f"'{n}' has {len(c)}" for n, c in zip(names, data, strict=True))
        raise ValueError(f"{owner}: every column needs the same number of rows, but {lengths}.")
    return ArraySource(owner, names, data)


def sampled(source: Source, shuffle: bool | None, num_samples: int | None) -> Plan:
    """Apply the `shuffle` and `num_samples` arguments that all sources take."""
    plan: Plan = source
    if source.is_indexed if shuffle is None else checks.boolean(source.name, "shuffle", shuffle):
        if not source.is_indexed:
            raise ValueError(
                f"{source.name}: shuffle=True needs a source with __getitem__ and __len__. "
                "For a stream, use dataset.shuffle(buffer_size)."
            )
        plan = Shuffle(plan)
    if num_samples is not None and checks.integer(source.name, "num_samples", num_samples, 0):
        plan = Take(plan, num_samples)
    return plan


def _as_column(owner: str, name: str, values: Any) -> Column:
    origin = f"{owner}: column '{name}'"
    if isinstance(values, list):
        rows = [blocks.as_array(row, origin) for row in values]
        if len({row.shape for row in rows}) > 1:
            return [row.copy() for row in rows]
        return np.array(rows)
    array = blocks.as_array(values, origin)
    if not array.ndim:
        raise TypeError(f"{origin} must be an array or a list, but got {checks.describe(values)}.")
    return array.copy()


def _can_be_indexed(source: Any) -> bool:
    if isinstance(source, str | bytes | Mapping):
        return False
    # A torch IterableDataset inherits a __getitem__ that only raises.
    return not isinstance(source, IterableDataset) and all(
        hasattr(source, method) for method in ("__getitem__", "__len__")
    )
