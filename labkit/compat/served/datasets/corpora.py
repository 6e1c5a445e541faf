"""Datasets of text."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from labkit.compat.served.datasets.classes import Folder
from labkit.dataset import blocks
from labkit.dataset.arguments import as_workers
from labkit.dataset.blocks import Block
from labkit.dataset.files.folders import parsing
from labkit.dataset.files.spans import RowFile, SpannedFile
from labkit.dataset.files.text_files import rows_of_text, source_of, text_column
from labkit.dataset.sources import Source
from labkit.formats.lines import Line, TextFile
from labkit.formats.tables import Options, Table
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

Read = Callable[..., Source]

_NO_ANSWER = {"text": "", "answer_start": 2**32 - 1}


def labelled_texts(columns: str, order: Sequence[str] = ("test", "train")) -> Read:
    """Return the reader of `train.csv` and `test.csv`, whose rows start with a class number."""
    names = columns.split()

    def rows(text: TextFile) -> RowFile:
        table = Table(text, Options(names=names, header=False))
        first = next(table.groups(None), [])
        # Some copies of these datasets have a header, such as "Class Index,Title,Description".
        if first and re.search("class|label|index|polarity|rating", first[0].cells[0].lower()):
            table = Table(text, Options(names=names, header=True))
        return _rows_of_table(text, table, names, label=names[0])

    def read(folder: Folder, usage: str | None = None) -> Source:
        return _source(folder, names, [f"{p}.csv" for p in folder.parts(usage, *order)], rows)

    read.__doc__ = f"The columns {names}, all text, from `train.csv` and `test.csv`."
    return read


def plain_texts(pattern: str) -> Read:
    """Return the reader of a file of lines for each part."""

    def read(folder: Folder, usage: str | None = None) -> Source:
        files = map(pattern.format, folder.parts(usage, "test", "train", "valid"))
        return _source(folder, ["text"], files, rows_of_text)

    read.__doc__ = f"The column `text`: the lines of files such as `{pattern.format('train')}`."
    return read


def enwik9(folder: Folder) -> Source:
    """The column `text`: every line of the file `enwik9`, empty ones too."""
    return _source(folder, ["text"], ["enwik9"], lambda text: rows_of_text(text, keeps_empty=True))


def sst2(folder: Folder, usage: str | None = None) -> Source:
    """The columns `sentence` and `label`, both text. The part `"test"` has no labels."""
    part = folder.choice("usage", usage, "train", "test", "dev")
    names = ["sentence"] if part == "test" else ["sentence", "label"]

    def rows(text: TextFile) -> RowFile:
        return _rows_of_table(text, Table(text, Options(known_names=names)), names, label="label")

    return _source(folder, names, [f"{part}.tsv"], rows)


def conll2000(folder: Folder, usage: str | None = None) -> Source:
    """The columns `word`, `pos_tag` and `chunk_tag`, each a vector for one sentence."""
    files = [f"{part}.txt" for part in folder.parts(usage, "test", "train")]
    return _tagged(folder, ["word", "pos_tag", "chunk_tag"], files)


def udpos(folder: Folder, usage: str | None = None) -> Source:
    """The columns `word`, `universal` and `stanford`, each a vector for one sentence."""
    parts = folder.parts(usage, "valid", "test", "train")
    files = [f"en-ud-tag.v2.{part.replace('valid', 'dev')}.txt" for part in parts]
    return _tagged(folder, ["word", "universal", "stanford"], files)


def multi30k(
    folder: Folder, usage: str | None = None, language_pair: Sequence[str] | None = None
) -> Source:
    """The columns `text` and `translation`, by default from English to German."""
    pair = ["en", "de"] if language_pair is None else language_pair
    if not isinstance(pair, list | tuple) or sorted(map(str, pair)) != ["de", "en"]:
        expected = "['en', 'de'] or ['de', 'en']"
        error = ValueError if isinstance(pair, list | tuple) else TypeError
        raise error(checks.complaint(folder.owner, "language_pair", expected, pair))
    stems = {"test": "mmt16_task1_test/test", "train": "training/train", "valid": "validation/val"}

    def rows(text: TextFile) -> RowFile:
        other = TextFile(folder.path(str(text.path.with_suffix(f".{pair[1]}"))))
        texts, translations = _lines(text), _lines(other)
        if len(texts) != len(translations):
            raise ValueError(
                f"{folder.owner}: {text.path} has {len(texts):,} lines, but its translation "
                f"{other.path.name} has {len(translations):,}."
            )
        return _Rows([row for row in zip(texts, translations, strict=True) if any(row)])

    files = [f"{stems[part]}.{pair[0]}" for part in folder.parts(usage, *stems)]
    return _source(folder, ["text", "translation"], files, rows)


def squad(folder: Folder, usage: str | None = None) -> Source:
    """The columns `context` and `question`, and the answers' `text` and `answer_start`.

    A question without an answer has the text "", which starts at the greatest uint32.
    """

    def rows(text: TextFile) -> RowFile:
        with parsing(folder.owner, text.path):
            articles = json.loads(text.path.read_bytes())["data"]
            return _Rows(
                [
                    _question(paragraph["context"], asked)
                    for article in articles
                    for paragraph in article["paragraphs"]
                    for asked in paragraph["qas"]
                ]
            )

    parts = folder.parts(usage, "train", "dev")
    versions = (v for v in ("1.1", "2.0") if (folder.root / f"{parts[0]}-v{v}.json").exists())
    version = next(versions, "1.1")
    files = [f"{part}-v{version}.json" for part in parts]
    return _source(folder, ["context", "question", "text", "answer_start"], files, rows)


class _Rows:
    """A file's rows in memory, as Python's strings, which take less room than NumPy's."""

    def __init__(self, rows: Sequence[Sequence[Any]]) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def read(self, rows: Array) -> Block:
        return blocks.from_rows([np.array(value) for value in self._rows[row]] for row in rows)


