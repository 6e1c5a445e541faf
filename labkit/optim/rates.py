"""The forms that a learning rate or a weight decay can take, and looking one up by step."""

import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, to_torch
from labkit.runtime import checks, dtypes
from labkit.runtime.dtypes import Array

Rate = Parameter | Cell


class RateTable(Cell):
    """A rate for each step. Past its end, which only a served program reaches, the rate is 0."""

    def __init__(self, rates: Array, name: str) -> None:
        super().__init__(auto_prefix=False)
        self.learning_rate = Parameter(Tensor(rates, dtypes.float32), name, requires_grad=False)

    def construct(self, global_step: Tensor) -> Tensor:
        rates, step = self.learning_rate._data, global_step._data.reshape(1).long()
        rate = rates.index_select(0, step.clamp(max=len(rates) - 1)) * (step < len(rates))
        return Tensor(rate.reshape(global_step.shape))


class ConstantRate(Cell):
    """A group's constant among other groups' schedules, so that every rate can be called."""

    def __init__(self, rate: Parameter) -> None:
        super().__init__(auto_prefix=False)
        vars(self)["learning_rate"] = rate  # The optimizer holds it.

    def construct(self, global_step: Tensor) -> Tensor:
        return self.learning_rate.value()


class ScaledDecay(Cell):
    """A schedule of the weight decay, times the loss scale."""

    def __init__(self, schedule: Cell, loss_scale: float) -> None:
        super().__init__(auto_prefix=False)
        self.weight_decay, self.loss_scale = schedule, loss_scale

    def construct(self, global_step: Tensor) -> Tensor:
        return self.weight_decay(global_step) * self.loss_scale


def as_decay(owner: str, value: Any) -> float | Cell:
    return (
        value if isinstance(value, Cell) else checks.number(owner, "weight_decay", value, minimum=0)
    )


def as_rate(owner: str, argument: str, value: Any, name: str) -> Rate:
    """Return a Parameter for a constant rate, and a cell of the step for a changing one."""
    if isinstance(value, Cell):
        return value.learning_rate if isinstance(value, ConstantRate) else value
    if isinstance(value, Tensor | torch.Tensor):
        value = to_torch(value).numpy(force=True)
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, numbers.Real):
        constant = checks.number(owner, argument, value, minimum=0)
        return Parameter(Tensor(constant), name, requires_grad=False)
    if not isinstance(value, Iterable) or isinstance(value, str | dict):
        expected = "a number, a sequence with a rate for each step, or a schedule cell"
        raise TypeError(checks.complaint(owner, argument, expected, value))
    rates = np.asarray(list(value))
    if rates.ndim != 1 or not rates.size or rates.dtype.kind not in "iuf":
        raise ValueError(checks.complaint(owner, argument, "a flat sequence of numbers", rates))
    suspect = np.argmax(~np.isfinite(rates) | (rates < 0))  # The first bad rate, if there is one.
    checks.number(owner, f"{argument}[{suspect}]", rates[suspect].item(), minimum=0)
    return RateTable(rates, name)


def as_written(setting: Parameter) -> float:
    """Read a float32 setting back from its device as 0.9, not as 0.899999976."""
    return float(str(setting.asnumpy().reshape(())))
