"""Samplers: which rows of a source make up a pass, and in what order."""

import itertools
from collections.abc import Iterable, Sequence, Sized
from typing import Any

import numpy as np

from labkit.dataset import arguments
from labkit.dataset.order_stages import Chosen, Shuffle, Take
from labkit.dataset.plan import Plan
from labkit.dataset.sample_stages import Drawn, Shard, UserDrawn
from labkit.dataset.sources import IndexedSource, Source, is_iterable, is_read_once
from labkit.runtime import checks, strictness
from labkit.runtime.dtypes import Array

# A sampler that gives more row numbers is taken to be endless.
MOST_INDICES = 100_000_000


class Sampler:
    """The base of samplers. Yours defines `__iter__`, which yields row numbers for one pass.

    `self.dataset_size` is the number of rows to choose from. Without `__len__`, the sampler is run
    once more, to count. `num_samples` keeps only so many of its rows. Over a source of your own
    it may instead yield int arrays of one length, each of which `__getitem__` then gets whole.

    >>> from labkit.dataset import NumpySlicesDataset
    >>> class Backwards(Sampler):
    ...     def __iter__(self):
    ...         return reversed(range(self.dataset_size))
    >>> [int(x) for (x,) in NumpySlicesDataset([10, 20, 30], sampler=Backwards())]
    [30, 20, 10]
    """

    # On the class, because users' subclasses often do not call `__init__`.
    dataset_size = 0
    num_samples: int | None = None
    child_sampler: "Sampler | None" = None

    def __init__(self, num_samples: int | None = None) -> None:
        self.num_samples = as_sample_count(type(self).__name__, num_samples)

    def add_child(self, sampler: "Sampler") -> None:
        """Choose among the rows that another sampler gives. Call it before making the dataset."""
        checks.instance("add_child", "sampler", sampler, Sampler)
        if self.child_sampler is not None:
            raise RuntimeError("add_child: this sampler has a child already. Add to that child.")
        below: Sampler | None = sampler
        while below is not None:
            if below is self:
                raise ValueError("add_child: a sampler cannot be its own descendant.")
            below = below.child_sampler
        self.child_sampler = sampler

    def get_child(self) -> "Sampler | None":
        """Return the sampler that `add_child` was given, if any."""
        return self.child_sampler

    def get_num_samples(self) -> int | None:
        """Return the smallest `num_samples` of this sampler and those below it, if any has one."""
        below = None if self.child_sampler is None else self.child_sampler.get_num_samples()
        return min(filter(None, (self.num_samples, below)), default=None)

    def _over(self, source: Plan) -> Plan:
        rows = source if self.child_sampler is None else self.child_sampler._over(source)
        return first_rows(self._choose(rows), self.num_samples)

    def _choose(self, rows: Plan) -> Plan:
        if not isinstance(self, Iterable):
            raise TypeError(f"{type(self).__name__} must define __iter__, to yield row numbers.")
        return _iterated(rows, self, self.num_samples or None)


