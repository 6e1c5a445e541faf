"""Layers that hold other layers: weights with normalisation and activation, and a time wrapper."""

from collections.abc import Callable
from typing import Any

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.layers.activations import LeakyReLU, as_activation
from labkit.layers.base import Layer
from labkit.layers.basic import Dense
from labkit.layers.convolution import Conv2d
from labkit.layers.normalization import BatchNorm1d, BatchNorm2d
from labkit.runtime import checks


class _BnAct(Layer):
    def _add_rest(
        self, has_bn: bool, norm: Callable[[], Any], activation: Any, alpha: float, after_fake: bool
    ) -> None:
        self.has_bn = checks.boolean(self._kind, "has_bn", has_bn)
        self.has_act = activation is not None
        self.after_fake = checks.boolean(self._kind, "after_fake", after_fake)
        if has_bn:
            self.batchnorm = norm()
        is_leaky = isinstance(activation, str) and activation == "leakyrelu"
        self.activation = LeakyReLU(alpha) if is_leaky else as_activation(self._kind, activation)

    def _finish(self, x: Tensor) -> Tensor:
        if self.has_bn:
            x = self.batchnorm(x)
        return self.activation(x) if self.has_act else x


class Conv2dBnAct(_BnAct):
    """`conv`, then `batchnorm` if `has_bn`, then `activation` if there is one.

    `alpha` is the slope of `"leakyrelu"`. `after_fake` only marks the block for quantisation.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | tuple[int, int],
        stride: int | tuple[int, int] = 1,
        pad_mode: str = "same",
        padding: int | tuple[int, int, int, int] = 0,
        dilation: int | tuple[int, int] = 1,
        group: int = 1,
        has_bias: bool = False,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bn: bool = False,
        momentum: float = 0.997,
        eps: float = 1e-5,
        activation: Any = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        window = kernel_size, stride, pad_mode, padding, dilation, group
        self.conv = Conv2d(in_channels, out_channels, *window, has_bias, weight_init, bias_init)
        self._add_rest(
            has_bn, lambda: BatchNorm2d(out_channels, eps, momentum), activation, alpha, after_fake
        )

    def construct(self, x: Tensor) -> Tensor:
        return self._finish(self.conv(x))


class DenseBnAct(_BnAct):
    """As `Conv2dBnAct`, over a layer named `dense`."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bias: bool = True,
        has_bn: bool = False,
        momentum: float = 0.9,
        eps: float = 1e-5,
        activation: Any = None,
        alpha: float = 0.2,
        after_fake: bool = True,
    ) -> None:
        super().__init__()
        self.dense = Dense(in_channels, out_channels, weight_init, bias_init, has_bias)
        self._add_rest(
            has_bn, lambda: BatchNorm1d(out_channels, eps, momentum), activation, alpha, after_fake
        )

    def construct(self, x: Tensor) -> Tensor:
        return self._finish(self.dense(x))


class TimeDistributed(Layer):
    """Apply a layer to each slice along `time_axis`.

    With `reshape_with_axis`, time is merged into that axis and the layer runs once. The time axis
    of the result then lies next to that axis, wherever it was before.
    """

    def __init__(self, layer: Any, time_axis: int, reshape_with_axis: int | None = None) -> None:
        super().__init__()
        self.layer = checks.function(self._kind, "layer", layer, "a Cell or an operator")
        self.time_axis = checks.integer(self._kind, "time_axis", time_axis)
        self.reshape_with_axis = reshape_with_axis
        if reshape_with_axis is not None:
            checks.integer(self._kind, "reshape_with_axis", reshape_with_axis)

    def construct(self, inputs: Tensor) -> Tensor:
        data = self._tensor(inputs)
        if data.dim() < 3:
            self._wrong_shape("with three axes or more", data)
        self._require_axis(data, self.time_axis)
        time = self.time_axis % data.dim()
        if self.reshape_with_axis is not None:
            self._require_axis(data, self.reshape_with_axis)
            return wrap(self._at_once(data, time, self.reshape_with_axis % data.dim()))
        outputs = [self._through_layer(step) for step in data.unbind(time)]
        if outputs[0].dim() < time:
            self._wrong_shape(f"with at least {time} axes", outputs[0], "the layer's output")
        return wrap(torch.stack(outputs, time))

    def _at_once(self, data: torch.Tensor, time: int, other: int) -> torch.Tensor:
        if time == other:
            raise ValueError(f"{self._label}: 'time_axis' and 'reshape_with_axis' must differ.")
        first = other if time > other else other - 1
        data = data.movedim(time, first + (time > other))
        merged = data.flatten(first, first + 1)
        output = self._through_layer(merged)
        if output.shape[first : first + 1] != (merged.shape[first],):
            expected = f"whose axis {first} has size {merged.shape[first]}"
            self._wrong_shape(expected, output, "the layer's output")
        return output.reshape(
            *output.shape[:first], *data.shape[first : first + 2], *output.shape[first + 1 :]
        )

    def _through_layer(self, data: torch.Tensor) -> torch.Tensor:
        return self._tensor(self.layer(wrap(data)), "layer's output")
