"""Every score of the distinct rows of a pool. A copy would give a row away to those that learn."""

import numpy as np

from labkit.privacy.data.groups import Groups
from labkit.privacy.data.pool import Pool
from labkit.privacy.references.table import References
from labkit.privacy.scoring import attacks
from labkit.privacy.scoring.combined import combined
from labkit.privacy.scoring.outputs import Outputs
from labkit.privacy.scoring.tasks import Regression
from labkit.runtime.dtypes import Array

_CERTAIN = 95  # Log-odds. Those of the smallest float32 are 103, less the log of the classes.
_THRESHOLDS = "confidence", "entropy", "min_k"


def scores_of(
    outputs: Outputs, references: References | None, pool: Pool, groups: Groups, seed: int
) -> dict[str, Array]:
    distinct, _ = pool.distinct
    numbers, target = groups.numbers[distinct], outputs["signal"][distinct]
    are_errors = isinstance(pool.task, Regression)
    unit = _usual_size(target) if are_errors else 1.0
    as_log_odds = (lambda e: attacks.log_odds_of_errors(e / unit)) if are_errors else np.asarray
    others = {name: outputs[name][distinct] for name in _THRESHOLDS if name in outputs}
    odds = as_log_odds(target)
    scores = attacks.without_references(odds, others, numbers, pool.is_member[distinct], seed)
    if references is None:
        return scores
    theirs = references._of_rows(distinct)
    own, averaged = theirs.log_odds, theirs.averaged
    views = [] if np.array_equal(averaged, own) else [averaged]
    signals = np.vstack([target, own, *views], dtype=np.float32)
    if not are_errors:
        _bring_in_certainties(signals)
    target, own = signals[0], signals[1 : len(own) + 1]
    odds, their_odds = as_log_odds(target), as_log_odds(own)
    calibrated = attacks.calibrated(np.vstack([odds, their_odds], dtype=np.float32), numbers)
    scores |= {
        "lira": attacks.lira(target, own, theirs.trained_on),
        "rmia": attacks.rmia(odds, their_odds),
        "rmia_calibrated": attacks.rmia(calibrated[0], calibrated[1:], attacks.TEMPERATURE),
    }
    signals = signals / np.float32(unit) if are_errors else attacks.calibrated(signals, numbers)
    scores["combined"] = combined(
        signals, theirs.trained_on, numbers, lambda at: pool.inputs(distinct[at]), seed, are_errors
    )
    return scores


def _bring_in_certainties(log_odds: Array) -> None:
    """A forest's probabilities of exactly 0 and 1 would lie so far out as to drown all others."""
    is_certain = np.abs(log_odds) > _CERTAIN
    reach = np.abs(log_odds).max(where=~is_certain, initial=0) + 1
    log_odds.clip(-reach, reach, log_odds)


def _usual_size(errors: Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors, dtype=float)))) or 1.0
