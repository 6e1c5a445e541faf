"""Losses, with MindSpore's gradients and with checked labels."""

import math
from typing import Any

import torch
import torch.nn.functional as F

from labkit.kernels.bounds import for_reading, is_free_to_read, nan_where
from labkit.kernels.precision import at_least_float32

REDUCTIONS = ("mean", "sum", "none")
NO_IGNORED_LABEL = torch.iinfo(torch.int64).min


class LabelRangeError(ValueError):
    """A label names no class."""


def reduce(loss: torch.Tensor, reduction: str) -> torch.Tensor:
    if reduction == "none":
        return loss
    return loss.mean() if reduction == "mean" else loss.sum()


def class_loss(
    log_probabilities: torch.Tensor,
    labels: torch.Tensor,
    reduction: str,
    ignored: int = NO_IGNORED_LABEL,
    weight: torch.Tensor | None = None,
    smoothing: float = 0.0,
) -> torch.Tensor:
    """Return the negative log-likelihood of integer labels; classes lie along axis 1.

    A label out of range raises `LabelRangeError`, or on a GPU may make the loss NaN: see `bounds`.
    """
    labels = labels.long()
    classes = log_probabilities.shape[1]
    invalid = None
    if not labels.is_cpu:
        if is_free_to_read(labels):
            check_labels(labels, classes, ignored)
        invalid = _out_of_range(labels, classes, ignored)
        labels = labels.masked_fill(invalid, 0)
    try:
        loss = F.nll_loss(
            log_probabilities, labels, weight, ignore_index=ignored, reduction=reduction
        )
    except (IndexError, RuntimeError):
        check_labels(labels, classes, ignored)
        raise
    if smoothing:
        evenly = _loss_of_even_labels(log_probabilities, labels, reduction, ignored, weight)
        loss = (1 - smoothing) * loss + smoothing * evenly
    if invalid is None:
        return loss
    return nan_where(invalid if reduction == "none" else invalid.any(), loss)


def total_weight(labels: torch.Tensor, ignored: int, weight: torch.Tensor | None) -> torch.Tensor:
    """Return what the mean of `class_loss` divides by."""
    is_counted = labels != ignored
    if weight is None:
        return is_counted.sum()
    # Unlike `weight[labels]`, this can be written to MINDIR.
    own = weight.index_select(0, labels.long().clamp(0, len(weight) - 1).flatten())
    return (at_least_float32(own) * is_counted.flatten()).sum()


def check_labels(labels: torch.Tensor, classes: int, ignored: int = NO_IGNORED_LABEL) -> None:
    """Raise `LabelRangeError` for the first label out of range. This reads from the device."""
    positions = _out_of_range(labels, classes, ignored).nonzero()
    if len(positions):
        first = tuple(positions[0].tolist())
        raise LabelRangeError(
            f"labels must be from 0 to {classes - 1}, since there are {classes} classes, "
            f"but row {first[0]} of the batch has the label {int(labels[first])}."
        ) from None


def check_probabilities(owner: str, x: torch.Tensor) -> None:
    """Raise for a value outside [0, 1], where looking is free."""
    if is_free_to_read(x) and ((x < 0) | (x > 1)).any():
        raise ValueError(
            f"{owner}: expected probabilities from 0 to 1, but got values from "
            f"{x.min():.3g} to {x.max():.3g}. For raw scores, use BCEWithLogitsLoss."
        )


