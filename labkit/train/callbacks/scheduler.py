"""The callback that steps the torch scheduler which a Model was given."""

from typing import Any

from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from labkit.runtime import checks
from labkit.train.callbacks.base import Callback, RunContext


class SchedulerSteps(Callback):
    _hears_every_step = _steps_a_scheduler = True

    def __init__(self, scheduler: Any, interval: str | None, optimizer: Any) -> None:
        expected = "one from torch.optim.lr_scheduler (step any other in a callback)"
        self.scheduler: Any = checks.instance(
            "Model", "scheduler", scheduler, LRScheduler, expected
        )
        if scheduler.optimizer is not optimizer:
            raise ValueError("Model: the 'scheduler' was made for another optimizer than this one.")
        self._follows_a_figure = isinstance(scheduler, ReduceLROnPlateau)
        intervals = ("epoch",) if self._follows_a_figure else ("step", "epoch")
        interval = intervals[0] if interval is None else interval
        self.interval = checks.one_of("Model", "scheduler_interval", interval, intervals)

    @property
    def by_step(self) -> LRScheduler | None:
        return self.scheduler if self.interval == "step" else None

    def settings(self) -> dict[str, str]:
        return {"scheduler": f"{type(self.scheduler).__name__}, by {self.interval}"}

    def on_train_begin(self, run_context: Any) -> None:
        if not self._follows_a_figure:
            return
        params = run_context.original_args()
        metrics = [each for each in run_context.run._reserved[1:] if each != "loss"]
        if params.valid_dataset is None or (self.scheduler.mode == "max" and len(metrics) != 1):
            raise ValueError(
                "Model: ReduceLROnPlateau needs a validation. It follows the validation's loss, "
                "or with mode='max' the Model's one metric."
            )
        self._figure = metrics[0] if self.scheduler.mode == "max" else "eval_loss"

    def on_train_step_end(self, run_context: Any) -> None:
        # As with labkit's own schedules, a step that has overflowed does not count.
        if self.interval == "step" and not run_context.writer.latest[2]:
            self.scheduler.step()

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        results = run_context.original_args().eval_results
        if self._follows_a_figure and self._figure in results:
            self.scheduler.step(results[self._figure])
        elif self.interval == "epoch" and not self._follows_a_figure:
            self.scheduler.step()
