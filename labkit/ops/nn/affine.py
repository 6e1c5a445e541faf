"""Weighted sums and biases."""

import torch
import torch.nn.functional as F

from labkit.kernels.dense import linear_for
from labkit.kernels.precision import with_wide_sums
from labkit.ops.base import Operator, function
from labkit.ops.forms import inputs_also_spelled
from labkit.ops.inputs import Numbers
from labkit.ops.requirements import choice, require_one_type, require_rank, require_shape


class BiasAdd(Operator):
    """Add one number to each channel."""

    data_format: str = "NCHW"

    def __post_init__(self) -> None:
        found = choice(self.name, "data_format", self.data_format, ("nchw", "nhwc", "ncdhw"))
        self._axis = -1 if found == "nhwc" else 1

    def compute(self, input_x: Numbers, bias: Numbers) -> torch.Tensor:
        return _biased(self.name, input_x, bias, self._axis)


class Dense(Operator):
    """x·wᵀ + b, where b may be None."""

    @inputs_also_spelled(weight="w", bias="b")
    def compute(self, x: Numbers, w: Numbers, b: Numbers | None = None) -> torch.Tensor:
        return with_wide_sums(linear_for(x, w), x, w, b)


@function
def bias_add(input_x: Numbers, bias: Numbers) -> torch.Tensor:
    """Add one number to each channel on axis 1."""
    return _biased("bias_add", input_x, bias, 1)


@function
def dense(input: Numbers, weight: Numbers, bias: Numbers | None = None) -> torch.Tensor:
    """input·weightᵀ + bias."""
    return with_wide_sums(linear_for(input, weight), input, weight, bias)


@function
def bidense(
    input1: Numbers, input2: Numbers, weight: Numbers, bias: Numbers | None = None
) -> torch.Tensor:
    """input1ᵀ·weight[k]·input2 + bias[k], for each output k."""
    return with_wide_sums(F.bilinear, input1, input2, weight, bias)


def _biased(owner: str, x: torch.Tensor, bias: torch.Tensor, axis: int) -> torch.Tensor:
    require_rank(owner, "input_x", x, 2, 3, 4, 5)
    require_shape(owner, "bias", bias, x.shape[axis])
    require_one_type(owner, input_x=x, bias=bias)
    return x + (bias if axis == -1 else bias.reshape(-1, *[1] * (x.dim() - 2)))
