"""The plan behind a dataset: a chain of immutable stages over a source.

A plan is *indexed* if any of its rows can be read by position. Reordering stages then only map
positions to positions, and a whole batch is gathered and transformed at once. Otherwise rows
stream through. Both ways give the same rows in the same order.
"""

import abc
import dataclasses
from collections.abc import Callable, Iterator

import numpy as np

from labkit.dataset.blocks import Block
from labkit.dataset.draws import Draws
from labkit.dataset.workers import ordered_map
from labkit.runtime.dtypes import Array

Reader = Callable[[Array], Block]
VARYING = -1
_TRAITS = ("columns", "workers", "is_indexed", "is_endless", "runs_user_code", "rows_per_batch")


class Plan(abc.ABC):
    """A source of rows, or a stage over one."""

    columns: tuple[str, ...]
    depth = 0  # Stages below this one; it keeps the stages' random draws apart.
    workers = 1
    is_indexed = False
    is_endless = False
    runs_user_code = False
    has_filler = False  # Of a source: it holds rows that only serve to even out shards.
    shuffles_itself = False  # Of a source: it draws the order of its rows.
    # None unless the rows are batches, and VARYING if those have no one size.
    rows_per_batch: int | None = None
    branches: tuple["Plan", ...] = ()  # The plans that a zip or a concat joins.

    @abc.abstractmethod
    def size(self) -> int:
        """Return the number of rows. A stream is read once to count them."""

    @abc.abstractmethod
    def describe(self) -> str:
        """Return this stage as the call that made it."""

    def reader(self, draws: Draws) -> Reader:
        """Return the function from positions to rows, for one pass over an indexed plan."""
        raise NotImplementedError

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        """Yield one pass over a plan that is not indexed."""
        raise NotImplementedError

    def blocks(self, draws: Draws, rows: int) -> Iterator[Block]:
        """Yield one pass, in blocks of about `rows` rows."""
        if not self.is_indexed:
            return self.stream(draws, rows)
        size = self.size()
        spans = (np.arange(start, min(start + rows, size)) for start in range(0, size, rows))
        key = draws.augment if self.runs_user_code else ()
        return ordered_map(self.reader(draws), spans, self.workers, key)

    def chain(self) -> list["Plan"]:
        """Return the source, then each stage up to this one. A zip or a concat is a source."""
        return [self]

    def walk(self) -> list["Plan"]:
        """Return the chain, after all that is in its branches."""
        chain = self.chain()
        return [*(plan for branch in chain[0].branches for plan in branch.walk()), *chain]


@dataclasses.dataclass(frozen=True, eq=False)
class Stage(Plan):
    """A plan over another. Unless it says otherwise, it has the traits of its child."""

    child: Plan
    depth: int = dataclasses.field(default=0, kw_only=True)

    def __post_init__(self) -> None:
        inherited = {name: getattr(self.child, name) for name in _TRAITS}
        vars(self).update(inherited | self._own_traits(), depth=self.depth or self.child.depth + 1)

    def _own_traits(self) -> dict[str, object]:
        return {}

    def size(self) -> int:
        return self.child.size()

    def chain(self) -> list[Plan]:
        return [*self.child.chain(), self]


class Reordering(Stage):
    """A stage that chooses which of its child's rows come, and when, but changes none."""

    @abc.abstractmethod
    def child_positions(self, draws: Draws) -> Callable[[Array], Array]:
        """Return the function from this stage's positions to its child's."""

    def child_draws(self, draws: Draws) -> Draws:
        return draws

    def reader(self, draws: Draws) -> Reader:
        read, locate = self.child.reader(self.child_draws(draws)), self.child_positions(draws)
        return lambda positions: read(locate(positions))
