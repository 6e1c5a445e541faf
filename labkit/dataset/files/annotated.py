"""Datasets of files with labels beside them: IMDB, CelebA and manifests."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.arguments import as_choice, as_workers
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import Draws
from labkit.dataset.files.folders import as_file, as_folder, entries, parsing
from labkit.dataset.files.images import Classified, Decrypt, ImageFiles, as_suffixes, class_numbers
from labkit.dataset.plan import Reader
from labkit.dataset.row_choice import sampled
from labkit.dataset.sources import Source
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

PathLike = str | os.PathLike[str]


class IMDBDataset(Dataset):
    """The columns `text` and `label`, 0 for `neg` and 1 for `pos`. It **shuffles**."""

    def __init__(
        self,
        dataset_dir: PathLike,
        usage: str | None = None,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: DatasetCache | None = None,
    ) -> None:
        owner = "IMDBDataset"
        check_cache(owner, cache)
        root = as_folder(owner, dataset_dir).absolute()
        part = as_choice(owner, "usage", usage, ("train", "test", "all"), "all")
        labels = {
            folder / name: label
            for split in (("train", "test") if part == "all" else (part,))
            for folder, label in ((root / split / "pos", 1), (root / split / "neg", 0))
            if folder.is_dir()
            for name in entries(folder)[1]
        }
        if not labels:
            raise ValueError(f"{owner}: {root} has no reviews in a folder such as train/pos.")
        source = _Reviews(labels, as_workers(owner, num_parallel_workers))
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))


class _Reviews(Source):
    is_indexed = True

    def __init__(self, labels: Mapping[Path, int], workers: int) -> None:
        super().__init__("IMDBDataset", ("text", "label"))
        self._paths, self._labels = list(labels), np.array(list(labels.values()), np.int32)
        self.workers = workers

    def size(self) -> int:
        return len(self._paths)

    def labels(self, column: str) -> Array:
        return self._labels if column == "label" else super().labels(column)

    def reader(self, draws: Draws) -> Reader:
        return lambda rows: (blocks.to_column(list(map(self._text, rows))), self._labels[rows])

    def _text(self, row: int) -> Array:
        with parsing(self.name, self._paths[row]):
            return np.array(self._paths[row].read_bytes().decode("utf-8-sig").rstrip("\n"))


class CelebADataset(Dataset):
    """The columns `image` and `attr`, 0 or 1, from `list_attr_celeba.txt`. It **shuffles**.

    A `usage` of `"train"`, `"valid"` or `"test"` needs `list_eval_partition.txt`.
    """

    def __init__(
        self,
        dataset_dir: PathLike,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        usage: str = "all",
        sampler: Any = None,
        decode: bool = False,
        extensions: Sequence[str] | None = None,
        num_samples: int | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: DatasetCache | None = None,
        decrypt: Decrypt = None,
    ) -> None:
        owner, parts = "CelebADataset", ("train", "valid", "test", "all")
        check_cache(owner, cache)
        root = as_folder(owner, dataset_dir).absolute()
        with parsing(owner, listing := root / "list_attr_celeba.txt"):
            flags = {name: [each == "1" for each in own] for name, *own in _fields(listing)[2:]}
        suffixes = as_suffixes(owner, extensions)
        names = [name for name in flags if name.lower().endswith(suffixes or "")]
        if checks.one_of(owner, "usage", usage, (*parts, None)) not in ("all", None):
            with parsing(owner, listing := root / "list_eval_partition.txt"):
                chosen = {name for name, part in _fields(listing) if parts[int(part)] == usage}
            names = [name for name in names if name in chosen]
        attributes = {"attr": blocks.to_column([np.array(flags[n], np.uint32) for n in names])}
        source = ImageFiles(
            owner, root, {"image": names}, attributes, decode, decrypt, num_parallel_workers
        )
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))


def _fields(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


class ManifestDataset(Classified):
    """The columns `image` and `label`, from a file with a line of JSON for each. It **shuffles**.

    An image with several classes has a vector of labels.
    """

    def __init__(
        self,
        dataset_file: PathLike,
        usage: str = "train",
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: DatasetCache | None = None,
    ) -> None:
        owner = "ManifestDataset"
        check_cache(owner, cache)
        usage = as_choice(owner, "usage", usage, ("train", "eval", "inference"), "train")
        listing = as_file(owner, "dataset_file", dataset_file)
        with parsing(owner, listing):
            lines = filter(str.strip, listing.read_text("utf-8-sig").split("\n"))
            images = [
                (os.fspath(entry["source"]), [each["name"] for each in entry["annotation"]])
                for entry in map(json.loads, lines)
                if entry["usage"].lower() == usage
            ]
        found = (name for _, names in images for name in names)
        self._classes = numbers = class_numbers(owner, class_indexing, found)
        paths, labels = [], []
        for path, names in images:
            if known := [numbers[name] for name in names if name in numbers]:
                paths.append(path)
                labels.append(np.array(known, np.int32).squeeze())
        annotations = {"label": blocks.to_column(labels)}
        source = ImageFiles(
            owner, Path.cwd(), {"image": paths}, annotations, decode, None, num_parallel_workers
        )
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))
