"""Faults in the data, and in how it is fed."""

from collections.abc import Iterator

import numpy as np

from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.facts import Entry
from labkit.diagnostics.rows.batches import REPEATS_THAT_TELL, BatchHistory
from labkit.diagnostics.rules.base import (
    NEEDS_THE_INSPECTOR,
    NOT_LEARNING,
    UNSTEADY,
    Unchecked,
    rule,
)
from labkit.runs.findings import Finding
from labkit.runtime.dtypes import Array

_HUGE, _HUGE_COLUMN, _TINY, _TINY_COLUMN, _ROUNDING = 50, 100, 1e-2, 1e-3, 1e-6
_LEAK, _LEAK_OF_TOKENS = 0.01, 0.03  # Short texts are often equal once rare words are left out.
_GROUP = 8  # Smaller batches are joined to as many rows.
_MOST_ROWS_NAMED = 1000
_STANDARDISE = "Standardise the inputs: subtract the mean, and divide by the standard deviation."
_HOW_TO_SHUFFLE = {
    "dataset": "Shuffle all the rows before they are batched, as shuffle=True does.",
    "loader": "Give the DataLoader shuffle=True.",
    "batches": "Shuffle the rows before you cut them into batches.",
    "loop": "Shuffle the rows in each epoch, as a DataLoader does with shuffle=True.",
}


@rule(
    needs=["passes"],
    stays=True,
    explains=[*UNSTEADY, "always_clipped", "decay_too_high", *NOT_LEARNING],
)
def input_scale(evidence: Evidence) -> Iterator[Finding]:
    """The first layer must get them so: a network may scale its inputs itself."""
    seen = evidence.passes[0]
    if seen.entry is None or not (fault := _fault_in(seen.entry)):
        return
    for number, given in enumerate(seen.inputs, 1):
        if (own := _fault_in(given)) and own[0] == fault[0]:
            which = f"input {number}" if len(seen.inputs) > 1 else "the inputs"
            message = (
                f"{own[1].format(which)}, and reach {seen.entry.place.label} unscaled. {own[2]}"
            )
            yield Finding("input_scale", seen.entry.place.path, seen.step, message)
            return


def _fault_in(entry: Entry) -> tuple[str, str, str] | None:
    """Return the direction, the evidence and the remedy."""
    if entry.columns is not None:
        sizes, peaks = entry.columns
        by_column = (
            "Standardise each column: subtract its mean, and divide by its standard deviation."
        )
        usual = np.median(sizes)
        if sizes.max() >= _HUGE_COLUMN and usual < _HUGE / 2 <= 2 * sizes.max():
            size = f"are about {sizes.max():.3g} in size, against {usual:.2g} in a usual column"
            return "huge", f"The values in column {sizes.argmax()} of {{}} {size}", by_column
        tiny = np.flatnonzero((sizes > _ROUNDING) & (peaks < _TINY_COLUMN))
        if len(tiny) and usual > 0.1 and len(sizes) <= 64:
            size = (
                f"are at most {peaks[tiny[0]]:.2g} in size, against {usual:.2g} in a usual column"
            )
            return "tiny", f"The values in column {tiny[0]} of {{}} {size}", by_column
    if entry.size >= _HUGE:
        size = f"are about {entry.size:.3g} in size, up to {entry.peak:.3g}"
        is_bytes = 200 < entry.peak <= 255
        return (
            "huge",
            f"The values of {{}} {size}",
            "Divide them by 255." if is_bytes else _STANDARDISE,
        )
    if 0 < entry.peak < _TINY:
        return "tiny", f"The values of {{}} are at most {entry.peak:.2g} in size", _STANDARDISE
    return None


@rule(
    explains=[
        "unshuffled",
        "dead_units",
        "no_gradient",
        "validation_leak",
        "overfitting",
        *NOT_LEARNING,
    ],
    refreshes=True,
)
def repeated_batch(evidence: Evidence) -> Iterator[Finding]:
    batches = _batches_of(evidence)
    if batches.has_varied or batches.whole == batches.rows:
        return
    if batches.repeats < REPEATS_THAT_TELL:
        raise Unchecked("too few batches have been seen")
    if batches.whole is None:
        raise Unchecked("every step has the same batch, which may be all the data")
    cure = {
        "loop": "Take each step's batch from one pass over the data, as in `for x, y in loader`.",
        "loader": "Have the dataset's __getitem__ use its index, and seed nothing in there.",
    }.get(
        evidence.setup.source,
        "Have the source give other rows for each batch, and seed nothing in it.",
    )
    message = (
        f"Every step has had the very same batch of {batches.rows:,} rows, though the data has "
        f"about {batches.whole:,}. {cure}"
    )
    yield Finding("repeated_batch", "", evidence.first_step + 1, message)


