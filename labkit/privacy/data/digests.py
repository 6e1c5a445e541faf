"""Knowing a row again by its content."""

import dataclasses
import hashlib
from collections.abc import Sequence

import numpy as np

from labkit.dataset.blocks import Column
from labkit.dataset.draws import seeded_user_code
from labkit.dataset.plan import Plan
from labkit.privacy.data.rows import FIXED_DRAWS, PROBED_ROWS, is_random
from labkit.privacy.data.union import rows_at_once
from labkit.runtime.dtypes import Array


def digests_of(columns: Sequence[Column]) -> Array:
    """Return 64 bits for each row. Equal values give equal bits in float32 and float64 alike."""
    canonical = [
        [_canonical(row) for row in column] if isinstance(column, list) else _canonical(column)
        for column in columns
    ]
    digests = (
        hashlib.sha256(b"".join(value.tobytes() for value in row)).digest()[:8]
        for row in zip(*canonical, strict=True)
    )
    return np.frombuffer(b"".join(digests), "<u8")


def digests_of_source(stored: Plan) -> Array | None:
    """Digest rows that may be random, with the same draw for each. None if no seed holds them."""
    count = stored.size()
    if not is_random(stored):
        one_pass = stored.blocks(FIXED_DRAWS, rows_at_once(stored))
        return np.concatenate([digests_of(block) for block in one_pass])
    read = stored.reader(dataclasses.replace(FIXED_DRAWS, seeds_user_code=False))

    def digest(position: int) -> int:
        with seeded_user_code(FIXED_DRAWS, 0, 0):
            return int(digests_of(read(np.array([position])))[0])

    if any(digest(each) != digest(each) for each in range(min(count, PROBED_ROWS))):
        return None
    return np.fromiter(map(digest, range(count)), np.uint64, count)


def _canonical(values: Array) -> Array:
    if values.dtype.kind in "US":
        return values
    return values.astype("<f4" if values.dtype.kind == "f" or values.itemsize <= 2 else "<i8")
