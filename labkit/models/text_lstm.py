"""A text classifier of stacked bidirectional LSTMs: Graves and Schmidhuber, 2005, "Framewise
Phoneme Classification with Bidirectional LSTM and Other Neural Network Architectures".
"""

from typing import Any

from labkit import Tensor, nn, ops
from labkit.models.text_parts import WordVectors, dropout_and_dense
from labkit.runtime import checks


class TextLSTM(nn.Cell):
    """Read a text in both directions, and classify the top layer's two final states.

    It takes ids of shape (rows, tokens), and returns logits of shape (rows, num_classes).

    Args:
        dropout: The probability of dropping an output of each LSTM layer.
        vectors: Word vectors to start from, of shape (vocab_size, embedding_size).
        freeze: Do not train the word vectors.
        pad_id: The id of padding, which is passed over wherever it stands.

    >>> TextLSTM(1000, 16, hidden_size=8)(Tensor([[5, 17, 3], [9, 0, 0]])).shape
    (2, 2)
    """

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int = 100,
        num_classes: int = 2,
        *,
        hidden_size: int = 100,
        num_layers: int = 2,
        dropout: float = 0.0,
        vectors: Any = None,
        freeze: bool = False,
        pad_id: int = 0,
    ) -> None:
        super().__init__()
        owner = "TextLSTM"
        checks.integer(owner, "hidden_size", hidden_size, 1)
        checks.integer(owner, "num_layers", num_layers, 1)
        self.embedding = WordVectors(owner, vocab_size, embedding_size, vectors, freeze, pad_id)
        dropout = checks.number(owner, "dropout", dropout, minimum=0, below=1)
        self.lstm = nn.LSTM(
            embedding_size,
            hidden_size,
            num_layers,
            batch_first=True,
            dropout=dropout if num_layers > 1 else 0.0,  # Between layers; the head has the last.
            bidirectional=True,
        )
        self.head = dropout_and_dense(owner, 2 * hidden_size, num_classes, dropout)

    def construct(self, ids: Tensor) -> Tensor:
        vectors, lengths = self.embedding(ids)
        _, (states, _) = self.lstm(vectors, seq_length=lengths)
        forwards, backwards = states[-2], states[-1]
        return self.head(ops.concat((forwards, backwards), axis=1))
