"""Metrics of scores and of texts: ROC curves, similarities, perplexity and BLEU."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served
from labkit.train.metrics.basic import Average, BuiltInMetric, rearrange_inputs


class ROC(BuiltInMetric):
    """(false positive rates, true positive rates, thresholds).

    For a served program they are of the latest batch alone, as in MindSpore.

    For scores of shape (N, class_num) each of the three is a list, with an array for each class.
    """

    def __init__(self, class_num: int | None = None, pos_label: int | None = None) -> None:
        super().__init__()
        for name, value in (("class_num", class_num), ("pos_label", pos_label)):
            if value is not None:
                checks.integer("ROC", name, value)
        self.class_num, self.pos_label = class_num, pos_label

    def clear(self) -> None:
        self._batches: list[tuple[Array, Array]] = []

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        scores, labels = self._pair(inputs)
        if scores.shape == labels.shape and self.class_num in (None, 1):
            batch = scores.reshape(-1, 1), labels.ravel()
        elif scores.shape == (*labels.shape[:1], self.class_num, *labels.shape[1:]):
            if self.pos_label is not None:
                raise ValueError("ROC: with a score for each class, 'pos_label' must be None.")
            batch = np.moveaxis(scores, 1, -1).reshape(labels.size, -1), labels.ravel()
        else:
            raise self._mismatch(f"{self.class_num or 1} score(s) for each label", scores, labels)
        self._batches = [batch] if is_served() else [*self._batches, batch]

    def eval(self) -> tuple[Any, ...]:
        if not self._batches:
            raise self._no_data()
        scores, labels = map(np.concatenate, zip(*self._batches, strict=True))
        if scores.shape[1] == 1:
            return _curve(scores[:, 0], labels == (1 if self.pos_label is None else self.pos_label))
        curves = [_curve(column, labels == label) for label, column in enumerate(scores.T)]
        return tuple(map(list, zip(*curves, strict=True)))


def _curve(scores: Array, is_positive: Array) -> tuple[Array, Array, Array]:
    from sklearn.metrics import roc_curve

    if is_positive.all() or not is_positive.any():
        raise ValueError("ROC: each class needs both positive and negative labels.")
    false_rates, true_rates, thresholds = roc_curve(is_positive, scores, drop_intermediate=False)
    thresholds[0] = thresholds[1] + 1
    return false_rates, true_rates, thresholds.astype(scores.dtype)


def auc(x: Array, y: Array, reorder: bool = False) -> float:
    """The area under a curve, by trapezoids. `x` must rise or fall, unless `reorder` sorts it.

    >>> auc(np.array([0, 0.5, 1]), np.array([0, 1, 1]))
    0.75
    """
    from sklearn import metrics

    x, y = (checks.instance("auc", n, v, np.ndarray, "an array") for n, v in (("x", x), ("y", y)))
    if checks.boolean("auc", "reorder", reorder) and x.size == y.size:
        order = np.lexsort((y.ravel(), x.ravel()))
        x, y = x[order], y[order]
    return float(metrics.auc(x, y))


class CosineSimilarity(BuiltInMetric):
    """The `"cosine"` or `"dot"` similarity of each two rows of the **latest** batch."""

    def __init__(
        self, similarity: str = "cosine", reduction: str = "none", zero_diagonal: bool = True
    ) -> None:
        super().__init__()
        owner = "CosineSimilarity"
        checks.instance(owner, "similarity", similarity, str)
        checks.instance(owner, "reduction", reduction, str)
        self.similarity = checks.one_of(owner, "similarity", similarity, ("dot", "cosine"))
        self.reduction = checks.one_of(owner, "reduction", reduction, ("none", "sum", "mean"))
        self.zero_diagonal = checks.boolean(owner, "zero_diagonal", zero_diagonal)

    def clear(self) -> None:
        self._rows: Array | None = None

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        if len(inputs) != 1 or (rows := self._convert_data(inputs[0])).ndim != 2:
            raise ValueError("CosineSimilarity needs one input, of shape (N, features).")
        is_cosine = self.similarity == "cosine"
        self._rows = rows / np.linalg.norm(rows, axis=1, keepdims=True) if is_cosine else rows

    def eval(self) -> Array:
        if self._rows is None:
            raise self._no_data()
        products = self._rows @ self._rows.T
        if self.zero_diagonal:
            np.fill_diagonal(products, 0)
        return products if self.reduction == "none" else getattr(products, self.reduction)(-1)


class Perplexity(Average):
    """exp of the mean of −log p(label). Predictions are probabilities, along their last axis.

    Predictions outside 0 to 1 are read as logits, and labels of −100 do not count.
    """

    def __init__(self, ignore_label: int | None = None) -> None:
        super().__init__()
        self.ignore_label = ignore_label
        if ignore_label is not None:
            checks.integer("Perplexity", "ignore_label", ignore_label)

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        predicted, labels = self._pair(inputs)
        rows = predicted.reshape(-1, predicted.shape[-1])
        if len(rows) != labels.size:
            raise RuntimeError(*self._mismatch("a label for each row", predicted, labels).args)
        flat = labels.ravel()
        counted = np.flatnonzero((flat != self.ignore_label) & (flat != self._task.ignored))
        classes = flat[counted].astype(np.int64)
        if ((classes < 0) | (classes >= rows.shape[1])).any():
            raise ValueError(f"Perplexity: labels must be from 0 to {rows.shape[1] - 1}.")
        own = rows[counted, classes].astype(np.float64)
        if (rows.min() < 0 or rows.max() > 1) and not is_served():
            from scipy.special import logsumexp

            self._add((logsumexp(rows[counted], axis=1) - own).sum(), len(counted))
        else:
            self._add(-np.log(own.clip(1e-10)).sum(), len(counted))

    def eval(self) -> float:
        return math.exp(super().eval())


class BleuScore(BuiltInMetric):
    """BLEU, from (candidates, the references of each), all as lists of tokens.

    `smooth` adds 1 to both counts of each precision.
    """

    def __init__(self, n_gram: int = 4, smooth: bool = False) -> None:
        self.n_gram = checks.integer("BleuScore", "n_gram", n_gram, 1, 4)
        self.smooth = checks.boolean("BleuScore", "smooth", smooth)
        super().__init__()

    def clear(self) -> None:
        self._matched, self._offered = np.zeros((2, self.n_gram))
        self._reference_length = self._sentences = 0

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        if len(inputs) != 2 or len(inputs[0]) != len(inputs[1]):
            raise ValueError("BleuScore needs (candidates, references), both of one length.")
        for candidate, references in zip(*inputs, strict=True):
            self._sentences += 1
            gaps = [abs(len(reference) - len(candidate)) for reference in references]
            self._reference_length += len(references[gaps.index(min(gaps))])
            for order in range(self.n_gram):
                allowed: Counter[Any] = Counter()
                for reference in references:
                    allowed |= _ngrams(reference, order + 1)
                offered = _ngrams(candidate, order + 1)
                self._matched[order] += (offered & allowed).total()
                self._offered[order] += offered.total()

    def eval(self) -> float:
        if not self._sentences:
            raise self._no_data()
        if not self._matched.all():
            return 0.0
        precisions = (self._matched + self.smooth) / (self._offered + self.smooth)
        brevity = min(0, 1 - self._reference_length / self._offered[0])
        return math.exp(brevity + np.log(precisions).mean())


def _ngrams(tokens: Sequence[Any], length: int) -> Counter[Any]:
    return Counter(tuple(tokens[at : at + length]) for at in range(len(tokens) - length + 1))
