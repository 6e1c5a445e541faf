"""One pass of evaluation."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from labkit.core.cell import Cell
from labkit.runtime import checks
from labkit.train.callbacks import Listeners, RunContext
from labkit.train.feeds import Feed, as_feed, rows_in
from labkit.train.history import VALIDATION_LOSS, loss_of
from labkit.train.levels import Level, applied
from labkit.train.metrics import Loss, Metric


@dataclasses.dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]
    mean_loss: float | None  # Over rows, so that a short last batch counts for less.
    is_whole: bool  # False if a callback stopped the pass before its last batch.

    def for_callbacks(self) -> dict[str, Any]:
        return self.metrics | ({} if self.mean_loss is None else {"eval_loss": self.mean_loss})

    def for_history(self) -> dict[str, Any]:
        if self.mean_loss is None:
            return self.metrics
        others = {name: value for name, value in self.metrics.items() if name != "loss"}
        return {VALIDATION_LOSS: self.mean_loss} | others


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """A network, its metrics, and where in its output (loss, prediction, label) stand."""

    network: Cell
    metrics: dict[str, Metric]
    indexes: Sequence[int] | None
    level: Level | None

    def run(
        self,
        feed: Feed,
        listeners: Listeners,
        context: RunContext,
        is_abandoned: Callable[[], bool],
    ) -> Evaluation | None:
        """Evaluate with training off. Return None if the pass was abandoned part of the way."""
        params = context.original_args()
        self.network.set_train(False)
        for metric in self.metrics.values():
            metric.clear()
        listeners.notify("begin", context)
        listeners.notify("epoch_begin", context)
        loss_sum, rows, is_whole = 0.0, 0, True
        for batch in feed.batches(0):
            params.cur_step_num += 1
            params.valid_dataset_element = batch
            listeners.notify("step_begin", context)
            with applied(self.level):
                params.net_outputs = outputs = self.network(*batch)
            outputs = outputs if isinstance(outputs, tuple) else (outputs,)
            self._update_metrics(outputs)
            if self.indexes is not None:
                size = rows_in(batch)
                loss_sum += float(loss_of(outputs[self.indexes[0]])) * size
                rows += size
            listeners.notify("step_end", context)
            if is_abandoned():
                return None
            if context.get_stop_requested():
                is_whole = params.cur_step_num == feed.steps
                break
        if not params.cur_step_num:
            raise ValueError(
                "The evaluation data gave no batches; an iterator can be read only once."
            )
        params.metrics = {name: metric.eval() for name, metric in self.metrics.items()}
        listeners.notify("epoch_end", context)
        listeners.notify("end", context)
        return Evaluation(dict(params.metrics), loss_sum / rows if rows else None, is_whole)

    def _update_metrics(self, outputs: tuple[Any, ...]) -> None:
        if self.indexes is None:
            for metric in self.metrics.values():
                metric.update(*outputs)
            return
        if max(self.indexes) >= len(outputs):
            raise ValueError(
                f"Model: 'eval_indexes' is {list(self.indexes)}, but the evaluation network "
                f"returned {len(outputs)} output(s)."
            )
        loss, prediction, label = (outputs[index] for index in self.indexes)
        for metric in self.metrics.values():
            metric.update(*([loss] if isinstance(metric, Loss) else [prediction, label]))


def read_indexes(indexes: Any) -> tuple[int, ...] | None:
    if indexes is None:
        return None
    if not (isinstance(indexes, list | tuple) and len(indexes) == 3):
        raise ValueError(checks.complaint("Model", "eval_indexes", "three ints", indexes))
    return checks.int_tuple("Model", "eval_indexes", indexes, 3, 0)


def evaluation_feed(data: Any, network: Cell, batch_size: int | None) -> Feed:
    feed = as_feed("Model", "valid_dataset", data, network, batch_size, False)
    if feed.is_endless:
        raise ValueError("Model: 'valid_dataset' repeats without end. Leave out its repeat().")
    return feed


@contextlib.contextmanager
def modes_kept(network: Cell) -> Iterator[None]:
    """Afterwards put each part back in training mode, or out of it, as it was."""
    modes = {cell._module_that_runs: cell.training for _, cell in network.cells_and_names()}
    try:
        yield
    finally:
        for cell, mode in modes.items():
            cell.training = mode
