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
    their_odds = as_log_odds(theirs.log_odds)
    calibrated = attacks.calibrated(np.vstack([odds, their_odds], dtype=np.float32), numbers)
    scores |= {
        "lira": attacks.lira(target, theirs.log_odds, theirs.trained_on),
        "rmia": attacks.rmia(odds, their_odds),
        "rmia_calibrated": attacks.rmia(calibrated[0], calibrated[1:], attacks.TEMPERATURE),
    }
    averaged = [] if np.array_equal(theirs.averaged, theirs.log_odds) else [theirs.averaged]
    signals = np.vstack([target, theirs.log_odds, *averaged], dtype=np.float32)
    signals = signals / np.float32(unit) if are_errors else attacks.calibrated(signals, numbers)
    scores["combined"] = combined(
        signals, theirs.trained_on, numbers, lambda at: pool.inputs(distinct[at]), seed, are_errors
    )
    return scores


def _usual_size(errors: Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors, dtype=float)))) or 1.0
