"""Datasets over arrays and over users' Python objects."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from torch.utils.data import IterableDataset

from labkit.dataset.alignment import aligned
from labkit.dataset.arguments import as_names, as_processes, as_workers, is_left_out
from labkit.dataset.columns import as_column
from labkit.dataset.dataset import Dataset
from labkit.dataset.map_stage import Map
from labkit.dataset.row_choice import sampled
from labkit.dataset.sampled_batches import SampledBatches
from labkit.dataset.schema import Schema
from labkit.dataset.sources import ArraySource, IndexedSource, Source, StreamSource
from labkit.dataset.transforms import TypeCast
from labkit.runtime import checks, strictness
from labkit.runtime.pitfalls import refuse


class NumpySlicesDataset(Dataset):
    """Rows sliced along the first axis of arrays. It **shuffles by default**.

    Args:
        data: One array or list, a tuple of them, a dict of them by name, or a DataFrame. The data
            is copied.
        column_names: By default the dict's keys, or `column_0`, `column_1` and so on.
        num_samples: Keep this many rows of each pass.
        num_parallel_workers: Accepted; gathering from memory needs no workers.

    >>> import numpy as np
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
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        owner = "NumpySlicesDataset"
        as_workers(owner, num_parallel_workers)
        _check_shard(owner, num_shards, shard_id)
        is_empty = isinstance(data, list | tuple) and not data
        strictness.insist(not is_empty, owner, "data", "one or more rows", data, ValueError)
        if isinstance(data, Mapping) or hasattr(data, "columns"):
            own_names = [str(name) for name, _ in data.items()]
            given = tuple(values for _, values in data.items())
        else:
            given = data if isinstance(data, tuple) else (data,)
            own_names = [f"column_{index}" for index in range(len(given))]
        if column_names is None and len(set(own_names)) < len(own_names):
            raise ValueError(
                f"{owner}: the columns {own_names} repeat a name. Rename them with 'column_names'."
            )
        names = as_names(owner, "column_names", own_names if column_names is None else column_names)
        if len(names) != len(given):
            expected = f"{len(given)} name(s), one for each column of 'data'"
            raise ValueError(checks.complaint(owner, "column_names", expected, column_names))
        if set(names) == set(own_names) and names != tuple(own_names):
            refuse(
                f"{owner}: 'column_names' renames by position, so {list(names)} would swap the "
                f"columns {own_names}. Reorder 'data' instead."
            )
        source = array_source(owner, names, aligned(owner, given))
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))
        self.column_names, self.source_len = list(names), source.size()


