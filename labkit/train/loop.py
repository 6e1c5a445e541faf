"""The training loop: epochs, steps, and the callbacks between them."""

import contextlib
import functools
import math
import warnings
from collections.abc import Callable
from typing import Any

from labkit.core.cell import Cell
from labkit.core.tensor import Tensor
from labkit.runtime.interrupts import deferred_interrupt
from labkit.runtime.settings import is_served
from labkit.train.callbacks.attachments import followed_by
from labkit.train.callbacks.base import Callback, Listeners
from labkit.train.checkpoints.saved_run import SavedRun
from labkit.train.checkpoints.settings import note_schedulers
from labkit.train.course import is_users
from labkit.train.data.epochs import Passes
from labkit.train.data.feeds import Feed, rows_in
from labkit.train.data.position import generator_states
from labkit.train.memory import freed_if_exhausted
from labkit.train.replay.stepper import Stepper
from labkit.train.run import TrainingRun
from labkit.train.schedule import Schedule
from labkit.train.stalls import check_overflows
from labkit.train.step.accumulation import arguments_of


class TrainingLoop:
    def __init__(
        self,
        feed: Feed,
        schedule: Schedule,
        run: TrainingRun,
        callbacks: list[Callback],
        validate: Callable[[int], None],
        check_weights: Callable[[], None],
    ) -> None:
        self._step: Cell = run.original_args().train_network
        self.stepper = Stepper(self._step, run)
        self._feed = feed
        self._schedule = schedule
        self._run = run
        self._callbacks = callbacks
        self._validate, self._check_weights = validate, check_weights
        self._has_warned = False
        self._has_users_callbacks = any(map(is_users, callbacks))
        self._has_rate_lists = run.rates_left() < math.inf and not is_served()
        listeners = functools.partial(Listeners, phase="train", wrap=run.course.observing)
        once = schedule.reports_once_per_epoch
        self._everyone = listeners(callbacks)
        self._each_step = listeners([c for c in callbacks if c._hears_every_step or not once])
        self._each_sink = listeners([c for c in callbacks if once and not c._hears_every_step])

    def run(self, saved: SavedRun | None = None) -> None:
        run, schedule, position = self._run, self._schedule, self._run.position
        size = schedule.sink_size or (self._feed.steps if self._feed.is_endless else None)
        first = schedule.epochs.start if saved is None else position.epoch + position.is_epoch_over
        if saved is None:
            position.pass_number = first - 1 + run.history_offset
        with deferred_interrupt(run.interrupt), contextlib.ExitStack() as stack:
            stack.enter_context(followed_by(None))
            stack.callback(run.set_multiplier, 1.0)
            for callback in self._callbacks:
                stack.enter_context(callback)
            if run.guard is not None:
                stack.enter_context(run.guard.watching())
                stack.callback(run.guard.restore_statistics)
            passes = stack.enter_context(contextlib.closing(Passes(self._feed, size, position)))
            self._everyone.notify("begin", run)
            if self._has_users_callbacks:
                note_schedulers(run)  # One may have been made in `begin`.
            if saved is not None:
                self._take_up(saved, passes)
            self._check_rate_lists()
            for epoch in range(first, schedule.epochs.stop):
                if epoch > position.epoch:
                    if run.is_stopping() or self._stops_for_lack_of_rates():
                        break
                    position.epoch, position.steps_in_epoch = epoch, 0
                    self._begin_epoch()
                with freed_if_exhausted():
                    self._finish_epoch(passes)
            for callback in self._callbacks:
                callback._before_ending(run)
            self._everyone.notify("end", run)

    def _check_rate_lists(self) -> None:
        run = self._run
        if not self._has_rate_lists or run.get_stop_requested():
            return
        needed = 1 if run.total_steps is None else run.total_steps - run.steps_resumed
        if (left := run.rates_left()) < needed:
            raise ValueError(
                f"Model: the learning-rate list has {max(left, 0):,.0f} entries left, but this run "
                f"needs {needed:,}{' or more' * (run.total_steps is None)}. It needs one for each "
                "step, not for each epoch. Make the list longer, or train for fewer epochs."
            )

    def _stops_for_lack_of_rates(self) -> bool:
        """Only a run of unknown length gets this far."""
        if not self._has_rate_lists or self._run.rates_left(1) > 0:
            return False
        warnings.warn(
            f"Training has stopped after {self._run.steps_done:,} steps, at the end of the "
            "learning-rate list.",
            stacklevel=2,
        )
        self._run.request_stop()
        return True

    def _take_up(self, saved: SavedRun, passes: Passes) -> None:
        """Callbacks hear a broken epoch begin again, and then all is put as it was saved."""
        run, params = self._run, self._run.original_args()
        if not run.position.is_epoch_over:
            params.cur_step_num = saved.step - run.position.steps_in_epoch
            self._begin_epoch()
            params.cur_step_num = saved.step
        params.train_dataset_element = passes.find_the_place()
        params.net_outputs = Tensor(run.log.last("loss"))
        saved.finish(run, params.train_dataset_element)

    def _begin_epoch(self) -> None:
        run, params = self._run, self._run.original_args()
        params.cur_epoch_num, run.position.is_epoch_over = run.position.epoch, False
        params.metrics = params.eval_results = {}
        self._everyone.notify("epoch_begin", run)
        if self._has_users_callbacks:
            self._check_weights()
            run.course.note(run.hyperparameters, len(run.log))
        self._step.set_train()
        self._each_sink.notify("step_begin", run)

    def _finish_epoch(self, passes: Passes) -> None:
        run, position = self._run, self._run.position
        steps_before = position.steps_in_epoch
        for batch in passes.rest_of_epoch():
            if self._stops_for_lack_of_rates():
                position.steps_in_pass -= 1  # A resumed run is to take this batch.
                break
            self._run_step(batch)
            if run.is_stopping():
                break
        if run.guard is not None:
            run.guard.raise_if_failed(is_last=True)
        if position.steps_in_epoch > steps_before:
            self._each_sink.notify("step_end", run)
        run.after_last_step()
        self._has_warned = self._has_warned or check_overflows(run)
        run.before_validation = run.log.snapshot(), generator_states(self._feed.generators)
        if not run.is_stopping():
            self._validate(position.epoch)
        for callback in self._callbacks if run.is_stopping() else ():
            callback._before_stopping(run)
        run.before_validation, position.is_epoch_over = None, True
        self._everyone.notify("epoch_end", run)

    def _run_step(self, batch: list[Any]) -> None:
        run, params, position = self._run, self._run.original_args(), self._run.position
        if run.batch_size is None:
            run.batch_size = rows_in(batch)
        params.cur_step_num += 1
        position.steps_in_epoch += 1
        params.train_dataset_element = batch
        self._each_step.notify("step_begin", run)
        if run.guard is not None:
            run.guard.before_step((position.epoch, position.steps_in_epoch), batch)
        params.net_outputs = outputs = self._take_step(batch)
        run.record_step(position.epoch + run.history_offset, outputs)
        if run.guard is not None:
            run.guard.after_step(run.overflowed)
        self._each_step.notify("step_end", run)
        if run.guard is not None:
            run.guard.raise_if_failed()

    def _take_step(self, batch: list[Any]) -> Any:
        try:
            return self.stepper(*arguments_of(batch))
        except Exception as error:
            if self._feed.advice and not self._run.steps_done:
                error.add_note(self._feed.advice)
            if isinstance(error, TypeError) and len(batch) > 2 and not self._run.steps_done:
                error.add_note(
                    f"A batch has {len(batch)} columns, and each is an argument, with the label "
                    "last. A dataset's project() drops columns, and its map() can join them."
                )
            raise
