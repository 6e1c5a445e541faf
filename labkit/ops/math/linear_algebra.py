"""Inverses, determinants and factors of matrices. Leading axes are a batch."""

import torch

from labkit.core.products import require_axes
from labkit.kernels import linear_algebra
from labkit.kernels.reductions import Pair
from labkit.ops import requirements
from labkit.ops.base import Operator, function
from labkit.ops.forms import inputs_also_spelled
from labkit.ops.inputs import Inexact, Integers, Numbers
from labkit.runtime.devices import widest_float

_FIRST_OF_SIZE_3 = -65530  # MindSpore's way to leave `dim` unset.


class MatrixInverse(Operator):
    """Invert square matrices, or with `adjoint` their conjugate transposes."""

    adjoint: bool = False

    def compute(self, x: Inexact) -> torch.Tensor:
        return linear_algebra.inverse(x.mH if self.adjoint else x)


class MatrixDeterminant(Operator):
    """Return determinants."""

    def compute(self, x: Inexact) -> torch.Tensor:
        return linear_algebra.det(x)


class LogMatrixDeterminant(Operator):
    """Return (sign, logarithm of the absolute value) of determinants."""

    def compute(self, x: Inexact) -> Pair:
        return linear_algebra.slogdet(x)


class MatrixPower(Operator):
    """Raise square matrices to the power `n`."""

    n: int

    def compute(self, x: Numbers) -> torch.Tensor:
        return linear_algebra.matrix_power(x, self.n)


class MatrixExp(Operator):
    """Return Σ xᵏ / k! of square matrices."""

    def compute(self, x: Inexact) -> torch.Tensor:
        return x.matrix_exp()


class MatrixSolve(Operator):
    """Solve matrix · x = rhs, or with `adjoint` matrixᴴ · x = rhs."""

    adjoint: bool = False

    def compute(self, matrix: Inexact, rhs: Inexact) -> torch.Tensor:
        return _solve(matrix, rhs, self.adjoint)


class MatrixTriangularSolve(Operator):
    """As `MatrixSolve`, reading only the lower or the upper triangle."""

    lower: bool = True
    adjoint: bool = False

    def compute(self, matrix: Inexact, rhs: Inexact) -> torch.Tensor:
        matrix = matrix.mH if self.adjoint else matrix
        return torch.linalg.solve_triangular(matrix, rhs, upper=self.lower == self.adjoint)


class Cholesky(Operator):
    """Return the triangular L with L Lᵀ = x, or with `upper` its transpose."""

    upper: bool = False

    def compute(self, x: Inexact) -> torch.Tensor:
        return linear_algebra.cholesky(x, self.upper)


class CholeskyInverse(Operator):
    """Invert the matrix that has this Cholesky factor."""

    upper: bool = False

    def compute(self, x: Inexact) -> torch.Tensor:
        return linear_algebra.cholesky_inverse(x, self.upper)


class CholeskySolve(Operator):
    """Solve A x = x1, where x2 is the Cholesky factor of A."""

    upper: bool = False

    def compute(self, x1: Inexact, x2: Inexact) -> torch.Tensor:
        return linear_algebra.cholesky_solve(x1, x2, self.upper)


class Svd(Operator):
    """Return (s, u, v) with x = u diag(s) vᵀ. Without `compute_uv`, u and v are [0]."""

    full_matrices: bool = False
    compute_uv: bool = True

    def compute(self, input: Inexact) -> tuple[torch.Tensor, ...]:
        found = linear_algebra.svd(input, self.full_matrices, self.compute_uv)
        return found if self.compute_uv else (found, input.new_zeros(1), input.new_zeros(1))


class Qr(Operator):
    """Return (orthogonal q, upper triangular r) with x = q r."""

    full_matrices: bool = False

    def compute(self, x: Inexact) -> Pair:
        return linear_algebra.qr(x, "complete" if self.full_matrices else "reduced")


