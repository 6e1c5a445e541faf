"""Updates that are too large or too small: by the rate, its schedule, clipping or decay."""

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
_FAINTEST, _FAINT, _LARGE, _HUGE = 5e-5, 5e-4, 0.05, 0.3
_BLOWN_UP = 3  # Times the loss of a network that has learnt nothing.
_DEAD_RATE = 0.011  # Of the highest.
_SYMPTOMS = [each for each in NOT_LEARNING if each != "rate_too_high"]


@rule(needs=["updates"], explains=[*UNSTEADY, "no_gradient", *_SYMPTOMS], refreshes=True)
def rate_too_high(evidence: Evidence) -> Iterator[Finding]:
    progress = Progress(evidence, 1 if evidence.origin else 2)
    updates = [each for each in evidence.updates if each.ratio > 0]
    if not updates or _has_another_cause(evidence):
        return
    largest, level = (
        max(updates, key=lambda each: each.boldness),
        max(progress.first, progress.level),
    )
    losses = progress.losses
    is_high = np.append(np.nan_to_num(losses, nan=0) > _BLOWN_UP * level, [False] * 4)
    is_broken = evidence.origin is not None and evidence.origin.place not in ("input", "scale")
    has_blown_up = (sliding_window_view(is_high, 5).sum(1) >= 3).any()
    has_blown_up |= largest.boldness >= _HUGE and (
        is_high.any() or (is_broken and largest.boldness > 10)
    )
    has_blown_up |= is_broken and is_high.any()
    is_harmed = evidence.has_found("exploding", "dead_units") or is_broken
    if has_blown_up and largest.boldness >= _LARGE:
        first_high = int(is_high.argmax()) if is_high.any() else progress.steps
        if not (is_harmed or evidence.is_final or progress.steps >= first_high + 50):
            raise Unchecked("the loss may yet recover")
        is_lasting = is_broken or evidence.has_found("dead_units")
        if progress.recent < 0.5 * min(progress.first, progress.level) and not is_lasting:
            return
        peak = np.nan_to_num(losses, nan=0, posinf=0).max()
        effect = (
            f"the loss rose from {progress.first:.3g} to {peak:.3g}"
            if is_high.any()
            else "the weights overflowed"
        )
        effect += (
            ", and then to NaN or infinity" if is_broken else f", and is now {progress.recent:.3g}"
        )
    else:
        is_restless = len(updates) > 3 and min(e.boldness for e in updates[-3:]) >= _LARGE
        is_hurt = any(
            e.kind in UNSTEADY and e.step > evidence.first_step for e in evidence.findings
        )
        is_wrecked = largest.boldness >= (_LARGE if is_hurt else _HUGE) and progress.is_stuck
        is_wrecked |= is_hurt and largest.boldness >= _LARGE and progress.recent > 0.7 * level
        if not (is_wrecked or (is_restless and progress.recent >= 0.6 * progress.level)):
            return
        if not (is_harmed and progress.steps >= FEWEST_STEPS):
            progress.wait()
        if evidence.batches.signal() is False and not is_harmed and largest.boldness < 2:
            return
        effect = progress.describe()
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


@rule(needs=["updates"], explains=["no_signal", "one_class"], refreshes=True)
def rate_too_low(evidence: Evidence) -> Iterator[Finding]:
    progress = Progress(evidence)
    known = [each for each in evidence.updates if each.fastest >= 0]
    fastest = max(known, key=lambda each: each.fastest, default=None)
    if fastest is None or fastest.fastest > min(_FAINT, 0.2 / progress.steps + _FAINTEST):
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


@rule(needs=["updates"], explains=["decay_too_high", *_SYMPTOMS])
def always_clipped(evidence: Evidence) -> Iterator[Finding]:
    """Clipping shows in gradients whose norm, or whose largest element, is the same each time."""
    if len(latest := evidence.updates[-3:]) < 3:
        raise Unchecked(TOO_SHORT)
    if not all(0 < each.given < 0.1 * each.computed for each in latest):
        return
    norms, peaks = ([getattr(each, name) for each in latest] for name in ("given", "peak"))
    is_by_norm = np.ptp(norms) < 0.01 * max(norms)
    if not (is_by_norm or np.ptp(peaks) < 0.001 * max(peaks)):
        return
    limit = max(norms if is_by_norm else peaks)
    if limit >= (0.009 if is_by_norm else 1e-4) or latest[-1].given > 0.02 * latest[-1].computed:
        # A usual limit, which may well suit a huge loss.
        progress = Progress(evidence)
        if progress.recent < 0.9 * progress.start or not latest[-1].fastest < _FAINT:
            return
    first = latest[0]
    better = rounded(first.computed)
    cure = (
        f"Raise the limit of the norm to about {better:g}."
        if is_by_norm
        else f"Clip the norm at about {better:g} instead."
    )
    message = (
        f"Each sampled step was clipped to {'a norm' if is_by_norm else 'values'} of {limit:.2g}, "
        f"which leaves {first.given / first.computed:.1e} of a gradient whose norm was "
        f"{first.computed:.2g}. {cure}"
    )
    yield Finding("always_clipped", "", first.step, message, suggestion=better)


@rule(needs=["updates"], explains=["dead_units", "no_gradient", *NOT_LEARNING], refreshes=True)
def decay_too_high(evidence: Evidence) -> Iterator[Finding]:
    progress, first, latest = Progress(evidence, 10), evidence.updates[0], evidence.updates[-1]
    if first.sizes is None or latest.sizes is None or first.sizes.shape != latest.sizes.shape:
        raise Unchecked("no update has been sampled")
    is_sized = first.sizes > 0
    left = float(np.median(latest.sizes[is_sized] / first.sizes[is_sized])) if is_sized.any() else 1
    pull = max(np.nan_to_num(each.shrinking) for each in evidence.updates[:5])
    has_killed = left < 0.5 and evidence.has_found("dead_units")
    if pull < 0.5 or left > 0.7 or (progress.recent < 0.6 * progress.level and not has_killed):
        return
    is_plain = left < 0.5 and progress.is_stuck and progress.recent < 1.3 * progress.level
    if not (is_plain or has_killed):
        progress.wait()
        earlier = np.nanmedian(progress.losses[progress.steps // 2 : -progress.steps // 4])
        if progress.recent < 0.9 * earlier and not progress.is_stuck:
            return
    decay = evidence.run.settings.get("weight_decay")
    if isinstance(decay, int | float) and decay > 0:
        better = rounded(
            min(decay / 100, 0.01 if "AdamW" in str(evidence.run.settings["optimizer"]) else 1e-4)
        )
        cure = f"Lower the weight decay from {decay:g} to about {better:g}."
    elif decay == "by group":
        better, cure = None, "Lower the groups' weight decay a hundredfold."
    else:
        better, cure = None, "If the loss has a penalty on the weights, lower that a hundredfold."
        if left > 0.3:
            return
    message = (
        f"The updates pull the weights towards 0 more than the data moves them: their cosine with "
        f"that direction reached {pull:.2f}. By step {latest.step:,} the weights had shrunk to "
        f"{left:.0%} of their size, and {progress.describe()}. {cure}"
    )
    yield Finding("decay_too_high", "", first.step, message, suggestion=better)


def _has_levelled_out(losses: Array, untrained: float) -> bool:
    before, after = map(np.nanmean, np.array_split(losses, 4)[2:])
    return bool(0.85 * before < after and (after < 0.8 * untrained or len(losses) >= 400))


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
