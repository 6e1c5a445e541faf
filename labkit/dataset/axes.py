"""Noticing that an image transform would take other axes for the height and the width."""

from collections.abc import Sequence

from labkit.dataset.batch_stages import CustomBatch
from labkit.dataset.filters import Columns
from labkit.dataset.map_stage import Map
from labkit.dataset.plan import Plan, Stage
from labkit.dataset.transform import Operation, is_built_in
from labkit.runtime.pitfalls import refuse


def check_channel_order(stage: Map) -> None:
    """Refuse a transform of (H, W, C) after one that has put the channels first."""
    earlier = _operations_on(stage.inputs[0], stage.child)
    mover = None
    for number, step in enumerate((*earlier, *stage.operations)):
        if not is_built_in(step) or step._holds_user_code:  # It may move the channels back.
            mover = None
        elif mover and step._needs_channels_last and number >= len(earlier):
            return refuse(
                f"{step} takes images as (H, W, C), but comes after {mover}, so it would work on "
                "the wrong axes. Put it first."
            )
        elif step._puts_channels_first:
            mover = step


def _operations_on(column: str, plan: Plan) -> Sequence[Operation]:
    """Return what a column has gone through, as far back as it can be followed."""
    found: list[Operation] = []
    while isinstance(plan, Stage) and not (isinstance(plan, CustomBatch) and plan.batch_map):
        if isinstance(plan, Columns):
            column = plan.kept[plan.names.index(column)]
        elif isinstance(plan, Map) and column in plan.outputs:
            if len(plan.inputs) > 1 or len(plan.outputs) > 1:
                break
            column, found = plan.inputs[0], [*plan.operations, *found]
        plan = plan.child
    return found
