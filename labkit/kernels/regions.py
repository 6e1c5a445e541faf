"""Resampling regions of (N, H, W, C) images to one size."""

import torch
import torch.nn.functional as F

from labkit.kernels.bounds import is_free_to_read, nan_where
from labkit.kernels.reductions import Pair


def roi_align(
    images: torch.Tensor,
    rois: torch.Tensor,
    size: tuple[int, int],
    scale: float,
    samples: int,
    includes_end: bool,
) -> torch.Tensor:
    """Average bilinear samples in each bin of each (image, x0, y0, x1, y1) region."""

    def taps(axis: int) -> Pair:
        bins, length = size[axis], images.shape[1 + axis]
        start = rois[:, 2 - axis, None, None] * scale
        extent = (rois[:, 4 - axis, None, None] + int(includes_end)) * scale - start
        step = (extent if includes_end else extent.clamp_min(1)) / bins
        count = torch.full_like(step, samples) if samples > 0 else step.floor().clamp_min(1)
        most = samples if samples > 0 else int(count.max())
        sample = torch.arange(most, device=rois.device)
        at = start + step * (
            torch.arange(bins, device=rois.device)[:, None] + (sample + 0.5) / count
        )
        positions, weights = _linear_taps(at, length)
        is_counted = (sample < count) & (at >= -1) & (at <= length)
        return positions.flatten(2), (weights * (is_counted / count)[..., None]).flatten(2)

    if not len(rois):
        return images.new_zeros(0, *size, images.shape[3])
    return _weighted_pixels(images, rois[:, 0].long(), taps(0), taps(1))


def crop_and_resize(
    images: torch.Tensor,
    boxes: torch.Tensor,
    sources: torch.Tensor,
    size: tuple[int, ...],
    method: str,
    outside: float,
) -> torch.Tensor:
    """Sample each (y0, x0, y1, x1) box, given as fractions of its image."""

    def taps(axis: int) -> tuple[Pair, torch.Tensor]:
        count, length = size[axis], images.shape[1 + axis]
        low, high = boxes[:, axis, None], boxes[:, 2 + axis, None]
        steps = torch.arange(count, device=boxes.device)
        if method == "bilinear_v2":  # Cuts out whole pixels, and resizes as OpenCV does.
            first = (low * length).trunc()
            extent = ((high * length).trunc() - first + 1).clamp_min(1)
            at = first + ((steps + 0.5) * extent / count - 0.5).clamp_min(0).minimum(extent - 1)
            at = at.clamp(0, length - 1)
        elif count > 1:
            at = low * (length - 1) + steps * ((high - low) * (length - 1) / (count - 1))
        else:
            at = (low + high) / 2 * (length - 1)
        is_inside = (at >= 0) & (at <= length - 1)
        return _linear_taps((at + 0.5).floor() if method == "nearest" else at, length), is_inside

    (rows, is_row), (columns, is_column) = taps(0), taps(1)
    crops = _weighted_pixels(images, sources.long(), rows, columns)
    return torch.where((is_row[:, :, None] & is_column[:, None])[..., None], crops, outside)


def _linear_taps(at: torch.Tensor, length: int) -> Pair:
    """Return the two pixels around each position, and their weights, along a new last axis."""
    at = at.nan_to_num().clamp(0, length - 1)
    low, share = at.long(), at.frac()
    pixels = torch.stack([low, (low + 1).clamp_max(length - 1)], -1)
    return pixels, torch.stack([1 - share, share], -1)


def _weighted_pixels(
    images: torch.Tensor, sources: torch.Tensor, rows: Pair, columns: Pair
) -> torch.Tensor:
    """Sum pixels by (regions, outputs, taps) positions and weights along each axis.

    A bag of embeddings does that without storing the pixels that it reads.
    """
    count, height, width, channels = images.shape
    is_stray = (sources < 0) | (sources >= count)
    if is_free_to_read(is_stray) and is_stray.any():
        raise ValueError(f"Each box must belong to one of the {count} images, counted from 0.")
    sources = sources.masked_fill(is_stray, 0)  # A GPU gives NaN for it, rather than stall.
    y, y_weights = (each[:, :, None, :, None] for each in rows)
    x, x_weights = (each[:, None, :, None, :] for each in columns)
    y_weights = nan_where(is_stray.reshape(-1, 1, 1, 1, 1), y_weights)
    pixels = (sources.reshape(-1, 1, 1, 1, 1) * height + y) * width + x
    sums = F.embedding_bag(
        pixels.flatten(3).flatten(0, 2),
        images.contiguous().view(-1, channels),
        mode="sum",
        per_sample_weights=(y_weights * x_weights).flatten(3).flatten(0, 2).to(images.dtype),
    )
    return sums.view(*pixels.shape[:3], channels)
