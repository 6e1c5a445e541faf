"""Which rows of its sources a plan holds, found by running its stages over row numbers."""

import dataclasses
import itertools
import zlib
from collections.abc import Callable, Sequence

import numpy as np

from labkit.dataset import blocks, planner
from labkit.dataset.batch_stages import CustomBatch
from labkit.dataset.combinations import Concat, Zip
from labkit.dataset.draws import ANY_DRAWS, COUNTING_DRAWS, Draws
from labkit.dataset.filters import Columns, Filter
from labkit.dataset.identity import identity_of
from labkit.dataset.map_stage import Map
from labkit.dataset.order_stages import Batch, Part, Repeat, Shuffle, Skip, Take
from labkit.dataset.pairs import mixes
from labkit.dataset.plan import Plan, Reordering, Stage
from labkit.dataset.sample_stages import Drawn, UserDrawn
from labkit.dataset.sources import ArraySource, IndexedSource, StreamSource
from labkit.runtime.dtypes import Array

_ROW_BITS = 32  # A row's number has its source's key above these.
_PASSES_COMPARED = 4
_ROWS_SAMPLED = 16
_CHOOSING = Take | Skip | Part


@dataclasses.dataclass(frozen=True)
class Selection:
    """The rows that a plan's `take`, `skip` and `split` leave."""

    rows: Array  # Over its first few passes.
    if_unshuffled: Array
    parts: frozenset[int]  # A digest of each part of a split that it is made from.

    @classmethod
    def of(cls, plan: Plan) -> "Selection | None":
        if not any(isinstance(each, _CHOOSING) for each in plan.walk()):
            return None
        context = _context(plan)
        key_of = {source: _identity(source) ^ context for source in _sources(plan)}.__getitem__
        shuffled, unshuffled = (_numbered(plan, key_of, each) for each in (True, False))
        if shuffled is None or unshuffled is None:
            return None
        passes = (_held(shuffled, Draws((0, n), (0, n))) for n in range(_PASSES_COMPARED))
        parts = (digest_of([each.members]) for each in plan.walk() if isinstance(each, Part))
        return cls(np.unique(np.concatenate(list(passes))), _held(unshuffled), frozenset(parts))

    def shared_by_mistake(self, other: "Selection") -> int:
        """Count the rows in both, if the two were evidently meant to have none in common."""
        are_other_parts = self.parts - other.parts and other.parts - self.parts
        are_other_rows = not np.isin(self.if_unshuffled, other.if_unshuffled).any()
        is_meant_apart = are_other_parts or are_other_rows
        return int(np.isin(other.rows, self.rows).sum()) if is_meant_apart else 0


class _UnnotedError(Exception):
    pass


@dataclasses.dataclass(frozen=True, eq=False)
class _Filtered(Reordering):
    """The rows that a filter has let through, without asking its predicate again."""

    filter: Filter

    def describe(self) -> str:
        return self.filter.describe()

    def size(self) -> int:
        return self.filter.size()

    def child_positions(self, draws: Draws) -> Callable[[Array], Array]:
        def look_up(positions: Array) -> Array:
            kept = self.filter.kept_in(draws)
            if kept is None or positions.max(initial=0) >= len(kept):
                raise _UnnotedError
            return np.array([kept[each] for each in positions.ravel()]).reshape(positions.shape)

        return look_up


def row_finder(plan: Plan, draws: Draws) -> Callable[[int], Array | None] | None:
    """Return what gives the source's row numbers for a plan's row or batch, if they can be told.

    Sources that are concatenated are numbered one after the other.
    """
    if not all(map(keeps_track, plan.walk())):
        return None
    sources = _sources(plan)
    numbered = _numbered(plan, sources.index, follows_filters=True)
    if numbered is None or not numbered.is_indexed:
        return None
    read = numbered.reader(draws)
    is_joined = any(isinstance(each, Concat) for each in plan.walk())
    if is_joined and any(isinstance(each, Zip) for each in plan.walk()):
        return None
    starts = np.cumsum([0, *(each.size() for each in sources[:-1])]) if is_joined else None

    def find(position: int) -> Array | None:
        try:
            numbers = np.ravel(read(np.array([position]))[0][0])
        except _UnnotedError:
            return None
        if starts is None:
            return numbers
        return starts[numbers >> _ROW_BITS] + (numbers & (1 << _ROW_BITS) - 1)

    return find


def count_of_places(plan: Plan) -> int:
    """Return how many numbers a plan's sources take up in a concat."""
    return sum(each.size() for each in _sources(plan))


def partners(first: Plan, other: Plan, places: Sequence[int]) -> list[int]:
    """Return the places of the rows that a zip puts beside these rows of its first dataset."""
    plans = [_numbered(each, lambda _: 0, is_shuffled=False) for each in (first, other)]
    if other is first or plans[0] is None or plans[1] is None:
        return list(places)
    own, theirs = _held(plans[0]), _held(plans[1])
    positions = (np.flatnonzero(own == place)[:1] for place in places)
    # A row that only shuffling lets in is paired by shuffling alike.
    return [
        int(theirs[at[0] % len(theirs)]) if len(at) else place
        for place, at in zip(places, positions, strict=True)
    ]


