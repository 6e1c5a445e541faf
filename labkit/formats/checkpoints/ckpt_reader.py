"""Reading a `.ckpt` file. Every size is checked against the file before anything is allocated."""

import contextlib
import dataclasses
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch

from labkit.formats.checkpoints import ckpt_layout as layout
from labkit.formats.checkpoints.contents import (
    FORMAT,
    Contents,
    DamagedCheckpointError,
    Value,
    Wanted,
    check_format,
)
from labkit.runtime.dtypes import Array

_MOST_AXES = 64
_MOST_ELEMENTS = 1 << 62


class _DamageError(Exception):
    pass


@dataclasses.dataclass
class _Entry:
    field: int
    name: str
    kind: str = ""
    dims: tuple[int, ...] = ()
    spans: list[range] = dataclasses.field(default_factory=list)

    @property
    def size(self) -> int:
        return sum(map(len, self.spans))


def read_ckpt(path: Path, wanted: Wanted, with_private: bool = False) -> Contents:
    """Return the wanted values, after comparing every checksum that the file has."""
    with _opened(path) as reader:
        entries = [
            entry
            for entry in reader.entries()
            if (with_private if entry.field == layout.PRIVATE_ENTRY else wanted(entry.name))
        ]
        return reader.read(entries)


def peek_ckpt(path: Path, name: str) -> Value | None:
    """Return one private value quickly, without comparing a checksum."""
    with _opened(path) as reader:
        private = [each for each in reader.entries() if each.field == layout.PRIVATE_ENTRY]
        found = [entry for entry in private if entry.name == name]
        if private and not found:
            raise _DamageError(f"its '{name}' is missing")
        return reader.read(found, is_checked=False).private.get(name)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator["_Reader"]:
    with path.open("rb") as file:
        try:
            yield _Reader(path, file)
        except (_DamageError, UnicodeDecodeError) as error:
            raise DamagedCheckpointError(path, str(error)) from None


