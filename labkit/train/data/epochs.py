"""The batches of a run, epoch after epoch, with its position in them kept up to date."""

import itertools
from collections.abc import Generator, Iterator
from typing import Any

from labkit.train.data.feeds import Feed
from labkit.train.data.position import Position, generator_states, set_generator_states

Batch = list[Any]


class Passes:
    """An epoch is one pass over the feed; or with a `size`, so many steps, while passes run on."""

    def __init__(self, feed: Feed, size: int | None, position: Position) -> None:
        self._feed, self._size, self._position = feed, size, position
        self._open: Generator[Batch, None, None] | None = None

    def close(self) -> None:
        """End the pass in hand, and so its workers."""
        if self._open is not None:
            self._open.close()
        self._open = None

    def rest_of_epoch(self) -> Iterator[Batch]:
        if self._size is not None:
            return itertools.islice(self._endless(), self._size - self._position.steps_in_epoch)
        return self._rest_of_pass()

    def find_the_place(self) -> Batch | None:
        """Open a saved run's pass again, and return the last batch that it took, if it is at hand.

        The caller then sets the generators to where the run had left them.
        """
        position = self._position
        is_pass_over = self._size is None and position.is_epoch_over
        self._feed.set_workers(is_pass_over or position.had_workers_at_pass_start)
        if is_pass_over and not self._feed.can_jump:
            return None
        set_generator_states(position.generators_at_pass_start, self._feed.generators)
        batches = self._feed.batches_from(position.pass_number, position.steps_in_pass - 1)
        self._open = _closable(batches)
        last = next(self._open, [])
        if is_pass_over:
            self.close()
        return last

    def _endless(self) -> Iterator[Batch]:
        while True:
            yield from self._rest_of_pass()

    def _rest_of_pass(self) -> Iterator[Batch]:
        position = self._position
        if self._open is None:
            position.pass_number += bool(position.steps_in_pass)
            position.steps_in_pass = 0
            position.generators_at_pass_start = generator_states(self._feed.generators)
            position.had_workers_at_pass_start = self._feed.has_workers()
            self._open = _closable(self._feed.batches(position.pass_number))
        for batch in self._open:
            position.steps_in_pass += 1
            yield batch
        self._open = None
        if not position.steps_in_pass:
            raise ValueError(
                "The training data gave no batches in this epoch. It must start again on each pass."
            )


def _closable(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    yield from batches
