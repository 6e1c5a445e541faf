"""The training loop: epochs, steps, and the callbacks between them."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, Protocol

from labkit.core import dialect
from labkit.core.modes import modes_kept
from labkit.core.tensor import Tensor
from labkit.kernels.bounds import checking
from labkit.runs import displays
from labkit.runs.events import Described
from labkit.runs.history import VALIDATION_LOSS
from labkit.runs.origin import origin_now
from labkit.runs.run import Run
from labkit.runs.writer import RunWriter
from labkit.runtime import checks
from labkit.runtime.allocator import all_freed_memory_kept
from labkit.runtime.interrupts import deferred_interrupt
from labkit.train.callbacks.attachments import followed_by
from labkit.train.callbacks.base import Callback, Listeners, is_users, new_params
from labkit.train.callbacks.checks import Checks
from labkit.train.callbacks.spending import Spending
from labkit.train.checkpoints import resume
from labkit.train.checkpoints.callback import with_savers
from labkit.train.checkpoints.settings import RunSettings
from labkit.train.class_weights import apply_class_weights
from labkit.train.context import TrainContext
from labkit.train.data import feeds
from labkit.train.data.arguments import Receiver
from labkit.train.data.batch import Batch, rows_in
from labkit.train.data.epochs import Epochs
from labkit.train.distributed.feeds import evened
from labkit.train.distributed.ranks import OneProcess, Ranks
from labkit.train.evaluation import Validation
from labkit.train.fit import Fit, Parts
from labkit.train.guard import Guard
from labkit.train.memory import freed_if_exhausted
from labkit.train.replay.stepper import Stepper
from labkit.train.rewinding.snapshots import Snapshots
from labkit.train.stalls import Stalls
from labkit.train.start import Start
from labkit.train.step.train_step import Step, StepResult


class Resumption(Protocol):
    def finish(self, last_batch: list[Any] | None) -> None:
        """Put back what the callbacks' `begin` may have changed."""


