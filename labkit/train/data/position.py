"""Where a run stands in its data."""

import dataclasses
from typing import Any

from labkit.core.state import Copier


@dataclasses.dataclass
class Position:
    """An epoch is one pass over the data, unless `sink_size` or an endless dataset sets it.

    Checkpoints store the names of these fields.
    """

    epoch: int = 0  # As callbacks count them.
    steps_in_epoch: int = 0
    is_epoch_over: bool = False  # Its validation and its `epoch_end` callbacks too.
    pass_number: int = 0
    steps_in_pass: int = 0
    generators_at_pass_start: dict[str, Any] = dataclasses.field(default_factory=dict)
    had_workers_at_pass_start: bool = False

    def capture(self, copier: Copier) -> dict[str, Any]:
        return dict(vars(self))

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
