"""VGG: Simonyan and Zisserman, 2015, "Very Deep Convolutional Networks for Large-Scale Image
Recognition".
"""

from typing import Any

from labkit import Tensor, nn
from labkit.models.vision_parts import (
    check_images,
    check_sizes,
    conv_bn,
    dropout_layer,
    hidden_layer,
    output_layer,
    round_channels,
    with_options_of,
)
from labkit.runtime import checks

STAGE_CHANNELS = (64, 128, 256, 512, 512)
# The convolutions in each stage, by depth: columns A, B, D and E of table 1.
CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


class VGG(nn.Cell):
    """Five stages of 3×3 convolutions, each of which halves the image, then three dense layers.

    Args:
        depth: The number of layers with weights: 11, 13, 16 or 19.
        width: Multiplies the size of every hidden layer.
        dropout: The probability of dropping an output of the two hidden dense layers.
        batch_norm: Normalise after each convolution, which then has no bias.
        image_size: The side of the square images, 32 or more. It sizes the first dense layer.

    >>> from labkit import ops
    >>> vgg11(10, width=0.125, image_size=32)(ops.zeros((4, 3, 32, 32))).shape
    (4, 10)
    """

    def __init__(
        self,
        num_classes: int = 1000,
        *,
        depth: int = 16,
        in_channels: int = 3,
        width: float = 1.0,
        dropout: float = 0.5,
        batch_norm: bool = False,
        image_size: int = 224,
    ) -> None:
        super().__init__()
        check_sizes("VGG", num_classes, in_channels, width)
        counts = CONVOLUTIONS[checks.one_of("VGG", "depth", depth, CONVOLUTIONS)]
        checks.boolean("VGG", "batch_norm", batch_norm)
        self.image_size = checks.integer("VGG", "image_size", image_size, 32)
        self.features = nn.SequentialCell()
        channels = in_channels
        for count, stage_channels in zip(counts, STAGE_CHANNELS, strict=True):
            out_channels = round_channels(stage_channels * width)
            for _ in range(count):
                self.features.append(conv_bn(channels, out_channels, 3, batch_norm=batch_norm))
                channels = out_channels
            self.features.append(nn.MaxPool2d(2, 2))
        self.num_features = channels * (image_size // 32) ** 2
        hidden = round_channels(4096 * width)
        self.hidden = nn.SequentialCell(
            hidden_layer(self.num_features, hidden),
            dropout_layer("VGG", dropout),
            hidden_layer(hidden, hidden),
            dropout_layer("VGG", dropout),
        )
        self.head = output_layer(hidden, num_classes)

    def construct(self, x: Tensor) -> Tensor:
        check_images("VGG", x, self.image_size)
        return self.head(self.hidden(self.features(x).reshape(-1, self.num_features)))


@with_options_of(VGG, "depth")
def vgg11(num_classes: int = 1000, **options: Any) -> VGG:
    """Return the `VGG` of 11 layers."""
    return VGG(num_classes, depth=11, **options)


@with_options_of(VGG, "depth")
def vgg13(num_classes: int = 1000, **options: Any) -> VGG:
    """Return the `VGG` of 13 layers."""
    return VGG(num_classes, depth=13, **options)


@with_options_of(VGG, "depth")
def vgg16(num_classes: int = 1000, **options: Any) -> VGG:
    """Return the `VGG` of 16 layers."""
    return VGG(num_classes, depth=16, **options)


@with_options_of(VGG, "depth")
def vgg19(num_classes: int = 1000, **options: Any) -> VGG:
    """Return the `VGG` of 19 layers."""
    return VGG(num_classes, depth=19, **options)
