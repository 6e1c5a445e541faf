"""What labkit needs of a GPU, whoever made it, and copies that do not hold the host up."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from labkit.runtime.torch_internals import count_dispatch_modes

# Apple's GPUs share the host's memory, and torch pins none for them.
_WITHOUT_PINNED_MEMORY = ("cpu", "mps", "meta")
_MOST_PINNED_BYTES = 256 << 20  # Torch keeps what it has pinned, and a whole dataset is sent once.


def is_gpu(device: torch.device) -> bool:
    return device.type not in ("cpu", "meta")


def name_of(device: torch.device) -> str:
    """Return such as `cuda:0 (NVIDIA H100)`."""
    ask = (
        getattr(torch.get_device_module(device), "get_device_name", None)
        if is_gpu(device)
        else None
    )
    return str(device) if ask is None else f"{device} ({ask(device)})"


@functools.cache
def has_float64(device: torch.device) -> bool:
    """Apple's GPUs lack it, and so do some of Intel's."""
    if device.type == "xpu":
        return torch.xpu.get_device_properties(device).has_fp64
    try:
        torch.empty(1, dtype=torch.float64, device=device)
    except TypeError:
        return False
    return True


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float64 if has_float64(device) else torch.float32


def widened(x: torch.Tensor) -> torch.Tensor:
    """Convert to float64, or to float32 where the device has nothing wider."""
    return x.to(widest_float(x.device))


def fitting(dtype: torch.dtype, device: torch.device) -> torch.dtype:
    """Return the type in which a device holds host data of this type."""
    narrower = {torch.float64: torch.float32, torch.complex128: torch.complex64}.get(dtype)
    return dtype if narrower is None or has_float64(device) else narrower


def free_memory(device: torch.device) -> int:
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()
    return torch.accelerator.get_memory_info(device)[0] if is_gpu(device) else 0


def synchronize(device: torch.device) -> None:
    """Wait until the device has done its work."""
    if is_gpu(device):
        torch.accelerator.synchronize(device)


def release_cached_memory(device: torch.device) -> None:
    if device.type == "mps":
        torch.mps.empty_cache()
    elif is_gpu(device):
        torch.accelerator.empty_cache()


def random_state(device: torch.device) -> torch.Tensor:
    """Return the state of the generator that a device's kernels draw from by default."""
    if is_gpu(device):
        return torch.get_device_module(device).get_rng_state(device)
    return torch.get_rng_state()


def set_random_state(device: torch.device, state: torch.Tensor) -> None:
    if is_gpu(device):
        torch.get_device_module(device).set_rng_state(state, device)
    else:
        torch.set_rng_state(state)


def sent(data: torch.Tensor, device: torch.device, dtype: Any = None) -> torch.Tensor:
    """Start a copy to the device, and go on. From unpinned memory the host would have to wait for
    all earlier work, and could not prepare the next meanwhile.
    """
    dtype = dtype or fitting(data.dtype, device)
    if device.type in _WITHOUT_PINNED_MEMORY or not data.is_cpu or data.layout != torch.strided:
        return data.to(device, dtype)
    if count_dispatch_modes() or torch.compiler.is_compiling():  # A recording copies it only once.
        return data.to(device, dtype)
    if data.nbytes > _MOST_PINNED_BYTES:
        return data.to(device, dtype)
    # Its owner may write to it again, and pinning would not copy what is pinned already.
    own = data.to(dtype, copy=data.is_pinned() or not data.is_contiguous())
    return own.pin_memory().to(device, non_blocking=True)


def placed(values: Any, device: torch.device, dtype: Any = None) -> torch.Tensor:
    """`torch.as_tensor`, whose own copy to a GPU would wait."""
    home = values.device if isinstance(values, torch.Tensor) else "cpu"
    return sent(torch.as_tensor(values, dtype=dtype, device=home), device)


class Arriving:
    """Copies to the host that are under way, behind the work that is queued so far."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        devices = {
            each.device for each in tensors if each.device.type not in _WITHOUT_PINNED_MEMORY
        }
        self._copies = [
            each.detach().to("cpu", non_blocking=each.device in devices) for each in tensors
        ]
        self._events = [_event_on(device) for device in devices]

    def has_arrived(self) -> bool:
        return all(event.query() for event in self._events)

    def tensors(self) -> list[torch.Tensor]:
        """Wait for the copies, and for none of the work that was queued after them."""
        for event in self._events:
            event.synchronize()
        return self._copies


class Readout:
    """Some numbers, of which those in tensors are on their way to the host in a few copies."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = [each.item() if isinstance(each, np.generic) else each for each in values]
        self._places: dict[Any, list[int]] = {}
        for place, each in enumerate(values):
            if isinstance(each, torch.Tensor):
                self._places.setdefault((each.device, each.dtype, each.shape), []).append(place)
        groups = ([values[place] for place in each] for each in self._places.values())
        self._arriving = Arriving(
            [each[0] if len(each) == 1 else torch.stack(each) for each in groups]
        )
        self.has_arrived = self._arriving.has_arrived

    def numbers(self) -> list[Any]:
        for places, tensor in zip(self._places.values(), self._arriving.tensors(), strict=True):
            for place, number in zip(places, tensor.reshape(-1).tolist(), strict=True):
                self._values[place] = number
        return self._values


def _event_on(device: torch.device) -> torch.Event:
    event = torch.Event(device)
    event.record(torch.accelerator.current_stream(device))
    return event
