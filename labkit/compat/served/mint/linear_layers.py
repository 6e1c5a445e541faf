"""The cells of `mint.nn` that multiply by weights, or look them up."""

import math
from typing import Any

from labkit.compat.served.mint import functional
from labkit.core.initializer import Normal, Uniform
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.layers.base import Layer
from labkit.runtime import checks, dtypes, strictness

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose2d", "Embedding", "Linear", "PReLU"]

F: Any = functional


class _Affine(Layer):
    def _add_weights(
        self,
        shape: tuple[int, ...],
        outputs: int,
        bias: bool,
        dtype: Any,
        inits: tuple[Any, Any] = (None, None),
    ) -> None:
        """These start from U(±1/√fan_in) in either profile."""
        rule = Uniform(1 / math.sqrt(math.prod(shape[1:])))
        weight_init, bias_init = (rule if each is None else each for each in inits)
        dtype = dtype or dtypes.float32
        self.has_bias = checks.boolean(self._kind, "bias", bias)
        self.weight = self._parameter("weight_init", weight_init, shape, dtype, "weight")
        self.bias = (
            self._parameter("bias_init", bias_init, (outputs,), dtype, "bias") if bias else None
        )


class Linear(_Affine):
    """x·weightᵀ + bias."""

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        weight_init: Any = None,
        bias_init: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        self.in_features = checks.integer(self._kind, "in_features", in_features, 1)
        self.out_features = checks.integer(self._kind, "out_features", out_features, 1)
        shape = self.out_features, self.in_features
        self._add_weights(shape, self.out_features, bias, dtype, (weight_init, bias_init))

    def construct(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight, self.bias)


