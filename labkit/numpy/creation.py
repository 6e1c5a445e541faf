"""Making tensors: from data, of one value, evenly spaced, and random."""

import math
from typing import Any

import numpy as np
import torch

from labkit.core.tensor import Tensor, wrap
from labkit.numpy.arguments import Array, Shape, Type, as_array, read_type
from labkit.ops.base import function
from labkit.ops.forms import Function, alias, published
from labkit.ops.inputs import reader_for
from labkit.runtime import checks
from labkit.runtime.devices import widest_float
from labkit.runtime.settings import compute_device

_read_shape = reader_for(Shape)


def asarray(a: Any, dtype: Any = None) -> Tensor:
    """Convert to a tensor. One of the right type is returned itself."""
    wanted = None if dtype is None else read_type("asarray", "dtype", dtype)
    is_right = isinstance(a, Tensor) and wanted in (None, a._stored.dtype)
    return a if is_right else wrap(as_array(a, wanted))


def array(obj: Any, dtype: Any = None, copy: bool = True, ndmin: int = 0) -> Tensor:
    """Convert to a new tensor with at least `ndmin` axes.

    >>> array([1, 2], ndmin=2).dtype
    labkit.int32
    """
    found = asarray(obj, dtype)
    if missing := max(checks.integer("array", "ndmin", ndmin) - found.ndim, 0):
        found = found.reshape((1,) * missing + found.shape)
    return found.copy() if copy and isinstance(obj, Tensor) else found


def asfarray(a: Any, dtype: Any = torch.float32) -> Tensor:
    """Convert to a floating-point tensor; to float32 if `dtype` is of another kind."""
    is_float = dtype is not None and read_type("asfarray", "dtype", dtype).is_floating_point
    return asarray(a, dtype if is_float else torch.float32)


@function
def copy(a: Array) -> torch.Tensor:
    """Return a copy."""
    return a.clone()


@function
def full(shape: Shape, fill_value: Any, dtype: Type | None = None) -> torch.Tensor:
    """Make a tensor of a value that broadcasts to the shape, by default in that value's type."""
    return as_array(fill_value, dtype).expand(shape).clone()


@function
def full_like(
    a: Array, fill_value: Any, dtype: Type | None = None, shape: Shape | None = None
) -> torch.Tensor:
    """Return a value in a tensor's shape and type."""
    return (
        as_array(fill_value, dtype or a.dtype).expand(a.shape if shape is None else shape).clone()
    )


def _constant(name: str, value: int) -> tuple[Function, Function]:
    def new(shape: Shape, dtype: Type | None = None) -> torch.Tensor:
        return torch.full(shape, value, dtype=dtype or torch.float32, device=compute_device())

    def like(a: Array, dtype: Type | None = None, shape: Shape | None = None) -> torch.Tensor:
        return a.new_full(a.shape if shape is None else shape, value, dtype=dtype)

    return (
        published(new, name, f"Make a tensor full of {value}, by default in float32."),
        published(like, f"{name}_like", f"Return {value} in a tensor's shape and type."),
    )


zeros, zeros_like = _constant("zeros", 0)
ones, ones_like = _constant("ones", 1)
empty, empty_like = _constant("empty", 0)
empty_like = alias(empty_like, "prototype")


@function
def arange(
    start: float, stop: float | None = None, step: float | None = None, dtype: Type | None = None
) -> torch.Tensor:
    """Count from `start` up to, but without, `stop`: in int32, or in float32 if any is a float."""
    start, stop = (0, start) if stop is None else (start, stop)
    if (step := 1 if step is None else step) == 0:
        raise ValueError("arange: 'step' must not be 0.")
    is_whole = all(isinstance(each, int) for each in (start, stop, step))
    count, wide = (
        max(math.ceil((stop - start) / step), 0),
        torch.int64 if is_whole else widest_float(compute_device()),
    )
    values = start + step * torch.arange(count, dtype=wide, device=compute_device())
    return values.to(dtype or (torch.int32 if is_whole else torch.float32))


@function
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Type | None = None,
    axis: int = 0,
) -> Any:
    """Space values evenly. With `retstep`, return the spacing too."""
    values, step = _spaced(_wide(start), _wide(stop), num, endpoint, axis)
    values = values.to(dtype or torch.float32)
    return (values, step.float()) if retstep else values


