"""Random draws that an operator's own seed can govern."""

import weakref
from typing import Any

import numpy as np
import torch

from labkit.kernels.bounds import require
from labkit.kernels.precision import at_least_float32
from labkit.runtime import checks
from labkit.runtime.devices import widened
from labkit.runtime.seeds import Seeding, latest_seeding
from labkit.runtime.settings import compute_device
from labkit.runtime.torch_internals import standard_gamma

Shape = tuple[int, ...]
Generator = torch.Generator | None  # None is torch's own, which `set_seed` governs.

_calls: weakref.WeakKeyDictionary[Seeding, dict[tuple[str, int], int]] = weakref.WeakKeyDictionary()


def generator_from(*numbers: int) -> torch.Generator:
    """Return a generator on the compute device, whose draws depend on these numbers alone."""
    seed = np.random.SeedSequence(numbers).generate_state(1, np.uint64)[0]
    return torch.Generator(compute_device()).manual_seed(int(seed))


def counts_of_calls() -> dict[tuple[str, int], int]:
    """Return how often each function has drawn with each seed, since `set_seed`."""
    return _calls.setdefault(latest_seeding(), {})


def generator_for(owner: str, seed: int | None) -> Generator:
    """Return the generator for a function's `seed`.

    As in MindSpore, calls with one seed give a sequence of different draws, which starts again
    with each process and each `set_seed`.
    """
    if seed is None:
        return None
    key, seeding = (owner, checks.integer(owner, "seed", seed, minimum=0)), latest_seeding()
    calls = counts_of_calls()
    calls[key] = calls.get(key, 0) + 1
    return generator_from(seed, seeding.seed or 0, calls[key], *owner.encode())


def source_of(generator: Any) -> Generator:
    """Return torch's generator for a `generator` argument: MindSpore's, torch's or None."""
    source = getattr(generator, "source", generator)
    if not isinstance(source, torch.Generator | None):
        raise TypeError(f"'generator' must be a Generator, but got {checks.describe(generator)}.")
    return source


def uniform_like(
    x: torch.Tensor, from_: float = 0.0, to: float = 1.0, generator: Any = None
) -> torch.Tensor:
    """Draw evenly from [from_, to), in this tensor's shape and type."""
    return torch.empty_like(x).uniform_(from_, to, generator=source_of(generator))


def normal_like(
    x: torch.Tensor, mean: float = 0, std: float = 1, *, generator: Any = None
) -> torch.Tensor:
    """Draw from a normal distribution, in this tensor's shape and type."""
    return torch.empty_like(x).normal_(mean, std, generator=source_of(generator))


def exponential_like(x: torch.Tensor, lambd: float = 1, *, generator: Any = None) -> torch.Tensor:
    """Draw from an exponential distribution of this rate, in this tensor's shape and type."""
    return torch.empty_like(x).exponential_(lambd, generator=source_of(generator))


def integers_like(
    x: torch.Tensor, from_: int = 0, to: int | None = None, *, generator: Any = None
) -> torch.Tensor:
    """Draw whole numbers from [from_, to): by default up to the greatest that the type holds."""
    return torch.empty_like(x).random_(from_, to, generator=source_of(generator))


def log_normal_like(x: torch.Tensor, mean: float = 1.0, std: float = 2.0) -> torch.Tensor:
    """Draw numbers whose logarithms are normal, in this tensor's shape and type."""
    return torch.empty_like(x).log_normal_(mean, std)


def cauchy_like(x: torch.Tensor, median: float = 0.0, sigma: float = 1.0) -> torch.Tensor:
    """Draw from a Cauchy distribution, in this tensor's shape and type."""
    return torch.empty_like(x).cauchy_(median, sigma)


def bernoulli(input: torch.Tensor, p: float | torch.Tensor, generator: Generator) -> torch.Tensor:
    if not isinstance(p, torch.Tensor):
        checks.number("bernoulli", "p", p, minimum=0, maximum=1)
    elif not p.is_cpu:
        require((p >= 0) & (p <= 1), "bernoulli: each of 'p' must be from 0 to 1.")
    ones = torch.empty(input.shape, device=input.device).bernoulli_(p, generator=generator)
    return ones.detach().to(input.dtype)


def multinomial(
    weights: torch.Tensor, count: int, replacement: bool, generator: Generator
) -> torch.Tensor:
    checks.integer("multinomial", "num_samples", count, minimum=1)
    wide = weights.detach() if weights.dtype is torch.float64 else weights.detach().float()
    if not wide.is_cpu and wide.dim():
        complaint = "multinomial: weights must be finite, none below 0, and some above it."
        require((wide.isfinite() & (wide >= 0)).all(-1) & (wide > 0).any(-1), complaint)
    return wide.multinomial(count, replacement, generator=generator).int()


def categorical(logits: torch.Tensor, count: int, generator: Generator) -> torch.Tensor:
    if logits.dim() != 2:
        raise ValueError(checks.complaint("random_categorical", "logits", "a matrix", logits))
    return multinomial(logits.float().softmax(1), count, True, generator)


def fixed_by(seed: int) -> Generator:
    """Return a generator that starts alike for each seed other than 0."""
    return generator_from(seed % 2**64) if seed else None


def integers(shape: Shape, low: int, high: int, generator: Generator) -> torch.Tensor:
    if low >= high:
        raise ValueError(f"There is no integer to draw from [{low}, {high}).")
    return torch.randint(low, high, shape, generator=generator, device=compute_device())


def laplace(shape: Shape, generator: Generator) -> torch.Tensor:
    pair = torch.empty((2, *shape), device=compute_device()).exponential_(generator=generator)
    return pair[0] - pair[1]


def gamma(
    shape: Shape, alpha: torch.Tensor, scale: torch.Tensor, generator: Generator
) -> torch.Tensor:
    full = torch.broadcast_shapes(shape, alpha.shape, scale.shape)
    wide = at_least_float32(alpha)
    return standard_gamma(wide.expand(full), generator) * scale


def poisson(shape: Shape, mean: torch.Tensor, generator: Generator) -> torch.Tensor:
    rates = widened(mean.detach()).expand(torch.broadcast_shapes(shape, mean.shape))
    if not mean.is_cpu:
        require(mean >= 0, "poisson: no 'mean' may be negative.")
    return torch.poisson(rates, generator)


def shuffled(x: torch.Tensor, generator: Generator) -> torch.Tensor:
    return x[torch.randperm(len(x), generator=generator, device=x.device)] if x.dim() else x


def choice_with_mask(
    mask: torch.Tensor, count: int, generator: Generator
) -> tuple[torch.Tensor, torch.Tensor]:
    """Take the true elements that draw the highest keys, so that no shape depends on the data."""
    if not 1 <= mask.dim() <= 5:
        raise ValueError(checks.complaint("choice_with_mask", "input_x", "of 1 to 5 axes", mask))
    keys = torch.rand(mask.numel(), generator=generator, device=mask.device)
    keys = keys.masked_fill(~mask.flatten(), -1)
    best, places = torch.nn.functional.pad(keys, (0, max(count - len(keys), 0)), value=-1).topk(
        count
    )
    is_valid, places, coordinates = best >= 0, places * (best >= 0), []
    for size in reversed(mask.shape):
        coordinates.append(places % max(size, 1))
        places = places // max(size, 1)
    return torch.stack(coordinates[::-1], 1).int(), is_valid
