"""Dividing a plan into parts that never share a row."""

import dataclasses
from typing import Any

import numpy as np

from labkit.dataset.arguments import insist_on
from labkit.dataset.batch_stages import Buckets, CustomBatch
from labkit.dataset.config import get_seed
from labkit.dataset.draws import Draws, generator
from labkit.dataset.filters import Filter
from labkit.dataset.order_stages import Part, Shuffle, count_rows
from labkit.dataset.pairs import mixes
from labkit.dataset.plan import Plan
from labkit.dataset.repeats import repeating_step
from labkit.dataset.sample_stages import Drawn, Shard
from labkit.dataset.sources import StreamSource
from labkit.runtime import checks
from labkit.runtime.pitfalls import refuse


@dataclasses.dataclass(frozen=True, eq=False)
class HeldPart(Part):
    """A part that holds users' samplers, filters and streams to one order too."""

    is_reproducible: bool  # Whether another process would get the same rows.

    def child_draws(self, draws: Draws) -> Draws:
        return dataclasses.replace(super().child_draws(draws), is_held=True)


def split(plan: Plan, sizes: Any, randomize: bool, draws: Draws) -> list[Plan]:
    insist_on(list, "split", sizes=sizes)
    if plan.is_endless:
        raise RuntimeError("split: the dataset repeats without end. Split it before repeat().")
    draws = dataclasses.replace(draws, is_held=True)
    for each in plan.walk():
        if isinstance(each, StreamSource):
            each.check_starts_alike()
    if step := repeating_step(plan, draws):
        refuse(
            f"split: {step.describe()} makes rows come more than once, so the parts would overlap. "
            "Split the dataset before that step.",
            RuntimeError,
        )
    total = _total(plan, draws)
    counts = _split_counts(sizes, total)
    positions = np.arange(total)
    if randomize:
        generator(draws.order, plan.depth + 1).shuffle(positions)
    is_reproducible = get_seed() is not None or not (randomize or any(map(mixes, plan.walk())))
    parts: list[Plan] = [
        HeldPart(plan, np.sort(members), draws.order, is_reproducible)
        for members in np.split(positions, np.cumsum(counts)[:-1])
    ]
    windows = [
        each.window if isinstance(each, Shuffle) else None
        for each in plan.walk()
        if isinstance(each, Shuffle | Drawn)
    ]
    if windows:
        widest = None if None in windows else max(filter(None, windows))
        parts = [Shuffle(part, widest) for part in parts]
    return parts


def check_shards_agree(plan: Plan) -> None:
    """Refuse a shard of a part whose rows are others in each process."""
    for shard in plan.chain():
        is_shared = isinstance(shard, Shard) and shard.shards > 1
        if is_shared and any(
            isinstance(p, HeldPart) and not p.is_reproducible for p in shard.walk()
        ):
            refuse(
                "use_sampler: the split was drawn without a seed, so each process has other parts, "
                "and one would train on what another holds out. Before the split, call set_seed "
                "with the same seed in every process.",
                RuntimeError,
            )


def _total(plan: Plan, draws: Draws) -> int:
    """Count the rows in the order that the parts will hold fixed."""
    if plan.is_indexed or not any(
        isinstance(each, Filter | Buckets | CustomBatch) for each in plan.walk()
    ):
        return plan.size()
    seed = draws.augment[0]
    totals = {
        count_rows(plan, dataclasses.replace(draws, augment=(seed, epoch), seeds_user_code=True))
        for epoch in range(3)
    }
    if len(totals) > 1:
        raise RuntimeError(
            "split: the number of rows changes from pass to pass, as when a filter follows a "
            "random transform, so the parts would overlap. Split the dataset before that step."
        )
    return totals.pop()


def _split_counts(sizes: Any, total: int) -> list[int]:
    if not isinstance(sizes, list | tuple) or not sizes:
        raise TypeError(checks.complaint("split", "sizes", "a list of counts or fractions", sizes))
    if all(map(checks.is_int, sizes)):
        counts = [checks.integer("split", "sizes", size, 1) for size in sizes]
        if sum(counts) != total:
            raise RuntimeError(
                f"split: 'sizes' must sum to the dataset's {total} rows, but sum to {sum(counts)}."
            )
        return counts
    fractions = [checks.number("split", "sizes", size, above=0, maximum=1) for size in sizes]
    if abs(sum(fractions) - 1) > 1e-5:
        raise ValueError(checks.complaint("split", "sizes", "fractions that sum to 1", sizes))
    counts = [round(fraction * total) for fraction in fractions]
    # What rounding lost or gained is settled with the first part that can bear it.
    difference = total - sum(counts)
    settled = next((i for i, count in enumerate(counts) if count + difference > 0), None)
    if min(counts) == 0 or settled is None:
        raise RuntimeError(f"split: {total} rows in the shares {sizes} would leave a part empty.")
    counts[settled] += difference
    return counts
