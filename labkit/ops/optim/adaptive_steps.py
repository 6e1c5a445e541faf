"""Steps with a rate for each element, for hand-written optimizers. `use_locking` has no effect."""

from typing import Any

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.kernels import updates
from labkit.kernels.updates import Values
from labkit.ops.array.assignment import values_of
from labkit.ops.optim.base import Gradient, Scalar, Update
from labkit.ops.settings import StrictFloat
from labkit.runtime.settings import is_classic


class Adam(Update):
    """var −= lr·√(1 − beta2_power)/(1 − beta1_power)·m/(√v + epsilon)."""

    use_locking: bool = False
    use_nesterov: bool = False

    def compute(
        self,
        var: Tensor,
        m: Tensor,
        v: Tensor,
        beta1_power: Scalar,
        beta2_power: Scalar,
        lr: Scalar,
        beta1: Scalar,
        beta2: Scalar,
        epsilon: Scalar,
        gradient: Gradient,
    ) -> Values:
        settings = (beta1_power, beta2_power), lr, (beta1, beta2), epsilon, self.use_nesterov
        return self._apply(updates.adam, (var, m, v), gradient, *settings)


class AdamNoUpdateParam(Update):
    """Move Adam's moments, and return what it would add to the weight."""

    use_locking: bool = False
    use_nesterov: bool = False

    def compute(
        self,
        m: Tensor,
        v: Tensor,
        beta1_power: Scalar,
        beta2_power: Scalar,
        lr: Scalar,
        beta1: Scalar,
        beta2: Scalar,
        epsilon: Scalar,
        gradient: Gradient,
    ) -> torch.Tensor:
        settings = (beta1_power, beta2_power), lr, (beta1, beta2), epsilon, self.use_nesterov
        step = wrap(torch.zeros_like(values_of(m)))
        return self._apply(updates.adam, (step, m, v), gradient, *settings)[0]


class AdamWeightDecay(Update):
    """var −= lr·(m/(√v + epsilon) + decay·var), with no correction of the moments' bias."""

    use_locking: bool = False

    def compute(
        self,
        var: Tensor,
        m: Tensor,
        v: Tensor,
        lr: Scalar,
        beta1: Scalar,
        beta2: Scalar,
        epsilon: Scalar,
        decay: Scalar,
        gradient: Gradient,
    ) -> Values:
        def rule(w: torch.Tensor, m: torch.Tensor, v: torch.Tensor, g: torch.Tensor) -> Values:
            m, v = updates.moments(m, v, g, beta1, beta2)
            return w - lr * (m / (v.sqrt() + epsilon) + decay * w), m, v

        return self._apply(rule, (var, m, v), gradient)


class FusedCastAdamWeightDecay(AdamWeightDecay):
    """`AdamWeightDecay`, after dividing the gradient by `global_norm` unless that is nearly 0."""

    def compute(
        self,
        var: Tensor,
        m: Tensor,
        v: Tensor,
        lr: Scalar,
        beta1: Scalar,
        beta2: Scalar,
        epsilon: Scalar,
        decay: Scalar,
        gradient: Gradient,
        global_norm: Scalar | None = None,
    ) -> Values:
        if global_norm is not None:
            gradient = gradient.float() / global_norm.where(global_norm >= 1e-10, 1)
        return super().compute(var, m, v, lr, beta1, beta2, epsilon, decay, gradient)


class ApplyAdamWithAmsgrad(Update):
    """`Adam` that divides by the greatest v so far, which is kept in `vhat`."""

    beta1: StrictFloat = 0.9
    beta2: StrictFloat = 0.999
    epsilon: StrictFloat = 1e-8
    use_locking: bool = False

    def compute(
        self,
        var: Tensor,
        m: Tensor,
        v: Tensor,
        vhat: Tensor,
        beta1_power: Scalar,
        beta2_power: Scalar,
        lr: Scalar,
        grad: Gradient,
    ) -> Values:
        def rule(
            w: torch.Tensor, m: torch.Tensor, v: torch.Tensor, top: torch.Tensor, g: torch.Tensor
        ) -> Values:
            m, v = updates.moments(m, v, g, self.beta1, self.beta2)
            top, rate = top.maximum(v), updates.corrected(lr, beta1_power, beta2_power)
            return w - rate * m / (top.sqrt() + self.epsilon), m, v, top

        return self._apply(rule, (var, m, v, vhat), grad)


class ApplyAdaMax(Update):
    """v = max(beta2·v, |g|); var −= lr/(1 − beta1_power)·m/(v + epsilon)."""

    def compute(
        self,
        var: Tensor,
        m: Tensor,
        v: Tensor,
        beta1_power: Scalar,
        lr: Scalar,
        beta1: Scalar,
        beta2: Scalar,
        epsilon: Scalar,
        grad: Gradient,
    ) -> Values:
        def rule(w: torch.Tensor, m: torch.Tensor, v: torch.Tensor, g: torch.Tensor) -> Values:
            m, v = beta1 * m + (1 - beta1) * g, (beta2 * v).maximum(g.abs())
            return w - lr / (1 - beta1_power) * m / (v + epsilon), m, v

        return self._apply(rule, (var, m, v), grad)


