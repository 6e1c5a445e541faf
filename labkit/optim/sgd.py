"""Gradient descent: with momentum, under its two MindSpore names, and with averaging."""

from typing import Any

from labkit.core.tensor import Tensor
from labkit.optim import rules
from labkit.optim.optimizer import Optimizer
from labkit.optim.rates import as_written
from labkit.optim.rules import Update
from labkit.runtime import checks
from labkit.runtime.settings import is_classic
from labkit.runtime.torch_internals import (
    foreach_add_,
    foreach_mul,
    foreach_mul_,
    foreach_zero_,
    version_of,
)


class _WithMomentum(Optimizer):
    def _set_momentum(self, momentum: Any, nesterov: bool) -> None:
        owner = type(self).__name__
        if isinstance(momentum, Tensor) and momentum.size == 1:
            momentum = momentum.item()
        self._host_momentum = checks.number(owner, "momentum", momentum, minimum=0)
        if nesterov and not momentum:
            raise ValueError(checks.complaint(owner, "momentum", "above 0 for Nesterov", momentum))
        self.momentum = self._new_scalar(momentum, "momentum")
        self._momentum_read_at = self._momentum_version()

    def _read_settings(self) -> None:
        if self._momentum_read_at != self._momentum_version():
            self._host_momentum = as_written(self.momentum)
            self._momentum_read_at = self._momentum_version()

    def _momentum_now(self) -> float:
        self._read_settings()
        return self._host_momentum

    def _momentum_version(self) -> tuple[int, int]:
        return id(self.momentum._leaf), version_of(self.momentum._leaf)


class Momentum(_WithMomentum):
    """m ← μm + g; w ← w − lr·m, or with Nesterov w ← w − lr·(g + μm).

    See `Optimizer` for the forms of `params` and `learning_rate`.

    >>> from labkit import Parameter
    >>> w = Parameter(Tensor([1.0]), "w")
    >>> _ = Momentum([w], 0.5, 0.9)((Tensor([1.0]),))
    >>> float(w)
    0.5
    """

    def __init__(
        self,
        params: Any,
        learning_rate: Any,
        momentum: float,
        weight_decay: float = 0.0,
        loss_scale: float = 1.0,
        use_nesterov: bool = False,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.use_nesterov = checks.boolean("Momentum", "use_nesterov", use_nesterov)
        self._set_momentum(momentum, use_nesterov)
        self.moments = self._new_state("moments")

    def _update(self, update: Update) -> None:
        rules.momentum(update, update.state(self.moments), self._momentum_now(), self.use_nesterov)


class SGD(_WithMomentum):
    """As `Momentum`, with m ← μm + (1 − dampening)·g after a first step of m = g.

    In the classic profile, weight decay exempts no parameter by its name.
    """

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        loss_scale: float = 1.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.nesterov = checks.boolean("SGD", "nesterov", nesterov)
        self.dampening = checks.number("SGD", "dampening", dampening, minimum=0)
        if nesterov and dampening:
            raise ValueError(checks.complaint("SGD", "dampening", "0 for Nesterov", dampening))
        self._set_momentum(momentum, nesterov)
        self.accum = self._new_state("accum")
        self.stat = self._new_state("stat", 1.0)  # 1 until the first step with momentum, then 0.
        self._started: frozenset[int] = frozenset()

    def _is_decayed_in_flat_list(self, name: str) -> bool:
        return is_classic() or super()._is_decayed_in_flat_list(name)

    def _update(self, update: Update) -> None:
        mu = self._momentum_now()
        if self.dampening and mu:
            is_first = update.state(self.stat)
            shares = foreach_mul(is_first, self.dampening)
            foreach_add_(shares, 1 - self.dampening)
            update.gradients = list(foreach_mul(update.gradients, shares))
            foreach_mul_(is_first, 0.0 if update.skip is None else update.skip)
        elif mu and not self._started.issuperset(update.positions):  # Once: nothing reads it here.
            foreach_zero_(update.state(self.stat))
            self._started |= set(update.positions)
        rules.momentum(update, update.state(self.accum), mu, self.nesterov)


class ASGD(Optimizer):
    """w ← (1 − lambd·η)·w − η·g, where η = lr/(1 + lambd·lr·t)^alpha after t steps.

    `ax` holds the weights' average since step `t0`.
    """

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        self.lambd = checks.number("ASGD", "lambd", lambd)
        self.alpha = checks.number("ASGD", "alpha", alpha)
        self.t0 = checks.number("ASGD", "t0", t0)
        self.mu = self._state_from("mu_", lambda weight: weight.new_ones(()).float())
        self.eta = self._state_from("eta_", lambda weight: weight.new_zeros(()).float())
        self.ax = self._new_state("ax_")

    def _update(self, update: Update) -> None:
        averages, shares, rates = map(update.state, (self.ax, self.mu, self.eta))
        step = self.global_step._leaf[0].float() + 1
        rules.averaged(update, averages, shares, rates, step, (self.lambd, self.alpha, self.t0))
