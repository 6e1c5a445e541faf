"""Tensors of which only some rows or elements are stored."""

import dataclasses

import torch

from labkit.core.tensor import Tensor, wrap
from labkit.kernels.bounds import checked
from labkit.runtime import checks
from labkit.runtime.dtypes import DType


@dataclasses.dataclass(eq=False)
class RowTensor:
    """Row `indices[i]` of a tensor of `shape` is `values[i]`, and the other rows are zero.

    Gradients are never of this type, so code that tells them apart takes its dense branch.

    >>> print(RowTensor(Tensor([1]), Tensor([[1.0, 2.0]]), (2, 2)).to_dense())
    [[0. 0.]
     [1. 2.]]
    """

    indices: Tensor
    values: Tensor
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        for name in ("indices", "values"):
            checks.instance("RowTensor", name, getattr(self, name), Tensor)
        wanted = (self.indices.size, *checks.instance("RowTensor", "shape", self.shape, tuple)[1:])
        if self.indices.ndim != 1 or self.values.shape != wanted:
            expected = f"of shape {wanted}, with a row for each of a vector of indices"
            raise ValueError(checks.complaint("RowTensor", "values", expected, self.values))

    @property
    def dense_shape(self) -> tuple[int, ...]:
        return self.shape

    def to_dense(self) -> Tensor:
        """Return the whole tensor. Rows of one index are added."""
        rows = self.values._data
        places = checked("RowTensor", rows, self.indices._data.long(), self.shape[0])
        return wrap(rows.new_zeros(self.shape).index_add(0, places, rows))


@dataclasses.dataclass(eq=False)
class COOTensor:
    """The element at `indices[i]` of a tensor of `shape` is `values[i]`, and the others are zero.

    Gradients flow to `values`.

    >>> print(COOTensor(Tensor([[0, 1]]), Tensor([3.0]), (1, 2)).to_dense())
    [[0. 3.]]
    """

    indices: Tensor
    values: Tensor
    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        for name, kind in {"indices": Tensor, "values": Tensor, "shape": tuple}.items():
            checks.instance("COOTensor", name, getattr(self, name), kind)
        _check_layout("COOTensor", self.indices._data, self.values._data, self.shape)

    @property
    def dense_shape(self) -> tuple[int, ...]:
        return self.shape

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of stored elements."""
        return self.values.size

    def astype(self, dtype: DType) -> "COOTensor":
        return COOTensor(self.indices, self.values.astype(dtype), self.shape)

    def to_tuple(self) -> tuple[Tensor, Tensor, tuple[int, ...]]:
        return self.indices, self.values, self.shape

    def to_dense(self) -> Tensor:
        """Return the whole tensor. Values of one index are added."""
        values = self.values._data
        places = coordinates("COOTensor", self.indices._data, values, self.shape)
        return wrap(values.new_zeros(self.shape).index_put(places, values, accumulate=True))


def coordinates(
    owner: str, indices: torch.Tensor, values: torch.Tensor, shape: tuple[int, ...]
) -> tuple[torch.Tensor, ...]:
    """Check a sparse tensor's parts, and return its indices along each axis."""
    _check_layout(owner, indices, values, shape)
    indices = indices.long()
    if ((indices < 0) | (indices >= indices.new_tensor(shape))).any():
        raise ValueError(f"{owner}: 'indices' reach outside the shape {shape}.")
    return indices.unbind(1)


def _check_layout(
    owner: str, indices: torch.Tensor, values: torch.Tensor, shape: tuple[int, ...]
) -> None:
    for size in shape:
        checks.integer(owner, "shape", size, 1)
    if indices.is_floating_point():
        raise TypeError(f"{owner}: 'indices' must be integers, but are {indices.dtype}.")
    if values.dim() != 1:
        raise ValueError(checks.complaint(owner, "values", "a vector", values))
    if indices.shape != (wanted := (len(values), len(shape))):
        raise ValueError(checks.complaint(owner, "indices", f"of shape {wanted}", indices))
