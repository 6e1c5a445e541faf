"""Taking a run's steps: the whole step replayed, or its gradients alone, or eagerly."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, wrap
from labkit.optim.optimizer import Optimizer
from labkit.optim.torch_adapter import TorchUpdater
from labkit.runtime.settings import compute_device, settings
from labkit.runtime.torch_internals import count_dispatch_modes, has_global_forward_hooks
from labkit.train.guard import Guard
from labkit.train.replay.replayer import WORTHWHILE_REPLAYS, Replayer
from labkit.train.step.train_step import Step, TrainOneStepCell

_CARRIED = ("_last_rate", "_steps_counted", "_latest", "_absent")


class Stepper:
    """It stands in for the step's cell. A step sets the guard's flags on the device."""

    def __init__(self, parts: Step, guard: Guard, total_steps: int | None) -> None:
        self._step = step = parts.cell
        self._optimizers, self._scaled = parts.optimizers, parts.scaled
        self._own_taps = int(guard.flag is not None)
        self._device, self._is_compiled = compute_device(), settings.jit_level == "O2"
        self._steps = 0
        self._whole: Replayer | None = None
        self._passes: Replayer | None = None
        self._why_not = self._why_not_whole = ""
        self._sens: float | None = None  # Unless it is a loss scale, which is an input.
        self._counted: list[Optimizer] = []  # Those that a step updates with.
        is_short = total_steps is not None and total_steps < WORTHWHILE_REPLAYS
        is_left_to_us = settings.capture == "auto" and not self._is_compiled
        if settings.capture == "off":
            self._why_not = "capture is off"
        elif parts.private is not None:
            self._why_not = "the batches of private training differ in size"
        elif is_left_to_us and self._device.type != "cuda":
            self._why_not = "a replay gains next to nothing on a CPU"
        elif is_left_to_us and is_short:
            self._why_not = "the run is too short to gain by a replay"
        self._is_on = not self._why_not
        if not self._is_on:
            return
        if not self._is_compiled:
            roots: tuple[Any, ...] = step, guard.flag, guard.doubt
            self._whole = Replayer(self._called, roots, _CARRIED, self._rehearsing, self._carry)
        if isinstance(step, TrainOneStepCell) and not step._is_hand_written:
            roots = step.network, step._level, step.optimizer.parameters, guard.doubt
            self._passes = Replayer(self._differentiated, roots)
            self._sens = None if parts.scaled else step.sens

    def __call__(self, *batch: Any) -> Any:
        self._steps += 1
        # Every run's first step is watched, and is only a warm-up for the replay.
        if not self._is_on or (self._steps > 1 and self._has_a_watcher()):
            return self._step(*batch)
        whole, passes = self._whole, self._passes
        if whole is not None and not whole.refusal and self._can_be_whole(batch):
            for optimizer in self._optimizers:
                optimizer._read_settings()
            return whole(*(each._data for each in batch))[0]
        if passes is None or passes.refusal:
            return self._step(*batch)
        scope.replay = self._replay_passes
        try:
            return self._step(*batch)
        finally:
            scope.replay = None

    def explanation(self) -> str:
        whole, passes = (each.replays if each else 0 for each in (self._whole, self._passes))
        how = "as a CUDA graph" if self._device.type == "cuda" else "from a recording of kernels"
        how = f"{how}, compiled by Inductor" if self._is_compiled else how
        lines = [f"The latest run took {self._steps:,} steps on {self._device}."]
        if whole:
            lines.append(f"{whole:,} were replayed whole {how}.")
        if passes:
            lines.append(f"The forward and backward passes were replayed {passes:,} times {how}.")
        if passes and self._whole is not None:
            lines.append(f"The update ran eagerly, because {self._reason(self._whole)}.")
        last = self._passes or self._whole
        setbacks = (each.setback for each in (self._whole, self._passes) if each)
        if not (whole or passes):
            lines.append(f"All ran eagerly, because {self._why_not or self._reason(last)}.")
        elif why := self._why_not or next(filter(None, setbacks), ""):
            lines.append(f"Some ran eagerly, because {why}.")
        return "\n".join(lines)

    def _reason(self, replayer: Replayer | None) -> str:
        if replayer is None:
            return "only labkit's own steps are compiled"
        if replayer is self._whole:
            return replayer.refusal or self._why_not_whole or replayer.why_not_yet
        is_untried = self._whole and not (self._whole.refusal or self._why_not_whole)
        return self._reason(self._whole) if is_untried else replayer.refusal or replayer.why_not_yet

    def _has_a_watcher(self) -> bool:
        """A replay would pass them by."""
        if scope.call_taps or scope.on_gradients or has_global_forward_hooks():
            self._why_not = "an inspector, a profiler or a hook was watching the layers"
        elif scope.score_taps:
            self._why_not = "an example recorder was reading the outputs"
        elif sys.gettrace() or torch.is_anomaly_enabled() or count_dispatch_modes():
            self._why_not = "a debugger or a tracer was active"
        elif torch.is_autocast_enabled(self._device.type):
            self._why_not = "torch.autocast was on around the run"
        else:
            return False
        return True

    def _can_be_whole(self, batch: Sequence[Any]) -> bool:
        if len(scope.update_taps) > self._own_taps:
            self._why_not_whole = "an inspector looks at each step's gradients"
        elif any(isinstance(each, TorchUpdater) for each in self._optimizers):
            self._why_not_whole = "a torch optimizer keeps its rate and its count in Python"
        elif not all(type(each) is Tensor for each in batch):
            self._why_not_whole = "its input is several batches, or more than plain tensors"
        else:
            return True
        return False

    def _called(self, *inputs: torch.Tensor) -> tuple[Any, ...]:
        """Take a step, and also return what it leaves behind for the history."""
        optimizers = [each for each in self._optimizers if isinstance(each, Optimizer)]
        counts, summaries = [each._steps_counted for each in optimizers], dict(scope.summaries)
        outputs = self._step(*map(wrap, inputs))
        self._counted = [
            each
            for each, count in zip(optimizers, counts, strict=True)
            if each._steps_counted != count
        ]
        rates = [each._last_rate for each in self._optimizers]
        scalings = [list(each._latest) for each in self._scaled]
        return outputs, rates, scalings, _newer_than(summaries)

    def _carry(self, result: tuple[Any, ...]) -> None:
        _, rates, scalings, summaries = result
        for optimizer, rate in zip(self._optimizers, rates, strict=True):
            vars(optimizer)["_last_rate"] = rate
        for counted in self._counted:
            counted._steps_counted += 1
        for step, scaling in zip(self._scaled, scalings, strict=True):
            step._latest[:] = scaling
        scope.summaries.update(summaries)

    @contextlib.contextmanager
    def _rehearsing(self) -> Iterator[None]:
        counts = [each._steps_counted for each in self._counted]
        try:
            yield
        finally:
            for optimizer, count in zip(self._counted, counts, strict=True):
                optimizer._steps_counted = count

    def _replay_passes(self, step: Cell, inputs: Sequence[Any], sens: Any) -> Any:
        """Return the loss and the gradients, or None for the step to compute them itself."""
        if step is not self._step or self._passes is None or self._passes.refusal:
            return None
        if not all(type(each) is Tensor for each in inputs):
            self._why_not = "its input is more than plain tensors"
            return None
        data = [each._data for each in inputs]
        if self._sens is None:
            data.append(sens)
        elif sens != self._sens:
            self._why_not = "its 'sens' has changed"
            return None
        outcome, summaries = self._passes(*data)
        scope.summaries.update(summaries)
        return outcome

    def _differentiated(self, *data: torch.Tensor) -> tuple[Any, ...]:
        inputs, sens = (data[:-1], data[-1]) if self._sens is None else (data, self._sens)
        summaries = dict(scope.summaries)
        return self._step._passes(list(map(wrap, inputs)), sens), _newer_than(summaries)


def _newer_than(summaries: dict[Any, torch.Tensor]) -> dict[Any, torch.Tensor]:
    return {key: value for key, value in scope.summaries.items() if summaries.get(key) is not value}
