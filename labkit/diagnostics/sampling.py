"""Which steps the inspector looks into."""

import numpy as np

from labkit.diagnostics.evidence import Evidence

_EARLY_SAMPLES, _DEFAULT_INTERVAL = (1, 2, 5, 10, 20, 50, 100), 200
_FOLLOW_UPS, _FOLLOW_UP_GAP = 2, 5
_MOST_EXTRA_SAMPLES, _MOST_SURPRISES = 10, 4
_ONE_CLASS_ROWS, _ONE_CLASS_GAP = 512, 20


class Sampling:
    """`due` is the next step to sample."""

    def __init__(self, first: int, every: int | None, optimizers: set[int]) -> None:
        self.due, self._before, self._every = first, first - 1, every
        self._optimizers, self._unsampled = optimizers, set(optimizers)
        self._follow_ups = self._surprises = 0
        self._trace_at: tuple[int, float] = 0, np.inf  # For the latest traced step.

    def plan(self, step: int, updated: set[int], has_a_hint: bool) -> None:
        """Call this after each sample."""
        # Optimizers may take turns, so sampling goes on for a while until each has been seen.
        self._unsampled -= updated
        if not self._unsampled or step >= self.due + _MOST_EXTRA_SAMPLES:
            interval = self._every or _DEFAULT_INTERVAL
            early = () if self._every else (self._before + each for each in _EARLY_SAMPLES)
            self.due = min([(step // interval + 1) * interval, *(e for e in early if e > step)])
            self._unsampled = set(self._optimizers)
        wants_more = has_a_hint and not self._every
        self._follow_ups = (self._follow_ups + 1) * (wants_more and self._follow_ups < _FOLLOW_UPS)
        if self._follow_ups:
            self.due = min(self.due, step + _FOLLOW_UP_GAP)

    def look_soon(self, step: int) -> None:
        """Something has happened at this step, which was not sampled."""
        if not self._every and self._surprises < _MOST_SURPRISES and self.due > step + 1:
            self.due, self._surprises = step + 1, self._surprises + 1

    def wants_predictions(self, step: int, evidence: Evidence) -> bool:
        """While one class is predicted, more rows are needed to tell that from rare classes."""
        latest = evidence.passes[-1].step if evidence.passes else 0
        if latest != self._trace_at[0]:
            rows = len(evidence.one_class_spell()[1])
            gap = np.inf if not rows or latest - self._before < 10 else 1
            self._trace_at = (
                latest,
                latest + gap * (_ONE_CLASS_GAP if rows >= _ONE_CLASS_ROWS else 1),
            )
        return step >= self._trace_at[1]
