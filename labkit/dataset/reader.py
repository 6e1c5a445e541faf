"""The half of `Dataset` that reads its plan: iterators, sizes, shapes and the summary."""

import contextlib
import functools
import itertools
import secrets
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from labkit.dataset import blocks, config, planner
from labkit.dataset.arguments import Names, as_count, as_flag, as_names
from labkit.dataset.dict_values import converted
from labkit.dataset.draws import Draws
from labkit.dataset.order_stages import Repeat, Shuffle
from labkit.dataset.plan import Plan
from labkit.dataset.sample_stages import Drawn, Shard
from labkit.runtime import checks, strictness
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import compute_device

_ESTIMATING_ROWS = 10


class ReadablePlan:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._own_seed = secrets.randbits(64)  # Stands in until `set_seed` is called.
        self._seeding = config.current_seeding()
        self._passes = 0

    def create_tuple_iterator(
        self,
        columns: Names = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = True,
    ) -> "RowIterator":
        """Iterate over rows as lists of Tensors, or of arrays. Text stays in arrays.

        When a pass ends, the iterator can be used again, up to `num_epochs` times. Rows never
        share memory with the source, whatever `do_copy` says.
        """
        owner = "create_tuple_iterator"
        names = self._known_columns(owner, "columns", columns, self._plan.columns)
        picked = [self._plan.columns.index(name) for name in names]
        return self._iterator(
            owner, lambda row: [row[i] for i in picked], num_epochs, output_numpy, do_copy
        )

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = True
    ) -> "RowIterator":
        """As `create_tuple_iterator`, with each row as a dict by column name."""
        return self._iterator(
            "create_dict_iterator",
            lambda row: dict(zip(self._plan.columns, row, strict=True)),
            num_epochs,
            output_numpy,
            do_copy,
        )

    def get_dataset_size(self) -> int:
        """Return the rows in one pass, which after `batch` are batches."""
        return self._plan.size()

    def get_col_names(self) -> list[str]:
        """Return the columns' names, in their order."""
        return list(self._plan.columns)

    def get_batch_size(self) -> int:
        """Return 1 before `batch`, and -1 if batches have no one size."""
        return self._plan.rows_per_batch or 1

    def get_repeat_count(self) -> int:
        """Return the count of the last `repeat`: 1 if there is none, and -1 if it has no end."""
        counts = [stage.count or -1 for stage in self._plan.walk() if isinstance(stage, Repeat)]
        return counts[-1] if counts else 1

    def is_shuffled(self) -> bool:
        """Tell whether a step puts the rows in a random order."""
        return any(isinstance(stage, Shuffle | Drawn) for stage in self._plan.walk())

    def is_sharded(self) -> bool:
        """Tell whether the rows are one of several shards."""
        return any(isinstance(each, Shard) and each.shards > 1 for each in self._plan.walk())

    @functools.cached_property
    def num_shards(self) -> int:
        """Into how many shards the rows are dealt."""
        return next((each.shards for each in self._plan.walk() if isinstance(each, Shard)), 1)

    @functools.cached_property
    def shard_id(self) -> int:
        """Which of the shards this dataset gives."""
        return next((each.number for each in self._plan.walk() if isinstance(each, Shard)), 0)

    def output_shapes(self, estimate: bool = False) -> list[list[Any]]:
        """Return the shape of each column of the first row.

        With `estimate`, an axis whose length differs among the first rows is None.
        """
        count = _ESTIMATING_ROWS if checks.boolean("output_shapes", "estimate", estimate) else 1
        shapes = ([value.shape for value in row] for row in self._first_rows(count))
        return [
            [axis[0] if len(set(axis)) == 1 else None for axis in itertools.zip_longest(*column)]
            for column in zip(*shapes, strict=True)
        ]

    def output_types(self) -> list[np.dtype[Any]]:
        """Return the NumPy dtype of each column of the first row."""
        return [value.dtype for value in self._first_row()]

    def reset(self) -> None:
        """There is nothing to rewind: every pass starts from the beginning."""

    def __iter__(self) -> "RowIterator":
        return self.create_tuple_iterator(num_epochs=1)

    def __len__(self) -> int:
        if self._plan.is_endless:
            raise TypeError("This dataset repeats without end, so it has no length.")
        return self.get_dataset_size()

    def __repr__(self) -> str:
        stages = [stage.describe() for stage in self._plan.chain()]
        lines = [f"Dataset of {self._extent()}", *(f"  {line}" for line in self._column_lines())]
        return "\n".join([*lines, "  plan: " + "\n     -> ".join(stages)])

    @property
    def _is_batched(self) -> bool:
        return self._plan.rows_per_batch is not None

    def _extent(self) -> str:
        unit = "batches" if self._is_batched else "rows"
        # Counting a stream would read it.
        return f"{self._plan.size():,} {unit}" if self._plan.is_indexed else f"streamed {unit}"

    def _column_lines(self) -> list[str]:
        """Describe each column; by name alone where that would run the user's code, or fails."""
        if not self._plan.runs_user_code:
            with contextlib.suppress(ValueError, TypeError):
                row = zip(self._plan.columns, self._first_row(), strict=True)
                return [f"{name}: {value.dtype} {value.shape}" for name, value in row]
        return list(self._plan.columns)

    def _draws(self, epoch: int) -> Draws:
        seed = config.get_seed()
        key = (self._own_seed if seed is None else seed, epoch)
        # Unless labkit is seeded, users' own seeding of NumPy holds, where it can: in this process.
        return Draws(key, key, seeds_user_code=seed is not None or self._plan.workers > 1)

    def _next_pass(self, output_numpy: bool) -> Iterator[Sequence[Any]]:
        if self._seeding is not config.current_seeding():
            self._seeding, self._passes = config.current_seeding(), 0
        draws = self._draws(self._passes)
        self._passes += 1
        if output_numpy:
            for block in planner.run(self._plan, draws):
                yield from zip(*map(_arrays_of, block), strict=True)
        else:
            yield from planner.device_rows(self._plan, draws, compute_device())

    def _first_row(self) -> list[Array]:
        return next(self._first_rows(1), [])

    def _first_rows(self, count: int) -> Iterator[list[Array]]:
        for block in itertools.islice(self._plan.blocks(self._draws(0), 1), count):
            yield [next(blocks.rows_of(column)) for column in block]

    def _iterator(
        self,
        owner: str,
        shape_row: Callable[[Sequence[Any]], Any],
        num_epochs: int,
        output_numpy: bool,
        do_copy: bool,
    ) -> "RowIterator":
        output_numpy = as_flag(owner, "output_numpy", output_numpy)
        as_flag(owner, "do_copy", do_copy)
        strictness.insist(num_epochs is not None, owner, "num_epochs", "an int", None, TypeError)
        passes = as_count(owner, num_epochs, "num_epochs")
        return RowIterator(lambda: map(shape_row, self._next_pass(output_numpy)), passes)

    def _known_columns(
        self, owner: str, argument: str, value: Names, default: tuple[str, ...]
    ) -> tuple[str, ...]:
        names = default if value is None else as_names(owner, argument, value)
        return tuple(checks.one_of(owner, argument, name, self._plan.columns) for name in names)


def _arrays_of(column: blocks.Column) -> Iterator[Any]:
    if isinstance(column, list):  # Its rows may be dicts.
        return (converted(row, np.asarray) for row in column)
    return blocks.rows_of(column)


class RowIterator:
    """An iterator that starts another pass each time it is used after its end."""

    def __init__(self, start_pass: Callable[[], Iterator[Any]], passes: int | None) -> None:
        self._start_pass = start_pass
        self._passes = passes
        self._started = 0
        self._rows: Iterator[Any] | None = None

    def __iter__(self) -> "RowIterator":
        return self

    def __next__(self) -> Any:
        if self._rows is None:
            if self._started == self._passes:
                raise RuntimeError(
                    f"This iterator has made its {self._passes} pass(es). Create another, or "
                    "give a larger 'num_epochs'."
                )
            self._rows = self._start_pass()
            self._started += 1
        try:
            return next(self._rows)
        except StopIteration:
            self._rows = None
            raise

    def get_next(self) -> Any:
        """Return the next row, as `next` does. Programs for MindSpore 1.1 and older call it."""
        return next(self)

    _get_next = get_next
