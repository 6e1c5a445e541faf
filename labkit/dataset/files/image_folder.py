"""A folder with a folder of images for each class."""

import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch

from labkit.dataset import blocks
from labkit.dataset.arguments import as_workers
from labkit.dataset.blocks import Block
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset
from labkit.dataset.draws import Draws
from labkit.dataset.files.folders import as_folder, entries
from labkit.dataset.plan import Reader
from labkit.dataset.row_choice import sampled
from labkit.dataset.sources import Source
from labkit.formats.images import decode_rgb
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_OWNER = "ImageFolderDataset"
_IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm"),
)
# Smaller files are decoded in less time than threads take to hand work over.
_LEAST_THREADED_BYTES = 8192
_PIECE_BYTES = 1 << 24  # Of files; their pixels take ten or twenty times more.


class ImageFolderDataset(Dataset):
    """The columns `image` and `label`, int32, from a folder for each class. It **shuffles**.

    Classes are numbered in the order of their names. Hidden entries, `__MACOSX` and `Thumbs.db`
    are ignored.

    Args:
        num_parallel_workers: Threads for `decode=True`; by default, as many as torch computes with.
        extensions: The endings of the files to read, in upper or lower case. By default, all.
        class_indexing: The label for each folder's name. Other folders are left out.
        decode: True gives RGB pixels, uint8 (H, W, 3). False gives each file's bytes.
        decrypt: A function from a file's path to its bytes.
    """

    def __init__(
        self,
        dataset_dir: str | os.PathLike[str],
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        extensions: Sequence[str] | None = None,
        class_indexing: Mapping[str, int] | None = None,
        decode: bool = False,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: DatasetCache | None = None,
        decrypt: Callable[[str], bytes] | None = None,
    ) -> None:
        check_cache(_OWNER, cache)
        root = as_folder(_OWNER, dataset_dir).absolute()
        self._class_indexing = _classes(root, class_indexing)
        source = ImageFiles(
            root,
            _files_by_class(root, list(self._class_indexing), _as_suffixes(extensions)),
            self._class_indexing,
            checks.boolean(_OWNER, "decode", decode),
            None if decrypt is None else checks.function(_OWNER, "decrypt", decrypt),
            None if num_parallel_workers is None else as_workers(_OWNER, num_parallel_workers),
        )
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))

    def get_class_indexing(self) -> dict[str, int]:
        """Return the label of each class, by its name."""
        return dict(self._class_indexing)

    def num_classes(self) -> int:
        return len(self._class_indexing)