def keeps_track(plan: Plan) -> bool:
    """Tell whether each row that comes out of a stage can be traced to one that went in."""
    if isinstance(plan, CustomBatch):
        return plan.size_of is None and plan.batch_map is None
    if isinstance(plan, Zip) and not plan.shares_order:  # Each pass may pair the rows anew.
        return not any(map(mixes, plan.walk()))
    if not isinstance(plan, Stage):
        return not plan.shuffles_itself
    return planner.only_moves_rows(plan) or isinstance(plan, Map | Columns | Filter)


def digest_of_rows(plan: Plan) -> int:
    """Tell other data from the same, whatever its order, batches and transforms."""
    sources = _sources(plan)
    numbered = _numbered(plan, sources.index)
    held = np.empty(0) if numbered is None else np.unique(_held(numbered))
    return digest_of([held, *(np.array(_content(source)) for source in sources)])


def digest_of(arrays: Sequence[Array]) -> int:
    digest = 0
    for array in arrays:
        digest = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, digest)
    return digest


def _sources(plan: Plan) -> list[Plan]:
    source = plan.chain()[0]
    return [each for branch in source.branches for each in _sources(branch)] or [source]


def _context(plan: Plan) -> int:
    """Rows are comparable only if they are chosen after the same filters, and from the same zip."""
    below = (p for stage in plan.walk() if isinstance(stage, _CHOOSING) for p in stage.walk())
    filters = {identity_of(each.predicate) for each in below if isinstance(each, Filter)}
    zipped = {_identity(s) for each in plan.walk() if isinstance(each, Zip) for s in _sources(each)}
    return digest_of([np.array(sorted(filters | zipped))]) >> 1


def _identity(source: Plan) -> int:
    """Two datasets over the same arrays, files or object have the same rows."""
    if isinstance(source, IndexedSource | StreamSource):
        held = source._items if isinstance(source, IndexedSource) else source._source
        return identity_of(held) >> 1
    return (_content(source, is_sampled=True) if source.is_indexed else id(source) % 2**32) >> 1


def _content(source: Plan, is_sampled: bool = False) -> int:
    """Users' code is not run for this: it may count its calls, or draw from its own generator."""
    if source.runs_user_code or not source.is_indexed or not source.size():
        return source.size() if source.is_indexed else 0
    if isinstance(source, ArraySource) and not is_sampled:
        block = source.data
    else:
        spaced = np.linspace(0, source.size() - 1, _ROWS_SAMPLED).astype(np.int64)
        block = source.reader(COUNTING_DRAWS)(np.unique(spaced))
    columns = (column if isinstance(column, list) else [column] for column in block)
    return digest_of([np.array(source.size()), *itertools.chain.from_iterable(columns)])


def _numbered(
    plan: Plan,
    key_of: Callable[[Plan], int],
    is_shuffled: bool = True,
    follows_filters: bool = False,
) -> Plan | None:
    """Return the same plan over row numbers. By default a filter is taken to keep every row."""
    source, *stages = plan.chain()
    numbers: Plan
    if any(isinstance(each, UserDrawn) for each in stages):
        return None
    if isinstance(source, Concat):
        branches = [
            _numbered(each, key_of, is_shuffled, follows_filters) for each in source.branches
        ]
        if None in branches:
            return None
        numbers = source.over(tuple(filter(None, branches)))
        vars(numbers).update(columns=("number",), workers=1, is_indexed=True, is_endless=False)
    elif source.branches:  # A zip's rows go by those of its first dataset.
        if (
            first_branch := _numbered(source.branches[0], key_of, is_shuffled, follows_filters)
        ) is None:
            return None
        numbers = first_branch
    else:
        first = key_of(source) << _ROW_BITS
        numbers = ArraySource("rows", ["number"], (first + np.arange(_size(source, stages)),))
    for stage in stages:
        if isinstance(stage, Batch) and stage.batch_size > 0:
            numbers = Batch(numbers, stage.batch_size, False, depth=stage.depth)
        elif isinstance(stage, Filter) and follows_filters:
            numbers = _Filtered(numbers, stage, depth=stage.depth)
        elif isinstance(stage, Repeat):
            numbers = Repeat(numbers, stage.count or 1, depth=stage.depth)
        elif isinstance(stage, Reordering) and (
            is_shuffled or not isinstance(stage, Shuffle | Drawn)
        ):
            numbers = dataclasses.replace(stage, child=numbers)
    return numbers


def _size(source: Plan, stages: Sequence[Plan]) -> int:
    """A stream that nobody has read to its end may have none. Its `take` stops it first."""
    is_open = not source.is_indexed and any(isinstance(each, Take) for each in stages)
    if not is_open or getattr(source, "_counted", None) is not None:
        return source.size()
    reach = sum(getattr(each, "count", 0) or getattr(each, "window", 0) or 0 for each in stages)
    return reach * max(stages[-1].rows_per_batch or 1, 1)


def _held(numbered: Plan, draws: Draws = ANY_DRAWS) -> Array:
    while isinstance(numbered, Batch | Shuffle | Repeat):  # On top, these choose no rows.
        numbered = numbered.child
    pieces = [np.empty(0, np.int64)]
    for (column,) in numbered.blocks(draws, max(numbered.size(), 1)):
        pieces += blocks.rows_of(column) if isinstance(column, list) else [column]
    return np.concatenate(pieces, axis=None)
