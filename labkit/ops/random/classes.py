"""Random operators, as classes.

With the default seeds of 0 they draw from the generator that `set_seed` governs. With another,
each operator has a sequence of draws of its own, the same in every run.
"""

import torch

from labkit.kernels import random_draws
from labkit.kernels.reductions import index_type
from labkit.ops.base import Operator
from labkit.ops.inputs import Bools, ElementType, Floats, Ints, Reals
from labkit.ops.random.seeded import Seeded, TwoSeeds
from labkit.ops.settings import FloatType, WideType
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import compute_device


class StandardNormal(TwoSeeds):
    """Draw float32 from N(0, 1)."""

    def compute(self, shape: Ints) -> torch.Tensor:
        return torch.randn(shape, generator=self._generator(), device=compute_device())


class UniformReal(TwoSeeds):
    """Draw float32 evenly from [0, 1)."""

    def compute(self, shape: Ints) -> torch.Tensor:
        return torch.rand(shape, generator=self._generator(), device=compute_device())


class UniformInt(TwoSeeds):
    """Draw int32 evenly from [minval, maxval)."""

    def compute(self, shape: Ints, minval: int, maxval: int) -> torch.Tensor:
        return random_draws.integers(shape, minval, maxval, self._generator()).int()


class StandardLaplace(TwoSeeds):
    """Draw float32 with density exp(−|x|) / 2."""

    def compute(self, shape: Ints) -> torch.Tensor:
        return random_draws.laplace(shape, self._generator())


class TruncatedNormal(Seeded):
    """Draw from the part of N(0, 1) that lies within ±2."""

    dtype: FloatType = dtypes.float32
    seed: int = 0
    seed2: int = 0

    def compute(self, shape: Ints) -> torch.Tensor:
        values = torch.empty(shape, device=compute_device())
        torch.nn.init.trunc_normal_(values, generator=self._generator())
        return values.to(dtypes.as_dtype(self.dtype).torch)


class Gamma(TwoSeeds):
    """Draw with shape `alpha` and **scale** `beta`, so with mean alpha · beta. All broadcast."""

    def compute(self, shape: Ints, alpha: Floats, beta: Floats) -> torch.Tensor:
        return random_draws.gamma(shape, alpha, beta, self._generator())


class RandomGamma(TwoSeeds):
    """Draw `shape` values of scale 1 for each `alpha`, whose axes come last."""

    def compute(self, shape: Ints, alpha: Floats) -> torch.Tensor:
        found = random_draws.gamma(
            (*shape, *alpha.shape), alpha, alpha.new_ones(()), self._generator()
        )
        return found.to(alpha.dtype)


class Poisson(TwoSeeds):
    """Draw int32 counts. `shape` and `mean` broadcast."""

    def compute(self, shape: Ints, mean: Floats) -> torch.Tensor:
        return random_draws.poisson(shape, mean, self._generator()).int()


class RandomPoisson(TwoSeeds):
    """Draw `shape` counts for each `rate`, whose axes come last."""

    dtype: WideType = dtypes.int64

    def compute(self, shape: Ints, rate: Reals) -> torch.Tensor:
        found = random_draws.poisson((*shape, *rate.shape), rate, self._generator())
        return found.to(dtypes.as_dtype(self.dtype).torch)


class Multinomial(TwoSeeds):
    """Draw positions, with replacement, in proportion to each row's weights."""

    dtype: ElementType = dtypes.int32

    def __post_init__(self) -> None:
        super().__post_init__()
        index_type(self.name, self.dtype)

    def compute(self, x: Reals, num_samples: int) -> torch.Tensor:
        found = random_draws.multinomial(x, num_samples, True, self._generator())
        return found.to(index_type(self.name, self.dtype))


class RandomCategorical(Operator):
    """Draw classes for each row of logits. A seed other than 0 gives the same at each call."""

    dtype: ElementType = dtypes.int64

    def __post_init__(self) -> None:
        index_type(self.name, self.dtype)

    def compute(self, logits: Floats, num_sample: int, seed: int = 0) -> torch.Tensor:
        found = random_draws.categorical(logits, num_sample, random_draws.fixed_by(seed))
        return found.to(index_type(self.name, self.dtype))


class Bernoulli(Seeded):
    """Draw 1 with probability `p`, else 0, in the shape and type of x. Seed −1 means none."""

    seed: int = -1
    offset: int = 0

    def _seeds(self) -> dict[str, int]:
        return {"seed": self.seed + 1, "offset": self.offset}

    def compute(self, x: torch.Tensor, p: float | torch.Tensor) -> torch.Tensor:
        return random_draws.bernoulli(x, p, self._generator())


class RandomShuffle(TwoSeeds):
    """Shuffle along the first axis."""

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return random_draws.shuffled(x, self._generator())


class Randperm(Operator):
    """Shuffle 0 to n − 1, and fill up to `max_length` with `pad`."""

    max_length: int = 1
    pad: int = -1
    dtype: ElementType = dtypes.int32

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer(self.name, "max_length", self.max_length, minimum=1)

    def compute(self, n: int) -> torch.Tensor:
        checks.integer(self.name, "n", n, 0, self.max_length)
        order = torch.randperm(n, device=compute_device())
        padded = torch.nn.functional.pad(order, (0, self.max_length - n), value=self.pad)
        return padded.to(dtypes.as_dtype(self.dtype).torch)


class RandomChoiceWithMask(Seeded):
    """Return (the int32 coordinates of `count` different true elements, which rows are valid).

    If there are too few, the last rows are 0 and marked False.
    """

    count: int = 256
    seed: int = 0
    seed2: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer(self.name, "count", self.count, minimum=1)

    def compute(self, input_x: Bools) -> tuple[torch.Tensor, torch.Tensor]:
        return random_draws.choice_with_mask(input_x, self.count, self._generator())
