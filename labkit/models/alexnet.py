"""AlexNet: Krizhevsky et al., 2012, "ImageNet Classification with Deep Convolutional Neural
Networks".
"""

from labkit import Tensor, nn
from labkit.common.initializer import HeNormal
from labkit.models.vision_parts import (
    check_images,
    check_sizes,
    conv_bn,
    dropout_layer,
    hidden_layer,
    output_layer,
    round_channels,
)
from labkit.runtime import checks


class AlexNet(nn.Cell):
    """AlexNet in one column, without local response normalisation.

    That is the form of Krizhevsky, 2014, "One Weird Trick for Parallelizing Convolutional Neural
    Networks", with 256 channels in the fourth layer, as torchvision has it.

    Args:
        width: Multiplies the size of every hidden layer.
        dropout: The probability of dropping an input of the two hidden dense layers.
        image_size: The side of the square images, 63 or more. It sizes the first dense layer.

    >>> from labkit import ops
    >>> AlexNet(10, width=0.125, image_size=64)(ops.zeros((4, 3, 64, 64))).shape
    (4, 10)
    """

    def __init__(
        self,
        num_classes: int = 1000,
        *,
        in_channels: int = 3,
        width: float = 1.0,
        dropout: float = 0.5,
        image_size: int = 224,
    ) -> None:
        super().__init__()
        check_sizes("AlexNet", num_classes, in_channels, width)
        self.image_size = checks.integer("AlexNet", "image_size", image_size, 63)
        c1, c2, c3, c4, hidden = (round_channels(c * width) for c in (64, 192, 384, 256, 4096))
        self.features = nn.SequentialCell(
            nn.Conv2dBnAct(
                in_channels,
                c1,
                11,
                4,
                "pad",
                2,
                has_bias=True,
                weight_init=HeNormal(),
                activation="relu",
            ),
            nn.MaxPool2d(3, 2),
            conv_bn(c1, c2, 5, batch_norm=False),
            nn.MaxPool2d(3, 2),
            conv_bn(c2, c3, 3, batch_norm=False),
            conv_bn(c3, c4, 3, batch_norm=False),
            conv_bn(c4, c4, 3, batch_norm=False),
            nn.MaxPool2d(3, 2),
        )
        side = (image_size - 31) // 32  # What the strides leave of the image.
        self.num_features = c4 * side * side
        self.hidden = nn.SequentialCell(
            dropout_layer("AlexNet", dropout),
            hidden_layer(self.num_features, hidden),
            dropout_layer("AlexNet", dropout),
            hidden_layer(hidden, hidden),
        )
        self.head = output_layer(hidden, num_classes)

    def construct(self, x: Tensor) -> Tensor:
        check_images("AlexNet", x, self.image_size)
        return self.head(self.hidden(self.features(x).reshape(-1, self.num_features)))
