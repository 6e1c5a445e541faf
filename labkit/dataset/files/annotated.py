"""Datasets of files with labels beside them: IMDB, CelebA and manifests."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.arguments import as_workers
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import Draws
from labkit.dataset.files.folders import as_folder
from labkit.dataset.plan import Reader
from labkit.dataset.row_choice import sampled
from labkit.dataset.sources import Source
from labkit.formats.images import decode_rgb
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

PathLike = str | os.PathLike[str]
Decrypt = Callable[[str], bytes] | None


class Records(Source):
    """Rows in which each `Path` stands for what `load` makes of that file."""

    is_indexed = True

    def __init__(
        self,
        name: str,
        columns: Sequence[str],
        rows: Sequence[Sequence[Any]],
        load: Callable[[Path], Array],
        workers: int | None,
    ) -> None:
        super().__init__(name, columns)
        if not rows:
            raise ValueError(f"{name}: found no rows. Check the path and the 'usage'.")
        self._rows, self._load = rows, load
        self.workers = as_workers(name, workers)

    def size(self) -> int:
        return len(self._rows)

    def reader(self, draws: Draws) -> Reader:
        return lambda positions: blocks.from_rows(
            [self._value(value) for value in self._rows[position]] for position in positions
        )

    def _value(self, value: Any) -> Array:
        if not isinstance(value, Path):
            return np.array(value)
        try:
            return self._load(value)
        except ValueError as error:
            error.add_note(f"Raised by {self.name} on reading {value}.")
            raise


def image_loader(owner: str, decode: bool, decrypt: Decrypt = None) -> Callable[[Path], Array]:
    decodes = checks.boolean(owner, "decode", decode)
    if decrypt is not None:
        checks.function(owner, "decrypt", decrypt)

    def load(path: Path) -> Array:
        data = path.read_bytes() if decrypt is None else decrypt(str(path))
        return decode_rgb(data) if decodes else np.frombuffer(data, np.uint8).copy()

    return load


def class_numbers(owner: str, given: Mapping[str, int] | None, names: set[str]) -> dict[str, int]:
    """Return the user's labels, or else number the names in their order."""
    if given is None:
        return {name: number for number, name in enumerate(sorted(names))}
    items = checks.instance(owner, "class_indexing", given, dict).items()
    return {name: checks.integer(owner, "class_indexing", label, 0) for name, label in items}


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
        part = checks.one_of(owner, "usage", usage or "all", ("train", "test", "all"))
        rows = [
            (path, np.int32(label))
            for folder in (("train", "test") if part == "all" else (part,))
            for name, label in (("pos", 1), ("neg", 0))
            for path in sorted((root / folder / name).glob("[!.]*"))
        ]
        source = Records(owner, ("text", "label"), rows, _review, num_parallel_workers)
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))


def _review(path: Path) -> Array:
    return np.array(path.read_bytes().decode().rstrip("\n"))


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
        lines = _fields(root / "list_attr_celeba.txt")[2:]
        if checks.one_of(owner, "usage", usage, parts) != "all":
            listed = _fields(root / "list_eval_partition.txt")
            chosen = {name for name, part in listed if int(part) == parts.index(usage)}
            lines = [line for line in lines if line[0] in chosen]
        if extensions is not None:
            endings = tuple(map(str.lower, checks.instance(owner, "extensions", extensions, list)))
            lines = [line for line in lines if line[0].lower().endswith(endings)]
        rows = [
            (root / name, np.array([flag == "1" for flag in flags], np.uint32))
            for name, *flags in lines
        ]
        load = image_loader(owner, decode, decrypt)
        source = Records(owner, ("image", "attr"), rows, load, num_parallel_workers)
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))


def _fields(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text("utf-8").splitlines() if line.strip()]


class ManifestDataset(Dataset):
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
        checks.one_of(owner, "usage", usage, ("train", "eval", "inference"))
        lines = checks.path(owner, "dataset_file", dataset_file).read_text("utf-8").split("\n")
        images = [
            (Path(entry["source"]).absolute(), [each["name"] for each in entry["annotation"]])
            for entry in map(json.loads, filter(str.strip, lines))
            if entry["usage"].lower() == usage
        ]
        found = {name for _, names in images for name in names}
        self._classes = numbers = class_numbers(owner, class_indexing, found)
        rows = [
            (path, np.array(labels, np.int32).squeeze())
            for path, names in images
            if (labels := [numbers[name] for name in names if name in numbers])
        ]
        load = image_loader(owner, decode)
        source = Records(owner, ("image", "label"), rows, load, num_parallel_workers)
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))

    def get_class_indexing(self) -> dict[str, int]:
        """Return the label of each class, by its name."""
        return dict(self._classes)

    def num_classes(self) -> int:
        return len(self._classes)
