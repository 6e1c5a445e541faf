"""A folder with a folder of images for each class."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.files.folders import as_folder, entries
from labkit.dataset.files.images import Classified, Decrypt, ImageFiles, as_suffixes, class_numbers
from labkit.dataset.row_choice import sampled
from labkit.runtime import checks
from labkit.runtime.pitfalls import refuse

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
        recursive: Whether to read folders within a class's folder. If some hold files, it must be
            given.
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
        *,
        recursive: bool | None = None,
    ) -> None:
        check_cache(_OWNER, cache)
        root = as_folder(_OWNER, dataset_dir).absolute()
        self._classes = _classes(root, class_indexing)
        suffixes = as_suffixes(_OWNER, extensions)
        if recursive is not None:
            checks.boolean(_OWNER, "recursive", recursive)
        files = _files_by_class(root, list(self._classes), suffixes, recursive)
        paths = [os.path.join(folder, name) for folder in files for name in files[folder]]
        numbers = np.array([self._classes[folder] for folder in files], np.int32)
        labels = numbers.repeat([len(names) for names in files.values()])
        source = ImageFiles(
            _OWNER, root, {"image": paths}, {"label": labels}, decode, decrypt, num_parallel_workers
        )
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))
        self.dataset_dir = dataset_dir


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
    root: Path, classes: list[str], suffixes: tuple[str, ...], recursive: bool | None
) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    unread: Path | None = None
    for name in classes:
        files[name] = []
        for path in _files_under(root / name, recursive is not False, set()):
            if not path.lower().endswith(suffixes or ""):
                continue
            if os.sep in path and not recursive:
                unread = unread or Path(name, path)
                break
            files[name].append(path)
    has_files = any(files.values())
    if unread:
        outer, inner, *_ = unread.parts
        message = (
            f"{_OWNER}: {root / unread} lies in a folder within the class {outer!r}. If {inner!r} "
            f"is a class, give {root / outer}. Otherwise give recursive=True to read such folders, "
            "or recursive=False to leave them out."
        )
        if not has_files:
            raise ValueError(message)
        refuse(message)
    if not has_files:
        kind = f" that end in {list(suffixes)}" if suffixes else ""
        raise ValueError(f"{_OWNER}: the folders in {root} hold no files{kind}.")
    others = [(c, n) for c in files for n in files[c] if not n.lower().endswith(_IMAGE_SUFFIXES)]
    if not suffixes and 0 < len(others) < sum(map(len, files.values())):
        warnings.warn(
            f"{_OWNER}: {len(others):,} file(s), such as {root.joinpath(*others[0])}, are not "
            "named as images, but will be read. To leave them out, give 'extensions'.",
            stacklevel=3,
        )
    return files


def _files_under(folder: Path, descends: bool, seen: set[Path]) -> Iterator[str]:
    """Yield paths from `folder`, its own files first. A link may lead back to a folder `seen`."""
    seen.add(folder.resolve())
    folders, files = entries(folder)
    yield from files
    for name in folders if descends else ():
        if (folder / name).resolve() not in seen:
            yield from (
                os.path.join(name, path) for path in _files_under(folder / name, True, seen)
            )
