"""Steps for a gradient of which only some rows are given, with their `indices`.

The gradients of a repeated row are added up first. `use_locking` has no effect.
"""

from labkit.core.tensor import Tensor
from labkit.kernels import updates
from labkit.kernels.updates import Values
from labkit.ops.array.assignment import values_of
from labkit.ops.inputs import Integers
from labkit.ops.optim.base import Gradient, Scalar, Update
from labkit.ops.settings import Fraction, NonNegative, StrictFloat
from labkit.runtime import checks


class FusedSparseAdam(Update):
    """`Adam`, with a gradient of 0 in the other rows, which therefore move too."""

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
        indices: Integers,
    ) -> Values:
        settings = (beta1_power, beta2_power), lr, (beta1, beta2), epsilon, self.use_nesterov
        dense = self._dense(values_of(var), gradient, indices)
        return self._apply(updates.adam, (var, m, v), dense, *settings)


class FusedSparseLazyAdam(Update):
    """`Adam` on the given rows alone."""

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
        indices: Integers,
    ) -> Values:
        settings = (beta1_power, beta2_power), lr, (beta1, beta2), epsilon, self.use_nesterov
        return self._apply(updates.adam, (var, m, v), gradient, *settings, rows=indices)


class SparseApplyAdagrad(Update):
    """`ApplyAdagrad` on the given rows."""

    lr: StrictFloat
    update_slots: bool = True
    use_locking: bool = False

    def compute(self, var: Tensor, accum: Tensor, grad: Gradient, indices: Integers) -> Values:
        settings = self.lr, 0, self.update_slots
        return self._apply(updates.adagrad, (var, accum), grad, *settings, rows=indices)


class SparseApplyAdagradV2(Update):
    """`ApplyAdagradV2` on the given rows."""

    lr: StrictFloat
    epsilon: StrictFloat
    use_locking: bool = False
    update_slots: bool = True

    def compute(self, var: Tensor, accum: Tensor, grad: Gradient, indices: Integers) -> Values:
        settings = self.lr, self.epsilon, self.update_slots
        return self._apply(updates.adagrad, (var, accum), grad, *settings, rows=indices)


class SparseApplyAdadelta(Update):
    """`ApplyAdadelta` on the given rows."""

    epsilon: NonNegative
    use_locking: bool = False

    def compute(
        self,
        var: Tensor,
        accum: Tensor,
        accum_update: Tensor,
        lr: Scalar,
        rho: Scalar,
        grad: Gradient,
        indices: Integers,
    ) -> Values:
        variables = var, accum, accum_update
        return self._apply(updates.adadelta, variables, grad, lr, rho, self.epsilon, rows=indices)


class SparseApplyRMSProp(Update):
    """`ApplyRMSProp` on the given rows."""

    rho: Fraction
    momentum: NonNegative
    epsilon: NonNegative
    use_locking: bool = False

    def compute(
        self, var: Tensor, ms: Tensor, mom: Tensor, lr: Scalar, grad: Gradient, indices: Integers
    ) -> Values:
        settings = lr, self.rho, self.momentum, self.epsilon
        return self._apply(updates.rms_prop, (var, ms, mom), grad, *settings, rows=indices)


class SparseApplyProximalAdagrad(Update):
    """`ApplyProximalAdagrad` on the given rows."""

    use_locking: bool = False

    def compute(
        self,
        var: Tensor,
        accum: Tensor,
        lr: Scalar,
        l1: Scalar,
        l2: Scalar,
        grad: Gradient,
        indices: Integers,
    ) -> Values:
        return self._apply(updates.proximal_adagrad, (var, accum), grad, lr, l1, l2, rows=indices)


class FusedSparseProximalAdagrad(SparseApplyProximalAdagrad):
    """`ApplyProximalAdagrad` on the given rows."""


class _Ftrl(Update):
    """The settings that the FTRL operators begin with."""

    lr: StrictFloat
    l1: StrictFloat
    l2: StrictFloat

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number(self.name, "lr", self.lr, above=0)
        checks.number(self.name, "l1", self.l1, minimum=0)
        checks.number(self.name, "l2", self.l2, minimum=0)
        checks.number(self.name, "lr_power", self.attrs["lr_power"], maximum=0)

    def compute(
        self, var: Tensor, accum: Tensor, linear: Tensor, grad: Gradient, indices: Integers
    ) -> Values:
        own = self.attrs
        settings = self.lr, self.l1, self.l2, own["lr_power"], own.get("l2_shrinkage", 0)
        return self._apply(updates.ftrl, (var, accum, linear), grad, *settings, rows=indices)


class SparseApplyFtrl(_Ftrl):
    """`ApplyFtrl` on the given rows."""

    lr_power: StrictFloat
    use_locking: bool = False


class FusedSparseFtrl(SparseApplyFtrl):
    """`ApplyFtrl` on the given rows."""


class SparseApplyFtrlV2(_Ftrl):
    """`SparseApplyFtrl` that adds 2·l2_shrinkage·var to the gradient of `linear`."""

    l2_shrinkage: StrictFloat
    lr_power: StrictFloat
    use_locking: bool = False
