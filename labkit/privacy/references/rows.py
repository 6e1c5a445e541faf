"""The rows that a reference trains on, as a Dataset."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from labkit.core.conversion import share_array
from labkit.dataset.arguments import Names
from labkit.dataset.batch_stages import CustomBatch
from labkit.dataset.dataset import Dataset
from labkit.dataset.order_stages import Shuffle
from labkit.dataset.padding import Padding
from labkit.dataset.plan import Plan
from labkit.dataset.transforms import TypeCast
from labkit.privacy.subjects import network_of


def shuffled(rows: Plan, model: Any) -> Dataset:
    """Return rows for a model like this one: NumPy's default type is seldom a network's."""
    data, network = Dataset(Shuffle(rows)), network_of(model)
    if network is None or any(each.dtype is torch.float64 for each in network.parameters()):
        return data
    for name, dtype in zip(data.get_col_names(), data.output_types(), strict=True):
        if dtype == np.float64:
            data = data.map(TypeCast(np.float32), name)
    return data


def batched(rows: Dataset, size: int, padding: Padding, drop_remainder: bool = False) -> Dataset:
    if not padding:
        return rows.batch(size, drop_remainder)
    return Dataset(CustomBatch(rows._plan, size, drop_remainder, None, None, padding))


class ReferenceRows(Dataset):
    """Shuffled batches, ready to train on. The methods below still act on single rows."""

    def __init__(self, rows: Dataset, batch_size: int, padding: Padding) -> None:
        super().__init__(batched(rows, batch_size, padding)._plan)
        self._rows, self._batching = rows, (batch_size, padding)

    def map(
        self,
        operations: Callable[..., Any] | Sequence[Callable[..., Any]],
        input_columns: Names = None,
        *args: Any,
        **kwargs: Any,
    ) -> Dataset:
        mapped = self._rows.map(operations, input_columns, *args, **kwargs)
        return ReferenceRows(mapped, *self._batching)

    def shuffle(self, buffer_size: int) -> Dataset:
        return ReferenceRows(self._rows.shuffle(buffer_size), *self._batching)

    def repeat(self, count: int | None = None) -> Dataset:
        return ReferenceRows(self._rows.repeat(count), *self._batching)

    def split(self, *args: Any, **kwargs: Any) -> tuple[Dataset, ...]:
        return tuple(ReferenceRows(p, *self._batching) for p in self._rows.split(*args, **kwargs))

    def torch_batches(self) -> Iterator[list[torch.Tensor]]:
        """Yield one pass as torch tensors on the CPU, with whole labels as int64."""
        for *inputs, labels in self.create_tuple_iterator(output_numpy=True):
            labels = labels.astype(np.int64) if labels.dtype.kind in "iu" else labels
            yield [share_array(column) for column in (*inputs, labels)]

    def batch(self, *args: Any, **kwargs: Any) -> Dataset:
        return self._rows.batch(*args, **kwargs)
