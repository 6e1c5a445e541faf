"""A user's data as numbered rows, whatever shuffling and batching it came with."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from torch.utils import data as torch_data

from labkit.dataset import blocks, planner
from labkit.dataset.blocks import Block
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import Draws, seeded_user_code
from labkit.dataset.map_stage import Map
from labkit.dataset.order_stages import Batch, Chosen, Part, Shuffle
from labkit.dataset.plan import Plan, Reader
from labkit.dataset.sources import ArraySource, Source
from labkit.dataset.transform import is_built_in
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

    @property
    def transformed(self) -> Plan:
        return planner.rebuilt(self.stored, self.maps)


def as_rows(owner: str, name: str, data: Any, receiver: Receiver) -> Rows:
    if feeds.are_arrays(data):
        rows = _in_memory(tuple(feeds.as_columns(owner, name, data)))
        names = [str(column) for column in getattr(data[0], "columns", ())]
        rows = dataclasses.replace(rows, feature_names=names)
    elif isinstance(data, Dataset):
        rows = _of_dataset(feeds.in_order_for(receiver, data))
    else:
        with loaders.loader_left_as_found(data):
            reader = _BatchReader(f"{owner}: '{name}'", receiver)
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


def _in_memory(columns: Block, names: Sequence[str] = (), **facts: Any) -> Rows:
    names = names or [f"column_{index}" for index in range(len(columns))]
    count = blocks.row_count(columns) if columns else 0
    return Rows(ArraySource("rows", names, columns), np.arange(count), **facts)


def _unbatched(batches: Iterable[Block], names: Sequence[str] = (), **facts: Any) -> Rows:
    listed = list(batches)
    size = max(map(blocks.row_count, listed), default=None)
    return _in_memory(blocks.join(listed), names, batch_size=size, **facts)


def _of_dataset(dataset: Dataset) -> Rows:
    source, *stages = dataset._plan.chain()
    stages = planner.once_and_in_order(stages)
    plan = planner.rebuilt(source, stages)
    draws = dataclasses.replace(FIXED_DRAWS, order=dataset._draws(0).order)
    maps = [stage for stage in stages if isinstance(stage, Map)]
    is_batched = dataset._is_batched or feeds.looks_batched(plan)
    comes_batched = is_batched and not any(isinstance(stage, Batch) for stage in stages)
    if source.is_indexed and not comes_batched and _moves_whole_rows(stages):
        arranging = [stage for stage in stages if stage not in maps]
        positions, later = (_rows_held(source, arranging, dataset._draws(e)) for e in (0, 1))
        changes = not np.array_equal(positions, later)
        size = dataset.get_batch_size() if is_batched else None
        return Rows(Chosen(source, positions), positions, maps, size, changes_each_pass=changes)
    facts = {"holds_one_draw": is_random(plan), "changes_each_pass": _cuts_a_shuffle(stages)}
    one_pass = planner.run(plan, draws)
    if not is_batched:
        return _in_memory(blocks.join(list(one_pass)), plan.columns, **facts)
    batches = (zip(*map(blocks.rows_of, block), strict=True) for block in one_pass)
    return _unbatched(itertools.chain.from_iterable(batches), plan.columns, **facts)


def _rows_held(source: Plan, stages: Sequence[Plan], draws: Draws) -> Array:
    """Run the stages over the source's row numbers."""
    numbers = ArraySource("rows", ["number"], (np.arange(source.size()),))
    pieces = [np.empty(0, int)]
    for (column,) in planner.run(planner.rebuilt(numbers, stages), draws):
        pieces += column if isinstance(column, list) else [column]
    return np.unique(np.concatenate(pieces, axis=None))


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


class _BatchReader:
    """Turns a loader's batches into blocks. Those that are dicts give the columns their names."""

    def __init__(self, origin: str, receiver: Receiver) -> None:
        self._origin, self._receiver = origin, receiver
        self.names: list[str] = []

    def __call__(self, batch: Any) -> Block:
        if isinstance(batch, Mapping):
            inputs, label = self._receiver.arranged(self._origin, batch)
            self.names, batch = [*inputs, *["label"] * len(label)], [*inputs.values(), *label]
        return _as_block(self._origin, self._receiver.columns(self._origin, batch))


def _of_batches(read: _BatchReader, batches: Iterable[Any]) -> Rows:
    if (
        not isinstance(batches, torch_data.DataLoader)
        or isinstance(batches.dataset, torch_data.IterableDataset)
        or batches.batch_sampler is None
    ):
        return _unbatched(list(map(read, batches)), read.names)
    positions = loaders.sampled_positions(batches)
    if not len(positions):
        return _in_memory(())
    source = _tensors_of(batches) or _Collated(read, batches, int(positions[0]))
    size = batches.batch_size or getattr(batches.batch_sampler, "batch_size", None)
    return Rows(Chosen(source, positions), positions, batch_size=size)


def _tensors_of(loader: torch_data.DataLoader[Any]) -> Plan | None:
    """Read a TensorDataset as arrays, which is many times faster than row by row."""

    def plan_of(dataset: Any) -> Plan | None:
        if type(dataset) is torch_data.TensorDataset:
            return _in_memory(_as_block("TensorDataset", dataset.tensors)).stored
        whole = plan_of(dataset.dataset) if type(dataset) is torch_data.Subset else None
        return None if whole is None else Chosen(whole, np.asarray(dataset.indices, int))

    return plan_of(loader.dataset) if loader.collate_fn is torch_data.default_collate else None


def _as_block(origin: str, batch: Any) -> Block:
    # Copied unless they are torch's: a generator may fill the same buffer again.
    block = tuple(
        blocks.as_array(column.copy() if isinstance(column, np.ndarray) else column, origin)
        for column in batch
    )
    if not all(column.ndim for column in block):
        raise ValueError(f"{origin} must give batches, but gives single rows. Set its batch size.")
    return block


class _Collated(Source):
    """The rows of a DataLoader's dataset, as its `collate_fn` joins them."""

    is_indexed = runs_user_code = True

    def __init__(
        self, read: _BatchReader, loader: torch_data.DataLoader[Any], any_row: int
    ) -> None:
        self._as_block, self._loader = read, loader
        columns = range(len(self._read([any_row])))
        super().__init__("DataLoader", read.names or [f"column_{index}" for index in columns])

    def size(self) -> int:
        return len(self._loader.dataset)  # type: ignore[arg-type]

    def reader(self, draws: Draws) -> Reader:
        def read(positions: Array) -> Block:
            with seeded_user_code(draws, 0, positions[0]):
                return self._read(positions.tolist())

        return read

    def _read(self, positions: list[int]) -> Block:
        items = [self._loader.dataset[position] for position in positions]
        return self._as_block(self._loader.collate_fn(items))
