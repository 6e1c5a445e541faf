"""One row of a MindRecord file: a raw cell of single values, and a blob cell of the rest."""

import dataclasses
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgpack
import numpy as np

from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_NUMBERS = ("int32", "int64", "float32", "float64")
_MOST_AXES = 32
_NO_RAW_FIELDS = {"id": 0}
_NO_BLOB_FIELDS = bytes(4)
_CODE_SHIFTS = np.array([6, 4, 2, 0], np.uint8)  # Four 2-bit width codes share a byte.
_WIDTH_LIMITS = np.array([1 << 7, 1 << 15, 1 << 31])


@dataclasses.dataclass(frozen=True)
class Field:
    name: str
    type: str
    shape: tuple[int, ...] | None = None

    @property
    def is_blob(self) -> bool:
        return self.type == "bytes" or self.shape is not None

    def as_json(self) -> dict[str, Any]:
        return {"type": self.type} | ({} if self.shape is None else {"shape": list(self.shape)})

    def checked(self, value: Any) -> Any:
        """Return a value as this field holds it: bytes, a str, a Python number or an array."""
        is_small_int = type(value) is int and abs(value) < 1 << 31
        if is_small_int and self.shape is None and self.type.startswith("int"):
            return value  # The usual label needs no NumPy.
        if self.type in _NUMBERS:
            numbers = self._numbers(value)
            return numbers.item() if self.shape is None else numbers
        if self.type == "string" and isinstance(value, str | np.ndarray):
            if isinstance(value, str) or (value.dtype.kind == "U" and not value.ndim):
                return str(value)
        elif self.type == "bytes" and (
            isinstance(value, bytes | bytearray | memoryview)
            or (isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == 1)
        ):
            return bytes(value)
        raise self._wrong(value)

    def shaped(self, values: Array) -> Array:
        shape = self.shape or ()
        known = math.prod(length for length in shape if length != -1)
        if values.size % known if -1 in shape else values.size != known:
            raise ValueError(
                f"field '{self.name}' has {values.size} values, which do not fit its shape "
                f"{list(shape)}"
            )
        return values.reshape(shape)

    def _numbers(self, value: Any) -> Array:
        try:
            given = np.asarray(value)
        except ValueError:
            raise self._wrong(value) from None
        dtype = np.dtype(self.type)
        kinds = "biu" if dtype.kind == "i" and given.size else "biuf"
        if given.dtype.kind not in kinds or (self.shape is None and given.ndim):
            raise self._wrong(value)
        with np.errstate(over="ignore"):
            numbers = given.astype(dtype)
        lost = numbers != given if dtype.kind == "i" else np.isinf(numbers) != np.isinf(given)
        if lost.any():
            raise ValueError(f"field '{self.name}' is {self.type}, too small for {given[lost][0]}")
        numbers = self.shaped(numbers)
        if given.ndim == numbers.ndim and given.shape != numbers.shape:
            raise self._wrong(value)  # Reshaping would scramble it.
        return numbers

    def _wrong(self, value: Any) -> ValueError:
        form = self.type if self.shape is None else f"{self.type} of shape {list(self.shape)}"
        dtype = f" ({value.dtype})" if isinstance(value, np.ndarray) else ""
        return ValueError(
            f"field '{self.name}' must be {form}, but is {checks.describe(value)}{dtype}"
        )


Fields = tuple[Field, ...]


def as_fields(schema: Any) -> Fields:
    """Read a dict from names to `{"type": ..., "shape": ...}`. Fields are sorted by name."""
    if not isinstance(schema, Mapping) or not schema:
        raise ValueError(f"the schema must be a dict of fields, but is {checks.describe(schema)}")
    return tuple(sorted((_as_field(*item) for item in schema.items()), key=lambda f: f.name))


def encode_row(fields: Fields, row: Mapping[str, Any]) -> tuple[bytes, bytes]:
    """Return the payloads of a row's raw cell and blob cell."""
    raw, blobs = {}, []
    for field in fields:
        if field.name not in row:
            raise ValueError(f"field '{field.name}' is missing")
        value = field.checked(row[field.name])
        if not field.is_blob:
            raw[field.name] = value
        elif field.type == "bytes":
            blobs.append(value)
        else:
            blobs.append(pack_integers(value) if value.dtype.kind == "i" else value.tobytes())
    if len(blobs) > 1:
        blobs = [part for blob in blobs for part in (len(blob).to_bytes(8, "big"), blob)]
    return msgpack.packb(raw or _NO_RAW_FIELDS), b"".join(blobs) if blobs else _NO_BLOB_FIELDS


