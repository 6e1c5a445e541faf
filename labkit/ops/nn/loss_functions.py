"""Losses, as functions."""

from typing import Literal

import torch
import torch.nn.functional as F

from labkit.kernels import losses
from labkit.kernels.precision import in_float32
from labkit.ops.base import function
from labkit.ops.forms import also_spelled
from labkit.ops.inputs import Floats, Integers, Reals
from labkit.ops.nn import losses as operators
from labkit.runtime import checks

Reduction = Literal["none", "mean", "sum"]


@function
def cross_entropy(
    input: Floats,
    target: Reals,
    weight: Floats | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> torch.Tensor:
    """`nll_loss` of the log-softmax. Targets are class numbers, or probabilities like the input."""
    checks.number("cross_entropy", "label_smoothing", label_smoothing, minimum=0, maximum=1)
    if target.is_floating_point():
        if target.shape != input.shape:
            expected = "integers, or probabilities in the input's shape"
            raise TypeError(checks.complaint("cross_entropy", "target", expected, target))
        return F.cross_entropy(
            input, target, weight, reduction=reduction, label_smoothing=label_smoothing
        )
    scores = input.log_softmax(min(input.dim() - 1, 1))
    return _class_loss(scores, target, weight, ignore_index, reduction, label_smoothing)


@function
def nll_loss(
    inputs: Floats,
    target: Integers,
    weight: Floats | None = None,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> torch.Tensor:
    """−weight[target]·inputs[target], for log-probabilities of shape (N, C, ...)."""
    smoothing = checks.number("nll_loss", "label_smoothing", label_smoothing, minimum=0, maximum=1)
    return _class_loss(inputs, target, weight, ignore_index, reduction, smoothing)


def _class_loss(
    scores: torch.Tensor,
    target: torch.Tensor,
    weight: torch.Tensor | None,
    ignored: int,
    reduction: str,
    smoothing: float,
) -> torch.Tensor:
    if scores.dim() == 1:
        rest = weight, ignored, reduction, smoothing
        return _class_loss(scores[None], target.reshape(-1), *rest).squeeze()
    weight = None if weight is None else weight.detach().to(scores.dtype)
    return losses.class_loss(scores, target, reduction, ignored, weight, smoothing)


@function
def mse_loss(input: Reals, target: Reals, reduction: Reduction = "mean") -> torch.Tensor:
    """(input − target)²."""
    return losses.reduce(_difference(input, target).square(), reduction)


@function
def l1_loss(input: Reals, target: Reals, reduction: Reduction = "mean") -> torch.Tensor:
    """|input − target|."""
    return losses.reduce(_difference(input, target).abs(), reduction)


def _difference(input: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    is_real = input.is_floating_point() or target.is_floating_point()
    return (input if is_real else input.float()) - target


@function
def smooth_l1_loss(
    input: Floats, target: Reals, beta: float = 1.0, reduction: str = "none"
) -> torch.Tensor:
    """`SmoothL1Loss` as a function. Unreduced by default."""
    return operators.SmoothL1Loss(beta, reduction).compute(input, target)


@function
def huber_loss(
    input: Floats, target: Floats, reduction: Reduction = "mean", delta: float = 1.0
) -> torch.Tensor:
    """d²/2 where d = |input − target| < delta, else delta·(d − delta/2)."""
    return in_float32(F.huber_loss, *torch.broadcast_tensors(input, target), reduction, delta)


@function
def binary_cross_entropy(
    logits: Floats, labels: Floats, weight: Floats | None = None, reduction: str = "mean"
) -> torch.Tensor:
    """`BinaryCrossEntropy` as a function. Despite their name, `logits` are probabilities."""
    return operators.BinaryCrossEntropy(reduction).compute(logits, labels, weight)


@also_spelled(logits="input", label="target")
@function
def binary_cross_entropy_with_logits(
    input: Floats,
    target: Floats,
    weight: Floats | None = None,
    pos_weight: Floats | None = None,
    reduction: str = "mean",
) -> torch.Tensor:
    """`BCEWithLogitsLoss` as a function."""
    return operators.BCEWithLogitsLoss(reduction).compute(input, target, weight, pos_weight)


@function
def kl_div(logits: Floats, labels: Floats, reduction: str = "mean") -> torch.Tensor:
    """`KLDivLoss` as a function."""
    return operators.KLDivLoss(reduction).compute(logits, labels)


@function
def soft_margin_loss(input: Floats, target: Floats, reduction: str = "mean") -> torch.Tensor:
    """`SoftMarginLoss` as a function."""
    return operators.SoftMarginLoss(reduction).compute(input, target)


@function
def multilabel_soft_margin_loss(
    input: Floats, target: Floats, weight: Floats | None = None, reduction: Reduction = "mean"
) -> torch.Tensor:
    """`binary_cross_entropy_with_logits` averaged over each row's classes, then reduced."""
    return losses.reduce(losses.multilabel_soft_margin(input, target, weight), reduction)


@function
def cosine_similarity(x1: Floats, x2: Floats, dim: int = 1, eps: float = 1e-8) -> torch.Tensor:
    """x1·x2 / max(‖x1‖·‖x2‖, eps), along an axis."""

    def cosine(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        lengths = torch.linalg.vector_norm(a, dim=dim) * torch.linalg.vector_norm(b, dim=dim)
        return (a * b).sum(dim) / lengths.clamp_min(eps)

    return in_float32(cosine, *torch.broadcast_tensors(x1, x2))


@function
def gaussian_nll_loss(
    x: Floats,
    target: Floats,
    var: Floats,
    full: bool = False,
    eps: float = 1e-6,
    reduction: Reduction = "mean",
) -> torch.Tensor:
    """(log v + (x − target)²/v)/2, where v = max(var, eps). `full` adds log(2π)/2."""
    checks.number("gaussian_nll_loss", "eps", eps, above=0)
    if x.dim() and var.shape == x.shape[:-1]:
        var = var[..., None]
    return losses.reduce(in_float32(losses.gaussian, x, target, var, full, eps), reduction)
