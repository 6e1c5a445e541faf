"""Where a run stands in its data, and the random generators that decide what comes next."""

import dataclasses
import random
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from labkit.core.calling import first_tensor
from labkit.core.tensor import to_torch
from labkit.formats.checkpoints.contents import bytes_of
from labkit.runtime.settings import compute_device

States = dict[str, Any]


@dataclasses.dataclass
class Position:
    """An epoch is one pass over the data, unless `sink_size` or an endless dataset sets it."""

    epoch: int = 0  # As callbacks count them.
    steps_in_epoch: int = 0
    is_epoch_over: bool = False  # Its validation and its `epoch_end` callbacks too.
    pass_number: int = 0
    steps_in_pass: int = 0
    generators_at_pass_start: States = dataclasses.field(default_factory=dict)
    had_workers_at_pass_start: bool = False


class Stamp(NamedTuple):
    """Tells checkpoints apart."""

    saved_at: int
    run: str  # Kept when the run is resumed.
    is_automatic: bool = False  # Saved by `resume=` itself, which may remove it again.


def generator_states(others: Sequence[torch.Generator]) -> States:
    version, words, gauss = random.getstate()
    return {
        "python": (version, np.array(words, np.int64), gauss),
        "numpy": np.random.get_state(legacy=False),
        "torch": torch.get_rng_state(),
        "cuda": torch.cuda.get_rng_state() if compute_device().type == "cuda" else None,
        "others": [generator.get_state() for generator in others],
    }


def set_generator_states(states: States, others: Sequence[torch.Generator]) -> None:
    version, words, gauss = states["python"]
    random.setstate((version, tuple(words.tolist()), gauss))
    np.random.set_state(states["numpy"])
    torch.set_rng_state(states["torch"])
    if states["cuda"] is not None and compute_device().type == "cuda":
        torch.cuda.set_rng_state(states["cuda"])
    for generator, state in zip(others, states["others"], strict=False):
        generator.set_state(state)


def labels_digest(batch: Sequence[Any] | None) -> int | None:
    """Tell batches apart by their whole-number labels, which augmentation leaves alone."""
    labels = first_tensor(batch[-1:]) if batch else None
    if labels is None or to_torch(labels).is_floating_point():
        return None
    return zlib.crc32(bytes_of(to_torch(labels)))
