"""Extending a tensor at the ends of its axes."""

import torch
import torch.nn.functional as F

# (before, after) for each of the last axes, in their order. A negative amount cuts.
Margins = tuple[tuple[int, int], ...]


def pad(x: torch.Tensor, margins: Margins, mode: str = "constant", fill: float = 0) -> torch.Tensor:
    """Pad as "constant", "replicate", "reflect" or "symmetric", which mirrors the edge too.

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
    return F.pad(x, last_axis_first, mode, fill if mode == "constant" else None)


def _torch_can_pad(x: torch.Tensor, margins: Margins) -> bool:
    return x.is_floating_point() and 1 <= len(margins) <= 3 and x.dim() - len(margins) in (1, 2)


def _sources(length: int, before: int, after: int, mode: str, device: torch.device) -> torch.Tensor:
    """Return the position in the input of each element of a padded axis."""
    positions = torch.arange(-before, length + after, device=device)
    nearest = positions.clamp(0, length - 1)
    if mode == "replicate":
        return nearest
    overshoot = positions - nearest
    return nearest - overshoot + (overshoot.sign() if mode == "symmetric" else 0)
