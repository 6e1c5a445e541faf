"""What a loop can tell a Run. Events hold plain values, so they can cross to another process."""

import dataclasses
from typing import Any, Literal

from labkit.runs.findings import Finding, Verdict
from labkit.runs.media import Media

RUNNING = "training", "validating", "paused"
Status = Literal[
    "new", "training", "validating", "paused", "finished", "stopped", "interrupted", "failed",
    "lost", "damaged",
]  # fmt: skip


@dataclasses.dataclass(frozen=True)
class Steps:
    """Steps were taken. `columns` has a list for each of "step", "epoch", "loss" and the rest."""

    columns: dict[str, list[Any]]


@dataclasses.dataclass(frozen=True)
class Figures:
    """Figures were taken after `step`: the results of a validation, say."""

    step: int
    values: dict[str, float]


@dataclasses.dataclass(frozen=True)
class Progress:
    """The run's status or its epoch has changed."""

    status: Status
    epoch: int | None


@dataclasses.dataclass(frozen=True)
class Steered:
    """After `step`, the loop obeyed the control "pause", "stop" or "multiplier"."""

    step: int
    control: str
    value: float


@dataclasses.dataclass(frozen=True)
class Diagnosed:
    """These are all the findings now, with what has been checked."""

    verdict: Verdict

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.verdict.findings


@dataclasses.dataclass(frozen=True)
class Described:
    """More of the run's settings have become known, such as the size of its batches."""

    settings: dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Reconfigured:
    """The run goes on with other settings. `changes` lists each with its old and new value."""

    settings: dict[str, Any]
    changes: list[dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Resumed:
    """The run has taken up a saved history, whose last `steps` count towards its own total."""

    history: dict[str, Any]
    steps: int


Event = (
    Steps | Figures | Media | Progress | Steered | Diagnosed | Described | Reconfigured | Resumed
)
