"""Kernels that MindSpore lacks, computed by simpler ones while a network is recorded."""

import functools
import math
from typing import Any

import torch

from labkit.runtime.torch_internals import decompositions

aten = torch.ops.aten
Tensors = list[torch.Tensor]
_MEAN = 1  # As a loss's reduction.

# Torch has formulas for these.
_DECOMPOSED = """
    _log_softmax_backward_data _softmax_backward_data nll_loss_forward mse_loss
    mse_loss_backward threshold_backward hardtanh_backward hardswish_backward hardsigmoid_backward
    leaky_relu_backward sigmoid_backward tanh_backward native_batch_norm_backward native_layer_norm
    gelu elu softplus mish _prelu_kernel addcmul addcdiv lerp linalg_vector_norm
    baddbmm logsumexp pixel_shuffle pixel_unshuffle new_zeros new_ones new_full new_empty
"""


def expand(kernel: Any, *args: Any, **kwargs: Any) -> Any:
    """Return the kernel's result, or NotImplemented if it is to be recorded as it is."""
    name = kernel.overloadpacket.__name__
    if name.startswith("_foreach_"):
        return _one_by_one(name.removeprefix("_foreach_"), args, kwargs)
    if name == "native_batch_norm" and args[5]:
        return _batch_norm_in_training(*args)
    if name in _OWN:
        return _OWN[name](*args, **kwargs)
    formula = _formulas().get(kernel)
    return NotImplemented if formula is None else formula(*args, **kwargs)


@functools.cache
def _formulas() -> dict[Any, Any]:
    return decompositions([getattr(aten, name) for name in _DECOMPOSED.split()])


