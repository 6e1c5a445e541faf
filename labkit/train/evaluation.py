"""Running a network with training off: to evaluate it, or to predict."""

import collections
import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from labkit.core.cell import Cell
from labkit.core.modes import modes_kept
from labkit.core.tensor import Tensor, wrap
from labkit.diagnostics.passes.origins import first_bad_input
from labkit.kernels.bounds import checking, in_a_hurry
from labkit.runs.history import VALIDATION_LOSS
from labkit.runs.writer import RunWriter
from labkit.runtime.devices import Arriving, Readout, is_gpu
from labkit.runtime.pitfalls import refuse
from labkit.runtime.settings import compute_device, is_served
from labkit.train.callbacks.base import (
    Callback,
    Listeners,
    RunContext,
    as_callbacks,
    hears_steps,
    is_users,
    new_params,
)
from labkit.train.data import feeds
from labkit.train.data.arguments import Receiver
from labkit.train.data.batch import Batch, rows_in
from labkit.train.data.labels import task_of
from labkit.train.distributed.pool import Ending, Part, pool_for
from labkit.train.memory import freed_if_exhausted
from labkit.train.metrics.basic import BuiltInMetric, Loss, Metric
from labkit.train.step.levels import Level, applied
from labkit.train.step.loss_cells import as_given
from labkit.train.step.outputs import logits_in, loss_in, loss_of
from labkit.train.step.own_loss import OwnLossEvalCell
from labkit.train.step.reductions import Reduction, Reductions, mean_over


@dataclasses.dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, Any]
    mean_loss: float | None  # As of one batch of all the rows.
    is_whole: bool  # False if a callback stopped the pass before its last batch.

    def for_callbacks(self) -> dict[str, Any]:
        return self.metrics | ({} if self.mean_loss is None else {"eval_loss": self.mean_loss})

    def for_history(self) -> dict[str, Any]:
        if self.mean_loss is None:
            return self.metrics
        others = {name: value for name, value in self.metrics.items() if name != "loss"}
        return {VALIDATION_LOSS: self.mean_loss} | others


@dataclasses.dataclass(frozen=True)
class _Evaluated:
    """A batch whose results are on their way to the host."""

    batch: list[Any]
    position: int
    output: Any
    reduction: Reduction | None  # None without a loss.
    readout: Readout  # Any loss and its denominator, and then the doubts.
    sent: list[int]  # Which of the outputs are arriving.
    arriving: Arriving

    def part(self) -> Part:
        outputs = list(self.output) if isinstance(self.output, tuple) else [self.output]
        for at, data in zip(self.sent, self.arriving.tensors(), strict=True):
            outputs[at] = wrap(data)
        losses = []
        if self.reduction is not None:
            loss, denominator = map(float, self.readout.numbers()[:2])
            losses.append((loss, self.reduction._replace(denominator=denominator)))
        return Part(tuple(outputs), rows_in(self.batch), losses)

    def has_failed_a_check(self) -> bool:
        return any(self.readout.numbers()[0 if self.reduction is None else 2 :])


