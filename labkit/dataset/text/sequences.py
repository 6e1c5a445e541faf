"""Transforms of sequences of tokens or ids."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.dataset.arguments import as_array_dtype
from labkit.dataset.text.base import RowByRow, as_text
from labkit.runtime import checks, strictness
from labkit.runtime.dtypes import Array

_SEQUENCES = "a sequence, or a matrix of them"


class Truncate(RowByRow):
    """Keep the first `max_seq_len` items of each sequence."""

    def __init__(self, max_seq_len: int) -> None:
        self.max_seq_len = checks.integer("Truncate", "max_seq_len", max_seq_len, 1)

    def _on_row(self, *values: Array) -> tuple[Array, ...]:
        self._require_axes(values[0], (1, 2), _SEQUENCES)
        return (values[0][..., : self.max_seq_len].copy(),)


class TruncateSequencePair(RowByRow):
    """Shorten the longer of two columns until they have `max_length` items together.

    >>> [part.tolist() for part in TruncateSequencePair(5)([1, 2, 3, 4], [5, 6, 7, 8])]
    [[1, 2, 3], [5, 6]]
    """

    _input_count = 2

    def __init__(self, max_length: int) -> None:
        self.max_length = checks.integer("TruncateSequencePair", "max_length", max_length, 0)

    def _on_row(self, *values: Array) -> tuple[Array, ...]:
        for value in values:
            self._require_axes(value, (1,), "a sequence")
        first, second = values
        second = second[: max(self.max_length // 2, self.max_length - len(first))]
        return first[: self.max_length - len(second)].copy(), second.copy()


class AddToken(RowByRow):
    """Put a token at the beginning of each sequence, or at its end."""

    def __init__(self, token: str, begin: bool = True) -> None:
        self.token = checks.instance("AddToken", "token", token, str)
        self.begin = checks.boolean("AddToken", "begin", begin)

    def _on_row(self, *values: Array) -> tuple[Array, ...]:
        self._require_axes(values[0], (1, 2), _SEQUENCES)
        tokens = as_text(self._strings(values[0])).reshape(values[0].shape)
        added = np.full((*tokens.shape[:-1], 1), self.token)
        return (np.concatenate([added, tokens] if self.begin else [tokens, added], -1),)


class SlidingWindow(RowByRow):
    """Give each run of `width` items of a sequence; if it is shorter, an empty vector."""

    def __init__(self, width: int, axis: int = 0) -> None:
        self.width = checks.integer("SlidingWindow", "width", width, 1)
        self.axis = checks.integer("SlidingWindow", "axis", axis, -1, 0)

    def _on_row(self, *values: Array) -> tuple[Array, ...]:
        (items,) = values
        self._require_axes(items, (1,), "a sequence")
        if len(items) < self.width:
            return (items[:0],)
        return (np.lib.stride_tricks.sliding_window_view(items, self.width).copy(),)


class Ngram(RowByRow):
    """Join each run of `n` tokens, for each given `n`. Too few tokens give one empty string.

    Each pad is (a token, how often), and is used at most n − 1 times.
    """

    def __init__(
        self,
        n: int | Sequence[int],
        left_pad: tuple[str, int] = ("", 0),
        right_pad: tuple[str, int] = ("", 0),
        separator: str = " ",
    ) -> None:
        strictness.insist(
            isinstance(n, int | list), "Ngram", "n", "an int or a list", n, ValueError
        )
        lengths = n if isinstance(n, list | tuple) and n else [n]
        self.n = [checks.integer("Ngram", "n", length, 1) for length in lengths]
        for name, pad in (("left_pad", left_pad), ("right_pad", right_pad)):
            if not (isinstance(pad, tuple) and len(pad) == 2 and isinstance(pad[0], str)):
                raise ValueError(checks.complaint("Ngram", name, "(a token, how often)", pad))
            checks.integer("Ngram", f"{name}[1]", pad[1], 0)
        self.left_pad, self.right_pad = left_pad, right_pad
        self.separator = checks.instance("Ngram", "separator", separator, str)

    def _on_row(self, *values: Array) -> tuple[Array, ...]:
        self._require_axes(values[0], (1,), "a sequence")
        tokens, grams = self._strings(values[0]), []
        for n in self.n:
            left, right = (
                [pad] * min(count, n - 1) for pad, count in (self.left_pad, self.right_pad)
            )
            padded = left + tokens + right
            starts = range(len(padded) - n + 1)
            grams += [self.separator.join(padded[at : at + n]) for at in starts] or [""]
        return (as_text(grams),)


class ToNumber(RowByRow):
    """Read each string as a number. For an integer type, a fraction is dropped."""

    def __init__(self, data_type: Any) -> None:
        self.data_type = as_array_dtype("ToNumber", "data_type", data_type)
        if np.dtype(self.data_type.numpy).kind not in "iuf":
            raise TypeError(
                checks.complaint("ToNumber", "data_type", "a type of number", data_type)
            )

    def _on_row(self, *values: Array) -> tuple[Array, ...]:
        numbers = [self._number(text) for text in self._strings(values[0])]
        return (np.array(numbers, self.data_type.numpy).reshape(values[0].shape),)

    def _number(self, text: str) -> float:
        dtype: Any = np.dtype(self.data_type.numpy)
        limits = np.finfo(dtype) if dtype.kind == "f" else np.iinfo(dtype)
        try:
            number = float(text) if dtype.kind == "f" else int(re.sub(r"\.\d*\s*$", "", text))
        except ValueError:
            raise RuntimeError(f"ToNumber: {text!r} is no number of {self.data_type}.") from None
        if abs(number) != np.inf and (
            number < type(number)(limits.min) or number > type(number)(limits.max)
        ):
            raise RuntimeError(f"ToNumber: {text!r} is beyond the range of {self.data_type}.")
        return number
