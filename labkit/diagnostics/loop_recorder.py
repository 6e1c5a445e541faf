"""The inspector's evidence for a loop of the user's, which shows only its calls and its logs."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from labkit.diagnostics import surroundings
from labkit.diagnostics.facts import Mode
from labkit.diagnostics.leftovers import LeftoverWatch
from labkit.diagnostics.measures import floats_in, readable
from labkit.diagnostics.monitor import never_ending_the_run
from labkit.diagnostics.passes.calls import Call, Calls
from labkit.diagnostics.passes.tracer import ValidationTracer
from labkit.diagnostics.probe import Probe
from labkit.diagnostics.recorder import Recorder
from labkit.diagnostics.rows.batches import Rows
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater
from labkit.runs.history import is_of_validation

_UNSEEN_LOSS = (
    "The network's last call was neither logged nor used for an update. Its outputs hold no NaN, "
    "but its loss was not seen."
)


class LoopRecorder(Recorder):
    """Call `follow` once, and then `before_log` and `after_log`.

    A step lasts until the optimizers have stepped, before or after its log.
    """

    def follow(self) -> None:
        torchs = (each for each in self._optimizers if isinstance(each, TorchUpdater))
        self._leftovers = {id(each): LeftoverWatch(each.optimizer) for each in torchs}
        # A step whose update may still come. Or it was skipped, or its gradients are accumulating.
        self._logged: tuple[int, Probe | None] | None = None
        self._logs_first = False
        self._spent: list[Call] = []  # The calls of the step that ended last.
        self._has_all_calls, self._usual_count = True, 0
        self._entrance: Any = None  # The module that is given the data.
        self._evaluated: Call | None = None
        # What is on in a call without gradients, by the module and the modes of all its parts.
        self._modes: dict[tuple[Any, ...], list[Mode]] = {}
        self._mode_key: tuple[Any, ...] | None = None  # Of the latest such call since an update.
        self.begin_step()

    @never_ending_the_run
    def begin_step(self, rows: Sequence[Rows] = ()) -> None:
        step = self.writer.steps + 1
        self._open_step(
            self._intake.wants_labels or self.sampling.wants_predictions(step, self.evidence)
        )
        if self._layers.is_compiled and self._probe is None:  # Hooks would slow the step.
            self._end_calls()
            self._spent = []
        elif self._calls is None:
            self._calls = Calls(self._layers, self._around_evaluation)

    @never_ending_the_run
    def before_log(self, names: Collection[str], begins_a_step: bool) -> None:
        """What ran since the last update was a validation, if such a figure follows."""
        if not any(map(is_of_validation, names)):
            return
        if self._mode_key is None and not begins_a_step and self._calls is not None:
            self._take_for_validation(self._calls.take())
        elif self._mode_key is not None and not self.evidence.validation_modes:
            self.evidence.validation_modes = self._modes[self._mode_key]
        self._mode_key = None
        self.end_validation()

    @never_ending_the_run
    def after_log(self) -> None:
        # Compiled code shows no call, so it is taken to keep the order of the last sampled step.
        if self._calls is not None:
            self._logs_first = bool(self._calls.calls) and not self._updated
        self._end_pass()
        if self._logs_first:
            self._logged = self._step, self._probe
        self._check_loss()
        self._judge_step(self._spent)  # Not all the optimizers take part in each step.
        self._after_the_loss()
        if self._logged is None:
            self._spent = []
        self._end_trace(())
        self.begin_step()

    @never_ending_the_run
    def close(self) -> None:
        if self._calls is not None and self._calls.calls and self.evidence.origin is None:
            self._check_unlogged(self._calls.calls)
        super().close()

    @never_ending_the_run
    def _before_update(self, held: Sequence[Any], given: Sequence[Any], scale: float) -> None:
        if self._logged is not None and not (self._calls is not None and self._calls.calls):
            if self._probe is not None:
                self._probe.remove()
            self._step, self._probe = self._logged
        self._logged = None
        super()._before_update(held, given, scale)

    @never_ending_the_run
    def _after_update(self, optimizer: Updater) -> None:
        self._updated.add(id(optimizer))
        self._validation, self._mode_key = [], None
        if id(optimizer) in self._leftovers and self._leftovers[id(optimizer)].see_update():
            self.evidence.is_never_cleared = True
            self._review()
        if len(self._updated) == len(self._optimizers):
            self._end_pass()
            self._judge_step(self._spent)
            self.begin_step()

    def _end_pass(self) -> None:
        """Take in the calls since the last log or update."""
        if self._calls is None or not self._calls.calls:
            self._end_trace(())
            return
        calls = self._calls.calls
        if len(calls) > self._usual_count and _gave_nan(calls[:-1]):  # The loop went on without it.
            self._find_origin("loss")
        self._has_all_calls, self._usual_count = self._calls.is_whole, len(calls)
        self._spent = self._calls.take() or calls
        batches = self.evidence.batches
        fresh = [each for each in calls if len(calls) == 1 or each.is_fresh]
        self._entrance = self._entrance or (fresh[0].module if fresh else None)
        entering = [each for each in fresh if each.module is self._entrance]
        if len(calls) > 1:
            batches.are_rows_whole &= sum(e.module is self._entrance for e in calls) == len(
                entering
            )
        self._see_mode(calls[-1].is_training)
        self._rows = [Rows((*each.args, each.kwargs)) for each in entering]
        given = () if batches.has_varied else (each for call in calls for each in call.inputs)
        self._take_in(self._rows, [each for each in given if each.grad_fn is None and each.numel()])

    def _calls_of_the_step(self) -> tuple[list[Call], bool]:
        if self._calls is not None and self._calls.calls:
            return list(self._calls.calls), self._calls.is_whole
        return self._spent, self._has_all_calls

    def _find_origin(self, otherwise: str, given: Any = None) -> None:
        if self.evidence.origin is not None:
            return
        tap = self._calls
        pending = [] if tap is None else list(tap.calls)
        super()._find_origin(otherwise, given)
        self._logged = None
        if tap is not None:
            self._calls = Calls(self._layers, self._around_evaluation)
            self._calls.calls = pending

    def _keep_sample(self, *arguments: Any) -> None:
        self._end_calls()  # The network may be run again, which is no validation.
        super()._keep_sample(*arguments)

    def _check_unlogged(self, calls: list[Call]) -> None:
        """A loop may stop at a NaN before it logs it."""
        weights = (weight._leaf for each in self._optimizers for weight in each.parameters)
        gradients = [readable(each.grad).sum().item() for each in weights if each.grad is not None]
        outputs = [each for call in calls for each in floats_in(call.output)]
        is_broken = _gave_nan(calls) or math.isnan(sum(gradients))
        if is_broken or surroundings.has_a_broken_loss(outputs):
            self._find_origin("loss")
        elif calls[-1].is_training and not self.writer.controls.stop:
            self.diagnosis.notes.append(_UNSEEN_LOSS)

    @never_ending_the_run
    def _around_evaluation(self, call: Call | None) -> None:
        if call is None:  # Only now are a torch module's keywords known.
            call, self._evaluated = self._evaluated, None
            if (modes := self._end_validation_trace()) is not None and self._mode_key is not None:
                self._modes[self._mode_key] = modes
            if call is not None and call.module is self._entrance:
                self._note_validation_rows(Rows((*call.args, call.kwargs)))
            return
        self._evaluated = call
        if self._mode_key is not None and (call.module, call.is_training) == self._mode_key[:2]:
            return
        self._mode_key = call.module, call.is_training, *(e.training for e in call.module.modules())
        if self._mode_key not in self._modes:
            self._modes[self._mode_key] = []
            if self._can_trace:
                self._validation_tracer = ValidationTracer(self._layers)
                self._validation_tracer.entered(call.module, call.args, None)

    def _take_for_validation(self, calls: list[Call]) -> None:
        """They computed gradients, which nothing has used."""
        for call in calls:
            if call.module is self._entrance:
                self._note_validation_rows(Rows((*call.args, call.kwargs)))
        if calls and self.evidence.passes and not self.evidence.validation_modes:
            modes = self.evidence.passes[0].modes if calls[-1].is_training else []
            on = (each._replace(is_singled_out=False) for each in modes if each.is_on)
            self.evidence.validation_modes = list(on)
        if calls:  # What has been seen of this step is of those calls.
            self._drop_step()
            self.begin_step()

    def _drop_step(self) -> None:
        for tap in (self._tracer, self._probe):
            if tap is not None:
                tap.remove()
        self._tracer = self._probe = None

    def _detach(self) -> None:
        super()._detach()
        self._logged, self._spent, self._entrance, self._modes = None, [], None, {}
        self._mode_key = self._evaluated = None
        while self._leftovers:
            self._leftovers.popitem()[1].remove()


def _gave_nan(calls: Sequence[Call]) -> bool:
    return any(each.isnan().any() for call in calls for each in floats_in(call.output))
