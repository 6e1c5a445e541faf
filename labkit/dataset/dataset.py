"""The `Dataset` class: the methods that extend a plan."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from labkit.dataset import batch_stages, classes, config, feedback, planner, samplers, splits
from labkit.dataset.arguments import (
    Names,
    as_count,
    as_flag,
    as_names,
    as_processes,
    as_workers,
    distinct_columns,
)
from labkit.dataset.axes import check_channel_order
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.combinations import Concat, Zip
from labkit.dataset.filters import Columns, Filter, placed
from labkit.dataset.map_stage import Map
from labkit.dataset.order_stages import Batch, Part, Repeat, Shuffle, Skip, Take
from labkit.dataset.padding import as_padding
from labkit.dataset.pairs import check_stay_paired
from labkit.dataset.plan import VARYING, Plan
from labkit.dataset.reader import ReadablePlan
from labkit.dataset.text.vocab import Vocab
from labkit.dataset.transform import runs_user_code
from labkit.dataset.transforms import flatten_operations
from labkit.dataset.writer import save_rows
from labkit.runtime import checks, strictness
from labkit.runtime.settings import is_served

PadInfo = Mapping[str, Any] | None


class Dataset(ReadablePlan):
    """Rows with named columns. Each method returns a new dataset, and leaves this one as it is.

    Nothing is read until the dataset is iterated. Each pass shuffles and augments anew; after
    `labkit.set_seed`, passes repeat exactly.

    >>> from labkit.dataset import NumpySlicesDataset
    >>> numbers = NumpySlicesDataset({"x": [1, 2, 3, 4, 5]}, shuffle=False)
    >>> [x.tolist() for (x,) in numbers.map(lambda x: x * 10).batch(2)]
    [[10, 20], [30, 40], [50]]
    """

    _origin: "Dataset | None" = None  # The source dataset that this one was made from.
    _joined_classes: Mapping[str, Any] = {}  # Of a concat.
    _split_rows: Plan | None = None  # If `split` made this one, its rows before any shuffling.
    children: Sequence["Dataset"] = ()  # The datasets that this one was made from.

    def map(
        self,
        operations: Callable[..., Any] | Sequence[Callable[..., Any]],
        input_columns: Names = None,
        output_columns: Names = None,
        column_order: Names | int = None,
        num_parallel_workers: int | None = None,
        python_multiprocessing: bool = True,
        cache: DatasetCache | None = None,
        callbacks: None = None,
        max_rowsize: int | list[int] | None = None,
        offload: bool | None = None,
    ) -> "Dataset":
        """Apply transforms or functions, in order, to NumPy values of the input columns.

        The input defaults to the first column, and the outputs take the inputs' names.
        `column_order` then keeps those columns, in that order. With `num_parallel_workers` above
        1, functions run in that many processes, unless `python_multiprocessing` is False.
        """
        if isinstance(column_order, int):  # The fourth argument can only mean the workers.
            if num_parallel_workers is not None:
                raise TypeError(checks.complaint("map", "column_order", "names", column_order))
            column_order, num_parallel_workers = None, column_order
        check_cache("map", cache)
        checks.unsupported(
            "map", callbacks=callbacks, offload=as_flag("map", "offload", offload) or None
        )
        steps = flatten_operations("map", "operations", operations)
        inputs = self._known_columns("map", "input_columns", input_columns, self._plan.columns[:1])
        outputs = (
            inputs if output_columns is None else as_names("map", "output_columns", output_columns)
        )
        workers = as_processes("map", num_parallel_workers, python_multiprocessing, max_rowsize)
        if num_parallel_workers is None and not any(map(runs_user_code, steps)):
            workers = max(workers, torch.get_num_threads())  # Threads, for large images only.
        plan = Map(self._plan, steps, inputs, outputs, workers)
        distinct_columns("map", plan.columns, "Choose other 'output_columns'.")
        check_channel_order(plan)
        return self._then(plan)._in_order("map", "column_order", column_order)

    def filter(
        self,
        predicate: Callable[..., Any],
        input_columns: Names = None,
        num_parallel_workers: int | None = None,
    ) -> "Dataset":
        """Keep the rows for which `predicate` is true. By default it is given all columns."""
        inputs = self._known_columns("filter", "input_columns", input_columns, self._plan.columns)
        function = checks.function("filter", "predicate", predicate)
        plan = Filter(self._plan, function, inputs, as_workers("filter", num_parallel_workers))
        return self._then(plan)

    def project(self, columns: str | Sequence[str]) -> "Dataset":
        """Keep these columns, in this order."""
        return self._in_order("project", "columns", list(as_names("project", "columns", columns)))

    def rename(
        self, input_columns: str | Sequence[str], output_columns: str | Sequence[str]
    ) -> "Dataset":
        """Give these columns other names, and keep the rest."""
        old = as_names("rename", "input_columns", input_columns)
        self._known_columns("rename", "input_columns", list(old), ())
        new = as_names("rename", "output_columns", output_columns)
        if len(new) != len(old):
            expected = f"{len(old)} name(s), one for each input column"
            raise ValueError(checks.complaint("rename", "output_columns", expected, output_columns))
        names = tuple(new[old.index(name)] if name in old else name for name in self._plan.columns)
        distinct_columns("rename", names, "Choose other 'output_columns'.")
        return self._then(Columns(self._plan, self._plan.columns, names))

    def shuffle(self, buffer_size: int) -> "Dataset":
        """Shuffle within a moving window of that many rows."""
        window = checks.integer("shuffle", "buffer_size", buffer_size, 2)
        return self._then(Shuffle(self._plan, window))

    def batch(
        self,
        batch_size: int | Callable[[batch_stages.BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        per_batch_map: Callable[..., Any] | None = None,
        input_columns: Names = None,
        output_columns: Names = None,
        column_order: Names = None,
        pad_info: PadInfo = None,
        python_multiprocessing: bool = True,
        max_rowsize: int | list[int] | None = None,
    ) -> "Dataset":
        """Stack consecutive rows.

        Args:
            batch_size: A number, or a function from a `BatchInfo` to the size of that batch.
            num_parallel_workers: Processes that run `per_batch_map`. Stacking needs none.
            per_batch_map: Takes a list of rows for each input column (by default, all) and a
                `BatchInfo`, and returns a tuple with the rows of each output column.
            pad_info: As for `padded_batch`. Padding follows `per_batch_map`.
        """
        workers = as_processes("batch", num_parallel_workers, python_multiprocessing, max_rowsize)
        drops = checks.boolean("batch", "drop_remainder", drop_remainder)
        size_of = batch_size if callable(batch_size) else None
        size = VARYING if size_of else checks.integer("batch", "batch_size", batch_size, 1)
        batch_map, columns = None, self._plan.columns
        if per_batch_map is not None:
            inputs = self._known_columns("batch", "input_columns", input_columns, columns)
            named = list(inputs) if output_columns is None else output_columns
            function = checks.function("batch", "per_batch_map", per_batch_map)
            outputs = as_names("batch", "output_columns", named)
            batch_map = batch_stages.BatchMap(function, inputs, outputs, workers)
            columns = placed(columns, columns, inputs, outputs)
            distinct_columns("batch", columns, "Choose other 'output_columns'.")
        elif input_columns is not None or output_columns is not None:
            raise ValueError("batch: 'input_columns' and 'output_columns' need a 'per_batch_map'.")
        padding = None if pad_info is None else as_padding("batch", pad_info, columns)
        plan = Batch(self._plan, size, drops)
        if size_of or batch_map or padding:
            plan = batch_stages.CustomBatch(self._plan, size, drops, size_of, batch_map, padding)
        return self._then(plan)._in_order("batch", "column_order", column_order)

    def padded_batch(
        self,
        batch_size: int | Callable[[batch_stages.BatchInfo], int],
        drop_remainder: bool = False,
        num_parallel_workers: int | None = None,
        pad_info: PadInfo = None,
    ) -> "Dataset":
        """Pad rows at their ends to one shape, and stack them.

        `pad_info` maps a column to `(shape, value)`. A None shape, or a None in it, stands for
        the batch's longest; rows longer than a given length are **cut**. Without `pad_info`, or
        with an empty one, all columns are padded with zeros or empty strings.

        >>> from labkit.dataset import NumpySlicesDataset
        >>> ragged = NumpySlicesDataset({"x": [[1], [2, 3]]}, shuffle=False)
        >>> [x.tolist() for (x,) in ragged.padded_batch(2, pad_info={"x": ([3], -1)})]
        [[[1, -1, -1], [2, 3, -1]]]
        """
        padding = {} if pad_info is None else pad_info
        return self.batch(batch_size, drop_remainder, num_parallel_workers, pad_info=padding)

    def bucket_batch_by_length(
        self,
        column_names: str | Sequence[str],
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        element_length_function: Callable[..., int] | None = None,
        pad_info: PadInfo = None,
        pad_to_bucket_boundary: bool = False,
        drop_remainder: bool = False,
    ) -> "Dataset":
        """Make padded batches of rows of similar length.

        Args:
            column_names: What `element_length_function` is given. Without one, the length is
                that of the one column's first axis.
            bucket_boundaries: Rising lengths, each the first of a new bucket.
            bucket_batch_sizes: One for each bucket, so one more than there are boundaries.
            pad_to_bucket_boundary: Pad each None in the shapes of `pad_info` to the bucket's
                greatest length. No row may then reach the last boundary.
        """
        owner = "bucket_batch_by_length"
        names = as_names(owner, "column_names", column_names)
        is_list = isinstance(column_names, list)
        strictness.insist(is_list, owner, "column_names", "a list", column_names, TypeError)
        if element_length_function is not None:
            checks.function(owner, "element_length_function", element_length_function)
        elif len(names) > 1:
            raise ValueError(f"{owner}: several columns need an 'element_length_function'.")
        boundaries, sizes = batch_stages.as_buckets(owner, bucket_boundaries, bucket_batch_sizes)
        plan = batch_stages.Buckets(
            self._plan,
            sizes[0] if len(set(sizes)) == 1 else VARYING,
            checks.boolean(owner, "drop_remainder", drop_remainder),
            boundaries,
            sizes,
            self._known_columns(owner, "column_names", list(names), ()),
            element_length_function,
            as_padding(owner, {} if pad_info is None else pad_info, self._plan.columns),
            checks.boolean(owner, "pad_to_bucket_boundary", pad_to_bucket_boundary),
        )
        return self._then(plan)

    def repeat(self, count: int | None = None) -> "Dataset":
        """Make each pass go through the rows `count` times; with None or -1, without end."""
        return self._then(Repeat(self._plan, as_count("repeat", count)))

    def take(self, count: int = -1) -> "Dataset":
        """Keep the first rows of each pass; with -1, all."""
        strictness.insist(count is not None, "take", "count", "an int", count, TypeError)
        rows = as_count("take", count)
        return self._then(self._plan if rows is None else Take(self._plan, rows))

    def skip(self, count: int) -> "Dataset":
        """Leave out the first rows of each pass."""
        return self._then(Skip(self._plan, checks.integer("skip", "count", count, 0)))

    def zip(
        self, datasets: "Dataset | Sequence[Dataset]", *, paired: bool | None = None
    ) -> "Dataset":
        """Put other datasets' columns beside this one's, until the shortest ends."""
        return zip_datasets([self, *_as_datasets("zip", datasets)], paired=paired)

    def concat(self, datasets: "Dataset | Sequence[Dataset]") -> "Dataset":
        """Put other datasets' rows after this one's, as `+` does."""
        parts = self, *_as_datasets("concat", datasets)
        dataset = Dataset(Concat([each._plan for each in parts]))
        dataset.children = list(parts)
        if "label" in dataset._plan.columns:
            dataset._joined_classes = classes.joined(each._known_classes() for each in parts)
        return dataset

    def __add__(self, other: "Dataset | Sequence[Dataset]") -> "Dataset":
        return self.concat(other)

    def split(
        self, sizes: Sequence[int] | Sequence[float], randomize: bool = True
    ) -> tuple["Dataset", ...]:
        """Divide the rows into parts that never overlap, by counts or by fractions that sum to 1.

        Which row goes where is settled now. Parts of a shuffled dataset are shuffled too.
        """
        is_random = checks.boolean("split", "randomize", randomize)
        plans = splits.split(self._plan, sizes, is_random, self._draws(0))
        parts = tuple(map(self._then, plans))
        for part in parts:
            part._split_rows = [each for each in part._plan.chain() if isinstance(each, Part)][-1]
        return parts

    def apply(self, apply_func: Callable[["Dataset"], "Dataset"]) -> "Dataset":
        """Return `apply_func(self)`, so that your own steps can stand in a chain of calls."""
        result = checks.function("apply", "apply_func", apply_func)(self)
        if not isinstance(result, Dataset):
            raise TypeError(
                f"apply: 'apply_func' must return a dataset, but gave {checks.describe(result)}."
            )
        return result

    def flat_map(self, func: Callable[[Any], "Dataset"]) -> "Dataset":
        """Read all rows now, and join the datasets that `func` makes of each, a list of arrays."""
        rows = self.create_tuple_iterator(num_epochs=1, output_numpy=True)
        parts = list(map(checks.function("flat_map", "func", func), rows))
        return Dataset(Concat([each._plan for each in _as_datasets("flat_map", parts)]))

    def build_vocab(
        self,
        columns: Names = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Vocab:
        """Return `text.Vocab.from_dataset` of this dataset and these arguments."""
        return Vocab.from_dataset(self, columns, freq_range, top_k, special_tokens, special_first)

    def save(
        self, file_name: str | os.PathLike[str], num_files: int = 1, file_type: str = "mindrecord"
    ) -> None:
        """Write one epoch to new MindRecord files. Only a column's first axis may vary.

        Small types are widened to 32 or 64 bits. In the classic profile, a uint8 vector is bytes.
        """
        checks.one_of("save", "file_type", file_type, ("mindrecord",))
        save_rows(self.create_dict_iterator(num_epochs=1, output_numpy=True), file_name, num_files)

    def use_sampler(self, new_sampler: Any) -> None:
        """Choose the rows of a source, a concat or a part of a split anew, **in place**."""
        source, *stages = self._plan.chain()
        rows = source if self._origin is None else self._split_rows
        if rows is None or not rows.is_indexed:
            raise TypeError(
                "use_sampler: only a source that can be read by position, or a concat or a split "
                "of such, takes a sampler. Call it before any other step."
            )
        kept = [each for each in stages if rows is source and not planner.only_moves_rows(each)]
        chosen = samplers.by_sampler("use_sampler", rows, new_sampler)
        splits.check_shards_agree(chosen)
        self._plan = planner.rebuilt(chosen, kept)

    def add_sampler(self, new_sampler: samplers.Sampler) -> None:
        """Choose among the rows that this dataset gives now, **in place**."""
        checks.instance("add_sampler", "new_sampler", new_sampler, samplers.Sampler)
        if not self._plan.is_indexed:
            raise TypeError("add_sampler: the rows of this dataset cannot be read by position.")
        self._plan = samplers.by_sampler("add_sampler", self._plan, new_sampler)

    def sync_wait(
        self, condition_name: str, num_batch: int = 1, callback: Callable[[Any], Any] | None = None
    ) -> "Dataset":
        """Name a callback for `sync_update`, with which a loop can steer the later steps.

        Without workers, no row is read before it is asked for, so any `num_batch` is kept to.
        """
        return self._then(feedback.waiting(self._plan, condition_name, num_batch, callback))

    def sync_update(
        self, condition_name: str, num_batch: int | None = None, data: Any = None
    ) -> None:
        """Pass `data` to the callback that `sync_wait` was given under that name."""
        feedback.update(self._plan, condition_name, num_batch, data)

    def num_classes(self) -> int | None:
        """Return the number of classes, if the source knows it."""
        return None if self._origin is None else self._origin.num_classes()

    def get_class_indexing(self) -> dict[str, int]:
        """Return each class's label by its name, if the source knows them."""
        if self._origin is None:
            return dict(self._joined_classes)
        return self._origin.get_class_indexing()

    def _known_classes(self) -> classes.Classes:
        return {} if classes.may_be_renumbered(self._plan) else self.get_class_indexing()

    def _then(self, plan: Plan) -> "Dataset":
        dataset = (BatchDataset if isinstance(plan, Batch) else Dataset)(plan)
        dataset.children = [self]
        dataset._origin = self if self._origin is None else self._origin
        return dataset

    def _in_order(self, owner: str, argument: str, columns: Names) -> "Dataset":
        if columns is None:
            return self
        names = self._known_columns(owner, argument, columns, ())
        return self._then(Columns(self._plan, names, names))


