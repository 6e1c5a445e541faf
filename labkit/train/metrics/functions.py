"""Metrics from functions of (labels, predictions), such as scikit-learn's."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from labkit.runtime.dtypes import Array
from labkit.train.metrics.basic import BuiltInMetric, rearrange_inputs, threshold_of

_OF_PROBABILITIES = ("y_score", "y_prob", "y_proba")


class FunctionMetric(BuiltInMetric):
    """Calls a function once, on all rows, with the kind of prediction that it is written for.

    Its second parameter and its module tell which: probabilities, classes or the raw outputs.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function, plain = function, unwrapped(function)
        second = list(inspect.signature(plain).parameters)[1:2]
        module = getattr(plain, "__module__", None) or ""
        self._wants_probabilities = (
            not set(second).isdisjoint(_OF_PROBABILITIES) or name_of(plain) == "log_loss"
        )
        self._wants_outputs = module.endswith("._regression") or second == ["pred_decision"]
        self._is_of_classes = module.startswith("sklearn.") and not self._wants_outputs

    def clear(self) -> None:
        self._batches: list[tuple[Array, Array]] = []
        self._classes = 0  # If the batches hold predicted classes already.
        self._has_nan = False

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        outputs, labels = self._pair(inputs)
        self._has_nan |= bool(np.isnan(outputs).any())
        is_by_element = outputs.size == labels.size
        is_one_hot = is_by_element and self._threshold is None and outputs.size > len(outputs)
        if is_by_element and not (is_one_hot and self._is_of_classes):
            outputs, labels = (each.reshape(len(each), -1) for each in (outputs, labels))
        else:
            outputs, labels = self._scores_and_classes(inputs)
            if not (self._wants_probabilities or self._wants_outputs):  # One number a row will do.
                self._classes, outputs = outputs.shape[1], outputs.argmax(axis=1)
        self._batches.append((outputs, labels))

    def eval(self) -> Any:
        if not self._batches:
            raise self._no_data()
        if self._has_nan:
            return math.nan
        outputs, labels = map(np.concatenate, zip(*self._batches, strict=True))
        if labels.ndim == 2:
            outputs, labels = self._by_element(outputs.astype(np.float64), labels)
        elif self._wants_probabilities:
            outputs = _probabilities(outputs.astype(np.float64))
        result = self._called(labels, outputs)
        return float(result) if np.ndim(result) == 0 else result

    def _called(self, labels: Array, predictions: Array) -> Any:
        return self.function(labels, predictions)

    def _by_element(self, outputs: Array, labels: Array) -> tuple[Array, Array]:
        from scipy.special import expit

        if outputs.shape[1] == 1:
            outputs, labels = outputs[:, 0], labels[:, 0]
        is_of_logits = self._threshold == 0 and not self._wants_outputs
        if not (self._is_of_classes or self._wants_probabilities or is_of_logits):
            return outputs, labels
        if labels.ndim == 1:
            outputs, labels = outputs[labels != self._ignored], labels[labels != self._ignored]
        threshold = threshold_of(outputs) if self._threshold is None else self._threshold
        if self._wants_probabilities:
            return outputs if threshold else expit(outputs), labels
        return (outputs > threshold).astype(np.int64), labels


class _Confusions(FunctionMetric):
    def _called(self, labels: Array, predictions: Array) -> Any:
        """It has a row for each of the network's classes, also for those that never occur."""
        return self.function(labels, predictions, labels=range(self._classes or 2))


def from_scikit_learn(name: str, **options: Any) -> FunctionMetric:
    from sklearn import metrics

    kind = _Confusions if name == "confusion_matrix" else FunctionMetric
    return kind(functools.partial(getattr(metrics, name), **options))


def unwrapped(function: Any) -> Any:
    return function.func if isinstance(function, functools.partial) else function


def name_of(function: Any) -> str:
    return getattr(plain := unwrapped(function), "__name__", type(plain).__name__)


def _probabilities(scores: Array) -> Array:
    """Of two classes, scikit-learn wants the second's alone."""
    from scipy.special import softmax

    totals = scores.sum(axis=1, keepdims=True)
    are_shares = scores.min() >= 0 and np.allclose(totals, 1, atol=0.01)
    shares = scores / totals if are_shares else softmax(scores, axis=1)
    return shares[:, 1] if shares.shape[1] == 2 else shares
