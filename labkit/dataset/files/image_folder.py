"""A folder with a folder of images for each class."""

import os
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.files.folders import as_folder, entries
from labkit.dataset.files.images import Classified, Decrypt, ImageFiles, as_suffixes, class_numbers
from labkit.dataset.row_choice import sampled
from labkit.runtime import checks

_OWNER = "ImageFolderDataset"
_IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".ppm", ".pgm", ".pbm"),
)


class ImageFolderDataset(Classified):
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
        decrypt: Decrypt = None,
    ) -> None:
        check_cache(_OWNER, cache)
        root = as_folder(_OWNER, dataset_dir).absolute()
        self._classes = _classes(root, class_indexing)
        suffixes = as_suffixes(_OWNER, extensions)
        files = _files_by_class(root, list(self._classes), suffixes)
        paths = [os.path.join(folder, name) for folder in files for name in files[folder]]
        numbers = np.array([self._classes[folder] for folder in files], np.int32)
        labels = numbers.repeat([len(names) for names in files.values()])
        source = ImageFiles(
            _OWNER, root, {"image": paths}, {"label": labels}, decode, decrypt, num_parallel_workers
        )
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))


def _classes(root: Path, class_indexing: Any) -> dict[str, int]:
    folders, files = entries(root)
    if not folders:
        raise ValueError(
            f"{_OWNER}: {root} must hold a folder of images for each class, but has no folder. It "
            f"holds {checks.describe(files)}."
        )
    labels = class_numbers(_OWNER, class_indexing, folders)
    for name in labels:
        if name not in folders:
            raise ValueError(
                f"{_OWNER}: 'class_indexing' names {name!r}, but the folders of {root} are "
                f"{checks.describe(folders)}.{checks.suggestion(name, folders)}"
            )
    return {name: labels[name] for name in folders if name in labels}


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
