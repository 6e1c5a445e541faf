"""Differences, integrals and interpolation of sampled values, and polynomials."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from labkit.core.tensor import Tensor
from labkit.kernels.arithmetic import inexact
from labkit.numpy.arguments import Array, all_axes, as_array, common, giving_lists
from labkit.numpy.products import convolve
from labkit.ops.base import function
from labkit.ops.inputs import IntOrInts
from labkit.runtime import checks


@function
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array | None = None, append: Array | None = None
) -> torch.Tensor:
    """Subtract each element from the next, `n` times over."""
    edge = [1 if each == axis % max(a.dim(), 1) else size for each, size in enumerate(a.shape)]
    before, after = (x if x is None or x.dim() else x.expand(edge) for x in (prepend, append))
    return a.diff(n, axis, before, after)


@function
def ediff1d(ary: Array, to_end: Array | None = None, to_begin: Array | None = None) -> torch.Tensor:
    """`diff` of the flattened tensor, between other values."""
    parts = (to_begin, ary.reshape(-1).diff(), to_end)
    return torch.cat([each.reshape(-1).to(ary.dtype) for each in parts if each is not None])


@giving_lists
@function
def gradient(f: Array, *varargs: Any, axis: IntOrInts | None = None, edge_order: int = 1) -> Any:
    """Estimate slopes by central differences. `varargs` are spacings, or coordinates."""
    axes = all_axes("gradient", f, axis)
    spacings = varargs * len(axes) if len(varargs) == 1 else varargs or (1,) * len(axes)
    slopes = [
        torch.gradient(inexact(f), spacing=[spacing], dim=[along], edge_order=edge_order)[0]
        for spacing, along in zip(spacings, axes, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else slopes


@function
def trapz(y: Array, x: Array | None = None, dx: float = 1.0, axis: int = -1) -> torch.Tensor:
    """Integrate by the trapezoidal rule."""
    y = inexact(y)
    return torch.trapezoid(y, dx=dx, dim=axis) if x is None else torch.trapezoid(y, x, dim=axis)


@function
def interp(
    x: Array, xp: Array, fp: Array, left: float | None = None, right: float | None = None
) -> torch.Tensor:
    """Interpolate linearly between rising points. Beyond them, give `left` and `right`."""
    if xp.dim() != 1 or xp.shape != fp.shape or not len(xp):
        raise ValueError("interp: 'xp' and 'fp' must be vectors of one length, above 0.")
    x, xp, fp = (inexact(each).contiguous() for each in common(x, xp, fp))
    after = torch.searchsorted(xp, x, right=True)
    low, high = (after - 1).clamp_min(0), after.clamp_max(len(xp) - 1)
    width = (xp[high] - xp[low]).masked_fill(low == high, 1)
    found = fp[low] + (x.clamp(xp[0], xp[-1]) - xp[low]) / width * (fp[high] - fp[low])
    found = found if left is None else found.masked_fill(x < xp[0], left)
    return found if right is None else found.masked_fill(x > xp[-1], right)


@function
def unwrap(p: Array, discont: float = math.pi, axis: int = -1) -> torch.Tensor:
    """Undo jumps of more than `discont` between angles, by adding whole turns."""
    angles = inexact(p).movedim(axis, -1)
    jumps = angles.diff()
    turns = jumps.sign() * ((jumps.abs() - math.pi) / math.tau).ceil() * (jumps.abs() >= discont)
    return (angles - math.tau * F.pad(turns.cumsum(-1), (1, 0))).movedim(-1, axis)


@function
def vander(x: Array, N: int | None = None, increasing: bool = False) -> torch.Tensor:
    """Return the first N powers of a vector as columns, by default the highest first."""
    if x.dim() != 1:
        raise ValueError(checks.complaint("vander", "x", "a vector", x))
    powers = x[:, None] ** torch.arange(len(x) if N is None else N, device=x.device).to(x.dtype)
    return powers if increasing else powers.flip(1)


@function
def polyval(p: Array, x: Array) -> torch.Tensor:
    """Evaluate a polynomial. Its coefficients begin with that of the highest power."""
    found = torch.zeros_like(x)
    for coefficient in _coefficients(p):
        found = found * x + coefficient
    return found


@function
def polyadd(a1: Array, a2: Array) -> torch.Tensor:
    """Add polynomials."""
    a1, a2 = _coefficients(a1), _coefficients(a2)
    length = max(len(a1), len(a2))
    return F.pad(a1, (length - len(a1), 0)) + F.pad(a2, (length - len(a2), 0))


def polysub(a1: Any, a2: Any) -> Tensor:
    """Subtract polynomials."""
    return polyadd(a1, -as_array(a2))


def polymul(a1: Any, a2: Any) -> Tensor:
    """Multiply polynomials."""
    return convolve(a1, a2)


@function
def polyder(p: Array, m: int = 1) -> torch.Tensor:
    """Differentiate a polynomial `m` times."""
    p = _coefficients(p)
    for _ in range(checks.integer("polyder", "m", m, 0)):
        p = p[:-1] * _countdown(p[:-1])
    return p


@function
def polyint(p: Array, m: int = 1, k: Array | None = None) -> torch.Tensor:
    """Integrate a polynomial `m` times, with the constants `k`."""
    p = inexact(_coefficients(p))
    for constant in (p.new_zeros(1) if k is None else k.to(p.dtype)).expand(m):
        p = torch.cat([p / _countdown(p), constant[None]])
    return p


def _coefficients(p: torch.Tensor) -> torch.Tensor:
    if p.dim() > 1:
        raise ValueError(f"A polynomial is a vector, but got shape {tuple(p.shape)}.")
    return p.reshape(-1)


def _countdown(p: torch.Tensor) -> torch.Tensor:
    return torch.arange(len(p), 0, -1, device=p.device).to(p.dtype)
