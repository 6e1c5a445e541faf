"""`Run`: one training as plain data."""

import copy
import secrets
from typing import TYPE_CHECKING, Any

from labkit.runs import events
from labkit.runs.findings import Finding
from labkit.runs.history import FORMAT, StepTable

if TYPE_CHECKING:
    import pandas as pd

_SPEED_WINDOW_SECONDS = 10.0


class Run:
    """What happened in one call of `train` or `fit`, or in one watched loop.

    A run holds no network and no data. Its loop changes it through events alone, so a copy that is
    given the same events is the same run.

    Attributes:
        id: A name that no other run has.
        parent: The id of the run that this one goes on from, or None.
        settings: What is trained, and how.
        status: "training", "validating" or "paused"; afterwards "finished", "stopped",
            "interrupted" or "failed".
        epoch, last_epoch: The epoch in hand, and the last that was asked for. Either may be None.
        total_steps: How many steps were asked for, or None if that is not known.
        steps_before: How many rows of `history` are those of earlier runs.
        findings: The faults that an inspector has found.
        steering: Each use of the controls, as a `Steered` event.

    >>> import numpy as np
    >>> from labkit import Model, nn
    >>> net = nn.Dense(1, 1)
    >>> model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    >>> model.train(2, (np.ones((64, 1)), np.ones((64, 1))))
    >>> model.run.status, model.run.steps_done, model.run.settings["optimizer"]
    ('finished', 4, 'SGD')
    """

    def __init__(
        self,
        settings: dict[str, Any] | None = None,
        parent: "Run | None" = None,
        total_steps: int | None = None,
        last_epoch: int | None = None,
    ) -> None:
        self.id = secrets.token_hex(8)
        self.parent: str | None = None
        self.settings = settings or {}
        self.changes: list[dict[str, Any]] = []  # To the settings, on resuming.
        self.table = StepTable()
        if parent is not None:
            self.parent, self.changes = parent.id, parent.changes
            # The child takes the spare room, so that training on copies no earlier step.
            self.table, parent.table = parent.table, StepTable(parent.table.state())
        self.status: events.Status = "new"
        self.epoch: int | None = None
        self.total_steps, self.last_epoch = total_steps, last_epoch
        self.steps_before, self.steps_resumed = len(self.table), 0
        self.findings: tuple[Finding, ...] = ()
        self.steering: list[events.Steered] = []

    def apply(self, event: events.Event) -> None:
        """Take in one event."""
        match event:
            case events.Steps(columns):
                self.table.add_steps(columns)
            case events.Figures(_, values):
                self.table.add_figures(values)
            case events.Progress(status, epoch):
                self.status, self.epoch = status, epoch
            case events.Steered():
                self.steering.append(event)
            case events.Diagnosed(findings):
                self.findings = findings
            case events.Reconfigured(settings, changes):
                self.settings, self.changes = settings, [*self.changes, *changes]
            case events.Resumed(history, steps):
                self.table = StepTable(history)
                self.settings, self.changes = history["settings"], history.get("changes", [])
                self.steps_before, self.steps_resumed = len(self.table), steps

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each step, as in `Model.history`. Those of the earlier runs come first."""
        frame = self.table.frame()
        frame.attrs = {"labkit_format": FORMAT, "settings": dict(self.settings)}
        if self.changes:
            frame.attrs["changes"] = copy.deepcopy(self.changes)
        return frame

    @property
    def is_running(self) -> bool:
        """Whether its loop is still at work, or paused."""
        return self.status in ("training", "validating", "paused")

    @property
    def steps_done(self) -> int:
        """How many of `total_steps` are done, with those that a checkpoint had done."""
        return self.steps_resumed + len(self.table) - self.steps_before

    @property
    def seconds(self) -> float:
        """The time from its start to the end of its latest step, without pauses."""
        before = self.table.column("seconds")[: self.steps_before][-1:].sum()
        return float(self.table.last("seconds") - before)

    @property
    def speed(self) -> float | None:
        """Steps a second over the last ten seconds, or None before the second step."""
        seconds = self.table.column("seconds")[self.steps_before :]
        if len(seconds) < 2:
            return None
        first = min(seconds.searchsorted(seconds[-1] - _SPEED_WINDOW_SECONDS), len(seconds) - 2)
        return float((len(seconds) - 1 - first) / (seconds[-1] - seconds[first]))

    def __repr__(self) -> str:
        return f"Run({self.id}, {self.status}, {self.steps_done:,} steps)"
