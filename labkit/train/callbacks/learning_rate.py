"""Callbacks that set the learning rate."""

import math
from collections.abc import Callable
from typing import Any

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.optim.rates import as_written
from labkit.runtime import checks
from labkit.runtime.strict_arguments import check_arguments
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.callbacks.plateau import PlateauCallback
from labkit.train.context import TrainContext


class LearningRateScheduler(Callback):
    """After each step, set the rate to `learning_rate_function(rate, cur_step_num)`.

    The optimizer must have one constant rate. This reads the rate back from the device on each
    step, which a schedule given to the optimizer does not.
    """

    def __init__(self, learning_rate_function: Callable[[float, int], float | Tensor]) -> None:
        self.learning_rate_function = checks.function(
            "LearningRateScheduler", "learning_rate_function", learning_rate_function
        )

    def on_train_begin(self, run_context: RunContext) -> None:
        rate = _rate_of(run_context)
        if not isinstance(rate, Parameter):
            raise ValueError(
                "LearningRateScheduler needs a labkit optimizer with one constant learning rate, "
                "not a schedule or a rate for each group."
            )
        self._rate = rate

    def on_train_step_end(self, run_context: RunContext) -> None:
        rate = as_written(self._rate)
        new = self.learning_rate_function(rate, run_context.original_args().cur_step_num)
        if isinstance(new, Tensor):
            new = new.item()
        self._rate.set_data(checks.number("LearningRateScheduler", "the new rate", new, minimum=0))


class ReduceLROnPlateau(PlateauCallback):
    """Multiply the learning rate by `factor` once a figure has not improved for `patience` epochs.

    The optimizer's rates must be constants. `monitor`, `mode` and `min_delta` are as in
    `EarlyStopping`.

    Args:
        cooldown: How many epochs after a reduction do not count.
        min_lr: The rate is not taken below this.
    """

    def __init__(
        self,
        monitor: str = "eval_loss",
        factor: float = 0.1,
        patience: int = 10,
        verbose: bool = False,
        mode: str = "auto",
        min_delta: float = 1e-4,
        cooldown: int = 0,
        min_lr: float = 0,
    ) -> None:
        super().__init__(monitor, min_delta, patience, mode)
        check_arguments("ReduceLROnPlateau", {"factor": factor, "cooldown": cooldown})
        self.factor = checks.number(self._owner, "factor", factor, above=0, below=1)
        self.verbose = checks.boolean(self._owner, "verbose", verbose)
        self.cooldown = checks.integer(self._owner, "cooldown", cooldown, 0)
        self.min_lr = checks.number(self._owner, "min_lr", min_lr, minimum=0)
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.wait = self.cooldown_counter = 0
        self.best = -self._sign * math.inf

    def state_dict(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("wait", "cooldown_counter", "best")}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def on_train_begin(self, run_context: RunContext) -> None:
        self._require_figure(run_context)
        rates = _rate_of(run_context)
        listed = rates if isinstance(rates, tuple) else (rates,)
        if not all(isinstance(rate, Parameter) for rate in listed):
            raise ValueError(
                f"{self._owner} needs a labkit optimizer with constant learning rates."
            )
        self._rates = {id(rate): rate for rate in listed}.values()  # Groups share theirs.
        self._start_afresh()

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        if (figure := self._figure(run)) is None:
            return
        self.cooldown_counter = max(self.cooldown_counter - 1, 0)
        if self._beats(figure, self.best):
            self.best, self.wait = figure, 0
        elif not self.cooldown_counter:
            self.wait += 1
        if self.wait < max(self.patience, 1):
            return
        self.wait, self.cooldown_counter = 0, self.cooldown
        for rate in self._rates:
            if rate.item() > self.min_lr:
                rate.set_data(max(rate.item() * self.factor, self.min_lr))
                if self.verbose:
                    print(f"Epoch {run.cur_epoch_num}: {rate.name} falls to {rate.item():.6g}.")


def _rate_of(run_context: RunContext) -> Any:
    assert isinstance(run_context, TrainContext)
    return getattr(next(iter(run_context.step.optimizers), None), "learning_rate", None)
