"""Keeping NaN and infinity out of the weights, and telling where they came from."""

import collections
import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.gradients import record_pass
from labkit.core.modes import running_statistics
from labkit.core.scope import scope
from labkit.core.state import Snapshot, TrainState, Weights, left_as_found, on_device
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.diagnostics.evidence import Evidence, Origin
from labkit.diagnostics.passes.origins import first_bad_input, origin_in_pass
from labkit.diagnostics.rules.non_finite import non_finite
from labkit.kernels.bounds import checking, in_a_hurry
from labkit.kernels.scaling import any_not_finite, elements_of
from labkit.optim.optimizer import Optimizer
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import outermost
from labkit.runtime import barrier, parallel
from labkit.runtime.devices import Readout
from labkit.runtime.settings import compute_device, settings
from labkit.train.data.batch import Batch
from labkit.train.step.levels import applied
from labkit.train.step.train_step import Step, StepResult, TrainOneStepCell

_ADVICE = "Try a lower learning rate, or find more with a GradientRecorder."


class NonFiniteError(FloatingPointError, ValueError):
    """A gradient is NaN or infinite. MindSpore's LossMonitor raises the second kind."""

    step = 0  # As the history counts.
    last_healthy_step: int | None = None  # If `Model.rewind` can reach one.


@dataclasses.dataclass(slots=True)
class _Step:
    place: tuple[int, int]  # The epoch, and the step within it.
    number: int  # In the history.
    batch: Batch
    before: Snapshot
    outcome: Readout | bool = False  # Whether it has failed; on a GPU, also its doubt and loss.

    def has_failed(self) -> bool:
        return self.outcome if isinstance(self.outcome, bool) else any(self.outcome.numbers()[:2])

    def has_a_bad_index(self) -> bool:
        return not isinstance(self.outcome, bool) and bool(self.outcome.numbers()[1])


