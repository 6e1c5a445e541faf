"""Dicts as the values of a column, which a MindSpore program may have."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from labkit.core.tensor import Tensor
from labkit.runtime.dtypes import Array


class DictValue(dict[Any, Any]):
    """One row's dict. To the stages that only move rows, it looks like an array of one object."""

    shape, ndim, nbytes, dtype = (), 0, 0, np.dtype(object)

    def copy(self) -> "DictValue":
        return DictValue(converted(self, copy.copy, as_arrays=False))

    def tobytes(self) -> bytes:
        """Return what tells this value from others, for a checksum."""
        return repr(converted(self, np.ndarray.tobytes)).encode()


def converted(value: Any, convert: Callable[[Array], Any], as_arrays: bool = True) -> Any:
    """Convert the arrays within dicts, lists and tuples, and with `as_arrays` numbers and text."""
    if isinstance(value, dict):
        return {key: converted(item, convert, as_arrays) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(converted(item, convert, as_arrays) for item in value)
    if as_arrays and isinstance(value, Tensor | np.generic | int | float | str | bytes):
        value = value.asnumpy() if isinstance(value, Tensor) else np.array(value)
    return convert(value) if isinstance(value, np.ndarray) else value