class GeneratorDataset(Dataset):
    """Rows from your own Python: each is a tuple with a value for each column.

    Args:
        source: An object with `__getitem__` and `__len__`, which is **shuffled by default**; or,
            kept in order, a generator function, an iterable or a generator object.
        column_types: Dtypes to convert the columns to.
        num_parallel_workers: Processes that read an indexable source. A stream can be read only
            in order, by this process.
        python_multiprocessing: False keeps all reading in this process.
        schema: A `Schema` or its file, which gives the columns' names and types.
        batch_sampler: Lists of row numbers, each of which makes one batch, in this process.
        collate_fn: Makes such a batch, from a list of rows for each column. By default they stack.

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
        schema: Schema | str | os.PathLike[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = 1,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        python_multiprocessing: bool = True,
        max_rowsize: int | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        collate_fn: Callable[..., Any] | None = None,
    ) -> None:
        owner = "GeneratorDataset"
        if schema is not None:
            if column_names is not None or column_types is not None:
                raise ValueError(f"{owner}: give either 'schema', or the columns' names and types.")
            held = (schema if isinstance(schema, Schema) else Schema(schema))._columns
            column_names = list(held)
            column_types = [
                None if each.type == "string" else np.dtype(each.type) for each in held.values()
            ]
        elif column_names is None:
            raise ValueError(f"{owner}: give 'column_names', with a name for each value of a row.")
        names = as_names(owner, "column_names", column_names)
        _check_shard(owner, num_shards, shard_id)
        workers = as_processes(owner, num_parallel_workers, python_multiprocessing, max_rowsize)
        rows: Source
        is_table = isinstance(source, Mapping) and all(n in source for n in range(len(source)))
        if is_table or can_be_indexed(source):
            rows = IndexedSource(owner, names, source, workers)
        elif callable(source) or (isinstance(source, Iterable) and not isinstance(source, str)):
            rows = StreamSource(owner, names, source)
        else:
            expected = (
                "a generator function, an iterable, or an object with __getitem__ and __len__"
            )
            raise TypeError(checks.complaint(owner, "source", expected, source))
        if batch_sampler is not None:
            if any(
                each is not None for each in (shuffle, num_samples, sampler, num_shards, shard_id)
            ):
                raise ValueError(
                    f"{owner}: 'batch_sampler' alone chooses the rows and their order."
                )
            rows = SampledBatches(rows, batch_sampler, collate_fn)
        elif collate_fn is not None:
            raise ValueError(f"{owner}: 'collate_fn' needs a 'batch_sampler'.")
        plan = sampled(rows, shuffle, num_samples, sampler, num_shards, shard_id)
        if not is_left_out(column_types):
            expected = f"a list of {len(names)} dtype(s)"
            if not isinstance(column_types, list | tuple):
                raise TypeError(checks.complaint(owner, "column_types", expected, column_types))
            if len(column_types) != len(names):
                raise ValueError(checks.complaint(owner, "column_types", expected, column_types))
            for name, dtype in zip(names, column_types, strict=True):
                if dtype is not None or schema is None:
                    plan = Map(plan, (TypeCast(dtype),), (name,), (name,), 1)
        super().__init__(plan)
        self.source, self.column_names = source, list(names)

    @functools.cached_property
    def source_len(self) -> int:
        """The length of the source, or −1 if it has none."""
        return len(self.source) if isinstance(self.source, Sized) else -1


class PaddedDataset(Dataset):
    """Filler rows, each a dict by column, to add to a dataset so that its shards come out even.

    >>> from labkit.dataset import DistributedSampler
    >>> rows = NumpySlicesDataset({"x": [1, 2, 3]}, shuffle=False) + PaddedDataset([{"x": -1}])
    >>> rows.use_sampler(DistributedSampler(2, 1, shuffle=False))
    >>> [int(x) for (x,) in rows]
    [2, -1]
    """

    def __init__(self, padded_samples: Sequence[Mapping[str, Any]]) -> None:
        owner, rows = "PaddedDataset", padded_samples
        if not isinstance(rows, list | tuple) or not all(isinstance(r, Mapping) for r in rows):
            raise TypeError(checks.complaint(owner, "padded_samples", "a list of dicts", rows))
        if not rows or any(row.keys() != rows[0].keys() for row in rows):
            expected = "one or more dicts with the same keys"
            raise ValueError(checks.complaint(owner, "padded_samples", expected, rows))
        names = as_names(owner, "padded_samples", list(rows[0]))
        super().__init__(array_source(owner, names, ([row[n] for row in rows] for n in names)))
        self._plan.has_filler = True


def array_source(owner: str, names: tuple[str, ...], columns: Iterable[Any]) -> ArraySource:
    """Copy users' columns, which must be of one length."""
    data = tuple(
        as_column(f"{owner}: column '{name}'", values)
        for name, values in zip(names, columns, strict=True)
    )
    if len({len(column) for column in data}) > 1:
        lengths = ", ".join(f"'{n}' has {len(c)}" for n, c in zip(names, data, strict=True))
        raise ValueError(f"{owner}: every column needs the same number of rows, but {lengths}.")
    return ArraySource(owner, names, data)


def _check_shard(owner: str, num_shards: int | None, shard_id: int | None) -> None:
    if (num_shards is None) != (shard_id is None):  # For files, MindSpore raises a RuntimeError.
        raise ValueError(f"{owner}: give both 'num_shards' and 'shard_id', or neither.")


def can_be_indexed(source: Any) -> bool:
    if isinstance(source, str | bytes | Mapping):
        return False
    # A torch IterableDataset inherits a __getitem__ that only raises.
    return not isinstance(source, IterableDataset) and all(
        hasattr(source, method) for method in ("__getitem__", "__len__")
    )
