"""SGD and the optimizers that scale its step, with torch's arguments and formulas."""

from typing import Any, ClassVar

import torch

from labkit.compat.served.experimental.optimizer import Group, WithRule
from labkit.optim import rules
from labkit.runtime import checks, strictness

__all__ = ["ASGD", "SGD", "Adadelta", "Adagrad", "RMSprop", "Rprop"]


class SGD(WithRule):
    """m ← μm + (1 − dampening)·g, starting from g; w ← w − lr·m."""

    _states = ("accum",)
    _counter: ClassVar[str | None] = None
    _positive = ()
    _started: frozenset[int] = frozenset()

    def __init__(
        self,
        params: Any,
        lr: Any,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=checks.number("SGD", "momentum", momentum, minimum=0),
            dampening=checks.number("SGD", "dampening", dampening),
            weight_decay=weight_decay,
            nesterov=checks.boolean("SGD", "nesterov", nesterov),
            maximize=checks.boolean("SGD", "maximize", maximize),
        )
        if nesterov and (not momentum or dampening):
            raise ValueError("SGD: 'nesterov' needs a 'momentum' above 0, and no 'dampening'.")
        if self._counter is None:
            self.stat = self._new_state("stat", 1.0)  # 1 until the weight's first update.

    def _update_group(self, update: rules.Update, group: Group, *states: rules.Tensors) -> None:
        if group["momentum"] and group["dampening"]:
            shares = (1 - group["dampening"] * (1 - each) for each in self._are_new(update))
            update.gradients = [g * s for g, s in zip(update.gradients, shares, strict=True)]
        elif group["momentum"] and not self._started.issuperset(update.positions):
            self._are_new(update)  # Once, for a checkpoint that MindSpore may read.
            self._started |= set(update.positions)
        rules.momentum(update, states[0], group["momentum"], group["nesterov"])

    def _are_new(self, update: rules.Update) -> rules.Tensors:
        """Return 1 for each weight that has had no update yet, and 0 for the others."""
        flags = update.state(self.stat)
        before = [each.clone() for each in flags]
        for each in flags:
            each.mul_(0 if update.skip is None else update.skip)
        return before


class ASGD(WithRule):
    """SGD with a decaying rate. `ax` holds the mean of the weights from step `t0` on."""

    _states, _scalars = ("ax",), {"eta": 0.0, "mu": 1.0}

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0.0,
        maximize: bool = False,
    ) -> None:
        options = {"lambd": lambd, "alpha": alpha, "t0": t0}
        strictness.floats("ASGD", lambd=lambd, t0=t0)
        options = {name: checks.number("ASGD", name, value) for name, value in options.items()}
        super().__init__(params, lr=lr, **options, weight_decay=weight_decay, maximize=maximize)

    def _rule(self, group: Group, *tensors: torch.Tensor) -> None:
        rate, step, w, g, mean, eta, mu = tensors
        now = torch.where(eta == 0, rate, eta)  # At first, and after a checkpoint of MindSpore's.
        w.mul_(1 - group["lambd"] * now).sub_(now * g)
        mean.lerp_(w, mu)
        eta.copy_(rate / (1 + group["lambd"] * rate * step) ** group["alpha"])
        mu.copy_(1 / (step - group["t0"]).clamp_min(1))


class Adadelta(WithRule):
    """Scales each step by the ratio of the recent steps' size to the recent gradients'."""

    _states, _counter = ("accum", "accum_update"), None

    def __init__(
        self,
        params: Any,
        lr: Any = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        strictness.floats("Adadelta", rho=rho)
        super().__init__(
            params,
            lr=lr,
            rho=checks.number("Adadelta", "rho", rho, minimum=0, maximum=1),
            eps=checks.number("Adadelta", "eps", eps, above=0),
            weight_decay=weight_decay,
            maximize=maximize,
        )

    def _rule(self, group: Group, *tensors: torch.Tensor) -> None:
        rate, _, w, g, square, square_step = tensors
        square.lerp_(g * g, 1 - group["rho"])
        change = ((square_step + group["eps"]) / (square + group["eps"])).sqrt() * g
        square_step.lerp_(change * change, 1 - group["rho"])
        w.sub_(rate * change)


class Adagrad(WithRule):
    """a ← a + g²; w ← w − lr/(1 + (t − 1)·lr_decay)·g/(√a + eps)."""

    _states = ("accum",)

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        first = "initial_accumulator_value"
        super().__init__(
            params,
            lr=lr,
            lr_decay=checks.number("Adagrad", "lr_decay", lr_decay, minimum=0),
            eps=checks.number("Adagrad", "eps", eps, above=0),
            weight_decay=weight_decay,
            maximize=maximize,
            **{first: checks.number("Adagrad", first, initial_accumulator_value, minimum=0)},
        )
        for total, group in zip(self.accum, self._group_of, strict=True):
            total.set_data(group[first])

    def _rule(self, group: Group, *tensors: torch.Tensor) -> None:
        rate, step, w, g, total = tensors
        total.addcmul_(g, g)
        w.sub_(rate / (1 + (step - 1) * group["lr_decay"]) * g / (total.sqrt() + group["eps"]))


class RMSprop(WithRule):
    """Divides each gradient by the root of its recent square. Unlike in `nn.RMSProp`, that starts
    at 0, and eps is added after the root.
    """

    _states, _counter = ("mean_grad", "mean_square", "moment"), None

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params,
            lr=lr,
            momentum=checks.number("RMSprop", "momentum", momentum, minimum=0),
            alpha=checks.number("RMSprop", "alpha", alpha, minimum=0),
            eps=checks.number("RMSprop", "eps", eps, above=0),
            centered=centered,
            weight_decay=weight_decay,
            maximize=maximize,
        )

    def _rule(self, group: Group, *tensors: torch.Tensor) -> None:
        rate, _, w, g, mean, square, velocity = tensors
        variance = square.lerp_(g * g, 1 - group["alpha"])
        if group["centered"]:
            variance = square - mean.lerp_(g, 1 - group["alpha"]).square()
        change = g / (variance.sqrt() + group["eps"])
        if group["momentum"]:
            change = velocity.mul_(group["momentum"]).add_(change)
        w.sub_(rate * change)


class Rprop(WithRule):
    """Follows only the gradient's sign, with a step that grows while the sign stays the same."""

    _states = "prev", "step_size"

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        maximize: bool = False,
    ) -> None:
        checks.number("Rprop", "etas[0]", etas[0], above=0, below=1)
        checks.number("Rprop", "etas[1]", etas[1], above=1)
        super().__init__(params, lr=lr, etas=etas, step_sizes=step_sizes, maximize=maximize)

    def _rule(self, group: Group, *tensors: torch.Tensor) -> None:
        rate, step, w, g, last, size = tensors
        (shrink, grow), agreement = group["etas"], g * last
        factor = torch.where(agreement > 0, grow, torch.where(agreement < 0, shrink, 1))
        size.copy_((torch.where(step == 1, rate, size) * factor).clamp(*group["step_sizes"]))
        last.copy_(torch.where(agreement < 0, 0, g))
        w.sub_(last.sign() * size)