@function
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Type | None = None,
    axis: int = 0,
) -> torch.Tensor:
    """Return `base` to the power of evenly spaced values."""
    exponents, _ = _spaced(_wide(start), _wide(stop), num, endpoint, axis)
    return (base**exponents).to(dtype or torch.float32)


@function
def geomspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    dtype: Type | None = None,
    axis: int = 0,
) -> torch.Tensor:
    """Space values by a constant ratio."""
    first, ratio = torch.broadcast_tensors(_wide(start), _wide(stop) / _wide(start))
    powers, _ = _spaced(_wide(0), _wide(1), num, endpoint, 0)
    values = first * ratio ** powers.reshape(-1, *[1] * ratio.dim())
    return values.movedim(0, axis).to(dtype or torch.float32)


@function
def eye(N: int, M: int | None = None, k: int = 0, dtype: Type | None = None) -> torch.Tensor:
    """Make a matrix with ones on diagonal `k`."""
    return _trues(N, M).tril(k).triu(k).to(dtype or torch.float32)


@function
def identity(n: int, dtype: Type | None = None) -> torch.Tensor:
    """Make a square matrix with ones on its diagonal."""
    return _trues(n, n).tril().triu().to(dtype or torch.float32)


@function
def tri(N: int, M: int | None = None, k: int = 0, dtype: Type | None = None) -> torch.Tensor:
    """Make a matrix with ones on diagonal `k` and below it."""
    return _trues(N, M).tril(k).to(dtype or torch.float32)


def _window(name: str) -> Function:
    def kernel(M: int) -> torch.Tensor:
        return as_array(getattr(np, name)(M), torch.float32)

    return published(kernel, name, f"Return the symmetric {name.title()} window of M points.")


bartlett, blackman, hamming, hanning = map(_window, ("bartlett", "blackman", "hamming", "hanning"))


@function
def rand(*shape: Any, dtype: Type = torch.float32) -> torch.Tensor:
    """Draw uniformly from [0, 1)."""
    return _drawn("rand", torch.rand, shape, dtype)


@function
def randn(*shape: Any, dtype: Type = torch.float32) -> torch.Tensor:
    """Draw from the standard normal distribution."""
    return _drawn("randn", torch.randn, shape, dtype)


@function
def randint(
    minval: int, maxval: int | None = None, shape: Shape | None = None, dtype: Type = torch.int32
) -> torch.Tensor:
    """Draw integers from [minval, maxval), or from [0, minval); by default in shape (1,)."""
    if dtype.is_floating_point or dtype is torch.bool:
        raise ValueError("randint: 'dtype' must be an integer type.")
    low, high = (0, minval) if maxval is None else (minval, maxval)
    size = (1,) if shape is None else shape
    return torch.randint(low, high, size, dtype=dtype, device=compute_device())


def _drawn(owner: str, draw: Function, sizes: tuple[Any, ...], dtype: torch.dtype) -> torch.Tensor:
    if not dtype.is_floating_point:
        raise ValueError(f"{owner}: 'dtype' must be a floating-point type.")
    shape = _read_shape(owner, "shape", sizes[0] if len(sizes) == 1 else sizes)
    return draw(shape, dtype=dtype, device=compute_device())


def _trues(rows: int, columns: int | None) -> torch.Tensor:
    shape = (rows, rows if columns is None else columns)
    return torch.ones(shape, dtype=torch.bool, device=compute_device())


def _wide(value: Any) -> torch.Tensor:
    return as_array(value, widest_float(compute_device()))


def _spaced(
    start: torch.Tensor, stop: torch.Tensor, num: int, endpoint: bool, axis: int
) -> tuple[torch.Tensor, torch.Tensor]:
    gaps = checks.integer("linspace", "num", num, 0) - endpoint
    span = stop - start
    counts = torch.arange(num, dtype=span.dtype, device=span.device).reshape(-1, *[1] * span.dim())
    values = start + counts * span / max(gaps, 1)
    return values.movedim(0, axis), span / gaps if gaps > 0 else span * math.nan
