"""A user's data as numbered rows, whatever shuffling and batching it came with."""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from torch.utils import data as torch_data

from labkit.dataset import blocks, planner
from labkit.dataset.batch_stages import Buckets, CustomBatch
from labkit.dataset.blocks import Block
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import Draws
from labkit.dataset.map_stage import Map
from labkit.dataset.order_stages import Batch, Chosen, Part, Shuffle, as_batch
from labkit.dataset.padding import Padding
from labkit.dataset.plan import Plan
from labkit.dataset.sources import ArraySource
from labkit.dataset.transform import is_built_in
from labkit.privacy.data.loader_rows import BatchReader, Collated, tensors_of
from labkit.runtime.dtypes import Array
from labkit.train.data import feeds, loaders
from labkit.train.data.arguments import Receiver

# Every model is shown the same draw of a random transform.
FIXED_DRAWS = Draws((0,), (0,), seeds_user_code=True)
PROBED_ROWS = 32


@dataclasses.dataclass(frozen=True)
class Rows:
    """One set of rows in input order: an indexed plan, and the transforms that go over it."""

    stored: Plan
    numbers: Array  # Where each row stands in its source.
    maps: Sequence[Map] = ()
    batch_size: int | None = None
    feature_names: Sequence[str] = ()
    holds_one_draw: bool = False  # Random transforms ran once, and their results are stored.
    changes_each_pass: bool = False  # Another pass would hold other rows.
    has_copies: bool = False  # A sampler gives some rows several times in a pass.
    padding: Padding = dataclasses.field(default_factory=dict)  # As the user's batches have it.

    @property
    def transformed(self) -> Plan:
        return planner.rebuilt(self.stored, self.maps)

    def stacked(self, block: Block) -> list[Array]:
        """Return transformed rows as one batch."""
        names = self.maps[-1].columns if self.maps else self.stored.columns
        return [
            as_batch(
                name, self.padding[name].apply(name, column) if name in self.padding else column
            )
            for name, column in zip(names, block, strict=True)
        ]


def as_rows(owner: str, name: str, data: Any, receiver: Receiver) -> Rows:
    if feeds.are_arrays(data):
        rows = _in_memory(_columns_of(owner, name, data))
        names = [str(column) for column in getattr(data[0], "columns", ())]
        rows = dataclasses.replace(rows, feature_names=names)
    elif isinstance(data, Dataset):
        data = feeds.in_order_for(receiver, data)
        rows = rows_in_place(data) or _copied_rows(data)
    else:
        with loaders.loader_left_as_found(data):
            reader = BatchReader(f"{owner}: '{name}'", receiver)
            rows = _of_batches(reader, feeds.as_batches(owner, name, data))
    if not len(rows.numbers):
        raise ValueError(f"{owner}: '{name}' is empty.")
    if len(rows.transformed.columns) < 2:
        raise ValueError(f"{owner}: '{name}' needs an input and a label, but has one column.")
    return rows


def is_random(plan: Plan) -> bool:
    """Tell whether two passes would give other values for the same rows."""
    steps = [step for stage in plan.walk() if isinstance(stage, Map) for step in stage.operations]
    if any(is_built_in(step) and step._is_random for step in steps):
        return True
    if not (plan.runs_user_code and plan.is_indexed):
        return False
    positions = np.arange(min(plan.size(), PROBED_ROWS))
    first, second = (
        [
            row.tobytes()
            for column in plan.reader(draws)(positions)
            for row in blocks.rows_of(column)
        ]
        for draws in (FIXED_DRAWS, dataclasses.replace(FIXED_DRAWS, augment=(1,)))
    )
    return first != second


def _columns_of(owner: str, name: str, data: Sequence[Any]) -> Block:
    """A column may be a list of arrays that differ in length."""
    listed = {at: each for at, each in enumerate(data) if isinstance(each, list | tuple)}
    ragged = {at: each for at, each in listed.items() if len(set(map(np.shape, each))) > 1}
    stand_ins = [np.empty(len(c)) if at in ragged else c for at, c in enumerate(data)]
    return tuple(
        [blocks.as_array(row, f"{owner}: '{name}'") for row in ragged[at]] if at in ragged else each
        for at, each in enumerate(feeds.as_columns(owner, name, stand_ins))
    )


def _in_memory(columns: Block, names: Sequence[str] = (), **facts: Any) -> Rows:
    names = names or [f"column_{index}" for index in range(len(columns))]
    count = blocks.row_count(columns) if columns else 0
    return Rows(ArraySource("rows", names, columns), np.arange(count), **facts)


def _unbatched(batches: Iterable[Block], names: Sequence[str] = (), **facts: Any) -> Rows:
    listed = list(batches)
    size = max(map(blocks.row_count, listed), default=None)
    return _in_memory(blocks.join(listed), names, batch_size=size, **facts)


