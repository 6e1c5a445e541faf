"""MNIST-format folders, and Fashion-MNIST."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.cache import DatasetCache, check_cache
from labkit.dataset.dataset import Dataset, as_workers
from labkit.dataset.folders import as_folder
from labkit.dataset.loaders import sampled
from labkit.dataset.sources import ArraySource
from labkit.formats.idx import read_idx
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_COLUMNS = ("image", "label")
_PREFIXES = {"train": "train", "test": "t10k"}

SAMPLE_FOLDER = Path(__file__).parent / "fashion_sample"
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
DOWNLOAD_URL = (
    "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/"
    "b2617bb6d3ffa2e429640350f613e3291e10b141/data/fashion/"
)
# As Zalando publishes them. Debian's files hold the same data, but are compressed anew.
CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "md5:8d4fb7e6c68d591d4c3dfef9ec88bf0d",
    "train-labels-idx1-ubyte.gz": "md5:25c81989df183df01b3e8a0aad5dffbe",
    "t10k-images-idx3-ubyte.gz": "md5:bef4ecab320f06d8554ea6380940ec79",
    "t10k-labels-idx1-ubyte.gz": "md5:bb300cfdad3c16e7a12a480ee83cd310",
}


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
        usage = checks.one_of(owner, "usage", usage or "all", ("train", "test", "all"))
        folder = as_folder(owner, dataset_dir)
        splits = [usage]
        if usage == "all":  # Test rows come first, as in MindSpore.
            splits = [s for s in ("test", "train") if _holds_any_of(folder, s)] or ["train"]
        images, labels = blocks.join([read_split(folder, split) for split in splits])
        source = ArraySource(owner, _COLUMNS, (images, np.asarray(labels, np.uint32)))
        super().__init__(sampled(source, shuffle, num_samples, sampler, num_shards, shard_id))


class FashionMnistDataset(MnistDataset):
    """A folder of Fashion-MNIST's files, which have MNIST's names and format."""


def fashion_mnist(
    split: str = "train",
    full: bool = False,
    *,
    shuffle: bool | None = None,
    num_shards: int | None = None,
    shard_id: int | None = None,
) -> Dataset:
    """Zalando's Fashion-MNIST: `image`, uint8 (28, 28, 1), and `label`, int32 from 0 to 9.

    Args:
        split: `"train"` or `"test"`.
        full: False gives the bundled sample of 6,000 or 1,000 images. True gives all 60,000 or
            10,000, from Debian's `dataset-fashion-mnist` if it is installed, else downloaded once.
        shuffle: By default the training rows are shuffled and the test rows are not.
        num_shards, shard_id: Give one of several equal shares, as for a rank.

    >>> fashion_mnist("test")
    Dataset of 1,000 rows
      image: uint8 (28, 28, 1)
      label: int32 ()
      plan: fashion_mnist('test')
    """
    checks.one_of("fashion_mnist", "split", split, _PREFIXES)
    is_full = checks.boolean("fashion_mnist", "full", full)
    images, labels = read_split(_full_copy(split) if is_full else SAMPLE_FOLDER, split)
    name = f"fashion_mnist({split!r}{', full=True' if is_full else ''})"
    source = ArraySource(name, _COLUMNS, (images, labels.astype(np.int32)))
    is_shuffled = split == "train" if shuffle is None else shuffle
    return Dataset(sampled(source, is_shuffled, None, None, num_shards, shard_id))


def read_split(folder: Path, split: str) -> tuple[Array, Array]:
    """Return a split's images, as (N, H, W, 1), and its labels."""
    paths = []
    for name in file_names(split):
        if (path := _find(folder, name)) is None:
            held = sorted(entry.name for entry in folder.iterdir())
            raise FileNotFoundError(
                f"{folder} has no file {name} or {name}.gz. It holds {checks.describe(held)}."
            )
        paths.append(path)
    images, labels = read_idx(paths[0], rank=3), read_idx(paths[1], rank=1)
    if len(images) != len(labels):
        raise ValueError(
            f"{paths[0]} holds {len(images):,} images, but {paths[1].name} holds "
            f"{len(labels):,} labels."
        )
    return images[..., None], labels


def file_names(split: str) -> tuple[str, str]:
    return f"{_PREFIXES[split]}-images-idx3-ubyte", f"{_PREFIXES[split]}-labels-idx1-ubyte"


def _find(folder: Path, name: str) -> Path | None:
    """Find a file under its usual names; some unpackers write `.idx`, or a folder of that name."""
    spellings = (name, name.replace("-idx", ".idx"))
    candidates = [folder / f"{each}{suffix}" for each in spellings for suffix in ("", ".gz")]
    candidates += [folder / name / each for each in spellings]
    return next((path for path in candidates if path.is_file()), None)


def _holds_any_of(folder: Path, split: str) -> bool:
    return any(_find(folder, name) for name in file_names(split))


def _full_copy(split: str) -> Path:
    if all(_find(DEBIAN_FOLDER, name) for name in file_names(split)):
        return DEBIAN_FOLDER
    import pooch

    folder = Path(os.environ.get("LABKIT_CACHE") or pooch.os_cache("labkit")) / "fashion-mnist"
    for name in (f"{each}.gz" for each in file_names(split)):
        try:
            pooch.retrieve(DOWNLOAD_URL + name, CHECKSUMS[name], name, folder, progressbar=True)
        except OSError as error:
            raise OSError(
                f"fashion_mnist: could not download {DOWNLOAD_URL}{name} ({error}). Put that file "
                f"in {folder}, install Debian's dataset-fashion-mnist, or use full=False."
            ) from error
    return folder
