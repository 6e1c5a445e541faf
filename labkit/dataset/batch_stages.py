"""Batches that are more than a stack: padded, mapped, of changing size, or of similar rows."""

import bisect
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from labkit.dataset import blocks, config
from labkit.dataset.arguments import insist_on
from labkit.dataset.blocks import Block, Column
from labkit.dataset.draws import COUNTING_DRAWS, Draws
from labkit.dataset.filters import choosing, picked, placed, running
from labkit.dataset.order_stages import Batch, Counted, as_batch, small_block
from labkit.dataset.padding import Padding
from labkit.dataset.plan import Reader
from labkit.dataset.transform import name_of
from labkit.dataset.workers import ordered_map
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


@dataclasses.dataclass(frozen=True)
class BatchInfo:
    """Which batch a `per_batch_map` or a `batch_size` function is called for. Both count from 0."""

    _epoch: int
    _batch: int

    def get_epoch_num(self) -> int:
        """Return the number of the pass."""
        return self._epoch

    def get_batch_num(self) -> int:
        """Return the number of the batch within its pass."""
        return self._batch


@dataclasses.dataclass(frozen=True)
class BatchMap:
    """A `per_batch_map` with its columns."""

    function: Callable[..., Any]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    workers: int

    def apply(self, inputs: Block, info: BatchInfo) -> list[Column]:
        result = self.function(*(list(blocks.rows_of(column)) for column in inputs), info)
        columns = result if isinstance(result, tuple) else (result,)
        if len(columns) != len(self.outputs):
            raise ValueError(
                f"per_batch_map must give a tuple of {len(self.outputs)}, for the output columns "
                f"{list(self.outputs)}, but gave {len(columns)}. Name them in 'output_columns'."
            )
        return [
            [blocks.as_value(row, "per_batch_map") for row in column]
            if isinstance(column, list) and column
            else blocks.as_value(column, "per_batch_map")
            for column in columns
        ]


@dataclasses.dataclass(frozen=True, eq=False)
class CustomBatch(Batch):
    """Batches that are made one by one: sized, then mapped, then padded, as far as asked."""

    size_of: Callable[[BatchInfo], int] | None
    batch_map: BatchMap | None
    padding: Padding | None
    ordinal: int = dataclasses.field(default_factory=config.next_ordinal)

    def _own_traits(self) -> dict[str, object]:
        traits = super()._own_traits()
        if self.size_of is not None:  # It may give other sizes in each epoch.
            traits |= {"is_indexed": False, "runs_user_code": True}
        if self.batch_map is not None:
            names = self.child.columns
            traits |= {
                "columns": placed(names, names, self.batch_map.inputs, self.batch_map.outputs),
                "workers": max(self.child.workers, self.batch_map.workers),
                "runs_user_code": True,
            }
        return traits

    def describe(self) -> str:
        settings = [name_of(self.size_of) if self.size_of else str(self.batch_size)]
        if self.drop_remainder:
            settings.append("drop_remainder=True")
        if self.batch_map:
            settings.append(f"per_batch_map={name_of(self.batch_map.function)}")
        return f"{'padded_' if self.padding else ''}batch({', '.join(settings)})"

    def size(self) -> int:
        return super().size() if self.size_of is None else self._counted

    @functools.cached_property
    def _counted(self) -> int:
        count, left = 0, self.child.size()
        for size in self._sizes(COUNTING_DRAWS):
            count += left >= size or not self.drop_remainder
            if (left := left - size) <= 0:
                break
        return count if self.child.size() else 0

    def reader(self, draws: Draws) -> Reader:
        read, size = self.child.reader(draws), self.child.size()

        def read_batch(number: int) -> list[Array]:
            start = number * self.batch_size
            rows = read(np.arange(start, min(start + self.batch_size, size)))
            return self._finish(draws, (number, rows))

        return lambda positions: _as_block([read_batch(number) for number in positions.tolist()])

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        workers = self.batch_map.workers if self.batch_map else 1
        finish = functools.partial(self._finish, draws)
        for batch in ordered_map(finish, enumerate(self._groups(draws)), workers, draws.augment):
            yield _as_block([batch])

    def _sizes(self, draws: Draws) -> Iterator[int]:
        for number in itertools.count():
            if self.size_of is None:
                yield self.batch_size
                continue
            with choosing(self, draws, self.ordinal, number):
                size = self.size_of(_info(draws, number))
            yield checks.integer("batch", f"batch_size() for batch {number}", size, 1)

    def _groups(self, draws: Draws) -> Iterator[Block]:
        step = small_block(self.child) if self.size_of else self.batch_size
        sizes = self._sizes(draws)
        waiting: list[Block] = []
        count = size = 0
        for block in self.child.blocks(draws, step):
            waiting.append(block)
            count += blocks.row_count(block)
            # A size is asked for only when there is a row for its batch.
            while count and count >= (size := size or next(sizes)):
                whole = blocks.join(waiting)
                yield blocks.select(whole, slice(size))
                waiting = [blocks.select(whole, slice(size, None))] if count > size else []
                count, size = count - size, 0
        if count and not self.drop_remainder:
            yield blocks.join(waiting)

    def _finish(self, draws: Draws, numbered: tuple[int, Block]) -> list[Array]:
        number, block = numbered
        if self.batch_map is not None:
            inputs = picked(self.child, block, self.batch_map.inputs)
            with running(self, draws, self.ordinal, number):
                outputs = self.batch_map.apply(inputs, _info(draws, number))
            block = placed(self.child.columns, block, self.batch_map.inputs, outputs)
        return _stacked(self.columns, block, self.padding or {})


