"""Paddle's names for devices."""

import re

import torch

from labkit.runtime import checks
from labkit.runtime.settings import compute_device, set_context


def set_device(device: str) -> torch.device:
    """Compute on "cpu", "gpu" or such as "gpu:1", and return the device that is really used.

    Call it before building a network. Without a GPU, "gpu" warns and uses the CPU.

    >>> set_device("cpu")
    device(type='cpu')
    """
    found = re.fullmatch(
        r"cpu|gpu(?::(\d+))?", checks.instance("set_device", "device", device, str)
    )
    if found is None:
        raise ValueError(
            checks.complaint("set_device", "device", "'cpu', 'gpu' or 'gpu:N'", device)
        )
    set_context(device_target=device[:3].upper(), device_id=int(found[1] or 0))
    return compute_device()
