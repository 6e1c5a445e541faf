"""BERT with a head: for pre-training, for classifying texts, and for tagging their tokens.

Each keeps its encoder as `bert`, so that `load_param_into_net` carries it from one to another.
"""

import labkit
from labkit import Parameter, Tensor, nn, ops
from labkit.models import bert_weights
from labkit.models.bert import Bert, BertEncoder, dense, layernorm
from labkit.models.bert_config import BertConfig
from labkit.models.crf import CRF, NO_TAG, only_where
from labkit.models.pretrained import Source
from labkit.models.text_parts import check_shape
from labkit.runtime import checks

# What a published config calls these networks.
CLASSIFIER, TAGGER = "BertForSequenceClassification", "BertForTokenClassification"


def head_dropout(config: BertConfig) -> nn.Dropout:
    return nn.Dropout(p=config.dropout if config.head_dropout is None else config.head_dropout)


class WordHead(nn.Cell):
    """Score every word by its embedding. The table is shared with the encoder, which holds it."""

    def __init__(self, config: BertConfig) -> None:
        super().__init__()
        self.dense = dense(config, config.hidden_size, config.hidden_size)
        self.gelu = nn.GELU(approximate=False)
        self.layernorm = layernorm(config)
        self.bias = Parameter(ops.zeros(config.vocab_size))

    def construct(self, states: Tensor, table: Tensor) -> Tensor:
        return self.layernorm(self.gelu(self.dense(states))) @ table.T + self.bias


class BertPretrainer(nn.Cell):
    """BERT that guesses masked words, and whether a row's second text follows its first.

    After the inputs of `Bert` it takes:

    - `positions` (rows, guesses): where to guess; by default everywhere. Without more, it returns
      the words' logits (rows, guesses, vocab_size), and those of the next sentence (rows, 2).
    - `targets` (rows, guesses): the ids that stood there. With these it returns the loss.
    - `weights` (rows, guesses): 0 for a guess that only fills its row; by default 1.
    - `is_random` (rows,): 0 if the second text follows the first, else 1.

    The loss is Σ weight·cross-entropy / Σ weight over the words, plus the mean cross-entropy of
    `is_random`, if that is given. `config` and `pretrained` are as for `Bert`.

    >>> net = BertPretrainer(BertConfig(vocab_size=99, hidden_size=8, num_heads=2, num_layers=1))
    >>> ids, positions = Tensor([[2, 17, 4, 3]]), Tensor([[2]])
    >>> [logits.shape for logits in net(ids, positions=positions)]
    [(1, 1, 99), (1, 2)]
    >>> net(ids, positions=positions, targets=Tensor([[25]])).shape
    ()
    """

    def __init__(self, config: BertConfig | None = None, *, pretrained: bool | Source = False):
        super().__init__()
        config, source = bert_weights.choose("BertPretrainer", config, pretrained)
        self.bert = Bert(config)
        self.word_head = WordHead(config)
        self.sentence_head = dense(config, config.hidden_size, 2)
        self.word_losses = nn.CrossEntropyLoss(ignore_index=NO_TAG, reduction="none")
        self.sentence_loss = nn.CrossEntropyLoss()
        if source is not None:
            bert_weights.load(self, source)

    def construct(
        self,
        ids: Tensor,
        mask: Tensor | None = None,
        segments: Tensor | None = None,
        positions: Tensor | None = None,
        targets: Tensor | None = None,
        weights: Tensor | None = None,
        is_random: Tensor | None = None,
    ) -> Tensor | tuple[Tensor, Tensor]:
        states, pooled = self.bert(ids, mask, segments)
        if positions is not None:
            states = self._states_at(states, positions)
        words = self.word_head(states, self.bert.embeddings.tokens.embedding_table)
        sentences = self.sentence_head(pooled)
        if targets is not None:
            loss = self._word_loss(words, targets, weights)
            return loss if is_random is None else loss + self.sentence_loss(sentences, is_random)
        if weights is not None or is_random is not None:
            raise TypeError("BertPretrainer: 'weights' and 'is_random' need 'targets'.")
        return words, sentences

    def _states_at(self, states: Tensor, positions: Tensor) -> Tensor:
        """Scoring the whole vocabulary is dear, so it is done only where a word is guessed."""
        checks.instance("BertPretrainer", "positions", positions, Tensor)
        if positions.ndim != 2 or positions.shape[0] != states.shape[0]:
            expected = f"of shape ({states.shape[0]}, guesses)"
            raise ValueError(checks.complaint("BertPretrainer", "positions", expected, positions))
        return ops.gather_elements(states, 1, positions[:, :, None].tile((1, 1, states.shape[2])))

    def _word_loss(self, logits: Tensor, targets: Tensor, weights: Tensor | None) -> Tensor:
        check_shape("BertPretrainer", "targets", targets, logits.shape[:2])
        weights = ops.ones_like(targets) if weights is None else weights
        check_shape("BertPretrainer", "weights", weights, targets.shape)
        weights = weights.astype(labkit.float32).reshape(-1)
        wanted = only_where(weights != 0, targets.reshape(-1))
        losses = self.word_losses(logits.reshape(-1, logits.shape[2]), wanted)
        total = weights.sum()
        return (weights * losses).sum() / total.masked_fill(total == 0, 1.0)


