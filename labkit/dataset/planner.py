"""Choosing how to run a plan: how much to read at once, and what to keep on the device."""

import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch

from labkit.core.conversion import share_array
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.dataset import blocks
from labkit.dataset.blocks import Block, Column
from labkit.dataset.combinations import Combination
from labkit.dataset.dict_values import converted
from labkit.dataset.draws import ANY_DRAWS, Draws
from labkit.dataset.filters import Columns
from labkit.dataset.map_stage import Map
from labkit.dataset.order_stages import Batch, Repeat, Shuffle
from labkit.dataset.plan import Plan, Reordering, Stage
from labkit.dataset.sources import ArraySource
from labkit.dataset.transform import is_built_in
from labkit.runtime.devices import sent
from labkit.runtime.dtypes import Array

# Each block interrupts training and spoils its caches, but a larger one would not fit in them.
BLOCK_BYTES = 1 << 22
_MOST_ROWS = 4096

Row = tuple[Tensor | Array, ...]  # Text stays in arrays.


def run(plan: Plan, draws: Draws) -> Iterator[Block]:
    """Yield one pass in blocks."""
    plan = merge_maps(plan)
    # Users' code may be slow or count its calls, so it never runs ahead of the row in hand.
    if plan.runs_user_code:
        return plan.blocks(draws, 1)
    return plan.blocks(draws, min(_MOST_ROWS, math.ceil(BLOCK_BYTES / row_bytes(plan))))


def device_rows(plan: Plan, draws: Draws, device: torch.device) -> Iterator[Row]:
    """Yield one pass row by row. Each block crosses to the device in one piece."""
    for block in run(plan, draws):
        yield from zip(*(_on_device(column, device) for column in block), strict=True)


def merge_maps(plan: Plan) -> Plan:
    """Join consecutive deterministic maps of one column, so that their steps can be fused."""
    if isinstance(plan, Combination):
        return plan.over(tuple(map(merge_maps, plan.branches)))
    if not isinstance(plan, Stage):
        return plan
    child = merge_maps(plan.child)
    if isinstance(plan, Map) and isinstance(child, Map) and _can_merge(child, plan):
        return dataclasses.replace(
            child,
            operations=child.operations + plan.operations,
            outputs=plan.outputs,
            asked_workers=max(child.asked_workers, plan.asked_workers),
        )
    return plan if child is plan.child else dataclasses.replace(plan, child=child)


def _can_merge(first: Map, second: Map) -> bool:
    return (
        first.is_deterministic
        and second.is_deterministic
        and first.outputs == second.inputs
        # A map that changes the number of columns moves them to the front.
        and len(first.inputs) == len(first.outputs)
        # Pillow's images become arrays at the end of a map, which changes the next one's results.
        and not any(is_built_in(step) and step._makes_pillow_images for step in first.operations)
    )


@dataclasses.dataclass(frozen=True)
class Resident:
    """A plan whose transformed rows stay on the device, so that a pass only moves indices."""

    columns: tuple[torch.Tensor, ...]
    index_plan: Plan

    def rows(self, draws: Draws) -> Iterator[Row]:
        for (indices,) in device_rows(self.index_plan, draws, self.columns[0].device):
            yield tuple(wrap(column[to_torch(indices)]) for column in self.columns)


def make_resident(plan: Plan, device: torch.device, most_bytes: int) -> Resident | None:
    """Transform every row once and keep it, if that gives the same rows and fits."""
    source, *stages = plan.chain()
    before_batch = list(itertools.takewhile(lambda stage: not isinstance(stage, Batch), stages))
    on_rows = [stage for stage in stages if not only_moves_rows(stage)]
    if not (
        isinstance(source, ArraySource)
        and source.size()
        and all(
            isinstance(stage, Columns)
            or (isinstance(stage, Map) and stage.is_deterministic and stage in before_batch)
            for stage in on_rows
        )
    ):
        return None
    row_plan = rebuilt(source, on_rows)
    if row_bytes(row_plan) * source.size() > most_bytes:
        return None
    columns = blocks.join(list(run(row_plan, ANY_DRAWS)))
    # Torch cannot index its wider unsigned types on every device.
    if not all(isinstance(c, np.ndarray) and c.dtype.char in "?bBhilqefd" for c in columns):
        return None
    indices = ArraySource(source.name, ["index"], (np.arange(source.size()),))
    return Resident(
        tuple(sent(share_array(np.asarray(column)), device) for column in columns),
        rebuilt(indices, [stage for stage in stages if stage not in on_rows]),
    )


def only_moves_rows(stage: Plan) -> bool:
    """Tell whether a stage is blind to its rows' values, and so can run on their numbers."""
    return isinstance(stage, Reordering | Repeat) or type(stage) is Batch


def is_a_cut(stage: Plan) -> bool:
    """Tell whether a stage picks rows by their position."""
    return isinstance(stage, Reordering) and not isinstance(stage, Shuffle)


def once_and_in_order(stages: Sequence[Plan]) -> list[Plan]:
    """Leave out the shuffles and repeats that have no say in which rows the dataset holds."""
    last_cut = max((i for i, s in enumerate(stages) if is_a_cut(s)), default=-1)
    kept = list(stages[: last_cut + 1])
    for index, stage in enumerate(stages[len(kept) :], len(kept)):
        if isinstance(stage, Batch) and any(
            isinstance(s, Shuffle | Repeat) for s in stages[:index]
        ):
            kept.append(dataclasses.replace(stage, drop_remainder=False))
        elif not isinstance(stage, Shuffle | Repeat):
            kept.append(stage)
    return kept


def rebuilt(plan: Plan, stages: Iterable[Plan]) -> Plan:
    """Put stages over another plan. They keep their random draws."""
    for stage in stages:
        assert isinstance(stage, Stage)
        plan = dataclasses.replace(stage, child=plan)
    return plan


def row_bytes(plan: Plan) -> int:
    first = next(plan.blocks(ANY_DRAWS, 1), ())
    return max(1, sum(column[0].nbytes for column in first))


def _on_device(column: Column, device: torch.device) -> Iterator[Tensor | Array]:
    if isinstance(column, list):
        return (converted(row, lambda each: next(_on_device(each[None], device))) for row in column)
    if column.dtype.kind in "US":
        return blocks.rows_of(column)
    whole = sent(share_array(column), device)
    # `data` gives each row its own version counter, so that autograd tells writes to them apart.
    return (wrap(row.data) for row in whole)
