"""Distributions of real numbers."""

import math
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import distributions

from labkit.compat.served.probability.base import Distribution
from labkit.kernels.precision import at_least_float32
from labkit.runtime import dtypes

# fmt: off
__all__ = [
    "Beta", "Cauchy", "Exponential", "Gamma", "Gumbel", "HalfNormal", "Laplace", "LogNormal",
    "Logistic", "Normal", "StudentT", "Uniform",
]
# fmt: on


class Normal(Distribution):
    """The normal distribution."""

    _parameter_names = "mean", "sd"

    def __init__(
        self,
        mean: Any = None,
        sd: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        name: str = "Normal",
    ) -> None:
        super().__init__((mean, sd), seed, dtype, name)

    def _make(self, mean: torch.Tensor, sd: torch.Tensor) -> Any:
        return distributions.Normal(mean, sd, validate_args=False)

    def _log_tail(self, law: Any, x: torch.Tensor, is_upper: bool) -> torch.Tensor:
        z = at_least_float32((x - law.loc) / law.scale)
        return torch.special.log_ndtr(-z if is_upper else z).to(x.dtype)


class Uniform(Distribution):
    """The same density from `low` to `high`."""

    _parameter_names = "low", "high"

    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        name: str = "Uniform",
    ) -> None:
        super().__init__((low, high), seed, dtype, name)

    def _make(self, low: torch.Tensor, high: torch.Tensor) -> Any:
        return distributions.Uniform(low, high, validate_args=False)

    def _check(self, *bounds: torch.Tensor) -> None:
        if not (bounds[0] < bounds[1]).all():
            raise ValueError(f"{self.name}: 'low' must be below 'high'.")

    def _log_prob(self, law: Any, x: torch.Tensor) -> torch.Tensor:
        is_inside = (law.low <= x) & (x <= law.high)  # Torch leaves `high` out.
        return torch.where(is_inside, -law.entropy(), -math.inf)


class Exponential(Distribution):
    """The density rate·exp(−rate·x)."""

    _parameter_names = ("rate",)
    _lowest = 0

    def __init__(
        self,
        rate: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        name: str = "Exponential",
    ) -> None:
        super().__init__((rate,), seed, dtype, name)

    def _make(self, rate: torch.Tensor) -> Any:
        return distributions.Exponential(rate, validate_args=False)

    def _log_tail(self, law: Any, x: torch.Tensor, is_upper: bool) -> torch.Tensor:
        return -law.rate * x.clamp_min(0) if is_upper else super()._log_tail(law, x, is_upper)


class Beta(Distribution):
    """A distribution on (0, 1)."""

    _parameter_names = "concentration1", "concentration0"
    _takes_numbers = False

    def __init__(
        self,
        concentration1: Any = None,
        concentration0: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        name: str = "Beta",
    ) -> None:
        super().__init__((concentration1, concentration0), seed, dtype, name)

    def _make(self, concentration1: torch.Tensor, concentration0: torch.Tensor) -> Any:
        return distributions.Beta(concentration1, concentration0, validate_args=False)

    def _check(self, *concentrations: torch.Tensor) -> None:
        if not all((each > 0).all() for each in concentrations):
            raise ValueError(f"{self.name}: both concentrations must be above 0.")

    def _mode(self, law: Any) -> torch.Tensor:
        has_a_peak = (law.concentration1 > 1) & (law.concentration0 > 1)
        return torch.where(has_a_peak, law.mode, math.nan)


class Gamma(Distribution):
    """The gamma distribution, by its shape and its rate."""

    _parameter_names = "concentration", "rate"
    _takes_numbers = False
    _lowest = 0

    def __init__(
        self,
        concentration: Any = None,
        rate: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        name: str = "Gamma",
    ) -> None:
        super().__init__((concentration, rate), seed, dtype, name)

    def _make(self, concentration: torch.Tensor, rate: torch.Tensor) -> Any:
        return distributions.Gamma(concentration, rate, validate_args=False)

    def _mode(self, law: Any) -> torch.Tensor:
        return torch.where(law.concentration > 1, law.mode, math.nan)


