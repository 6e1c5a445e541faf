"""Adam."""

from typing import Any

import torch

from labkit.core.parameter import ParameterTuple
from labkit.optim import rules
from labkit.optim.optimizer import Optimizer
from labkit.optim.rules import Tensors
from labkit.runtime import checks


class Adam(Optimizer):
    """m ← β1·m + (1 − β1)·g; v ← β2·v + (1 − β2)·g²; w ← w − lr·√(1 − β2ᵗ)/(1 − β1ᵗ)·m/(√v + eps).

    Unlike in torch, eps meets the uncorrected v. `use_locking` guards against concurrent updates,
    which labkit never makes. See `Optimizer` for the forms of `params` and `learning_rate`.
    """

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        use_locking: bool = False,
        use_nesterov: bool = False,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_amsgrad: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.beta1 = checks.number("Adam", "beta1", beta1, above=0, below=1)
        self.beta2 = checks.number("Adam", "beta2", beta2, above=0, below=1)
        self.eps = checks.number("Adam", "eps", eps, above=0)
        self.use_locking = checks.boolean("Adam", "use_locking", use_locking)
        self.use_nesterov = checks.boolean("Adam", "use_nesterov", use_nesterov)
        self.use_amsgrad = checks.boolean("Adam", "use_amsgrad", use_amsgrad)
        self.beta1_power = self._new_scalar([1.0], "beta1_power")
        self.beta2_power = self._new_scalar([1.0], "beta2_power")
        self.moment1 = self._new_state("moment1")
        self.moment2 = self._new_state("moment2")
        self.vhat = self._new_state("vhat") if use_amsgrad else ParameterTuple(())

    def _begin_update(self, skip: torch.Tensor | None) -> torch.Tensor:
        power1, power2 = self.beta1_power._leaf, self.beta2_power._leaf
        power1.mul_(self.beta1 if skip is None else self.beta1 ** (1 - skip))
        power2.mul_(self.beta2 if skip is None else self.beta2 ** (1 - skip))
        return ((1 - power2).sqrt() / (1 - power1)).reshape(()).float()

    def _update(
        self,
        weights: Tensors,
        gradients: Tensors,
        positions: list[int],
        rate: torch.Tensor,
        skip: torch.Tensor | None,
    ) -> None:
        rules.adam(
            weights,
            gradients,
            self._state_at(self.moment1, positions),
            self._state_at(self.moment2, positions),
            self._state_at(self.vhat, positions),
            rate,
            skip,
            beta1=self.beta1,
            beta2=self.beta2,
            eps=self.eps,
            nesterov=self.use_nesterov,
        )
