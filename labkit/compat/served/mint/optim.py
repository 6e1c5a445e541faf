"""`mint.optim`. Its formulas are torch's, and it names some state otherwise than `experimental`."""

import torch

from labkit.compat.served.experimental import adam, descent
from labkit.core.tensor import Tensor
from labkit.optim import rules

__all__ = ["SGD", "Adam", "AdamW", "FusedAdamW"]

_TYPES: dict[str, type] = {
    "lr": float,
    "eps": float,
    "weight_decay": float,
    "amsgrad": bool,
    "maximize": bool,
}


class _Frugal(adam.Adam):
    _types = _TYPES

    def _needs(self, state: str) -> bool:
        return state != "max_exp_avg_sq" or any(each["amsgrad"] for each in self.param_groups)


class Adam(_Frugal):
    """Torch's Adam."""

    _corrects_first = True

    def _first_count(self) -> Tensor:
        return Tensor([0.0])


class AdamW(adam.AdamW, _Frugal):
    """Torch's AdamW."""

    def _first_count(self) -> Tensor:
        return Tensor([-1.0])

    def _this_step(self) -> torch.Tensor:
        return super()._this_step() + 1


class FusedAdamW(AdamW):
    """`AdamW`, which is fused already."""


class SGD(descent.SGD):
    """Torch's SGD."""

    _states, _counter = ("momentum_buf",), "step_t"

    def _are_new(self, update: rules.Update) -> rules.Tensors:
        return [(self._this_step() == 1).float()] * len(update.weights)
