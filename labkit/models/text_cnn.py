"""TextCNN: Kim, 2014, "Convolutional Neural Networks for Sentence Classification"."""

from collections.abc import Sequence
from typing import Any

from labkit import Tensor, nn, ops
from labkit.common.initializer import HeUniform
from labkit.models.text_parts import WordVectors, dropout_and_dense
from labkit.runtime import checks


class PhraseDetector(nn.Cell):
    """Each filter's strongest response to any `size` neighbouring words: max-over-time pooling.

    Windows may hang over both ends of a text, so that a text shorter than `size` has some too.
    """

    def __init__(self, embedding_size: int, channels: int, size: int) -> None:
        super().__init__()
        self.overhang = size - 1
        self.conv = nn.Conv1d(
            embedding_size,
            channels,
            size,
            pad_mode="pad",
            padding=self.overhang,
            has_bias=True,
            weight_init=HeUniform(),
            bias_init="zeros",
        )

    def construct(self, vectors: Tensor, lengths: Tensor) -> Tensor:
        responses = ops.relu(self.conv(vectors))
        # A window of nothing but padding would respond with the bias.
        is_past_end = ops.arange(responses.shape[2]) >= (lengths + self.overhang)[:, None, None]
        return ops.amax(responses.masked_fill(is_past_end, 0.0), axis=2)


class TextCNN(nn.Cell):
    """Classify a text by the phrases that occur in it.

    It takes ids of shape (rows, tokens), and returns logits of shape (rows, num_classes). The
    paper's "static" and "non-static" forms are `vectors` with and without `freeze`. Its cap on the
    norms of the last layer's weights is left to the optimizer's weight decay.

    Args:
        kernel_sizes: The lengths of the phrases, in tokens.
        channels: The number of filters of each length.
        dropout: The probability of dropping a pooled response.
        vectors: Word vectors to start from, of shape (vocab_size, embedding_size).
        freeze: Do not train the word vectors.
        pad_id: The id of padding, which is passed over wherever it stands.

    >>> TextCNN(1000, 16, num_classes=3)(Tensor([[5, 17, 3], [9, 0, 0]])).shape
    (2, 3)
    """

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int = 300,
        num_classes: int = 2,
        *,
        kernel_sizes: Sequence[int] = (3, 4, 5),
        channels: int = 100,
        dropout: float = 0.5,
        vectors: Any = None,
        freeze: bool = False,
        pad_id: int = 0,
    ) -> None:
        super().__init__()
        owner = "TextCNN"
        checks.integer(owner, "channels", channels, 1)
        if not isinstance(kernel_sizes, tuple | list) or not kernel_sizes:
            raise TypeError(checks.complaint(owner, "kernel_sizes", "some ints", kernel_sizes))
        sizes = [checks.integer(owner, "kernel_sizes", size, 1) for size in kernel_sizes]
        self.embedding = WordVectors(owner, vocab_size, embedding_size, vectors, freeze, pad_id)
        self.detectors = nn.CellList([PhraseDetector(embedding_size, channels, k) for k in sizes])
        self.head = dropout_and_dense(owner, len(sizes) * channels, num_classes, dropout)

    def construct(self, ids: Tensor) -> Tensor:
        vectors, lengths = self.embedding(ids)
        channels_first = vectors.swapaxes(1, 2)
        found = [detector(channels_first, lengths) for detector in self.detectors]
        return self.head(ops.concat(found, axis=1))
