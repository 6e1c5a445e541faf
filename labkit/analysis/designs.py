"""A schedule from a few numbers, as a list of rates and as the code that makes that list."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from labkit.analysis.rates import Rates
from labkit.optim import schedules

FAMILIES = ("cosine", "linear", "polynomial", "exponential", "steps", "constant")

_Call = tuple[Callable[..., list[float]], dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Design:
    """A rise from 0 over `warm_up` steps, then a fall from `peak` to `floor`.

    The fall takes the share `decay` of the steps that remain.

    >>> Design("linear", steps=5, peak=1.0, floor=0.5, warm_up=2).rates()
    [0.0, 0.5, 1.0, 0.75, 0.5]
    """

    family: str
    steps: int
    peak: float
    floor: float
    warm_up: int = 0
    decay: float = 1.0
    power: float = 2.0  # Of "polynomial".
    drops: int = 2  # Of "steps".

    def rates(self) -> list[float]:
        return [rate for function, arguments in self._calls() for rate in function(**arguments)]

    def preview(self) -> Rates:
        rates = np.array(self.rates())
        return Rates(rates, rates[-1:] if self.family == "constant" else np.array([self.floor]))

    def code(self) -> str:
        lines: list[str] = []
        for function, arguments in self._calls():
            listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
            lines.append(
                f"schedule {'+=' if lines else '='} nn.{function.__name__}(\n    {listed}\n)"
            )
        return "\n".join(lines)

    def _calls(self) -> list[_Call]:
        if not 0 <= self.warm_up < self.steps:
            raise ValueError(f"The warm-up must be shorter than the run's {self.steps:,} steps.")
        if self.floor > self.peak and self.family != "constant":
            raise ValueError(
                f"The floor, {self.floor:g}, must not be above the peak, {self.peak:g}."
            )
        if not self.warm_up:
            return [self._fall()]
        span = {"total_step": self.warm_up, "step_per_epoch": 1, "warmup_epoch": self.warm_up}
        return [(schedules.warmup_lr, {"learning_rate": self.peak, **span}), self._fall()]

    def _fall(self) -> _Call:
        steps = self.steps - self.warm_up
        length = max(1, round(self.decay * (steps - 1)))  # So that the last step has the floor.
        span = {"total_step": steps, "step_per_epoch": 1, "decay_epoch": length}
        if self.family == "cosine" and self.floor < self.peak:
            return schedules.cosine_decay_lr, {"min_lr": self.floor, "max_lr": self.peak, **span}
        if self.family in ("linear", "polynomial"):
            ends = {"learning_rate": self.peak, "end_learning_rate": self.floor}
            power = self.power if self.family == "polynomial" else 1.0
            return schedules.polynomial_decay_lr, {**ends, **span, "power": power}
        if self.family in ("exponential", "steps") and not self.floor:
            raise ValueError("This family falls by a factor, so its floor must be above 0.")
        ratio = float(f"{self.floor / self.peak:.6g}")
        if self.family == "exponential":
            rates = {"learning_rate": self.peak, "decay_rate": ratio}
            return schedules.exponential_decay_lr, {**rates, **span}
        drops = self.drops if self.family == "steps" else 0
        ends_at = {round((length + 1) * (i + 1) / (drops + 1)): i for i in reversed(range(drops))}
        levels = {end: i for end, i in sorted(ends_at.items()) if 0 < end < steps}
        levels[steps] = len(levels) if self.decay > 1 else drops
        values = [float(f"{self.peak * ratio ** (i / max(drops, 1)):.4g}") for i in levels.values()]
        return schedules.piecewise_constant_lr, {
            "milestone": list(levels),
            "learning_rates": values,
        }
