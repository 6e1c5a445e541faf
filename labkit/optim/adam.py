"""Adam, and its relatives with two moments."""

from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.parameter import ParameterTuple
from labkit.optim import rules
from labkit.optim.absent_rows import SparingAbsentRows
from labkit.optim.optimizer import Optimizer
from labkit.optim.rules import Update
from labkit.optim.subclass_api import TensorSetting
from labkit.runtime import checks
from labkit.runtime.devices import widened


class _WithTwoMoments(Optimizer):
    beta1, beta2, eps = TensorSetting(), TensorSetting(), TensorSetting()

    def _set_moment_options(self, beta1: float, beta2: float, eps: float) -> None:
        owner = type(self).__name__
        self.beta1 = checks.number(owner, "beta1", beta1, above=0, below=1)
        self.beta2 = checks.number(owner, "beta2", beta2, above=0, below=1)
        self.eps = checks.number(owner, "eps", eps, above=0)

    @property
    def _betas(self) -> tuple[float, float]:
        return float(vars(self)["beta1"]), float(vars(self)["beta2"])

    @property
    def _eps(self) -> float:
        return float(vars(self)["eps"])


class Adam(_WithTwoMoments, SparingAbsentRows):
    """m ← β1·m + (1 − β1)·g; v ← β2·v + (1 − β2)·g²; w ← w − lr·√(1 − β2ᵗ)/(1 − β1ᵗ)·m/(√v + eps).

    Unlike in torch, eps meets the uncorrected v. `use_locking` guards against concurrent updates,
    which labkit never makes. `use_lazy` makes it `LazyAdam`, and `use_offload` `AdamOffload`.
    See `Optimizer` for the forms of `params` and `learning_rate`.
    """

    _is_lazy = False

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
        *,
        use_lazy: bool = False,
        use_offload: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._set_moment_options(beta1, beta2, eps)
        self.use_locking = checks.boolean("Adam", "use_locking", use_locking)
        self.use_nesterov = checks.boolean("Adam", "use_nesterov", use_nesterov)
        self.use_amsgrad = checks.boolean("Adam", "use_amsgrad", use_amsgrad)
        self.use_lazy = checks.boolean("Adam", "use_lazy", use_lazy)
        self.use_offload = checks.boolean("Adam", "use_offload", use_offload)
        if use_amsgrad + use_lazy + use_offload > 1:
            raise ValueError("Adam takes only one of 'use_amsgrad', 'use_lazy' and 'use_offload'.")
        self._is_lazy |= use_lazy
        self.beta1_power = self._new_scalar(1.0, "beta1_power")
        self.beta2_power = self._new_scalar(1.0, "beta2_power")
        self.moment1 = self._new_state("moment1")
        self.moment2 = self._new_state("moment2")
        self.vhat = self._new_state("vhat") if use_amsgrad else ParameterTuple(())

    def _states(self) -> Sequence[ParameterTuple]:
        return [state for state in (self.moment1, self.moment2, self.vhat) if state]

    def _begin_update(self, skip: torch.Tensor | None) -> torch.Tensor:
        power1, power2 = self.beta1_power._leaf, self.beta2_power._leaf
        one, beta1, beta2 = rules.constants(power1.device, 1.0, *self._betas)
        power1.mul_(beta1 if skip is None else beta1.lerp(one, skip))
        power2.mul_(beta2 if skip is None else beta2.lerp(one, skip))
        return ((one - power2).sqrt_() / (one - power1)).float()

    def _update(self, update: Update) -> None:
        means, squares, peaks = map(update.state, (self.moment1, self.moment2, self.vhat))
        rules.adam(update, means, squares, peaks, self._betas, self._eps, self.use_nesterov)


class AdamWeightDecay(_WithTwoMoments):
    """Adam's m and v; w ← w − lr·(m/(√v + eps) + λw).

    There is no bias correction, so the first step is about 3.2 times that of torch's AdamW.
    """

    beta1, beta2, eps = TensorSetting((1,)), TensorSetting((1,)), TensorSetting((1,))
    _decays_by_itself = True

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self._set_moment_options(beta1, beta2, eps)
        self.moments1 = self._new_state("adam_m")
        self.moments2 = self._new_state("adam_v")

    def _update(self, update: Update) -> None:
        means, squares = update.state(self.moments1), update.state(self.moments2)
        rules.adam(update, means, squares, [], self._betas, self._eps)


class Lamb(_WithTwoMoments):
    """w ← w − lr·r·(m̂/(√v̂ + eps) + λw), with Adam's bias-corrected m̂ and v̂.

    The trust ratio r is ‖w‖/‖m̂/√(v̂ + eps) + λw‖, at most 10, and 1 if w or g is zero. For a
    parameter that is exempt from decay, λw leaves the step but stays in r.
    """

    beta1, beta2, eps = TensorSetting((1,)), TensorSetting((1,)), TensorSetting((1,))
    _decays_by_itself = True

    def __init__(
        self,
        params: Any,
        learning_rate: Any,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self._set_moment_options(beta1, beta2, eps)
        self.moments1 = self._new_state("lamb_m")
        self.moments2 = self._new_state("lamb_v")

    def _update(self, update: Update) -> None:
        # Under a schedule MindSpore counts the step before it corrects the bias.
        step = widened(self.global_step._leaf[0]) + 1 + self.dynamic_lr
        means, squares = update.state(self.moments1), update.state(self.moments2)
        rules.lamb(update, means, squares, self._betas, self._eps, step)


class AdamOffload(Adam):
    """`Adam`. MindSpore keeps its moments on the host; here they stay beside the weights."""


class AdaMax(_WithTwoMoments):
    """Adam's m; v ← max(β2·v, |g|); w ← w − lr/(1 − β1ᵗ)·m/(v + eps)."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1e-3,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._set_moment_options(beta1, beta2, eps)
        self.beta1_power = self._new_scalar([1.0], "beta1_power")
        self.moment1 = self._new_state("moment1")
        self.moment2 = self._new_state("moment2")

    def _begin_update(self, skip: torch.Tensor | None) -> torch.Tensor:
        power = self.beta1_power._leaf
        power.mul_(self._betas[0] if skip is None else self._betas[0] ** (1 - skip))
        return 1 / (1 - power[0].float())

    def _update(self, update: Update) -> None:
        means, peaks = update.state(self.moment1), update.state(self.moment2)
        rules.adamax(update, means, peaks, self._betas, self._eps)
