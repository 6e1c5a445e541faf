"""Rescaling tensors by their norms."""

from collections.abc import Sequence

import torch


def lars_gradient(
    weight: torch.Tensor,
    gradient: torch.Tensor,
    decay: float | torch.Tensor,
    coefficient: float,
    epsilon: float,
    clip_rate: torch.Tensor | None = None,
) -> torch.Tensor:
    """Return trust·(g + λw), where trust = coefficient·‖w‖/(‖g‖ + λ‖w‖ + epsilon).

    The trust is 1 if w or g is zero. With `clip_rate`, it becomes min(trust / rate, 1).
    """
    size, gradient_size = weight.norm(), gradient.norm()
    trust = coefficient * size / (gradient_size + decay * size + epsilon)
    trust = torch.where((size > 0) & (gradient_size > 0), trust, 1.0)
    if clip_rate is not None:
        trust = (trust / clip_rate).clamp(max=1)
    return (gradient + decay * weight) * trust


def global_norm(tensors: Sequence[torch.Tensor], order: float = 2.0) -> torch.Tensor:
    """Return the norm of all elements together, in float32 or better."""
    wide = (tensor.to(torch.promote_types(tensor.dtype, torch.float32)) for tensor in tensors)
    norms = [torch.linalg.vector_norm(tensor, order) for tensor in wide]
    return torch.linalg.vector_norm(torch.stack(norms), order)
