"""`launch`: running a function on several ranks."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from labkit.launching.ranks import run_ranks
from labkit.runtime import checks
from labkit.runtime.serialization import unpacked
from labkit.workers.pickling import classes_kept

T = TypeVar("T")


def launch(function: Callable[..., T], nproc: int, args: Sequence[Any] = ()) -> T:
    """Call `function(*args)` in `nproc` new processes that have joined each other.

    The function may be defined in a notebook's cell. It is sent with copies of what it refers to,
    so it changes nothing here: return what you want to keep. The ranks start with this process's
    context and seed, and share its threads. In a notebook the live plot follows rank 0, and its
    controls and Interrupt act on all ranks.

    Returns:
        What rank 0 returned.

    Raises:
        The error of the first rank that fails, or RuntimeError if one dies. The others are ended.
    """
    checks.function("launch", "function", function)
    checks.integer("launch", "nproc", nproc, 1, 4096)
    if not isinstance(args, tuple | list):
        raise TypeError(checks.complaint("launch", "args", "a tuple", args))
    result, failure = run_ranks("launch", function, tuple(args), nproc)
    if failure is not None:
        raise failure.as_error()
    with classes_kept():
        return unpacked(result)
