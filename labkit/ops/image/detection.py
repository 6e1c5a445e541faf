"""Operators of object detectors. A box is (x0, y0, x1, y1). Only features receive gradients."""

from typing import Any

import torch

from labkit.kernels import boxes, regions
from labkit.kernels.precision import at_least_float32, in_float32
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Floats, Ints, OnlyFloat, Reals
from labkit.ops.requirements import require_shape
from labkit.ops.settings import Tuple, no_list
from labkit.runtime import checks, strictness

_Four = tuple[float, ...]


class IOU(Operator):
    """Return (M, N) overlaps of M true boxes with N anchors. Both corners count as inside.

    `"iou"` divides the shared area by the union, and `"iof"` by the area of the true box.
    """

    mode: str = "iou"

    def __post_init__(self) -> None:
        if self.mode not in ("iou", "iof"):
            raise KeyError(checks.complaint(self.name, "mode", "'iou' or 'iof'", self.mode))

    def compute(self, anchor_boxes: Floats, gt_boxes: Floats) -> torch.Tensor:
        require_shape(self.name, "anchor_boxes", anchor_boxes, "N", 4)
        require_shape(self.name, "gt_boxes", gt_boxes, "M", 4)
        pair = _precise(gt_boxes), _precise(anchor_boxes)
        return boxes.overlaps(*pair, self.mode == "iou", 1).to(anchor_boxes.dtype)


class NMSWithMask(Operator):
    """Sort (N, 5) boxes by their last column, a score, and suppress those that better ones overlap.

    Returns (the sorted boxes, the numbers 0 to N − 1, a mask of the sorted boxes that remain).
    """

    iou_threshold: OnlyFloat = 0.5

    def compute(self, bboxes: Floats) -> tuple[torch.Tensor, ...]:
        require_shape(self.name, "bboxes", bboxes, "N", 5)
        ranked = bboxes.detach()[bboxes[:, 4].argsort(descending=True, stable=True)]
        numbers = torch.arange(len(ranked), dtype=torch.int32, device=ranked.device)
        return ranked, numbers, boxes.survivors(_precise(ranked), self.iou_threshold)


class CheckValid(Operator):
    """Return which boxes lie within an image, whose `img_metas` are (height, width, ratio)."""

    def compute(self, bboxes: Reals, img_metas: Reals) -> torch.Tensor:
        require_shape(self.name, "bboxes", bboxes, "N", 4)
        require_shape(self.name, "img_metas", img_metas, 3)
        metas = _precise(img_metas)
        last = metas[:2].flip(0) * metas[2] - 1
        return ((bboxes[:, :2] >= 0) & (bboxes[:, 2:] <= last)).all(1)


class BoundingBoxEncode(Operator):
    """Return ((dx/w, dy/h, log W/w, log H/h) − means)/stds, from anchors to true W-by-H boxes."""

    means: _Four = (0.0, 0.0, 0.0, 0.0)
    stds: _Four = (1.0, 1.0, 1.0, 1.0)

    def __post_init__(self) -> None:
        _check_scaling(self.name, means=self.means, stds=self.stds)

    def compute(self, anchor_box: Floats, groundtruth_box: Floats) -> torch.Tensor:
        require_shape(self.name, "anchor_box", anchor_box, "N", 4)
        require_shape(self.name, "groundtruth_box", groundtruth_box, *anchor_box.shape)
        pair = _precise(anchor_box), _precise(groundtruth_box)
        return boxes.encode(*pair, self.means, self.stds).to(anchor_box.dtype)


class BoundingBoxDecode(Operator):
    """Undo `BoundingBoxEncode`, and clip to `max_shape`, which is (height, width).

    A side shrinks at most to `wh_ratio_clip` times the anchor's, and grows at most by its inverse.
    """

    max_shape: Tuple
    means: _Four = (0.0, 0.0, 0.0, 0.0)
    stds: _Four = (1.0, 1.0, 1.0, 1.0)
    wh_ratio_clip: OnlyFloat = 0.016

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.int_tuple(self.name, "max_shape", self.max_shape, 2, 0)
        checks.number(self.name, "wh_ratio_clip", self.wh_ratio_clip, above=0)
        _check_scaling(self.name, means=self.means, stds=self.stds)

    def compute(self, anchor_box: Floats, deltas: Floats) -> torch.Tensor:
        require_shape(self.name, "anchor_box", anchor_box, "N", 4)
        require_shape(self.name, "deltas", deltas, *anchor_box.shape)
        options = self.max_shape, self.means, self.stds, self.wh_ratio_clip
        return boxes.decode(_precise(anchor_box), _precise(deltas), *options).to(anchor_box.dtype)


