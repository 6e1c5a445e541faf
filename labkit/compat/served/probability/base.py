"""What every distribution can do, given torch's distribution for its parameters."""

import math
import operator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import distributions

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.runtime import checks, dtypes, seeds, strictness

__all__ = ["Distribution"]

_METHODS = """log_prob prob cdf log_cdf survival_function log_survival kl_loss cross_entropy mean
    mode sd var entropy sample get_dist_args get_dist_type"""


class Distribution(Cell):
    """A method's last arguments may be tensors that replace the distribution's own parameters.

    A parameter that is None must be given in each call. One that is a `Parameter` can be trained.
    Called as a cell, a distribution takes the name of a method first.
    """

    _parameter_names: ClassVar[tuple[str, ...]] = ()
    _lowest = -math.inf  # Of the values that can occur.
    _is_discrete = False
    _rounds_down = False  # A value with a fraction counts as the whole number below it.
    _takes_numbers = True  # Or else MindSpore wants a list or a tensor for each parameter.

    def __init__(self, values: tuple[Any, ...], seed: int | None, dtype: Any, name: str) -> None:
        super().__init__()
        self.seed = None if seed is None else checks.integer(name, "seed", seed, 0)
        self.dtype, self.name = dtypes.as_dtype(dtype, name), name
        if not (self._is_discrete or self.dtype.torch.is_floating_point):
            raise TypeError(checks.complaint(name, "dtype", "floating-point", dtype))
        self._draws = 0
        given = [each for each in values if isinstance(each, Tensor | np.ndarray)]
        floats = [dtypes.as_dtype(each.dtype) for each in given] + [self.dtype]
        # As in MindSpore, the first of these that is a float decides.
        self.parameter_type = next((e for e in floats if e in dtypes.float_type), dtypes.float32)
        self.is_scalar_batch = all(isinstance(each, int | float | None) for each in values)
        self.batch_shape: tuple[int, ...] | None = None
        for key, value in zip(self._parameter_names, values, strict=True):
            is_plain = isinstance(value, tuple if self._takes_numbers else tuple | int | float)
            strictness.insist(not is_plain, name, key, "a list or a Tensor", value, TypeError)
            setattr(self, _attribute(key), _as_parameter(name, key, value, self.parameter_type))
        if all(each is not None for each in values):
            self._check(*(parameters := self._given((), {})))
            shape = torch.broadcast_shapes(*(each.shape for each in parameters))
            self.batch_shape = tuple(shape)
        self.broadcast_shape = self.batch_shape

    def __init_subclass__(cls) -> None:
        for key in vars(cls).get("_parameter_names", ()):
            if not hasattr(cls, key):
                setattr(cls, key, property(operator.attrgetter(_attribute(key))))

    def construct(self, name: str, *args: Any, **kwargs: Any) -> Any:
        method = checks.one_of(self.name, "name", name, _METHODS.split())
        return getattr(self, method)(*args, **kwargs)

    def log_prob(self, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Return the logarithm of the density or, for a discrete one, of the probability."""
        law, x = self._at(value, args, kwargs)
        is_below = x < self._lowest
        inside = self._log_prob(law, torch.where(is_below, 1, x))
        return wrap(torch.where(is_below, -math.inf, inside))

    def prob(self, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Return the density or, for a discrete one, the probability."""
        return self.log_prob(value, *args, **kwargs).exp()

    def cdf(self, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Return the probability of a value up to this one."""
        return wrap(self._cdf_anywhere(*self._at(value, args, kwargs)))

    def log_cdf(self, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Return the logarithm of `cdf`."""
        return wrap(self._log_tail(*self._at(value, args, kwargs), is_upper=False))

    def survival_function(self, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Return the probability of a value above this one."""
        return 1 - self.cdf(value, *args, **kwargs)

    def log_survival(self, value: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        """Return the logarithm of `survival_function`."""
        return wrap(self._log_tail(*self._at(value, args, kwargs), is_upper=True))

    def mean(self, *args: Any, **kwargs: Any) -> Tensor:
        """Return the expected value."""
        return wrap(self._law(args, kwargs).mean)

    def var(self, *args: Any, **kwargs: Any) -> Tensor:
        """Return the variance."""
        return wrap(self._law(args, kwargs).variance)

    def sd(self, *args: Any, **kwargs: Any) -> Tensor:
        """Return the standard deviation."""
        return self.var(*args, **kwargs).sqrt()

    def mode(self, *args: Any, **kwargs: Any) -> Tensor:
        """Return the likeliest value."""
        return wrap(self._mode(self._law(args, kwargs)))

    def entropy(self, *args: Any, **kwargs: Any) -> Tensor:
        """Return the entropy, in nats."""
        return wrap(self._law(args, kwargs).entropy())

    def kl_loss(self, dist: str, *args: Any, **kwargs: Any) -> Tensor:
        """Return KL(this ‖ other). `dist` names their kind, and the other's parameters follow."""
        return wrap(distributions.kl_divergence(*self._pair(dist, args, kwargs)))

    def cross_entropy(self, dist: str, *args: Any, **kwargs: Any) -> Tensor:
        """Return the entropy plus `kl_loss`."""
        own, other = self._pair(dist, args, kwargs)
        return wrap(own.entropy() + distributions.kl_divergence(own, other))

    def sample(self, shape: tuple[int, ...] = (), *args: Any, **kwargs: Any) -> Tensor:
        """Draw values, of `shape` + the parameters' shape. Continuous ones have gradients."""
        law = self._law(args, kwargs)
        draw = law.rsample if law.has_rsample else law.sample
        size = torch.Size(checks.instance(self.name, "shape", shape, tuple))
        if not self.seed:
            return wrap(draw(size).to(self.dtype.torch))
        self._draws += 1
        seed = int(np.random.SeedSequence([self.seed, self._draws]).generate_state(1)[0])
        with seeds.temporary_seed(seed):
            return wrap(draw(size).to(self.dtype.torch))

    def get_dist_args(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """Return the parameters."""
        return tuple(map(wrap, self._given(args, kwargs)))

    def get_dist_type(self) -> str:
        """Return the name of its kind, as `kl_loss` takes it."""
        return next(
            each for each in type(self).__mro__ if "_parameter_names" in vars(each)
        ).__name__

    # Typed loosely, so that each subclass can name its own parameters.
    def _make(self, *args: Any, **kwargs: Any) -> Any:
        """Return torch's distribution. It must check nothing, which on a GPU would wait."""
        raise NotImplementedError

    def _check(self, *parameters: torch.Tensor) -> None:
        law = self._make(*parameters)
        for key, constraint in law.arg_constraints.items():
            if key in vars(law) and not constraint.check(vars(law)[key]).all():
                raise ValueError(f"{self.name}: '{key}' is outside its range, {constraint}.")

    def _log_prob(self, law: Any, x: torch.Tensor) -> torch.Tensor:
        return law.log_prob(x)

    def _cdf(self, law: Any, x: torch.Tensor) -> torch.Tensor:
        return law.cdf(x)

    def _cdf_anywhere(self, law: Any, x: torch.Tensor) -> torch.Tensor:
        is_below = x < self._lowest
        return torch.where(is_below, 0, self._cdf(law, torch.where(is_below, 1, x)))

    def _log_tail(self, law: Any, x: torch.Tensor, is_upper: bool) -> torch.Tensor:
        """A distribution with a closed form overrides this, since a far tail rounds to 0."""
        below = self._cdf_anywhere(law, x)
        return torch.log1p(-below) if is_upper else below.log()

    def _mode(self, law: Any) -> torch.Tensor:
        return law.mode

    def _law(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._make(*self._given(args, kwargs))

    def _at(self, value: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        parameters = self._given(args, kwargs)
        x = _as_data(self.name, "value", value).to(parameters[0].dtype)
        return self._make(*parameters), x.floor() if self._rounds_down else x

    def _pair(self, dist: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any]:
        checks.one_of(self.name, "dist", dist, [self.get_dist_type()])
        count, kwargs = len(self._parameter_names), _respelled(kwargs)
        rest = (kwargs.pop(f"{key}_b", None) for key in self._parameter_names[len(args) :])
        pairs = zip(self._parameter_names, [*args[:count], *rest], strict=True)
        other = [_as_data(self.name, f"{key}_b", value) for key, value in pairs]
        own = self._given(args[count:], {k.removesuffix("_a"): v for k, v in kwargs.items()})
        return self._make(*own), self._make(*(each.to(own[0].dtype) for each in other))

    def _given(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
        names = self._parameter_names
        given = dict(zip(names, args, strict=False)) | _respelled(kwargs)
        if len(args) > len(names) or given.keys() - set(names):
            raise TypeError(f"{self.name}: its only parameters are {', '.join(names)}.")
        found = []
        for key in names:
            value = getattr(self, _attribute(key)) if given.get(key) is None else given[key]
            if value is None:
                raise TypeError(f"{self.name} was made without '{key}', so each call needs it.")
            data = _as_data(self.name, key, value)
            found.append(data.to(self.parameter_type.torch))
        return found


def _respelled(keywords: dict[str, Any]) -> dict[str, Any]:
    """Some of MindSpore's methods say `probs1` for `probs`."""
    return {key.replace("probs1", "probs"): value for key, value in keywords.items()}


def _attribute(key: str) -> str:
    """Where MindSpore keeps a parameter, which decides its name in a checkpoint."""
    return f"_{key}_value" if key in ("mean", "sd", "df") else f"_{key}"


def _as_parameter(owner: str, name: str, value: Any, dtype: Any) -> Tensor | None:
    if value is None or isinstance(value, Parameter):
        return value
    if isinstance(value, bool | str):
        raise TypeError(checks.complaint(owner, name, "a number, a list or a Tensor", value))
    return value.astype(dtype) if isinstance(value, Tensor) else Tensor(value, dtype)


def _as_data(owner: str, name: str, value: Any) -> torch.Tensor:
    if not isinstance(value, Tensor | int | float):
        raise TypeError(checks.complaint(owner, name, "a Tensor", value))
    return to_torch(value)
