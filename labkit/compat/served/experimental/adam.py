"""Adam and its relatives, with torch's arguments and, unless one says otherwise, its formulas."""

import math
from typing import Any

import torch

from labkit.compat.served.experimental.optimizer import Group, WithRule
from labkit.optim import rules
from labkit.runtime import checks

__all__ = ["Adam", "AdamW", "Adamax", "NAdam", "RAdam"]

Betas = tuple[float, float]


class _WithMoments(WithRule):
    def __init__(self, params: Any, **defaults: Any) -> None:
        super().__init__(params, **defaults)
        for group in self.param_groups:
            checks.number(self._label, "eps", group["eps"], minimum=0)
            if len(group["betas"]) != 2:
                raise ValueError(checks.complaint(self._label, "betas", "a pair", group["betas"]))
            for beta in group["betas"]:
                checks.number(self._label, "each of betas", beta, minimum=0, below=1)


class Adam(_WithMoments):
    """As in `nn.Adam`, and unlike in torch, eps meets the uncorrected v."""

    _states = "exp_avg", "exp_avg_sq", "max_exp_avg_sq"
    _counter = "state_step"
    _positive = ()
    _corrects_first = False

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"weight_decay": weight_decay, "amsgrad": amsgrad, "maximize": maximize}
        super().__init__(params, lr=lr, betas=betas, eps=eps, **options)

    def _update_group(self, update: rules.Update, group: Group, *states: rules.Tensors) -> None:
        means, squares, peaks = states
        (beta1, beta2), step = group["betas"], self._this_step().clamp_min(1)
        if not self._corrects_first:
            update.rate = update.rate * (1 - beta2**step).sqrt() / (1 - beta1**step)
        if group["amsgrad"] and not peaks:
            raise ValueError(f"{self._label}: 'amsgrad' cannot be turned on once it is built.")
        peaks = peaks if group["amsgrad"] else []
        count = step if self._corrects_first else None
        rules.adam(update, means, squares, peaks, (beta1, beta2), group["eps"], step=count)


class AdamW(Adam):
    """Torch's Adam, whose decay shrinks the weights directly."""

    _corrects_first = _decay_is_decoupled = True

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)


class Adamax(_WithMoments):
    """Adam with a decaying maximum of |g| in place of √v."""

    _states = "exp_avg", "exp_inf"

    def __init__(
        self,
        params: Any,
        lr: Any = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"weight_decay": weight_decay, "maximize": maximize}
        super().__init__(params, lr=lr, betas=betas, eps=eps, **options)

    def _rule(self, group: Group, *tensors: torch.Tensor) -> None:
        rate, step, w, g, mean, peak = tensors
        beta1, beta2 = group["betas"]
        mean.lerp_(g, 1 - beta1)
        torch.maximum(peak * beta2, g.abs() + group["eps"], out=peak)
        w.sub_(rate / (1 - beta1**step) * mean / peak)


class NAdam(_WithMoments):
    """Adam with Nesterov's momentum, which grows over the run."""

    _states, _scalars = ("exp_avg", "exp_avg_sq"), {"mu_product": 1.0}

    def __init__(
        self,
        params: Any,
        lr: Any = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum_decay: float = 4e-3,
    ) -> None:
        checks.number("NAdam", "momentum_decay", momentum_decay, minimum=0)
        options = {"weight_decay": weight_decay, "momentum_decay": momentum_decay}
        super().__init__(params, lr=lr, betas=betas, eps=eps, **options)

    def _rule(self, group: Group, *tensors: torch.Tensor) -> None:
        rate, step, w, g, mean, square, product = tensors
        beta1, beta2 = group["betas"]
        mu, next_mu = (
            beta1 * (1 - 0.5 * 0.96 ** (each * group["momentum_decay"]))
            for each in (step, step + 1)
        )
        product.mul_(mu)
        mean.lerp_(g, 1 - beta1)
        square.lerp_(g * g, 1 - beta2)
        ahead = (1 - mu) / (1 - product) * g + next_mu / (1 - product * next_mu) * mean
        w.sub_(rate * ahead / ((square / (1 - beta2**step)).sqrt() + group["eps"]))


class RAdam(_WithMoments):
    """Adam that leaves v out until its variance is small, and then corrects for that variance."""

    _states = "exp_avg", "exp_avg_sq"

    def __init__(
        self,
        params: Any,
        lr: Any = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        super().__init__(params, lr=lr, betas=betas, eps=eps, weight_decay=weight_decay)

    def _rule(self, group: Group, *tensors: torch.Tensor) -> None:
        rate, step, w, g, mean, square = tensors
        beta1, beta2 = group["betas"]
        mean.lerp_(g, 1 - beta1)
        square.lerp_(g * g, 1 - beta2)
        # In float32, 1 − β2ᵗ would lose the digits on which the length depends.
        correction = -torch.expm1(step * math.log(beta2)) if beta2 else torch.ones_like(step)
        longest = 2 / (1 - beta2) - 1
        length = longest - 2 * step * (1 - correction) / correction
        share = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
        adapted = (share * correction).sqrt() / (square.sqrt() + group["eps"])
        w.sub_(rate / (1 - beta1**step) * mean * torch.where(length > 5, adapted, 1))
