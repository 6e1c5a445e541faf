"""Paddle's optimizers: its arguments and formulas, over labkit's rules."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.tensor import Tensor
from labkit.hapi.clipping import Clip
from labkit.optim import rules
from labkit.optim.groups import TorchParameter
from labkit.optim.optimizer import Optimizer
from labkit.optim.rates import RateTable, as_rate
from labkit.optim.rules import Tensors, Update
from labkit.runtime import checks

_GROUP_KEYS = ("params", "learning_rate", "weight_decay")


class _PaddleOptimizer(Optimizer):
    def __init__(
        self,
        learning_rate: Any,
        parameters: Any,
        parameter_list: Any,
        weight_decay: float | None,
        grad_clip: Clip | None,
        multi_precision: bool,
        name: str | None,
    ) -> None:
        owner = type(self).__name__
        if (parameters is None) == (parameter_list is None):
            raise ValueError(f"{owner}: give one of 'parameters' and 'parameter_list'.")
        given = parameter_list if parameters is None else parameters
        if isinstance(given, Iterable) and not isinstance(given, Tensor | torch.Tensor | dict):
            given = list(given)
            if any(isinstance(each, dict) for each in given):
                if not isinstance(learning_rate, numbers.Real):
                    learning_rate = as_rate(owner, "learning_rate", learning_rate, "learning_rate")
                given = [_as_group(owner, each, learning_rate) for each in given]
        super().__init__(learning_rate, given, 0.0 if weight_decay is None else weight_decay)
        if grad_clip is not None:
            checks.instance(owner, "grad_clip", grad_clip, Clip, "one such as ClipGradByNorm(1.0)")
        self.grad_clip, self.name = grad_clip, name
        stored = {weight._leaf.dtype for weight in self.parameters}
        if checks.boolean(owner, "multi_precision", multi_precision) and (
            stored & {torch.float16, torch.bfloat16}
        ):
            raise ValueError(
                f"{owner}: 'multi_precision' needs weights that are stored in float32. Keep them "
                "so, and compute in half precision with prepare(amp_configs='O2')."
            )
        self._of_torch = list(range(len(self.parameters)))  # So that frozen ones never decay.

    def set_lr(self, value: float) -> None:
        """Change a constant learning rate."""
        if not isinstance(self.learning_rate, Parameter):
            raise RuntimeError("set_lr: the rate is a schedule, or differs between groups.")
        self.learning_rate.set_data(checks.number("set_lr", "value", value, minimum=0))

    def _is_decayed_in_flat_list(self, name: str) -> bool:
        return True

    def _unscaled(self, gradients: Tensors) -> Tensors:
        gradients = super()._unscaled(gradients)
        if self.grad_clip is not None:
            at = [i for i, weight in enumerate(self.parameters) if weight._leaf.requires_grad]
            clipped = self.grad_clip._clipped([gradients[i] for i in at])
            for position, gradient in zip(at, clipped, strict=True):
                gradients[position] = gradient
        return gradients


class SGD(_PaddleOptimizer):
    """w ← w − lr·(g + λw).

    Args:
        learning_rate: A number, a list with a rate for each update, or one of labkit's schedules.
        parameters: Such as `net.parameters()`, or dicts that group them: `params` with a
            `weight_decay`, or a `learning_rate` that **multiplies** the optimizer's.
        parameter_list: The same, by its name in `paddle.fluid`.
        multi_precision: Accepted: under mixed precision the weights always stay float32.
        name: A label, which changes nothing.

    >>> w = Parameter([1.0], "w")
    >>> _ = SGD(0.5, [w])((Tensor([1.0]),))
    >>> w.item()
    0.5
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        parameters: Any = None,
        weight_decay: float | None = None,
        grad_clip: Clip | None = None,
        multi_precision: bool = False,
        name: str | None = None,
        *,
        parameter_list: Any = None,
    ) -> None:
        weights = parameters, parameter_list
        super().__init__(learning_rate, *weights, weight_decay, grad_clip, multi_precision, name)

    def _update(self, update: Update) -> None:
        rules.momentum(update, [], 0.0, False)


