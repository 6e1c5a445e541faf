"""The `Dataset` class: the methods that extend a plan, and those that read it."""

import contextlib
import secrets
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from labkit.dataset import blocks, planner
from labkit.dataset.draws import Draws, generator
from labkit.dataset.mapping import Map
from labkit.dataset.ordering import Batch, Part, Repeat, Shuffle, Take
from labkit.dataset.plan import Plan
from labkit.dataset.sources import StreamSource
from labkit.dataset.transforms import flatten_operations
from labkit.runtime import checks, seeds
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import compute_device

Names = str | Sequence[str] | None


class Dataset:
    """Rows with named columns. Each method returns a new dataset, and leaves this one as it is.

    Nothing is read until the dataset is iterated. Each pass shuffles and augments anew; after
    `labkit.set_seed`, passes repeat exactly.

    >>> from labkit.dataset import NumpySlicesDataset
    >>> numbers = NumpySlicesDataset({"x": [1, 2, 3, 4, 5]}, shuffle=False)
    >>> [x.tolist() for (x,) in numbers.map(lambda x: x * 10).batch(2)]
    [[10, 20], [30, 40], [50]]
    """

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._own_seed = secrets.randbits(64)  # Stands in until `set_seed` is called.
        self._seeding = seeds.latest_seeding()
        self._passes = 0

    def map(
        self,
        operations: Callable[..., Any] | Sequence[Callable[..., Any]],
        input_columns: Names = None,
        output_columns: Names = None,
        num_parallel_workers: int | None = None,
    ) -> "Dataset":
        """Apply transforms or functions, in order, to NumPy values of the input columns.

        The input defaults to the first column, and the outputs take the inputs' names. With
        `num_parallel_workers` above 1, functions run in that many processes.
        """
        steps = flatten_operations("map", "operations", operations)
        inputs = self._known_columns("map", "input_columns", input_columns, self._plan.columns[:1])
        outputs = (
            inputs if output_columns is None else as_names("map", "output_columns", output_columns)
        )
        plan = Map(self._plan, steps, inputs, outputs, as_workers("map", num_parallel_workers))
        if len(set(plan.columns)) < len(plan.columns):
            raise ValueError(f"map: 'output_columns' would repeat a name: {list(plan.columns)}.")
        plan.warn_of_slips()
        return Dataset(plan)

    def shuffle(self, buffer_size: int) -> "Dataset":
        """Shuffle within a moving window of that many rows."""
        return Dataset(
            Shuffle(self._plan, checks.integer("shuffle", "buffer_size", buffer_size, 2))
        )

    def batch(
        self, batch_size: int, drop_remainder: bool = False, num_parallel_workers: int | None = None
    ) -> "Dataset":
        """Stack consecutive rows. That is a reshape, which needs no workers."""
        as_workers("batch", num_parallel_workers)
        size = checks.integer("batch", "batch_size", batch_size, 1)
        return Dataset(
            Batch(self._plan, size, checks.boolean("batch", "drop_remainder", drop_remainder))
        )

    def repeat(self, count: int | None = None) -> "Dataset":
        """Make each pass go through the rows `count` times; with None or -1, without end."""
        return Dataset(Repeat(self._plan, _as_count("repeat", count)))

    def take(self, count: int = -1) -> "Dataset":
        """Keep the first rows of each pass; with -1, all."""
        rows = _as_count("take", count)
        return Dataset(self._plan if rows is None else Take(self._plan, rows))

    def split(
        self, sizes: Sequence[int] | Sequence[float], randomize: bool = True
    ) -> tuple["Dataset", ...]:
        """Divide the rows into parts that never overlap, by counts or by fractions that sum to 1.

        Which row goes where is settled now. Parts of a shuffled dataset are shuffled too.
        """
        if self._plan.is_endless:
            raise RuntimeError("split: the dataset repeats without end. Split it before repeat().")
        total = self.get_dataset_size()
        counts = _split_counts(sizes, total)
        order = self._draws(0).order
        positions = np.arange(total)
        if checks.boolean("split", "randomize", randomize):
            generator(order, self._plan.depth + 1).shuffle(positions)
        parts: list[Plan] = [
            Part(self._plan, np.sort(members), order)
            for members in np.split(positions, np.cumsum(counts)[:-1])
        ]
        source, *stages = self._plan.chain()
        if isinstance(source, StreamSource) and not source.starts_alike():
            warnings.warn(
                "split: the source gives other rows on each pass. If it shuffles them, the parts "
                "will overlap; let the dataset shuffle instead.",
                stacklevel=2,
            )
        if windows := [stage.window for stage in stages if isinstance(stage, Shuffle)]:
            widest = None if None in windows else max(filter(None, windows))
            parts = [Shuffle(part, widest) for part in parts]
        return tuple(map(Dataset, parts))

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
        return list(self._plan.columns)

    def get_batch_size(self) -> int:
        sizes = [stage.batch_size for stage in self._plan.chain() if isinstance(stage, Batch)]
        return sizes[-1] if sizes else 1

    def get_repeat_count(self) -> int:
        counts = [stage.count or -1 for stage in self._plan.chain() if isinstance(stage, Repeat)]
        return counts[-1] if counts else 1

    def output_shapes(self) -> list[list[int]]:
        """Return the shape of each column of the first row."""
        return [list(value.shape) for value in self._first_row()]

    def output_types(self) -> list[np.dtype[Any]]:
        return [value.dtype for value in self._first_row()]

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
        return any(isinstance(stage, Batch) for stage in self._plan.chain())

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
        seed = seeds.get_seed()
        key = (self._own_seed if seed is None else seed, epoch)
        # Unless labkit is seeded, users' own seeding of NumPy holds, where it can: in this process.
        return Draws(key, key, seeds_user_code=seed is not None or self._plan.workers > 1)

    def _next_pass(self, output_numpy: bool) -> Iterator[Sequence[Any]]:
        if self._seeding is not seeds.latest_seeding():
            self._seeding, self._passes = seeds.latest_seeding(), 0
        draws = self._draws(self._passes)
        self._passes += 1
        if output_numpy:
            for block in planner.run(self._plan, draws):
                yield from zip(*map(blocks.rows_of, block), strict=True)
        else:
            yield from planner.device_rows(self._plan, draws, compute_device())

    def _first_row(self) -> list[Array]:
        block = next(self._plan.blocks(self._draws(0), 1), ())
        return [next(blocks.rows_of(column)) for column in block]

    def _iterator(
        self,
        owner: str,
        shape_row: Callable[[Sequence[Any]], Any],
        num_epochs: int,
        output_numpy: bool,
        do_copy: bool,
    ) -> "RowIterator":
        checks.boolean(owner, "output_numpy", output_numpy)
        checks.boolean(owner, "do_copy", do_copy)
        passes = _as_count(owner, num_epochs, "num_epochs")
        return RowIterator(lambda: map(shape_row, self._next_pass(output_numpy)), passes)

    def _known_columns(
        self, owner: str, argument: str, value: Names, default: tuple[str, ...]
    ) -> tuple[str, ...]:
        names = default if value is None else as_names(owner, argument, value)
        return tuple(checks.one_of(owner, argument, name, self._plan.columns) for name in names)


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


