"""Whether the branches of a zip, given the same draws, keep their rows side by side."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.dataset.combinations import Zip
from labkit.dataset.draws import ANY_DRAWS
from labkit.dataset.filters import Columns
from labkit.dataset.map_stage import Map
from labkit.dataset.order_stages import Chosen, Part, Shuffle, Take
from labkit.dataset.plan import Plan, Reordering, Stage
from labkit.dataset.sample_stages import Drawn, Shard, UserDrawn


def check_stay_paired(branches: Sequence[Plan]) -> None:
    """Raise unless no branch mixes its rows, or all move them in the same way."""
    mixed = [number for number, branch in enumerate(branches) if any(map(mixes, branch.walk()))]
    if not mixed:
        return
    moves = list(map(_moves, branches))
    for number, own in enumerate(moves):
        if own != moves[mixed[0]]:
            first, second = sorted((number + 1, mixed[0] + 1))
            raise ValueError(
                f"zip: datasets {first} and {second} are not shuffled or divided alike, or differ "
                "in length, so their rows would be paired wrongly. Give the sources shuffle=False, "
                "and shuffle or split after the zip. If any row may go with any other, give "
                "paired=False."
            )


def mixes(plan: Plan) -> bool:
    """Tell whether this stage or source orders or picks rows by chance."""
    if isinstance(plan, Part):
        return plan.members[-1] - plan.members[0] >= len(plan.members)
    return isinstance(plan, Shuffle | Drawn | UserDrawn) or plan.shuffles_itself


def _moves(plan: Plan) -> list[Any]:
    """Describe all that settles where each row goes. A last `take` moves none."""
    source, *stages = plan.chain()
    moving = [stage for stage in stages if not isinstance(stage, Map | Columns)]
    while moving and isinstance(moving[-1], Take):
        moving.pop()
    return [*_source_moves(source), *map(_move, moving)]


def _source_moves(source: Plan) -> list[Any]:
    if not any(map(mixes, source.walk())):
        return []
    if isinstance(source, Zip) and source.shares_order:
        return _moves(source.branches[0])
    if isinstance(source, Zip) or not source.branches:
        return [source]  # Like no other.
    return [[(_known_size(branch), _moves(branch)) for branch in source.branches]]


def _move(stage: Plan) -> tuple[Any, ...]:
    assert isinstance(stage, Stage)
    settings: Any = stage.rows_per_batch, getattr(stage, "count", None)
    if isinstance(stage, Shuffle):
        settings = stage.window, stage.depth  # The depth is part of its draws.
    elif isinstance(stage, Shard):
        settings = stage.shards, stage.number, stage.offset, stage.is_one_run
    elif isinstance(stage, Part):
        settings = stage.members.tobytes(), any(map(mixes, stage.child.walk())) and stage.order
    elif isinstance(stage, Drawn | Chosen):
        settings = _positions(stage).tobytes()
    elif isinstance(stage, UserDrawn):
        settings = stage  # Its draws cannot be shared.
    return type(stage), _known_size(stage.child), settings


def _positions(stage: Reordering) -> Any:
    return stage.child_positions(ANY_DRAWS)(np.arange(stage.size()))


def _known_size(plan: Plan) -> int | None:
    return plan.size() if plan.is_indexed else None  # A stream may never end.