def dense_softmax_cross_entropy(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return a loss for each row, with the gradient `softmax - labels` whatever labels sum to."""
    return _DenseCrossEntropy.apply(logits, labels)


def binary_cross_entropy(probabilities: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return elementwise losses, kept finite by MindSpore's 1e-12 inside each logarithm."""
    p = at_least_float32(probabilities)
    each = -(labels * (p + 1e-12).log() + (1 - labels) * (1 - p + 1e-12).log())
    return each.to(probabilities.dtype)


def sigmoid_cross_entropy(
    logits: torch.Tensor,
    labels: torch.Tensor,
    weight: torch.Tensor | None,
    pos_weight: torch.Tensor | None,
    reduction: str,
) -> torch.Tensor:
    """Return the binary cross-entropy of the sigmoid. The weights are constants."""
    weight, pos_weight = (
        None if each is None else each.detach().to(logits.dtype) for each in (weight, pos_weight)
    )
    return F.binary_cross_entropy_with_logits(
        logits, labels, weight, reduction=reduction, pos_weight=pos_weight
    )


def divergence(log_q: torch.Tensor, p: torch.Tensor, reduction: str) -> torch.Tensor:
    """Reduce p·(log p − log q). "batchmean" divides the sum by the batch's size."""
    # Masked beforehand, so that neither log 0 nor a logit of -inf reaches a gradient.
    is_void = p <= 0
    each = p * (p.masked_fill(is_void, 1).log() - log_q.masked_fill(is_void, 0))
    return each.sum() / each.size(0) if reduction == "batchmean" else reduce(each, reduction)


def soft_margin(x: torch.Tensor, signs: torch.Tensor) -> torch.Tensor:
    return F.softplus(-signs * x)


def multilabel_soft_margin(
    logits: torch.Tensor, labels: torch.Tensor, weight: torch.Tensor | None
) -> torch.Tensor:
    return sigmoid_cross_entropy(logits, labels, weight, None, "none").mean(-1)


def multilabel_margin(scores: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    labels, is_outside = for_reading("multilabel_margin_loss", scores, labels, scores.shape[-1], -1)
    each = F.multilabel_margin_loss(scores, labels, reduction="none")
    return each if is_outside is None else nan_where(is_outside.any(-1), each)


def ranking(a: torch.Tensor, b: torch.Tensor, signs: torch.Tensor, margin: float) -> torch.Tensor:
    return (margin - signs * (a - b)).relu()


def hinge(x: torch.Tensor, signs: torch.Tensor, margin: float) -> torch.Tensor:
    return torch.where(signs > 0, x, torch.where(signs < 0, (margin - x).relu(), 0))


def cosine_embedding(
    a: torch.Tensor, b: torch.Tensor, signs: torch.Tensor, margin: float
) -> torch.Tensor:
    cosine = F.cosine_similarity(a, b)
    apart = torch.where(signs == -1, (cosine - margin).relu(), 0)
    return torch.where(signs == 1, 1 - cosine, apart)


def multi_margin(
    scores: torch.Tensor, labels: torch.Tensor, p: int, margin: float, weight: torch.Tensor | None
) -> torch.Tensor:
    own = -class_loss(scores, labels, "none")
    is_own = labels[:, None] == torch.arange(scores.shape[1], device=scores.device)
    each = (margin - own[:, None] + scores).relu().masked_fill(is_own, 0).pow(p).mean(1)
    return each if weight is None else -each * class_loss(weight.expand_as(scores), labels, "none")


def triplet(
    anchor: torch.Tensor,
    near: torch.Tensor,
    far: torch.Tensor,
    margin: float | torch.Tensor,
    p: int,
    eps: float,
    swap: bool,
) -> torch.Tensor:
    def distance(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return F.pairwise_distance(a.flatten(1), b.flatten(1), p, eps)

    gap = distance(anchor, far)
    if swap:
        gap = torch.minimum(gap, distance(near, far))
    return (distance(anchor, near) - gap + margin).relu()


def gaussian(
    mean: torch.Tensor, target: torch.Tensor, variance: torch.Tensor, full: bool, eps: float
) -> torch.Tensor:
    variance = variance.to(mean.dtype).clamp_min(eps)
    constant = math.log(2 * math.pi) if full else 0.0
    return (variance.log() + (mean - target).square() / variance + constant) / 2


def root_mean_square_error(predicted: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
    # Unlike a square root, a norm has a finite gradient at 0.
    return torch.linalg.vector_norm(predicted - target) / predicted.numel() ** 0.5


def dice(
    predicted: torch.Tensor,
    target: torch.Tensor,
    smooth: float,
    axes: tuple[int, ...] | None = None,
) -> torch.Tensor:
    """Return 1 − 2·Σpt / (Σp² + Σt² + smooth), with sums over `axes`, by default all."""
    overlap = (predicted * target).sum(axes)
    return 1 - 2 * overlap / ((predicted.square() + target.square()).sum(axes) + smooth)


def unlabelled_pull(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Return zeros that carry the gradient `softmax - 0` to the rows labelled -1."""
    normaliser = logits.logsumexp(1)
    return torch.where(labels.long() == -1, normaliser - normaliser.detach(), 0.0)


def _loss_of_even_labels(
    scores: torch.Tensor,
    labels: torch.Tensor,
    reduction: str,
    ignored: int,
    weight: torch.Tensor | None,
) -> torch.Tensor:
    """Return the loss if each label that counts were spread over all classes."""
    is_counted = labels != ignored
    weighted = scores if weight is None else scores.movedim(1, -1).mul(weight).movedim(-1, 1)
    each = -at_least_float32(weighted.mean(1)).where(is_counted, 0)
    if reduction != "mean":
        return reduce(each, reduction).to(scores.dtype)
    return (each.sum() / total_weight(labels, ignored, weight)).to(scores.dtype)


def _out_of_range(labels: torch.Tensor, classes: int, ignored: int) -> torch.Tensor:
    return ((labels < 0) | (labels >= classes)) & (labels != ignored)


class _DenseCrossEntropy(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        # A class masked with -inf and labelled 0 contributes 0, not NaN.
        terms = torch.where(labels == 0, 0.0, labels * logits.log_softmax(-1))
        return -terms.sum(-1)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[torch.Tensor, ...], output: torch.Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, *upstream: torch.Tensor) -> tuple[torch.Tensor, None]:
        logits, labels = ctx.saved_tensors
        return (logits.softmax(-1) - labels) * upstream[0].unsqueeze(-1), None
