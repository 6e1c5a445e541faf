"""`ExampleRecorder`: a callback that follows each row of the data through a run."""

import warnings
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from labkit.core.scope import scope
from labkit.core.tensor import Tensor, wrap
from labkit.dataset.dataset import Dataset
from labkit.dataset.order_stages import Shuffle
from labkit.dataset.sample_stages import Drawn, UserDrawn
from labkit.dataset.sources import StreamSource
from labkit.diagnostics.rows.examples import ExampleTable
from labkit.diagnostics.rows.scores import Reading, scores_in
from labkit.kernels.bounds import in_a_hurry
from labkit.runtime import checks
from labkit.runtime.devices import Arriving
from labkit.runtime.dtypes import Array
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.context import TrainContext
from labkit.train.data.batch import Batch
from labkit.train.data.labels import task_of
from labkit.train.data.loaders import has_numbered_rows
from labkit.train.data.row_lookup import RowLookup
from labkit.train.data.tables import Columns
from labkit.train.row_losses import row_losses, unreduced
from labkit.train.step.loss_cells import WithLossCell, as_given
from labkit.train.step.outputs import loss_of

if TYPE_CHECKING:
    import pandas as pd

_OWNER = "ExampleRecorder"
_BATCHES_AT_ONCE, _VALUES_AT_ONCE = 128, 2**20


class _CannotFollowError(ValueError):
    pass


class _Follower:
    """Follows one set of rows. Batches wait, since many are read about as quickly as one."""

    def __init__(self, name: str, data: Any) -> None:
        self.name, self.data = name, data
        self.table: ExampleTable | None = None
        self.rows_in_pass = 0
        self.is_counted, self.knows_the_loss, self.label_axes = False, False, 1
        self._waiting: list[tuple[Batch, int, torch.Tensor, torch.Tensor]] = []
        self._stages = data._plan.walk() if isinstance(data, Dataset) else []
        self._is_a_stream = any(isinstance(each, StreamSource) for each in self._stages)
        self._values = 0
        self._loss_fn: Any = None
        self._sent: tuple[Array, list[str], Arriving] | None = None  # Rows, and their figures.

    def add(self, batch: Batch, loss_fn: Any, outputs: Any, label: Any) -> None:
        scores = scores_in(outputs)
        if scores is None or not isinstance(label, Tensor) or scores.shape[:1] != label.shape[:1]:
            raise _CannotFollowError("the outputs and the labels do not have the same rows")
        if self._waiting and scores.shape[1:] != self._waiting[0][2].shape[1:]:
            self._send()
        # Without its columns, which may be large.
        self._waiting.append(
            (Batch([label], True, batch.find_ids), self.rows_in_pass, scores.clone(), label._data)
        )
        self._loss_fn, self._values = loss_fn, self._values + scores.numel()
        self.rows_in_pass += len(scores)
        self.label_axes = getattr(batch.columns[-1], "ndim", 1)
        if len(self._waiting) >= _BATCHES_AT_ONCE or self._values >= _VALUES_AT_ONCE:
            self._send()

    def recognise_the_loss(self, loss: Any) -> None:
        """Call this after the first batch, with what its loss was."""
        self.knows_the_loss = True
        if not self.rows_in_pass:
            raise _CannotFollowError("the loss is not given one output and one label")
        if self._waiting and task_of(as_given(self._loss_fn)).classifies is None:
            scores, labels = map(torch.cat, list(zip(*self._waiting, strict=True))[2:])
            if (reading := Reading.behind(float(loss_of(loss)), scores, labels)) is not None:
                self.table = ExampleTable(reading)

    def begin_pass(self) -> None:
        if self.is_counted or self._is_a_stream or self.table is None:
            self._send()  # So that each is compared with the one before.
        self.rows_in_pass = 0

    def read(self) -> None:
        self._send()
        self._take_in()

    def _send(self) -> None:
        """From a GPU the figures are taken in later, when nobody has to wait for them."""
        self._take_in()
        if not self._waiting:
            return
        batches, starts, each_scores, each_labels = zip(*self._waiting, strict=True)
        self._waiting, self._values = [], 0
        scores, labels, found = (
            torch.cat(each_scores),
            torch.cat(each_labels),
            [b.ids for b in batches],
        )
        if self.table is None:
            task = task_of(as_given(self._loss_fn))
            self.table = ExampleTable(Reading.of(scores, labels, task.classifies, task.threshold))
        self.is_counted = any(each is None for each in found)
        counted = (start + np.arange(b.rows) for b, start in zip(batches, starts, strict=True))
        ids = np.concatenate(list(counted) if self.is_counted else found)
        losses = None
        if self.table.reading.kind == "other" or unreduced(self._loss_fn):
            with in_a_hurry():  # The step has judged these labels.
                losses = row_losses(self._loss_fn, wrap(scores), wrap(labels), len(ids))
        figures = self.table.figures(scores, labels, losses)
        self._sent = ids, list(figures), Arriving(list(figures.values()))
        if scores.is_cpu:
            self._take_in()

    def _take_in(self) -> None:
        sent, self._sent = self._sent, None
        if sent is None or self.table is None:
            return
        ids, names, arriving = sent
        figures = dict(zip(names, arriving.tensors(), strict=True))
        if self.is_counted or self._is_a_stream:
            self._check_order(ids, figures)
        self.table.add(ids, figures)

    def _check_order(self, ids: Array, figures: dict[str, torch.Tensor]) -> None:
        """A stream's rows are counted, which holds only if each pass has the same order."""
        assert self.table is not None
        stages = self._stages
        is_shuffled = any(
            isinstance(each, Shuffle | Drawn | UserDrawn) or each.shuffles_itself for each in stages
        )
        is_shuffled |= has_numbered_rows(self.data)  # Then its collate_fn sorts each batch.
        if (is_shuffled and self.is_counted) or self.table.has_other_labels(ids, figures):
            self.table = None
            raise _CannotFollowError(
                f"'{self.name}' is shuffled or sorted on its way, and cannot tell which rows a "
                "batch holds. Use arrays, a DataLoader whose collate_fn does not sort, or a "
                "Dataset that does not bucket or map its batches"
            )


