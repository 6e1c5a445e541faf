"""How a model's settings went while it trained: to resume it, and to train others alike."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.train.callbacks.base import Callback, LambdaCallback, RunContext
from labkit.train.settings.hyperparameters import Hyperparameters, Values, changed

_EARLY_STEPS, _STEPS_BETWEEN_LOOKS = 10, 100


class Course:
    """What a Model remembers over all its calls of `train` and `fit`."""

    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}  # As `Model.history` sums them up, before any training.
        self.first: Values = {}
        self.latest: Values = {}
        self.steps_skipped = 0  # By `initial_epoch`, and so not in the history.
        self.is_on_disk = False  # Whether `resume=` holds the latest run.
        self.changes: list[tuple[int, Values]] = []  # Each with the steps that came before it.
        self.steps_undone = 0  # At the end of the latest run, by going back to its best weights.
        self._has_written: dict[str, torch.Tensor] = {}  # By the name of the callback's class.

    def note(self, hyperparameters: Hyperparameters, steps_done: int) -> Values:
        now = hyperparameters.read()
        moved = changed(self.latest, now).items()
        if changes := {name: each for name, each in moved if not hyperparameters.is_state(name)}:
            self.changes.append((steps_done, changes))
        self.first, self.latest = self.first or now, now
        return now

    def writers_of_weights(self) -> list[str]:
        """Return the names of the user's callbacks that were seen to change the network."""
        return [name for name, flag in self._has_written.items() if flag]

    def observing(self, callback: Callback, event: str, method: Callable[..., Any]) -> Any:
        """Return a callback's method so that, now and then, the weights are compared around it."""
        if not is_users(callback):
            return method

        @functools.wraps(method)
        def observed(context: RunContext) -> None:
            params = context.original_args()
            step = params.cur_step_num
            if event.startswith("step") and step > _EARLY_STEPS and step % _STEPS_BETWEEN_LOOKS:
                method(context)
                return
            with_modes = event == "step_begin"  # As when BatchNorm is kept frozen.
            before = _marks(params.network, with_modes)
            method(context)
            after, name = _marks(params.network, with_modes), type(callback).__name__
            if before.shape == after.shape:  # The flag stays on the device, so no step waits.
                has_written = ((before - after).abs() > 0).any()
                self._has_written[name] = has_written | self._has_written.get(name, False)

        return observed


def is_users(callback: Callback) -> bool:
    return isinstance(callback, LambdaCallback) or not type(callback).__module__.startswith(
        "labkit."
    )


def _marks(network: Cell, with_modes: bool) -> torch.Tensor:
    """Return each weight's norm; `with_modes`, plus the count of layers in training mode."""
    weights = torch.nn.Module.parameters(network)
    floats = [each.detach() for each in weights if each.is_floating_point()]
    norms = torch.stack(torch._foreach_norm(floats)) if floats else torch.empty(0)
    if not with_modes:
        return norms
    modes = sum(each.training for each in torch.nn.Module.modules(network))
    return torch.cat([norms, norms.new_full((1,), modes)])
