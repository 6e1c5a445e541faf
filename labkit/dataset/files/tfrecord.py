"""A dataset over TFRecord files."""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labkit.dataset import blocks, order_stages, samplers
from labkit.dataset.arguments import Shuffle, as_flag, as_names, as_shuffle, as_workers, is_left_out
from labkit.dataset.blocks import Block
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import Draws, generator
from labkit.dataset.files.folders import matching_files
from labkit.dataset.files.spans import SpannedSource
from labkit.dataset.plan import Plan
from labkit.dataset.row_choice import STREAM_WINDOW, sampled
from labkit.dataset.sample_stages import Shard
from labkit.dataset.schema import Schema, SchemaColumn
from labkit.dataset.sources import Source
from labkit.formats import tfrecord
from labkit.formats.versions import FileVersion
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_OWNER = "TFRecordDataset"
_WINDOW_BYTES = 1 << 28  # The most that shuffling compressed files holds.


class TFRecordDataset(Dataset):
    """The `tf.train.Example` records of TFRecord files. It **shuffles by default**.

    Args:
        dataset_files: A path, a pattern or a list of them. Files are read in the order of names.
        schema: A `Schema`, or its JSON file. By default, each feature of the first record is a
            vector of int64, float32 or, for bytes, uint8.
        num_parallel_workers: Processes that read uncompressed files and run the steps after them.
        shard_equal_rows: Give each of `num_shards` as many rows. Otherwise each gets whole files.
        compression_type: "GZIP", "ZLIB" or "". With None, each file shows which it is.
    """

    def __init__(
        self,
        dataset_files: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        schema: Schema | str | os.PathLike[str] | None = None,
        columns_list: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        shard_equal_rows: bool = False,
        cache: DatasetCache | None = None,
        compression_type: str | None = None,
    ) -> None:
        check_cache(_OWNER, cache)
        mode, workers = (
            as_shuffle(_OWNER, shuffle is None or shuffle),
            as_workers(_OWNER, num_parallel_workers),
        )
        schema = schema if isinstance(schema, Schema) else Schema(schema)
        count = samplers.as_sample_count(_OWNER, num_samples) or schema._num_rows
        found = matching_files(_OWNER, dataset_files)
        stored = [(path.absolute(), _compression(path, compression_type)) for path in found]
        columns = _columns(stored, schema, None if is_left_out(columns_list) else columns_list)
        files = [_File(path, compression, columns) for path, compression in stored]
        deals_rows = as_flag(_OWNER, "shard_equal_rows", shard_equal_rows)
        if not deals_rows and (num_shards is not None or shard_id is not None):
            files = _own_files(files, *samplers.as_shard(_OWNER, num_shards, shard_id))
            num_shards = shard_id = None
        names = [column.name for column in columns]
        if any(file.compression for file in files):
            plan = _streamed(names, files, mode, num_shards, shard_id)
        else:
            source = SpannedSource(_OWNER, names, files, workers)
            source.file_sizes = [len(file) for file in files]
            plan = sampled(source, mode, None, None, num_shards, shard_id)
        super().__init__(samplers.first_rows(plan, count))


class _File:
    def __init__(self, path: Path, compression: str, columns: Sequence[SchemaColumn]) -> None:
        self.path, self.compression, self._columns = path, compression, columns
        self._version = FileVersion(path)

    def __len__(self) -> int:
        return self._counted if self.compression else len(self._bounds) - 1

    def read(self, rows: Array) -> Block:
        self._version.check_is_unchanged()
        return self._block(rows.tolist(), tfrecord.records_at(self.path, self._bounds, rows))

    def blocks(self, rows: int) -> Iterator[Block]:
        self._version.check_is_unchanged()
        records, first = tfrecord.records(self.path, self.compression), 0
        while group := list(itertools.islice(records, rows)):
            yield self._block(range(first, first := first + len(group)), group)

    @functools.cached_property
    def _bounds(self) -> Array:
        return np.fromiter(tfrecord.record_bounds(self.path), np.int64)

    @functools.cached_property
    def _counted(self) -> int:
        return sum(1 for _ in tfrecord.records(self.path, self.compression))

    def _block(self, numbers: Iterable[int], records: list[bytes]) -> Block:
        try:
            examples = list(map(tfrecord.parse_example, records))
            return tuple(
                column.convert_all([each[column.name] for each in examples])
                for column in self._columns
            )
        except (KeyError, ValueError):  # Row by row, the error can name its record.
            return blocks.from_rows(map(self._row, numbers, records))

    def _row(self, number: int, record: bytes) -> list[Array]:
        features = _features(self.path, number, record)
        try:
            return [column.convert(features[column.name]) for column in self._columns]
        except KeyError as missing:
            problem = f"there is no {missing}, only {checks.describe(sorted(features))}"
        except ValueError as error:
            problem = str(error)
        raise ValueError(
            f"{_OWNER}: in record {number} of {self.path}, {problem}. Check 'schema' and "
            "'columns_list'."
        )


