"""Names that only `mindspore` itself has. In `mindspore.common`, `tensor` is a module."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import labkit
from labkit.core.tensor import Tensor
from labkit.ops import constexpr, is_tensor
from labkit.runtime import checks
from labkit.runtime.settings import compute_device, get_context, set_context

__all__ = [
    "_no_grad",
    "constexpr",
    "from_numpy",
    "get_current_device",
    "is_tensor",
    "recompute",
    "run_check",
    "set_deterministic",
    "set_recursion_limit",
    "tensor",
]

_no_grad, from_numpy = torch.no_grad, Tensor.from_numpy


def tensor(
    input_data: Any = None,
    dtype: Any = None,
    shape: Any = None,
    init: Any = None,
    const_arg: bool = False,
    device: str | None = None,
) -> Tensor:
    """Make a `Tensor`."""
    return Tensor(input_data, dtype, shape, init, const_arg=const_arg, device=device)


class _Device(NamedTuple):
    device_target: str
    device_id: int


def get_current_device() -> _Device:
    """Return the `device_target` and the `device_id` as they were set."""
    return _Device(get_context("device_target"), get_context("device_id"))


def set_deterministic(deterministic: bool) -> None:
    """Ask torch for kernels whose results repeat exactly."""
    is_on = checks.boolean("set_deterministic", "deterministic", deterministic)
    set_context(deterministic="ON" if is_on else "OFF")


def set_recursion_limit(recursion_limit: int = 1000) -> None:
    """Store the compiler's `max_call_depth`."""
    set_context(max_call_depth=recursion_limit)


def recompute(block: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a cell. Its outputs are kept for the backward pass all the same."""
    return checks.function("recompute", "block", block, "a Cell")(*args, **kwargs)


def run_check() -> None:
    """Multiply two tensors on the device, and say who serves MindSpore."""
    product = Tensor([1.0, 2.0]) * Tensor([3.0, 4.0])
    print(f"labkit {labkit.__version__} serves MindSpore on {compute_device()}.")
    print(f"[1. 2.] * [3. 4.] = {product}")
