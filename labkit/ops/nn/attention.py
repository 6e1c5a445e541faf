"""Attention, on torch's fused kernels."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.core.products import multiplied, require_axes
from labkit.ops.base import function
from labkit.ops.inputs import ElementType, Floats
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


@function
def multi_head_attention_forward(
    query: Floats,
    key: Floats,
    value: Floats,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Floats | None,
    in_proj_bias: Floats | None,
    bias_k: Floats | None,
    bias_v: Floats | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Floats,
    out_proj_bias: Floats | None,
    training: bool = True,
    key_padding_mask: torch.Tensor | None = None,
    attn_mask: torch.Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Floats | None = None,
    k_proj_weight: Floats | None = None,
    v_proj_weight: Floats | None = None,
    static_k: Floats | None = None,
    static_v: Floats | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    k_is_v: bool = False,
    q_is_k: bool = False,
    dtype: ElementType | None = None,
) -> Any:
    """Return the (output, weights) of `nn.MultiheadAttention`, with its weights as arguments.

    `k_is_v` and `q_is_k` promise that those inputs are equal. The inputs' type overrides `dtype`.
    """
    if is_causal:
        if attn_mask is not None:
            raise ValueError("multi_head_attention_forward: give 'attn_mask' or 'is_causal'.")
        attn_mask = query.new_ones((len(query), len(key)), dtype=torch.bool).triu(1)
    key = query if q_is_k else key
    inputs: Any = query, key, key if k_is_v else value, embed_dim_to_check, num_heads
    packed: Any = in_proj_weight, in_proj_bias, bias_k, bias_v, add_zero_attn, dropout_p
    rest: Any = out_proj_weight, out_proj_bias, training, key_padding_mask, True, attn_mask
    separate: Any = use_separate_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight
    last: Any = static_k, static_v, average_attn_weights
    try:
        return F.multi_head_attention_forward(*inputs, *packed, *rest, *separate, *last)
    except AssertionError as error:  # Torch checks the shapes so.
        raise ValueError(f"multi_head_attention_forward: {error}") from error