class ImageFiles(Source):
    is_indexed = True

    def __init__(
        self,
        root: Path,
        files: Mapping[str, list[str]],
        class_indexing: Mapping[str, int],
        decodes: bool,
        decrypt: Callable[[str], bytes] | None,
        threads: int | None,
    ) -> None:
        super().__init__(_OWNER, ("image", "label"))
        self._root, self._decodes, self._decrypt = str(root), decodes, decrypt
        self._names = [os.path.join(folder, name) for folder in files for name in files[folder]]
        labels = np.array([class_indexing[folder] for folder in files], np.int32)
        self._labels = labels.repeat([len(names) for names in files.values()])
        self._threads = threads
        self._latest_paths: list[str] = []
        self.runs_user_code = decrypt is not None

    def size(self) -> int:
        return len(self._names)

    @functools.cached_property
    def most_rows_at_once(self) -> int:
        names = self._names[:: len(self._names) // 16 + 1]
        largest = max(os.path.getsize(os.path.join(self._root, name)) for name in names)
        return max(4, _PIECE_BYTES // max(largest, 1))

    def labels(self, column: str) -> Array:
        return self._labels if column == "label" else super().labels(column)

    def reader(self, draws: Draws) -> Reader:
        return self._read

    def explain(self, error: Exception) -> None:
        for path in self._latest_paths if not self._decodes else ():
            try:
                _decoded(path, self._bytes_of(path))
            except (ValueError, OSError) as fault:
                error.add_note(str(fault))
                return

    def _read(self, positions: Array) -> Block:
        paths = [os.path.join(self._root, self._names[position]) for position in positions.tolist()]
        self._latest_paths = paths
        images = list(map(self._bytes_of, paths))
        if self._decodes:
            images = _all_decoded(paths, images, self._threads or torch.get_num_threads())
        return blocks.to_column(images), self._labels[positions]

    def _bytes_of(self, path: str) -> Array:
        if self._decrypt is None:
            with open(path, "rb", buffering=0) as file:
                return np.frombuffer(bytearray(file.read()), np.uint8)
        try:
            data = self._decrypt(path)
        except Exception as error:
            error.add_note(f"Raised in {_OWNER}'s 'decrypt', for {path}.")
            raise
        if not isinstance(data, bytes | bytearray):
            raise TypeError(
                f"{_OWNER}: 'decrypt' must return bytes, but gave {checks.describe(data)} "
                f"for {path}."
            )
        return np.frombuffer(bytearray(data), np.uint8)


def _all_decoded(paths: list[str], files: list[Array], threads: int) -> list[Array]:
    threads = min(threads, len(files))
    if threads == 1 or sum(map(len, files)) < _LEAST_THREADED_BYTES * len(files):
        return list(map(_decoded, paths, files))
    with ThreadPoolExecutor(threads) as pool:  # The decoders release the interpreter lock.
        return list(pool.map(_decoded, paths, files))


def _decoded(path: str, data: Array) -> Array:
    try:
        return decode_rgb(data)
    except ValueError as error:
        raise ValueError(f"{_OWNER}: cannot decode {path}. {error}") from None


def _classes(root: Path, class_indexing: Any) -> dict[str, int]:
    folders, files = entries(root)
    if not folders:
        raise ValueError(
            f"{_OWNER}: {root} must hold a folder of images for each class, but has no folder. It "
            f"holds {checks.describe(files)}."
        )
    if not isinstance(class_indexing, Mapping | None):
        raise TypeError(checks.complaint(_OWNER, "class_indexing", "a dict", class_indexing))
    if not class_indexing:
        return {name: label for label, name in enumerate(folders)}
    for name, label in class_indexing.items():
        checks.integer(_OWNER, f"class_indexing[{name!r}]", label, -(2**31), 2**31 - 1)
        if name not in folders:
            raise ValueError(
                f"{_OWNER}: 'class_indexing' names {name!r}, but the folders of {root} are "
                f"{checks.describe(folders)}.{checks.suggestion(name, folders)}"
            )
    return {name: int(class_indexing[name]) for name in folders if name in class_indexing}


def _files_by_class(
    root: Path, classes: list[str], suffixes: tuple[str, ...]
) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    nested: list[Path] = []
    for name in classes:
        folders, names = entries(root / name)
        nested += (root / name / folder for folder in folders)
        files[name] = [each for each in names if each.lower().endswith(suffixes or "")]
    if not any(files.values()):
        kind = f" that end in {list(suffixes)}" if suffixes else ""
        hint = f" If {nested[0].name!r} is a class, give {nested[0].parent}." if nested else ""
        raise ValueError(f"{_OWNER}: the folders in {root} hold no files{kind}.{hint}")
    if nested:
        warnings.warn(
            f"{_OWNER}: folders within a class's folder, such as {nested[0]}, are not read. Move "
            "their images up a level.",
            stacklevel=3,
        )
    others = [(c, n) for c in files for n in files[c] if not n.lower().endswith(_IMAGE_SUFFIXES)]
    if not suffixes and 0 < len(others) < sum(map(len, files.values())):
        warnings.warn(
            f"{_OWNER}: {len(others):,} file(s), such as {root.joinpath(*others[0])}, are not "
            "named as images, but will be read. To leave them out, give 'extensions'.",
            stacklevel=3,
        )
    return files


def _as_suffixes(extensions: Any) -> tuple[str, ...]:
    if extensions is None:
        return ()
    if not isinstance(extensions, list | tuple) or not all(isinstance(e, str) for e in extensions):
        expected = "a list such as ['.jpg', '.png']"
        raise TypeError(checks.complaint(_OWNER, "extensions", expected, extensions))
    return tuple("." + each.lower().lstrip("*.") for each in extensions)
