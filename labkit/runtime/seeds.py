"""The global seed."""

import contextlib
import dataclasses
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from labkit.runtime import checks
from labkit.runtime.devices import is_gpu, random_state, set_random_state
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
    states = generator_states()
    try:
        yield
    finally:
        set_generator_states(states)


def generator_states(others: Sequence[torch.Generator] = ()) -> dict[str, Any]:
    """Return those of the global generators, and of `others`, as checkpoints store them."""
    (version, words, gauss), device = random.getstate(), compute_device()
    return {
        "python": (version, np.array(words, np.int64), gauss),
        "numpy": np.random.get_state(legacy=False),
        "torch": torch.get_rng_state(),
        "cuda": None,  # A GPU's state goes by its kind, since no other kind could read it.
        **({device.type: random_state(device)} if is_gpu(device) else {}),
        "others": [generator.get_state() for generator in others],
    }


def set_generator_states(states: dict[str, Any], others: Sequence[torch.Generator] = ()) -> None:
    (version, words, gauss), device = states["python"], compute_device()
    random.setstate((version, tuple(words.tolist()), gauss))
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if (state := states.get(device.type)) is not None:
        set_random_state(device, state)
    for generator, state in zip(others, states["others"], strict=False):
        generator.set_state(state)
