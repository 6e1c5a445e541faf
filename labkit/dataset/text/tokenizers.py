"""Transforms that split a string into tokens.

With `with_offsets`, two more columns tell where each token starts and ends, in UTF-8 bytes. Text
without tokens gives one empty token.
"""

import abc
import itertools
import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from labkit.dataset.text.base import RowByRow, as_text
from labkit.dataset.text.normalizers import NormalizeForm, compiled, folded, normalized
from labkit.dataset.text.vocab import Vocab
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

Token = tuple[str, int, int]  # With its start and end.

_RESERVED = r"\[(?:CLS|SEP|UNK|PAD|MASK|unused\d+)\]"
_IDEOGRAPHS = (
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002a6df\U0002a700-\U0002ceaf"
    "\U0002f800-\U0002fa1f"
)


def _located(pieces: Iterable[tuple[str, bool]]) -> Iterator[Token]:
    """Yield the kept ones of all a text's pieces, each given with whether it is kept."""
    end = 0
    for piece, is_kept in pieces:
        start, end = end, end + len(piece.encode())
        if piece and is_kept:
            yield piece, start, end


def _split(
    text: str, delimiter: re.Pattern[str], keeps: Callable[[str], object]
) -> Iterator[tuple[str, bool]]:
    end = 0
    for match in delimiter.finditer(text):
        yield text[end : match.start()], True
        yield match[0], bool(keeps(match[0]))
        end = match.end()
    yield text[end:], True


class _Tokenizer(RowByRow):
    def __init__(self, with_offsets: bool = False) -> None:
        self.with_offsets = checks.boolean(type(self).__name__, "with_offsets", with_offsets)

    @abc.abstractmethod
    def _tokens(self, text: str) -> Iterable[Token]: ...

    def _texts(self, row: Array) -> list[str]:
        self._require_axes(row, (0,), "one string")
        return self._strings(row)

    def _on_row(self, *values: Array) -> tuple[Array, ...]:
        found = [token for text in self._texts(values[0]) for token in self._tokens(text)]
        tokens, *bounds = zip(*(found or [("", 0, 0)]), strict=True)
        offsets = [np.array(each, np.uint32) for each in bounds if self.with_offsets]
        return as_text(tokens), *offsets


class UnicodeCharTokenizer(_Tokenizer):
    """Make a token of each character."""

    def _tokens(self, text: str) -> Iterable[Token]:
        return _located((character, True) for character in text)


class WhitespaceTokenizer(_Tokenizer):
    """Split at white space.

    >>> WhitespaceTokenizer()("to be,  or").tolist()
    ['to', 'be,', 'or']
    """

    def _tokens(self, text: str) -> Iterable[Token]:
        runs = itertools.groupby(text, str.isspace)
        return _located(("".join(run), not is_space) for is_space, run in runs)


class RegexTokenizer(_Tokenizer):
    """Split at `delim_pattern`. A delimiter that matches `keep_delim_pattern` is a token too."""

    def __init__(
        self, delim_pattern: str, keep_delim_pattern: str = "", with_offsets: bool = False
    ) -> None:
        self.delim_pattern, self.keep_delim_pattern = delim_pattern, keep_delim_pattern
        self._delimiter = compiled("RegexTokenizer", "delim_pattern", delim_pattern)
        self._kept = compiled("RegexTokenizer", "keep_delim_pattern", keep_delim_pattern)
        super().__init__(with_offsets)

    def _tokens(self, text: str) -> Iterable[Token]:
        return _located(_split(text, self._delimiter, self._kept.fullmatch))


