"""The loss of YOLOv3: sections 2.1 and 2.2 of its paper."""

from collections.abc import Sequence

from labkit import Tensor, float32, int32, nn, ops
from labkit.models.yolo import YOLOv3
from labkit.models.yolo_boxes import Predictions, area, iou, read_anchors, read_outputs
from labkit.runtime import checks


class YOLOv3Loss(nn.LossBase):
    """The loss of a `YOLOv3`'s outputs against true boxes: each image's sum, then `reduction`.

    `targets` is (N, M, 5): rows (x0, y0, x1, y1, class) in pixels, padded with rows of 0 or of −1.
    An object is assigned to one prediction: of the anchor that is most like it in shape, in the
    cell that holds its centre. Of objects that claim the same prediction, the first has it. With
    BCE as the cross-entropy of a logit, that prediction costs

        (2 − the box's share of the image)·(BCE(txy, the centre within the cell)
                                            + ½·(twh − log(size/anchor))²)
        + BCE(objectness, 1) + Σ BCE(class, whether it is the object's).

    Every other costs BCE(objectness, 0); or nothing, if its box is nearly right.

    Args:
        anchors: The network's `anchors`.
        ignore_threshold: The IoU with any true box above which a box counts as nearly right.
    """

    def __init__(
        self,
        anchors: Sequence[Sequence[float]],
        ignore_threshold: float = 0.5,
        reduction: str = "mean",
    ) -> None:
        super().__init__(reduction)
        self.anchors = read_anchors("YOLOv3Loss", anchors)
        self.ignore_threshold = checks.number(
            "YOLOv3Loss", "ignore_threshold", ignore_threshold, minimum=0, maximum=1
        )

    def construct(self, outputs: Sequence[Tensor], targets: Tensor) -> Tensor:
        predictions = read_outputs("YOLOv3Loss", outputs, self.anchors)
        targets = read_targets(targets, predictions)
        boxes = targets[..., :4]

        claims = self._claims(boxes, predictions)
        is_assigned = claims.any(2)
        first_claimant = ops.argmax(claims.astype(int32), 2)
        assigned = ops.gather(targets, first_claimant, 1, batch_dims=1)

        overlaps = iou(ops.stop_gradient(predictions.boxes())[:, :, None], boxes[:, None])
        is_background = ~is_assigned & ~(overlaps > self.ignore_threshold).any(2)

        as_object = object_loss(predictions, assigned)
        as_background = ops.softplus(predictions.logits[..., 4])  # BCE(objectness, 0)
        losses = as_object * is_assigned.astype(float32)
        losses = losses + as_background * is_background.astype(float32)
        return self.get_loss(losses.sum(1))

    def _claims(self, boxes: Tensor, predictions: Predictions) -> Tensor:
        """Return (N, P, M): whether each prediction is the one that is meant for each true box."""
        centres, sizes = centres_and_sizes(boxes)
        anchors = Tensor(self.anchors, float32)
        shared = area(ops.minimum(sizes[:, :, None], anchors))  # If they had the same centre.
        best_anchor = ops.argmax(shared / (area(sizes)[:, :, None] + area(anchors) - shared), 2)
        cells = ops.floor(centres[:, None] / predictions.strides[:, None])
        return (
            (predictions.anchor_numbers == best_anchor[:, None])
            & (predictions.cells[:, None] == cells).all(3)
            & (area(sizes) > 0)[:, None]
        )


class YOLOv3WithLoss(nn.WithLossCell):
    """A `YOLOv3` and its `YOLOv3Loss` as one cell, which takes (images, targets).

    >>> from labkit.models import yolov3_resnet18
    >>> cell = YOLOv3WithLoss(yolov3_resnet18(2, width=0.125))
    >>> cell(ops.zeros((1, 3, 64, 64)), Tensor([[[8, 8, 40, 30, 1], [0, 0, 0, 0, 0]]])).shape
    ()
    """

    def __init__(self, network: YOLOv3, ignore_threshold: float = 0.5) -> None:
        checks.instance("YOLOv3WithLoss", "network", network, YOLOv3)
        super().__init__(network, YOLOv3Loss(network.anchors, ignore_threshold))


def object_loss(predictions: Predictions, assigned: Tensor) -> Tensor:
    """Return (N, P): what each prediction costs if it is meant for its row of `assigned`."""
    logits = predictions.logits
    centres, sizes = centres_and_sizes(assigned[..., :4])
    offsets = centres / predictions.strides - predictions.cells
    log_ratios = ops.log(ops.maximum(sizes, 1e-6) / predictions.anchors)  # Padding has no size.
    place = cross_entropy(logits[..., :2], offsets) + (logits[..., 2:4] - log_ratios) ** 2 / 2
    # Darknet's weight, which the paper leaves out: an error matters more to a small box.
    width, height = predictions.image_size
    weight = 2 - area(sizes) / (width * height)
    classes = ops.one_hot(assigned[..., 4].astype(int32), logits.shape[2] - 5).astype(float32)
    objectness = ops.softplus(-logits[..., 4])  # BCE(objectness, 1)
    return weight * place.sum(2) + objectness + cross_entropy(logits[..., 5:], classes).sum(2)


def cross_entropy(logits: Tensor, probabilities: Tensor) -> Tensor:
    return ops.softplus(logits) - logits * probabilities


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def read_targets(targets: Tensor, predictions: Predictions) -> Tensor:
    """Return the targets as floats, with one row at least. Refuse any that would train wrongly."""
    images, _, per_box = predictions.logits.shape
    if targets.ndim != 3 or targets.shape[::2] != (images, 5):
        raise ValueError(
            checks.complaint("YOLOv3Loss", "targets", f"of shape ({images}, M, 5)", targets)
        )
    targets = targets.astype(float32) if targets.shape[1] else ops.zeros((images, 1, 5), float32)
    low, high, labels = targets[..., :2], targets[..., 2:4], targets[..., 4]
    is_padding = (targets == 0).all(2) | (targets == -1).all(2)
    limits = Tensor(predictions.image_size, float32)
    is_inside = ((low >= 0) & (low < high) & (high <= limits)).all(2)
    is_class = (labels >= 0) & (labels < per_box - 5) & (labels == ops.floor(labels))
    is_wrong = ~(is_padding | (is_inside & is_class))
    if is_wrong.any():
        width, height = predictions.image_size
        expected = (
            f"rows (x0, y0, x1, y1, class) with 0 ≤ x0 < x1 ≤ {width}, 0 ≤ y0 < y1 ≤ {height} "
            f"and a class from 0 to {per_box - 6}, or rows of 0 or of -1 as padding"
        )
        raise ValueError(
            checks.complaint("YOLOv3Loss", "targets", expected, targets[is_wrong][0].tolist())
        )
    return targets
