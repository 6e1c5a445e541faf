"""Checks for the kinds of argument that image transforms share."""

from collections.abc import Sequence
from typing import Any

from labkit.dataset.arguments import insist_on
from labkit.runtime import checks

Size = int | Sequence[int]
Span = tuple[float, float]
Fill = int | Sequence[int]


def size_pair(owner: str, value: Size) -> tuple[int, int]:
    height, width = ints(owner, "size", value, 2, 1)
    return height, width


def ints(owner: str, name: str, value: Any, length: int, minimum: int) -> tuple[int, ...]:
    """Check one int, or `length` of them, and return `length` of them."""
    if isinstance(value, tuple | list):
        sequence(owner, name, value, [length], f"an int or a tuple of {length} ints")
    return checks.int_tuple(owner, name, value, length, minimum)


def probability(owner: str, value: float) -> float:
    return checks.number(owner, "prob", value, minimum=0, maximum=1)


def sequence(owner: str, name: str, value: Any, lengths: Sequence[int], expected: str) -> list[Any]:
    if not isinstance(value, tuple | list) or len(value) not in lengths:
        raise TypeError(checks.complaint(owner, name, expected, value))
    return list(value)


def check_length(owner: str, name: str, value: Any, length: int) -> None:
    """For the few sequences whose wrong length MindSpore takes for a wrong value."""
    if isinstance(value, tuple | list) and len(value) != length:
        raise ValueError(checks.complaint(owner, name, f"{length} numbers", value))


def span(owner: str, name: str, value: Any, **bounds: float) -> Span:
    """Check a pair (least, most)."""
    pair = sequence(owner, name, value, [2], "a pair (least, most)")
    least, most = (checks.number(owner, name, each, **bounds) for each in pair)
    if least > most:
        raise ValueError(checks.complaint(owner, name, "in the order (least, most)", value))
    return least, most


def int_span(owner: str, name: str, value: Any, minimum: int, maximum: int) -> tuple[int, int]:
    span(owner, name, value)
    least, most = (checks.integer(owner, name, each, minimum, maximum) for each in value)
    return least, most


def span_around_zero(owner: str, name: str, value: Any) -> Span:
    """Check a pair, or a number x that stands for (−x, x)."""
    if isinstance(value, tuple | list):
        return span(owner, name, value)
    reach = checks.number(owner, name, value, minimum=0)
    return 0 - reach, reach


def fill_colour(owner: str, value: Any, name: str = "fill_value") -> tuple[int, ...]:
    """Check one level from 0 to 255, or one for each of red, green and blue."""
    levels = ints(owner, name, value, 3, 0)
    if name == "fill_value":
        insist_on(tuple, owner, fill_value=value)
    return tuple(checks.integer(owner, name, level, 0, 255) for level in levels)


def fill_levels(colour: tuple[int, ...], channels: int) -> tuple[int, ...]:
    """Return a level for each channel. Beyond the third, only a grey has one."""
    further = colour[0] if len(set(colour)) == 1 else 0
    return (*colour, *[further] * (channels - 3))[:channels]