@rule(explains=["overfitting", *UNSTEADY, *NOT_LEARNING], refreshes=True)
def unshuffled(evidence: Evidence) -> Iterator[Finding]:
    batches = [each[each >= 0] for each in _batches_of(evidence).labels]
    if evidence.setup.optimizers > 1 or not batches:
        raise Unchecked("no class was seen for each row")
    joined = -(-_GROUP // max(len(batches[0]), 1))
    groups = [np.concatenate(batches[at : at + joined]) for at in range(0, len(batches), joined)]
    everything = np.concatenate(groups)
    counts = np.unique(everything, return_counts=True)[1]
    if len(groups) < 3 or len(everything) - counts.max(initial=0) < _GROUP:
        raise Unchecked("too few rows of a second class have been seen")
    # How often two rows have the same class: within a batch, and across batches.
    sizes = np.array([len(each) for each in groups])
    places = np.repeat(np.arange(len(groups)), sizes)
    shared = np.unique(places * (everything.max() + 1) + everything, return_counts=True)[1]
    alike, pairs = _pairs(shared), _pairs(sizes)
    within, across = alike / pairs, (_pairs(counts) - alike) / (_pairs(sizes.sum()) - pairs)
    excess = (within - across) / (1 - across)
    falls = np.unique(places[1:][(np.diff(everything) < 0) & (np.diff(places) == 0)])
    # For a metric loss, batches are made of so many rows from each of a few classes.
    is_composed = len(shared) >= 2 * len(groups) and np.mean(shared == np.median(shared)) > 0.9
    if excess >= (0.1 if len(falls) <= 0.1 * len(groups) else 0.6 if is_composed else 0.25):
        classes = len(shared) / len(groups)
        cure = _HOW_TO_SHUFFLE.get(evidence.setup.source, _HOW_TO_SHUFFLE["batches"])
        message = (
            f"The batches come sorted by class: {len(groups[0])} rows that follow each other hold "
            f"only {classes:.2g} of the {len(counts)} classes seen, on average. So each batch "
            f"undoes what the last ones taught. {cure}"
        )
        yield Finding("unshuffled", "", evidence.first_step, message)


def _pairs(sizes: Array) -> int:
    """Count the pairs within groups of these sizes."""
    return int(np.sum(sizes * (sizes - 1))) // 2


@rule(refreshes=True)
def validation_leak(evidence: Evidence) -> Iterator[Finding]:
    batches, setup = _batches_of(evidence), evidence.setup
    if (overlap := batches.overlap(setup.source == "loop")) is None:
        raise Unchecked("no validation was seen")
    if overlap.is_in_doubt:
        raise Unchecked("the loop seems to measure training rows beside its validation")
    if setup.source == "loop" and not batches.has_varied:
        raise Unchecked("all rows are in every step, as in a graph")
    if not batches.are_rows_whole:
        raise Unchecked("the network is given each row in pieces")
    # A few equal rows are in many a data set, and in a batch that has time first.
    share = len(overlap.rows) / overlap.validated
    least = _LEAK_OF_TOKENS if batches.are_tokens else _LEAK
    expected = least * overlap.validated * (1 if batches.has_all_digests else 0.1)
    if overlap.distinct >= max(3, expected) and share > overlap.by_chance:
        count = f"{len(overlap.rows):,} of the {overlap.validated:,} validation rows"
        count += " are training rows too"
        if not batches.has_all_digests and share < 1:
            count += f", among just the first {overlap.trained:,} that were trained on"
        message = (
            f"{count}, so the validation's figures are too good. Split the data before you copy, "
            "oversample or shuffle any of it, and keep each row on one side."
        )
        yield Finding(
            "validation_leak",
            "",
            evidence.first_step,
            message,
            tuple(overlap.rows[:_MOST_ROWS_NAMED]),
        )
    elif overlap.by_chance >= 1:
        raise Unchecked("the inputs are so coarse that rows are equal by chance")
    elif batches.is_augmented:
        raise Unchecked("the training rows change from pass to pass")
    elif not batches.has_all_digests:
        raise Unchecked(f"only the first {overlap.trained:,} training rows were compared")


def _batches_of(evidence: Evidence) -> BatchHistory:
    if evidence.setup.source == "loop" and not evidence.setup.is_inspected:
        raise Unchecked(NEEDS_THE_INSPECTOR)
    return evidence.batches
