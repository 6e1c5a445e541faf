"""ResNet: He et al., 2016, "Deep Residual Learning for Image Recognition"."""

from typing import Any

from labkit import Tensor, nn
from labkit.models.vision_parts import (
    check_sizes,
    conv_bn,
    global_average,
    output_layer,
    round_channels,
)
from labkit.runtime import checks

STAGE_CHANNELS = (64, 128, 256, 512)
# The blocks in each stage, by depth: table 1.
BLOCKS = {18: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}


class ResidualBlock(nn.Cell):
    """relu(branch(x) + x). Where the branch changes the shape, a 1×1 convolution makes x fit.

    A bottleneck narrows to `channels` and widens to four times that. It strides in its 3×3
    convolution ("version 1.5"), where the paper's skips three pixels in four with its first.
    """

    def __init__(self, in_channels: int, channels: int, stride: int, is_bottleneck: bool) -> None:
        super().__init__()
        self.out_channels = 4 * channels if is_bottleneck else channels
        if is_bottleneck:
            self.branch = nn.SequentialCell(
                conv_bn(in_channels, channels, 1),
                conv_bn(channels, channels, 3, stride),
                conv_bn(channels, self.out_channels, 1, activation=None),
            )
        else:
            self.branch = nn.SequentialCell(
                conv_bn(in_channels, channels, 3, stride),
                conv_bn(channels, self.out_channels, 3, activation=None),
            )
        self.shortcut = (
            nn.Identity()
            if stride == 1 and in_channels == self.out_channels
            else conv_bn(in_channels, self.out_channels, 1, stride, activation=None)
        )
        self.relu = nn.ReLU()

    def construct(self, x: Tensor) -> Tensor:
        return self.relu(self.branch(x) + self.shortcut(x))


class ResNetBackbone(nn.Cell):
    """A ResNet without its head. It returns the output of each stage, with `channels` channels."""

    def __init__(self, depth: int, in_channels: int, width: float, small_images: bool) -> None:
        super().__init__()
        channels = round_channels(64 * width)
        if small_images:
            self.stem, self.pool = conv_bn(in_channels, channels, 3), nn.Identity()
        else:
            self.stem, self.pool = (
                conv_bn(in_channels, channels, 7, 2),
                nn.MaxPool2d(3, 2, "pad", 1),
            )
        self.stages = nn.CellList()
        self.channels: list[int] = []
        for count, inner, stride in zip(BLOCKS[depth], STAGE_CHANNELS, (1, 2, 2, 2), strict=True):
            blocks: list[ResidualBlock] = []
            for block_stride in [stride] + [1] * (count - 1):
                blocks.append(
                    ResidualBlock(
                        channels, round_channels(inner * width), block_stride, depth >= 50
                    )
                )
                channels = blocks[-1].out_channels
            self.stages.append(nn.SequentialCell(blocks))
            self.channels.append(channels)

    def construct(self, x: Tensor) -> tuple[Tensor, ...]:
        x = self.pool(self.stem(x))
        outputs = []
        for stage in self.stages:
            x = stage(x)
            outputs.append(x)
        return tuple(outputs)


class ResNet(nn.Cell):
    """A residual network for images of any size: `backbone`, the mean over pixels, and `head`.

    Args:
        depth: The number of layers with weights: 18, 34, 50 or 101.
        width: Multiplies the channels of every hidden layer.
        small_images: For images of about 32×32: start with one 3×3 convolution, and not with
            the two strided layers that would leave only 8×8 pixels.

    >>> from labkit import ops
    >>> resnet18(10, width=0.25, small_images=True)(ops.zeros((4, 3, 32, 32))).shape
    (4, 10)
    """

    def __init__(
        self,
        num_classes: int = 1000,
        *,
        depth: int = 50,
        in_channels: int = 3,
        width: float = 1.0,
        small_images: bool = False,
    ) -> None:
        super().__init__()
        check_sizes("ResNet", num_classes, in_channels, width)
        checks.one_of("ResNet", "depth", depth, BLOCKS)
        checks.boolean("ResNet", "small_images", small_images)
        self.backbone = ResNetBackbone(depth, in_channels, width, small_images)
        self.head = output_layer(self.backbone.channels[-1], num_classes)

    def construct(self, x: Tensor) -> Tensor:
        return self.head(global_average(self.backbone(x)[-1]))


def resnet18(num_classes: int = 1000, **options: Any) -> ResNet:
    """Return the `ResNet` of 18 layers."""
    return ResNet(num_classes, depth=18, **options)


def resnet34(num_classes: int = 1000, **options: Any) -> ResNet:
    """Return the `ResNet` of 34 layers."""
    return ResNet(num_classes, depth=34, **options)


def resnet50(num_classes: int = 1000, **options: Any) -> ResNet:
    """Return the `ResNet` of 50 layers."""
    return ResNet(num_classes, depth=50, **options)


def resnet101(num_classes: int = 1000, **options: Any) -> ResNet:
    """Return the `ResNet` of 101 layers."""
    return ResNet(num_classes, depth=101, **options)