class TrainingLoop:
    """One call of `fit`. Making it checks the arguments, and starts all ranks alike."""

    _is_stopped_at_once = False  # While paused before its first step.

    def __init__(self, fit: Fit, model: Parts) -> None:
        course, facts, manager = model.course, model.facts, model.manager
        self._schedule, self._course, self._manager = fit.schedule, course, manager
        self._folder = resume.as_folder(fit.resume)
        self._callbacks = callbacks = with_savers(fit.callbacks, self._folder)
        self.views = displays.with_default(fit.views, fit.progress)
        self._step = step = Step(facts["train_network"])
        self._epochs = epochs = _epochs_of(fit, step)
        apply_class_weights(fit.class_weights, step.cell)
        course.left_out.check()
        self._guard = Guard(step, checks.boolean("Model", "stop_on_nan", fit.stop_on_nan))
        self._validation = Validation(model.evaluator, fit.valid_dataset, fit.batch_size)
        self.has_validation = fit.valid_dataset is not None
        course.data.learn("train_dataset", fit.train_dataset)
        course.data.check_held_out("valid_dataset", fit.valid_dataset)
        numbers = fit.schedule.epochs
        self._params = params = new_params(
            facts,
            "train",
            list_callback=callbacks,
            epoch_num=len(numbers),
            batch_num=epochs.steps,
            train_dataset=fit.train_dataset,
            valid_dataset=fit.valid_dataset,
            train_dataset_element=None,
            dataset_sink_mode=fit.schedule.sinks,
            cur_epoch_num=numbers.start,
        )
        given: dict[str, Any] = {"name": fit.name, "given": fit.settings, "origin": origin_now()}
        run = Run(model.summary(), course.run, epochs.steps_in(len(numbers)), numbers[-1], **given)
        self._validated = VALIDATION_LOSS, *(model.evaluator.metrics if model.evaluator else ())
        run._reserved = self._validated if self.has_validation else ()
        self.writer = writer = RunWriter(run, lambda factor: self._ranks.scale_rate(factor))
        may_be_saved = any(each._saves_the_run for each in callbacks)
        settings = RunSettings(step, model.summary, epochs.steps, may_be_saved)
        parts = writer, step, epochs, self._guard, course, settings
        self._context = context = TrainContext(params, *parts, manager)
        self._ranks = (Ranks if context.checkpointer.is_shared else OneProcess)(context)
        self._stalls = Stalls(step, writer)
        self.stepper = step.call = Stepper(step, self._guard, run.total_steps)
        self._has_users_callbacks = any(map(is_users, callbacks))
        self._snapshots = Snapshots(context, fit, manager)
        self._is_first_step = True
        has_checks = any(isinstance(each, Checks) for each in callbacks)
        self._own: list[Callback] = [] if has_checks else [Checks()]
        if step.private is not None:
            self._own.append(Spending(step.private.privacy, writer))
        self._report_to(callbacks, self._own)

    def _report_to(self, callbacks: list[Callback], unlisted: Sequence[Callback] = ()) -> None:
        listeners = functools.partial(Listeners, phase="train", wrap=self._course.observing)
        once = self._schedule.reports_once_per_epoch
        self._params.list_callback, self._unlisted = callbacks, unlisted
        callbacks = [*callbacks, *unlisted]
        self._everyone = listeners(callbacks)
        self._each_step = listeners([c for c in callbacks if c._hears_every_step or not once])
        self._each_sink = listeners([c for c in callbacks if once and not c._hears_every_step])

    def run(self) -> None:
        writer, context, params = self.writer, self._context, self._params
        before = context.state.capture("history_offset", "passes_before", "steps_undone")
        try:
            resumption = self._start()
        except BaseException:
            context.state.restore(before)
            raise
        with contextlib.ExitStack() as stack:
            stack.enter_context(all_freed_memory_kept())
            stack.callback(self._note_end)
            stack.enter_context(deferred_interrupt(writer.interrupt))
            stack.push(lambda kind, error, traceback: writer.close(error))
            stack.enter_context(self._stalls.checking(params.network, params.loss_fn is not None))
            stack.enter_context(followed_by(None))
            stack.callback(self._step.scale_rate, 1.0)
            for callback in (*self._callbacks, *self._own):
                stack.enter_context(callback)
            stack.enter_context(self._guard.watching())
            stack.callback(self._epochs.close)
            self._everyone.notify("begin", context)
            writer.show(self.views)
            if self._has_users_callbacks:
                context.settings.note_new_schedulers()
            if resumption is not None:
                self._take_up(resumption)
            self._stalls.check_rate_lists()
            with self._snapshots.taken():
                self._before_first_step()
                self._run_epochs()
            for callback in self._callbacks:
                callback._before_ending(context)
            self._everyone.notify("end", context)

    def modes_kept(self) -> contextlib.AbstractContextManager[None]:
        """For a callback that evaluates or predicts in the middle of the run."""
        return modes_kept(self._step.cell)

    def _before_first_step(self) -> None:
        if self.writer.run.steps_resumed:
            self.writer.write(Described({"batch_size": self._course.batch_size}))
            self.writer.poll()  # It takes up the factor that the run had on its rate.

    def _run_epochs(self) -> None:
        position = self._epochs.position
        first = position.epoch + position.is_epoch_over or self._schedule.epochs.start
        for epoch in range(first, self._schedule.epochs.stop):
            if epoch > position.epoch:  # Otherwise a resumed run is within it.
                if self._ranks.is_stopping() or self._stalls.stops_for_lack_of_rates():
                    break
                position.epoch, position.steps_in_epoch = epoch, 0
                self._begin_epoch()
            with freed_if_exhausted():
                self._run_steps()
                self._end_epoch()

    def _begin_epoch(self) -> None:
        params, position = self._params, self._epochs.position
        params.cur_epoch_num, position.is_epoch_over = position.epoch, False
        params.metrics = params.eval_results = {}
        self.writer.set_status("training", position.epoch)
        self._everyone.notify("epoch_begin", self._context)
        if params.dataset_sink_mode:
            params.train_network = dialect.current.sunk(self._step.cell)
        if self._has_users_callbacks:
            self._course.left_out.check()
            parts = self._context.settings.parts
            self._course.note(parts, parts.read(), self.writer.steps)
        self._step.cell.set_train()
        self._each_sink.notify("step_begin", self._context)

    def _run_steps(self) -> None:
        position = self._epochs.position
        steps_before = position.steps_in_epoch
        for batch in () if self._is_stopped_at_once else self._epochs.rest_of_epoch():
            if self._stalls.stops_for_lack_of_rates():
                position.steps_in_pass -= 1  # A resumed run is to take this batch.
                break
            self._run_step(batch)
            if self._ranks.is_stopping():
                break
        self._guard.raise_if_failed(is_last=True)
        if position.steps_in_epoch > steps_before:
            self._each_sink.notify("step_end", self._context)

    def _run_step(self, batch: Batch) -> None:
        params, position, guard = self._params, self._epochs.position, self._guard
        params.cur_step_num += 1
        position.steps_in_epoch += 1
        params.train_dataset_element, self._context.batch = batch.columns, batch
        self._each_step.notify("step_begin", self._context)
        guard.before_step((position.epoch, position.steps_in_epoch), self.writer.steps + 1, batch)
        with guard.hurry:
            result = self._take_first_step(batch) if self._is_first_step else self._step.take(batch)
        result = self._ranks.joined(result)
        params.net_outputs = result.output
        self.writer.add_step(position.epoch + self._course.epochs_before, *result[1:])
        if figures := self._step.figures_beside(result.output, self._validated):
            self.writer.add_figures(figures)
        if self._manager is not None and not isinstance(result.overflow, bool):
            self._manager._note(result.overflow)
        guard.after_step(result)
        self._each_step.notify("step_end", self._context)
        guard.raise_if_failed()
        self._after_step()

    def _after_step(self) -> None:
        self.writer.poll()
        self._snapshots.after_step()

    def _take_first_step(self, batch: Batch) -> StepResult:
        self._is_first_step = False
        if not self.writer.run.steps_resumed:  # A resumed run may begin with a short batch.
            self._course.batch_size = self._epochs.feed.usual_rows or rows_in(batch.columns)
            self.writer.write(Described({"batch_size": self._course.batch_size}))
        try:
            with checking():  # Most bad labels show here, and one step may well wait.
                return self._step.take(batch)
        except Exception as error:
            if advice := self._epochs.feed.advice:
                error.add_note(advice)
            if isinstance(error, TypeError) and len(batch.columns) > 2:
                error.add_note(
                    f"A batch has {len(batch.columns)} columns, and each is an argument, with the "
                    "label last. A dataset's project() drops columns, and its map() can join them."
                )
            raise

    def _end_epoch(self) -> None:
        context, position = self._context, self._epochs.position
        if position.epoch == self._schedule.epochs[-1]:
            self._snapshots.after_last_epoch()
        self._ranks.after_last_step()
        self._stalls.check_overflows()
        context.checkpointer.before_validation = context.state.capture("log", "generators")
        if not self._ranks.is_stopping() and position.epoch in self._schedule.validated:
            self._validation.run(context, self.writer, self._unlisted)
            self.writer.poll()
        for callback in self._callbacks if self._ranks.is_stopping() else ():
            callback._before_stopping(context)
        context.checkpointer.before_validation, position.is_epoch_over = {}, True
        self._everyone.notify("epoch_end", context)

    def _start(self) -> Resumption | None:
        """Make this the model's run; with a folder, as the run that is saved there, if any."""
        context, course, run = self._context, self._course, self.writer.run
        skipped = self._schedule.epochs.start - 1
        course.epochs_before = 0 if skipped else run.table.last("epoch")
        course.passes, course.steps_undone = max(course.passes, skipped), 0
        if skipped:
            course.steps_skipped = max(skipped * (self._epochs.steps or 0) - len(run.table), 0)
        course.note(context.settings.parts, context.settings.as_set, len(run.table))
        course.settings = course.settings or run.settings
        if not (course.steps or context.checkpointer.is_shared):
            course.start = Start(self._step.cell, self._callbacks)
        self._epochs.position.pass_number = skipped + course.epochs_before
        resumption = None
        if self._folder is not None:
            resumption = resume.resume_in(self._folder, context, self._schedule.epochs)
        self._become_the_run()
        return resumption

    def _become_the_run(self) -> None:
        course, params, steps = self._course, self._params, self.writer.run.total_steps
        if self._step.private is not None:
            self._step.private.begin_run(self._epochs.feed, (steps or 0) - params.cur_step_num)
        course.run, course.saved_as = self.writer.run, self._context.checkpointer.stamp.run
        course.is_on_disk = self._folder is not None
        course.timeline.go_on()
        params.cur_epoch_num = self._epochs.position.epoch or self._schedule.epochs.start
        self.writer.set_status("training", params.cur_epoch_num)

    def _take_up(self, resumption: Resumption) -> None:
        """Callbacks hear a broken epoch begin again, and then all is put as it was saved."""
        params, position = self._params, self._epochs.position
        if position.epoch and not position.is_epoch_over:
            step = params.cur_step_num
            params.cur_step_num -= position.steps_in_epoch
            self._begin_epoch()
            params.cur_step_num = step
        resumption.finish(self._find_the_place())

    def _find_the_place(self) -> list[Any] | None:
        """Show callbacks the latest step as they saw it, and return its batch."""
        last = self._epochs.find_the_place() if self._epochs.position.epoch else None
        self._params.train_dataset_element = None if last is None else last.columns
        self._params.net_outputs = Tensor(self.writer.run.table.last("loss"))
        return self._params.train_dataset_element

    def _note_end(self) -> None:
        if self._step.private is not None:
            self._step.private.end_run()
        self._context.settings.note_end()
        self._snapshots.note_end()
        steps, epochs = self._params.cur_step_num, self._epochs
        self._course.count_passes(steps, epochs.steps_in_pass, epochs.feed.repeats)
        if (start := self._course.start) is not None:
            start.runs += 1
            start.keep_callbacks([name for name, _ in self._course.writers_of_weights()])


def _epochs_of(fit: Fit, step: Step) -> Epochs:
    feeds.check_batch_size_is_used("Model", fit.batch_size, fit.train_dataset, fit.valid_dataset)
    receiver = Receiver(step.cell)
    feed = feeds.as_feed(
        "Model", "train_dataset", fit.train_dataset, receiver, fit.batch_size, True
    )
    if not feed.restarts and len(fit.schedule.epochs) > 1:
        raise ValueError(
            "Model: 'train_dataset' is an iterator, which can be read for one epoch only. "
            "Pass a DataLoader or a list, or wrap it in a GeneratorDataset."
        )
    if step.private is None:
        feed, group = evened(feed), step.batches
    elif fit.stop_on_nan:
        feed, group = step.private.feed(feed, step.batches), 1
    else:
        raise ValueError(
            "Model: private training needs 'stop_on_nan', since no clipping bounds a NaN."
        )
    return Epochs(feed, bool(receiver.has_label), group, fit.schedule.sink_size)