class ROIAlign(Operator):
    """Pool each (image, x0, y0, x1, y1) region of (N, C, H, W) features to one size.

    Each bin averages `sample_num`² bilinear samples; with 0, about one for each of its pixels.
    With `roi_end_mode=1` a region includes its last pixel.
    """

    pooled_height: int
    pooled_width: int
    spatial_scale: OnlyFloat
    sample_num: int = 2
    roi_end_mode: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer(self.name, "pooled_height", self.pooled_height, 1)
        checks.integer(self.name, "pooled_width", self.pooled_width, 1)
        checks.integer(self.name, "roi_end_mode", self.roi_end_mode, 0, 1)

    def compute(self, features: Floats, rois: Floats) -> torch.Tensor:
        require_shape(self.name, "features", features, "N", "C", "H", "W")
        require_shape(self.name, "rois", rois, "R", 5)
        size = self.pooled_height, self.pooled_width
        options = size, self.spatial_scale, self.sample_num, self.roi_end_mode == 1
        images = features.movedim(1, -1)
        return in_float32(regions.roi_align, images, _precise(rois), *options).movedim(-1, 1)


@function
def iou(anchor_boxes: Floats, gt_boxes: Floats, mode: str = "iou") -> torch.Tensor:
    """`IOU` as a function."""
    return IOU(mode).compute(anchor_boxes, gt_boxes)


@function
def check_valid(bboxes: Reals, img_metas: Reals) -> torch.Tensor:
    """`CheckValid` as a function."""
    return CheckValid().compute(bboxes, img_metas)


@function
def bounding_box_encode(
    anchor_box: Floats,
    groundtruth_box: Floats,
    means: _Four = (0.0, 0.0, 0.0, 0.0),
    stds: _Four = (1.0, 1.0, 1.0, 1.0),
) -> torch.Tensor:
    """`BoundingBoxEncode` as a function."""
    return BoundingBoxEncode(means, stds).compute(anchor_box, groundtruth_box)


@function
def bounding_box_decode(
    anchor_box: Floats,
    deltas: Floats,
    max_shape: Ints,
    means: _Four = (0.0, 0.0, 0.0, 0.0),
    stds: _Four = (1.0, 1.0, 1.0, 1.0),
    wh_ratio_clip: float = 0.016,
) -> torch.Tensor:
    """`BoundingBoxDecode` as a function."""
    return BoundingBoxDecode(max_shape, means, stds, wh_ratio_clip).compute(anchor_box, deltas)


class NonMaxSuppressionV3(Operator):
    """List the best boxes above a score, without those that overlap a better one too much.

    A box is two opposite corners, in either order. The indices are int32.
    """

    def compute(
        self,
        corners: Floats,
        scores: Floats,
        max_output_size: int,
        iou_threshold: float,
        score_threshold: float,
    ) -> torch.Tensor:
        require_shape(self.name, "boxes", corners, "N", 4)
        require_shape(self.name, "scores", scores, len(corners))
        checks.number(self.name, "iou_threshold", iou_threshold, minimum=0, maximum=1)
        order = scores.argsort(descending=True, stable=True)
        order = order[scores[order] > score_threshold]
        ordered = corners.detach()[order].float().unflatten(1, (2, 2)).sort(1).values.flatten(1)
        return order[boxes.survivors(ordered, iou_threshold)][: max(max_output_size, 0)].int()


def _precise(coordinates: torch.Tensor) -> torch.Tensor:
    """An area of 256² pixels would overflow float16."""
    return at_least_float32(coordinates.detach())


def _check_scaling(owner: str, **settings: Any) -> None:
    for name, values in settings.items():
        if not isinstance(values, tuple | list):
            raise TypeError(checks.complaint(owner, name, "a tuple of 4 numbers", values))
        no_list(owner, name, values)
        for each in values:
            strictness.floats(owner, **{name: each})
        if len([checks.number(owner, name, each) for each in values]) != 4:
            raise ValueError(checks.complaint(owner, name, "a tuple of 4 numbers", values))
