"""`FileWriter`: the checks and the order of the calls that write MindRecord files."""

import contextlib
import enum
import os
import warnings
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from labkit.formats.mindrecord import page_writer
from labkit.formats.mindrecord.rows import Fields, as_fields, encode_row
from labkit.formats.mindrecord.shards import (
    BLOB,
    HEADER_SIZES,
    LENGTH_BYTES,
    PAGE_SIZES,
    RAW,
    Shard,
    open_shards,
)
from labkit.runtime import checks
from labkit.runtime.pitfalls import refuse

MOST_SHARDS = 1000
_SIZE_STEP = 4096
_COMMITTED = "has committed; use FileWriter.open_for_append() to add rows"


class Status(enum.IntEnum):
    """What a writer's methods return. It is always SUCCESS, since a failure raises an error."""

    SUCCESS = 0
    FAILED = 1


class FileWriter:
    """Writes rows to MindRecord files, which appear, whole, at `commit`.

    Args:
        file_name: The one file's name; or the start of each shard's, before its number.
        shard_num: How many files share the rows.
        overwrite: Whether `commit` may replace files. Until then they stay as they are.
    """

    def __init__(
        self, file_name: str | os.PathLike[str], shard_num: int = 1, overwrite: bool = False
    ) -> None:
        path = checks.path("FileWriter", "file_name", file_name).absolute()
        count = checks.integer("FileWriter", "shard_num", shard_num, 1, MOST_SHARDS)
        numbers = [f"{n:0{len(str(count - 1))}}" for n in range(count)] if count > 1 else [""]
        self._paths = tuple(path.with_name(path.name + number) for number in numbers)
        self._overwrites = checks.boolean("FileWriter", "overwrite", overwrite)
        self._check_paths()
        self._fields: Fields = ()
        self._index_fields: Fields | None = None
        self._description = ""
        self._header_size, self._page_size = 1 << 24, 1 << 25
        self._layout: page_writer.Layout | None = None
        self._shards: list[page_writer.ShardWriter] = []
        self._rows = 0
        self._ended = ""  # How it ended.

    @classmethod
    def open_for_append(cls, file_name: str | os.PathLike[str]) -> "FileWriter":
        """Return a writer that adds rows to a file and its fellow shards.

        Their rows are copied, so that they stay whole whatever happens before `commit`.
        """
        shards = open_shards(checks.path("FileWriter.open_for_append", "file_name", file_name))
        header = shards[0].header
        writer = cls(shards[0].path, overwrite=True)
        writer._paths = tuple(shard.path for shard in shards)
        writer._fields, writer._description = header.fields, header.description
        writer._header_size, writer._page_size = header.header_size, header.page_size
        if header.index_fields:
            writer.add_index(header.index_fields)
        writer._start()
        with writer._ending_on_failure():
            for old, new in zip(shards, writer._shards, strict=True):
                new.write(_cells_of(old))
        return writer

    def add_schema(self, content: Mapping[str, Any], desc: str | None = None) -> None:
        """Set the fields, each by its name, as in `{"x": {"type": "float32", "shape": [-1]}}`.

        The types are int32, int64, float32, float64, string and bytes.
        """
        self._check_is_new("add_schema")
        if self._fields:
            raise RuntimeError("FileWriter.add_schema: a file has one schema, and this has it.")
        self._description = checks.instance("FileWriter.add_schema", "desc", desc or "", str)
        try:
            self._fields = as_fields(content)
        except ValueError as error:
            raise ValueError(f"FileWriter.add_schema: {error}.") from None

    def add_index(self, index_fields: Sequence[str]) -> Status:
        """Choose the fields that MindSpore can look rows up by. By default, all single values."""
        owner = "FileWriter.add_index"
        self._check_is_new("add_index")
        self._check_has_schema()
        if not isinstance(index_fields, list | tuple) or not index_fields:
            raise TypeError(
                checks.complaint(owner, "index_fields", "a list of names", index_fields)
            )
        single = {field.name: field for field in self._fields if not field.is_blob}
        added = [single[checks.one_of(owner, "index_fields", n, single)] for n in index_fields]
        self._index_fields = tuple(dict.fromkeys([*(self._index_fields or ()), *added]))
        return Status.SUCCESS

    def set_header_size(self, header_size: int) -> Status:
        """Set the room for the list of pages: 16 KiB to 128 MiB, and 16 MiB by default."""
        self._header_size = self._as_size("header_size", header_size, HEADER_SIZES)
        return Status.SUCCESS

    def set_page_size(self, page_size: int) -> Status:
        """Set the most that one row can hold: 32 KiB to 256 MiB, and 32 MiB by default."""
        self._page_size = self._as_size("page_size", page_size, PAGE_SIZES)
        return Status.SUCCESS

    def write_raw_data(
        self, raw_data: Sequence[Mapping[str, Any]], parallel_writer: bool = False
    ) -> Status:
        """Add rows, each a dict by field. If one is refused, none is written, and you can go on.

        Each shard gets a run of them. One process writes, whatever `parallel_writer` says.
        """
        owner = "FileWriter.write_raw_data"
        checks.boolean(owner, "parallel_writer", parallel_writer)
        if not isinstance(raw_data, list | tuple):
            raise TypeError(checks.complaint(owner, "raw_data", "a list of dicts", raw_data))
        self._start()
        rows = [self._encoded(number, row) for number, row in enumerate(raw_data)]
        names = {field.name for field in self._fields}
        for number, row in enumerate(raw_data):
            if extra := [name for name in row if name not in names]:
                refuse(
                    f"{owner}: in row {number} of 'raw_data', the keys {checks.describe(extra)} "
                    "are not in the schema, so their values would be lost. Add them to the "
                    "schema, or take them out of the rows."
                )
                break
        each, left_over = divmod(len(rows), len(self._shards))
        start = 0
        with self._ending_on_failure():
            for number, shard in enumerate(self._shards):
                # Shards take turns at the rows that are left over, so that they stay level.
                count = each + ((number - self._rows) % len(self._shards) < left_over)
                if count:
                    shard.write(rows[start : start + count])
                start += count
            self._rows += len(rows)
        return Status.SUCCESS

    def commit(self) -> Status:
        """Finish the files, and give them their names. If that fails, it can be tried again."""
        if self._ended != _COMMITTED:
            self._start()
            self._check_paths()
            for shard in self._shards:
                shard.finish()
            self._ended = _COMMITTED
        assert self._layout is not None
        page_writer.publish(self._layout)
        return Status.SUCCESS

    def _encoded(self, number: int, row: Any) -> page_writer.Cells:
        place = f"FileWriter.write_raw_data: in row {number} of 'raw_data'"
        if not isinstance(row, Mapping):
            raise TypeError(f"{place}, expected a dict, but got {checks.describe(row)}.")
        try:
            cells = encode_row(self._fields, row)
        except ValueError as error:
            raise ValueError(f"{place}, {error}. No row of this call was written.") from None
        if (size := LENGTH_BYTES + max(map(len, cells))) > self._page_size:
            raise ValueError(
                f"{place}, {size:,} bytes do not fit a page of {self._page_size:,}. Start again "
                "with a larger set_page_size()."
            )
        return cells

    def _start(self) -> page_writer.Layout:
        self._check_has_not_ended()
        self._check_has_schema()
        if self._layout is None:
            indexed = self._index_fields or tuple(f for f in self._fields if not f.is_blob)
            columns = [name.lower() for name, _ in page_writer.index_columns(indexed)]
            if len(set(columns)) < len(columns):
                raise ValueError(
                    "FileWriter: the index cannot hold a field named 'inc', or two that differ "
                    "only in case. Choose other fields with add_index()."
                )
            sizes = self._header_size, self._page_size
            layout = page_writer.Layout(
                self._paths, self._fields, indexed, self._description, *sizes
            )
            self._layout = layout
            weakref.finalize(self, _discard_in, os.getpid(), layout)
            with self._ending_on_failure():
                self._shards = [page_writer.ShardWriter(layout, n) for n in range(len(self._paths))]
        return self._layout

    @contextlib.contextmanager
    def _ending_on_failure(self) -> Iterator[None]:
        """After a part of a write, the files' contents are unknown, so they must not appear."""
        try:
            yield
        except BaseException:
            self._ended = "failed or was interrupted while writing; make a new one"
            assert self._layout is not None
            page_writer.discard(self._layout)
            raise

    def _as_size(self, name: str, value: int, limits: tuple[int, int]) -> int:
        owner = f"FileWriter.set_{name}"
        self._check_is_new(f"set_{name}")
        if checks.integer(owner, name, value, *limits) % _SIZE_STEP:
            raise ValueError(checks.complaint(owner, name, f"a multiple of {_SIZE_STEP}", value))
        return int(value)

    def _check_paths(self) -> None:
        if not (folder := self._paths[0].parent).is_dir():
            raise FileNotFoundError(f"FileWriter: the folder {folder} does not exist.")
        for path in (*self._paths, *map(page_writer.index_path, self._paths)):
            if path.is_dir():
                raise IsADirectoryError(f"FileWriter: cannot write {path}, which is a folder.")
            if path.exists() and not self._overwrites:
                raise FileExistsError(
                    f"FileWriter: {path} exists. To replace it, pass overwrite=True."
                )

    def _check_has_schema(self) -> None:
        if not self._fields:
            raise RuntimeError("FileWriter: call add_schema() first.")

    def _check_has_not_ended(self) -> None:
        if self._ended:
            raise RuntimeError(f"FileWriter: this writer {self._ended}.")

    def _check_is_new(self, method: str) -> None:
        self._check_has_not_ended()
        if self._layout is not None:
            raise RuntimeError(f"FileWriter.{method}: call this before any row is written.")


def _cells_of(shard: Shard) -> Iterator[page_writer.Cells]:
    for rows in shard.runs_of_rows():
        yield from zip(shard.payloads(RAW, rows), shard.payloads(BLOB, rows), strict=True)


def _discard_in(process: int, layout: page_writer.Layout) -> None:
    # A fork must leave its parent's files alone.
    if os.getpid() == process and layout.partial(layout.paths[-1]).exists():
        page_writer.discard(layout)
        warnings.warn(
            f"FileWriter: {layout.paths[0]} was not written, because its writer was dropped "
            "before commit().",
            stacklevel=1,
        )
