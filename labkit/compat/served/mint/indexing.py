"""The kernels of `mint` that take indices, which may be int32, and are checked for a GPU."""

from typing import Any

import torch

from labkit.kernels import bounds, selection


def gather(input: torch.Tensor, dim: int, index: torch.Tensor) -> Any:
    return selection.gather_elements(input, dim, _whole("gather", index))


def index_select(input: torch.Tensor, dim: int, index: torch.Tensor) -> Any:
    size = input.size(dim)
    inside, is_outside = bounds.for_reading(
        "index_select", input, _whole("index_select", index), size, -size
    )
    picked = input.index_select(dim, selection.counted_from_start(inside, size))
    return bounds.nan_where(None if is_outside is None else is_outside.any(), picked)


def take(input: torch.Tensor, index: torch.Tensor) -> Any:
    return gather(input.flatten(), 0, index.flatten()).reshape(index.shape)


def scatter(input: torch.Tensor, dim: int, index: torch.Tensor, src: Any) -> Any:
    return input.scatter(dim, _places("scatter", input, dim, index), src)


def scatter_add(input: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor) -> Any:
    return input.scatter_add(dim, _places("scatter_add", input, dim, index), src)


def index_add(
    input: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor, *, alpha: float = 1
) -> Any:
    return input.index_add(dim, _places("index_add", input, dim, index), source, alpha=alpha)


def repeat_interleave(
    input: torch.Tensor, repeats: Any, dim: int | None = None, *, output_size: int | None = None
) -> Any:
    if isinstance(repeats, tuple | list):
        repeats = torch.tensor(repeats, device=input.device)
    return input.repeat_interleave(repeats, dim, output_size=output_size)


def _places(owner: str, input: torch.Tensor, dim: int, index: torch.Tensor) -> torch.Tensor:
    return selection.places_to_write(owner, input, dim, _whole(owner, index))


def _whole(owner: str, index: torch.Tensor) -> torch.Tensor:
    if not isinstance(index, torch.Tensor) or index.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{owner}: 'index' must be a Tensor of Int32 or Int64.")
    return index


KERNELS = gather, index_select, take, scatter, scatter_add, index_add, repeat_interleave
