"""Resizing (N, C, H, W) batches. MindSpore's default sampling grid is none of torch's."""

import torch


def source_positions(
    before: int, after: int, align_corners: bool, half_pixel: bool, device: torch.device
) -> torch.Tensor:
    """Return where along an axis each output pixel lies: by default at `i·before/after`."""
    steps = torch.arange(after, device=device, dtype=torch.float32)
    if align_corners:
        return steps * ((before - 1) / max(after - 1, 1))
    return (steps + 0.5) * (before / after) - 0.5 if half_pixel else steps * (before / after)


def bilinear(
    x: torch.Tensor, size: tuple[int, ...], align_corners: bool, half_pixel: bool
) -> torch.Tensor:
    for axis, after in zip((2, 3), size, strict=True):
        last = x.shape[axis] - 1
        at = source_positions(last + 1, after, align_corners, half_pixel, x.device).clamp(0, last)
        low, high = (x.index_select(axis, end.long()) for end in (at.floor(), at.ceil()))
        x = low.lerp(high, at.frac().to(x.dtype).reshape(-1, *[1] * (3 - axis)))
    return x


def nearest(
    x: torch.Tensor, size: tuple[int, ...], align_corners: bool, half_pixel: bool
) -> torch.Tensor:
    for axis, after in zip((2, 3), size, strict=True):
        at = source_positions(x.shape[axis], after, align_corners, half_pixel, x.device)
        at = at + 0.5 if align_corners or half_pixel else at
        x = x.index_select(axis, at.long().clamp(0, x.shape[axis] - 1))
    return x
