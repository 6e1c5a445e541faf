"""Taking steps again from a snapshot, and proving that they come out as they did."""

import contextlib
import copy
import dataclasses
import io
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from labkit.runtime.seeds import latest_seeding
from labkit.runtime.settings import compute_device
from labkit.train.callbacks.attachments import followed_by
from labkit.train.callbacks.base import hears_steps, is_users
from labkit.train.checkpoints.serialization import saving_suspended
from labkit.train.fit import Parts
from labkit.train.loop import TrainingLoop
from labkit.train.rewinding.held import are_same
from labkit.train.rewinding.state import USERS_OBJECTS
from labkit.train.rewinding.timeline import Leg, RewindError, Rewound, Snapshot

Driver = Callable[[TrainingLoop], contextlib.AbstractContextManager[None]]

_AN_ITERATOR = "the data was an iterator, which cannot be read again"
_PRIVATE = "private training does not keep its noise, so it cannot take a step again"
_MOST_NAMED, _STEPS_OF_A_CHECK = 12, 3


class _ArrivedError(Exception):
    """Leaves the loop without the callbacks of an epoch's end."""


class _InexactError(Exception):
    pass


def rewind(model: Parts, step: int, driving: Driver) -> None:
    """Put the model as it was after the step; or raise, and leave it as it is."""
    course, timeline = model.course, model.course.timeline
    leg = timeline.leg_of(step)
    timeline.release_changed()
    retrace = Retrace(leg, step, model)
    present = retrace.state.capture()
    try:
        with driving(retrace):
            reached = retrace.reach()
        retrace.state.restore(reached.state)
    except BaseException as error:
        retrace.state.restore(present)
        if isinstance(error, Exception):
            raise _refusal(leg, step, error) from (None if type(error) is _InexactError else error)
        raise
    finally:
        timeline.note_left(retrace.state.capture(*USERS_OBJECTS))
    course.run, course.steps_undone, course.saved_as = leg.run._until(step), 0, ""
    course.changes = [each for each in course.changes if each[0] <= step]
    course.latest, course.passes = retrace.course_after(reached)
    timeline.rewound = Rewound(leg, reached, latest_seeding())
    for each in timeline.legs:
        each.run._is_rewound = each is leg and step < len(leg.run.table)
    if retrace.doubt is not None:
        warnings.warn(
            f"The weights and the optimizer are exactly those after step {step:,}, but training on "
            f"will not repeat the run: {_cause_of(retrace.doubt)}.",
            stacklevel=3,
        )


