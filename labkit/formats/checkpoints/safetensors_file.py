"""Checkpoints as safetensors. Text, the format's version and a checksum go in the metadata."""

import contextlib
import errno
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from labkit.formats.atomic import replacing_by_name
from labkit.formats.checkpoints.contents import (
    FORMAT,
    Contents,
    DamagedCheckpointError,
    NewerFormatError,
    Value,
    Wanted,
    bytes_of,
    check_format,
)

_SEAL = "labkit"
_PRIVATE = "__labkit__."


def write_safetensors(path: Path, contents: Contents) -> None:
    from safetensors import SafetensorError
    from safetensors.torch import save_file

    values = contents.values | {_PRIVATE + name: each for name, each in contents.private.items()}
    texts = {name: value for name, value in values.items() if isinstance(value, str)}
    tensors, storages = {}, set()
    for name, value in values.items():
        if isinstance(value, torch.Tensor):
            tensor = value.detach().cpu().contiguous()
            address = tensor.untyped_storage().data_ptr()
            tensors[name] = tensor.clone() if address in storages else tensor  # None may be shared.
            storages.add(address)
    seal = {"format": FORMAT, "texts": texts, "checksum": _checksum(tensors | texts)}
    with replacing_by_name(path) as partial:
        try:
            save_file(tensors, partial, {_SEAL: json.dumps(seal)})
        except SafetensorError as error:
            raise OSError(errno.EIO, str(error), str(path)) from error
        except KeyError as error:
            raise TypeError(f"A safetensors file cannot hold a tensor of {error}.") from None


def read_safetensors(path: Path, wanted: Wanted, with_private: bool = False) -> Contents:
    with _opened(path) as (file, seal):
        names = file.keys()
        values: dict[str, Value] = {name: file.get_tensor(name) for name in names}
        if seal is not None:
            values |= seal["texts"]
            if _checksum(values) != seal["checksum"]:
                raise ValueError("its checksum does not match")
    contents = Contents({})
    for name, value in values.items():
        is_private = name.startswith(_PRIVATE)
        if with_private if is_private else wanted(name):
            table = contents.private if is_private else contents.values
            table[name.removeprefix(_PRIVATE)] = value
    return contents


def peek_safetensors(path: Path, name: str) -> Value | None:
    """Return one private text quickly, without comparing the checksum."""
    with _opened(path) as (_, seal):
        return None if seal is None else seal["texts"].get(_PRIVATE + name)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any] | None]]:
    from safetensors import SafetensorError, safe_open

    try:
        # Not mapped, since the file may be written again.
        with safe_open(path, "pt", backend="pread") as file:
            metadata = file.metadata() or {}
            if _SEAL not in metadata and any('"texts": {' in text for text in metadata.values()):
                raise ValueError("the name of its seal is not as written")
            seal = json.loads(metadata[_SEAL]) if _SEAL in metadata else None
            if seal is not None:
                check_format(path, seal["format"])
            yield file, seal
    except NewerFormatError:
        raise
    except (SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise DamagedCheckpointError(path, str(error)) from None


def _checksum(values: dict[str, Any]) -> int:
    checksum = 0
    for name, value in sorted(values.items()):
        form = value if isinstance(value, str) else f"{value.dtype}{list(value.shape)}"
        checksum = zlib.crc32(json.dumps([name, form]).encode(), checksum)
        if not isinstance(value, str):
            checksum = zlib.crc32(bytes_of(value), checksum)
    return checksum
