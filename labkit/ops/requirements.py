"""Checks of ranks, shapes and types, which an annotation cannot state."""

from typing import Any

import torch

from labkit.runtime import checks


def choice(owner: str, name: str, value: Any, choices: tuple[str, ...]) -> str:
    """Return the one of the lower-case choices that a string is, in any case."""
    return checks.one_of(owner, name, checks.instance(owner, name, value, str).lower(), choices)


def require_rank(owner: str, name: str, x: torch.Tensor, *ranks: int) -> None:
    if x.dim() not in ranks:
        expected = f"of rank {' or '.join(map(str, ranks))}"
        raise ValueError(checks.complaint(owner, name, expected, x))


def require_shape(owner: str, name: str, x: torch.Tensor, *shape: int | str) -> None:
    """Check a shape, in which a letter stands for any size."""
    sizes = zip(shape, x.shape, strict=False)
    if x.dim() != len(shape) or any(isinstance(a, int) and a != b for a, b in sizes):
        expected = f"of shape ({', '.join(map(str, shape))})"
        raise ValueError(checks.complaint(owner, name, expected, x))


def require_one_type(owner: str, **tensors: torch.Tensor) -> None:
    if len({each.dtype for each in tensors.values()}) > 1:
        found = ", ".join(f"'{name}' is {each.dtype}" for name, each in tensors.items())
        raise TypeError(f"{owner}: the inputs must have one type, but {found}.")
