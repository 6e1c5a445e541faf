"""Random operators, as functions.

Without `seed` they draw from the generator that `set_seed` governs. As in MindSpore, calls with
one `seed` give a sequence of different draws, which is the same in every run.
"""

from typing import Any

import torch

from labkit.kernels import method_forms, overloads, random_draws
from labkit.kernels.arithmetic import is_integer
from labkit.kernels.arrangement import as_varargs
from labkit.kernels.random_draws import generator_for
from labkit.kernels.reductions import index_type
from labkit.ops.base import function
from labkit.ops.forms import also_spelled
from labkit.ops.inputs import Bools, ElementType, Floats, Ints, Reals, TensorOrNumber
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import compute_device


@function
def standard_normal(shape: Ints, seed: int | None = None) -> torch.Tensor:
    """Draw float32 from N(0, 1)."""
    return _floats("standard_normal", torch.randn, shape, seed)


@function
def standard_laplace(shape: Ints, seed: int | None = None) -> torch.Tensor:
    """Draw float32 with density exp(−|x|) / 2."""
    return random_draws.laplace(shape, generator_for("standard_laplace", seed))


@function
def normal(
    shape: Ints, mean: TensorOrNumber, stddev: TensorOrNumber, seed: int | None = None
) -> torch.Tensor:
    """Return mean + stddev · N(0, 1), through which gradients flow. The shapes broadcast."""
    full = torch.broadcast_shapes(shape, mean.shape, stddev.shape)
    return _floats("normal", torch.randn, full, seed) * stddev + mean


@function
def laplace(
    shape: Ints, mean: TensorOrNumber, lambda_param: TensorOrNumber, seed: int | None = None
) -> torch.Tensor:
    """Draw with density exp(−|x − mean| / λ) / 2λ. The shapes broadcast."""
    full = torch.broadcast_shapes(shape, mean.shape, lambda_param.shape)
    return random_draws.laplace(full, generator_for("laplace", seed)) * lambda_param + mean


@function
def uniform(
    shape: Ints,
    minval: TensorOrNumber,
    maxval: TensorOrNumber,
    seed: int | None = None,
    dtype: ElementType = torch.float32,
) -> torch.Tensor:
    """Draw float32 or int32 evenly from [minval, maxval). For float32 the shapes broadcast."""
    if dtype is torch.float32:
        full = torch.broadcast_shapes(shape, minval.shape, maxval.shape)
        return (_floats("uniform", torch.rand, full, seed) * (maxval - minval) + minval).float()
    if dtype is not torch.int32 or not (is_integer(minval.dtype) and is_integer(maxval.dtype)):
        raise TypeError("uniform: 'dtype' must be float32, or int32 with integer bounds.")
    return random_draws.integers(
        shape, int(minval), int(maxval), generator_for("uniform", seed)
    ).int()


@function
def gamma(shape: Ints, alpha: Floats, beta: Floats, seed: int | None = None) -> torch.Tensor:
    """Draw with shape `alpha` and **scale** `beta`, so with mean alpha · beta. All broadcast."""
    return random_draws.gamma(shape, alpha, beta, generator_for("gamma", seed))


@function
def random_gamma(shape: Ints, alpha: Floats, seed: int | None = None) -> torch.Tensor:
    """Draw `shape` values of scale 1 for each `alpha`, whose axes come last."""
    generator = generator_for("random_gamma", seed)
    return random_draws.gamma((*shape, *alpha.shape), alpha, alpha.new_ones(()), generator).to(
        alpha
    )


@function
def poisson(shape: Ints, mean: Floats, seed: int | None = None) -> torch.Tensor:
    """Draw int32 counts. `shape` and `mean` broadcast."""
    return random_draws.poisson(shape, mean, generator_for("poisson", seed)).int()


@function
def random_poisson(
    shape: Ints, rate: Reals, seed: int | None = None, dtype: ElementType = torch.float32
) -> torch.Tensor:
    """Draw `shape` counts for each `rate`, whose axes come last."""
    generator = generator_for("random_poisson", seed)
    return random_draws.poisson((*shape, *rate.shape), rate, generator).to(dtype)


@also_spelled(inputs="input", num_sample="num_samples")
@function
def multinomial(
    input: Reals, num_samples: int, replacement: bool = True, seed: int | None = None
) -> torch.Tensor:
    """Draw int32 positions by each row's weights: by default **with** replacement."""
    return method_forms.multinomial(input, num_samples, replacement, seed)


