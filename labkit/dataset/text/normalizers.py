"""Transforms that rewrite each string, and regular expressions in MindSpore's dialect."""

import abc
import enum
import functools
import itertools
import re
import sys
import unicodedata
from typing import Any

from labkit.dataset.text.base import RowByRow, as_text
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

# Unicode's invisible "default ignorable" characters, which case folding drops.
_IGNORABLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e"
    "\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)


class NormalizeForm(enum.IntEnum):
    """Unicode's normal forms."""

    NONE = 0
    NFC = 1
    NFKC = 2
    NFD = 3
    NFKD = 4


def normalized(text: str, form: NormalizeForm) -> str:
    name: Any = form.name
    return unicodedata.normalize(name, text) if form else text


def folded(text: str) -> str:
    plain = unicodedata.normalize("NFKC", _IGNORABLE.sub("", text))
    return unicodedata.normalize("NFKC", plain.casefold())


def compiled(owner: str, name: str, pattern: str) -> re.Pattern[str]:
    r"""Compile a pattern of Python's that may also hold `\x{4E00}` and categories, as `\p{Lu}`."""
    is_in_set = False

    def translated(piece: re.Match[str]) -> str:
        nonlocal is_in_set
        if piece["code"]:
            return re.escape(chr(int(piece["code"], 16)))
        if piece["category"]:
            if not (members := _category(piece["category"])):
                checks.unsupported(owner, **{f"{piece[0]} in {name}": pattern})
            return members if is_in_set else f"[{members}]"
        is_in_set = {"[": True, "]": False}.get(piece[0], is_in_set)
        return piece[0]

    pieces = r"\\x\{(?P<code>[0-9a-fA-F]+)\}|\\p\{(?P<category>\w+)\}|\\.|[\[\]]"
    try:
        return re.compile(re.sub(pieces, translated, checks.instance(owner, name, pattern, str)))
    except re.error as error:
        raise ValueError(f"{owner}: '{name}' is not a valid pattern: {error}.") from None


@functools.cache
def _category(name: str) -> str:
    def is_member(code: int) -> bool:
        return unicodedata.category(chr(code)).startswith(name)

    runs = (
        list(run) for is_in, run in itertools.groupby(range(sys.maxunicode), is_member) if is_in
    )
    return "".join(f"\\U{run[0]:08x}-\\U{run[-1]:08x}" for run in runs)


class _Rewriting(RowByRow):
    @abc.abstractmethod
    def _rewritten(self, text: str) -> str: ...

    def _on_row(self, *values: Array) -> tuple[Array, ...]:
        texts = [self._rewritten(text) for text in self._strings(values[0])]
        return (as_text(texts).reshape(values[0].shape),)


class CaseFold(_Rewriting):
    """Fold to lower case in the form NFKC, so that "ß" becomes "ss"."""

    def _rewritten(self, text: str) -> str:
        return folded(text)


class NormalizeUTF8(_Rewriting):
    """Put text in one of Unicode's normal forms."""

    def __init__(self, normalize_form: NormalizeForm = NormalizeForm.NFKC) -> None:
        self.normalize_form = checks.instance(
            "NormalizeUTF8", "normalize_form", normalize_form, NormalizeForm
        )

    def _rewritten(self, text: str) -> str:
        return normalized(text, self.normalize_form)


class RegexReplace(_Rewriting):
    """Replace all matches of `pattern`, or the first. In `replace`, `$1` stands for a group."""

    def __init__(self, pattern: str, replace: str, replace_all: bool = True) -> None:
        self.pattern = pattern
        self.replace = checks.instance("RegexReplace", "replace", replace, str)
        self.replace_all = checks.boolean("RegexReplace", "replace_all", replace_all)
        self._pattern = compiled("RegexReplace", "pattern", pattern)
        self._template = re.sub(r"\$(\d)|\\(.?)", _as_pythons, replace)

    def _rewritten(self, text: str) -> str:
        return self._pattern.sub(self._template, text, 0 if self.replace_all else 1)


def _as_pythons(piece: re.Match[str]) -> str:
    return rf"\g<{piece[1]}>" if piece[1] else piece[2].replace("\\", r"\\")