class Cauchy(Distribution):
    """The Cauchy distribution, which has no mean and no variance."""

    _parameter_names = "loc", "scale"

    def __init__(
        self,
        loc: Any = None,
        scale: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        name: str = "Cauchy",
    ) -> None:
        super().__init__((loc, scale), seed, dtype, name)

    def _make(self, loc: torch.Tensor, scale: torch.Tensor) -> Any:
        return distributions.Cauchy(loc, scale, validate_args=False)

    def mean(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(f"{self.name} has no mean and no variance.")

    var = mean


class Gumbel(Distribution):
    """The distribution of the largest of many values."""

    _parameter_names = "loc", "scale"

    def __init__(
        self,
        loc: Any,
        scale: Any,
        seed: int | None = 0,
        dtype: Any = dtypes.float32,
        name: str = "Gumbel",
    ) -> None:
        super().__init__((loc, scale), seed, dtype, name)

    def _make(self, loc: torch.Tensor, scale: torch.Tensor) -> Any:
        return distributions.Gumbel(loc, scale, validate_args=False)


class Laplace(Distribution):
    """The density exp(−|x − mean|/sd)/(2·sd). So `sd` is the scale, despite its name."""

    _parameter_names = "mean", "sd"

    def __init__(
        self,
        mean: Any = None,
        sd: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        name: str = "Laplace",
    ) -> None:
        super().__init__((mean, sd), seed, dtype, name)

    def _make(self, mean: torch.Tensor, sd: torch.Tensor) -> Any:
        return distributions.Laplace(mean, sd, validate_args=False)


class LogNormal(Distribution):
    """The distribution of exp(x), for a normal x."""

    _parameter_names = "loc", "scale"
    _lowest = 0

    def __init__(
        self,
        loc: Any = None,
        scale: Any = None,
        seed: int | None = 0,
        dtype: Any = dtypes.float32,
        name: str = "LogNormal",
    ) -> None:
        super().__init__((loc, scale), seed, dtype, name)

    def _make(self, loc: torch.Tensor, scale: torch.Tensor) -> Any:
        return distributions.LogNormal(loc, scale, validate_args=False)

    def _check(self, *parameters: torch.Tensor) -> None:
        if not (parameters[1] > 0).all():
            raise ValueError(f"{self.name}: 'scale' must be above 0.")


class StudentT(Distribution):
    """Student's t distribution, shifted by `mean` and scaled by `sd`."""

    _parameter_names = "df", "mean", "sd"

    def __init__(
        self,
        df: Any = None,
        mean: Any = None,
        sd: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        name: str = "StudentT",
    ) -> None:
        super().__init__((df, mean, sd), seed, dtype, name)

    def _make(self, df: torch.Tensor, mean: torch.Tensor, sd: torch.Tensor) -> Any:
        return distributions.StudentT(df, mean, sd, validate_args=False)

    def _check(self, *parameters: torch.Tensor) -> None:
        if not ((parameters[0] > 0).all() and (parameters[2] > 0).all()):
            raise ValueError(f"{self.name}: 'df' and 'sd' must be above 0.")


class Logistic(Distribution):
    """The distribution whose cdf is the sigmoid of (x − loc)/scale."""

    _parameter_names = "loc", "scale"

    def __init__(
        self,
        loc: Any = None,
        scale: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        name: str = "Logistic",
    ) -> None:
        super().__init__((loc, scale), seed, dtype, name)

    def _make(self, loc: torch.Tensor, scale: torch.Tensor) -> Any:
        return _Logistic(loc, scale)

    def _log_tail(self, law: Any, x: torch.Tensor, is_upper: bool) -> torch.Tensor:
        z = (x - law.loc) / law.scale
        return F.logsigmoid(-z if is_upper else z)


class HalfNormal(Distribution):
    """Twice the normal density, from 0 on. As in MindSpore, it has only `prob` and `log_prob`."""

    _parameter_names = "mean", "sd"
    _lowest = 0

    def __init__(
        self,
        mean: Any = None,
        sd: Any = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
        name: str = "HalfNormal",
    ) -> None:
        super().__init__((mean, sd), seed, dtype, name)

    def _make(self, mean: torch.Tensor, sd: torch.Tensor) -> Any:
        return _Doubled(mean, sd)


class _LocationAndScale(distributions.Distribution):
    arg_constraints = distributions.Normal.arg_constraints

    def __init__(self, loc: torch.Tensor, scale: torch.Tensor) -> None:
        self.loc, self.scale = torch.broadcast_tensors(loc, scale)
        super().__init__(self.loc.shape, validate_args=False)


class _Doubled(_LocationAndScale):
    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        normal = distributions.Normal(self.loc, self.scale, validate_args=False)
        return normal.log_prob(value) + math.log(2)


class _Logistic(_LocationAndScale):
    """Torch has none."""

    has_rsample = True
    mean = mode = property(lambda self: self.loc)
    variance = property(lambda self: (self.scale * math.pi).square() / 3)

    def entropy(self) -> torch.Tensor:
        return self.scale.log() + 2

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        z = (value - self.loc) / self.scale
        return F.logsigmoid(z) + F.logsigmoid(-z) - self.scale.log()

    def cdf(self, value: torch.Tensor) -> torch.Tensor:
        return ((value - self.loc) / self.scale).sigmoid()

    def rsample(self, sample_shape: Any = ()) -> torch.Tensor:
        even = self.loc.new_empty((*sample_shape, *self.loc.shape)).uniform_()
        return self.loc + self.scale * even.logit(torch.finfo(even.dtype).eps)
