"""Telling a table's header from its first row."""

import itertools
from collections.abc import Sequence

from labkit.formats import numerals

_YEARS = range(1800, 2200)


def resembles_a_row(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """Names may be numbers too, if they are years or count up in even steps."""
    names = [name.strip() for name in header]
    numbers = list(filter(numerals.is_number, names))
    if not numbers or numbers == list(map(str, range(len(names)))):
        return False
    if len(numbers) == len(names) or not all(
        name.isdecimal() and len(name) < 9 for name in numbers
    ):
        return True
    whole = list(map(int, numbers))
    steps = {later - earlier for earlier, later in itertools.pairwise(whole)}
    is_series = all(each in _YEARS for each in whole) or (len(steps) == 1 and min(steps) > 0)
    words_recur = any(
        name == cell.strip() and name and name not in numbers
        for row in rows
        if row != header
        for name, cell in zip(names, row, strict=False)
    )
    return words_recur or not is_series


def resembles_a_header(rows: Sequence[Sequence[str]], names: Sequence[str]) -> bool:
    """Tell whether the first row repeats `names`, or has only words over a column of numbers."""
    if not rows:
        return False
    first, *rest = rows
    if [cell.strip().lower() for cell in first] == [name.lower() for name in names]:
        return True
    if len(rest) < 2 or any(map(numerals.is_number, first)):
        return False
    return any(
        not numerals.is_missing(cell) and all(map(numerals.is_number, column))
        for cell, *column in zip(first, *rest, strict=False)
    )
