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


class Adadelta(Optimizer):
    """u = g·√(d + epsilon)/√(a + epsilon); w ← w − lr·u. a and d average g² and u², by `rho`."""

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 1.0,
        rho: float = 0.9,
        epsilon: float = 1e-6,
        loss_scale: float = 1.0,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay, loss_scale)
        self.rho = checks.number("Adadelta", "rho", rho, minimum=0, maximum=1)
        self.epsilon = checks.number("Adadelta", "epsilon", epsilon, minimum=0)
        self.accum = self._new_state("accum")
        self.accum_update = self._new_state("accum_update")

    def _update(self, update: Update) -> None:
        squares, moves = update.state(self.accum), update.state(self.accum_update)
        rules.adadelta(update, squares, moves, self.rho, self.epsilon)


class Rprop(Optimizer):
    """Step against each gradient's sign, by a size of its own that starts at the rate.

    A size grows by `etas[1]` while the sign stays, shrinks by `etas[0]` when it flips, and is held
    within `step_sizes`.
    """

    def __init__(
        self,
        params: Any,
        learning_rate: Any = 0.1,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50.0),
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(learning_rate, params, weight_decay)
        for name, pair in (("etas", etas), ("step_sizes", step_sizes)):
            if len(checks.instance("Rprop", name, pair, tuple)) != 2:
                raise ValueError(checks.complaint("Rprop", name, "a pair of numbers", pair))
        self.etaminus = checks.number("Rprop", "etas[0]", etas[0], above=0, below=1)
        self.etaplus = checks.number("Rprop", "etas[1]", etas[1], above=1)
        self.step_size_min = least = checks.number("Rprop", "step_sizes[0]", step_sizes[0])
        self.step_size_max = checks.number("Rprop", "step_sizes[1]", step_sizes[1], minimum=least)
        self.prev = self._new_state("prev")
        self.step_size = self._new_state("step_size")

    def _update(self, update: Update) -> None:
        rules.rprop(
            update,
            update.state(self.prev),
            update.state(self.step_size),
            self.global_step._leaf[0] == 0,
            (self.etaminus, self.etaplus),
            (self.step_size_min, self.step_size_max),
        )
