"""Fashion-MNIST: the bundled sample, and finding or downloading the whole."""

import os
from pathlib import Path

import numpy as np

from labkit.dataset.dataset import Dataset
from labkit.dataset.files.mnist import COLUMNS, file_names, find_file, read_split
from labkit.dataset.row_choice import sampled
from labkit.dataset.sources import ArraySource
from labkit.runtime import checks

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


def fashion_mnist(
    split: str = "train",
    *,
    full: bool = False,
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
    checks.one_of("fashion_mnist", "split", split, ("train", "test"))
    is_full = checks.boolean("fashion_mnist", "full", full)
    images, labels = read_split(_full_copy(split) if is_full else SAMPLE_FOLDER, split)
    name = f"fashion_mnist({split!r}{', full=True' if is_full else ''})"
    source = ArraySource(name, COLUMNS, (images, labels.astype(np.int32)))
    is_shuffled = split == "train" if shuffle is None else shuffle
    return Dataset(sampled(source, is_shuffled, None, None, num_shards, shard_id))


def _full_copy(split: str) -> Path:
    if all(find_file(DEBIAN_FOLDER, name) for name in file_names(split)):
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