class Retrace(TrainingLoop):
    """A loop that writes to no run of the model's, and shows and saves nothing.

    It goes past the wanted step to the next snapshot, whose bits are the proof.

    Attributes:
        doubt: Why the run does not go on as it did, from a step whose weights are exact.
    """

    def __init__(self, leg: Leg, step: int, model: Parts) -> None:
        self._leg, self._wanted, (self._from, self._to) = leg, step, leg.around(step)
        course = copy.copy(model.course)
        course.run, course.changes = leg.run._until(self._from.step), []
        self._rewound = [each for each in leg.fit.callbacks if each._is_rewound]
        fit = dataclasses.replace(leg.fit, callbacks=self._rewound, views=[], resume=None)
        super().__init__(fit, dataclasses.replace(model, course=course))
        self.state, self._multipliers = self._snapshots.state, leg.run._factors()
        self._reached, self._end = self._from, leg.last if self._to is None else self._to.step
        self.doubt: Exception | None = None

    def reach(self) -> Snapshot:
        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            stack.enter_context(saving_suspended())
            stack.enter_context(followed_by(None))
            stack.callback(self.writer.close)
            stack.callback(self._step.scale_rate, 1.0)
            stack.callback(self._epochs.close)
            is_exact = self._wanted == self._from.step
            if self._step.private is not None:  # Steps that are taken again would cost again.
                if is_exact:
                    return self._from
                raise _InexactError(_PRIVATE)
            try:
                spared = self._prove()
                if not is_exact:  # State that a snapshot misses shows when going on from it.
                    is_exact = True
                    self._replay(self._reached, self._wanted + _STEPS_OF_A_CHECK, spared)
            except Exception as error:
                if not is_exact:
                    raise
                self.doubt = error
        return self._reached

    def course_after(self, reached: Snapshot) -> tuple[dict[str, Any], float]:
        """Return the hyperparameters, and the passes that the model has made by then."""
        self._course.run = self._leg.run._until(reached.step)
        self._course.count_passes(
            reached.state["step"], self._epochs.steps_in_pass, self._epochs.feed.repeats
        )
        return self._context.settings.parts.read(), self._course.passes

    def _spared(self) -> dict[int, Any]:
        """Return the state at the wanted step of each user's callback that need not run for it.

        Running one again may repeat what it did to files. If training needs it, the proof fails.
        """
        if self._to is None:
            return {}
        start = self._from
        epoch = _epoch_of(start)
        if self._wanted > start.step:
            epoch = (
                self._leg.run.table.column("epoch")[self._wanted - 1]
                - start.state["history_offset"]
            )
        spared = {}
        for number, callback in enumerate(self._rewound):
            before, after = (each.state["callbacks"][number] for each in (self._from, self._to))
            is_quiet = self._wanted == start.step or not hears_steps(callback)
            quiet = (start, self._to) if is_quiet else ()
            alike = [each for each in quiet if _epoch_of(each) == epoch]
            if is_users(callback) and (alike or are_same(before, after)):
                spared[number] = alike[0].state["callbacks"][number] if alike else before
        return spared

    def _prove(self) -> dict[int, Any]:
        """Take all steps up to the next snapshot. Return the callbacks that were not needed."""
        if not self._epochs.feed.restarts:
            raise _InexactError(_AN_ITERATOR)
        if spared := self._spared():
            with contextlib.suppress(Exception):
                self._replay(self._from, self._end, spared)
                self._compare_with_the_next_snapshot(is_strict=True)
                for number, state in spared.items():
                    self._reached.state["callbacks"][number] = state
                return spared
        self._replay(self._from, self._end, {})
        self._compare_with_the_next_snapshot(is_strict=False)
        return {}

    def _replay(self, start: Snapshot, until: int, spared: dict[int, Any]) -> None:
        self._until = min(until, self._end)
        if self._until == start.step:
            return
        self._report_to([each for number, each in enumerate(self._rewound) if number not in spared])
        self._go_to(start)
        with contextlib.suppress(_ArrivedError), self._guard.watching():
            self._run_epochs()
            raise _InexactError(f"the replay stopped after step {self.writer.steps:,}")

    def _go_to(self, start: Snapshot) -> None:
        params = self._params
        self._epochs.close()
        self.writer.run.table = self._leg.run.table.until(start.step)
        self.writer.controls.stop = False
        self.state.restore(start.state)
        params.cur_epoch_num = self._epochs.position.epoch or self._schedule.epochs.start
        params.metrics = params.eval_results = {}
        self.writer.set_status("training", params.cur_epoch_num)
        self._find_the_place()
        self.state.restore(start.state, "generators")
        self._step.scale_rate(self._leg.multiplier_after(start.step))

    def _after_step(self) -> None:
        step = self.writer.steps
        now, then = float(self.writer.latest[0]), self._leg.run.table.column("loss")[step - 1]
        if not np.array_equal(now, then, equal_nan=True):
            raise _InexactError(f"step {step:,} now has the loss {now:.9g}, and had {then:.9g}")
        if step == self._wanted:
            self._reached = self._snapshots.now()
        if step == self._until:
            raise _ArrivedError
        if step in self._multipliers:
            self._step.scale_rate(self._multipliers[step])

    def _compare_with_the_next_snapshot(self, is_strict: bool) -> None:
        """Where callbacks were spared, anything that differs may be their work."""
        if self._to is None:
            return
        names = ["parameters", "holders"]
        if is_strict:
            names += "requires_grad", "attributes", "modes", "schedulers", "generators"
        now = self.state.capture(*names)
        if not all(are_same(now[name], self._to.state[name]) for name in names):
            raise _InexactError(f"after step {self._to.step:,} the weights are not what they were")


def _epoch_of(snapshot: Snapshot) -> int | None:
    position = snapshot.state["position"]
    return None if position["is_epoch_over"] else position["epoch"]


def _cause_of(error: Exception) -> str:
    cause = str(error) if isinstance(error, _InexactError) else f"replaying raised {error!r}"
    if isinstance(error, _InexactError) and cause not in (_AN_ITERATOR, _PRIVATE):
        cause += (
            ". The data may be a stream or may have changed, or the network or a callback may keep "
            "state where labkit cannot see it"
        )
        if compute_device().type != "cpu":
            cause += '. On a GPU, train with set_context(deterministic="ON")'
    return cause


def _refusal(leg: Leg, step: int, error: Exception) -> RewindError:
    steps = [each.step for each in leg.snapshots if each.step != step]
    near = sorted(sorted(steps, key=lambda each: abs(each - step))[:_MOST_NAMED])
    more = f", and {len(steps) - len(near)} more in the error's `steps`" * (len(steps) > len(near))
    refusal = RewindError(
        f"Model.rewind: step {step:,} cannot be reached exactly, so nothing was changed: "
        f"{_cause_of(error)}. The weights of these steps are kept, and can be reached: "
        f"{', '.join(map(str, near))}{more}."
    )
    refusal.steps = tuple(steps)
    return refusal
