"""Membership scores of texts, from the log-probability that a model gives each token."""

import math
from collections.abc import Sequence

import numpy as np

from labkit.privacy.scoring.tasks import LEAST_LIKELY_SHARE
from labkit.runtime.dtypes import Array

_PRIOR_TOKENS = 3  # A rare token's usual loss is drawn to that of all, as by so many more.


def scores_of(
    ids: Sequence[Array], sizes: Array, own: Sequence[Array], base: Sequence[Array] | None = None
) -> dict[str, Array]:
    """`sizes` are those of the compressed texts (Carlini et al. 2021)."""
    scores = {
        "loss": np.array([each.mean() for each in own]),
        "min_k": np.array(list(map(_min_k, own))),
        "zlib": np.array([each.sum() for each in own]) / sizes,
    }
    if base is None:
        return scores
    gains = [after - before for after, before in zip(own, base, strict=True)]
    return scores | {
        "base": np.array([each.mean() for each in gains]),
        "by_token": _by_token(np.concatenate([each[1:] for each in ids]), gains),
    }


def _min_k(values: Array) -> float:
    return float(np.sort(values)[: math.ceil(LEAST_LIKELY_SHARE * len(values))].mean())


def _by_token(tokens: Array, gains: Sequence[Array]) -> Array:
    """Fine-tuning makes many tokens of any text likelier, but few of a member's less likely.

    So only the drops count, each beyond what the same token drops in its other places.
    """
    drops = np.concatenate(gains).clip(max=0)
    _, kinds, counts = np.unique(tokens, return_inverse=True, return_counts=True)
    elsewhere = np.bincount(kinds, drops)[kinds] - drops + _PRIOR_TOKENS * drops.mean()
    unusual = drops - elsewhere / (counts[kinds] - 1 + _PRIOR_TOKENS)
    lengths = np.array([len(each) for each in gains])
    return np.asarray(np.add.reduceat(unusual, np.cumsum(lengths) - lengths) / lengths)
