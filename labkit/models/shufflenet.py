"""ShuffleNetV2: Ma et al., 2018, "ShuffleNet V2: Practical Guidelines for Efficient CNN
Architecture Design".
"""

from labkit import Tensor, nn, ops
from labkit.models.vision_parts import check_sizes, conv_bn, global_average, output_layer
from labkit.runtime import checks

UNITS = (4, 8, 4)
# The channels of the three stages and of the last convolution, by width: table 5.
CHANNELS = {
    0.5: (48, 96, 192, 1024),
    1.0: (116, 232, 464, 1024),
    1.5: (176, 352, 704, 1024),
    2.0: (244, 488, 976, 2048),
}


def interleave(left: Tensor, right: Tensor) -> Tensor:
    """Join channels as l₀, r₀, l₁, r₁, …: the paper's concatenation and shuffle in one."""
    _, channels, height, width = left.shape
    return ops.stack((left, right), 2).reshape(-1, 2 * channels, height, width)


class ShuffleUnit(nn.Cell):
    """Transform one half of the channels, and interleave it with the other (figure 3c).

    With a stride of 2, both halves are computed from all the channels (figure 3d).
    """

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.stride = stride
        self.half_channels = half = out_channels // 2
        if stride > 1:
            self.left = nn.SequentialCell(
                conv_bn(in_channels, in_channels, 3, stride, group=in_channels, activation=None),
                conv_bn(in_channels, half, 1),
            )
        self.right = nn.SequentialCell(
            conv_bn(in_channels if stride > 1 else half, half, 1),
            conv_bn(half, half, 3, stride, group=half, activation=None),
            conv_bn(half, half, 1),
        )

    def construct(self, x: Tensor) -> Tensor:
        if self.stride > 1:
            return interleave(self.left(x), self.right(x))
        return interleave(x[:, : self.half_channels], self.right(x[:, self.half_channels :]))


class ShuffleNetV2(nn.Cell):
    """ShuffleNetV2, for images of any size.

    Args:
        width: One of the paper's four sizes: 0.5, 1, 1.5 or 2.

    >>> ShuffleNetV2(10, width=0.5)(ops.zeros((4, 3, 32, 32))).shape
    (4, 10)
    """

    def __init__(
        self, num_classes: int = 1000, *, in_channels: int = 3, width: float = 1.0
    ) -> None:
        super().__init__()
        check_sizes("ShuffleNetV2", num_classes, in_channels, width)
        *stages, last = CHANNELS[checks.one_of("ShuffleNetV2", "width", float(width), CHANNELS)]
        channels = 24
        self.features = nn.SequentialCell(
            conv_bn(in_channels, channels, 3, 2), nn.MaxPool2d(3, 2, "pad", 1)
        )
        for count, out_channels in zip(UNITS, stages, strict=True):
            for stride in [2] + [1] * (count - 1):
                self.features.append(ShuffleUnit(channels, out_channels, stride))
                channels = out_channels
        self.features.append(conv_bn(channels, last, 1))
        self.head = output_layer(last, num_classes)

    def construct(self, x: Tensor) -> Tensor:
        return self.head(global_average(self.features(x)))
