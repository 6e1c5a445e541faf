"""MindSpore's backward kernels, which hand-written `bprop` methods call.

x is the forward input, y the forward output, and dy the gradient that arrives at y. MindSpore
orders them differently from one operator to the next.
"""

from collections.abc import Callable
from typing import Any

import torch

from labkit.kernels import interpolation
from labkit.kernels.bounds import for_reading, nan_where
from labkit.kernels.reductions import Pair
from labkit.kernels.windows import convolve
from labkit.ops.array import slices
from labkit.ops.base import Operator
from labkit.ops.image import detection
from labkit.ops.inputs import Floats, Inexact, Integers, Ints, Reals
from labkit.ops.nn import activations, convolution, losses, normalization, pooling
from labkit.ops.nn.geometry import is_channels_last
from labkit.ops.requirements import require_rank, require_shape
from labkit.runtime.devices import widened

_Formula = Callable[..., torch.Tensor]
_Gradients = tuple[torch.Tensor, ...]


def _pulled_back(forward: _Formula, dy: torch.Tensor, *inputs: torch.Tensor) -> _Gradients:
    if not dy.is_floating_point():
        found = _pulled_back(forward, widened(dy), *map(widened, inputs))
        return tuple(each.to(dy.dtype) for each in found)
    is_recorded = torch.is_grad_enabled() and any(each.requires_grad for each in (dy, *inputs))
    return torch.autograd.functional.vjp(forward, inputs, dy, is_recorded)[1]


def _elementwise(name: str, order: str, formula: _Formula) -> type[Operator]:
    """Make an operator whose two inputs have one shape."""

    def compute(self: Operator, first: Reals, second: Reals) -> torch.Tensor:
        require_shape(name, order.split(", ")[1], second, *first.shape)
        return formula(first, second)

    if name in _TAKE_COMPLEX:
        compute.__annotations__.update(first=Inexact, second=Inexact)
    summary = f"The gradient of `{name.removesuffix('Grad')}`, from ({order})."
    return type(name, (Operator,), {"compute": compute, "__doc__": summary, "__module__": __name__})


def _through(activation: type[Operator]) -> _Formula:
    forward = activation()
    return lambda dy, x: _pulled_back(lambda free: forward(free)._data, dy, x)[0]


_TAKE_COMPLEX = ("SigmoidGrad", "TanhGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad")

ReluGrad = _elementwise("ReluGrad", "dy, x", lambda dy, x: dy.masked_fill(x <= 0, 0))
ReluGradV2 = _elementwise("ReluGradV2", "dy, mask", lambda dy, mask: dy.masked_fill(mask == 0, 0))
ReLU6Grad = _elementwise("ReLU6Grad", "dy, x", _through(activations.ReLU6))
SoftplusGrad = _elementwise("SoftplusGrad", "dy, x", lambda dy, x: dy * x.sigmoid())
HSwishGrad = _elementwise("HSwishGrad", "dy, x", _through(activations.HSwish))
HSigmoidGrad = _elementwise("HSigmoidGrad", "dy, x", _through(activations.HSigmoid))
FastGeLUGrad = _elementwise("FastGeLUGrad", "dy, x", _through(activations.FastGeLU))
EluGrad = _elementwise("EluGrad", "dy, y", lambda dy, y: dy * (y.clamp_max(0) + 1))
SigmoidGrad = _elementwise("SigmoidGrad", "y, dy", lambda y, dy: dy * (y * (1 - y)).conj())
TanhGrad = _elementwise("TanhGrad", "y, dy", lambda y, dy: dy * (1 - y * y).conj())
SqrtGrad = _elementwise("SqrtGrad", "y, dy", lambda y, dy: dy / (2 * y).conj())
RsqrtGrad = _elementwise("RsqrtGrad", "y, dy", lambda y, dy: dy * (y**3).conj() / -2)
ReciprocalGrad = _elementwise("ReciprocalGrad", "y, dy", lambda y, dy: -dy * (y * y).conj())
InvGrad = _elementwise("InvGrad", "y, dy", lambda y, dy: -dy * y * y)
AbsGrad = _elementwise("AbsGrad", "x, dy", lambda x, dy: dy * x.sign())
ACosGrad = _elementwise("ACosGrad", "x, dy", lambda x, dy: -dy * (1 - x * x).rsqrt())
AsinGrad = _elementwise("AsinGrad", "x, dy", lambda x, dy: dy * (1 - x * x).rsqrt())
AtanGrad = _elementwise("AtanGrad", "x, dy", lambda x, dy: dy / (1 + x * x))
AcoshGrad = _elementwise("AcoshGrad", "y, dy", lambda y, dy: dy / y.sinh())
AsinhGrad = _elementwise("AsinhGrad", "y, dy", lambda y, dy: dy / y.cosh())