@dataclasses.dataclass(frozen=True)
class Evaluator:
    """A network, its metrics, and where in its output (loss, prediction, label) stand."""

    network: Cell
    metrics: dict[str, Metric]
    indexes: Sequence[int] | None
    level: Level | None
    facts: dict[str, Any]  # The Model's parts, as callbacks see them.

    def evaluate(self, data: Any, callbacks: Any, batch_size: int | None) -> Evaluation:
        listed = as_callbacks("Model", callbacks)
        feeds.check_batch_size_is_used("Model", batch_size, data)
        with freed_if_exhausted(), contextlib.ExitStack() as stack:
            feed = self.feed_of(data, batch_size)
            context = self.new_context(listed, data, feed)
            for callback in listed:
                stack.enter_context(callback)
            result = self.run(feed, Listeners(listed, "eval"), context, lambda: False)
        assert result is not None
        return result

    def feed_of(self, data: Any, batch_size: int | None) -> feeds.Feed:
        feed = feeds.as_feed(
            "Model", "valid_dataset", data, Receiver(self.network), batch_size, False
        )
        if feed.is_endless:
            raise ValueError("Model: 'valid_dataset' repeats without end. Leave out its repeat().")
        return feed

    def new_context(self, callbacks: list[Callback], data: Any, feed: feeds.Feed) -> RunContext:
        params = new_params(self.facts, "eval", list_callback=callbacks, valid_dataset=data)
        params.update(epoch_num=1, cur_epoch_num=1, batch_num=feed.steps, dataset_sink_mode=False)
        return RunContext(params)

    def run(
        self,
        feed: feeds.Feed,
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
        self._tell_the_task(())
        listeners.notify("begin", context)
        listeners.notify("epoch_begin", context)
        pool = pool_for(feed, self.network, self.indexes, is_validation)
        params["_is_pooled"] = pool.is_shared
        losses: list[tuple[float, Reduction]] = []
        parts, rows, has_label = 0, 0, bool(Receiver(self.network).has_label)
        # A GPU works on the next batch while the metrics take in the last, if nobody can tell.
        is_late = is_gpu(compute_device()) and not pool.is_shared and self._can_lag(params)
        unread: collections.deque[_Evaluated] = collections.deque()

        def take_in(found: Iterable[Part]) -> None:
            nonlocal parts
            for part in found:
                self._update_metrics(part.outputs)
                losses.extend(part.losses)
                # The first batch tells: a short one may make a constant divisor look like its rows.
                if part.losses and losses[-1][1].is_sum != (is_sum := losses[0][1].is_sum):
                    losses[-1] = losses[-1][0], Reduction(part.rows, is_sum)
                parts += 1

        def read(done: _Evaluated) -> None:
            nonlocal rows
            own = done.part()
            if done.has_failed_a_check():
                with checking():
                    self._evaluated(done.batch, done.position, False)
            for loss, params._reduction in own.losses:
                if params._reduction.denominator and not math.isfinite(loss):
                    _name_bad_row(done.batch, None if pool.is_shared else feed, done.position, rows)
            rows += own.rows
            take_in(pool.parts(own, done.batch))

        for position, batch in enumerate(pool.batches()):
            params.cur_step_num += 1
            params.valid_dataset_element = batch
            params["_batch"] = Batch(
                batch, has_label, functools.partial(feed.source_rows, 0, position)
            )
            listeners.notify("step_begin", context)
            unread.append(self._evaluated(batch, position, is_late))
            params.net_outputs = unread[-1].output
            if not is_late:
                read(unread.popleft())
            listeners.notify("step_end", context)
            if len(unread) > 1:
                read(unread.popleft())
            if is_abandoned():
                pool.ending = Ending.ABANDONED
                break
            if context.get_stop_requested():
                if params.cur_step_num != feed.steps:
                    pool.ending = max(pool.ending, Ending.STOPPED)
                break
        if unread:
            read(unread.popleft())
        take_in(pool.rest())
        if pool.ending is Ending.ABANDONED:
            return None
        if not parts:
            raise ValueError(
                "The evaluation data gave no batches; an iterator can be read only once."
            )
        mean_loss = mean_over(losses)
        if losses and mean_loss is None and pool.ending is Ending.WHOLE:
            refuse("The loss ignores every label of the evaluation data, or gives it no weight.")
        params.metrics = {
            # MindSpore's `Loss` is the mean of the batches' losses, whatever their weights.
            name: mean_loss
            if type(metric) is Loss and losses and not is_served()
            else metric.eval()
            for name, metric in self.metrics.items()
        }
        listeners.notify("epoch_end", context)
        listeners.notify("end", context)
        return Evaluation(dict(params.metrics), mean_loss, pool.ending is Ending.WHOLE)

    def _can_lag(self, params: Any) -> bool:
        """A metric or a callback of the user's may count on each batch as it comes."""
        are_built_in = all(
            type(each).__module__.startswith("labkit.train.") for each in self.metrics.values()
        )
        return are_built_in and not any(map(_sees_each_batch, params.list_callback))

    def _evaluated(self, batch: list[Any], position: int, is_late: bool) -> _Evaluated:
        seen = Reductions(self.network, rows := rows_in(batch))
        watching = seen.watching() if self.indexes else contextlib.nullcontext()
        doubts: list[Any] = []
        with applied(self.level), watching, in_a_hurry(doubts.append):
            output = self.network(*batch)
        if seen.inner_losses:
            self._tell_the_task(seen.inner_losses)
        outputs, loss, how = output if isinstance(output, tuple) else (output,), None, None
        if self.indexes is not None:
            if max(self.indexes) >= len(outputs):
                raise ValueError(
                    f"Model: 'eval_indexes' is {list(self.indexes)}, but the evaluation network "
                    f"returned {len(outputs)} output(s)."
                )
            loss = loss_in(outputs[self.indexes[0]])
            how = seen.of(loss._data) if isinstance(loss, Tensor) else Reduction(rows)
        numbers = [] if how is None else [loss_of(loss), how.denominator]
        wanted = (self.indexes or range(len(outputs))) if is_late and self.metrics else ()
        sent = {at: outputs[at]._data for at in wanted if isinstance(outputs[at], Tensor)}
        readout, arriving = Readout([*numbers, *doubts]), Arriving(list(sent.values()))
        return _Evaluated(batch, position, output, how, readout, list(sent), arriving)

    def _tell_the_task(self, inner_losses: Collection[tuple[Any, int | None]]) -> None:
        task = task_of(as_given(vars(self.network).get("_loss_fn")), inner_losses)
        task = task._replace(has_classes_last=isinstance(self.network, OwnLossEvalCell))
        for metric in self.metrics.values():
            if isinstance(metric, BuiltInMetric) and not is_served():
                metric._task = task

    def _update_metrics(self, outputs: tuple[Any, ...]) -> None:
        if self.indexes is None:
            for metric in self.metrics.values():
                metric.update(*outputs)
            return
        loss, prediction, label = (outputs[index] for index in self.indexes)
        for metric in self.metrics.values():
            given = logits_in(prediction) if isinstance(metric, BuiltInMetric) else prediction
            metric.update(*([loss] if isinstance(metric, Loss) else [given, label]))


class Validation:
    """Evaluation between the epochs of a run."""

    def __init__(self, evaluator: Evaluator | None, data: Any, batch_size: int | None) -> None:
        if data is not None and evaluator is None:
            raise ValueError("Model: validation needs a 'loss_fn' or an 'eval_network'.")
        self._evaluator = evaluator
        self._feed = (
            None if data is None or evaluator is None else evaluator.feed_of(data, batch_size)
        )

    def run(self, training: RunContext, writer: RunWriter, unlisted: Sequence[Callback]) -> None:
        evaluator, feed, params = self._evaluator, self._feed, training.original_args()
        if evaluator is None or feed is None:
            return

        def is_abandoned() -> bool:
            writer.poll()
            return writer.controls.stop

        context = evaluator.new_context(params.list_callback, params.valid_dataset, feed)
        listeners = Listeners([*params.list_callback, *unlisted], "eval", plain_names=False)
        writer.set_status("validating")
        with modes_kept(params.train_network):
            result = evaluator.run(feed, listeners, context, is_abandoned, is_validation=True)
        writer.set_status("training")
        if context.get_stop_requested():
            training.request_stop()
        if result is not None and result.is_whole:
            params.metrics, params.eval_results = result.metrics, result.for_callbacks()
            writer.add_figures(result.for_history())


def _sees_each_batch(callback: Callback) -> bool:
    is_hapis = type(callback).__module__.startswith("labkit.hapi.")
    return (is_hapis or is_users(callback)) and hears_steps(callback, "eval")


def _name_bad_row(
    batch: list[Any], feed: feeds.Feed | None, position: int, rows_before: int
) -> None:
    """With finite inputs, a loss that is not finite is the model's own, and stands."""
    if (place := first_bad_input(batch)) is None:
        return
    in_source = None if feed is None else feed.source_rows(0, position)
    if in_source is not None and len(in_source) == rows_in(batch):
        row = f"row {in_source[place[0]]} of 'valid_dataset'"
    else:
        row = (
            f"row {rows_before + place[0]} of 'valid_dataset', counted in the order of its batches,"
        )
    refuse(f"Model: {row} holds NaN or infinity {place[1]}. Remove or fill such values.")
