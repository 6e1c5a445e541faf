"""The global seed."""

import contextlib
import dataclasses
import itertools
import random
from collections.abc import Iterator

import numpy as np
import torch

from labkit.runtime import checks
from labkit.runtime.settings import compute_device


@dataclasses.dataclass(frozen=True, eq=False)
class Seeding:
    """One call of `set_seed`. Datasets compare these to notice a repeated call."""

    seed: int | None = None
    ordinals: Iterator[int] = dataclasses.field(default_factory=itertools.count)


_latest = Seeding()


def set_seed(seed: int) -> None:
    """Seed weights, dropout and datasets, and the generators of torch, NumPy and `random`.

    >>> set_seed(1)
    >>> get_seed()
    1
    """
    global _latest
    _latest = Seeding(checks.integer("set_seed", "seed", seed, 0, 2**32 - 1))
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(int(seed))


def get_seed() -> int | None:
    """Return the seed that `set_seed` set, or None."""
    return _latest.seed


def next_ordinal() -> int:
    """Count from 0 since `set_seed`, to give alike things different random draws."""
    return next(_latest.ordinals)


def latest_seeding() -> Seeding:
    return _latest


@contextlib.contextmanager
def temporary_seed(seed: int) -> Iterator[None]:
    """Act as after `set_seed`, and then put the earlier seed and all generators back."""
    global _latest
    before = _latest
    with generators_restored():
        try:
            set_seed(seed)
            yield
        finally:
            _latest = before


@contextlib.contextmanager
def generators_restored() -> Iterator[None]:
    device = compute_device()
    states = random.getstate(), np.random.get_state()
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        try:
            yield
        finally:
            random.setstate(states[0])
            np.random.set_state(states[1])
