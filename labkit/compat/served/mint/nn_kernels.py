"""Kernels of `mint.nn.functional` that need more than torch's function of the same name."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F

from labkit.compat.served.mint import binding
from labkit.core.scope import scope
from labkit.kernels import bounds, dense, normalization, windows
from labkit.kernels.precision import at_least_float32
from labkit.runtime import checks


def convolution(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def convolve(
        x: torch.Tensor, weight: Any, bias: Any = None, stride: Any = 1, *args: Any, **kwargs: Any
    ) -> Any:
        safe = windows.in_safe_layout(x, weight, checks.as_list(stride))
        return kernel(safe, weight, bias, stride, *args, **kwargs)

    return binding.as_product(convolve)


@binding.as_product
def linear(input: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> Any:
    return dense.linear_for(input, weight)(input, weight, bias)


def softmax(input: torch.Tensor, dim: int | None = None, dtype: Any = None) -> Any:
    return F.softmax(input, _softmax_axis(input, dim), dtype=dtype)


def log_softmax(input: torch.Tensor, dim: int | None = None, *, dtype: Any = None) -> Any:
    return F.log_softmax(input, _softmax_axis(input, dim), dtype=dtype)


def _softmax_axis(input: torch.Tensor, dim: int | None) -> int:
    """Torch guesses the same, with a warning."""
    return int(input.dim() not in (0, 1, 3)) if dim is None else dim


def avg_pool3d(
    input: torch.Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    options = stride, padding, ceil_mode, count_include_pad, divisor_override
    # Torch has no kernel for half precision on a CPU.
    return F.avg_pool3d(at_least_float32(input), kernel_size, *options).to(input.dtype)


def batch_norm(
    input: torch.Tensor,
    running_mean: torch.Tensor | None,
    running_var: torch.Tensor | None,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    stored = [each.detach() for each in (running_mean, running_var) if each is not None]
    dtype = stored[0].dtype if stored else input.dtype
    weight, bias = (None if each is None else each.to(dtype) for each in (weight, bias))
    is_mixed = scope.precision is not None
    return normalization.batch_norm(
        input, stored, weight, bias, training, momentum, eps, may_overflow=is_mixed
    )


def layer_norm(
    input: torch.Tensor,
    normalized_shape: Any,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 1e-5,
) -> Any:
    return F.layer_norm(input, checks.as_list(normalized_shape), weight, bias, eps)


def group_norm(
    input: torch.Tensor,
    num_groups: int,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 1e-5,
) -> Any:
    return normalization.group_norm(input, num_groups, weight, bias, eps)


def embedding(
    input: torch.Tensor,
    weight: torch.Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Any:
    ids, is_outside = bounds.for_reading("embedding", weight, input, len(weight))
    rows = F.embedding(ids, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq)
    return bounds.nan_where(None if is_outside is None else is_outside[..., None], rows)


def one_hot(tensor: torch.Tensor, num_classes: int = -1) -> Any:
    """A negative class gives a row of zeros, and the type is the input's."""
    if tensor.is_floating_point():
        raise TypeError("one_hot: 'tensor' must hold integers. Convert it with astype().")
    count = int(tensor.max()) + 1 if num_classes == -1 else num_classes
    return (tensor[..., None] == torch.arange(count, device=tensor.device)).to(tensor.dtype)


def max_unpool2d(
    input: torch.Tensor,
    indices: torch.Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    output_size: Any = None,
) -> Any:
    window, places = (kernel_size, stride, padding, output_size), indices.long()
    if not input.is_cpu:
        size = F.max_unpool2d(input, torch.zeros_like(places), *window).shape[-2:].numel()
        places = bounds.checked("max_unpool2d", input, places, size)
    return F.max_unpool2d(input, places, *window)


def grid_sample(
    input: torch.Tensor,
    grid: torch.Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Any:
    return F.grid_sample(input, grid, mode, padding_mode, bool(align_corners))


def upsample(
    input: torch.Tensor,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Any:
    return F.interpolate(input, size, scale_factor, mode, align_corners)


KERNELS = (
    *(linear, softmax, log_softmax, batch_norm, group_norm, layer_norm, one_hot, max_unpool2d),
    *(avg_pool3d, grid_sample, upsample),
)
