"""Operators on a sparse matrix that is given as (indices, values, shape)."""

import torch

from labkit.core.sparse import coordinates
from labkit.ops.base import Operator
from labkit.ops.inputs import Integers, Ints, Numbers
from labkit.ops.requirements import require_one_type, require_rank, require_shape


class SparseToDense(Operator):
    """Return zeros of `sparse_shape`, with `values[i]` at `indices[i]`."""

    def compute(self, indices: Integers, values: torch.Tensor, sparse_shape: Ints) -> torch.Tensor:
        places = coordinates(self.name, indices, values, sparse_shape)
        return values.new_zeros(sparse_shape).index_put(places, values)


class SparseTensorDenseMatmul(Operator):
    """Multiply a sparse matrix by a dense one. Either can be transposed and conjugated first."""

    adjoint_st: bool = False
    adjoint_dt: bool = False

    def compute(
        self, indices: Integers, values: Numbers, sparse_shape: Ints, dense: Numbers
    ) -> torch.Tensor:
        require_one_type(self.name, values=values, dense=dense)
        require_shape(self.name, "indices", indices, "n", 2)
        require_rank(self.name, "dense", dense, 2)
        rows, columns = coordinates(self.name, indices, values, sparse_shape)
        height, width = sparse_shape
        if self.adjoint_st:
            rows, columns, height, width, values = columns, rows, width, height, values.conj()
        require_shape(
            self.name, "dense", dense, *(("M", width) if self.adjoint_dt else (width, "M"))
        )
        dense = dense.adjoint() if self.adjoint_dt else dense
        products = values[:, None] * dense[columns]
        return dense.new_zeros(height, dense.shape[1]).index_add(0, rows, products)
