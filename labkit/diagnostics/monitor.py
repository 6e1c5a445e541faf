"""The checks that every run gets: from its first step, its first batches and its history."""

import functools
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

import torch

from labkit.diagnostics.diagnosis import Diagnosis
from labkit.diagnostics.evidence import Evidence
from labkit.diagnostics.facts import Mode, Setup
from labkit.diagnostics.layers import LayerMap
from labkit.diagnostics.passes.functions import drop_stopped_taps
from labkit.diagnostics.passes.loss_calls import Scored, fit_of
from labkit.diagnostics.passes.tracer import Tracer, ValidationTracer
from labkit.diagnostics.rows.batches import (
    REPEATS_THAT_TELL,
    BatchHistory,
    Rows,
    digests_of,
    validation_has_room,
)
from labkit.diagnostics.rows.intake import Intake
from labkit.diagnostics.rows.jumps import JumpWatch
from labkit.diagnostics.structure import SymmetryWatch, unregistered_weights
from labkit.optim.updater import Updater, outermost
from labkit.runs.events import Diagnosed
from labkit.runs.history import is_of_validation
from labkit.runs.values import Scalar
from labkit.runs.writer import RunWriter

P = ParamSpec("P")
M = TypeVar("M", bound="Monitor")

_DIGESTS, _DIGESTS_IF_INSPECTED = 2048, 1_000_000
_FIRST_KEPT, _MOST_KEPT = 8, 64  # Passes and updates.


def never_ending_the_run(
    method: Callable[Concatenate[M, P], None],
) -> Callable[Concatenate[M, P], None]:
    @functools.wraps(method)
    def guarded(self: M, /, *args: P.args, **kwargs: P.kwargs) -> None:
        if not self.is_on:
            return
        try:
            method(self, *args, **kwargs)
        except Exception as error:
            self._detach()
            message = f"{self._owner} failed and has stopped: {error!r}"
            self.diagnosis.notes.append(message)
            self._publish()
            warnings.warn(message, stacklevel=2)

    return guarded