class ExampleRecorder(Callback):
    """Follow each row through a run, by the outputs that training and validation compute anyway.

    It finds the rows that are hard, forgotten or wrongly labelled, and those whose privacy is most
    at `risk`. `widgets.ExampleBrowser` shows them. If the same model trains on with the same data,
    the record goes on; otherwise it begins anew.

    >>> from labkit import Model, nn, set_seed
    >>> set_seed(0)
    >>> x = np.linspace(-3, 3, 200)[:, None]
    >>> y = (x[:, 0] > 0).astype(int)
    >>> y[190] = 0
    >>> net, recorder = nn.Dense(1, 2), ExampleRecorder()
    >>> model = Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params(), 0.5))
    >>> model.train(5, (x, y), callbacks=[recorder])
    >>> int(recorder.frame.suspicion.idxmax())
    190
    """

    _hears_every_step = True
    _is_rewound = False

    def __init__(self) -> None:
        self._training = _Follower("train_dataset", None)
        self._validation = _Follower("valid_dataset", None)
        self._network: Any = lambda: None
        self._seen: list[tuple[Any, Any, Any]] = []  # In the step in hand.
        self._failure = ""

    @property
    def frame(self) -> "pd.DataFrame":
        """A row for each training row, whose index is its place in its source.

        `label`, `predicted` and `loss` are those of the latest step that trained on it. A
        classifier also has `suspicion`, from 0 to 1, which is high where the label is likely wrong;
        the class that would be `likelier`; and how often the row was `forgotten`, which is to be
        predicted wrongly after rightly. A regression has the `residual`, label minus prediction.
        """
        return self._table_of(self._training).frame(with_history=True)

    @property
    def validation(self) -> "pd.DataFrame":
        """The `label`, `predicted` and `loss` of each row in the latest validation."""
        return self._table_of(self._validation).frame(with_history=False)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def on_train_begin(self, run_context: RunContext) -> None:
        """Begin a new record, unless this run goes on with the last."""
        context = checks.instance(_OWNER, "run_context", run_context, TrainContext, "a Model's")
        params, parts = context.original_args(), context.step.cell.cells_and_names()
        if not any(isinstance(each, WithLossCell) for _, each in parts):
            raise ValueError(
                f"{_OWNER} reads the outputs and the labels that the loss is given. Give the Model "
                "a 'loss_fn', or join the network to its loss with nn.WithLossCell."
            )
        goes_on = self._network() is params.network and context.writer.steps
        if not (goes_on and _is_same(self._training.data, params.train_dataset)):
            self._training = _Follower("train_dataset", params.train_dataset)
        self._validation = _Follower("valid_dataset", None)
        self._network, self._failure = weakref.ref(params.network), ""

    def on_train_step_begin(self, run_context: RunContext) -> None:
        """Wait for the outputs."""
        self._listen(True)

    def on_train_step_end(self, run_context: RunContext) -> None:
        """Keep them."""
        assert isinstance(run_context, TrainContext)
        if run_context.epochs.position.steps_in_pass == 1:
            self._guarded(self._training.begin_pass)
        self._keep(self._training, run_context.batch.parts or [run_context.batch], run_context)

    def on_eval_begin(self, run_context: RunContext) -> None:
        """Forget the last validation."""
        self._validation = _Follower("valid_dataset", run_context.original_args().valid_dataset)

    def on_eval_step_begin(self, run_context: RunContext) -> None:
        """Wait for the outputs."""
        self._listen(True)

    def on_eval_step_end(self, run_context: RunContext) -> None:
        """Keep them."""
        self._keep(self._validation, [run_context.original_args()["_batch"]], run_context)

    def __exit__(self, *exception: object) -> None:
        self._listen(False)
        for follower in (self._training, self._validation):
            self._guarded(follower.read)

    def _records(self) -> dict[str, tuple[ExampleTable, RowLookup]]:
        """Return what is known of the "training" and "validation" rows, and the way to them."""
        found = {}
        for name, each in {"training": self._training, "validation": self._validation}.items():
            self._guarded(each.read)
            if each.table is not None:
                found[name] = each.table, RowLookup(each.data, each.is_counted, each.label_axes)
        if self._failure and not found:
            raise RuntimeError(f"{_OWNER} has no rows, since it stopped: {self._failure}.")
        return found

    def _listen(self, is_on: bool) -> None:
        others = tuple(each for each in scope.score_taps if each != self._note)
        scope.score_taps = (*others, self._note) if is_on and not self._failure else others
        self._seen = []

    def _note(self, *given: Any) -> None:
        self._seen.append(given)

    def _keep(self, follower: _Follower, batches: Sequence[Batch], context: RunContext) -> None:
        seen = self._seen
        self._listen(False)
        # A step may call the network again, and the first call is the one that trains.
        for batch, given in zip(batches, seen, strict=False):
            self._guarded(follower.add, batch, *given)
        if not follower.knows_the_loss:
            self._guarded(follower.recognise_the_loss, context.original_args().net_outputs)

    def _guarded(self, action: Any, *arguments: Any) -> None:
        try:
            if not self._failure:
                action(*arguments)
        except Exception as error:  # The training matters more.
            self._failure = str(error) if isinstance(error, _CannotFollowError) else repr(error)
            warnings.warn(f"{_OWNER} has stopped: {self._failure}.", stacklevel=2)

    def _table_of(self, follower: _Follower) -> ExampleTable:
        self._guarded(follower.read)
        if follower.table is None:
            advice = f"Pass it in the callbacks of a run that has a '{follower.name}'"
            reason = f"It stopped: {self._failure}" if self._failure else advice
            raise RuntimeError(f"{_OWNER} has seen no such rows. {reason}.")
        return follower.table


def _is_same(data: Any, other: Any) -> bool:
    """A tuple such as (x, y) is written anew for each call, and a DataFrame is read anew."""
    data, other = (each.given if isinstance(each, Columns) else each for each in (data, other))
    if isinstance(data, tuple) and isinstance(other, tuple) and len(data) == len(other):
        return all(a is b for a, b in zip(data, other, strict=True))
    return data is other
