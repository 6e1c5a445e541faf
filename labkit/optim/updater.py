"""The interface that labkit's optimizers and torch's have in common."""

from collections.abc import Sequence
from typing import Any, NoReturn

import torch

from labkit.core.cell import Cell
from labkit.core.gradients import zeros_for_none
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.tensor import wrap
from labkit.runtime.strict_arguments import Checked


class Updater(Checked, Cell):
    """What a training step needs of an optimizer, whether labkit's or torch's."""

    _updates_weights = True
    _is_exact = True
    parameters: ParameterTuple  # type: ignore[assignment]

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        super().__init__(auto_prefix=False)
        vars(self)["parameters"] = ParameterTuple(parameters)  # The network's, not its own.
        self._list(parameters)
        # The rate of the first parameter in the latest update, multiplier included.
        self._last_rate: torch.Tensor | float = torch.nan

    def zero_grad(self, set_to_none: bool = True) -> NoReturn:
        """Raise TypeError: gradients are passed in, and not kept."""
        raise TypeError(
            "labkit's optimizers keep no gradients to zero: call one with a tuple of gradients. "
            "For a loop with backward() and step(), use torch.optim."
        )

    def _set_multiplier(self, multiplier: float) -> None:
        """Scale every rate from the next update on."""
        raise NotImplementedError

    def _use_rate(self, rate: float) -> None:
        """Give every parameter one constant rate, in place of its own rate or schedule."""
        raise NotImplementedError

    def _next_rate(self) -> torch.Tensor | float:
        """Return what `_last_rate` will be after the next update."""
        raise NotImplementedError

    def _settings(self) -> Any:
        """Return the settings that are neither Parameters nor plain attributes, for a rewind."""

    def _restore_settings(self, settings: Any) -> None:
        """Go back to what `_settings` has returned."""

    def _read_settings(self) -> None:
        """Copy to the host the Parameters that kernels take as numbers, if they have changed."""

    @property
    def _takes_skip(self) -> bool:
        """Whether `construct` takes a second argument, and so skips without a read on the host."""
        return False

    def _step(
        self, gradients: Sequence[torch.Tensor | None], skip: torch.Tensor | None = None
    ) -> None:
        """Update from a backward pass, where None means that no gradient flowed."""
        filled = zeros_for_none(gradients, (parameter._leaf for parameter in self.parameters))
        if skip is not None and self._takes_skip:
            self._run(filled, wrap(skip))
        elif skip is None or not skip:
            self._run(filled)


def loss_scale_of(optimizer: Cell) -> float:
    divisor = getattr(optimizer, "loss_scale", 1.0)
    if divisor == 1 and "reciprocal_scale" in vars(optimizer):
        # A user's optimizer may set this alone, and unscale the gradients itself.
        return 1 / float(optimizer.reciprocal_scale)
    return float(divisor)


def outermost(optimizers: Sequence[Updater]) -> list[Updater]:
    """Leave out those that another one, such as LARS, feeds."""
    inner = {part for each in optimizers for part in each.cells()}
    return [each for each in optimizers if each not in inner]
