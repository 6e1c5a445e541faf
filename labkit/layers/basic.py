"""Dense layers, the identity, and clipping by norm."""

from typing import Any, Self

import torch

from labkit.core.initializer import Uniform
from labkit.core.tensor import Tensor, wrap
from labkit.kernels.dense import linear_for
from labkit.kernels.precision import at_least_float32, with_wide_sums
from labkit.layers.activations import as_activation
from labkit.layers.base import Layer, broadcasts_to
from labkit.runtime import checks, dtypes, parallel


class Dense(Layer):
    """activation(x·weightᵀ + bias), over the last axis. `weight` has the shape (out, in).

    >>> Dense(3, 2, weight_init="ones", bias_init="zeros")(Tensor([[1.0, 2.0, 3.0]]))
    Tensor(shape=[1, 2], dtype=Float32, value=[[6., 6.]])
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        activation: Any = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        self.in_channels = checks.integer(self._kind, "in_channels", in_channels, 1)
        self.out_channels = checks.integer(self._kind, "out_channels", out_channels, 1)
        shape = (self.out_channels, self.in_channels)
        self._add_weight_and_bias(shape, weight_init, bias_init, has_bias, dtype)
        self.activation = as_activation(self._kind, activation)
        self.activation_flag = self.activation is not None

    def shard(self, in_strategy: Any) -> Self:
        """Give `matmul` a strategy: ((rows, in), (out, in)). The bias stays whole."""
        self.matmul.shard(in_strategy)
        return self

    def construct(self, x: Tensor) -> Tensor:
        if "matmul" in self.__dict__ and (output := self._in_parts(x)) is not None:
            return output
        return self._applied(x, self.weight._data, None if self.bias is None else self.bias._data)

    def _in_parts(self, x: Tensor) -> Tensor | None:
        if getattr(self.matmul, "in_strategy", None) is None or not parallel.is_automatic():
            return None
        if (data := self._floats(x)).shape[-1:] != (self.in_channels,):
            return None
        output = self.matmul(wrap(data.reshape(-1, self.in_channels)), self.weight)
        output = output.reshape(*data.shape[:-1], self.out_channels)
        output = output if self.bias is None else output + self.bias
        return output if self.activation is None else self.activation(output)

    def _applied(self, x: Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> Tensor:
        data = self._floats(x, weight)
        if not data.dim() or data.shape[-1] != self.in_channels:
            self._wrong_shape(f"whose last axis has size {self.in_channels}", data)
        output = wrap(with_wide_sums(linear_for(data, weight), data, weight, bias))
        return output if self.activation is None else self.activation(output)


class BiDense(Layer):
    """x₁ᵀ·weight[k]·x₂ + bias[k] for each output k. Both start within ±1/√in1_channels."""

    def __init__(
        self,
        in1_channels: int,
        in2_channels: int,
        out_channels: int,
        weight_init: Any = None,
        bias_init: Any = None,
        has_bias: bool = True,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        self.in1_channels = checks.integer(self._kind, "in1_channels", in1_channels, 1)
        self.in2_channels = checks.integer(self._kind, "in2_channels", in2_channels, 1)
        self.out_channels = checks.integer(self._kind, "out_channels", out_channels, 1)
        default = Uniform(in1_channels**-0.5)
        weight, bias = (default if init is None else init for init in (weight_init, bias_init))
        shape = out_channels, in1_channels, in2_channels
        self._add_weight_and_bias(shape, weight, bias, has_bias, dtype)

    def construct(self, input1: Tensor, input2: Tensor) -> Tensor:
        weight = self.weight._data
        first, second = (
            self._floats(input1, weight, "input1"),
            self._floats(input2, weight, "input2"),
        )
        if first.shape[-1:] != (self.in1_channels,):
            self._wrong_shape(f"whose last axis has size {self.in1_channels}", first, "input1")
        if second.shape != (shape := (*first.shape[:-1], self.in2_channels)):
            self._wrong_shape(f"of shape {shape}", second, "input2")
        output = torch.einsum("...i,kij,...j->...k", first, weight, second)
        return wrap(output if self.bias is None else output + self.bias._data)


class Identity(Layer):
    """Return the input. It takes any arguments and ignores them, so it can replace any layer."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def construct(self, x: Tensor) -> Tensor:
        return x


class ClipByNorm(Layer):
    """x·clip_norm / max(‖x‖₂, clip_norm), in float32 or better.

    Args:
        axis: The axis or axes to take norms along; by default all.

    >>> print(ClipByNorm()(Tensor([6.0, 8.0]), Tensor(5.0)))
    [3. 4.]
    """

    def __init__(self, axis: int | tuple[int, ...] | list[int] | None = None) -> None:
        super().__init__()
        listed = () if axis is None else axis if isinstance(axis, tuple | list) else (axis,)
        self.axis = tuple(checks.integer(self._kind, "axis", each) for each in listed)

    def construct(self, x: Tensor, clip_norm: Tensor | float) -> Tensor:
        data = self._floats(x)
        for axis in self.axis:
            self._require_axis(data, axis)
        data = at_least_float32(data)
        if isinstance(clip_norm, int | float):
            limit = data.new_full((), checks.number(self._label, "clip_norm", clip_norm, above=0))
        else:
            limit = self._floats(clip_norm, role="clip_norm").to(data.dtype)
        if limit.numel() == 1:
            limit = limit.reshape(())
        elif not broadcasts_to(limit, data):
            self._wrong_shape(f"that broadcasts to {tuple(data.shape)}", limit, "clip_norm")
        norm = torch.linalg.vector_norm(data, dim=self.axis or None, keepdim=True)
        return wrap(data * (limit / torch.maximum(norm, limit)))
