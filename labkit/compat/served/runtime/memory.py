"""The device's memory, in bytes. As in MindSpore, every figure is 0 on a CPU."""

from collections.abc import Callable
from typing import Any

import torch

from labkit.runtime import checks, devices
from labkit.runtime.settings import compute_device, set_context


def memory_allocated(device_target: str | None = None) -> int:
    """Return how much tensors take."""
    return _asked(torch.accelerator.memory_allocated, device_target)


def max_memory_allocated(device_target: str | None = None) -> int:
    """Return the most that tensors have taken."""
    return _asked(torch.accelerator.max_memory_allocated, device_target)


def memory_reserved(device_target: str | None = None) -> int:
    """Return how much the process holds, with what is kept for later tensors."""
    return _asked(torch.accelerator.memory_reserved, device_target)


def max_memory_reserved(device_target: str | None = None) -> int:
    """Return the most that the process has held."""
    return _asked(torch.accelerator.max_memory_reserved, device_target)


def reset_peak_memory_stats(device_target: str | None = None) -> None:
    """Start both maxima again. Torch cannot reset only one."""
    _asked(torch.accelerator.reset_peak_memory_stats, device_target)


reset_max_memory_allocated = reset_max_memory_reserved = reset_peak_memory_stats


def memory_stats(device_target: str | None = None) -> dict[str, int]:
    """Return the figures by MindSpore's names."""
    reserved, allocated = memory_reserved(device_target), memory_allocated(device_target)
    return {
        "total_reserved_memory": reserved,
        "total_allocated_memory": allocated,
        "total_idle_memory": reserved - allocated,
        "max_reserved_memory": max_memory_reserved(device_target),
        "max_allocated_memory": max_memory_allocated(device_target),
    }


def memory_summary(device_target: str | None = None) -> str:
    """Return `memory_stats` as lines of text."""
    figures = memory_stats(device_target).items()
    return "\n".join(f"{name.replace('_', ' '):24}{size:>18,} B" for name, size in figures)


def empty_cache() -> None:
    """Give back what is only kept for later tensors."""
    devices.release_cached_memory(compute_device())


def set_memory(
    init_size: str = "2GB",
    increase_size: str = "2GB",
    max_size: str = "1024GB",
    optimize_level: str = "O0",
    huge_page_reserve_size: str = "0GB",
) -> None:
    """Store the settings of MindSpore's allocator. Torch's own takes memory as it is needed."""
    for name, size in ("init_size", init_size), ("huge_page_reserve_size", huge_page_reserve_size):
        checks.instance("set_memory", name, size, str, "a size such as '2GB'")
    set_context(
        mempool_block_size=increase_size,
        max_device_memory=max_size,
        memory_optimize_level=optimize_level,
    )


def _asked(function: Callable[..., Any], target: str | None) -> Any:
    if target is not None:
        checks.one_of(function.__name__, "device_target", target, ("CPU", "GPU", "Ascend"))
    device = compute_device()
    return function(device) if devices.is_gpu(device) and target != "CPU" else 0
