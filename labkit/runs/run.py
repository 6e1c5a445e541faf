"""`Run`: one training as plain data."""

import copy
import itertools
import secrets
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from labkit.runs import events
from labkit.runs.findings import Finding, Verdict
from labkit.runs.history import COLUMNS, FORMAT, StepTable
from labkit.runs.media import Media, content_of
from labkit.runs.values import Scalar, scalar_in

if TYPE_CHECKING:
    import pandas as pd

    from labkit.runs.writer import RunWriter

_SPEED_WINDOW_SECONDS = 10.0
_MOST_ABANDONED = 5
_OF_THIS_PROCESS = "_writer", "_keep", "_is_rewound"


class Run:
    """What happened in one call of `train`, `fit` or `resume`, or in one watched loop.

    A run holds no network and no data. Its loop changes it through events alone, so a copy that is
    given the same events is the same run.

    Attributes:
        id: A name that no other run has.
        name: The name that it was given, or else one that is made of its network and its id.
        note: What was noted about it in `Runs`.
        parent: The id of the run that this one goes on from, or None.
        status: "training", "validating" or "paused"; afterwards "finished", "stopped",
            "interrupted" or "failed". A kept run may also be "lost" or "damaged".
        origin: Its `seed`, `device`, `source` (the notebook or script), git `commit` and
            `versions`.
        started: When it began, in seconds since 1970.
        epoch, last_epoch: The epoch in hand, and the last that was asked for. Either may be None.
        total_steps: How many steps were asked for, or None if that is not known.
        steps_before: How many rows of `history` are those of earlier runs.
        verdict: Its `findings`, with what was checked and what could not be.
        media: For each name, the list of the images or texts that were logged, each a `Media`.
        steering: Each use of the controls, as a `Steered` event.

    >>> import numpy as np
    >>> from labkit import Model, nn
    >>> net = nn.Dense(1, 1)
    >>> model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
    >>> model.train(2, (np.ones((64, 1)), np.ones((64, 1))))
    >>> model.run.status, model.run.steps_done, model.run.settings["optimizer"]
    ('finished', 4, 'SGD')
    """

    _writer: "RunWriter | None" = None  # While its loop runs.
    _keep: Callable[["Run"], None] | None = None  # Afterwards, if it is kept.
    _is_rewound = False  # Its model stands at an earlier step.

    def __init__(
        self,
        settings: dict[str, Any] | None = None,
        parent: "Run | None" = None,
        total_steps: int | None = None,
        last_epoch: int | None = None,
        *,
        name: str | None = None,
        given: dict[str, Any] | None = None,
        origin: dict[str, Any] | None = None,
    ) -> None:
        self.id, self.started, self.origin = secrets.token_hex(6), time.time(), origin or {}
        self._found, self._given = settings or {}, given or {}
        self.name, self.note = name or f"{self._found.get('network', 'run')}-{self.id[:4]}", ""
        self._is_named = name is not None
        self.parent: str | None = None
        self.changes: list[dict[str, Any]] = []  # To the settings, on resuming.
        self.table = StepTable()
        self.media: dict[str, list[Media]] = {}
        self.abandoned: list[tuple[int, StepTable]] = []  # Each with the step that it left from.
        if parent is not None:
            self.parent, self.changes, self.abandoned = parent.id, parent.changes, parent.abandoned
            self.media = {name: list(each) for name, each in parent.media.items()}
            # The child takes the spare room, so that training on copies no earlier step.
            self.table, parent.table = parent.table, parent.table.copy()
        # How many values of each figure, and how many media, are the parent's.
        self._inherited = self._counts() if parent else None
        self.status: events.Status = "new"
        self.epoch: int | None = None
        self.total_steps, self.last_epoch = total_steps, last_epoch
        self.steps_before, self.steps_resumed = len(self.table), 0
        self.verdict = Verdict()
        self.steering: list[events.Steered] = []
        self._earlier_factors: dict[int, float] = {}  # Those that a branch's parent had.
        self._reserved: tuple[str, ...] = ()  # The names that its validation logs.

    @property
    def settings(self) -> dict[str, Any]:
        """What is trained and how, with the `settings` that the run was given."""
        pairs = itertools.pairwise([(0, 1.0), *self._factors().items()])
        changes = [(step, factor) for (_, before), (step, factor) in pairs if factor != before]
        told = ", ".join(f"×{factor:g} after step {step:,}" for step, factor in changes)
        return self._found | ({"rate_changes": told} if told else {}) | self._given

    def log(self, loss: Any = None, **figures: Any) -> None:
        """Add figures, images or texts to the latest step, each under its name.

        Call it in a callback, as `run_context.run.log(kl=kl)`, or after the run. In place of
        keywords, or beside them, it takes a dict.

        Args:
            loss: Only a watched loop gives this. See `watch`.
            figures: Numbers, which become columns of the history. Or texts, images, batches of
                images and matplotlib figures, which are added to `media`.
        """
        if self.status == "new":
            raise RuntimeError("run.log: this run has not begun.")
        if self._is_rewound:
            raise RuntimeError(
                "run.log would add to this run's last step, but its model is rewound to an earlier "
                "one. Log after resuming."
            )
        self._add(*self._sorted(named_values(loss, figures)))

    def apply(self, event: events.Event) -> None:
        """Take in one event."""
        match event:
            case events.Steps(columns):
                self.table.add_steps(columns)
            case events.Figures(step, values):
                self.table.add_figures(step, values)
            case Media(step, name) if (name, step) not in self.table.settled:
                self.media.setdefault(event.name, []).append(event)
            case events.Progress(status, epoch):
                self.status, self.epoch = status, epoch
            case events.Steered():
                self.steering.append(event)
            case events.Diagnosed(verdict):
                self.verdict = verdict
            case events.Described(settings):
                self._found = self._found | settings
            case events.Reconfigured(settings, changes):
                kept = {name: each for name, each in self._found.items() if name == "batch_size"}
                self._found, self.changes = settings | kept, [*self.changes, *changes]
            case events.Resumed(history, steps):
                self.table, self._inherited = StepTable(history), None
                self._found, self.changes = history["settings"], history.get("changes", [])
                self.steps_before, self.steps_resumed = len(self.table), steps

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each step, as in `Model.history`. Those of the earlier runs come first."""
        frame = (self if self._writer is None else self._writer.run).table.frame()
        frame.attrs = {"labkit_format": FORMAT, "settings": self.settings}
        if self.changes:
            frame.attrs["changes"] = copy.deepcopy(self.changes)
        return frame

    @property
    def findings(self) -> tuple[Finding, ...]:
        """The faults that have been found in it."""
        return self.verdict.findings

    @property
    def is_running(self) -> bool:
        """Whether its loop is still at work, or paused."""
        return self.status in events.RUNNING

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
        return f"Run({self.name!r}, {self.status}, {self.steps_done:,} steps)"

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no loop, and is not kept."""
        return {name: each for name, each in vars(self).items() if name not in _OF_THIS_PROCESS}

    def _until(self, step: int) -> "Run":
        """Return it as it was after `step`, to be the parent of a branch."""
        earlier = copy.copy(self)
        earlier.table = table = self.table.until(step)
        table.settled = {(n, step) for n, s in table.evaluations.items() if s.last_step == step}
        media = {name: [m for m in each if m.step <= step] for name, each in self.media.items()}
        earlier.media = {name: each for name, each in media.items() if each}
        table.settled |= {(n, step) for n, each in earlier.media.items() if each[-1].step == step}
        if step < len(self.table):
            earlier.abandoned = [*self.abandoned, (step, self.table)][-_MOST_ABANDONED:]
        return earlier

    def _factors(self) -> dict[int, float]:
        """Return each factor that the user put on the rate, by the step that came before it."""
        own = {each.step: each.value for each in self.steering if each.control == "multiplier"}
        return self._earlier_factors | own

    def _counts(self) -> dict[tuple[str, str], int]:
        figures = {("figure", n): len(each.steps) for n, each in self.table.evaluations.items()}
        return figures | {("media", name): len(each) for name, each in self.media.items()}

    def _sorted(self, values: dict[str, Any]) -> tuple[dict[str, Scalar], dict[str, str | bytes]]:
        """Check all that is logged before any of it is added. Return the numbers and the media."""
        if taken := [name for name in values if name in ("step", *COLUMNS, *self._reserved)]:
            raise ValueError(
                f"run.log: the run records '{taken[0]}' by itself. Leave it out, or use another "
                "name."
            )
        found = {name: scalar_in(value) for name, value in values.items()}
        media = {name: content_of(name, values[name]) for name in found if found[name] is None}
        return {name: each for name, each in found.items() if each is not None}, media

    def _add(self, numbers: dict[str, Scalar], media: dict[str, str | bytes]) -> None:
        writer = self._writer
        step = len(self.table) if writer is None else writer.steps
        if numbers and not step:
            raise ValueError(
                "run.log: a figure belongs to the latest step, so it cannot come before the first."
            )
        write = self.apply if writer is None else writer.write
        if numbers and writer is not None:
            writer.add_scalars(numbers)
        elif numbers:
            write(events.Figures(step, {name: float(each) for name, each in numbers.items()}))
        for name, content in media.items():
            write(Media(step, name, content))
        if writer is None and self._keep is not None:
            self._keep(self)


def named_values(first: Any, named: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of `log` by name. Its first is a dict, or the loss."""
    if isinstance(first, Mapping):
        return {str(name): value for name, value in first.items()} | named
    return named if first is None else {"loss": first} | named
