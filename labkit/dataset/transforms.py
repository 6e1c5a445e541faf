"""Transforms for any kind of column."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from labkit.dataset.transform import Transform
from labkit.runtime import checks
from labkit.runtime.dtypes import Array, as_dtype

__all__ = ["Compose", "OneHot", "TypeCast"]


class TypeCast(Transform):
    """Convert to a labkit or NumPy dtype.

    >>> TypeCast(np.int32)(np.array([1.9, -1.9]))
    array([ 1, -1], dtype=int32)
    """

    _is_elementwise = True

    def __init__(self, data_type: Any) -> None:
        self.data_type = as_dtype(data_type, "TypeCast", "data_type")
        if self.data_type.numpy is None:
            raise TypeError(f"TypeCast: datasets hold NumPy arrays, which lack {self.data_type}.")

    def _apply(self, rows: Array, chance: Array) -> Array:
        return rows.astype(self.data_type.numpy)


class OneHot(Transform):
    """Turn class numbers into rows with a 1 at that class, optionally smoothed.

    >>> OneHot(3)(np.int32(1))
    array([0, 1, 0], dtype=int32)
    """

    def __init__(self, num_classes: int, smoothing_rate: float = 0.0) -> None:
        self.num_classes = checks.integer("OneHot", "num_classes", num_classes, 1)
        self.smoothing_rate = checks.number(
            "OneHot", "smoothing_rate", smoothing_rate, minimum=0, maximum=1
        )

    def _apply(self, rows: Array, chance: Array) -> Array:
        if rows.dtype.kind not in "iu":
            raise TypeError(f"OneHot: expected integer labels, but got {rows.dtype}.")
        wrong = rows[(rows < 0) | (rows >= self.num_classes)]
        if wrong.size:
            raise ValueError(
                f"OneHot: labels must be from 0 to {self.num_classes - 1}, but got {wrong[0]}."
            )
        labels = rows.reshape(len(rows), *(size for size in rows.shape[1:] if size != 1))
        if labels.ndim > 2:
            raise self._wrong_shape("one label or a vector of them", rows)
        hot = labels[..., None] == np.arange(self.num_classes)
        if self.smoothing_rate:
            return hot * (1 - self.smoothing_rate) + self.smoothing_rate / self.num_classes
        return hot.astype(rows.dtype)


class Compose:
    """Apply transforms or functions one after another."""

    def __init__(self, transforms: Sequence[Callable[..., Any]]) -> None:
        self.transforms = flatten_operations("Compose", "transforms", transforms)

    def __call__(self, *data: Any) -> Any:
        for transform in self.transforms:
            result = transform(*data)
            data = result if isinstance(result, tuple) else (result,)
        return data[0] if len(data) == 1 else data

    def __repr__(self) -> str:
        return f"Compose({list(self.transforms)})"


def flatten_operations(owner: str, name: str, operations: Any) -> tuple[Callable[..., Any], ...]:
    """Check one operation or a list of them, and open up each `Compose` for the planner."""
    listed = operations if isinstance(operations, list | tuple) else [operations]
    if not listed:
        raise ValueError(f"{owner}: '{name}' is empty.")
    flat: list[Callable[..., Any]] = []
    for operation in listed:
        if not callable(operation) or (
            isinstance(operation, type) and issubclass(operation, Transform)
        ):
            raise TypeError(checks.complaint(owner, name, "transforms or functions", operation))
        flat += operation.transforms if type(operation) is Compose else [operation]
    return tuple(flat)
