"""Attention with several heads."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.core.initializer import Uniform
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, wrap
from labkit.layers.base import Layer
from labkit.layers.basic import Dense
from labkit.runtime import checks, dtypes


def fan_in_dense(inputs: int, outputs: int, dtype: Any, has_bias: bool = True) -> Dense:
    """Return a `Dense` that starts within ±1/√inputs, whatever the default initializer is."""
    rule = Uniform(checks.integer("Dense", "in_channels", inputs, 1) ** -0.5)
    return Dense(
        inputs, outputs, rule, rule, has_bias, dtype=dtypes.float32 if dtype is None else dtype
    )


class MultiheadAttention(Layer):
    """softmax(QKᵀ/√d + masks)·V in each head, joined by `out_proj`.

    Inputs are (L, N, E), or (N, L, E) with `batch_first`, or (L, E). In a Bool mask, True means
    that a position may **not** be attended to. The result is (output, weights), or (output,).

    >>> x = Tensor(torch.ones(5, 2, 8))
    >>> [part.shape for part in MultiheadAttention(8, 2)(x, x, x)]
    [(5, 2, 8), (2, 5, 5)]
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        has_bias: bool = True,
        add_bias_kv: bool = False,
        add_zero_attn: bool = False,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        owner = self._kind
        self.embed_dim = size = checks.integer(owner, "embed_dim", embed_dim, 1)
        self.num_heads = checks.integer(owner, "num_heads", num_heads, 1)
        if size % num_heads:
            expected = f"a multiple of num_heads, {num_heads}"
            raise ValueError(checks.complaint(owner, "embed_dim", expected, size))
        self.head_dim = size // num_heads
        self.dropout = checks.number(owner, "dropout", dropout, minimum=0, maximum=1)
        self.add_zero_attn = checks.flag(owner, "add_zero_attn", add_zero_attn)
        self.kdim = size if kdim is None else checks.integer(owner, "kdim", kdim, 1)
        self.vdim = size if vdim is None else checks.integer(owner, "vdim", vdim, 1)
        self.batch_first = checks.flag(owner, "batch_first", batch_first)

        def add(name: str, is_used: bool, init: str, *shape: int) -> None:
            setattr(
                self, name, self._parameter(name, init, shape, dtype, name) if is_used else None
            )

        is_packed = self.kdim == self.vdim == size
        for letter, width in zip("qkv", (size, self.kdim, self.vdim), strict=True):
            add(f"{letter}_proj_weight", not is_packed, "xavier_uniform", size, width)
        add("in_proj_weight", is_packed, "xavier_uniform", 3 * size, size)
        add("in_proj_bias", checks.boolean(owner, "has_bias", has_bias), "zeros", 3 * size)
        self.out_proj = fan_in_dense(size, size, dtype, has_bias)
        for name in ("bias_k", "bias_v"):
            add(name, checks.flag(owner, "add_bias_kv", add_bias_kv), "xavier_normal", 1, 1, size)

    def construct(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
    ) -> tuple[Tensor, ...]:
        out_weight = self.out_proj.weight._data
        q, k, v = self._time_first(query, key, value, out_weight)
        batch, pair = tuple(q.shape[1:-1]), (len(q), len(k))
        per_head = (self.num_heads * (batch[0] if batch else 1), *pair)
        output, weights = F.multi_head_attention_forward(
            q,
            k,
            v,
            self.embed_dim,
            self.num_heads,
            _data(self.in_proj_weight),
            _data(self.in_proj_bias),
            _data(self.bias_k),
            _data(self.bias_v),
            self.add_zero_attn,
            self.dropout,
            out_weight,
            _data(self.out_proj.bias),
            self.training,
            self._additive(key_padding_mask, "key_padding_mask", q, (*batch, len(k))),
            need_weights,
            self._additive(attn_mask, "attn_mask", q, pair, per_head),
            self.in_proj_weight is None,
            _data(self.q_proj_weight),
            _data(self.k_proj_weight),
            _data(self.v_proj_weight),
            average_attn_weights=average_attn_weights,
        )
        if self.batch_first and batch:
            output = output.transpose(0, 1)
        return (wrap(output),) if weights is None else (wrap(output), wrap(weights))

    def _time_first(
        self, query: Tensor, key: Tensor, value: Tensor, like: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        given = {"query": (query, self.embed_dim), "key": (key, self.kdim)}
        parts = []
        for role, (tensor, width) in {**given, "value": (value, self.vdim)}.items():
            data = self._floats(tensor, like, role)
            if data.dim() not in (2, 3) or data.shape[-1] != width:
                self._wrong_shape(f"with two or three axes, the last of size {width}", data, role)
            parts.append(data.transpose(0, 1) if self.batch_first and data.dim() == 3 else data)
        q, k, v = parts
        if k.shape[:-1] != v.shape[:-1] or q.shape[1:-1] != k.shape[1:-1]:
            raise ValueError(
                f"{self._label}: query, key and value need one batch size, and key and value one "
                f"length, but their shapes are {query.shape}, {key.shape} and {value.shape}."
            )
        # torch projects an input only once if it is given as the same object.
        k = q if key is query else k
        return q, k, k if value is key else v

    def _additive(
        self, mask: Tensor | None, role: str, like: torch.Tensor, *shapes: tuple[int, ...]
    ) -> torch.Tensor | None:
        if mask is None:
            return None
        data = self._tensor(mask, role)
        if data.shape not in shapes:
            self._wrong_shape(f"of shape {' or '.join(map(str, shapes))}", data, role)
        if data.dtype is torch.bool:
            return like.new_zeros(data.shape).masked_fill_(data, -torch.inf)
        if not data.is_floating_point():
            raise ValueError(f"{self._label}: '{role}' must be Bool or floating-point.")
        return data.to(like.dtype)


def _data(parameter: Parameter | None) -> torch.Tensor | None:
    return None if parameter is None else parameter._data
