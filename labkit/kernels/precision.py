"""Computing in more bits than half precision has."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch

from labkit.runtime.devices import sent
from labkit.runtime.torch_internals import cpu_computes_in, pytree

Result = TypeVar("Result")


def with_wide_sums(kernel: Callable[..., Result], x: torch.Tensor, *rest: Any) -> Result:
    """Call a kernel such as a convolution or a matrix product, on tensors of one type.

    Half-precision hardware multiplies 16-bit operands, sums in float32 and rounds once. On a CPU
    without it, torch does that ten times slower than the float32 kernel does; so that one is used.
    Results and gradients are rounded to 16 bits all the same, and overflow alike.

    GPUs have no such kernels for integers, and floats would round. So the host computes those.
    """
    if x.is_cpu:
        return in_float32(kernel, x, *rest) if x.dtype in _EMULATED else kernel(x, *rest)
    if x.is_floating_point() or x.is_complex() or x.is_meta:
        return kernel(x, *rest)
    return on_host(kernel, x, *rest)


def on_host(kernel: Callable[..., Result], x: torch.Tensor, *rest: Any) -> Result:
    """Call a kernel that the device of `x` lacks, and bring its results back."""
    result = kernel(*pytree.tree_map_only(torch.Tensor, torch.Tensor.cpu, (x, *rest)))
    return pytree.tree_map_only(torch.Tensor, lambda each: sent(each, x.device), result)


def in_float32(kernel: Callable[..., Result], x: torch.Tensor, *rest: Any) -> Result:
    """Call a kernel in float32 if `x` has half precision, on any device, and round its results.

    Arguments and results may be lists or tuples of tensors.
    """
    if x.dtype is not torch.float16 and x.dtype is not torch.bfloat16:
        return kernel(x, *rest)
    result = kernel(x.float(), *_converted(rest, x.dtype, torch.float32))
    return _converted(result, torch.float32, x.dtype)


def at_least_float32(x: torch.Tensor) -> torch.Tensor:
    """Widen half precision, and convert integers."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _converted(nest: Any, source: torch.dtype, target: torch.dtype) -> Any:
    if isinstance(nest, torch.Tensor):
        return nest.to(target) if nest.dtype is source else nest
    if isinstance(nest, tuple | list):
        return tuple(_converted(each, source, target) for each in nest)
    return nest


_EMULATED = {dtype for dtype in (torch.float16, torch.bfloat16) if not cpu_computes_in(dtype)}