class BasicTokenizer(_Tokenizer):
    """BERT's first pass: split at white space, and set punctuation and ideographs apart.

    Args:
        lower_case: Fold the case and strip accents, in place of `normalization_form`.
        preserve_unused_token: Leave `[CLS]`, `[SEP]`, `[UNK]`, `[PAD]`, `[MASK]` and `[unused0]`
            and its like whole.
    """

    def __init__(
        self,
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        owner = "BasicTokenizer"
        self.lower_case = checks.boolean(owner, "lower_case", lower_case)
        self.keep_whitespace = checks.boolean(owner, "keep_whitespace", keep_whitespace)
        self.normalization_form = checks.instance(
            owner, "normalization_form", normalization_form, NormalizeForm
        )
        self.preserve_unused_token = checks.boolean(
            owner, "preserve_unused_token", preserve_unused_token
        )
        self._reserved = re.compile(f"({_RESERVED})" if preserve_unused_token else "((?!))")
        alone = rf"[\p{{P}}{re.escape(string.punctuation)}{_IDEOGRAPHS}]"
        self._delimiter = compiled(owner, "pattern", rf"{self._reserved.pattern}|{alone}|\s+")
        super().__init__(with_offsets)

    def _tokens(self, text: str) -> Iterable[Token]:
        if self.lower_case:
            parts = self._reserved.split(text)
            parts[::2] = map(folded, parts[::2])
            apart = unicodedata.normalize("NFD", "".join(parts))
            text = "".join(each for each in apart if unicodedata.category(each) != "Mn")
        else:
            text = normalized(text, self.normalization_form)
        text = "".join(" " if unicodedata.category(each) in ("Cc", "Cf") else each for each in text)
        return _located(
            _split(text, self._delimiter, lambda found: self.keep_whitespace or found.strip())
        )


class WordpieceTokenizer(_Tokenizer):
    """Split each word into the longest pieces that the vocabulary has, from the left.

    A word that cannot be split so, or is too long, becomes `unknown_token`, unless that is "".
    """

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        with_offsets: bool = False,
    ) -> None:
        owner = type(self).__name__
        self.vocab = checks.instance(owner, "vocab", vocab, Vocab)
        self.suffix_indicator = checks.instance(owner, "suffix_indicator", suffix_indicator, str)
        self.max_bytes_per_token = checks.integer(
            owner, "max_bytes_per_token", max_bytes_per_token, 0
        )
        self.unknown_token = checks.instance(owner, "unknown_token", unknown_token, str)
        super().__init__(with_offsets)

    def _texts(self, row: Array) -> list[str]:
        self._require_axes(row, (0, 1), "a word or a vector of words")
        return self._strings(row)

    def _tokens(self, text: str) -> Iterable[Token]:
        size = len(text.encode())
        unknown = [(self.unknown_token or text, 0, size)]
        if size > self.max_bytes_per_token:
            return unknown
        pieces, rest, start, mark = [], text, 0, ""
        while rest:
            lengths = range(len(rest), 0, -1)
            length = next((n for n in lengths if mark + rest[:n] in self.vocab._ids), 0)
            if not length:
                return unknown
            end = start + len(rest[:length].encode())
            pieces.append((mark + rest[:length], start, end))
            rest, start, mark = rest[length:], end, self.suffix_indicator
        return pieces


class BertTokenizer(WordpieceTokenizer):
    """`BasicTokenizer`, then `WordpieceTokenizer`.

    >>> BertTokenizer(Vocab.from_list(["un", "##able"]), lower_case=True)("Unable!").tolist()
    ['un', '##able', '[UNK]']
    """

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        super().__init__(vocab, suffix_indicator, max_bytes_per_token, unknown_token, with_offsets)
        self._words = BasicTokenizer(
            lower_case, keep_whitespace, normalization_form, preserve_unused_token
        )

    def _texts(self, row: Array) -> list[str]:
        return _Tokenizer._texts(self, row)

    def _tokens(self, text: str) -> Iterator[Token]:
        for word, at, _ in self._words._tokens(text):
            for piece, start, end in super()._tokens(word):
                yield piece, at + start, at + end


class PythonTokenizer(RowByRow):
    """Split each string with your function, which returns a list of tokens."""

    _holds_user_code = True

    def __init__(self, tokenizer: Callable[[str], Iterable[str]]) -> None:
        self._tokenizer = checks.function("PythonTokenizer", "tokenizer", tokenizer)

    def _on_row(self, *values: Array) -> tuple[Array, ...]:
        tokens = as_text([list(self._tokenizer(text)) for text in self._strings(values[0])])
        return (tokens.reshape(*values[0].shape, tokens.shape[-1]),)
