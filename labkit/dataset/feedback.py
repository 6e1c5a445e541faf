"""The stage through which a training loop tells a dataset's own functions how it is going."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from labkit.dataset.blocks import Block
from labkit.dataset.draws import Draws
from labkit.dataset.plan import Plan, Stage
from labkit.runtime import checks


@dataclasses.dataclass(frozen=True, eq=False)
class SyncWait(Stage):
    """Rows stream through it only when they are asked for, so the later steps see each update."""

    condition: str
    callback: Callable[[Any], Any] | None

    def _own_traits(self) -> dict[str, object]:
        return {"is_indexed": False, "runs_user_code": True}

    def describe(self) -> str:
        return f"sync_wait({self.condition!r})"

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        return self.child.blocks(draws, rows)


def waiting(
    plan: Plan, condition_name: str, num_batch: int, callback: Callable[[Any], Any] | None
) -> Plan:
    checks.instance("sync_wait", "condition_name", condition_name, str)
    checks.integer("sync_wait", "num_batch", num_batch, 1)
    if callback is not None:
        checks.function("sync_wait", "callback", callback)
    if condition_name in _conditions(plan):
        raise RuntimeError(f"sync_wait: the name {condition_name!r} is in use already.")
    return SyncWait(plan, condition_name, callback)


def update(plan: Plan, condition_name: str, num_batch: int | None, data: Any) -> None:
    checks.instance("sync_update", "condition_name", condition_name, str)
    if num_batch is not None:
        checks.integer("sync_update", "num_batch", num_batch, 1)
    if (stage := _conditions(plan).get(condition_name)) is None:
        raise RuntimeError(f"sync_update: no sync_wait has the name {condition_name!r}.")
    if stage.callback is not None:
        stage.callback(data)


def _conditions(plan: Plan) -> dict[str, SyncWait]:
    return {stage.condition: stage for stage in plan.walk() if isinstance(stage, SyncWait)}
