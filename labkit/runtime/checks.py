"""Argument checks. Each error names its owner, the argument, what was expected and what came."""

import difflib
import enum
import math
import numbers
import os
import reprlib
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
import torch

T = TypeVar("T")


class Default(enum.Enum):
    """Defaults for arguments to which None means something else."""

    UNCHANGED = "unchanged"
    BY_LEVEL = "by level"  # Of mixed precision.

    def __repr__(self) -> str:
        return f"<{self.value}>"


def describe(value: object) -> str:
    """Return a short account of a value, for an error message."""
    kind = type(value).__name__
    shape = getattr(value, "shape", None)
    if isinstance(shape, tuple) and not isinstance(value, np.generic):
        return f"{kind} of shape {tuple(shape)}"
    if value is None or isinstance(value, str | numbers.Number | tuple | list | set | dict):
        return reprlib.repr(value)
    if isinstance(value, type):
        return f"the class {value.__name__} itself"
    return f"an object of type {kind}"


def complaint(owner: str, name: str, expected: str, value: object) -> str:
    """Return the standard wording for a bad argument."""
    return f"{owner}: '{name}' must be {expected}, but got {describe(value)}."


def suggestion(word: object, known: Iterable[str], likeness: float = 0.6) -> str:
    """Return a sentence that offers the nearest known name, or nothing."""
    text, names = str(word), sorted(known)
    # Of names that differ only in case, the one that starts like the word goes last and counts.
    names.sort(key=lambda name: name[:1].isupper() == text[:1].isupper())
    by_lower = {name.lower(): name for name in names}
    near = difflib.get_close_matches(text.lower(), by_lower, 1, likeness)
    return f" Did you mean '{by_lower[near[0]]}'?" if near else ""


def is_int(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def boolean(owner: str, name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(complaint(owner, name, "True or False", value))
    return bool(value)


def integer(
    owner: str, name: str, value: Any, minimum: int | None = None, maximum: int | None = None
) -> int:
    if not is_int(value):
        if isinstance(value, torch.SymInt):  # A free size during export, which a check would fix.
            return cast(int, value)
        raise TypeError(complaint(owner, name, "an int", value))
    number(owner, name, value, minimum=minimum, maximum=maximum)
    return int(value)


def number(
    owner: str,
    name: str,
    value: Any,
    *,
    minimum: float | None = None,
    above: float | None = None,
    maximum: float | None = None,
    below: float | None = None,
) -> float:
    """Check a finite number against inclusive (minimum, maximum) and strict bounds."""
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise TypeError(complaint(owner, name, "a number", value))
    real = float(value)
    if not math.isfinite(real):
        raise ValueError(complaint(owner, name, "finite", value))
    if (
        (minimum is not None and real < minimum)
        or (above is not None and real <= above)
        or (maximum is not None and real > maximum)
        or (below is not None and real >= below)
    ):
        bounds = {"at least": minimum, "above": above, "at most": maximum, "below": below}
        expected = " and ".join(f"{w} {bound}" for w, bound in bounds.items() if bound is not None)
        raise ValueError(complaint(owner, name, expected, value))
    return real


def int_tuple(owner: str, name: str, value: Any, length: int, minimum: int) -> tuple[int, ...]:
    """Check one int, or `length` of them, and return `length` of them."""
    expected = f"an int or a tuple of {length} ints"
    values = tuple(value) if isinstance(value, tuple | list) else (value,) * length
    if not all(is_int(each) or isinstance(each, torch.SymInt) for each in values):
        raise TypeError(complaint(owner, name, expected, value))
    if len(values) != length or any(each < minimum for each in values):
        raise ValueError(complaint(owner, name, f"{expected}, each at least {minimum}", value))
    return tuple(integer(owner, name, each) for each in values)


def one_of(owner: str, name: str, value: Any, choices: Collection[T]) -> T:
    for choice in choices:
        if isinstance(value, type(choice)) and value == choice:
            return choice
    hint = suggestion(value, [choice for choice in choices if isinstance(choice, str)])
    listed = ", ".join(map(repr, choices))
    raise ValueError(complaint(owner, name, f"one of {listed}", value) + hint)


def instance(owner: str, name: str, value: Any, kind: type[T], expected: str = "") -> T:
    if not isinstance(value, kind):
        raise TypeError(complaint(owner, name, expected or f"a {kind.__name__}", value))
    return value


def function(owner: str, name: str, value: Any, expected: str = "a function") -> Callable[..., Any]:
    if not callable(value):
        raise TypeError(complaint(owner, name, expected, value))
    return value


def path(owner: str, name: str, value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(complaint(owner, name, "a path", value))
    return Path(value).expanduser()


def unsupported(owner: str, **arguments: object) -> None:
    """Refuse each documented MindSpore argument that labkit lacks, unless it is None."""
    for name, value in arguments.items():
        if value is not None:
            raise NotImplementedError(
                f"{owner}: labkit does not implement '{name}' (got {describe(value)})."
            )


def as_list(value: Any) -> list[Any]:
    """Read an argument that may be None, one thing, or a list or tuple of them."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def flag(owner: str, name: str, value: Any) -> bool:
    """Check a switch that MindSpore only tests for truth, so that programs give it 0, 1 or None."""
    if value is None or (is_int(value) and value in (0, 1)):
        return bool(value)
    return boolean(owner, name, value)
