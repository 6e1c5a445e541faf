"""A tensor of which only some rows are stored."""

import dataclasses

from labkit.core.tensor import Tensor, wrap
from labkit.runtime import checks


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
        return wrap(rows.new_zeros(self.shape).index_add(0, self.indices._data.long(), rows))
