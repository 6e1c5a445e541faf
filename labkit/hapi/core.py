"""The labkit `Model` that does the work, set up with Paddle's way of calling a loss."""

import contextlib
import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from labkit.core.bridge import TorchCell
from labkit.core.cell import Cell
from labkit.core.scope import scope
from labkit.core.tensor import Tensor, unwrap_all, wrap
from labkit.hapi.metrics import MetricSet
from labkit.hapi.precision import read_amp_configs
from labkit.hapi.specs import Columns
from labkit.optim.torch_adapter import as_updater
from labkit.runtime.checks import as_list
from labkit.runtime.settings import compute_device
from labkit.train.course import Course
from labkit.train.data.batch import rows_in
from labkit.train.data.features import call_network
from labkit.train.model import Model
from labkit.train.step.builder import set_accumulation
from labkit.train.step.loss_cells import WithLossCell
from labkit.train.step.scaled_step import TrainOneStepWithLossScaleCell
from labkit.train.step.train_step import TrainOneStepCell


class Outcome(NamedTuple):
    """What one batch gave."""

    losses: list[Tensor]
    outputs: list[Any]
    labels: Sequence[Any]
    rows: int


class _Objective(WithLossCell):
    """The sum of the losses that `loss(*outputs, *labels)` returns."""

    def __init__(self, network: Cell, loss: Any, columns: Columns) -> None:
        super().__init__(network, loss)
        self._columns = columns
        self.outcomes: list[Outcome] | None = None  # Kept only while someone reads them.

    def construct(self, *batch: Any) -> Tensor:
        losses, outputs, labels, rows = _run(self._backbone, self._loss_fn, self._columns, batch)
        if self.outcomes is not None:
            detached = unwrap_all((losses, outputs), lambda data: wrap(data.detach()))
            self.outcomes.append(Outcome(detached[0], detached[1], labels, rows))
        return _total(losses)


class _Evaluated(Cell):
    """Returns (loss, outputs, labels), and keeps the outcome until it is taken."""

    _takes_the_label = True

    def __init__(self, network: Cell, loss: Any, columns: Columns) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn, self._columns = network, loss, columns
        self._latest: Outcome | None = None

    def construct(self, *batch: Any) -> tuple[Any, ...]:
        self._latest = outcome = _run(self._network, self._loss_fn, self._columns, batch)
        return _total(outcome.losses) if outcome.losses else None, outcome.outputs, outcome.labels

    @property
    def _inner_network(self) -> Cell:
        return self._network

    def take(self) -> Outcome:
        outcome, self._latest = self._latest, None
        assert outcome is not None
        return outcome


class Core(Model):
    """As in Paddle, mixed precision is for training alone."""

    batches_a_step = 1  # In the latest `fit`.

    def __init__(
        self,
        network: Cell,
        columns: Columns,
        optimizer: Any = None,
        loss: Any = None,
        metrics: Any = None,
        amp_configs: Any = None,
    ) -> None:
        super().__init__(network)
        self._loss_fn, self._optimizer = loss, optimizer
        self.metrics = MetricSet(metrics, isinstance(network, TorchCell))
        self._metric_fns = self.metrics.for_evaluation()
        self._mixed = read_amp_configs(amp_configs, network)
        self._objective = None if loss is None else _Objective(network, loss, columns)
        self.evaluated = _Evaluated(network, self._objective and self._objective._loss_fn, columns)
        self._eval_network, self._eval_indexes = self.evaluated, None if loss is None else (0, 1, 2)
        if optimizer is None:
            if self._mixed is not None:
                raise ValueError(
                    "Model.prepare: 'amp_configs' is for training, with an 'optimizer'."
                )
            return
        if self._objective is None:
            raise ValueError("Model.prepare: an 'optimizer' needs a 'loss' to lower.")
        updater = as_updater(optimizer, "Model.prepare").to(compute_device())
        if self._mixed is None:
            step = TrainOneStepCell(self._objective, updater)
        else:
            step = TrainOneStepWithLossScaleCell(self._objective, updater, self._mixed.scale_update)
            step._level = self._mixed.level
        step._weighs_batches = False
        self._train_network, self._course = step, Course(network, step)
        self._course.timeline.is_wanted = False  # Paddle's Model has no `rewind`.

    @property
    def step(self) -> TrainOneStepCell:
        if self._optimizer is None:
            raise RuntimeError("Model: before training, call prepare(optimizer, loss).")
        assert isinstance(self._train_network, TrainOneStepCell)
        return self._train_network

    def go_on_from(self, earlier: "Core") -> None:
        """Keep the record of how the same network has trained, and its accumulated gradients."""
        if self._optimizer is not None and earlier._optimizer is not None:
            self.step._accumulate.has_sums = earlier.step._accumulate.has_sums
        for name in ("run", "saved_as", "passes", "batch_size"):
            setattr(self._course, name, getattr(earlier._course, name))
        self.batches_a_step = earlier.batches_a_step

    @contextlib.contextmanager
    def training(self, batches_a_step: int = 1) -> Iterator[list[Outcome]]:
        """Yield a list that each batch's outcome joins. After an update, gradients are zeros."""
        step, outcomes = self.step, list[Outcome]()
        self._check_is_idle("train it again")
        assert self._objective is not None
        set_accumulation("Model.fit", step, batches_a_step)
        self._objective.outcomes = outcomes
        try:
            yield outcomes
        finally:
            self._objective.outcomes = None
            set_accumulation("Model.fit", step, 1)
            for weight in () if step._accumulate.has_sums else step.optimizer.parameters:
                if weight._leaf.requires_grad:
                    weight._leaf.grad = torch.zeros_like(weight._leaf)

    def _settings(self) -> dict[str, Any]:
        more = {
            "precision": self._mixed and self._mixed.label,
            "grad_clip": (clip := getattr(self._optimizer, "grad_clip", None)) and repr(clip),
        }
        return super()._settings() | {name: value for name, value in more.items() if value}


def _run(network: Cell, loss: Any, columns: Columns, batch: Sequence[Any]) -> Outcome:
    inputs, labels = columns.split(batch)
    outputs = as_list(call_network(network, inputs))
    columns.note(inputs)
    for tap in scope.score_taps if loss is not None and len(labels) == 1 else ():
        tap(loss, outputs[0], labels[0])
    try:
        losses = [] if loss is None else as_list(loss(*outputs, *labels))
    except TypeError as error:
        error.add_note(f"The loss was given {len(outputs)} output(s), then {len(labels)} label(s).")
        raise
    if loss is not None and not (losses and all(isinstance(each, Tensor) for each in losses)):
        raise TypeError("Model: the loss must return a tensor, or a list of them.")
    return Outcome(losses, outputs, labels, rows_in(inputs))


def _total(losses: list[Tensor]) -> Tensor:
    if len({loss.shape for loss in losses}) > 1:  # Broadcasting would count some many times.
        losses = [loss.sum() for loss in losses]
    return functools.reduce(operator.add, losses)
