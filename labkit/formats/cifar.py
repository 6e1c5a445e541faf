"""CIFAR's binary version: each record is label bytes, then a red, a green and a blue plane."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from labkit.runtime.dtypes import Array

IMAGE_BYTES = 3 * 32 * 32
_RECORDS_AT_ONCE = 1024


def read_labels(path: Path, class_counts: Sequence[int]) -> Array:
    """Check a file, and return its labels: a column for each of the counts of classes."""
    width, size = len(class_counts) + IMAGE_BYTES, path.stat().st_size
    if not size or size % width:
        raise ValueError(
            f"{path} is cut short or of another kind: its {size:,} bytes are not one or more "
            f"records of {width:,} bytes. Fetch it again."
        )
    pieces = []
    with path.open("rb") as file:
        while piece := file.read(width * _RECORDS_AT_ONCE):
            records = np.frombuffer(piece, np.uint8).reshape(-1, width)
            pieces.append(records[:, :-IMAGE_BYTES].copy())
    labels = np.concatenate(pieces)
    for record, column in np.argwhere(labels >= np.array(class_counts))[:1]:
        raise ValueError(
            f"{path} is damaged or of another kind: record {record} has the label "
            f"{labels[record, column]}, but there are {class_counts[column]} classes. "
            "Fetch it again."
        )
    return labels


def decode_records(records: Sequence[bytes]) -> list[Array]:
    """Return the images, as uint8 (N, 32, 32, 3), and then each column of labels."""
    table = np.frombuffer(b"".join(records), np.uint8).reshape(len(records), -1)
    planes = table[:, -IMAGE_BYTES:].reshape(-1, 3, 32, 32)
    images = np.stack([planes[:, channel] for channel in range(3)], axis=-1)
    return [images, *(labels.astype(np.uint32) for labels in table[:, :-IMAGE_BYTES].T)]
