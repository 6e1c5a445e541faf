"""Writing a dataset's rows to MindRecord files."""

import itertools
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from labkit.formats.mindrecord.writer import FileWriter
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_classic

_ROWS_AT_ONCE = 64
_STORED_AS = {
    **dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16", "int32"), "int32"),
    **dict.fromkeys(("uint32", "int64"), "int64"),
    **dict.fromkeys(("float16", "float32"), "float32"),
    "float64": "float64",
}


def save_rows(
    rows: Iterable[Mapping[str, Array]], file_name: str | os.PathLike[str], num_files: int
) -> None:
    """Write rows under a schema that is read from the first."""
    writer, remaining = FileWriter(file_name, num_files), iter(rows)
    if (first := next(remaining, None)) is None:
        raise ValueError("save: the dataset has no rows.")
    writer.add_schema({name: _field(name, value) for name, value in first.items()})
    remaining = itertools.chain([first], remaining)
    while some := list(itertools.islice(remaining, _ROWS_AT_ONCE)):
        writer.write_raw_data([{name: _cell(value) for name, value in row.items()} for row in some])
    writer.commit()


def _field(name: str, value: Array) -> dict[str, Any]:
    if isinstance(value, dict):
        raise TypeError(f"save: MindRecord has no type for '{name}', which holds dicts.")
    if value.dtype.kind in "US" and not value.ndim:
        return {"type": "string" if value.dtype.kind == "U" else "bytes"}
    if value.dtype == np.uint8 and value.ndim == 1 and is_classic():
        return {"type": "bytes"}
    if value.dtype.name not in _STORED_AS:
        raise TypeError(
            f"save: MindRecord has no type for '{name}', {value.dtype} of shape {value.shape}."
        )
    shape = {"shape": [-1, *value.shape[1:]]} if value.ndim else {}
    return {"type": _STORED_AS[value.dtype.name], **shape}


def _cell(value: Array) -> Any:
    return value.tobytes() if value.dtype.kind == "S" else value
