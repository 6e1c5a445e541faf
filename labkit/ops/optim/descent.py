"""Steps of gradient descent, for hand-written optimizers. `use_locking` has no effect."""

import torch

from labkit.core.tensor import Tensor
from labkit.kernels import updates
from labkit.kernels.updates import Values
from labkit.ops.optim.base import Gradient, Scalar, Update
from labkit.ops.settings import StrictFloat
from labkit.runtime import checks


class ApplyGradientDescent(Update):
    """var −= alpha·delta."""

    def compute(self, var: Tensor, alpha: Scalar, delta: Gradient) -> torch.Tensor:
        return self._apply(lambda w, g: (w - alpha * g,), (var,), delta)[0]


class ApplyProximalGradientDescent(Update):
    """A plain step, shrunk towards 0 by alpha·l1 and divided by 1 + alpha·l2."""

    def compute(
        self, var: Tensor, alpha: Scalar, l1: Scalar, l2: Scalar, delta: Gradient
    ) -> torch.Tensor:
        return self._apply(updates.proximal, (var,), delta, alpha, l1, l2)[0]


class ApplyMomentum(Update):
    """accumulation = momentum·accumulation + gradient; variable −= rate·accumulation."""

    use_nesterov: bool = False
    use_locking: bool = False
    gradient_scale: StrictFloat = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        scale = None if self.gradient_scale == 1 else self.gradient_scale
        checks.unsupported(self.name, gradient_scale=scale)

    def compute(
        self,
        variable: Tensor,
        accumulation: Tensor,
        learning_rate: Scalar,
        gradient: Gradient,
        momentum: Scalar,
    ) -> torch.Tensor:
        settings = learning_rate, momentum, self.use_nesterov
        return self._apply(updates.momentum, (variable, accumulation), gradient, *settings)[0]


class FusedWeightScaleApplyMomentum(Update):
    """`ApplyMomentum` on (gradient + weight_decay·variable)·loss_scale."""

    def compute(
        self,
        weight_decay: Scalar,
        loss_scale: Scalar,
        variable: Tensor,
        accumulation: Tensor,
        learning_rate: Scalar,
        gradient: Gradient,
        momentum: Scalar,
    ) -> torch.Tensor:
        def rule(w: torch.Tensor, accum: torch.Tensor, g: torch.Tensor) -> Values:
            g = (g + weight_decay * w) * loss_scale
            return updates.momentum(w, accum, g, learning_rate, momentum, False)

        return self._apply(rule, (variable, accumulation), gradient)[0]


class ApplyKerasMomentum(Update):
    """accum = momentum·accum − lr·grad; var += accum."""

    use_locking: bool = False
    use_nesterov: bool = False

    def compute(
        self, var: Tensor, accum: Tensor, lr: Scalar, grad: Gradient, momentum: Scalar
    ) -> Values:
        def rule(w: torch.Tensor, accum: torch.Tensor, g: torch.Tensor) -> Values:
            return updates.momentum(w, accum, -lr * g, -1, momentum, self.use_nesterov)

        return self._apply(rule, (var, accum), grad)


class SGD(Update):
    """Momentum with dampening and decay. Where `stat` is above 0, the step is the first."""

    dampening: float = 0.0
    weight_decay: float = 0.0
    nesterov: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.nesterov and self.dampening:
            raise ValueError("SGD: with 'nesterov', 'dampening' must be 0.")

    def compute(
        self,
        parameters: Tensor,
        gradient: Gradient,
        learning_rate: Scalar,
        accum: Tensor,
        momentum: Scalar,
        stat: Tensor,
    ) -> torch.Tensor:
        def rule(
            w: torch.Tensor, accum: torch.Tensor, stat: torch.Tensor, g: torch.Tensor
        ) -> Values:
            g = g + self.weight_decay * w
            new = torch.where(stat > 0, g, momentum * accum + (1 - self.dampening) * g)
            has_momentum = momentum > 0
            step = (g + momentum * new if self.nesterov else new).where(has_momentum, g)
            stat = stat.masked_fill(has_momentum & (stat > 0), 0)
            return w - learning_rate * step, new.where(has_momentum, accum), stat

        return self._apply(rule, (parameters, accum, stat), gradient)[0]


class ApplyAddSign(Update):
    """var −= lr·(alpha + sign_decay·sign(g·m))·g, where m is a running mean of g."""

    def compute(
        self,
        var: Tensor,
        m: Tensor,
        lr: Scalar,
        alpha: Scalar,
        sign_decay: Scalar,
        beta: Scalar,
        grad: Gradient,
    ) -> Values:
        def rule(w: torch.Tensor, m: torch.Tensor, g: torch.Tensor) -> Values:
            m = beta * m + (1 - beta) * g
            return w - lr * (alpha + sign_decay * g.sign() * m.sign()) * g, m

        return self._apply(rule, (var, m), grad)


class ApplyPowerSign(Update):
    """var −= lr·exp(logbase·sign_decay·sign(g·m))·g, where m is a running mean of g."""

    def compute(
        self,
        var: Tensor,
        m: Tensor,
        lr: Scalar,
        logbase: Scalar,
        sign_decay: Scalar,
        beta: Scalar,
        grad: Gradient,
    ) -> Values:
        def rule(w: torch.Tensor, m: torch.Tensor, g: torch.Tensor) -> Values:
            m = beta * m + (1 - beta) * g
            return w - lr * (logbase * sign_decay * g.sign() * m.sign()).exp() * g, m

        return self._apply(rule, (var, m), grad)
