"""A loss that jumps, and the rate or the rows behind that."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.facts import Jump
from labkit.diagnostics.rules.base import rule
from labkit.diagnostics.rules.progress import Progress
from labkit.runs.findings import Finding
from labkit.runtime.dtypes import Array

_WINDOW, _SHORTEST_WINDOW, _MOST_CANDIDATES = 30, 8, 200
_FEWEST_ROWS, _ROWS_NAMED = 16, 6
# Times the usual loss. The errors of a quantity have a far longer tail than those of classes.
_OF_CLASSES, _OF_A_QUANTITY = 3, 12


class _Spike(NamedTuple):
    at: int  # Among the run's own steps.
    usual: float
    jump: Jump | None
    has_lasted: bool

    @property
    def has_odd_rows(self) -> bool:
        return self.jump is not None and len(self.jump.odd_rows) > 0


@rule(refreshes=True, explains=["exploding", "dead_units", "no_gradient", "no_signal", "one_class"])
def loss_spike(evidence: Evidence) -> Iterator[Finding]:
    progress = Progress(evidence)
    found = _after_a_higher_rate(evidence, progress) or _of_a_batch(evidence, progress)
    if found is not None and not any(
        each.kind in ("exploding", "dead_units") and each.step < found.step - 1
        for each in evidence.findings
    ):
        yield found


def _after_a_higher_rate(evidence: Evidence, progress: Progress) -> Finding | None:
    """A rate that is above all before it, unlike that of a warm restart."""
    rates, losses = progress.rates, np.nan_to_num(progress.losses, nan=np.inf, posinf=np.inf)
    for at in np.flatnonzero(rates[1:] >= 3 * np.maximum.accumulate(rates)[:-1]) + 1:
        before, after = losses[max(0, at - _WINDOW) : at], losses[at + 1 : at + 1 + _WINDOW]
        if len(before) < _SHORTEST_WINDOW or not (rates[at - 1] > 0 and len(after)):
            continue
        if after.max() > max(2 * np.percentile(before, 90), 0.8 * progress.level):
            step = evidence.first_step + int(at)
            message = (
                f"At step {step:,} the learning rate went up from {rates[at - 1]:.2g} to "
                f"{rates[at]:.2g}, and the loss jumped from about {np.median(before):.3g} to "
                f"{after.max():.3g}. Keep the rate at {rates[at - 1]:.2g} there."
            )
            return Finding("loss_spike", "", step, message, suggestion=float(rates[at - 1]))
    return None


def _of_a_batch(evidence: Evidence, progress: Progress) -> Finding | None:
    losses = np.nan_to_num(progress.losses, nan=0, posinf=0)
    if not (spikes := list(_spikes_in(evidence, losses, max(progress.level, progress.start)))):
        return None
    spike = next((each for each in spikes if each.has_odd_rows), spikes[0])
    again = sum(abs(each.at - spike.at) > _SHORTEST_WINDOW for each in spikes)
    more = f", and it jumped at {again} more step{'s' * (again > 1)}" if again else ""
    step, (rows, cause) = evidence.first_step + spike.at, _cause_of(spike)
    message = (
        f"At step {step:,} the loss jumped from about {spike.usual:.3g} to "
        f"{losses[spike.at]:.3g}{more}. {cause}"
    )
    return Finding("loss_spike", "", step, message, tuple(rows))


def _spikes_in(evidence: Evidence, losses: Array, untrained: float) -> Iterator[_Spike]:
    candidates = np.flatnonzero(losses[1:] > 1.2 * untrained) + 1
    if not len(candidates):
        return
    classifies = any(each.fit and each.fit.labels is not None for each in evidence.passes)
    batches, epochs = (
        evidence.batches,
        evidence.run.table.column("epoch")[evidence.first_step - 1 :],
    )
    has_a_tail = batches.has_a_long_tail()
    for at in np.sort(candidates[np.argsort(-losses[candidates])[:_MOST_CANDIDATES]]).tolist():
        before, after = losses[max(0, at - _WINDOW) : at], losses[at + 1 : at + 4]
        usual, jump = (
            np.sort(before)[len(before) * 4 // 5],
            evidence.jumps.get(evidence.first_step + at),
        )
        spike = _Spike(at, usual, jump, len(after) == 3 and np.sort(after)[1] > 2 * usual)
        factor = _OF_CLASSES
        if not spike.has_odd_rows:
            if at < _SHORTEST_WINDOW or (has_a_tail and not spike.has_lasted):
                continue
            # A few rows vary far more than a batch, and an epoch often ends with a few.
            is_last = at + 1 == len(epochs) or epochs[at + 1] != epochs[at]
            is_short = is_last if jump is None else jump.rows < batches.rows / 2
            factor = _OF_CLASSES if classifies else _OF_A_QUANTITY
            factor *= 10 if is_short or batches.rows < _FEWEST_ROWS else 1
        if losses[at] > factor * usual > 0:
            yield spike


def _cause_of(spike: _Spike) -> tuple[Array, str]:
    """Return the rows behind it, and the words."""
    jump, none = spike.jump, np.empty(0, int)
    if spike.has_lasted and not spike.has_odd_rows:
        return none, (
            "It stayed high for the next batches, so no one batch is to blame. Unless the data "
            "changes there, lower the learning rate."
        )
    if jump is None:
        return none, "Its batch was not seen. Look there for a wrong label or an extreme value."
    if not spike.has_odd_rows:
        rows = none if jump.ids is None else np.sort(jump.ids)
        held = f"the rows {_listed(rows)} of the data" if len(rows) else f"{jump.rows} rows"
        ordinary = f", none with extreme {jump.what}" if jump.what else ""
        return rows, f"Its batch held {held}{ordinary}. Check their labels."
    rows = none if jump.ids is None else np.sort(jump.ids[jump.odd_rows])
    where = (
        f"{_listed(rows)} of the data" if len(rows) else f"{_listed(jump.odd_rows)} of its batch"
    )
    subject, it = (
        (f"Row {where} has", "it")
        if len(jump.odd_rows) == 1
        else (f"The rows {where} have", "them")
    )
    sizes = f"of up to {jump.size:.3g} in size, against a usual {jump.usual:.3g}"
    return rows, f"{subject} {jump.what} {sizes}. Correct or remove {it}."


def _listed(rows: Array) -> str:
    more = len(rows) - _ROWS_NAMED
    return ", ".join(map(str, rows[:_ROWS_NAMED])) + f" and {more} more" * (more > 0)
