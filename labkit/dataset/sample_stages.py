"""The stages behind samplers and shards."""

import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.blocks import Block
from labkit.dataset.config import next_ordinal
from labkit.dataset.draws import Draws, Key, generator, seeded_user_code
from labkit.dataset.plan import Reordering
from labkit.runtime.dtypes import Array


@dataclasses.dataclass(frozen=True, eq=False)
class Drawn(Reordering):
    """The `count` rows that `draw` picks anew for each pass."""

    name: str
    count: int
    draw: Callable[[np.random.Generator], Array]

    def describe(self) -> str:
        return self.name

    def size(self) -> int:
        return self.count

    def child_positions(self, draws: Draws) -> Callable[[Array], Array]:
        return self.draw(generator(draws.order, self.depth)).__getitem__


@dataclasses.dataclass(frozen=True, eq=False)
class UserDrawn(Reordering):
    """The `count` rows that a user's code picks anew for each pass."""

    name: str
    count: int
    draw: Callable[[], Array]
    ordinal: int = dataclasses.field(default_factory=next_ordinal)
    # What a split holds fixed, by key: the code may draw from a generator of its own.
    held: dict[Key, Array] = dataclasses.field(default_factory=dict)

    def _own_traits(self) -> dict[str, object]:
        return {"runs_user_code": True}

    def describe(self) -> str:
        return self.name

    def size(self) -> int:
        return self.count

    def child_positions(self, draws: Draws) -> Callable[[Array], Array]:
        if draws.is_held and draws.order in self.held:
            return self.held[draws.order].__getitem__
        with seeded_user_code(draws.for_choosing(), self.ordinal, 0):
            positions = self.draw()
        if len(positions) != self.count:
            raise RuntimeError(
                f"{self.name} gave {len(positions)} indices for this pass, but its length is "
                f"{self.count}. A sampler must give the same number on every pass."
            )
        if draws.is_held:
            self.held[draws.order] = positions
        return positions.__getitem__


@dataclasses.dataclass(frozen=True, eq=False)
class Shard(Reordering):
    """Every `shards`-th row, or one run of rows. The first rows come again to fill short shards.

    With an `offset`, row 0 goes to the shard of that number, and no row comes again.
    """

    shards: int
    number: int
    offset: int | None = None
    is_one_run: bool = False

    def describe(self) -> str:
        return f"shard({self.number} of {self.shards})"

    def size(self) -> int:
        start = 0 if self.offset is None else self._first
        return len(range(start, self.child.size(), self.shards))

    @property
    def _first(self) -> int:
        return (self.number - (self.offset or 0)) % self.shards

    def child_draws(self, draws: Draws) -> Draws:
        # Without the seed, so that processes divide the same order however each was seeded.
        return dataclasses.replace(draws, order=(0, *draws.order[1:]))

    def child_positions(self, draws: Draws) -> Callable[[Array], Array]:
        total = self.child.size()
        start, step = (
            (self.number * self.size(), 1) if self.is_one_run else (self._first, self.shards)
        )
        return lambda positions: (start + positions * step) % total

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        first_rows: list[Block] = []
        total = 0
        child_blocks = self.child.blocks(self.child_draws(draws), rows)
        for block, positions in blocks.with_positions(child_blocks):
            if total < self.shards:  # Copied, because user code may write to what it is given.
                early = blocks.select(block, slice(self.shards - total))
                first_rows.append(tuple([row.copy() for row in blocks.rows_of(c)] for c in early))
            total += len(positions)
            if len(own := np.flatnonzero(positions % self.shards == self._first)):
                yield blocks.select(block, own)
        if self.offset is None and 0 < (left_over := total % self.shards) <= self.number:
            again = (self.number - left_over) % total
            yield blocks.select(blocks.join(first_rows), slice(again, again + 1))
