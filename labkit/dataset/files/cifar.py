"""CIFAR-10 and CIFAR-100, from the files of their binary versions."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from labkit.dataset.arguments import as_choice, as_workers
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset
from labkit.dataset.files.folders import as_folder, entries
from labkit.dataset.files.spans import SpannedFile, SpannedSource
from labkit.dataset.row_choice import sampled
from labkit.formats.cifar import IMAGE_BYTES, decode_records, read_labels
from labkit.runtime import checks
from labkit.runtime.dtypes import Array


class _CifarDataset(Dataset):
    _class_counts: ClassVar[Mapping[str, int]]  # By column of labels.
    _name_parts: ClassVar[Mapping[str, str]]  # By usage.
    _archive_folder: ClassVar[str]

    def __init__(
        self,
        dataset_dir: str | os.PathLike[str],
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: DatasetCache | None = None,
    ) -> None:
        owner = type(self).__name__
        check_cache(owner, cache)
        workers = as_workers(owner, num_parallel_workers)
        usage = as_choice(owner, "usage", usage, ("train", "test", "all"), "all")
        paths = self._files(as_folder(owner, dataset_dir), usage)
        source = _CifarSource(owner, paths, self._class_counts, workers)
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))
        self.dataset_dir, self.usage = dataset_dir, usage

    def _files(self, folder: Path, usage: str) -> list[Path]:
        parts = [part for split, part in self._name_parts.items() if usage in (split, "all")]
        folders, files = entries(folder)
        named = [name for name in files if any(part in name.lower() for part in parts)]
        if binary := [folder / name for name in named if name.lower().endswith(".bin")]:
            return binary
        if self._archive_folder in folders:
            return self._files(folder / self._archive_folder, usage)
        wanted = " or ".join(f"{part}*.bin" for part in parts)
        raise FileNotFoundError(
            f"{type(self).__name__}: {folder} has no file {wanted}. It holds "
            f"{checks.describe(folders + files)}. Unpack the binary version of the dataset there; "
            "the Python version is made of pickles, which labkit does not load."
        )


class Cifar10Dataset(_CifarDataset):
    """The columns `image`, uint8 (32, 32, 3), and `label`, uint32. It **shuffles by default**.

    Args:
        dataset_dir: A folder with `data_batch_1.bin` and its like, and `test_batch.bin`.
        usage: `"train"`, `"test"`, or by default `"all"` that the folder holds.
        num_parallel_workers: Processes that read the rows and run the steps after them.
    """

    _class_counts: ClassVar = {"label": 10}
    _name_parts: ClassVar = {"train": "data_batch", "test": "test_batch"}
    _archive_folder = "cifar-10-batches-bin"


class Cifar100Dataset(_CifarDataset):
    """As `Cifar10Dataset`, from `train.bin` and `test.bin`, with two columns of labels.

    They are `coarse_label`, of 20 classes, and `fine_label`, of 100.
    """

    _class_counts: ClassVar = {"coarse_label": 20, "fine_label": 100}
    _name_parts: ClassVar = {"train": "train", "test": "test"}
    _archive_folder = "cifar-100-binary"


class _CifarSource(SpannedSource):
    def __init__(
        self, name: str, paths: list[Path], class_counts: Mapping[str, int], workers: int
    ) -> None:
        width = len(class_counts) + IMAGE_BYTES
        labels = [read_labels(path, list(class_counts.values())) for path in paths]
        files = [
            SpannedFile(
                path,
                ((row * width, (row + 1) * width) for row in range(len(own))),
                lambda records: tuple(decode_records(records)),
            )
            for path, own in zip(paths, labels, strict=True)
        ]
        super().__init__(name, ["image", *class_counts], files, workers)
        self._labels = dict(zip(class_counts, np.concatenate(labels).T, strict=True))

    def labels(self, column: str) -> Array:
        return self._labels[column] if column in self._labels else super().labels(column)
