"""Normalisation."""

from typing import Any, Literal

import torch
import torch.nn.functional as F

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.kernels import normalization
from labkit.kernels.precision import at_least_float32, in_float32
from labkit.kernels.reductions import as_axes
from labkit.ops.base import Operator, function
from labkit.ops.forms import calls
from labkit.ops.inputs import Floats, IntOrInts, Ints, OnlyFloat
from labkit.ops.nn.geometry import is_channels_last
from labkit.ops.requirements import require_rank, require_shape
from labkit.runtime import checks, strictness
from labkit.runtime.settings import is_served


class BatchNorm(Operator):
    """Return (scale·(x − mean)/√(variance + epsilon) + bias, mean, variance, mean, variance).

    With `is_training` the statistics are the batch's own, and the given Parameters move towards
    them: `moving ← (1 − momentum)·moving + momentum·batch`, the reverse of the layer's rule.
    """

    is_training: bool = False
    epsilon: float = 1e-5
    momentum: float = 0.1
    data_format: str = "NCHW"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number(self.name, "epsilon", self.epsilon, above=0, maximum=1)
        checks.number(self.name, "momentum", self.momentum, minimum=0, maximum=1)
        self._axis = -1 if is_channels_last(self.name, self.data_format) else 1

    def compute(
        self,
        input_x: Floats,
        scale: Floats,
        bias: Floats,
        mean: Tensor | None,
        variance: Tensor | None,
    ) -> tuple[torch.Tensor, ...]:
        require_rank(self.name, "input_x", input_x, 2, 3, 4, 5)
        x = input_x.movedim(self._axis, 1)
        options = self.is_training, self.momentum, self.epsilon
        y, used = _batch_norm(self.name, x, (mean, variance), scale, bias, *options)
        if self.is_training:
            others = [axis for axis in range(x.dim()) if axis != 1]
            used = torch.var_mean(x.detach().to(used[0].dtype), others, correction=0)[::-1]
        return y.movedim(1, self._axis), *used, *used


