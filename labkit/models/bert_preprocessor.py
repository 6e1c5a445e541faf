"""From texts to the arrays that BERT takes."""

import functools
import os
import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from labkit.dataset import text
from labkit.models import bert_weights
from labkit.models.pretrained import Source, locate, read_config, source_of
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

SPECIAL = {f"{role}_token": f"[{role.upper()}]" for role in ("pad", "unk", "cls", "sep", "mask")}
_AT_SPECIAL = re.compile(f"({'|'.join(map(re.escape, SPECIAL.values()))})")
_LONGEST_WORD = 100  # In characters. A longer one is [UNK].
_OWNER = "BertPreprocessor"


class BertPreprocessor:
    """Turn texts into padded (ids, mask, segments), as BERT's publishers do.

    A row is `[CLS] text [SEP]`, or `[CLS] text [SEP] second text [SEP]`. These tokens, `[MASK]`,
    `[UNK]` and `[PAD]` keep their meaning within a text too.

    Args:
        vocab: A `text.Vocab` that holds those five. Give either this or `pretrained`.
        lower_case: Lower the case, and strip accents. By default True, or as the pretrained
            model's tokenizer_config.json says. If it is given, that file is not read.
        pretrained: As for `Bert`. A folder needs vocab.txt and tokenizer_config.json.

    >>> tokens = "[PAD] [UNK] [CLS] [SEP] [MASK] it play ##s".split()
    >>> ids, mask, segments = BertPreprocessor(text.Vocab.from_list(tokens))(["It plays", "it!"])
    >>> ids.tolist(), mask.tolist()
    ([[2, 5, 6, 7, 3], [2, 5, 1, 3, 0]], [[1, 1, 1, 1, 1], [1, 1, 1, 1, 0]])
    """

    def __init__(
        self,
        vocab: text.Vocab | None = None,
        *,
        lower_case: bool | None = None,
        pretrained: bool | Source = False,
    ) -> None:
        source = source_of(_OWNER, pretrained, bert_weights.DEFAULT)
        if (vocab is None) == (source is None):
            raise ValueError(f"{_OWNER}: give one of 'vocab' and 'pretrained'.")
        if source is not None:
            vocab = text.Vocab.from_file(locate(source, "vocab.txt"))
        if lower_case is None:
            lower_case = source is None or _is_lower_case(source)
        self.lower_case = checks.boolean(_OWNER, "lower_case", lower_case)
        self.vocab = checks.instance(_OWNER, "vocab", vocab, text.Vocab)
        self._ids = self.vocab.vocab()
        if missing := [token for token in SPECIAL.values() if token not in self._ids]:
            raise ValueError(f"{_OWNER}: the vocabulary lacks {', '.join(missing)}.")
        # The two halves of `text.BertTokenizer`. Its cleaning is MindSpore's, which differs from
        # what the published models saw: it makes "ss" of "ß", and splits at a soft hyphen.
        self._split = text.BasicTokenizer(preserve_unused_token=False)
        self._cut = text.WordpieceTokenizer(self.vocab, max_bytes_per_token=4 * _LONGEST_WORD)

    def __call__(
        self,
        texts: Iterable[str],
        second_texts: Iterable[str] | None = None,
        *,
        length: int | None = None,
    ) -> tuple[Array, Array, Array]:
        """Return int32 arrays of shape (rows, length); by default, as long as the longest row.

        Text that does not fit `length` is cut off: of a pair, first from the longer text.
        """
        columns = [_strings("texts", texts)]
        if second_texts is not None:
            columns.append(_strings("second_texts", second_texts))
            if len(columns[0]) != len(columns[1]):
                expected = f"{len(columns[0])} texts, like 'texts'"
                raise ValueError(checks.complaint(_OWNER, "second_texts", expected, columns[1]))
        rows = [[self._ids_of(each) for each in row] for row in zip(*columns, strict=True)]
        if length is not None:
            marks = len(columns) + 1
            room = checks.integer(_OWNER, "length", length, marks) - marks
            rows = [_shortened(row, room) for row in rows]
        return self._padded(rows, length)

    def words(
        self, sentences: Iterable[Iterable[str]], *, length: int | None = None
    ) -> tuple[Array, Array, Array, Array]:
        """For lists of words, return (ids, mask, segments, is_tagged), as `BertTagger` takes them.

        `is_tagged` marks each word's first piece. No word is lost: a long row is an error.
        """
        unknown = [self._ids["[UNK]"]]
        rows = [
            [self._ids_of(word) or unknown for word in _strings("a sentence", sentence)]
            for sentence in sentences
        ]
        joined = [[[piece for word in row for piece in word]] for row in rows]
        if length is not None:
            longest = max((len(pieces) for (pieces,) in joined), default=0)
            checks.integer(_OWNER, "length", length, longest + 2)
        ids, mask, segments = self._padded(joined, length)
        is_tagged = np.zeros(ids.shape, bool)
        for marks, row in zip(is_tagged, rows, strict=True):
            marks[np.cumsum([1, *map(len, row)])[:-1]] = True
        return ids, mask, segments, is_tagged

    def _ids_of(self, sentence: str) -> list[int]:
        tokens = []
        for part in _AT_SPECIAL.split(sentence):
            if part in SPECIAL.values():
                tokens.append(part)
            elif cleaned := _cleaned(part, self.lower_case).strip():
                words = self._split(cleaned).tolist()
                known = [word if len(word) <= _LONGEST_WORD else "[UNK]" for word in words]
                tokens += self._cut(np.array(known)).tolist()
        return [self._ids[token] for token in tokens]

    def _padded(
        self, rows: list[list[list[int]]], length: int | None
    ) -> tuple[Array, Array, Array]:
        if length is None:
            length = max((1 + len(row) + sum(map(len, row)) for row in rows), default=2)
        ids = np.full((len(rows), length), self._ids["[PAD]"], np.int32)
        mask, segments = np.zeros_like(ids), np.zeros_like(ids)
        ids[:, 0] = self._ids["[CLS]"]
        for number, row in enumerate(rows):
            end = 1
            for segment, pieces in enumerate(row):
                start, end = end, end + len(pieces) + 1
                ids[number, start:end] = [*pieces, self._ids["[SEP]"]]
                segments[number, start:end] = segment
            mask[number, :end] = 1
        return ids, mask, segments