def decode_raw(fields: Fields, payload: bytes) -> dict[str, Any]:
    """Return the values of those of these fields that are in a raw cell."""
    try:
        stored = msgpack.unpackb(payload)  # It allocates no more than the payload could hold.
    except (ValueError, TypeError, msgpack.UnpackException):
        stored = None
    if not isinstance(stored, dict):
        raise ValueError("its single values are not a MessagePack map")
    return {f.name: f.checked(stored.get(f.name)) for f in fields if not f.is_blob}


def decode_blob(stored: Fields, wanted: Fields, payload: bytes) -> dict[str, Any]:
    """Return the wanted values of a blob cell, which holds the `stored` fields in that order."""
    values: dict[str, Any] = {}
    for field, data in zip(stored, _blob_parts(payload, len(stored)), strict=True):
        if field not in wanted:
            continue
        if field.type == "bytes":
            values[field.name] = data
        elif field.type.startswith("int"):
            values[field.name] = field.checked(unpack_integers(data))
        elif len(data) % np.dtype(field.type).itemsize:
            raise ValueError(f"field '{field.name}' ends in the middle of a number")
        else:
            values[field.name] = field.shaped(np.frombuffer(data, field.type).copy())
    return values


def pack_integers(values: Array) -> bytes:
    """Store each integer in 1, 2, 4 or 8 bytes, after a count and a table of those widths.

    >>> pack_integers(np.array([1, -1, 300])).hex(" ")
    '00 00 00 03 04 01 ff 2c 01'
    """
    wide = np.ascontiguousarray(values.ravel(), "<i8")
    codes = np.searchsorted(_WIDTH_LIMITS, np.where(wide < 0, ~wide, wide), side="right")
    table = np.zeros(math.ceil(len(wide) / 4) * 4, np.uint8)
    table[: len(codes)] = codes
    table = (table.reshape(-1, 4) << _CODE_SHIFTS).sum(axis=1, dtype=np.uint8)
    kept = wide.view(np.uint8).reshape(-1, 8)[np.arange(8) < (1 << codes)[:, None]]
    return len(wide).to_bytes(4, "big") + table.tobytes() + kept.tobytes()


def unpack_integers(data: bytes) -> Array:
    count = int.from_bytes(data[:4], "big")
    start = 4 + math.ceil(count / 4)
    if start + count > len(data):
        raise ValueError(f"an array claims {count:,} integers, but has {len(data):,} bytes")
    table = np.frombuffer(data[4:start], np.uint8)
    widths = 1 << (table[:, None] >> _CODE_SHIFTS & 3).ravel()[:count].astype(np.int64)
    if start + widths.sum() != len(data):
        raise ValueError("an array of integers is not as long as its table of widths says")
    # Read eight bytes at each start, and shift out those that belong to the next numbers.
    at_each_byte: Array = np.ndarray(len(data), "<i8", data + bytes(8), strides=1)
    spare_bits = 64 - 8 * widths
    return at_each_byte[start + widths.cumsum() - widths] << spare_bits >> spare_bits


def _blob_parts(payload: bytes, count: int) -> Iterator[bytes]:
    if count == 1:
        yield payload
        return
    stop = 0
    for _ in range(count):
        start = stop + 8
        stop = start + int.from_bytes(payload[stop:start], "big")
        if stop > len(payload):
            raise ValueError("a field claims more bytes than its row has")
        yield payload[start:stop]
    if count and stop != len(payload):
        raise ValueError("the row has more bytes than its fields")


def _as_field(name: Any, entry: Any) -> Field:
    if not isinstance(name, str) or not re.fullmatch(r"\w+", name, re.ASCII):
        raise ValueError(f"a field's name must be letters, digits and '_', but one is {name!r}")
    kinds = (*_NUMBERS, "string", "bytes")
    if (
        not isinstance(entry, Mapping)
        or not isinstance(entry.get("type"), str)
        or entry["type"] not in kinds
        or set(entry) - {"type", "shape"}
    ):
        raise ValueError(
            f"field '{name}' must have a 'type' among {', '.join(kinds)}, and at most a 'shape' "
            f"besides, but is {checks.describe(entry)}"
        )
    if (shape := entry.get("shape")) is None:
        return Field(name, entry["type"])
    if entry["type"] not in _NUMBERS:
        raise ValueError(f"field '{name}' is {entry['type']}, which cannot have a shape")
    if not (
        isinstance(shape, list | tuple)
        and len(shape) <= _MOST_AXES
        and all(checks.is_int(length) and (length > 0 or length == -1) for length in shape)
        and shape.count(-1) <= 1
        and abs(math.prod(map(int, shape))) < 1 << 32
    ):
        raise ValueError(
            f"the shape of field '{name}' must be positive lengths, of which one may be -1, but "
            f"is {checks.describe(shape)}"
        )
    return Field(name, entry["type"], tuple(map(int, shape)))
