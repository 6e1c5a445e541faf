"""Checks of the arguments that datasets and their methods share."""

import enum
from collections.abc import Collection, Sequence
from typing import Any

from labkit.dataset import config
from labkit.runtime import checks, strictness
from labkit.runtime.dtypes import DType, as_dtype

Names = str | Sequence[str] | None


class Shuffle(enum.StrEnum):
    """What a source made of files shuffles on each pass. True is `GLOBAL`, and False is `FALSE`.

    `GLOBAL` mixes all rows, `FILES` only the order of the files, and `INFILE` only the rows within
    each file. `ADAPTIVE` and `PARTIAL`, which trade mixing for memory in MindSpore, mix all rows.
    """

    FALSE = "false"
    ADAPTIVE = "adaptive"
    GLOBAL = "global"
    PARTIAL = "partial"
    FILES = "files"
    INFILE = "infile"


def as_shuffle(owner: str, value: object) -> Shuffle:
    """Return `FALSE`, `GLOBAL`, `FILES` or `INFILE`."""
    if isinstance(value, Shuffle):
        return Shuffle.GLOBAL if value in (Shuffle.ADAPTIVE, Shuffle.PARTIAL) else value
    return Shuffle.GLOBAL if checks.boolean(owner, "shuffle", value) else Shuffle.FALSE


def as_names(owner: str, argument: str, value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(checks.complaint(owner, argument, "a column name or a list of them", value))
    if not names or not all(names) or len(set(names)) < len(names):
        raise ValueError(checks.complaint(owner, argument, "distinct, non-empty names", value))
    insist_on(list, owner, **{argument: value})
    return tuple(names)


def insist_on(kind: type, owner: str, **arguments: object) -> None:
    """MindSpore takes some sequences only as a list, and others only as a tuple."""
    for name, value in arguments.items():
        holds = isinstance(value, kind) or not isinstance(value, list | tuple)
        strictness.insist(holds, owner, name, f"a {kind.__name__}", value, TypeError)


def as_flag(owner: str, argument: str, value: Any, default: bool = False) -> bool:
    """Check True or False, where MindSpore takes None for the default."""
    return default if value is None else checks.boolean(owner, argument, value)


def as_choice(owner: str, argument: str, value: Any, choices: Collection[str], default: str) -> str:
    """Check one of some words, or None for the default."""
    word = default if value is None else checks.instance(owner, argument, value, str)
    return checks.one_of(owner, argument, word, choices)


def is_left_out(value: object) -> bool:
    """MindSpore takes an empty list of columns for no list."""
    return value is None or (isinstance(value, list) and not value)


def as_workers(owner: str, value: int | None) -> int:
    if value is None:
        return config.get_num_parallel_workers()
    return checks.integer(owner, "num_parallel_workers", value, 1)


def as_processes(
    owner: str, workers: int | None, python_multiprocessing: bool, max_rowsize: Any
) -> int:
    """Return the processes for a user's function."""
    count = as_workers(owner, workers)
    # It sizes MindSpore's shared memory. Rows of any size can pass here, so any limit is met.
    is_pair = isinstance(max_rowsize, list) and len(max_rowsize) == 2
    for size in max_rowsize if is_pair else [max_rowsize]:
        if size is not None:
            checks.integer(owner, "max_rowsize", size, -1)
    return count if as_flag(owner, "python_multiprocessing", python_multiprocessing) else 1


def distinct_columns(owner: str, columns: Sequence[str], remedy: str) -> None:
    if repeated := [name for name in columns if columns.count(name) > 1]:
        raise ValueError(f"{owner}: two columns would be named '{repeated[0]}'. {remedy}")


def as_count(owner: str, value: int | None, argument: str = "count") -> int | None:
    """Return a positive count, or None for no limit."""
    if value is None or checks.integer(owner, argument, value) == -1:
        return None
    if value < 1:
        raise ValueError(checks.complaint(owner, argument, "at least 1, or -1 for no limit", value))
    return int(value)


def as_array_dtype(owner: str, argument: str, value: Any) -> DType:
    if (dtype := as_dtype(value, owner, argument)).numpy is None:
        raise TypeError(f"{owner}: datasets hold NumPy arrays, which lack {dtype}.")
    return dtype
