"""Pairing the rows of pandas objects, which carry an index of their own."""

from collections.abc import Sequence
from typing import Any


def aligned(owner: str, columns: Sequence[Any]) -> list[Any]:
    """Put DataFrames and Series in the order of the first one's index, or refuse to guess."""
    first = next((each for each in columns if hasattr(each, "iloc")), None)
    return [_like(owner, first, each) if hasattr(each, "iloc") else each for each in columns]


def _like(owner: str, first: Any, other: Any) -> Any:
    mine, theirs = first.index, other.index
    if len(mine) != len(theirs) or mine.equals(theirs):
        return other
    has_same_labels = mine.isin(theirs).all() and theirs.isin(mine).all()
    # An index of 0, 1, 2 and so on may only be what `reset_index` or a scaler has left.
    is_reset = any(list(index) == list(range(len(index))) for index in (mine, theirs))
    if is_reset and not has_same_labels:
        return other
    if has_same_labels and mine.is_unique and not is_reset:
        return other.loc[mine]
    at = next(at for at, pair in enumerate(zip(mine, theirs, strict=True)) if pair[0] != pair[1])
    raise ValueError(
        f"{owner}: the pandas objects have different indexes, so it is not clear which rows belong "
        f"together: row {at} is {mine[at]} in one, and {theirs[at]} in another. To pair them by "
        "index, pass y.loc[x.index]; to pair them by position, pass y.to_numpy()."
    )