class Trace(Operator):
    """Sum the diagonal of a matrix."""

    def compute(self, x: Numbers) -> torch.Tensor:
        return _trace(x)


class Cross(Operator):
    """Return cross products, by default along the first axis of size 3."""

    dim: int = _FIRST_OF_SIZE_3

    @inputs_also_spelled(input="x1", other="x2")
    def compute(self, x1: Numbers, x2: Numbers) -> torch.Tensor:
        return linear_algebra.cross(x1, x2, None if self.dim == _FIRST_OF_SIZE_3 else self.dim)


inverse = function(linear_algebra.inverse)
det = function(linear_algebra.det)
slogdet = function(linear_algebra.slogdet)
logdet = function(linear_algebra.logdet)
matrix_power = function(linear_algebra.matrix_power)
cholesky = function(linear_algebra.cholesky)
cholesky_inverse = function(linear_algebra.cholesky_inverse)
cholesky_solve = function(linear_algebra.cholesky_solve)
svd = function(linear_algebra.svd)
qr = function(linear_algebra.qr)
cross = function(linear_algebra.cross)


@function
def trace(input: Numbers) -> torch.Tensor:
    """Sum the diagonal of a matrix."""
    return _trace(input)


@function
def matrix_exp(input: Inexact) -> torch.Tensor:
    """Return Σ xᵏ / k! of square matrices."""
    return input.matrix_exp()


@function
def matrix_solve(matrix: Inexact, rhs: Inexact, adjoint: bool = False) -> torch.Tensor:
    """Solve matrix · x = rhs, or with `adjoint` matrixᴴ · x = rhs."""
    return _solve(matrix, rhs, adjoint)


@function
def pinv(
    x: Inexact, *, atol: float | None = None, rtol: float | None = None, hermitian: bool = False
) -> torch.Tensor:
    """Return the pseudo-inverse. Singular values up to max(atol, rtol · the largest) count as 0."""
    return torch.linalg.pinv(x, atol=atol, rtol=rtol, hermitian=hermitian)


@function
def eig(A: Inexact) -> Pair:
    """Return (eigenvalues, eigenvectors as columns), both complex."""
    return torch.linalg.eig(A)


@function
def eigvals(A: Inexact) -> torch.Tensor:
    """Return the eigenvalues, as complex numbers."""
    return torch.linalg.eigvals(A)


@function
def lstsq(input: Inexact, A: Inexact) -> torch.Tensor:
    """Return the y of least norm among those that minimise ‖input·y − A‖, as a matrix."""
    requirements.require_rank("lstsq", "input", input, 2)
    requirements.require_rank("lstsq", "A", A, 1, 2)
    requirements.require_one_type("lstsq", input=input, A=A)
    wide = torch.promote_types(A.dtype, widest_float(A.device))
    # On CUDA, torch's own `lstsq` assumes a tall matrix of full rank.
    return (torch.linalg.pinv(input.to(wide)) @ A.to(wide).reshape(len(A), -1)).to(A.dtype)


@function
def lu_solve(b: Inexact, LU_data: Inexact, LU_pivots: Integers) -> torch.Tensor:
    """Solve A·y = b from A's packed LU factors and its pivots, which count from 1."""
    requirements.require_one_type("lu_solve", b=b, LU_data=LU_data)
    wide = torch.promote_types(b.dtype, torch.float32)
    return torch.linalg.lu_solve(LU_data.to(wide), LU_pivots.int(), b.to(wide)).to(b.dtype)


def _solve(matrix: torch.Tensor, rhs: torch.Tensor, adjoint: bool) -> torch.Tensor:
    require_axes("matrix_solve", matrix.dim(), matrix.dim(), rhs)
    return torch.linalg.solve(matrix.mH if adjoint else matrix, rhs)


def _trace(x: torch.Tensor) -> torch.Tensor:
    require_axes("trace", 2, 2, x)
    return x.diagonal().sum().to(x.dtype)
