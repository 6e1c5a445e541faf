"""IDX, the format of MNIST: a big-endian header of sizes, then bytes or other numbers."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import IO

import numpy as np

from labkit.runtime.dtypes import Array

_GZIP_MAGIC = b"\x1f\x8b"
_UNSIGNED_BYTES = b"\x00\x00\x08"
_TYPES = {"uint8": (_UNSIGNED_BYTES, "bytes"), "int32": (b"\x00\x00\x0c", "ints")}
_READ_SIZE = 1 << 22


def read_idx(path: Path, rank: int, dtype: str = "uint8") -> Array:
    """Read an array of that many axes. The file may be gzipped, whatever its name."""
    with path.open("rb") as raw:
        is_gzipped = raw.read(2) == _GZIP_MAGIC
        raw.seek(0)
        try:
            return _decode(gzip.GzipFile(fileobj=raw) if is_gzipped else raw, rank, dtype)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is a damaged gzip file ({error}). Fetch it again.") from error
        except ValueError as error:
            raise ValueError(f"{path} {error}") from None


def encode_idx(array: Array) -> bytes:
    header = _UNSIGNED_BYTES + struct.pack(f">B{array.ndim}I", array.ndim, *array.shape)
    return header + array.astype(np.uint8, casting="safe").tobytes()


def _decode(file: IO[bytes] | gzip.GzipFile, rank: int, dtype: str) -> Array:
    magic, numbers = _TYPES[dtype]
    header = file.read(4 + 4 * rank)
    if len(header) < 4 + 4 * rank or header[:4] != magic + bytes([rank]):
        raise ValueError(
            f"is not an IDX file of {numbers} with {rank} axes: it starts with {header[:16]!r}."
        )
    shape = struct.unpack(f">{rank}I", header[4:])
    claimed = math.prod(shape) * np.dtype(dtype).itemsize
    # Read piece by piece, so that a header's claim allocates nothing.
    data = bytearray()
    while len(data) <= claimed and (piece := file.read(_READ_SIZE)):
        data += piece
    if len(data) != claimed:
        found = f"only {len(data):,}" if len(data) < claimed else "more"
        raise ValueError(
            f"is damaged: its header gives the shape {shape}, which is {claimed:,} bytes, "
            f"but it holds {found}."
        )
    return (
        np.frombuffer(data, np.dtype(dtype).newbyteorder(">"))
        .astype(dtype, copy=False)
        .reshape(shape)
    )