class BatchDataset(Dataset):
    """What the methods that make batches return."""

    @functools.cached_property  # Unlike a property, it lets a program set its own.
    def batch_size(self) -> int:
        """The same as `get_batch_size()`."""
        return self.get_batch_size()

    @functools.cached_property
    def drop_remainder(self) -> bool:
        """Whether a last, smaller batch is left out."""
        return [each for each in self._plan.chain() if isinstance(each, Batch)][-1].drop_remainder


def zip_datasets(datasets: Sequence[Dataset], *, paired: bool | None = None) -> Dataset:
    """Put datasets' columns side by side, until the shortest ends.

    Rows stay paired: datasets that shuffle do so alike, and where they cannot, it is an error.
    With `paired=False`, each is shuffled on its own.
    """
    plans = [each._plan for each in _as_datasets("zip", datasets)]
    if len(plans) < 2:
        raise ValueError(checks.complaint("zip", "datasets", "two or more datasets", datasets))
    if paired is None and is_served():  # In MindSpore, only a seed makes them shuffle alike.
        return Dataset(Zip(plans, shares_order=config.get_seed() is not None))
    plan = Zip(plans, shares_order=paired is None or checks.boolean("zip", "paired", paired))
    if plan.shares_order:
        check_stay_paired(plans)
    return Dataset(plan)


def _as_datasets(owner: str, value: Any) -> list[Dataset]:
    given = value if isinstance(value, list | tuple) else [value]
    if not given or not all(isinstance(each, Dataset) for each in given):
        raise TypeError(checks.complaint(owner, "datasets", "a dataset or a list of them", value))
    return list(given)