@function
def random_categorical(
    logits: Floats, num_sample: int, seed: int = 0, dtype: Any = dtypes.int64
) -> torch.Tensor:
    """Draw classes for each row of logits. A seed other than 0 gives the same at each call."""
    found = random_draws.categorical(logits, num_sample, random_draws.fixed_by(seed))
    return found.to(index_type("random_categorical", dtype))


@function
def bernoulli(input: torch.Tensor, p: Any = 0.5, seed: int | None = None) -> torch.Tensor:
    """Draw 1 with probability `p`, else 0. **The input gives only the shape and type.**"""
    return overloads.bernoulli(input, p, seed)


@function
def rand(*size: Any, dtype: ElementType | None = None, seed: int | None = None) -> torch.Tensor:
    """Draw evenly from [0, 1)."""
    return _floats("rand", torch.rand, as_varargs(size), seed, dtype)


@function
def randn(*size: Any, dtype: ElementType | None = None, seed: int | None = None) -> torch.Tensor:
    """Draw from N(0, 1)."""
    return _floats("randn", torch.randn, as_varargs(size), seed, dtype)


@function
def rand_like(
    input: torch.Tensor, seed: int | None = None, *, dtype: ElementType | None = None
) -> torch.Tensor:
    """Draw evenly from [0, 1), in the input's shape and, if it is floating-point, type."""
    own = input.dtype if input.is_floating_point() else None
    return _floats("rand_like", torch.rand, input.shape, seed, dtype or own)


@function
def randn_like(
    input: torch.Tensor, seed: int | None = None, *, dtype: ElementType | None = None
) -> torch.Tensor:
    """Draw from N(0, 1), in the input's shape and, if it is floating-point, type."""
    own = input.dtype if input.is_floating_point() else None
    return _floats("randn_like", torch.randn, input.shape, seed, dtype or own)


@function
def randint(
    low: int, high: int, size: Ints, seed: int | None = None, *, dtype: ElementType | None = None
) -> torch.Tensor:
    """Draw integers, by default int64, evenly from [low, high)."""
    return _integers("randint", size, low, high, seed, dtype or torch.int64)


@function
def randint_like(
    input: torch.Tensor,
    low: int,
    high: int,
    seed: int | None = None,
    *,
    dtype: ElementType | None = None,
) -> torch.Tensor:
    """Draw integers evenly from [low, high), in the input's shape and by default its type."""
    return _integers("randint_like", input.shape, low, high, seed, dtype or input.dtype)


@function
def randperm(
    n: int, seed: int = 0, offset: int = 0, dtype: ElementType = torch.int64
) -> torch.Tensor:
    """Shuffle 0 to n − 1. A positive `seed` or `offset` gives the same at each call."""
    checks.integer("randperm", "offset", offset, minimum=0)
    generator = random_draws.generator_from(seed, offset) if seed >= 0 and seed + offset else None
    return torch.randperm(n, generator=generator, device=compute_device()).to(dtype)


@function
def shuffle(x: torch.Tensor, seed: int | None = None) -> torch.Tensor:
    """Shuffle along the first axis."""
    return random_draws.shuffled(x, generator_for("shuffle", seed))


@function
def choice_with_mask(
    input_x: Bools, count: int = 256, seed: int | None = None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return (the coordinates of `count` different true elements, which rows are valid)."""
    checks.integer("choice_with_mask", "count", count, minimum=1)
    return random_draws.choice_with_mask(input_x, count, generator_for("choice_with_mask", seed))


def _floats(
    owner: str,
    draw: Any,
    shape: random_draws.Shape,
    seed: int | None,
    dtype: torch.dtype | None = None,
) -> torch.Tensor:
    if dtype is not None and not dtype.is_floating_point:
        raise ValueError(f"{owner}: 'dtype' must be floating-point, not {dtypes.as_dtype(dtype)}.")
    return draw(shape, generator=generator_for(owner, seed), dtype=dtype, device=compute_device())


def _integers(
    owner: str, shape: random_draws.Shape, low: int, high: int, seed: int | None, dtype: torch.dtype
) -> torch.Tensor:
    if not is_integer(dtype):
        raise ValueError(f"{owner}: 'dtype' must be an integer type, not {dtypes.as_dtype(dtype)}.")
    return random_draws.integers(shape, low, high, generator_for(owner, seed)).to(dtype)
