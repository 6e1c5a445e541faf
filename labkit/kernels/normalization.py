"""Normalising one sample at a time."""

import torch
import torch.nn.functional as F

from labkit.kernels.tracing import is_possible_to_read

# A batch of n rows keeps each within √(n − 1) deviations. Moving statistics that still lag behind
# the data would not, and one step with so large a gradient could undo an epoch.
_MOST_DEVIATIONS = 5.0


def batch_norm(
    x: torch.Tensor,
    stored: list[torch.Tensor],
    gamma: torch.Tensor | None,
    beta: torch.Tensor | None,
    from_batch: bool,
    batch_share: float,
    eps: float,
    *,
    may_overflow: bool,
) -> torch.Tensor:
    """`stored` holds the moving mean and variance, or nothing if none are kept."""
    # In mixed precision a batch may overflow and be skipped; it must not ruin the statistics.
    is_guarded = from_batch and may_overflow
    moved = [each.clone() for each in stored] if is_guarded else stored
    mean, variance = moved or (None, None)
    output = F.batch_norm(x, mean, variance, gamma, beta, from_batch, batch_share, eps)
    if is_guarded:
        for old, new in zip(stored, moved, strict=True):
            old.copy_(torch.where(new.isfinite(), new, old))
    return output


def batch_norm_of_one_row(
    owner: str,
    x: torch.Tensor,
    mean: torch.Tensor,
    variance: torch.Tensor,
    gamma: torch.Tensor,
    beta: torch.Tensor,
    eps: float,
) -> torch.Tensor:
    """Train on one value a channel, which has no variance, by the moving statistics."""
    if is_possible_to_read(mean) and not (mean.any() or (variance != 1).any()):
        raise ValueError(
            f"{owner} is training on one value for each channel, which has no variance, and has "
            "seen no larger batch. Use batches of two rows or more, or GroupNorm or LayerNorm; "
            "to predict, call set_train(False) first."
        )
    deviations = (x.flatten() - mean) * (variance + eps).rsqrt()
    output = deviations.clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS) * gamma + beta
    return output.to(x.dtype).reshape(x.shape)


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
