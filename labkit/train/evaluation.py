"""One pass of evaluation."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from labkit.core.cell import Cell
from labkit.runtime import checks
from labkit.train.callbacks import Listeners, RunContext
from labkit.train.feeds import Feed, as_feed
from labkit.train.history import VALIDATION_LOSS, loss_of
from labkit.train.levels import Level, applied
from labkit.train.metrics.basic import Loss, Metric
from labkit.train.together.pooling import Ending, Part, pool_for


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
        is_validation: bool = False,
    ) -> Evaluation | None:
        """Evaluate with training off. Return None if the pass was abandoned part of the way."""
        params = context.original_args()
        self.network.set_train(False)
        for metric in self.metrics.values():
            metric.clear()
        listeners.notify("begin", context)
        listeners.notify("epoch_begin", context)
        pool = pool_for(feed, self.network, self.indexes, is_validation)
        params["_is_pooled"] = pool.is_shared
        losses: list[tuple[float, int]] = []  # With their rows.
        for batch in pool.batches():
            params.cur_step_num += 1
            params.valid_dataset_element = batch
            listeners.notify("step_begin", context)
            with applied(self.level):
                params.net_outputs = outputs = self.network(*batch)
            outputs = outputs if isinstance(outputs, tuple) else (outputs,)
            losses += map(self._take_in, pool.parts(outputs, batch))
            listeners.notify("step_end", context)
            if is_abandoned():
                pool.ending = Ending.ABANDONED
                break
            if context.get_stop_requested():
                if params.cur_step_num != feed.steps:
                    pool.ending = max(pool.ending, Ending.STOPPED)
                break
        losses += map(self._take_in, pool.rest())
        if pool.ending is Ending.ABANDONED:
            return None
        if not losses:
            raise ValueError(
                "The evaluation data gave no batches; an iterator can be read only once."
            )
        params.metrics = {name: metric.eval() for name, metric in self.metrics.items()}
        listeners.notify("epoch_end", context)
        listeners.notify("end", context)
        rows = 0 if self.indexes is None else sum(size for _, size in losses)
        mean_loss = sum(loss * size for loss, size in losses) / rows if rows else None
        return Evaluation(dict(params.metrics), mean_loss, pool.ending is Ending.WHOLE)

    def _take_in(self, part: Part) -> tuple[float, int]:
        self._update_metrics(part.outputs)
        loss = 0.0 if self.indexes is None else float(loss_of(part.outputs[self.indexes[0]]))
        return loss, part.rows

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
