"""Cells whose outputs are fake-quantised."""

from collections.abc import Callable
from typing import Any

from labkit import ops
from labkit.core.tensor import Tensor
from labkit.layers.base import Layer
from labkit.quant.observer import QuantConfig, QuantDtype
from labkit.quant.weighted import DEFAULT_CONFIG
from labkit.runtime import checks


def output_observer(
    owner: str,
    config: QuantConfig,
    quant_dtype: QuantDtype = QuantDtype.INT8,
    ema: bool = True,
    ema_decay: float = 0.999,
) -> Any:
    checks.instance(owner, "quant_config", config, QuantConfig)
    observer = config.activation(ema=ema, ema_decay=ema_decay, quant_dtype=quant_dtype)
    # From ±6 a range would need thousands of steps to reach the data, and clip it until then.
    observer._starts_from_data = True
    return observer


class ActQuant(Layer):
    """An activation whose output is fake-quantised; with `fake_before`, its input too.

    >>> from labkit import nn
    >>> layer = ActQuant(nn.ReLU(), quant_dtype=QuantDtype.INT2).set_train()
    >>> print(layer(Tensor([-1.0, 0.8, 3.0])))
    [0. 1. 3.]
    """

    def __init__(
        self,
        activation: Callable[..., Any],
        ema: bool = False,
        ema_decay: float = 0.999,
        fake_before: bool = False,
        quant_config: QuantConfig = DEFAULT_CONFIG,
        quant_dtype: QuantDtype = QuantDtype.INT8,
    ) -> None:
        super().__init__()
        kind, settings = self._kind, (quant_config, quant_dtype, ema, ema_decay)
        self.act = checks.function(kind, "activation", activation, "a Cell, such as nn.ReLU()")
        self.fake_before = checks.boolean(kind, "fake_before", fake_before)
        if fake_before:
            self.fake_quant_act_before = output_observer(kind, *settings)
        self.fake_quant_act = output_observer(kind, *settings)

    def construct(self, x: Tensor) -> Tensor:
        x = self.fake_quant_act_before(x) if self.fake_before else x
        return self.fake_quant_act(self.act(x))

    def get_origin(self) -> Callable[..., Any]:
        """Return the activation, without its rounding."""
        return self.act


class QuantisedOutput(Layer):
    """Any operator or cell, with an observer after it. Integer results pass unchanged."""

    def __init__(self, subcell: Callable[..., Any], observer: Any) -> None:
        super().__init__()
        self.subcell, self.fake_quant_act = subcell, observer

    def construct(self, *inputs: Any, **options: Any) -> Any:
        output = self.subcell(*inputs, **options)
        is_float = isinstance(output, Tensor) and output._data.is_floating_point()
        return self.fake_quant_act(output) if is_float else output


class _Binary(QuantisedOutput):
    _operator: Callable[[], Any]

    def __init__(
        self,
        ema_decay: float = 0.999,
        quant_config: QuantConfig = DEFAULT_CONFIG,
        quant_dtype: QuantDtype = QuantDtype.INT8,
    ) -> None:
        observer = output_observer(self._kind, quant_config, quant_dtype, True, ema_decay)
        super().__init__(type(self)._operator(), observer)


class TensorAddQuant(_Binary):
    """The fake-quantised sum of two tensors."""

    _operator = ops.Add


class MulQuant(_Binary):
    """The fake-quantised product of two tensors."""

    _operator = ops.Mul
