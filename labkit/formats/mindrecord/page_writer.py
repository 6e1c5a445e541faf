"""Laying rows out in pages, with an index. Files grow under hidden names until they are whole."""

import contextlib
import dataclasses
import json
import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labkit.formats.atomic import PARTIAL_SUFFIX, sync_folder
from labkit.formats.mindrecord.rows import Fields
from labkit.formats.mindrecord.shards import BLOB, COMMIT_KEY, LENGTH_BYTES, RAW, Shard
from labkit.runtime.dtypes import Array

Cells = tuple[bytes, bytes]  # A row's raw and blob payloads.

_PLACES = (
    *("ROW_ID", "PAGE_ID_RAW", "PAGE_OFFSET_RAW", "PAGE_OFFSET_RAW_END"),
    *("ROW_GROUP_ID", "PAGE_ID_BLOB", "PAGE_OFFSET_BLOB", "PAGE_OFFSET_BLOB_END"),
)
_SQL_TYPES = {"int32": "INTEGER", "int64": "INTEGER", "string": "TEXT"}
_MOST_PAGE_ENTRY_BYTES = 256  # What a page, with one row group, adds to the header.


@dataclasses.dataclass(frozen=True)
class Layout:
    """What the shards of one set have in common."""

    paths: tuple[Path, ...]
    fields: Fields
    index_fields: Fields
    description: str
    header_size: int
    page_size: int
    commit: str = dataclasses.field(default_factory=lambda: secrets.token_hex(8))

    def partial(self, path: Path) -> Path:
        return path.with_name(f".{path.name[-100:]}.{self.commit}{PARTIAL_SUFFIX}")

    def header(self, shard_id: int, pages: list[dict[str, Any]]) -> bytes:
        schema = {
            "blob_fields": [field.name for field in self.fields if field.is_blob],
            "desc": self.description,
            "schema": {field.name: field.as_json() for field in self.fields},
        }
        indexed = [{"index_field": field.name, "schema_id": 0} for field in self.index_fields]
        content = {
            "header_size": self.header_size,
            "index_fields": indexed or None,
            "page": pages or None,
            "page_size": self.page_size,
            "compression_size": 0,
            "schema": [schema],
            "shard_addresses": [path.name for path in self.paths],
            "shard_id": shard_id,
            "statistics": None,
            "version": "3.0",
            COMMIT_KEY: self.commit,
        }
        text = json.dumps(content, separators=(",", ":")).encode()
        return len(text).to_bytes(LENGTH_BYTES, "little") + text


class ShardWriter:
    """Puts each cell straight where it belongs, so that no page is held in memory."""

    def __init__(self, layout: Layout, shard_id: int) -> None:
        self._layout, self._shard_id = layout, shard_id
        self._path = layout.paths[shard_id]
        self._pages: list[dict[str, Any]] = []
        self._open_pages: dict[str, dict[str, Any]] = {}
        self._header_room = layout.header_size - len(layout.header(shard_id, []))
        self._rows = 0
        self._reserve_header(0)
        layout.partial(self._path).touch(exist_ok=False)

    def write(self, rows: Iterable[Cells]) -> None:
        # Opened each time: a thousand shards would use up a process's file handles.
        with self._layout.partial(self._path).open("r+b") as file:
            for cells in rows:
                self._make_room(*cells)
                for kind, payload in zip((RAW, BLOB), cells, strict=True):
                    page = self._open_pages[kind]
                    page_start = self._layout.header_size + page["page_id"] * self._layout.page_size
                    file.seek(page_start + page["page_size"])
                    file.write(len(payload).to_bytes(LENGTH_BYTES, "little") + payload)
                    page["page_size"] += LENGTH_BYTES + len(payload)
                self._rows += 1
                self._open_pages[BLOB]["end_row_id"] = self._rows

    def finish(self) -> None:
        """Complete the hidden data file and its hidden index, durably."""
        data = self._layout.partial(self._path)
        with data.open("r+b") as file:
            file.write(self._layout.header(self._shard_id, self._pages))
            file.flush()
            os.fsync(file.fileno())
        index = self._layout.partial(index_path(self._path))
        index.unlink(missing_ok=True)  # From a commit that failed.
        try:
            _write_index(index, self._path.name, Shard(data), self._layout.index_fields)
        except sqlite3.Error as error:
            raise OSError(f"Cannot write {index_path(self._path)}: {error}.") from error

    def _make_room(self, raw: bytes, blob: bytes) -> None:
        """A blob page is one row group, and a raw page holds only whole groups."""
        raw_fits = self._fits(RAW, raw)
        if raw_fits and self._fits(BLOB, blob):
            return
        self._start_page(BLOB, self._rows, [{"id": 0, "offset": 0}])
        if not raw_fits:
            self._start_page(RAW, 0, [])
        group, page = self._open_pages[BLOB]["page_type_id"], self._open_pages[RAW]
        page["row_group_ids"].append({"id": group, "offset": page["page_size"]})

    def _fits(self, kind: str, payload: bytes) -> bool:
        if (page := self._open_pages.get(kind)) is None:
            return False
        return page["page_size"] + LENGTH_BYTES + len(payload) <= self._layout.page_size

    def _start_page(self, kind: str, first_row: int, groups: list[dict[str, int]]) -> None:
        self._reserve_header(_MOST_PAGE_ENTRY_BYTES)
        last = self._open_pages.get(kind)
        self._open_pages[kind] = {
            "end_row_id": first_row,
            "page_id": len(self._pages),
            "page_size": 0,
            "page_type": kind,
            "page_type_id": 0 if last is None else last["page_type_id"] + 1,
            "row_group_ids": groups,
            "shard_id": self._shard_id,
            "start_row_id": first_row,
        }
        self._pages.append(self._open_pages[kind])

    def _reserve_header(self, size: int) -> None:
        self._header_room -= size
        if self._header_room < 0:
            raise ValueError(
                f"The header of {self._path} is full at {self._layout.header_size:,} bytes. Write "
                "it again, with a larger set_header_size() or set_page_size(), or more shards."
            )


