"""Datasets of small images, whose pixels lie together in a few files."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from labkit.compat.served.datasets.classes import Folder
from labkit.dataset import Dataset, MnistDataset, blocks
from labkit.dataset.arguments import as_flag, as_workers
from labkit.dataset.blocks import Block
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.draws import Draws
from labkit.dataset.files.folders import parsing
from labkit.dataset.files.mnist import COLUMNS, read_pair
from labkit.dataset.files.spans import SpannedFile, SpannedSource
from labkit.dataset.plan import Reader
from labkit.dataset.row_choice import sampled
from labkit.dataset.sources import ArraySource, Source
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_STL10_BYTES = 3 * 96 * 96
_MNIST_TEST_ROWS = 10_000


class KMnistDataset(MnistDataset):
    """A folder of Kuzushiji-MNIST's files, which have MNIST's names and format."""


def emnist(folder: Folder, name: str, usage: str | None = None) -> Source:
    """The columns `image` and `label` of one of EMNIST's collections, such as `"letters"`."""
    checks.instance(folder.owner, "name", name, str)
    folder.choice("name", name, "byclass", "bymerge", "balanced", "letters", "digits", "mnist")
    stems = [f"emnist-{name}-{part}" for part in folder.parts(usage, "test", "train")]
    return _joined(folder, [_idx_pair(folder, stem, "idx1-ubyte") for stem in stems])


def qmnist(folder: Folder, usage: str | None = None, compat: bool = True) -> Source:
    """The columns `image` and `label`. Without `compat`, a label is QMNIST's eight numbers."""
    compat = as_flag(folder.owner, "compat", compat, default=True)
    stems = {"train": "qmnist-train", "test": "qmnist-test", "nist": "xnist"}
    cuts = {"test10k": slice(_MNIST_TEST_ROWS), "test50k": slice(_MNIST_TEST_ROWS, None)}
    chosen = folder.choice("usage", usage, "all", *stems, *cuts)
    parts = ["test"] if chosen in cuts else folder.parts(chosen, *stems)
    pairs = [_idx_pair(folder, stems[part], "idx2-int") for part in parts]
    rows, numbers = cuts.get(chosen, slice(None)), 0 if compat else slice(None)
    return _joined(folder, [(images[rows], labels[rows, numbers]) for images, labels in pairs])


def usps(folder: Folder, usage: str | None = None) -> Source:
    """The columns `image`, (16, 16, 1), and `label`, from the files `usps` and `usps.t`."""
    from sklearn.datasets import load_svmlight_file

    pairs = []
    for part in folder.parts(usage, "train", "test"):
        path = folder.path("usps" if part == "train" else "usps.t")
        with parsing(folder.owner, path):
            lines = io.BytesIO(path.read_text("utf-8-sig").encode())
            levels, labels = load_svmlight_file(lines, n_features=256, zero_based=False)
        images = ((levels.toarray() + 1) / 2 * 255).astype(np.uint8)
        pairs.append((images.reshape(-1, 16, 16, 1), labels - 1))
    source = _joined(folder, pairs)
    source.file_sizes = [len(labels) for _, labels in pairs]
    return source


def semeion(folder: Folder) -> Source:
    """The columns `image`, (16, 16) of 0 and 1, and `label`, from the file `semeion.data`."""
    with parsing(folder.owner, path := folder.path("semeion.data")):
        rows = np.loadtxt(path, ndmin=2, encoding="utf-8-sig")
        if rows.shape[1] != 266:
            raise ValueError(f"a line must have 266 numbers, but has {rows.shape[1]}")
    images = rows[:, :256].astype(np.uint8).reshape(-1, 16, 16)
    return _joined(folder, [(images, rows[:, 256:].argmax(1))])


def svhn(folder: Folder, usage: str | None = None) -> Source:
    """The columns `image`, (32, 32, 3), and `label`, from files such as `train_32x32.mat`."""
    parts = folder.parts(usage, "train", "test", "extra")
    pairs = [matlab_arrays(folder, f"{part}_32x32.mat", "X", "y") for part in parts]
    # The files give the digit 0 as 10.
    return _joined(folder, [(np.moveaxis(x, 3, 0), y.ravel() % 10) for x, y in pairs])


