"""Losses that want a margin: between classes, or between distances."""

from typing import Any

import torch

from labkit.kernels import losses
from labkit.kernels.precision import in_float32
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Floats, Integers, Reals
from labkit.ops.nn.loss_functions import Reduction
from labkit.ops.requirements import require_rank, require_shape
from labkit.ops.settings import StrictFloat
from labkit.runtime import checks


@function
def multi_margin_loss(
    input: Floats,
    target: Integers,
    p: int = 1,
    margin: float = 1,
    weight: Floats | None = None,
    reduction: Reduction = "mean",
) -> torch.Tensor:
    """weight[y]·Σ max(margin − x[y] + x[i], 0)ᵖ / C over the classes i ≠ y of (N, C) scores."""
    checks.integer("multi_margin_loss", "p", p, 1, 2)
    require_shape("multi_margin_loss", "input", input, "N", "C")
    weight = None if weight is None else weight.detach()
    each = in_float32(losses.multi_margin, input, target, p, margin, weight)
    return losses.reduce(each, reduction)


@function
def hinge_embedding_loss(
    inputs: Floats, targets: Reals, margin: float = 1.0, reduction: Reduction = "mean"
) -> torch.Tensor:
    """inputs where targets are 1, and max(margin − inputs, 0) where they are −1."""
    require_shape("hinge_embedding_loss", "targets", targets, *inputs.shape)
    return losses.reduce(losses.hinge(inputs, targets, margin), reduction)


@function
def margin_ranking_loss(
    input1: Floats,
    input2: Floats,
    target: Reals,
    margin: float = 0.0,
    reduction: Reduction = "mean",
) -> torch.Tensor:
    """max(margin − target·(input1 − input2), 0): a target of 1 wants `input1` to be the larger."""
    require_shape("margin_ranking_loss", "input2", input2, *input1.shape)
    return losses.reduce(losses.ranking(input1, input2, target, margin), reduction)


@function
def cosine_embedding_loss(
    input1: Floats,
    input2: Floats,
    target: Reals,
    margin: float = 0.0,
    reduction: Reduction = "mean",
) -> torch.Tensor:
    """1 − cos where targets are 1, and max(cos − margin, 0) where they are −1, along axis 1."""
    owner = "cosine_embedding_loss"
    checks.number(owner, "margin", margin, minimum=-1, maximum=1)
    require_shape(owner, "input2", input2, *input1.shape)
    require_shape(owner, "target", target, len(input1), *input1.shape[2:])
    return losses.reduce(losses.cosine_embedding(input1, input2, target, margin), reduction)


@function
def triplet_margin_loss(
    anchor: Floats,
    positive: Floats,
    negative: Floats,
    margin: float = 1.0,
    p: int = 2,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: Reduction = "mean",
) -> torch.Tensor:
    """max(d(anchor, positive) − d(anchor, negative) + margin, 0), for d(a, b) = ‖a − b + eps‖ₚ.

    With `swap`, d(positive, negative) stands in for the second distance where it is smaller.
    """
    triplet = torch.broadcast_tensors(anchor, positive, negative)
    return losses.reduce(in_float32(losses.triplet, *triplet, margin, p, eps, swap), reduction)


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
        each = in_float32(losses.multilabel_margin, x, labels)
        is_listed = (labels >= 0).long().cumprod(-1)
        counts = torch.zeros_like(labels).scatter_add(
            -1, labels.clamp(0, x.shape[-1] - 1) * is_listed, is_listed
        )
        return losses.reduce(each, self.reduction), (counts > 0).int()


class MultiMarginLoss(Operator):
    """The class of `multi_margin_loss`, called with (x, target, weight)."""

    p: int = 1
    margin: StrictFloat = 1.0
    reduction: Reduction = "mean"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of(self.name, "p", self.p, (1, 2))

    def __call__(self, x: Any, target: Any, weight: Any = None) -> Any:
        return multi_margin_loss(x, target, self.p, self.margin, weight, self.reduction)


class TripletMarginLoss(Operator):
    """The class of `triplet_margin_loss`, called with (x, positive, negative, margin)."""

    p: int = 2
    swap: bool = False
    eps: StrictFloat = 1e-6
    reduction: Reduction = "mean"

    def __call__(self, x: Any, positive: Any, negative: Any, margin: Any) -> Any:
        settings = self.p, self.eps, self.swap, self.reduction
        return triplet_margin_loss(x, positive, negative, margin, *settings)
