"""`Model`, with Paddle's methods."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from labkit.core.bridge import as_cell
from labkit.exporting import export
from labkit.hapi import checkpoints, data
from labkit.hapi.callbacks import Saver
from labkit.hapi.core import Core, Outcome
from labkit.hapi.metrics import as_arrays
from labkit.hapi.relay import Audience, EvaluationRelay, TrainingRelay
from labkit.hapi.specs import FREE, Columns, InputSpec
from labkit.kernels.bounds import checking
from labkit.runs.run import Run
from labkit.runtime import checks
from labkit.runtime.checks import as_list
from labkit.runtime.notebook import in_notebook
from labkit.train.data import feeds
from labkit.train.data.arguments import Receiver
from labkit.train.data.batch import Batch, rows_in
from labkit.train.step.builder import set_accumulation
from labkit.train.wrapper import ModelWrapper

if TYPE_CHECKING:
    import pandas as pd

Specs = InputSpec | Sequence[InputSpec] | None


class Model(ModelWrapper):
    """Trains, evaluates and runs a network, as `paddle.Model` does.

    Data is a dataset with `__getitem__` and `__len__`, a tuple of arrays, a labkit Dataset or a
    loader. The first columns go to the network, and the rest are labels.

    Args:
        network: A Cell or a torch module.
        inputs, labels: They say how many columns are which. `summary` and export also take their
            shapes, types and names from `inputs`.

    >>> from labkit import hapi, nn
    >>> x = np.random.randn(256, 2)
    >>> rows = x, (x[:, :1] > 0).astype(int)
    >>> model = Model(nn.Dense(2, 2))
    >>> model.prepare(hapi.SGD(0.5, model.parameters()), hapi.CrossEntropyLoss(), hapi.Accuracy())
    >>> model.fit(rows, batch_size=32, epochs=5, verbose=0)
    >>> model.evaluate(rows, batch_size=64, verbose=0)["acc"] > 0.9
    True
    """

    _core: Core

    def __init__(
        self, network: torch.nn.Module, inputs: Specs = None, labels: Specs = None
    ) -> None:
        self._network, self._cell = network, as_cell(network, "Model", "network")
        self._columns = Columns(self._cell, inputs, labels)
        self._receiver = Receiver(self._cell, has_label=None)
        self._core = Core(self._cell, self._columns)
        self.stop_training = False

    @property
    def network(self) -> torch.nn.Module:
        """The Cell or torch module that the Model was given."""
        return self._network

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each update that `fit` has made, as `labkit.Model.history`."""
        return self._core.history

    @property
    def run(self) -> Run | None:
        """The `labkit.Run` of the latest `fit`, or None before the first."""
        return self._core.run

    def parameters(self) -> list[torch.nn.Parameter]:
        """Return the network's torch parameters, whose `grad` holds accumulated gradients."""
        return list(self._network.parameters())

    def prepare(
        self, optimizer: Any = None, loss: Any = None, metrics: Any = None, amp_configs: Any = None
    ) -> None:
        """Say how to train and evaluate.

        Args:
            optimizer: One from `hapi`, `nn` or `torch.optim`.
            loss: Called with the outputs and then the labels. It returns a loss, or a list of them.
            metrics: A `hapi.Metric`, or a list of them.
            amp_configs: "O0", "O1" or "O2", or a dict with `level` and Paddle's options.
        """
        if self._core._loop is not None:
            raise RuntimeError("Model.prepare: this model is training.")
        core = Core(self._cell, self._columns, optimizer, loss, metrics, amp_configs)
        core.go_on_from(self._core)
        self._core = core

    def train_batch(self, inputs: Any, labels: Any = None, update: bool = True) -> Any:
        """Train on one batch. Return `[loss]`, or with metrics `([loss], [metrics])`.

        Without `update`, the gradients are added to each parameter's `grad`. The next update uses
        that sum with its own gradients, and leaves zeros.
        """
        checks.boolean("Model.train_batch", "update", update)
        with self._core.training() as outcomes, self._batch(inputs, labels) as batch, checking():
            self._core.step.set_train()(*Batch(batch, updates=update).inputs)
        return self._reported(outcomes[-1])

    def eval_batch(self, inputs: Any, labels: Any = None) -> Any:
        """Run one batch with training off, and return what `train_batch` does.

        Without a loss, it returns the metrics alone.
        """
        self._require_a_figure("Model.eval_batch")
        with self._core._training_mode_kept(), self._batch(inputs, labels) as batch:
            self._core.evaluated.set_train(False)(*batch)
        return self._reported(self._core.evaluated.take())

    def predict_batch(self, inputs: Any) -> list[Any]:
        """Run one batch with training off, and return an array for each output."""
        given = self._tensors(inputs)
        self._columns.check(given, None)
        outputs = self._core.predict(*given)
        self._columns.note(given)
        return as_arrays(as_list(outputs))

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        batch_size: int | Sequence[int] | None = None,
        epochs: int = 1,
        eval_freq: int = 1,
        log_freq: int = 10,
        save_dir: str | os.PathLike[str] | None = None,
        save_freq: int = 1,
        verbose: int = 2,
        drop_last: bool = False,
        shuffle: bool = True,
        num_workers: int = 0,
        callbacks: Any = None,
        accumulate_grad_batches: int = 1,
        num_iters: int | None = None,
    ) -> None:
        """Train, and evaluate after epochs.

        Args:
            batch_size: 1 by default. A pair is for training and for evaluation.
            eval_freq, save_freq: After the first epoch, and then after every so many.
            save_dir: Where to save `0.ckpt`, `1.ckpt` and so on, and `final.ckpt`.
            verbose: 0 is silent. 1 shows a live plot or a bar, and a line for each epoch. 2 prints
                a line every `log_freq` batches, and in a notebook shows the plot too.
            callbacks: `hapi.Callback`s, and labkit's own, such as the widgets.
            accumulate_grad_batches: Update on the summed gradients of so many batches.
            num_iters: Train on so many batches in all, in place of `epochs`. Data of unknown
                length also ends after `epochs`.
        """
        owner, core = "Model.fit", self._core
        epochs = checks.integer(owner, "epochs", epochs, 1)
        checks.integer(owner, "eval_freq", eval_freq, 1)
        checks.integer(owner, "save_freq", save_freq, 1)
        audience = Audience(owner, callbacks, verbose, log_freq)
        if save_dir is not None:
            audience.own.append(Saver(checks.path(owner, "save_dir", save_dir), save_freq))
        sizes = batch_size if isinstance(batch_size, list | tuple) else (batch_size,) * 2
        if len(sizes) != 2:
            raise ValueError(checks.complaint(owner, "batch_size", "an int or a pair", batch_size))
        batching = data.Batching(owner, self._cell, sizes[0], num_workers, drop_last, shuffle)
        train, valid = batching.batches("train_data", train_data), None
        if eval_data is not None:
            batching = data.Batching(owner, self._cell, sizes[1], num_workers)
            valid = batching.batches("eval_data", eval_data)
        if train is train_data:
            is_shared = valid is not eval_data
            data.warn_if_unused(
                owner,
                "train_data",
                batch_size=batch_size is not None and not is_shared,
                num_workers=num_workers > 0 and not is_shared,
                drop_last=drop_last,
                shuffle=not shuffle,
            )
        limit, steps = None, data.steps_in(train, self._cell)
        if num_iters is not None:
            feed = feeds.as_feed(owner, "train_data", train, self._receiver, None, False)
            limit = data.FirstBatches(feed, checks.integer(owner, "num_iters", num_iters, 1))
            steps = limit.steps
            epochs = -(-num_iters // steps) if steps else epochs
        with core.training(accumulate_grad_batches) as outcomes:
            self.stop_training, core.batches_a_step = False, accumulate_grad_batches
            audience.introduce(self, core, batch_size=sizes[0], epochs=epochs, steps=steps)
            core.fit(
                epochs,
                train if limit is None else limit,
                valid,
                list(range(1, epochs + 1, eval_freq)),
                [TrainingRelay(core, audience, outcomes, limit), *audience.native],
                progress=verbose == 1 or (verbose == 2 and in_notebook()),
            )

    def evaluate(
        self,
        eval_data: Any,
        batch_size: int | None = None,
        log_freq: int = 10,
        verbose: int = 2,
        num_workers: int = 0,
        callbacks: Any = None,
        num_iters: int | None = None,
    ) -> dict[str, Any]:
        """Return the metrics by name, and under "loss" a list with each loss's mean over rows."""
        owner, core = "Model.evaluate", self._core
        self._require_a_figure(owner)
        audience = Audience(owner, callbacks, verbose, log_freq)
        batches = self._in_order(owner, "eval_data", eval_data, batch_size, num_workers)
        if num_iters is not None:
            feed = feeds.as_feed(owner, "eval_data", batches, self._receiver, None, False)
            batches = data.FirstBatches(feed, checks.integer(owner, "num_iters", num_iters, 1))
        audience.introduce(self, core, batch_size=batch_size)
        relay, evaluator = EvaluationRelay(core, audience), core._evaluator()
        assert evaluator is not None
        core._evaluate(evaluator, batches, [relay, *audience.native], None)
        return {name: relay.logs[name] for name in audience.names}

    def predict(
        self,
        test_data: Any,
        batch_size: int | None = None,
        num_workers: int = 0,
        stack_outputs: bool = False,
        verbose: int = 1,
        callbacks: Any = None,
    ) -> list[Any]:
        """Return, for each output, a tuple with an array for each batch, or one joined array."""
        owner = "Model.predict"
        checks.boolean(owner, "stack_outputs", stack_outputs)
        audience = Audience(owner, callbacks, verbose, 10)
        if audience.native:
            raise TypeError(f"{owner}: only a hapi.Callback has methods for prediction.")
        batches = self._in_order(owner, "test_data", test_data, batch_size, num_workers)
        feed = feeds.as_feed(owner, "test_data", batches, self._receiver, None, False)
        if feed.is_endless:
            raise ValueError(f"{owner}: 'test_data' repeats without end. Leave out its repeat().")
        audience.introduce(self, self._core, batch_size=batch_size)
        audience.tell("predict_begin", {"steps": feed.steps})
        results, logs = [], dict[str, Any]()
        for step, batch in enumerate(feed.batches(0)):
            audience.tell("predict_batch_begin", step, logs)
            results.append(self.predict_batch(inputs := self._columns.without_labels(batch)))
            logs = {"step": step, "batch_size": rows_in(inputs)}
            audience.tell("predict_batch_end", step, logs)
        audience.tell("predict_end", logs)
        outputs = zip(*results, strict=True)
        return [np.concatenate(each) if stack_outputs else each for each in outputs]

    def save(self, path: str | os.PathLike[str], training: bool = True) -> None:
        """Write weights and optimizer to `<path>.ckpt`; or for inference, `<path>.onnx`.

        The second needs `inputs`, or a batch that the model has run on, whose first axis is free.
        """
        prefix = checkpoints.as_prefix("Model.save", path)
        if checks.boolean("Model.save", "training", training):
            checkpoints.save(self._core, prefix)
            return
        specs = self._columns.known_inputs("Model.save with training=False")
        export(
            self._network,
            *self._columns.samples(specs, rows=2),  # An exporter takes a size of 1 for fixed.
            file_name=prefix,
            file_format="ONNX",
            input_names=[spec.name or f"input_{at}" for at, spec in enumerate(specs)],
            dynamic_axes=[
                tuple(axis for axis, size in enumerate(spec.shape) if size == FREE)
                for spec in specs
            ],
        )

    def load(
        self,
        path: str | os.PathLike[str],
        skip_mismatch: bool = False,
        reset_optimizer: bool = False,
    ) -> None:
        """Load weights, and the state of an optimizer that `prepare` has been given.

        Args:
            skip_mismatch: Warn of weights that are missing or have another shape, and go on.
            reset_optimizer: Pass over the saved state of the optimizer.
        """
        checks.boolean("Model.load", "skip_mismatch", skip_mismatch)
        checks.boolean("Model.load", "reset_optimizer", reset_optimizer)
        checkpoints.load(
            self._core, checkpoints.as_prefix("Model.load", path), skip_mismatch, reset_optimizer
        )

    def summary(self, input_size: Any = None, dtype: Any = None) -> dict[str, int]:
        """Print the layers, and return `total_params` and `trainable_params`.

        Args:
            input_size: A shape or an InputSpec, or a list of them; by default, the model's inputs.
            dtype: The type of every input, or a list with one for each.
        """
        if input_size is None:
            specs = self._columns.known_inputs("Model.summary")
        else:
            sizes = as_list(input_size)
            sizes = [sizes] if all(n is None or checks.is_int(n) for n in sizes) else sizes
            specs = [each if isinstance(each, InputSpec) else InputSpec(each) for each in sizes]
        if dtype is not None:
            kinds = dtype if isinstance(dtype, list | tuple) else [dtype] * len(specs)
            if len(kinds) != len(specs):
                raise ValueError(checks.complaint("Model.summary", "dtype", "one an input", dtype))
            specs = [InputSpec(spec.shape, kind) for spec, kind in zip(specs, kinds, strict=True)]
        table = self._cell.summary(*self._columns.samples(specs, rows=1))
        print(table)
        return {"total_params": table.parameters, "trainable_params": table.trainable}

    def __repr__(self) -> str:
        return repr(self._core)

    def _as_rows(self, rows: Any) -> Any:
        if not data.is_indexable(rows):
            return rows
        return data.indexed_rows("Model", rows, self._cell, True)

    def _as_batches(self, owner: str, name: str, rows: Any, batch_size: int | None) -> Any:
        if batch_size is None and isinstance(rows, list):
            return rows
        size = feeds.DEFAULT_BATCH_SIZE if batch_size is None else batch_size
        return data.Batching(owner, self._cell, size, 0, shuffle=True).batches(name, rows)

    def _train_like(self, other: Any) -> None:
        if isinstance(other, Core):
            set_accumulation("Model", self._core.step, other.batches_a_step)

    def _in_order(self, owner: str, name: str, given: Any, size: int | None, workers: int) -> Any:
        batches = data.Batching(owner, self._cell, size, workers).batches(name, given)
        if batches is given:
            data.warn_if_unused(owner, name, batch_size=size is not None, num_workers=workers > 0)
        return batches

    def _tensors(self, values: Any) -> list[Any]:
        narrow = feeds.computes_in_single_precision(self._cell)
        return [feeds.as_input(_as_array_if_listed(each), narrow) for each in as_list(values)]

    @contextlib.contextmanager
    def _batch(self, inputs: Any, labels: Any) -> Iterator[list[Any]]:
        inputs, labels = self._tensors(inputs), self._tensors(labels)
        self._columns.check(inputs, labels)
        self._columns.told = len(inputs)
        try:
            yield [*inputs, *labels]
        finally:
            self._columns.told = None

    def _reported(self, outcome: Outcome) -> Any:
        losses = as_arrays(outcome.losses)
        figures = self._core.metrics.update(outcome.outputs, outcome.labels)
        return (losses, figures) if losses and figures else losses or figures

    def _require_a_figure(self, owner: str) -> None:
        if self._core._loss_fn is None and not self._core.metrics.names:
            raise RuntimeError(f"{owner}: first call prepare with a 'loss' or 'metrics'.")


def _as_array_if_listed(value: Any) -> Any:
    """Take nested lists of numbers for an array, and leave a list of tensors as it is."""
    first = value
    while isinstance(first, list) and first:
        first = first[0]
    return (
        np.asarray(value) if isinstance(value, list) and isinstance(first, int | float) else value
    )
