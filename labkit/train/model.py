"""`Model`: a network with its loss, optimizer and metrics."""

import functools
import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from labkit.core.bridge import as_cell
from labkit.core.cell import Cell
from labkit.runs.run import Run
from labkit.runs.values import checked_name, plain_settings
from labkit.runtime import checks, parallel
from labkit.runtime.settings import is_served
from labkit.train import evaluation
from labkit.train.callbacks.attachments import with_attached
from labkit.train.callbacks.scheduler import SchedulerSteps
from labkit.train.checkpoints.saved_model import load_model, save_model
from labkit.train.class_weights import read_class_weights
from labkit.train.course import Course
from labkit.train.data.labels import task_of
from labkit.train.data.reader import DataReader
from labkit.train.data.splits import Splits
from labkit.train.dry_runs import DryRuns
from labkit.train.fit import Fit, Parts
from labkit.train.inference import Inference
from labkit.train.loop import TrainingLoop
from labkit.train.metrics.by_name import get_metrics
from labkit.train.rewinding.methods import Rewinding
from labkit.train.schedule import read_schedule
from labkit.train.settings import summary
from labkit.train.step import builder
from labkit.train.step.builder import BY_LEVEL
from labkit.train.step.loss_cells import as_given
from labkit.train.step.own_loss import OwnLossEvalCell, takes_its_labels
from labkit.train.step.scale_managers import LossScaleManager
from labkit.train.tracebacks import ShortTracebacks

if TYPE_CHECKING:
    import pandas as pd

_ARGUMENTS = (
    *("network", "loss_fn", "optimizer", "metrics", "amp_level", "accumulate_grad_batches"),
    *("clip_grad_norm", "gradient_transforms", "privacy", "scheduler", "collate_fn"),
)


