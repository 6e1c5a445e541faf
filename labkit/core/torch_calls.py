"""Torch's own functions and modules, within a cell that runs in mixed precision."""

import contextlib
from typing import TYPE_CHECKING, Any

import torch

from labkit.runtime.settings import compute_device

if TYPE_CHECKING:
    from labkit.core.precision import Precision


def autocast(precision: "Precision | None") -> contextlib.AbstractContextManager[Any]:
    """Turn torch's autocast on for half precision, and off for anything else."""
    device = compute_device().type
    if not torch.amp.is_autocast_available(device):
        return contextlib.nullcontext()
    if precision is not None and precision.products is not torch.float32:
        return torch.autocast(device, precision.products, cache_enabled=False)
    if torch.is_autocast_enabled(device):
        return torch.autocast(device, enabled=False)
    return contextlib.nullcontext()
