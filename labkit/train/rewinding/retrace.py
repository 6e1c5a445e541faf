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
from labkit.train.callbacks.base import Callback, hears_steps, is_users
from labkit.train.checkpoints.serialization import saving_suspended
from labkit.train.fit import Parts
from labkit.train.loop import TrainingLoop
from labkit.train.rewinding.snapshots import digest_of_batch
from labkit.train.rewinding.state import are_same
from labkit.train.rewinding.timeline import Leg, RewindError, Rewound, Snapshot

Driver = Callable[[TrainingLoop], contextlib.AbstractContextManager[None]]

_OTHER_ROWS = "the data gives other rows when it is read again, as a stream does"
_MOST_NAMED = 12


class _ArrivedError(Exception):
    """Leaves the loop without the callbacks of an epoch's end."""


class _InexactError(Exception):
    pass


def rewind(model: Parts, step: int, driving: Driver) -> None:
    """Put the model as it was after the step; or raise, and leave it as it is."""
    course = model.course
    leg = course.timeline.leg_of(step)
    retrace = Retrace(leg, step, model)
    present = retrace.state.capture()
    try:
        with driving(retrace):
            reached = retrace.reach()
    except BaseException as error:
        retrace.state.restore(present)
        if isinstance(error, Exception):
            raise _refusal(leg, step, error) from (None if type(error) is _InexactError else error)
        raise
    retrace.state.restore(reached.state)
    course.run, course.steps_undone, course.saved_as = leg.run._until(step), 0, ""
    course.changes = [each for each in course.changes if each[0] <= step]
    course.latest, course.passes = retrace.course_after(reached)
    course.timeline.rewound = Rewound(leg, reached, latest_seeding())
    if retrace.has_other_rows:
        warnings.warn(
            f"The weights and the optimizer are exactly those after step {step:,}, but the place "
            f"in the data is not: {_OTHER_ROWS}.",
            stacklevel=3,
        )


class Retrace(TrainingLoop):
    """A loop that writes to no run of the model's, and shows and saves nothing.

    It goes past the wanted step to the next snapshot, whose bits are the proof.
    """

    def __init__(self, leg: Leg, step: int, model: Parts) -> None:
        self._leg, self._wanted, (self._from, self._to) = leg, step, leg.around(step)
        course = copy.copy(model.course)
        course.run, course.changes = leg.run._until(self._from.step), []
        self._rewound = [each for each in leg.fit.callbacks if each._is_rewound]
        fit = dataclasses.replace(leg.fit, callbacks=self._rewound, views=[], resume=None)
        super().__init__(fit, dataclasses.replace(model, course=course))
        self._model, self.state = model, self._snapshots.state
        self._multipliers = leg.multipliers()
        self._reached = self._from
        self.has_other_rows = False

    def reach(self) -> Snapshot:
        with contextlib.ExitStack() as stack:
            stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
            stack.enter_context(warnings.catch_warnings(action="ignore"))
            stack.enter_context(saving_suspended())
            stack.enter_context(followed_by(None))
            stack.callback(self.writer.close)
            stack.callback(self._step.scale_rate, 1.0)
            stack.callback(self._epochs.close)
            if self._wanted == self._from.step:
                self.has_other_rows = not self._go_to_the_snapshot()
                return self._from
            if spared := self._spared():
                with contextlib.suppress(Exception):
                    return self._replay(spared)
            return self._replay({})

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
        epoch = (
            self._leg.run.table.column("epoch")[self._wanted - 1]
            - self._from.state["history_offset"]
        )
        spared = {}
        for number, callback in enumerate(self._rewound):
            before, after = (each.state["callbacks"][number] for each in (self._from, self._to))
            quiet = () if hears_steps(callback) else (self._from, self._to)
            alike = [each for each in quiet if _epoch_of(each) == epoch]
            if is_users(callback) and (alike or are_same(before, after)):
                spared[number] = alike[0].state["callbacks"][number] if alike else before
        return spared

    def _replay(self, spared: dict[int, Any]) -> Snapshot:
        heard: list[Callback] = [
            c for number, c in enumerate(self._rewound) if number not in spared
        ]
        self._report_to(heard)
        if not self._go_to_the_snapshot():
            raise _InexactError(_OTHER_ROWS)
        self._step.scale_rate(self._leg.multiplier_after(self._from.step))
        try:
            with self._guard.watching():
                self._run_epochs()
        except _ArrivedError:
            self._compare_with_the_next_snapshot(is_strict=bool(spared))
        else:
            raise _InexactError(f"the replay stopped after step {self.writer.steps:,}")
        for number, state in spared.items():
            self._reached.state["callbacks"][number] = state
        return self._reached

    def _go_to_the_snapshot(self) -> bool:
        """Tell whether the place in the data was found too."""
        start, params = self._from, self._params
        self._epochs.close()
        self.writer.run.table = self._leg.run.table.until(start.step)
        self.writer.controls.stop = False
        self.state.restore(start.state)
        params.cur_epoch_num = self._epochs.position.epoch or self._schedule.epochs.start
        params.metrics = params.eval_results = {}
        self.writer.set_status("training", params.cur_epoch_num)
        if not self._epochs.feed.restarts:
            return False
        batch = self._find_the_place()
        self.state.restore(start.state, "generators")
        return batch is None or digest_of_batch(batch) == start.batch_digest

    def _after_step(self) -> None:
        step = self.writer.steps
        now, then = float(self.writer.latest[0]), self._leg.run.table.column("loss")[step - 1]
        if not np.array_equal(now, then, equal_nan=True):
            raise _InexactError(f"step {step:,} now has the loss {now:.9g}, and had {then:.9g}")
        if step == self._wanted:
            self._reached = self._snapshots.now()
        if step == (self._leg.last if self._to is None else self._to.step):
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


def _refusal(leg: Leg, step: int, error: Exception) -> RewindError:
    cause = str(error) if isinstance(error, _InexactError) else f"replaying raised {error!r}"
    if isinstance(error, _InexactError) and cause != _OTHER_ROWS:
        cause += (
            ". The data may be a stream or may have changed, or the network or a callback may keep "
            "state where labkit cannot see it"
        )
        if compute_device().type != "cpu":
            cause += '. On a GPU, train with set_context(deterministic="ON")'
    steps = [each.step for each in leg.snapshots]
    near = sorted(sorted(steps, key=lambda each: abs(each - step))[:_MOST_NAMED])
    more = f", and {len(steps) - len(near)} more in the error's `steps`" * (len(steps) > len(near))
    refusal = RewindError(
        f"Model.rewind: step {step:,} cannot be reached exactly, so nothing was changed: {cause}. "
        f"These steps need no replay, and can be reached: {', '.join(map(str, near))}{more}."
    )
    refusal.steps = tuple(steps)
    return refusal
