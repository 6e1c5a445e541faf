"""Normalising each sample by its own mean and variance."""

import torch
import torch.nn.functional as F


def layer_norm(
    x: torch.Tensor, first_axis: int, gamma: torch.Tensor, beta: torch.Tensor, eps: float
) -> torch.Tensor:
    """Normalise over the axes from `first_axis` on. `gamma` and `beta` may span others."""
    shape = x.shape[first_axis:]
    if shape == gamma.shape:
        return F.layer_norm(x, shape, gamma, beta, eps)
    return F.layer_norm(x, shape, eps=eps) * gamma + beta


def group_norm(
    x: torch.Tensor, groups: int, gamma: torch.Tensor | None, beta: torch.Tensor | None, eps: float
) -> torch.Tensor:
    scale, shift = (None if each is None else each.to(x.dtype) for each in (gamma, beta))
    # Stored channels last, an input that needs no gradient crashes torch's backward pass.
    return torch.group_norm(x.contiguous(), groups, scale, shift, eps)
