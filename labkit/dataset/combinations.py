"""Plans that join several others: side by side, or one after another."""

import copy
import dataclasses
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.arguments import distinct_columns
from labkit.dataset.blocks import Block
from labkit.dataset.draws import Draws
from labkit.dataset.filters import picked
from labkit.dataset.order_stages import count_rows
from labkit.dataset.plan import VARYING, Plan, Reader
from labkit.dataset.sources import Source
from labkit.runtime.dtypes import Array


class Combination(Source):
    """To the stages over it, this is a source."""

    def __init__(self, name: str, columns: Sequence[str], branches: Sequence[Plan]) -> None:
        super().__init__(name, columns)
        self.branches = tuple(branches)
        self.depth = 1 + max(branch.depth for branch in branches)
        self.workers = max(branch.workers for branch in branches)
        self.is_indexed = all(branch.is_indexed for branch in branches)
        self.runs_user_code = any(branch.runs_user_code for branch in branches)
        if sizes := {branch.rows_per_batch for branch in branches} - {None}:
            self.rows_per_batch = sizes.pop() if len(sizes) == 1 else VARYING

    def describe(self) -> str:
        chains = (" -> ".join(each.describe() for each in b.chain()) for b in self.branches)
        return f"{self.name}({'; '.join(chains)})"

    def over(self, branches: tuple[Plan, ...]) -> "Combination":
        """Return the same combination of other plans that give the same rows."""
        other = copy.copy(self)
        other.branches = branches
        return other


class Zip(Combination):
    def __init__(self, branches: Sequence[Plan], shares_order: bool) -> None:
        columns = [name for branch in branches for name in branch.columns]
        distinct_columns("zip", columns, "Give one of them another name with rename().")
        super().__init__("zip", columns, branches)
        self.is_endless = all(branch.is_endless for branch in branches)
        self.shares_order = shares_order

    def size(self) -> int:
        if self.is_indexed or self.is_endless:
            return min(branch.size() for branch in self.branches)
        return self._counted  # A branch may never end.

    @functools.cached_property
    def _counted(self) -> int:
        return count_rows(self)

    def reader(self, draws: Draws) -> Reader:
        readers = [branch.reader(own) for branch, own in self.with_draws(draws)]
        return lambda positions: tuple(column for read in readers for column in read(positions))

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        streams = [blocks.regroup(b.blocks(own, rows), rows) for b, own in self.with_draws(draws)]
        for parts in zip(*streams, strict=False):
            shortest = slice(min(map(blocks.row_count, parts)))
            yield tuple(column for part in parts for column in blocks.select(part, shortest))

    def with_draws(self, draws: Draws) -> Iterator[tuple[Plan, Draws]]:
        for number, branch in enumerate(self.branches):
            own = draws.repetition(number)
            yield branch, dataclasses.replace(own, order=draws.order) if self.shares_order else own


class Concat(Combination):
    def __init__(self, branches: Sequence[Plan]) -> None:
        # Flattened, so that a sum of many datasets is no deeper than a sum of two.
        branches = [p for b in branches for p in (b.branches if isinstance(b, Concat) else [b])]
        super().__init__("concat", branches[0].columns, branches)
        for branch in branches:
            if set(branch.columns) != set(self.columns):
                raise ValueError(
                    f"concat: the datasets need the same columns, but have {list(self.columns)} "
                    f"and {list(branch.columns)}. Match them with rename() or project()."
                )
        if any(branch.is_endless for branch in branches[:-1]):
            raise ValueError("concat: only the last dataset may repeat without end.")
        self.is_endless = branches[-1].is_endless

    def size(self) -> int:
        return sum(branch.size() for branch in self.branches)

    def reader(self, draws: Draws) -> Reader:
        readers = [b.reader(draws.repetition(number)) for number, b in enumerate(self.branches)]
        starts = np.cumsum([0, *(branch.size() for branch in self.branches)])
        forms: dict[str, str] = {}

        def read(positions: Array) -> Block:
            owners = np.searchsorted(starts, positions, side="right") - 1
            within = positions - starts[owners]
            return blocks.from_owners(
                owners, lambda n, own: self._matched(n, readers[n](within[own]), forms)
            )

        return read

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        forms: dict[str, str] = {}
        for number, branch in enumerate(self.branches):
            for block in branch.blocks(draws.repetition(number), rows):
                yield self._matched(number, block, forms)

    def _matched(self, number: int, block: Block, forms: dict[str, str]) -> Block:
        """Put a branch's columns in order, and hold them to the forms seen so far in the pass."""
        block = picked(self.branches[number], block, self.columns)
        for name, column in zip(self.columns, block, strict=True):
            row = next(blocks.rows_of(column))
            form = f"{'text' if row.dtype.kind in 'US' else row.dtype} with {row.ndim} axes"
            if forms.setdefault(name, form) != form:
                raise ValueError(
                    f"concat: column '{name}' holds {form} in dataset {number}, but "
                    f"{forms[name]} elsewhere. Cast or reshape one of them with map() first."
                )
        return block
