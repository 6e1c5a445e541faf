"""Passing the events of labkit's loop on to Paddle-style callbacks."""

import math
from typing import Any

import numpy as np

from labkit.hapi.callbacks import Callback, Logs, Printer
from labkit.hapi.core import Core, Outcome
from labkit.hapi.data import FirstBatches
from labkit.runs.view import View
from labkit.runtime import barrier, checks
from labkit.runtime.checks import as_list
from labkit.runtime.dtypes import Array
from labkit.train.callbacks import base as native
from labkit.train.callbacks.base import RunContext
from labkit.train.step.outputs import loss_of


class Audience:
    """The callbacks of one call: Paddle's kind to tell, and labkit's to hand on."""

    def __init__(self, owner: str, callbacks: Any, verbose: int, log_freq: int) -> None:
        self.own: list[Callback] = []
        self.native: list[native.Callback | View] = []
        self._verbose = checks.integer(owner, "verbose", verbose, 0, 2)
        checks.integer(owner, "log_freq", log_freq, 1)
        if verbose:
            self.own.append(Printer(log_freq if verbose == 2 else None))
        for each in as_list(callbacks):
            if isinstance(each, native.Callback | View):
                self.native.append(each)
            else:
                expected = "a hapi.Callback or a labkit.Callback, or a list of them"
                self.own.append(checks.instance(owner, "callbacks", each, Callback, expected))

    def introduce(self, model: Any, core: Core, **facts: Any) -> None:
        self.model = model
        self.names = ["loss"] * (core._loss_fn is not None) + core.metrics.names
        params = {"batch_size": None, "epochs": None, "steps": None, **facts}
        for each in self.own:
            each.set_model(model)
            each.set_params({**params, "verbose": self._verbose, "metrics": self.names})

    def tell(self, event: str, *args: Any) -> None:
        for each in self.own:
            getattr(each, f"on_{event}")(*args)


class EvaluationRelay(native.Callback):
    """`logs` has the mean loss over the rows so far, and the metrics."""

    def __init__(self, core: Core, audience: Audience) -> None:
        self._core, self._audience = core, audience
        self.logs: Logs = {}

    def on_eval_begin(self, run_context: RunContext) -> None:
        self._sums: Array = np.zeros(1)
        self._weight, self._step = 0.0, 0
        self.logs = {}
        steps = run_context.original_args().batch_num
        self._audience.tell("eval_begin", {"steps": steps, "metrics": self._audience.names})

    def on_eval_step_begin(self, run_context: RunContext) -> None:
        self._audience.tell("eval_batch_begin", self._step, self.logs)

    def on_eval_step_end(self, run_context: RunContext) -> None:
        outcome = self._core.evaluated.take()
        self.logs = {"step": self._step, "batch_size": outcome.rows}
        if outcome.losses:
            how = run_context.original_args()._reduction
            if weight := float(how.denominator):
                self._sums = self._sums + (1 if how.is_sum else weight) * np.array(_means(outcome))
                self._weight += weight
            self.logs["loss"] = (self._sums / (self._weight or math.nan)).tolist()
        if self._audience.own:
            self.logs |= self._core.metrics.figures()
        self._audience.tell("eval_batch_end", self._step, self.logs)
        self._step += 1

    def on_eval_end(self, run_context: RunContext) -> None:
        if run_context.original_args().get("_is_pooled"):
            own = (self._sums, self._weight) if "loss" in self.logs else None
            if parts := list(filter(None, barrier.exchange("summing its losses", own))):
                sums, rows = zip(*parts, strict=True)
                self.logs["loss"] = (np.sum(sums, axis=0) / sum(rows)).tolist()
        self.logs = self.logs | run_context.original_args().metrics
        self._core.metrics.reset()
        self._audience.tell("eval_end", self.logs)


class TrainingRelay(EvaluationRelay):
    """A step of the loop is an update, which may be of several batches; each is told of."""

    def __init__(
        self, core: Core, audience: Audience, outcomes: list[Outcome], limit: FirstBatches | None
    ) -> None:
        super().__init__(core, audience)
        self._outcomes, self._limit = outcomes, limit
        self._epoch: int | None = None  # Until its end has been told.
        self._latest: Logs = {}

    def on_train_begin(self, run_context: RunContext) -> None:
        self._audience.tell("train_begin", {})

    def on_train_epoch_begin(self, run_context: RunContext) -> None:
        self._epoch, self._batch = run_context.original_args().cur_epoch_num - 1, 0
        self._core.metrics.reset()
        self._audience.tell("epoch_begin", self._epoch, {})

    def on_train_step_begin(self, run_context: RunContext) -> None:
        self._outcomes.clear()
        self._audience.tell("train_batch_begin", self._batch, self._latest)

    def on_train_step_end(self, run_context: RunContext) -> None:
        if not self._audience.own:  # Then nothing is read back from the device.
            return
        for position, outcome in enumerate(self._outcomes):
            if position:
                self._audience.tell("train_batch_begin", self._batch, self._latest)
            self._core.metrics.update(outcome.outputs, outcome.labels)
            self._latest = {"step": self._batch, "batch_size": outcome.rows}
            self._latest |= {"loss": _means(outcome), **self._core.metrics.figures()}
            self._audience.tell("train_batch_end", self._batch, self._latest)
            self._batch += 1

    def on_eval_begin(self, run_context: RunContext) -> None:
        self._end_epoch()  # Paddle's epoch ends before its evaluation.
        super().on_eval_begin(run_context)

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        self._end_epoch()
        if self._audience.model.stop_training or (self._limit and not self._limit.left):
            run_context.request_stop()

    def on_train_end(self, run_context: RunContext) -> None:
        self._audience.tell("train_end", self._latest)

    def _end_epoch(self) -> None:
        epoch, self._epoch = self._epoch, None
        if epoch is not None:
            self._core.metrics.reset()
            self._audience.tell("epoch_end", epoch, self._latest)


def _means(outcome: Outcome) -> list[float]:
    return [float(loss_of(loss)) for loss in outcome.losses]