class Model(DryRuns, Inference, Rewinding):
    """Trains, evaluates and runs a network.

    Data is a `Dataset`, a torch `DataLoader`, a DataFrame, a Hugging Face dataset, or a tuple of
    arrays such as `(x, y)`. Single rows are cut into batches of `batch_size` (32), and all but a
    Dataset's are shuffled for training.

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
        clip_grad_norm: Before each update, scale the gradients down so that the norm of all of
            them together is at most this, as `torch.nn.utils.clip_grad_norm_` does.
        gradient_transforms: A list of `GradientTransform`s, to apply in turn after any clipping.
        privacy: A `privacy.DifferentialPrivacy`, to train with a guarantee for each row.
        scheduler, scheduler_interval: A torch scheduler of `optimizer`, and whether to step it
            after each "step", which is the default, or after each "epoch".
        collate_fn: Joins the rows of a Hugging Face or torch dataset into a batch, and pads them.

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

    # The settings that came with loaded weights are theirs until another run changes them.
    _loaded: tuple[Run | None, dict[str, Any] | None] = None, None
    _scheduling: SchedulerSteps | None = None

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
        clip_grad_norm: float | None = None,
        gradient_transforms: Sequence[Cell] = (),
        privacy: Any = None,
        scheduler: Any = None,
        scheduler_interval: str | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        boost_config_dict: Any = None,  # Read only by the boost levels, which are refused.
        **unknown: Any,
    ) -> None:
        builder.refuse_unknown("Model", unknown)
        self._network = as_cell(network, "Model", "network")
        self._given_network, self._loss_fn = network, loss_fn
        self._optimizer = optimizer
        self._amp_level = builder.read_level("Model", "amp_level", amp_level)
        self._parallel_mode = parallel.declared.get("parallel_mode")
        self._loss_scale_manager = None if loss_scale_manager is BY_LEVEL else loss_scale_manager
        options = builder.Options(
            self._amp_level, boost_level, cast_model_type, keep_batchnorm_fp32, loss_scale_manager
        )
        self._level = None
        if optimizer is None:
            self._train_network = options.without_optimizer(self._network, loss_fn)
        else:
            self._train_network = options.step("Model", self._network, optimizer, loss_fn)
            self._level = self._train_network._level
        builder.set_accumulation("Model", self._train_network, accumulate_grad_batches)
        builder.set_transforms("Model", self._train_network, clip_grad_norm, gradient_transforms)
        builder.set_privacy("Model", self._train_network, privacy)
        if scheduler is None and scheduler_interval is not None:
            raise ValueError("Model: 'scheduler_interval' needs a 'scheduler'.")
        if scheduler is not None:
            self._scheduling = SchedulerSteps(scheduler, scheduler_interval, optimizer)
        if collate_fn is not None:
            checks.function("Model", "collate_fn", collate_fn)
        self._reader = DataReader(self._network, task_of(as_given(loss_fn)), collate_fn)
        self._metric_fns: dict[str, Any] = {}
        self._eval_network: Cell | None = None
        self._eval_indexes: Sequence[int] | None = None
        self._build_eval_network(metrics, eval_network, eval_indexes)
        self._course = Course(self._network, self._train_network)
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
        return (self._latest_run() or Run()).history

    @property
    def run(self) -> Run | None:
        """The `Run` of the latest call of `train`, `fit` or `resume`, or None before the first."""
        if self._loop is not None:
            return self._loop.writer._run  # Without waiting for the device.
        rewound = self._course.timeline.rewound
        return self._course.run if rewound is None else rewound.leg.run

    @functools.cached_property  # Unlike a property, it lets a subclass assign to this name.
    def network(self) -> torch.nn.Module:
        """The network, as it was given."""
        return self._given_network

    @functools.cached_property
    def privacy(self) -> Any:
        """The `DifferentialPrivacy` that it trains with, which tells what is spent; or None."""
        private = vars(self._train_network).get("_private")
        return None if private is None else private.privacy

    @property
    def class_names(self) -> list[str]:
        """The names of the classes of a table or a Hugging Face dataset, in the outputs' order."""
        return list(self._reader.schema.classes)

    @property
    def splits(self) -> Splits:
        """The `train` and the `valid` part of the data that `validation_split` last divided."""
        if self._reader.split is None:
            raise AttributeError("This model has not been given a 'validation_split'.")
        return self._reader.split.parts()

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
        name: str | None = None,
        settings: Any = None,
        label: Any = None,
        class_weight: Any = None,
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
            name=name,
            settings=settings,
            label=label,
            class_weight=class_weight,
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
        name: str | None = None,
        settings: Any = None,
        label: Any = None,
        validation_split: float | None = None,
        class_weight: Any = None,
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
            name, settings: The run's name, and a dict of your own settings to keep with it.
            label: The column of a DataFrame to predict, or a list of them. The others are inputs.
            validation_split: The share of the rows to validate on, in place of `valid_dataset`.
            class_weight: "balanced", or a dict by class: how much each row counts in training.
        """
        self._check_is_idle("train it again")
        if self._why_not_train:
            raise ValueError(self._why_not_train)
        checks.boolean("Model", "valid_dataset_sink_mode", valid_dataset_sink_mode)
        schedule = read_schedule(
            epoch, initial_epoch, dataset_sink_mode, sink_size, valid_frequency
        )
        reader, train_dataset, valid_dataset, batch_size = self._reader.for_training(
            train_dataset, valid_dataset, batch_size, label, validation_split
        )
        callbacks, views = with_attached(callbacks)
        fit = Fit(
            schedule,
            train_dataset,
            valid_dataset,
            callbacks if self._scheduling is None else [self._scheduling, *callbacks],
            views,
            batch_size,
            checks.boolean("Model", "progress", progress),
            resume,
            stop_on_nan,
            checked_name("Model", name),
            plain_settings("Model", settings),
            read_class_weights(class_weight, self._train_network, train_dataset, batch_size),
        )
        before, self._reader = self._reader, reader
        try:
            loop = TrainingLoop(fit, self._parts())
            with ShortTracebacks(), reader.naming_the_classes():
                self._run_loop(loop)
        finally:
            if not (self._course.steps or self._loaded[1]):  # The user may yet mend the labels.
                self._reader = before

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the network's weights, with the settings of its latest run, as a checkpoint.

        `.ckpt` is added to a name that ends in neither that nor `.safetensors`.
        """
        run, (before_loading, loaded) = self._latest_run(), self._loaded
        own = self._settings() if run is None else run.settings
        if self._has_private_weights():
            own = {**own, "dp_spent": self.privacy.epsilon}
        settings = loaded if loaded and run is before_loading else own
        save_model(self._network, settings | self._reader.as_settings(), path)

    def load(self, path: str | os.PathLike[str]) -> dict[str, Any]:
        """Take the weights from a file of `save`, all or none, and return its settings.

        A checkpoint of this network that was saved in another way has no settings.
        """
        settings = load_model(self._network, path)
        self._loaded = self._latest_run(), dict(settings)
        self._reader.take_settings(settings)
        return settings

    def explain(self) -> str:
        """Tell whether the latest run's steps were replayed or ran eagerly, and why."""
        return self._explanation

    def __repr__(self) -> str:
        metrics = list(self._metric_fns or ())
        return summary.description(self._settings(), metrics, self._latest_run() or Run())

    def _latest_run(self) -> Run | None:
        return self._course.run if self._loop is None else self._loop.writer.run

    def _parts(self) -> Parts:
        manager = self._loss_scale_manager
        return Parts(self._facts(), self._settings, self._course, self._evaluator(), manager)

    def _has_private_weights(self) -> bool:
        private = vars(self._train_network).get("_private")
        return private is not None and bool(private.has_its_weights())

    def _settings(self) -> dict[str, Any]:
        found = summary.of_a_step(
            self._network, self._loss_fn, self._train_network, self._amp_level
        )
        return found | ({} if self._scheduling is None else self._scheduling.settings())

    # Programs override this method, and set these attributes, under MindSpore's private names.
    def _build_eval_network(self, metrics: Any, eval_network: Any, eval_indexes: Any) -> None:
        self._metric_fns = get_metrics(metrics)
        if eval_network is not None:
            self._eval_network = as_cell(eval_network, "Model", "eval_network")
            self._eval_indexes = builder.read_indexes(eval_indexes)
        elif eval_indexes is not None:
            raise ValueError("Model: 'eval_indexes' needs an 'eval_network' to index.")
        elif self._loss_fn is not None:
            self._eval_network = builder.evaluated(self._network, self._loss_fn, self._amp_level)
            self._eval_indexes = [0, 1, 2]
        elif takes_its_labels(self._network) and not is_served():
            self._eval_network = OwnLossEvalCell(self._network, self._metric_fns)
            self._eval_indexes = [0, 1, 2]
        elif self._metric_fns:
            raise ValueError("Model: 'metrics' need a 'loss_fn' or an 'eval_network'.")

    def _evaluator(self) -> evaluation.Evaluator | None:
        if self._eval_network is None:
            return None
        parts = self._eval_network, self._metric_fns or {}, self._eval_indexes, self._level
        return evaluation.Evaluator(*parts, self._facts() | {"eval_network": self.eval_network})

    def _facts(self) -> dict[str, Any]:
        return {
            "network": self._network,
            "train_network": self._train_network,
            "loss_fn": self._loss_fn,
            "optimizer": self._optimizer,
            "parallel_mode": self._parallel_mode,
        }
