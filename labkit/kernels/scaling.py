"""Rescaling tensors, by their norms or by a loss scale."""

import math
from collections.abc import Sequence

import torch

from labkit.kernels.precision import at_least_float32
from labkit.runtime.torch_internals import foreach_mul, foreach_norm


def lars_gradient(
    weight: torch.Tensor,
    gradient: torch.Tensor,
    decay: float | torch.Tensor,
    coefficient: float,
    epsilon: float,
    clip_rate: torch.Tensor | None = None,
    norms: tuple[torch.Tensor, torch.Tensor] | None = None,
) -> torch.Tensor:
    """Return trust·(g + λw), where trust = coefficient·‖w‖/(‖g‖ + λ‖w‖ + epsilon).

    The trust is 1 if w or g is zero. With `clip_rate`, it becomes min(trust / rate, 1).
    `norms` stand in for (‖w‖, ‖g‖).
    """
    size, gradient_size = norms or (weight.norm(), gradient.norm())
    trust = coefficient * size / (gradient_size + decay * size + epsilon)
    trust = torch.where((size > 0) & (gradient_size > 0), trust, 1.0)
    if clip_rate is not None:
        trust = (trust / clip_rate).clamp(max=1)
    return (gradient + decay * weight) * trust


def global_norm(
    tensors: Sequence[torch.Tensor], order: float = 2.0, dtype: torch.dtype | None = None
) -> torch.Tensor:
    """Return the norm of all elements together, in `dtype`, or else in float32 or better."""
    wide = (at_least_float32(tensor) for tensor in tensors)
    norms = [torch.linalg.vector_norm(tensor, order, dtype=dtype) for tensor in wide]
    return torch.linalg.vector_norm(torch.stack(norms), order)


def unscale(
    gradients: Sequence[torch.Tensor | None], scale: torch.Tensor
) -> list[torch.Tensor | None]:
    """Divide gradients by a loss scale, in float32 or better."""
    found = [
        gradient.coalesce() if gradient.is_sparse else gradient
        for gradient in gradients
        if gradient is not None
    ]
    wide = [each.float() if each.element_size() == 2 else each for each in found]
    # Not in place: autograd may give two weights one gradient, or an expanded one.
    unscaled = iter(foreach_mul(wide, scale.reciprocal()) if wide else ())
    return [None if gradient is None else next(unscaled) for gradient in gradients]


def elements_of(gradients: Sequence[torch.Tensor | None]) -> list[torch.Tensor]:
    """Leave out those that are None, and the zeros of sparse ones."""
    found = (each for each in gradients if each is not None)
    return [each.coalesce().values() if each.is_sparse else each for each in found]


def any_not_finite(tensors: Sequence[torch.Tensor], device: torch.device) -> torch.Tensor:
    """Return a 0-d bool tensor, and read nothing back."""
    filled = [tensor.detach() for tensor in tensors if tensor.numel()]
    if not filled:
        return torch.zeros((), dtype=torch.bool, device=device)
    if device.type == "cpu":  # Here this is several times quicker than the maximum norm.
        extremes = [end.double() for tensor in filled for end in tensor.aminmax()]
    else:
        extremes = list(foreach_norm(filled, math.inf))
    return ~torch.stack(extremes).isfinite().all()
