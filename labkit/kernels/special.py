"""Special functions, where torch's lack half precision or a gradient."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import special

from labkit.kernels.precision import in_float32

Kernel = Callable[..., torch.Tensor]


def widened(kernel: Kernel) -> Kernel:
    """Let a kernel that lacks half precision take it."""
    return functools.partial(in_float32, kernel)


class _WithSlope(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x: torch.Tensor, value: Kernel, slope: Kernel) -> torch.Tensor:
        return value(x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.save_for_backward(inputs[0])
        ctx.slope = inputs[2]

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        return gradient * ctx.slope(*ctx.saved_tensors), None, None


def _differentiable(value: Kernel, slope: Kernel) -> Kernel:
    return widened(lambda x: _WithSlope.apply(x, value, slope))


bessel_j0: Kernel = _differentiable(special.bessel_j0, lambda x: -bessel_j1(x))
bessel_j1: Kernel = _differentiable(
    special.bessel_j1, lambda x: torch.where(x == 0, 0.5, bessel_j0(x) - bessel_j1(x) / x)
)
bessel_y0: Kernel = _differentiable(special.bessel_y0, lambda x: -bessel_y1(x))
bessel_y1: Kernel = _differentiable(special.bessel_y1, lambda x: bessel_y0(x) - bessel_y1(x) / x)
bessel_k0: Kernel = _differentiable(special.modified_bessel_k0, lambda x: -bessel_k1(x))
bessel_k1: Kernel = _differentiable(
    special.modified_bessel_k1, lambda x: -bessel_k0(x) - bessel_k1(x) / x
)
bessel_k0e: Kernel = _differentiable(
    special.scaled_modified_bessel_k0, lambda x: bessel_k0e(x) - bessel_k1e(x)
)
bessel_k1e: Kernel = _differentiable(
    special.scaled_modified_bessel_k1, lambda x: bessel_k1e(x) * (1 - 1 / x) - bessel_k0e(x)
)


def logit(input: torch.Tensor, eps: float | None = None) -> torch.Tensor:
    """Return log(p / (1 − p)), with p first clipped to [eps, 1 − eps] unless eps is negative."""
    return input.logit(None if eps is None or eps < 0 else eps)


def mvlgamma(input: torch.Tensor, p: int) -> torch.Tensor:
    """Return the logarithm of the multivariate gamma function of dimension `p`."""
    return input.mvlgamma(p)
