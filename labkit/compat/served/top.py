"""Names that only `mindspore` itself has. In `mindspore.common`, `tensor` is a module."""

from typing import Any

from labkit.core.tensor import Tensor


def tensor(
    input_data: Any = None, dtype: Any = None, shape: Any = None, init: Any = None
) -> Tensor:
    """Make a `Tensor`."""
    return Tensor(input_data, dtype, shape, init)
