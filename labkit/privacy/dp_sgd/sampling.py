"""Poisson sampling: each row joins each batch by a coin of its own."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from torch.utils import data as torch_data

from labkit.core.conversion import sent_ahead, share_array
from labkit.core.tensor import wrap
from labkit.dataset import planner
from labkit.dataset.draws import Draws
from labkit.privacy.data import rows as numbered
from labkit.privacy.dp_sgd.objective import rows_at
from labkit.privacy.dp_sgd.trial import OWNER, TRIED_ROWS, Specimen
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import generators_restored
from labkit.runtime.settings import compute_device
from labkit.train.data import feeds, loaders
from labkit.train.data.feeds import DatasetFeed, Feed, IterableFeed

Draw = Callable[["PoissonFeed"], np.random.Generator]


class PoissonFeed(Feed):
    """It stands in for a plain feed, with as many steps and as many rows in a step on average.

    Args:
        group: How many of the plain feed's batches make a step.
        parts: In how many parts one of those batches is to be computed, to save memory.
        draw: Returns the randomness of the next step.
    """

    is_secret = can_jump = True

    def __init__(self, plain: Feed, group: int, parts: int, draw: Draw) -> None:
        self._source = source = _source_of(plain)
        assert plain.steps is not None
        self.data, self.seed, self.repeats = plain.data, plain.seed, plain.repeats
        self.steps, self._draw = math.ceil(plain.steps / group), draw
        self.usual_rows: int = min(source.batch_size * group, len(source.numbers))
        self.rate = self.usual_rows / len(source.numbers)
        self.most_at_once = math.ceil(source.batch_size / parts) if group * parts > 1 else None
        self.latest: list[Any] = []  # The columns that no step has taken yet.
        self._latest_rows: tuple[tuple[int, int], Array] = (-1, -1), np.empty(0, int)
        self._specimen: Specimen | None = None

    def batches(self, epoch: int) -> Iterator[list[Any]]:
        return self.batches_from(epoch, 0)

    def batches_from(self, epoch: int, first: int) -> Iterator[list[Any]]:
        assert self.steps is not None
        source, count = self._source, len(self._source.numbers)
        for step in range(first, self.steps):
            random = self._draw(self)
            # The same as a coin for each row, in a time that does not grow with the data.
            chosen = np.sort(random.choice(count, random.binomial(count, self.rate), replace=False))
            self._latest_rows = (epoch, step), source.numbers[chosen]
            key = self.seed or 0, epoch, step
            if len(chosen):
                columns = source.read(chosen, key)
            else:
                columns = list(rows_at(self.specimen().together, slice(0)))
            self.latest = list(columns)
            yield columns

    def source_rows(self, epoch: int, position: int) -> Array | None:
        place, rows = self._latest_rows
        return rows if place == (epoch, position) and self._source.keeps_order else None

    def specimen(self) -> Specimen:
        if self._specimen is None:
            places = np.linspace(0, len(self._source.numbers) - 1, TRIED_ROWS).astype(int)
            with generators_restored():
                self._specimen = self._source.specimen(places)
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

    def read(self, positions: Array, key: tuple[int, ...]) -> list[Any]:
        return self._collated(self._plan.reader(Draws(key, key))(positions))

    def specimen(self, positions: Array) -> Specimen:
        block = self._plan.reader(numbered.FIXED_DRAWS)(positions)
        alone = [[column[at : at + 1] for column in block] for at in range(len(positions))]
        return Specimen(self._collated(block), list(map(self._collated, alone)))

    def _collated(self, block: Any) -> list[Any]:
        arrays, device = self._rows.stacked(block), compute_device()
        return self._arrange([wrap(sent_ahead(share_array(each), device)) for each in arrays])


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

    def read(self, positions: Array, key: tuple[int, ...]) -> list[Any]:
        dataset, numbers = self._loader.dataset, self.numbers[positions].tolist()
        is_default = self._loader.collate_fn is torch_data.default_collate
        if is_default and type(dataset) is torch_data.TensorDataset:
            return self._columns(dataset[numbers])
        return self._columns(self._loader.collate_fn([dataset[each] for each in numbers]))

    def specimen(self, positions: Array) -> Specimen:
        items = [self._loader.dataset[each] for each in self.numbers[positions].tolist()]
        alone = [self._columns(self._loader.collate_fn([each])) for each in items]
        return Specimen(self._columns(self._loader.collate_fn(items)), alone)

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
