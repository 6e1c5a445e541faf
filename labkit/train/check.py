"""`Model.check`: a short trial under the inspector's rules, which is then undone."""

import contextlib
import copy
import dataclasses
import itertools
import math
import time
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from labkit.core.cell import Cell
from labkit.core.state import left_as_found
from labkit.diagnostics.layers import LayerMap, refuse_scripted
from labkit.diagnostics.recorder import Recorder
from labkit.diagnostics.rows.batches import Rows
from labkit.diagnostics.rules.progress import loss_of_guessing
from labkit.diagnostics.samples import SampleStore
from labkit.kernels.bounds import checking
from labkit.optim.adam import Adam
from labkit.runs.findings import Finding, Verdict
from labkit.runs.run import Run
from labkit.runs.writer import RunWriter
from labkit.train.callbacks.attachments import followed_by
from labkit.train.callbacks.checks import rows_of, setup_of, source_of
from labkit.train.data import feeds
from labkit.train.data.arguments import Receiver
from labkit.train.data.batch import Batch
from labkit.train.data.epochs import Epochs
from labkit.train.data.loaders import loader_left_as_found
from labkit.train.evaluation import Evaluator
from labkit.train.fit import Parts
from labkit.train.step.levels import applied
from labkit.train.step.outputs import loss_of
from labkit.train.step.train_step import Step, TrainOneStepCell

T = TypeVar("T")

_OWNER = "Model.check"
_STEPS, _FEWEST_STEPS, _SECONDS_TO_TRAIN, _SECONDS_TO_READ = 30, 2, 1.5, 1.0
_BATCHES_OF_A_STREAM = 1000
_STEPS_ON_ONE_BATCH, _SECONDS_ON_ONE_BATCH = 300, 2.0
_FIRST_RATE, _GROWTH, _LAST_RATE = 1e-4, 1.05, 2e-2
_WEIGHTS_FOR_A_ROW = 10
_LEARNT, _UNMOVED = 0.2, 0.9  # Shares of the first loss.


def check(model: Parts, scheduler: Any, data: Any, valid: Any, batch_size: int | None) -> Verdict:
    """`scheduler` is a torch one to step after each update, or None."""
    step = Step(model.facts["train_network"])
    if not step.optimizers:
        raise ValueError(f"{_OWNER} tries some training steps, so the Model needs an optimizer.")
    if valid is not None and model.evaluator is None:
        raise ValueError(f"{_OWNER}: validation needs a 'loss_fn' or an 'eval_network'.")
    if getattr(vars(step.cell).get("_accumulate"), "has_sums", False):
        raise ValueError(f"{_OWNER}: accumulated gradients wait for an update. Make that first.")
    if isinstance(data, Iterator) or isinstance(valid, Iterator):
        raise ValueError(f"{_OWNER}: the data is an iterator, which the check would use up.")
    feeds.check_batch_size_is_used(_OWNER, batch_size, data, valid)
    with followed_by(None), loader_left_as_found(data), loader_left_as_found(valid):
        with left_as_found(step.cell, *([model.evaluator.network] if model.evaluator else [])):
            vars(step.cell).pop("_private", None)  # The trial is undone, so it needs no noise.
            verdict, batch, guessing = _trial(model, step, scheduler, data, valid, batch_size)
        weights = sum(each.size for each in step.optimizers[0].parameters)
        if verdict.findings or not isinstance(step.cell, TrainOneStepCell):
            return verdict
        with left_as_found(step.cell):
            return _with_one_batch(verdict, _losses_on(step.cell, batch), batch, guessing, weights)


