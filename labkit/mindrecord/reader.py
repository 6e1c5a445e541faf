"""Reading MindRecord files row by row."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

from labkit.formats.mindrecord.shards import as_paths, open_shards, wanted_fields
from labkit.runtime import checks


class FileReader:
    """The rows of MindRecord files, in order, as dicts of numbers, strings, bytes and arrays.

    Args:
        file_name: One file, which stands for all shards written with it; or a list of files.
        num_consumer: Accepted; rows are read by the caller, as it asks for them.
        columns: The fields to read. By default, all.
    """

    def __init__(
        self,
        file_name: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
        num_consumer: int = 4,
        columns: Sequence[str] | None = None,
        operator: None = None,
    ) -> None:
        owner = "FileReader"
        checks.unsupported(owner, operator=operator)
        checks.integer(owner, "num_consumer", num_consumer, 1)
        self._shards = open_shards(as_paths(owner, "file_name", file_name))
        self._fields = wanted_fields(owner, "columns", self._shards[0].header.fields, columns)
        self._rows: Iterator[dict[str, Any]] | None = (
            row
            for shard in self._shards
            for rows in shard.runs_of_rows()
            for row in shard.read(rows, self._fields)
        )

    def get_next(self) -> Iterator[dict[str, Any]]:
        """Return an iterator over the rows that have not been read yet."""
        if self._rows is None:
            raise RuntimeError("FileReader: this reader is closed. Make another.")
        return self._rows

    def schema(self) -> dict[str, dict[str, Any]]:
        """Return the fields of the files, as `FileWriter.add_schema` takes them."""
        return {field.name: field.as_json() for field in self._shards[0].header.fields}

    def len(self) -> int:
        """Return the number of rows in all the files."""
        return sum(map(len, self._shards))

    def close(self) -> None:
        """End the reading. No file is held open between reads."""
        self._rows = None
