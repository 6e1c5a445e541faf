"""Gradients that fade towards the input. Small ones in a side branch are often by design."""

import itertools
from collections.abc import Iterator

from labkit.diagnostics.evidence import Evidence, Observation
from labkit.diagnostics.rules.base import rule
from labkit.runs.findings import Finding

_STARVED, _STARVED_ALONE = 1e-3, 1e-5  # Of the largest gradient: for several layers, and for one.


def starved_layers(evidence: Evidence, seen: Observation) -> list[int]:
    """Return the first layers, if their gradients are tiny but for some not plain zero."""
    trained, norms = evidence.trained(seen), seen["grad_norm"]
    largest = norms[trained].max(initial=0)
    starved = list(itertools.takewhile(lambda at: norms[at] < _STARVED * largest, trained))
    faint = [norms[at] for at in starved if norms[at]]
    is_telling = len(faint) > 1 or (faint and faint[0] < _STARVED_ALONE * largest)
    return starved if is_telling else []


def _looks_starved(evidence: Evidence) -> bool:
    return bool(starved_layers(evidence, evidence.samples[-1]))


@rule(needs=["samples"], hint=_looks_starved)
def vanishing(evidence: Evidence) -> Iterator[Finding]:
    starved = [starved_layers(evidence, each) for each in evidence.samples]
    if not (evidence.has_lasted and all(starved)):
        return
    latest, layers = evidence.samples[-1], evidence.layers
    norms, first, count = latest["grad_norm"], starved[-1][0], len(starved[-1])
    largest = max(evidence.trained(latest), key=norms.__getitem__)
    message = (
        f"The gradient of {layers[first].label} is {norms[first]:.1e}, against "
        f"{norms[largest]:.1e} in {layers[largest].label}, so the first "
        f"{f'{count} layers barely learn' if count > 1 else 'layer barely learns'}. Use ReLU "
        "in place of sigmoid, He or Xavier initialisation, normalisation or skip connections."
    )
    yield Finding("vanishing", layers[first].path, evidence.samples[0].step, message)
