"""What the text networks share: checks of their inputs, and word vectors."""

from typing import Any

import labkit
from labkit import Tensor, nn, ops
from labkit.common.initializer import Uniform, XavierUniform
from labkit.models.vision_parts import dropout_layer
from labkit.runtime import checks


def check_ids(owner: str, ids: Tensor) -> None:
    checks.instance(owner, "ids", ids, Tensor)
    if ops.is_floating_point(ids):
        raise TypeError(f"{owner}: 'ids' must be integers, but got {ids.dtype}.")
    if ids.ndim != 2 or ids.shape[1] == 0:
        raise ValueError(checks.complaint(owner, "ids", "of shape (rows, tokens)", ids))


def check_shape(owner: str, name: str, value: Tensor, shape: tuple[int, ...]) -> Tensor:
    if checks.instance(owner, name, value, Tensor).shape != shape:
        raise ValueError(checks.complaint(owner, name, f"of shape {tuple(shape)}", value))
    return value


def dropout_and_dense(owner: str, features: int, num_classes: int, dropout: float) -> nn.Cell:
    checks.integer(owner, "num_classes", num_classes, 1)
    return nn.SequentialCell(
        dropout_layer(owner, dropout),
        nn.Dense(features, num_classes, XavierUniform(), "zeros"),
    )


class WordVectors(nn.Cell):
    """From ids to (vectors, lengths). A row's words come first, and zeros for its padding last."""

    def __init__(
        self,
        owner: str,
        vocab_size: int,
        embedding_size: int,
        vectors: Any,
        freeze: bool,
        pad_id: int,
    ) -> None:
        super().__init__()
        self.owner = owner
        shape = (
            checks.integer(owner, "vocab_size", vocab_size, 1),
            checks.integer(owner, "embedding_size", embedding_size, 1),
        )
        self.pad_id = checks.integer(owner, "pad_id", pad_id)
        if vectors is not None and getattr(vectors, "shape", None) != shape:
            raise ValueError(checks.complaint(owner, "vectors", f"of shape {shape}", vectors))
        start = Uniform(0.25) if vectors is None else vectors
        self.lookup = nn.Embedding(*shape, embedding_table=start)
        self.lookup.embedding_table.requires_grad = not checks.boolean(owner, "freeze", freeze)

    def construct(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        check_ids(self.owner, ids)
        ids = ids.astype(labkit.int64)
        is_word = (ids != self.pad_id).astype(labkit.int64)
        lengths = is_word.sum(axis=1)
        # Ranking by this key moves padding to the end, wherever it was, and keeps the words' order.
        positions = ops.arange(ids.shape[1])
        _, order = ops.topk(is_word * ids.shape[1] - positions, ids.shape[1])
        is_padding = positions >= lengths[:, None]
        words = ops.gather_elements(ids, 1, order).masked_fill(is_padding, 0)
        return self.lookup(words).masked_fill(is_padding[:, :, None], 0.0), lengths
