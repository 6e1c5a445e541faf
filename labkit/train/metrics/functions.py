"""Metrics from functions of (labels, predictions), such as scikit-learn's."""

import functools
import inspect
import math
import re
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from labkit.runtime.dtypes import Array
from labkit.train.metrics.basic import BuiltInMetric, is_one_hot, rearrange_inputs


class FunctionMetric(BuiltInMetric):
    """Calls a function once, on all rows, with the kind of prediction that it is written for.

    That is probabilities, classes or the raw outputs. The name of its second parameter tells which,
    or scikit-learn's metrics that it is or calls, or else the loss.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function, plain = function, unwrapped(function)
        wishes = {_wish_of(each) for each in (plain, *_metrics_called_by(plain))}
        wish = next(filter(wishes.__contains__, ("outputs", "probabilities", "classes")), "")
        self._wants_outputs, self._wants_probabilities = wish == "outputs", wish == "probabilities"
        self._is_of_classes = wish == "classes"

    def clear(self) -> None:
        self._batches: list[tuple[Array, Array]] = []
        self._classes = 0  # If the batches hold predicted classes already.
        self._has_nan = False

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        outputs, labels = self._pair(inputs)
        self._has_nan |= bool(np.isnan(outputs).any())
        is_by_element = outputs.size == labels.size
        if is_by_element and not (outputs.size > len(outputs) and self._picks_one_class(labels)):
            outputs, labels = (each.reshape(len(each), -1) for each in (outputs, labels))
        else:
            outputs, labels = self._scores_and_classes(inputs)
            if not (self._wants_probabilities or self._wants_outputs):  # One number a row will do.
                self._classes, outputs = outputs.shape[1], outputs.argmax(axis=1)
        self._batches.append((outputs, labels))

    def _picks_one_class(self, labels: Array) -> bool:
        """Tell one-hot labels from several labels a row, and from several quantities."""
        task, is_asked = self._task, self._is_of_classes or self._wants_probabilities
        if task.classifies:
            return task.threshold is None and not self._wants_outputs
        if self._batches:
            return self._batches[0][1].ndim == 1
        return is_asked and is_one_hot(labels)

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
        classifies = self._task.classifies
        if classifies is None:
            classifies = bool(np.isin(labels, (0, 1, self._task.ignored)).all())
        is_asked = self._is_of_classes or self._wants_probabilities
        if self._wants_outputs or not (is_asked or classifies):
            return outputs, labels
        if labels.ndim == 1:
            outputs, labels = (
                outputs[labels != self._task.ignored],
                labels[labels != self._task.ignored],
            )
        threshold = self._threshold_for(outputs)
        if self._wants_probabilities:
            return outputs if threshold else expit(outputs), labels
        return (outputs > threshold).astype(np.int64), labels


class _Confusions(FunctionMetric):
    def _called(self, labels: Array, predictions: Array) -> Any:
        """It has a row for each of the network's classes, also for those that never occur."""
        return self.function(labels, predictions, labels=range(self._classes or 2))


class _Areas(FunctionMetric):
    def _called(self, labels: Array, predictions: Array) -> Any:
        """A class without a row has no curve, so the mean is over the others."""
        if predictions.ndim == 1 or labels.ndim > 1:
            return self.function(labels, predictions)
        present = np.unique(labels)
        return np.mean([self.function(labels == each, predictions[:, each]) for each in present])


def from_scikit_learn(name: str, **options: Any) -> FunctionMetric:
    from sklearn import metrics

    kind = {"confusion_matrix": _Confusions, "roc_auc_score": _Areas}.get(name, FunctionMetric)
    return kind(functools.partial(getattr(metrics, name), **options))


def unwrapped(function: Any) -> Any:
    return function.func if isinstance(function, functools.partial) else function


def name_of(function: Any) -> str:
    return getattr(plain := unwrapped(function), "__name__", type(plain).__name__)


def _wish_of(function: Any) -> str:
    second = "".join(list(inspect.signature(function).parameters)[1:2]).lower()
    module, code = getattr(function, "__module__", None) or "", getattr(function, "__code__", None)
    if "prob" in second or second == "y_score" or name_of(function) == "log_loss":
        return "probabilities"
    if module.endswith("._regression") or re.search("logit|output|score|decision", second):
        return "outputs"
    if module.startswith("sklearn."):
        return "classes"
    return "outputs" if code and {"argmax", "softmax", "expit"} & {*code.co_names} else ""


def _metrics_called_by(function: Any) -> list[Any]:
    """As by `lambda y, p: roc_auc_score(y, p)`."""
    if not inspect.isfunction(function) or function.__module__.startswith("sklearn."):
        return []
    named, metrics = inspect.getclosurevars(function), sys.modules.get("sklearn.metrics")
    found = [*named.globals.values(), *named.nonlocals.values()]
    found += [getattr(metrics, name, None) for name in named.unbound]
    functions = filter(inspect.isfunction, found)
    return [each for each in functions if each.__module__.startswith("sklearn.metrics")]


def _probabilities(scores: Array) -> Array:
    """Of two classes, scikit-learn wants the second's alone."""
    from scipy.special import softmax

    totals = scores.sum(axis=1, keepdims=True)
    are_shares = scores.min() >= 0 and np.allclose(totals, 1, atol=0.01)
    shares = scores / totals if are_shares else softmax(scores, axis=1)
    return shares[:, 1] if shares.shape[1] == 2 else shares