def _trial(
    model: Parts, step: Step, scheduler: Any, data: Any, valid: Any, batch_size: int | None
) -> tuple[Verdict, Batch, float]:
    """Also return the first batch, and the loss of guessing."""
    receiver, network = Receiver(step.cell.set_train()), model.facts["network"]
    feed = feeds.as_feed(_OWNER, "train_dataset", data, receiver, batch_size, True)
    refuse_scripted(_OWNER, layers := LayerMap(_OWNER, network, None))
    setup = setup_of(layers, step.optimizers, source_of(data), is_inspected=True, is_trial=True)
    store = SampleStore([e.path for e in layers.layers], [e.kind for e in layers.layers], _STEPS)
    writer = RunWriter(Run(model.summary()))
    with contextlib.ExitStack() as stack:
        epochs = stack.enter_context(
            contextlib.closing(Epochs(feed, bool(receiver.has_label), step.batches))
        )
        parts = layers, step.optimizers, writer, setup, epochs.steps_in_pass, store
        stack.callback((recorder := Recorder(_OWNER, *parts, None)).close)
        if scheduler is not None:
            stack.callback(scheduler.load_state_dict, copy.deepcopy(scheduler.state_dict()))
        batches, taken = epochs.endless(), list[Batch]()
        count = int(min(_STEPS, step.rates_left()))
        for batch in _within(_SECONDS_TO_TRAIN, itertools.islice(batches, count), _FEWEST_STEPS):
            taken = taken or [batch]
            recorder.begin_step(rows_of(batch))
            with checking():
                writer.add_step(1, *step.take(batch)[1:])
            recorder.end_step()
            if scheduler is not None and writer.steps < getattr(scheduler, "total_steps", math.inf):
                scheduler.step()
            if recorder.evidence.origin is not None:
                break
        if not taken:
            raise ValueError(f"{_OWNER}: the learning-rate list has run out.")
        # The rest of a pass, and a batch of the next, which shows any augmentation.
        rest = max((epochs.steps_in_pass or _BATCHES_OF_A_STREAM) + 1 - writer.steps, 0)
        for batch in _within(_SECONDS_TO_READ, itertools.islice(batches, rest)):
            recorder.see_unused_batch(rows_of(batch))
        if valid is not None and model.evaluator is not None:
            _validate(recorder, model.evaluator, valid, batch_size)
    return recorder.diagnosis.verdict, taken[0], loss_of_guessing(recorder.evidence)


def _validate(recorder: Recorder, evaluator: Evaluator, data: Any, batch_size: int | None) -> None:
    has_label = bool(Receiver(evaluator.network).has_label)
    batches = evaluator.feed_of(data, batch_size).batches(0)
    for position, columns in enumerate(_within(_SECONDS_TO_READ, batches)):
        recorder.begin_validation_step(Rows(columns, has_label))
        if not position:
            with applied(evaluator.level):
                evaluator.network.set_train(False)(*columns)
        recorder.end_validation_step()
    recorder.end_validation()


def _losses_on(step: TrainOneStepCell, batch: Batch) -> list[float]:
    """With Adam at a rising rate, so that the outcome is the network's and not the settings'."""
    rates = [min(_FIRST_RATE * _GROWTH**n, _LAST_RATE) for n in range(_STEPS_ON_ONE_BATCH)]
    optimizer, losses = Adam(list(step.optimizer.parameters), rates), list[float]()
    Cell.set_train(step)
    for _ in _within(_SECONDS_ON_ONE_BATCH, rates, _FEWEST_STEPS):
        output, gradients, _ = step._passes(batch.columns, 1.0)
        losses.append(float(loss_of(output)))
        if not (math.isfinite(losses[-1]) and losses[-1] > _LEARNT * abs(losses[0])):
            break
        optimizer._step(
            [each if each is None or not each.is_sparse else each.to_dense() for each in gradients]
        )
    return losses


def _with_one_batch(
    verdict: Verdict, losses: list[float], batch: Batch, guessing: float, weights: int
) -> Verdict:
    first, least = losses[0], min(losses)
    rows = Batch(batch.columns).rows
    figures = f"On one batch of {rows} rows, {len(losses)} steps took the loss"
    figures += f" from {first:.3g} to {least:.3g}"
    if 0 <= least <= _LEARNT * first:
        note = f"{figures}, so the network can learn."
        return dataclasses.replace(
            verdict, checked=(*verdict.checked, "cannot_fit"), notes=(*verdict.notes, note)
        )
    is_unmoved = first > 0 and least >= _UNMOVED * (first if math.isnan(guessing) else guessing)
    is_unmoved &= weights >= _WEIGHTS_FOR_A_ROW * rows  # A small model cannot learn noise by heart.
    # Far above guessing, it may only be slow: targets in natural units are a long way off.
    if is_unmoved and len(losses) == _STEPS_ON_ONE_BATCH and not least > 1.3 * guessing:
        message = (
            f"{figures}, though a network should be able to learn so few by heart. Look for "
            "inputs that are all alike, or for what cuts the outputs off from them."
        )
        return dataclasses.replace(verdict, findings=(Finding("cannot_fit", "", 1, message),))
    unchecked = {
        **verdict.unchecked,
        "cannot_fit": "the loss on one batch neither vanished nor stood still",
    }
    return dataclasses.replace(verdict, unchecked=unchecked, notes=(*verdict.notes, f"{figures}."))


def _within(seconds: float, items: Iterable[T], at_least: int = 1) -> Iterator[T]:
    end = time.monotonic() + seconds
    for count, item in enumerate(items, 1):
        yield item
        if count >= at_least and time.monotonic() > end:
            return
