"""Taking a run's snapshots, as often as a small share of its time allows."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.state import on_host
from labkit.runs import displays
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import settings
from labkit.train.context import TrainContext
from labkit.train.fit import Fit
from labkit.train.guard import NonFiniteError
from labkit.train.rewinding.held import arrays_in
from labkit.train.rewinding.state import USERS_OBJECTS, state_to_rewind
from labkit.train.rewinding.timeline import Leg, Snapshot

_SHARE_OF_TIME = 0.006
_WINDOW = 20


class _TooLargeError(Exception):
    pass


class Snapshots:
    def __init__(self, context: TrainContext, fit: Fit, manager: Any) -> None:
        self._context, self._fit, self._timeline = context, fit, context.course.timeline
        self._manager = manager
        self._leg: Leg | None = None
        self._due_at, self._size = math.inf, 0
        self._known: dict[int, int] = {}  # What the latest snapshot refers to.
        self._latest: Snapshot | None = None
        self.renew()

    def renew(self) -> None:
        """Look for the run's parts again when they are next needed."""
        self.state = state_to_rewind(self._context, self._fit.callbacks, self._manager)

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        """Take the first now, and offer a way back from a NaN."""
        if why := self._why_not():
            self._timeline.clear(why)
        else:
            run = self._context.writer.run
            self._final_step = len(run.table) + (run.total_steps or math.inf) - run.steps_done
            self._leg = Leg(self._fit, run, len(run.table))
            self._take()
        try:
            yield
        except NonFiniteError as error:
            if self._leg is not None and error.step > self._leg.first:
                self._offer(error, self._leg)
            raise

    def note_end(self) -> None:
        with contextlib.suppress(Exception):  # As for a snapshot, the training is worth more.
            if self._leg is not None:
                self._timeline.note_left(self.state.capture(*USERS_OBJECTS))

    def after_step(self) -> None:
        if (leg := self._leg) is not None:
            leg.last = self._context.writer.steps
            is_last = leg.last == self._final_step or self._context.writer.controls.stop
            if is_last or time.perf_counter() >= self._due_at:
                self._take()

    def after_last_epoch(self) -> None:
        """A run of unknown length finds its last step only now."""
        if (leg := self._leg) is not None and leg.snapshots[-1].step < leg.last:
            self._take()

    def now(self, budget: float = math.inf) -> Snapshot:
        copied = 0

        def copier(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
            nonlocal copied
            copied += sum(each.numel() * each.element_size() for each in tensors)
            if copied > budget:
                raise _TooLargeError(copied)
            return on_host(tensors)

        state = self.state.capture(copier=copier)
        # A callback may replace an array that it holds, which then lives on in the snapshots.
        before, self._known = self._known, arrays_in(state, {})
        new = sum(size for key, size in self._known.items() if key not in before)
        self._latest = Snapshot(self._context.writer.steps, state, new if before else copied)
        return self._latest  # It is held so that the known ids stay its own.

    def _take(self) -> None:
        leg, timeline, budget = self._leg, self._timeline, settings.rewind_memory
        assert leg is not None
        began = time.perf_counter()
        try:
            if not leg.snapshots:
                leg.add(first := self.now(budget))
                timeline.add(leg)
                timeline.make_room(0, budget)
                self._size = first.size
            elif timeline.make_room(self._size, budget):
                leg.add(snapshot := self.now(budget))
                if snapshot.size > self._size:  # torch's optimizers make their state late.
                    timeline.make_room(0, budget)
                self._size = snapshot.size
        except _TooLargeError as error:
            self._give_up(
                f"a snapshot of this model needs at least {error.args[0] / 2**20:,.1f} MB, and "
                f"set_context(rewind_memory=...) allows {budget / 2**20:,.1f} MB, so none was "
                "kept. Raise that before training"
            )
        except Exception as error:  # Such as of a callback's `state_dict`. The training goes on.
            self._give_up(f"no snapshot was kept, because taking one raised {error!r}")
        else:
            can_go_on = self._context.epochs.feed.restarts
            self._context.writer.controls.earliest_step = (
                timeline.legs[0].first if can_go_on else None
            )
            self._due_at = (ended := time.perf_counter()) + (ended - began) / _SHARE_OF_TIME

    def _give_up(self, why: str) -> None:
        self._leg = self._latest = self._context.writer.controls.earliest_step = None
        self._timeline.clear(why)

    def _why_not(self) -> str:
        if not settings.rewind_memory:
            return "no snapshot was kept, because set_context(rewind_memory=...) is 0"
        if self._context.checkpointer.is_shared:
            return "a run on several ranks keeps no snapshots. Go back to a checkpoint instead"
        if displays.are_hidden() or not self._timeline.is_wanted:
            return "the runs of a sweep or an audit keep no snapshots"
        return ""

    def _offer(self, error: NonFiniteError, leg: Leg) -> None:
        leg.end_at(error.step - 1)
        losses = self._context.writer.run.table.column("loss")[leg.first : leg.last]
        step = leg.first + healthy_steps(losses)
        # A private run cannot draw its steps again, and its budget may not pay for new ones.
        can_replay = self._context.epochs.feed.restarts and not self._context.epochs.feed.is_secret
        if not can_replay:
            step = leg.around(step)[0].step
        error.last_healthy_step = step
        offer = f"The last healthy step was {step:,}: go back to it with model.rewind({step})"
        then = ", and on at a tenth of the rate with model.resume(multiplier=0.1)"
        can_resume = can_replay and self._timeline.leg_of(step) is leg
        error.args = (f"{error} {offer}{then * can_resume}.",)


def healthy_steps(losses: Array) -> int:
    """Return how many steps came before the loss left its usual range for good."""
    import pandas as pd

    if not len(losses):
        return 0
    peaks = pd.Series(losses).rolling(_WINDOW, min_periods=1).max().to_numpy()
    usual = np.fmin.accumulate(peaks)
    is_healthy = losses <= usual + np.abs(usual) / 2 + (usual[0] - usual) / 10
    # A step's loss tells of the weights before it, so the last healthy one has done the harm.
    return len(losses) if is_healthy[-1] else int(np.append(0, np.flatnonzero(is_healthy))[-1])
