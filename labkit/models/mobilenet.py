"""MobileNetV2 and V3.

Sandler et al., 2018, "MobileNetV2: Inverted Residuals and Linear Bottlenecks".
Howard et al., 2019, "Searching for MobileNetV3".
"""

from typing import Any

from labkit import Tensor, nn
from labkit.models.vision_parts import (
    check_sizes,
    conv_bn,
    dropout_layer,
    global_average,
    hidden_layer,
    output_layer,
    round_channels,
    with_options_of,
)
from labkit.runtime import checks

# Table 2 of V2: expansion factor, output channels, blocks, the first block's stride.
V2_STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)
# Tables 1 and 2 of V3: kernel, expanded channels, output channels, gate, activation, stride.
V3_BLOCKS = {
    "large": (
        (3, 16, 16, False, "relu", 1),
        (3, 64, 24, False, "relu", 2),
        (3, 72, 24, False, "relu", 1),
        (5, 72, 40, True, "relu", 2),
        (5, 120, 40, True, "relu", 1),
        (5, 120, 40, True, "relu", 1),
        (3, 240, 80, False, "hswish", 2),
        (3, 200, 80, False, "hswish", 1),
        (3, 184, 80, False, "hswish", 1),
        (3, 184, 80, False, "hswish", 1),
        (3, 480, 112, True, "hswish", 1),
        (3, 672, 112, True, "hswish", 1),
        (5, 672, 160, True, "hswish", 2),
        (5, 960, 160, True, "hswish", 1),
        (5, 960, 160, True, "hswish", 1),
    ),
    "small": (
        (3, 16, 16, True, "relu", 2),
        (3, 72, 24, False, "relu", 2),
        (3, 88, 24, False, "relu", 1),
        (5, 96, 40, True, "hswish", 2),
        (5, 240, 40, True, "hswish", 1),
        (5, 240, 40, True, "hswish", 1),
        (5, 120, 48, True, "hswish", 1),
        (5, 144, 48, True, "hswish", 1),
        (5, 288, 96, True, "hswish", 2),
        (5, 576, 96, True, "hswish", 1),
        (5, 576, 96, True, "hswish", 1),
    ),
}
V3_HIDDEN = {"large": 1280, "small": 1024}


class SqueezeExcite(nn.Cell):
    """Scale each channel by a gate in [0, 1], computed from the means of all channels."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        squeezed = round_channels(channels / 4)
        self.squeeze = conv_bn(channels, squeezed, 1, batch_norm=False)
        self.excite = conv_bn(squeezed, channels, 1, activation="hsigmoid", batch_norm=False)

    def construct(self, x: Tensor) -> Tensor:
        return x * self.excite(self.squeeze(x.mean((2, 3), keep_dims=True)))


class InvertedResidual(nn.Cell):
    """Expand, filter each channel by itself, and project back; add the input if the shape is kept.

    The projection has no activation, which in so few channels would destroy information.
    """

    def __init__(
        self,
        in_channels: int,
        expanded: int,
        out_channels: int,
        stride: int,
        kernel_size: int = 3,
        activation: str = "relu6",
        has_gate: bool = False,
    ) -> None:
        super().__init__()
        self.branch = nn.SequentialCell()
        if expanded != in_channels:
            self.branch.append(conv_bn(in_channels, expanded, 1, activation=activation))
        self.branch.append(
            conv_bn(expanded, expanded, kernel_size, stride, group=expanded, activation=activation)
        )
        if has_gate:
            self.branch.append(SqueezeExcite(expanded))
        self.branch.append(conv_bn(expanded, out_channels, 1, activation=None))
        self.has_shortcut = stride == 1 and in_channels == out_channels

    def construct(self, x: Tensor) -> Tensor:
        return x + self.branch(x) if self.has_shortcut else self.branch(x)


class MobileNetV2(nn.Cell):
    """MobileNetV2, for images of any size.

    Args:
        width: Multiplies the channels of every hidden layer; but the last never narrows.
        dropout: The probability of dropping an input of the head.

    >>> from labkit import ops
    >>> MobileNetV2(10, width=0.25)(ops.zeros((4, 3, 32, 32))).shape
    (4, 10)
    """

    def __init__(
        self,
        num_classes: int = 1000,
        *,
        in_channels: int = 3,
        width: float = 1.0,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        check_sizes("MobileNetV2", num_classes, in_channels, width)
        channels = round_channels(32 * width)
        self.features = nn.SequentialCell(conv_bn(in_channels, channels, 3, 2, activation="relu6"))
        for expansion, stage_channels, count, first_stride in V2_STAGES:
            out_channels = round_channels(stage_channels * width)
            for stride in [first_stride] + [1] * (count - 1):
                self.features.append(
                    InvertedResidual(channels, channels * expansion, out_channels, stride)
                )
                channels = out_channels
        last = round_channels(1280 * max(1.0, width))
        self.features.append(conv_bn(channels, last, 1, activation="relu6"))
        self.dropout = dropout_layer("MobileNetV2", dropout)
        self.head = output_layer(last, num_classes)

    def construct(self, x: Tensor) -> Tensor:
        return self.head(self.dropout(global_average(self.features(x))))


class MobileNetV3(nn.Cell):
    """MobileNetV3, for images of any size: V2's blocks with gates and the hard swish.

    Args:
        variant: `"large"` or `"small"`.
        width: Multiplies the channels of every hidden layer.
        dropout: The probability of dropping an input of the head.

    >>> from labkit import ops
    >>> mobilenet_v3_small(10, width=0.5)(ops.zeros((4, 3, 32, 32))).shape
    (4, 10)
    """

    def __init__(
        self,
        num_classes: int = 1000,
        *,
        variant: str = "large",
        in_channels: int = 3,
        width: float = 1.0,
        dropout: float = 0.2,
    ) -> None:
        super().__init__()
        check_sizes("MobileNetV3", num_classes, in_channels, width)
        checks.one_of("MobileNetV3", "variant", variant, V3_BLOCKS)
        channels = round_channels(16 * width)
        self.features = nn.SequentialCell(conv_bn(in_channels, channels, 3, 2, activation="hswish"))
        for kernel_size, expanded, out_channels, has_gate, activation, stride in V3_BLOCKS[variant]:
            expanded, out_channels = (round_channels(c * width) for c in (expanded, out_channels))
            self.features.append(
                InvertedResidual(
                    channels, expanded, out_channels, stride, kernel_size, activation, has_gate
                )
            )
            channels = out_channels
        self.features.append(conv_bn(channels, 6 * channels, 1, activation="hswish"))
        hidden = round_channels(V3_HIDDEN[variant] * width)
        self.hidden = hidden_layer(6 * channels, hidden, "hswish")
        self.dropout = dropout_layer("MobileNetV3", dropout)
        self.head = output_layer(hidden, num_classes)

    def construct(self, x: Tensor) -> Tensor:
        return self.head(self.dropout(self.hidden(global_average(self.features(x)))))


@with_options_of(MobileNetV3, "variant")
def mobilenet_v3_large(num_classes: int = 1000, **options: Any) -> MobileNetV3:
    """Return the large `MobileNetV3`."""
    return MobileNetV3(num_classes, variant="large", **options)


@with_options_of(MobileNetV3, "variant")
def mobilenet_v3_small(num_classes: int = 1000, **options: Any) -> MobileNetV3:
    """Return the small `MobileNetV3`."""
    return MobileNetV3(num_classes, variant="small", **options)
