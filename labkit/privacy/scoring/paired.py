"""Whether two attacks on the same rows differ by more than chance."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from labkit.privacy.scoring.roc import share_below
from labkit.runtime.dtypes import Array

_RESAMPLES = 1000


def p_of_aucs(first: Array, second: Array, is_member: Array) -> float:
    """DeLong's test for two correlated ROC curves (DeLong et al. 1988)."""
    wins, losses = (
        share_below(second[own], np.sort(second[~own]))
        - share_below(first[own], np.sort(first[~own]))
        for own in (is_member, ~is_member)
    )
    if min(len(wins), len(losses)) < 2:
        return 1.0
    return _p_of(wins.mean(), wins.var(ddof=1) / len(wins) + losses.var(ddof=1) / len(losses))


def p_of_shares_found(first: Array, second: Array, is_member: Array, false_alarms: float) -> float:
    """The variance that the thresholds add is found by resampling the non-members."""
    members, others = (np.stack([first[own], second[own]]) for own in (is_member, ~is_member))
    count = others.shape[1]
    if (allowed := math.floor(false_alarms * count + 1e-9)) < 1 or members.shape[1] < 2:
        return 1.0

    def is_found(non_members: Array) -> Array:
        thresholds = np.partition(non_members, -allowed - 1)[:, -allowed - 1]
        return np.asarray(members > thresholds[:, None])

    random, changes = np.random.default_rng(0), np.diff(is_found(others).astype(int), axis=0)
    resampled = [
        np.diff(is_found(others[:, random.integers(count, size=count)]).mean(axis=1))
        for _ in range(_RESAMPLES)
    ]
    return _p_of(changes.mean(), np.var(resampled, ddof=1) + changes.var(ddof=1) / changes.size)


def holm(p_values: Sequence[float]) -> Array:
    """Adjust p-values so that all the tests together have one chance of error."""
    order, adjusted = np.argsort(p_values), np.empty(len(p_values))
    adjusted[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(order), 0, -1))
    return adjusted.clip(max=1)


def _p_of(difference: float, variance: float) -> float:
    if variance <= 0:
        return float(difference == 0)
    return float(2 * special.ndtr(-abs(difference) / math.sqrt(variance)))
