"""Going through data once, in the order of its source, whatever shuffling it came with."""

import contextlib
import copy
import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from labkit.dataset import order_stages, planner
from labkit.dataset.dataset import Dataset
from labkit.dataset.filters import Filter
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import generators_restored
from labkit.train.data import feeds, loaders
from labkit.train.data.arguments import Receiver
from labkit.train.data.batch import rows_in

_DRAWING_AT_RANDOM, _APART = ("RandomSampler", "WeightedRandomSampler"), 2**30


def numbered_batches(
    owner: str, data: Any, receiver: Receiver, batch_size: int | None
) -> Iterator[tuple[list[Any], Array]]:
    """Yield each batch with its rows' places. Where those cannot be told, rows are counted."""
    feeds.check_batch_size_is_used(owner, batch_size, data)
    with contextlib.ExitStack() as stack:
        stack.enter_context(generators_restored())
        if isinstance(data, Dataset):
            data = _unshuffled(data)
        elif loaders.has_numbered_rows(data):
            data = loaders.once_in_order(data)
        stack.enter_context(loaders.loader_left_as_found(data))
        feed = feeds.as_feed(owner, "data", data, receiver, batch_size, False)
        if feed.is_endless:
            raise ValueError(f"{owner}: 'data' repeats without end. Leave out its repeat().")
        count = 0
        for position, columns in enumerate(feed.batches(0)):
            rows, ids = rows_in(columns), feed.source_rows(0, position)
            yield columns, ids if ids is not None and len(ids) == rows else count + np.arange(rows)
            count += rows
    if not count:
        raise ValueError(f"{owner}: 'data' gave no batches; an iterator can be read only once.")


def _unshuffled(data: Dataset) -> Dataset:
    source, *stages = data._plan.chain()
    # As for a DataLoader, all the rows that such a sampler could draw.
    stages = [each for each in stages if getattr(each, "name", "") not in _DRAWING_AT_RANDOM]
    kept = planner.once_and_in_order(stages)
    last_cut = max((at for at, each in enumerate(kept) if planner.is_a_cut(each)), default=-1)
    for at, stage in enumerate(kept):
        if at > last_cut and isinstance(stage, order_stages.Batch):
            kept[at] = dataclasses.replace(stage, drop_remainder=False)
        elif isinstance(stage, Filter):  # What it notes of this pass is not a training's.
            kept[at] = dataclasses.replace(stage, ordinal=stage.ordinal + _APART)
    if source.shuffles_itself and last_cut < 0:
        source = copy.copy(source)
        source.shuffles_itself = False
    ordered = data._then(planner.rebuilt(source, kept))
    ordered._own_seed = data._own_seed
    return ordered
