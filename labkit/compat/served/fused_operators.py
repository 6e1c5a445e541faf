"""The batch normalization operators of MindSpore 1.0 and 1.1."""

from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.ops import BatchNorm, Primitive, zeros_like
from labkit.runtime import checks

__all__ = ["FusedBatchNorm", "FusedBatchNormEx"]


class FusedBatchNorm(Primitive):
    """`BatchNorm` in training. It returns (y, scale, bias, moving mean, moving variance)."""

    def __init__(self, mode: int = 0, epsilon: float = 1e-5, momentum: float = 0.1) -> None:
        # In both modes there is one statistic for each channel.
        self.mode = checks.integer(type(self).__name__, "mode", mode, 0, 1)
        self.epsilon, self.momentum = epsilon, momentum
        self._normalize = BatchNorm(True, epsilon, momentum)

    def __call__(
        self, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
    ) -> tuple[Tensor, ...]:
        moving = [
            each if isinstance(each, Parameter) else Parameter(each.copy())
            for each in (mean, variance)
        ]
        y = self._normalize(x, scale, bias, *moving)[0]
        return y, *(each.copy() for each in (scale, bias, *moving))


class FusedBatchNormEx(FusedBatchNorm):
    """`FusedBatchNorm`, with zeros as a sixth result in place of cuDNN's scratch space."""

    def __init__(
        self, mode: int = 0, epsilon: float = 1e-5, momentum: float = 0.1, data_format: str = "NCHW"
    ) -> None:
        super().__init__(mode, epsilon, momentum)
        self._normalize = BatchNorm(True, epsilon, momentum, data_format)

    def __call__(
        self, x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor
    ) -> tuple[Tensor, ...]:
        return *super().__call__(x, scale, bias, mean, variance), zeros_like(scale)
