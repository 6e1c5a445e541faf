"""Noticing a torch loop that never calls `zero_grad`."""

import torch
from torch.utils.hooks import unserializable_hook

from labkit.diagnostics.measures import readable

_UPDATES_IN_A_ROW = 3


class LeftoverWatch:
    """Follows one weight through an optimizer's first updates, and then steps aside.

    A gradient is left over if backward passes only ever added to it since the last update.
    """

    def __init__(self, optimizer: torch.optim.Optimizer) -> None:
        self._optimizer = optimizer
        self._handles: list[torch.utils.hooks.RemovableHandle] = []
        self._count = 0
        self._is_over = self._was_cleared = self._was_added_to = False

    def see_update(self) -> bool:
        """Call this after each. It tells, once, that the gradients were never cleared."""
        if self._is_over:
            return False
        if self._handles:
            self._count += 1
            is_left_over = self._was_added_to and not self._was_cleared
            if not is_left_over or self._count == _UPDATES_IN_A_ROW:
                self.remove()
                return is_left_over
        else:
            self._follow_a_weight()
        self._was_cleared = self._was_added_to = False
        return False

    def remove(self) -> None:
        self._is_over = True
        while self._handles:
            self._handles.pop().remove()

    def _follow_a_weight(self) -> None:
        weights = (weight for group in self._optimizer.param_groups for weight in group["params"])
        weight = next(
            (each for each in weights if each.requires_grad and _has_gradient(each)), None
        )
        if weight is None:
            self.remove()
            return

        def before_adding(_: torch.Tensor) -> None:
            self._was_cleared |= not _has_gradient(weight)

        def after_adding(_: torch.Tensor) -> None:  # `autograd.grad` never gets here.
            self._was_added_to = True

        self._handles = [
            weight.register_hook(unserializable_hook(before_adding)),
            weight.register_post_accumulate_grad_hook(after_adding),
        ]


def _has_gradient(weight: torch.Tensor) -> bool:
    return weight.grad is not None and bool(readable(weight.grad).any())
