"""Reading `Model`'s `metrics` argument."""

from collections.abc import Callable, Mapping
from typing import Any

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
    return {name: get_metric_fn(name) for name in sorted(metrics, key=str)}
