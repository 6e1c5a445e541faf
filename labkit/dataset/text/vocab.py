"""Vocabularies, and turning tokens into their ids."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np

from labkit.dataset.arguments import Names, as_array_dtype, insist_on, is_left_out
from labkit.dataset.reader import ReadablePlan
from labkit.dataset.text.base import RowByRow, to_str
from labkit.runtime import checks, dtypes, strictness
from labkit.runtime.dtypes import Array


class Vocab:
    """Tokens with their ids. `special_tokens` are numbered before the others, or after them.

    >>> Vocab.from_list(["a", "b"], special_tokens=["<pad>"]).tokens_to_ids(["b", "?"])
    [2, -1]
    """

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._tokens: dict[int, str] = {}

    def __repr__(self) -> str:
        return f"Vocab({len(self._ids)} tokens)"

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Self:
        """Take each token's id from a dict."""
        owner, vocab = "Vocab.from_dict", cls()
        for token, number in checks.instance(owner, "word_dict", word_dict, dict).items():
            checks.instance(owner, "word_dict's keys", token, str, "strings")
            vocab._ids[token] = checks.integer(owner, f"word_dict[{token!r}]", number, 0)
        vocab._tokens = {number: token for token, number in vocab._ids.items()}
        return vocab

    @classmethod
    def from_list(
        cls,
        word_list: Sequence[str],
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """Number the tokens in their order."""
        words = _tokens("word_list", word_list)
        special = [] if special_tokens is None else _tokens("special_tokens", special_tokens)
        is_first = checks.boolean("Vocab", "special_first", special_first)
        tokens = special + words if is_first else words + special
        if repeated := [token for token, count in Counter(tokens).items() if count > 1]:
            raise ValueError(f"Vocab: the token {repeated[0]!r} is given twice.")
        return cls.from_dict({token: number for number, token in enumerate(tokens)})

    @classmethod
    def from_file(
        cls,
        file_path: str | os.PathLike[str],
        delimiter: str = "",
        vocab_size: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """Read a token from each of the first `vocab_size` lines, up to any `delimiter`."""
        owner = "Vocab.from_file"
        checks.instance(owner, "delimiter", delimiter, str)
        path = checks.path(owner, "file_path", file_path)
        with path.open(encoding="utf-8-sig", newline="\n") as file:
            lines = [line.removesuffix("\n").removesuffix("\r") for line in file]
        if vocab_size is not None and checks.integer(owner, "vocab_size", vocab_size, -1) >= 0:
            lines = lines[:vocab_size]
        strictness.insist(
            vocab_size not in (0, -1), owner, "vocab_size", "at least 1", vocab_size, ValueError
        )
        words = [line.partition(delimiter)[0] for line in lines] if delimiter else lines
        return cls.from_list(words, special_tokens, special_first)

    @classmethod
    def from_dataset(
        cls,
        dataset: ReadablePlan,
        columns: Names = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Self:
        """Number the tokens of these columns from the commonest on; ties go alphabetically.

        Args:
            freq_range: The least and the most times that a token may occur; None is no limit.
            top_k: How many of those to keep.
        """
        owner = "Vocab.from_dataset"
        checks.instance(owner, "dataset", dataset, ReadablePlan, "a dataset")
        limits = (None, None) if freq_range is None else freq_range
        if len(checks.instance(owner, "freq_range", limits, tuple)) != 2:
            raise ValueError(checks.complaint(owner, "freq_range", "(least, most)", freq_range))
        least = checks.integer(owner, "freq_range[0]", limits[0] or 0, 0)
        most = (
            np.inf
            if limits[1] is None
            else checks.integer(owner, "freq_range[1]", limits[1], least)
        )
        if top_k is not None:
            checks.integer(owner, "top_k", top_k, 1)
        columns = None if is_left_out(columns) else columns
        counts: Counter[str] = Counter()
        for row in dataset.create_tuple_iterator(columns, 1, output_numpy=True):
            for value in map(np.asarray, row):
                if value.dtype.kind not in "US":
                    raise TypeError(f"{owner}: a column holds {value.dtype}. Name those of text.")
                counts.update(to_str(value).ravel().tolist())
        kept = [token for token, count in counts.items() if least <= count <= most]
        kept.sort(key=lambda token: (-counts[token], token))
        return cls.from_list(kept[:top_k], special_tokens, special_first)

    def vocab(self) -> dict[str, int]:
        """Return each token's id."""
        return dict(self._ids)

    def tokens_to_ids(self, tokens: str | Iterable[str]) -> Any:
        """Return the ids, with -1 for an unknown token. One token, even in a list, gives one id."""
        insist_on(list, "Vocab", tokens=tokens)
        listed = _tokens("tokens", np.atleast_1d(np.asarray(tokens, object)).tolist())
        ids = [self._ids.get(token, -1) for token in listed]
        return ids[0] if len(ids) == 1 else ids

    def ids_to_tokens(self, ids: int | Iterable[int]) -> Any:
        """Return the tokens, with "" for an unknown id. One id, even in a list, gives one token."""
        insist_on(list, "Vocab", ids=ids)
        listed = np.atleast_1d(np.asarray(ids)).tolist()
        tokens = [self._tokens.get(checks.integer("Vocab", "ids", each, 0), "") for each in listed]
        return tokens[0] if len(tokens) == 1 else tokens


def _tokens(name: str, value: Any) -> list[str]:
    if not isinstance(value, list | tuple) or not all(isinstance(each, str) for each in value):
        raise TypeError(checks.complaint("Vocab", name, "a list of strings", value))
    insist_on(list, "Vocab", **{name: value})
    return list(value)


class Lookup(RowByRow):
    """Replace each token by its id; one that is not in the vocabulary, by `unknown_token`'s."""

    def __init__(
        self, vocab: Vocab, unknown_token: str | None = None, data_type: Any = dtypes.int32
    ) -> None:
        self.vocab = checks.instance("Lookup", "vocab", vocab, Vocab)
        self.unknown_token = unknown_token
        self.data_type = as_array_dtype("Lookup", "data_type", data_type)
        self._unknown = None
        if unknown_token is not None:
            checks.instance("Lookup", "unknown_token", unknown_token, str)
            if unknown_token not in vocab._ids:
                raise RuntimeError(f"Lookup: {unknown_token!r} is not in the vocabulary.")
            self._unknown = vocab._ids[unknown_token]

    def _on_row(self, *values: Array) -> tuple[Array, ...]:
        tokens = self._strings(values[0])
        ids = [self.vocab._ids.get(token, self._unknown) for token in tokens]
        if None in ids:
            raise RuntimeError(
                f"Lookup: {tokens[ids.index(None)]!r} is not in the vocabulary. "
                "Give an 'unknown_token' to stand for such tokens."
            )
        return (np.array(ids, self.data_type.numpy).reshape(values[0].shape),)
