"""Rules for the first values of a parameter."""

import math
from typing import Any

import numpy as np
import torch

from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.runtime import checks, dtypes
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import compute_device, is_classic


class Initializer:
    """Base class. A subclass fills the NumPy array that `_initialize` is given, in place."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def _initialize(self, arr: Array) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _initialize(self, arr).")

    def __call__(self, arr: Array) -> None:
        self._initialize(arr)

    def __repr__(self) -> str:
        shown = ((name, value) for name, value in vars(self).items() if name[0] != "_")
        arguments = ", ".join(f"{name}={value!r}" for name, value in shown)
        return f"{type(self).__name__}({arguments})"


class Constant(Initializer):
    """Fill with one value."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def _initialize(self, arr: Array) -> None:
        arr[...] = np.asarray(self.value)


class Zero(Initializer):
    """Fill with zeros."""

    def _initialize(self, arr: Array) -> None:
        arr.fill(0)


class One(Initializer):
    """Fill with ones."""

    def _initialize(self, arr: Array) -> None:
        arr.fill(1)


class Uniform(Initializer):
    """Draw from U(−scale, scale)."""

    def __init__(self, scale: float = 0.07) -> None:
        self.scale = checks.number("Uniform", "scale", scale, minimum=0)

    def _initialize(self, arr: Array) -> None:
        torch.from_numpy(arr).uniform_(-self.scale, self.scale)


class Normal(Initializer):
    """Draw from N(mean, sigma²). Note that sigma comes first."""

    def __init__(self, sigma: float = 0.01, mean: float = 0.0) -> None:
        self.sigma = checks.number("Normal", "sigma", sigma, minimum=0)
        self.mean = checks.number("Normal", "mean", mean)

    def _initialize(self, arr: Array) -> None:
        torch.from_numpy(arr).normal_(self.mean, self.sigma)


class TruncatedNormal(Initializer):
    """Draw from N(mean, sigma²) cut to [a, b].

    By default the cut is at mean ± 2 sigma in the classic profile, and at ±2 in the current one.
    """

    def __init__(
        self, sigma: float = 0.01, mean: float = 0.0, a: float | None = None, b: float | None = None
    ) -> None:
        owner = "TruncatedNormal"
        self.sigma = checks.number(owner, "sigma", sigma, above=0)
        self.mean = checks.number(owner, "mean", mean)
        low, high = (mean - 2 * sigma, mean + 2 * sigma) if is_classic() else (-2.0, 2.0)
        self.a = checks.number(owner, "a", low if a is None else a)
        self.b = checks.number(owner, "b", high if b is None else b, above=self.a)

    def _initialize(self, arr: Array) -> None:
        torch.nn.init.trunc_normal_(torch.from_numpy(arr), self.mean, self.sigma, self.a, self.b)


class _Xavier(Initializer):
    def __init__(self, gain: float = 1) -> None:
        self.gain = checks.number(type(self).__name__, "gain", gain, minimum=0)

    def _sigma(self, arr: Array) -> float:
        return self.gain * math.sqrt(2 / sum(_fans(self, arr)))


class XavierUniform(_Xavier):
    """Draw from U(±gain·√(6/(fan_in + fan_out)))."""

    def _initialize(self, arr: Array) -> None:
        Uniform(math.sqrt(3) * self._sigma(arr))(arr)


class XavierNormal(_Xavier):
    """Draw from N(0, gain²·2/(fan_in + fan_out))."""

    def _initialize(self, arr: Array) -> None:
        Normal(self._sigma(arr))(arr)


class _He(Initializer):
    def __init__(
        self, negative_slope: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
    ) -> None:
        owner = type(self).__name__
        self.negative_slope = checks.number(owner, "negative_slope", negative_slope)
        mode = mode.lower() if isinstance(mode, str) else mode
        self.mode = checks.one_of(owner, "mode", mode, ("fan_in", "fan_out"))
        linear = [f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)]
        known = "leaky_relu", "relu", "tanh", "sigmoid", "linear", *linear
        self.nonlinearity = checks.one_of(owner, "nonlinearity", nonlinearity, known)

    def _sigma(self, arr: Array) -> float:
        gain = torch.nn.init.calculate_gain(self.nonlinearity, self.negative_slope)  # type: ignore[arg-type]
        fan_in, fan_out = _fans(self, arr)
        return gain / math.sqrt(fan_in if self.mode == "fan_in" else fan_out)


class HeUniform(_He):
    """Draw from U(±gain·√(3/fan)); by default the gain is √2."""

    def _initialize(self, arr: Array) -> None:
        Uniform(math.sqrt(3) * self._sigma(arr))(arr)


class HeNormal(_He):
    """Draw from N(0, gain²/fan); by default the gain is √2."""

    def _initialize(self, arr: Array) -> None:
        Normal(self._sigma(arr))(arr)