class GeLUGrad(Operator):
    """The gradient of `GeLU`. It does not depend on y."""

    def compute(self, dy: Floats, x: Floats, y: Floats) -> torch.Tensor:
        return torch.ops.aten.gelu_backward(dy, x, approximate="tanh")


class PReLUGrad(Operator):
    """The gradients of `PReLU` for x and the weight."""

    def compute(self, dy: Floats, x: Floats, weight: Floats) -> _Gradients:
        return _pulled_back(torch.prelu, dy, x, weight)


class LogSoftmaxGrad(Operator):
    """The gradient of `LogSoftmax`."""

    axis: int = -1

    def compute(self, y: Floats, dy: Floats) -> torch.Tensor:
        return dy - y.exp() * dy.sum(self.axis, keepdim=True)


class BiasAddGrad(Operator):
    """The gradient of `BiasAdd` for the bias."""

    data_format: str = "NCHW"

    def compute(self, dy: Reals) -> torch.Tensor:
        require_rank(self.name, "dy", dy, 2, 3, 4, 5)
        axes = 3 if self.data_format == "NCDHW" else 2
        channels = -1 if is_channels_last(self.name, self.data_format, axes) else 1
        return dy.movedim(channels, 0).flatten(1).sum(1, dtype=dy.dtype)


class DropoutGrad(Operator):
    """The gradient of `Dropout`."""

    keep_prob: float = 0.5

    def compute(self, dy: Floats, mask: torch.Tensor) -> torch.Tensor:
        return dy * mask.to(dy.dtype) / self.keep_prob


class _Choosing(Operator):
    grad_x: bool = True
    grad_y: bool = True

    def _shares(
        self, is_x: torch.Tensor, x: torch.Tensor, y: torch.Tensor, dz: torch.Tensor
    ) -> Pair:
        half = dz / 2 if dz.is_floating_point() else dz.div(2, rounding_mode="trunc")
        to_x = torch.where(x == y, half, dz.masked_fill(~is_x, 0)).sum_to_size(x.shape).to(dz.dtype)
        to_y = torch.where(x == y, half, dz.masked_fill(is_x, 0)).sum_to_size(y.shape).to(dz.dtype)
        return to_x * self.grad_x, to_y * self.grad_y


class MinimumGrad(_Choosing):
    """The gradients of `Minimum`. A tie is shared, and a gradient that is not asked for is 0."""

    def compute(self, x: Reals, y: Reals, grads: Reals) -> Pair:
        return self._shares(x < y, x, y, grads)


class MaximumGrad(_Choosing):
    """The gradients of `Maximum`. A tie is shared, and a gradient that is not asked for is 0."""

    def compute(self, x: Reals, y: Reals, grads: Reals) -> Pair:
        return self._shares(x > y, x, y, grads)


class Conv2DBackpropFilter(convolution.Conv2DBackpropInput):
    """The gradient of `Conv2D` for a weight of shape `filter_size`."""

    def compute(self, dy: Floats, x: Floats, filter_size: Ints) -> torch.Tensor:
        def forward(weight: torch.Tensor) -> torch.Tensor:
            images, kernels = self._channels_first("x", x), self._kernels(weight, "K", "C")
            return self._in_data_format(convolve(images, self._window, kernels, None, self.group))

        return _pulled_back(forward, dy, x.new_zeros(filter_size))[0]


class MaxPoolGrad(pooling.MaxPool):
    """The gradient of `MaxPool`. It does not depend on y."""

    def compute(self, x: Floats, y: Floats, dy: Floats) -> torch.Tensor:  # type: ignore[override]
        return _pulled_back(super().compute, dy, x)[0]


