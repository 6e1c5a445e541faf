"""Generators of random numbers, which the functions of `mint` take."""

from typing import Self

import torch

from labkit.core.tensor import Tensor, to_torch
from labkit.runtime import checks, devices
from labkit.runtime.settings import compute_device

__all__ = [
    "Generator",
    "default_generator",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]


class Generator:
    """A stream of random numbers. One seed gives other numbers than it does in MindSpore."""

    def __init__(self) -> None:
        self.source: torch.Generator | None = torch.Generator(compute_device()).manual_seed(0)

    def manual_seed(self, seed: int) -> Self:
        """Start again from a seed."""
        (self.source or torch).manual_seed(checks.integer("manual_seed", "seed", seed))
        return self

    def seed(self) -> int:
        """Start again from a random seed, and return it."""
        return (self.source or torch).seed()

    def initial_seed(self) -> int:
        """Return the latest seed."""
        return (self.source or torch).initial_seed()

    def get_state(self) -> Tensor:
        """Return how far it has drawn, for `set_state`."""
        own = self.source
        return Tensor(devices.random_state(compute_device()) if own is None else own.get_state())

    def set_state(self, state: Tensor) -> None:
        """Go back to a state."""
        data = to_torch(checks.instance("set_state", "state", state, Tensor)).cpu()
        if self.source is None:
            devices.set_random_state(compute_device(), data)
        else:
            self.source.set_state(data)


class _DefaultGenerator(Generator):
    """Torch's own, which `set_seed` seeds and checkpoints keep."""

    def __init__(self) -> None:
        self.source = None


default_generator = _DefaultGenerator()
manual_seed, seed = default_generator.manual_seed, default_generator.seed
initial_seed = default_generator.initial_seed
get_rng_state, set_rng_state = default_generator.get_state, default_generator.set_state
