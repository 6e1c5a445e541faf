"""Stages that reorder, repeat, select or group rows."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.blocks import Block, Column
from labkit.dataset.dict_values import DictValue
from labkit.dataset.draws import COUNTING_DRAWS, Draws, Key, generator
from labkit.dataset.plan import Plan, Reader, Reordering, Stage
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import generators_restored

Item = TypeVar("Item")


def count_rows(plan: Plan, draws: Draws = COUNTING_DRAWS) -> int:
    """Read a plan to count its rows. Of an endless stage, count what one repetition gives."""
    if plan.is_endless and isinstance(plan, Stage):
        plan = dataclasses.replace(plan, child=Take(plan.child, max(1, plan.child.size())))
    with generators_restored():  # Or a run would depend on who has counted first.
        return sum(map(blocks.row_count, plan.blocks(draws, small_block(plan))))


def small_block(plan: Plan) -> int:
    """Return how many rows to read at once where no batch size says."""
    return 1 if plan.rows_per_batch else 16


class Counted(Stage):
    """A stage whose size is found by reading it, once."""

    def size(self) -> int:
        return self._counted

    @functools.cached_property
    def _counted(self) -> int:
        return count_rows(self)


@dataclasses.dataclass(frozen=True, eq=False)
class Shuffle(Reordering):
    """Emit a random row of a window, and refill it. With no window, any order is as likely."""

    window: int | None = None

    def describe(self) -> str:
        return "shuffle" if self.window is None else f"shuffle({self.window})"

    def child_positions(self, draws: Draws) -> Callable[[Array], Array]:
        size, random = self.size(), generator(draws.order, self.depth)
        if self.window is None or self.window >= size:
            return random.permutation(size).__getitem__
        return np.fromiter(self._through_window(iter(range(size)), random), np.int64).__getitem__

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        # Copied, or each row that waits would keep its whole block in memory.
        single_rows = (
            [value.copy() for value in row]
            for block in self.child.blocks(draws, rows)
            for row in zip(*map(blocks.rows_of, block), strict=True)
        )
        shuffled = self._through_window(single_rows, generator(draws.order, self.depth))
        return blocks.grouped(shuffled, rows)

    def _through_window(self, items: Iterator[Item], random: np.random.Generator) -> Iterator[Item]:
        held = list(itertools.islice(items, self.window))
        slots = itertools.chain.from_iterable(
            random.integers(len(held), size=1024).tolist() for _ in itertools.count()
        )
        for item, slot in zip(items, slots, strict=False):
            yield held[slot]
            held[slot] = item
        yield from (held[slot] for slot in random.permutation(len(held)))


@dataclasses.dataclass(frozen=True, eq=False)
class Take(Counted, Reordering):
    count: int

    def _own_traits(self) -> dict[str, object]:
        return {"is_endless": False}

    def describe(self) -> str:
        return f"take({self.count})"

    def size(self) -> int:
        if self.is_indexed:
            return min(self.count, self.child.size())
        return super().size()  # The child may never end.

    def child_positions(self, draws: Draws) -> Callable[[Array], Array]:
        return lambda positions: positions

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        left = self.count
        for block in self.child.blocks(draws, min(rows, left)):
            yield blocks.select(block, slice(left))
            left -= blocks.row_count(block)
            if left <= 0:
                return


@dataclasses.dataclass(frozen=True, eq=False)
class Skip(Reordering):
    count: int

    def describe(self) -> str:
        return f"skip({self.count})"

    def size(self) -> int:
        return self.child.size() if self.is_endless else max(0, self.child.size() - self.count)

    def child_positions(self, draws: Draws) -> Callable[[Array], Array]:
        return lambda positions: positions + self.count

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        left = self.count
        for block in self.child.blocks(draws, rows):
            if left < blocks.row_count(block):
                yield blocks.select(block, slice(left, None))
            left = max(0, left - blocks.row_count(block))


@dataclasses.dataclass(frozen=True, eq=False)
class Chosen(Reordering):
    """Certain rows of an indexed plan."""

    positions: Array

    def describe(self) -> str:
        return f"choose({len(self.positions)} of {self.child.size()})"

    def size(self) -> int:
        return len(self.positions)

    def child_positions(self, draws: Draws) -> Callable[[Array], Array]:
        return self.positions.__getitem__


@dataclasses.dataclass(frozen=True, eq=False)
class Part(Reordering):
    """One part of a split. The child's order is held fixed, so that parts never share a row."""

    members: Array  # Sorted positions in the child.
    order: Key

    def describe(self) -> str:
        return f"split({len(self.members)} of {self.child.size()})"

    def size(self) -> int:
        return len(self.members)

    def child_draws(self, draws: Draws) -> Draws:
        return dataclasses.replace(draws, order=self.order)

    def child_positions(self, draws: Draws) -> Callable[[Array], Array]:
        return self.members.__getitem__

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        child_blocks = self.child.blocks(self.child_draws(draws), rows)
        for block, positions in blocks.with_positions(child_blocks):
            first, last = np.searchsorted(self.members, (positions[0], positions[-1] + 1))
            if last > first:
                yield blocks.select(block, self.members[first:last] - positions[0])


