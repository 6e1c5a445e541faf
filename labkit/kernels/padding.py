"""Extending a tensor at the ends of its axes."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.kernels.arithmetic import overflowed
from labkit.runtime import checks

# (before, after) for each of the last axes, in their order. A negative amount cuts.
Margins = tuple[tuple[int, int], ...]


def as_margins(owner: str, name: str, pairs: Any) -> Margins:
    """Check a sequence, or a tensor, of (before, after) pairs of 0 or more."""
    listed = pairs.tolist() if hasattr(pairs, "tolist") else pairs
    if not isinstance(listed, tuple | list):
        raise TypeError(checks.complaint(owner, name, "a tuple of pairs", pairs))
    if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in listed):
        raise ValueError(checks.complaint(owner, name, "of shape (N, 2)", pairs))
    return tuple(
        (checks.integer(owner, name, before, 0), checks.integer(owner, name, after, 0))
        for before, after in listed
    )


def checked_pad(
    owner: str, x: torch.Tensor, margins: Margins, mode: str, fill: float = 0
) -> torch.Tensor:
    """`pad`, after seeing that the axes exist and that mirror images fit."""
    if len(margins) > x.dim():
        raise ValueError(f"{owner}: shape {tuple(x.shape)} has no {len(margins)} axes to pad.")
    if mode in ("reflect", "symmetric", "circular"):
        for size, margin in zip(reversed(x.shape), reversed(margins), strict=False):
            if max(margin) > max(size - (mode == "reflect"), 0):
                raise ValueError(f"{owner}: an axis of {size} is too short to pad by {margin}.")
    return pad(x, margins, mode, fill)


def pad(x: torch.Tensor, margins: Margins, mode: str = "constant", fill: float = 0) -> torch.Tensor:
    """Pad as "constant", "replicate", "circular", "reflect" or "symmetric" (the edge too).

    The caller sees to it that a mirror image fits: it is taken only once.
    """
    if mode != "constant":
        while margins and margins[0] == (0, 0):
            margins = margins[1:]
        if mode == "symmetric" or not _torch_can_pad(x, margins):
            for axis, margin in enumerate(margins, x.dim() - len(margins)):
                if any(margin):
                    x = x.index_select(axis, _sources(x.shape[axis], *margin, mode, x.device))
            return x
    last_axis_first = [side for margin in reversed(margins) for side in margin]
    return F.pad(
        x, last_axis_first, mode, overflowed(fill, x.dtype) if mode == "constant" else None
    )


def _torch_can_pad(x: torch.Tensor, margins: Margins) -> bool:
    return x.is_floating_point() and 1 <= len(margins) <= 3 and x.dim() - len(margins) in (1, 2)


def _sources(length: int, before: int, after: int, mode: str, device: torch.device) -> torch.Tensor:
    """Return the position in the input of each element of a padded axis."""
    positions = torch.arange(-before, length + after, device=device)
    if mode == "circular":
        return positions % length
    nearest = positions.clamp(0, length - 1)
    if mode == "replicate":
        return nearest
    overshoot = positions - nearest
    return nearest - overshoot + (overshoot.sign() if mode == "symmetric" else 0)