class Monitor:
    """A loop calls `begin_step` and `end_step` around each step, and at last `close`.

    Args:
        steps_in_pass: How many steps go through the data once, if that is known.
    """

    def __init__(
        self,
        owner: str,
        layers: LayerMap,
        optimizers: Sequence[Updater],
        writer: RunWriter,
        setup: Setup,
        steps_in_pass: int | None = None,
    ) -> None:
        self.is_on, self._owner, self._layers, self.writer = True, owner, layers, writer
        self._optimizers, self._steps_in_pass = outermost(optimizers), steps_in_pass
        self._step = self._next_review = first = writer.steps + 1
        batches = BatchHistory(_DIGESTS_IF_INSPECTED if setup.is_inspected else _DIGESTS)
        self.evidence = Evidence(writer.run, [], first, first, setup=setup, batches=batches)
        self.diagnosis = Diagnosis(with_added=setup.is_inspected)
        self._jumps = JumpWatch(self.evidence.jumps)
        self._symmetry: SymmetryWatch | None = None
        self._strangers: dict[int, str] = {}
        self._has_run: set[int] = set()
        self._loss_follows: int | None = None  # As a `Tracer` has found it.
        self._intake = Intake(batches, steps_in_pass, setup.source == "loop")
        self._tracer: Tracer | None = None
        self._rows: Sequence[Rows] = ()  # Of the latest step.
        self._earliest_review = 0
        self._validation: list[torch.Tensor] = []  # Digests.
        self._validation_tracer: ValidationTracer | None = None
        self._can_trace = not (layers.is_compiled or layers.is_scripted)

    @never_ending_the_run
    def begin_step(self, rows: Sequence[Rows] = ()) -> None:
        self._step, self._rows = self.writer.steps + 1, rows
        if self._symmetry is None:
            self._start()
            if self._can_trace:
                self._trace()

    @never_ending_the_run
    def end_step(self) -> None:
        self._take_in(self._rows)
        self._see_loss()
        if self._step >= self._next_review:
            self._review()

    def before_log(self, names: Collection[str], begins_a_step: bool) -> None:
        """For a loop of the user's, which shows neither its steps nor its batches."""
        if any(map(is_of_validation, names)):
            self.end_validation()

    @never_ending_the_run
    def after_log(self) -> None:
        self._step = self.writer.steps
        if self._step >= self._next_review:
            self._review()

    @never_ending_the_run
    def see_unused_batch(self, rows: Sequence[Rows]) -> None:
        self._take_in(rows)

    @never_ending_the_run
    def begin_validation_step(self, rows: Rows) -> None:
        self._note_validation_rows(rows)
        if self.evidence.validation_modes is None and self._can_trace:
            self._validation_tracer = ValidationTracer(self._layers)

    @never_ending_the_run
    def end_validation_step(self) -> None:
        if (modes := self._end_validation_trace()) is not None:
            self.evidence.validation_modes = modes

    @never_ending_the_run
    def end_validation(self) -> None:
        if self._validation:
            self.evidence.batches.add_validation(self._validation)
        self._validation = []
        self._review_soon()

    @never_ending_the_run
    def close(self) -> None:
        self._end_trace(self._rows)
        self.evidence.is_final = True
        self._step = max(self.evidence.step, self.writer.steps)
        self._review()
        self._detach()

    @property
    def _steps_done(self) -> int:
        return self.writer.steps - self.evidence.first_step + 1

    @property
    def _steps_ended(self) -> int:
        return self.writer.steps

    @property
    def _outcome(self) -> tuple[Scalar, Scalar, Scalar]:
        """The loss, loss scale and overflow of the last of those steps."""
        return self.writer.latest

    def _review_soon(self) -> None:
        """But not each time: some loops validate after every step."""
        self._next_review = min(self._next_review, self._earliest_review)

    def _note_validation_rows(self, rows: Rows) -> None:
        is_wanted = not self.evidence.batches.is_validated and validation_has_room(self._validation)
        if is_wanted and (inputs := rows.inputs):
            self._validation.append(digests_of(inputs))

    def _end_validation_trace(self) -> list[Mode] | None:
        tracer, self._validation_tracer = self._validation_tracer, None
        if tracer is None:
            return None
        tracer.remove()
        return tracer.modes

    def _start(self) -> None:
        held = self._held()
        self._symmetry = SymmetryWatch(self._layers, held)
        self._strangers = unregistered_weights(self._layers, held)

    def _trace(self) -> Tracer:
        self._tracer = Tracer(self._layers, self._step, self._strangers)
        return self._tracer

    def _end_trace(self, rows: Sequence[Rows]) -> torch.Tensor | None:
        """Keep what was traced, and return the labels that the loss was seen to get."""
        tracer, self._tracer = self._tracer, None
        if tracer is None or (seen := tracer.finish()) is None:
            return None
        self._has_run |= tracer.has_run
        if tracer.loss_follows is not None:
            self._loss_follows = tracer.loss_follows
        scored, label = tracer.scored, rows[-1].label if rows else None
        if scored is None and label is not None and tracer.outputs is not None:
            is_aligned = label.dim() and tracer.outputs.shape[:1] == label.shape[:1]
            scored = Scored(tracer.outputs, label) if is_aligned else None
        tracer.let_go()
        if scored is not None and all(each.dim() and each.numel() for each in scored[:2]):
            reading, seen.fit = fit_of(scored)
            self._intake.reading = self._intake.reading or reading
        keep(self.evidence.passes, seen)
        if seen.mismatch or seen.broadcast or seen.unregistered:
            self._next_review = 0
        return None if scored is None else scored.labels

    def _take_in(self, rows: Sequence[Rows], everything: Sequence[torch.Tensor] = ()) -> None:
        self._intake.take(rows, None if self._tracer is None else self._end_trace(rows), everything)

    def _see_loss(self) -> bool:
        """Tell whether it has jumped. Only an inspector waits for a GPU to tell."""
        loss, step = self._outcome[0], self._steps_ended
        if isinstance(loss, torch.Tensor) and not (loss.is_cpu or self.evidence.setup.is_inspected):
            has_jumped = self._jumps.see_later(step, loss, self._rows)
        else:
            has_jumped = self._jumps.see(step, float(loss), self._rows)
        if has_jumped:
            self._review_soon()
        return has_jumped

    def _review(self, changed: str | None = None) -> None:
        evidence = self.evidence
        evidence.step = max(evidence.step, min(self._step, self.writer.steps + 1))
        if changed is None:
            held, done = self._held(), self._steps_done
            evidence.run = self.writer.run
            self._jumps.catch_up()
            evidence.layers = [layer.facts(held) for layer in self._layers.layers]
            if self._symmetry is not None:
                lasted = done * (done >= REPEATS_THAT_TELL)
                evidence.equal_units = self._symmetry.equal_units(
                    lasted, self._has_run, self._has_updated()
                )
            if self._steps_in_pass is None:
                evidence.batches.note_if_complete()
            # Ever more seldom, since each reads all of the history.
            self._next_review = self._step + max(REPEATS_THAT_TELL - done, done, 1)
            self._earliest_review = self._step + max(done // 5, REPEATS_THAT_TELL)
        if self.diagnosis.review(evidence, changed):
            self._publish()

    def _has_updated(self) -> bool:
        """Tell whether an inspector has seen gradients get to several updates with a rate."""
        evidence = self.evidence
        if len(evidence.gradients) < REPEATS_THAT_TELL or not (
            evidence.samples and evidence.updates
        ):
            return False
        has_arrived = evidence.samples[-1].reached and not evidence.updates[-1].is_cleared
        return bool(has_arrived) and evidence.run.table.column("lr")[-5:].min(initial=1) > 0

    def _publish(self) -> None:
        if (verdict := self.diagnosis.verdict) != self.evidence.run.verdict:
            self.writer.write(Diagnosed(verdict))

    def _held(self) -> set[int]:
        return {id(weight._leaf) for each in self._optimizers for weight in each.parameters}

    def _detach(self) -> None:
        if self._tracer is not None:
            self._tracer.remove()
        self._end_validation_trace()
        drop_stopped_taps()
        self.is_on, self._tracer, self._rows, self._symmetry = False, None, (), None
        self._jumps = JumpWatch({})


def keep(kept: list[Any], latest: Any) -> None:
    """Add to a list that holds the first few, and the latest."""
    kept.append(latest)
    if len(kept) > _MOST_KEPT:
        del kept[_FIRST_KEPT]
