"""Giving a step several batches at once."""

import itertools
from collections.abc import Iterator
from typing import Any

from labkit.core.cell import Cell
from labkit.runtime import checks
from labkit.train.data.feeds import Feed, FeedOver
from labkit.train.step.accumulation import BatchGroup, GroupedBatch
from labkit.train.step.train_step import TrainOneStepCell


def set_accumulation(owner: str, step: Cell, count: int) -> None:
    if checks.integer(owner, "accumulate_grad_batches", count, 1) == 1:
        return
    if not isinstance(step, TrainOneStepCell) or step._is_hand_written:
        raise ValueError(
            f"{owner}: 'accumulate_grad_batches' needs an 'optimizer', or one of labkit's own "
            f"training steps, but the step is a {type(step).__name__}."
        )
    step.accumulate_grad_batches = count


def grouped_for(step: Cell, feed: Feed) -> Feed:
    count = step.accumulate_grad_batches if isinstance(step, TrainOneStepCell) else 1
    return feed if count == 1 else _GroupedFeed(feed, count)


class _GroupedFeed(FeedOver):
    """An epoch's last group may be short: no batch is lost, or carried into the next epoch."""

    def __init__(self, feed: Feed, count: int) -> None:
        super().__init__(feed)
        self._count = count
        self.steps = None if feed.steps is None else -(-feed.steps // count)

    def batches_from(self, epoch: int, first: int) -> Iterator[list[Any]]:
        batches = self._inner_batches(epoch, first * self._count)
        while group := list(itertools.islice(batches, self._count)):
            yield GroupedBatch(BatchGroup(group))
