"""Randomness in datasets: every choice is a function of the seed, the epoch and the position."""

import dataclasses
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from labkit.runtime.dtypes import Array

Key = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class Draws:
    """The keys of one pass over a plan.

    Order and augmentation have separate keys, so that a split can hold the first fixed.
    """

    order: Key
    augment: Key
    # Whether user code finds the global generators seeded from `augment`.
    seeds_user_code: bool = False
    # Whether a split counts on every pass with this `order` giving the same rows.
    is_held: bool = False

    def for_choosing(self) -> "Draws":
        """Return the keys for user code that decides where rows go."""
        seeds = self.seeds_user_code or self.is_held
        return dataclasses.replace(self, augment=self.order, seeds_user_code=seeds)

    def repetition(self, number: int) -> "Draws":
        """Return the keys of one of the passes that make up this one."""
        return dataclasses.replace(
            self, order=(*self.order, number + 1), augment=(*self.augment, number + 1)
        )


# For passes that only count or measure rows.
ANY_DRAWS = Draws((0,), (0,))
# With user code seeded, counting leaves the global generators as they were.
COUNTING_DRAWS = Draws((0, 0), (0, 0), seeds_user_code=True)


def generator(key: Key, stage: int) -> np.random.Generator:
    return np.random.default_rng(_seed_sequence(key, stage))


def chance_by_position(key: Key, stage: int, positions: Array) -> Array:
    """Return 64 random bits for each position, whichever others are drawn with it.

    These bits, a row's *chance*, settle all of the row's random choices.
    """
    return _split_mix(_seed_sequence(key, stage).generate_state(1, np.uint64), positions)


def branch(chance: Array, number: int) -> Array:
    """Return a further chance for each row, independent of `chance` and of other numbers."""
    return _split_mix(chance, np.array([number]))


def uniform(chance: Array) -> Array:
    """Return a number in [0, 1) for each row."""
    return (chance >> np.uint64(11)) / float(1 << 53)


def integers(chance: Array, least: int, most: int) -> Array:
    """Return a whole number from `least` to `most`, both included, for each row."""
    return least + (uniform(chance) * (most - least + 1)).astype(np.int64)


@contextmanager
def seeded_user_code(draws: Draws, ordinal: int, position: int) -> Iterator[None]:
    """Seed the generators that user code reaches for, and put their states back afterwards."""
    if not draws.seeds_user_code:
        yield
        return
    seeds = _seed_sequence((*draws.augment, int(position)), ordinal).generate_state(3).tolist()
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    random.seed(seeds[0])
    np.random.seed(seeds[1])
    torch.default_generator.manual_seed(seeds[2])
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])


def _split_mix(start: Array, positions: Array) -> Array:
    # NumPy's generators cannot be read at scattered positions; SplitMix64's state is a product.
    bits = start + (positions.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _seed_sequence(key: Key, stage: int) -> np.random.SeedSequence:
    # With the length, because SeedSequence does not tell trailing zeros apart.
    return np.random.SeedSequence((stage, len(key), *key))
