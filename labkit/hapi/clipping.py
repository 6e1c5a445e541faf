"""What an optimizer's `grad_clip` takes. Clipping comes before weight decay."""

import torch

from labkit.kernels.scaling import global_norm
from labkit.optim.rules import Tensors
from labkit.runtime import checks


class Clip:
    def _clipped(self, gradients: Tensors) -> Tensors:
        raise NotImplementedError

    def __repr__(self) -> str:
        settings = ", ".join(f"{name}={value}" for name, value in vars(self).items())
        return f"{type(self).__name__}({settings})"


class ClipGradByValue(Clip):
    """Keep each element between `min`, by default −max, and `max`."""

    def __init__(self, max: float, min: float | None = None) -> None:
        owner = type(self).__name__
        self.max = checks.number(owner, "max", max, above=0 if min is None else None)
        self.min = -self.max if min is None else checks.number(owner, "min", min, maximum=max)

    def _clipped(self, gradients: Tensors) -> Tensors:
        return [gradient.clamp(self.min, self.max) for gradient in gradients]


class _ByNorm(Clip):
    def __init__(self, clip_norm: float) -> None:
        self.clip_norm = checks.number(type(self).__name__, "clip_norm", clip_norm, above=0)

    def _factor(self, gradients: Tensors) -> torch.Tensor:
        return self.clip_norm / global_norm(gradients).clamp_min(self.clip_norm)


class ClipGradByNorm(_ByNorm):
    """g ← g·c/max(‖g‖, c), for each gradient on its own."""

    def _clipped(self, gradients: Tensors) -> Tensors:
        return [gradient * self._factor([gradient]) for gradient in gradients]


class ClipGradByGlobalNorm(_ByNorm):
    """g ← g·c/max(‖G‖, c), where G is all the gradients together."""

    def _clipped(self, gradients: Tensors) -> Tensors:
        factor = self._factor(gradients)
        return [gradient * factor for gradient in gradients]
