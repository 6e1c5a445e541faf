"""Rebuild the bundled Fashion-MNIST sample from Debian's `dataset-fashion-mnist`."""

import gzip

import numpy as np

from labkit.dataset import fashion
from labkit.dataset.files import mnist
from labkit.formats.idx import encode_idx

IMAGES_PER_CLASS = {"train": 600, "test": 100}


def main() -> None:
    for split, count in IMAGES_PER_CLASS.items():
        images, labels = mnist.read_split(fashion.DEBIAN_FOLDER, split)
        firsts = [np.flatnonzero(labels == label)[:count] for label in range(10)]
        kept = np.sort(np.concatenate(firsts))
        arrays = images[kept, ..., 0], labels[kept]
        for name, array in zip(mnist.file_names(split), arrays, strict=True):
            packed = gzip.compress(encode_idx(array), mtime=0)
            (fashion.SAMPLE_FOLDER / f"{name}.gz").write_bytes(packed)


if __name__ == "__main__":
    main()
