"""What the losses and the predictions show of what a run has learnt."""

import math
from collections.abc import Iterator

import numpy as np

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.facts import Jump
from labkit.diagnostics.rules.base import Unchecked, rule
from labkit.diagnostics.rules.progress import Progress, usual_loss_of_guessing
from labkit.runs.findings import Finding
from labkit.runs.history import Series, is_of_validation, modes_by_name
from labkit.runtime.dtypes import Array

_WINDOW, _SHORTEST_WINDOW, _MOST_CANDIDATES = 30, 8, 200
_LOPSIDED = 0.8  # The share of the commonest class.
_ROWS_NAMED = 6


@rule(needs=["passes"], explains=["overfitting", "one_class", "loss_spike"], refreshes=True)
def no_signal(evidence: Evidence) -> Iterator[Finding]:
    """The run must fail on unseen rows, and simple models must find nothing either."""
    batches = evidence.batches
    if not evidence.setup.is_trial and not (seen := _failure_on_unseen_rows(evidence)):
        return
    if (signal := batches.signal()) is None:
        raise Unchecked("too few rows were seen with their labels")
    if signal:
        return
    if evidence.setup.is_trial:
        seen = _without_unseen_rows(evidence)
    if batches.labels and _commonest(np.concatenate(batches.labels))[1] >= _LOPSIDED:
        raise Unchecked("the rarer classes have too few rows to tell")
    message = (
        f"The labels seem to have nothing to do with the inputs: in {batches.kept_rows:,} rows, "
        "neither the columns nor the nearest rows tell them better than they tell shuffled labels."
        f"{seen} Check that inputs and labels are shuffled, sorted and filtered together."
    )
    yield Finding("no_signal", "", evidence.first_step, message)


