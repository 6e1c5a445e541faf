"""What the image networks are made of.

Every weight is drawn by an explicit rule, so no setting of the context changes a network.
"""

import inspect
from collections.abc import Callable
from typing import TypeVar

from labkit import Tensor, nn
from labkit.common.initializer import HeNormal, Normal
from labkit.runtime import checks

Maker = TypeVar("Maker", bound=Callable[..., nn.Cell])


def with_options_of(network: type, fixed: str) -> Callable[[Maker], Maker]:
    """Show a function's `**options` as the network's keywords, but for the one that it fixes."""

    def sign(maker: Maker) -> Maker:
        signature = inspect.signature(maker)
        *own, _ = signature.parameters.values()
        offered = inspect.signature(network).parameters.values()
        options = [each for each in offered if each.name not in (fixed, *signature.parameters)]
        vars(maker)["__signature__"] = signature.replace(parameters=[*own, *options])
        return maker

    return sign


def conv_bn(
    in_channels: int,
    out_channels: int,
    kernel_size: int,
    stride: int = 1,
    group: int = 1,
    activation: str | None = "relu",
    batch_norm: bool = True,
) -> nn.Conv2dBnAct:
    """Return a convolution that is padded evenly, with BatchNorm or else a bias.

    The weights keep the signal's size: their variance is 2/fan_in before a rectifier, and 1/fan_in
    without one (He et al., 2015, "Delving Deep into Rectifiers").
    """
    return nn.Conv2dBnAct(
        in_channels,
        out_channels,
        kernel_size,
        stride,
        pad_mode="pad",  # "same" would pad only one side of a strided window.
        padding=kernel_size // 2,
        group=group,
        has_bias=not batch_norm,
        weight_init=HeNormal(nonlinearity="relu" if activation else "linear"),
        has_bn=batch_norm,
        momentum=0.9,
        activation=activation,
        alpha=0.1,
    )


def hidden_layer(in_channels: int, out_channels: int, activation: str = "relu") -> nn.DenseBnAct:
    return nn.DenseBnAct(in_channels, out_channels, HeNormal(), activation=activation)


def output_layer(in_channels: int, num_classes: int) -> nn.DenseBnAct:
    """Return the layer that gives the logits. Small weights make all classes equal at first."""
    return nn.DenseBnAct(in_channels, num_classes, Normal(0.01))


def dropout_layer(owner: str, dropout: float) -> nn.Dropout:
    return nn.Dropout(p=checks.number(owner, "dropout", dropout, minimum=0, below=1))


def global_average(x: Tensor) -> Tensor:
    """(N, C, H, W) → (N, C)."""
    return x.mean((2, 3))


def check_sizes(owner: str, num_classes: int, in_channels: int, width: float = 1.0) -> None:
    checks.integer(owner, "num_classes", num_classes, 1)
    checks.integer(owner, "in_channels", in_channels, 1)
    checks.number(owner, "width", width, above=0)


def check_images(owner: str, x: Tensor, size: int) -> None:
    """Refuse images that a network with a fixed input size cannot take."""
    if tuple(x.shape[2:]) != (size, size):
        raise ValueError(checks.complaint(owner, "x", f"of shape (N, C, {size}, {size})", x))


def round_channels(channels: float) -> int:
    """Round to a multiple of 8, as the MobileNets do, but never down by more than a tenth.

    >>> round_channels(32 * 0.75), round_channels(10)
    (24, 16)
    """
    nearest = max(8, int(channels / 8 + 0.5) * 8)
    return nearest if nearest >= 0.9 * channels else nearest + 8
