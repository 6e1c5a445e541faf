"""The global seed."""

import dataclasses
import random

import numpy as np
import torch

from labkit.runtime import checks


@dataclasses.dataclass(frozen=True, eq=False)
class Seeding:
    """One call of `set_seed`. Datasets compare these to notice a repeated call."""

    seed: int | None = None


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


def latest_seeding() -> Seeding:
    return _latest
