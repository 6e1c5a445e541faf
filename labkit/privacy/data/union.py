"""Joining the two sets so that they are treated alike.

Otherwise an attack would tell them apart by their treatment. Where only the members are augmented,
all rows train through the members' transforms, and are scored through the non-members'.
"""

import dataclasses
from typing import Any

import numpy as np

from labkit.dataset import blocks, planner
from labkit.dataset.blocks import Block
from labkit.dataset.draws import Draws
from labkit.dataset.plan import Plan, Reader
from labkit.dataset.sources import ArraySource, Source
from labkit.privacy.data.rows import FIXED_DRAWS, Rows, is_random
from labkit.runtime.dtypes import Array

_MOST_KEPT_BYTES = 1 << 28  # Of transformed rows. More are transformed again for each model.
_BLOCK_BYTES = 1 << 22
_COMPARED_ROWS = 256


@dataclasses.dataclass(frozen=True)
class Views:
    for_training: Plan
    for_scoring: Plan
    is_scored_plain: bool  # Without any random transform.
    are_treated_alike: bool


def views_of(members: Rows, others: Rows) -> Views:
    sets = members, others
    apart = _Joined(members.transformed, others.transformed)
    plain = [s for s in sets if not (s.holds_one_draw or is_random(s.transformed))]
    if len(plain) == 2:
        kept = _kept_if_small(apart)
        return Views(kept, kept, True, True)
    if _are_stored_alike(members, others):
        stored = _Joined(members.stored, others.stored)
        scored = _kept_if_small(planner.rebuilt(stored, (plain or [others])[0].maps))
        return Views(planner.rebuilt(stored, members.maps), scored, bool(plain), True)
    if not plain and members.holds_one_draw == others.holds_one_draw:
        return Views(apart, _kept_if_small(apart), False, False)
    kept = _kept(apart)
    return Views(kept, kept, False, False)


def form_of(plan: Plan) -> list[tuple[np.dtype[Any], tuple[int, ...]]]:
    rows = (next(blocks.rows_of(column)) for column in plan.reader(FIXED_DRAWS)(np.arange(1)))
    return [(row.dtype, row.shape) for row in rows]


def rows_at_once(plan: Plan) -> int:
    return min(4096, -(-_BLOCK_BYTES // planner.row_bytes(plan)))


def differ_in_scale(first: Array | list[Array], second: Array | list[Array]) -> bool:
    """Tell whether two samples of inputs differ greatly, and surely, in level or spread."""
    if min(len(first), len(second)) < 10 or first[0].dtype.kind not in "biuf":
        return False
    with np.errstate(all="ignore"):
        one, other = (
            np.array([(row.mean(dtype=float), row.std(dtype=float)) for row in sample])
            for sample in (first, second)
        )
        gap = np.abs(one.mean(axis=0) - other.mean(axis=0))
        spread = np.sqrt((one.var(axis=0) + other.var(axis=0)) / 2) + 1e-3 * one[:, 1].mean()
    noise = np.sqrt(1 / len(one) + 1 / len(other))
    return bool((gap > spread * max(0.5, 5 * noise)).any())


def sample_of(first: int, stop: int) -> Array:
    return first + np.sort(np.random.default_rng(0).permutation(stop - first)[:_COMPARED_ROWS])


class _Joined(Source):
    """Two indexed plans, end to end, in the dtypes of the first."""

    is_indexed = True

    def __init__(self, first: Plan, second: Plan) -> None:
        super().__init__("members and non-members", first.columns)
        self._parts = first, second
        self.runs_user_code = first.runs_user_code or second.runs_user_code
        self.workers = max(first.workers, second.workers)
        self._forms = form_of(first) if form_of(first) != form_of(second) else None

    def size(self) -> int:
        return sum(part.size() for part in self._parts)

    def reader(self, draws: Draws) -> Reader:
        first, second = (planner.merge_maps(part).reader(draws) for part in self._parts)
        border = self._parts[0].size()

        def read(positions: Array) -> Block:
            is_late = positions >= border
            if not is_late.any():
                return first(positions)
            late = self._like_the_first(second(positions[is_late] - border))
            if is_late.all():
                return late
            joined = blocks.join([first(positions[~is_late]), late])
            return blocks.select(joined, np.argsort(np.argsort(is_late, kind="stable")))

        return read

    def _like_the_first(self, block: Block) -> Block:
        """Even out what two ways of loading leave different, such as int32 and int64 labels."""
        if self._forms is None:
            return block
        return tuple(
            column.astype(dtype, copy=False)
            if isinstance(column, np.ndarray) and _are_alike(column.dtype, dtype)
            else column
            for column, (dtype, _) in zip(block, self._forms, strict=True)
        )


def _are_alike(first: np.dtype[Any], second: np.dtype[Any]) -> bool:
    return first.kind == second.kind == "f" or (first.kind in "biu" and second.kind in "biuf")


def _are_stored_alike(members: Rows, others: Rows) -> bool:
    """Tell whether the transforms of one set can run on the rows of the other."""
    sets = members, others
    if any(s.holds_one_draw or is_random(s.stored) for s in sets):
        return False
    first, second = ([(d, len(shape)) for d, shape in form_of(s.stored)] for s in sets)
    if members.stored.columns != others.stored.columns or first != second:
        return False
    inputs = (s.stored.reader(FIXED_DRAWS)(sample_of(0, len(s.numbers)))[0] for s in sets)
    return not differ_in_scale(*inputs)


def _kept_if_small(plan: Plan) -> Plan:
    return _kept(plan) if planner.row_bytes(plan) * plan.size() <= _MOST_KEPT_BYTES else plan


def _kept(plan: Plan) -> Plan:
    one_pass = planner.merge_maps(plan).blocks(FIXED_DRAWS, rows_at_once(plan))
    return ArraySource("members and non-members", plan.columns, blocks.join(list(one_pass)))
