"""Metrics with Paddle's methods, and their face for labkit's evaluation."""

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.tensor import Tensor, to_torch, unwrap_all, wrap
from labkit.runtime import checks
from labkit.runtime.checks import as_list
from labkit.runtime.dtypes import Array
from labkit.runtime.torch_internals import pytree
from labkit.train.metrics import basic as native


class Metric(abc.ABC):
    """Base class. For each batch, `update` is given what `compute` returns, as arrays."""

    def compute(self, *outputs_and_labels: Any) -> Any:
        """Reduce a batch's tensors to what `update` needs; by default, nothing is changed."""
        return outputs_and_labels

    @abc.abstractmethod
    def update(self, *args: Any) -> Any:
        """Take in a batch. `train_batch` and `eval_batch` hand on what this returns."""

    @abc.abstractmethod
    def accumulate(self) -> Any:
        """Return the figure for the batches since `reset`, or a list with one for each name."""

    @abc.abstractmethod
    def reset(self) -> None:
        """Forget every batch."""

    @abc.abstractmethod
    def name(self) -> str | list[str]:
        """Return the name of the figure, or of each."""


class Accuracy(Metric):
    """The share of labels among the k highest scores along the last axis, for each k of `topk`.

    Labels are class numbers of shape (N,) or (N, 1), or rows of probabilities.

    >>> accuracy = Accuracy(topk=(1, 2))
    >>> _ = accuracy.update(accuracy.compute([[0.1, 0.7, 0.2], [0.5, 0.3, 0.2]], [[1], [1]]))
    >>> accuracy.name(), accuracy.accumulate()
    (['acc_top1', 'acc_top2'], [0.5, 1.0])
    """

    _hits: Array
    _rows: int

    def __init__(self, topk: Sequence[int] = (1,), name: str | None = None) -> None:
        self.topk = tuple(checks.integer("Accuracy", "topk", k, 1) for k in as_list(topk))
        if not self.topk:
            raise ValueError(checks.complaint("Accuracy", "topk", "one or more ints", topk))
        self._name = "acc" if name is None else checks.instance("Accuracy", "name", name, str)
        self.reset()

    def compute(self, *outputs_and_labels: Any) -> Array:
        """Return, for the highest scores of each row in order, 1 where it is the label's."""
        if len(outputs_and_labels) != 2:
            raise ValueError(
                f"Accuracy needs one output and one label, but got {len(outputs_and_labels)} "
                "tensors. Override its 'compute' to pick them."
            )
        scores, labels = (np.asarray(as_arrays(each)) for each in outputs_and_labels)
        classes, given = scores.shape[-1], labels.shape
        if labels.ndim == scores.ndim and labels.shape[-1] in (1, classes):
            labels = labels[..., 0] if labels.shape[-1] == 1 else labels.argmax(-1)
        if classes < 2 or labels.shape != scores.shape[:-1]:
            raise ValueError(
                "Accuracy: expected scores for two classes or more, and a label for each row, but "
                f"got the shapes {scores.shape} and {given}."
            )
        best = np.argsort(-scores.astype(np.float64), kind="stable")[..., : max(self.topk)]
        are_numbers = ~np.isnan(scores).any(-1, keepdims=True)
        return ((best == labels[..., None]) & are_numbers).astype(np.float32)

    def update(self, *args: Any) -> Any:
        """Take in what `compute` gave, and return the figure for that batch alone."""
        (correct,) = map(np.asarray, as_arrays(args))
        rows = correct.size // correct.shape[-1]
        hits = np.array([np.count_nonzero(correct[..., :k]) for k in self.topk])
        self._hits, self._rows = self._hits + hits, self._rows + rows
        return self._shares(hits, rows)

    def accumulate(self) -> Any:
        """Return the share since `reset`, or a list with one for each k."""
        return self._shares(self._hits, self._rows)

    def reset(self) -> None:
        """Forget every batch."""
        self._hits = np.zeros(len(self.topk), np.int64)
        self._rows = 0

    def name(self) -> list[str]:
        """Return `acc`, or `acc_top1` and its like."""
        return [self._name] if self.topk == (1,) else [f"{self._name}_top{k}" for k in self.topk]

    def _shares(self, hits: Array, rows: int) -> Any:
        shares = (hits / max(rows, 1)).tolist()
        return shares[0] if len(shares) == 1 else shares


class MetricSet:
    """The metrics of a model. Those of a torch module are given torch tensors."""

    def __init__(self, metrics: Any, wants_torch: bool) -> None:
        expected = "a hapi.Metric, such as hapi.Accuracy(), or a list of them"
        self._metrics: list[Metric] = [
            checks.instance("Model.prepare", "metrics", each, Metric, expected)  # type: ignore[type-abstract]
            for each in as_list(metrics)
        ]
        self._wants_torch = wants_torch
        self.names: list[str] = [name for each in self._metrics for name in as_list(each.name())]
        if len({"loss", "step", "batch_size", *self.names}) < 3 + len(self.names):
            expected = "named each differently, and not loss, step or batch_size"
            raise ValueError(checks.complaint("Model.prepare", "metrics", expected, self.names))

    def reset(self) -> None:
        for metric in self._metrics:
            metric.reset()

    def update(self, outputs: Sequence[Any], labels: Sequence[Any]) -> list[Any]:
        given = (*outputs, *labels)
        given = unwrap_all(given) if self._wants_torch else given
        return [each.update(*as_arrays(as_list(each.compute(*given)))) for each in self._metrics]

    def figures(self) -> dict[str, Any]:
        values = [value for each in self._metrics for value in as_list(each.accumulate())]
        if len(values) != len(self.names):
            raise ValueError(f"The metrics {self.names} gave {len(values)} figure(s).")
        return dict(zip(self.names, values, strict=True))

    def for_evaluation(self) -> dict[str, native.Metric]:
        return {name: _Figure(self, name) for name in self.names}


class _Figure(native.Metric):
    """One name of a set. The first passes each batch on, for all of them."""

    def __init__(self, metrics: MetricSet, name: str) -> None:
        self._metrics, self._name = metrics, name

    def clear(self) -> None:
        self._metrics.reset()

    def update(self, *inputs: Any) -> None:
        if self._name == self._metrics.names[0]:
            self._metrics.update(*inputs[-2:])

    def eval(self) -> Any:
        return self._metrics.figures()[self._name]


def as_arrays(nest: Any) -> Any:
    """Return a nest with copies of its tensors, as arrays."""

    def converted(leaf: Any) -> Any:
        is_tensor = isinstance(leaf, Tensor | torch.Tensor)
        return wrap(to_torch(leaf)).asnumpy().copy() if is_tensor else leaf

    return pytree.tree_map(converted, nest, is_leaf=lambda leaf: isinstance(leaf, Tensor))
