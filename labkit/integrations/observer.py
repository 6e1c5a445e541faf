"""Writing a Run for a loop that labkit does not drive."""

import contextlib
import math
from collections.abc import Collection
from typing import Any

import torch
from torch.optim import optimizer as torch_optimizers

from labkit.analysis.recorder import GradientRecorder
from labkit.core.cell import Cell
from labkit.diagnostics.monitor import Monitor
from labkit.diagnostics.taps import just_before_update
from labkit.integrations.input_shape import InputShape
from labkit.integrations.step_rates import StepRates
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater
from labkit.runs.history import further_rates
from labkit.runs.origin import origin_now
from labkit.runs.run import Run
from labkit.runs.values import Scalar
from labkit.runs.view import View
from labkit.runs.writer import RunWriter
from labkit.runtime.torch_internals import is_compiled
from labkit.train.callbacks.checks import Checks
from labkit.train.settings.summary import settings_of


class Stopped(BaseException):
    """Leaves the user's loop. It is no Exception, so that the loop's own handlers let it pass."""

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows, where no `with` block catches it."""
        return ["Training was stopped from the plot, and the rest of the cell has not run."]


class Observer:
    """Call `attach`, then `add_step` and `poll` for each step, and in the end `close`."""

    def __init__(self, network: Cell, optimizers: list[Updater], run: Run) -> None:
        self._network, self._optimizers = network, optimizers
        self.writer = RunWriter(run, self.scale_rate)
        self.writer.set_status("training")
        self._epoch, self.multiplier = 1, 1.0
        self._monitor: Monitor | None = None
        self._cleanup = contextlib.ExitStack()

    def attach(
        self, views: list[View], gradients: GradientRecorder | None, may_hook: bool = True
    ) -> None:
        """Hook the optimizers, and open the views. `may_hook` is about the modules."""
        stack = self._cleanup
        try:
            stack.callback(self.scale_rate, 1.0)
            parts = {id(e): e for e in torch.nn.Module.modules(self._network._module_that_runs)}
            can_be_hooked = may_hook and not has_compiled_parts(self._network)
            self._rates = [StepRates(parts, can_be_hooked, each) for each in self._optimizers]
            for each in self._rates:
                stack.callback(each.close)
            stack.callback(InputShape(parts, can_be_hooked, self.writer).remove)
            for optimizer in self._optimizers:
                if isinstance(optimizer, TorchUpdater):
                    _steer(optimizer, stack)
            checks = Checks() if gradients is None else gradients
            self._monitor = checks._start(self._network, self._optimizers, self.writer)
            stack.callback(checks._finish)
            self.writer.show([*views, gradients] if isinstance(gradients, View) else views)
        except BaseException as error:
            self.close(error)
            raise

    def add_note(self, text: str) -> None:
        """Add it to the verdict."""
        if self._monitor is not None:
            self._monitor.diagnosis.notes.append(text)

    def begin_epoch(self, epoch: int) -> None:
        self._epoch = epoch
        self.writer.set_status("training", epoch)

    def add_step(
        self, loss: Scalar | None, loss_scale: float = math.nan, overflow: bool = False
    ) -> None:
        rate, *others = (each.of_this_log() for each in self._rates)
        self.writer.add_step(self._epoch, loss, rate, loss_scale, overflow)
        if others:
            self.writer.add_scalars(further_rates(others))
        if self._monitor is not None:
            self._monitor.after_log()

    def expect_figures(self, names: Collection[str], begins_a_step: bool) -> None:
        if names and self._monitor is not None:
            self._monitor.before_log(names, begins_a_step)

    def poll(self) -> None:
        """A pause waits here, and Stop raises."""
        self.writer.poll()
        if self.writer.controls.stop:
            raise Stopped

    def close(self, error: BaseException | None) -> None:
        try:
            self._cleanup.close()
        finally:
            self.writer.close(None if isinstance(error, Stopped) else error)

    def scale_rate(self, multiplier: float) -> None:
        self.multiplier = multiplier
        for optimizer in self._optimizers:
            optimizer._set_multiplier(multiplier)


def has_compiled_parts(network: torch.nn.Module) -> bool:
    root = network._module_that_runs if isinstance(network, Cell) else network
    return any(map(is_compiled, torch.nn.Module.modules(root)))


def description_of(network: Cell, optimizers: list[Updater]) -> dict[str, Any]:
    """Return the `settings` and the `origin` of a new Run. The loop has chosen its own device."""
    devices = (each.device for each in torch.nn.Module.parameters(network))
    return {
        "settings": settings_of(network, None, optimizers),
        "origin": origin_now(next(devices, None)),
    }


def _steer(updater: TorchUpdater, stack: contextlib.ExitStack) -> None:
    """Apply the plot's multiplier to the user's own calls of `step`, and note their rate."""

    def before(optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        is_ours = optimizer is updater.optimizer
        return just_before_update(updater._scale_rates, args, kwargs) if is_ours else None

    def after(optimizer: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if optimizer is updater.optimizer:
            updater._restore_rates()

    stack.callback(updater._restore_rates)
    stack.enter_context(torch_optimizers.register_optimizer_step_pre_hook(before))
    stack.enter_context(torch_optimizers.register_optimizer_step_post_hook(after))