def index_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.db")


def publish(layout: Layout) -> None:
    """Give finished files their names, as far as they lack them.

    Until the last has moved, no reader takes the set for whole: MindSpore misses an index, and
    labkit a shard of this commit.
    """
    files, indexes = (
        [path for path in paths if layout.partial(path).exists()]
        for paths in (layout.paths, map(index_path, layout.paths))
    )
    for index in indexes:
        index.unlink(missing_ok=True)
    for path in (*files, *indexes):
        layout.partial(path).replace(path)
    sync_folder(layout.paths[0].parent)


def discard(layout: Layout) -> None:
    for path in layout.paths:
        layout.partial(path).unlink(missing_ok=True)
        layout.partial(index_path(path)).unlink(missing_ok=True)


def index_columns(fields: Fields) -> list[tuple[str, str]]:
    """Return the name and the type of each column of the index."""
    columns = [(name, "INT NOT NULL") for name in _PLACES]
    for number, field in enumerate(fields):
        columns += [
            (f"INC_{number}", "INT"),
            (f"{field.name}_0", _SQL_TYPES.get(field.type, "REAL")),
        ]
    return columns


def _write_index(path: Path, data_name: str, shard: Shard, fields: Fields) -> None:
    columns = [f'"{name}" {kind}' for name, kind in index_columns(fields)]
    key = ",".join(["ROW_ID", *(f"INC_{number}" for number in range(len(fields)))])
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA journal_mode=OFF")  # A failed file is thrown away.
        database.execute("CREATE TABLE SHARD_NAME(NAME TEXT NOT NULL)")
        database.execute(f"CREATE TABLE INDEXES({','.join(columns)}, PRIMARY KEY({key}))")
        database.execute("INSERT INTO SHARD_NAME VALUES(?)", (data_name,))
        insert = f"INSERT INTO INDEXES VALUES({','.join('?' * len(columns))})"
        database.executemany(insert, _index_lines(shard, fields))
        database.commit()


def _index_lines(shard: Shard, fields: Fields) -> Iterator[Sequence[Any]]:
    header = shard.header
    groups = np.array([page.number for page in header.pages])  # In the order of the page ids.

    def places(kind: str, rows: Array) -> tuple[Array, Array, Array]:
        starts, lengths = (values[rows] for values in shard.cells[kind])
        pages, offsets = np.divmod(starts - LENGTH_BYTES - header.header_size, header.page_size)
        return pages, offsets, offsets + LENGTH_BYTES + lengths

    for rows in shard.runs_of_rows():
        blob = places(BLOB, rows)
        lines = np.column_stack([rows, *places(RAW, rows), groups[blob[0]], *blob]).tolist()
        for line, values in zip(lines, shard.read(rows, fields), strict=True):
            for value in values.values():
                line += [0, value if value == value else "nan"]  # SQLite would store NULL.
            yield line