class Momentum(_PaddleOptimizer):
    """v ← μv + g + λw; w ← w − lr·v, or with Nesterov w ← w − lr·(g + λw + μv).

    See `SGD` for the shared arguments. `use_multi_tensor` is accepted: updates are always fused.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        momentum: float = 0.9,
        parameters: Any = None,
        use_nesterov: bool = False,
        weight_decay: float | None = None,
        grad_clip: Clip | None = None,
        multi_precision: bool = False,
        rescale_grad: float = 1.0,
        use_multi_tensor: bool = False,
        name: str | None = None,
        *,
        parameter_list: Any = None,
    ) -> None:
        weights = parameters, parameter_list
        super().__init__(learning_rate, *weights, weight_decay, grad_clip, multi_precision, name)
        checks.unsupported("Momentum", rescale_grad=None if rescale_grad == 1 else rescale_grad)
        checks.boolean("Momentum", "use_multi_tensor", use_multi_tensor)
        self.momentum = checks.number("Momentum", "momentum", momentum, minimum=0)
        self.use_nesterov = checks.boolean("Momentum", "use_nesterov", use_nesterov)
        self.velocity = self._new_state("velocity")

    def _update(self, update: Update) -> None:
        is_nesterov = self.use_nesterov and self.momentum > 0
        rules.momentum(update, update.state(self.velocity), self.momentum, is_nesterov)


class _WithMoments(_PaddleOptimizer):
    def _set_moments(self, beta1: float, beta2: float, epsilon: float, amsgrad: bool) -> None:
        owner = type(self).__name__
        self.beta1 = checks.number(owner, "beta1", beta1, minimum=0, below=1)
        self.beta2 = checks.number(owner, "beta2", beta2, minimum=0, below=1)
        self.epsilon = checks.number(owner, "epsilon", epsilon, above=0)
        self.amsgrad = checks.boolean(owner, "amsgrad", amsgrad)
        self.moment1, self.moment2 = self._new_state("moment1"), self._new_state("moment2")
        self.moment2_max = self._new_state("moment2_max") if amsgrad else ParameterTuple(())

    def _update(self, update: Update) -> None:
        means, squares, peaks = map(update.state, (self.moment1, self.moment2, self.moment2_max))
        step = self.global_step._leaf[0].float() + 1
        rules.adam(update, means, squares, peaks, (self.beta1, self.beta2), self.epsilon, step=step)


class Adam(_WithMoments):
    """w ← w − lr·m̂/(√v̂ + epsilon), where m̂ and v̂ are the bias-corrected moments of g + λw.

    See `SGD` for the shared arguments. `use_multi_tensor` is accepted: updates are always fused.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Any = None,
        weight_decay: float | None = None,
        grad_clip: Clip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        use_multi_tensor: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
        *,
        parameter_list: Any = None,
    ) -> None:
        weights = parameters, parameter_list
        super().__init__(learning_rate, *weights, weight_decay, grad_clip, multi_precision, name)
        checks.unsupported("Adam", lazy_mode=lazy_mode or None)
        checks.boolean("Adam", "use_multi_tensor", use_multi_tensor)
        self._set_moments(beta1, beta2, epsilon, amsgrad)


class AdamW(_WithMoments):
    """w ← w − lr·(m̂/(√v̂ + epsilon) + λw), where m̂ and v̂ are the bias-corrected moments of g.

    `apply_decay_param_fun` tells by its name whether a parameter decays. It needs parameters that
    have names, such as `net.trainable_params()`. See `SGD` for the shared arguments.
    """

    _decays_by_itself = True

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        parameters: Any = None,
        weight_decay: float = 0.01,
        use_lowprecision_moment: bool = False,
        lr_ratio: None = None,
        apply_decay_param_fun: Callable[[str], bool] | None = None,
        grad_clip: Clip | None = None,
        lazy_mode: bool = False,
        multi_precision: bool = False,
        amsgrad: bool = False,
        name: str | None = None,
        *,
        parameter_list: Any = None,
    ) -> None:
        weights = parameters, parameter_list
        super().__init__(learning_rate, *weights, weight_decay, grad_clip, multi_precision, name)
        checks.unsupported(
            "AdamW",
            use_lowprecision_moment=use_lowprecision_moment or None,
            lr_ratio=lr_ratio,
            lazy_mode=lazy_mode or None,
        )
        self._set_moments(beta1, beta2, epsilon, amsgrad)
        if apply_decay_param_fun is None:
            return
        decays = checks.function("AdamW", "apply_decay_param_fun", apply_decay_param_fun)
        if any(isinstance(weight, TorchParameter) for weight in self.parameters):
            raise ValueError(
                "AdamW: 'apply_decay_param_fun' goes by name, and torch's parameters have none. "
                "Pass net.trainable_params(), or groups with a 'weight_decay' each."
            )
        self.decay_flags = tuple(bool(decays(weight.name)) for weight in self.parameters)


class _Multiplied(Cell):
    def __init__(self, schedule: Cell, factor: float) -> None:
        super().__init__(auto_prefix=False)
        self.schedule, self.factor = schedule, factor

    def construct(self, global_step: Tensor) -> Tensor:
        return self.schedule(global_step) * self.factor


def _as_group(owner: str, group: Any, rate: Any) -> dict[str, Any]:
    checks.instance(owner, "each group of 'parameters'", group, dict)
    for key in group:
        checks.one_of(owner, "each key of a group", key, _GROUP_KEYS)
    own = {key: value for key, value in group.items() if key != "learning_rate"}
    if "learning_rate" in group:
        factor = checks.number(owner, "a group's learning_rate", group["learning_rate"], minimum=0)
        rate = rate.learning_rate if isinstance(rate, RateTable) else rate
        own["lr"] = _Multiplied(rate, factor) if isinstance(rate, Cell) else rate * factor
    return own
