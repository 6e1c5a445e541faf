"""Reading MindRecord files: a JSON header, then pages of cells that each start with their length.

The SQLite index beside a file repeats what the pages say, so it is never opened.
"""

import array
import dataclasses
import functools
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from labkit.formats.mindrecord.rows import Fields, as_fields, decode_blob, decode_raw
from labkit.formats.versions import SEEKING_BUFFER_BYTES, FileVersion
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

HEADER_SIZES = (1 << 14, 1 << 27)
PAGE_SIZES = (1 << 15, 1 << 28)
RAW, BLOB = "RAW_DATA", "BLOB_DATA"
LENGTH_BYTES = 8
# A key of labkit's own, alike in the shards of one commit. MindSpore skips it.
COMMIT_KEY = "labkit_commit"


@dataclasses.dataclass(frozen=True)
class Page:
    kind: str
    number: int  # Among the pages of its kind.
    start: int  # In the file.
    used: int
    rows: int  # Raw pages do not say.


@dataclasses.dataclass(frozen=True)
class Header:
    header_size: int
    page_size: int
    fields: Fields
    blob_fields: Fields  # In the order in which a cell holds them.
    index_fields: tuple[str, ...]
    description: str
    shard_names: tuple[str, ...]
    shard_id: int
    commit: Any
    pages: tuple[Page, ...]


