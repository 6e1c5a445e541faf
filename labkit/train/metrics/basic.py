"""The base class of metrics, and the usual ones."""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch

from labkit.core.tensor import Tensor
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served
from labkit.runtime.strict_arguments import check_arguments
from labkit.train.data.labels import Task

EVAL_TYPES = ("classification", "multilabel")


def rearrange_inputs(func: Callable[..., None]) -> Callable[..., None]:
    """Decorate a metric's `update`, so that it gets the inputs that `set_indexes` picked."""

    @functools.wraps(func)
    def update(self: "Metric", *inputs: Any) -> None:
        return func(self, *([inputs[at] for at in self.indexes] if self.indexes else inputs))

    return update


class Metric:
    """Base class. A subclass defines `clear`, `update` and `eval`."""

    _indexes: list[int] | None = None

    @property
    def indexes(self) -> list[int] | None:
        return self._indexes

    def set_indexes(self, indexes: list[int]) -> Self:
        """Choose by position which of its inputs `update` is given, and return the metric."""
        if not isinstance(indexes, list) or not all(map(checks.is_int, indexes)):
            owner = type(self).__name__
            raise ValueError(checks.complaint(owner, "indexes", "a list of ints", indexes))
        self._indexes = indexes
        return self

    def clear(self) -> None:
        """Forget every batch."""
        raise NotImplementedError(f"{type(self).__name__} must define 'clear'.")

    def update(self, *inputs: Any) -> None:
        """Take in one batch; usually (predictions, labels)."""
        raise NotImplementedError(f"{type(self).__name__} must define 'update'.")

    def eval(self) -> Any:
        """Return the figure for the batches since `clear`."""
        raise NotImplementedError(f"{type(self).__name__} must define 'eval'.")

    def __call__(self, *inputs: Any) -> Any:
        """Return the figure for one batch alone."""
        self.clear()
        self.update(*inputs)
        return self.eval()

    def _convert_data(self, data: Any) -> Array:
        """Return a tensor, list or array as an array. MindSpore's subclasses use this name."""
        if isinstance(data, torch.Tensor):
            data = Tensor(data)
        if not isinstance(data, Tensor | list | np.ndarray):
            owner = type(self).__name__
            raise TypeError(checks.complaint(owner, "inputs", "tensors, lists or arrays", data))
        return np.asarray(data)


class BuiltInMetric(Metric):
    """The input checks that labkit's own metrics share."""

    _task = Task()  # An evaluation sets it from its loss.
    _had_classes_last: bool | None = None  # In the latest batch whose shape told.

    def __init__(self) -> None:
        self.clear()

    def _pair(self, inputs: tuple[Any, ...]) -> tuple[Array, Array]:
        if len(inputs) != 2:
            raise ValueError(
                f"{type(self).__name__} needs (predictions, labels), but got {len(inputs)} "
                "input(s). With an 'eval_network', pick them with 'eval_indexes'."
            )
        return self._convert_data(inputs[0]), self._convert_data(inputs[1])

    def _mismatch(self, expected: str, scores: Array, labels: Array) -> ValueError:
        return ValueError(
            f"{type(self).__name__}: expected {expected}, but got predictions of shape "
            f"{scores.shape} and labels of shape {labels.shape}."
        )

    def _scores_and_classes(self, inputs: tuple[Any, ...]) -> tuple[Array, Array]:
        """Return scores of shape (M, C) and class numbers of shape (M,), but for ignored labels."""
        scores, labels = self._pair(inputs)
        given, scores = scores, scores[:, None] if scores.ndim == 1 else scores
        if scores.ndim < 2:
            raise self._mismatch("a row of scores for each label", given, labels)
        rows = scores.shape[:1] + scores.shape[2:]
        if labels.shape == (len(scores), 1, *scores.shape[2:]):
            labels = labels[:, 0]
        elif labels.shape == scores.shape and is_one_hot(labels):
            labels = labels.argmax(axis=1)
        if labels.shape not in (rows, scores.shape[:-1]):  # A sequence model has its classes last.
            raise self._mismatch("class numbers or one-hot labels", given, labels)
        if not self._has_classes_last(scores, labels):
            scores = np.moveaxis(scores, 1, -1)
        is_counted, classes = labels != self._task.ignored, max(scores.shape[-1], 2)
        scores, labels = scores[is_counted], labels[is_counted]
        if (wrong := labels[~np.isin(labels, np.arange(classes))]).size:
            raise ValueError(
                f"{type(self).__name__}: labels must be from 0 to {classes - 1}, "
                f"but got {wrong[0]}."
            )
        return scores, labels.astype(np.int64)

    def _has_classes_last(self, scores: Array, labels: Array) -> bool:
        if scores.ndim == 2 or len(set(scores.shape[1:])) > 1:
            self._had_classes_last = labels.shape == scores.shape[:-1]
        elif self._task.has_classes_last:
            self._had_classes_last = True
        elif self._had_classes_last is None and not self._task.has_classes_first:
            raise ValueError(
                f"{type(self).__name__}: in predictions of shape {scores.shape}, the classes may "
                "be on axis 1 or on the last. Return them on axis 1 and use a built-in loss, or "
                "write a Metric of your own."
            )
        return bool(self._had_classes_last)

    def _flags(self, inputs: tuple[Any, ...]) -> tuple[Array, Array]:
        """Return multilabel predictions and labels."""
        predicted, labels = self._pair(inputs)
        if predicted.shape != labels.shape or predicted.ndim < 2:
            raise self._mismatch("both to have one shape (N, C)", predicted, labels)
        if not (np.isin(predicted, (0, 1)).all() and np.isin(labels, (0, 1)).all()):
            owner = type(self).__name__
            raise ValueError(f"{owner}: 'multilabel' predictions and labels must be 0 or 1.")
        return predicted.astype(bool), labels.astype(bool)

    def _threshold_for(self, outputs: Array) -> float:
        """Unless the loss tells, outputs that all lie in 0 to 1 are probabilities, not logits."""
        if self._task.threshold is not None:
            return self._task.threshold
        return 0.0 if ((outputs < 0) | (outputs > 1)).any() else 0.5

    def _no_data(self) -> RuntimeError:
        return RuntimeError(f"{type(self).__name__} has seen no data. Call update() first.")


