"""The Transformer, its encoder and decoder, and their layers."""

import copy
from collections.abc import Callable
from typing import Any

from labkit.core.cell import Cell
from labkit.core.initializer import initializer
from labkit.core.tensor import Tensor
from labkit.layers.activations import GELU, ReLU
from labkit.layers.attention import MultiheadAttention, fan_in_dense
from labkit.layers.base import Layer
from labkit.layers.containers import CellList
from labkit.layers.dropout import Dropout
from labkit.layers.normalization import LayerNorm
from labkit.runtime import checks, dtypes
from labkit.runtime.settings import is_classic

Mask = Tensor | None


class _Block(Layer):
    _attentions: tuple[str, ...]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        self.norm_first = checks.flag(self._kind, "norm_first", norm_first)
        for name in self._attentions:
            layer = MultiheadAttention(
                d_model, nhead, dropout, batch_first=batch_first, dtype=dtype
            )
            setattr(self, name, layer)
        # Checkpoints go by these names, which MindSpore changed after 2.0.
        self._dense_names = ("linear1", "linear2") if is_classic() else ("dense1", "dense2")
        setattr(self, self._dense_names[0], fan_in_dense(d_model, dim_feedforward, dtype))
        self.dropout = Dropout(p=dropout)
        setattr(self, self._dense_names[1], fan_in_dense(dim_feedforward, d_model, dtype))
        for number in range(1, len(self._attentions) + 2):
            norm = LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype)
            setattr(self, f"norm{number}", norm)
            setattr(self, f"dropout{number}", Dropout(p=dropout))
        if not callable(activation):
            name = checks.one_of(self._kind, "activation", activation, ("relu", "gelu"))
            activation = ReLU() if name == "relu" else GELU(approximate=False)
        self.activation = activation

    def _residual(self, number: int, x: Tensor, part: Callable[[Tensor], Tensor]) -> Tensor:
        norm, dropout = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
        return x + dropout(part(norm(x))) if self.norm_first else norm(x + dropout(part(x)))

    def _self_attended(self, x: Tensor, mask: Mask, padding: Mask) -> Tensor:
        return self._residual(1, x, lambda y: self.self_attn(y, y, y, padding, False, mask)[0])

    def _feed_forward(self, x: Tensor) -> Tensor:
        first, second = (getattr(self, name) for name in self._dense_names)
        return second(self.dropout(self.activation(first(x))))


class TransformerEncoderLayer(_Block):
    """Self-attention, then a feed-forward network, each added to its input and normalised.

    `activation` is `"relu"`, `"gelu"` (the exact one) or a function. Masks are those of
    `MultiheadAttention`.
    """

    _attentions = ("self_attn",)

    def construct(
        self, src: Tensor, src_mask: Mask = None, src_key_padding_mask: Mask = None
    ) -> Tensor:
        x = self._self_attended(src, src_mask, src_key_padding_mask)
        return self._residual(2, x, self._feed_forward)


class TransformerDecoderLayer(_Block):
    """`TransformerEncoderLayer`, with attention to the encoder's `memory` between its parts."""

    _attentions = ("self_attn", "multihead_attn")

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
    ) -> Tensor:
        def recall(y: Tensor) -> Tensor:
            padding = memory_key_padding_mask
            return self.multihead_attn(y, memory, memory, padding, False, memory_mask)[0]

        x = self._self_attended(tgt, tgt_mask, tgt_key_padding_mask)
        return self._residual(3, self._residual(2, x, recall), self._feed_forward)


class _Stack(Layer):
    def _set_layers(self, layer: Cell, num_layers: int, norm: Cell | None) -> None:
        checks.instance(self._kind, "layer", layer, Cell)
        self.num_layers = checks.integer(self._kind, "num_layers", num_layers, 0)
        self.layers = CellList([copy.deepcopy(layer) for _ in range(num_layers)])
        self.norm = norm

    def _through_layers(self, x: Tensor, *args: Tensor, **masks: Mask) -> Tensor:
        for layer in self.layers:
            x = layer(x, *args, **masks)
        return x if self.norm is None else self.norm(x)


class TransformerEncoder(_Stack):
    """Copies of one layer, which all start with its weights, and then `norm`."""

    def __init__(self, encoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__()
        self._set_layers(encoder_layer, num_layers, norm)

    def construct(
        self, src: Tensor, src_mask: Mask = None, src_key_padding_mask: Mask = None
    ) -> Tensor:
        return self._through_layers(
            src, src_mask=src_mask, src_key_padding_mask=src_key_padding_mask
        )


class TransformerDecoder(_Stack):
    """Copies of one layer, which all start with its weights, and then `norm`."""

    def __init__(self, decoder_layer: Cell, num_layers: int, norm: Cell | None = None) -> None:
        super().__init__()
        self._set_layers(decoder_layer, num_layers, norm)

    def construct(
        self,
        tgt: Tensor,
        memory: Tensor,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
    ) -> Tensor:
        return self._through_layers(
            tgt,
            memory,
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
        )


class Transformer(Layer):
    """An encoder and a decoder. All their matrices, custom ones too, start from `XavierUniform`."""

    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: Any = "relu",
        custom_encoder: Cell | None = None,
        custom_decoder: Cell | None = None,
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        self.d_model, self.nhead, self.batch_first = d_model, nhead, batch_first
        options: tuple[Any, ...] = (d_model, nhead, dim_feedforward, dropout, activation)
        options += layer_norm_eps, batch_first, norm_first, dtype

        def norm() -> Cell:
            return LayerNorm((d_model,), epsilon=layer_norm_eps, dtype=dtype)

        if custom_encoder is None:
            encoding = TransformerEncoderLayer(*options)
            custom_encoder = TransformerEncoder(encoding, num_encoder_layers, norm())
        if custom_decoder is None:
            decoding = TransformerDecoderLayer(*options)
            custom_decoder = TransformerDecoder(decoding, num_decoder_layers, norm())
        self.encoder, self.decoder = custom_encoder, custom_decoder
        for parameter in self.get_parameters():
            if parameter.ndim > 1:
                parameter.set_data(initializer("xavier_uniform", parameter.shape, parameter.dtype))

    def construct(
        self,
        src: Tensor,
        tgt: Tensor,
        src_mask: Mask = None,
        tgt_mask: Mask = None,
        memory_mask: Mask = None,
        src_key_padding_mask: Mask = None,
        tgt_key_padding_mask: Mask = None,
        memory_key_padding_mask: Mask = None,
    ) -> Tensor:
        return self.decoder(
            tgt,
            self.encoder(src, src_mask=src_mask, src_key_padding_mask=src_key_padding_mask),
            tgt_mask=tgt_mask,
            memory_mask=memory_mask,
            tgt_key_padding_mask=tgt_key_padding_mask,
            memory_key_padding_mask=memory_key_padding_mask,
        )
