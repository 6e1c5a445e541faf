"""Checks of the arguments that datasets and their methods share."""

from collections.abc import Sequence
from typing import Any

from labkit.dataset import config
from labkit.runtime import checks
from labkit.runtime.dtypes import DType, as_dtype

Names = str | Sequence[str] | None


def as_names(owner: str, argument: str, value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(checks.complaint(owner, argument, "a column name or a list of them", value))
    if not names or not all(names) or len(set(names)) < len(names):
        raise ValueError(checks.complaint(owner, argument, "distinct, non-empty names", value))
    return tuple(names)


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
    for size in max_rowsize if isinstance(max_rowsize, list) else [max_rowsize]:
        if size is not None:
            checks.integer(owner, "max_rowsize", size, -1)
    return count if checks.boolean(owner, "python_multiprocessing", python_multiprocessing) else 1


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
