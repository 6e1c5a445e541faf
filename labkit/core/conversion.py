"""Turning users' values into torch tensors."""

from typing import Any

import numpy as np
import torch

from labkit.runtime import checks
from labkit.runtime.devices import sent
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import compute_device

_ACCEPTED = "a number, a nested list of numbers, an array or a tensor"


def share_array(array: Array) -> torch.Tensor:
    """View an array as a CPU tensor, copying only where torch cannot share its memory."""
    if array.dtype.kind not in "biufc":
        raise TypeError(f"A tensor holds numbers, but got an array of {array.dtype}.")
    if not (array.flags.writeable and array.dtype.isnative) or any(
        stride < 0 or stride % array.itemsize for stride in array.strides
    ):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    return torch.from_numpy(array)


def copy_to_device(value: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Copy host data. NumPy data keeps its dtype; Python floats become float32."""
    if value is None or isinstance(value, str | bytes | dict | set):
        raise TypeError(checks.complaint("Tensor", "input_data", _ACCEPTED, value))
    try:
        array = np.array(value, order="C")
    except ValueError as error:
        raise TypeError(
            checks.complaint("Tensor", "input_data", "rectangular, with rows of one length", value)
        ) from error
    if dtype is None and array.dtype == np.float64 and _holds_python_numbers(value):
        dtype = torch.float32
    return sent(share_array(array), compute_device(), dtype)


def _holds_python_numbers(value: Any) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return not hasattr(value, "__array__")
