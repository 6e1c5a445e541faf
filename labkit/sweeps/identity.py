"""Telling whether a call of `sweep` is the same as an earlier one, so that it goes on from that."""

import contextlib
import io
from typing import Any

import cloudpickle
import numpy as np
import torch

from labkit.dataset import provenance
from labkit.dataset.dataset import Dataset
from labkit.formats.checkpoints.contents import bytes_of
from labkit.runtime.seeds import temporary_seed
from labkit.runtime.settings import settings
from labkit.train.checkpoints.digests import digest_of_data
from labkit.train.settings.fingerprints import digest, digest_of_code


def identity_of(code: tuple[Any, ...], datasets: tuple[Any, ...], facts: Any) -> str:
    """Cover the user's code, the values and data that it refers to, and the sweep's own data."""
    parts = (part for each in datasets for part in (each if isinstance(each, tuple) else [each]))
    data = [(digest_of_data(each), _digests_in(each)) for each in parts]
    context = settings.profile, settings.default_init
    return digest((digest_of_code(code), sorted(_digests_in(code)), data, facts, context))


class _Visitor(cloudpickle.Pickler):
    """Pickling visits all that a worker would be sent. Its bytes differ from process to process."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.digests: list[str] = []

    def reducer_override(self, value: Any) -> Any:
        if (facts := _facts_of(value)) is None:
            return super().reducer_override(value)
        self.digests.append(digest(facts))
        return int, ()


def _digests_in(value: Any) -> list[str]:
    visitor = _Visitor()
    with contextlib.suppress(Exception):  # Without workers, it need not be picklable.
        visitor.dump(value)
    return visitor.digests


def _facts_of(value: Any) -> Any:
    if isinstance(value, torch.Tensor) and value.layout == torch.strided:
        return tuple(value.shape), provenance.digest_of([np.asarray(bytes_of(value))])
    if isinstance(value, np.ndarray):
        is_plain = not value.dtype.hasobject
        return value.shape, provenance.digest_of([value]) if is_plain else digest_of_code(
            tuple(value.flat)
        )
    if isinstance(value, Dataset):
        with temporary_seed(0):  # The first batch tells of the transforms and the batch size.
            stages = [type(each).__name__ for each in value._plan.walk()]
            return digest_of_data(value), stages, _digests_in(value._first_row())
    if isinstance(value, torch.utils.data.DataLoader):
        rows, kind = value.dataset, type(value.sampler).__name__
        with temporary_seed(0):
            first = None if isinstance(rows, torch.utils.data.IterableDataset) else rows[0]
        code = digest_of_code((type(rows), value.collate_fn))
        return digest_of_data(value), value.batch_size, kind, code, _digests_in((first, rows))
    return None
