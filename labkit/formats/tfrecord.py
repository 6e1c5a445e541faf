"""TFRecord files: a run of records, each with checksums of its length and of its data."""

import functools
import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import google_crc32c
import numpy as np

from labkit.formats.protobuf import message_classes
from labkit.formats.versions import SEEKING_BUFFER_BYTES
from labkit.runtime.dtypes import Array

MOST_RECORD_BYTES = 1 << 30
Feature = Array | list[bytes]

_HEAD = struct.Struct("<QI")  # The data's length, and the checksum of that.
_CHECKSUM_BYTES = 4
_FRAME_BYTES = _HEAD.size + _CHECKSUM_BYTES
_WINDOW_BITS = {"GZIP": 31, "ZLIB": 15}
_MOST_EXPANSION = 1032  # Of the deflate format.
_READ_SIZE = 1 << 16
_RECORD_STEP = 1 << 24
_MOST_KNOWN_HEADS = 4096
_WRONG_CHECKSUM = "its data does not match its checksum"


def compression_of(path: Path) -> str:
    """Return "GZIP", "ZLIB" or "", by how a file starts."""
    with path.open("rb") as file:
        start = file.read(24)
    if not start or (len(start) >= _HEAD.size and _length_in(start[: _HEAD.size]) is not None):
        return ""
    if start.startswith(b"\x1f\x8b"):
        return "GZIP"
    if start[0] == 0x78 and int.from_bytes(start[:2], "big") % 31 == 0:
        return "ZLIB"
    raise ValueError(f"{path} is not a TFRecord file, or is damaged: it starts with {start!r}.")


def record_bounds(path: Path) -> Iterator[int]:
    """Yield where each record of an uncompressed file starts, and then where the last one ends."""
    size, at, number = path.stat().st_size, 0, 0
    known: dict[bytes, int] = {}  # Records often have one of a few lengths.
    with path.open("rb", SEEKING_BUFFER_BYTES) as file:
        while at < size:
            yield at
            file.seek(at)
            head = file.read(_HEAD.size)
            if (length := known.get(head)) is None or at + _FRAME_BYTES + length > size:
                try:
                    length = _checked_length(head, size - at)
                except ValueError as error:
                    raise damaged(path, number, error) from None
                if len(known) < _MOST_KNOWN_HEADS:
                    known[head] = length
            at, number = at + _FRAME_BYTES + length, number + 1
    yield at


def records_at(path: Path, bounds: Array, numbers: Array) -> list[bytes]:
    """Return the data of certain records of an uncompressed file."""
    starts, found = bounds[numbers] + _HEAD.size, []
    lengths = bounds[numbers + 1] - starts
    with path.open("rb", buffering=0) as file:
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            file.seek(start)
            found.append(file.read(length))
    data = [each[:-_CHECKSUM_BYTES] for each in found]
    stored = [int.from_bytes(each[-_CHECKSUM_BYTES:], "little") for each in found]
    is_wrong = _masked(np.array(list(map(google_crc32c.value, data)), np.int64)) != stored
    if is_wrong.any():
        raise damaged(path, numbers[is_wrong.argmax()], _WRONG_CHECKSUM)
    return data


def records(path: Path, compression: str) -> Iterator[bytes]:
    """Yield the data of each record in turn."""
    most = path.stat().st_size * (_MOST_EXPANSION if compression else 1)
    number = 0
    with path.open("rb") as stored:
        file = (
            io.BufferedReader(_Inflated(stored, compression), _READ_SIZE) if compression else stored
        )
        try:
            while file.peek(1):
                yield _read_record(file, most)
                number += 1
        except (ValueError, zlib.error) as error:
            raise damaged(path, number, error) from None


