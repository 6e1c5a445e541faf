"""Membership scores. Each is higher for a row that looks more like a member.

The references' signals come as arrays of (references, rows): `log_odds` of the true class, and
whether the reference `trained_on` the row.
"""

from collections.abc import Iterable

import numpy as np
from scipy.special import expit, log_expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from labkit.runtime.dtypes import Array

TEMPERATURE = 2.0  # Of calibrated RMIA. It keeps sure predictions apart.
MOST_FITTED_ROWS = 100_000
_FOLDS = 5
_SMALLEST_ERROR = 1e-8
_SMALLEST_CLASS = 20  # Smaller ones are calibrated together.


def without_references(
    log_odds: Array, others: dict[str, Array], groups: Array, is_member: Array, seed: int
) -> dict[str, Array]:
    """The thresholds are given on scales that rank alike, and don't saturate."""
    scores = {"loss": log_odds, **others}
    within_group = calibrated(log_odds[None], groups, to_standard=True)[0]
    features = [*scores.values(), within_group, expit(log_odds / TEMPERATURE)]
    return scores | {"classifier": _cross_validated(np.stack(features, axis=1), is_member, seed)}


def log_odds_of_errors(errors: Array) -> Array:
    """Take exp(−e²/2) for the probability of an error e, which is in units of a usual one."""
    halved = np.square(errors, dtype=float) / 2
    return -halved - np.log(np.maximum(-np.expm1(-halved), _SMALLEST_ERROR**2))


def lira(target: Array, log_odds: Array, trained_on: Array) -> Array:
    """The log ratio of two Gaussians with one shared variance (Carlini et al. 2022, online)."""
    inside, outside = means_in_and_out(log_odds, trained_on)
    squares = sum(
        np.mean((row - np.where(is_in, inside, outside)) ** 2)
        for row, is_in in zip(log_odds, trained_on, strict=True)
    )
    # With one pair there is no spread to see. The variance does not change the ranking.
    variance = squares / (len(log_odds) - 2) if len(log_odds) > 2 and squares else 1.0
    return (target - (inside + outside) / 2) * (inside - outside) / variance


def rmia(target: Array, log_odds: Array, temperature: float = 1.0) -> Array:
    """The log of the target's probability over the references' mean (Zarifzadeh et al. 2024).

    The paper's online score, the share of other rows with a lower ratio, ranks rows alike.
    """
    total = np.full(len(target), -np.inf)
    for row in log_odds:
        total = np.logaddexp(total, log_expit(row / np.float64(temperature)))
    return log_expit(target / np.float64(temperature)) - total + np.log(len(log_odds))


def calibrated(log_odds: Array, labels: Array, to_standard: bool = False) -> Array:
    """Within each class, give each model the mean and spread of the all-model average."""
    result = np.empty_like(log_odds)
    for rows in class_groups(labels):
        values = log_odds[:, rows]
        average = values.mean(axis=0, dtype=float)
        values -= values.mean(axis=1, keepdims=True, dtype=float)
        spread = values.std(axis=1, keepdims=True)
        values /= np.where(spread > 1e-6, spread, np.inf)
        result[:, rows] = values if to_standard else values * average.std() + average.mean()
    return result


def class_groups(labels: Array) -> Iterable[Array]:
    """Return the positions of each class, with the small classes as one."""
    _, classes, counts = np.unique(labels, return_inverse=True, return_counts=True)
    is_small = counts < _SMALLEST_CLASS
    if counts[is_small].sum() < _SMALLEST_CLASS and not is_small.all():
        is_small[np.where(is_small, np.inf, counts).argmin()] = is_small.any()
    return positions_by_value(np.where(is_small[classes], -1, classes)).values()


def positions_by_value(values: Array) -> dict[int, Array]:
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return dict(zip(distinct.tolist(), np.split(order, starts[1:]), strict=True))


def means_in_and_out(log_odds: Array, trained_on: Array) -> tuple[Array, Array]:
    inside, outside = (
        log_odds.mean(axis=0, where=which, dtype=float) for which in (trained_on, ~trained_on)
    )
    return inside, outside


def fitted_log_odds(features: Array, is_member: Array, asked: Array) -> Array:
    """Fit a logistic regression with even classes, and return its log-odds for other rows."""
    regression = LogisticRegression(solver="newton-cholesky", class_weight="balanced")
    model = make_pipeline(StandardScaler(), regression).fit(features, is_member)
    return model.decision_function(asked)


def _cross_validated(features: Array, is_member: Array, seed: int) -> Array:
    """Score each row with a classifier that has not seen it."""
    scores = np.zeros(len(features))
    folds = min(_FOLDS, is_member.sum(), (~is_member).sum())
    if folds < 2 or not np.ptp(features, axis=0).any():
        return scores
    for seen, unseen in StratifiedKFold(folds, shuffle=True, random_state=seed).split(
        features, is_member
    ):
        sides = seen[is_member[seen]], seen[~is_member[seen]]
        seen = np.concatenate([side[:: -(-2 * len(side) // MOST_FITTED_ROWS)] for side in sides])
        scores[unseen] = fitted_log_odds(features[seen], is_member[seen], features[unseen])
    return scores
