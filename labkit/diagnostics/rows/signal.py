"""A permutation test of whether labels have anything to do with their inputs."""

import numpy as np

from labkit.runtime.dtypes import Array

_FEWEST_ROWS, _MOST_CLASSES, _NEIGHBOURS = 100, 32, 5
_PERMUTATIONS, _CLEAR = 40, 4.0  # In standard deviations of the permuted figures.
_BUCKETS = 1021


def has_signal(table: Array, labels: Array, are_classes: bool, are_tokens: bool) -> bool | None:
    """Try the best column, all columns together, and the nearest rows. None with too few rows."""
    if len(table) < _FEWEST_ROWS or not np.isfinite(labels).all() or not np.ptp(labels):
        return None
    if are_tokens:  # Their counts, beside their places.
        counts = np.zeros((len(table), _BUCKETS), np.float32)
        np.add.at(counts, (np.arange(len(table))[:, None], table.astype(np.int64) % _BUCKETS), 1)
        table = np.hstack([table, counts])
    if are_classes:
        classes, sizes = np.unique(labels, return_counts=True)
        targets = labels[:, None] == classes[np.argsort(-sizes)[:_MOST_CLASSES]]
    else:
        targets = labels.argsort().argsort()[:, None]
    inputs, targets = _standardised(table), _standardised(targets)
    if not inputs.size:
        return False
    squares = np.square(inputs).sum(1)
    distances = squares - 2 * inputs @ inputs.T
    np.fill_diagonal(distances, np.inf)
    nearest = distances.argpartition(_NEIGHBOURS, 1)[:, :_NEIGHBOURS]

    random, rows = np.random.default_rng(0), len(table)
    orders = [np.arange(rows), *(random.permutation(rows) for _ in range(_PERMUTATIONS))]
    moved = targets[np.stack(orders, 1)]  # By row, order and class.
    links = np.square(inputs.T @ moved.reshape(rows, -1)).reshape(-1, *moved.shape[1:])
    likeness = (moved[nearest].sum(1) * moved).sum((0, 2))
    found, *by_chance = np.stack([np.sqrt(links.max((0, 2))), links.sum((0, 2)), likeness], 1)
    return bool((found > np.mean(by_chance, 0) + _CLEAR * np.std(by_chance, 0)).any())


def _standardised(table: Array) -> Array:
    """Clipped, so that a column that is nearly always 0 does not decide."""
    values = table.astype(np.float64)
    spread = values.std(0)
    values = (values - values.mean(0))[:, spread > 0] / spread[spread > 0]
    return (values.clip(-4, 4) - values.clip(-4, 4).mean(0)).astype(np.float32)
