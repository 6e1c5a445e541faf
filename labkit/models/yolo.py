"""YOLOv3: Redmon and Farhadi, 2018, "YOLOv3: An Incremental Improvement"."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit import Tensor, float32, nn, ops
from labkit.common.initializer import Normal
from labkit.models.resnet import BLOCKS, ResNetBackbone
from labkit.models.vision_parts import check_sizes, conv_bn, with_options_of
from labkit.models.yolo_boxes import STRIDES, read_anchors, read_outputs, suppress
from labkit.runtime import checks

# The paper's, for COCO at 416×416.
COCO_ANCHORS = (
    *((10, 13), (16, 30), (33, 23)),
    *((30, 61), (62, 45), (59, 119)),
    *((116, 90), (156, 198), (373, 326)),
)


def leaky_conv(in_channels: int, out_channels: int, kernel_size: int) -> nn.Conv2dBnAct:
    return conv_bn(in_channels, out_channels, kernel_size, activation="leakyrelu")


class Scale(nn.Cell):
    """The layers at one resolution. They return features for the next finer one, and an output."""

    def __init__(self, in_channels: int, channels: int, num_anchors: int, num_classes: int) -> None:
        super().__init__()
        self.per_cell = (num_anchors, 5 + num_classes)
        self.neck = nn.SequentialCell(
            leaky_conv(in_channels, channels, 1),
            leaky_conv(channels, 2 * channels, 3),
            leaky_conv(2 * channels, channels, 1),
            leaky_conv(channels, 2 * channels, 3),
            leaky_conv(2 * channels, channels, 1),
        )
        # Objectness starts at 1%, or else the many empty cells would swamp the first steps
        # (Lin et al., 2017, "Focal Loss for Dense Object Detection").
        bias = np.zeros(self.per_cell, np.float32)
        bias[:, 4] = math.log(0.01 / 0.99)
        self.head = nn.SequentialCell(
            leaky_conv(channels, 2 * channels, 3),
            nn.Conv2dBnAct(
                2 * channels,
                bias.size,
                1,
                has_bias=True,
                weight_init=Normal(0.01),
                bias_init=Tensor(bias.ravel()),
            ),
        )

    def construct(self, x: Tensor) -> tuple[Tensor, Tensor]:
        features = self.neck(x)
        output = self.head(features).reshape(-1, *self.per_cell, *x.shape[2:])
        return features, output.transpose(0, 1, 3, 4, 2)


class TopDown(nn.Cell):
    """Narrow coarse features, enlarge them, and join them to the backbone's finer ones."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.narrow = leaky_conv(in_channels, out_channels, 1)

    def construct(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return ops.concat((ops.interpolate(self.narrow(coarse), size=fine.shape[2:]), fine), 1)


class YOLOv3(nn.Cell):
    """A detector on a ResNet, for images whose sides are multiples of 32.

    It returns three outputs, for cells of 8, 16 and 32 pixels. Each has the shape
    (N, anchors of that scale, rows, columns, 5 + num_classes), and holds the logits tx, ty, tw, th,
    objectness and the classes. `YOLOv3Loss` trains them, and `detect` turns them into boxes.

    Args:
        depth: That of the `ResNet`.
        width: Multiplies the channels of every hidden layer.
        anchors: Typical (width, height) of the objects, in pixels. The first third belongs to the
            smallest cells, and the last third to the largest.

    >>> net = yolov3_resnet18(2, width=0.125)
    >>> [output.shape for output in net(ops.zeros((1, 3, 64, 96)))]
    [(1, 3, 8, 12, 7), (1, 3, 4, 6, 7), (1, 3, 2, 3, 7)]
    """

    def __init__(
        self,
        num_classes: int = 80,
        *,
        depth: int = 18,
        in_channels: int = 3,
        width: float = 1.0,
        anchors: Sequence[Sequence[float]] = COCO_ANCHORS,
    ) -> None:
        super().__init__()
        check_sizes("YOLOv3", num_classes, in_channels, width)
        checks.one_of("YOLOv3", "depth", depth, BLOCKS)
        self.anchors = read_anchors("YOLOv3", anchors)
        self.backbone = ResNetBackbone(depth, in_channels, width, small_images=False)
        _, fine, middle, coarse = self.backbone.channels
        per_cell = len(self.anchors) // len(STRIDES), num_classes
        self.coarse = Scale(coarse, coarse // 2, *per_cell)
        self.to_middle = TopDown(coarse // 2, middle // 2)
        self.middle = Scale(middle // 2 + middle, middle // 2, *per_cell)
        self.to_fine = TopDown(middle // 2, fine // 2)
        self.fine = Scale(fine // 2 + fine, fine // 2, *per_cell)

    def construct(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        if x.ndim != 4 or x.shape[2] % 32 or x.shape[3] % 32:
            expected = "of shape (N, C, H, W), where H and W are multiples of 32"
            raise ValueError(checks.complaint("YOLOv3", "x", expected, x))
        _, fine, middle, coarse = self.backbone(x)
        features, coarse_output = self.coarse(coarse)
        features, middle_output = self.middle(self.to_middle(features, middle))
        _, fine_output = self.fine(self.to_fine(features, fine))
        return fine_output, middle_output, coarse_output

    def decode(self, outputs: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Return all P boxes (N, P, 4), cut to the image, and their scores (N, P, num_classes)."""
        predictions = read_outputs("YOLOv3", outputs, self.anchors)
        limits = Tensor(predictions.image_size * 2, float32)
        return ops.minimum(ops.relu(predictions.boxes()), limits), predictions.scores()

    def detect(
        self,
        outputs: Sequence[Tensor],
        score_threshold: float = 0.25,
        iou_threshold: float = 0.45,
        max_boxes: int = 100,
    ) -> list[Tensor]:
        """Return each image's objects as rows (x0, y0, x1, y1, class, score), the best first.

        A box must score above `score_threshold`, and overlap no better box of its class by more
        than `iou_threshold`. As in the paper, one box may be reported for several classes.
        """
        owner = "YOLOv3.detect"
        limits = (
            checks.number(owner, "score_threshold", score_threshold, minimum=0, maximum=1),
            checks.number(owner, "iou_threshold", iou_threshold, minimum=0, maximum=1),
            checks.integer(owner, "max_boxes", max_boxes, 1),
        )
        all_boxes, all_scores = self.decode(outputs)
        return [
            suppress(boxes, scores, *limits)
            for boxes, scores in zip(all_boxes, all_scores, strict=True)
        ]


@with_options_of(YOLOv3, "depth")
def yolov3_resnet18(num_classes: int = 80, **options: Any) -> YOLOv3:
    """Return `YOLOv3` on ResNet-18."""
    return YOLOv3(num_classes, depth=18, **options)
