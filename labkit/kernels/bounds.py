"""Keeping bad indices and labels from a GPU's kernels.

Such a kernel cannot raise. It asserts, and the GPU is then unusable until the process ends. So the
values are looked at first, except `in_a_hurry`, where that would make every step wait. There a read
of floats stays inside and gives NaN, and `Model` runs the batch again within `checking`, for the
error that a CPU gives.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence

import torch

from labkit.kernels.tracing import is_possible_to_read
from labkit.runtime.torch_internals import is_in_a_transform, is_in_backward, without_function_modes


class _Wishes(threading.local):
    is_checking = is_hurried = False
    note: Callable[[torch.Tensor], object] | None = None


_wishes = _Wishes()


@contextlib.contextmanager
def checking() -> Iterator[None]:
    """Within it, values on a GPU are checked even in a hurry."""
    before, _wishes.is_checking = _wishes.is_checking, True
    try:
        yield
    finally:
        _wishes.is_checking = before


class in_a_hurry:
    """For a pass that trains or evaluates. It is a class, since each step pays for entering it.

    `note` gets a flag for each check that is left out, which is true if the check would fail. The
    NaN alone cannot tell that: a comparison erases it. An inner hurry keeps the outer `note`.
    """

    def __init__(self, note: Callable[[torch.Tensor], object] | None = None) -> None:
        self._note = note

    def __enter__(self) -> None:
        self._before = _wishes.is_hurried, _wishes.note
        _wishes.is_hurried, _wishes.note = True, self._note or _wishes.note

    def __exit__(self, *exception: object) -> None:
        _wishes.is_hurried, _wishes.note = self._before


def is_free_to_read(x: torch.Tensor) -> bool:
    """Tell whether a kernel may look at values in order to check them."""
    return (x.is_cpu or _wishes.is_checking or not _is_hurried()) and is_possible_to_read(x)


def _is_hurried() -> bool:
    return _wishes.is_hurried or is_in_backward()  # A GPU's backward pass has a thread of its own.


def nan_where(is_invalid: torch.Tensor | None, result: torch.Tensor) -> torch.Tensor:
    """Multiply, so that the gradient is NaN too, and training stops."""
    if is_invalid is None:
        return result
    if _wishes.note is not None and is_possible_to_read(is_invalid) and not is_in_a_transform():
        with without_function_modes():
            _wishes.note(is_invalid.any())
    return result * torch.where(is_invalid, torch.nan, 1).to(result)


def refuse_outside(
    owner: str, is_outside: torch.Tensor, indices: torch.Tensor, sizes: Sequence[int]
) -> None:
    if is_possible_to_read(is_outside) and is_outside.any():
        raise IndexError(
            f"{owner}: the index {indices[is_outside][0].tolist()} is outside the size "
            f"{tuple(sizes)}. Correct the size, or clip or leave out such indices."
        )


def for_reading(
    owner: str, x: torch.Tensor, indices: torch.Tensor, size: int, lowest: int = 0
) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Return indices that are safe for reading `x`, and for `nan_where` those that were not."""
    if x.is_cpu or not x.is_floating_point() or not size:
        return checked(owner, x, indices, size, lowest), None
    inside = indices.clamp(lowest, size - 1)
    is_outside = inside != indices
    if is_free_to_read(indices):
        refuse_outside(owner, is_outside, indices, (size,))
    return inside, is_outside  # Also after a check: a pass that is recomputed must be the same.


def checked(
    owner: str, x: torch.Tensor, indices: torch.Tensor, size: int, lowest: int = 0
) -> torch.Tensor:
    """For writing, and for reading integers, where no NaN can tell. On a GPU this waits."""
    if x.is_cpu:  # Its kernels raise.
        return indices
    inside = indices.clamp(lowest, size - 1)
    refuse_outside(owner, (inside != indices) | (not size), indices, (size,))
    return inside


def require(is_met: torch.Tensor, complaint: str) -> None:
    """For another condition that a GPU's kernel would assert. This waits too."""
    if is_possible_to_read(is_met) and not is_met.all():
        raise ValueError(complaint)