class BertClassifier(nn.Cell):
    """BERT that classifies a text, or a pair of texts. With one class, it predicts a number.

    It takes the inputs of `Bert`, and returns logits of shape (rows, num_classes). `config` and
    `pretrained` are as for `Bert`. If the pretrained model is such a classifier, its head is
    loaded too, and `class_names` lists its classes. With another `num_classes` than its own, the
    head is new, and `class_names` is None. Without `pretrained`, there are by default two classes.

    >>> tiny = BertConfig(vocab_size=99, hidden_size=8, num_heads=2, num_layers=1)
    >>> BertClassifier(3, tiny)(Tensor([[2, 17, 5, 3], [2, 9, 3, 0]])).shape
    (2, 3)
    """

    def __init__(
        self,
        num_classes: int | None = None,
        config: BertConfig | None = None,
        *,
        pretrained: bool | Source = False,
    ) -> None:
        super().__init__()
        config, source = bert_weights.choose("BertClassifier", config, pretrained)
        num_classes = bert_weights.count_classes("BertClassifier", num_classes, source, CLASSIFIER)
        self.bert = Bert(config)
        self.dropout = head_dropout(config)
        self.head = dense(config, config.hidden_size, num_classes)
        self.class_names: list[str] | None = None
        if source is not None:
            self.class_names = bert_weights.load(self, source, CLASSIFIER)

    def construct(
        self, ids: Tensor, mask: Tensor | None = None, segments: Tensor | None = None
    ) -> Tensor:
        _, pooled = self.bert(ids, mask, segments)
        return self.head(self.dropout(pooled))


class BertTagger(nn.Cell):
    """BERT that gives each token a class, as in finding names.

    After the inputs of `Bert` it takes, in their shape:

    - `is_tagged`: Bool, True at the tokens that have a tag, such as each word's first piece; by
      default at all but padding. Without more, it returns the best tags, and −1 elsewhere.
    - `tags`: the right ones, of which only those count. With these it returns the loss: their
      negative log-likelihood, divided by their number.

    With `crf`, a `CRF` chooses a row's tags together, so that it can learn which may follow which.
    The other arguments, and `class_names`, are as for `BertClassifier`.

    >>> tiny = BertConfig(vocab_size=99, hidden_size=8, num_heads=2, num_layers=1)
    >>> BertTagger(5, tiny, crf=True)(Tensor([[2, 17, 5, 3], [2, 9, 3, 0]]))[1, 3].item()
    -1
    """

    def __init__(
        self,
        num_classes: int | None = None,
        config: BertConfig | None = None,
        *,
        crf: bool = False,
        pretrained: bool | Source = False,
    ) -> None:
        super().__init__()
        checks.boolean("BertTagger", "crf", crf)
        config, source = bert_weights.choose("BertTagger", config, pretrained)
        num_classes = bert_weights.count_classes("BertTagger", num_classes, source, TAGGER)
        self.bert = BertEncoder(config)
        self.dropout = head_dropout(config)
        self.head = dense(config, config.hidden_size, num_classes)
        self.crf = CRF(num_classes) if crf else None
        self.total_loss = nn.CrossEntropyLoss(ignore_index=NO_TAG, reduction="sum")
        self.class_names: list[str] | None = None
        if source is not None:
            self.class_names = bert_weights.load(self, source, TAGGER)

    def logits(
        self, ids: Tensor, mask: Tensor | None = None, segments: Tensor | None = None
    ) -> Tensor:
        """Return each token's own scores, of shape (rows, tokens, num_classes)."""
        return self.head(self.dropout(self.bert(ids, mask, segments)))

    def construct(
        self,
        ids: Tensor,
        mask: Tensor | None = None,
        segments: Tensor | None = None,
        is_tagged: Tensor | None = None,
        tags: Tensor | None = None,
    ) -> Tensor:
        logits, counts = self.logits(ids, mask, segments), self.bert._is_token(ids, mask)
        if is_tagged is not None:
            if check_shape("BertTagger", "is_tagged", is_tagged, ids.shape).dtype != labkit.bool_:
                raise TypeError(
                    f"BertTagger: 'is_tagged' must be Bool, but got {is_tagged.dtype}. "
                    "The columns are ids, mask, segments, is_tagged and tags."
                )
            counts = ops.logical_and(counts, is_tagged)
        if tags is None:
            if self.crf is None:
                return ops.where(counts, logits.argmax(axis=2), -1)
            return self.crf.decode(logits, counts)
        check_shape("BertTagger", "tags", tags, ids.shape)
        if self.crf is None:
            total = self.total_loss(logits.swapaxes(1, 2), only_where(counts, tags))
        else:
            total = -self.crf(logits, tags, counts).sum()
        return total / ops.maximum(counts.astype(labkit.float32).sum(), 1.0)
