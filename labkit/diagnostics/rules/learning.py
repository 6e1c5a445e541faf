"""What the losses and the predictions show of what a run has learnt."""

import math
from collections.abc import Iterator

import numpy as np

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.rules.base import Unchecked, rule
from labkit.diagnostics.rules.progress import Progress, usual_loss_of_guessing
from labkit.runs.findings import Finding
from labkit.runs.history import Series, is_of_validation, modes_by_name
from labkit.runtime.dtypes import Array

_LOPSIDED = 0.8  # The share of the commonest class.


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
    if is_memorising and early < 0.9 * progress.guessing:
        return ""
    progress.wait(60)
    if is_memorising and evidence.batches.signal():
        return ""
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
    now, noise = np.median(values[-count:]), np.median(np.abs(np.diff(values, 2))) / 2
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


def _commonest(classes: Array) -> tuple[int, float]:
    found, counts = np.unique(classes, return_counts=True)
    return int(found[counts.argmax()]), counts.max() / len(classes)


def _validation_losses(evidence: Evidence) -> tuple[str, Series | None]:
    for name, series in evidence.run.table.evaluations.items():
        if is_of_validation(name) and modes_by_name(name) == ["min"]:
            return name, series
    return "", None