def parse_example(data: bytes) -> dict[str, Feature]:
    """Return the features of a `tf.train.Example`: int64 or float32 vectors, or lists of bytes."""
    example_class, decode_error = _protobuf()
    try:
        entries = example_class.FromString(data).features.entries
        return {entry.key.decode(): _values(entry.value) for entry in entries}
    except (decode_error, UnicodeDecodeError):
        raise ValueError("it is not a tf.train.Example") from None


def damaged(path: Path, number: int, problem: object) -> ValueError:
    return ValueError(f"{path} is damaged in record {number}: {problem}. Copy or write it again.")


def _values(feature: Any) -> Feature:
    if feature.HasField("bytes_list"):
        return feature.bytes_list.values[:]
    is_float = feature.HasField("float_list")
    values = (feature.float_list if is_float else feature.int64_list).values
    # A few values come several times sooner by way of a list.
    return np.array(values[:] if len(values) < 64 else values, np.float32 if is_float else np.int64)


def _read_record(file: BinaryIO, bytes_left: int) -> bytes:
    length = _checked_length(file.read(_HEAD.size), bytes_left)
    if length <= _RECORD_STEP:
        data = file.read(length)
    else:  # In steps, so that a compressed file is given no more memory than it has filled.
        steps = range(length, 0, -_RECORD_STEP)
        data = b"".join([file.read(min(left, _RECORD_STEP)) for left in steps])
    stored = file.read(_CHECKSUM_BYTES)
    if len(stored) < _CHECKSUM_BYTES:
        raise ValueError("the file is cut short")
    if int.from_bytes(stored, "little") != _checksum(data):
        raise ValueError(_WRONG_CHECKSUM)
    return data


def _checked_length(head: bytes, bytes_left: int) -> int:
    if len(head) < _HEAD.size:
        raise ValueError("the file is cut short")
    if (length := _length_in(head)) is None:
        raise ValueError("its length does not match its checksum")
    if _FRAME_BYTES + length > bytes_left:
        raise ValueError(f"it claims {length:,} bytes, but the file is cut short")
    if length > MOST_RECORD_BYTES:
        raise ValueError(f"it claims {length:,} bytes, and the limit is {MOST_RECORD_BYTES:,}")
    return length


def _length_in(head: bytes) -> int | None:
    length, stored = _HEAD.unpack(head)
    return length if stored == _checksum(head[:8]) else None


def _checksum(data: bytes) -> int:
    return _masked(google_crc32c.value(data))


def _masked(crc: Any) -> Any:
    """Rotate and offset a CRC-32C, or an array of them, as the format asks."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


class _Inflated(io.RawIOBase):
    """Compressed streams, one after another, as one file. `gzip` would not read zlib's."""

    def __init__(self, file: BinaryIO, compression: str) -> None:
        self._file = file
        self._new_inflater = functools.partial(zlib.decompressobj, _WINDOW_BITS[compression])
        self._inflater = self._new_inflater()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while True:
            if self._inflater.eof:
                if not (packed := self._inflater.unused_data or self._file.read(_READ_SIZE)):
                    return 0
                self._inflater = self._new_inflater()
            else:
                packed = self._inflater.unconsumed_tail or self._file.read(_READ_SIZE)
            if data := self._inflater.decompress(packed, len(buffer)):
                buffer[: len(data)] = data
                return len(data)
            if not packed and not self._inflater.eof:
                raise ValueError("the file is cut short")


@functools.cache
def _protobuf() -> tuple[Any, type[Exception]]:
    """Return the class of an Example, built from its description, and protobuf's error."""
    from google.protobuf.message import DecodeError

    messages = {
        "Bytes": "1:values:bytes*",
        "Floats": "1:values:float*",
        "Int64s": "1:values:int64*",
        "Feature": "1:bytes_list:Bytes 2:float_list:Floats 3:int64_list:Int64s",
        "Entry": "1:key:bytes 2:value:Feature",  # A map is a list of entries on the wire.
        "Features": "1:entries:Entry*",
        "Example": "1:features:Features",
    }
    return message_classes("proto3", messages)["Example"], DecodeError
