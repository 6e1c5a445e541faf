"""The callback that shows a run to a monitor. Each run has one, unless it has an inspector."""

import contextlib
from collections.abc import Sequence
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.dataset.dataset import Dataset
from labkit.diagnostics.facts import Setup
from labkit.diagnostics.layers import LayerMap, NoLayersError
from labkit.diagnostics.monitor import Monitor
from labkit.diagnostics.rows.batches import Rows
from labkit.optim.updater import Updater, outermost
from labkit.runs.writer import RunWriter
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.data import feeds
from labkit.train.data.batch import Batch

QUICK_CHECKS = "The check of this run"


class Checks(Callback):
    _hears_every_step, _is_rewound = True, False
    _monitor: Monitor | None = None  # During a run.
    _skips_on_device = False

    def on_train_begin(self, run_context: RunContext) -> None:
        context: Any = run_context
        params = context.original_args()
        source, steps = source_of(params.train_dataset), context.epochs.steps_in_pass
        self._skips_on_device = context.guard.skips_on_device
        self._start(params.network, context.step.optimizers, context.writer, source, steps)

    def on_train_step_begin(self, run_context: Any) -> None:
        if self._monitor is not None:
            self._monitor.begin_step(rows_of(run_context.batch))

    def on_train_step_end(self, run_context: RunContext) -> None:
        if self._monitor is not None:
            self._monitor.end_step()

    def on_eval_step_begin(self, run_context: RunContext) -> None:
        if self._monitor is not None:
            self._monitor.begin_validation_step(*rows_of(run_context.original_args()["_batch"]))

    def on_eval_step_end(self, run_context: RunContext) -> None:
        if self._monitor is not None:
            self._monitor.end_validation_step()

    def on_eval_end(self, run_context: RunContext) -> None:
        if self._monitor is not None:
            self._monitor.end_validation()

    def __exit__(self, *exception: object) -> None:
        self._finish()

    def _start(
        self,
        network: Cell,
        optimizers: Sequence[Updater],
        writer: RunWriter,
        source: str = "loop",
        steps_in_pass: int | None = None,
    ) -> Monitor | None:
        with contextlib.suppress(NoLayersError):
            layers = LayerMap(QUICK_CHECKS, network, None)
            setup = setup_of(layers, optimizers, source)
            self._monitor = Monitor(QUICK_CHECKS, layers, optimizers, writer, setup, steps_in_pass)
        return self._monitor

    def _finish(self) -> None:
        monitor, self._monitor = self._monitor, None
        if monitor is not None:
            monitor.close()


def rows_of(batch: Batch) -> list[Rows]:
    return [
        Rows(each.columns, each.has_label, None if each.is_secret else each.find_ids)
        for each in batch.parts or (batch,)
    ]


def source_of(data: object) -> str:
    if feeds.are_arrays(data):
        return "arrays"
    if isinstance(data, torch.utils.data.DataLoader):
        return "loader"
    return "dataset" if isinstance(data, Dataset) else "batches"


def setup_of(layers: LayerMap, optimizers: Sequence[Updater], source: str, **more: bool) -> Setup:
    is_torch = not isinstance(next(iter(layers.modules.values()))[1], Cell)
    return Setup(is_torch, source, len(outermost(optimizers)), **more)