def _source(
    folder: Folder, names: Sequence[str], files: Iterable[str], rows: Callable[[TextFile], RowFile]
) -> Source:
    texts = [TextFile(folder.path(name)) for name in files]
    workers = as_workers(folder.owner, folder.workers)
    return source_of(folder.owner, names, texts, list(map(rows, texts)), workers)


def _rows_of_table(text: TextFile, table: Table, names: Sequence[str], label: str) -> RowFile:
    """Return these columns of a table. The column `label`, if it is one, must hold numbers."""
    held = [name.lower() for name in table.names]
    if not set(names) <= set(held):
        raise ValueError(f"{text.path} must have a header with {names}, but starts with {held}.")

    def spans() -> Iterator[tuple[int, int]]:
        for row in itertools.chain.from_iterable(table.groups(None)):
            if label in names and not (cell := table.cells_of(row)[held.index(label)]).isdecimal():
                raise ValueError(
                    f"{text.path}, line {row.line}: '{label}' must be the number of a class, but "
                    f"is {checks.describe(cell)}."
                )
            yield row.start, row.stop

    def decode(rows: list[bytes]) -> Block:
        columns = table.decode(rows)
        return tuple(text_column(list(columns[held.index(name)])) for name in names)

    return SpannedFile(text.path, spans(), decode)


def _tagged(folder: Folder, names: Sequence[str], files: Iterable[str]) -> Source:
    """Read files with a line for each word, and an empty line after each sentence."""

    def rows(text: TextFile) -> RowFile:
        sentences = []
        for is_word, lines in itertools.groupby(text.lines(), lambda line: bool(line.text.strip())):
            if is_word:
                words = (_cells(text, line, names) for line in lines)
                sentences.append(list(zip(*words, strict=True)))
        return _Rows(sentences)

    return _source(folder, names, files, rows)


def _cells(text: TextFile, line: Line, names: Sequence[str]) -> list[str]:
    if len(cells := line.text.split()) != len(names):
        raise ValueError(
            f"{text.path}, line {line.number}: expected {list(names)} with spaces or tabs between "
            f"them, but found {checks.describe(line.text.strip())}."
        )
    return cells


def _lines(text: TextFile) -> list[str]:
    lines = [line.text.rstrip("\r\n") for line in text.lines()]
    while lines and not lines[-1].strip():
        lines.pop()
    return lines


def _question(context: str, asked: dict[str, Any]) -> tuple[Any, ...]:
    answers = asked["answers"] or [_NO_ANSWER]
    starts = np.array([answer["answer_start"] for answer in answers], np.uint32)
    return context, asked["question"], [answer["text"] for answer in answers], starts