@dataclasses.dataclass(frozen=True, eq=False)
class Repeat(Stage):
    count: int | None  # None repeats without end.

    def _own_traits(self) -> dict[str, object]:
        return {"is_indexed": False, "is_endless": True} if self.count is None else {}

    def describe(self) -> str:
        return f"repeat({self.count or ''})"

    def size(self) -> int:
        return self.child.size() * (self.count or 1)

    def reader(self, draws: Draws) -> Reader:
        size = self.child.size()
        # A block near a boundary spans two repetitions.
        child_reader = functools.lru_cache(2)(lambda n: self.child.reader(draws.repetition(n)))

        def read(positions: Array) -> Block:
            repetitions, within = np.divmod(positions, size)
            return blocks.from_owners(repetitions, lambda n, own: child_reader(n)(within[own]))

        return read

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        for number in itertools.islice(itertools.count(), self.count):
            repetition = self.child.blocks(draws.repetition(number), rows)
            if (first := next(repetition, None)) is None:
                return
            yield first
            yield from repetition


@dataclasses.dataclass(frozen=True, eq=False)
class Batch(Stage):
    """Each row of this stage is a stack of its child's rows."""

    batch_size: int
    drop_remainder: bool

    def _own_traits(self) -> dict[str, object]:
        return {"rows_per_batch": self.batch_size}

    def describe(self) -> str:
        return f"batch({self.batch_size}{', drop_remainder=True' if self.drop_remainder else ''})"

    def size(self) -> int:
        full, remainder = divmod(self.child.size(), self.batch_size)
        return full + (remainder > 0 and not self.drop_remainder)

    def reader(self, draws: Draws) -> Reader:
        read, size = self.child.reader(draws), self.child.size()

        def read_batches(positions: Array) -> Block:
            members = positions[:, None] * self.batch_size + np.arange(min(self.batch_size, size))
            exists = members < size
            return self._stack(read(members[exists]), exists.sum(axis=1))

        return read_batches

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        for block in blocks.regroup(self.child.blocks(draws, self.batch_size), self.batch_size):
            count = blocks.row_count(block)
            if count == self.batch_size or not self.drop_remainder:
                yield self._stack(block, np.array([count]))

    def _stack(self, block: Block, counts: Array) -> Block:
        return tuple(
            self._stack_column(name, column, counts)
            for name, column in zip(self.columns, block, strict=True)
        )

    def _stack_column(self, name: str, column: Column, counts: Array) -> Column:
        if isinstance(column, np.ndarray) and (counts == counts[0]).all():
            return column.reshape(len(counts), counts[0], *column.shape[1:])
        ends = np.cumsum(counts)
        return blocks.to_column(
            [as_batch(name, column[end - n : end]) for n, end in zip(counts, ends, strict=True)]
        )


def as_batch(name: str, rows: Column) -> Array:
    """Stack one column of one batch. Dicts are stacked key by key."""
    if isinstance(rows, list) and isinstance(rows[0], DictValue):
        return _stacked_dicts(name, rows)
    stacked = blocks.to_column(rows) if isinstance(rows, list) else rows
    if isinstance(stacked, list):
        forms = dict.fromkeys(f"{row.dtype} {row.shape}" for row in stacked)
        raise ValueError(
            f"batch: the rows of column '{name}' must have one shape and dtype, but got "
            f"{' and '.join(list(forms)[:3])}. Resize or cast them with map() first, or use "
            "padded_batch()."
        )
    return stacked


def _stacked_dicts(name: str, rows: list[Any]) -> Any:
    if any(not isinstance(row, dict) or row.keys() != rows[0].keys() for row in rows):
        raise ValueError(f"batch: the rows of column '{name}' must be dicts with the same keys.")
    stacks = DictValue()
    for key in rows[0]:
        part = f"{name}[{key!r}]"
        stacks[key] = as_batch(part, [blocks.as_value(row[key], f"batch: {part}") for row in rows])
    return stacks
