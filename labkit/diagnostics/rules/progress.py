"""How far a run's loss has come, which most rules of the data and the settings ask."""

import functools
import math

import numpy as np

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.rules.base import TOO_SHORT, Unchecked
from labkit.runtime.dtypes import Array

FEWEST_STEPS = 20
_LONG_RUN, _MOST_OF_A_RUN = 2000, 0.75


class Progress:
    """The run's own steps, without those of the runs before it. Making it may raise `Unchecked`."""

    def __init__(self, evidence: Evidence, fewest: int = FEWEST_STEPS) -> None:
        table, self._evidence = evidence.run.table, evidence
        own = slice(evidence.first_step - 1, None)
        self.losses: Array = table.column("loss")[own]
        self.rates: Array = table.column("lr")[own].astype(float)
        self.steps = len(self.losses)
        if not table.has_loss or evidence.setup.optimizers > 1:
            raise Unchecked("the run has no one loss that is meant to fall")
        if self.steps < fewest:
            raise Unchecked(TOO_SHORT)
        finite = self.losses[np.isfinite(self.losses)]
        if not len(finite) or finite.min() < 0:
            raise Unchecked("the loss is negative or not finite")
        self.first = float(finite[0])
        self.start = float(np.median(finite[: max(1, min(5, len(finite) // 10))]))
        self.recent = float(np.median(finite[-max(1, min(100, len(finite) // 4)) :]))

    @functools.cached_property
    def guessing(self) -> float:
        return loss_of_guessing(self._evidence)

    @property
    def level(self) -> float:
        """The loss of a network that has learnt nothing."""
        return self.start if math.isnan(self.guessing) else self.guessing

    @property
    def is_stuck(self) -> bool:
        """Whether the loss is hardly below guessing, and is not on its way down to there."""
        is_falling = self.recent > 1.3 * self.level and self.recent < 0.9 * self.start
        return self.recent >= 0.85 * self.level and not is_falling

    @property
    def has_had_time(self) -> bool:
        """Many a healthy run begins with a plateau."""
        run, evidence = self._evidence.run, self._evidence
        if evidence.setup.is_trial:
            return False
        planned = math.inf if run.total_steps is None else _MOST_OF_A_RUN * run.total_steps
        return evidence.is_final or self.steps >= _LONG_RUN or run.steps_done >= planned

    def wait(self, steps: int = FEWEST_STEPS) -> None:
        if not self.has_had_time or self.steps < steps:
            raise Unchecked(TOO_SHORT)

    def describe(self) -> str:
        guessing = (
            "" if math.isnan(self.guessing) else f", where guessing gives {self.guessing:.3g}"
        )
        course = f"from {self.start:.3g} to {self.recent:.3g} in {self.steps:,} steps"
        return f"the loss has gone {course}{guessing}"


def loss_of_guessing(evidence: Evidence) -> float:
    """The user's loss may be a sum, or halved. So the usual one is scaled to match it."""
    losses = evidence.run.table.column("loss")
    scales = [
        losses[each.step - 1] / each.fit.loss
        for each in evidence.passes
        if each.fit is not None and each.step <= len(losses) and 0 < each.fit.loss < math.inf
    ]
    scales, usual = (
        [each for each in scales if 0 < each < math.inf],
        usual_loss_of_guessing(evidence),
    )
    return usual * float(np.median(scales[-3:])) if scales and usual > 0 else math.nan


def usual_loss_of_guessing(evidence: Evidence) -> float:
    """The entropy of the labels, or the variance of the targets."""
    fits = [each.fit for each in evidence.passes if each.fit is not None]
    if not fits:
        return math.nan
    if fits[0].labels is None:
        return float(np.mean([each.of_guessing for each in fits]))
    traced = [each.labels for each in fits if each.labels is not None]
    labels = max(map(np.concatenate, (traced, evidence.batches.labels or traced)), key=len)
    counts = np.unique(labels[labels >= 0], return_counts=True)[1]
    shares = counts / max(counts.sum(), 1)
    # Miller and Madow's correction, since few rows of many classes give too little.
    return float(-shares @ np.log(shares) + (len(counts) - 1) / (2 * max(counts.sum(), 1)))


def rounded(value: float) -> float:
    """To one digit, as people write a rate."""
    return float(f"{value:.0e}")
