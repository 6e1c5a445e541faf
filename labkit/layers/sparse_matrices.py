"""Layers on sparse matrices."""

from labkit.core.sparse import COOTensor
from labkit.core.tensor import Tensor
from labkit.layers.base import Layer
from labkit.ops.math import sparse_matrices as operators
from labkit.runtime import checks


class SparseToDense(Layer):
    """Return the whole of a `COOTensor`."""

    def construct(self, sparse_tensor: COOTensor) -> Tensor:
        checks.instance(self._kind, "sparse_tensor", sparse_tensor, COOTensor)
        return operators.SparseToDense()(*sparse_tensor.to_tuple())


class SparseTensorDenseMatmul(Layer):
    """Multiply a sparse matrix by a dense one. Either can be transposed and conjugated first."""

    def __init__(self, adjoint_st: bool = False, adjoint_dt: bool = False) -> None:
        super().__init__()
        self._product = operators.SparseTensorDenseMatmul(adjoint_st, adjoint_dt)

    def construct(
        self, indices: Tensor, values: Tensor, sparse_shape: tuple[int, int], dense: Tensor
    ) -> Tensor:
        return self._product(indices, values, sparse_shape, dense)
