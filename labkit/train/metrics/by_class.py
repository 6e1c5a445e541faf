"""Metrics with a figure for each class. Being arrays, they do not enter a model's history."""

from typing import Any

import numpy as np

from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.strict_arguments import check_arguments
from labkit.train.metrics.basic import (
    EVAL_TYPES,
    BuiltInMetric,
    OfClasses,
    are_numbers,
    rearrange_inputs,
)


class _FromCounts(OfClasses):
    """A ratio of hits, predictions and labels: for each class, or if multilabel for each row."""

    def __init__(self, eval_type: str = "classification") -> None:
        super().__init__()
        check_arguments(type(self).__name__, {"eval_type": eval_type})
        self.eval_type = checks.one_of(type(self).__name__, "eval_type", eval_type, EVAL_TYPES)

    def clear(self) -> None:
        super().clear()
        self._counts: Array | None = None

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        if self.eval_type == "multilabel":
            predicted, labels = self._flags(inputs)
            new = np.stack([predicted & labels, predicted, labels]).sum(axis=2).reshape(3, -1)
            self._counts = new if self._counts is None else np.hstack([self._counts, new])
        else:
            self._take_in(inputs)

    def _tally(self, scores: Array, labels: Array) -> None:
        classes = scores.shape[1]
        if self._counts is not None and self._counts.shape[1] != classes:
            raise self._mismatch(f"{self._counts.shape[1]} classes, as before", scores, labels)
        predicted, is_made = scores.argmax(axis=1), are_numbers(scores)
        tallied = labels[is_made & (predicted == labels)], predicted[is_made], labels.ravel()
        new = np.stack([np.bincount(each, minlength=classes) for each in tallied])
        self._counts = new if self._counts is None else self._counts + new

    def eval(self, average: bool = False) -> Any:
        """Return the figures, with 0 for 0/0; or with `average`, their mean."""
        self._tally_the_rest()
        if self._counts is None:
            raise self._no_data()
        figures = _ratio(*self._fraction(*self._counts))
        is_averaged = checks.boolean(type(self).__name__, "average", average)
        return float(figures.mean()) if is_averaged else figures

    def _fraction(self, hits: Array, predicted: Array, actual: Array) -> tuple[Array, Array]:
        raise NotImplementedError


class Precision(_FromCounts):
    """The share of each class's predictions that are right.

    >>> Precision()(np.array([[0.9, 0.1], [0.8, 0.2], [0.3, 0.7]]), np.array([0, 1, 1]))
    array([0.5, 1. ])
    """

    def _fraction(self, hits: Array, predicted: Array, actual: Array) -> tuple[Array, Array]:
        return hits, predicted


class Recall(_FromCounts):
    """The share of each class's labels that are found."""

    def _fraction(self, hits: Array, predicted: Array, actual: Array) -> tuple[Array, Array]:
        return hits, actual


class Fbeta(_FromCounts):
    """The harmonic mean of precision and recall, with recall weighted by beta²."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = checks.number("Fbeta", "beta", beta, above=0)

    def _fraction(self, hits: Array, predicted: Array, actual: Array) -> tuple[Array, Array]:
        return (1 + self.beta**2) * hits, self.beta**2 * actual + predicted


class F1(Fbeta):
    """`Fbeta(1)`."""

    def __init__(self) -> None:
        super().__init__(1.0)


class ConfusionMatrix(BuiltInMetric):
    """Counts with a row for each label and a column for each prediction.

    Predictions are scores of shape (N, C, ...), class numbers, or for two classes one float
    that is compared with `threshold`.

    Args:
        normalize: `"no_norm"`, or divide by the sum of each `"target"`, `"prediction"` or `"all"`.
    """

    def __init__(
        self, num_classes: int, normalize: str = "no_norm", threshold: float = 0.5
    ) -> None:
        owner = "ConfusionMatrix"
        check_arguments(owner, {"threshold": threshold})
        self.num_classes = checks.integer(owner, "num_classes", num_classes, 1)
        self.normalize = checks.one_of(owner, "normalize", normalize, ("no_norm", *_SUMMED_AXES))
        self.threshold = checks.number(owner, "threshold", threshold)
        super().__init__()

    def clear(self) -> None:
        self._counts = np.zeros((self.num_classes, self.num_classes))

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        given, labels = self._pair(inputs)
        if np.isnan(given).any():
            raise ValueError("ConfusionMatrix: a prediction is NaN.")
        predicted = given
        if labels.ndim > 1 and labels.shape[1] == 1 < given.shape[1]:
            labels = labels[:, 0]
        if given.ndim == labels.ndim + 1 and given.shape[1] == self.num_classes:
            predicted = given.argmax(axis=1)
        elif given.ndim == labels.ndim + 1 and given.shape[1] == 1:
            predicted = given[:, 0]
        if predicted.dtype.kind == "f" and self.num_classes == 2:
            is_logit = self._task.threshold == 0 and given.size == labels.size
            predicted = (
                np.tanh(predicted / 2) / 2 + 0.5 if is_logit else predicted
            ) >= self.threshold
        if predicted.shape != labels.shape:
            raise self._mismatch(
                f"a class, or {self.num_classes} scores, for each label", given, labels
            )
        is_counted = labels.ravel() != self._task.ignored
        pairs = np.stack([labels.ravel(), predicted.ravel()])[:, is_counted]
        if (wrong := pairs[~np.isin(pairs, np.arange(self.num_classes))]).size:
            raise ValueError(
                f"ConfusionMatrix: classes must be from 0 to {self.num_classes - 1}, "
                f"but got {wrong[0]}."
            )
        np.add.at(self._counts, tuple(pairs.astype(np.int64)), 1)

    def eval(self) -> Array:
        if not self._counts.any():
            raise self._no_data()
        if self.normalize == "no_norm":
            return self._counts.copy()
        return _ratio(self._counts, self._counts.sum(_SUMMED_AXES[self.normalize], keepdims=True))


_SUMMED_AXES = {"target": 1, "prediction": 0, "all": None}


def _ratio(numerator: Array, denominator: Array) -> Array:
    return np.divide(numerator, denominator, out=np.zeros(numerator.shape), where=denominator > 0)