class _StreamedFiles(Source):
    """Compressed files can be read only from their start."""

    def __init__(self, columns: Sequence[str], files: list[_File], shuffles_files: bool) -> None:
        super().__init__(_OWNER, columns)
        self._files, self.shuffles_itself = files, shuffles_files

    def size(self) -> int:
        return sum(map(len, self._files))

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        order = np.arange(len(self._files))
        if self.shuffles_itself:
            generator(draws.order, self.depth).shuffle(order)
        return itertools.chain.from_iterable(self._files[number].blocks(rows) for number in order)


def _streamed(
    names: list[str], files: list[_File], mode: Shuffle, shards: int | None, shard_id: int | None
) -> Plan:
    if mode is Shuffle.INFILE:
        raise ValueError(f"{_OWNER}: Shuffle.INFILE needs uncompressed files. Use Shuffle.GLOBAL.")
    plan: Plan = _StreamedFiles(names, files, mode is not Shuffle.FALSE and len(files) > 1)
    if shards is not None or shard_id is not None:
        plan = Shard(plan, *samplers.as_shard(_OWNER, shards, shard_id))
    if mode is not Shuffle.GLOBAL:
        return plan
    first = next((block for file in files for block in file.blocks(1)), ())
    row_bytes = max(1, sum(column[0].nbytes for column in first))
    return order_stages.Shuffle(plan, max(2, min(STREAM_WINDOW, _WINDOW_BYTES // row_bytes)))


def _own_files(files: list[_File], shards: int, number: int) -> list[_File]:
    if len(files) < shards:
        raise ValueError(
            f"{_OWNER}: {len(files)} file(s) cannot be dealt to {shards} shards. To divide their "
            "rows instead, pass shard_equal_rows=True."
        )
    return files[number::shards]


def _compression(path: Path, stated: str | None) -> str:
    found = tfrecord.compression_of(path)
    if stated is not None:
        checks.one_of(_OWNER, "compression_type", stated, ("", "GZIP", "ZLIB"))
        if stated != found and path.stat().st_size:
            raise ValueError(
                f"{_OWNER}: 'compression_type' is {stated!r}, but {path} is "
                f"{found or 'not compressed'}. Leave it out."
            )
    return found


def _columns(files: Iterable[tuple[Path, str]], schema: Schema, names: Any) -> list[SchemaColumn]:
    columns = schema._columns or _columns_of_first_record(files)
    chosen = columns if names is None else as_names(_OWNER, "columns_list", names)
    return [columns[checks.one_of(_OWNER, "columns_list", name, columns)] for name in chosen]


def _columns_of_first_record(files: Iterable[tuple[Path, str]]) -> dict[str, SchemaColumn]:
    for path, compression in files:
        for record in tfrecord.records(path, compression):
            if not (features := _features(path, 0, record)):
                raise ValueError(f"{_OWNER}: the first record of {path} has no features.")
            return {
                name: SchemaColumn(name, "uint8" if isinstance(v, list) else v.dtype.name, None)
                for name, v in sorted(features.items())
            }
    raise ValueError(f"{_OWNER}: the files hold no record, so their columns are not known.")


def _features(path: Path, number: int, record: bytes) -> dict[str, tfrecord.Feature]:
    try:
        return tfrecord.parse_example(record)
    except ValueError as error:
        raise ValueError(f"{_OWNER}: cannot read record {number} of {path}: {error}.") from None