class AvgPoolGrad(pooling.AvgPool):
    """The gradient of `AvgPool`. It does not depend on y."""

    def compute(self, x: Floats, y: Floats, dy: Floats) -> torch.Tensor:  # type: ignore[override]
        return _pulled_back(super().compute, dy, x)[0]


class MaxPoolGradWithArgmax(pooling.MaxPoolWithArgmax):
    """The gradient of `MaxPoolWithArgmax`."""

    def compute(self, x: Floats, dy: Floats, argmax: Integers) -> Any:  # type: ignore[override]
        flat = x.new_zeros(x.shape).flatten(1)
        places, is_outside = for_reading(self.name, x, argmax.flatten(1).long(), flat.shape[1])
        return flat.scatter_add(1, places, nan_where(is_outside, dy.flatten(1))).reshape(x.shape)


class BatchNormGrad(Operator):
    """The gradients of `BatchNorm` for x, scale and bias, from the mean and variance it used."""

    is_training: bool = False
    epsilon: float = 1e-5
    data_format: str = "NCHW"

    def compute(
        self,
        dy: Floats,
        x: Floats,
        scale: Floats,
        mean: Floats,
        variance: Floats,
        reserve: torch.Tensor | None = None,
    ) -> _Gradients:
        channels = -1 if is_channels_last(self.name, self.data_format) else 1
        spread = (variance + self.epsilon).rsqrt()
        standard = (x.movedim(channels, -1) - mean) * spread
        arriving, others = dy.movedim(channels, -1).to(standard.dtype), list(range(x.dim() - 1))
        to_scale, to_bias = (arriving * standard).sum(others), arriving.sum(others)
        if self.is_training:
            arriving = arriving - (to_bias + standard * to_scale) * (len(mean) / x.numel())
        return (arriving * scale * spread).movedim(-1, channels).to(x.dtype), to_scale, to_bias


class LayerNormGrad(Operator):
    """The gradients of `LayerNorm` for x, gamma and beta, from the variance and mean it used."""

    begin_norm_axis: int = 1
    begin_params_axis: int = 1

    def compute(
        self, x: Floats, dy: Floats, variance: Floats, mean: Floats, gamma: Floats
    ) -> _Gradients:
        require_shape(self.name, "gamma", gamma, *x.shape[self.begin_params_axis :])
        axes = list(range(x.dim()))[self.begin_norm_axis :]
        shape = x.shape[: axes[0]] + (1,) * len(axes)
        spread = (variance.reshape(shape) + _LAYER_NORM_EPSILON).rsqrt()
        standard = (x - mean.reshape(shape)) * spread
        scaled = dy * gamma
        pull = scaled.mean(axes, True) + standard * (scaled * standard).mean(axes, True)
        to_gamma, to_beta = (each.sum_to_size(gamma.shape) for each in (dy * standard, dy))
        return ((scaled - pull) * spread).to(x.dtype), to_gamma.to(gamma.dtype), to_beta


_LAYER_NORM_EPSILON = 1e-12  # The operator has no setting for it.


class L2NormalizeGrad(normalization.L2Normalize):
    """The gradient of `L2Normalize`. It does not depend on y."""

    def compute(self, x: Floats, y: Floats, dy: Floats) -> torch.Tensor:  # type: ignore[override]
        return _pulled_back(super().compute, dy, x)[0]


class LRNGrad(normalization.LRN):
    """The gradient of `LRN`. It does not depend on y."""

    def compute(self, dy: Floats, x: Floats, y: Floats) -> torch.Tensor:  # type: ignore[override]
        return _pulled_back(super().compute, dy, x)[0]


class SliceGrad(Operator):
    """The gradient of `Slice`."""

    def compute(self, dy: torch.Tensor, x: torch.Tensor, begin: Ints, size: Ints) -> torch.Tensor:
        return _placed(dy, x.shape, lambda whole: slices.Slice().compute(whole, begin, size))


class StridedSliceGrad(slices.StridedSlice):
    """The gradient of `StridedSlice`, for an input of shape `shapex`."""

    def compute(
        self, dy: torch.Tensor, shapex: Ints, begin: Ints, end: Ints, strides: Ints
    ) -> torch.Tensor:
        forward = super().compute
        return _placed(dy, shapex, lambda whole: forward(whole, begin, end, strides))


