"""Learning-rate schedules, as cells of the step and as lists that move once an epoch.

Each formula is written once, in its cell. A list is that cell, read at each step's epoch.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.runtime import checks, strictness
from labkit.runtime.devices import widened
from labkit.runtime.strict_arguments import Checked


class LearningRateSchedule(Cell):
    """Base class of schedules. `construct(global_step)` gives a step's rate, counting from 0."""


class _Formula(Checked, LearningRateSchedule):
    def construct(self, global_step: Any) -> Tensor:
        return wrap(self._rate(widened(to_torch(global_step))).float())

    def _rate(self, x: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def _positive(self, name: str, value: float) -> float:
        return checks.number(type(self).__name__, name, value, above=0)

    def _steps(self, name: str, value: int) -> int:
        return checks.integer(type(self).__name__, name, value, 1)

    def extra_repr(self) -> str:
        """Show the settings when printed."""
        hidden = vars(LearningRateSchedule())
        return ", ".join(
            f"{k}={v!r}" for k, v in vars(self).items() if k not in hidden and k != "_path"
        )


class _Decay(_Formula):
    def __init__(
        self, learning_rate: float, decay_rate: float, decay_steps: int, is_stair: bool = False
    ) -> None:
        super().__init__()
        self.learning_rate = self._positive("learning_rate", learning_rate)
        self.decay_rate = self._positive("decay_rate", decay_rate)
        self.decay_steps = self._steps("decay_steps", decay_steps)
        self.is_stair = checks.boolean(type(self).__name__, "is_stair", is_stair)

    def _periods(self, x: torch.Tensor) -> torch.Tensor:
        return x // self.decay_steps if self.is_stair else x / self.decay_steps


class ExponentialDecayLR(_Decay):
    """learning_rate·decay_rate^(step/decay_steps). `is_stair` floors the exponent.

    >>> print(ExponentialDecayLR(1.0, 0.5, 10)(Tensor(20)))
    0.25
    """

    def _rate(self, x: torch.Tensor) -> torch.Tensor:
        return self.learning_rate * self.decay_rate ** self._periods(x)


class NaturalExpDecayLR(_Decay):
    """learning_rate·exp(−decay_rate·step). With `is_stair` it moves once in decay_steps."""

    def _rate(self, x: torch.Tensor) -> torch.Tensor:
        return self.learning_rate * torch.exp(
            -self.decay_rate * self._periods(x) * self.decay_steps
        )


class InverseDecayLR(_Decay):
    """learning_rate/(1 + decay_rate·step/decay_steps). `is_stair` floors the quotient."""

    def _rate(self, x: torch.Tensor) -> torch.Tensor:
        return self.learning_rate / (1 + self.decay_rate * self._periods(x))


class CosineDecayLR(_Formula):
    """Half a cosine from `max_lr` down to `min_lr`, where it stays. The floor comes first."""

    def __init__(self, min_lr: float, max_lr: float, decay_steps: int) -> None:
        super().__init__()
        self.min_lr = checks.number("CosineDecayLR", "min_lr", min_lr, minimum=0)
        self.max_lr = checks.number("CosineDecayLR", "max_lr", max_lr, above=min_lr)
        self.decay_steps = self._steps("decay_steps", decay_steps)

    def _rate(self, x: torch.Tensor) -> torch.Tensor:
        wave = torch.cos(math.pi * x.clamp(max=self.decay_steps) / self.decay_steps)
        return self.min_lr + (self.max_lr - self.min_lr) * (1 + wave) / 2


class PolynomialDecayLR(_Formula):
    """(learning_rate − end)·(1 − step/decay_steps)^power + end, and then end.

    With `update_decay_steps`, decay_steps grows to its next multiple whenever the step passes it.
    """

    def __init__(
        self,
        learning_rate: float,
        end_learning_rate: float,
        decay_steps: int,
        power: float,
        update_decay_steps: bool = False,
    ) -> None:
        super().__init__()
        owner = "PolynomialDecayLR"
        self.learning_rate = self._positive("learning_rate", learning_rate)
        self.end_learning_rate = checks.number(
            owner, "end_learning_rate", end_learning_rate, minimum=0
        )
        self.decay_steps = self._steps("decay_steps", decay_steps)
        self.power = self._positive("power", power)
        self.update_decay_steps = checks.boolean(owner, "update_decay_steps", update_decay_steps)

    def _rate(self, x: torch.Tensor) -> torch.Tensor:
        done = x / self.decay_steps
        done = done / done.ceil().clamp(min=1) if self.update_decay_steps else done.clamp(max=1)
        span = self.learning_rate - self.end_learning_rate
        return span * (1 - done) ** self.power + self.end_learning_rate


class WarmUpLR(_Formula):
    """A line from 0, at the first step, up to `learning_rate`, where it stays."""

    def __init__(self, learning_rate: float, warmup_steps: int) -> None:
        super().__init__()
        self.learning_rate = checks.number("WarmUpLR", "learning_rate", learning_rate, minimum=0)
        self.warmup_steps = self._steps("warmup_steps", warmup_steps)

    def _rate(self, x: torch.Tensor) -> torch.Tensor:
        return self.learning_rate * x.clamp(max=self.warmup_steps) / self.warmup_steps


def piecewise_constant_lr(milestone: Sequence[int], learning_rates: Sequence[float]) -> list[float]:
    """Use `learning_rates[i]` until the step `milestone[i]`.

    >>> piecewise_constant_lr([2, 3], [0.1, 0.01])
    [0.1, 0.1, 0.01]
    """
    owner = "piecewise_constant_lr"
    for name, values in (("milestone", milestone), ("learning_rates", learning_rates)):
        if not isinstance(values, list | tuple):
            raise TypeError(checks.complaint(owner, name, "a list", values))
    if len(milestone) != len(learning_rates):
        expected = f"{len(milestone)} rates, one for each milestone"
        raise ValueError(checks.complaint(owner, "learning_rates", expected, learning_rates))
    rates: list[float] = []
    for index, (end, rate) in enumerate(zip(milestone, learning_rates, strict=True)):
        checks.integer(owner, f"milestone[{index}]", end, max(len(rates), 1))
        strictness.floats(owner, **{f"learning_rates[{index}]": rate})
        rates += [checks.number(owner, f"learning_rates[{index}]", rate, minimum=0)] * (
            end - len(rates)
        )
    return rates


def exponential_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """Return `ExponentialDecayLR` for each step, counted in whole epochs."""
    epochs = _epoch_of_each_step(
        "exponential_decay_lr", total_step, step_per_epoch, decay_epoch=decay_epoch
    )
    schedule = ExponentialDecayLR(learning_rate, decay_rate, decay_epoch, is_stair)
    return schedule._rate(epochs).tolist()


def natural_exp_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """Return `NaturalExpDecayLR` for each step, counted in whole epochs."""
    epochs = _epoch_of_each_step(
        "natural_exp_decay_lr", total_step, step_per_epoch, decay_epoch=decay_epoch
    )
    schedule = NaturalExpDecayLR(learning_rate, decay_rate, decay_epoch, is_stair)
    return schedule._rate(epochs).tolist()


def inverse_decay_lr(
    learning_rate: float,
    decay_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    is_stair: bool = False,
) -> list[float]:
    """Return `InverseDecayLR` for each step, counted in whole epochs."""
    epochs = _epoch_of_each_step(
        "inverse_decay_lr", total_step, step_per_epoch, decay_epoch=decay_epoch
    )
    schedule = InverseDecayLR(learning_rate, decay_rate, decay_epoch, is_stair)
    return schedule._rate(epochs).tolist()


def cosine_decay_lr(
    min_lr: float, max_lr: float, total_step: int, step_per_epoch: int, decay_epoch: int
) -> list[float]:
    """Return `CosineDecayLR` for each step, counted in whole epochs."""
    epochs = _epoch_of_each_step(
        "cosine_decay_lr", total_step, step_per_epoch, decay_epoch=decay_epoch
    )
    schedule = CosineDecayLR(min_lr, max_lr, decay_epoch)
    return schedule._rate(epochs).tolist()


def polynomial_decay_lr(
    learning_rate: float,
    end_learning_rate: float,
    total_step: int,
    step_per_epoch: int,
    decay_epoch: int,
    power: float,
    update_decay_epoch: bool = False,
) -> list[float]:
    """Return `PolynomialDecayLR` for each step, counted in whole epochs."""
    epochs = _epoch_of_each_step(
        "polynomial_decay_lr", total_step, step_per_epoch, decay_epoch=decay_epoch
    )
    schedule = PolynomialDecayLR(
        learning_rate, end_learning_rate, decay_epoch, power, update_decay_epoch
    )
    return schedule._rate(epochs).tolist()


def warmup_lr(
    learning_rate: float, total_step: int, step_per_epoch: int, warmup_epoch: int
) -> list[float]:
    """Return `WarmUpLR` for each step, counted in whole epochs."""
    epochs = _epoch_of_each_step("warmup_lr", total_step, step_per_epoch, warmup_epoch=warmup_epoch)
    schedule = WarmUpLR(learning_rate, warmup_epoch)
    return schedule._rate(epochs).tolist()


def _epoch_of_each_step(
    owner: str, total_step: int, step_per_epoch: int, **more: int
) -> torch.Tensor:
    for name, count in {"total_step": total_step, "step_per_epoch": step_per_epoch, **more}.items():
        checks.integer(owner, name, count, 1)
    return torch.arange(total_step, dtype=torch.float64, device="cpu") // step_per_epoch
