"""What `Model` does with sample inputs, ahead of training or prediction."""

from collections.abc import Callable
from typing import Any

from labkit.core.cell import Cell
from labkit.runs.findings import Verdict
from labkit.train.callbacks.scheduler import SchedulerSteps
from labkit.train.check import check
from labkit.train.data import feeds
from labkit.train.data.arguments import Receiver
from labkit.train.data.reader import DataReader
from labkit.train.distributed.shards import infer_layout
from labkit.train.fit import Parts
from labkit.train.memory import freed_if_exhausted
from labkit.train.schedule import read_schedule
from labkit.train.tracebacks import ShortTracebacks


class DryRuns:
    """Methods of `Model`."""

    _network: Cell
    _train_network: Cell
    _eval_network: Cell | None
    _reader: DataReader
    _scheduling: SchedulerSteps | None
    _parts: Callable[[], Parts]
    _check_is_idle: Callable[[str], None]

    def check(
        self,
        train_dataset: Any,
        valid_dataset: Any = None,
        *,
        batch_size: int | None = None,
        label: Any = None,
    ) -> Verdict:
        """Look for faults before training, in a few seconds, and change nothing.

        It takes some steps under the inspector's rules, reads on through the data, and then tries
        whether the network can learn one batch by heart. The result prints what it found, or else
        what it checked. `label` is as for `fit`.
        """
        self._check_is_idle("check it")
        _, *data = self._reader.for_training(train_dataset, valid_dataset, batch_size, label)
        scheduling = self._scheduling
        with ShortTracebacks(), freed_if_exhausted():
            return check(self._parts(), scheduling and scheduling.by_step, *data)

    def build(
        self,
        train_dataset: Any = None,
        valid_dataset: Any = None,
        sink_size: int = -1,
        epoch: int = 1,
        sink_mode: bool = True,
    ) -> None:
        """Check that the first batch of each dataset fits the model, and change nothing."""
        read_schedule(epoch, 0, sink_mode, sink_size)
        for data, cell in (
            (train_dataset, self._train_network),
            (valid_dataset, self._eval_network),
        ):
            if data is not None and cell is not None:
                data, _ = self._reader.read("dataset", data)
                feed = feeds.as_feed("Model.build", "dataset", data, Receiver(cell), None, False)
                cell.compile(*next(feed.batches(0)))

    def infer_predict_layout(self, *predict_data: Any) -> dict[str, Any]:
        """Cut the weights of split operators now, as a first step would, and return how."""
        return self._layout_for(self._network, predict_data)

    def infer_train_layout(
        self, train_dataset: Any, dataset_sink_mode: bool = True, sink_size: int = -1
    ) -> dict[str, Any]:
        """As `infer_predict_layout`, for the first batch of a dataset."""
        read_schedule(1, 0, dataset_sink_mode, sink_size)
        receiver = Receiver(self._train_network)
        feed = feeds.as_feed("Model", "train_dataset", train_dataset, receiver, None, False)
        return self._layout_for(self._train_network, next(feed.batches(0)))

    def _layout_for(self, cell: Cell, inputs: Any) -> dict[str, Any]:
        return infer_layout(cell, inputs, self._train_network)