def _one_by_one(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if name.startswith("addc") and len(args) == 4:
        args, kwargs = args[:-1], {"value": args[-1]}
    columns = [each if isinstance(each, list) else [each] * len(args[0]) for each in args]
    method = getattr(torch.Tensor, name.removesuffix("_"), None)
    if name in ("copy_", "zero_") or method is None:
        method = getattr(aten, name)
    results = [method(*row, **kwargs) for row in zip(*columns, strict=True)]
    if not name.endswith("_"):
        return results
    for old, new in zip(args[0], results, strict=True):
        old.copy_(new)
    return None


def _dropout(x: torch.Tensor, p: float, train: bool | None) -> tuple[torch.Tensor, torch.Tensor]:
    """As the CPU computes it, where a GPU has one kernel."""
    kept = torch.empty_like(x).bernoulli_(1 - p)
    return x * (kept / (1 - p)), kept.bool()


def _in_place(name: str) -> Any:
    return lambda x, *args, **kwargs: x.copy_(getattr(aten, name)(x, *args, **kwargs))


def _batch_norm_in_training(x: torch.Tensor, *rest: Any) -> tuple[torch.Tensor, ...]:
    gamma, beta, moving_mean, moving_variance, _, momentum, eps = rest
    axes, by_channel = [0, *range(2, x.dim())], (-1, *[1] * (x.dim() - 2))
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    mean = wide.mean(axes)
    centred = wide - mean.reshape(by_channel)
    variance = (centred * centred).mean(axes)
    if moving_mean is not None:
        count = x.numel() // x.shape[1]
        moving_mean.mul_(1 - momentum).add_(mean, alpha=momentum)
        moving_variance.mul_(1 - momentum).add_(variance, alpha=momentum * count / (count - 1))
    inverse = (variance + eps).rsqrt()
    y = centred * (inverse if gamma is None else inverse * gamma).reshape(by_channel)
    return (y if beta is None else y + beta.reshape(by_channel)).to(x.dtype), mean, inverse


def _write(old: torch.Tensor, new: torch.Tensor, skip: torch.Tensor | None) -> None:
    old.copy_(new if skip is None else torch.where(skip.reshape(()) == 1, old, new))


def _fused_sgd(weights: Tensors, gradients: Tensors, velocities: Tensors, **given: Any) -> Any:
    if given["maximize"] or given["is_first_step"] or given.get("grad_scale") is not None:
        return NotImplemented
    skip, mu = given.get("found_inf"), given["momentum"]
    for index, (weight, step) in enumerate(zip(weights, gradients, strict=True)):
        if given["weight_decay"]:
            step = step + given["weight_decay"] * weight
        if velocities:
            velocity = mu * velocities[index] + (1 - given["dampening"]) * step
            _write(velocities[index], velocity, skip)
            step = step + mu * velocity if given["nesterov"] else velocity
        _write(weight, weight - given["lr"] * step, skip)
    return None


def _fused_adamw(weights: Tensors, *lists: Tensors, **given: Any) -> Any:
    gradients, means, squares, peaks, counts = lists
    if given["maximize"] or given.get("grad_scale") is not None:
        return NotImplemented
    skip, rate, beta1, beta2 = given.get("found_inf"), given["lr"], given["beta1"], given["beta2"]
    for index, (weight, gradient) in enumerate(zip(weights, gradients, strict=True)):
        mean = beta1 * means[index] + (1 - beta1) * gradient
        square = beta2 * squares[index] + (1 - beta2) * gradient * gradient
        _write(means[index], mean, skip)
        _write(squares[index], square, skip)
        if peaks:
            square = torch.maximum(peaks[index], square)
            _write(peaks[index], square, skip)
        scale = (square / (1 - beta2 ** counts[index])).sqrt() + given["eps"]
        step = mean / (1 - beta1 ** counts[index]) / scale
        if given["weight_decay"]:
            step = step + given["weight_decay"] * weight
        _write(weight, weight - rate * step, skip)
    return None


def _var_mean(
    x: torch.Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    mean = x.mean(dim, keepdim=True)
    count = x.numel() // mean.numel()
    centred = x - mean
    squares = (centred * centred).sum(dim, keepdim=keepdim)
    return squares / (count - (1 if correction is None else correction)), mean.view_as(squares)


def _group_norm(x: torch.Tensor, gamma: Any, beta: Any, *sizes: Any) -> tuple[torch.Tensor, ...]:
    rows, _, _, groups, eps = sizes
    grouped, by_channel = x.reshape(rows, groups, -1), (-1, *[1] * (x.dim() - 2))
    variance, mean = _var_mean(grouped, 2, correction=0, keepdim=True)
    inverse = (variance + eps).rsqrt()
    y = ((grouped - mean) * inverse).reshape(x.shape)
    y = y if gamma is None else y * gamma.reshape(by_channel)
    return y if beta is None else y + beta.reshape(by_channel), mean[..., 0], inverse[..., 0]


def _nll_loss_backward(dy: torch.Tensor, x: torch.Tensor, labels: torch.Tensor, *rest: Any) -> Any:
    weight, reduction, ignored, total_weight = rest
    classes = torch.arange(x.shape[-1], device=x.device)
    is_label = (labels[..., None] == classes) & (classes != ignored)
    dy = (dy / total_weight if reduction == _MEAN else dy)[..., None]
    return torch.where(is_label, -dy if weight is None else -dy * weight, 0)


def _aminmax(x: torch.Tensor, *, dim: Any = None, keepdim: bool = False) -> Any:
    """MindSpore's extremes pass NaN over, and a loss scale relies on seeing it."""
    axes = () if dim is None else dim
    has_nan = (x != x).float().sum(axes, keepdim) > 0
    ends = x.amin(axes, keepdim), x.amax(axes, keepdim)
    return (
        tuple(end.masked_fill(has_nan, math.nan) for end in ends) if x.is_floating_point() else ends
    )


def _max_along(x: torch.Tensor, dim: Any = None, keepdim: bool = False, **out: Any) -> Any:
    if out or not isinstance(dim, int):
        return NotImplemented
    return x.amax(dim, keepdim), x.argmax(dim, keepdim)


def _convolution(x: torch.Tensor, weight: torch.Tensor, bias: Any, *settings: Any) -> Any:
    """Over one axis, it is that of an image one row high."""
    if weight.dim() != 3:
        return NotImplemented
    stride, padding, dilation, is_transposed, extra, groups = settings
    window = [1, *stride], [0, *padding], [1, *dilation], is_transposed, [0, *extra], groups
    return aten.convolution(x.unsqueeze(2), weight.unsqueeze(2), bias, *window).squeeze(2)


def _padded_from_itself(mode: str) -> Any:
    def pad(x: torch.Tensor, sizes: list[int]) -> torch.Tensor:
        for axis, margins in ((-1, sizes[:2]), (-2, sizes[2:])):
            places = torch.arange(x.shape[axis], dtype=torch.float32, device=x.device)
            x = x.index_select(axis, torch.nn.functional.pad(places[None], margins, mode)[0].long())
        return x

    return pad


def _cropped_and_padded(x: torch.Tensor, sizes: list[int], fill: float = 0) -> Any:
    """Negative padding, which is the gradient of padding, is a slice."""
    if min(sizes, default=0) >= 0:
        return NotImplemented
    for back, (before, after) in enumerate(zip(sizes[::2], sizes[1::2], strict=True), 1):
        x = aten.slice(x, -back, max(-before, 0), after if after < 0 else None)
    return aten.constant_pad_nd(x, [max(size, 0) for size in sizes], fill)


def _flip(x: torch.Tensor, axes: list[int]) -> torch.Tensor:
    for axis in axes:
        x = x.index_select(axis, torch.arange(x.shape[axis] - 1, -1, -1, device=x.device))
    return x


def _slice_backward(dy: torch.Tensor, shape: list[int], dim: int, *bounds: int) -> Any:
    start, _, step = slice(*bounds).indices(shape[dim])
    if step != 1:
        return NotImplemented
    later_axes = [0, 0] * (len(shape) - 1 - dim % len(shape))
    return aten.constant_pad_nd(dy, [*later_axes, start, shape[dim] - start - dy.shape[dim]])


def _select_backward(dy: torch.Tensor, shape: list[int], dim: int, index: int) -> Any:
    return _slice_backward(dy.unsqueeze(dim), shape, dim, index, shape[dim], 1)


_OWN: dict[str, Any] = {
    "native_dropout": _dropout,
    "native_dropout_backward": lambda gradient, kept, scale: gradient * kept.to(gradient) * scale,
    "aminmax": _aminmax,
    "constant_pad_nd": _cropped_and_padded,
    "flip": _flip,
    "max": _max_along,
    "convolution": _convolution,
    "reflection_pad2d": _padded_from_itself("reflect"),
    "replication_pad2d": _padded_from_itself("replicate"),
    "slice_backward": _slice_backward,
    "select_backward": _select_backward,
    "_fused_sgd_": _fused_sgd,
    "_fused_adamw_": _fused_adamw,
    "var_mean": _var_mean,
    "native_group_norm": _group_norm,
    "nll_loss_backward": _nll_loss_backward,
} | {f"{name}_": _in_place(name) for name in ("addcmul", "addcdiv", "lerp")}