def _strings(name: str, values: Any) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(checks.complaint(_OWNER, name, "a list of strings", values))
    return [checks.instance(_OWNER, name, each, str, "strings only") for each in values]


def _cleaned(sentence: str, lower_case: bool) -> str:
    if lower_case:
        sentence = unicodedata.normalize("NFD", sentence)
    return "".join(_cleaned_character(each, lower_case) for each in sentence)


@functools.lru_cache(4096)
def _cleaned_character(character: str, lower_case: bool) -> str:
    category = unicodedata.category(character)
    if character in "\t\n\r":
        return " "
    if category in ("Cc", "Cf", "Co", "Cs") or character == "\N{REPLACEMENT CHARACTER}":
        return ""
    if lower_case:
        return "" if category == "Mn" else character.lower()
    return character


def _shortened(row: list[list[int]], room: int) -> list[list[int]]:
    if len(row) == 1:
        return [row[0][:room]]
    first, second = row
    kept = min(len(first), len(second), room // 2)  # Of the shorter one.
    if len(first) <= len(second):
        return [first[:kept], second[: room - kept]]
    return [first[: room - kept], second[:kept]]


def _is_lower_case(source: Source) -> bool:
    """Read that from the tokenizer's settings, and refuse those that would give other ids."""
    settings = read_config(source, "tokenizer_config.json")
    lower_case = settings.get("do_lower_case", True)
    for name, value in settings.items():
        if name in SPECIAL and isinstance(value, dict):
            settings[name] = value.get("content")
    if kind := settings.get("tokenizer_class"):
        settings["tokenizer_class"] = kind.removesuffix("Fast")
    implemented = {
        "tokenizer_class": "BertTokenizer",
        "strip_accents": lower_case,
        "do_basic_tokenize": True,
        "tokenize_chinese_chars": True,
        "never_split": [],
        "additional_special_tokens": [],
        "truncation_side": "right",
    }
    bert_weights.refuse_others(source, settings, implemented | SPECIAL)
    for added in (settings.get("added_tokens_decoder") or {}).values():
        if added["content"] not in SPECIAL.values():
            raise NotImplementedError(
                f"{os.fspath(source)} adds the token {added['content']!r}, but labkit's BERT "
                "implements no added tokens."
            )
    return lower_case