class _Reader:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path, self._file = path, file
        self._start, self._stop = 0, file.seek(0, os.SEEK_END)
        self._checksums: dict[int, int] = {}  # By how many of the first bytes they cover.
        self._count: int | None = None
        trailer = self._last(len(layout.TRAILER_MARK) + layout.TRAILER_DIGITS)
        if trailer.startswith(layout.TRAILER_MARK):
            self._stop -= len(trailer)
            self._checksums[self._stop] = int.from_bytes(trailer[len(layout.TRAILER_MARK) :])
        self._open_seal()

    def entries(self) -> list[_Entry]:
        """List what the file holds, with the slices of a tensor joined."""
        found: dict[tuple[bool, str], _Entry] = {}
        latest = None
        for field, span in self._fields(range(self._start, self._stop)):
            is_ours = field in (layout.UNUSUAL_ENTRY, layout.PRIVATE_ENTRY)
            if not (field == layout.ENTRY or (is_ours and self._count is not None)):
                continue
            entry = self._entry(field, _as_span(span))
            key = field == layout.PRIVATE_ENTRY, entry.name
            if key not in found:
                found[key] = latest = entry
            elif found[key] is latest and (entry.kind, entry.dims) == (latest.kind, latest.dims):
                latest.spans += entry.spans
            else:
                raise _DamageError(f"it holds '{entry.name}' twice")
        if self._count not in (None, len(found)):
            raise _DamageError(f"it holds {len(found)} entries of {self._count}")
        if self._count is None and not found:
            raise _DamageError("it holds no tensors")
        # MindSpore 2.0 may add the opaque state of its random operators.
        return [e for e in found.values() if e.name != "random_op" or self._count is not None]

    def read(self, entries: list[_Entry], is_checked: bool = True) -> Contents:
        shapes = [self._shape(entry) for entry in entries]
        buffers = [np.empty(entry.size, np.uint8) for entry in entries]
        places = []
        for entry, buffer in zip(entries, buffers, strict=True):
            view = buffer.data
            for span in entry.spans:
                places.append((span, view[: len(span)]))
                view = view[len(span) :]
        if is_checked and self._checksums:
            self._fill_and_compare(places)
        else:
            for span, view in places:
                self._fill(span.start, view)
        contents = Contents({})
        for entry, shape, buffer in zip(entries, shapes, buffers, strict=True):
            table = contents.private if entry.field == layout.PRIVATE_ENTRY else contents.values
            table[entry.name] = _value(entry.kind, shape, buffer)
        return contents

    def _open_seal(self) -> None:
        head = self._bytes(range(min(layout.HEAD.size, self._stop)))
        tail = self._last(layout.TAIL.size + layout.CHECKSUM.size)
        has_head = len(head) == layout.HEAD.size and head.startswith(layout.HEAD_MARK)
        has_tail = tail.startswith(layout.TAIL_MARK)
        if has_tail:
            covered = self._stop - layout.CHECKSUM.size
            self._checksums[covered] = layout.CHECKSUM.unpack_from(tail, layout.TAIL.size)[0]
        if has_head and (version := layout.HEAD.unpack(head)[1]) > FORMAT:
            self._fill_and_compare([])  # The version itself may be what is damaged.
            check_format(self._path, version)
        if has_head != has_tail:
            raise _DamageError("its end is missing" if has_head else "its start is not as written")
        if has_head:
            self._count = layout.TAIL.unpack_from(tail)[1]
            self._start, self._stop = len(head), self._stop - len(tail)

    def _entry(self, field: int, span: range) -> _Entry:
        parts = dict(self._fields(span))
        if 1 not in parts:
            raise _DamageError(f"the entry at byte {span.start:,} has no name")
        entry = _Entry(field, self._text(parts[1]))
        if 2 not in parts:
            raise _DamageError(f"'{entry.name}' is no tensor, and labkit reads no MapParameter")
        for number, part in self._fields(_as_span(parts[2])):
            if number == 1:
                entry.dims += (part,) if isinstance(part, int) else tuple(self._packed(part))
            elif number == 2:
                entry.kind = self._text(part)
            elif number == 3:
                entry.spans = [_as_span(part)]
            if len(entry.dims) > _MOST_AXES:
                raise _DamageError(f"'{entry.name}' has over {_MOST_AXES} axes")
        return entry

    def _shape(self, entry: _Entry) -> tuple[int, ...]:
        if entry.kind == layout.TEXT:
            return ()
        if entry.kind not in layout.TYPES:
            raise _DamageError(f"'{entry.name}' has the type {entry.kind!r}, which labkit lacks")
        width = layout.TYPES[entry.kind].itemsize
        shape = () if entry.dims == (0,) and entry.size == width else entry.dims
        is_absurd = math.prod(max(size, 1) for size in shape) > _MOST_ELEMENTS
        if is_absurd or math.prod(shape) * width != entry.size:
            raise _DamageError(
                f"'{entry.name}' has {entry.size:,} bytes, but its shape {shape} of {entry.kind} "
                f"takes {math.prod(shape) * width:,}"
            )
        return shape

    def _fill_and_compare(self, places: list[tuple[range, memoryview]]) -> None:
        done = 0
        with layout.RunningChecksum() as checksum:

            def pass_over(stop: int) -> None:
                for at in range(done, stop, layout.CHUNK_BYTES):
                    checksum.add(self._bytes(range(at, min(at + layout.CHUNK_BYTES, stop))))

            for span, view in places:
                pass_over(span.start)
                for at in range(0, len(span), layout.CHUNK_BYTES):
                    self._fill(span.start + at, chunk := view[at : at + layout.CHUNK_BYTES])
                    checksum.add(chunk)
                done = span.stop
            for covered, expected in sorted(self._checksums.items()):
                pass_over(covered)
                done = covered
                if checksum.value != expected:
                    raise _DamageError("its checksum does not match")

    def _fields(self, span: range) -> Iterator[tuple[int, int | range]]:
        """Yield each field's number, with its value or with where its bytes lie."""
        at = span.start
        while at < span.stop:
            tag, at = self._varint(at, span.stop)
            value: int | range
            if tag >> 3 == 0 or tag & 7 not in (
                layout.VARINT,
                layout.BYTES,
                layout.FIXED64,
                layout.FIXED32,
            ):
                raise _DamageError(f"byte {at - 1:,} starts no field; it may be encrypted")
            if tag & 7 == layout.VARINT:
                value, at = self._varint(at, span.stop)
            else:
                length = 8 if tag & 7 == layout.FIXED64 else 4
                if tag & 7 == layout.BYTES:
                    length, at = self._varint(at, span.stop)
                if at + length > span.stop:
                    raise _DamageError(f"it is cut short, {at + length - span.stop:,} bytes early")
                value, at = range(at, at + length), at + length
            yield tag >> 3, value

    def _packed(self, span: range) -> Iterator[int]:
        at = span.start
        for _ in range(_MOST_AXES + 1):
            if at < span.stop:
                number, at = self._varint(at, span.stop)
                yield number

    def _varint(self, at: int, stop: int) -> tuple[int, int]:
        number = 0
        for index, byte in enumerate(self._bytes(range(at, min(at + 10, stop)))):
            number |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return number, at + index + 1
        raise _DamageError(f"it is cut short, or has no number at byte {at:,}")

    def _text(self, part: int | range) -> str:
        if len(span := _as_span(part)) > layout.LONGEST_NAME:
            raise _DamageError(f"it has a name of {len(span):,} bytes")
        return self._bytes(span).decode()

    def _last(self, count: int) -> bytes:
        return self._bytes(range(self._stop - count, self._stop)) if count <= self._stop else b""

    def _bytes(self, span: range) -> bytes:
        self._file.seek(span.start)
        return self._file.read(len(span))

    def _fill(self, at: int, view: memoryview) -> None:
        self._file.seek(at)
        if self._file.readinto(view) != len(view):  # type: ignore[attr-defined]
            raise _DamageError("it became shorter while it was read")


def _as_span(part: int | range) -> range:
    if isinstance(part, int):
        raise _DamageError("it has a number where bytes belong")
    return part


def _value(kind: str, shape: tuple[int, ...], buffer: Array) -> Value:
    if kind == layout.TEXT:
        return buffer.tobytes().decode(layout.TEXT_ENCODING).rstrip("\0")
    if not buffer.size:
        return torch.empty(shape, dtype=layout.TYPES[kind], device="cpu")
    return torch.from_numpy(buffer).view(layout.TYPES[kind]).reshape(shape)
