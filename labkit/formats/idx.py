"""IDX, the format of MNIST: a big-endian header of sizes, then unsigned bytes."""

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
_READ_SIZE = 1 << 22


def read_idx(path: Path, rank: int) -> Array:
    """Read an array of that many axes. The file may be gzipped, whatever its name."""
    with path.open("rb") as raw:
        is_gzipped = raw.read(2) == _GZIP_MAGIC
        raw.seek(0)
        try:
            return _decode(gzip.GzipFile(fileobj=raw) if is_gzipped else raw, rank)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"{path} is a damaged gzip file ({error}). Fetch it again.") from error
        except ValueError as error:
            raise ValueError(f"{path} {error}") from None


def encode_idx(array: Array) -> bytes:
    header = _UNSIGNED_BYTES + struct.pack(f">B{array.ndim}I", array.ndim, *array.shape)
    return header + array.astype(np.uint8, casting="safe").tobytes()


def _decode(file: IO[bytes] | gzip.GzipFile, rank: int) -> Array:
    header = file.read(4 + 4 * rank)
    if len(header) < 4 + 4 * rank or header[:4] != _UNSIGNED_BYTES + bytes([rank]):
        raise ValueError(
            f"is not an IDX file of bytes with {rank} axes: it starts with {header[:16]!r}."
        )
    shape = struct.unpack(f">{rank}I", header[4:])
    claimed = math.prod(shape)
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
    return np.frombuffer(data, np.uint8).reshape(shape)
