"""Finding the step that makes a row of a source come more than once in a pass."""

from typing import NamedTuple

import numpy as np

from labkit.dataset.combinations import Concat, Zip
from labkit.dataset.draws import Draws
from labkit.dataset.filters import Filter
from labkit.dataset.order_stages import Repeat, Shuffle
from labkit.dataset.plan import Plan, Reordering, Stage
from labkit.runtime.dtypes import Array


class _Rows(NamedTuple):
    numbers: Array  # One for each row of each source; a stream has one for all its rows.
    is_exact: bool  # If not, only some of them come.


class _Repeated(Exception):
    pass


def repeating_step(plan: Plan, draws: Draws) -> Plan | None:
    try:
        _rows(plan, draws, {})
    except _Repeated as found:
        return found.args[0]
    return None


def _rows(plan: Plan, draws: Draws, sources: dict[Plan, int]) -> _Rows:
    if isinstance(plan, Stage):
        return _of_stage(plan, draws, sources)
    if isinstance(plan, Concat):
        return _of_concat(plan, draws, sources)
    if isinstance(plan, Zip):  # A branch without end only accompanies the others.
        ending = [(branch, own) for branch, own in plan.with_draws(draws) if not branch.is_endless]
        found = [_rows(branch, own, sources) for branch, own in ending]
        if not found:
            raise _Repeated(plan)
        is_whole = plan.is_indexed and plan.size() == plan.branches[0].size()
        return _Rows(found[0].numbers, found[0].is_exact and is_whole)
    first = sources.setdefault(plan, len(sources)) << 40
    return _Rows(first + np.arange(plan.size() if plan.is_indexed else 1), True)


def _of_stage(stage: Stage, draws: Draws, sources: dict[Plan, int]) -> _Rows:
    if isinstance(stage, Repeat):
        if stage.count != 1:
            raise _Repeated(stage)
        return _rows(stage.child, draws.repetition(0), sources)
    if not isinstance(stage, Reordering):
        numbers, is_exact = _rows(stage.child, draws, sources)
        return _Rows(numbers, is_exact and not isinstance(stage, Filter))
    numbers, is_exact = _rows(stage.child, stage.child_draws(draws), sources)
    if stage.is_indexed:
        positions = stage.child_positions(draws)(np.arange(stage.size()))
        if positions.ndim == 1:  # Only the source knows what a sampler's arrays mean.
            if _has_twins(positions):
                raise _Repeated(stage)
            if is_exact and len(numbers) == stage.child.size():
                return _Rows(numbers[positions], True)
    return _Rows(numbers, is_exact and isinstance(stage, Shuffle))


def _of_concat(plan: Concat, draws: Draws, sources: dict[Plan, int]) -> _Rows:
    parts = [_rows(b, draws.repetition(number), sources) for number, b in enumerate(plan.branches)]
    sure = np.concatenate([np.empty(0, int), *(part.numbers for part in parts if part.is_exact)])
    filtered = (part.numbers for part in parts if not part.is_exact and len(part.numbers))
    if _has_twins(sure) or any(np.isin(numbers, sure).all() for numbers in filtered):
        raise _Repeated(plan)
    numbers = np.concatenate([part.numbers for part in parts])
    return _Rows(numbers, all(part.is_exact for part in parts))


def _has_twins(numbers: Array) -> bool:
    return bool((np.diff(np.sort(numbers)) == 0).any())
