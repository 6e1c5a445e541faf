"""The arguments with which every source chooses and orders its rows."""

from typing import Any

import numpy as np

from labkit.dataset import order_stages, samplers
from labkit.dataset.arguments import Shuffle, as_shuffle
from labkit.dataset.plan import Plan
from labkit.dataset.sample_stages import Drawn, Shard
from labkit.dataset.sources import Source
from labkit.runtime.dtypes import Array
from labkit.runtime.pitfalls import refuse

# The rows that `Shuffle.GLOBAL` mixes at a time, where they can only be streamed.
STREAM_WINDOW = 10_000


def sampled(
    source: Source,
    shuffle: bool | Shuffle | None,
    num_samples: int | None,
    sampler: Any = None,
    num_shards: int | None = None,
    shard_id: int | None = None,
) -> Plan:
    """Apply the arguments with which all sources choose and order their rows.

    An indexed source with `file_sizes` takes every `Shuffle` mode, and its shards are runs of
    rows. A stream is shuffled only by `Shuffle.GLOBAL`, within a window.
    """
    count = samplers.as_sample_count(source.name, num_samples)
    is_sharded = num_shards is not None or shard_id is not None
    if sampler is not None:
        _check_sampler_is_alone(source, sampler, shuffle, count, is_sharded)
        return samplers.first_rows(samplers.by_sampler(source.name, source, sampler), count)
    mode = as_shuffle(source.name, source.is_indexed if shuffle is None else shuffle)
    if not source.is_indexed and mode is not Shuffle.FALSE and shuffle is not Shuffle.GLOBAL:
        refuse(
            f"{source.name}: the rows would keep their order, because shuffle={shuffle} needs a "
            "source with __getitem__ and __len__. For a stream, leave 'shuffle' out, and use "
            "dataset.shuffle(buffer_size)."
        )
        mode = Shuffle.FALSE
    plan = _shuffled(source, mode)
    if is_sharded:
        shards, number = samplers.as_shard(source.name, num_shards, shard_id)
        is_one_run = source.is_indexed and source.file_sizes is not None
        plan = Shard(plan, shards, number, is_one_run=is_one_run)
        if mode is Shuffle.GLOBAL:  # Dealing the rows is blind to the seed; their order is not.
            plan = order_stages.Shuffle(plan, None if source.is_indexed else STREAM_WINDOW)
    return samplers.first_rows(plan, count)


def _check_sampler_is_alone(
    source: Source, sampler: Any, shuffle: object, count: int | None, is_sharded: bool
) -> None:
    owner, is_class = source.name, isinstance(sampler, samplers.Sampler)
    if not source.is_indexed:
        raise ValueError(f"{owner}: 'sampler' needs a source with __getitem__ and __len__.")
    conflict = f"{owner}: the sampler sets the order, so leave 'shuffle' out."
    if is_class and shuffle is not None:
        raise RuntimeError(conflict)
    if shuffle not in (None, False, Shuffle.FALSE):  # MindSpore accepts it with an iterable.
        refuse(conflict, RuntimeError)
    if is_sharded:
        raise RuntimeError(
            f"{owner}: 'sampler' cannot go with 'num_shards' and 'shard_id'. Make your sampler "
            "the child of a DistributedSampler."
        )
    if is_class and count is not None:
        raise ValueError(f"{owner}: give 'num_samples' to the sampler instead.")


def _shuffled(source: Source, mode: Shuffle) -> Plan:
    if mode is Shuffle.FALSE:
        return source
    if mode is Shuffle.GLOBAL:
        return order_stages.Shuffle(source, None if source.is_indexed else STREAM_WINDOW)
    if source.file_sizes is None:
        raise ValueError(f"{source.name}: 'shuffle' must be True or False, but got {mode!r}.")
    ends = np.cumsum(source.file_sizes)

    def draw(random: np.random.Generator) -> Array:
        files = np.split(np.arange(ends[-1]), ends[:-1])
        if mode is Shuffle.FILES:
            return np.concatenate([files[number] for number in random.permutation(len(files))])
        return np.concatenate([random.permutation(rows) for rows in files])

    return Drawn(source, f"shuffle({mode})", source.size(), draw)
