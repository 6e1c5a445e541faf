"""`Outline`: a network's layers as the inspector lists them, in blocks and with short labels."""

import collections
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from labkit.diagnostics.samples import COLUMNS, COUNTS, Sample, SampleStore
from labkit.runs.findings import Verdict
from labkit.runtime.dtypes import Array

_MOST_UNGROUPED, _MOST_IN_A_BLOCK = 40, 48
_NORMS = [COLUMNS.index(each) for each in ("grad_norm", "weight_norm")]
_COUNTS = [COLUMNS.index(each) for each in COUNTS]
_WEIGHTS, _RATIO = COLUMNS.index("weight_norm"), COLUMNS.index("update_ratio")


class Outline:
    """Its entries are the layers, in the order in which they run, and after them the blocks.

    Attributes:
        shown: The layers that are not frozen, or that a finding names.
        blocks: The layers of each block, by its entry.
    """

    def __init__(self, store: SampleStore, verdict: Verdict) -> None:
        self._store = store
        self.names = [store.paths[at] or "the network" for at in store.order]
        named = (store.position_of(each.layer) for each in verdict.findings)
        self.faulty = [store.order.index(at) for at in named if at is not None]
        self.shown = [
            entry
            for entry, at in enumerate(store.order)
            if at not in store.frozen or entry in self.faulty
        ] or list(range(len(store.order)))
        self.blocks: dict[int, list[int]] = {}
        if len(store.order) > _MOST_UNGROUPED and len(self.shown) > _MOST_UNGROUPED / 2:
            parts = {entry: self.names[entry].split(".") for entry in self.shown}
            for name, members in _blocks_of(parts, 0, len(parts)):
                self.blocks[len(self.names)] = members
                self.names.append(name)
        self.block_of = {entry: at for at, members in self.blocks.items() for entry in members}

    @property
    def frozen_note(self) -> str:
        count = len(self._store.order) - len(self.shown)
        return f"{count:,} frozen layer{'s are' if count > 1 else ' is'} left out" * bool(count)

    def open_block(self, chosen: str | None) -> int | None:
        """Return the block of that name. Until the user chooses, it is the first finding's."""
        if chosen is None:
            return next(map(self.block_of.get, self.faulty), None)
        return next((at for at in self.blocks if self.names[at] == chosen), None)

    def rows(self, opened: int | None) -> list[int]:
        """Return the entries to list, with the layers of the open block below its own."""
        heads = dict.fromkeys(self.block_of.get(entry, entry) for entry in self.shown)
        return [row for at in heads for row in (at, *(self.blocks[at] if at == opened else ()))]

    def labels(self, longest: int) -> dict[int, str]:
        """No two entries that can be listed together have the same."""
        heads = self.rows(None)
        labels = dict(
            zip(heads, short_labels([self.names[at] for at in heads], longest), strict=True)
        )
        for at, members in self.blocks.items():
            within = [self.names[entry][len(self.names[at]) + 1 :] or "itself" for entry in members]
            labels |= zip(members, (f"· {e}" for e in short_labels(within, longest)), strict=True)
        return labels

    def table(self, samples: list[Sample] | None = None) -> Array:
        """Return the values as (step, entry, column)."""
        table = self._store.table(samples)
        return np.concatenate([table, *(_joined(table[:, e]) for e in self.blocks.values())], 1)


def short_labels(paths: Sequence[str], longest: int) -> list[str]:
    """Drop the parts of dotted paths that tell least, and keep the labels apart."""
    split = [each.split(".") for each in paths]
    uses = collections.Counter(part for parts in split for part in set(enumerate(parts)))
    labels = [_shortened(parts, uses, longest) for parts in split]
    counts, seen = collections.Counter(labels), collections.Counter[str]()
    for at, label in enumerate(labels):
        if counts[label] > 1:
            seen[label] += 1
            labels[at] = f"{label} ({seen[label]})"
    return labels


def _shortened(parts: list[str], uses: collections.Counter[tuple[int, str]], longest: int) -> str:
    def label() -> str:
        runs = itertools.groupby(range(len(parts)), dropped.__contains__)
        return "".join("…" if is_gap else ".".join(parts[n] for n in run) for is_gap, run in runs)

    dropped: set[int] = set()
    # Those that most paths share go first, and numbers last.
    order = sorted(range(len(parts)), key=lambda n: (parts[n].isdigit(), -uses[n, parts[n]], n))
    for place in order[:-1]:
        if len(label()) > longest:
            dropped.add(place)
    text = label()
    return text if len(text) <= longest else "…" + text[1 - longest :]


def _blocks_of(
    parts: dict[int, list[str]], depth: int, total: int
) -> Iterator[tuple[str, list[int]]]:
    """A module is a block unless it is too large for one, or is a list of them."""
    children = collections.defaultdict[str, dict[int, list[str]]](dict)
    for entry, path in parts.items():
        if len(path) > depth:
            children[path[depth]][entry] = path
    is_a_list = all(name.isdigit() and len(each) > 1 for name, each in children.items())
    if len(parts) > min(total / 2, _MOST_IN_A_BLOCK) or (children and is_a_list):
        for each in children.values():
            yield from _blocks_of(each, depth + 1, total)
    elif len(parts) > 1:
        yield ".".join(next(iter(parts.values()))[:depth]), list(parts)


def _joined(layers: Array) -> Array:
    """A block has the norms and the counts of all its layers together, and else their extreme."""
    extreme = np.nan_to_num(np.abs(layers), nan=-1).argmax(1, keepdims=True)
    block = np.take_along_axis(layers, extreme, 1)
    known = np.nan_to_num(layers, nan=0, posinf=np.inf, neginf=-np.inf)
    with np.errstate(all="ignore"):
        norms = np.hypot.reduce(known, 1, keepdims=True)
        moved = np.hypot.reduce(known[..., _RATIO] * known[..., _WEIGHTS], 1, keepdims=True)
        norms[..., _RATIO] = moved / norms[..., _WEIGHTS]
    summed = [*_NORMS, _RATIO]
    block[..., summed] = np.where(np.isnan(block[..., summed]), np.nan, norms[..., summed])
    block[..., _COUNTS] = layers[..., _COUNTS].sum(1, keepdims=True)
    return block