class ApplyAdadelta(Update):
    """var −= lr·g·√((accum_update + epsilon)/(accum + epsilon))."""

    def compute(
        self,
        var: Tensor,
        accum: Tensor,
        accum_update: Tensor,
        lr: Scalar,
        rho: Scalar,
        epsilon: Scalar,
        grad: Gradient,
    ) -> Values:
        return self._apply(updates.adadelta, (var, accum, accum_update), grad, lr, rho, epsilon)


class ApplyAdagrad(Update):
    """accum += g², if `update_slots`; var −= lr·g/√accum."""

    update_slots: bool = True

    def compute(self, var: Tensor, accum: Tensor, lr: Scalar, grad: Gradient) -> Values:
        return self._apply(updates.adagrad, (var, accum), grad, lr, 0, self.update_slots)


class ApplyAdagradV2(Update):
    """`ApplyAdagrad` that divides by √accum + epsilon."""

    epsilon: StrictFloat
    update_slots: bool = True

    def compute(self, var: Tensor, accum: Tensor, lr: Scalar, grad: Gradient) -> Values:
        return self._apply(updates.adagrad, (var, accum), grad, lr, self.epsilon, self.update_slots)


class ApplyAdagradDA(Update):
    """Dual averaging: var = −lr·(Σg, shrunk by l1·step)/(l2·step·lr + √Σg²)."""

    use_locking: bool = False

    def compute(
        self,
        var: Tensor,
        total: Tensor,
        squares: Tensor,
        grad: Gradient,
        lr: Scalar,
        l1: Scalar,
        l2: Scalar,
        global_step: Scalar,
    ) -> Any:
        def rule(
            w: torch.Tensor, total: torch.Tensor, squares: torch.Tensor, g: torch.Tensor
        ) -> Values:
            total, squares = total + g, squares + g * g
            pull = updates.shrunk(total, l1.clamp_min(0) * global_step)
            return -lr * pull / (l2 * global_step * lr + squares.sqrt()), total, squares

        updated = self._apply(rule, (var, total, squares), grad)
        return updated if is_classic() else updated[0]


class ApplyProximalAdagrad(Update):
    """`ApplyProximalGradientDescent` at Adagrad's rate, lr/√accum."""

    use_locking: bool = False

    def compute(
        self, var: Tensor, accum: Tensor, lr: Scalar, l1: Scalar, l2: Scalar, grad: Gradient
    ) -> Values:
        return self._apply(updates.proximal_adagrad, (var, accum), grad, lr, l1, l2)


class ApplyRMSProp(Update):
    """moment = momentum·moment + rate·g/√(mean_square + epsilon); var −= moment."""

    use_locking: bool = False

    def compute(
        self,
        var: Tensor,
        mean_square: Tensor,
        moment: Tensor,
        learning_rate: Scalar,
        grad: Gradient,
        decay: Scalar,
        momentum: Scalar,
        epsilon: Scalar,
    ) -> torch.Tensor:
        settings = learning_rate, decay, momentum, epsilon
        return self._apply(updates.rms_prop, (var, mean_square, moment), grad, *settings)[0]


class ApplyCenteredRMSProp(Update):
    """`ApplyRMSProp` with the gradient's running variance in place of its mean square."""

    use_locking: bool = False

    def compute(
        self,
        var: Tensor,
        mean_gradient: Tensor,
        mean_square: Tensor,
        moment: Tensor,
        grad: Gradient,
        learning_rate: Scalar,
        decay: Scalar,
        momentum: Scalar,
        epsilon: Scalar,
    ) -> torch.Tensor:
        def rule(
            w: torch.Tensor,
            mean: torch.Tensor,
            square: torch.Tensor,
            moment: torch.Tensor,
            g: torch.Tensor,
        ) -> Values:
            mean = decay * mean + (1 - decay) * g
            settings = learning_rate, decay, momentum, epsilon - mean * mean
            w, square, moment = updates.rms_prop(w, square, moment, g, *settings)
            return w, mean, square, moment

        return self._apply(rule, (var, mean_gradient, mean_square, moment), grad)[0]


class ApplyFtrl(Update):
    """A step of FTRL-proximal, which sets to 0 each weight whose |linear| is within l1."""

    use_locking: bool = False

    def compute(
        self,
        var: Tensor,
        accum: Tensor,
        linear: Tensor,
        grad: Gradient,
        lr: Scalar,
        l1: Scalar,
        l2: Scalar,
        lr_power: Scalar,
    ) -> torch.Tensor:
        return self._apply(updates.ftrl, (var, accum, linear), grad, lr, l1, l2, lr_power)[0]
