"""Poisson sampling: each row joins each batch by a coin of its own."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from torch.utils import data as torch_data

from labkit.core.conversion import share_array
from labkit.core.tensor import wrap
from labkit.dataset import blocks, planner
from labkit.dataset.draws import Draws
from labkit.privacy.data import rows as numbered
from labkit.privacy.dp_sgd.collation import Drawn, padding_of
from labkit.privacy.dp_sgd.objective import Columns, rows_at
from labkit.privacy.dp_sgd.trial import OWNER, TRIED_ROWS
from labkit.runtime.devices import sent
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import generators_restored
from labkit.runtime.settings import compute_device
from labkit.train.data import feeds, loaders
from labkit.train.data.feeds import DatasetFeed, Feed, IterableFeed


class PoissonFeed(Feed):
    """It stands in for a plain feed, with as many steps and as many rows in a step on average.

    Args:
        group: How many of the plain feed's batches make a step.
        parts: In how many parts one of those batches is to be computed, to save memory.
        random: Returns the randomness of the next step.
        on_drawn: Is called once a batch is ready, and before any callback has seen it.
    """

    is_secret = can_jump = True

    def __init__(
        self,
        plain: Feed,
        group: int,
        parts: int,
        random: Callable[[], np.random.Generator],
        on_drawn: Callable[["PoissonFeed"], None],
    ) -> None:
        self._source = source = _source_of(plain)
        assert plain.steps is not None
        self.data, self.seed, self.repeats = plain.data, plain.seed, plain.repeats
        self.steps = math.ceil(plain.steps / group)
        self._random, self._on_drawn = random, on_drawn
        self.rows = len(source.numbers)
        self.usual_rows: int = min(source.batch_size * group, self.rows)
        self.rate = self.usual_rows / self.rows
        self.most_at_once = math.ceil(source.batch_size / parts) if group * parts > 1 else None
        self.latest: Drawn | None = None  # Until a step has taken it.
        self._latest_rows: tuple[tuple[int, int], Array] = (-1, -1), np.empty(0, int)
        self._specimen: Columns | None = None

    def batches(self, epoch: int) -> Iterator[list[Any]]:
        return self.batches_from(epoch, 0)

    def batches_from(self, epoch: int, first: int) -> Iterator[list[Any]]:
        assert self.steps is not None
        source, count = self._source, self.rows
        for step in range(first, self.steps):
            random = self._random()
            # The same as a coin for each row, in a time that does not grow with the data.
            chosen = np.sort(random.choice(count, random.binomial(count, self.rate), replace=False))
            self._latest_rows = (epoch, step), source.numbers[chosen]
            key = self.seed or 0, epoch, step
            if len(chosen):
                self.latest = source.read(chosen, Draws(key, key))
            else:
                self.latest = Drawn(list(rows_at(self.specimen(), slice(0))))
            self._on_drawn(self)
            yield list(self.latest.columns)

    def source_rows(self, epoch: int, position: int) -> Array | None:
        place, rows = self._latest_rows
        return rows if place == (epoch, position) and self._source.keeps_order else None

    def specimen(self) -> Columns:
        if self._specimen is None:
            places = np.linspace(0, self.rows - 1, TRIED_ROWS).astype(int)
            with generators_restored():
                self._specimen = self._source.read(places, numbered.FIXED_DRAWS).columns
        return self._specimen


class _DatasetRows:
    keeps_order = True

    def __init__(self, feed: DatasetFeed) -> None:
        rows = numbered.rows_in_place(feed.data)
        if rows is None or rows.batch_size is None or feed.is_endless:
            raise _not_by_row(
                "this dataset is a stream, makes its own batches, or has a step other than map, "
                "shuffle, split, take, repeat and batch"
            )
        if rows.changes_each_pass or rows.has_copies:
            raise _not_by_row("a sampler, or a cut after a shuffle, chooses this dataset's rows")
        self.numbers, self.batch_size, self._rows = rows.numbers, rows.batch_size, rows
        self._plan, self._arrange = planner.merge_maps(rows.transformed), feed.arrange

    def read(self, positions: Array, draws: Draws) -> Drawn:
        block, padding = self._plan.reader(draws)(positions), np.zeros(len(positions), int)
        for name, column in zip(self._plan.columns, block, strict=True):
            pad = self._rows.padding.get(name)
            if pad is not None and None in (pad.shape or [None]):
                sizes = np.array([each.size for each in blocks.rows_of(column)])
                padding += sizes.max() - sizes

        def joined(rows: Sequence[int]) -> Columns:
            return self._collated(blocks.select(block, np.array(rows)))

        return Drawn(self._collated(block), padding, joined)

    def _collated(self, block: Any) -> list[Any]:
        arrays, device = self._rows.stacked(block), compute_device()
        return self._arrange([wrap(sent(share_array(each), device)) for each in arrays])


class _LoaderRows:
    def __init__(self, feed: IterableFeed) -> None:
        self._loader = loader = feed.data
        if not loaders.has_numbered_rows(loader):
            raise _not_by_row("this data comes in ready-made batches")
        sampler = getattr(loader.batch_sampler, "sampler", None)
        kinds = (
            torch_data.RandomSampler,
            torch_data.SequentialSampler,
            torch_data.SubsetRandomSampler,
        )
        is_plain = type(loader.batch_sampler) is torch_data.BatchSampler and type(sampler) in kinds
        self.numbers = np.unique(loaders.sampled_positions(loader)) if is_plain else np.empty(0)
        if not is_plain or len(self.numbers) != len(sampler):  # type: ignore[arg-type]
            raise _not_by_row("this DataLoader's sampler would be ignored")
        self.batch_size, self._receiver = loader.batch_sampler.batch_size, feed._receiver
        self.keeps_order = loaders.collates_in_order(loader)
        self._narrow = feeds.computes_in_single_precision(self._receiver.callee)
        if loader.num_workers:
            warnings.warn(
                f"{OWNER} reads the rows in this process, and starts none of the loader's workers.",
                stacklevel=1,
            )

    def read(self, positions: Array, draws: Draws) -> Drawn:
        dataset, numbers = self._loader.dataset, self.numbers[positions].tolist()
        collate = self._loader.collate_fn
        if collate is torch_data.default_collate and type(dataset) is torch_data.TensorDataset:
            return Drawn(self._columns(dataset[numbers]))
        items = [dataset[each] for each in numbers]
        if collate is torch_data.default_collate:
            return Drawn(self._columns(collate(items)))

        def joined(rows: Sequence[int]) -> list[Any]:
            # Copies, since a `collate_fn` may take its items apart.
            return self._columns(collate([copy.copy(items[n]) for n in rows]))

        columns = joined(rows := range(len(items)))
        return Drawn(columns, padding_of(columns, [joined([each]) for each in rows]), joined)

    def _columns(self, batch: Any) -> list[Any]:
        columns = self._receiver.columns("Model", batch)
        return [feeds.as_input(column, self._narrow) for column in columns]


def _source_of(feed: Feed) -> _DatasetRows | _LoaderRows:
    if isinstance(feed, DatasetFeed):
        return _DatasetRows(feed)
    if isinstance(feed, IterableFeed):
        return _LoaderRows(feed)
    raise _not_by_row("this data comes in ready-made batches")


def _not_by_row(why: str) -> ValueError:
    return ValueError(
        f"{OWNER} draws each batch itself, row by row, but {why}. Give arrays such as (x, y), a "
        "Dataset whose source can be indexed, or a DataLoader with a batch_size and no sampler."
    )
