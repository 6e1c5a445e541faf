"""Reading single rows of training data again, by their places."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.tensor import Tensor, to_torch
from labkit.dataset import blocks, planner, provenance
from labkit.dataset.alignment import aligned
from labkit.dataset.combinations import Concat, Zip
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import COUNTING_DRAWS
from labkit.dataset.filters import Columns
from labkit.dataset.map_stage import Map
from labkit.dataset.order_stages import Batch
from labkit.dataset.plan import Plan
from labkit.dataset.sources import ArraySource
from labkit.runtime.seeds import generators_restored
from labkit.runtime.torch_internals import pytree
from labkit.train.data import feeds, loaders
from labkit.train.data.arguments import LABEL_KEYS

Named = dict[str, Any]
_ROWS_IN_A_BLOCK = 64


@dataclasses.dataclass(frozen=True)
class Row:
    """One row, without its label."""

    stored: Named  # As its source holds it.
    inputs: Callable[[], list[Any]]  # After a dataset's maps, which may be slow.


@dataclasses.dataclass(frozen=True)
class RowLookup:
    """Data, and how its rows were numbered."""

    data: Any
    is_counted: bool  # In the order of a pass. Otherwise they have their places in the source.
    label_axes: int  # In a batch. It tells a Dataset of whole batches from one of rows.

    def rows_at(self, places: Collection[int]) -> dict[int, Row]:
        """Return those that can be read: an iterator, for one, has been used up."""
        data, wanted = self.data, sorted(places)
        if not wanted:
            return {}
        with generators_restored(), loaders.loader_left_as_found(data):
            if feeds.are_arrays(data):
                given = aligned("ExampleRecorder", data)
                columns = [each if feeds.is_array(each) else np.asarray(each) for each in given]
                return {at: _row_of(_cut(columns, at)) for at in wanted}
            if isinstance(data, Dataset):
                return self._of_a_dataset(data._plan, wanted)
            if not self.is_counted:
                return {at: _row_of(data.dataset[at]) for at in wanted}
            # What is left of an iterator would be other rows.
            batches = () if isinstance(data, Iterator) else data
            return {at: _row_of(row) for at, row in _counted(batches, wanted)}

    def _of_a_dataset(self, plan: Plan, wanted: list[int]) -> dict[int, Row]:
        label = _label_among(plan.columns)
        found = self._counted_in(plan, label, wanted) if self.is_counted else _placed(plan, wanted)

        def inputs(row: _Found) -> list[Any]:
            given = row.mapped()
            is_batch = np.ndim(given[label]) == self.label_axes
            with_rows = [given[name] for name in plan.columns if name != label]
            return _cut(with_rows, 0) if is_batch and plan.rows_per_batch else with_rows

        return {
            at: Row(
                {name: value for name, value in row.stored.items() if name != label},
                functools.partial(inputs, row),
            )
            for at, row in found.items()
        }

    def _counted_in(self, plan: Plan, label: str, wanted: list[int]) -> dict[int, "_Found"]:
        """Count as early in the plan as gives the same numbers, where rows are most readable."""
        chain = plan.chain()
        last = max(at for at, each in enumerate(chain) if not at or not _keeps_count(each))
        first = next(_rows_in(plan, 1), None)
        if first is None:
            return {}
        is_batched = np.ndim(first[label]) == self.label_axes
        if not is_batched or (plan.rows_per_batch and not chain[last].rows_per_batch):
            rows = _read(chain[last], wanted)
            return {at: _Found(row, row.copy).then(chain[last:]) for at, row in rows.items()}
        counted = _counted(_rows_in(plan, 1), wanted)
        return {at: _Found(row, row.copy) for at, row in counted}


@dataclasses.dataclass(frozen=True)
class _Found:
    stored: Named
    mapped: Callable[[], Named]

    def then(self, chain: Sequence[Plan]) -> "_Found":
        """Put it through the stages that follow the first of `chain`, in a batch of its own."""

        def mapped() -> Named:
            row, names = self.mapped(), chain[0].columns
            source = ArraySource("row", names, tuple([row[name]] for name in names))
            source.rows_per_batch = chain[0].rows_per_batch
            stages = [
                dataclasses.replace(each, drop_remainder=False) if isinstance(each, Batch) else each
                for each in chain[1:]
                if isinstance(each, Map | Columns | Batch)
            ]
            with generators_restored():
                return _read(planner.rebuilt(source, stages), [0])[0]

        return _Found(self.stored, mapped)


def _placed(plan: Plan, places: list[int]) -> dict[int, _Found]:
    """Undo the numbering of `provenance.row_finder`."""
    source, found = plan.chain()[0], dict[int, _Found]()
    if isinstance(source, Concat):
        start = 0
        for branch in source.branches:
            stop = start + provenance.count_of_places(branch)
            own = _placed(branch, [at - start for at in places if start <= at < stop])
            found |= {start + at: row for at, row in own.items()}
            start = stop
    elif isinstance(source, Zip):
        partners = [provenance.partners(source.branches[0], b, places) for b in source.branches]
        sides = list(map(_placed, source.branches, partners))
        for at, *beside in zip(places, *partners, strict=True):
            found[at] = _side_by_side([side[n] for side, n in zip(sides, beside, strict=True)])
    else:
        found = {at: _Found(row, row.copy) for at, row in _read(source, places).items()}
    return {at: row.then(plan.chain()) for at, row in found.items()}


def _side_by_side(rows: list[_Found]) -> _Found:
    stored = {name: value for row in rows for name, value in row.stored.items()}
    return _Found(stored, lambda: {n: value for row in rows for n, value in row.mapped().items()})


def _keeps_count(stage: Plan) -> bool:
    return isinstance(stage, Map | Columns) or (
        isinstance(stage, Batch) and provenance.keeps_track(stage)
    )


def _read(plan: Plan, positions: list[int]) -> dict[int, Named]:
    if not positions:
        return {}
    if plan.is_indexed:
        block = plan.reader(COUNTING_DRAWS)(np.array(positions))
        return dict(zip(positions, _named(plan, block), strict=True))
    rows = itertools.islice(_rows_in(plan, _ROWS_IN_A_BLOCK), max(positions) + 1)
    wanted = set(positions)
    return {at: row for at, row in enumerate(rows) if at in wanted}


def _rows_in(plan: Plan, at_once: int) -> Iterator[Named]:
    return (row for block in plan.blocks(COUNTING_DRAWS, at_once) for row in _named(plan, block))


def _named(plan: Plan, block: blocks.Block) -> Iterator[Named]:
    rows = zip(*map(blocks.rows_of, block), strict=True)
    return (dict(zip(plan.columns, row, strict=True)) for row in rows)


def _counted(batches: Iterable[Any], wanted: list[int]) -> Iterator[tuple[int, Any]]:
    start = 0
    for batch in batches:
        columns = dict(batch) if isinstance(batch, Mapping) else batch
        leaves = pytree.tree_leaves(columns, feeds.is_array)
        stop = start + next(len(each) for each in leaves if feeds.is_array(each) and each.shape)
        yield from ((at, _cut(columns, at - start)) for at in wanted if start <= at < stop)
        if (start := stop) > wanted[-1]:
            return


def _cut(batch: Any, at: int) -> Any:
    """Return one row of some columns, which may be nested."""
    if isinstance(batch, Mapping):
        return {name: _cut(column, at) for name, column in batch.items()}
    if hasattr(batch, "columns") and batch.dtypes.nunique() > 1:  # Whole numbers must stay so.
        return batch.iloc[[at]].astype(object).iloc[0]
    if feeds.is_array(batch):
        return getattr(batch, "iloc", batch)[at] if batch.shape else batch
    if isinstance(batch, list | tuple):
        is_column = all(isinstance(each, str) for each in batch)
        return batch[at] if batch and is_column else [_cut(column, at) for column in batch]
    return batch


def _row_of(item: Any) -> Row:
    item = dict(item) if isinstance(item, Mapping) else item
    item = pytree.tree_map(_on_the_host, item, is_leaf=feeds.is_array)
    if isinstance(item, dict):
        named = {name: value for name, value in item.items() if name not in LABEL_KEYS}
        return Row(named, lambda: [named])
    values = list(item) if isinstance(item, tuple | list) else [item]
    # A loader's own collate_fn may take rows as (label, text).
    is_label_first = isinstance(values[-1], str) and isinstance(values[0], int)
    inputs = values[1:] if is_label_first else values[:-1] or values
    names = ["input"] if len(inputs) == 1 else [f"input {n + 1}" for n in range(len(inputs))]
    return Row(dict(zip(names, inputs, strict=True)), inputs.copy)


def _on_the_host(value: Any) -> Any:
    if isinstance(value, Tensor | torch.Tensor):
        value = to_torch(value)
        value = (value.float() if value.dtype is torch.bfloat16 else value).numpy(force=True)
    return value.copy() if isinstance(value, np.ndarray) else value  # `show` may write to it.


def _label_among(names: Sequence[str]) -> str:
    marked = [name for name in names if name in LABEL_KEYS]
    return marked[0] if len(marked) == 1 and marked != ["y"] else names[-1]
