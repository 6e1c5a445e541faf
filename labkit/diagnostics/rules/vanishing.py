"""Gradients that fade towards the input. Small ones in a side branch are often by design."""

import itertools
from collections.abc import Iterator

import numpy as np

from labkit.diagnostics.evidence import Evidence, Observation
from labkit.diagnostics.rules.base import TOO_SHORT, Unchecked, rule
from labkit.diagnostics.rules.progress import Progress
from labkit.runs.findings import Finding

_STARVED, _STARVED_ALONE = 1e-3, 1e-5  # Of the largest gradient: for several layers, and for one.
_LONG_SEQUENCE = 50


def _chain(evidence: Evidence, seen: Observation) -> list[int]:
    """Return the trained layers after the last frozen one. Adapters are side branches."""
    layers = evidence.layers
    frozen = [n for n, at in enumerate(seen.order) if layers[at].is_frozen]
    after = set(seen.order[max(frozen, default=0) :])
    return [at for at in evidence.trained(seen) if at in after]


def starved_layers(evidence: Evidence, seen: Observation) -> list[int]:
    """Return the first layers, if their gradients are tiny but for some not plain zero."""
    trained, norms = _chain(evidence, seen), seen["grad_norm"]
    largest = norms[trained].max(initial=0)
    starved = list(itertools.takewhile(lambda at: norms[at] < _STARVED * largest, trained))
    faint = [norms[at] for at in starved if norms[at]]
    is_telling = len(faint) > 1 or (faint and faint[0] < _STARVED_ALONE * largest)
    return starved if is_telling else []


def _looks_starved(evidence: Evidence) -> bool:
    return bool(starved_layers(evidence, evidence.samples[-1]))


@rule(needs=["samples"], hint=_looks_starved, explains=["rate_too_low", "no_signal", "one_class"])
def vanishing(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.has_lasted:
        raise Unchecked(TOO_SHORT)
    if evidence.trained(latest := evidence.samples[-1]) and not _chain(evidence, latest):
        raise Unchecked("all that trains comes before a frozen layer, as adapters do")
    starved = [starved_layers(evidence, each) for each in evidence.samples]
    if all(starved):
        yield _in_depth(evidence, evidence.samples[0], starved[0])
    elif (found := _in_time(evidence)) is not None:
        yield found


def _in_depth(evidence: Evidence, seen: Observation, starved: list[int]) -> Finding:
    layers, norms, first, count = evidence.layers, seen["grad_norm"], starved[0], len(starved)
    largest = max(evidence.trained(seen), key=norms.__getitem__)
    sigmoids = sum(name.endswith("sigmoid") for name in seen.activations.values())
    shrunk = np.nanmin([np.inf, *seen["activation_std"][evidence.trained(seen)]])
    if sigmoids > 1:
        cure = f"Use ReLU in place of its {sigmoids} sigmoids, with He initialisation."
    elif shrunk < 0.1 * seen["activation_std"][first]:
        cure = "The outputs shrink from layer to layer too, so use He initialisation."
    else:
        cure = f"Look for what scales the gradient down after {layers[starved[-1]].label}."
    message = (
        f"The gradient of {layers[first].label} is {norms[first]:.1e}, against "
        f"{norms[largest]:.1e} in {layers[largest].label}, so the first "
        f"{f'{count} layers barely learn' if count > 1 else 'layer barely learns'}. {cure}"
    )
    return Finding("vanishing", layers[first].path, seen.step, message)


def _in_time(evidence: Evidence) -> Finding | None:
    """It fades in most recurrent layers, and is a fault only where nothing is learnt."""
    reaches = [each.reach for each in evidence.samples]
    if not all(each and each.reached < each.steps / 2 for each in reaches):
        return None
    progress, reach = Progress(evidence), reaches[0]
    assert reach is not None
    if progress.recent < 0.75 * progress.level or progress.recent > 1.3 * progress.level:
        return None
    progress.wait(50)
    if reach.steps < _LONG_SEQUENCE and evidence.batches.signal() is False:
        return None
    message = (
        f"In {reach.place.label} the gradient gets to only {reach.reached} of the {reach.steps} "
        f"time steps, and falls to {reach.faintest:.1e} of its size; {progress.describe()}. Pool "
        "the outputs of all time steps, as with a max or a mean, in place of taking the last."
    )
    return Finding("vanishing", reach.place.path, evidence.samples[0].step, message)
