"""Resizing (N, C, ...) batches. MindSpore's default sampling grid is none of torch's."""

import torch
import torch.nn.functional as F

_CUBIC_STEPS = 1024  # MindSpore looks the cubic weights up, at so many places between two pixels.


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
    """Interpolate linearly along each axis after (N, C)."""
    if align_corners or half_pixel:
        mode = ("linear", "bilinear", "trilinear")[len(size) - 1]
        return F.interpolate(x, size, mode=mode, align_corners=align_corners)
    for axis, after in enumerate(size, 2):
        last = x.shape[axis] - 1
        at = source_positions(last + 1, after, False, False, x.device).clamp(0, last)
        low, high = (x.index_select(axis, end.long()) for end in (at.floor(), at.ceil()))
        x = low.lerp(high, at.frac().to(x.dtype).reshape(-1, *[1] * (x.dim() - 1 - axis)))
    return x


def nearest(
    x: torch.Tensor, size: tuple[int, ...], align_corners: bool, half_pixel: bool
) -> torch.Tensor:
    is_fixed = all(isinstance(each, int) for each in size)  # Else torch cannot export its kernel.
    if x.is_floating_point() and is_fixed and not (align_corners or half_pixel):
        return F.interpolate(x, size)
    for axis, after in enumerate(size, 2):
        at = source_positions(x.shape[axis], after, align_corners, half_pixel, x.device)
        at = at + 0.5 if align_corners or half_pixel else at
        x = x.index_select(axis, at.long().clamp(0, x.shape[axis] - 1))
    return x


def bicubic(
    x: torch.Tensor, size: tuple[int, ...], align_corners: bool, half_pixel: bool
) -> torch.Tensor:
    """Interpolate with Keys' kernel. With `half_pixel`, pixels beyond the edge are left out."""
    a = -0.5 if half_pixel else -0.75
    for axis, after in enumerate(size, 2):
        length = x.shape[axis]
        at = source_positions(length, after, align_corners, half_pixel, x.device)[:, None]
        taps = at.floor() + torch.arange(-1, 3, device=x.device)
        d = ((at * _CUBIC_STEPS).round() / _CUBIC_STEPS - taps).abs()
        weights = torch.where(
            d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
        )
        inside = taps.clamp(0, length - 1)
        if half_pixel:
            weights = weights * (inside == taps)
            weights = weights / weights.sum(1, keepdim=True)
        matrix = weights.new_zeros(after, length).scatter_add(1, inside.long(), weights)
        x = (x.movedim(axis, -1) @ matrix.T.to(x.dtype)).movedim(-1, axis)
    return x
