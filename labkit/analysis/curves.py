"""Reducing a history of any length to the few hundred points that a chart can show."""

import dataclasses
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labkit.runs.history import EPSILON, VALIDATION_LOSS, StepTable, is_rate
from labkit.runtime.dtypes import Array

Points = list[tuple[int, float]]

MOST_BINS = 600
_SMOOTHING_SHARE = 0.03  # Of the points, on each side.
_OUTLIER_RATIO = 10.0


@dataclasses.dataclass(frozen=True)
class Envelope:
    """Steps in bins of one width. Each bin keeps its extremes, so that no spike is lost."""

    first: Array
    last: Array
    low: Array
    high: Array
    smooth: Array
    rate: Array  # At the bin's last step.
    is_broken: Array  # Whether a loss in the bin is NaN or infinite.

    @property
    def middle(self) -> Array:
        return (self.first + self.last) / 2

    def ceiling(self) -> float:
        """Return the highest loss that a linear axis should make room for."""
        if not np.isfinite(self.smooth).any():
            return math.inf
        top, sizes = float(np.nanmax(self.smooth)), np.abs(self.smooth[np.isfinite(self.smooth)])
        # A run that blows up must not flatten the steps before, among which the user looks for one.
        if 0 < _OUTLIER_RATIO * (usual := float(max(sizes[0], np.median(sizes)))) < top:
            return 3 * usual
        return top + 3 * (top - float(np.nanmin(self.low))) + abs(top) / 2


def envelope(table: StepTable, first: int = 1, last: int | None = None) -> Envelope:
    """Bin the steps from `first` to `last`, which count from 1."""
    offset = max(first, 1) - 1
    losses, rates = table.column("loss")[offset:last], table.column("lr")[offset:last]
    starts, stops = _bins_of(len(losses))
    with np.errstate(all="ignore"):
        means = np.add.reduceat(losses, starts) / (stops - starts)
        is_broken = ~np.isfinite(means)
        if is_broken.any():
            losses = np.where(np.isfinite(losses), losses, np.nan)
        return Envelope(
            first=offset + starts + 1,
            last=offset + stops,
            low=np.fmin.reduceat(losses, starts),
            high=np.fmax.reduceat(losses, starts),
            smooth=smoothed(means),
            rate=rates[stops - 1],
            is_broken=is_broken & table.has_loss,
        )


def smoothed(values: Array) -> Array:
    """Return a centred, triangular moving average, without gross outliers or non-finite values."""
    result = np.full(len(values), np.nan)
    is_finite = np.isfinite(values)
    finite = values[is_finite]
    if len(finite) >= 3:
        windows = sliding_window_view(np.pad(finite, 3, mode="reflect"), 7)
        medians = np.sort(windows)[:, 3]
        typical = np.sort(np.abs(windows))[:, 3]
        is_outlier = (np.abs(finite) > _OUTLIER_RATIO * typical) & (typical > 0)
        finite = np.where(is_outlier, medians, finite)
        reach = max(1, round(len(finite) * _SMOOTHING_SHARE))
        weights = np.bartlett(2 * reach + 3)[1:-1]
        coverage = np.convolve(np.ones(len(finite)), weights, "same")
        finite = np.convolve(finite, weights, "same") / coverage
    result[is_finite] = finite
    return result


@dataclasses.dataclass(frozen=True)
class Panels:
    """The finite (step, value) points of each figure that has a name, by where it is drawn."""

    losses: dict[str, Points]
    metrics: dict[str, Points]
    rates: dict[str, Points]
    spent: dict[str, Points]  # ε, whose scale would flatten the metrics.


def named_series(table: StepTable) -> Panels:
    """In a run without a `loss`, the figures that are named like one take its place."""
    thinned = {name: _thinned(each.steps, each.values) for name, each in table.evaluations.items()}
    points = {name: each for name, each in thinned.items() if each}
    rates = {name: points.pop(name) for name in list(points) if is_rate(name)}
    spent = {EPSILON: points.pop(EPSILON)} if EPSILON in points else {}
    names = [
        n for n in points if n == VALIDATION_LOSS or (not table.has_loss and "loss" in n.lower())
    ]
    if not table.has_loss and not names:
        names = list(points)[:1]
    losses = {name: points.pop(name) for name in names}
    return Panels(losses, points, rates, spent)


def extremes_at(values: Array) -> Array:
    """Return a few positions that draw a long curve truly: the ends, and each bin's extremes."""
    if len(values) <= 4 * MOST_BINS:
        return np.arange(len(values))
    starts, _ = _bins_of(len(values))
    bins = np.pad(values, (0, -len(values) % starts[1]), "edge").reshape(len(starts), -1)
    found = [starts + bins.argmin(1), starts + bins.argmax(1), [0, len(values) - 1]]
    return np.unique(np.concatenate(found).clip(max=len(values) - 1))


def _thinned(steps: Array, values: Array) -> Points:
    """Beyond `MOST_BINS` points, return the means of bins."""
    if len(steps) > MOST_BINS:
        starts, stops = _bins_of(len(steps))
        steps, values = steps[stops - 1], np.add.reduceat(values, starts) / (stops - starts)
    is_finite = np.isfinite(values)
    return list(zip(steps[is_finite].tolist(), values[is_finite].tolist(), strict=True))


def _bins_of(count: int) -> tuple[Array, Array]:
    # A power of two wide, so that bins keep their edges, and a curve its shape, as the run grows.
    width = 1 << max(0, math.ceil(count / MOST_BINS) - 1).bit_length()
    starts = np.arange(0, count, width)
    return starts, np.minimum(starts + width, count)
