"""Clipping and weight decay that leave nothing of what the data teaches."""

from collections.abc import Iterator

import numpy as np

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.rules.base import NOT_LEARNING, TOO_SHORT, Unchecked, rule
from labkit.diagnostics.rules.progress import Progress, rounded
from labkit.diagnostics.rules.rates import FAINT
from labkit.runs.findings import Finding

_TINY_NORM, _TINY_VALUE = 0.009, 1e-4  # Limits that nobody means.
_LEAST_PULL, _MOST_LEFT = 0.5, 0.7  # A cosine with the way to 0, and a share of the first size.


@rule(
    needs=["updates"],
    explains=["decay_too_high", "rate_too_low", "vanishing", "no_signal", "one_class"],
)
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
    is_tiny = limit < (_TINY_NORM if is_by_norm else _TINY_VALUE)
    if not (is_tiny and latest[-1].given <= 0.02 * latest[-1].computed):
        # A usual limit may well suit a huge loss, so the run must show the harm.
        progress = Progress(evidence)
        if progress.recent < 0.9 * progress.start or not latest[-1].fastest < FAINT:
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
    has_learnt = progress.recent < 0.6 * progress.level and not has_killed
    if pull < _LEAST_PULL or left > _MOST_LEFT or has_learnt:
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
