"""The training loop: epochs, steps, and the callbacks between them."""

import contextlib
import itertools
from collections.abc import Callable, Generator, Iterator
from typing import Any

from labkit.core.cell import Cell
from labkit.train.callbacks import Callback, Listeners
from labkit.train.feeds import Feed, rows_in
from labkit.train.idleness import warn_if_stuck_in_overflow
from labkit.train.interrupts import deferred_interrupt
from labkit.train.run import TrainingRun
from labkit.train.schedule import Schedule


class TrainingLoop:
    def __init__(
        self,
        step: Cell,
        feed: Feed,
        schedule: Schedule,
        run: TrainingRun,
        callbacks: list[Callback],
        validate: Callable[[int], None],
    ) -> None:
        self._step = step
        self._feed = feed
        self._schedule = schedule
        self._run = run
        self._callbacks = callbacks
        self._validate = validate
        self._has_warned = False
        self._everyone = Listeners(callbacks, "train")
        once = schedule.reports_once_per_epoch
        self._each_step = Listeners(
            [c for c in callbacks if c._hears_every_step or not once], "train"
        )
        self._each_sink = Listeners(
            [c for c in callbacks if once and not c._hears_every_step], "train"
        )

    def run(self) -> None:
        run = self._run
        with deferred_interrupt(run.interrupt), contextlib.ExitStack() as stack:
            stack.callback(run.set_multiplier, 1.0)
            for callback in self._callbacks:
                stack.enter_context(callback)
            passes = stack.enter_context(contextlib.closing(self._epochs_of_batches()))
            self._everyone.notify("begin", run)
            for epoch, batches in zip(self._schedule.epochs, passes, strict=False):
                if run.get_stop_requested():
                    break
                self._run_epoch(epoch, batches)
            self._everyone.notify("end", run)

    def _epochs_of_batches(self) -> Generator[Iterator[list[Any]], None, None]:
        """Yield each epoch's batches, and close each pass so that its workers end."""
        first = self._schedule.epochs.start - 1 + self._schedule.history_offset
        size = self._schedule.sink_size or (self._feed.steps if self._feed.is_endless else None)
        if size is None:
            for number in itertools.count(first):
                with contextlib.closing(self._one_pass(number)) as batches:
                    yield batches
        with contextlib.closing(self._endless_passes(first)) as batches:
            while True:
                yield itertools.islice(batches, size)

    def _endless_passes(self, first: int) -> Generator[list[Any], None, None]:
        for number in itertools.count(first):
            yield from self._one_pass(number)

    def _one_pass(self, number: int) -> Generator[list[Any], None, None]:
        batches = self._feed.batches(number)
        if (first := next(batches, None)) is None:
            raise ValueError(
                "The training data gave no batches in this epoch. It must start again on each pass."
            )
        yield first
        yield from batches

    def _run_epoch(self, epoch: int, batches: Iterator[list[Any]]) -> None:
        run, params = self._run, self._run.original_args()
        params.cur_epoch_num = epoch
        params.metrics = params.eval_results = {}
        self._everyone.notify("epoch_begin", run)
        self._step.set_train()
        self._each_sink.notify("step_begin", run)
        for batch in batches:
            if run.batch_size is None:
                run.batch_size = rows_in(batch)
            params.cur_step_num += 1
            params.train_dataset_element = batch
            self._each_step.notify("step_begin", run)
            params.net_outputs = outputs = self._take_step(batch)
            run.record_step(epoch + self._schedule.history_offset, outputs)
            self._each_step.notify("step_end", run)
            if run.get_stop_requested():
                break
        self._each_sink.notify("step_end", run)
        self._has_warned = self._has_warned or warn_if_stuck_in_overflow(run)
        if not run.get_stop_requested():
            self._validate(epoch)
        self._everyone.notify("epoch_end", run)

    def _take_step(self, batch: list[Any]) -> Any:
        try:
            return self._step(*batch)
        except Exception as error:
            if self._feed.advice and not self._run.steps_done:
                error.add_note(self._feed.advice)
            raise
