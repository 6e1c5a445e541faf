"""Feeding a hand-written loop from a dataset, as programs do that sink data to the device."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from labkit.core.cell import Cell
from labkit.dataset.dataset import Dataset
from labkit.runtime import checks
from labkit.train.data.feeds import DatasetFeed


class DatasetHelper:
    """Yields each batch as a list of tensors, for `network(*batch)`.

    With sinking, a pass is `sink_size` batches, and the data runs on from one pass to the next.
    `epoch_num` sizes MindSpore's queue, and sets no limit here.

    >>> from labkit.dataset import NumpySlicesDataset
    >>> helper = DatasetHelper(NumpySlicesDataset([1, 2, 3], shuffle=False), sink_size=2)
    >>> [[int(x) for (x,) in helper] for _ in range(2)]
    [[1, 2], [3, 1]]
    """

    def __init__(
        self,
        dataset: Dataset,
        dataset_sink_mode: bool = True,
        sink_size: int = -1,
        epoch_num: int = 1,
    ) -> None:
        owner = "DatasetHelper"
        sinks = checks.boolean(owner, "dataset_sink_mode", dataset_sink_mode)
        if not checks.integer(owner, "sink_size", sink_size, -1):
            raise ValueError(checks.complaint(owner, "sink_size", "−1 or above 0", sink_size))
        checks.integer(owner, "epoch_num", epoch_num, -1)
        self.dataset = checks.instance(owner, "dataset", dataset, Dataset)
        self._feed = DatasetFeed(dataset)
        self._size = sink_size if sinks and sink_size > 0 else None
        self._epochs = itertools.count()
        self._endless = self._without_end()

    def __iter__(self) -> Iterator[list[Any]]:
        if self._size is None:
            return self._feed.batches(next(self._epochs))
        return itertools.islice(self._endless, self._size)

    def sink_size(self) -> int:
        """Return the number of batches in a pass."""
        return self._size or self.dataset.get_dataset_size()

    def types_shapes(self) -> tuple[list[Any], list[tuple[int, ...]]]:
        """Return the type and the shape of each column of the first batch."""
        batch = next(self._feed.batches(0))
        return [each.dtype for each in batch], [tuple(each.shape) for each in batch]

    def _without_end(self) -> Iterator[list[Any]]:
        for epoch in self._epochs:
            batch = None
            for batch in self._feed.batches(epoch):
                yield batch
            if batch is None:
                raise ValueError("DatasetHelper: the dataset has no batches.")

    def stop_send(self) -> None:
        """MindSpore's queue to the device can be paused. There is none here."""

    continue_send = release = stop_send


def connect_network_with_dataset(network: Cell, dataset_helper: DatasetHelper) -> Cell:
    """Return the network: the helper's batches hold the data, for `network(*batch)`."""
    checks.instance("connect_network_with_dataset", "dataset_helper", dataset_helper, DatasetHelper)
    return checks.instance("connect_network_with_dataset", "network", network, Cell)


def data_sink(
    fn: Callable[..., Any],
    dataset: Dataset,
    sink_size: int = 1,
    jit_config: Any = None,
    input_signature: Any = None,
) -> Callable[[], Any]:
    """Return a function that calls `fn` on the next `sink_size` batches, for its last result."""
    checks.function("data_sink", "fn", fn)
    helper = DatasetHelper(dataset, True, checks.integer("data_sink", "sink_size", sink_size, 1))

    def run() -> Any:
        for batch in helper:
            result = fn(*batch)
        return result

    return run
