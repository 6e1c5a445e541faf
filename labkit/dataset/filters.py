"""Stages that keep some columns, or the rows that pass a test."""

import array
import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from labkit.dataset import blocks, config
from labkit.dataset.blocks import Block
from labkit.dataset.draws import Draws, seeded_user_code
from labkit.dataset.order_stages import Counted, small_block
from labkit.dataset.plan import Plan, Reader, Stage
from labkit.dataset.transform import name_of
from labkit.dataset.workers import ordered_map
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_PASSES_NOTED, _MOST_NOTED = 8, 2**22
# Not in the stage, which is a value that is compared, copied and pickled.
_kept: dict[tuple[Any, ...], "array.array[int]"] = {}


@dataclasses.dataclass(frozen=True, eq=False)
class Columns(Stage):
    """The child's columns `kept`, in that order, under `names`."""

    kept: tuple[str, ...]
    names: tuple[str, ...]

    def _own_traits(self) -> dict[str, object]:
        return {"columns": self.names}

    def describe(self) -> str:
        return f"{'project' if self.kept == self.names else 'rename'}({', '.join(self.names)})"

    def reader(self, draws: Draws) -> Reader:
        read = self.child.reader(draws)
        return lambda positions: picked(self.child, read(positions), self.kept)

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        return (picked(self.child, block, self.kept) for block in self.child.blocks(draws, rows))


@dataclasses.dataclass(frozen=True, eq=False)
class Filter(Counted):
    """Where a row lands depends on all before it, so a filter streams."""

    predicate: Callable[..., Any]
    inputs: tuple[str, ...]
    asked_workers: int
    ordinal: int = dataclasses.field(default_factory=config.next_ordinal)

    def _own_traits(self) -> dict[str, object]:
        workers = max(self.child.workers, self.asked_workers)
        return {"is_indexed": False, "runs_user_code": True, "workers": workers}

    def describe(self) -> str:
        return f"filter({', '.join(self.inputs)}: {name_of(self.predicate)})"

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        # The predicate is seeded for each block, so blocks must not depend on the steps above.
        numbered = blocks.with_positions(self.child.blocks(draws, small_block(self.child)))
        keep = functools.partial(self._keep, draws)
        kept = ordered_map(keep, numbered, self.asked_workers, draws.augment)
        return blocks.regroup(self._noted(kept, draws), rows)

    def kept_in(self, draws: Draws) -> "array.array[int] | None":
        """Return the child's positions that a recent pass has let through so far."""
        return _kept.get((self.ordinal, self.depth, draws.order))

    def _noted(self, kept: Iterator[tuple[Block, Array]], draws: Draws) -> Iterator[Block]:
        key = self.ordinal, self.depth, draws.order
        _kept.pop(key, None)
        noted = _kept[key] = array.array("q")
        while len(_kept) > _PASSES_NOTED:
            del _kept[next(iter(_kept))]
        for block, positions in kept:
            if len(noted) < _MOST_NOTED:  # A stream may never end.
                noted.extend(positions.tolist())
            if len(positions):
                yield block

    def _keep(self, draws: Draws, numbered: tuple[Block, Array]) -> tuple[Block, Array]:
        block, positions = numbered
        rows = zip(*map(blocks.rows_of, picked(self.child, block, self.inputs)), strict=True)
        with choosing(self, draws, self.ordinal, positions[0]):
            verdicts = [self._verdict(self.predicate(*row)) for row in rows]
        places = np.flatnonzero(verdicts)
        return blocks.select(block, places), positions[places]

    def _verdict(self, answer: Any) -> bool:
        if answer is None or isinstance(answer, str) or np.size(answer) != 1:
            raise TypeError(
                f"filter: 'predicate' must give True or False, but gave {checks.describe(answer)}."
            )
        return bool(np.asarray(answer).item())


def picked(plan: Plan, block: Block, names: tuple[str, ...]) -> Block:
    return tuple(block[plan.columns.index(name)] for name in names)


def placed(
    names: Sequence[str], old: Sequence[Any], inputs: Sequence[str], new: Sequence[Any]
) -> tuple[Any, ...]:
    """Put outputs where the inputs stood; if their numbers differ, before the other columns."""
    pairs = zip(names, old, strict=True)
    if len(inputs) == len(new):
        replacements = dict(zip(inputs, new, strict=True))
        return tuple(replacements.get(name, kept) for name, kept in pairs)
    return (*new, *(kept for name, kept in pairs if name not in inputs))


@contextlib.contextmanager
def running(stage: Plan, draws: Draws, ordinal: int, position: int) -> Iterator[None]:
    """Seed a user's function, and say in its errors which stage it belongs to."""
    try:
        with seeded_user_code(draws, ordinal, position):
            yield
    except Exception as error:
        error.add_note(f"Raised in the dataset's {stage.describe()}.")
        raise


def choosing(
    stage: Plan, draws: Draws, ordinal: int, position: int
) -> contextlib.AbstractContextManager[None]:
    """As `running`, for a function that decides where rows go: a split holds its draws fixed."""
    return running(stage, draws.for_choosing(), ordinal, position)
