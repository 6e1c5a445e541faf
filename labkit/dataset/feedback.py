"""The stage through which a training loop tells a dataset's own functions how it is going."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

from labkit.dataset.blocks import Block
from labkit.dataset.draws import Draws
from labkit.dataset.plan import Plan, Stage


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


def conditions(plan: Plan) -> dict[str, SyncWait]:
    return {stage.condition: stage for stage in plan.walk() if isinstance(stage, SyncWait)}
