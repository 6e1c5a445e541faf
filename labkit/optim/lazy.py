"""Optimizers for sparse tables, which leave alone the rows that a step did not look up."""

from collections.abc import Sequence
from typing import Any

from labkit.core.parameter import ParameterTuple
from labkit.optim import rules
from labkit.optim.absent_rows import SparingAbsentRows
from labkit.optim.adam import Adam
from labkit.optim.rules import Update
from labkit.runtime import checks


class LazyAdam(Adam):
    """`Adam`, in which absent rows of a sparse gradient keep their weights and their moments."""

    _is_lazy = True


class _Proximal(SparingAbsentRows):
    def _set_penalties(self, l1: float, l2: float, use_locking: bool) -> None:
        owner = type(self).__name__
        self.l1 = checks.number(owner, "l1", l1, minimum=0)
        self.l2 = checks.number(owner, "l2", l2, minimum=0)
        self.use_locking = checks.boolean(owner, "use_locking", use_locking)


class FTRL(_Proximal):
    """Follow the regularised leader, at one constant rate. With p = −lr_power:

    b = a + g²; z ← z + g − (bᵖ − aᵖ)·w/lr; w ← (clip(z, ±l1) − z)/(bᵖ/lr + 2·l2); a ← b.
    """

    def __init__(
        self,
        params: Any,
        initial_accum: float = 0.1,
        learning_rate: float = 1e-3,
        lr_power: float = -0.5,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        if self.dynamic_lr or self.is_group_lr:
            raise ValueError("FTRL takes one constant 'learning_rate', for all groups.")
        self.lr = checks.number("FTRL", "learning_rate", learning_rate, above=0)
        self.lr_power = checks.number("FTRL", "lr_power", lr_power, maximum=0)
        self._set_penalties(l1, l2, use_locking)
        start = checks.number("FTRL", "initial_accum", initial_accum, minimum=0)
        self.moments = self._new_state("moments", start)
        self.linear = self._new_state("linear")

    def _states(self) -> Sequence[ParameterTuple]:
        return self.moments, self.linear

    def _is_decayed_in_flat_list(self, name: str) -> bool:
        return True

    def _update(self, update: Update) -> None:
        sums, linear = map(update.state, self._states())
        rules.ftrl(update, sums, linear, -self.lr_power, self.l1, self.l2)


class ProximalAdagrad(_Proximal):
    """a ← a + g²; η = lr/√a; w ← shrink(w − η·g, by η·l1)/(1 + η·l2)."""

    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Any = 1e-3,
        l1: float = 0.0,
        l2: float = 0.0,
        use_locking: bool = False,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self._set_penalties(l1, l2, use_locking)
        start = checks.number("ProximalAdagrad", "accum", accum, minimum=0)
        self.accum = self._new_state("accum", start)

    def _states(self) -> Sequence[ParameterTuple]:
        return (self.accum,)

    def _update(self, update: Update) -> None:
        rules.proximal_adagrad(update, update.state(self.accum), self.l1, self.l2)
