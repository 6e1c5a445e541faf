"""Callbacks that act on each epoch's results."""

import math
from typing import Any

import numpy as np

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.runs.history import VALIDATION_LOSS, loss_of, modes_by_name
from labkit.runtime import checks
from labkit.runtime.settings import is_served
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.run import TrainingRun


class History(Callback):
    """Keep each epoch's last loss, as `net_output`, and its metrics, in the dict `history`.

    `Model.history` has every step, with no callback.
    """

    def __init__(self) -> None:
        self.epoch: dict[str, list[int]] = {"epoch": []}
        self.history: dict[str, list[Any]] = {}

    def begin(self, run_context: RunContext) -> None:
        self.epoch, self.history = {"epoch": []}, {}

    def state_dict(self) -> dict[str, Any]:
        return {"epoch": self.epoch, "history": self.history}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.epoch, self.history = state["epoch"], state["history"]

    def epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        self.epoch["epoch"].append(run.cur_epoch_num)
        for name, value in {"net_output": float(loss_of(run.net_outputs)), **run.metrics}.items():
            self.history.setdefault(name, []).append(value)


class _Watcher(Callback):
    """Follows one figure from epoch to epoch."""

    def __init__(self, monitor: str, min_delta: float, patience: int, mode: str) -> None:
        self._owner = owner = type(self).__name__
        self.monitor = checks.instance(owner, "monitor", monitor, str)
        self.min_delta = abs(checks.number(owner, "min_delta", min_delta))
        self.patience = checks.integer(owner, "patience", patience, 0)
        if checks.one_of(owner, "mode", mode, ("auto", "min", "max")) == "auto":
            modes = modes_by_name(monitor)
            if len(modes) != 1:
                raise ValueError(
                    f"{self._owner} cannot tell whether {monitor!r} is better when lower or "
                    "higher. Pass mode='min' or mode='max'."
                )
            mode = modes[0]
        self._sign = 1 if mode == "max" else -1

    def _require_figure(self, run_context: RunContext) -> None:
        if self.monitor != "loss" and run_context.original_args().valid_dataset is None:
            raise ValueError(
                f"{self._owner} watches {self.monitor!r}, but the run has no validation. Use "
                "fit() with a 'valid_dataset', or monitor='loss'."
            )

    def _beats(self, figure: float, other: float) -> bool:
        return self._sign * (figure - other) > self.min_delta

    def _figure(self, run: Any) -> float | None:
        if self.monitor == "loss":
            if "loss" in run.metrics:
                raise ValueError(
                    f"{self._owner}: monitor='loss' is the training loss, but a metric has that "
                    "name too. Use monitor='eval_loss', or rename the metric."
                )
            return float(loss_of(run.get("_joined_loss", run.net_outputs)))
        if not run.eval_results:
            return None
        name = self.monitor
        if name == VALIDATION_LOSS and name not in run.eval_results:  # As the history calls it.
            name = "eval_loss"
        checks.one_of(self._owner, "monitor", name, [*run.eval_results, "loss"])
        figure = np.asarray(run.eval_results[name])
        if figure.size != 1:
            raise ValueError(f"{self._owner} needs one number, but {name!r} has {figure.size}.")
        return float(figure.item())


class EarlyStopping(_Watcher):
    """Stop once a figure has not improved for `patience` epochs in a row, and at least one.

    Args:
        monitor: `"eval_loss"`, also spelt `"val_loss"`; a metric's name; or `"loss"` for the
            epoch's last training loss. Epochs without validation count only for that.
        min_delta: By how much a figure must beat the best so far.
        mode: `"min"` or `"max"`; `"auto"` goes by the name, and refuses one that it cannot read.
        baseline: A figure to beat before an improvement renews the patience.
        restore_best_weights: When the run ends, give the network the weights of its best epoch.
            After an interrupt it keeps its last ones, so that it can train on.
    """

    def __init__(
        self,
        monitor: str = "eval_loss",
        min_delta: float = 0,
        patience: int = 0,
        verbose: bool = False,
        mode: str = "auto",
        baseline: float | None = None,
        restore_best_weights: bool = False,
    ) -> None:
        owner = "EarlyStopping"
        super().__init__(monitor, min_delta, patience, mode)
        self.verbose = checks.boolean(owner, "verbose", verbose)
        self.baseline = None if baseline is None else checks.number(owner, "baseline", baseline)
        self.restore_best_weights = checks.boolean(
            owner, "restore_best_weights", restore_best_weights
        )
        self._start_afresh()

    def _start_afresh(self) -> None:
        self.wait = self.stopped_epoch = self._best_step = 0
        self.best = -self._sign * math.inf
        self._best_weights: list[Tensor] = []

    def state_dict(self) -> dict[str, Any]:
        names = ("wait", "stopped_epoch", "best", "_best_step", "_best_weights")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.stopped_epoch and self.wait >= self.patience:  # The run was over.
            self._stop()

    def on_train_begin(self, run_context: RunContext) -> None:
        self._require_figure(run_context)
        self._start_afresh()
        self._stop = run_context.request_stop

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        if (figure := self._figure(run)) is None:
            return
        self.wait += 1
        if self._beats(figure, self.best):
            self.best, self._best_step = figure, run.cur_step_num
            if self.restore_best_weights:
                self._best_weights = [p.value() for p in run.network.get_parameters()]
            if self.baseline is None or self._beats(figure, self.baseline):
                self.wait = 0
        if self.wait < max(self.patience, 1):
            return
        self.stopped_epoch = run.cur_epoch_num
        run_context.request_stop()
        self._restore(run_context)
        if self.verbose:
            print(f"Epoch {self.stopped_epoch}: early stopping; the best was {self.best:.6g}.")

    def on_train_end(self, run_context: RunContext) -> None:
        """MindSpore restores nothing if the epochs run out first."""
        if not (is_served() or getattr(run_context, "is_interrupted", False)):
            self._restore(run_context)

    def _restore(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        for parameter, value in zip(run.network.get_parameters(), self._best_weights, strict=False):
            parameter.set_data(value)
        if self._best_weights and isinstance(run_context, TrainingRun):
            run_context.steps_undone = run.cur_step_num - self._best_step


class ReduceLROnPlateau(_Watcher):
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
        assert isinstance(run_context, TrainingRun)
        self._require_figure(run_context)
        rates: Any = getattr(next(iter(run_context.optimizers), None), "learning_rate", None)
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
