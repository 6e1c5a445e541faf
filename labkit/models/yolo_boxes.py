"""The geometry of YOLOv3's outputs. A box is (x0, y0, x1, y1), in pixels of the input image."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit import Tensor, float32, ops
from labkit.runtime import checks

Anchors = tuple[tuple[float, float], ...]
STRIDES = (8, 16, 32)


def read_anchors(owner: str, anchors: Any) -> Anchors:
    expected = "(width, height) pairs, equally many for each of the three scales"
    try:
        pairs = [(width, height) for width, height in anchors]
    except (TypeError, ValueError):
        raise TypeError(checks.complaint(owner, "anchors", expected, anchors)) from None
    if not pairs or len(pairs) % len(STRIDES):
        raise ValueError(checks.complaint(owner, "anchors", expected, anchors))
    return tuple(
        (checks.number(owner, "anchors", w, above=0), checks.number(owner, "anchors", h, above=0))
        for w, h in pairs
    )


@dataclasses.dataclass(frozen=True)
class Predictions:
    """The outputs of all scales as P rows for each image: one for each anchor in each cell."""

    logits: Tensor  # (N, P, 5 + classes): tx, ty, tw, th, objectness, then the classes.
    cells: Tensor  # (P, 2): column and row.
    strides: Tensor  # (P, 1): the side of the cell, in pixels.
    anchors: Tensor  # (P, 2): width and height.
    anchor_numbers: Tensor  # (P, 1)
    image_size: tuple[int, int]  # Width and height.

    def boxes(self) -> Tensor:
        """Return (N, P, 4): centre = (cell + sigmoid(txy))·stride, and size = anchor·exp(twh)."""
        centres = (self.cells + ops.sigmoid(self.logits[..., :2])) * self.strides
        sizes = self.anchors * ops.exp(self.logits[..., 2:4])
        return ops.concat((centres - sizes / 2, centres + sizes / 2), -1)

    def scores(self) -> Tensor:
        """Return (N, P, classes): the probability of an object, times that of each class."""
        return ops.sigmoid(self.logits[..., 4:5]) * ops.sigmoid(self.logits[..., 5:])


def read_outputs(owner: str, outputs: Sequence[Tensor], anchors: Anchors) -> Predictions:
    """Join a network's three outputs, and say where each of their rows lies."""
    per_scale = len(anchors) // len(STRIDES)
    if not (isinstance(outputs, tuple | list) and _are_scales(outputs, per_scale)):
        expected = f"a YOLOv3's three outputs, each of shape (N, {per_scale}, H, W, 5 + classes)"
        raise ValueError(checks.complaint(owner, "outputs", expected, outputs))
    logits, places = [], []
    for scale, (output, stride) in enumerate(zip(outputs, STRIDES, strict=True)):
        anchor, row, column = np.indices(output.shape[1:4]).reshape(3, -1)
        places.append([column, row, np.full_like(row, stride), scale * per_scale + anchor])
        logits.append(output.astype(float32).reshape(-1, len(row), output.shape[4]))
    table = np.concatenate(places, axis=1).T
    height, width = (cells * STRIDES[0] for cells in outputs[0].shape[2:4])
    return Predictions(
        logits=ops.concat(logits, 1),
        cells=Tensor(table[:, :2], float32),
        strides=Tensor(table[:, 2:3], float32),
        anchors=Tensor(np.array(anchors)[table[:, 3]], float32),
        anchor_numbers=Tensor(table[:, 3:]),
        image_size=(width, height),
    )


def _are_scales(outputs: Sequence[Tensor], per_scale: int) -> bool:
    if len(outputs) != len(STRIDES) or any(each.ndim != 5 for each in outputs):
        return False
    images, _, rows, columns, per_box = outputs[-1].shape
    shapes = [(images, per_scale, rows * times, columns * times, per_box) for times in (4, 2, 1)]
    return [each.shape for each in outputs] == shapes


def area(sizes: Tensor) -> Tensor:
    return sizes[..., 0] * sizes[..., 1]


def iou(a: Tensor, b: Tensor) -> Tensor:
    """Return the intersection over the union, for boxes whose other axes broadcast."""
    shared = area(
        ops.relu(ops.minimum(a[..., 2:], b[..., 2:]) - ops.maximum(a[..., :2], b[..., :2]))
    )
    return shared / (area(a[..., 2:] - a[..., :2]) + area(b[..., 2:] - b[..., :2]) - shared + 1e-9)


def suppress(
    boxes: Tensor, scores: Tensor, score_threshold: float, iou_threshold: float, max_boxes: int
) -> Tensor:
    """Choose among one image's (P, 4) boxes by non-maximum suppression, within each class.

    Returns rows (x0, y0, x1, y1, class, score), the best first.
    """
    choose = ops.NonMaxSuppressionV3()
    found = [ops.zeros((0, 6), float32)]
    for label in np.flatnonzero((scores > score_threshold).any(0).asnumpy()).tolist():
        kept = choose(boxes, scores[:, label], max_boxes, iou_threshold, score_threshold)
        kept_scores = scores[:, label][kept, None]
        found.append(ops.concat((boxes[kept], ops.full_like(kept_scores, label), kept_scores), 1))
    rows = ops.concat(found)
    return rows[ops.argsort(rows[:, 5], descending=True)[:max_boxes]]