def rows_in_place(dataset: Dataset) -> Rows | None:
    """Return the rows without reading them, if any one can be read by itself."""
    source, *stages = dataset._plan.chain()
    padding, stages = _padding_apart(planner.once_and_in_order(stages))
    is_batched = dataset._is_batched or feeds.looks_batched(planner.rebuilt(source, stages))
    batching = [stage.batch_size for stage in stages if isinstance(stage, Batch)]
    if not (source.is_indexed and len(batching) == is_batched and _moves_whole_rows(stages)):
        return None
    maps = [stage for stage in stages if isinstance(stage, Map)]
    arranging = [stage for stage in stages if stage not in maps]
    held, later = (_rows_held(source, arranging, dataset._draws(epoch)) for epoch in (0, 1))
    positions, later = (np.flatnonzero(np.bincount(each)) for each in (held, later))
    return Rows(
        Chosen(source, positions),
        positions,
        maps,
        next(iter(batching), None),
        changes_each_pass=not np.array_equal(positions, later),
        has_copies=len(held) > len(positions),
        padding=padding,
    )


def _copied_rows(dataset: Dataset) -> Rows:
    source, *stages = dataset._plan.chain()
    stages = planner.once_and_in_order(stages)
    padding, plain = _padding_apart(stages)
    facts = {"changes_each_pass": _cuts_a_shuffle(stages), "padding": padding}
    if padding:  # A row must not depend on the batch that it was read in.
        facts["batch_size"], stages = plain[-1].batch_size, plain[:-1]  # type: ignore[attr-defined]
    plan = planner.rebuilt(source, stages)
    facts["holds_one_draw"] = is_random(plan)
    one_pass = planner.run(plan, dataclasses.replace(FIXED_DRAWS, order=dataset._draws(0).order))
    if padding or not (dataset._is_batched or feeds.looks_batched(plan)):
        return _in_memory(blocks.join(list(one_pass)), plan.columns, **facts)
    batches = (zip(*map(blocks.rows_of, block), strict=True) for block in one_pass)
    return _unbatched(itertools.chain.from_iterable(batches), plan.columns, **facts)


def _padding_apart(stages: list[Plan]) -> tuple[Padding, list[Plan]]:
    """Turn a last stage that pads and batches into one that only batches."""
    last = stages[-1] if stages else None
    if isinstance(last, CustomBatch) and last.padding and not (last.size_of or last.batch_map):
        return last.padding, [*stages[:-1], Batch(last.child, last.batch_size, False)]
    if isinstance(last, Buckets) and last.padding and not last.pads_to_boundary:
        return last.padding, [*stages[:-1], Batch(last.child, min(last.sizes), False)]
    return {}, stages


def _rows_held(source: Plan, stages: Sequence[Plan], draws: Draws) -> Array:
    """Run the stages over the source's row numbers."""
    numbers = ArraySource("rows", ["number"], (np.arange(source.size()),))
    pieces = [np.empty(0, int)]
    for (column,) in planner.run(planner.rebuilt(numbers, stages), draws):
        pieces += column if isinstance(column, list) else [column]
    return np.concatenate(pieces, axis=None)


def _moves_whole_rows(stages: Sequence[Plan]) -> bool:
    """Tell whether each stage either only arranges rows, or could transform them one by one."""
    is_batched = False
    for stage in stages:
        if isinstance(stage, Map):
            if is_batched and not all(
                is_built_in(s) and s._is_elementwise for s in stage.operations
            ):
                return False
        elif not planner.only_moves_rows(stage):
            return False
        is_batched |= isinstance(stage, Batch)
    return True


def _cuts_a_shuffle(stages: Sequence[Plan]) -> bool:
    is_shuffled = changes = False
    for stage in stages:
        if isinstance(stage, Part):  # A split holds all that is below it fixed.
            is_shuffled = changes = False
        is_shuffled |= isinstance(stage, Shuffle)
        changes |= is_shuffled and planner.is_a_cut(stage)
    return changes


def _of_batches(read: BatchReader, batches: Iterable[Any]) -> Rows:
    if (
        not isinstance(batches, torch_data.DataLoader)
        or isinstance(batches.dataset, torch_data.IterableDataset)
        or batches.batch_sampler is None
    ):
        return _unbatched(list(map(read, batches)), read.names)
    positions = loaders.sampled_positions(batches)
    if not len(positions):
        return _in_memory(())
    source = tensors_of(batches) or Collated(read, batches, positions)
    size = batches.batch_size or getattr(batches.batch_sampler, "batch_size", None)
    padding = source.padding if isinstance(source, Collated) else {}
    return Rows(Chosen(source, positions), positions, batch_size=size, padding=padding)
