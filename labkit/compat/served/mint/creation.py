"""The kernels of `mint` that make tensors. Those are always on the compute device."""

from typing import Any

import torch

from labkit.kernels import random_draws
from labkit.runtime import checks
from labkit.runtime.settings import compute_device

Size = int | tuple[int, ...] | list[int]


def arange(start: float = 0, end: Any = None, step: float = 1, *, dtype: Any = None) -> Any:
    start, end = (0, start) if end is None else (start, end)
    return torch.arange(start, end, step, **_placed(dtype))


def linspace(start: float, end: float, steps: int, *, dtype: Any = None) -> Any:
    return torch.linspace(start, end, steps, **_placed(dtype))


def eye(n: int, m: int | None = None, dtype: Any = None) -> Any:
    return torch.eye(n, n if m is None else m, **_placed(dtype))


def zeros(size: Size, *, dtype: Any = None) -> Any:
    return torch.zeros(_shape(size), **_placed(dtype))


def ones(size: Size, *, dtype: Any = None) -> Any:
    return torch.ones(_shape(size), **_placed(dtype))


def full(size: Size, fill_value: Any, *, dtype: Any = None) -> Any:
    if isinstance(fill_value, torch.Tensor):
        return fill_value.reshape(()).to(dtype or fill_value.dtype).expand(_shape(size)).clone()
    return torch.full(_shape(size), fill_value, **_placed(dtype))


def full_like(input: torch.Tensor, fill_value: Any, *, dtype: Any = None) -> Any:
    return full(tuple(input.shape), fill_value, dtype=dtype or input.dtype)


def empty(*size: Size, dtype: Any = None, device: Any = None, pin_memory: bool = False) -> Any:
    checks.boolean("empty", "pin_memory", pin_memory)
    return torch.empty(_shape(*size), **_placed(dtype, device))


def empty_like(
    input: torch.Tensor, *, dtype: Any = None, device: Any = None, pin_memory: bool = False
) -> Any:
    return empty(*input.shape, dtype=dtype or input.dtype, device=device, pin_memory=pin_memory)


def rand(*size: Size, generator: Any = None, dtype: Any = None, device: Any = None) -> Any:
    return torch.rand(_shape(*size), generator=generator, **_placed(dtype, device))


def rand_like(input: torch.Tensor, *, dtype: Any = None, device: Any = None) -> Any:
    return rand(*input.shape, dtype=dtype or input.dtype, device=device)


def randn(*size: Size, generator: Any = None, dtype: Any = None, device: Any = None) -> Any:
    if size and isinstance(size[-1], torch.dtype):  # As MindSpore's own examples write it.
        size, dtype = size[:-1], size[-1]
    return torch.randn(_shape(*size), generator=generator, **_placed(dtype, device))


def randn_like(input: torch.Tensor, *, dtype: Any = None, device: Any = None) -> Any:
    return randn(*input.shape, dtype=dtype or input.dtype, device=device)


def randint(
    low: int = 0,
    high: Any = None,
    size: Any = None,
    *,
    generator: Any = None,
    dtype: Any = None,
    device: Any = None,
) -> Any:
    if size is None:  # It was called as randint(high, size).
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    return torch.randint(low, high, _shape(size), generator=generator, **_placed(dtype, device))


def randint_like(
    input: torch.Tensor, low: int = 0, high: Any = None, *, dtype: Any = None, device: Any = None
) -> Any:
    return randint(low, high, tuple(input.shape), dtype=dtype or input.dtype, device=device)


def randperm(n: int, *, generator: Any = None, dtype: Any = None) -> Any:
    return torch.randperm(n, generator=generator, **_placed(dtype or torch.int64))


def normal(mean: Any = 0.0, std: Any = 1.0, size: Size | None = None, generator: Any = None) -> Any:
    if size is None and any(isinstance(each, torch.Tensor) for each in (mean, std)):
        return torch.normal(mean, std, generator=generator)
    shape = () if size is None else _shape(size)
    return torch.normal(mean, std, shape, generator=generator, **_placed(None))


def bernoulli(input: torch.Tensor, *, generator: Any = None) -> Any:
    return random_draws.bernoulli(input, input, generator)


def multinomial(
    input: torch.Tensor, num_samples: int, replacement: bool = False, *, generator: Any = None
) -> Any:
    return random_draws.multinomial(input, num_samples, replacement, generator).long()


def _shape(*sizes: Any) -> tuple[int, ...]:
    """Read sizes that are given one by one, or as one sequence or tensor."""
    if len(sizes) == 1 and isinstance(sizes[0], torch.Tensor):
        return tuple(sizes[0].reshape(-1).tolist())
    return tuple(sizes[0]) if len(sizes) == 1 and isinstance(sizes[0], tuple | list) else sizes


def _placed(dtype: Any, device: Any = None) -> dict[str, Any]:
    if device is not None:
        checks.instance("mint", "device", device, str)
    return {"dtype": dtype, "device": compute_device()}


KERNELS = (
    *(arange, linspace, eye, zeros, ones, full, full_like, empty, empty_like, rand, rand_like),
    *(randn, randn_like, randint, randint_like, randperm, normal, bernoulli, multinomial),
)