class OfClasses(BuiltInMetric):
    """A metric that counts predicted classes. A single output stands for the second of two."""

    def clear(self) -> None:
        self._single: list[tuple[Array, Array]] = []

    def _tally(self, scores: Array, classes: Array) -> None:
        raise NotImplementedError

    def _take_in(self, inputs: tuple[Any, ...]) -> None:
        scores, classes = self._scores_and_classes(inputs)
        if scores.shape[1] > 1:
            self._tally(scores, classes)
        else:  # Without a known loss, only all of them together tell logits from probabilities.
            self._single.append((scores, classes))

    def _tally_the_rest(self) -> None:
        if self._single:
            scores, classes = map(np.concatenate, zip(*self._single, strict=True))
            threshold = self._threshold_for(scores)
            self._single = []
            self._tally(np.hstack([np.full_like(scores, threshold, float), scores]), classes)


class Average(BuiltInMetric):
    """A total divided by a count."""

    def clear(self) -> None:
        self._total, self._count = 0.0, 0

    def eval(self) -> float:
        if not self._count:
            raise self._no_data()
        return self._total / self._count

    def _add(self, total: Any, count: int) -> None:
        self._total += float(total)
        self._count += count


class _ShareRight(OfClasses, Average):
    def clear(self) -> None:
        OfClasses.clear(self)
        Average.clear(self)

    def eval(self) -> float:
        self._tally_the_rest()
        return super().eval()


class Accuracy(_ShareRight):
    """The share of labels that are predicted right.

    With `"classification"`, the prediction is the class with the highest score. With
    `"multilabel"`, predictions and labels are 0 or 1, and a whole row must match. A single output
    is read as a logit or a probability of class 1. Labels of −100 do not count.

    >>> Accuracy()(np.array([[0.2, 0.8], [0.9, 0.1]]), np.array([1, 1]))
    0.5
    """

    def __init__(self, eval_type: str = "classification") -> None:
        super().__init__()
        check_arguments("Accuracy", {"eval_type": eval_type})
        self.eval_type = checks.one_of("Accuracy", "eval_type", eval_type, EVAL_TYPES)

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        if self.eval_type == "classification":
            self._take_in(inputs)
        else:
            predicted, labels = self._flags(inputs)
            self._add((predicted == labels).all(axis=1).sum(), labels[:, 0].size)

    def _tally(self, scores: Array, classes: Array) -> None:
        self._add(((scores.argmax(axis=1) == classes) & are_numbers(scores)).sum(), len(classes))


class TopKCategoricalAccuracy(_ShareRight):
    """The share of labels that are among the `k` highest scores."""

    def __init__(self, k: int) -> None:
        super().__init__()
        check_arguments("TopKCategoricalAccuracy", {"k": k})
        self.k = checks.integer(type(self).__name__, "k", k, 1)

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        self._take_in(inputs)

    def _tally(self, scores: Array, classes: Array) -> None:
        best = np.argsort(-scores.astype(np.float64), axis=1, kind="stable")[:, : self.k]
        is_right = (best == classes[:, None]).any(axis=1) & are_numbers(scores)
        self._add(is_right.sum(), is_right.size)


class Top1CategoricalAccuracy(TopKCategoricalAccuracy):
    """`TopKCategoricalAccuracy(1)`."""

    def __init__(self) -> None:
        super().__init__(1)


class Top5CategoricalAccuracy(TopKCategoricalAccuracy):
    """`TopKCategoricalAccuracy(5)`."""

    def __init__(self) -> None:
        super().__init__(5)


class Loss(Average):
    """The loss over all rows in a `Model`. Alone, or served, the mean of the batches' losses."""

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        if len(inputs) != 1:
            raise ValueError(f"Loss needs just the loss, but got {len(inputs)} inputs.")
        self._add(self._convert_data(inputs[0]).mean(), 1)


class _Error(Average):
    _power: int

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        predicted, labels = self._pair(inputs)
        if predicted.size != labels.size or not labels.ndim:
            raise self._mismatch("one label for each prediction", predicted, labels)
        errors = np.abs(predicted.astype(np.float64) - labels.reshape(predicted.shape))
        self._add((errors**self._power).sum(), len(labels) if is_served() else labels.size)


class MAE(_Error):
    """The mean absolute error. For a served program, a row's outputs are summed."""

    _power = 1


class MSE(_Error):
    """The mean squared error. For a served program, a row's outputs are summed."""

    _power = 2


def are_numbers(scores: Array) -> Array:
    """Scores with a NaN predict nothing, though argmax would pick it."""
    return np.asarray(~np.isnan(scores).any(axis=1))


def is_one_hot(labels: Array) -> bool:
    return bool(np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all())