@dataclasses.dataclass(frozen=True, eq=False)
class Buckets(Counted, Batch):
    """Rows wait in a bucket for their length until it holds a batch."""

    boundaries: tuple[int, ...]
    sizes: tuple[int, ...]
    inputs: tuple[str, ...]
    length_of: Callable[..., int] | None
    padding: Padding
    pads_to_boundary: bool
    ordinal: int = dataclasses.field(default_factory=config.next_ordinal)

    def _own_traits(self) -> dict[str, object]:
        runs_user_code = self.child.runs_user_code or self.length_of is not None
        return super()._own_traits() | {"is_indexed": False, "runs_user_code": runs_user_code}

    def describe(self) -> str:
        return f"bucket_batch_by_length({list(self.boundaries)}, {list(self.sizes)})"

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        buckets: list[list[list[Array]]] = [[] for _ in self.sizes]
        for block, positions in blocks.with_positions(self.child.blocks(draws, min(self.sizes))):
            numbers = self._bucket_numbers(draws, block, positions[0])
            for number, *row in zip(numbers, *map(blocks.rows_of, block), strict=True):
                buckets[number].append(row)
                if len(buckets[number]) == self.sizes[number]:
                    yield self._emptied(buckets[number], number)
        for number, bucket in enumerate(buckets):
            if bucket and not self.drop_remainder:
                yield self._emptied(bucket, number)

    def _bucket_numbers(self, draws: Draws, block: Block, position: int) -> list[int]:
        rows = zip(*map(blocks.rows_of, picked(self.child, block, self.inputs)), strict=True)
        if self.length_of is None:
            lengths = [self._first_axis(value) for (value,) in rows]
        else:
            with choosing(self, draws, self.ordinal, position):
                lengths = [self._as_length(self.length_of(*row)) for row in rows]
        if self.pads_to_boundary and max(lengths) >= self.boundaries[-1]:
            raise ValueError(
                f"bucket_batch_by_length: a row of length {max(lengths)} is in the last bucket, "
                "which has no boundary to pad to. Add a greater one to 'bucket_boundaries'."
            )
        return [bisect.bisect_right(self.boundaries, length) for length in lengths]

    def _first_axis(self, value: Array) -> int:
        if not value.ndim:
            raise ValueError(
                f"bucket_batch_by_length: column '{self.inputs[0]}' holds single values, which "
                "have no length. Give an 'element_length_function'."
            )
        return len(value)

    def _as_length(self, answer: Any) -> int:
        length = np.asarray(answer).item() if np.size(answer) == 1 else answer
        return checks.integer("bucket_batch_by_length", "element_length_function()", length, 0)

    def _emptied(self, bucket: list[list[Array]], number: int) -> Block:
        block = blocks.from_rows(bucket)
        bucket.clear()
        open_length = self.boundaries[number] - 1 if self.pads_to_boundary else None
        return _as_block([_stacked(self.columns, block, self.padding, open_length)])


def as_buckets(owner: str, boundaries: Any, sizes: Any) -> tuple[tuple[int, ...], tuple[int, ...]]:
    def as_ints(name: str, values: Any) -> tuple[int, ...]:
        if not isinstance(values, list | tuple) or not values:
            error = ValueError if isinstance(values, list) else TypeError
            raise error(checks.complaint(owner, name, "a list of ints", values))
        insist_on(list, owner, **{name: values})
        return tuple(checks.integer(owner, name, value, 1) for value in values)

    limits, counts = as_ints("bucket_boundaries", boundaries), as_ints("bucket_batch_sizes", sizes)
    if any(low >= high for low, high in itertools.pairwise(limits)):
        raise ValueError(checks.complaint(owner, "bucket_boundaries", "rising", boundaries))
    if len(counts) != len(limits) + 1:
        expected = f"{len(limits) + 1} sizes, one more than there are boundaries"
        raise ValueError(checks.complaint(owner, "bucket_batch_sizes", expected, sizes))
    return limits, counts


def _info(draws: Draws, number: int) -> BatchInfo:
    # A key is (seed, epoch, ...), except in passes that only measure rows.
    return BatchInfo(draws.augment[1] if len(draws.augment) > 1 else 0, number)


def _stacked(
    names: Sequence[str], block: Block, padding: Padding, open_length: int | None = None
) -> list[Array]:
    return [
        as_batch(name, padding[name].apply(name, rows, open_length) if name in padding else rows)
        for name, rows in zip(names, block, strict=True)
    ]


def _as_block(batches: list[list[Array]]) -> Block:
    if len(batches) == 1:  # The usual case needs no copy.
        return tuple([each] if isinstance(each, dict) else each[None] for each in batches[0])
    return blocks.from_rows(batches)