def _placed(part: torch.Tensor, shape: tuple[int, ...], cut: _Formula) -> torch.Tensor:
    """Return zeros of a shape, with `part` where `cut` takes it from."""
    whole = part.new_zeros(shape).flatten()
    places = cut(torch.arange(len(whole), device=part.device).reshape(shape))
    return whole.index_put((places.flatten(),), part.flatten()).reshape(shape)


class _ResizeGrad(Operator):
    align_corners: bool = False
    half_pixel_centers: bool = False

    def _through(self, resize: _Formula, dy: torch.Tensor, extent: tuple[int, ...]) -> torch.Tensor:
        require_rank(self.name, "dy", dy, 4)
        options = dy.shape[2:], self.align_corners, self.half_pixel_centers
        x = dy.new_zeros(*dy.shape[:2], *extent)
        return _pulled_back(lambda free: resize(free, *options), dy, x)[0]


class ResizeBilinearGrad(_ResizeGrad):
    """The gradient of `ResizeBilinear`."""

    def compute(self, dy: Floats, x: Floats) -> torch.Tensor:
        return self._through(interpolation.bilinear, dy, x.shape[2:]).to(x.dtype)


class ResizeNearestNeighborGrad(_ResizeGrad):
    """The gradient of `ResizeNearestNeighbor`, for an input of this height and width."""

    def compute(self, dy: Reals, size: Ints) -> torch.Tensor:
        return self._through(interpolation.nearest, dy, size)


class ROIAlignGrad(Operator):
    """The gradient of `ROIAlign`, for features of shape `xdiff_shape`."""

    pooled_height: int
    pooled_width: int
    spatial_scale: float
    sample_num: int = 2

    def compute(self, dy: Floats, rois: Floats, xdiff_shape: Ints) -> torch.Tensor:
        size = self.pooled_height, self.pooled_width
        forward = detection.ROIAlign(*size, float(self.spatial_scale), self.sample_num).compute
        return _pulled_back(lambda x: forward(x, rois), dy, dy.new_zeros(xdiff_shape))[0]


class SigmoidCrossEntropyWithLogitsGrad(Operator):
    """The gradient of `SigmoidCrossEntropyWithLogits` for the logits."""

    def compute(self, logits: Floats, labels: Floats, dy: Floats) -> torch.Tensor:
        return (logits.sigmoid() - labels) * dy


class SmoothL1LossGrad(losses.SmoothL1Loss):
    """The gradient of `SmoothL1Loss` for the logits."""

    def compute(self, logits: Floats, labels: Floats, dy: Floats) -> Any:
        forward = super().compute
        return _pulled_back(lambda x: forward(x, labels), dy, logits)[0]


class BinaryCrossEntropyGrad(losses.BinaryCrossEntropy):
    """The gradient of `BinaryCrossEntropy` for the probabilities."""

    def compute(
        self, logits: Floats, labels: Floats, dy: Floats, weight: Floats | None = None
    ) -> torch.Tensor:
        forward = super().compute
        return _pulled_back(lambda x: forward(x, labels, weight), dy, logits)[0]


class NLLLossGrad(losses.NLLLoss):
    """The gradient of `NLLLoss` for the logits. A mean was taken over `total_weight`."""

    def compute(  # type: ignore[override]
        self, logits: Floats, dy: Floats, labels: Integers, weight: Floats, total_weight: Floats
    ) -> torch.Tensor:
        is_mean = self._reduction == "mean"
        forward = losses.NLLLoss("sum" if is_mean else self.reduction, self.ignore_index).compute
        found = _pulled_back(lambda x: forward(x, labels, weight)[0], dy, logits)[0]
        return found / total_weight.to(found.dtype) if is_mean else found


class KLDivLossGrad(losses.KLDivLoss):
    """The gradient of `KLDivLoss` for the logits."""

    def compute(self, dy: Floats, logits: Floats, labels: Floats) -> Any:  # type: ignore[override]
        forward = super().compute
        return _pulled_back(lambda x: forward(x, labels), dy, logits)[0]
