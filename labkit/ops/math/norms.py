"""Norms and distances."""

import torch

from labkit.kernels import norms
from labkit.kernels.precision import in_float32
from labkit.kernels.reductions import Axes, Pair
from labkit.ops.base import Operator, function
from labkit.ops.forms import inputs_also_spelled
from labkit.ops.inputs import Floats, Inexact, IntOrInts
from labkit.ops.settings import NonNegative, StrictFloat
from labkit.runtime import checks, strictness


class LpNorm(Operator):
    """max((Σ|x|ᵖ)^(1/p), epsilon) over axes."""

    axis: IntOrInts
    p: int = 2
    keep_dims: bool = False
    epsilon: NonNegative = 1e-12

    def __post_init__(self) -> None:
        super().__post_init__()
        strictness.insist(self.p >= 0, self.name, "p", "at least 0", self.p, ValueError)

    def compute(self, input: Floats) -> torch.Tensor:
        return norms.lp_norm(input, self.axis, self.p, self.keep_dims, self.epsilon)


class EuclideanNorm(Operator):
    """√Σ|x|² over axes, in the input's type."""

    keep_dims: bool = False

    def compute(self, x: Inexact, axes: Axes) -> torch.Tensor:
        return norms.vector_norm(x, 2, axes, self.keep_dims).to(x.dtype)


class L2Loss(Operator):
    """Σx² / 2."""

    def compute(self, input_x: Floats) -> torch.Tensor:
        return in_float32(lambda x: x.square().sum() / 2, input_x)


class SquareSumAll(Operator):
    """Return (Σx², Σy²)."""

    def compute(self, x: Floats, y: Floats) -> Pair:
        if x.shape != y.shape:
            shapes = f"{tuple(x.shape)} and {tuple(y.shape)}"
            raise ValueError(f"SquareSumAll needs tensors of one shape, but got {shapes}.")
        return x.square().sum(), y.square().sum()


class Renorm(Operator):
    """Scale down each slice along `dim` whose p-norm exceeds `maxnorm`."""

    p: float
    dim: int
    maxnorm: StrictFloat

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number(self.name, "p", self.p, above=0)
        strictness.insist(checks.is_int(self.p), self.name, "p", "an int", self.p, TypeError)

    def compute(self, x: Floats) -> torch.Tensor:
        return norms.renorm(x, self.p, self.dim, self.maxnorm)


class Cdist(Operator):
    """The p-norm distance from each row of one tensor to each row of the other."""

    p: float = 2.0

    @inputs_also_spelled(x1="input_x", x2="input_y")
    def compute(self, input_x: Floats, input_y: Floats) -> torch.Tensor:
        return norms.cdist(input_x, input_y, self.p)


class Pdist(Operator):
    """The p-norm distances between rows (0, 1), (0, 2), ..., (1, 2), ..."""

    p: NonNegative = 2.0

    def compute(self, x: Floats) -> torch.Tensor:
        return norms.pdist(x, self.p)


norm = function(norms.norm)
vector_norm = function(norms.vector_norm)
matrix_norm = function(norms.matrix_norm)
renorm = function(norms.renorm)
cdist = function(norms.cdist)
pdist = function(norms.pdist)
dist = function(norms.dist)