class Guard:
    """Skips an update whose gradients are not finite, and every one after it.

    On the CPU the flag is read at once. On a GPU it stays there to skip the update, and is read one
    step late, so that the host never waits for the step in hand. A step with a loss scale skips by
    itself and goes on; then only its running statistics are guarded.

    On a GPU, `doubt` tells of an index out of range. That stops a run even if the guard is off.
    """

    def __init__(self, step: Step, is_on: bool) -> None:
        self.is_on, self._step, self._is_scaled = is_on, step.cell, bool(step.scaled)
        self._optimizers = [] if self._is_scaled else outermost(step.optimizers)
        if not is_on:  # The others would make each step wait.
            self._optimizers = [
                each for each in self._optimizers if getattr(each, "_takes_skip", False)
            ]
        self._statistics = running_statistics(step.cell) if is_on else []
        # A user's own rule has its step counted even if it is skipped.
        self._statistics += [
            each.global_step
            for each in self._optimizers
            if isinstance(each, Optimizer) and not each._takes_skip
        ]
        self._state = TrainState(statistics=Weights(self._statistics))
        self._lag = int(compute_device().type != "cpu")
        # A tensor that is changed in place lets a replayed step keep the flag from step to step.
        is_on_device = self._lag or (is_on and settings.capture == "on")
        self.flag = Tensor(False)._data if is_on_device else None
        self.doubt = Tensor(False)._data if self._lag else None
        self.hurry = in_a_hurry(None if self.doubt is None else self.doubt.logical_or_)
        self._is_watching = is_on or bool(self._lag)
        self._failed: torch.Tensor | bool = False if self.flag is None else self.flag
        self.skips_on_device = bool(self._lag) and (is_on or self._is_scaled)
        self._unread: collections.deque[_Step] = collections.deque()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        if not self._is_watching:
            yield
            return
        with contextlib.ExitStack() as stack:
            for each in self._optimizers:
                if isinstance(each, TorchUpdater):
                    stack.enter_context(each.optimizer.register_step_pre_hook(self._torch_hook))
            scope.update_taps = (self._tap, *scope.update_taps)
            stack.callback(self._remove_tap)
            stack.callback(self.restore_statistics)
            yield

    def before_step(self, place: tuple[int, int], number: int, batch: Batch) -> None:
        if self._is_watching:
            before = self._state.capture(copier=on_device) if self._statistics else {}
            self._unread.append(_Step(place, number, batch, before))

    def after_step(self, result: StepResult) -> None:
        if not self._is_watching:
            return
        flag = result.overflow if self._is_scaled else self._failed
        if self.doubt is not None:
            loss = result.loss if self._is_scaled else None
            self._unread[-1].outcome = Readout([flag, self.doubt, loss])
        else:
            self._unread[-1].outcome = bool(flag)

    def will_stop(self) -> bool:
        stops = _Step.has_a_bad_index if self._is_scaled else _Step.has_failed
        return any(map(stops, self._unread))

    def has_finite_weights(self) -> bool:
        if not self.is_on:
            return True
        self.restore_statistics()
        weights = [each._leaf for each in (*Cell.trainable_params(self._step), *self._statistics)]
        return not any_not_finite([w for w in weights if w.is_floating_point()], compute_device())

    def raise_if_failed(self, is_last: bool = False) -> None:
        while len(self._unread) > (0 if is_last else self._lag):
            step = self._unread.popleft()
            if step.has_failed() and self._is_scaled:
                self._put_back(step)
                self._raise_what_a_cpu_would(step)
            elif step.has_failed():
                self._unread.clear()
                self._put_back(step)
                self._raise_what_a_cpu_would(step)
                try:
                    cause = _cause_of(self._step, step.batch)
                except Exception as error:  # The NaN is the news, and not this.
                    cause = f"Running its batch again to find the cause raised {error!r}."
                epoch, number = step.place
                failure = NonFiniteError(
                    f"Training stopped at epoch {epoch}, step {number}, whose gradient is not "
                    f"finite; that update was skipped. {cause}"
                )
                failure.step = step.number
                raise failure

    def restore_statistics(self) -> None:
        """Do it ahead of `raise_if_failed`: for a checkpoint, or when a callback raises first."""
        if (failed := next((step for step in self._unread if step.has_failed()), None)) is not None:
            self._put_back(failed)

    def _raise_what_a_cpu_would(self, step: _Step) -> None:
        """On a GPU a bad label or index has only given NaN, which may pass for an overflow."""
        if isinstance(step.outcome, bool):
            return
        _, is_bad, loss = step.outcome.numbers()
        is_suspect = is_bad or not self._is_scaled or math.isnan(loss or 0)
        if is_suspect and isinstance(self._step, TrainOneStepCell):
            try:
                with left_as_found(self._step.network), checking():
                    for part in step.batch.parts or [step.batch]:
                        _forward(self._step, part)
            except Exception as error:  # Any other comes of running it twice.
                if isinstance(error, IndexError | ValueError):
                    raise
        if is_bad:
            epoch, number = step.place
            raise IndexError(
                f"Training stopped at epoch {epoch}, step {number}, where an id, a label or "
                "another index is out of range. On the CPU, the error names the operator."
            )

    def _remove_tap(self) -> None:
        scope.update_taps = tuple(tap for tap in scope.update_taps if tap != self._tap)

    def _put_back(self, step: _Step) -> None:
        before = step.before
        if self._is_scaled and before:  # What has stayed finite is kept.
            pairs = zip(self._statistics, before["statistics"], strict=True)
            before = {"statistics": [p._stored.where(p._stored.isfinite(), b) for p, b in pairs]}
        self._state.restore(before)

    def _note(self, gradients: Sequence[Any]) -> None:
        if self.flag is not None and self.doubt is not None:
            self.flag.logical_or_(self.doubt)
        if not self.is_on or (self.flag is None and _are_surely_finite(gradients)):
            return
        tensors = [to_torch(each) for each in gradients if isinstance(each, Tensor | torch.Tensor)]
        dense = elements_of(tensors)
        if dense and self.flag is not None:
            self.flag.logical_or_(any_not_finite(dense, self.flag.device))
        elif dense:
            self._failed = self._failed or bool(any_not_finite(dense, dense[0].device))

    def _tap(self, cell: Cell, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        is_plain_call = len(args) == 1 and not kwargs and isinstance(args[0], tuple | list)
        if not (is_plain_call and cell in self._optimizers):
            return run(*args, **kwargs)
        self._note(args[0])
        if isinstance(self._failed, torch.Tensor) and cell._takes_skip:
            return run(args[0], wrap(self._failed))
        return (False,) * len(args[0]) if self._failed else run(args[0])

    def _torch_hook(self, optimizer: torch.optim.Optimizer, *_: Any) -> None:
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        self._note([weight.grad for weight in weights if weight.grad is not None])
        if self._failed:
            optimizer.zero_grad()


def _are_surely_finite(gradients: Sequence[Any]) -> bool:
    """The usual case on a CPU. Torch's kernel for this also writes, which costs five times more."""
    try:
        return math.isfinite(sum([to_torch(each).sum().item() for each in gradients]))
    except (RuntimeError, TypeError):  # Such as for None.
        return False


def _cause_of(step: Cell, batch: Batch) -> str:
    """Look at the step's rows, and then run them again. This changes nothing."""
    parts = batch.parts or [batch]
    found = (_in_the_rows(part, n if len(parts) > 1 else 0) for n, part in enumerate(parts, 1))
    if cause := _on_any_rank(next(filter(None, found), None)):
        return cause
    if isinstance(step, TrainOneStepCell):
        for part in parts:  # All ranks run the same batches: the network may call collectives.
            if cause := _on_any_rank(_in_the_network(step, part)):
                return f"The inputs are finite. {cause} {_ADVICE}"
        return f"The inputs are finite. {_message_for(Origin('', '', 'loss'))} {_ADVICE}"
    return f"The inputs are finite. {_ADVICE}"


def _in_the_rows(batch: Batch, number: int) -> Origin | None:
    if (place := first_bad_input(batch.columns)) is None:
        return None
    label = f"Row {place[0]} of " + (f"the step's batch {number}" if number else "the batch")
    if (ids := batch.ids) is not None and place[0] < len(ids):
        label += f", which is row {ids[place[0]]} of 'train_dataset',"
    return Origin("", label, "row", place[1])


def _in_the_network(step: TrainOneStepCell, batch: Batch) -> Origin | None:
    return origin_in_pass(step.network, lambda: _forward(step, batch))


def _forward(step: TrainOneStepCell, batch: Batch) -> None:
    with applied(step._level):
        forward = record_pass(step._run_network, tuple(batch.columns), {}, track_inputs=False)
    forward.close()


def _on_any_rank(origin: Origin | None) -> str:
    """One rank's bad row stops them all."""
    message = "" if origin is None else _message_for(origin)
    if not parallel.is_shared("Model") or barrier.meet_if_all_come("tracing a NaN") is None:
        return message
    found = enumerate(barrier.gathered(message))
    return next((f"On rank {rank}: {each}" for rank, each in found if each), "")


def _message_for(origin: Origin) -> str:
    (finding,) = non_finite(Evidence(origin=origin))
    return finding.message
