"""Which devices there are. Any accelerator that torch can use counts as a GPU."""

from typing import Any

import torch

from labkit.runtime import checks, devices
from labkit.runtime.settings import compute_device


def device_count(device_target: str | None = None) -> int:
    """Return how many devices of a kind there are, by default of the kind in use."""
    target = _target("device_count", device_target)
    return {"CPU": 1, "GPU": torch.accelerator.device_count(), "Ascend": 0}[target]


def is_available(device_target: str) -> bool:
    """Tell whether there is a device of a kind."""
    return device_count(device_target) > 0


def is_initialized(device_target: str) -> bool:
    """Tell whether a kind of device is the one in use."""
    return _target("is_initialized", device_target) == _target("is_initialized", None)


def get_device_name(device_id: int, device_target: str | None = None) -> str:
    """Return a device's name."""
    return _asked("get_device_name", device_id, device_target) or "CPU"


def get_device_capability(device_id: int, device_target: str | None = None) -> Any:
    """Return a GPU's major and minor compute capability, and None for a CPU."""
    return _asked("get_device_capability", device_id, device_target)


def get_device_properties(device_id: int, device_target: str | None = None) -> Any:
    """Return torch's account of a GPU, with such as `total_memory`, and None for a CPU."""
    return _asked("get_device_properties", device_id, device_target)


def _asked(function: str, device_id: int, target: str | None) -> Any:
    checks.integer(function, "device_id", device_id, 0, device_count(target) - 1)
    if _target(function, target) == "CPU":
        return None
    module = torch.get_device_module(torch.accelerator.current_accelerator())
    return getattr(module, function)(device_id)


def _target(owner: str, target: str | None) -> str:
    if target is None:
        return "GPU" if devices.is_gpu(compute_device()) else "CPU"
    return checks.one_of(owner, "device_target", target, ("CPU", "GPU", "Ascend"))
