"""Callbacks that report on a run."""

import math
import time
from typing import Any

from labkit.runtime import checks
from labkit.runtime.settings import is_served
from labkit.runtime.strict_arguments import check_arguments
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.context import TrainContext
from labkit.train.step.outputs import loss_of


class LossMonitor(Callback):
    """Print the loss every `per_print_times` steps (0: never), and each validation's results.

    A loss that is NaN or infinite raises ValueError.
    """

    def __init__(self, per_print_times: int = 1) -> None:
        check_arguments("LossMonitor", {"per_print_times": per_print_times})
        self._per_print_times = checks.integer("LossMonitor", "per_print_times", per_print_times, 0)
        self._printed_at = self._epoch_began_at = 0

    def on_train_begin(self, run_context: RunContext) -> None:
        self._printed_at = run_context.original_args().cur_step_num
        self.begin(run_context)

    def on_train_epoch_begin(self, run_context: RunContext) -> None:
        self._epoch_began_at = run_context.original_args().cur_step_num
        self.epoch_begin(run_context)

    def step_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        if run.get("mode", "train") != "train":
            return
        loss = float(loss_of(run.net_outputs))
        place = f"epoch: {run.cur_epoch_num} step: {run.cur_step_num - self._epoch_began_at}"
        is_explained = isinstance(run_context, TrainContext) and run_context.guard.will_stop()
        if not math.isfinite(loss) and not is_explained:
            raise ValueError(
                f"{place}: the loss is {loss}, so training stops. Try a lower learning rate, and "
                "check the data for NaN."
            )
        every = self._per_print_times
        if every and run.cur_step_num // every > self._printed_at // every:
            self._printed_at = run.cur_step_num
            print(f"{place}, loss is {loss:.7g}", flush=True)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        if run.metrics:
            print(f"Eval result: epoch {run.cur_epoch_num}, metrics: {run.metrics}", flush=True)
        self.epoch_end(run_context)


class TimeMonitor(Callback):
    """Print each epoch's time, and its time for each step.

    Args:
        data_size: Accepted; as in MindSpore, the run's own count of steps takes precedence.
        data_time: Also print how long a training step has waited for its batch, on average.
    """

    def __init__(self, data_size: int | None = None, data_time: bool = False) -> None:
        if data_size is not None and not is_served():  # MindSpore never looks at it.
            checks.integer("TimeMonitor", "data_size", data_size, 1)
        self.data_size, self.epoch_time = data_size, time.time()
        self.data_time = checks.boolean("TimeMonitor", "data_time", data_time)
        self.data_time_sum = self._waits_since = 0.0
        if data_time:  # Otherwise the loop need not call it at each step.
            vars(self).update(
                on_train_step_begin=self._end_wait, on_train_step_end=self._begin_wait
            )

    def _end_wait(self, run_context: RunContext) -> None:
        self.data_time_sum += time.perf_counter() - self._waits_since
        type(self).on_train_step_begin(self, run_context)

    def _begin_wait(self, run_context: RunContext) -> None:
        type(self).on_train_step_end(self, run_context)
        self._waits_since = time.perf_counter()

    def epoch_begin(self, run_context: RunContext) -> None:
        self.epoch_time = time.time()  # For subclasses.
        self._began = time.perf_counter(), run_context.original_args().cur_step_num
        self.data_time_sum, self._waits_since = 0.0, self._began[0]

    def epoch_end(self, run_context: RunContext) -> None:
        run = run_context.original_args()
        milliseconds = 1000 * (time.perf_counter() - self._began[0])
        steps = max(1, run.cur_step_num - self._began[1])
        mode = run.get("mode", "train")
        line = f"{mode.title()} epoch time: {milliseconds:.3f} ms, "
        line += f"per step time: {milliseconds / steps:.3f} ms"
        if getattr(self, "data_time", False) and mode == "train":  # A subclass may skip __init__.
            line += f" (data time: {1000 * self.data_time_sum / steps:.3f} ms)"
        print(line, flush=True)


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
