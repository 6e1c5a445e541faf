"""A linear-chain conditional random field: Lafferty et al., 2001, "Conditional Random Fields",
as the last layer of a network, as in Lample et al., 2016, "Neural Architectures for Named Entity
Recognition".
"""

import labkit
from labkit import Parameter, Tensor, nn, ops
from labkit.models.text_parts import check_shape
from labkit.runtime import checks

NO_TAG = -(2**31)  # For losses to pass over. No data holds it, so a stray −100 is an error.
IMPOSSIBLE = -1e9  # As a score. With −∞, gradients would be NaN.


def only_where(counts: Tensor, labels: Tensor) -> Tensor:
    if ops.is_floating_point(labels):
        raise TypeError(f"Tags and targets must be integers, but got {labels.dtype}.")
    return ops.where(counts, labels.astype(labkit.int64), NO_TAG)


class CRF(nn.Cell):
    """A distribution over whole sequences of tags: p(tags) = exp(score(tags)) / Z.

    score(tags) = Σₜ logits[t, tagsₜ] + Σₜ transitions[tagsₜ₋₁, tagsₜ], and Z sums exp(score)
    over all sequences. Each starts and ends at one more tag, the edge: so the last row of
    `transitions` scores first tags, and the last column last tags.

    Called with logits (rows, tokens, num_classes), tags and a mask (rows, tokens), it returns each
    row's log p(tags). The chain skips tokens whose mask is 0, wherever they stand.

    >>> crf, logits = CRF(2), Tensor([[[0.0, 1.0], [0.0, 0.0], [3.0, 0.0]]])
    >>> crf.decode(logits, mask=Tensor([[1, 0, 1]])).tolist()
    [[1, -1, 0]]
    >>> crf(logits, Tensor([[1, 0, 0]])).shape
    (1,)
    """

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self.num_classes = self.edge = checks.integer("CRF", "num_classes", num_classes, 1)
        self.transitions = Parameter(ops.zeros((num_classes + 1, num_classes + 1)))
        self.negated_picks = nn.NLLLoss(ignore_index=NO_TAG, reduction="none")
        self.to_float(labkit.float32)  # Sums along a row outgrow half precision.

    def construct(self, logits: Tensor, tags: Tensor, mask: Tensor | None = None) -> Tensor:
        counts = self._counts(logits, mask)
        tags = only_where(counts, check_shape("CRF", "tags", tags, counts.shape))
        return self._score(logits, tags, counts) - self._log_z(logits, counts)

    def decode(self, logits: Tensor, mask: Tensor | None = None) -> Tensor:
        """Return the most likely tags, and −1 where the mask is 0: Viterbi's algorithm."""
        counts = self._counts(logits, mask)
        transitions, stay = self.transitions.astype(labkit.float32), ops.arange(self.edge + 1)
        best = self._start()  # The best score of a sequence so far, by its last tag.
        origins = []
        for scores, is_counted in self._steps(logits, counts):
            moves = best[:, :, None] + transitions
            origins.append(ops.where(is_counted, moves.argmax(axis=1), stay))
            best = ops.where(is_counted, ops.amax(moves, axis=1) + scores, best)
        path = [(best + transitions[:, self.edge]).argmax(axis=1)[:, None]]
        for origin in reversed(origins[1:]):
            path.append(ops.gather_elements(origin, 1, path[-1]))
        return ops.where(counts, ops.concat(path[::-1], axis=1), -1)

    def _score(self, logits: Tensor, tags: Tensor, counts: Tensor) -> Tensor:
        score = -self.negated_picks(logits.swapaxes(1, 2), tags).sum(axis=1)
        previous = ops.zeros_like(tags[:, 0]) + self.edge
        for tag, is_counted in zip(tags.unbind(1), counts.unbind(1), strict=True):
            tag = ops.where(is_counted, tag, previous)
            score = score + ops.where(is_counted, self.transitions[previous, tag], 0.0)
            previous = tag
        return score + self.transitions[previous, self.edge]

    def _log_z(self, logits: Tensor, counts: Tensor) -> Tensor:
        """The forward algorithm: `decode`, with a sum over sequences in place of the maximum."""
        total = self._start()
        for scores, is_counted in self._steps(logits, counts):
            moves = total[:, :, None] + self.transitions
            total = ops.where(is_counted, ops.logsumexp(moves, 1) + scores, total)
        return ops.logsumexp(total + self.transitions[:, self.edge], 1)

    def _start(self) -> Tensor:
        return (ops.arange(self.edge + 1) != self.edge).astype(labkit.float32)[None] * IMPOSSIBLE

    def _steps(self, logits: Tensor, counts: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Return each token's scores, with one for the edge, and whether the token counts."""
        scores = ops.where(counts[:, :, None], logits.astype(labkit.float32), 0.0)
        scores = ops.pad(scores, (0, 1), value=IMPOSSIBLE)
        return list(zip(scores.unbind(1), counts[:, :, None].unbind(1), strict=True))

    def _counts(self, logits: Tensor, mask: Tensor | None) -> Tensor:
        shape = checks.instance("CRF", "logits", logits, Tensor).shape
        if len(shape) != 3 or shape[1] == 0 or shape[2] != self.num_classes:
            expected = f"of shape (rows, tokens, {self.num_classes})"
            raise ValueError(checks.complaint("CRF", "logits", expected, logits))
        mask = ops.ones_like(logits[:, :, 0]) if mask is None else mask
        return check_shape("CRF", "mask", mask, shape[:2]).bool()