class VarianceScaling(Initializer):
    """Draw with the variance scale/fan, where `mode` is "fan_in", "fan_out" or "fan_avg"."""

    _TRUNCATED_SIGMA = 0.8796256610342398  # Of a unit normal that is cut at ±2.

    def __init__(
        self, scale: float = 1.0, mode: str = "fan_in", distribution: str = "truncated_normal"
    ) -> None:
        owner, kinds = "VarianceScaling", ("uniform", "truncated_normal", "untruncated_normal")
        self.scale = checks.number(owner, "scale", scale, above=0)
        self.mode = checks.one_of(owner, "mode", mode, ("fan_in", "fan_out", "fan_avg"))
        self.distribution = checks.one_of(owner, "distribution", distribution, kinds)

    def _initialize(self, arr: Array) -> None:
        fan_in, fan_out = _fans(self, arr)
        fan = {"fan_in": fan_in, "fan_out": fan_out}.get(self.mode, (fan_in + fan_out) / 2)
        sigma = math.sqrt(self.scale / max(1, fan))
        if self.distribution == "truncated_normal":
            wide = sigma / self._TRUNCATED_SIGMA
            TruncatedNormal(wide, 0.0, -2 * wide, 2 * wide)(arr)
        else:
            (Uniform(math.sqrt(3) * sigma) if self.distribution == "uniform" else Normal(sigma))(
                arr
            )


class Identity(Initializer):
    """Fill a matrix with ones on its diagonal and zeros elsewhere."""

    def _initialize(self, arr: Array) -> None:
        if arr.ndim != 2:
            raise ValueError(f"Identity needs 2 dimensions, but got shape {arr.shape}.")
        arr[...] = np.eye(*arr.shape)


class Sparse(Initializer):
    """Draw a matrix from N(0, sigma²), and zero the share `sparsity` of each column."""

    def __init__(self, sparsity: float, sigma: float = 0.01) -> None:
        self.sparsity = checks.number("Sparse", "sparsity", sparsity, minimum=0, maximum=1)
        self.sigma = checks.number("Sparse", "sigma", sigma, minimum=0)

    def _initialize(self, arr: Array) -> None:
        torch.nn.init.sparse_(torch.from_numpy(arr), self.sparsity, self.sigma)


class Dirac(Initializer):
    """Make a convolution pass its input channels through, in each of `groups`."""

    def __init__(self, groups: int = 1) -> None:
        self.groups = checks.integer("Dirac", "groups", groups, 1)

    def _initialize(self, arr: Array) -> None:
        torch.nn.init.dirac_(torch.from_numpy(arr), self.groups)


class Orthogonal(Initializer):
    """Draw `gain` times a matrix with orthonormal rows or columns. Later axes count as one."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = checks.number("Orthogonal", "gain", gain)

    def _initialize(self, arr: Array) -> None:
        torch.nn.init.orthogonal_(torch.from_numpy(arr), self.gain)


_BY_NAME: dict[str, type[Initializer]] = {
    "zeros": Zero,
    "zero": Zero,
    "ones": One,
    "one": One,
    "uniform": Uniform,
    "normal": Normal,
    "truncatednormal": TruncatedNormal,
    "xavieruniform": XavierUniform,
    "xaviernormal": XavierNormal,
    "heuniform": HeUniform,
    "henormal": HeNormal,
    "variancescaling": VarianceScaling,
    "identity": Identity,
    "dirac": Dirac,
    "orthogonal": Orthogonal,
}


def initializer(init: Any, shape: Any = None, dtype: Any = dtypes.float32) -> Tensor:
    """Make a tensor from an Initializer, its name, a number, or a tensor of that shape.

    >>> initializer("ones", (2,))
    Tensor(shape=[2], dtype=Float32, value=[1., 1.])
    >>> initializer("he_uniform", (8, 4)).shape
    (8, 4)
    """
    return initial_values("initializer", "init", init, shape, dtype)


def initial_values(owner: str, name: str, init: Any, shape: Any, dtype: Any) -> Tensor:
    """Do the work of `initializer` for the argument `name` of `owner`."""
    wanted = dtypes.as_dtype(dtype, owner).torch
    if shape is not None:
        sizes = shape if isinstance(shape, tuple | list) else (shape,)
        shape = tuple(checks.integer(owner, "shape", size, 0) for size in sizes)
    if isinstance(init, Tensor | torch.Tensor | np.ndarray):
        if shape is not None and tuple(init.shape) != shape:
            raise ValueError(checks.complaint(owner, name, f"of shape {shape}", init))
        return Tensor(to_torch(init), wanted)
    rule = _as_initializer(owner, name, init)
    if shape is None:
        raise ValueError(f"{owner}: 'shape' is needed unless '{name}' is a tensor.")
    # Drawn on the CPU, so that a seed gives the same weights on every device.
    is_narrow = wanted.is_floating_point and wanted is not torch.float64
    values = np.zeros(shape, np.float32 if is_narrow else np.float64)
    rule(values)
    return wrap(torch.from_numpy(values).to(wanted).to(compute_device()))


def _as_initializer(owner: str, name: str, init: Any) -> Initializer:
    if isinstance(init, Initializer):
        return init
    if isinstance(init, str):
        return _BY_NAME[checks.one_of(owner, name, init.lower().replace("_", ""), _BY_NAME)]()
    if isinstance(init, int | float | np.number):
        return Constant(init)
    raise TypeError(
        checks.complaint(owner, name, "an Initializer, its name, a number or a tensor", init)
    )


def _fans(rule: Initializer, arr: Array) -> tuple[int, int]:
    return fans_of(arr.shape, type(rule).__name__)


def fans_of(shape: tuple[int, ...], owner: str = "An initializer") -> tuple[int, int]:
    """Return (fan_in, fan_out) of a weight whose axes are (out, in, ...)."""
    if len(shape) < 2:
        raise ValueError(f"{owner} needs two axes or more, but got {shape}.")
    receptive_field = math.prod(shape[2:])
    return shape[1] * receptive_field, shape[0] * receptive_field
