"""`mint.nn.functional`. A table's keys are names, and its values their parameters."""

import torch
import torch.nn.functional as F

from labkit.compat.served.mint import binding, loss_kernels, nn_kernels
from labkit.compat.served.mint.binding import from_kernels, from_table
from labkit.core.tensor import Tensor

_POOL = "input, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True"
_AS_IN_TORCH = {
    "hardsigmoid hardswish logsigmoid mish selu sigmoid tanh": "input",
    "hardshrink softshrink": "input, lambd=0.5",
    "leaky_relu": "input, negative_slope=0.01",
    "gelu": "input, *, approximate='none'",
    "glu": "input, dim=-1",
    "prelu": "input, weight",
    "softplus": "input, beta=1, threshold=20",
    "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d": "input, output_size",
    "adaptive_max_pool1d adaptive_max_pool2d": "input, output_size, return_indices=False",
    "avg_pool1d": _POOL,
    "avg_pool2d": f"{_POOL}, divisor_override=None",
    "max_pool2d": """input, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False,
        return_indices=False""",
    "fold": "input, output_size, kernel_size, dilation=1, padding=0, stride=1",
    "unfold": "input, kernel_size, dilation=1, padding=0, stride=1",
    "interpolate": """input, size=None, scale_factor=None, mode='nearest', align_corners=None,
        recompute_scale_factor=None""",
    "pad": "input, pad, mode='constant', value=None",
    "pixel_shuffle": "input, upscale_factor",
    "normalize": "input, p=2.0, dim=1, eps=1e-12",
}
_WITH_INPLACE = {
    "relu relu6 silu": "input",
    "elu": "input, alpha=1.0",
    "hardtanh": "input, min_val=-1.0, max_val=1.0",
    "threshold": "input, threshold, value",
    "dropout dropout2d": "input, p=0.5, training=True",
}
_CONVOLUTIONS = {
    "conv1d conv2d conv3d": "input, weight, bias=None, stride=1, padding=0, dilation=1, groups=1",
    "conv_transpose2d": """input, weight, bias=None, stride=1, padding=0, output_padding=0,
        groups=1, dilation=1""",
}


_PLAIN = from_table(_AS_IN_TORCH | _WITH_INPLACE, F)
_IN_PLACE = "elu", "hardtanh", "relu", "sigmoid", "threshold"

_look_up = binding.served("embedding", nn_kernels.embedding)


def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
) -> Tensor:
    """Pick rows of a table. Those whose norm exceeds `max_norm` are first scaled down in place."""
    if max_norm is not None:  # As it is stored, since in half precision a weight reads as a copy.
        _look_up(input, weight._stored.detach(), None, max_norm, norm_type)
    return _look_up(input, weight, padding_idx, None, norm_type, scale_grad_by_freq)


__all__ = binding.publish(
    globals(),
    _PLAIN | {name: binding.with_inplace(_PLAIN[name]) for name in " ".join(_WITH_INPLACE).split()},
    {f"{name}_": binding.in_place(_PLAIN[name]) for name in _IN_PLACE},
    from_table(_CONVOLUTIONS, F, nn_kernels.convolution),
    from_table({"flatten": "input, start_dim=0, end_dim=-1"}, torch),
    from_kernels(*nn_kernels.KERNELS, *loss_kernels.KERNELS),
    {"embedding": embedding},
)
