"""What a tensor tells of its shape and type."""

import math
from typing import Any, cast

from labkit.core.bindings import Wrapper
from labkit.core.shapes import Count, Shape
from labkit.runtime.devices import is_gpu
from labkit.runtime.dtypes import DType, as_dtype


class Properties(Wrapper):
    __slots__ = ()

    @property
    def shape(self) -> Shape:
        return Shape(self._stored.shape)

    @property
    def dtype(self) -> DType:
        return as_dtype(self._stored.dtype)

    @property
    def device(self) -> str:
        """`"CPU"`, or such as `"GPU:0"`."""
        device = self._stored.device
        return f"GPU:{device.index}" if is_gpu(device) else device.type.upper()

    @property
    def ndim(self) -> int:
        return self._stored.dim()

    @property
    def size(self) -> Count:
        """The number of elements."""
        count = self._stored.numel()
        return Count(count) if type(count) is int else cast(Count, count)  # Free, during export.

    @property
    def itemsize(self) -> int:
        return self._stored.element_size()

    @property
    def nbytes(self) -> int:
        return self.size * self.itemsize

    @property
    def strides(self) -> tuple[int, ...]:
        """The steps in bytes along each axis, were the elements stored in row order."""
        return tuple(self.itemsize * math.prod(self.shape[i + 1 :]) for i in range(self.ndim))

    def stride(self, dim: int | None = None) -> Any:
        """Return the step in elements along an axis, or a list of the steps along all."""
        return list(self._stored.stride()) if dim is None else self._stored.stride(dim)

    def storage_offset(self) -> int:
        return int(self._stored.storage_offset())

    def data_ptr(self) -> int:
        return self._stored.data_ptr()

    @property
    def is_meta(self) -> bool:
        """Whether it has a shape and a type, but no values."""
        return self._stored.is_meta

    def numel(self) -> int:
        return self._stored.numel()

    def dim(self) -> int:
        return self.ndim

    nelement, ndimension = numel, dim

    def is_floating_point(self) -> bool:
        return self._stored.is_floating_point()

    def is_complex(self) -> bool:
        return self._stored.is_complex()

    def is_signed(self) -> bool:
        return self._stored.is_signed()

    def is_contiguous(self) -> bool:
        return self._stored.is_contiguous()
