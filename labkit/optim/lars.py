"""Layer-wise adaptive rate scaling, around another optimizer."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, wrap
from labkit.kernels.scaling import lars_gradient
from labkit.optim.groups import TorchParameter
from labkit.optim.optimizer import Optimizer
from labkit.optim.updater import Updater
from labkit.runtime import checks

Filter = Callable[[Parameter], bool]
_INNER_ATTRIBUTES = (
    "dynamic_lr",
    "get_lr",
    "global_step",
    "is_group",
    "is_group_lr",
    "is_group_params_ordered",
    "learning_rate",
)


def _is_a_weight(parameter: Parameter) -> bool:
    if isinstance(parameter, TorchParameter):  # It has no name to go by.
        return parameter.ndim > 1
    return "LayerNorm" not in parameter.name and "bias" not in parameter.name


class LARS(Updater):
    """Hand `coefficient·‖w‖/(‖g‖ + λ‖w‖ + epsilon)·(g + λw)` to another optimizer.

    It takes over that optimizer's weight decay and loss scale, and turns them off there.

    Args:
        use_clip: Let the scaled rate be at most the optimizer's own.
        lars_filter: Which parameters to rescale; the others get no decay either. By default all
            without "LayerNorm" or "bias" in their names; of torch's nameless ones, the matrices.
        hyperpara, weight_decay, decay_filter: Early MindSpore's name for `coefficient`, and its
            ways to set λ and the parameters that it applies to.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        epsilon: float = 1e-5,
        coefficient: float = 1e-3,
        use_clip: bool = False,
        lars_filter: Filter = _is_a_weight,
        *,
        hyperpara: float | None = None,
        weight_decay: float | None = None,
        decay_filter: Filter | None = None,
    ) -> None:
        checks.instance("LARS", "optimizer", optimizer, Optimizer, "one of labkit's optimizers")
        if getattr(optimizer, "_is_within_lars", False):
            raise ValueError(
                "LARS: this optimizer has given its decay and loss scale to another LARS. "
                "Build the optimizer again."
            )
        super().__init__(optimizer.parameters)
        self.epsilon = checks.number("LARS", "epsilon", epsilon, minimum=0)
        chosen = coefficient if hyperpara is None else hyperpara
        self.coefficient = checks.number("LARS", "coefficient", chosen, above=0)
        self.use_clip = checks.boolean("LARS", "use_clip", use_clip)
        self.lars_flag = self._flags("lars_filter", lars_filter)
        self.decay_flags = optimizer.decay_flags
        if decay_filter is not None:
            self.decay_flags = self._flags("decay_filter", decay_filter)
        if optimizer.dynamic_weight_decay:
            raise NotImplementedError("LARS takes no optimizer whose weight decay is a cell.")
        self.weight_decay: Any = tuple(optimizer._plan().decays)
        if weight_decay is not None:
            self.weight_decay = checks.number("LARS", "weight_decay", weight_decay, minimum=0)
        self.loss_scale = optimizer.loss_scale
        optimizer.loss_scale, optimizer.weight_decay = 1.0, 0.0
        optimizer._is_within_lars = True
        self.opt = optimizer

    def construct(self, gradients: Sequence[Tensor], skip: Tensor | None = None) -> Any:
        rescaled = []
        with torch.no_grad():
            for index, gradient in enumerate(self.opt._checked(gradients)):
                if self.loss_scale != 1:
                    gradient = gradient / self.loss_scale
                rescaled.append(wrap(self._rescaled(index, gradient)))
        result = self.opt(tuple(rescaled)) if skip is None else self.opt(tuple(rescaled), skip)
        self._last_rate = self.opt._last_rate
        return result

    def __getattr__(self, name: str) -> Any:
        return getattr(self.opt, name) if name in _INNER_ATTRIBUTES else super().__getattr__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _INNER_ATTRIBUTES:
            setattr(self.opt, name, value)
        else:
            super().__setattr__(name, value)

    def extra_repr(self) -> str:
        """Show the coefficient when printed."""
        return f"coefficient={self.coefficient:g}"

    @property
    def _takes_skip(self) -> bool:
        return type(self).construct is LARS.construct and self.opt._takes_skip

    def _rescaled(self, index: int, gradient: torch.Tensor) -> torch.Tensor:
        if not self.lars_flag[index]:
            return gradient
        decays = self.weight_decay
        decay = (decays[index] if isinstance(decays, tuple) else decays) * self.decay_flags[index]
        rate = self.opt._rate_now(self.opt._plan().rates[index]) if self.use_clip else None
        weight = self.parameters[index]._leaf
        return lars_gradient(weight, gradient, decay, self.coefficient, self.epsilon, rate)

    def _flags(self, name: str, choose: Filter) -> tuple[bool, ...]:
        checks.function("LARS", name, choose, "a function of a Parameter")
        return tuple(bool(choose(parameter)) for parameter in self.parameters)

    def _set_multiplier(self, multiplier: float) -> None:
        self.opt._set_multiplier(multiplier)

    def _use_rate(self, rate: float) -> None:
        self.opt._use_rate(rate)

    def _next_rate(self) -> torch.Tensor:
        return self.opt._next_rate()
