"""Distributions of whole numbers."""

import math
from typing import Any

import torch
from torch import distributions

from labkit.compat.served.probability.base import Distribution
from labkit.core.tensor import Tensor, wrap
from labkit.runtime import dtypes

__all__ = ["Bernoulli", "Categorical", "Geometric", "Poisson"]


class _Discrete(Distribution):
    _lowest, _is_discrete = 0, True

    def _check(self, *parameters: torch.Tensor) -> None:
        if not ((parameters[0] > 0) & (parameters[0] < 1)).all():
            raise ValueError(f"{self.name}: each of 'probs' must be above 0 and below 1.")

    def _mode(self, law: Any) -> torch.Tensor:
        return law.mode.to(self.dtype.torch)


class Bernoulli(_Discrete):
    """1 with the probability `probs`, and otherwise 0."""

    _parameter_names = ("probs",)

    def __init__(
        self,
        probs: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.int32,
        name: str = "Bernoulli",
    ) -> None:
        super().__init__((probs,), seed, dtype, name)

    def _make(self, probs: torch.Tensor) -> Any:
        return distributions.Bernoulli(probs, validate_args=False)

    def _log_prob(self, law: Any, x: torch.Tensor) -> torch.Tensor:
        """A sigmoid can round to 0 or 1, so the probability is kept just inside."""
        tiny = torch.finfo(x.dtype).eps
        probs = law.probs.clamp(tiny, 1 - tiny)
        return probs.log() * x + torch.log1p(-probs) * (1 - x)

    def _cdf(self, law: Any, x: torch.Tensor) -> torch.Tensor:
        return torch.where(x < 1, 1 - law.probs, 1)

    def _mode(self, law: Any) -> torch.Tensor:
        return (law.probs > 0.5).to(self.dtype.torch)


class Categorical(_Discrete):
    """A class from 0 on, by the probabilities along the last axis of `probs`."""

    _parameter_names = ("probs",)
    _rounds_down = True

    def __init__(
        self,
        probs: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.int32,
        name: str = "Categorical",
    ) -> None:
        super().__init__((probs,), seed, dtype, name)

    def _make(self, probs: torch.Tensor) -> Any:
        law = distributions.Categorical(probs, validate_args=False)
        # Torch divides by the sum, which would change the gradient.
        vars(law).update(probs=probs, logits=probs.clamp_min(torch.finfo(probs.dtype).tiny).log())
        return law

    def mean(self, *args: Any, **kwargs: Any) -> Tensor:
        return wrap(_moment(self._law(args, kwargs), 1))

    def var(self, *args: Any, **kwargs: Any) -> Tensor:
        law = self._law(args, kwargs)
        return wrap(_moment(law, 2) - _moment(law, 1).square())

    def _check(self, *parameters: torch.Tensor) -> None:
        (probs,) = parameters
        if not probs.dim() or not ((probs.sum(-1) - 1).abs() < 1e-3).all():
            raise ValueError(f"{self.name}: 'probs' must add up to 1 along its last axis.")
        super()._check(probs)

    def _log_prob(self, law: Any, x: torch.Tensor) -> torch.Tensor:
        last = law.probs.shape[-1] - 1
        return torch.where(x > last, -math.inf, law.log_prob(x.clamp(0, last)))

    def _cdf(self, law: Any, x: torch.Tensor) -> torch.Tensor:
        return (law.probs * (_classes(law) <= x[..., None])).sum(-1)


class Geometric(_Discrete):
    """The number of failures before the first success."""

    _parameter_names = ("probs",)
    _rounds_down = True

    def __init__(
        self,
        probs: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.int32,
        name: str = "Geometric",
    ) -> None:
        super().__init__((probs,), seed, dtype, name)

    def _make(self, probs: torch.Tensor) -> Any:
        return distributions.Geometric(probs, validate_args=False)

    def _log_prob(self, law: Any, x: torch.Tensor) -> torch.Tensor:
        return torch.special.xlog1py(x, -law.probs) + law.probs.log()

    def _cdf(self, law: Any, x: torch.Tensor) -> torch.Tensor:
        return 1 - (1 - law.probs) ** (x + 1)


class Poisson(_Discrete):
    """The number of events, when `rate` of them are expected."""

    _parameter_names = ("rate",)
    _takes_numbers = False

    def __init__(
        self,
        rate: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        name: str = "Poisson",
    ) -> None:
        super().__init__((rate,), seed, dtype, name)

    def _make(self, rate: torch.Tensor) -> Any:
        return distributions.Poisson(rate, validate_args=False)

    def _check(self, *parameters: torch.Tensor) -> None:
        if not (parameters[0] > 0).all():
            raise ValueError(f"{self.name}: 'rate' must be above 0.")

    def _cdf(self, law: Any, x: torch.Tensor) -> torch.Tensor:
        return torch.special.gammaincc(x + 1, law.rate)


def _classes(law: Any) -> torch.Tensor:
    return torch.arange(law.probs.shape[-1], device=law.probs.device)


def _moment(law: Any, power: int) -> torch.Tensor:
    return (law.probs * _classes(law) ** power).sum(-1)
