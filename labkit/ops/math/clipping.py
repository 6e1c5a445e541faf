"""Clipping tensors, usually gradients. Each takes one tensor, or a tuple or list of them."""

import math
from collections.abc import Callable
from typing import Any

import torch

from labkit.core.bindings import operand
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.kernels import arithmetic
from labkit.kernels.scaling import global_norm
from labkit.runtime import checks
from labkit.runtime.settings import is_classic


def clip_by_value(x: Any, clip_value_min: Any = None, clip_value_max: Any = None) -> Any:
    """Return min(max(x, clip_value_min), clip_value_max). A bound is a number or a tensor.

    The result has the type of `x`.

    >>> print(clip_by_value(Tensor([-2.0, 0.5, 2.0]), -1, 1))
    [-1.   0.5  1. ]
    """
    if clip_value_min is None and clip_value_max is None:
        raise ValueError("clip_by_value: give 'clip_value_min', 'clip_value_max' or both.")
    low, high = (
        bound if bound is None or isinstance(bound, int | float) else to_torch(bound)
        for bound in (clip_value_min, clip_value_max)
    )
    _tensors("clip_by_value", x)
    return _each(x, arithmetic.clip_by_value, low, high)


def clamp(input: Any, min: Any = None, max: Any = None) -> Any:
    """As `clip_by_value`, except that the current profile promotes types, as torch does."""
    if is_classic():
        return clip_by_value(input, min, max)
    _tensors("clamp", input)
    return _each(input, arithmetic.clip, operand(min), operand(max))


clip = clamp


def clip_by_global_norm(x: Any, clip_norm: float | Tensor = 1.0, use_norm: None = None) -> Any:
    """Scale all tensors alike, so that the L2 norm of all their elements is at most `clip_norm`.

    >>> [each.item() for each in clip_by_global_norm((Tensor(6.0), Tensor(8.0)), 5.0)]
    [3.0, 4.0]
    """
    owner = "clip_by_global_norm"
    checks.unsupported(owner, use_norm=use_norm)
    number = clip_norm.item() if isinstance(clip_norm, Tensor) else clip_norm
    limit = checks.number(owner, "clip_norm", number, above=0)
    scale = limit / global_norm(_tensors(owner, x)).clamp_min(limit)
    return _each(x, lambda data: (data * scale).to(data.dtype))


def clip_by_norm(
    x: Any, max_norm: float, norm_type: float = 2.0, error_if_nonfinite: bool = False
) -> Any:
    """As `clip_by_global_norm` for any order of norm: scale by min(max_norm/(norm + 1e-6), 1)."""
    owner = "clip_by_norm"
    limit = checks.number(owner, "max_norm", max_norm, minimum=0)
    if norm_type != math.inf:
        checks.number(owner, "norm_type", norm_type, above=0)
    norm = global_norm(_tensors(owner, x), norm_type)
    if checks.boolean(owner, "error_if_nonfinite", error_if_nonfinite) and not norm.isfinite():
        raise RuntimeError(f"clip_by_norm: the norm is {norm.item()}, so nothing can be clipped.")
    scale = (limit / (norm + 1e-6)).clamp_max(1)
    return _each(x, lambda data: (data * scale).to(data.dtype))


def _tensors(owner: str, x: Any) -> list[torch.Tensor]:
    listed = x if isinstance(x, tuple | list) else (x,)
    if not listed or not all(isinstance(each, Tensor) for each in listed):
        raise TypeError(checks.complaint(owner, "x", "a Tensor, or a tuple or list of them", x))
    return [each._data for each in listed]


def _each(x: Any, change: Callable[..., torch.Tensor], *bounds: Any) -> Any:
    if isinstance(x, Tensor):
        return wrap(change(x._data, *bounds))
    return tuple(wrap(change(each._data, *bounds)) for each in x)