def stl10(folder: Folder, usage: str | None = None) -> Source:
    """The columns `image`, (96, 96, 3), and `label`, which is −1 for an unlabelled image."""
    chosen = folder.choice("usage", usage, "all", "train", "test", "unlabeled", "train+unlabeled")
    parts = ["test", "train", "unlabeled"] if chosen == "all" else chosen.split("+")
    files = [
        _Stl10Part(
            folder.path(f"{part}_X.bin"),
            None if part == "unlabeled" else folder.path(f"{part}_y.bin"),
        )
        for part in parts
    ]
    return SpannedSource(folder.owner, COLUMNS, files, as_workers(folder.owner, folder.workers))


class _Stl10Part:
    """Its images stay on disk: the unlabelled ones take 2.8 GB."""

    def __init__(self, images: Path, labels: Path | None) -> None:
        size = images.stat().st_size
        self._labels = np.full(size // _STL10_BYTES, -1, np.int32)
        if labels is not None:
            self._labels = np.fromfile(labels, np.uint8).astype(np.int32) - 1
        if size != len(self._labels) * _STL10_BYTES:
            raise ValueError(
                f"STL10Dataset: {images} has {size:,} bytes, which are not {len(self._labels):,} "
                f"images of {_STL10_BYTES:,} bytes. Fetch it again."
            )
        spans = ((start, start + _STL10_BYTES) for start in range(0, size, _STL10_BYTES))
        self._images = SpannedFile(images, spans, self._decode)

    def __len__(self) -> int:
        return len(self._labels)

    def read(self, rows: Array) -> Block:
        return *self._images.read(rows), self._labels[rows]

    @staticmethod
    def _decode(records: list[bytes]) -> Block:
        planes = np.frombuffer(b"".join(records), np.uint8).reshape(-1, 3, 96, 96)
        return (planes.transpose(0, 3, 2, 1).copy(),)  # They are stored column by column.


class FakeImageDataset(Dataset):
    """The columns `image` and `label`. Row n is drawn from the seed `base_seed + n` when read."""

    def __init__(
        self,
        num_images: int = 1000,
        image_size: tuple[int, int, int] = (224, 224, 3),
        num_classes: int = 10,
        base_seed: int = 0,
        num_samples: int | None = None,
        num_parallel_workers: int | None = None,
        shuffle: bool | None = None,
        sampler: Any = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        cache: DatasetCache | None = None,
    ) -> None:
        owner = "FakeImageDataset"
        check_cache(owner, cache)
        if not isinstance(image_size, tuple | list):
            raise TypeError(checks.complaint(owner, "image_size", "(H, W, C)", image_size))
        self.num_images = checks.integer(owner, "num_images", num_images, 1)
        self.image_size = checks.int_tuple(owner, "image_size", image_size, 3, 1)
        self._class_count = checks.integer(owner, "num_classes", num_classes, 1)
        self.base_seed = checks.integer(owner, "base_seed", base_seed, 0)
        labels = np.random.default_rng(base_seed).integers(0, num_classes, num_images, np.uint32)
        source = _FakeImages(labels, self.image_size, base_seed)
        source.workers = as_workers(owner, num_parallel_workers)
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))

    def num_classes(self) -> int:
        """Return the number of classes."""
        return self._class_count


class _FakeImages(Source):
    is_indexed = True

    def __init__(self, labels: Array, shape: tuple[int, ...], seed: int) -> None:
        super().__init__("FakeImageDataset", COLUMNS)
        self._labels, self._shape, self._seed = labels, shape, seed

    def size(self) -> int:
        return len(self._labels)

    def labels(self, column: str) -> Array:
        return self._labels if column == "label" else super().labels(column)

    def reader(self, draws: Draws) -> Reader:
        return lambda rows: (np.stack(list(map(self._image, rows.tolist()))), self._labels[rows])

    def _image(self, row: int) -> Array:
        return np.random.default_rng(self._seed + row).integers(0, 256, self._shape, np.uint8)


def matlab_arrays(folder: Folder, file: str, *names: str) -> list[Array]:
    from scipy.io import loadmat
    from scipy.io.matlab import MatReadError

    with parsing(folder.owner, path := folder.path(file)):
        try:
            held = loadmat(path)
        except (MatReadError, OSError) as error:
            raise ValueError(error) from error
        return [held[name] for name in names]


def _idx_pair(folder: Folder, stem: str, labels_kind: str) -> tuple[Array, Array]:
    return read_pair(folder.root, f"{stem}-images-idx3-ubyte", f"{stem}-labels-{labels_kind}")


def _joined(folder: Folder, pairs: Sequence[tuple[Array, Array]]) -> Source:
    images, labels = blocks.join(pairs)
    columns = np.ascontiguousarray(images), np.asarray(labels, np.uint32)
    return ArraySource(folder.owner, COLUMNS, columns)
