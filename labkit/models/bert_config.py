"""The sizes of a BERT."""

import dataclasses

from labkit.runtime import checks

DROPOUTS = ("dropout", "attention_dropout", "head_dropout")


@dataclasses.dataclass(frozen=True, kw_only=True)
class BertConfig:
    """The sizes of a BERT; by default those of BERT-base.

    Args:
        intermediate_size: The width inside the feed-forward blocks; in the paper, 4·hidden_size.
        max_length: The most tokens in a row.
        num_segments: How many texts a row may join.
        dropout: The probability of dropping an element of the embeddings, or of a block's output.
        attention_dropout: That of dropping an attention weight; by default `dropout`.
        head_dropout: That of dropping an input of a classifier; by default `dropout`.
        epsilon: What LayerNorm adds to the variance.
        init_std: Weights start from N(0, init_std²), cut at two standard deviations.
        pad_id: The id of padding, from which a mask is made if none is given.

    >>> large = BertConfig(hidden_size=1024, num_layers=24, num_heads=16, intermediate_size=4096)
    """

    vocab_size: int = 30522
    hidden_size: int = 768
    num_layers: int = 12
    num_heads: int = 12
    intermediate_size: int = 3072
    max_length: int = 512
    num_segments: int = 2
    dropout: float = 0.1
    attention_dropout: float | None = None
    head_dropout: float | None = None
    epsilon: float = 1e-12
    init_std: float = 0.02
    pad_id: int = 0

    def __post_init__(self) -> None:
        owner = "BertConfig"
        for field in dataclasses.fields(self):
            name, value = field.name, getattr(self, field.name)
            if name in DROPOUTS:
                if value is not None or name == "dropout":
                    checks.number(owner, name, value, minimum=0, below=1)
            elif name == "pad_id":
                checks.integer(owner, name, value, 0, self.vocab_size - 1)
            elif field.type is int:
                checks.integer(owner, name, value, 1)
            else:
                checks.number(owner, name, value, above=0)
        if self.hidden_size % self.num_heads:
            expected = f"a multiple of num_heads, {self.num_heads}"
            raise ValueError(checks.complaint(owner, "hidden_size", expected, self.hidden_size))
