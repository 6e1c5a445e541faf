"""Metrics that compare a predicted mask with the true one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.train.metrics.basic import Average, BuiltInMetric, rearrange_inputs


class Dice(Average):
    """2·Σpy/(Σp² + Σy² + smooth) of each batch, summed and divided by the number of **rows**."""

    def __init__(self, smooth: float = 1e-5) -> None:
        super().__init__()
        checks.instance("Dice", "smooth", smooth, float)
        self.smooth = checks.number("Dice", "smooth", smooth, above=0)

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        predicted, labels = (each.astype(np.float64) for each in self._pair(inputs))
        if predicted.shape != labels.shape:
            raise self._mismatch("one shape", predicted, labels)
        squares = (predicted**2).sum() + (labels**2).sum()
        self._add(2 * (predicted * labels).sum() / (squares + self.smooth), len(labels))


def _prevalence_threshold(tp: Array, fp: Array, tn: Array, fn: Array) -> Any:
    found, false_alarms = tp / (tp + fn), fp / (fp + tn)
    return (np.sqrt(found * false_alarms) - false_alarms) / (found - false_alarms)


def _correlation(tp: Array, fp: Array, tn: Array, fn: Array) -> Any:
    return (tp * tn - fp * fn) / np.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))


_FORMULAS: dict[str, Callable[[Array, Array, Array, Array], Any]] = {
    "tpr sensitivity recall hit_rate true_positive_rate": lambda tp, fp, tn, fn: tp / (tp + fn),
    "tnr specificity selectivity true_negative_rate": lambda tp, fp, tn, fn: tn / (tn + fp),
    "ppv precision positive_predictive_value": lambda tp, fp, tn, fn: tp / (tp + fp),
    "npv negative_predictive_value": lambda tp, fp, tn, fn: tn / (tn + fn),
    "fnr miss_rate false_negative_rate": lambda tp, fp, tn, fn: fn / (tp + fn),
    "fpr fall_out false_positive_rate": lambda tp, fp, tn, fn: fp / (tn + fp),
    "fdr false_discovery_rate": lambda tp, fp, tn, fn: fp / (tp + fp),
    "for false_omission_rate": lambda tp, fp, tn, fn: fn / (tn + fn),
    "pt prevalence_threshold": _prevalence_threshold,
    "ts csi threat_score critical_success_index": lambda tp, fp, tn, fn: tp / (tp + fp + fn),
    "acc accuracy": lambda tp, fp, tn, fn: (tp + tn) / (tp + fp + tn + fn),
    "ba balanced_accuracy": lambda tp, fp, tn, fn: (tp / (tp + fn) + tn / (tn + fp)) / 2,
    "f1 f1_score": lambda tp, fp, tn, fn: 2 * tp / (2 * tp + fp + fn),
    "mcc matthews_correlation_coefficient": _correlation,
    "fm fowlkes_mallows_index": lambda tp, fp, tn, fn: tp / np.sqrt((tp + fp) * (tp + fn)),
    "bm informedness bookmaker_informedness": lambda tp, fp, tn, fn: (
        tp / (tp + fn) - fp / (tn + fp)
    ),
    "mk markedness deltap": lambda tp, fp, tn, fn: tp / (tp + fp) - fn / (tn + fn),
}
_BY_NAME = {name: formula for names, formula in _FORMULAS.items() for name in names.split()}
_DECREASES = ("none", "mean", "sum", "mean_batch", "sum_batch", "mean_channel", "sum_channel")


class ConfusionMatrixMetric(BuiltInMetric):
    """A figure, such as `"precision"` or `"mcc"`, from 0/1 predictions and labels (N, C, ...).

    Args:
        skip_channel: As in MindSpore, it is **False** that leaves the first channel out.
        calculation_method: False takes the figure of all counts together. True takes one for each
            row and channel, and combines those that are defined by `decrease`: `"mean"` or `"sum"`.
    """

    def __init__(
        self,
        skip_channel: bool = True,
        metric_name: str = "sensitivity",
        calculation_method: bool = False,
        decrease: str = "mean",
    ) -> None:
        super().__init__()
        owner = "ConfusionMatrixMetric"
        self.skip_channel = checks.boolean(owner, "skip_channel", skip_channel)
        self.calculation_method = checks.boolean(owner, "calculation_method", calculation_method)
        name = checks.instance(owner, "metric_name", metric_name, str).lower().replace(" ", "_")
        self.metric_name = checks.one_of(owner, "metric_name", name, _BY_NAME)
        checks.instance(owner, "decrease", decrease, str)
        self.decrease = checks.one_of(owner, "decrease", decrease, _DECREASES)
        if calculation_method and decrease not in ("mean", "sum"):
            checks.unsupported(owner, decrease=decrease)

    def clear(self) -> None:
        self._counts = np.zeros((4, 1))
        self._total, self._weight = 0.0, 0

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        predicted, labels = self._pair(inputs)
        if predicted.shape != labels.shape or predicted.ndim < 2:
            raise self._mismatch("both to have one shape (N, C, ...)", predicted, labels)
        if not np.isin(labels, (0, 1)).all():
            raise ValueError("ConfusionMatrixMetric: labels must be 0 or 1.")
        is_right = predicted == labels
        is_on = labels == 1
        cases = is_right & is_on, ~is_right & ~is_on, is_right & ~is_on, ~is_right & is_on
        counts = np.stack(cases).reshape(4, *labels.shape[:2], -1).sum(-1, np.float64)
        if not self.skip_channel and labels.shape[1] > 1:
            counts = counts[..., 1:]
        self._counts += counts.sum((1, 2))[:, None]
        figures = np.ma.masked_invalid(self._figure(counts))
        figures = figures.mean(1) if self.decrease == "mean" else figures
        if count := int(figures.count()):
            self._total += float(figures.sum()) * (1 if self.decrease == "mean" else count)
            self._weight += count

    def eval(self) -> Any:
        if not self.calculation_method:
            return self._figure(self._counts)
        if not self._weight:
            raise self._no_data()
        return self._total / self._weight

    def _figure(self, counts: Array) -> Any:
        with np.errstate(divide="ignore", invalid="ignore"):
            return _BY_NAME[self.metric_name](*counts)


class _SurfaceDistance(BuiltInMetric):
    """`update` takes (prediction, labels, the label to compare), and replaces the last update."""

    _crops = False

    def _set_distance(self, distance_metric: str) -> None:
        owner, choices = type(self).__name__, ("euclidean", "chessboard", "taxicab")
        checks.instance(owner, "distance_metric", distance_metric, str)
        self.distance_metric: Any = checks.one_of(
            owner, "distance_metric", distance_metric, choices
        )

    def clear(self) -> None:
        self._edges: list[Array] = []

    @rearrange_inputs
    def update(self, *inputs: Any) -> None:
        from scipy import ndimage

        owner = type(self).__name__
        if len(inputs) != 3:
            raise ValueError(f"{owner} needs (predictions, labels, label), but got {len(inputs)}.")
        (predicted, labels), label = self._pair(inputs[:2]), inputs[2]
        if not isinstance(label, int | float):
            raise TypeError(checks.complaint(owner, "label", "a number", label))
        if label not in predicted and label not in labels:
            raise ValueError(f"{owner}: the label {label} is in neither predictions nor labels.")
        if predicted.shape != labels.shape:
            raise self._mismatch("one shape", predicted, labels)
        masks = [each if each.dtype == bool else each == label for each in (predicted, labels)]
        if self._crops and (either := masks[0] | masks[1]).any():
            (box,) = ndimage.find_objects(either.astype(np.int8))
            masks = [np.atleast_1d(mask[box].squeeze()) for mask in masks]
        self._edges = [mask & ~ndimage.binary_erosion(mask) for mask in masks]

    def _summaries(self, summary: Callable[[Array], Any], both_ways: bool) -> list[float]:
        """Summarise the distances from the predicted edge to the true one, and perhaps back."""
        from scipy import ndimage

        if not self._edges:
            raise self._no_data()
        if not all(edge.any() for edge in self._edges):
            return [np.inf]
        found = []
        distances: Array
        for start, goal in (self._edges, self._edges[::-1])[: 1 + both_ways]:
            if self.distance_metric == "euclidean":
                distances = ndimage.distance_transform_edt(~goal)
            else:
                distances = ndimage.distance_transform_cdt(~goal, self.distance_metric)
            found.append(float(summary(distances[start])))
        return found


class HausdorffDistance(_SurfaceDistance):
    """The greatest distance, or a percentile, from a point on one mask's edge to the other edge.

    `crop` first cuts both masks to the box that holds them, and drops its axes of size 1.
    """

    def __init__(
        self,
        distance_metric: str = "euclidean",
        percentile: float | None = None,
        directed: bool = False,
        crop: bool = True,
    ) -> None:
        super().__init__()
        owner = "HausdorffDistance"
        self._set_distance(distance_metric)
        self.percentile = percentile
        if percentile is not None:
            checks.instance(owner, "percentile", percentile, float)
            checks.number(owner, "percentile", percentile, minimum=0, maximum=100)
        self.directed = checks.boolean(owner, "directed", directed)
        self._crops = checks.boolean(owner, "crop", crop)

    def eval(self) -> float:
        rank = self.percentile or 100
        return max(self._summaries(lambda found: np.percentile(found, rank), not self.directed))


class _AverageDistance(_SurfaceDistance):
    def __init__(self, symmetric: bool = False, distance_metric: str = "euclidean") -> None:
        super().__init__()
        self.symmetric = checks.boolean(type(self).__name__, "symmetric", symmetric)
        self._set_distance(distance_metric)


class MeanSurfaceDistance(_AverageDistance):
    """The mean distance from the predicted edge to the true one; if `symmetric`, of both ways."""

    def eval(self) -> float:
        return float(np.mean(self._summaries(np.mean, self.symmetric)))


class RootMeanSquareDistance(_AverageDistance):
    """The edges' mean squared distance. As in MindSpore, only `symmetric` takes its root."""

    def eval(self) -> float:
        mean = float(np.mean(self._summaries(lambda found: np.mean(found**2), self.symmetric)))
        return mean**0.5 if self.symmetric else mean
