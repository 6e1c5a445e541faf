"""The losses of `mint.nn.functional`. Torch's have two obsolete parameters before `reduction`."""

from typing import Any

import torch
import torch.nn.functional as F

from labkit.kernels import losses
from labkit.runtime import checks

Weight = torch.Tensor | None


def mse_loss(input: torch.Tensor, target: torch.Tensor, reduction: str = "mean") -> Any:
    return F.mse_loss(*_alike(input, target), reduction=reduction)


def l1_loss(input: torch.Tensor, target: torch.Tensor, reduction: str = "mean") -> Any:
    return F.l1_loss(*_alike(input, target), reduction=reduction)


def smooth_l1_loss(
    input: torch.Tensor, target: torch.Tensor, reduction: str = "mean", beta: float = 1.0
) -> Any:
    return F.smooth_l1_loss(*_alike(input, target), reduction=reduction, beta=beta)


def soft_margin_loss(input: torch.Tensor, target: torch.Tensor, reduction: str = "mean") -> Any:
    return F.soft_margin_loss(*_alike(input, target), reduction=reduction)


def kl_div(
    input: torch.Tensor, target: torch.Tensor, reduction: str = "mean", log_target: bool = False
) -> Any:
    if reduction == "mean":  # For which torch warns.
        return F.kl_div(input, target, reduction="none", log_target=log_target).mean()
    return F.kl_div(input, target, reduction=reduction, log_target=log_target)


def cosine_embedding_loss(
    input1: torch.Tensor,
    input2: torch.Tensor,
    target: torch.Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
) -> Any:
    return F.cosine_embedding_loss(input1, input2, target, margin, reduction=reduction)


def binary_cross_entropy(
    input: torch.Tensor, target: torch.Tensor, weight: Weight = None, reduction: str = "mean"
) -> Any:
    losses.check_probabilities("binary_cross_entropy", input)
    each = losses.binary_cross_entropy(input, target)
    checks.one_of("binary_cross_entropy", "reduction", reduction, losses.REDUCTIONS)
    return losses.reduce(each if weight is None else each * weight, reduction)


def binary_cross_entropy_with_logits(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: Weight = None,
    reduction: str = "mean",
    pos_weight: Weight = None,
) -> Any:
    return losses.sigmoid_cross_entropy(input, target, weight, pos_weight, reduction)


def nll_loss(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: Weight = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Any:
    return _class_loss(input, target, weight, ignore_index, reduction)


def cross_entropy(
    input: torch.Tensor,
    target: torch.Tensor,
    weight: Weight = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Any:
    checks.number("cross_entropy", "label_smoothing", label_smoothing, minimum=0, maximum=1)
    if target.is_floating_point():
        return F.cross_entropy(
            input, target, weight, None, ignore_index, None, reduction, label_smoothing
        )
    scores = F.log_softmax(input, min(1, input.dim() - 1))
    return _class_loss(scores, target, weight, ignore_index, reduction, label_smoothing)


def _class_loss(
    scores: torch.Tensor,
    labels: torch.Tensor,
    weight: Weight,
    ignored: int,
    reduction: str,
    smoothing: float = 0.0,
) -> torch.Tensor:
    if labels.is_floating_point():
        raise TypeError("nll_loss: 'target' must hold integers. Convert it with astype().")
    if scores.dim() == 1:
        one = losses.class_loss(
            scores[None], labels.reshape(1), reduction, ignored, weight, smoothing
        )
        return one.reshape(())
    return losses.class_loss(scores, labels, reduction, ignored, weight, smoothing)


def _alike(input: torch.Tensor, target: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Torch's backward pass wants one type."""
    dtype = torch.result_type(input, target)
    return input.to(dtype), target.to(dtype)


KERNELS = (
    *(mse_loss, l1_loss, smooth_l1_loss, soft_margin_loss, kl_div, cosine_embedding_loss),
    *(binary_cross_entropy, binary_cross_entropy_with_logits, nll_loss, cross_entropy),
)
