"""Torch's DataLoaders: their generators and workers, and which rows their batches hold."""

import collections
import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils import data

from labkit.core.state import Generators, Holdings, TrainState
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import generators_restored
from labkit.runtime.torch_internals import pytree, set_index_sampler, set_workers, workers_of

_ROWS_TRIED = 16


class _NotedSampler:
    """Stands in for a batch sampler. A loader's workers draw from it ahead of the loop."""

    def __init__(self, sampler: Any) -> None:
        self._sampler = sampler
        self.drawn: collections.deque[Any] = collections.deque()

    def __iter__(self) -> Iterator[Any]:
        self.drawn.clear()
        return map(self._note, iter(self._sampler))

    def __len__(self) -> int:
        return len(self._sampler)

    def _note(self, positions: Any) -> Any:
        self.drawn.append(positions)
        return positions


def has_numbered_rows(loader: Any) -> bool:
    """Tell a DataLoader that makes its batches of a dataset's items, in its sampler's order."""
    return (
        isinstance(loader, data.DataLoader)
        and type(loader).__iter__ is data.DataLoader.__iter__
        and not isinstance(loader.dataset, data.IterableDataset)
        and loader.batch_sampler is not None
        and loader.in_order
    )


def with_rows(batches: Iterable[Any]) -> Iterator[tuple[Any, Array | None]]:
    """Yield each batch with its rows' places in a DataLoader's dataset, or else with None."""
    if not has_numbered_rows(batches):
        yield from zip(batches, itertools.repeat(None))
        return
    assert isinstance(batches, data.DataLoader)
    sampler = _NotedSampler(own := batches.batch_sampler)
    set_index_sampler(batches, sampler)
    try:
        opened = iter(batches)
    finally:
        set_index_sampler(batches, own)
    for batch in opened:
        drawn = sampler.drawn.popleft() if sampler.drawn else None
        is_plain = isinstance(drawn, list) and drawn and isinstance(drawn[0], int | np.integer)
        yield batch, np.array(drawn) if is_plain else None


def collates_in_order(loader: Any) -> bool:
    """Tell whether a batch has its rows as they were drawn. For packed sequences many sort them."""
    if loader.collate_fn is data.default_collate:
        return True
    with loader_left_as_found(loader):
        count = len(loader.dataset)
        items = [loader.dataset[at] for at in range(0, count, max(count // _ROWS_TRIED, 1))]
        batches = []
        for order in (items, items[::-1]):
            with generators_restored():
                leaves = pytree.tree_leaves(loader.collate_fn(list(order)))
            batches.append([e for e in leaves if torch.is_tensor(e) and e.shape == (len(items),)])
    pairs = zip(*batches, strict=False)
    return all(torch.equal(one, other.flip(0)) for one, other in pairs if _is_of_rows(one))


def _is_of_rows(column: torch.Tensor) -> bool:
    """Offsets into joined rows start at 0 and rise, in whichever order the rows are."""
    return bool(column[0] != 0 or (column.cpu().double().diff() <= 0).any())


def sampled_positions(loader: data.DataLoader[Any]) -> Array:
    batches: Any = loader.batch_sampler
    sampler = getattr(batches, "sampler", None)
    if isinstance(sampler, data.SubsetRandomSampler):
        return np.asarray(sampler.indices, int)
    if isinstance(sampler, data.WeightedRandomSampler):
        return np.flatnonzero(sampler.weights.numpy())
    if isinstance(sampler, data.RandomSampler):
        return np.arange(len(loader.dataset))  # type: ignore[arg-type]
    return np.unique(np.fromiter(itertools.chain.from_iterable(batches), int))


def once_in_order(loader: data.DataLoader[Any]) -> data.DataLoader[Any]:
    """Return a loader that gives each row which this one can draw, in the dataset's order."""
    size = loader.batch_size or getattr(loader.batch_sampler, "batch_size", None)
    with loader_left_as_found(loader):
        positions = sampled_positions(loader)
        size = size or len(next(iter(loader.batch_sampler or ()), [0]))
    return data.DataLoader(
        loader.dataset,
        size if collates_in_order(loader) else 1,
        sampler=np.unique(positions).tolist(),
        num_workers=loader.num_workers,
        collate_fn=loader.collate_fn,
        worker_init_fn=loader.worker_init_fn,
        multiprocessing_context=loader.multiprocessing_context,
    )


def generators_of(loader: Any) -> list[torch.Generator]:
    """A DataLoader may shuffle with a generator of its own."""
    if not isinstance(loader, data.DataLoader):
        return []
    holders = loader, loader.sampler, getattr(loader.batch_sampler, "sampler", None)
    found = (getattr(holder, "generator", None) for holder in holders)
    return [each for each in found if isinstance(each, torch.Generator)]


@contextlib.contextmanager
def loader_left_as_found(loader: Any) -> Iterator[None]:
    """Read a DataLoader with new workers, and put back its own and its generators."""
    if not isinstance(loader, data.DataLoader):
        yield
        return
    workers = workers_of(loader)
    set_workers(loader, None)
    try:
        datasets = loader.dataset, getattr(loader.dataset, "dataset", None)  # Within a Subset.
        generators = Generators(generators_of(loader))
        with TrainState(generators=generators, holdings=Holdings(datasets)).kept():
            yield
    finally:
        set_workers(loader, workers)
