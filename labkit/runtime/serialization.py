"""Objects as bytes, to go between the processes of one job. Nothing from elsewhere is unpacked."""

import io
import pickle
from types import ModuleType
from typing import Any

import torch

from labkit.runtime.settings import compute_device


def packed(value: Any, pickler: ModuleType = pickle) -> bytes:
    """A plain pickle of a uint32 tensor cannot be read again."""
    torch.save(value, buffer := io.BytesIO(), pickler, pickle_protocol=4)
    return buffer.getvalue()


def unpacked(data: bytes) -> Any:
    """What was on another process's GPU comes to this one's device."""
    device = compute_device()
    count = torch.accelerator.device_count()
    kind = gpu.type if (gpu := torch.accelerator.current_accelerator()) else ""
    places = {f"{kind}:{number}": str(device) for number in range(count)}
    return torch.load(io.BytesIO(data), places, weights_only=False)
