"""`Model`: a network with its loss, optimizer and metrics."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from labkit.core.bridge import as_cell
from labkit.core.cell import Cell
from labkit.core.modes import modes_kept
from labkit.optim.updater import Updater
from labkit.runs.history import StepLog
from labkit.runtime import checks, parallel
from labkit.runtime.dtypes import as_dtype
from labkit.runtime.job import job
from labkit.train.callbacks.attachments import default_display, with_attached
from labkit.train.callbacks.base import (
    Callback,
    CallbackParams,
    Listeners,
    RunContext,
    as_callbacks,
)
from labkit.train.checkpoints import resume as resuming
from labkit.train.checkpoints.callback import with_savers
from labkit.train.course import Course
from labkit.train.data import feeds
from labkit.train.data.arguments import Receiver
from labkit.train.data.features import call_network
from labkit.train.data.known_data import KnownData
from labkit.train.distributed.feeds import evened
from labkit.train.distributed.ranks import SharedRun
from labkit.train.dry_runs import Preparing
from labkit.train.evaluation import Evaluator, evaluation_feed, read_indexes
from labkit.train.grouping import grouped_for, set_accumulation
from labkit.train.guard import Guard
from labkit.train.loop import TrainingLoop
from labkit.train.memory import freed_if_exhausted
from labkit.train.metrics.basic import Metric
from labkit.train.metrics.by_name import get_metrics
from labkit.train.replay.stepper import Explanation
from labkit.train.run import TrainingRun, parts_of
from labkit.train.schedule import read_schedule, validated_epochs
from labkit.train.settings.left_out import LeftOut
from labkit.train.settings.summary import description, settings_of
from labkit.train.stalls import checking_that_it_learns
from labkit.train.step import builder
from labkit.train.step.builder import BY_LEVEL
from labkit.train.step.levels import Level, applied
from labkit.train.step.loss_cells import WithEvalCell
from labkit.train.step.scale_managers import LossScaleManager
from labkit.train.tracebacks import ShortTracebacks
from labkit.train.validation import validation

if TYPE_CHECKING:
    import pandas as pd

_ARGUMENTS = ("network", "loss_fn", "optimizer", "metrics", "amp_level", "accumulate_grad_batches")


class Model(Preparing):
    """Trains, evaluates and runs a network.

    Data is a `Dataset`, a torch `DataLoader`, or a tuple of arrays such as `(x, y)`. Arrays, and a
    Dataset of single rows, are cut into batches of `batch_size` (32). Arrays are shuffled for
    training.

    Args:
        network: A Cell or a torch module. Without `loss_fn` it must return its loss; without an
            optimizer too, it must be a whole training step.
        loss_fn: Called with the network's output and the batch's last column.
        optimizer: One of labkit's, or one from `torch.optim`.
        metrics: A list, a set or a dict by name. Each is a name such as `"acc"`, a `Metric`, or a
            function of (labels, predictions) such as scikit-learn's.
        eval_network: What to evaluate, in place of the network with its loss.
        eval_indexes: Where (loss, prediction, label) stand in the output of `eval_network`. With
            None, each metric is given the whole output.
        amp_level, cast_model_type, keep_batchnorm_fp32, loss_scale_manager: Mixed precision, for
            training, evaluation and prediction alike: see `amp.build_train_network`.
        accumulate_grad_batches: Make each step of so many batches, which train as one large one.

    >>> import numpy as np
    >>> from labkit import nn, set_seed
    >>> set_seed(0)
    >>> x = np.random.randn(256, 2)
    >>> data = x, (x[:, 0] > 0).astype(int)
    >>> net = nn.Dense(2, 2)
    >>> model = Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.5), {"acc"})
    >>> model.fit(5, data, data)
    >>> list(model.history)
    ['step', 'epoch', 'loss', 'lr', 'seconds', 'val_loss', 'acc']
    >>> model.eval(data)["acc"] > 0.9
    True
    """

    _explanation = Explanation("This model has not trained yet.")

    def __init__(
        self,
        network: torch.nn.Module,
        loss_fn: Callable[..., Any] | None = None,
        optimizer: Any = None,
        metrics: Any = None,
        eval_network: torch.nn.Module | None = None,
        eval_indexes: list[int] | None = None,
        amp_level: str = "O0",
        boost_level: str = "O0",
        *,
        cast_model_type: Any = BY_LEVEL,
        keep_batchnorm_fp32: bool = BY_LEVEL,
        loss_scale_manager: LossScaleManager | None = BY_LEVEL,
        accumulate_grad_batches: int = 1,
        boost_config_dict: Any = None,  # Read only by the boost levels, which are refused.
        **unknown: Any,
    ) -> None:
        builder.refuse_unknown("Model", unknown)
        self._network = as_cell(network, "Model", "network")
        self._loss_fn = loss_fn
        self._optimizer = optimizer
        self._amp_level = builder.read_level("Model", "amp_level", amp_level)
        self._parallel_mode = parallel.declared.get("parallel_mode")
        self._loss_scale_manager = None if loss_scale_manager is BY_LEVEL else loss_scale_manager
        options = builder.Options(
            self._amp_level, boost_level, cast_model_type, keep_batchnorm_fp32, loss_scale_manager
        )
        self._level: Level | None = None
        if optimizer is None:
            self._train_network = options.without_optimizer(self._network, loss_fn)
        else:
            self._train_network = options.step("Model", self._network, optimizer, loss_fn)
            self._level = self._train_network._level
        set_accumulation("Model", self._train_network, accumulate_grad_batches)
        self._metric_fns: dict[str, Metric] = {}
        self._eval_network: Cell | None = None
        self._eval_indexes: Sequence[int] | None = None
        self._build_eval_network(metrics, eval_network, eval_indexes)
        self._log, self._data, self._course = StepLog(), KnownData(), Course()
        self._left_out = LeftOut(self._network, parts_of(self._train_network, Updater))
        self._run: TrainingRun | None = None  # While training.
        # How it has been trained, for an audit to train others alike.
        self._passes = 0.0
        self._batch_size: int | None = None
        self._why_not_train = ""

    def __init_subclass__(cls) -> None:
        builder.check_overrides(cls)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _ARGUMENTS and type(self) is Model:
            raise AttributeError(f"A Model's {name} cannot be replaced. Build a new Model.")
        super().__setattr__(name, value)

    @property
    def history(self) -> "pd.DataFrame":
        """A row for each step trained so far, over all calls of `train` and `fit`.

        The columns are `step`, `epoch`, `loss`, `lr` (the rate really used) and `seconds` (time
        trained so far); `loss_scale` and `overflow` if the step has a loss scale; then `val_loss`
        and the metrics, on the steps after which they were taken.
        """
        return self._log.frame()

    @property
    def train_network(self) -> Cell:
        return self._train_network

    @property
    def predict_network(self) -> Cell:
        return self._network

    @property
    def eval_network(self) -> Cell | None:
        return self._eval_network

    def train(
        self,
        epoch: int,
        train_dataset: Any,
        callbacks: Any = None,
        dataset_sink_mode: bool | None = None,
        sink_size: int = -1,
        initial_epoch: int = 0,
        *,
        batch_size: int | None = None,
        progress: bool = True,
        resume: str | os.PathLike[str] | None = None,
        stop_on_nan: bool = True,
    ) -> None:
        """Train up to the epoch numbered `epoch`. This is `fit` without validation."""
        self.fit(
            epoch,
            train_dataset,
            callbacks=callbacks,
            dataset_sink_mode=dataset_sink_mode,
            sink_size=sink_size,
            initial_epoch=initial_epoch,
            batch_size=batch_size,
            progress=progress,
            resume=resume,
            stop_on_nan=stop_on_nan,
        )

    def fit(
        self,
        epoch: int,
        train_dataset: Any,
        valid_dataset: Any = None,
        valid_frequency: int | list[int] = 1,
        callbacks: Any = None,
        dataset_sink_mode: bool | None = None,
        valid_dataset_sink_mode: bool = False,
        sink_size: int = -1,
        initial_epoch: int = 0,
        *,
        batch_size: int | None = None,
        progress: bool = True,
        resume: str | os.PathLike[str] | None = None,
        stop_on_nan: bool = True,
    ) -> None:
        """Train, and validate after epochs.

        An interrupt finishes the step in hand, runs the `end` callbacks, and is then raised; the
        model can train on. A second interrupt stops at once.

        Args:
            valid_frequency: Validate after every so many epochs, or after the listed ones.
            dataset_sink_mode, sink_size: As in MindSpore they change nothing when the device
                target is the CPU. Otherwise an epoch is `sink_size` steps, and in graph mode
                step callbacks fire once an epoch.
            initial_epoch: How many of the epochs to count as done.
            progress: Show a live plot in a notebook, and a bar on a terminal.
            resume: A folder to save the run in, and to go on from if it holds one already.
            stop_on_nan: Skip an update whose gradient is not finite, and stop with the cause.
        """
        owner = "Model"
        if self._run is not None:
            raise RuntimeError("This model is training already; a callback cannot train it again.")
        if self._why_not_train:
            raise ValueError(self._why_not_train)
        schedule = read_schedule(epoch, initial_epoch, dataset_sink_mode, sink_size)
        folder = resuming.as_folder(resume)
        listed = with_attached(as_callbacks(owner, callbacks))
        if checks.boolean(owner, "progress", progress):
            listed += default_display(listed)
        listed = with_savers(listed, folder)
        checks.boolean(owner, "valid_dataset_sink_mode", valid_dataset_sink_mode)
        feeds.check_batch_size_is_used("Model", batch_size, train_dataset, valid_dataset)
        receiver = Receiver(self._train_network)
        feed = feeds.as_feed(owner, "train_dataset", train_dataset, receiver, batch_size, True)
        self._left_out.check()
        if not feed.restarts and len(schedule.epochs) > 1:
            raise ValueError(
                "Model: 'train_dataset' is an iterator, which can be read for one epoch only. "
                "Pass a DataLoader or a list, or wrap it in a GeneratorDataset."
            )
        feed = grouped_for(self._train_network, evened(feed))
        steps = schedule.sink_size or feed.steps
        params = self._params("train", listed, epoch_num=len(schedule.epochs), batch_num=steps)
        params.update(
            train_dataset=train_dataset,
            valid_dataset=valid_dataset,
            train_dataset_element=None,
            dataset_sink_mode=schedule.sinks,
            cur_epoch_num=initial_epoch + 1,
        )
        total = None if steps is None else steps * len(schedule.epochs)
        run = (SharedRun if parallel.is_shared(owner) else TrainingRun)(
            params, self._log, self._train_network, total, self._loss_scale_manager, feed
        )
        run.history_offset = 0 if initial_epoch else self._log.last("epoch")
        run.passes_before = max(self._passes, initial_epoch)
        if initial_epoch:
            self._course.steps_skipped = max(initial_epoch * (steps or 0) - len(self._log), 0)
        if checks.boolean(owner, "stop_on_nan", stop_on_nan):
            run.guard = Guard(self._train_network, run.optimizers, bool(run.scaled_steps))
        epochs = validated_epochs(valid_frequency, schedule.epochs)
        validate = validation(run, self._evaluator(), epochs, batch_size, self._evaluation_context)
        self._data.learn("train_dataset", train_dataset)
        self._data.check_held_out("valid_dataset", valid_dataset)
        run.settings, run.course = self._settings, self._course
        saved = resuming.begin(run, folder, schedule.epochs)
        loop = TrainingLoop(feed, schedule, run, listed, validate, self._left_out.check)
        self._run = run
        try:
            has_loss = self._loss_fn is not None
            with checking_that_it_learns(self._network, run, has_loss), ShortTracebacks():
                loop.run(saved)
        finally:
            self._explanation = loop.stepper.explanation()
            resuming.end(run)
            self._run, self._batch_size = None, run.batch_size or self._batch_size
            self._passes = run.passes()

    def eval(
        self,
        valid_dataset: Any,
        callbacks: Any = None,
        dataset_sink_mode: bool = False,
        *,
        batch_size: int | None = None,
    ) -> dict[str, Any]:
        """Return the metrics by name.

        Called by a callback of a run without validation, it also enters them in the history.
        """
        evaluator = self._evaluator()
        if evaluator is None or not evaluator.metrics:
            raise ValueError("Model.eval needs metrics, as in Model(..., metrics={'acc'}).")
        listed = as_callbacks("Model", callbacks)
        checks.boolean("Model", "dataset_sink_mode", dataset_sink_mode)
        feeds.check_batch_size_is_used("Model", batch_size, valid_dataset)
        self._data.check_held_out("valid_dataset", valid_dataset)
        with ShortTracebacks():
            return self._evaluate(evaluator, valid_dataset, listed, batch_size)

    def _evaluate(
        self, evaluator: Evaluator, data: Any, listed: list[Callback], batch_size: int | None
    ) -> dict[str, Any]:
        feed = evaluation_feed(data, evaluator.network, batch_size)
        context = self._evaluation_context(listed, data, feed)
        with self._training_mode_kept(), freed_if_exhausted(), contextlib.ExitStack() as stack:
            for callback in listed:
                stack.enter_context(callback)
            result = evaluator.run(feed, Listeners(listed, "eval"), context, lambda: False)
        assert result is not None
        has_columns_free = self._run is not None and self._run.original_args().valid_dataset is None
        if has_columns_free and result.is_whole:
            self._log.add_evaluation(result.for_history())
        return result.metrics

    def predict(self, *predict_data: Any, **named: Any) -> Any:
        """Run the network, with training off, on one batch of tensors, arrays or DataFrames.

        Keywords are passed by name, and so is a dict whose keys name the network's arguments.
        """
        feeds.check_is_one_batch(predict_data)
        self._data.check_columns("predict_data", predict_data)
        inputs = Receiver(self._network).to_predict("Model.predict", predict_data, named)
        narrow = feeds.computes_in_single_precision(self._network)
        kept = self._training_mode_kept()
        with ShortTracebacks(), kept, freed_if_exhausted(), applied(self._level):
            self._network.set_train(False)
            return call_network(self._network, [feeds.as_input(each, narrow) for each in inputs])

    def explain(self) -> str:
        """Tell whether the latest run's steps were replayed or ran eagerly, and why."""
        return self._explanation

    def __repr__(self) -> str:
        return description(self._settings(), list(self._metric_fns or ()), self._log)

    def _settings(self) -> dict[str, Any]:
        level = None
        if self._level is not None:
            level = f"{self._amp_level}, {as_dtype(self._level.precision.products)}"
        optimizers = parts_of(self._train_network, Updater)
        settings = settings_of(self._network, self._loss_fn, optimizers, level)
        if count := vars(self._train_network).get("accumulate_grad_batches"):
            settings["accumulate_grad_batches"] = count
        return settings

    # Programs override this method, and set these attributes, under MindSpore's private names.
    def _build_eval_network(self, metrics: Any, eval_network: Any, eval_indexes: Any) -> None:
        self._metric_fns = get_metrics(metrics)
        if eval_network is not None:
            self._eval_network = as_cell(eval_network, "Model", "eval_network")
            self._eval_indexes = read_indexes(eval_indexes)
        elif eval_indexes is not None:
            raise ValueError("Model: 'eval_indexes' needs an 'eval_network' to index.")
        elif self._loss_fn is not None:
            widens = self._amp_level in ("O2", "O3")
            self._eval_network = WithEvalCell(self._network, self._loss_fn, widens)
            self._eval_indexes = [0, 1, 2]
        elif self._metric_fns:
            raise ValueError("Model: 'metrics' need a 'loss_fn' or an 'eval_network'.")

    def _evaluator(self) -> Evaluator | None:
        if self._eval_network is None:
            return None
        return Evaluator(
            self._eval_network, self._metric_fns or {}, self._eval_indexes, self._level
        )

    def _evaluation_context(
        self, callbacks: list[Callback], data: Any, feed: feeds.Feed
    ) -> RunContext:
        params = self._params("eval", callbacks, epoch_num=1, batch_num=feed.steps)
        params.update(
            valid_dataset=data,
            eval_network=self.eval_network,
            cur_epoch_num=1,
            dataset_sink_mode=False,
        )
        return RunContext(params)

    def _params(self, mode: str, callbacks: list[Callback], **more: Any) -> CallbackParams:
        return CallbackParams(
            mode=mode,
            network=self._network,
            train_network=self._train_network,
            loss_fn=self._loss_fn,
            optimizer=self._optimizer,
            list_callback=callbacks,
            parallel_mode=self._parallel_mode,
            device_number=job.size,
            cur_step_num=0,
            net_outputs=None,
            metrics={},
            **more,
        )

    def _training_mode_kept(self) -> contextlib.AbstractContextManager[None]:
        """Evaluation leaves training off, unless it happens in the middle of training."""
        return contextlib.nullcontext() if self._run is None else modes_kept(self._train_network)
