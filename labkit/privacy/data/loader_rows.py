"""The rows of a torch DataLoader, as a source that can be indexed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from torch.utils import data as torch_data

from labkit.dataset import blocks
from labkit.dataset.blocks import Block
from labkit.dataset.draws import Draws, seeded_user_code
from labkit.dataset.order_stages import Chosen
from labkit.dataset.padding import Pad
from labkit.dataset.plan import Plan, Reader
from labkit.dataset.sources import ArraySource, Source
from labkit.runtime.dtypes import Array
from labkit.train.data.arguments import Receiver

_TRIED_ROWS = 64


class BatchReader:
    """Turns a loader's batches into blocks. Those that are dicts give the columns their names."""

    def __init__(self, origin: str, receiver: Receiver) -> None:
        self._origin, self._receiver = origin, receiver
        self.names: list[str] = []

    def __call__(self, batch: Any) -> Block:
        if isinstance(batch, Mapping):
            inputs, label = self._receiver.arranged(self._origin, batch)
            # A network that computes its own loss takes the label by name.
            name = "labels" if "labels" in self._receiver.names else "label"
            self.names, batch = [*inputs, *[name] * len(label)], [*inputs.values(), *label]
        return _as_block(self._origin, self._receiver.columns(self._origin, batch))


def tensors_of(loader: torch_data.DataLoader[Any]) -> Plan | None:
    """Read a TensorDataset as arrays, which is many times faster than row by row."""

    def plan_of(dataset: Any) -> Plan | None:
        if type(dataset) is torch_data.TensorDataset:
            block = _as_block("TensorDataset", dataset.tensors)
            return ArraySource("rows", [f"column_{at}" for at in range(len(block))], block)
        whole = plan_of(dataset.dataset) if type(dataset) is torch_data.Subset else None
        return None if whole is None else Chosen(whole, np.asarray(dataset.indices, int))

    return plan_of(loader.dataset) if loader.collate_fn is torch_data.default_collate else None


def _as_block(origin: str, batch: Any) -> Block:
    # Copied unless they are torch's: a generator may fill the same buffer again.
    block = tuple(
        blocks.as_array(column.copy() if isinstance(column, np.ndarray) else column, origin)
        for column in batch
    )
    if not all(column.ndim for column in block):
        raise ValueError(f"{origin} must give batches, but gives single rows. Set its batch size.")
    return block


class Collated(Source):
    """The rows of a DataLoader's dataset, as its `collate_fn` joins them.

    If that pads them, each is collated alone, and `padding` says how to pad as it does.
    """

    is_indexed = runs_user_code = True

    def __init__(
        self, read: BatchReader, loader: torch_data.DataLoader[Any], positions: Array
    ) -> None:
        self._as_block, self._loader = read, loader
        is_plain = loader.collate_fn is torch_data.default_collate
        tried = positions[:1] if is_plain else positions[:: -(-len(positions) // _TRIED_ROWS)]
        items = [loader.dataset[position] for position in tried.tolist()]
        alone = [self._joined([item]) for item in items]
        names = read.names or [f"column_{index}" for index in range(len(alone[0]))]
        super().__init__("DataLoader", names)
        self.padding: dict[str, Pad] = {}
        for at, name in enumerate(names):
            sizes = [block[at][0].size for block in alone]
            short, long = int(np.argmin(sizes)), int(np.argmax(sizes))
            if sizes[short] < sizes[long]:
                padded = self._joined([items[long], items[short]])[at][1]
                self.padding[name] = _pad_that_gives(padded, alone[short][at][0])

    def size(self) -> int:
        return len(self._loader.dataset)  # type: ignore[arg-type]

    def reader(self, draws: Draws) -> Reader:
        def read(positions: Array) -> Block:
            with seeded_user_code(draws, 0, positions[0]):
                items = [self._loader.dataset[position] for position in positions.tolist()]
                if not self.padding:
                    return self._joined(items)
                return blocks.join([self._joined([item]) for item in items])

        return read

    def _joined(self, items: list[Any]) -> Block:
        return self._as_block(self._loader.collate_fn(items))


def _pad_that_gives(padded: Array, row: Array) -> Pad:
    is_in_front = not np.array_equal(padded[tuple(map(slice, row.shape))], row)
    return Pad(None, padded.flat[0 if is_in_front else -1].item(), is_in_front)
