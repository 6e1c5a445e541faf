"""MNIST-format folders."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.arguments import as_choice, as_workers
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset
from labkit.dataset.files.folders import as_folder
from labkit.dataset.row_choice import sampled
from labkit.dataset.sources import ArraySource
from labkit.formats.idx import read_idx
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

COLUMNS = ("image", "label")
_PREFIXES = {"train": "train", "test": "t10k"}


class MnistDataset(Dataset):
    """The columns `image`, uint8 (28, 28, 1), and `label`, uint32. It **shuffles by default**.

    Args:
        dataset_dir: A folder with files such as `train-images-idx3-ubyte` and
            `t10k-labels-idx1-ubyte`, gzipped or not.
        usage: `"train"`, `"test"`, or by default `"all"` that the folder holds.
        num_parallel_workers: Accepted; the files are read into memory once and need no workers.
    """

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
        as_workers(owner, num_parallel_workers)
        usage = as_choice(owner, "usage", usage, ("train", "test", "all"), "all")
        folder = as_folder(owner, dataset_dir)
        splits = [usage]
        if usage == "all":  # Test rows come first, as in MindSpore.
            splits = [s for s in ("test", "train") if _holds_any_of(folder, s)] or ["train"]
        images, labels = blocks.join([read_split(folder, split) for split in splits])
        source = ArraySource(owner, COLUMNS, (images, np.asarray(labels, np.uint32)))
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))
        self.dataset_dir, self.usage = dataset_dir, usage


class FashionMnistDataset(MnistDataset):
    """A folder of Fashion-MNIST's files, which have MNIST's names and format."""


def read_split(folder: Path, split: str) -> tuple[Array, Array]:
    """Return a split's images, as (N, H, W, 1), and its labels."""
    return read_pair(folder, *file_names(split))


def read_pair(folder: Path, images_name: str, labels_name: str) -> tuple[Array, Array]:
    """Read a file of images and one of labels. QMNIST's labels are rows of ints."""
    paths = []
    for name in (images_name, labels_name):
        if (path := find_file(folder, name)) is None:
            held = sorted(entry.name for entry in folder.iterdir())
            raise FileNotFoundError(
                f"{folder} has no file {name} or {name}.gz. It holds {checks.describe(held)}."
            )
        paths.append(path)
    images = read_idx(paths[0], rank=3)
    are_rows = labels_name.endswith("idx2-int")
    labels = read_idx(paths[1], 2, "int32") if are_rows else read_idx(paths[1], rank=1)
    if len(images) != len(labels):
        raise ValueError(
            f"{paths[0]} holds {len(images):,} images, but {paths[1].name} holds "
            f"{len(labels):,} labels."
        )
    return images[..., None], labels


def file_names(split: str) -> tuple[str, str]:
    return f"{_PREFIXES[split]}-images-idx3-ubyte", f"{_PREFIXES[split]}-labels-idx1-ubyte"


def find_file(folder: Path, name: str) -> Path | None:
    """Find a file under its usual names; some unpackers write `.idx`, or a folder of that name."""
    spellings = (name, name.replace("-idx", ".idx"))
    candidates = [folder / f"{each}{suffix}" for each in spellings for suffix in ("", ".gz")]
    candidates += [folder / name / each for each in spellings]
    return next((path for path in candidates if path.is_file()), None)


def _holds_any_of(folder: Path, split: str) -> bool:
    return any(find_file(folder, name) for name in file_names(split))
