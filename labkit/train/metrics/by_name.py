"""Reading `Model`'s `metrics` argument."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from labkit.runtime import checks
from labkit.train.metrics.basic import (
    MAE,
    MSE,
    Accuracy,
    Loss,
    Metric,
    Top1CategoricalAccuracy,
    Top5CategoricalAccuracy,
    TopKCategoricalAccuracy,
)
from labkit.train.metrics.by_class import F1, ConfusionMatrix, Precision, Recall
from labkit.train.metrics.functions import FunctionMetric, from_scikit_learn, name_of
from labkit.train.metrics.masks import (
    ConfusionMatrixMetric,
    Dice,
    HausdorffDistance,
    MeanSurfaceDistance,
    RootMeanSquareDistance,
)
from labkit.train.metrics.scores import ROC, BleuScore, CosineSimilarity, Perplexity, auc

_BY_NAME: dict[str, Callable[..., Any]] = {
    "acc": Accuracy,
    "accuracy": Accuracy,
    "F1": F1,
    "precision": Precision,
    "recall": Recall,
    "loss": Loss,
    "mae": MAE,
    "mse": MSE,
    "top_1_accuracy": Top1CategoricalAccuracy,
    "top_5_accuracy": Top5CategoricalAccuracy,
    "topk": TopKCategoricalAccuracy,
    "dice": Dice,
    "roc": ROC,
    "auc": auc,
    "bleu_score": BleuScore,
    "cosine_similarity": CosineSimilarity,
    "perplexity": Perplexity,
    "hausdorff_distance": HausdorffDistance,
    "mean_surface_distance": MeanSurfaceDistance,
    "root_mean_square_distance": RootMeanSquareDistance,
    "confusion_matrix": ConfusionMatrix,
    "confusion_matrix_metric": ConfusionMatrixMetric,
    "rmse": functools.partial(from_scikit_learn, "root_mean_squared_error"),
    "r2": functools.partial(from_scikit_learn, "r2_score"),
    "macro_f1": functools.partial(from_scikit_learn, "f1_score", average="macro", zero_division=0),
    "balanced_accuracy": functools.partial(from_scikit_learn, "balanced_accuracy_score"),
}
# Under these names MindSpore's `get_metric_fn` has what needs arguments, which a Model cannot give.
_FOR_A_MODEL = {
    "auc": functools.partial(from_scikit_learn, "roc_auc_score"),
    "confusion_matrix": functools.partial(from_scikit_learn, "confusion_matrix"),
}


def names() -> list[str]:
    """Return the names that `get_metric_fn` knows."""
    return sorted(_BY_NAME)


def get_metric_fn(name: str, *args: Any, **kwargs: Any) -> Any:
    """Make the metric of that name, from these arguments."""
    if name not in _BY_NAME:
        raise KeyError(
            f"There is no metric {name!r}.{checks.suggestion(name, _BY_NAME)} "
            f"The names are {', '.join(_BY_NAME)}."
        )
    return _BY_NAME[name](*args, **kwargs)


def get_metrics(metrics: Any) -> dict[str, Metric]:
    """Return Metric objects by name, from a list, a set or a dict of metrics, or from None.

    A metric is a name, a `Metric`, or a function of (labels, predictions) like scikit-learn's.
    """
    if metrics is None:
        return {}
    if isinstance(metrics, Mapping):
        given = dict(metrics)
    elif isinstance(metrics, set | frozenset | list | tuple):
        listed = metrics if isinstance(metrics, list | tuple) else sorted(metrics, key=_name_of)
        given = {_name_of(each): each for each in listed}
        if len(given) < len(listed):
            raise ValueError("Model: two of 'metrics' have one name. Name them in a dict.")
    else:
        expected = "a list, such as ['acc'], a set or a dict by name"
        raise TypeError(checks.complaint("Model", "metrics", expected, metrics))
    for name in given:
        checks.instance("Model", "metrics' keys", name, str, "strings")
    found = {name: _as_metric(name, metric) for name, metric in given.items()}
    if len(set(map(id, found.values()))) < len(found):
        raise ValueError("Model: each name in 'metrics' needs a Metric object of its own.")
    return found


def _name_of(metric: Any) -> str:
    return metric if isinstance(metric, str) else name_of(metric)


def _as_metric(name: str, metric: Any) -> Metric:
    if isinstance(metric, Metric):
        return metric
    if metric == "topk":  # MindSpore lists this name too, and fails on it with a TypeError.
        raise TypeError("Model: 'topk' needs its k, as in {'top3': nn.TopKCategoricalAccuracy(3)}.")
    if isinstance(metric, str):
        return _FOR_A_MODEL[metric]() if metric in _FOR_A_MODEL else get_metric_fn(metric)
    if callable(metric) and not isinstance(metric, type | torch.nn.Module):
        return FunctionMetric(metric)
    expected = "a name, a Metric object or a function of (labels, predictions)"
    raise TypeError(checks.complaint("Model", f"metrics[{name!r}]", expected, metric))
