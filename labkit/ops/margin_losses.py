"""Hinge losses over classes and triplets."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.kernels import losses
from labkit.kernels.precision import in_float32
from labkit.ops._checks import require_rank, require_shape
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Floats, Integers
from labkit.ops.loss_functions import Reduction, multi_margin_loss, triplet_margin_loss


@function
def multilabel_margin_loss(
    input: Floats, target: Integers, reduction: Reduction = "mean"
) -> torch.Tensor:
    """Σ max(0, 1 − x[label] + x[other])/C. A row of `target` lists labels up to its first −1."""
    return MultilabelMarginLoss(reduction).compute(input, target)[0]


class MultilabelMarginLoss(Operator):
    """Return `multilabel_margin_loss`, and a 1 for each class that is among its row's labels."""

    reduction: Reduction = "mean"

    def compute(self, x: Floats, target: Integers) -> tuple[torch.Tensor, torch.Tensor]:
        require_rank(self.name, "x", x, 1, 2)
        require_shape(self.name, "target", target, *x.shape)
        labels = target.long()
        each = in_float32(lambda s: F.multilabel_margin_loss(s, labels, reduction="none"), x)
        is_listed = (labels >= 0).long().cumprod(-1)
        counts = torch.zeros_like(labels).scatter_add(-1, labels * is_listed, is_listed)
        return losses.reduce(each, self.reduction), (counts > 0).int()


class MultiMarginLoss(Operator):
    """The class of `multi_margin_loss`, called with (x, target, weight)."""

    p: int = 1
    margin: float = 1.0
    reduction: Reduction = "mean"

    def __call__(self, x: Any, target: Any, weight: Any = None) -> Any:
        return multi_margin_loss(x, target, self.p, self.margin, weight, self.reduction)


class TripletMarginLoss(Operator):
    """The class of `triplet_margin_loss`, called with (x, positive, negative, margin)."""

    p: int = 2
    swap: bool = False
    eps: float = 1e-6
    reduction: Reduction = "mean"

    def __call__(self, x: Any, positive: Any, negative: Any, margin: Any) -> Any:
        settings = self.p, self.eps, self.swap, self.reduction
        return triplet_margin_loss(x, positive, negative, margin, *settings)
