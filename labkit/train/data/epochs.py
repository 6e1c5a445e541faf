"""The batches of a run, epoch after epoch, with its position in them kept up to date."""

import functools
import itertools
from collections.abc import Generator, Iterator
from typing import Any

from labkit.runtime.seeds import generator_states, set_generator_states
from labkit.train.data.batch import Batch
from labkit.train.data.feeds import Feed
from labkit.train.data.position import Position


class Epochs:
    """An epoch is one pass over the feed; or with a `size`, so many steps, while passes run on.

    Args:
        count: How many of the feed's batches make a step. A pass may end with fewer: no batch is
            lost, or carried into the next pass.
    """

    def __init__(self, feed: Feed, has_label: bool, count: int, size: int | None = None) -> None:
        self.feed, self.position = feed, Position()
        self._has_label, self._count = has_label, count
        self.steps_in_pass = None if feed.steps is None else -(-feed.steps // count)
        self.steps = size or self.steps_in_pass  # In an epoch.
        self._size = self.steps if feed.is_endless else size
        self._open: Generator[Batch, None, None] | None = None

    def steps_in(self, epochs: int) -> int | None:
        if self.steps is None:
            return None
        last = self.feed.last_steps
        return self.steps * (epochs - 1) + (-(-last // self._count) if last else self.steps)

    def close(self) -> None:
        """End the pass in hand, and so its workers."""
        if self._open is not None:
            self._open.close()
        self._open = None

    def rest_of_epoch(self) -> Iterator[Batch]:
        if self._size is not None:
            return itertools.islice(self.endless(), self._size - self.position.steps_in_epoch)
        return self._rest_of_pass()

    def endless(self) -> Iterator[Batch]:
        while True:
            yield from self._rest_of_pass()

    def find_the_place(self) -> Batch | None:
        """Open a saved run's pass again, and return the last batch that it took, if it is at hand.

        The caller then sets the generators to where the run had left them.
        """
        position = self.position
        is_pass_over = self._size is None and position.is_epoch_over
        self.feed.set_workers(is_pass_over or position.had_workers_at_pass_start)
        if is_pass_over and not self.feed.can_jump:
            return None
        set_generator_states(position.generators_at_pass_start, self.feed.generators)
        self._open = self._batches(position.pass_number, position.steps_in_pass - 1)
        last = next(self._open, Batch([]))
        if is_pass_over:
            self.close()
        return last

    def _rest_of_pass(self) -> Iterator[Batch]:
        position = self.position
        if self._open is None:
            position.pass_number += bool(position.steps_in_pass)
            position.steps_in_pass = 0
            position.generators_at_pass_start = generator_states(self.feed.generators)
            position.had_workers_at_pass_start = self.feed.has_workers()
            self._open = self._batches(position.pass_number, 0)
        for batch in self._open:
            position.steps_in_pass += 1
            yield batch
        self._open = None
        if not position.steps_in_pass:
            raise ValueError(
                "The training data gave no batches in this epoch. It must start again on each pass."
            )

    def _batch(self, columns: list[Any], number: int, place: int) -> Batch:
        find = functools.partial(self.feed.source_rows, number, place)
        if not self.feed.is_secret:
            return Batch(columns, self._has_label, find)
        rows = find()  # A secret draw cannot be made again later.
        return Batch(columns, self._has_label, lambda: rows, is_secret=True)

    def _batches(self, number: int, first_step: int) -> Generator[Batch, None, None]:
        feed, first = self.feed, first_step * self._count
        given = feed.batches_from(number, first) if first else feed.batches(number)
        batches = (self._batch(columns, number, at) for at, columns in enumerate(given, first))
        if self._count == 1:
            yield from batches
        while parts := list(itertools.islice(batches, self._count)):
            yield Batch(list(parts[0].columns), self._has_label, parts[0].find_ids, parts)
