"""`EarlyStopping`."""

import math
from typing import Any

from labkit.core.state import TrainState, Weights, on_device
from labkit.runtime import checks
from labkit.runtime.settings import is_served
from labkit.train.callbacks.base import RunContext
from labkit.train.callbacks.plateau import PlateauCallback
from labkit.train.context import TrainContext


class EarlyStopping(PlateauCallback):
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

    _context: RunContext | None = None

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
        self._best_weights: list[Any] = []

    def state_dict(self) -> dict[str, Any]:
        names = ("wait", "stopped_epoch", "best", "_best_step", "_best_weights")
        return {name: getattr(self, name) for name in names}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.stopped_epoch and self.wait >= self.patience and self._context is not None:
            self._context.request_stop()  # The run was over.

    def on_train_begin(self, run_context: RunContext) -> None:
        self._require_figure(run_context)
        self._start_afresh()
        self._context = run_context

    def __exit__(self, *exception: object) -> None:
        self._context = None

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        if (figure := self._figure(run)) is None:
            return
        self.wait += 1
        if self._beats(figure, self.best):
            self.best, self._best_step = figure, run.cur_step_num
            if self.restore_best_weights:
                self._best_weights = _state_of(run.network).capture(copier=on_device)["weights"]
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
        is_interrupted = isinstance(run_context, TrainContext) and run_context.writer.is_interrupted
        if not (is_served() or is_interrupted):
            self._restore(run_context)

    def _restore(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        _state_of(run.network).restore({"weights": self._best_weights})
        if self._best_weights and isinstance(run_context, TrainContext):
            run_context.course.steps_undone = run.cur_step_num - self._best_step


def _state_of(network: Any) -> TrainState:
    return TrainState(weights=Weights(network.get_parameters()))
