"""Telling whether a resumed run is given the data that it was saved with."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils import data as torch_data

from labkit.core.calls import first_tensor
from labkit.core.tensor import to_torch
from labkit.dataset import provenance
from labkit.dataset.dataset import Dataset
from labkit.formats.checkpoints.contents import bytes_of
from labkit.runtime.dtypes import Array
from labkit.runtime.torch_internals import pytree


def digest_of_data(data: Any) -> int | None:
    """Digest what can be seen of the rows without running users' code. None if nothing can."""
    if isinstance(data, Dataset):
        return provenance.digest_of_rows(data._plan)
    if isinstance(data, torch_data.DataLoader):
        sampler = getattr(data.batch_sampler, "sampler", None)
        chosen = (
            [np.sort(sampler.indices)]
            if isinstance(sampler, torch_data.SubsetRandomSampler)
            else []
        )
        return provenance.digest_of([*chosen, *_arrays_of(data.dataset)])
    if isinstance(data, list):  # Of batches, which the program may shuffle.
        return sum(provenance.digest_of(_arrays_in(batch)) for batch in data)
    return None


def digest_of_labels(batch: Sequence[Any] | None) -> int | None:
    """Tell batches apart by their whole-number labels, which augmentation leaves alone."""
    labels = first_tensor(batch[-1:]) if batch else None
    if labels is None or to_torch(labels).is_floating_point():
        return None
    return zlib.crc32(bytes_of(to_torch(labels)))


def _arrays_of(rows: Any) -> list[Array]:
    if isinstance(rows, torch_data.Subset):
        return [np.asarray(rows.indices), *_arrays_of(rows.dataset)]
    if isinstance(rows, torch_data.ConcatDataset):
        return [array for part in rows.datasets for array in _arrays_of(part)]
    if isinstance(rows, torch_data.TensorDataset | list):
        return _arrays_in(getattr(rows, "tensors", rows))
    return [np.array(len(rows))] if hasattr(rows, "__len__") else []


def _arrays_in(nest: Any) -> list[Array]:
    return [
        np.frombuffer(bytes_of(leaf), np.uint8)
        if isinstance(leaf, torch.Tensor)
        else np.asarray(leaf)
        for leaf in pytree.tree_leaves(nest)
        if isinstance(leaf, torch.Tensor | int | float)
        or (isinstance(leaf, np.ndarray | np.generic) and leaf.dtype != object)
    ]
