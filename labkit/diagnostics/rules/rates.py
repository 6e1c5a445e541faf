"""Updates that are too large or too small because of the learning rate or its schedule."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.facts import Update
from labkit.diagnostics.rules.base import (
    NOT_LEARNING,
    TOO_SHORT,
    UNSTEADY,
    Unchecked,
    rule,
)
from labkit.diagnostics.rules.progress import FEWEST_STEPS, Progress, rounded
from labkit.runs.findings import Finding
from labkit.runtime.dtypes import Array

# Shares of its size by which an update changes a weight matrix.
_FAINTEST, FAINT, _LARGE, _HUGE = 5e-5, 5e-4, 0.05, 0.3
_BLOWN_UP = 3  # Times the loss of a network that has learnt nothing.
_STEPS_TO_RECOVER = 50
_DEAD_RATE = 0.011  # Of the highest.
_SYMPTOMS = [each for each in NOT_LEARNING if each != "rate_too_high"]


@rule(needs=["updates"], explains=[*UNSTEADY, "no_gradient", *_SYMPTOMS], refreshes=True)
def rate_too_high(evidence: Evidence) -> Iterator[Finding]:
    progress = Progress(evidence, 1 if evidence.origin else 2)
    updates = [each for each in evidence.updates if each.ratio > 0]
    if not updates or _has_another_cause(evidence):
        return
    largest = max(updates, key=lambda each: each.boldness)
    if largest.boldness < _LARGE:
        return
    effect = _blow_up(evidence, progress, largest.boldness)
    if not (effect := _standstill(evidence, progress, updates) if effect is None else effect):
        return
    rate = _rate_at(progress, evidence, largest)
    if not rate > 0:
        return
    ratio, ceiling = _usual_start(evidence)
    usual = _rate_at(progress, evidence, updates[0]) * ratio / updates[0].ratio
    better = rounded(min(max(usual, rate / max(300, 30 * updates[0].ratio)), rate / 10, ceiling))
    message = (
        f"At the learning rate {rate:.2g}, one update changed the weights by "
        f"{_share(largest.ratio)} their size, and {effect}. Lower the learning rate to about "
        f"{better:g}."
    )
    yield Finding("rate_too_high", "", largest.step, message, suggestion=better)


def _blow_up(evidence: Evidence, progress: Progress, boldness: float) -> str | None:
    """Describe it, or return "" if the run has recovered, and None if there was none."""
    losses = np.nan_to_num(progress.losses, nan=0)
    is_high = np.append(losses > _BLOWN_UP * max(progress.first, progress.level), [False] * 4)
    is_broken = _has_overflowed(evidence)
    # One high loss may be its batch's fault, unless more speaks for the update.
    has_stayed_high = (sliding_window_view(is_high, 5).sum(1) >= 3).any()
    is_telling = is_broken or boldness >= _HUGE
    if not (has_stayed_high or (is_high.any() and is_telling) or (is_broken and boldness > 10)):
        return None
    if not is_high.any():
        return "the loss or its gradient became NaN or infinite"
    peak = losses[progress.losses < np.inf].max()
    rise = f"the loss rose from {progress.first:.3g} to {peak:.3g}"
    if is_broken:
        return f"{rise}, and then to NaN or infinity"
    if not evidence.has_found("dead_units"):
        is_settled = evidence.is_final or progress.steps >= is_high.argmax() + _STEPS_TO_RECOVER
        if not (is_settled or evidence.has_found("exploding")):
            raise Unchecked("the loss may yet recover")
        if progress.recent < 0.5 * min(progress.first, progress.level):
            return ""
    return f"{rise}, and is now {progress.recent:.3g}"


def _standstill(evidence: Evidence, progress: Progress, updates: list[Update]) -> str:
    """Describe a loss that large updates have left high, or return ""."""
    boldness = max(each.boldness for each in updates)
    is_hurt = any(e.kind in UNSTEADY and e.step > evidence.first_step for e in evidence.findings)
    is_high = progress.recent > 0.7 * max(progress.first, progress.level)
    is_wrecked = (progress.is_stuck and (is_hurt or boldness >= _HUGE)) or (is_hurt and is_high)
    is_restless = len(updates) > 3 and min(each.boldness for each in updates[-3:]) >= _LARGE
    if not (is_wrecked or (is_restless and progress.recent >= 0.6 * progress.level)):
        return ""
    is_harmed = _has_overflowed(evidence) or evidence.has_found("exploding", "dead_units")
    if not (is_harmed and progress.steps >= FEWEST_STEPS):
        progress.wait()
    # With nothing to learn, the loss stays high at any rate.
    is_hopeless = not is_harmed and boldness < 2 and evidence.batches.signal() is False
    return "" if is_hopeless else progress.describe()


@rule(needs=["updates"], explains=["no_signal", "one_class"], refreshes=True)
def rate_too_low(evidence: Evidence) -> Iterator[Finding]:
    progress = Progress(evidence)
    known = [each for each in evidence.updates if each.fastest >= 0]
    fastest = max(known, key=lambda each: each.fastest, default=None)
    if fastest is None or fastest.fastest > min(FAINT, 0.2 / progress.steps + _FAINTEST):
        return
    early = np.nanmedian(progress.losses[: progress.steps // 4])
    if progress.recent < 0.85 * early or progress.recent < 0.8 * progress.guessing:
        return
    if progress.rates[-1] > progress.rates[-progress.steps // 4]:
        raise Unchecked("the rate is still warming up")
    # Near its best a network's gradients are noise, and agree no longer.
    agreement = np.nanmedian([0, *(each.agreement for each in known)])
    if not progress.recent >= 0.97 * progress.guessing and not agreement > 0.1:
        return
    if fastest.fastest > _FAINTEST or progress.steps < (20 if evidence.setup.is_trial else 100):
        progress.wait()
    rate, (ratio, ceiling) = np.nanmax(progress.rates), _usual_start(evidence)
    if not rate > 0:
        return
    better = rounded(max(10 * rate, min(ceiling, rate * ratio / max(fastest.fastest, 1e-30))))
    message = (
        f"At the learning rate {rate:.2g}, no update has changed a layer's weights by more than "
        f"{fastest.fastest:.1e} of their size, and {progress.describe()}. Raise the learning rate "
        f"to about {better:g}."
    )
    yield Finding("rate_too_low", "", evidence.first_step, message, suggestion=better)


@rule(explains=_SYMPTOMS, refreshes=True)
def rate_collapsed(evidence: Evidence) -> Iterator[Finding]:
    progress = Progress(evidence, 10)
    rates, losses = progress.rates, progress.losses
    if np.isnan(rates).any() or any(each.control == "multiplier" for each in evidence.run.steering):
        raise Unchecked("the rate is not known, or was set by hand")
    if not rates.any() and progress.steps >= 50:
        message = f"The learning rate has been 0 for all {progress.steps:,} steps."
        message += " Start the schedule anew."
        yield Finding("rate_collapsed", "", evidence.first_step, message)
        return
    if not rates.any() or rates[-1] > _DEAD_RATE * rates.max():
        if evidence.setup.is_trial:
            raise Unchecked(TOO_SHORT)
        return
    alive = int(np.flatnonzero(rates > _DEAD_RATE * rates.max())[-1]) + 1
    if progress.steps < max(3 * alive, alive + FEWEST_STEPS):
        return
    # A schedule may wait for the loss to level out before it lowers the rate, or for long.
    onset = int(np.flatnonzero(rates > 0.9 * rates.max())[-1]) + 1
    if progress.recent < 0.1 * progress.level or any(
        count >= least and _has_levelled_out(losses[:count], progress.level)
        for count, least in ((onset, 40), (alive, 200))
    ):
        return
    cure = (
        "If the scheduler counts epochs, step it once an epoch, and not once a batch."
        if evidence.setup.source == "loop" or "torch" in str(evidence.run.settings.get("optimizer"))
        else "Stretch the schedule over the whole run: it counts steps, and not epochs."
    )
    message = (
        f"The learning rate fell from {rates.max():.2g} to {rates[alive]:.2g} within {alive:,} "
        f"steps, and is {rates[-1]:.2g} after {progress.steps:,}, so the later steps teach "
        f"little. {cure}"
    )
    yield Finding("rate_collapsed", "", evidence.first_step + alive, message)


def _has_levelled_out(losses: Array, untrained: float) -> bool:
    before, after = map(np.nanmean, np.array_split(losses, 4)[2:])
    return bool(0.85 * before < after and (after < 0.8 * untrained or len(losses) >= 400))


def _has_overflowed(evidence: Evidence) -> bool:
    return evidence.origin is not None and evidence.origin.place not in ("input", "scale")


def _has_another_cause(evidence: Evidence) -> bool:
    """Gradients may be huge before any update, and a spike may have its own rows or rate."""
    for each in evidence.findings:
        jump = evidence.jumps.get(each.step)
        is_explained = each.suggestion or (jump is not None and len(jump.odd_rows))
        if each.kind == "loss_spike" and is_explained:
            return True
    return any(e.kind == "exploding" and e.step == evidence.first_step for e in evidence.findings)


def _rate_at(progress: Progress, evidence: Evidence, update: Update) -> float:
    return float(progress.rates[min(update.step - evidence.first_step, progress.steps - 1)])


def _usual_start(evidence: Evidence) -> tuple[float, float]:
    """Return how much a healthy first update changes the weights, and the highest usual rate."""
    settings = evidence.run.settings
    name = str(settings.get("optimizer")).lower()
    if name.endswith(("sgd", "momentum")):
        return 0.003, 0.03 if settings.get("momentum") else 0.1
    return 0.03, 0.003 if "adam" in name or "rms" in name else 1.0


def _share(ratio: float) -> str:
    if ratio > 1e6:
        return "over a million times"
    return f"{ratio:.0%} of" if ratio < 1 else f"{ratio:.2g} times"
