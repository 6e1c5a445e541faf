"""Matrix products and their relatives. In a half-precision cell they round as `@` does."""

import functools
from typing import Any

import torch

from labkit.core import products
from labkit.core.products import multiplied, require_axes
from labkit.core.tensor import Tensor
from labkit.ops.base import Operator, function
from labkit.ops.distributed import split_forms
from labkit.ops.forms import also_spelled, inputs_also_spelled
from labkit.ops.inputs import IntOrInts, Numbers, Tensors
from labkit.runtime import checks


class _Product(Operator):
    transpose_a: bool = False
    transpose_b: bool = False

    def _multiply(self, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        a, b = a.mT if self.transpose_a else a, b.mT if self.transpose_b else b
        return multiplied(type(self).__name__, torch.matmul, a, b)

    def _split(self, *inputs: Any) -> Any:
        ranks = [each.ndim if isinstance(each, Tensor) else 0 for each in inputs]
        if len(ranks) != 2 or min(ranks) < 2 or (isinstance(self, MatMul) and max(ranks) > 2):
            return None
        transposes = self.transpose_a, self.transpose_b
        return split_forms.product(self.name, self.in_strategy, inputs[0], inputs[1], transposes)


class MatMul(_Product):
    """Multiply two matrices, either of them transposed first."""

    @inputs_also_spelled(input="a", mat2="b")
    def compute(self, a: Numbers, b: Numbers) -> torch.Tensor:
        require_axes("MatMul", 2, 2, a, b)
        return self._multiply(a, b)


class BatchMatMul(_Product):
    """Multiply the matrices in the last two axes. The leading axes broadcast."""

    def compute(self, x: Numbers, y: Numbers) -> torch.Tensor:
        require_axes("BatchMatMul", 2, None, x, y)
        return self._multiply(x, y)


class Einsum(Operator):
    """Sum products of a tuple of tensors, in Einstein's notation."""

    equation: str

    def compute(self, operands: Tensors) -> torch.Tensor:
        return multiplied("Einsum", functools.partial(torch.einsum, self.equation), *operands)


class Ger(Operator):
    """The matrix of products of two vectors' elements."""

    def compute(self, x1: Numbers, x2: Numbers) -> torch.Tensor:
        return products.outer(x1, x2)


_numbered = also_spelled(x1="input", x2="other")
matmul = _numbered(function(products.matmul))
mm = function(products.mm)
bmm = function(products.bmm)
mv = function(products.mv)
inner = function(products.inner)
outer = ger = function(products.outer)
addmm = function(products.addmm)
addmv = function(products.addmv)
addr = function(products.addr)
addbmm = function(products.addbmm)
baddbmm = function(products.baddbmm)
dot = _numbered(function(products.dot))


@function
def tensor_dot(x1: Numbers, x2: Numbers, axes: Any) -> torch.Tensor:
    """Sum products over a pair of axis lists; for an int n, the last n of x1 and first n of x2."""
    if checks.is_int(axes):
        checks.integer("tensor_dot", "axes", axes, 0, min(x1.dim(), x2.dim()))
        axes = list(range(-axes, 0)), list(range(axes))
    if not isinstance(axes, tuple | list):
        raise TypeError(checks.complaint("tensor_dot", "axes", "an int or a pair", axes))
    if len(axes) != 2:
        raise ValueError(checks.complaint("tensor_dot", "axes", "an int or a pair", axes))
    pair = [list(each) if isinstance(each, tuple | list) else [each] for each in axes]
    return products.contracted("tensor_dot", x1, x2, pair)


@function
def batch_dot(x1: Numbers, x2: Numbers, axes: IntOrInts | None = None) -> torch.Tensor:
    """For each sample, sum products over one axis of each: by default as `dot` does.

    Two batches of vectors give the shape (N, 1).
    """
    require_axes("batch_dot", 2, None, x1, x2)
    if axes is None:
        axes = x1.dim() - 1, max(x2.dim() - 2, 1)
    pair = (axes, axes) if isinstance(axes, int) else axes
    if len(pair) != 2 or any(axis in (0, -x.dim()) for axis, x in zip(pair, (x1, x2), strict=True)):
        raise ValueError(checks.complaint("batch_dot", "axes", "two, other than the batch", axes))
    if len(x1) != len(x2):
        raise ValueError(f"batch_dot: the batches have {len(x1)} and {len(x2)} samples.")
    left, right = x1.movedim(pair[0], -1), x2.movedim(pair[1], 1)
    rows, columns = left.unsqueeze(1).flatten(1, -2), right.unsqueeze(-1).flatten(2)
    shape = (*left.shape[1:-1], *right.shape[2:]) or (1,)
    return multiplied("batch_dot", torch.bmm, rows, columns).reshape(len(x1), *shape)


@function
def einsum(equation: str, *operands: torch.Tensor) -> torch.Tensor:
    """Sum products in Einstein's notation, such as 'ij,jk->ik'."""
    if not operands:
        raise ValueError("einsum needs at least one tensor.")
    return multiplied("einsum", functools.partial(torch.einsum, equation), *operands)


@function
def kron(input: Numbers, other: Numbers) -> torch.Tensor:
    """Return the Kronecker product."""
    return torch.kron(input.contiguous(), other.contiguous())


@function
def vecdot(x: Numbers, y: Numbers, *, axis: int = -1) -> torch.Tensor:
    """Return Σ conj(x) · y along an axis."""
    return (x.conj() * y).sum(axis)
