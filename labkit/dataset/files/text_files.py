"""Datasets over CSV files and plain text files."""

import numbers
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labkit.dataset.arguments import Shuffle, as_names, as_workers, insist_on, is_left_out
from labkit.dataset.blocks import Block, Column
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset
from labkit.dataset.files.folders import matching_files
from labkit.dataset.files.spans import RowFile, SpannedFile, SpannedSource
from labkit.dataset.row_choice import sampled
from labkit.formats.lines import TextFile
from labkit.formats.tables import Options, Table
from labkit.runtime import checks
from labkit.runtime.pitfalls import refuse
from labkit.runtime.settings import is_served

_MOST_PADDED_CHARACTERS = 1 << 22


class CSVDataset(Dataset):
    """The rows of CSV files, which are checked now and read as needed. It **shuffles by default**.

    Args:
        dataset_files: A path, a pattern such as `"data/*.csv"`, or a list of them.
        field_delim: By default a comma, semicolon, tab or `|`, whichever the file uses.
        column_defaults: A value of each column's type: `0` for int32, `0.0` for float32 and `""`
            for text. `float("nan")` also allows missing values. Without one, a column is text.
        column_names: The names, for files without a header.
        num_parallel_workers: Processes that read the rows and run the steps after them.
        decimal: `"."` or `","`, for files whose numbers leave it in doubt.
        encoding: For files that are not UTF-8 and have no byte-order mark.
        skip_rows: Lines to leave out at the top of each file.
        header: Whether the files have one. By default they do, unless `column_names` is given.
        keep_totals: True reads a row that seems to hold totals or averages, which is else an error.
    """

    def __init__(
        self,
        dataset_files: Any,
        field_delim: str | None = None,
        column_defaults: Sequence[float | str] | None = None,
        column_names: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: DatasetCache | None = None,
        *,
        decimal: str | None = None,
        encoding: str | None = None,
        skip_rows: int = 0,
        header: bool | None = None,
        keep_totals: bool = False,
    ) -> None:
        owner = "CSVDataset"
        check_cache(owner, cache)
        workers = as_workers(owner, num_parallel_workers)
        options = Options(
            _as_delimiter(owner, field_delim),
            _as_defaults(owner, column_defaults),
            None if is_left_out(column_names) else as_names(owner, "column_names", column_names),
            checks.one_of(owner, "decimal", decimal, (None, ".", ",")),
            checks.integer(owner, "skip_rows", skip_rows, 0),
            None if header is None else checks.boolean(owner, "header", header),
        )
        if header is False and options.names is None:
            raise ValueError(f"{owner}: header=False needs 'column_names'.")
        checks.boolean(owner, "keep_totals", keep_totals)
        texts = text_files(owner, dataset_files, encoding)
        names: tuple[str, ...] = ()
        files = []
        for text in texts:
            table = Table(text, options)
            if table.names != (names := names or table.names):
                raise ValueError(
                    f"{owner}: the files must have the same columns, but {texts[0].path} has "
                    f"{list(names)} and {text.path} has {list(table.names)}."
                )
            doubt = table.doubt()  # Told last, since an error in a row says more.
            files.append(_rows_of_table(text.path, table, keep_totals))
            if doubt:
                refuse(f"{owner}: {doubt}")
        source = source_of(owner, names, texts, files, workers)
        super().__init__(sampled(source, shuffle, num_samples, None, num_shards, shard_id))


class TextFileDataset(Dataset):
    """The column `text`: each line that is not blank. It **shuffles by default**.

    Args:
        dataset_files: A path, a pattern such as `"books/*.txt"`, or a list of them.
        num_parallel_workers: Processes that read the rows and run the steps after them.
        encoding: For files that are not UTF-8 and have no byte-order mark.
    """

    def __init__(
        self,
        dataset_files: Any,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | Shuffle = Shuffle.GLOBAL,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: DatasetCache | None = None,
        *,
        encoding: str | None = None,
    ) -> None:
        owner = "TextFileDataset"
        check_cache(owner, cache)
        workers = as_workers(owner, num_parallel_workers)
        texts = text_files(owner, dataset_files, encoding)
        source = source_of(owner, ["text"], texts, list(map(rows_of_text, texts)), workers)
        super().__init__(sampled(source, shuffle, num_samples, None, num_shards, shard_id))


def source_of(
    owner: str, names: Sequence[str], texts: list[TextFile], files: Sequence[RowFile], workers: int
) -> SpannedSource:
    source = SpannedSource(owner, names, files, workers)
    if not source.size():
        others = " or in the other files" if len(texts) > 1 else ""
        raise ValueError(f"{owner}: there are no rows in {texts[0].path}{others}.")
    source.file_sizes = list(map(len, files))
    return source


def _rows_of_table(path: Path, table: Table, keeps_totals: bool) -> SpannedFile:
    def decode(rows: list[bytes]) -> Block:
        return tuple(text_column(c) if isinstance(c, list) else c for c in table.decode(rows))

    def on_totals(message: str) -> None:
        refuse(f"CSVDataset: {message} If it is data, give keep_totals=True.")

    groups = table.groups(None if keeps_totals else on_totals)
    return SpannedFile(path, ((row.start, row.stop) for group in groups for row in group), decode)


def rows_of_text(file: TextFile, keeps_empty: bool = False) -> SpannedFile:
    def decode(rows: list[bytes]) -> Block:
        return (text_column([row.decode(file.encoding).rstrip("\r\n") for row in rows]),)

    blanks = "\r\n" if is_served() else None  # To MindSpore, a line of spaces is a row.
    spans = (
        (line.start, line.stop) for line in file.lines() if keeps_empty or line.text.strip(blanks)
    )
    return SpannedFile(file.path, spans, decode)


def text_column(texts: list[str]) -> Column:
    # An array pads every text to the longest.
    if len(texts) * max(map(len, texts)) > _MOST_PADDED_CHARACTERS:
        return [np.array(text) for text in texts]
    return np.array(texts)


def text_files(owner: str, dataset_files: Any, encoding: str | None) -> list[TextFile]:
    if encoding is not None:
        try:
            "a".encode(checks.instance(owner, "encoding", encoding, str))
        except LookupError:
            expected = "the name of an encoding, such as 'cp1252'"
            raise ValueError(checks.complaint(owner, "encoding", expected, encoding)) from None
    return [TextFile(path, encoding) for path in matching_files(owner, dataset_files)]


def _as_delimiter(owner: str, value: Any) -> str | None:
    if value is None:
        return None
    if len(checks.instance(owner, "field_delim", value, str)) != 1 or value in '"\r\n':
        expected = "one character other than a quote or a line break"
        raise ValueError(checks.complaint(owner, "field_delim", expected, value))
    return value


def _as_defaults(owner: str, values: Any) -> list[float | str]:
    if values is None:
        return []
    if not isinstance(values, list | tuple) or not all(
        isinstance(value, str | numbers.Real) and not isinstance(value, bool) for value in values
    ):
        expected = "a list with an int, a float or a str for each column, such as [0, 0.0, '']"
        raise TypeError(checks.complaint(owner, "column_defaults", expected, values))
    insist_on(list, owner, column_defaults=values)
    return [v if isinstance(v, str) else int(v) if checks.is_int(v) else float(v) for v in values]