def _failure_on_unseen_rows(evidence: Evidence) -> str:
    """Return the evidence, or nothing if the run has learnt, or is still on its way."""
    progress = Progress(evidence, 50)
    if math.isnan(progress.guessing):
        raise Unchecked("the loss of guessing is not known for this task")
    name, validation = _validation_losses(evidence)
    is_memorising, seen = (
        progress.recent < 0.85 * progress.guessing,
        f" In training {progress.describe()}.",
    )
    if progress.recent > 1.3 * progress.guessing:
        return ""
    if validation is not None:
        best = np.nanmin([np.inf, *validation.values])
        levels = (
            usual_loss_of_guessing(evidence),
            progress.guessing,
        )  # It may be of a row, or a sum.
        if not any(0.95 * each <= best <= 2 * each for each in levels):
            return ""
        if not (is_memorising and len(validation.values) > 1):
            progress.wait(60)
        return f"{seen} The best {name} is {best:.3g}, which is no better."
    # Rows are new only once, and what is learnt then is no memory.
    early = np.nanmedian(progress.losses[progress.steps // 20 : progress.steps // 10 + 1])
    if is_memorising and (early < 0.9 * progress.guessing or evidence.batches.signal()):
        return ""
    progress.wait(60)
    return seen + (_without_unseen_rows(evidence) if is_memorising else "")


def _without_unseen_rows(evidence: Evidence) -> str:
    """In tokens and flags, simple models often miss what a network finds."""
    if not evidence.batches.are_continuous() or evidence.batches.kept_rows < 500:
        raise Unchecked("only a validation tells memorising from learning here")
    return " A validation would make sure."


@rule(needs=["samples"], refreshes=True)
def one_class(evidence: Evidence) -> Iterator[Finding]:
    progress = Progress(evidence)
    if not any(each.fit and each.fit.labels is not None for each in evidence.passes):
        raise Unchecked("no class was seen for each row")
    step, predicted, labels = evidence.one_class_spell()
    if not len(predicted):
        return
    guess, share = _commonest(predicted)
    if len(predicted) < 200 or (others := int((labels != guess).sum())) < 8:
        raise Unchecked("too few rows of a second class have been seen")
    progress.wait(50)
    if (ratio := (len(labels) - others) / others) >= _LOPSIDED / (1 - _LOPSIDED):
        weight = float(f"{ratio:.2g}")
        cure = f"Draw their rows about {weight:g} times as often, as a WeightedRandomSampler can."
    else:
        weight, cure = None, "Try whether the network can learn one batch, with model.check(data)."
    message = (
        f"The network has predicted class {guess} for {share:.0%} of {len(predicted):,} rows that "
        f"were looked at, though {others / len(labels):.1%} of them have other labels. {cure}"
    )
    yield Finding("one_class", "", step, message, suggestion=weight)


@rule(refreshes=True)
def overfitting(evidence: Evidence) -> Iterator[Finding]:
    name, validation = _validation_losses(evidence)
    table = evidence.run.table
    if validation is None or len(validation.values) < 4 or not table.has_loss:
        raise Unchecked("it takes four validations of the loss")
    values, steps, losses = validation.values, validation.steps, table.column("loss")
    if not np.isfinite(values).all() or values.min() < 0:
        raise Unchecked("the loss is negative or not finite")
    best, count = int(values.argmin()), max(2, len(values) // 5)
    if best >= len(values) - count:
        return
    now, noise = values[-count:].min(), np.median(np.abs(np.diff(values, 2))) / 2
    span = max(1, min(100, int(steps[best]) // 2, int(steps[-1] - steps[best]) // 2))
    then, latest = (np.nanmean(losses[steps[at] - span : steps[at]]) for at in (best, -1))
    has_risen = now - values[best] > max(
        0.15 * values[best], 2 * noise, 0.02 * np.nanmedian(losses[:5])
    )
    if has_risen and latest < 0.8 * then:
        step = int(steps[best])
        message = (
            f"{name} was lowest at step {step:,}, with {values[best]:.3g}, and has risen to "
            f"{values[-1]:.3g}, while the training loss fell on from {then:.3g} to {latest:.3g}. "
            f"Stop at that step"
        )
        message += (
            ", and keep its weights."
            if evidence.setup.source == "loop"
            else f": model.rewind({step}) goes back there."
        )
        yield Finding("overfitting", "", step, message, suggestion=step)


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
    classifies = any(each.fit and each.fit.labels is not None for each in evidence.passes)
    # The errors of a quantity have a far longer tail than those of classes.
    factor, floor = 3 if classifies else 12, 1.2 * max(progress.level, progress.start)
    candidates = np.flatnonzero(losses[_SHORTEST_WINDOW:] > floor) + _SHORTEST_WINDOW
    candidates = candidates[np.argsort(-losses[candidates])[:_MOST_CANDIDATES]]
    epochs = evidence.run.table.column("epoch")[evidence.first_step - 1 :]
    spikes = []
    for at in np.sort(candidates):
        usual, jump = (
            np.percentile(losses[max(0, at - _WINDOW) : at], 80),
            evidence.jumps.get(evidence.first_step + at),
        )
        # A few rows vary far more than a batch, and an epoch often ends with a few.
        is_last = at + 1 == len(epochs) or epochs[at + 1] != epochs[at]
        is_short = is_last if jump is None else jump.rows < max(16, evidence.batches.rows / 2)
        is_short |= evidence.batches.rows < 16
        has_odd_rows = jump is not None and len(jump.odd_rows) > 0
        if losses[at] > (3 if has_odd_rows else factor * (10 if is_short else 1)) * usual > 0:
            spikes.append((int(at), usual, jump))
    if not spikes:
        return None
    at, usual, jump = next(
        (each for each in spikes if each[2] and len(each[2].odd_rows)), spikes[0]
    )
    step, again = (
        evidence.first_step + at,
        len([e for e in spikes if abs(e[0] - at) > _SHORTEST_WINDOW]),
    )
    more = f", and jumped at {again} more step{'s' * (again > 1)}" if again else ""
    rows, cause = _rows_behind(jump)
    has_lasted = len(after := losses[at + 1 : at + 4]) == 3 and np.median(after) > 2 * usual
    if has_lasted and not (jump and len(jump.odd_rows)):
        rows = rows[:0]
        cause = "It stayed high for the next batches too, so an update did the harm. Lower the learning rate."
    message = f"At step {step:,} the loss jumped to {losses[at]:.3g}, from about {usual:.3g}{more}. {cause}"
    return Finding("loss_spike", "", step, message, tuple(rows))


def _rows_behind(jump: Jump | None) -> tuple[Array, str]:
    none = np.empty(0, int)
    if jump is None:
        return none, "Its batch was not seen. Look there for a wrong label or an extreme value."
    if not len(jump.odd_rows):
        rows = none if jump.ids is None else np.sort(jump.ids)
        held = f"the rows {_listed(rows)} of the data" if len(rows) else f"{jump.rows} rows"
        return rows, f"Its batch held {held}, none with extreme values. Check their labels."
    rows = none if jump.ids is None else np.sort(jump.ids[jump.odd_rows])
    where = (
        f"{_listed(rows)} of the data"
        if len(rows)
        else f"{_listed(jump.odd_rows)} of that step's batch"
    )
    is_one = len(jump.odd_rows) == 1
    return rows, (
        f"{'Row' if is_one else 'The rows'} {where} {'has' if is_one else 'have'} {jump.what} of up "
        f"to {jump.size:.3g}, against a usual {jump.usual:.3g}. Correct or remove {'it' if is_one else 'them'}."
    )


def _listed(rows: Array) -> str:
    more = len(rows) - _ROWS_NAMED
    return ", ".join(map(str, rows[:_ROWS_NAMED])) + f" and {more} more" * (more > 0)


def _commonest(classes: Array) -> tuple[int, float]:
    found, counts = np.unique(classes, return_counts=True)
    return int(found[counts.argmax()]), counts.max() / len(classes)


def _validation_losses(evidence: Evidence) -> tuple[str, Series | None]:
    for name, series in evidence.run.table.evaluations.items():
        if is_of_validation(name) and modes_by_name(name) == ["min"]:
            return name, series
    return "", None
