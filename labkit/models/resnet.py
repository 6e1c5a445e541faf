"""ResNet: He et al., 2016, "Deep Residual Learning for Image Recognition"."""

import os
from typing import Any

from labkit import Tensor, nn, ops
from labkit.models.pretrained import Source, fill, source_of
from labkit.models.resnet_weights import read_resnet50
from labkit.models.vision_parts import (
    check_sizes,
    conv_bn,
    global_average,
    output_layer,
    round_channels,
    with_options_of,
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
        kernel_size, stride = (3, 1) if small_images else (7, 2)
        self.stem = conv_bn(in_channels, channels, kernel_size, stride)
        self.pool = nn.Identity() if small_images else nn.MaxPool2d(3, 2, "pad", 1)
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

    def zero_branches(self) -> None:
        """Make every branch give 0, by the gamma of its last BatchNorm."""
        for stage in self.stages:
            for block in stage.cells():
                gamma = block.branch[-1].batchnorm.gamma
                gamma.set_data(ops.zeros_like(gamma))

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
        zero_init_residual: Start each block as its shortcut alone (Goyal et al., 2017, "Accurate,
            Large Minibatch SGD"). Otherwise the first gradients grow from block to block, and
            overflow in half precision.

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
        zero_init_residual: bool = True,
    ) -> None:
        super().__init__()
        check_sizes("ResNet", num_classes, in_channels, width)
        checks.one_of("ResNet", "depth", depth, BLOCKS)
        checks.boolean("ResNet", "small_images", small_images)
        self.backbone = ResNetBackbone(depth, in_channels, width, small_images)
        if checks.boolean("ResNet", "zero_init_residual", zero_init_residual):
            self.backbone.zero_branches()
        self.head = output_layer(self.backbone.channels[-1], num_classes)

    def construct(self, x: Tensor) -> Tensor:
        return self.head(global_average(self.backbone(x)[-1]))


@with_options_of(ResNet, "depth")
def resnet18(num_classes: int = 1000, **options: Any) -> ResNet:
    """Return the `ResNet` of 18 layers."""
    return ResNet(num_classes, depth=18, **options)


@with_options_of(ResNet, "depth")
def resnet34(num_classes: int = 1000, **options: Any) -> ResNet:
    """Return the `ResNet` of 34 layers."""
    return ResNet(num_classes, depth=34, **options)


@with_options_of(ResNet, "depth")
def resnet50(
    num_classes: int | None = None, *, pretrained: bool | Source = False, **options: Any
) -> ResNet:
    """Return the `ResNet` of 50 layers, new or with published weights.

    Args:
        num_classes: By default that of the published weights, or else 1000. With another number
            than theirs, the head is new and has yet to be trained.
        pretrained: True for "microsoft/resnet-50" on Hugging Face; or another name there, or a
            folder with `config.json` and `model.safetensors`. Microsoft's weights expect RGB images
            of 224×224, scaled to [0, 1] and normalised with the means (0.485, 0.456, 0.406) and
            the deviations (0.229, 0.224, 0.225).
    """
    if (source := source_of("resnet50", pretrained, "microsoft/resnet-50")) is None:
        return ResNet(1000 if num_classes is None else num_classes, depth=50, **options)
    weights = read_resnet50(source)
    published_classes = len(weights["head.dense.bias"]) if "head.dense.bias" in weights else None
    if num_classes is None:
        num_classes = published_classes
    if num_classes is None:
        raise ValueError(f"resnet50: {os.fspath(source)} has no head, so give 'num_classes'.")
    network = ResNet(num_classes, depth=50, **options)
    if num_classes != published_classes:
        weights |= {f"head.{path}": new for path, new in network.head.parameters_and_names()}
    fill(network, weights, source)
    return network


@with_options_of(ResNet, "depth")
def resnet101(num_classes: int = 1000, **options: Any) -> ResNet:
    """Return the `ResNet` of 101 layers."""
    return ResNet(num_classes, depth=101, **options)
