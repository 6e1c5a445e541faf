"""Padding, in each of NumPy's modes."""

from typing import Any

import numpy as np
import torch

from labkit.kernels.arithmetic import is_integer
from labkit.numpy.arguments import Array, as_array
from labkit.ops.base import function
from labkit.runtime import checks
from labkit.runtime.devices import widened, widest_float

_STATISTICS = {
    "maximum": lambda x: x.amax(-1, keepdim=True),
    "minimum": lambda x: x.amin(-1, keepdim=True),
    "mean": lambda x: widened(x).mean(-1, keepdim=True),
    "median": lambda x: widened(x).quantile(0.5, -1, keepdim=True),
}
_COPYING = ("edge", "wrap", "reflect", "symmetric")
_MODES = ("constant", "empty", "linear_ramp", *_COPYING, *_STATISTICS)


@function
def pad(
    arr: Array,
    pad_width: Any,
    mode: Any = "constant",
    stat_length: Any = None,
    constant_values: Any = 0,
    end_values: Any = 0,
    reflect_type: str = "even",
) -> torch.Tensor:
    """Pad each axis, the first one first. Amounts are one for all, a pair, or a pair for each."""
    checks.unsupported("pad", mode=mode if callable(mode) else None)
    checks.one_of("pad", "mode", mode, _MODES)
    is_odd = checks.one_of("pad", "reflect_type", reflect_type, ("even", "odd")) == "odd"
    given = {"constant": constant_values, "linear_ramp": end_values, "empty": 0}
    settings = _pairs(given.get(mode, stat_length), arr.dim())
    for axis, widths in enumerate(_pairs(pad_width, arr.dim())):
        before, after = (checks.integer("pad", "pad_width", each, 0) for each in widths)
        x, (first, last) = arr.movedim(axis, -1), settings[axis]
        if mode in _COPYING:
            x = _copied(x, before, after, mode, is_odd)
        else:
            start = _margin(x.flip(-1), before, mode, first).flip(-1)
            x = torch.cat([start, x, _margin(x, after, mode, last)], -1)
        arr = x.movedim(-1, axis)
    return arr


def _pairs(value: Any, rank: int) -> list[list[Any]]:
    listed = value.tolist() if isinstance(value, torch.Tensor) else value
    return np.broadcast_to(np.array(listed, dtype=object), (rank, 2)).tolist()


def _copied(x: torch.Tensor, before: int, after: int, mode: Any, is_odd: bool) -> torch.Tensor:
    """NumPy pads the positions, or for odd reflections the weights, and torch applies them."""
    if is_odd and mode in ("reflect", "symmetric"):
        weights = np.pad(np.eye(x.shape[-1]), ((0, 0), (before, after)), mode, reflect_type="odd")
        return (widened(x) @ as_array(weights)).to(x.dtype)
    return x[..., as_array(np.pad(np.arange(x.shape[-1]), (before, after), mode))]


def _margin(x: torch.Tensor, width: int, mode: str, setting: Any) -> torch.Tensor:
    """Return what follows the end of the last axis."""
    if mode in _STATISTICS:
        length = (
            x.shape[-1] if setting is None else checks.integer("pad", "stat_length", setting, 1)
        )
        values = _STATISTICS[mode](x[..., -length:])
        values = values.round() if is_integer(x.dtype) else values
    elif mode == "linear_ramp":
        left = torch.arange(width - 1, -1, -1, dtype=widest_float(x.device), device=x.device)
        values = setting + left * (widened(x[..., -1:]) - setting) / max(width, 1)
        values = values.floor() if is_integer(x.dtype) else values
    else:
        values = as_array(setting, x.dtype)
    return values.to(x.dtype).expand(*x.shape[:-1], width)
