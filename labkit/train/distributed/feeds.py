"""Giving all ranks the same number of steps, and knowing how their data is divided."""

import dataclasses
import itertools
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils.data import DistributedSampler

from labkit.dataset.combinations import Combination
from labkit.dataset.dataset import Dataset
from labkit.dataset.order_stages import Chosen, Part
from labkit.dataset.plan import Plan, Stage
from labkit.dataset.sample_stages import Drawn, Shard, UserDrawn
from labkit.formats.checkpoints.contents import bytes_of
from labkit.runtime import barrier, parallel
from labkit.runtime.dtypes import Array
from labkit.runtime.job import job
from labkit.runtime.pitfalls import refuse
from labkit.runtime.torch_internals import pytree
from labkit.train.data.batch import rows_in
from labkit.train.data.feeds import DatasetFeed, Feed, IterableFeed

Columns = list[Any]


def evened(feed: Feed) -> Feed:
    """Return the feed of a run."""
    if parallel.is_shared("Model"):
        return _EvenFeed(feed)
    if job.size > 1 and is_sharded(feed) and "parallel_mode" not in parallel.declared.given:
        refuse(
            "No parallel mode is set, so each rank would train a network of its own, on its shard. "
            "Call set_auto_parallel_context(parallel_mode='data_parallel') first, or with "
            "'stand_alone' if that is meant."
        )
    return feed


class _EvenFeed(Feed):
    """An epoch ends when the first rank runs out of batches."""

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self.repeats, self.is_endless, self.restarts = feed.repeats, feed.is_endless, feed.restarts
        self.advice, self.seed, self.generators = feed.advice, feed.seed, feed.generators
        self.data, self.last_steps = feed.data, feed.last_steps
        brought = barrier.exchange("starting to train", (feed.steps, feed.can_jump, feed.seed))
        counts, can_jump, seeds = zip(*brought, strict=True)
        self.steps = None if None in counts else min(counts)
        self.can_jump = all(can_jump)  # Then the counts are exact.
        if parallel.is_full_batch():
            self.seed = seeds[0]
        self._has_warned = self._has_compared = False
        if self.can_jump and len(set(counts)) > 1:
            self._warn(f"The ranks have {', '.join(map(str, counts))} batches")

    def has_workers(self) -> bool:
        return self._feed.has_workers()

    def set_workers(self, are_running: bool) -> None:
        self._feed.set_workers(are_running)

    def source_rows(self, epoch: int, position: int) -> Array | None:
        return self._feed.source_rows(epoch, position)

    def batches(self, epoch: int) -> Iterator[Columns]:
        return self.batches_from(epoch, 0)

    def batches_from(self, epoch: int, first: int) -> Iterator[Columns]:
        feed = self._feed
        if (sampler := _sampler_of(feed)) is not None:
            sampler.set_epoch(epoch)
        feed.seed = self.seed  # A resumed run sets it.
        batches = feed.batches_from(epoch, first) if first else feed.batches(epoch)
        for number in itertools.count(first):
            if self.can_jump and number == self.steps:
                return
            batch = next(batches, None)
            if not self.can_jump and not self._have_all(batch is not None, number):
                return
            assert batch is not None
            if not self._has_compared:
                self._compare(batch)
            yield batch

    def _have_all(self, has_one: bool, number: int) -> bool:
        have = [bool(flag) for (flag,) in barrier.meet("reading a batch", has_one)]
        if any(have) and not all(have):
            self._warn(f"Rank {have.index(False)} has run out after {number} batches")
        return all(have)

    def _warn(self, finding: str) -> None:
        if not self._has_warned and job.rank == 0:
            warnings.warn(
                f"{finding}. An epoch ends with the shortest shard, and the rest of the others is "
                "left out.",
                stacklevel=2,
            )
        self._has_warned = True

    def _compare(self, batch: Columns) -> None:
        self._has_compared = True
        digests = barrier.meet("comparing its first batch", digest(batch))
        are_alike = all(each == digests[0] for each in digests)
        if parallel.is_full_batch() and not are_alike:
            raise ValueError(
                "With full_batch=True all ranks must read the same batches, but their first ones "
                "differ. Leave out 'num_shards', and call set_seed."
            )
        is_undivided = are_alike and not (parallel.is_full_batch() or is_sharded(self._feed))
        if is_undivided and job.rank == 0:
            warnings.warn(
                "All ranks read the same batch, so they do the same work. Give each its share, as "
                "with num_shards=get_group_size() and shard_id=get_rank().",
                stacklevel=2,
            )


def digest(batch: Columns) -> int:
    total = 0
    for leaf in pytree.tree_leaves(batch):
        if isinstance(leaf, torch.Tensor):
            total = zlib.crc32(bytes_of(leaf.to_dense()), total)
    return total


def is_sharded(feed: Feed) -> bool:
    """A user's own way of dividing the rows does not show."""
    if isinstance(feed, DatasetFeed):
        return any(
            isinstance(each, Shard) and each.shards > 1 for each in feed._dataset._plan.walk()
        )
    sampler = _sampler_of(feed)
    return sampler is not None and sampler.num_replicas > 1


def without_filler(feed: Feed) -> Iterator[Columns]:
    """Yield a pass without the rows that come again to fill a short shard."""
    if isinstance(feed, DatasetFeed) and is_sharded(feed):
        plan = feed._dataset._plan
        if any(each.has_filler for each in plan.walk()):
            refuse(
                "The dataset's padded samples count in the metrics, unless those pass them over. "
                "Evaluation needs none: shards may differ in length."
            )
        exact = DatasetFeed(Dataset(_unfilled(plan)), feed.arrange)
        exact.seed = feed.seed
        if exact.steps:
            yield from exact.batches(0)
        return
    if (sampler := _sampler_of(feed)) is None or sampler.drop_last:
        yield from feed.batches(0)
        return
    dataset: Any = sampler.dataset
    left = len(range(sampler.rank, len(dataset), sampler.num_replicas))
    for batch in feed.batches(0):
        if 0 < left < rows_in(batch):
            yield _first_rows(batch, left)
        elif left > 0:
            yield batch
        left -= rows_in(batch)


def _first_rows(batch: Columns, count: int) -> Columns:
    return pytree.tree_map_only(torch.Tensor, lambda x: x[:count] if x.dim() else x, batch)


def _unfilled(plan: Plan, can_shrink: bool = True) -> Plan:
    if isinstance(plan, Combination):
        return plan.over(tuple(_unfilled(each, can_shrink) for each in plan.branches))
    if not isinstance(plan, Stage):
        return plan
    if isinstance(plan, Shard) and plan.offset is None and plan.shards > 1:
        if can_shrink:
            return dataclasses.replace(plan, offset=0, is_one_run=False)
        if plan.child.size() % plan.shards:
            refuse(
                "The shards are filled up with rows that then count twice in the metrics. Shard "
                "after splitting or sampling, not before."
            )
    holds_positions = isinstance(plan, Chosen | Part | Drawn | UserDrawn)
    child = _unfilled(plan.child, can_shrink and not holds_positions)
    return plan if child is plan.child else dataclasses.replace(plan, child=child)


def _sampler_of(feed: Feed) -> "DistributedSampler[Any] | None":
    loader = feed._batches if isinstance(feed, IterableFeed) else None
    holders = loader, getattr(loader, "batch_sampler", None)
    found = (getattr(holder, "sampler", None) for holder in holders)
    return next((each for each in found if isinstance(each, DistributedSampler)), None)
