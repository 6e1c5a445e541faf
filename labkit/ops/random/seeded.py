"""What random operators share."""

from labkit.kernels import random_draws
from labkit.ops.base import Operator
from labkit.runtime import checks


class Seeded(Operator):
    """An operator with a field `seed`, and perhaps `seed2`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, seed in self._seeds().items():
            checks.integer(self.name, name, seed, minimum=0)
        self._calls = 0

    def _seeds(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in ("seed", "seed2") if hasattr(self, name)}

    def _generator(self) -> random_draws.Generator:
        seeds = self._seeds().values()
        if not any(seeds):
            return None
        self._calls += 1
        return random_draws.generator_from(*seeds, self._calls)


class TwoSeeds(Seeded):
    seed: int = 0
    seed2: int = 0