def as_names(owner: str, argument: str, value: Any) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise TypeError(checks.complaint(owner, argument, "a column name or a list of them", value))
    if not names or not all(names) or len(set(names)) < len(names):
        raise ValueError(checks.complaint(owner, argument, "distinct, non-empty names", value))
    return tuple(names)


def as_workers(owner: str, value: int | None) -> int:
    return 1 if value is None else checks.integer(owner, "num_parallel_workers", value, 1)


def _as_count(owner: str, value: int | None, argument: str = "count") -> int | None:
    """Return a positive count, or None for no limit."""
    if value is None or checks.integer(owner, argument, value) == -1:
        return None
    if value < 1:
        raise ValueError(checks.complaint(owner, argument, "at least 1, or -1 for no limit", value))
    return int(value)


def _split_counts(sizes: Any, total: int) -> list[int]:
    if not isinstance(sizes, list | tuple) or not sizes:
        raise TypeError(checks.complaint("split", "sizes", "a list of counts or fractions", sizes))
    if all(map(checks.is_int, sizes)):
        counts = [checks.integer("split", "sizes", size, 1) for size in sizes]
        if sum(counts) != total:
            raise RuntimeError(
                f"split: 'sizes' must sum to the dataset's {total} rows, but sum to {sum(counts)}."
            )
        return counts
    fractions = [checks.number("split", "sizes", size, above=0, maximum=1) for size in sizes]
    if abs(sum(fractions) - 1) > 1e-5:
        raise ValueError(checks.complaint("split", "sizes", "fractions that sum to 1", sizes))
    counts = [round(fraction * total) for fraction in fractions]
    # What rounding lost or gained is settled with the first part that can bear it.
    difference = total - sum(counts)
    settled = next((i for i, count in enumerate(counts) if count + difference > 0), None)
    if min(counts) == 0 or settled is None:
        raise RuntimeError(f"split: {total} rows in the shares {sizes} would leave a part empty.")
    counts[settled] += difference
    return counts
