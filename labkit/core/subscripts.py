"""Reading what stands within the brackets of `x[...]`, and what is assigned there."""

from types import EllipsisType
from typing import Any

import numpy as np
import torch

from labkit.core.bindings import Wrapper, operand
from labkit.core.conversion import copy_to_device
from labkit.kernels.indexing import Index
from labkit.runtime.settings import is_served
from labkit.runtime.torch_internals import pytree

_LONGEST_AS_TUPLE = 31


def torch_index(index: Any) -> Index:
    is_tuple = isinstance(index, tuple) or (isinstance(index, list) and _stands_for_a_tuple(index))
    items = index if is_tuple else (index,)
    return tuple(_stacked(i) if isinstance(i, tuple | list | range) else operand(i) for i in items)


def new_values(value: Any, dtype: torch.dtype) -> Any:
    value = _stacked(value) if isinstance(value, tuple | list) else operand(value)
    return value if isinstance(value, int | float) else _tensor(value).to(dtype)


def _stands_for_a_tuple(items: list[Any]) -> bool:
    """Tell whether a list has an item for each axis. To MindSpore, any but a flat one has."""
    if len(items) > _LONGEST_AS_TUPLE:
        return False
    if any(isinstance(each, slice | EllipsisType | None) for each in items):
        return True
    if not any(isinstance(each, tuple | list | np.ndarray | Wrapper) for each in items):
        return False
    return is_served() or len({_shape_of(each) for each in items}) > 1


def _shape_of(item: Any) -> tuple[int, ...]:
    if isinstance(item, tuple | list):
        return (len(item), *_shape_of(item[0])) if item else (0,)
    return tuple(getattr(item, "shape", ()))


def _stacked(values: Any) -> torch.Tensor:
    """Convert a nested list, through whose tensors gradients go on flowing."""
    if not any(isinstance(leaf, torch.Tensor) for leaf in pytree.tree_leaves(values)):
        return copy_to_device(np.array(values))
    return torch.stack([_stacked(v) if isinstance(v, tuple | list) else _tensor(v) for v in values])


def _tensor(value: Any) -> torch.Tensor:
    value = value._data if isinstance(value, Wrapper) else value
    return value if isinstance(value, torch.Tensor) else copy_to_device(value)