class _Convolution(_Affine):
    _axes: int
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        dtype: Any = None,
    ) -> None:
        super().__init__()
        kind = self._kind
        self.in_channels = checks.integer(kind, "in_channels", in_channels, 1)
        self.out_channels = checks.integer(kind, "out_channels", out_channels, 1)
        self.groups = checks.integer(kind, "groups", groups, 1)
        if in_channels % groups or out_channels % groups:
            expected = f"a divisor of {in_channels} and of {out_channels}"
            raise ValueError(checks.complaint(kind, "groups", expected, groups))
        self.kernel_size = self._for_each_axis("kernel_size", kernel_size, 1)
        self.stride = self._for_each_axis("stride", stride, 1)
        self.dilation = self._for_each_axis("dilation", dilation, 1)
        self.output_padding = (0,) * self._axes
        modes = ("zeros",) if self.transposed else ("zeros", "reflect", "replicate", "circular")
        self.padding_mode = checks.one_of(kind, "padding_mode", padding_mode, modes)
        self.padding: Any
        if isinstance(padding, str) and not self.transposed:
            words = ("valid", "same") if max(self.stride) == 1 else ("valid",)
            self.padding = checks.one_of(kind, f"padding, with stride {stride},", padding, words)
        else:
            self.padding = self._for_each_axis("padding", padding, 0)
        rows, columns = (
            (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        )
        self._add_weights((rows, columns // groups, *self.kernel_size), out_channels, bias, dtype)

    def construct(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = F.pad(input, self._margins(), self.padding_mode), 0
        convolve = getattr(F, f"conv{self._axes}d")
        return convolve(
            input, self.weight, self.bias, self.stride, padding, self.dilation, self.groups
        )

    def _for_each_axis(self, name: str, value: Any, minimum: int) -> tuple[int, ...]:
        is_single = isinstance(value, tuple | list) and len(value) == 1
        return checks.int_tuple(
            self._kind, name, value[0] if is_single else value, self._axes, minimum
        )

    def _margins(self) -> list[int]:
        """Return the padding as `pad` takes it, from the last axis on."""
        if self.padding == "same":
            totals = [d * (k - 1) for d, k in zip(self.dilation, self.kernel_size, strict=True)]
        else:
            totals = [0] * self._axes if self.padding == "valid" else [2 * p for p in self.padding]
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]


class Conv1d(_Convolution):
    """A convolution of (N, C, L) sequences, with torch's arguments."""

    _axes = 1


class Conv2d(_Convolution):
    """A convolution of (N, C, H, W) images, with torch's arguments."""

    _axes = 2


class Conv3d(_Convolution):
    """A convolution of (N, C, D, H, W) volumes, with torch's arguments."""

    _axes = 3


class ConvTranspose2d(_Convolution):
    """The transpose of `Conv2d`. A call may choose the `output_size`, within one stride."""

    _axes = 2
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: Any = 0,
        output_padding: Any = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Any = 1,
        padding_mode: str = "zeros",
        dtype: Any = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *window, groups, bias, padding_mode, dtype)
        self.output_padding = self._for_each_axis("output_padding", output_padding, 0)

    def construct(self, input: Tensor, output_size: Any = None) -> Tensor:
        extra = self.output_padding if output_size is None else self._beyond(input, output_size)
        return F.conv_transpose2d(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups,
            self.dilation,
        )  # fmt: skip

    def _beyond(self, input: Tensor, output_size: Any) -> tuple[int, ...]:
        """Return by how much a wanted size exceeds the smallest one."""
        axes = input.shape[-2:], self.stride, self.padding, self.dilation, self.kernel_size
        least = [(n - 1) * s - 2 * p + d * (k - 1) + 1 for n, s, p, d, k in zip(*axes, strict=True)]
        extra = tuple(size - low for size, low in zip(output_size[-2:], least, strict=True))
        if not all(0 <= each < step for each, step in zip(extra, self.stride, strict=True)):
            expected = f"at least {tuple(least)}, and less than one stride more"
            raise ValueError(checks.complaint(self._label, "output_size", expected, output_size))
        return extra


class Embedding(Layer):
    """A table of vectors. The row `padding_idx` starts as zeros, and gets no gradient."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        max_norm: float | None = None,
        norm_type: float = 2.0,
        scale_grad_by_freq: bool = False,
        sparse: bool = False,
        _weight: Tensor | None = None,
        _freeze: bool = False,
        dtype: Any = None,
    ) -> None:
        super().__init__()
        kind = self._kind
        self.sparse = checks.one_of(kind, "sparse", checks.boolean(kind, "sparse", sparse), [False])
        self.num_embeddings = count = checks.integer(kind, "num_embeddings", num_embeddings, 0)
        self.embedding_dim = checks.integer(kind, "embedding_dim", embedding_dim, 0)
        if padding_idx is not None:
            checks.integer(kind, "padding_idx", padding_idx, -count, count - 1)
        norms = {"max_norm": max_norm, "norm_type": norm_type}
        for name, value in norms.items():
            if value is not None:
                checks.number(kind, name, value)
        strictness.floats(kind, **norms)
        self.padding_idx, self.max_norm, self.norm_type = padding_idx, max_norm, norm_type
        self.scale_grad_by_freq = checks.boolean(kind, "scale_grad_by_freq", scale_grad_by_freq)
        self.dtype = dtype or dtypes.float32
        init, dtype = (Normal(1.0), self.dtype) if _weight is None else (_weight, _weight.dtype)
        self.weight = self._parameter("_weight", init, (count, embedding_dim), dtype, "weight")
        self.weight.requires_grad = not _freeze
        if _weight is None and padding_idx is not None:
            self.weight[padding_idx] = 0

    def construct(self, input: Tensor) -> Tensor:
        options = self.padding_idx, self.max_norm, self.norm_type, self.scale_grad_by_freq
        return F.embedding(input, self.weight, *options)


class PReLU(Layer):
    """A leaky ReLU whose slope is learnt: one slope, or one for each channel."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, dtype: Any = None) -> None:
        super().__init__()
        shape = (checks.integer(self._kind, "num_parameters", num_parameters, 1),)
        self.weight: Parameter = self._parameter(
            "init", init, shape, dtype or dtypes.float32, "weight"
        )

    def construct(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)
