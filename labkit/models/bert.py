"""BERT: Devlin et al., 2019, "BERT: Pre-training of Deep Bidirectional Transformers for Language
Understanding". Its layers are those of Vaswani et al., 2017, "Attention Is All You Need".

Every LayerNorm is named `layernorm`, by which the usual filter exempts it from weight decay.
"""

from labkit import Tensor, nn, ops
from labkit.common.initializer import Initializer, TruncatedNormal
from labkit.models import bert_weights
from labkit.models.bert_config import BertConfig
from labkit.models.pretrained import Source
from labkit.models.text_parts import check_ids, check_shape


def initial_weights(config: BertConfig) -> Initializer:
    return TruncatedNormal(config.init_std, a=-2 * config.init_std, b=2 * config.init_std)


def dense(config: BertConfig, inputs: int, outputs: int) -> nn.Dense:
    return nn.Dense(inputs, outputs, initial_weights(config), "zeros")


def layernorm(config: BertConfig) -> nn.LayerNorm:
    return nn.LayerNorm((config.hidden_size,), epsilon=config.epsilon)


class Embeddings(nn.Cell):
    """The sum of a vector for the token, one for its position and one for its segment."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.tokens, self.positions, self.segments = (
            nn.Embedding(rows, config.hidden_size, embedding_table=initial_weights(config))
            for rows in (config.vocab_size, config.max_length, config.num_segments)
        )
        self.layernorm = layernorm(config)
        self.dropout = nn.Dropout(p=config.dropout)

    def construct(self, ids: Tensor, segments: Tensor) -> Tensor:
        x = self.tokens(ids) + self.segments(segments) + self.positions(ops.arange(ids.shape[1]))
        return self.dropout(self.layernorm(x))


class SelfAttention(nn.Cell):
    """In each head, a token takes a mean of the tokens' values, weighted by softmax(q·k/√d)."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        size = config.hidden_size
        self.query, self.key, self.value = (dense(config, size, size) for _ in range(3))
        self.heads = (config.num_heads, size // config.num_heads)
        own = config.attention_dropout
        self.dropout = config.dropout if own is None else own

    def construct(self, x: Tensor, is_token: Tensor) -> Tensor:
        _, length, size = x.shape
        query, key, value = (
            project(x).reshape(-1, length, *self.heads).swapaxes(1, 2)
            for project in (self.query, self.key, self.value)
        )
        # The mask stays Bool: a large negative number would overflow in half precision.
        mixed = ops.scaled_dot_product_attention(
            query, key, value, is_token[:, None, None, :], self.dropout if self.training else 0.0
        )
        return mixed.swapaxes(1, 2).reshape(-1, length, size)


class AddAndNorm(nn.Cell):
    """The end of a block: project what it found, add that to its input, and normalise."""

    def __init__(self, config: BertConfig, width: int) -> None:
        super().__init__()
        self.dense = dense(config, width, config.hidden_size)
        self.dropout = nn.Dropout(p=config.dropout)
        self.layernorm = layernorm(config)

    def construct(self, x: Tensor, found: Tensor) -> Tensor:
        return self.layernorm(x + self.dropout(self.dense(found)))


class EncoderLayer(nn.Cell):
    """Attention mixes the tokens; then a feed-forward block works on each one alone."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.attention = SelfAttention(config)
        self.after_attention = AddAndNorm(config, config.hidden_size)
        self.widen = dense(config, config.hidden_size, config.intermediate_size)
        self.gelu = nn.GELU(approximate=False)
        self.after_widening = AddAndNorm(config, config.intermediate_size)

    def construct(self, x: Tensor, is_token: Tensor) -> Tensor:
        x = self.after_attention(x, self.attention(x, is_token))
        return self.after_widening(x, self.gelu(self.widen(x)))


class BertEncoder(nn.Cell):
    """`Bert` without its pooler. It returns a vector for each token."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.config = config
        self.embeddings = Embeddings(config)
        self.layers = nn.CellList([EncoderLayer(config) for _ in range(config.num_layers)])

    def _is_token(self, ids: Tensor, mask: Tensor | None) -> Tensor:
        """Return the mask as Bool, or make one from the ids."""
        check_ids("Bert", ids)
        if mask is None:
            return ids != self.config.pad_id
        return check_shape("Bert", "mask", mask, ids.shape).bool()

    def construct(
        self, ids: Tensor, mask: Tensor | None = None, segments: Tensor | None = None
    ) -> Tensor:
        is_token = self._is_token(ids, mask)
        if ids.shape[1] > self.config.max_length:
            raise ValueError(
                f"Bert: the rows have {ids.shape[1]} tokens, but max_length is "
                f"{self.config.max_length}."
            )
        segments = ops.zeros_like(ids) if segments is None else segments
        x = self.embeddings(ids, check_shape("Bert", "segments", segments, ids.shape))
        for layer in self.layers:
            x = layer(x, is_token)
        return x


class Bert(BertEncoder):
    """BERT's encoder and pooler. It returns a vector for each token, and one for each row.

    Its inputs, each of shape (rows, tokens), are what a `BertPreprocessor` returns: `ids`; `mask`,
    which is 0 at padding, by default where the id is `pad_id`; and `segments`, which numbers the
    texts in a row, by default 0. Padding goes at the end.

    Args:
        config: By default that of the pretrained model, or else BERT-base. With `pretrained` it
            may differ from the published one only in its dropout.
        pretrained: True for "google-bert/bert-base-uncased", another name on the Hugging Face
            Hub, or a folder with config.json and model.safetensors.

    >>> tiny = BertConfig(vocab_size=99, hidden_size=8, num_heads=2, intermediate_size=32)
    >>> states, pooled = Bert(tiny)(Tensor([[2, 17, 5, 3], [2, 9, 3, 0]]))
    >>> states.shape, pooled.shape
    ((2, 4, 8), (2, 8))
    """

    def __init__(self, config: BertConfig | None = None, *, pretrained: bool | Source = False):
        config, source = bert_weights.choose("Bert", config, pretrained)
        super().__init__(config)
        self.pooler = dense(config, config.hidden_size, config.hidden_size)
        if source is not None:
            bert_weights.load(self, source)

    def construct(  # type: ignore[override]
        self, ids: Tensor, mask: Tensor | None = None, segments: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        states = super().construct(ids, mask, segments)
        return states, ops.tanh(self.pooler(states[:, 0]))  # The first token is [CLS].
