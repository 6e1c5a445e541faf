"""Rows of random values, for trying a pipeline without data."""

import os
import secrets

import numpy as np

from labkit.dataset import blocks, config
from labkit.dataset.arguments import Names, as_names, as_workers, is_left_out
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import generator
from labkit.dataset.row_choice import sampled
from labkit.dataset.schema import Schema, SchemaColumn
from labkit.dataset.sources import ArraySource
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_MOST_ROWS, _MOST_COLUMNS, _LONGEST_AXIS = 1024, 4, 32


class RandomDataset(Dataset):
    """Uniform values in a schema's columns: any integer of the type, or a float in [0, 1).

    What is not given is drawn too: the number of rows, each length of −1, and without a schema
    the columns `c0`, `c1` and so on. The rows are drawn once, and kept in memory.
    """

    def __init__(
        self,
        total_rows: int | None = None,
        schema: Schema | str | os.PathLike[str] | None = None,
        columns_list: Names = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        cache: DatasetCache | None = None,
        shuffle: bool | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
    ) -> None:
        owner = "RandomDataset"
        check_cache(owner, cache)
        as_workers(owner, num_parallel_workers)
        seed = config.get_seed()
        random = generator((secrets.randbits(64) if seed is None else seed,), config.next_ordinal())
        names = None if is_left_out(columns_list) else as_names(owner, "columns_list", columns_list)
        if schema is None:
            schema = Schema()
            for name in names or [f"c{n}" for n in range(random.integers(_MOST_COLUMNS) + 1)]:
                schema.add_column(name, "float32", [int(random.integers(_LONGEST_AXIS)) + 1])
        schema = schema if isinstance(schema, Schema) else Schema(schema)
        held = schema._columns
        names = tuple(checks.one_of(owner, "columns_list", name, held) for name in names or held)
        if not names:
            raise ValueError(f"{owner}: the schema has no columns.")
        rows = checks.integer(owner, "total_rows", 0 if total_rows is None else total_rows, 0)
        rows = rows or schema._num_rows or int(random.integers(_MOST_ROWS)) + 1
        data = tuple(
            blocks.to_column([_drawn(held[name], random) for _ in range(rows)]) for name in names
        )
        source = ArraySource(owner, names, data)
        super().__init__(sampled(source, shuffle, num_samples, None, num_shards, shard_id))


def _drawn(column: SchemaColumn, random: np.random.Generator) -> Array:
    lengths = (-1,) if column.shape is None else column.shape
    shape = [random.integers(_LONGEST_AXIS) + 1 if each == -1 else each for each in lengths]
    if column.type == "string":
        raise TypeError(f"RandomDataset: '{column.name}' holds strings, which cannot be drawn.")
    if (dtype := np.dtype(column.type)).kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    # In steps that float16 holds exactly, so that nothing is rounded up to 1.
    values = np.asarray(random.integers(0, 1024, shape) / 1024)
    return np.asarray(values < 0.5 if dtype.kind == "b" else values, dtype)