class Shard:
    """One data file."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        if not path.is_file():
            beside = [each.name for each in path.parent.glob("*") if each.suffix != ".db"]
            hint = " It is a folder." if path.is_dir() else checks.suggestion(path.name, beside)
            raise FileNotFoundError(f"There is no MindRecord file {path}.{hint}")
        self._version = FileVersion(self.path)
        with path.open("rb") as file:
            text = _header_text(path, file, self._version.size)
        try:
            self.header = _parse_header(json.loads(text), self._version.size)
        except (ValueError, RecursionError) as error:
            raise self._damaged("its header", error) from None
        self._rows = sum(page.rows for page in self.header.pages)

    def __len__(self) -> int:
        return self._rows

    @functools.cached_property
    def cells(self) -> dict[str, tuple[Array, Array]]:
        """For each kind of page, where each row's payload starts, and its length."""
        with self.path.open("rb", SEEKING_BUFFER_BYTES) as file:
            self._version.check_is_unchanged()
            return {kind: self._find_cells(file, kind) for kind in (RAW, BLOB)}

    def payloads(self, kind: str, rows: Array) -> list[bytes]:
        starts, lengths = self.cells[kind]
        return self._version.read_spans(starts[rows], lengths[rows])

    def read(self, rows: Array, fields: Fields) -> list[dict[str, Any]]:
        """Return these fields of these rows. A kind of cell that holds none of them is not read."""
        values: list[dict[str, Any]] = [{} for _ in rows]
        decoders = {
            RAW: functools.partial(decode_raw, fields),
            BLOB: functools.partial(decode_blob, self.header.blob_fields, fields),
        }
        for kind in dict.fromkeys(BLOB if field.is_blob else RAW for field in fields):
            for number, row, payload in zip(rows, values, self.payloads(kind, rows), strict=True):
                try:
                    row.update(decoders[kind](payload))
                except ValueError as error:
                    raise self._damaged(f"row {number}", error) from None
        return values

    def runs_of_rows(self, most_bytes: int = 1 << 20) -> Iterator[Array]:
        """Yield all row numbers in order, in runs that are small enough to read at once."""
        stored = sum(page.used for page in self.header.pages)
        step = min(4096, max(1, most_bytes * len(self) // max(1, stored)))
        return (np.arange(at, min(at + step, len(self))) for at in range(0, len(self), step))

    def _find_cells(self, file: BinaryIO, kind: str) -> tuple[Array, Array]:
        starts, lengths = array.array("q"), array.array("I")
        for page in sorted(self.header.pages, key=lambda page: page.number):
            at, end = page.start, page.start + page.used
            # Bounded by the count too: zeros would read as a run of empty cells.
            while page.kind == kind and at < end and len(starts) <= len(self):
                file.seek(at)
                length = int.from_bytes(file.read(LENGTH_BYTES), "little")
                starts.append(at + LENGTH_BYTES)
                if (at := at + LENGTH_BYTES + length) > end:
                    problem = f"it claims {length:,} bytes, which is more than its page has"
                    raise self._damaged(f"row {len(lengths)}", problem)
                lengths.append(length)
        if len(starts) != len(self):
            raise self._damaged("its pages", f"they do not hold the header's {len(self):,} rows")
        return np.asarray(starts), np.asarray(lengths)

    def _damaged(self, place: str, problem: object) -> ValueError:
        return ValueError(f"{self.path} is damaged in {place}: {problem}. Copy or write it again.")


def open_shards(files: Path | Sequence[Path]) -> list[Shard]:
    """Open the listed files; or one file and the other shards that were written with it."""
    if not isinstance(files, Path):
        shards = [Shard(path) for path in files]
    elif len((named := Shard(files)).header.shard_names) == 1:
        shards = [named]
    else:
        shards = list(_whole_set(named))
    for shard in shards:
        if shard.header.fields != shards[0].header.fields:
            raise ValueError(
                f"{shard.path} and {shards[0].path} have different schemas, so they cannot be read "
                "as one."
            )
    return shards


def wanted_fields(owner: str, argument: str, fields: Fields, names: Any) -> Fields:
    if names is None:
        return fields
    if not isinstance(names, list | tuple) or not names:
        raise TypeError(checks.complaint(owner, argument, "a list of field names", names))
    by_name = {field.name: field for field in fields}
    known = (checks.one_of(owner, argument, name, by_name) for name in names)
    return tuple(by_name[name] for name in dict.fromkeys(known))


def as_paths(owner: str, argument: str, value: Any) -> Path | list[Path]:
    if isinstance(value, list | tuple) and value:
        return [checks.path(owner, argument, each) for each in value]
    return checks.path(owner, argument, value)


def _whole_set(named: Shard) -> Iterable[Shard]:
    advice = "To read only certain files, give a list of them."
    names, commit = named.header.shard_names, named.header.commit
    if names[named.header.shard_id] != named.path.name:
        raise ValueError(
            f"{named.path} was written as {names[named.header.shard_id]!r}, one of {len(names)} "
            f"shards, and the others are found by their names. {advice}"
        )
    for number, name in enumerate(names):
        path = named.path.parent / name
        if not path.is_file():
            raise FileNotFoundError(f"{path}, a shard of {named.path.name}, is missing. {advice}")
        shard = named if number == named.header.shard_id else Shard(path)
        header = shard.header
        if (header.shard_names, header.shard_id, header.commit) != (names, number, commit):
            raise ValueError(
                f"{path} was not written together with {named.path.name}; a writer may have been "
                f"stopped while it replaced them. Write them again. {advice}"
            )
        yield shard


def _header_text(path: Path, file: BinaryIO, file_size: int) -> bytes:
    start = file.read(64)
    length = int.from_bytes(start[:LENGTH_BYTES], "little")
    if start.startswith(b"SQLite format"):
        raise ValueError(f"{path} is an index. Give the MindRecord file, whose name has no '.db'.")
    if start[LENGTH_BYTES : LENGTH_BYTES + 1] != b"{" or length > HEADER_SIZES[1]:
        what = f"starts with {start[:24]!r}" if start else "is empty"
        raise ValueError(f"{path} is not a MindRecord file: it {what}.")
    if LENGTH_BYTES + length > file_size:
        raise ValueError(f"{path} is cut short, within its header. Copy or write it again.")
    file.seek(LENGTH_BYTES)
    return file.read(length)


def _parse_header(stored: Any, file_size: int) -> Header:
    header_size = _count(stored, "header_size", *HEADER_SIZES)
    page_size = _count(stored, "page_size", *PAGE_SIZES)
    schemas = _items(stored, "schema", dict)
    if len(schemas) != 1:
        raise ValueError(f"it has {len(schemas)} schemas instead of one")
    fields = as_fields(schemas[0].get("schema"))
    blobs = {field.name: field for field in fields if field.is_blob}
    blob_names = _items(schemas[0], "blob_fields", str)
    if sorted(blob_names) != list(blobs):
        raise ValueError("'blob_fields' disagrees with the schema")
    # Some releases stored whole paths, of either system.
    names = [n.replace("\\", "/").split("/")[-1] for n in _items(stored, "shard_addresses", str)]
    pages = [_parse_page(page, header_size, page_size) for page in _items(stored, "page", dict)]
    places = {page.start for page in pages}, {(page.kind, page.number) for page in pages}
    if any(len(distinct) < len(pages) for distinct in places):
        raise ValueError("two pages have one number")
    if (needed := max((p.start + p.used for p in pages if p.used), default=0)) > file_size:
        raise ValueError(f"it needs {needed:,} bytes, but the file is cut short at {file_size:,}")
    if file_size > header_size and not any(page.rows for page in pages):
        raise ValueError("it lists no rows, but the file has pages")
    return Header(
        header_size,
        page_size,
        fields,
        tuple(blobs[name] for name in blob_names),
        tuple(str(each.get("index_field")) for each in _items(stored, "index_fields", dict)),
        str(schemas[0].get("desc", "")),
        tuple(names),
        _count(stored, "shard_id", 0, len(names) - 1),
        stored.get(COMMIT_KEY),
        tuple(pages),
    )


def _parse_page(stored: dict[str, Any], header_size: int, page_size: int) -> Page:
    if (kind := stored.get("page_type")) not in (RAW, BLOB):
        raise ValueError(f"a page is of the unknown type {checks.describe(kind)}")
    used = _count(stored, "page_size", 0, page_size)
    first = _count(stored, "start_row_id")
    rows = _count(stored, "end_row_id", first, first + used // LENGTH_BYTES) - first
    start = header_size + _count(stored, "page_id") * page_size
    return Page(kind, _count(stored, "page_type_id"), start, used, rows if kind == BLOB else 0)


def _count(stored: dict[str, Any], key: str, least: int = 0, most: int = 1 << 62) -> int:
    value: Any = stored.get(key)
    if not checks.is_int(value) or not least <= value <= most:
        raise ValueError(f"'{key}' is {checks.describe(value)}, not from {least:,} to {most:,}")
    return value


def _items(stored: dict[str, Any], key: str, kind: type) -> list[Any]:
    items = stored.get(key, ...)
    if items is None:  # MindSpore writes an empty list as null.
        return []
    if not isinstance(items, list) or not all(isinstance(item, kind) for item in items):
        raise ValueError(f"'{key}' is missing, or not a list of the right kind")
    return items
