"""The layout of a `.ckpt` file: a run of protobuf fields, with no header of its own.

The protobuf library would hold the whole file in memory twice and stops at 2 GiB, so the three
small messages are coded here.

labkit adds fields that every MindSpore release skips. Its seal is two of them. The head says that
a tail is due, so a cut file is noticed. The tail counts the entries, and has a CRC-32 of the rest.
"""

import struct
import zlib
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Self

import torch

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
# Fields of the file. An entry is {1: name, 2: {1: dims, 2: type, 3: data}}.
ENTRY = 1
UNUSUAL_ENTRY = 13  # A tensor on which MindSpore would fail.
PRIVATE_ENTRY = 14
SEAL = 15

HEAD, TAIL = struct.Struct("<10sH"), struct.Struct("<10sQ")
CHECKSUM = struct.Struct("<I")
HEAD_MARK = bytes([SEAL << 3 | BYTES, HEAD.size - 2]) + b"labkit\0H"
TAIL_MARK = bytes([SEAL << 3 | BYTES, TAIL.size + CHECKSUM.size - 2]) + b"labkit\0T"
# MindSpore's own optional trailer, which is not protobuf.
TRAILER_MARK, TRAILER_DIGITS = b"crc_num", 10

TEXT = "str"
TEXT_ENCODING = "utf-32-le"
TYPES = {
    "Bool": torch.bool,
    **{
        f"{kind}{bits}": getattr(torch, f"{kind.lower()}{bits}")
        for kind in ("Int", "UInt")
        for bits in (8, 16, 32, 64)
    },
    **{f"Float{bits}": getattr(torch, f"float{bits}") for bits in (16, 32, 64)},
    "BFloat16": torch.bfloat16,
    "Complex64": torch.complex64,
    "Complex128": torch.complex128,
}
LONGEST_NAME = 1 << 16
CHUNK_BYTES = 1 << 23
_WORTH_A_THREAD = 1 << 18


class RunningChecksum:
    """A CRC-32 that takes large pieces on a thread, while the next one is read or written."""

    def __init__(self) -> None:
        self._value = 0
        self._pending: Future[int] | None = None
        self._thread = ThreadPoolExecutor(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._thread.shutdown()

    @property
    def value(self) -> int:
        if self._pending is not None:
            self._value, self._pending = self._pending.result(), None
        return self._value

    def add(self, data: bytes | memoryview) -> None:
        if len(data) < _WORTH_A_THREAD:
            self._value = zlib.crc32(data, self.value)
        else:
            self._pending = self._thread.submit(zlib.crc32, data, self.value)
