"""Optimizers that scale each element's step by its past squared gradients."""

from typing import Any

from labkit.core.parameter import ParameterTuple
from labkit.optim import rules
from labkit.optim.optimizer import Optimizer
from labkit.optim.rules import Update
from labkit.runtime import checks


class RMSProp(Optimizer):
    """v ← decay·v + (1 − decay)·g²; m ← μm + lr·g/√(v + epsilon); w ← w − m.

    Unlike in torch, v starts at 1, epsilon is inside the root and the rate inside m. `centered`
    subtracts the squared running mean of g from v.
    """

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        decay: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-10,
        use_locking: bool = False,
        centered: bool = False,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.decay = checks.number("RMSProp", "decay", decay, minimum=0, maximum=1)
        self.momentum = checks.number("RMSProp", "momentum", momentum, minimum=0)
        self.epsilon = checks.number("RMSProp", "epsilon", epsilon, above=0)
        self.use_locking = checks.boolean("RMSProp", "use_locking", use_locking)
        self.centered = checks.boolean("RMSProp", "centered", centered)
        self.mg = self._new_state("mean_grad") if centered else ParameterTuple(())
        self.ms = self._new_state("mean_square", 1.0)
        self.moment = self._new_state("moment")

    def _update(self, update: Update) -> None:
        squares, means, velocities = map(update.state, (self.ms, self.mg, self.moment))
        rules.rmsprop(update, squares, means, velocities, self.decay, self.momentum, self.epsilon)


class Adagrad(Optimizer):
    """a ← a + g², starting from `accum`; w ← w − lr·g/√a. The second argument is not the rate."""

    def __init__(
        self,
        params: Any,
        accum: float = 0.1,
        learning_rate: Any = 1e-3,
        update_slots: bool = True,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.update_slots = checks.boolean("Adagrad", "update_slots", update_slots)
        start = checks.number("Adagrad", "accum", accum, minimum=0)
        if not (start or update_slots):
            raise ValueError("Adagrad: with update_slots=False, 'accum' must be above 0.")
        self.accum = self._new_state("accum", start)

    def _update(self, update: Update) -> None:
        rules.adagrad(update, update.state(self.accum), self.update_slots)
