"""A dataset over MindRecord files."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.arguments import Shuffle, as_workers, insist_on, is_left_out
from labkit.dataset.blocks import Block
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import Draws
from labkit.dataset.files.folders import as_file
from labkit.dataset.files.spans import RowFile, SpannedSource
from labkit.dataset.plan import Reader
from labkit.dataset.row_choice import sampled
from labkit.formats.mindrecord.rows import Field, Fields
from labkit.formats.mindrecord.shards import Shard, as_paths, open_shards, wanted_fields
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_OWNER = "MindDataset"
_Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class MindDataset(Dataset):
    """The rows of MindRecord files, with a column for each field. It **shuffles by default**.

    A `bytes` field comes as a uint8 vector.

    Args:
        dataset_files: One file, which stands for all shards written with it; or a list of files.
        columns_list: The fields to read, in this order. By default all, sorted by name.
        num_parallel_workers: Processes that read the rows and run the steps after them.
        padded_sample: A row, as a dict, that is added `num_padded` times so that the rows divide
            evenly among `num_shards`.
        dataset_file: MindSpore 1's name for `dataset_files`.
    """

    def __init__(
        self,
        dataset_files: _Files | None = None,
        columns_list: Sequence[str] | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        sampler: Any = None,
        padded_sample: Mapping[str, Any] | None = None,
        num_padded: int | None = None,
        num_samples: int | None = None,
        cache: DatasetCache | None = None,
        *,
        dataset_file: _Files | None = None,
    ) -> None:
        if (dataset_files is None) == (dataset_file is None):
            raise TypeError(f"{_OWNER}: give either 'dataset_files' or 'dataset_file'.")
        files = dataset_file if dataset_files is None else dataset_files
        check_cache(_OWNER, cache)
        paths = as_paths(_OWNER, "dataset_files", files)
        for path in checks.as_list(paths):
            as_file(_OWNER, "dataset_files", path)
        shards = open_shards(paths)
        insist_on(list, _OWNER, columns_list=columns_list)
        wanted = None if is_left_out(columns_list) else columns_list
        fields = wanted_fields(_OWNER, "columns_list", shards[0].header.fields, wanted)
        parts: list[RowFile] = [_ShardRows(shard, fields) for shard in shards]
        if padded_sample is not None or num_padded is not None:
            parts.append(_PaddingRows(fields, padded_sample, num_padded))
        source = _MindRecords(fields, shards, parts, as_workers(_OWNER, num_parallel_workers))
        source.has_filler = bool(num_padded)
        if shuffle is Shuffle.FILES or shuffle is Shuffle.INFILE:
            source.file_sizes = [len(part) for part in parts]
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))
        self.dataset_files, self.columns_list = files, columns_list
        if num_padded and num_shards and source.size() % num_shards:
            raise ValueError(
                f"{_OWNER}: with 'num_padded', the {source.size():,} rows must divide evenly among "
                f"{num_shards} shards. Pad with {(num_padded - source.size()) % num_shards}."
            )


class _MindRecords(SpannedSource):
    def __init__(
        self, fields: Fields, shards: list[Shard], parts: list[RowFile], workers: int
    ) -> None:
        super().__init__(_OWNER, [field.name for field in fields], parts, workers)
        self._shards = shards

    def reader(self, draws: Draws) -> Reader:
        if self.workers > 1:  # Found before the fork, or each worker would search on each pass.
            for shard in self._shards:
                shard.cells  # noqa: B018
        return super().reader(draws)

    def labels(self, column: str) -> Array:
        single = [f for f in self._shards[0].header.fields if f.name == column and not f.is_blob]
        if not single:
            return super().labels(column)
        runs = ((shard, rows) for shard in self._shards for rows in shard.runs_of_rows())
        return np.array([row[column] for s, rows in runs for row in s.read(rows, (single[0],))])


class _ShardRows:
    def __init__(self, shard: Shard, fields: Fields) -> None:
        self._shard, self._fields = shard, fields

    def __len__(self) -> int:
        return len(self._shard)

    def read(self, rows: Array) -> Block:
        return _as_block(self._fields, self._shard.read(rows, self._fields))


class _PaddingRows:
    def __init__(self, fields: Fields, sample: Any, count: Any) -> None:
        if not isinstance(sample, Mapping):
            expected = "a dict of one row, to go with 'num_padded'"
            raise TypeError(checks.complaint(_OWNER, "padded_sample", expected, sample))
        self._fields, self._count = fields, checks.integer(_OWNER, "num_padded", count, 0)
        try:
            self._row = {field.name: field.checked(sample.get(field.name)) for field in fields}
        except ValueError as error:
            raise ValueError(f"{_OWNER}: in 'padded_sample', {error}.") from None

    def __len__(self) -> int:
        return self._count

    def read(self, rows: Array) -> Block:
        return _as_block(self._fields, [self._row] * len(rows))


def _as_block(fields: Fields, rows: list[dict[str, Any]]) -> Block:
    return tuple(_as_column(field, [row[field.name] for row in rows]) for field in fields)


def _as_column(field: Field, values: list[Any]) -> blocks.Column:
    if field.type == "bytes":
        return blocks.to_column([np.frombuffer(bytearray(value), np.uint8) for value in values])
    if field.is_blob:
        return blocks.to_column(values)
    return np.array(values, str if field.type == "string" else field.type)
