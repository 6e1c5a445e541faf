"""The stage that applies transforms and users' functions."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.blocks import Block, Column
from labkit.dataset.config import next_ordinal
from labkit.dataset.draws import Draws, chance_by_position, seeded_user_code
from labkit.dataset.filters import picked, placed
from labkit.dataset.plan import Reader, Stage
from labkit.dataset.sources import Source
from labkit.dataset.steps import Steps, as_block
from labkit.dataset.transform import Operation, is_built_in, name_of, runs_user_code
from labkit.dataset.workers import ordered_map
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served

_NO_CHANCE = np.empty(0, np.uint64)


@dataclasses.dataclass(frozen=True, eq=False)
class Map(Stage):
    """Built-in transforms run on a whole block at once, and users' functions row by row."""

    operations: tuple[Operation, ...]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    asked_workers: int
    ordinal: int = dataclasses.field(default_factory=next_ordinal)

    def _own_traits(self) -> dict[str, object]:
        return {
            "columns": placed(self.child.columns, self.child.columns, self.inputs, self.outputs),
            "runs_user_code": self.child.runs_user_code or self._has_user_code,
            "workers": max(self.child.workers, self._own_workers),
        }

    @property
    def is_deterministic(self) -> bool:
        return all(is_built_in(each) and not each._is_random for each in self.operations)

    @property
    def _has_user_code(self) -> bool:
        return any(map(runs_user_code, self.operations))

    @property
    def _own_workers(self) -> int:
        # Built-in transforms use threads instead, which spares sending blocks between processes.
        return self.asked_workers if self._has_user_code else 1

    def describe(self) -> str:
        return f"map({', '.join(self.inputs)}: {', '.join(map(name_of, self.operations))})"

    def reader(self, draws: Draws) -> Reader:
        read = self.child.reader(draws)
        limits = [plan.most_rows_at_once for plan in self.walk() if isinstance(plan, Source)]
        most = min(filter(None, limits), default=None)

        def read_and_apply(positions: Array) -> Block:
            pieces = np.array_split(positions, -(-len(positions) // most)) if most else [positions]
            return blocks.join([self._apply(draws, (read(piece), piece)) for piece in pieces])

        return read_and_apply

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        numbered = blocks.with_positions(self.child.blocks(draws, rows))
        apply = functools.partial(self._apply, draws)
        return ordered_map(apply, numbered, self._own_workers, draws.augment)

    @functools.cached_property
    def _steps(self) -> Steps:
        return Steps(self.operations)

    def _apply(self, draws: Draws, numbered: tuple[Block, Array]) -> Block:
        block, positions = numbered
        values = picked(self.child, block, self.inputs)
        chance = _NO_CHANCE
        if self._steps.is_random:
            chance = chance_by_position(draws.augment, self.depth, positions)
        threads = self.asked_workers if self._own_workers == 1 else 1
        try:
            self._check_batches_have_channels(values[0])
            with contextlib.ExitStack() as stack:
                if self._has_user_code:
                    stack.enter_context(seeded_user_code(draws, self.ordinal, positions[0]))
                values = as_block(self._steps.run(values, chance, threads))
            if len(values) != len(self.outputs):
                raise ValueError(
                    f"map: expected {len(self.outputs)} value(s), for the output columns "
                    f"{list(self.outputs)}, but got {len(values)}. Name them in 'output_columns'."
                )
        except Exception as error:
            error.add_note(f"Raised in the dataset's {self.describe()}.")
            if any(step._decodes for step in self._steps.built_ins):
                for plan in self.walk():  # Only the source knows which file the bytes came from.
                    if isinstance(plan, Source):
                        plan.explain(error)
            raise
        return placed(self.child.columns, block, self.inputs, values)

    def _check_batches_have_channels(self, column: Column) -> None:
        if not self.rows_per_batch or np.ndim(column[0]) != 3 or is_served():
            return
        for step in self.operations:
            if not is_built_in(step):  # It may add the axis.
                return
            if step._needs_channels_last:
                raise ValueError(
                    f"{step} takes images as (H, W, C), so it would take a batch of shape "
                    f"{column[0].shape} for one image. Apply it before batch()."
                )
