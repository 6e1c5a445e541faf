"""Membership scores of texts, from the log-probability that a model gives each token."""

import math
from collections.abc import Sequence

import numpy as np

from labkit.privacy.scoring.tasks import LEAST_LIKELY_SHARE
from labkit.runtime.dtypes import Array


def scores_of(own: Sequence[Array], base: Sequence[Array] | None, sizes: Array) -> dict[str, Array]:
    """`sizes` are those of the compressed texts (Carlini et al. 2021)."""
    scores = {
        "loss": np.array([each.mean() for each in own]),
        "min_k": np.array(list(map(_min_k, own))),
        "zlib": np.array([each.sum() for each in own]) / sizes,
    }
    if base is None:
        return scores
    pairs = list(zip(own, base, strict=True))
    return scores | {
        "base": np.array([(after - before).mean() for after, before in pairs]),
        "by_token": np.array([_by_token(*pair) for pair in pairs]),
    }


def _min_k(values: Array) -> float:
    return float(np.sort(values)[: math.ceil(LEAST_LIKELY_SHARE * len(values))].mean())


def _by_token(after: Array, before: Array) -> float:
    gains = after - before
    return float(gains.sum() / (np.abs(gains).sum() + 1e-9))
