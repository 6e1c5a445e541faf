"""Attention, on torch's fused kernels."""

import torch
import torch.nn.functional as F

from labkit.core.products import multiplied, require_axes
from labkit.ops.base import function
from labkit.ops.inputs import Floats
from labkit.runtime import checks


@function
def scaled_dot_product_attention(
    query: Floats,
    key: Floats,
    value: Floats,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
) -> torch.Tensor:
    """softmax(query·keyᵀ/√d + attn_mask)·value, over the last two axes: (positions, d).

    As in torch's function of this name, and unlike in `nn.MultiheadAttention`, True in a Bool
    mask means that a key **may** be attended to. A query with no such key gets zeros.
    `dropout_p` always acts, so give 0 outside training.
    """
    owner = "scaled_dot_product_attention"
    require_axes(owner, 2, None, query, key, value)
    checks.number(owner, "dropout_p", dropout_p, minimum=0, below=1)
    if query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        shapes = ", ".join(str(tuple(each.shape)) for each in (query, key, value))
        raise ValueError(
            f"{owner}: query and key need one width, and key and value one length, but their "
            f"shapes are {shapes}."
        )
    if not (attn_mask is None or attn_mask.is_floating_point() or attn_mask.dtype is torch.bool):
        raise TypeError(checks.complaint(owner, "attn_mask", "Bool or floating-point", attn_mask))

    def attend(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
        mask = attn_mask
        if mask is not None:
            mask = torch.atleast_2d(mask.to(q.dtype) if mask.is_floating_point() else mask)
        return F.scaled_dot_product_attention(q, k, v, mask, dropout_p)

    return multiplied(owner, attend, query, key, value)