class SequentialSampler(Sampler):
    """The rows in order, from `start_index` on."""

    def __init__(self, start_index: int | None = None, num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        start = 0 if start_index is None else start_index
        self.start_index = checks.integer("SequentialSampler", "start_index", start, 0)

    def _choose(self, rows: Plan) -> Plan:
        if not self.start_index:
            return rows
        checks.integer("SequentialSampler", "start_index", self.start_index, 0, rows.size() - 1)
        return Chosen(rows, np.arange(self.start_index, rows.size()))


class RandomSampler(Sampler):
    """The rows in a new order on each pass; with `replacement`, as many independent draws."""

    def __init__(
        self,
        replacement: bool = False,
        num_samples: int | None = None,
        shuffle: bool | arguments.Shuffle = arguments.Shuffle.GLOBAL,
    ) -> None:
        super().__init__(num_samples)
        self.shuffle = shuffle
        if not _mixes_all("RandomSampler", shuffle):
            raise ValueError("RandomSampler always shuffles. Use a SequentialSampler instead.")
        self.replacement = checks.boolean("RandomSampler", "replacement", replacement)

    def _choose(self, rows: Plan) -> Plan:
        if not self.replacement:
            return Shuffle(rows)
        size = rows.size()
        return Drawn(rows, "RandomSampler", size, lambda random: random.integers(size, size=size))


class DistributedSampler(Sampler):
    """One of `num_shards` equal shares. The first rows come again to fill short shares.

    With `shuffle`, rows are dealt anew on each pass, alike in every process whatever its seed.
    With an `offset` from 0 up, the first row goes to that shard, and no row comes again.

    >>> from labkit.dataset import NumpySlicesDataset
    >>> sampler = DistributedSampler(3, 2, shuffle=False)
    >>> [int(x) for (x,) in NumpySlicesDataset(list(range(10)), sampler=sampler)]
    [2, 5, 8, 1]
    """

    def __init__(
        self,
        num_shards: int,
        shard_id: int,
        shuffle: bool | arguments.Shuffle = True,
        num_samples: int | None = None,
        offset: int = -1,
    ) -> None:
        super().__init__(num_samples)
        owner = "DistributedSampler"
        checks.integer(owner, "num_shards", num_shards)
        checks.integer(owner, "shard_id", shard_id)
        self.num_shards, self.shard_id = as_shard(owner, num_shards, shard_id)
        self.shuffle = _mixes_all(owner, shuffle)
        self.offset = checks.integer(owner, "offset", offset, -1, num_shards)

    def _choose(self, rows: Plan) -> Plan:
        offset = None if self.offset < 0 else self.offset
        if not self.shuffle:
            return Shard(rows, self.num_shards, self.shard_id, offset)
        # The first shuffle deals the rows and is blind to the seed; the second is not.
        return Shuffle(Shard(Shuffle(rows), self.num_shards, self.shard_id, offset))


class SubsetSampler(Sampler):
    """The rows with these numbers, in this order."""

    def __init__(self, indices: Iterable[int], num_samples: int | None = None) -> None:
        super().__init__(num_samples)
        self.indices = _as_indices(type(self).__name__, indices)

    def get_num_samples(self) -> int | None:
        """Return how many rows it gives."""
        return min(len(self.indices), super().get_num_samples() or len(self.indices))

    def _choose(self, rows: Plan) -> Plan:
        return Chosen(rows, _within(type(self).__name__, self.indices, rows.size()))


class SubsetRandomSampler(SubsetSampler):
    """The rows with these numbers, in a new order on each pass."""

    def _choose(self, rows: Plan) -> Plan:
        return Shuffle(super()._choose(rows))


class WeightedRandomSampler(Sampler):
    """Rows drawn in proportion to their weights. Rows beyond the last weight are never drawn.

    A pass has as many draws as the source has rows, or `num_samples` if that is fewer. Without
    `replacement`, rows of weight 0 come last.
    """

    def __init__(
        self, weights: Sequence[float], num_samples: int | None = None, replacement: bool = True
    ) -> None:
        super().__init__(num_samples)
        owner = "WeightedRandomSampler"
        self.replacement = checks.boolean(owner, "replacement", replacement)
        is_list = isinstance(weights, list) or np.isscalar(weights)
        strictness.insist(is_list, owner, "weights", "a list", weights, TypeError)
        given = np.atleast_1d(np.asarray(weights))
        if given.dtype.kind not in "iuf" or given.ndim != 1:
            raise TypeError(checks.complaint(owner, "weights", "a list of numbers", weights))
        if not (np.isfinite(given).all() and (given >= 0).all() and given.any()):
            expected = "finite, at least 0, and not all 0"
            raise ValueError(checks.complaint(owner, "weights", expected, weights))
        self.weights = given.astype(np.float64)

    def _choose(self, rows: Plan) -> Plan:
        owner, weights = "WeightedRandomSampler", self.weights / self.weights.max()
        count = min(rows.size(), self.num_samples or rows.size())
        if len(weights) > rows.size():
            raise ValueError(f"{owner}: got {len(weights)} weights for {rows.size()} rows.")
        if self.replacement:
            shares = weights / weights.sum()
            return Drawn(
                rows, owner, count, lambda random: random.choice(len(shares), count, p=shares)
            )
        if len(weights) < count:
            raise ValueError(
                f"{owner}: {count} draws without replacement need as many weights, but got "
                f"{len(weights)}. Give a weight for each row, or a smaller 'num_samples'."
            )

        def race(random: np.random.Generator) -> Array:
            # Each row arrives after an exponential wait, at the rate of its weight.
            with np.errstate(divide="ignore"):
                return np.argsort(random.exponential(size=len(weights)) / weights)[:count]

        return Drawn(rows, owner, count, race)


class PKSampler(Sampler):
    """`num_val` random rows of each class, class after class. A smaller class repeats its rows.

    With `shuffle`, the classes come in random order. `class_column` must be a column that the
    source holds in memory, such as a label.
    """

    def __init__(
        self,
        num_val: int,
        num_class: None = None,
        shuffle: bool = False,
        class_column: str = "label",
        num_samples: int | None = None,
    ) -> None:
        super().__init__(num_samples)
        checks.unsupported("PKSampler", num_class=num_class)
        self.num_val = checks.integer("PKSampler", "num_val", num_val, 1)
        self.shuffle = checks.boolean("PKSampler", "shuffle", shuffle)
        self.class_column = checks.instance("PKSampler", "class_column", class_column, str)

    def _choose(self, rows: Plan) -> Plan:
        if not isinstance(rows, Source):
            raise ValueError(
                "PKSampler: it needs a source's own rows, so it cannot have a child or follow a "
                "split. Make it the other sampler's child."
            )
        labels = rows.labels(
            checks.one_of("PKSampler", "class_column", self.class_column, rows.columns)
        )
        _, counts = np.unique(labels, return_counts=True)
        ends = np.cumsum(counts)
        classes, each = np.split(np.argsort(labels, kind="stable"), ends)[:-1], self.num_val
        shuffles_classes = self.shuffle

        def draw(random: np.random.Generator) -> Array:
            picks = np.array([np.resize(random.permutation(own), each) for own in classes], int)
            return (random.permutation(picks) if shuffles_classes else picks).ravel()

        return Drawn(rows, "PKSampler", len(classes) * each, draw)


def by_sampler(owner: str, source: Plan, sampler: Any) -> Plan:
    """Put a sampler, a list of row numbers or any iterable of them over a source."""
    if isinstance(sampler, Sampler):
        return sampler._over(source)
    is_fixed = isinstance(sampler, Sequence) or hasattr(sampler, "__array__")
    if is_fixed or is_read_once(sampler) or not is_iterable(sampler):
        origin = f"{owner}: 'sampler'"
        return Chosen(source, _within(origin, _as_indices(origin, sampler), source.size()))
    return _iterated(source, sampler, None)


def first_rows(plan: Plan, count: int | None) -> Plan:
    """As in MindSpore, a count of 0 keeps all."""
    return Take(plan, count) if count else plan


def as_sample_count(owner: str, value: int | None) -> int | None:
    return None if value is None else checks.integer(owner, "num_samples", value, 0)


def as_shard(owner: str, num_shards: int | None, shard_id: int | None) -> tuple[int, int]:
    if num_shards is None or shard_id is None:
        raise RuntimeError(f"{owner}: give both 'num_shards' and 'shard_id', or neither.")
    shards = checks.integer(owner, "num_shards", num_shards, 1)
    return shards, checks.integer(owner, "shard_id", shard_id, 0, shards - 1)


def _mixes_all(owner: str, shuffle: object) -> bool:
    mode = arguments.as_shuffle(owner, shuffle)
    if mode in (arguments.Shuffle.FILES, arguments.Shuffle.INFILE):
        raise ValueError(f"{owner} knows no files. Give shuffle={mode!r} to the dataset instead.")
    return mode is arguments.Shuffle.GLOBAL


def _iterated(rows: Plan, sampler: Iterable[int], limit: int | None) -> Plan:
    name, size = type(sampler).__name__, rows.size()

    def tell_size() -> None:  # Each time, because one sampler may serve several datasets.
        if isinstance(sampler, Sampler):
            sampler.dataset_size = size

    def draw() -> Array:
        tell_size()
        given = itertools.islice(sampler, limit)
        first = list(itertools.islice(given, 1))
        values = itertools.chain(first, given)
        if isinstance(rows, IndexedSource) and first and np.ndim(first[0]) == 1:
            return _as_index_arrays(name, values)
        return _within(name, _as_indices(name, values), size)

    tell_size()
    count = len(sampler) if isinstance(sampler, Sized) else len(draw())
    return UserDrawn(rows, name, min(count, limit or count), draw)


def _as_indices(origin: str, values: Any) -> Array:
    def whole_number(value: Any) -> int:
        if getattr(value, "shape", None) == ():
            value = value.item()
        if not checks.is_int(value):
            raise TypeError(
                f"{origin} must give row numbers, as ints, but gave {checks.describe(value)}."
            )
        return int(value)

    if hasattr(values, "__array__"):
        values = np.asarray(values).tolist()
    given = values if is_iterable(values) and not isinstance(values, str) else [values]
    limited = itertools.islice(given, MOST_INDICES + 1)
    indices = np.fromiter((v if type(v) is int else whole_number(v) for v in limited), np.int64)
    _check_ends(origin, len(indices))
    return indices


def _check_ends(origin: str, count: int) -> None:
    if count > MOST_INDICES:
        raise ValueError(
            f"{origin} gave over {MOST_INDICES:,} row numbers. It must end after one pass."
        )


def _as_index_arrays(origin: str, values: Iterable[Any]) -> Array:
    """Stack the arrays. Only the source knows what they mean, so their range goes unchecked."""
    arrays: list[Array] = []
    for value in values:
        array = np.array(value)
        if array.dtype.kind not in "iu" or (arrays and array.shape != arrays[0].shape):
            raise TypeError(
                f"{origin} must give row numbers, or int arrays of one length, but gave "
                f"{checks.describe(value)}."
            )
        arrays.append(array)
        if not array.size:
            raise ValueError(f"{origin} gave an empty array of row numbers.")
        _check_ends(origin, len(arrays) * array.size)
    return np.stack(arrays)


def _within(origin: str, indices: Array, size: int) -> Array:
    if len(outside := indices[(indices < 0) | (indices >= size)]):
        raise ValueError(
            f"{origin} asks for row {outside[0]}, but there are {size} rows, numbered from 0."
        )
    return indices
