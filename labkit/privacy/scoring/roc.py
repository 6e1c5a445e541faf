"""How well a score tells members from non-members, and how sure that figure is."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats

from labkit.runtime.dtypes import Array

CONFIDENCE = 0.95
_TAILS = ((1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


NOT_MEASURABLE = Estimate(math.nan, math.nan, math.nan)


class Roc:
    """The attack that flags each row whose score is above a threshold."""

    def __init__(self, scores: Array, is_member: Array, is_cross_validated: bool = False) -> None:
        # In cross-validation each row shapes the others' scores, which up to doubles the variance.
        self._inflation = 2 if is_cross_validated else 1
        self.members, self.others = np.sort(scores[is_member]), np.sort(scores[~is_member])

    def can_measure(self, false_alarms: float) -> bool:
        return self._allowed(false_alarms) >= 1

    def threshold(self, false_alarms: float) -> float:
        """Return the lowest score that at most this share of non-members exceed."""
        return float(self._highest_other(np.array(self._allowed(false_alarms) + 1)))

    def exposed(self, false_alarms: float) -> int:
        """Count the members above the threshold. One that ties with it does not count."""
        return int(self._members_above(self.threshold(false_alarms)))

    def auc(self, confidence: float = CONFIDENCE) -> Estimate:
        """Return the chance that a member outscores a non-member, with a tie as half.

        The variance is DeLong's. The interval is Wilson's for as many trials as give that variance,
        which stays within 0 and 1.
        """
        if not (len(self.members) and len(self.others)):
            return NOT_MEASURABLE
        wins, losses = (
            share_below(self.members, self.others),
            share_below(self.others, self.members),
        )
        auc, trials = float(wins.mean()), float(min(len(wins), len(losses)))
        if trials > 1:
            variance = wins.var(ddof=1) / len(wins) + losses.var(ddof=1) / len(losses)
            trials = auc * (1 - auc) / variance if variance > 0 else trials
        pull = float(special.ndtri((1 + confidence) / 2)) ** 2 * self._inflation / trials
        centre, reach = auc + pull / 2, math.sqrt(pull * auc * (1 - auc) + pull**2 / 4)
        low, high = ((centre + sign * reach) / (1 + pull) for sign in (-1, 1))
        return Estimate(auc, max(0.0, min(low, auc)), min(1.0, max(high, auc)))

    def tpr(self, false_alarms: float) -> Estimate:
        """Return the share of members exposed, with an interval that doubts the threshold too.

        The number of non-members above the true threshold is binomial. Each such number puts the
        threshold between two scores, and each of those gives a beta distribution for the share.
        """
        if not self.can_measure(false_alarms):
            return NOT_MEASURABLE
        total, above = len(self.members), stats.binom(len(self.others), false_alarms)
        counts = np.arange(int(above.ppf(1e-6)), int(above.isf(1e-6)) + 1)
        weights = np.tile(above.pmf(counts), 2)
        hits = self._members_above(self._highest_other(np.concatenate([counts, counts + 1])))

        def mass_below(rate: float, tail: float) -> float:
            below = special.betainc(hits + 0.5, total - hits + 0.5, rate)
            return float(np.average(below, weights=weights)) - tail

        low, high = (optimize.brentq(mass_below, 0, 1, args=(tail,), xtol=1e-9) for tail in _TAILS)
        value = self.exposed(false_alarms) / total
        return Estimate(value, min(low, value), max(high, value))

    def beats_guessing(self, false_alarms: float) -> bool:
        """An exact test. With few non-members it is much sharper than the interval of `tpr`."""
        total, rank = len(self.members) + len(self.others), self._allowed(false_alarms) + 1
        if not 1 < rank <= len(self.others):
            return False
        by_chance = stats.nhypergeom(total, len(self.members), rank)
        return bool(1 - by_chance.pmf(np.arange(self.exposed(false_alarms))).sum() < _TAILS[0])

    def curve(self, points: int = 400) -> tuple[Array, Array]:
        """Return false-alarm rates, evenly spread on a log axis, and the share exposed at each."""
        allowed = np.unique(np.geomspace(1, len(self.others), points).round().astype(int))
        exposed = self._members_above(self._highest_other(allowed + 1))
        return allowed / len(self.others), exposed / len(self.members)

    def risk(self, scores: Array) -> Array:
        """Return the share of non-members that score lower."""
        return np.searchsorted(self.others, scores, "left") / len(self.others)

    def epsilon(self, delta: float = 0.0) -> float:
        """Return a lower bound on the ε of differential privacy, from one training run.

        Under ε-DP, a guess that a row is a member multiplies the odds of that by e^ε at most, and
        the right guesses are no more than binomial (Steinke, Nasr and Jagielski 2023). The rows
        with the 16, 32, 64, ... highest scores are guessed to be members, and those with the lowest
        not to be. All these tries share the chance of error.
        """
        total = len(self.members) + len(self.others)
        guesses = 2 ** np.arange(4, max(4, total.bit_length()))
        bound = 0.0
        for wanted, unwanted in ((self.members, self.others), (-self.others, -self.members)):
            is_right = np.repeat([True, False], [len(wanted), len(unwanted)])
            # Of tied rows, the wrong guesses come first.
            order = np.lexsort((is_right, -np.concatenate([wanted, unwanted])))
            right = np.cumsum(is_right[order])[guesses - 1]
            for hits, count in zip(right[right > 0], guesses[right > 0], strict=True):
                chance = (1 - CONFIDENCE) / (2 * len(guesses))
                precision = special.betaincinv(hits, count - hits + 1, chance)
                prior = math.log(len(wanted) / len(unwanted))
                if delta and special.logit(precision) - prior > bound:
                    precision = _precision_with_slack(hits, count, chance, 2 * total * delta)
                bound = max(bound, special.logit(precision) - prior)
        return float(bound)

    def _allowed(self, false_alarms: float) -> int:
        return math.floor(false_alarms * len(self.others) + 1e-9)

    def _highest_other(self, rank: Array) -> Array:
        """Return the non-members' scores of these ranks from the top, counted from 1."""
        inside = self.others[-np.clip(rank, 1, len(self.others))]
        return np.where(rank < 1, np.inf, np.where(rank > len(self.others), -np.inf, inside))

    def _members_above(self, thresholds: Array | float) -> Array:
        return np.asarray(len(self.members) - np.searchsorted(self.members, thresholds, "right"))


def _precision_with_slack(hits: int, guesses: int, chance: float, slack: float) -> float:
    """Return the chance of a right guess at which so many hits are just plausible, given δ.

    This is their Corollary 5.4, whose `slack` is 2δ for each row.
    """
    fewer = np.arange(1, hits + 1)

    def excess(precision: float) -> float:
        tails = stats.binom.sf(hits - 1 - np.arange(hits + 1), guesses, precision)
        return float(tails[0] + slack * np.max((tails[1:] - tails[0]) / fewer) - chance)

    return 0.0 if excess(0.0) >= 0 else float(optimize.brentq(excess, 0, 1))


def share_below(scores: Array, among: Array) -> Array:
    lower, not_higher = (np.searchsorted(among, scores, side) for side in ("left", "right"))
    return (lower + not_higher) / (2 * len(among))
