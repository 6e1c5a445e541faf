"""Reading `Model`'s `metrics` argument."""

from collections.abc import Callable, Mapping
from typing import Any

from labkit.runtime import checks
from labkit.train.class_metrics import F1, Precision, Recall
from labkit.train.metrics import (
    MAE,
    MSE,
    Accuracy,
    Loss,
    Metric,
    Top1CategoricalAccuracy,
    Top5CategoricalAccuracy,
)

_BY_NAME: dict[str, Callable[[], Metric]] = {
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
}


def get_metrics(metrics: Any) -> dict[str, Metric]:
    """Return Metric objects by name, from None, a set of names or a dict of such objects."""
    if metrics is None:
        return {}
    if isinstance(metrics, Mapping):
        for name, metric in metrics.items():
            checks.instance("Model", "metrics' keys", name, str, "strings")
            checks.instance("Model", f"metrics[{name!r}]", metric, Metric, "a Metric object")
        if len({id(metric) for metric in metrics.values()}) < len(metrics):
            raise ValueError("Model: each name in 'metrics' needs a Metric object of its own.")
        return dict(metrics)
    if not isinstance(metrics, set | frozenset):
        expected = "a set of names, such as {'acc'}, or a dict of Metric objects"
        raise TypeError(checks.complaint("Model", "metrics", expected, metrics))
    if "topk" in metrics:  # MindSpore lists this name too, and fails on it with a TypeError.
        raise TypeError("Model: 'topk' needs its k, as in {'top3': nn.TopKCategoricalAccuracy(3)}.")
    if unknown := metrics - _BY_NAME.keys():
        name = min(unknown, key=str)
        raise KeyError(
            f"Model: there is no metric {name!r}.{checks.suggestion(name, _BY_NAME)} "
            f"The names are {', '.join(_BY_NAME)}."
        )
    return {name: _BY_NAME[name]() for name in sorted(metrics)}
