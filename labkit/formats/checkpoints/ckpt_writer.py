"""Writing a sealed `.ckpt` file, straight from the tensors' memory."""

from collections.abc import Iterator
from pathlib import Path

from labkit.formats.atomic import replacing
from labkit.formats.checkpoints import ckpt_layout as layout
from labkit.formats.checkpoints.contents import FORMAT, Contents, Value, bytes_of

SLICE_BYTES = 1 << 29  # MindSpore spreads more over several entries of one name.
_TYPE_NAMES = {dtype: name for name, dtype in layout.TYPES.items()}


def write_ckpt(path: Path, contents: Contents, has_trailer: bool = False) -> None:
    entries = [(_field_for(value), name, value) for name, value in contents.values.items()]
    entries += [(layout.PRIVATE_ENTRY, name, value) for name, value in contents.private.items()]
    with replacing(path) as file, layout.RunningChecksum() as checksum:

        def write(data: bytes | memoryview) -> None:
            checksum.add(data)
            file.write(data)

        write(layout.HEAD.pack(layout.HEAD_MARK, FORMAT))
        for entry in entries:
            for piece in _pieces(*entry):
                write(piece)
        write(layout.TAIL.pack(layout.TAIL_MARK, len(entries)))
        write(layout.CHECKSUM.pack(checksum.value))
        if has_trailer:
            file.write(layout.TRAILER_MARK + checksum.value.to_bytes(layout.TRAILER_DIGITS))


def _field_for(value: Value) -> int:
    is_usual = isinstance(value, str) or (value.numel() and not value.is_complex())
    return layout.ENTRY if is_usual else layout.UNUSUAL_ENTRY


def _pieces(field: int, name: str, value: Value) -> Iterator[bytes | memoryview]:
    if len(name.encode()) > layout.LONGEST_NAME:
        raise ValueError(f"The name '{name[:40]}...' is longer than {layout.LONGEST_NAME} bytes.")
    if isinstance(value, str):
        data = memoryview((value or "\0").encode(layout.TEXT_ENCODING))
        dims, kind = (0,), layout.TEXT
    elif value.dtype in _TYPE_NAMES:
        data, dims, kind = bytes_of(value), value.shape, _TYPE_NAMES[value.dtype]  # type: ignore[assignment]
    else:
        raise TypeError(f"A .ckpt file cannot hold '{name}', which is {value.dtype}.")
    form = b"".join(_varint(1 << 3) + _varint(size) for size in dims) + _whole(2, kind.encode())
    for start in range(0, len(data) or 1, SLICE_BYTES):
        part = data[start : start + SLICE_BYTES]
        tensor = form + _opening(3, len(part))
        entry = _whole(1, name.encode()) + _opening(2, len(tensor) + len(part)) + tensor
        yield _opening(field, len(entry) + len(part)) + entry
        for at in range(0, len(part), layout.CHUNK_BYTES):
            yield part[at : at + layout.CHUNK_BYTES]


def _whole(field: int, payload: bytes) -> bytes:
    return _opening(field, len(payload)) + payload


def _opening(field: int, length: int) -> bytes:
    return _varint(field << 3 | layout.BYTES) + _varint(length)


def _varint(number: int) -> bytes:
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([*(group | 0x80 for group in groups[:-1]), groups[-1]])
