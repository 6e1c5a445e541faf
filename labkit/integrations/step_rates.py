"""The rate of a step that a loop logs, whether before its update or after it."""

from typing import Any

import torch

from labkit.diagnostics.taps import Args, CallTap, UpdateTap
from labkit.optim.updater import Updater


class _NextPass(CallTap):
    has_run = False

    def entered(self, module: torch.nn.Module, args: Args, kwargs: Any) -> None:
        self.has_run = True
        self.remove()


class StepRates:
    """An update between two logs is the first one's if the network has run again since."""

    def __init__(self, parts: dict[int, Any], can_be_hooked: bool, optimizer: Updater) -> None:
        self._parts, self._can_be_hooked, self._optimizer = parts, can_be_hooked, optimizer
        self._has_updated = self._was_ahead = False
        self._pass: _NextPass | None = None
        self._updates = UpdateTap([optimizer], lambda *_: None, self._after_update)

    def of_this_log(self) -> torch.Tensor | float:
        has_run = self._pass is None or self._pass.has_run
        self._was_ahead = not self._has_updated or (self._was_ahead and has_run)
        self._has_updated = False
        self._unhook()
        return self._optimizer._next_rate() if self._was_ahead else self._optimizer._last_rate

    def close(self) -> None:
        self._updates.remove()
        self._unhook()

    def _after_update(self, optimizer: Updater) -> None:
        self._has_updated = True
        self._unhook()
        if self._was_ahead and self._can_be_hooked:  # The usual order needs no hook.
            self._pass = _NextPass(self._parts, has_torch_modules=True)

    def _unhook(self) -> None:
        if self._pass is not None:
            self._pass.remove()
        self._pass = None
