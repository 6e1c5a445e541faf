"""Convolutions and dense layers whose weights are fake-quantised."""

from typing import Any

import torch

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, wrap
from labkit.layers.base import Layer
from labkit.layers.basic import Dense
from labkit.layers.convolution import Conv2d
from labkit.layers.normalization import BatchNorm2d
from labkit.quant.observer import QuantConfig, QuantDtype
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import is_served

DEFAULT_CONFIG = QuantConfig()
NEVER = 10_000_000  # Steps.
Weights = tuple[torch.Tensor, torch.Tensor | None]


class QuantisedWeights(Layer):
    """With training off, such a layer is `_with_weights` of its rounded `_weights_to_deploy`."""

    fake = True

    def construct(self, x: Tensor) -> Tensor:
        weight, bias = self._weights_to_deploy()
        return self._with_weights(x, self._rounded(weight), bias)

    def _weights_to_deploy(self) -> Weights:
        return self.weight._data, None if self.bias is None else self.bias._data

    def _with_weights(self, x: Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> Tensor:
        return self._applied(x, weight, bias)

    def _rounded(self, weight: torch.Tensor) -> torch.Tensor:
        return self.fake_quant_weight(wrap(weight))._data if self.fake else weight

    def _add_observer(self, config: QuantConfig, quant_dtype: QuantDtype) -> None:
        checks.instance(self._kind, "quant_config", config, QuantConfig)
        self.fake_quant_weight = config.weight(
            ema=False, channel_axis=0, num_channels=self.out_channels, quant_dtype=quant_dtype
        )
        self.fake_quant_weight._observes_weights = True


class DenseQuant(QuantisedWeights, Dense):
    """`Dense` with a fake-quantised weight. The bias and the output stay as they are.

    >>> layer = DenseQuant(2, 1, Tensor([[0.4, 3.0]]), quant_dtype=QuantDtype.INT2)
    >>> print(layer(Tensor([[1.0, 1.0]])))
    [[3.]]
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        has_bias: bool = True,
        activation: Any = None,
        quant_config: QuantConfig = DEFAULT_CONFIG,
        quant_dtype: QuantDtype = QuantDtype.INT8,
    ) -> None:
        super().__init__(in_channels, out_channels, weight_init, bias_init, has_bias, activation)
        self._add_observer(quant_config, quant_dtype)


class Conv2dQuant(QuantisedWeights, Conv2d):
    """`Conv2d` with a fake-quantised weight."""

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
        quant_config: QuantConfig = DEFAULT_CONFIG,
        quant_dtype: QuantDtype = QuantDtype.INT8,
    ) -> None:
        window = kernel_size, stride, pad_mode, padding, dilation, group
        super().__init__(in_channels, out_channels, *window, has_bias, weight_init, bias_init)
        self._add_observer(quant_config, quant_dtype)


class Conv2dBnWithoutFoldQuant(Conv2dQuant):
    """`Conv2dQuant`, and then its part `batchnorm`, which is not quantised."""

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
        eps: float = 1e-5,
        momentum: float = 0.997,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        quant_config: QuantConfig = DEFAULT_CONFIG,
        quant_dtype: QuantDtype = QuantDtype.INT8,
    ) -> None:
        window = kernel_size, stride, pad_mode, padding, dilation, group
        weights = has_bias, weight_init, bias_init
        super().__init__(in_channels, out_channels, *window, *weights, quant_config, quant_dtype)
        self.batchnorm = BatchNorm2d(out_channels, eps, momentum)

    def _with_weights(self, x: Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> Tensor:
        return self.batchnorm(self._applied(x, weight, bias))


class Conv2dBnFoldQuant(Conv2dQuant):
    """A convolution and BatchNorm, quantised as the one convolution that they are deployed as.

    What is rounded is weight·gamma/√(moving_variance + eps). While training, the output is still
    normalised by the batch's statistics, which a second, unrounded convolution gives
    (Krishnamoorthi 2018, section 3.2.2).

    Args:
        fake: False turns the rounding off.
        freeze_bn: After so many training calls, the moving statistics are used, and stay put.
    """

    _convolves_twice = True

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
        eps: float = 1e-5,
        momentum: float = 0.997,
        has_bias: bool = False,
        weight_init: Any = "normal",
        bias_init: Any = "zeros",
        beta_init: Any = "zeros",
        gamma_init: Any = "ones",
        mean_init: Any = "zeros",
        var_init: Any = "ones",
        fake: bool = True,
        quant_config: QuantConfig = DEFAULT_CONFIG,
        quant_dtype: QuantDtype = QuantDtype.INT8,
        freeze_bn: int | None = None,
    ) -> None:
        window = kernel_size, stride, pad_mode, padding, dilation, group
        weights = has_bias, weight_init, bias_init
        super().__init__(in_channels, out_channels, *window, *weights, quant_config, quant_dtype)
        kind, shape = self._kind, (out_channels,)
        self.eps = checks.number(kind, "eps", eps, above=0)
        self.momentum = checks.number(kind, "momentum", momentum, minimum=0, maximum=1)
        self.fake = checks.boolean(kind, "fake", fake)
        if freeze_bn is None:
            freeze_bn = 100_000 if self._convolves_twice else NEVER
        self.freeze_bn = checks.integer(kind, "freeze_bn", freeze_bn, 0)
        for name, argument, init in (
            ("gamma", "gamma_init", gamma_init),
            ("beta", "beta_init", beta_init),
            ("moving_mean", "mean_init", mean_init),
            ("moving_variance", "var_init", var_init),
        ):
            setattr(self, name, self._parameter(argument, init, shape, dtypes.float32, name))
        self.moving_mean.requires_grad = self.moving_variance.requires_grad = False
        self.step = Parameter(Tensor([0], dtypes.int32), "step", False)

    def construct(self, x: Tensor) -> Tensor:
        if not self._uses_the_batch():
            return super().construct(x)
        weight, bias = super()._weights_to_deploy()
        output = self._applied(x, self._rounded_as_if_folded().to(weight.dtype), bias)._data
        measured = self._applied(x, weight, bias)._data if self._convolves_twice else output
        mean, variance = self._statistics(measured.to(self.gamma._leaf.dtype))
        gain = self.gamma._stored * (variance + self.eps).rsqrt()
        shift = self.beta._stored - mean * gain
        return wrap(shift[:, None, None].addcmul(output, gain[:, None, None]).to(output.dtype))

    def _uses_the_batch(self) -> bool:
        return self.training and self.freeze_bn > 0

    def _gain(self) -> torch.Tensor:
        return self.gamma._stored * (self.moving_variance._stored + self.eps).rsqrt()

    def _weights_to_deploy(self) -> Weights:
        gain, mean, dtype = self._gain(), self.moving_mean._stored, self.weight._data.dtype
        bias = self.beta._stored - gain * (mean if self.bias is None else mean - self.bias._stored)
        return (self.weight._stored * gain[:, None, None, None]).to(dtype), bias.to(dtype)

    def _rounded_as_if_folded(self) -> torch.Tensor:
        weight, gain = self.weight._stored, self._gain().detach()[:, None, None, None]
        is_off = gain == 0  # A gamma that starts at 0 needs an output to learn from.
        return torch.where(is_off, weight, self._rounded(weight * gain) / (gain + is_off))

    def _statistics(self, batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the mean and variance to normalise by, and move the stored ones until frozen."""
        is_frozen = self.step._leaf.add_(1) > self.freeze_bn
        mean = batch.mean((0, 2, 3))
        variance = (batch - mean[:, None, None]).square().mean((0, 2, 3))
        count = batch.numel() // self.out_channels
        stored = self.moving_mean._leaf.detach(), self.moving_variance._leaf.detach()
        if count == 1 and not is_served():  # One value has no variance.
            return stored[0].clone(), stored[1].clone()
        for old, seen in zip(stored, (mean, variance * count / max(count - 1, 1)), strict=True):
            new = old.lerp(seen.detach(), 1 - self.momentum)
            old.copy_(torch.where(is_frozen | ~new.isfinite(), old, new))
        return torch.where(is_frozen, stored[0], mean), torch.where(is_frozen, stored[1], variance)


class Conv2dBnFoldQuantOneConv(Conv2dBnFoldQuant):
    """`Conv2dBnFoldQuant` at about half the cost: the statistics are those of its own output."""

    _convolves_twice = False
