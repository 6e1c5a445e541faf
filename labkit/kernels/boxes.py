"""Boxes, as rows (x0, y0, x1, y1). Unless said otherwise, both corners are pixels of the box."""

import math
from collections.abc import Sequence

import torch

from labkit.kernels.reductions import Pair
from labkit.runtime.devices import placed


def overlaps(a: torch.Tensor, b: torch.Tensor, over_union: bool, pixel: float) -> torch.Tensor:
    """Return each pair's shared area over their union, or over the area of the one from `a`.

    `pixel` is what is added to each side's length.
    """

    def shared(low: int, high: int) -> torch.Tensor:
        length = torch.minimum(a[:, None, high], b[:, high])
        return length.sub_(torch.maximum(a[:, None, low], b[:, low])).add_(pixel).clamp_min_(0)

    common = shared(0, 2).mul_(shared(1, 3))
    own, other = ((each[:, 2:4] - each[:, :2] + pixel).prod(1) for each in (a, b))
    whole = (own[:, None] + other).sub_(common) if over_union else own[:, None]
    return common.div_(whole + 1e-10)


def survivors(boxes: torch.Tensor, threshold: float) -> torch.Tensor:
    """Return which boxes no earlier survivor overlaps by more than the threshold."""
    earlier, later = (overlaps(boxes, boxes, True, 0) > threshold).triu_(1).nonzero().unbind(1)
    is_kept = everything = boxes.new_ones(len(boxes), dtype=torch.bool)
    # Each round settles one more link of every chain of overlaps. Chains are short.
    while True:
        before, is_kept = is_kept, everything.index_fill(0, later[is_kept[earlier]], False)
        if is_kept.equal(before):
            return is_kept


def encode(
    anchors: torch.Tensor, targets: torch.Tensor, means: Sequence[float], stds: Sequence[float]
) -> torch.Tensor:
    (centre, size), (new_centre, new_size) = _centre_and_size(anchors), _centre_and_size(targets)
    deltas = torch.cat([(new_centre - centre) / size, (new_size / size).log()], 1)
    return (deltas - placed(means, deltas.device, deltas.dtype)) / placed(
        stds, deltas.device, deltas.dtype
    )


def decode(
    anchors: torch.Tensor,
    deltas: torch.Tensor,
    limits: Sequence[int],
    means: Sequence[float],
    stds: Sequence[float],
    ratio_clip: float,
) -> torch.Tensor:
    centre, size = _centre_and_size(anchors)
    deltas = deltas * placed(stds, deltas.device, deltas.dtype) + placed(
        means, deltas.device, deltas.dtype
    )
    most = abs(math.log(ratio_clip))
    centre = centre + size * deltas[:, :2]
    reach = (size * deltas[:, 2:].clamp(-most, most).exp() - 1) / 2
    corners = torch.cat([centre - reach, centre + reach], 1)
    return corners.clamp_min(0).minimum(
        placed([limits[1], limits[0]] * 2, corners.device, corners.dtype)
    )


def _centre_and_size(boxes: torch.Tensor) -> Pair:
    low, high = boxes[:, :2], boxes[:, 2:]
    return (low + high) / 2, high - low + 1
