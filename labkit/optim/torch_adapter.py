"""Torch's optimizers, for people who bring a torch module with its own."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.scope import forget_passes
from labkit.optim.updater import Updater
from labkit.runtime import checks


def as_updater(optimizer: Any, owner: str) -> Updater:
    if isinstance(optimizer, torch.optim.Optimizer):
        return TorchUpdater(optimizer)
    expected = "an optimizer, such as nn.Adam(net.trainable_params())"
    return checks.instance(owner, "optimizer", optimizer, Updater, expected)


class TorchUpdater(Updater):
    """Runs a `torch.optim` optimizer, with torch's formulas, inside labkit's step."""

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        if isinstance(optimizer, torch.optim.LBFGS):
            raise TypeError("LBFGS runs the network many times a step, which labkit cannot follow.")
        super().__init__(())
        self.optimizer = optimizer
        self._multiplier = 1.0
        self._unscaled: list[tuple[dict[str, Any], Any]] = []

    @property
    def parameters(self) -> ParameterTuple:  # type: ignore[override]
        tensors = enumerate(self._tensors())
        return ParameterTuple(Parameter._over_tensor(tensor, f"param_{i}") for i, tensor in tensors)

    def _tensors(self) -> list[torch.Tensor]:
        """Read afresh, since groups may be added during training."""
        return [tensor for group in self.optimizer.param_groups for tensor in group["params"]]

    def _settings(self) -> Any:
        """A callback may add a group, and the optimizer's earlier state would then not fit."""
        return list(self.optimizer.param_groups)

    def _restore_settings(self, settings: Any) -> None:
        self.optimizer.param_groups = list(settings)

    def _set_multiplier(self, multiplier: float) -> None:
        self._multiplier = multiplier

    def _use_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate

    def _next_rate(self) -> float:
        rate = self.optimizer.param_groups[0]["lr"]  # None if it finds its own, as Adafactor can.
        return math.nan if rate is None else rate * self._multiplier

    def _step(
        self, gradients: Sequence[torch.Tensor | None], skip: torch.Tensor | None = None
    ) -> None:
        if skip is not None and skip:
            self._last_rate = self._next_rate()
            return
        for weight, gradient in zip(self._tensors(), gradients, strict=True):
            if gradient is not None and not gradient.is_sparse:
                # As `backward` would leave it: in memory of its own, laid out like the weight.
                gradient = torch.empty_like(weight).copy_(gradient)
            weight.grad = gradient
        self._scale_rates()
        try:
            self.optimizer.step()
        finally:
            self._restore_rates()
        forget_passes()

    def _scale_rates(self) -> None:
        """Only for one step, so that a torch scheduler goes on from the unscaled rate."""
        self._restore_rates()
        self._last_rate, groups = self._next_rate(), self.optimizer.param_groups
        self._unscaled = [(group, group["lr"]) for group in groups if group["lr"] is not None]
        for group, rate in self._unscaled:
            group["lr"] = rate * self._multiplier

    def _restore_rates(self) -> None:
        for group, rate in self._unscaled:
            group["lr"] = rate
        self._unscaled = []

    def extra_repr(self) -> str:
        return f"torch.optim.{type(self.optimizer).__name__}"