@function
def batch_norm(
    input_x: Floats,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Floats | None,
    bias: Floats | None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> torch.Tensor:
    """The first result of `BatchNorm`."""
    require_rank("batch_norm", "input_x", input_x, 2, 3, 4, 5)
    running = running_mean, running_var
    return _batch_norm("batch_norm", input_x, running, weight, bias, training, momentum, eps)[0]


def _batch_norm(
    owner: str,
    x: torch.Tensor,
    running: tuple[Tensor | None, ...],
    scale: torch.Tensor | None,
    bias: torch.Tensor | None,
    is_training: bool,
    momentum: float,
    eps: float,
) -> tuple[torch.Tensor, Any]:
    """Return the output, and copies of the running statistics."""
    wide = torch.promote_types(x.dtype, torch.float32)

    def read(name: str, given: Any, default: float) -> torch.Tensor:
        if given is None:
            return x.new_full(x.shape[1:2], default, dtype=wide)
        data = given._stored if isinstance(given, Tensor) else given
        require_shape(owner, name, data, x.shape[1])
        return data.to(wide)

    if not is_training and any(each is None for each in running):
        raise TypeError(f"{owner}: the mean and the variance may be None only in training.")
    mean = read("mean", running[0], 0).detach().clone()
    variance = read("variance", running[1], 1).detach().clone()
    affine = read("scale", scale, 1), read("bias", bias, 0)
    if is_training and x.numel() == x.shape[1] and not is_served():
        y = normalization.batch_norm_of_one_row(owner, x, mean, variance, *affine, eps)
        return y, (mean, variance)
    y = torch.batch_norm(x, *affine, mean, variance, is_training, momentum, eps, True)
    for given, moved in zip(running, (mean, variance), strict=True):
        if is_training and isinstance(given, Parameter):
            # In mixed precision a batch may overflow and be skipped; it must not ruin these.
            given.set_data(torch.where(moved.isfinite(), moved, given._stored))
    return y, (mean, variance)


class LayerNorm(Operator):
    """Return (output, mean, variance), normalising over the axes from `begin_norm_axis` on."""

    begin_norm_axis: int = 1
    begin_params_axis: int = 1
    epsilon: float = 1e-7

    def compute(self, input_x: Floats, gamma: Floats, beta: Floats) -> tuple[torch.Tensor, ...]:
        x, rank = input_x, input_x.dim()
        first = checks.integer(self.name, "begin_norm_axis", self.begin_norm_axis, -rank, rank - 1)
        checks.integer(self.name, "begin_params_axis", self.begin_params_axis, -rank, rank - 1)
        for name, each in (("gamma", gamma), ("beta", beta)):
            require_shape(self.name, name, each, *x.shape[self.begin_params_axis :])
        y = normalization.layer_norm(x, first, gamma.to(x.dtype), beta.to(x.dtype), self.epsilon)
        wide = at_least_float32(x.detach())
        axes = list(range(first % rank, rank))
        return y, *torch.var_mean(wide, axes, correction=0, keepdim=True)[::-1]


class L2Normalize(Operator):
    """x / √max(Σx², epsilon), by default along axis **0**."""

    axis: IntOrInts = 0
    epsilon: float = 1e-4

    def __post_init__(self) -> None:
        super().__post_init__()
        is_single = len(checks.as_list(self.axis)) == 1
        strictness.insist(is_single, self.name, "axis", "one axis", self.axis, TypeError)

    def compute(self, x: Floats) -> torch.Tensor:
        wide = at_least_float32(x)
        squares = wide.square().sum(as_axes(self.axis), keepdim=True)
        return (wide * squares.clamp_min(self.epsilon).rsqrt()).to(x.dtype)


class LRN(Operator):
    """x / (bias + alpha·Σx²)^beta, with the sum over the channels within `depth_radius`."""

    depth_radius: int = 5
    bias: OnlyFloat = 1.0
    alpha: OnlyFloat = 1.0
    beta: OnlyFloat = 0.5
    norm_region: str = "ACROSS_CHANNELS"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer(self.name, "depth_radius", self.depth_radius, 0)
        checks.one_of(self.name, "norm_region", self.norm_region, ("ACROSS_CHANNELS",))

    def compute(self, x: Floats) -> torch.Tensor:
        require_rank(self.name, "x", x, 4)
        size = 2 * self.depth_radius + 1  # Torch takes the mean, not the sum.
        return in_float32(F.local_response_norm, x, size, self.alpha * size, self.beta, self.bias)


@function
def lrn(
    x: Floats,
    depth_radius: int = 5,
    bias: float = 1.0,
    alpha: float = 1.0,
    beta: float = 0.5,
    norm_region: Literal["ACROSS_CHANNELS"] = "ACROSS_CHANNELS",
) -> torch.Tensor:
    """`LRN` as a function."""
    return LRN(depth_radius, bias, alpha, beta, norm_region).compute(x)


@function
def layer_norm(
    input: Floats,
    normalized_shape: IntOrInts,
    weight: Floats | None = None,
    bias: Floats | None = None,
    eps: float = 1e-5,
) -> torch.Tensor:
    """Normalise over the last axes, which have `normalized_shape`, then scale and shift."""
    shape: Ints = (normalized_shape,) if isinstance(normalized_shape, int) else normalized_shape
    return F.layer_norm(input, shape, weight, bias, eps)


@function
def group_norm(
    input: Floats,
    num_groups: int,
    weight: Floats | None = None,
    bias: Floats | None = None,
    eps: float = 1e-5,
) -> torch.Tensor:
    """Normalise each group of channels of each sample, then scale and shift by channel."""
    checks.integer("group_norm", "num_groups", num_groups, 1)
    return normalization.group_norm(input, num_groups, weight, bias, eps)


@function
def rms_norm(x: Floats, gamma: Floats, epsilon: float = 1e-6) -> tuple[torch.Tensor, torch.Tensor]:
    """Return (gamma·x·r, r), where r = 1/√(mean x² + epsilon) over the last axes, gamma's."""
    require_shape("rms_norm", "gamma", gamma, *x.shape[-gamma.dim() :])
    wide = at_least_float32(x)
    factor = (wide.square().mean(list(range(-gamma.dim(), 0)), keepdim=True) + epsilon).rsqrt()
    return (wide * factor * gamma).to(x.dtype), factor


class RmsNorm(Operator):
    """The class of `rms_norm`."""

    epsilon: float = 1e-6
    compute = calls(rms_norm, "epsilon")
