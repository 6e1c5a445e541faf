"""The rescaling of LARS, for hand-written steps."""

from collections.abc import Sequence

import torch

from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.kernels.scaling import lars_gradient
from labkit.ops.base import Operator
from labkit.ops.optim.base import Gradient, Scalar
from labkit.ops.settings import StrictFloat
from labkit.runtime import checks


class Lars:
    """Return `hyperpara·‖w‖/(‖g‖ + λ‖w‖ + epsilon)·(g + λw)` for each weight and its gradient."""

    def __init__(self, epsilon: float = 1e-5, hyperpara: float = 1e-3) -> None:
        self.epsilon = checks.number("Lars", "epsilon", epsilon, minimum=0)
        self.hyperpara = checks.number("Lars", "hyperpara", hyperpara, above=0)

    def __call__(
        self, weights: Sequence[Tensor], gradients: Sequence[Tensor], weight_decay: float | Tensor
    ) -> tuple[Tensor, ...]:
        shapes = [weight.shape for weight in weights]
        if shapes != (found := [gradient.shape for gradient in gradients]):
            raise ValueError(f"Lars: expected gradients of shapes {shapes}, but got {found}.")
        decay = to_torch(weight_decay).reshape(())
        return tuple(
            wrap(lars_gradient(weight._data, gradient._data, decay, self.hyperpara, self.epsilon))
            for weight, gradient in zip(weights, gradients, strict=True)
        )


class LARSUpdate(Operator):
    """Return the gradient as LARS rescales it. The two norms are given as sums of squares."""

    epsilon: StrictFloat = 1e-5
    hyperpara: StrictFloat = 1e-3
    use_clip: bool = False

    def compute(
        self,
        weight: Gradient,
        gradient: Gradient,
        norm_weight: Scalar,
        norm_gradient: Scalar,
        weight_decay: Scalar,
        learning_rate: Scalar,
    ) -> torch.Tensor:
        if weight.shape != gradient.shape:
            expected = f"of shape {tuple(weight.shape)}"
            raise ValueError(checks.complaint(self.name, "gradient", expected, gradient))
        rate = learning_rate if self.use_clip else None
        norms = norm_weight.sqrt(), norm_gradient.sqrt()
        settings = weight_decay, self.hyperpara, self.epsilon, rate, norms
        return lars_gradient(weight, gradient, *settings).to(gradient.dtype)
