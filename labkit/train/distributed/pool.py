"""Evaluating together: each rank's metrics are given the outputs of all.

So a metric needs no rule for merging, and a user's own works unchanged.
"""

import enum
import sys
from collections.abc import Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

import torch

from labkit.core import replicas
from labkit.core.cell import Cell
from labkit.core.modes import running_statistics
from labkit.core.tensor import Tensor, unwrap_all, wrap
from labkit.runtime import barrier, parallel
from labkit.runtime.job import job
from labkit.runtime.pitfalls import refuse
from labkit.train.data.feeds import Feed
from labkit.train.distributed import feeds
from labkit.train.step.outputs import loss_of
from labkit.train.step.reductions import Reduction


class Ending(enum.IntEnum):
    WHOLE = 0
    STOPPED = 1  # By a callback, which gets the metrics so far.
    ABANDONED = 2


class Part(NamedTuple):
    """What an evaluation network gave for some rows."""

    outputs: tuple[Any, ...]
    rows: int
    losses: list[tuple[float, Reduction]]  # One, or one for each rank that the rows come from.


class Pool:
    """The pass of one process."""

    is_shared = False

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self.ending = Ending.WHOLE

    def batches(self) -> Iterator[list[Any]]:
        return self._feed.batches(0)

    def parts(self, own: Part, batch: list[Any]) -> list[Part]:
        """Return what the metrics take in at this step."""
        return [own]

    def rest(self) -> Iterator[Part]:
        """Yield what they take in after this process's last step."""
        return iter(())


def pool_for(feed: Feed, network: Cell, indexes: Sequence[int] | None, is_validation: bool) -> Pool:
    """Ranks evaluate together if they all do so at the same place in the program."""
    if not parallel.is_shared("Model"):
        reason = "the parallel mode is 'stand_alone'"
    elif barrier.meet_if_all_come("validating" if is_validation else _place()) is None:
        reason = "the other ranks are not evaluating with it"
    else:
        replicas.take_from_first_rank(running_statistics(network))
        return _SharedPool(feed, network, indexes)
    if job.size > 1 and feeds.is_sharded(feed):
        refuse(
            f"These metrics are of the shard of rank {job.rank} alone, because {reason}. Evaluate "
            "on all ranks in a parallel mode, or give this rank all the rows."
        )
    return Pool(feed)


class _SharedPool(Pool):
    is_shared = True

    def __init__(self, feed: Feed, network: Cell, indexes: Sequence[int] | None) -> None:
        super().__init__(feed)
        self._indexes, self._is_over = indexes, False
        self._is_summed = getattr(vars(network).get("_loss_fn"), "reduction", None) == "sum"
        seeds, are_sharded = zip(
            *barrier.gathered((feed.seed, feeds.is_sharded(feed))), strict=True
        )
        if feed.seed is not None and seeds[0] is not None:
            feed.seed = seeds[0]
        self._may_be_copies = not any(are_sharded)  # Then a batch that all have counts once.

    def batches(self) -> Iterator[list[Any]]:
        for batch in feeds.without_filler(self._feed):
            yield batch
            if self.ending:
                return

    def parts(self, own: Part, batch: list[Any]) -> list[Part]:
        outputs = own.outputs
        if self._indexes is not None:  # The other outputs need not travel.
            outputs = tuple(e if at in self._indexes else None for at, e in enumerate(outputs))
        # Copied, or a view would travel with the whole block of batches.
        copies = unwrap_all(outputs, lambda data: wrap(data.detach().clone()))
        digest = feeds.digest(batch) if self._may_be_copies else 0
        return self._exchange(own._replace(outputs=copies), digest)

    def rest(self) -> Iterator[Part]:
        while not self._is_over:
            yield from self._exchange(None, -1)

    def _exchange(self, own: Part | None, digest: int) -> list[Part]:
        rows = barrier.meet("evaluating a batch", own is not None, digest, self.ending)
        have_one, digests, endings = zip(*rows, strict=True)
        self.ending, self._is_over = Ending(max(endings)), not any(have_one)
        if self._is_over:
            return []
        self._may_be_copies = self._may_be_copies and len(set(digests)) == 1
        found = barrier.gathered(own)[: 1 if self._may_be_copies else None]
        parts = [each for each in found if each is not None]
        return self._joined(parts) if len(parts) > 1 else parts

    def _joined(self, parts: list[Part]) -> list[Part]:
        """Return one batch of all the rows, or the parts if their outputs do not go by rows."""
        rows = [part.rows for part in parts]
        columns = list(zip(*(part.outputs for part in parts), strict=True))
        joined: list[Any] = []
        for at, values in enumerate(columns):
            if all(value is None for value in values):
                joined.append(None)
            elif _go_by_rows(values, rows):
                joined.append(wrap(torch.cat([value._data for value in values])))
            elif self._indexes is not None and at == self._indexes[0]:
                shares = [1.0 if self._is_summed else each / sum(rows) for each in rows]
                losses = (
                    float(loss_of(e)) * share for e, share in zip(values, shares, strict=True)
                )
                joined.append(Tensor(sum(losses)))
            else:
                return parts
        return [Part(tuple(joined), sum(rows), [each for part in parts for each in part.losses])]


def _go_by_rows(values: Sequence[Any], rows: list[int]) -> bool:
    return (
        all(isinstance(each, Tensor) and each.ndim for each in values)
        and [len(each) for each in values] == rows
        and len({each.shape[1:] for each in values}) == 1
    )


def _place() -> str:
    """Tell apart the lines from which a program may have called for an evaluation."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith("labkit."):
        frame = frame.f_back
    return "evaluating" if frame is None else f"evaluating at line {frame.f_lineno}"
